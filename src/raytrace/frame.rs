//! Lays out a frame, and emits the saves and reloads.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, StackSlot, Type};
use rustc_hash::FxHashMap;

use super::live_values::{LiveValues, Save};
use super::regions::{ContinuationRegions, Point, Region};
use crate::abi::layout::stacks::SW_STACK_ALIGNMENT;
use crate::analysis::Position;
use crate::debug::Role;
use crate::lower::emit::{Emitter, Memory};
use crate::{Error, ErrorKind, MemoryRegion, Result};

/// The most that one message moves for a lane.
const MESSAGE_BYTES: u32 = 32;
/// In a block that saves more than this, each value is stored as soon as it exists, to free its
/// register. Up to a quarter of the registers can wait, so that their stores merge.
const MAX_HELD_BACK: usize = 32;

/// A saved value, and its offset in the frame.
struct FrameValue {
    save: Save,
    offset: u32,
    /// Whether the value is stored where it is defined, if that is in the same block.
    is_early: bool,
}

/// The saved values, then the local variables that stayed in memory.
pub(super) struct Frame {
    /// The saved values, in runs of neighbours that fit one message.
    messages: Vec<Vec<FrameValue>>,
    stack_slots: SecondaryMap<StackSlot, u32>,
    /// The offset just past the frame.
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

/// Every path from a save to its reloads stays within the blocks from the save up to this moment.
fn last_needed(regions: &ContinuationRegions, save: &Save) -> Moment {
    let order = &regions.order;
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
    /// Such a group reuses the memory of groups that are not reloaded again.
    pub(super) fn lay_out(
        function: &Function,
        regions: &ContinuationRegions,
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

        let mut frame = Self { messages: Vec::new(), stack_slots: SecondaryMap::new(), end: start };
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
                let value = FrameValue { save: save.clone(), offset, is_early };
                match frame.messages[first_message..].last_mut() {
                    Some(values) if end - values[0].offset <= MESSAGE_BYTES => values.push(value),
                    _ => frame.messages.push(vec![value]),
                }
            }
            in_use.push((
                group.iter().map(|save| last_needed(regions, save)).fold(now, Ord::max),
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
            frame.stack_slots[slot] =
                reserve(&mut frame.end, data.size, 1 << data.align_shift.max(2));
        }
        Ok(frame)
    }

    /// `bases` has the memory that offsets count from, in each region.
    pub(super) fn emit(
        &self,
        function: &mut Function,
        regions: &ContinuationRegions,
        bases: &FxHashMap<Region, Memory>,
        mut live: LiveValues,
    ) {
        for values in &self.messages {
            reload(function, regions, bases, values, &mut live);
        }
        for FrameValue { save, offset, is_early } in self.messages.iter().flatten() {
            let base = bases[&regions.of(save.point.position)];
            store(function, save, *is_early, base.at(*offset));
        }
        live.rewrite(function);
        if function.sized_stack_slots.values().any(|slot| slot.size > 0) {
            self.move_stack_slots(function, regions, bases);
        }
    }

    /// Scratch memory belongs to a thread, so locals cannot stay there.
    fn move_stack_slots(
        &self,
        function: &mut Function,
        regions: &ContinuationRegions,
        bases: &FxHashMap<Region, Memory>,
    ) {
        for position in regions.order.positions() {
            let insts: Vec<_> =
                function.layout.block_insts(regions.order.block(position)).collect();
            for inst in insts {
                if let InstructionData::StackAddr { stack_slot, offset, .. } =
                    function.dfg.insts[inst]
                {
                    let e = &mut Emitter::before(function, inst);
                    let offset = i64::from(self.stack_slots[stack_slot]) + i64::from(offset);
                    let address = e.add(bases[&regions.of(position)].base, offset);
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
    let e = &mut Emitter::before(function, early.unwrap_or(save.point.inst)).in_role(Role::Frame);
    let value = if stored_type(ty) == ty { save.value } else { e.ins().uextend(I32, save.value) };
    e.store(value, to);
}

/// In each region, loads all that it needs of one message's values at one point.
fn reload(
    function: &mut Function,
    regions: &ContinuationRegions,
    bases: &FxHashMap<Region, Memory>,
    values: &[FrameValue],
    live: &mut LiveValues,
) {
    let mut points = BTreeMap::<Region, Point>::new();
    for &(region, point) in values.iter().flat_map(|value| &value.save.reloads) {
        let known = points.entry(region).or_insert(point);
        *known = regions.meet(function, *known, point);
    }
    for FrameValue { save, offset, .. } in values {
        let ty = function.dfg.value_type(save.value);
        for (region, _) in &save.reloads {
            let point = regions.leave_loops(function, points[region], region.0);
            let e = &mut Emitter::before(function, point.inst).in_role(Role::Frame);
            let mut copy = e.load(stored_type(ty), bases[region].at(*offset));
            if stored_type(ty) != ty {
                copy = e.ins().ireduce(ty, copy);
            }
            live.provide(save.value, *region, copy);
        }
    }
}
