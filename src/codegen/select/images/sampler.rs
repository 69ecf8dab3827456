//! Messages to the sampler: samples, gathers, fetches and queries.

use cranelift_codegen::ir::Value;

use super::{Parts, Selector};
use crate::codegen::mir::{Layout, MInst, MOp, Operand, Request};
use crate::isa::{AluOp, Channels, Condition, DataType, Exec, Message, SamplerOp, Unit};
use crate::{Intrinsic, MemoryRegion};

/// The dwords of a sampler message's header.
const CONTROLS: u32 = 2;
const SAMPLER_STATE: u32 = 3;
/// The fields of the controls.
const TEXEL_OFFSETS: u32 = 0xfff;
const LEFT_OUT_SHIFT: u32 = 12;
const GATHERED_SHIFT: u32 = 16;
const NULL_MASK_SHIFT: u32 = 23;
/// In the sampler state's offset: it is in the bindless heap.
const BINDLESS_SAMPLER: u32 = 1;

/// The parameter of `sample_d` that holds the least level.
const LEAST_LEVEL: usize = 7;

/// A message, apart from its image.
struct Lookup {
    op: SamplerOp,
    parameters: Parts,
    /// The sampler's handle and the texel offsets.
    filter: Option<[Operand; 2]>,
    gathered_channel: u32,
    /// How many channels it returns, from red.
    channels: u8,
    /// Whether a row follows the channels, to say which lanes read only resident texels.
    has_null_mask: bool,
}

impl Lookup {
    fn new(op: SamplerOp, parameters: &[Operand]) -> Self {
        use SamplerOp::*;
        let channels = match op {
            SampleLC | SampleCLz | SampleDC | SampleInfo => 1,
            LdMcs | Lod => 2,
            _ => 4,
        };
        Self {
            op,
            parameters: parameters.into(),
            filter: None,
            gathered_channel: 0,
            channels,
            has_null_mask: false,
        }
    }
}

impl Selector<'_> {
    /// Returns the response.
    pub(super) fn ask_sampler(
        &mut self,
        intrinsic: Intrinsic,
        handle: Operand,
        arguments: &[Value],
    ) -> Option<Operand> {
        let tested = intrinsic.tested_lookup();
        let intrinsic = tested.unwrap_or(intrinsic);
        let lookup = match (intrinsic, arguments) {
            (Intrinsic::ImageSize, &[level]) => {
                Lookup::new(SamplerOp::ResInfo, &[self.existing_level(handle, self.dword(level))])
            }
            (Intrinsic::ImageSampleCount, []) => Lookup::new(SamplerOp::SampleInfo, &[]),
            (Intrinsic::ImageFetch, &[count, ref at @ .., level]) => {
                let (mut parts, level) = (self.first_few(count, at)?, self.dword(level));
                if level == Operand::ZERO {
                    Lookup::new(SamplerOp::LdLz, &parts)
                } else {
                    parts.resize(parts.len().max(2), Operand::ZERO);
                    parts.insert(2, level);
                    Lookup::new(SamplerOp::Ld, &parts)
                }
            }
            (Intrinsic::ImageFetchSample, &[count, ref at @ .., sample]) => {
                self.fetch_sample(handle, &self.first_few(count, at)?, self.dword(sample))
            }
            (Intrinsic::ImageLevel, &[sampler, count, ref at @ ..]) => Lookup {
                filter: Some([self.dword(sampler), Operand::ZERO]),
                ..Lookup::new(SamplerOp::Lod, &self.first_few(count, at)?)
            },
            (_, &[sampler, offsets, count, ref rest @ ..]) => Lookup {
                filter: Some([sampler, offsets].map(|it| self.dword(it))),
                ..self.filtered(intrinsic, count, rest)?
            },
            _ => return None,
        };
        Some(if tested.is_some() {
            self.residency(handle, lookup)
        } else {
            self.look_up(handle, lookup)
        })
    }

    /// 1 in the lanes whose texels are all resident.
    fn residency(&mut self, handle: Operand, lookup: Lookup) -> Operand {
        // A message returns at least one channel, and a gather all four.
        let channels = if lookup.op == SamplerOp::Gather4 { 4 } else { 1 };
        let response = self.look_up(handle, Lookup { channels, has_null_mask: true, ..lookup });
        let (config, mask) = (self.builder.config, self.channel(response, channels.into()));
        let mask = if config.is_double_width() { mask } else { mask.with_stride(0) };
        let last_lane = Operand::immediate(u32::from(config.description().lanes) - 1);
        let sources = [self.lane_numbers(), last_lane];
        let lane = self.builder.alu(AluOp::And, DataType::Ud, sources);
        let shifted = self.builder.alu(AluOp::Shr, DataType::Ud, [mask, lane]);
        self.builder.alu(AluOp::And, DataType::Ud, [shifted, Operand::immediate(1)])
    }

    /// `arguments` are those of the intrinsic from its first coordinate on.
    fn filtered(&self, intrinsic: Intrinsic, count: Value, arguments: &[Value]) -> Option<Lookup> {
        use {Intrinsic::*, SamplerOp::*};
        let arguments: Parts = arguments.iter().map(|&value| self.dword(value)).collect();
        let count = self.dword(count).constant()?.max(1) as usize;
        if intrinsic == ImageSampleGradientsCompare {
            let (reference, axes) = arguments.split_last()?;
            return Some(Lookup::new(SampleDC, &[&[*reference], &axes[..3 * count]].concat()));
        }
        if intrinsic == ImageSampleGradients {
            let (mut parts, least) = (Parts::from(&arguments[..3 * count]), *arguments.last()?);
            if least != Operand::ZERO {
                parts.resize(LEAST_LEVEL, Operand::ZERO);
                parts.push(least);
            }
            return Some(Lookup::new(SampleD, &parts));
        }
        let (at, rest) = arguments.split_at(4);
        let before = |op, leading: &[Operand]| {
            let parameters = leading.iter().chain(&at[..count]).copied().collect();
            Lookup { parameters, ..Lookup::new(op, &[]) }
        };
        Some(match (intrinsic, rest) {
            (ImageSample, &[level]) if level == Operand::ZERO => before(SampleLz, &[]),
            (ImageSample, &[level]) => before(SampleL, &[level]),
            (ImageSampleCompare, &[level, reference]) if level == Operand::ZERO => {
                before(SampleCLz, &[reference])
            }
            (ImageSampleCompare, &[level, reference]) => before(SampleLC, &[reference, level]),
            (ImageGather, &[channel]) => {
                Lookup { gathered_channel: channel.constant()?, ..before(Gather4, &[]) }
            }
            (ImageGatherLevel, &[level, channel]) => {
                Lookup { gathered_channel: channel.constant()?, ..before(Gather4L, &[level]) }
            }
            (ImageGatherCompare, &[reference]) => before(Gather4C, &[reference]),
            _ => return None,
        })
    }

    /// Wa_1809626530: clamps a level to those that the image has.
    fn existing_level(&mut self, handle: Operand, level: Operand) -> Operand {
        if level == Operand::ZERO || !self.builder.config.description().bounds_size_queries {
            return level;
        }
        let size = self.look_up(handle, Lookup::new(SamplerOp::ResInfo, &[Operand::ZERO]));
        let last = self.builder.add(self.channel(size, 3), Operand::immediate(u32::MAX));
        self.builder.extreme(Condition::Lt, level, last.view(DataType::Ud))
    }

    /// A multisampled image may be compressed, so a fetch first asks where the texel's samples are.
    fn fetch_sample(&mut self, handle: Operand, at: &[Operand], sample: Operand) -> Lookup {
        let control = self.look_up(handle, Lookup::new(SamplerOp::LdMcs, at));
        let mut lookup = Lookup::new(SamplerOp::Ld2dmsW, &[sample]);
        for dword in [0, 1].map(|channel| self.channel(control, channel)) {
            let high = self.builder.alu(AluOp::Shr, DataType::Ud, [dword, Operand::immediate(16)]);
            lookup.parameters.extend([dword, high]);
        }
        lookup.parameters.extend_from_slice(at);
        lookup
            .parameters
            .resize(lookup.parameters.len() + 2_usize.saturating_sub(at.len()), Operand::ZERO);
        lookup
    }

    /// A payload with a GRF for each part, which holds the low word of each lane.
    fn word_payload(&mut self, parts: &[Operand]) -> Operand {
        let (payload, config) =
            (self.builder.tuple(parts.len() as u8, Layout::Opaque), self.builder.config);
        for (index, &part) in (0..).zip(parts) {
            let words =
                payload.offset(index * config.row_bytes()).view(DataType::Uw).with_stride(1);
            self.builder.push(MInst::mov(config.masked(), words, part.view(DataType::Uw)));
        }
        payload
    }

    /// Every sampler message gets a header, which preemption needs on Xe2.
    fn sampler_header(&mut self, lookup: &Lookup) -> Operand {
        let header = self.builder.header(1);
        let left_out = u32::from(Channels::ALL.0 << lookup.channels & Channels::ALL.0);
        let fixed = left_out << LEFT_OUT_SHIFT
            | lookup.gathered_channel << GATHERED_SHIFT
            | u32::from(lookup.has_null_mask) << NULL_MASK_SHIFT;
        let offsets = lookup.filter.map_or(Operand::ZERO, |[_, offsets]| offsets);
        match offsets.constant().map(|offsets| offsets & TEXEL_OFFSETS | fixed) {
            Some(0) => {}
            Some(controls) => {
                self.builder.set_dword(header, CONTROLS, Operand::immediate(controls))
            }
            None => {
                let sources = [self.builder.first_lane(offsets), Operand::immediate(TEXEL_OFFSETS)];
                let offsets = self.builder.alu(AluOp::And, DataType::Ud, sources);
                self.set_with_bits(header, CONTROLS, offsets, fixed);
            }
        }
        if let Some([sampler, _]) = lookup.filter {
            let sampler = self.builder.first_lane(sampler);
            self.set_with_bits(header, SAMPLER_STATE, sampler, BINDLESS_SAMPLER);
        }
        header
    }

    fn set_with_bits(&mut self, header: Operand, dword: u32, value: Operand, bits: u32) {
        let dst = header.offset(4 * dword).view(DataType::Ud);
        self.builder.emit(MInst::alu(
            AluOp::Or,
            Exec::SCALAR,
            dst,
            [value, Operand::immediate(bits)],
        ));
    }

    fn look_up(&mut self, handle: Operand, lookup: Lookup) -> Operand {
        let header = self.sampler_header(&lookup);
        let Lookup { op, parameters, channels, has_null_mask, .. } = lookup;
        let rows = channels + u8::from(has_null_mask);
        let payload = match parameters[..] {
            [] => Operand::NONE,
            _ if op.takes_words() => self.word_payload(&parameters),
            _ => self.builder.payload(&parameters),
        };
        let descriptor =
            Message::Sample { op, double_width: false, header: true }.with_lengths(1, rows);
        let request = Request::new(Unit::Sampler, descriptor, parameters.len() as u8)
            .within(MemoryRegion::Application);
        let layout = if has_null_mask { Layout::Opaque } else { Layout::Vectors };
        let (exec, dst) = (self.builder.config.masked(), self.builder.tuple(rows, layout));
        let send = MOp::Send(Request { has_null_mask, ..request });
        self.send_to(handle, MInst::new(send, exec, dst, [header, payload]))
    }
}
