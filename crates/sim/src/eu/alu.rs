//! ALU instructions: from sources, through the operation, to destination, flag and accumulator.

use xelift_isa::{Alu, AluOp, Condition, DataType, Inst, Modifier, Target};

use super::dependency::DefUse;
use super::float::{self, Mode};
use super::integer;
use super::kernel::flag_bytes;
use super::operand::{Operand, extend};
use super::registers::{self, ACCUMULATOR_EXCESS, ACCUMULATORS, CONTROL, FLAGS, Registers};
use crate::fault::{Result, not_modelled};

pub(super) struct AluStep {
    pub op: AluOp,
    pub dst: Operand,
    pub srcs: [Operand; 3],
    pub condition: Option<Condition>,
    pub saturate: bool,
    /// The implicit accumulator, which the instruction uses without naming it.
    pub accumulator: Operand,
    pub writes_accumulator: bool,
    /// Whether a source is a `uq`, so that an `i64`'s top bit is no sign.
    pub is_unsigned_64: bool,
    /// Whether it names a register that changes by itself, such as `ce0`.
    pub reads_live_state: bool,
    pub is_indirect: bool,
    pub sets_flag: bool,
    /// Whether its sources are read as floats.
    is_float: bool,
    /// The upper halves of an integer accumulator that it writes.
    excess: Option<Operand>,
    discards_result: bool,
}

/// What an operation gives.
pub(super) struct Results<const N: usize> {
    /// Each lane's value, in the destination's type but perhaps with more bits.
    pub values: [i64; N],
    /// The lanes where the condition holds.
    pub flags: u32,
}

impl AluStep {
    pub fn new(target: Target, inst: &Inst, alu: &Alu, accesses: &mut DefUse) -> Result<Self> {
        let lanes = inst.exec.size;
        let mut dst = Operand::destination(target, lanes, alu.dst);
        let mut srcs = alu.srcs.map(|src| Operand::source(target, lanes, src));
        let sources = &mut srcs[..alu.sources().len()];

        // A plain copy keeps NaNs and denormals as they are.
        let is_copy = matches!(alu.op, AluOp::Mov | AluOp::Sel)
            && alu.condition.is_none()
            && !alu.saturate
            && sources.iter().all(|src| src.ty == dst.ty && src.modifier == Modifier::None);
        if is_copy && dst.ty.is_float() {
            dst.ty = match dst.ty {
                DataType::Hf => DataType::Uw,
                DataType::F => DataType::Ud,
                _ => DataType::Uq,
            };
            sources.iter_mut().for_each(|src| src.ty = dst.ty);
        }
        let sources = &srcs[..alu.sources().len()];
        let is_float = sources.iter().any(|src| src.ty.is_float());
        let is_wide = sources.iter().any(|src| src.ty.bytes() == 8);
        if is_wide
            && !is_float
            && alu.op != AluOp::Mov
            && (alu.saturate || alu.condition == Some(Condition::Overflow))
        {
            return Err(not_modelled("the overflow of 64-bit arithmetic"));
        }

        let accumulator = Operand::implicit_accumulator(target, lanes, alu.dst);
        // Where there is no `AccWrEn`, the operations that have a second result always write it.
        let writes_accumulator = alu.writes_accumulator
            || target.description().has_macl
                && matches!(alu.op, AluOp::Addc | AluOp::Subb | AluOp::Mach | AluOp::Macl);
        let sets_flag = alu.op.has_early_out()
            || alu.condition.is_some() && !matches!(alu.op, AluOp::Sel | AluOp::Csel);

        let DefUse { reads, writes } = accesses;
        sources.iter().try_for_each(|src| src.cover(lanes, reads))?;
        dst.cover(lanes, writes)?;
        if matches!(alu.op, AluOp::Mac | AluOp::Mach | AluOp::Macl) {
            accumulator.cover(lanes, reads)?;
        }
        if writes_accumulator {
            accumulator.cover(lanes, writes)?;
        }
        if inst.predicate.is_some() {
            reads.add(flag_bytes(inst));
        }
        if sets_flag {
            writes.add(flag_bytes(inst));
        }
        if is_float || dst.ty.is_float() {
            reads.add(CONTROL..CONTROL + 4);
        }

        let is_in = |operand: &Operand, range: std::ops::Range<usize>| {
            operand.start().is_some_and(|start| range.contains(&start))
        };
        let is_wide_accumulator =
            is_in(&dst, ACCUMULATORS..FLAGS) && matches!(dst.ty, DataType::D | DataType::Ud);
        Ok(Self {
            op: if alu.op == AluOp::Mach && !writes_accumulator { AluOp::Macl } else { alu.op },
            condition: alu.condition,
            saturate: alu.saturate,
            accumulator,
            writes_accumulator,
            is_unsigned_64: sources.iter().any(|src| src.ty == DataType::Uq),
            reads_live_state: (sources.iter())
                .any(|src| is_in(src, registers::CHANNEL_ENABLE..registers::NULL)),
            is_indirect: sources.iter().chain([&dst]).any(Operand::is_indirect),
            sets_flag,
            is_float,
            excess: is_wide_accumulator.then(|| dst.moved(ACCUMULATOR_EXCESS)),
            discards_result: is_in(&dst, registers::NULL..registers::END),
            dst,
            srcs,
        })
    }

    /// Runs the instruction in the `enabled` lanes, and returns the bits for the flag. For `sel`,
    /// `chosen` is the predicate.
    pub fn run<const N: usize>(
        &self,
        registers: &mut Registers,
        enabled: u32,
        chosen: u32,
        seed: u64,
    ) -> Result<u32> {
        let mode = Mode(registers.dwords[CONTROL / 4]);
        let Results { values, flags } = if self.is_float {
            float::run::<N>(self, registers, chosen, mode, seed)?
        } else {
            integer::run::<N>(self, registers, enabled, chosen, mode)?
        };
        if !self.discards_result {
            self.dst.write(registers, &values, enabled);
        }
        if let Some(excess) = &self.excess {
            excess.write::<N>(registers, &per_lane!(|i| values[i] >> 32), enabled);
        }
        if self.writes_accumulator && !self.has_second_result() {
            self.write_accumulator(registers, &values, enabled);
        }
        Ok(flags)
    }

    /// Whether the accumulator gets something other than the destination's value.
    fn has_second_result(&self) -> bool {
        matches!(self.op, AluOp::Addc | AluOp::Subb | AluOp::Mach | AluOp::Macl)
    }

    /// The implicit accumulator's integers, at their full width.
    pub fn read_accumulator<const N: usize>(&self, registers: &Registers) -> [i64; N] {
        let low = self.accumulator.read::<N>(registers);
        if self.accumulator.ty.bytes() != 4 {
            return low;
        }
        let high = self.accumulator.moved(ACCUMULATOR_EXCESS).read::<N>(registers);
        per_lane!(|i| high[i] << 32 | extend(low[i], DataType::Ud))
    }

    pub fn write_accumulator<const N: usize>(
        &self,
        registers: &mut Registers,
        values: &[i64; N],
        enabled: u32,
    ) {
        self.accumulator.write(registers, values, enabled);
        let excess = self.accumulator.moved(ACCUMULATOR_EXCESS);
        excess.write::<N>(registers, &per_lane!(|i| values[i] >> 32), enabled);
    }
}

/// The lanes in which `a` stands to `b` as the condition says. Nothing here overflows.
#[inline]
pub(super) fn compare<T: PartialOrd, const N: usize>(
    condition: Condition,
    a: &[T; N],
    b: &[T; N],
) -> u32 {
    macro_rules! mask {
        (|$i:ident| $holds:expr) => {{
            let (mut mask, mut $i) = (0, 0);
            while $i < N {
                mask |= ($holds as u32) << $i;
                $i += 1;
            }
            mask
        }};
    }
    match condition {
        Condition::Eq => mask!(|i| a[i] == b[i]),
        Condition::Ne => mask!(|i| a[i] != b[i]),
        Condition::Gt => mask!(|i| a[i] > b[i]),
        Condition::Ge => mask!(|i| a[i] >= b[i]),
        Condition::Lt => mask!(|i| a[i] < b[i]),
        Condition::Le => mask!(|i| a[i] <= b[i]),
        Condition::Unordered => mask!(|i| a[i].partial_cmp(&b[i]).is_none()),
        Condition::Overflow => 0,
    }
}

impl<const N: usize> Results<N> {
    /// The results of a `cmp` that holds in the lanes of `flags`.
    pub fn of_comparison(flags: u32) -> Self {
        Self { values: per_lane!(|i| if flags & 1 << i == 0 { 0 } else { -1 }), flags }
    }
}
