//! Instructions that are emitted, in the place kept for them, only if something uses their result.
//!
//! Shaders load whole structures to use one member, and most products end up inside an `fma`.
//! Every later pass would pay for those instructions before the simplifier removed them.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, Inst, InstBuilderBase, InstructionData, SourceLoc, Type, Value,
};

use super::{Scalar, State};

/// Inserting many instructions at one point makes Cranelift renumber the block again and again.
const MOST_AT_ONE_PLACE: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
pub(in crate::spirv) struct DeferredRef(u32);

pub(super) struct Deferred {
    instructions: Vec<Pending>,
    places: Vec<Storage>,
}

struct Pending {
    data: InstructionData,
    place: u32,
    location: SourceLoc,
    result: Option<Value>,
}

struct Storage {
    block: Block,
    /// What the next instruction follows, unless it starts the block.
    after: Option<Inst>,
    kept: u32,
}

impl Deferred {
    pub(super) fn with_capacity(count: usize) -> Self {
        Self { instructions: Vec::with_capacity(count), places: Vec::with_capacity(count) }
    }

    /// The next one to be made.
    pub(super) fn next(&self) -> DeferredRef {
        DeferredRef(self.instructions.len() as u32)
    }

    pub(super) fn result(&self, reference: DeferredRef) -> Option<Value> {
        self.instructions[reference.0 as usize].result
    }

    pub(super) fn data(&self, reference: DeferredRef) -> InstructionData {
        self.instructions[reference.0 as usize].data
    }
}

impl State<'_> {
    /// `data` has one result, of type `ty`, and no effect.
    pub(super) fn defer(&mut self, ty: Type, data: InstructionData) -> Scalar {
        let (block, reference) = (self.dominators.current(), self.deferred.next());
        let after = self.cursor.func.layout.last_inst(block);
        let Deferred { instructions, places } = &mut self.deferred;
        match places.last_mut().filter(|place| (place.block, place.after) == (block, after)) {
            Some(place) if place.kept < MOST_AT_ONE_PLACE => place.kept += 1,
            Some(_) => return self.build(ty, data),
            None => places.push(Storage { block, after, kept: 1 }),
        }
        let (place, location) = (places.len() as u32 - 1, self.cursor.srcloc());
        instructions.push(Pending { data, place, location, result: None });
        Scalar::Deferred(ty, reference)
    }

    pub(super) fn force(&mut self, ty: Type, reference: DeferredRef) -> Value {
        let pending = &mut self.deferred.instructions[reference.0 as usize];
        let place = &mut self.deferred.places[pending.place as usize];
        *pending.result.get_or_insert_with(|| {
            let mut cursor = FuncCursor::new(self.cursor.func).with_srcloc(pending.location);
            match place.after {
                Some(inst) => cursor.goto_after_inst(inst),
                None => cursor.goto_first_insertion_point(place.block),
            }
            let (inst, dfg) = cursor.ins().build(pending.data, ty);
            place.after = Some(inst);
            dfg.first_result(inst)
        })
    }
}
