//! Divides a function into continuation regions, each of which certainly runs within one thread.
//!
//! A region is a subtree of the dominator tree. Its root is the entry, a block that resumes after
//! a call, or a join that different regions lead to: where SSA form would define a variable that
//! held the current thread. A value survives in its register exactly within its own region.

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use cranelift_codegen::packed_option::PackedOption;

use crate::analysis::{BlockOrder, Position};
use crate::ir::Edge;

/// A continuation region, named by its root.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Region(pub Position);

/// The program point just before an instruction.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub position: Position,
    pub inst: Inst,
}

/// The continuation region of each block.
pub(super) struct ContinuationRegions {
    pub order: BlockOrder,
    roots: SecondaryMap<Position, Position>,
    resumes: EntitySet<Position>,
    /// For each block that ends with a call and a jump to where the call resumes, that call.
    calls: SecondaryMap<Position, PackedOption<Inst>>,
}

impl ContinuationRegions {
    /// `calls` has each call with the block that resumes after it.
    pub(super) fn find(function: &Function, calls: &[(Inst, Block)]) -> Self {
        let mut regions = Self {
            order: BlockOrder::compute(function),
            roots: SecondaryMap::with_default(Position::ENTRY),
            resumes: EntitySet::new(),
            calls: SecondaryMap::new(),
        };
        for &(call, resume) in calls {
            let position = regions.order.position(resume).expect("simplified code is reachable");
            regions.resumes.insert(position);
            regions.calls[regions.order.dominator(position)] = call.into();
        }
        // Back edges are assumed to stay in their region until a round shows otherwise.
        let mut known_roots = regions.resumes.clone();
        while regions.refine(&mut known_roots) {}
        regions
    }

    fn refine(&mut self, known_roots: &mut EntitySet<Position>) -> bool {
        let Self { order, roots, .. } = self;
        for position in order.positions().skip(1) {
            let inherited = roots[order.predecessors(position)[0]];
            let mut earlier = order.predecessors(position).iter().filter(|&&from| from < position);
            let inherits =
                !known_roots.contains(position) && earlier.all(|&from| roots[from] == inherited);
            roots[position] = if inherits { inherited } else { position };
        }
        let mut changed = false;
        for header in order.loops().values().map(|data| data.header) {
            let differs = |&from: &Position| roots[from] != roots[header];
            if roots[header] != header && order.predecessors(header).iter().any(differs) {
                changed |= known_roots.insert(header);
            }
        }
        changed
    }

    pub(super) fn of(&self, position: Position) -> Region {
        Region(self.roots[position])
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Region> {
        self.order.positions().filter(|&position| self.roots[position] == position).map(Region)
    }

    /// Whether a region starts where other regions meet, and not where a thread starts.
    pub(super) fn is_join(&self, Region(root): Region) -> bool {
        root != Position::ENTRY && !self.resumes.contains(root)
    }

    /// The last point in a block at which its thread is still running.
    pub(super) fn end_of(&self, function: &Function, position: Position) -> Point {
        let last = || function.layout.last_inst(self.order.block(position));
        let inst = self.calls[position].expand().or_else(last).expect("a block has a terminator");
        Point { position, inst }
    }

    /// The latest point that comes before both on every path.
    pub(super) fn meet(&self, function: &Function, a: Point, b: Point) -> Point {
        let position = self.order.common_dominator(a.position, b.position);
        match (a.position == position, b.position == position) {
            (true, true) if function.layout.pp_cmp(b.inst, a.inst).is_lt() => b,
            (true, _) => a,
            (_, true) => b,
            _ => self.end_of(function, position),
        }
    }

    /// Moves a point up and out of the loops that start after `floor`, which dominates it.
    pub(super) fn leave_loops(&self, function: &Function, point: Point, floor: Position) -> Point {
        let order = &self.order;
        let mut position = point.position;
        let header = |position| Some(order.loops()[order.innermost_loop(position)?].header);
        while let Some(header) = header(position).filter(|&header| header > floor) {
            // The header of an irreducible loop need not dominate the rest of it.
            position = order.common_dominator(order.dominator(header), position);
        }
        if position == point.position { point } else { self.end_of(function, position) }
    }

    /// The last block of `region` that dominates `position`.
    pub(super) fn last_within(&self, region: Region, mut position: Position) -> Position {
        while self.of(position) != region {
            position = self.order.dominator(self.roots[position]);
        }
        position
    }

    /// The ends of the blocks that lead to a join, each once.
    pub(super) fn predecessors(&self, function: &Function, join: Region) -> Vec<Point> {
        let sources = self.order.predecessors(join.0).chunk_by(|a, b| a == b);
        sources.map(|edges| self.end_of(function, edges[0])).collect()
    }

    /// Passes `value` on every edge from `source` to `join`.
    pub(super) fn pass(&self, function: &mut Function, source: Point, join: Region, value: Value) {
        let target = self.order.block(join.0);
        for edge in Edge::between(&function.dfg, source.inst, target) {
            edge.append_argument(&mut function.dfg, value);
        }
    }
}
