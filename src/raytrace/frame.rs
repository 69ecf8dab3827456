//! Lays out a frame, and emits the saves and reloads.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, StackSlot, Type};
use rustc_hash::FxHashMap;

use super::crossings::{Crossings, Save};
use super::emit::{Emitter, Memory};
use super::segments::{Point, Segment, Segments};
use crate::abi::layout::stacks::SW_STACK_ALIGNMENT;
use crate::analysis::Position;
use crate::{Error, ErrorKind, MemoryRegion, Result};

/// The most that one message moves for a lane.
const MESSAGE_BYTES: u32 = 32;
/// In a block that saves more than this, each value is stored as soon as it exists, to free its
/// register.
const MAX_HELD_BACK: usize = 32;

/// A save, and where it goes.
struct Cell {
    save: Save,
    offset: u32,
    /// Whether it is stored where it is defined, if that is in the same block.
    is_early: bool,
}

/// The saved values, then the local variables that stayed in memory.
pub(super) struct Frame {
    /// Neighbours that fit one message.
    messages: Vec<Vec<Cell>>,
    slots: SecondaryMap<StackSlot, u32>,
    /// The offset just past it.
    pub end: u32,
}

/// What happens to the frame within a block, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    EarlySaves,
    Reloads,
    Saves,
    BackEdge,
}

type Moment = (Position, Phase);

/// Every path from a save to its reloads stays within the blocks from the save up to this.
fn last_needed(segments: &Segments, save: &Save) -> Moment {
    let order = &segments.order;
    let moments = save.reloads.iter().map(|(_, reload)| {
        let outermost =
            order.outermost_left(reload.position, save.point.position).map(|id| order.loops()[id]);
        outermost.map_or((reload.position, Phase::Reloads), |data| (data.last, Phase::BackEdge))
    });
    moments.max().expect("a saved value is reloaded")
}

fn reserve(end: &mut u32, bytes: u32, alignment: u32) -> u32 {
    let offset = end.next_multiple_of(alignment);
    *end = offset + bytes;
    offset
}

/// Narrow integers are widened, since only dwords merge.
fn stored_type(ty: Type) -> Type {
    if ty.is_int() && ty.bits() < 32 { I32 } else { ty }
}

impl Frame {
    /// Values that are saved together and reloaded together become neighbours, in order of use.
    /// Such a group takes the place of those that are not reloaded again.
    pub(super) fn lay_out(
        function: &Function,
        segments: &Segments,
        mut saves: Vec<Save>,
        start: u32,
    ) -> Result<Self> {
        let bytes = |save: &Save| stored_type(function.dfg.value_type(save.value)).bytes().max(4);
        saves.sort_by(|a, b| {
            let key = |save: &Save| (save.point.position, Reverse(bytes(save)));
            let (first, other) = (a.reloads[0].1, b.reloads[0].1);
            (key(a).cmp(&key(b)))
                .then_with(|| a.reloads.iter().map(|it| it.0).cmp(b.reloads.iter().map(|it| it.0)))
                .then_with(|| first.position.cmp(&other.position))
                .then_with(|| function.layout.pp_cmp(first.inst, other.inst))
        });

        let mut frame = Self { messages: Vec::new(), slots: SecondaryMap::new(), end: start };
        // A stack of groups: when each is last needed, and where it ends.
        let mut in_use: Vec<(Moment, u32)> = Vec::new();
        for group in saves.chunk_by(|a, b| a.point.position == b.point.position) {
            let is_early = group.len() > MAX_HELD_BACK;
            let now =
                (group[0].point.position, if is_early { Phase::EarlySaves } else { Phase::Saves });
            while in_use.pop_if(|(last_needed, _)| *last_needed < now).is_some() {}
            let mut end = in_use.last().map_or(start, |&(_, end)| end);
            let first_message = frame.messages.len();
            for save in group {
                let offset = reserve(&mut end, bytes(save), bytes(save).min(SW_STACK_ALIGNMENT));
                let cell = Cell { save: save.clone(), offset, is_early };
                match frame.messages[first_message..].last_mut() {
                    Some(cells) if end - cells[0].offset <= MESSAGE_BYTES => cells.push(cell),
                    _ => frame.messages.push(vec![cell]),
                }
            }
            in_use.push((
                group.iter().map(|save| last_needed(segments, save)).fold(now, Ord::max),
                end,
            ));
            frame.end = frame.end.max(end);
        }
        for (slot, data) in function.sized_stack_slots.iter().filter(|(_, data)| data.size > 0) {
            if u32::from(data.align_shift) > SW_STACK_ALIGNMENT.ilog2() {
                let message = format!(
                    "a shader that traces or calls cannot align a stack slot to more than \
                     {SW_STACK_ALIGNMENT} bytes"
                );
                return Err(Error::new(ErrorKind::Unsupported, message).in_function(function));
            }
            frame.slots[slot] = reserve(&mut frame.end, data.size, 1 << data.align_shift.max(2));
        }
        Ok(frame)
    }

    /// `bases` has the memory that offsets count from, in each segment.
    pub(super) fn emit(
        &self,
        function: &mut Function,
        segments: &Segments,
        bases: &FxHashMap<Segment, Memory>,
        mut crossings: Crossings,
    ) {
        for cells in &self.messages {
            reload(function, segments, bases, cells, &mut crossings);
        }
        for Cell { save, offset, is_early } in self.messages.iter().flatten() {
            let base = bases[&segments.of(save.point.position)];
            store(function, save, *is_early, base.at(*offset));
        }
        crossings.rewrite(function);
        if function.sized_stack_slots.values().any(|slot| slot.size > 0) {
            self.move_slots(function, segments, bases);
        }
    }

    /// Scratch memory belongs to a thread, so locals cannot stay there.
    fn move_slots(
        &self,
        function: &mut Function,
        segments: &Segments,
        bases: &FxHashMap<Segment, Memory>,
    ) {
        for position in segments.order.positions() {
            let insts: Vec<_> =
                function.layout.block_insts(segments.order.block(position)).collect();
            for inst in insts {
                if let InstructionData::StackAddr { stack_slot, offset, .. } =
                    function.dfg.insts[inst]
                {
                    let e = &mut Emitter::before(function, inst);
                    let offset = i64::from(self.slots[stack_slot]) + i64::from(offset);
                    let address = e.add(bases[&segments.of(position)].base, offset);
                    e.replace(inst, &[address]);
                }
                let dfg = &mut function.dfg;
                let flags = dfg.insts[inst].memflags_data(dfg);
                if flags.and_then(|it| MemoryRegion::declared_by(dfg, it))
                    == Some(MemoryRegion::Private)
                {
                    MemoryRegion::SwStack.redeclare(dfg, inst);
                }
            }
        }
        for slot in function.sized_stack_slots.values_mut() {
            slot.size = 0;
        }
    }
}

fn store(function: &mut Function, save: &Save, is_early: bool, to: Memory) {
    let layout = &function.layout;
    let in_same_block = |&inst: &_| layout.inst_block(inst) == layout.inst_block(save.point.inst);
    let definition = function.dfg.value_def(save.value).inst().filter(in_same_block);
    let early = definition.filter(|_| is_early).and_then(|inst| layout.next_inst(inst));
    let ty = function.dfg.value_type(save.value);
    let e = &mut Emitter::before(function, early.unwrap_or(save.point.inst));
    let value = if stored_type(ty) == ty { save.value } else { e.ins().uextend(I32, save.value) };
    e.store(value, to);
}

/// In each segment, loads all that it needs of one message's cells at one point.
fn reload(
    function: &mut Function,
    segments: &Segments,
    bases: &FxHashMap<Segment, Memory>,
    cells: &[Cell],
    crossings: &mut Crossings,
) {
    let mut points = BTreeMap::<Segment, Point>::new();
    for &(segment, point) in cells.iter().flat_map(|cell| &cell.save.reloads) {
        let known = points.entry(segment).or_insert(point);
        *known = segments.meet(function, *known, point);
    }
    for Cell { save, offset, .. } in cells {
        let ty = function.dfg.value_type(save.value);
        for (segment, _) in &save.reloads {
            let point = segments.leave_loops(function, points[segment], segment.0);
            let e = &mut Emitter::before(function, point.inst);
            let mut copy = e.load(stored_type(ty), bases[segment].at(*offset));
            if stored_type(ty) != ty {
                copy = e.ins().ireduce(ty, copy);
            }
            crossings.provide(save.value, *segment, copy);
        }
    }
}
