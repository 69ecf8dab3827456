//! Reductions and scans of dwords, after Hillis and Steele, "Data Parallel Algorithms" (1986).
//!
//! The values go into an opaque tuple, where the inactive lanes and some padding before lane 0 hold
//! the identity. Each unmasked round combines every lane with the one a distance below it, and the
//! distance doubles. With `+` and four lanes, of which the third is inactive:
//!
//! ```text
//!              padding   lanes
//! at first     0  0      a  b    0    d
//! distance 1   0  0      a  a+b  b    d
//! distance 2   0  0      a  a+b  a+b  a+b+d
//! ```

use cranelift_codegen::ir::Type;

use super::Builder;
use crate::codegen::mir::{Class, Layout, MInst, Operand};
use crate::ir::SubgroupOp;
use crate::isa::{AluOp, Condition, DataType, Exec};

/// A table of what each lane has combined.
#[derive(Clone, Copy)]
pub(in crate::codegen) struct Scan {
    /// The dword of lane 0.
    lanes: Operand,
}

impl Scan {
    /// Combines each lane with those below it, `window` lanes in all. That is a power of two.
    pub fn new(
        builder: &mut Builder,
        op: SubgroupOp,
        ty: Type,
        value: Operand,
        window: u8,
    ) -> Self {
        let (table, vector_bytes) = (builder.tuple(2, Layout::Opaque), vector_bytes(builder));
        let identity = Operand::immediate(op.identity(ty) as u32);
        let scan = Self { lanes: table.offset(vector_bytes) };
        for half in [table, scan.lanes] {
            builder.push(MInst::mov(builder.config.unmasked(), half, identity));
        }
        builder.push(MInst::mov(builder.config.masked(), scan.lanes, value));

        let (op, condition, ty) = instruction(op, ty);
        // The float pipe cannot move data between lanes, so an integer `mov` does that first.
        let aligned = ty.is_float().then(|| builder.tuple(1, Layout::Opaque));
        builder.uses_floats |= ty.is_float();
        for distance in (0..window.ilog2()).map(|round| 1 << round) {
            scan.shift(builder, distance, |builder, own, mut below| {
                if let Some(aligned) = aligned {
                    builder.push(MInst::mov(whole_grf(builder), aligned, below));
                    below = aligned;
                }
                let [own, below] = [own, below].map(|it| it.view(ty));
                let combine = MInst::alu(op, whole_grf(builder), own, [own, below]);
                builder.push(MInst { condition, ..combine });
            });
        }
        scan
    }

    /// Visits each GRF of lanes, with the dwords that lie a distance below it. An operand spans at
    /// most two GRFs, so a wider vector takes several steps: the last first, before it is stale.
    fn shift(
        self,
        builder: &mut Builder,
        distance: u16,
        mut visit: impl FnMut(&mut Builder, Operand, Operand),
    ) {
        let grf_bytes = builder.config.target.grf_bytes();
        for grf in (0..vector_bytes(builder) / grf_bytes).rev() {
            let own = self.lanes.offset(grf * grf_bytes);
            visit(builder, own, Operand { byte: own.byte - 4 * distance, ..own });
        }
    }

    pub fn inclusive(self, builder: &mut Builder) -> Operand {
        builder.in_vector(self.lanes)
    }

    pub fn exclusive(self, builder: &mut Builder) -> Operand {
        self.shift(builder, 1, |builder, own, below| {
            builder.push(MInst::mov(whole_grf(builder), own, below));
        });
        self.inclusive(builder)
    }

    /// What the last lane has.
    pub fn total(self, builder: &mut Builder) -> Operand {
        let last = self.lanes.offset(vector_bytes(builder) - 4).with_stride(0);
        let total = builder.register(Class::Scalar);
        builder.push(MInst::mov(Exec::SCALAR, total, last));
        total
    }

    /// What another lane has, whether it is active or not.
    pub fn at(self, builder: &mut Builder, lane: Operand) -> Operand {
        builder.indirect(self.lanes, builder.config.lanes, lane)
    }
}

fn vector_bytes(builder: &Builder) -> u32 {
    4 * u32::from(builder.config.lanes)
}

fn whole_grf(builder: &Builder) -> Exec {
    Exec::unmasked((builder.config.target.grf_bytes() / 4) as u8)
}

fn instruction(op: SubgroupOp, ty: Type) -> (AluOp, Option<Condition>, DataType) {
    let signed = if ty.is_float() { DataType::F } else { DataType::D };
    match op {
        SubgroupOp::Add => (AluOp::Add, None, signed),
        SubgroupOp::Mul => (AluOp::Mul, None, signed),
        SubgroupOp::Min => (AluOp::Sel, Some(Condition::Lt), signed),
        SubgroupOp::Max => (AluOp::Sel, Some(Condition::Ge), signed),
        SubgroupOp::UnsignedMin => (AluOp::Sel, Some(Condition::Lt), DataType::Ud),
        SubgroupOp::UnsignedMax => (AluOp::Sel, Some(Condition::Ge), DataType::Ud),
        SubgroupOp::And => (AluOp::And, None, DataType::Ud),
        SubgroupOp::Or => (AluOp::Or, None, DataType::Ud),
        SubgroupOp::Xor => (AluOp::Xor, None, DataType::Ud),
    }
}
