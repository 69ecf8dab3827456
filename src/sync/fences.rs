//! Chooses the fences that run least often.
//!
//! For one kind of hazard that is a minimum cut between the stores and the messages. Several kinds
//! make it a multicut, which is NP-hard, so two answers are tried: each kind cut in turn, and all
//! kinds cut as if they were one. Fences that turn out redundant are dropped from both.

use std::cmp::Reverse;

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::Function;

use super::SyncOptions;
use super::edit::Editor;
use super::event_graph::{Event, EventGraph};
use super::insertion_points::Direction::{Backward, Forward};
use super::insertion_points::{Hazards, InsertionPoint, InsertionPoints, Site};
use super::min_cut::{Arc, SINK, SOURCE, min_cut};
use super::ownership::{Owners, Ownership};
use crate::analysis::{Divergence, Frequencies, Frequency, UniformBranches};
use crate::ir::{Intrinsic, Intrinsics};

/// Each port's hazards, and its fence.
const PORTS: [(Hazards, Intrinsic); 3] = [
    (Hazards::MEMORY, Intrinsic::Fence),
    (Hazards::IMAGE, Intrinsic::ImageFence),
    (Hazards::SHARED, Intrinsic::SharedFence),
];

pub(super) fn insert(
    editor: &mut Editor<'_>,
    graph: &EventGraph,
    ownership: &Ownership,
    options: SyncOptions,
) {
    let (mut started, mut completed) = (Hazards::NONE, Hazards::NONE);
    for &(_, event) in graph.all_events() {
        started = started | Hazards::started_by(event, options);
        completed = completed | Hazards::completed_by(event);
    }
    if !(started & completed).any() {
        return;
    }

    let mut points = InsertionPoints::new(editor.function(), graph, ownership, options);
    fence_within_blocks(&mut points);
    points.find_hazards();
    if open_hazards(&points).any() {
        let frequencies = frequencies(editor.function(), &editor.intrinsics, graph);
        let cost = |site| cost(site, graph, ownership, &frequencies);
        let costs: Vec<_> = points.all.values().map(|point| cost(point.site)).collect();
        for (port, _) in PORTS {
            Cutter { points: &mut points, costs: &costs, port }.fence_between_blocks();
        }
    }

    for (port, fence) in PORTS {
        for point in points.all.values().filter(|point| (point.fenced & port).any()) {
            match point.site {
                Site::Before(_, inst) => _ = editor.call_before(inst, fence, &[]),
                Site::Edge(edge) => editor.call_on_edge(graph.in_function(edge), fence),
            }
        }
    }
}

pub(super) fn frequencies(
    function: &Function,
    intrinsics: &Intrinsics,
    graph: &EventGraph,
) -> Frequencies {
    let order = &graph.order;
    let divergence = Divergence::compute(function, intrinsics, order, UniformBranches::Skip);
    Frequencies::compute(function, order, &divergence)
}

/// An insertion point's frequency, with eight more bits to break a tie.
fn cost(
    site: Site,
    graph: &EventGraph,
    ownership: &Ownership,
    frequencies: &Frequencies,
) -> Frequency {
    match site {
        Site::Edge(edge) => frequencies.edge(edge.from, edge.index) << 8,
        Site::Before(position, _) => {
            // A fence at a predicated release would run even when no lane releases.
            let predicated = ownership.at_entry(position) == Owners::Some
                && matches!(graph.events(position).last(), Some((_, Event::Release(_))));
            frequencies.block(position) << 8 | Frequency::from(predicated)
        }
    }
}

/// A store and its message in one block leave no choice but a fence between them.
fn fence_within_blocks(points: &mut InsertionPoints) {
    let mut pending = Hazards::NONE;
    for point in points.all.keys() {
        pending = (pending & !points.stopped_before(point)) | points.seeds(point, Forward);
        for (port, _) in PORTS {
            if (pending & port & points.seeds(point, Backward)).any() {
                points.all[point].fenced = points.all[point].fenced | port;
                pending = pending & !port;
            }
        }
        if points.ends_block(point) {
            pending = Hazards::NONE;
        }
    }
}

fn open_hazards(points: &InsertionPoints) -> Hazards {
    points.all.keys().fold(Hazards::NONE, |open, point| open | points.passing(point))
}

/// Fences one port.
struct Cutter<'a> {
    points: &'a mut InsertionPoints,
    costs: &'a [Frequency],
    port: Hazards,
}

impl Cutter<'_> {
    fn fence_between_blocks(&mut self) {
        let open = open_hazards(self.points) & self.port;
        let kinds: Vec<_> = Hazards::EACH.into_iter().filter(|&kind| (kind & open).any()).collect();
        if kinds.is_empty() {
            return;
        }
        let forced = self.chosen();
        let in_turn = self.cut_in_turn(&kinds);
        if kinds.len() > 1 {
            self.choose(&forced);
            let together = self.cut_in_turn(&[open]);
            if self.price(&in_turn) <= self.price(&together) {
                self.choose(&in_turn);
            }
        }
    }

    fn cut_in_turn(&mut self, kinds: &[Hazards]) -> Vec<InsertionPoint> {
        for &kind in kinds {
            let mut chosen = self.chosen();
            chosen.extend(self.cut(kind));
            self.choose(&chosen);
        }
        let mut chosen = self.chosen();
        chosen.sort_by_key(|point| Reverse(self.costs[point.index()]));
        for point in chosen {
            if !(self.points.reaching(point) & self.port).any() {
                self.points.unfence(point, self.port);
            }
        }
        self.chosen()
    }

    /// The cheapest insertion points that together stop these hazards.
    fn cut(&self, kinds: Hazards) -> Vec<InsertionPoint> {
        let points = &*self.points;
        let passing = |point| points.passing(point) & kinds;
        let open: Vec<_> = points.all.keys().filter(|&point| passing(point).any()).collect();
        let arcs = open.iter().map(|&point| {
            let end = |direction, terminal| {
                let is_terminal = (points.seeds(point, direction) & passing(point)).any();
                if is_terminal { terminal } else { 2 + points.source(point, direction).index() }
            };
            let capacity = self.costs[point.index()];
            Arc { from: end(Forward, SOURCE), to: end(Backward, SINK), capacity }
        });
        min_cut(2 + points.node_count(), arcs).into_iter().map(|arc| open[arc]).collect()
    }

    fn chosen(&self) -> Vec<InsertionPoint> {
        let points = self.points.all.iter();
        points.filter(|(_, data)| (data.fenced & self.port).any()).map(|(point, _)| point).collect()
    }

    fn choose(&mut self, chosen: &[InsertionPoint]) {
        let points = &mut self.points.all;
        points.values_mut().for_each(|data| data.fenced = data.fenced & !self.port);
        chosen.iter().for_each(|&point| points[point].fenced = points[point].fenced | self.port);
        self.points.find_hazards();
    }

    fn price(&self, chosen: &[InsertionPoint]) -> (Frequency, usize) {
        (chosen.iter().map(|point| self.costs[point.index()]).sum(), chosen.len())
    }
}
