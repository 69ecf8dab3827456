//! Messages that name their surface by its place in a binding table. xelift sends none, but Mesa's
//! compute shaders do.

use super::AddressType;
use super::bits::{BINDLESS, field};
use crate::{ExtendedDescriptor, Send, Unit};

/// What a message picks from the binding table and from the table of samplers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableEntry {
    pub surface: u8,
    pub sampler: u8,
    /// Xe2: the bytes that are added to every address.
    pub offset: i32,
}

impl TableEntry {
    /// The higher indices stand for bindless and stateless surfaces.
    pub const SURFACES: u8 = 240;

    /// The entry that a message with this descriptor names, and the descriptor of the same message
    /// to a bindless surface.
    pub fn split(send: &Send, bits: u32) -> Option<(Self, u32)> {
        let (surface, sampler) = (field(bits, 7, 0) as u8, field(bits, 11, 8) as u8);
        let (entry, bindless) = match (send.unit, send.extended) {
            (Unit::Sampler, _) => (Self { surface, sampler, offset: 0 }, bits & !0xFFF | BINDLESS),
            (Unit::Dc1, _) => (Self { surface, sampler: 0, offset: 0 }, bits & !0xFF | BINDLESS),
            (Unit::Ugm | Unit::Tgm, ExtendedDescriptor::Immediate(extended))
                if field(bits, 30, 29) == AddressType::BindingTable as u32 =>
            {
                let (surface, offset) = ((extended >> 24) as u8, (extended << 8) as i32 >> 20);
                let bindless = bits & !(3 << 29) | (AddressType::Bindless as u32) << 29;
                (Self { surface, sampler: 0, offset }, bindless)
            }
            _ => return None,
        };
        (entry.surface < Self::SURFACES).then_some((entry, bindless))
    }
}
