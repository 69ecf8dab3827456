//! Instruction selection: walks the blocks in order and lowers each instruction by the rules in
//! `isle/lower/`.
//!
//! Every instruction is lowered where it stands. A rule that folds an operand's definition into its
//! own instruction just leaves that definition unused, for dead-code removal to find.

mod arithmetic;
mod builder;
mod edges;
mod globals;
mod images;
mod isle;
mod lanes;
mod memory;
mod merge;
mod messages;
mod recent;
mod survey;
mod thread;
mod transfer;

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Function, Inst, Value};

use super::mir::{Body, Class, Cond, MBlock, Operand, Pair};
use crate::analysis::{BlockOrder, Divergence, MemoryRegions, Position, UniformBranches};
use crate::ir::{Intrinsics, resolve};
use crate::{Error, ErrorKind, Result, Shader, Target};
use builder::{Builder, FLAGS};
use survey::Survey;
use thread::Thread;

pub(super) use memory::{access, immediate_offset};
pub(super) use messages::fence;
pub(super) use thread::number_lanes;

/// What selection knows of a shader before it starts.
pub(super) struct Facts<'a> {
    shader: &'a Shader,
    target: Target,
    intrinsics: Intrinsics,
    pub order: BlockOrder,
    divergence: Divergence,
    regions: MemoryRegions,
    survey: Survey,
}

impl<'a> Facts<'a> {
    pub(super) fn gather(
        shader: &'a Shader,
        intrinsics: Intrinsics,
        order: BlockOrder,
        regions: MemoryRegions,
        target: Target,
    ) -> Result<Self> {
        let function = &shader.function;
        let branches = if target.description().has_fused_threads {
            UniformBranches::MayRunBothArms
        } else {
            UniformBranches::Skip
        };
        let divergence = Divergence::compute(function, &intrinsics, &order, branches);
        let survey = Survey::of(function, &intrinsics, &order, &divergence, &regions, target)?;
        Ok(Self { shader, target, intrinsics, order, divergence, regions, survey })
    }
}

/// The results that are copied to [`Class::Lanes`], where they can be spilled, instead of staying in
/// the slot or run that they were made in.
pub(super) enum Demoted {
    Some(EntitySet<Inst>),
    All,
}

pub(super) fn select(facts: &Facts, demoted: &Demoted, body: &mut Body) -> Result<()> {
    let function = &facts.shader.function;
    let mut builder = Builder::new(facts.target, body);
    let thread = Thread::new(&mut builder, facts);
    let mut selector = Selector {
        function,
        facts,
        demoted,
        builder,
        thread,
        values: SecondaryMap::new(),
        blocks: SecondaryMap::new(),
        position: Position::ENTRY,
        conditions: [None; FLAGS],
    };
    selector.values.resize(function.dfg.num_values());
    selector.number_blocks();
    for position in facts.order.positions() {
        selector.lower_block(position)?;
    }
    thread::finish(selector.builder, facts);
    Ok(())
}

/// Whether code at `user` may read the operands of an instruction at `home`. After a loop, a uniform
/// operand no longer holds what a lane saw in its last iteration.
fn sees_operands(order: &BlockOrder, home: Position, user: Position) -> bool {
    order.innermost_loop(home).is_none_or(|id| order.loops()[id].contains(user))
}

struct Selector<'a> {
    function: &'a Function,
    facts: &'a Facts<'a>,
    demoted: &'a Demoted,
    builder: Builder<'a>,
    thread: Thread,
    values: SecondaryMap<Value, Pair>,
    blocks: SecondaryMap<Position, Option<MBlock>>,
    position: Position,
    /// For each flag, the value that was last put there, and in which of the flag's turns.
    conditions: [Option<(Value, Cond, u32)>; FLAGS],
}

impl Selector<'_> {
    fn lower_block(&mut self, position: Position) -> Result<()> {
        let function = self.function;
        let block = self.facts.order.block(position);
        self.position = position;
        self.builder.start_block();
        self.builder.in_loop = self.facts.order.innermost_loop(position).is_some();
        for inst in function.layout.block_insts(block) {
            if function.dfg.insts[inst].opcode().is_terminator() {
                self.lower_terminator(inst)?;
            } else if !self.lower_access(inst) && isle::lower(self, inst).is_none() {
                return Err(self.unexpected(inst));
            }
        }
        Ok(())
    }

    fn unexpected(&self, inst: Inst) -> Error {
        let message = format!("no rule selects `{}`", self.function.dfg.display_inst(inst));
        Error::new(ErrorKind::Internal, message).at(self.function, inst)
    }

    fn value(&self, value: Value) -> Pair {
        self.values[resolve(&self.function.dfg, value)]
    }

    fn dword(&self, value: Value) -> Operand {
        self.value(value).low
    }

    /// Records where a result of `inst` is.
    fn bind(&mut self, inst: Inst, result: Value, pair: Pair) {
        self.values[result] = pair.map(|half| {
            let Some(vreg) = half.vreg() else { return half };
            let data = &mut self.builder.body.vregs[vreg];
            if data.class == Class::Lanes || self.thread.holds(vreg) {
                return half;
            }
            // Merged loads share a run, which is only given up if all of them leave it.
            let origin = data.origin.expand().unwrap_or(inst);
            data.origin = origin.into();
            // Lanes that have left a loop must keep their value while the others overwrite the slot.
            let outlives_slot =
                half.is_uniform() && data.in_loop && self.facts.divergence.is_divergent(result);
            let demoted = match self.demoted {
                Demoted::Some(insts) => insts.contains(origin),
                Demoted::All => true,
            };
            if outlives_slot || demoted { self.builder.in_lanes(half) } else { half }
        });
    }

    /// The condition for `value`, if a flag still holds it.
    fn flagged(&self, value: Value) -> Option<Cond> {
        let mut turns = self.conditions.iter().zip(self.builder.flag_turns);
        turns.find_map(|(&entry, now)| {
            entry.filter(|&(held, _, turn)| held == value && turn == now).map(|(_, cond, _)| cond)
        })
    }

    fn remember_flag(&mut self, value: Value, cond: Cond) -> Cond {
        let flag = usize::from(cond.flag.0);
        self.conditions[flag] = Some((value, cond, self.builder.flag_turns[flag]));
        cond
    }
}
