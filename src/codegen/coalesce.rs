//! Copy coalescing: makes values in the payloads that they would be copied to.

use cranelift_codegen::entity::SecondaryMap;

use super::dce::{Readers, Uses};
use super::mir::{Base, Body, Class, MInst, MOp, Operand, VReg};

/// A payload is live from the first value that is made in it, so that value may be at most this many
/// instructions back: about what it takes to compute one ray.
const REACH: usize = 96;

#[derive(Clone, Copy, Default)]
enum Home {
    #[default]
    Unwritten,
    /// The instruction at this index writes all of it.
    WrittenBy(u32),
    Fixed,
    Moved(Operand),
}

/// Where each register's value is made.
#[derive(Default)]
pub(crate) struct Homes(SecondaryMap<VReg, Home>);

pub(crate) fn run(body: &mut Body, Uses { readers, .. }: &Uses, Homes(homes): &mut Homes) {
    homes.clear();
    homes.resize(body.vregs.len());
    let mut any_moved = false;
    for block in body.blocks.keys() {
        let range = body.range(block);
        for index in range.clone() {
            let inst = body.insts[index];
            if inst.op == MOp::Copy
                && let Some(source) = inst.srcs[0].vreg()
                && let Home::WrittenBy(producer) = homes[source]
                && producer as usize >= range.start.max(index.saturating_sub(REACH))
                && can_move(body, &inst, &body.insts[producer as usize], readers[source])
            {
                homes[source] = Home::Moved(inst.dst);
                body.insts[index] = MInst::deleted();
                any_moved = true;
            }
            if let Some(vreg) = inst.dst.vreg() {
                let sole = matches!(homes[vreg], Home::Unwritten) && inst.op != MOp::Copy;
                homes[vreg] = if sole { Home::WrittenBy(index as u32) } else { Home::Fixed };
            }
        }
    }
    if !any_moved {
        return;
    }
    for operand in body.insts.iter_mut().flat_map(MInst::operands_mut) {
        if let Base::Virtual(vreg) = operand.base
            && let Home::Moved(home) = homes[vreg]
        {
            operand.base = home.base;
            operand.byte += home.byte;
            operand.stride *= home.stride.max(1);
        }
    }
}

fn can_move(body: &Body, copy: &MInst, producer: &MInst, readers: Readers) -> bool {
    let (from, to) = (copy.srcs[0], copy.dst);
    let Some(data) = from.vreg().map(|vreg| body.vregs[vreg]) else { return false };
    if readers == Readers::Whole || producer.exec != copy.exec {
        return false;
    }
    let whole = producer.dst.ty.bytes() == from.ty.bytes() && from.byte == 0;
    let spreads = if to.byte % Class::SCALAR_BYTES == 0 {
        producer.can_spread()
    } else {
        producer.takes_any_stride()
    };
    match data.class {
        Class::Vector => whole && (to.stride == 1 || (spreads && readers == Readers::AnyStride)),
        // A scalar register is aligned for any instruction, and the second dword of a qword is not.
        Class::Scalar => {
            whole && (to.byte % Class::SCALAR_BYTES == 0 || producer.takes_any_stride())
        }
        Class::Tuple { .. } => false,
    }
}
