//! Atomics (isa.md section 7).

use half::f16;
use xelift_device::AccessKind;
use xelift_isa::{AtomicOp, DataSize};

use super::lsc::{AddressSpace, Addressing, check_alignment};
use super::{Delivery, Part};
use crate::fault::{Fault, Result};
use crate::group::Use;

impl Delivery<'_, '_> {
    pub(super) fn atomics(
        &mut self,
        addressing: &Addressing,
        data: DataSize,
        op: AtomicOp,
        has_result: bool,
    ) -> Result<()> {
        let (size, per_lane) =
            (usize::from(data.memory_bytes()), usize::from(data.register_bytes() / 4));
        if data == DataSize::D8U32 {
            return Err(Fault::illegal("there are no atomics on bytes"));
        }
        let pitch = self.pitch(per_lane);
        let operands = self.operand(Part::Src1, usize::from(op.operands()) * pitch)?;
        let results = self.operand(Part::Response, if has_result { pitch } else { 0 })?;
        self.each_lane(|this, lane| {
            let address = addressing.addresses[lane];
            check_alignment(address, data)?;
            let operand =
                |index| this.thread.registers.qword(operands + index * pitch + lane * per_lane);
            let operands = [operand(0), operand(usize::from(op.operands() / 2))];
            let update = |bytes: &mut [u8]| {
                let mut old = [0; 8];
                old[..size].copy_from_slice(bytes);
                let old = u64::from_le_bytes(old);
                bytes.copy_from_slice(&apply(op, data, old, operands)?.to_le_bytes()[..size]);
                Ok(old)
            };
            let old = match addressing.space {
                AddressSpace::Scratch => update(this.scratch(address, size)?)?,
                AddressSpace::Slm => update(this.slm(Use::Atomic, address, size)?)?,
                AddressSpace::Buffer { size: limit, .. }
                    if address + size as u64 > limit.into() =>
                {
                    0
                }
                AddressSpace::Buffer { address: base, .. } => {
                    this.atomic(addressing, base.wrapping_add(address), size, lane, update)?
                }
                AddressSpace::Flat => this.atomic(addressing, address, size, lane, update)?,
            };
            let found = &old.to_le_bytes()[..size];
            this.report_access(lane, (addressing.space, address), AccessKind::Atomic, found)?;
            if has_result {
                let dwords = &mut this.thread.registers.dwords[results + lane * per_lane..];
                dwords[..per_lane].copy_from_slice(&[old as u32, (old >> 32) as u32][..per_lane]);
            }
            Ok(())
        })
    }

    /// Atomics are coherent with each other at once, so they are never pending.
    fn atomic(
        &mut self,
        addressing: &Addressing,
        address: u64,
        size: usize,
        lane: usize,
        update: impl FnOnce(&mut [u8]) -> Result<u64>,
    ) -> Result<u64> {
        self.check_rights(addressing, address, size, lane)?;
        let bytes = &mut [0; 8][..size];
        self.gpu.memory.read(address, bytes)?;
        self.thread.pending.land_before_atomic(address..address + size as u64);
        let old = update(bytes)?;
        self.gpu.memory.write(address, bytes).map(|()| old)
    }
}

/// What an atomic leaves in memory. The operands may have garbage above the element's size.
pub(super) fn apply(
    op: AtomicOp,
    data: DataSize,
    old: u64,
    [first, second]: [u64; 2],
) -> Result<u64> {
    use AtomicOp::*;
    let spare = 64 - 8 * u32::from(data.memory_bytes());
    let first = first << spare >> spare;
    let signed = |value: u64| (value << spare) as i64;
    Ok(match op {
        Increment => old.wrapping_add(1),
        Decrement => old.wrapping_sub(1),
        Load => old,
        Exchange => first,
        Add => old.wrapping_add(first),
        Subtract => old.wrapping_sub(first),
        SignedMin => std::cmp::min_by_key(old, first, |&value| signed(value)),
        SignedMax => std::cmp::max_by_key(old, first, |&value| signed(value)),
        UnsignedMin => old.min(first),
        UnsignedMax => old.max(first),
        CompareExchange => {
            if old == first {
                second
            } else {
                old
            }
        }
        And => old & first,
        Or => old | first,
        Xor => old ^ first,
        FloatAdd | FloatSubtract | FloatMin | FloatMax | FloatCompareExchange => {
            // An `f64` has more than twice the precision of the others, so rounding twice is harmless.
            let [old, first, second] = [old, first, second].map(|bits| match data {
                DataSize::D64 => f64::from_bits(bits),
                DataSize::D32 => f32::from_bits(bits as u32).into(),
                _ => f16::from_bits(bits as u16).to_f64(),
            });
            let new = match op {
                FloatAdd => old + first,
                FloatSubtract => old - first,
                FloatMin => old.min(first),
                FloatMax => old.max(first),
                _ if old == first => second,
                _ => old,
            };
            match data {
                DataSize::D64 => new.to_bits(),
                DataSize::D32 => (new as f32).to_bits().into(),
                _ => f16::from_f32(new as f32).to_bits().into(),
            }
        }
    })
}
