//! The oracle: runs the lanes of one subgroup in lockstep, on the program's structure.
//!
//! It knows no graph and no layout. Lanes that start a statement together and finish it start the
//! next one together, which is maximal reconvergence.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::F32;

use super::program::{Condition, Exit, Operation, Program, STIR, Statement, VARIABLES};
use crate::Intrinsic::*;
use crate::SubgroupOp;
use crate::ir::{bit_mask, sign_extend};

/// Lanes by their index, in ascending order.
type Lanes = Vec<usize>;

/// What each lane has recorded, given its variables. Lanes past those were never dispatched.
pub(super) fn run(program: &Program, size: usize, variables: Vec<[u32; VARIABLES]>) -> Vec<u32> {
    let all = Lanes::from_iter(0..variables.len());
    let mut subgroup = Subgroup { size, records: vec![0; variables.len()], variables };
    subgroup.list(&program.body, all, &mut Vec::new());
    subgroup.records
}

struct Subgroup {
    size: usize,
    variables: Vec<[u32; VARIABLES]>,
    records: Vec<u32>,
}

impl Subgroup {
    /// Returns the lanes that reach the end, and adds the others to `left`.
    fn list(&mut self, list: &[Statement], lanes: Lanes, left: &mut Vec<(usize, Exit)>) -> Lanes {
        list.iter().fold(lanes, |lanes, statement| {
            let mut finished = self.statement(statement, lanes, left);
            finished.sort_unstable();
            finished
        })
    }

    fn statement(&mut self, it: &Statement, lanes: Lanes, left: &mut Vec<(usize, Exit)>) -> Lanes {
        match *it {
            Statement::Stir { to, from } => {
                for &lane in &lanes {
                    let own = &mut self.variables[lane];
                    own[to] = own[to].wrapping_add(own[from]).wrapping_mul(STIR) >> 7;
                }
                lanes
            }
            Statement::Subgroup { to, operation } => {
                let results = lanes.iter().map(|&lane| self.result(operation, &lanes, lane));
                for (&lane, result) in lanes.iter().zip(Vec::from_iter(results)) {
                    let dword = (result ^ result >> 32) as u32;
                    self.variables[lane][to] = dword;
                    self.records[lane] = self.records[lane].wrapping_mul(STIR).wrapping_add(dword);
                }
                lanes
            }
            Statement::If { condition, ref arms } => {
                let (yes, no) = self.split(condition, &lanes);
                [self.list(&arms[0], yes, left), self.list(&arms[1], no, left)].concat()
            }
            Statement::Switch { selector, ref arms } => {
                let mut takers = [const { Lanes::new() }; 3];
                for lane in lanes {
                    takers[(self.variables[lane][selector] as usize % 4).min(2)].push(lane);
                }
                arms.iter().zip(takers).flat_map(|(arm, it)| self.list(arm, it, left)).collect()
            }
            Statement::Loop { rounds, then, ref body } => {
                let last_round = Vec::from_iter(self.variables.iter().map(|own| own[rounds] % 4));
                let (mut running, mut finished) = (lanes, Lanes::new());
                for round in 0..4 {
                    let mut exits = Vec::new();
                    running = self.list(body, running, &mut exits);
                    let repeats = |lane: usize| round < last_round[lane];
                    exits.extend(running.drain(..).map(|lane| (lane, Exit::Continue)));
                    for (lane, exit) in exits {
                        let exit =
                            if exit == Exit::Continue && !repeats(lane) { then } else { exit };
                        match exit {
                            Exit::Break => finished.push(lane),
                            Exit::Continue => running.push(lane),
                            Exit::Return => left.push((lane, exit)),
                        }
                    }
                    running.sort_unstable();
                }
                finished
            }
            Statement::Exit(exit, condition) => {
                let (yes, no) = self.split(condition.unwrap_or(Condition::Constant(true)), &lanes);
                left.extend(yes.into_iter().map(|lane| (lane, exit)));
                no
            }
        }
    }

    fn split(&self, condition: Condition, lanes: &[usize]) -> (Lanes, Lanes) {
        lanes.iter().partition(|&&lane| match condition {
            Condition::Constant(holds) => holds,
            Condition::AnyBit(it, bits) => self.variables[lane][it] & bits != 0,
            Condition::LikeFirstLane(it) => {
                self.variables[lane][it] % 4 == self.variables[lanes[0]][it] % 4
            }
        })
    }

    /// The bits of an operation's value in one lane.
    fn value(&self, Operation { ty, sources, .. }: Operation, lane: usize) -> u64 {
        let [low, high] = sources.map(|it| u64::from(self.variables[lane][it]));
        match ty.is_float() {
            true => bits_of(ty, [0.5, 1., 2., 4., -0.5, -1., -2., -4.][low as usize % 8]),
            false => (high << 32 | low) & bit_mask(ty),
        }
    }

    fn result(&self, operation: Operation, active: &[usize], lane: usize) -> u64 {
        let Operation { intrinsic, ty, op, .. } = operation;
        let value = |lane| self.value(operation, lane);
        let (holds, fails) = self.split(operation.condition, active);
        let operand = self.variables[lane][operation.sources[1]] as usize;
        let cluster = self.size.min(operation.cluster_size as usize);
        // The program replaces what it reads from an inactive lane with 0.
        let read = |source: usize| if active.contains(&source) { value(source) } else { 0 };
        let combine = |includes: &dyn Fn(usize) -> bool| {
            let values = active.iter().copied().filter(|&it| includes(it)).map(value);
            if ty.is_float() { fold_floats(op, ty, values) } else { fold_integers(op, ty, values) }
        };
        match intrinsic {
            SubgroupSize => self.size as u64,
            LaneIndex => lane as u64,
            Ballot => holds.iter().map(|lane| 1 << lane).sum(),
            Elect => (lane == active[0]).into(),
            VoteAny => (!holds.is_empty()).into(),
            VoteAll => fails.is_empty().into(),
            VoteEqual => active.iter().all(|&other| value(other) == value(lane)).into(),
            FirstLane => value(active[0]),
            Shuffle => read(operand % 32),
            ShuffleXor => read(lane ^ (operand % 8)),
            ShuffleUp => read(lane.wrapping_sub(operand % 8)),
            ShuffleDown => read(lane + operand % 8),
            Rotate => read(lane / cluster * cluster + (lane + operand % 8) % cluster),
            QuadBroadcast => read(lane / 4 * 4 + operand % 4),
            Reduce => combine(&|_| true),
            ClusteredReduce => combine(&|other| other / cluster == lane / cluster),
            InclusiveScan => combine(&|other| other <= lane),
            ExclusiveScan => combine(&|other| other < lane),
            _ => unreachable!("{intrinsic:?} is no subgroup operation"),
        }
    }
}

fn bits_of(ty: Type, number: f64) -> u64 {
    if ty == F32 { (number as f32).to_bits().into() } else { number.to_bits() }
}

fn fold_floats(op: SubgroupOp, ty: Type, values: impl Iterator<Item = u64>) -> u64 {
    let number = |it| if ty == F32 { f32::from_bits(it as u32).into() } else { f64::from_bits(it) };
    let numbers = values.map(number);
    let result = match op {
        SubgroupOp::Add => numbers.fold(0., |sum, it| sum + it),
        SubgroupOp::Mul => numbers.product(),
        SubgroupOp::Min => numbers.fold(f64::INFINITY, f64::min),
        _ => numbers.fold(f64::NEG_INFINITY, f64::max),
    };
    bits_of(ty, result)
}

fn fold_integers(op: SubgroupOp, ty: Type, values: impl Iterator<Item = u64>) -> u64 {
    let (ones, signed) = (bit_mask(ty), |bits: &u64| sign_extend(ty, *bits));
    ones & match op {
        SubgroupOp::Add => values.fold(0, u64::wrapping_add),
        SubgroupOp::Mul => values.fold(1, u64::wrapping_mul),
        SubgroupOp::Min => values.min_by_key(signed).unwrap_or(ones >> 1),
        SubgroupOp::Max => values.max_by_key(signed).unwrap_or(!(ones >> 1)),
        SubgroupOp::UnsignedMin => values.min().unwrap_or(ones),
        SubgroupOp::UnsignedMax => values.max().unwrap_or(0),
        SubgroupOp::And => values.fold(ones, |all, it| all & it),
        SubgroupOp::Or => values.fold(0, |any, it| any | it),
        SubgroupOp::Xor => values.fold(0, |odd, it| odd ^ it),
    }
}
