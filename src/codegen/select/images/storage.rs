//! Loads, stores and atomics on storage images.

use cranelift_codegen::ir::Value;

use super::{Parts, Selector};
use crate::codegen::mir::{Layout, MInst, MOp, Operand, Request};
use crate::isa::{
    AddressSize, AddressType, AtomicOp, CacheControl, Channels, DataSize, Fence, Lsc, LscOp,
    Message, Shape, Unit,
};
use crate::{ImageAtomicOp, Intrinsic, MemoryRegion};

const TEXEL: Shape = Shape::Channels(Channels::ALL);

/// A message, apart from its image and its coordinates.
struct Access {
    op: LscOp,
    size: DataSize,
    /// What is stored, or the operands of an atomic.
    data: Operand,
}

impl Selector<'_> {
    /// Returns the response, if the message has one.
    pub(super) fn access_storage(
        &mut self,
        intrinsic: Intrinsic,
        handle: Operand,
        arguments: &[Value],
        is_used: bool,
    ) -> Option<Operand> {
        use Intrinsic::{
            CoherentImageLoad, CoherentImageStore, ImageAtomic, ImageAtomic64, ImageAtomicFadd,
        };
        let (operation, arguments) = match (intrinsic, arguments) {
            (ImageAtomic | ImageAtomic64, [number, rest @ ..]) => {
                let op = ImageAtomicOp::ALL.get(self.dword(*number).constant()? as usize)?;
                (Some(message_op(*op)), rest)
            }
            (ImageAtomicFadd, _) => (Some(AtomicOp::FloatAdd), arguments),
            _ => (None, arguments),
        };
        let ([count, at @ ..], values) = arguments.split_first_chunk::<4>()?;
        let coordinates = self.first_few(*count, at)?;
        let at = self.builder.payload(&coordinates);
        let access = match (operation, values) {
            (None, []) => {
                Access { op: LscOp::Load(TEXEL), size: DataSize::D32, data: Operand::NONE }
            }
            (None, _) => self.with_dwords(LscOp::Store(TEXEL), values),
            (Some(op), _) => self.atomic_access(op, intrinsic == ImageAtomic64, values),
        };

        // A `dc1` message has no cache control, so a coherent access evicts L1 instead.
        let evicts = !self.builder.config.description().has_lsc_images;
        if evicts && intrinsic == CoherentImageLoad {
            self.builder.fence(Unit::Tgm, Fence::DEVICE);
        }
        let is_coherent = intrinsic == CoherentImageLoad;
        let send =
            self.storage_message(access, (at, coordinates.len() as u8), is_used, is_coherent);
        let response = self.send_to(handle, send);
        if evicts && intrinsic == CoherentImageStore {
            self.builder.fence(Unit::Tgm, Fence::DEVICE);
        }
        Some(response)
    }

    fn with_dwords(&mut self, op: LscOp, values: &[Value]) -> Access {
        let parts: Parts = values.iter().map(|&value| self.dword(value)).collect();
        Access { op, size: DataSize::D32, data: self.builder.payload(&parts) }
    }

    /// `values` are the operand and, if the intrinsic has one, the expected value.
    fn atomic_access(&mut self, atomic: AtomicOp, is_wide: bool, values: &[Value]) -> Access {
        let op = LscOp::Atomic(atomic);
        let data = match (atomic, is_wide) {
            (AtomicOp::CompareExchange, false) => {
                return self.with_dwords(op, &[values[1], values[0]]);
            }
            (_, false) => return self.with_dwords(op, &values[..1]),
            (AtomicOp::CompareExchange, true) => {
                self.qword_pair(self.value(values[1]), self.value(values[0]))
            }
            (_, true) => self.builder.lane_qwords(self.value(values[0])),
        };
        Access { op, size: DataSize::D64, data }
    }

    fn storage_message(
        &mut self,
        Access { op, size, data }: Access,
        (mut at, coordinates): (Operand, u8),
        is_used: bool,
        is_coherent: bool,
    ) -> MInst {
        let dwords = size.register_bytes() / 4;
        let (sent, returned) = match op {
            LscOp::Load(_) => (0, 4),
            LscOp::Store(_) => (4, 0),
            LscOp::Atomic(op) => (op.operands() * dwords, u8::from(is_used) * dwords),
        };
        let (channels, upper_lanes) = (Channels::ALL, false);
        let (unit, message) = match op {
            _ if self.builder.config.description().has_lsc_images => {
                let (address, address_size) = (AddressType::Bindless, AddressSize::A32);
                // HSD 18038444588: in ray-tracing stages even plain accesses bypass L1.
                let cache = CacheControl::L3_ONLY;
                (Unit::Tgm, Message::Lsc(Lsc { op, address, address_size, data: size, cache }))
            }
            LscOp::Atomic(op) => {
                (Unit::Dc1, Message::ImageAtomic { op, has_result: is_used, upper_lanes })
            }
            _ => (Unit::Dc1, Message::Image { store: sent > 0, channels, upper_lanes }),
        };
        let dst = match (returned, size) {
            (0, _) => Operand::NONE,
            (_, DataSize::D64) => self.builder.tuple(returned, Layout::Qwords),
            _ => self.builder.tuple(returned, Layout::Vectors),
        };
        if at.base == data.base {
            at = self.builder.duplicate(at, coordinates);
        }
        let request = Request::new(unit, message.with_lengths(coordinates, returned), sent);
        let request = Request { is_coherent, ..request.within(MemoryRegion::Application) };
        MInst::new(MOp::Send(request), self.builder.config.masked(), dst, [at, data])
    }
}

fn message_op(op: ImageAtomicOp) -> AtomicOp {
    match op {
        ImageAtomicOp::Add => AtomicOp::Add,
        ImageAtomicOp::Subtract => AtomicOp::Subtract,
        ImageAtomicOp::SignedMin => AtomicOp::SignedMin,
        ImageAtomicOp::UnsignedMin => AtomicOp::UnsignedMin,
        ImageAtomicOp::SignedMax => AtomicOp::SignedMax,
        ImageAtomicOp::UnsignedMax => AtomicOp::UnsignedMax,
        ImageAtomicOp::And => AtomicOp::And,
        ImageAtomicOp::Or => AtomicOp::Or,
        ImageAtomicOp::Xor => AtomicOp::Xor,
        ImageAtomicOp::Exchange => AtomicOp::Exchange,
        ImageAtomicOp::CompareExchange => AtomicOp::CompareExchange,
    }
}
