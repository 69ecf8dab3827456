//! Subgroup operations in terms of the few that the selector takes: the ballot, and on dwords the
//! first lane, the shuffle, and reductions and scans by any operation that is one instruction.
//!
//! The result suits every subgroup size.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, I8, I32, I64};
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstBuilder, InstructionData, Opcode, Value};
use smallvec::smallvec;

use super::expander::{Expander, Scalars};
use crate::Intrinsic::{self, *};
use crate::ir::{MAX_SUBGROUP_SIZE, SubgroupOp, unsigned_constant};

const LAST_LANE: u64 = MAX_SUBGROUP_SIZE as u64 - 1;

/// Whether the selector takes a call of any intrinsic.
pub(super) fn is_native(dfg: &DataFlowGraph, inst: Inst, intrinsic: Intrinsic) -> bool {
    let ty = || dfg.value_type(dfg.inst_args(inst)[0]);
    match intrinsic {
        Elect | VoteAny | VoteAll | VoteEqual => false,
        ShuffleXor | ShuffleUp | ShuffleDown | Rotate | QuadBroadcast => false,
        FirstLane | Shuffle => ty() == I32,
        Reduce | ClusteredReduce | InclusiveScan | ExclusiveScan => {
            ty() == F32 || ty() == I32 && SubgroupOp::of(dfg, inst) != SubgroupOp::Mul
        }
        _ => true,
    }
}

/// A reduction or a scan.
#[derive(Clone, Copy)]
struct Scan {
    intrinsic: Intrinsic,
    op: SubgroupOp,
    cluster_size: u64,
}

impl Expander<'_> {
    /// The result of a subgroup operation that is not native.
    pub(super) fn subgroup(&mut self, inst: Inst, intrinsic: Intrinsic) -> Scalars {
        let arguments = Scalars::from_slice(self.dfg().inst_args(inst));
        let cluster_size = arguments.get(2).and_then(|&it| unsigned_constant(self.dfg(), it));
        let cluster_size = cluster_size.unwrap_or(MAX_SUBGROUP_SIZE.into());
        let values = arguments.first().map(|&it| self.scalars(it)).unwrap_or_default().into_iter();
        match intrinsic {
            Elect => {
                let (active, below) = (self.active_lanes(), self.lanes_below());
                let earlier = self.binary(Opcode::Band, active, below);
                smallvec![self.compare(IntCC::Equal, earlier, 0)]
            }
            VoteAny => {
                let lanes = self.call(Ballot, &arguments);
                smallvec![self.compare(IntCC::NotEqual, lanes, 0)]
            }
            VoteAll => {
                let fails = self.compare(IntCC::Equal, arguments[0], 0);
                smallvec![self.in_no_lane(fails)]
            }
            VoteEqual => {
                let mut differs = self.constant(I8, 0);
                for value in values {
                    let first = self.move_bits(FirstLane, value, None);
                    let this_differs = match self.type_of(value).is_float() {
                        true => self.compare_floats(FloatCC::NotEqual, value, first),
                        false => self.ins().icmp(IntCC::NotEqual, value, first),
                    };
                    differs = self.binary(Opcode::Bor, differs, this_differs);
                }
                smallvec![self.in_no_lane(differs)]
            }
            FirstLane => values.map(|value| self.move_bits(FirstLane, value, None)).collect(),
            Reduce | ClusteredReduce | InclusiveScan | ExclusiveScan => {
                let scan = Scan { intrinsic, op: SubgroupOp::of(self.dfg(), inst), cluster_size };
                values.map(|value| self.scan(scan, value, &arguments[1..])).collect()
            }
            _ => {
                let lane = self.source_lane(intrinsic, arguments[1], cluster_size);
                values.map(|value| self.move_bits(Shuffle, value, Some(lane))).collect()
            }
        }
    }

    fn active_lanes(&mut self) -> Value {
        let always = self.constant(I8, 1);
        self.call(Ballot, &[always])
    }

    /// A bit for each lane with a lower index, active or not.
    fn lanes_below(&mut self) -> Value {
        let (ones, lane) = (self.constant(I32, u32::MAX.into()), self.call(LaneIndex, &[]));
        let from_here = self.binary(Opcode::Ishl, ones, lane);
        self.unary(Opcode::Bnot, I32, from_here)
    }

    fn in_no_lane(&mut self, condition: Value) -> Value {
        let lanes = self.call(Ballot, &[condition]);
        self.compare(IntCC::Equal, lanes, 0)
    }

    fn compare_floats(&mut self, cond: FloatCC, a: Value, b: Value) -> Value {
        self.emit(I8, InstructionData::FloatCompare { opcode: Opcode::Fcmp, args: [a, b], cond })
    }

    fn choose(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let data = InstructionData::Ternary { opcode: Opcode::Select, args: [condition, a, b] };
        self.emit(self.type_of(a), data)
    }

    /// The lane that some kind of shuffle reads. A native shuffle takes it modulo the subgroup size.
    fn source_lane(&mut self, intrinsic: Intrinsic, operand: Value, cluster_size: u64) -> Value {
        if intrinsic == Shuffle {
            return operand;
        }
        let lane = self.call(LaneIndex, &[]);
        let (within, cluster_size) = match intrinsic {
            ShuffleXor => return self.binary(Opcode::Bxor, lane, operand),
            ShuffleUp => return self.binary(Opcode::Isub, lane, operand),
            ShuffleDown => return self.binary(Opcode::Iadd, lane, operand),
            QuadBroadcast => (operand, 4),
            _ => (self.binary(Opcode::Iadd, lane, operand), cluster_size),
        };
        let cluster = self.with_constant(Opcode::Band, lane, LAST_LANE & !(cluster_size - 1));
        let within = self.with_constant(Opcode::Band, within, cluster_size - 1);
        self.binary(Opcode::Bor, cluster, within)
    }

    /// A scalar of any type, from the first lane or by a shuffle, a dword at a time.
    fn move_bits(&mut self, intrinsic: Intrinsic, value: Value, lane: Option<Value>) -> Value {
        let ty = self.type_of(value);
        let bits = self.bitcast(ty.as_int(), value);
        let move_dword = |this: &mut Self, part| {
            let dword = this.resize(I32, part);
            this.call(intrinsic, &Scalars::from_iter([dword].into_iter().chain(lane)))
        };
        let low = move_dword(self, bits);
        let moved = if ty.as_int() == I64 {
            let high = self.with_constant(Opcode::Ushr, bits, 32);
            let high = move_dword(self, high);
            self.ins().iconcat(low, high)
        } else {
            self.resize(ty.as_int(), low)
        };
        self.bitcast(ty, moved)
    }

    /// `constants` are the call's arguments after the value.
    fn scan(&mut self, scan: Scan, value: Value, constants: &[Value]) -> Value {
        let ty = self.type_of(value);
        let native =
            |this: &mut Self, dword| this.call(scan.intrinsic, &[&[dword], constants].concat());
        if ty == F32 {
            return native(self, value);
        }
        if ty.is_float() || ty == I64 || scan.op == SubgroupOp::Mul {
            return self.scan_by_shuffles(scan, value);
        }
        // At the top of a dword, a narrow integer has the dword's sign, carries and identities.
        let shift = u64::from(32 - ty.bits());
        let dword = self.resize(I32, value);
        let dword = self.with_constant(Opcode::Ishl, dword, shift);
        let result = native(self, dword);
        let result = self.with_constant(Opcode::Ushr, result, shift);
        self.resize(ty, result)
    }

    /// Pointer jumping, which reads only active lanes. Each lane keeps the set of the earlier lanes
    /// that its total still lacks, and in each round takes over the total and the set of the last.
    fn scan_by_shuffles(&mut self, scan: Scan, value: Value) -> Value {
        let mut members = self.active_lanes();
        if scan.cluster_size < MAX_SUBGROUP_SIZE.into() {
            let lane = self.call(LaneIndex, &[]);
            let first =
                self.with_constant(Opcode::Band, lane, LAST_LANE & !(scan.cluster_size - 1));
            let cluster = self.constant(I32, (1 << scan.cluster_size) - 1);
            let cluster = self.binary(Opcode::Ishl, cluster, first);
            members = self.binary(Opcode::Band, members, cluster);
        }
        let below = self.lanes_below();
        let earlier = self.binary(Opcode::Band, members, below);
        let (mut total, mut lacking) = (value, earlier);
        for _ in 0..scan.cluster_size.ilog2() {
            let before = self.read_last(total, lacking);
            let combined = self.combine(scan.op, before, total);
            total = self.choose(lacking, combined, total);
            let rest = self.read_last(lacking, lacking);
            lacking = self.choose(lacking, rest, lacking);
        }
        match scan.intrinsic {
            InclusiveScan => total,
            ExclusiveScan => {
                let ty = self.type_of(value);
                let identity = self.constant(ty, scan.op.identity(ty));
                let before = self.read_last(total, earlier);
                self.choose(earlier, before, identity)
            }
            _ => self.read_last(total, members),
        }
    }

    /// The value in the highest of some lanes. It is unspecified if there are none.
    fn read_last(&mut self, value: Value, lanes: Value) -> Value {
        let above = self.unary(Opcode::Clz, I32, lanes);
        let last = self.with_constant(Opcode::Bxor, above, LAST_LANE);
        self.move_bits(Shuffle, value, Some(last))
    }

    fn combine(&mut self, op: SubgroupOp, a: Value, b: Value) -> Value {
        let opcode = match (op, self.type_of(a).is_float()) {
            (SubgroupOp::Min | SubgroupOp::Max, true) => {
                let [low, high] = if op == SubgroupOp::Min { [a, b] } else { [b, a] };
                let is_better = self.compare_floats(FloatCC::LessThan, low, high);
                let is_only_number = self.compare_floats(FloatCC::Unordered, b, b);
                let takes_a = self.binary(Opcode::Bor, is_better, is_only_number);
                return self.choose(takes_a, a, b);
            }
            (SubgroupOp::Add, true) => Opcode::Fadd,
            (SubgroupOp::Mul, true) => Opcode::Fmul,
            (SubgroupOp::Add, false) => Opcode::Iadd,
            (SubgroupOp::Mul, false) => Opcode::Imul,
            (SubgroupOp::Min, false) => Opcode::Smin,
            (SubgroupOp::Max, false) => Opcode::Smax,
            (SubgroupOp::UnsignedMin, _) => Opcode::Umin,
            (SubgroupOp::UnsignedMax, _) => Opcode::Umax,
            (SubgroupOp::And, _) => Opcode::Band,
            (SubgroupOp::Or, _) => Opcode::Bor,
            (SubgroupOp::Xor, _) => Opcode::Bxor,
        };
        self.binary(opcode, a, b)
    }
}
