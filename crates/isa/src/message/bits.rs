//! Where each field of a message sits in its descriptors.

use super::{
    AddressSize, AddressType, AtomicOp, CacheControl, Channels, DataSize, Fence, FenceScope, Flush,
    Lsc, LscOp, Message, MessageDescriptor, SamplerOp, Shape,
};
use crate::{Descriptor, ExtendedDescriptor, Send, Unit};

const VECTOR_LENGTHS: [u8; 8] = [1, 2, 3, 4, 8, 16, 32, 64];
const LSC_LOAD: u32 = 0;
const LSC_STORE: u32 = 4;
/// Added to a load's or store's opcode.
const LSC_CHANNELS: u32 = 2;
const LSC_FENCE: u32 = 31;
const GATEWAY_END: u32 = 0;
const GATEWAY_BARRIER: u32 = 4;
const IMAGE_LOAD: u32 = 5;
const IMAGE_ATOMIC: u32 = 6;
const IMAGE_STORE: u32 = 13;
/// The atomics of `dc1`, which numbers them otherwise than LSC does.
const IMAGE_ATOMICS: [(u32, AtomicOp); 13] = {
    use AtomicOp::*;
    [
        (1, And),
        (2, Or),
        (3, Xor),
        (4, Exchange),
        (5, Increment),
        (6, Decrement),
        (7, Add),
        (8, Subtract),
        (10, SignedMax),
        (11, SignedMin),
        (12, UnsignedMax),
        (13, UnsignedMin),
        (14, CompareExchange),
    ]
};
/// The binding-table index that stands for the surface in the extended descriptor.
pub(super) const BINDLESS: u32 = 252;

pub(super) fn field(bits: u32, high: u32, low: u32) -> u32 {
    bits >> low & ((2 << (high - low)) - 1)
}

impl Message {
    fn encode(self) -> u32 {
        match self {
            Self::Lsc(lsc) => lsc.encode(),
            Self::Fence(Fence { scope, flush }) => {
                LSC_FENCE | (scope as u32) << 9 | (flush as u32) << 12
            }
            Self::TraceRay { simd16 } => u32::from(simd16) << 8,
            Self::Spawn { simd16 } => u32::from(simd16) << 8 | 1 << 14,
            Self::EndOfThread => GATEWAY_END,
            Self::Barrier => GATEWAY_BARRIER,
            Self::Image { store, channels, upper_lanes } => {
                let op = if store { IMAGE_STORE } else { IMAGE_LOAD };
                let left_out = u32::from(!channels.0 & 0xF);
                BINDLESS | left_out << 8 | (1 + u32::from(upper_lanes)) << 12 | op << 14
            }
            Self::ImageAtomic { op, has_result, upper_lanes } => {
                let found = IMAGE_ATOMICS.iter().find(|atomic| atomic.1 == op);
                let controls = u32::from(upper_lanes) << 12 | u32::from(has_result) << 13;
                BINDLESS | found.expect("an atomic of `dc1`").0 << 8 | controls | IMAGE_ATOMIC << 14
            }
            Self::Sample { op, double_width, header } => {
                let width = 1 + u32::from(double_width);
                let controls = u32::from(header) << 19 | u32::from(op.takes_words()) << 29;
                let op = (op as u32 & 31) << 12 | (op as u32 >> 5) << 31;
                BINDLESS | op | width << 17 | controls
            }
        }
    }

    fn decode(unit: Unit, bits: u32) -> Option<Self> {
        let field = |high, low| field(bits, high, low);
        let message = match unit {
            Unit::Dc0 => return None,
            Unit::Ugm | Unit::Tgm | Unit::Slm if field(5, 0) == LSC_FENCE => {
                let scope = FenceScope::from_bits(field(11, 9))?;
                return Some(Self::Fence(Fence { scope, flush: Flush::from_bits(field(14, 12))? }));
            }
            Unit::Ugm | Unit::Tgm | Unit::Slm => Self::Lsc(Lsc::decode(bits)?),
            Unit::Rta => Self::TraceRay { simd16: field(8, 8) == 1 },
            Unit::Btd => Self::Spawn { simd16: field(8, 8) == 1 },
            // IGC sets bit 4, which nothing reads.
            Unit::Gateway if field(2, 0) == GATEWAY_END => return Some(Self::EndOfThread),
            Unit::Gateway => Self::Barrier,
            Unit::Dc1 if field(18, 14) == IMAGE_ATOMIC => Self::ImageAtomic {
                op: IMAGE_ATOMICS.iter().find(|atomic| atomic.0 == field(11, 8))?.1,
                has_result: field(13, 13) == 1,
                upper_lanes: field(12, 12) == 1,
            },
            Unit::Dc1 => Self::Image {
                store: field(18, 14) == IMAGE_STORE,
                channels: Channels(field(11, 8) as u8 ^ 0xF),
                upper_lanes: field(13, 12) == 2,
            },
            Unit::Sampler => Self::Sample {
                op: SamplerOp::from_bits(field(31, 31) << 5 | field(16, 12))?,
                double_width: field(18, 17) == 2,
                header: field(19, 19) == 1,
            },
        };
        // Any bit that the fields above do not explain makes it some other message.
        (message.encode() == bits & !(0x1FF << 20)).then_some(message)
    }
}

impl Lsc {
    fn encode(self) -> u32 {
        let length = |n| {
            let index = VECTOR_LENGTHS.iter().position(|&length| length == n);
            (index.expect("a vector length that LSC has") as u32) << 12
        };
        let shaped = |op, shape| match shape {
            Shape::Vector(n) => op | length(n),
            Shape::Transposed(n) => op | length(n) | 1 << 15,
            Shape::Channels(channels) => op | LSC_CHANNELS | u32::from(channels.0) << 12,
        };
        let op = match self.op {
            LscOp::Load(shape) => shaped(LSC_LOAD, shape),
            LscOp::Store(shape) => shaped(LSC_STORE, shape),
            LscOp::Atomic(op) => op as u32,
        };
        op | (self.address_size as u32) << 7
            | (self.data as u32) << 9
            | u32::from(self.cache.0) << 16
            | (self.address as u32) << 29
    }

    fn decode(bits: u32) -> Option<Self> {
        let field = |high, low| field(bits, high, low);
        let length = VECTOR_LENGTHS[field(14, 12) as usize];
        let shape = match (field(5, 0) & LSC_CHANNELS, field(15, 15)) {
            (0, 0) => Shape::Vector(length),
            (0, _) => Shape::Transposed(length),
            _ => Shape::Channels(Channels(field(15, 12) as u8)),
        };
        Some(Self {
            op: match field(5, 0) & !LSC_CHANNELS {
                LSC_LOAD => LscOp::Load(shape),
                LSC_STORE => LscOp::Store(shape),
                _ => LscOp::Atomic(AtomicOp::from_bits(field(5, 0))?),
            },
            address: AddressType::from_bits(field(30, 29))?,
            address_size: AddressSize::from_bits(field(8, 7))?,
            data: DataSize::from_bits(field(11, 9))?,
            cache: CacheControl(field(19, 16) as u8),
        })
    }
}

impl MessageDescriptor {
    pub fn encode(self) -> u32 {
        self.message.encode()
            | u32::from(self.response_length) << 20
            | u32::from(self.src0_length) << 25
    }

    /// `None` for a message that xelift does not know.
    pub fn decode(unit: Unit, bits: u32) -> Option<Self> {
        let (src0, response) = Self::lengths(bits);
        Some(Message::decode(unit, bits)?.with_lengths(src0, response))
    }

    /// The GRFs in src0 and in the response, which every descriptor holds in the same place.
    pub fn lengths(bits: u32) -> (u8, u8) {
        (field(bits, 28, 25) as u8, field(bits, 24, 20) as u8)
    }

    /// The same descriptor with another length of src0.
    pub fn with_src0_length(bits: u32, length: u8) -> u32 {
        bits & !(15 << 25) | u32::from(length) << 25
    }
}

impl Send {
    pub fn is_fence(&self) -> bool {
        let is_lsc = matches!(self.unit, Unit::Ugm | Unit::Tgm | Unit::Slm);
        is_lsc
            && matches!(self.descriptor, Descriptor::Immediate(bits) if field(bits, 5, 0) == LSC_FENCE)
    }
}

impl ExtendedDescriptor {
    /// Xe2: adds a byte offset to every address of a flat message.
    pub fn flat_offset(offset: i32) -> Self {
        Self::Immediate(offset.cast_unsigned() << 12)
    }

    /// Xe2: the byte offset in the bits of a flat message's extended descriptor.
    pub fn decode_flat_offset(bits: u32) -> i32 {
        bits as i32 >> 12
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptors_match_those_of_igc_and_mesa() {
        use {AddressSize::*, AddressType::*, LscOp::*, Shape::*, Unit::*};
        let lsc = |op, address, address_size| {
            let (data, cache) = (DataSize::D32, CacheControl::DEFAULT);
            Message::Lsc(Lsc { op, address, address_size, data, cache })
        };
        let channels = super::Channels::ALL;
        let image = |store| Message::Image { store, channels, upper_lanes: false };
        let sample = |op, header| Message::Sample { op, double_width: false, header };
        for (unit, bits, message, src0, response) in [
            (Ugm, 0x0440_3580, lsc(Load(Vector(4)), Flat, A64), 2, 4),
            (Ugm, 0x0400_0584, lsc(Store(Vector(1)), Flat, A64), 2, 0),
            (Ugm, 0x0220_D580, lsc(Load(Transposed(16)), Flat, A64), 1, 2),
            (Ugm, 0x0410_0592, lsc(Atomic(AtomicOp::CompareExchange), Flat, A64), 2, 1),
            (Ugm, 0x4210_C500, lsc(Load(Transposed(8)), SurfaceState, A32), 1, 1),
            (Tgm, 0x2400_F506, lsc(Store(Channels(channels)), Bindless, A32), 2, 0),
            (Ugm, 0x0210_021F, Message::Fence(Fence::LOCAL), 1, 1),
            (Ugm, 0x0210_641F, Message::Fence(Fence::BEFORE_END), 1, 1),
            (Rta, 0x0210_0100, Message::TraceRay { simd16: true }, 1, 1),
            (Btd, 0x0400_4000, Message::Spawn { simd16: false }, 2, 0),
            (Gateway, 0x0200_0000, Message::EndOfThread, 1, 0),
            (Gateway, 0x0200_0004, Message::Barrier, 1, 0),
            (Slm, 0x0210_0500, lsc(Load(Vector(1)), Flat, A32), 1, 1),
            (Slm, 0x0210_001F, Message::Fence(Fence::GROUP), 1, 1),
            (Dc1, 0x0441_50FC, image(false), 2, 4),
            (Dc1, 0x0403_50FC, image(true), 2, 0),
            (Sampler, 0x024B_80FC, sample(SamplerOp::SampleLz, true), 1, 4),
            (Sampler, 0x021B_40FC, sample(SamplerOp::SampleDC, true), 1, 1),
            (Sampler, 0x024A_80FC, sample(SamplerOp::Gather4, true), 1, 4),
            (Sampler, 0x824A_20FC, sample(SamplerOp::SamplePoL, true), 1, 4),
            (Sampler, 0x0243_A0FC, sample(SamplerOp::LdLz, false), 1, 4),
        ] {
            let descriptor = message.with_lengths(src0, response);
            assert_eq!(descriptor.encode(), bits, "{message:?}");
            assert_eq!(MessageDescriptor::decode(unit, bits), Some(descriptor));
        }
    }

    #[test]
    fn offsets_are_signed_and_bounded() {
        assert_eq!(ExtendedDescriptor::flat_offset(-4), ExtendedDescriptor::Immediate(!0 << 14));
        assert_eq!(ExtendedDescriptor::decode_flat_offset(!0 << 14), -4);
        assert!(AddressType::Flat.takes_offset(-(1 << 19)));
        assert!(!AddressType::Flat.takes_offset(1 << 19));
        assert!(!AddressType::SurfaceState.takes_offset(1 << 16));
        assert!(!AddressType::Flat.takes_offset(2));
    }
}
