//! Values that are live across a trace or a call: how each reaches its uses in other continuation
//! regions.
//!
//! A value is rematerialized if that is cheap, and otherwise saved: once, at the last point that
//! dominates all its reloads. Dominance is enough, so there is no liveness analysis, and each value
//! is visited once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value, ValueDef};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::regions::{ContinuationRegions, Point, Region};
use crate::analysis::Position;
use crate::ir::{Intrinsics, Remat, for_each_use};

/// The most that rematerializing a value and all its operands may cost, in about instructions. It
/// is the cost of the alternative: a store and a load.
const MAX_REMATERIALIZATION_COST: u8 = 2 * LOAD_COST;
/// An address, a message and a wait.
const LOAD_COST: u8 = 3;
/// This many values take a quarter of the registers, and so fit with ease. They are reloaded once,
/// on resuming, and carried through joins. More are reloaded in each region that uses them.
const MAX_CARRIED: usize = 32;

/// Where a value is first needed in each region other than its own.
type FirstUses = BTreeMap<Region, Point>;

/// A value that goes through the frame.
#[derive(Clone)]
pub(super) struct Save {
    pub value: Value,
    pub point: Point,
    pub reloads: Vec<(Region, Point)>,
}

#[derive(Clone, Copy)]
struct Definition {
    /// Its number in program order, which is greater than the ranks of its operands.
    rank: u32,
    position: Position,
    /// The cost of rematerializing the value and all its operands.
    cost: u8,
}

pub(super) struct LiveValues<'a> {
    regions: &'a ContinuationRegions,
    intrinsics: Intrinsics,
    definitions: SecondaryMap<Value, Definition>,
    first_uses: BTreeMap<(u32, Value), FirstUses>,
    /// The instructions that use a value of another region.
    users: Vec<(Inst, Region)>,
    copies: FxHashMap<(Value, Region), Value>,
}

impl<'a> LiveValues<'a> {
    /// `is_stable` says whether a load that is not `readonly` would still give the same value.
    pub(super) fn find(
        function: &Function,
        regions: &'a ContinuationRegions,
        is_stable: impl Fn(Inst) -> bool,
    ) -> Self {
        let unknown = Definition { rank: 0, position: Position::ENTRY, cost: u8::MAX };
        let mut live = Self {
            regions,
            intrinsics: Intrinsics::of(&function.dfg),
            definitions: SecondaryMap::with_default(unknown),
            first_uses: BTreeMap::new(),
            users: Vec::new(),
            copies: FxHashMap::default(),
        };
        live.definitions.resize(function.dfg.num_values());
        let mut rank = 0;
        for position in regions.order.positions() {
            let block = regions.order.block(position);
            for &parameter in function.dfg.block_params(block) {
                live.definitions[parameter] = Definition { rank, position, cost: u8::MAX };
            }
            for inst in function.layout.block_insts(block) {
                rank += 1;
                // The first region is dominated by no other.
                if regions.of(position) != Region(Position::ENTRY) {
                    live.note_uses(function, Point { position, inst });
                }
                let results = function.dfg.inst_results(inst);
                if results.is_empty() {
                    continue;
                }
                let own =
                    if is_stable(inst) { Some(LOAD_COST) } else { live.own_cost(function, inst) };
                let operands = function.dfg.inst_args(inst).iter();
                let costs = operands.map(|&operand| live.definitions[operand].cost);
                let cost = costs.fold(own.unwrap_or(u8::MAX), u8::saturating_add);
                for &result in results {
                    live.definitions[result] = Definition { rank, position, cost };
                }
            }
        }
        live
    }

    /// Rematerializes the values that are cheap, and returns the others, for the caller to save.
    pub(super) fn resolve(&mut self, function: &mut Function) -> Vec<Save> {
        let costly = self.first_uses.keys().filter(|(_, value)| !self.is_cheap(*value));
        let carries = costly.count() <= MAX_CARRIED;
        let mut saves = Vec::new();
        // Last first, because rematerializing a value adds uses of its operands.
        while let Some(((_, value), mut first_uses)) = self.first_uses.pop_last() {
            if let Some(inst) = self.rematerializable_inst(function, value, &first_uses) {
                self.rematerialize(function, inst, &first_uses);
                continue;
            }
            if carries {
                self.carry_through_joins(function, value, &mut first_uses);
            }
            let defined_at = self.definitions[value].position;
            let regions = self.regions;
            let roots = first_uses.keys().map(|region| region.0);
            let Some(above) = roots.reduce(|a, b| regions.order.common_dominator(a, b)) else {
                continue;
            };
            let last = regions.last_within(regions.of(defined_at), above);
            let point = regions.leave_loops(function, regions.end_of(function, last), defined_at);
            let reload = |(region, point): (Region, _)| {
                (region, regions.leave_loops(function, point, region.0))
            };
            saves.push(Save {
                value,
                point,
                reloads: first_uses.into_iter().map(reload).collect(),
            });
        }
        saves
    }

    /// Within `region`, `copy` stands for `value`.
    pub(super) fn provide(&mut self, value: Value, region: Region, copy: Value) {
        self.copies.insert((value, region), copy);
    }

    /// Makes every use take the copy in its own region.
    pub(super) fn rewrite(self, function: &mut Function) {
        for (inst, region) in self.users {
            let copy = |value| self.copies.get(&(value, region)).copied().unwrap_or(value);
            function.dfg.map_inst_values(inst, copy);
        }
    }

    fn note_uses(&mut self, function: &Function, point: Point) {
        let region = self.regions.of(point.position);
        let mut crosses = false;
        for_each_use(&function.dfg, point.inst, |value| {
            let definition = self.definitions[value];
            if self.regions.of(definition.position) != region {
                let first_uses = self.first_uses.entry((definition.rank, value)).or_default();
                add_use(self.regions, function, first_uses, point);
                crosses = true;
            }
        });
        self.users.extend(crosses.then_some((point.inst, region)));
    }

    fn is_cheap(&self, value: Value) -> bool {
        self.definitions[value].cost <= MAX_REMATERIALIZATION_COST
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
                Iconst | F16const | F32const | F64const | Vconst | StackAddr | Bitcast
                | Ireduce => Some(0),
                Iadd | Isub | Ineg | Imul | Band | Bor | Bxor | Bnot | Ishl | Ushr | Sshr
                | Umin | Umax | Smin | Smax | Icmp | Uextend | Sextend | Fadd | Fsub | Fmul
                | Fma | Fneg | Fabs | Fcmp | FcvtFromSint | FcvtFromUint | Select | Splat
                | Extractlane => Some(1),
                _ => None,
            },
        }
    }

    /// The instruction to run again, if each operand is cheap or is needed in the same regions anyway.
    fn rematerializable_inst(
        &self,
        function: &Function,
        value: Value,
        first_uses: &FirstUses,
    ) -> Option<Inst> {
        let ValueDef::Result(inst, _) = function.dfg.value_def(value) else { return None };
        let is_at_hand = |&operand: &Value| {
            let known = self.first_uses.get(&(self.definitions[operand].rank, operand));
            self.is_cheap(operand)
                || known.is_some_and(|known| first_uses.keys().all(|it| known.contains_key(it)))
        };
        let is_one_step = self.own_cost(function, inst).is_some_and(|cost| cost <= 1)
            && function.dfg.inst_args(inst).iter().all(is_at_hand);
        (self.is_cheap(value) || is_one_step).then_some(inst)
    }

    fn rematerialize(&mut self, function: &mut Function, inst: Inst, first_uses: &FirstUses) {
        let (value, location) = (function.dfg.first_result(inst), function.srcloc(inst));
        for (&region, &point) in first_uses {
            let point = self.regions.leave_loops(function, point, region.0);
            let copy = function.dfg.clone_inst(inst);
            function.layout.insert_inst(copy, point.inst);
            if !location.is_default() {
                function.set_srcloc(copy, location);
            }
            self.provide(value, region, function.dfg.first_result(copy));
            self.note_uses(function, Point { inst: copy, ..point });
        }
    }

    /// Turns each use in a join region into a block parameter, and into uses in the predecessors.
    fn carry_through_joins(
        &mut self,
        function: &mut Function,
        value: Value,
        first_uses: &mut FirstUses,
    ) {
        let regions = self.regions;
        let home = regions.of(self.definitions[value].position);
        let mut joins: SmallVec<[_; 8]> =
            first_uses.keys().copied().filter(|&region| regions.is_join(region)).collect();
        while let Some(join) = joins.pop() {
            let ty = function.dfg.value_type(value);
            let parameter = function.dfg.append_block_param(regions.order.block(join.0), ty);
            self.provide(value, join, parameter);
            for source in regions.predecessors(function, join) {
                regions.pass(function, source, join, value);
                let region = regions.of(source.position);
                if region != home {
                    self.users.push((source.inst, region));
                    let is_new = add_use(regions, function, first_uses, source);
                    joins.extend((is_new && regions.is_join(region)).then_some(region));
                }
            }
        }
        first_uses.retain(|&region, _| !regions.is_join(region));
    }
}

/// Notes a use, and says whether it is the first in its region.
fn add_use(
    regions: &ContinuationRegions,
    function: &Function,
    first_uses: &mut FirstUses,
    at: Point,
) -> bool {
    match first_uses.entry(regions.of(at.position)) {
        Entry::Vacant(entry) => {
            entry.insert(at);
            true
        }
        Entry::Occupied(mut entry) => {
            entry.insert(regions.meet(function, *entry.get(), at));
            false
        }
    }
}
