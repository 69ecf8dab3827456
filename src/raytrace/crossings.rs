//! Decides how each value reaches the uses that it has in other segments.
//!
//! It is recomputed if that is cheap, and otherwise saved: once, at the last place that comes before
//! all its reloads. Nothing here needs liveness, and each value is visited once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value, ValueDef};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::segments::{Point, Segment, Segments};
use crate::analysis::Position;
use crate::ir::{Intrinsics, Remat, for_each_use};

/// The most that a value may cost, in about instructions, to be recomputed from nothing.
const MAX_FREE_COST: u8 = 6;
const LOAD_COST: u8 = 3;
/// This many values fit in registers with ease. They are reloaded once, on resuming, and carried
/// through joins; more are reloaded in each segment that uses them.
const MAX_CARRIED: usize = 32;

/// Where a value is first needed in each segment other than its own.
type Demands = BTreeMap<Segment, Point>;

/// A value that goes through the frame.
#[derive(Clone)]
pub(super) struct Save {
    pub value: Value,
    pub point: Point,
    pub reloads: Vec<(Segment, Point)>,
}

#[derive(Clone, Copy)]
struct Definition {
    /// Greater than those of its operands.
    rank: u32,
    position: Position,
    /// What it takes to compute it from nothing.
    cost: u8,
}

pub(super) struct Crossings<'a> {
    segments: &'a Segments,
    intrinsics: Intrinsics,
    definitions: SecondaryMap<Value, Definition>,
    demands: BTreeMap<(u32, Value), Demands>,
    /// The instructions that use a value of another segment.
    users: Vec<(Inst, Segment)>,
    copies: FxHashMap<(Value, Segment), Value>,
}

impl<'a> Crossings<'a> {
    /// `is_stable` says whether a load that is not `readonly` would still give the same value.
    pub(super) fn find(
        function: &Function,
        segments: &'a Segments,
        is_stable: impl Fn(Inst) -> bool,
    ) -> Self {
        let unknown = Definition { rank: 0, position: Position::ENTRY, cost: u8::MAX };
        let mut crossings = Self {
            segments,
            intrinsics: Intrinsics::of(&function.dfg),
            definitions: SecondaryMap::with_default(unknown),
            demands: BTreeMap::new(),
            users: Vec::new(),
            copies: FxHashMap::default(),
        };
        crossings.definitions.resize(function.dfg.num_values());
        let mut rank = 0;
        for position in segments.order.positions() {
            let block = segments.order.block(position);
            for &parameter in function.dfg.block_params(block) {
                crossings.definitions[parameter] = Definition { rank, position, cost: u8::MAX };
            }
            for inst in function.layout.block_insts(block) {
                rank += 1;
                // The first segment is dominated by no other.
                if segments.of(position) != Segment(Position::ENTRY) {
                    crossings.note_uses(function, Point { position, inst });
                }
                let results = function.dfg.inst_results(inst);
                if results.is_empty() {
                    continue;
                }
                let own = if is_stable(inst) {
                    Some(LOAD_COST)
                } else {
                    crossings.own_cost(function, inst)
                };
                let operands = function.dfg.inst_args(inst).iter();
                let costs = operands.map(|&operand| crossings.definitions[operand].cost);
                let cost = costs.fold(own.unwrap_or(u8::MAX), u8::saturating_add);
                for &result in results {
                    crossings.definitions[result] = Definition { rank, position, cost };
                }
            }
        }
        crossings
    }

    /// Recomputes and carries what it can, and returns the rest, which the caller is to save.
    pub(super) fn resolve(&mut self, function: &mut Function) -> Vec<Save> {
        let costly = self.demands.keys().filter(|(_, value)| !self.is_free(*value));
        let carries = costly.count() <= MAX_CARRIED;
        let mut saves = Vec::new();
        // Last first, because recomputing a value adds to the demands on its operands.
        while let Some(((_, value), mut demands)) = self.demands.pop_last() {
            if let Some(inst) = self.recipe(function, value, &demands) {
                self.recompute(function, inst, &demands);
                continue;
            }
            if carries {
                self.carry_through_joins(function, value, &mut demands);
            }
            let defined_at = self.definitions[value].position;
            let segments = self.segments;
            let roots = demands.keys().map(|segment| segment.0);
            let Some(above) = roots.reduce(|a, b| segments.order.common_dominator(a, b)) else {
                continue;
            };
            let last = segments.last_within(segments.of(defined_at), above);
            let point = segments.leave_loops(function, segments.end_of(function, last), defined_at);
            let reload = |(segment, point): (Segment, _)| {
                (segment, segments.leave_loops(function, point, segment.0))
            };
            saves.push(Save { value, point, reloads: demands.into_iter().map(reload).collect() });
        }
        saves
    }

    /// Within `segment`, `copy` stands for `value`.
    pub(super) fn provide(&mut self, value: Value, segment: Segment, copy: Value) {
        self.copies.insert((value, segment), copy);
    }

    /// Makes every use take the copy in its own segment.
    pub(super) fn rewrite(self, function: &mut Function) {
        for (inst, segment) in self.users {
            let copy = |value| self.copies.get(&(value, segment)).copied().unwrap_or(value);
            function.dfg.map_inst_values(inst, copy);
        }
    }

    fn note_uses(&mut self, function: &Function, point: Point) {
        let segment = self.segments.of(point.position);
        let mut crosses = false;
        for_each_use(&function.dfg, point.inst, |value| {
            let definition = self.definitions[value];
            if self.segments.of(definition.position) != segment {
                let demands = self.demands.entry((definition.rank, value)).or_default();
                add_demand(self.segments, function, demands, point);
                crosses = true;
            }
        });
        self.users.extend(crosses.then_some((point.inst, segment)));
    }

    fn is_free(&self, value: Value) -> bool {
        self.definitions[value].cost <= MAX_FREE_COST
    }

    /// The cost of running an instruction again, if that gives the same result in any thread.
    fn own_cost(&self, function: &Function, inst: Inst) -> Option<u8> {
        use Opcode::*;
        let dfg = &function.dfg;
        if let Some(intrinsic) = self.intrinsics.called_by(dfg, inst) {
            return match intrinsic.remat() {
                Remat::Free => Some(0),
                Remat::Cheap => Some(1),
                Remat::Load => Some(LOAD_COST),
                Remat::Save => None,
            };
        }
        match dfg.insts[inst] {
            InstructionData::Load { flags, .. } => {
                dfg.mem_flags[flags].readonly().then_some(LOAD_COST)
            }
            data => match data.opcode() {
                Iconst | F32const | F64const | Vconst | StackAddr | Bitcast | Ireduce => Some(0),
                Iadd | Isub | Ineg | Imul | Band | Bor | Bxor | Bnot | Ishl | Ushr | Sshr
                | Umin | Umax | Smin | Smax | Icmp | Uextend | Sextend | Fadd | Fsub | Fmul
                | Fma | Fneg | Fabs | Fcmp | FcvtFromSint | FcvtFromUint | Select | Splat
                | Extractlane => Some(1),
                _ => None,
            },
        }
    }

    /// The instruction to run again, if it needs nothing that is not at hand anyway.
    fn recipe(&self, function: &Function, value: Value, demands: &Demands) -> Option<Inst> {
        let ValueDef::Result(inst, _) = function.dfg.value_def(value) else { return None };
        let is_at_hand = |&operand: &Value| {
            let known = self.demands.get(&(self.definitions[operand].rank, operand));
            self.is_free(operand)
                || known.is_some_and(|known| demands.keys().all(|it| known.contains_key(it)))
        };
        let is_one_step = self.own_cost(function, inst).is_some_and(|cost| cost <= 1)
            && function.dfg.inst_args(inst).iter().all(is_at_hand);
        (self.is_free(value) || is_one_step).then_some(inst)
    }

    fn recompute(&mut self, function: &mut Function, inst: Inst, demands: &Demands) {
        let (value, location) = (function.dfg.first_result(inst), function.srcloc(inst));
        for (&segment, &point) in demands {
            let point = self.segments.leave_loops(function, point, segment.0);
            let copy = function.dfg.clone_inst(inst);
            function.layout.insert_inst(copy, point.inst);
            if !location.is_default() {
                function.set_srcloc(copy, location);
            }
            self.provide(value, segment, function.dfg.first_result(copy));
            self.note_uses(function, Point { inst: copy, ..point });
        }
    }

    /// Turns each demand in a join into a block parameter, and into demands on what leads there.
    fn carry_through_joins(
        &mut self,
        function: &mut Function,
        value: Value,
        demands: &mut Demands,
    ) {
        let segments = self.segments;
        let home = segments.of(self.definitions[value].position);
        let mut joins: SmallVec<[_; 8]> =
            demands.keys().copied().filter(|&segment| segments.is_join(segment)).collect();
        while let Some(join) = joins.pop() {
            let ty = function.dfg.value_type(value);
            let parameter = function.dfg.append_block_param(segments.order.block(join.0), ty);
            self.provide(value, join, parameter);
            for source in segments.sources(function, join) {
                segments.pass(function, source, join, value);
                let segment = segments.of(source.position);
                if segment != home {
                    self.users.push((source.inst, segment));
                    let is_new = add_demand(segments, function, demands, source);
                    joins.extend((is_new && segments.is_join(segment)).then_some(segment));
                }
            }
        }
        demands.retain(|&segment, _| !segments.is_join(segment));
    }
}

/// Says whether it is the first in its segment.
fn add_demand(segments: &Segments, function: &Function, demands: &mut Demands, at: Point) -> bool {
    match demands.entry(segments.of(at.position)) {
        Entry::Vacant(entry) => {
            entry.insert(at);
            true
        }
        Entry::Occupied(mut entry) => {
            entry.insert(segments.meet(function, *entry.get(), at));
            false
        }
    }
}
