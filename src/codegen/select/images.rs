//! Lowers the image intrinsics (isa.md 8). Their handles are the same in all active lanes.

use cranelift_codegen::ir::{Inst, Value};
use smallvec::SmallVec;

use super::Selector;
use crate::codegen::mir::{Layout, MInst, MOp, Operand, Pair, Request};
use crate::isa::{
    AddressSize, AddressType, AluOp, CacheControl, Channels, Condition, DataSize, DataType, Fence,
    Lsc, LscOp, Message, SamplerOp, Shape, Unit,
};
use crate::{Intrinsic, MemoryRegion};

/// The dwords of a sampler message's header.
const TEXEL_OFFSETS: u32 = 2;
const SAMPLER_STATE: u32 = 3;
/// In the sampler state's offset: it is in the bindless heap.
const BINDLESS_SAMPLER: u32 = 1;

/// The parameter of `sample_d` that holds the least level.
const LEAST_LEVEL: usize = 7;

type Parts = SmallVec<[Operand; 8]>;

impl Selector<'_> {
    pub(super) fn image(&mut self, inst: Inst, intrinsic: Intrinsic) -> Option<()> {
        let (&image, arguments) = self.function.dfg.inst_args(inst).split_first()?;
        let handle = self.builder.first_lane(self.dword(image));
        // A `dc1` message has no cache control, so a coherent access evicts L1 instead.
        let evicts = !self.builder.config.description().has_lsc_images;
        if evicts && intrinsic == Intrinsic::CoherentImageLoad {
            self.builder.fence(Unit::Tgm, Fence::DEVICE);
        }
        let send = match (intrinsic, arguments) {
            (Intrinsic::ImageLoad | Intrinsic::CoherentImageLoad, [count, at @ ..]) => {
                self.storage(intrinsic, self.first_few(*count, at)?, None)
            }
            (Intrinsic::ImageStore | Intrinsic::CoherentImageStore, [count, rest @ ..]) => {
                let (at, texel) = rest.split_at(3);
                self.storage(intrinsic, self.first_few(*count, at)?, Some(texel))
            }
            (Intrinsic::ImageSize, &[level]) => {
                let level = self.existing_level(handle, self.dword(level));
                self.sample(SamplerOp::ResInfo, &[level], None)
            }
            (Intrinsic::ImageFetch, &[count, ref at @ .., level]) => {
                let (mut parts, level) = (self.first_few(count, at)?, self.dword(level));
                if level == Operand::ZERO {
                    self.sample(SamplerOp::LdLz, &parts, None)
                } else {
                    parts.resize(parts.len().max(2), Operand::ZERO);
                    parts.insert(2, level);
                    self.sample(SamplerOp::Ld, &parts, None)
                }
            }
            (Intrinsic::ImageSample, &[sampler, offsets, count, ref at @ .., level]) => {
                let (mut parts, level) = (self.first_few(count, at)?, self.dword(level));
                let op =
                    if level == Operand::ZERO { SamplerOp::SampleLz } else { SamplerOp::SampleL };
                if op == SamplerOp::SampleL {
                    parts.insert(0, level);
                }
                self.sample(op, &parts, Some((sampler, offsets)))
            }
            (Intrinsic::ImageSampleGradients, &[sampler, offsets, count, ref axes @ .., least]) => {
                let count = 3 * self.dword(count).constant()?.max(1) as usize;
                let mut parts: Parts = axes[..count].iter().map(|&it| self.dword(it)).collect();
                if self.dword(least) != Operand::ZERO {
                    parts.resize(LEAST_LEVEL, Operand::ZERO);
                    parts.push(self.dword(least));
                }
                self.sample(SamplerOp::SampleD, &parts, Some((sampler, offsets)))
            }
            _ => return None,
        };
        self.send_to(handle, send);
        if evicts && intrinsic == Intrinsic::CoherentImageStore {
            self.builder.fence(Unit::Tgm, Fence::DEVICE);
        }
        for (channel, &result) in (0..).zip(self.function.dfg.inst_results(inst)) {
            let texel = send.dst.offset(channel * self.builder.config.grf_bytes());
            self.bind(result, Pair::narrow(texel));
        }
        Some(())
    }

    fn send_to(&mut self, handle: Operand, send: MInst) {
        self.builder.push(MInst { srcs: [send.srcs[0], send.srcs[1], handle], ..send });
    }

    /// Wa_1809626530: clamps a level to those that the image has.
    fn existing_level(&mut self, handle: Operand, level: Operand) -> Operand {
        if level == Operand::ZERO || !self.builder.config.description().bounds_size_queries {
            return level;
        }
        let query = self.sample(SamplerOp::ResInfo, &[Operand::ZERO], None);
        self.send_to(handle, query);
        let levels = query.dst.offset(3 * self.builder.config.grf_bytes());
        let last = self.builder.add(levels, Operand::immediate(u32::MAX));
        self.builder.extreme(Condition::Lt, level, last.view(DataType::Ud))
    }

    /// The coordinates that count. A message takes at least one.
    fn first_few(&self, count: Value, coordinates: &[Value]) -> Option<Parts> {
        let count = self.dword(count).constant()?.max(1) as usize;
        Some(coordinates.iter().take(count).map(|&value| self.dword(value)).collect())
    }

    fn storage(
        &mut self,
        intrinsic: Intrinsic,
        coordinates: Parts,
        texel: Option<&[Value]>,
    ) -> MInst {
        let (channels, store) = (Channels::ALL, texel.is_some());
        let (unit, message) = if self.builder.config.description().has_lsc_images {
            let shape = Shape::Channels(channels);
            let op = if store { LscOp::Store(shape) } else { LscOp::Load(shape) };
            let (address, address_size) = (AddressType::Bindless, AddressSize::A32);
            // HSD 18038444588: in ray-tracing stages even plain accesses bypass L1.
            let (data, cache) = (DataSize::D32, CacheControl::L3_ONLY);
            (Unit::Tgm, Message::Lsc(Lsc { op, address, address_size, data, cache }))
        } else {
            (Unit::Dc1, Message::Image { store, channels, upper_lanes: false })
        };
        let length = coordinates.len() as u8;
        let mut at = self.builder.payload(&coordinates);
        let (dst, data) = match texel {
            Some(texel) => {
                let parts: Parts = texel.iter().map(|&value| self.dword(value)).collect();
                (Operand::NONE, self.builder.payload(&parts))
            }
            None => (self.builder.tuple(4, Layout::Vectors), Operand::NONE),
        };
        if at.base == data.base {
            at = self.builder.duplicate(at, length);
        }
        let (response, src1_length) = if store { (0, 4) } else { (4, 0) };
        let descriptor = message.with_lengths(length, response);
        let request = Request {
            is_coherent: intrinsic == Intrinsic::CoherentImageLoad,
            ..Request::new(unit, descriptor, src1_length).within(MemoryRegion::Application)
        };
        MInst::new(MOp::Send(request), self.builder.config.masked(), dst, [at, data])
    }

    /// Every sampler message gets a header, which preemption needs on Xe2.
    fn sample(
        &mut self,
        op: SamplerOp,
        parameters: &[Operand],
        filter: Option<(Value, Value)>,
    ) -> MInst {
        let header = self.builder.header(1);
        if let Some((sampler, offsets)) = filter {
            if self.dword(offsets) != Operand::ZERO {
                self.builder.set_dword(header, TEXEL_OFFSETS, self.dword(offsets));
            }
            let sources = [
                self.builder.first_lane(self.dword(sampler)),
                Operand::immediate(BINDLESS_SAMPLER),
            ];
            let state = header.offset(4 * SAMPLER_STATE).view(DataType::Ud);
            self.builder.emit(MInst::alu(AluOp::Or, crate::isa::Exec::SCALAR, state, sources));
        }
        let descriptor =
            Message::Sample { op, double_width: false, header: true }.with_lengths(1, 4);
        let request = Request::new(Unit::Sampler, descriptor, parameters.len() as u8)
            .within(MemoryRegion::Application);
        let (parameters, dst) =
            (self.builder.payload(parameters), self.builder.tuple(4, Layout::Vectors));
        MInst::new(MOp::Send(request), self.builder.config.masked(), dst, [header, parameters])
    }
}
