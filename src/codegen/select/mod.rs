//! Instruction selection: walks the blocks in order and lowers each instruction by the rules in
//! `isle/select/`.
//!
//! Every instruction is lowered where it stands. A rule that folds an operand's definition into its
//! own instruction just leaves that definition unused, for dead-code elimination to find.

mod edges;
mod frame;
mod images;
mod isle;
mod memory;
mod runtime_values;
mod subgroup;
mod thread;
mod workgroup;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Value};

use self::frame::Frame;
use self::thread::Thread;
use super::builder::{Builder, Recent};
use super::mir::{Body, Cond, MBlock, Operand, Pair};
use super::vectorize::MemoryPlan;
use super::{Facts, scratch_size};
use crate::analysis::Position;
use crate::debug::Tag;
use crate::ir::{for_each_use, resolve};
use crate::{Error, ErrorKind, Result};

pub(super) use memory::{access, immediate_offset};
pub(super) use thread::number_lanes;

pub(crate) fn run(facts: &Facts, memory: &MemoryPlan, body: &mut Body) -> Result<()> {
    let function = &facts.shader.function;
    let (uses, frame) = count_uses_and_lay_out_frame(facts)?;
    body.clear();
    let mut builder = Builder::new(facts.config, body);
    let thread = Thread::new(&mut builder, &memory.preload, frame);
    let mut selector = Selector {
        function,
        facts,
        memory,
        uses,
        builder,
        thread,
        values: SecondaryMap::new(),
        blocks: SecondaryMap::new(),
        position: Position::ENTRY,
        conditions: Recent::default(),
    };
    selector.values.resize(function.dfg.num_values());
    selector.number_blocks();
    for position in facts.order.positions() {
        selector.lower_block(position)?;
    }
    selector.thread.finish(selector.builder);
    Ok(())
}

/// Both take one walk, which is a large part of their cost.
fn count_uses_and_lay_out_frame(facts: &Facts) -> Result<(SecondaryMap<Value, u8>, Frame)> {
    let function = &facts.shader.function;
    let (mut uses, mut frame) = (SecondaryMap::<Value, u8>::new(), Frame::new());
    uses.resize(function.dfg.num_values());
    for inst in facts.order.blocks().flat_map(|block| function.layout.block_insts(block)) {
        for_each_use(&function.dfg, inst, |value| uses[value] = uses[value].saturating_add(1));
        if let InstructionData::StackAddr { stack_slot, .. } = function.dfg.insts[inst] {
            frame.place(function, stack_slot);
            let all_lanes = frame.bytes() * u64::from(facts.config.lanes);
            scratch_size(all_lanes).map_err(|error| error.at(function, inst))?;
        }
    }
    Ok((uses, frame))
}

struct Selector<'a> {
    function: &'a Function,
    facts: &'a Facts<'a>,
    memory: &'a MemoryPlan,
    /// Saturating.
    uses: SecondaryMap<Value, u8>,
    builder: Builder<'a>,
    thread: Thread,
    values: SecondaryMap<Value, Pair>,
    blocks: SecondaryMap<Position, Option<MBlock>>,
    position: Position,
    /// The booleans that this block has put into flags. No target has more flags than this keeps.
    conditions: Recent<Value, Cond, 8>,
}

impl Selector<'_> {
    fn lower_block(&mut self, position: Position) -> Result<()> {
        let function = self.function;
        let block = self.facts.order.block(position);
        self.position = position;
        self.conditions.clear();
        self.builder.start_block();
        self.builder.in_loop = self.facts.order.innermost_loop(position).is_some();
        for inst in function.layout.block_insts(block) {
            self.builder.tag = self.builder.tag.followed_by(Tag::at(function.srcloc(inst)));
            if function.dfg.insts[inst].opcode().is_terminator() {
                self.lower_terminator(inst)?;
            } else if isle::lower(self, inst).is_none() {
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

    /// Records where a result is.
    fn bind(&mut self, result: Value, pair: Pair) {
        self.values[result] = pair.map(|half| {
            // Lanes that have left a loop must keep their value while the others overwrite a scalar.
            let outlives_scalar = half.is_uniform()
                && half.vreg().is_some_and(|vreg| self.builder.body.vregs[vreg].in_loop)
                && self.facts.divergence.is_divergent(result);
            if outlives_scalar { self.builder.in_vector(half) } else { half }
        });
    }
}
