//! Subgroup operations, and the built-ins that are sets of lanes.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use spirv::{BuiltIn, GroupOperation, Op, Scope};

use super::Translator;
use super::types::Kind;
use crate::ir::MAX_SUBGROUP_SIZE;
use crate::spirv::emit::{Emitter, Scalar, Scalars};
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, Result, SubgroupOp};

/// A ballot is a vector of this many dwords, of which only the first has lanes.
pub(super) const BALLOT_WORDS: u32 = 4;
const QUAD: u32 = 4;

/// The lanes of the subgroup, active or not, by how their index compares with this lane's.
#[derive(Clone, Copy)]
pub(super) enum LaneSet {
    Equal,
    GreaterOrEqual,
    Greater,
    LessOrEqual,
    Less,
    All,
}

impl LaneSet {
    pub(super) fn of(builtin: BuiltIn) -> Option<Self> {
        Some(match builtin {
            BuiltIn::SubgroupEqMask => Self::Equal,
            BuiltIn::SubgroupGeMask => Self::GreaterOrEqual,
            BuiltIn::SubgroupGtMask => Self::Greater,
            BuiltIn::SubgroupLeMask => Self::LessOrEqual,
            BuiltIn::SubgroupLtMask => Self::Less,
            _ => return None,
        })
    }

    pub(super) fn bits(self, emit: &Emitter) -> Scalar {
        let ones = Scalar::u32(u32::MAX);
        let from_here = |bits| emit.shl(Scalar::u32(bits), emit.apply(Intrinsic::LaneIndex, &[]));
        match self {
            Self::Equal => from_here(1),
            Self::GreaterOrEqual => emit.and(from_here(!0), Self::All.bits(emit)),
            Self::Greater => emit.and(from_here(!1), Self::All.bits(emit)),
            Self::LessOrEqual => emit.xor(from_here(!1), ones),
            Self::Less => emit.xor(from_here(!0), ones),
            Self::All => {
                let size = emit.input(Intrinsic::SubgroupSize, None, &[]);
                emit.ushr(ones, emit.isub(Scalar::u32(u32::BITS), size))
            }
        }
    }
}

impl Translator<'_> {
    pub(super) fn subgroup_instruction(&mut self, inst: Instruction) -> Result<bool> {
        let core = Op::GroupNonUniformElect as u32..=Op::GroupNonUniformQuadSwap as u32;
        let has_scope = core.contains(&(inst.op as u32)) || inst.op == Op::GroupNonUniformRotateKHR;
        if has_scope && self.constant(inst.argument(0)?)? != Scope::Subgroup as u64 {
            return Err(unsupported(format_args!("{inst} beyond a subgroup")));
        }
        let (emit, argument) = (self.emit, |index| inst.argument(usize::from(has_scope) + index));
        let result: Scalars = match inst.op {
            Op::GroupNonUniformElect => self.once(Intrinsic::Elect, &[]),
            Op::GroupNonUniformAll | Op::SubgroupAllKHR => {
                self.each(Intrinsic::VoteAll, argument(0)?, &[])?
            }
            Op::GroupNonUniformAny | Op::SubgroupAnyKHR => {
                self.each(Intrinsic::VoteAny, argument(0)?, &[])?
            }
            Op::GroupNonUniformAllEqual | Op::SubgroupAllEqualKHR => {
                return self.vote_equal(inst, argument(0)?).map(|()| true);
            }
            Op::GroupNonUniformQuadAllKHR | Op::GroupNonUniformQuadAnyKHR => {
                let is_all = inst.op == Op::GroupNonUniformQuadAllKHR;
                let op = if is_all { SubgroupOp::And } else { SubgroupOp::Or };
                let constants = [op as u32, QUAD].map(Scalar::u32);
                self.each(Intrinsic::ClusteredReduce, argument(0)?, &constants)?
            }
            Op::GroupNonUniformBallot | Op::SubgroupBallotKHR => {
                let mut words = self.each(Intrinsic::Ballot, argument(0)?, &[])?;
                words.resize(BALLOT_WORDS as usize, Scalar::u32(0));
                words
            }
            Op::GroupNonUniformInverseBallot | Op::GroupNonUniformBallotBitExtract => {
                let lane = match inst.op {
                    Op::GroupNonUniformInverseBallot => emit.apply(Intrinsic::LaneIndex, &[]),
                    _ => self.lane_operand(argument(1)?)?,
                };
                let bit = emit.and(emit.ushr(self.ballot(argument(0)?)?, lane), Scalar::u32(1));
                [emit.icmp(IntCC::NotEqual, bit, Scalar::u32(0))][..].into()
            }
            Op::GroupNonUniformBallotBitCount
            | Op::GroupNonUniformBallotFindLSB
            | Op::GroupNonUniformBallotFindMSB => {
                [emit.zero_extend(self.examine_ballot(inst)?, self.result_lane(inst)?)][..].into()
            }
            Op::GroupNonUniformBroadcastFirst | Op::SubgroupFirstInvocationKHR => {
                self.each(Intrinsic::FirstLane, argument(0)?, &[])?
            }
            Op::GroupNonUniformQuadSwap => match self.constant(argument(1)?)? {
                direction @ 0..3 => {
                    let mask = Scalar::u32(direction as u32 + 1);
                    self.each(Intrinsic::ShuffleXor, argument(0)?, &[mask])?
                }
                _ => return Err(invalid("a quad has only three directions")),
            },
            Op::GroupNonUniformRotateKHR => {
                let size = argument(2).ok().map(|id| self.cluster_size(id)).transpose()?;
                let size = size.unwrap_or(Scalar::u32(MAX_SUBGROUP_SIZE));
                let delta = self.lane_operand(argument(1)?)?;
                self.each(Intrinsic::Rotate, argument(0)?, &[delta, size])?
            }
            op if let Some(intrinsic) = shuffle(op) => {
                let lane = self.lane_operand(argument(1)?)?;
                self.each(intrinsic, argument(0)?, &[lane])?
            }
            op if let Some(op) = arithmetic(op) => return self.scan(inst, op).map(|()| true),
            _ => return Ok(false),
        };
        self.define(inst, result).map(|()| true)
    }

    fn once(&self, intrinsic: Intrinsic, arguments: &[Scalar]) -> Scalars {
        [self.emit.across_lanes(intrinsic, arguments)][..].into()
    }

    /// Applies an intrinsic to each scalar of a value, with the same further arguments.
    fn each(&mut self, intrinsic: Intrinsic, value: Id, rest: &[Scalar]) -> Result<Scalars> {
        let scalars = self.scalars(value)?;
        self.spend(scalars.len())?;
        let apply = |scalar| self.emit.across_lanes(intrinsic, &[&[scalar], rest].concat());
        Ok(scalars.into_iter().map(apply).collect())
    }

    /// An index, a delta or a mask, of any integer type.
    fn lane_operand(&mut self, id: Id) -> Result<Scalar> {
        Ok(self.emit.zero_extend(self.scalar(id)?, I32))
    }

    fn ballot(&mut self, id: Id) -> Result<Scalar> {
        Ok(self.array::<{ BALLOT_WORDS as usize }>(id)?[0])
    }

    fn cluster_size(&mut self, id: Id) -> Result<Scalar> {
        match self.constant(id)? {
            size if size.is_power_of_two() => {
                Ok(Scalar::u32(size.min(MAX_SUBGROUP_SIZE.into()) as u32))
            }
            size => Err(invalid(format!("the cluster size {size} is not a power of two"))),
        }
    }

    fn vote_equal(&mut self, inst: Instruction, value: Id) -> Result<()> {
        let (emit, ty) = (self.emit, self.operand(value)?.ty);
        let element = match self.types[ty].kind {
            Kind::Vector { element, .. } => element,
            _ => ty,
        };
        let scalars = match self.types[element].kind == Kind::Float {
            true => self.reals(value)?.into_iter().map(|real| real.scalar).collect(),
            false => self.scalars(value)?,
        };
        let votes = scalars.into_iter().map(|it| emit.across_lanes(Intrinsic::VoteEqual, &[it]));
        self.define(inst, [votes.fold(Scalar::bool(true), |all, vote| emit.and(all, vote))])
    }

    /// Counts the bits of a ballot or finds one. Those past the subgroup's size do not count.
    fn examine_ballot(&mut self, inst: Instruction) -> Result<Scalar> {
        let emit = self.emit;
        if inst.op == Op::GroupNonUniformBallotBitCount {
            let counted = match inst.enumerant(3, GroupOperation::from_u32)? {
                GroupOperation::Reduce => LaneSet::All,
                GroupOperation::InclusiveScan => LaneSet::LessOrEqual,
                GroupOperation::ExclusiveScan => LaneSet::Less,
                other => return Err(invalid(format!("{inst} has no operation {other:?}"))),
            };
            let bits = emit.and(self.ballot(inst.argument(2)?)?, counted.bits(emit));
            return Ok(emit.integer_unary(Opcode::Popcnt, bits));
        }
        let bits = self.ballot(inst.argument(1)?)?;
        if inst.op == Op::GroupNonUniformBallotFindLSB {
            return Ok(emit.integer_unary(Opcode::Ctz, bits));
        }
        let above = emit.integer_unary(Opcode::Clz, emit.and(bits, LaneSet::All.bits(emit)));
        Ok(emit.isub(Scalar::u32(u32::BITS - 1), above))
    }

    fn scan(&mut self, inst: Instruction, op: SubgroupOp) -> Result<()> {
        use Op::*;
        let (emit, value) = (self.emit, inst.argument(2)?);
        let mut constants = vec![Scalar::u32(op as u32)];
        let intrinsic = match inst.enumerant(3, GroupOperation::from_u32)? {
            GroupOperation::Reduce => Intrinsic::Reduce,
            GroupOperation::InclusiveScan => Intrinsic::InclusiveScan,
            GroupOperation::ExclusiveScan => Intrinsic::ExclusiveScan,
            GroupOperation::ClusteredReduce => {
                constants.push(self.cluster_size(inst.argument(3)?)?);
                Intrinsic::ClusteredReduce
            }
            other => return Err(unsupported(format_args!("the group operation {other:?}"))),
        };
        match inst.op {
            GroupNonUniformFAdd | GroupNonUniformFMul | GroupNonUniformFMin
            | GroupNonUniformFMax => {
                let scan = |it| emit.across_lanes(intrinsic, &[&[it], &constants[..]].concat());
                let reals = self.reals(value)?.into_iter().map(|it| emit.real(scan(it.scalar)));
                self.define_reals(inst, reals)
            }
            _ if self.scalars(value)?.iter().any(|scalar| scalar.ty().is_float()) => {
                Err(invalid(format!("{inst} does not take floats")))
            }
            // The identity has all bits set, but a Boolean is 0 or 1.
            GroupNonUniformLogicalAnd => {
                let bytes = self.each(intrinsic, value, &constants)?;
                self.define(inst, bytes.into_iter().map(|it| emit.and(it, Scalar::bool(true))))
            }
            _ => {
                let result = self.each(intrinsic, value, &constants)?;
                self.define(inst, result)
            }
        }
    }
}

/// The operations that read the lane which their second operand picks.
fn shuffle(op: Op) -> Option<Intrinsic> {
    Some(match op {
        Op::GroupNonUniformBroadcast
        | Op::GroupNonUniformShuffle
        | Op::SubgroupReadInvocationKHR => Intrinsic::Shuffle,
        Op::GroupNonUniformShuffleXor => Intrinsic::ShuffleXor,
        Op::GroupNonUniformShuffleUp => Intrinsic::ShuffleUp,
        Op::GroupNonUniformShuffleDown => Intrinsic::ShuffleDown,
        Op::GroupNonUniformQuadBroadcast => Intrinsic::QuadBroadcast,
        _ => return None,
    })
}

fn arithmetic(op: Op) -> Option<SubgroupOp> {
    Some(match op {
        Op::GroupNonUniformIAdd | Op::GroupNonUniformFAdd => SubgroupOp::Add,
        Op::GroupNonUniformIMul | Op::GroupNonUniformFMul => SubgroupOp::Mul,
        Op::GroupNonUniformSMin | Op::GroupNonUniformFMin => SubgroupOp::Min,
        Op::GroupNonUniformSMax | Op::GroupNonUniformFMax => SubgroupOp::Max,
        Op::GroupNonUniformUMin => SubgroupOp::UnsignedMin,
        Op::GroupNonUniformUMax => SubgroupOp::UnsignedMax,
        Op::GroupNonUniformBitwiseAnd | Op::GroupNonUniformLogicalAnd => SubgroupOp::And,
        Op::GroupNonUniformBitwiseOr | Op::GroupNonUniformLogicalOr => SubgroupOp::Or,
        Op::GroupNonUniformBitwiseXor | Op::GroupNonUniformLogicalXor => SubgroupOp::Xor,
        _ => return None,
    })
}
