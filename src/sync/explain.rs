//! Says why each fence and release is where it is.
//!
//! The reasons are read off the finished kernel, so compiling pays nothing for them.

use std::fmt;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst};

use super::SyncOptions;
use super::condition::Subject;
use super::event_graph::{Event, EventGraph, FlowEdge};
use super::insertion_points::Direction::{Backward, Forward};
use super::insertion_points::{Hazards, InsertionPoint, InsertionPoints, Site};
use super::ownership::{Owners, Ownership};
use crate::analysis::{Address, Frequencies, MemoryRegions, ONCE, Position};
use crate::ir::{Intrinsic, Intrinsics, Shader};

/// A kernel with notes: the region of each access, and the reason for each fence and release.
///
/// It displays as CLIF with the notes as comments. In a note, `@N` is a source location.
#[derive(Clone, Debug)]
pub struct Explanation {
    shader: Shader,
    notes: SecondaryMap<Inst, String>,
    blocks: Vec<GraphNode>,
}

/// What the graph shows of a block.
#[derive(Clone, Debug)]
struct GraphNode {
    block: Block,
    lines: Vec<String>,
    /// Each with a label.
    successors: Vec<(Block, &'static str)>,
    colour: &'static str,
}

impl Explanation {
    /// For a verified shader.
    pub(crate) fn of(shader: &Shader) -> Self {
        let function = &shader.function;
        let intrinsics = Intrinsics::of(&function.dfg);
        let regions = MemoryRegions::compute(shader, &intrinsics);
        let graph = EventGraph::of(function, &intrinsics, &regions);
        let explainer = Explainer {
            function,
            ownership: Ownership::compute(function, &graph),
            frequencies: super::fences::frequencies(function, &intrinsics, &graph),
            intrinsics,
            regions,
            graph,
        };
        let notes = explainer.notes();
        let blocks = explainer.graph.order.positions().map(|at| explainer.graph_node(at)).collect();
        Self { shader: shader.clone(), notes, blocks }
    }

    /// The control flow, with its stores, fences and messages, in Graphviz's DOT language.
    pub fn graphviz(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            writeln!(f, "digraph {:?} {{", self.shader.name())?;
            writeln!(f, "    node [shape=box, style=filled, fontname=monospace]")?;
            for GraphNode { block, lines, successors, colour } in &self.blocks {
                let label = lines.join("\\l");
                writeln!(f, "    {block} [label=\"{label}\\l\", fillcolor={colour}]")?;
                for (target, label) in successors {
                    writeln!(f, "    {block} -> {target} [label=\"{label}\"]")?;
                }
            }
            writeln!(f, "}}")
        })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shader.write_with_notes(f, &self.notes)
    }
}

struct Explainer<'a> {
    function: &'a Function,
    intrinsics: Intrinsics,
    regions: MemoryRegions,
    graph: EventGraph,
    ownership: Ownership,
    frequencies: Frequencies,
}

impl Explainer<'_> {
    fn notes(&self) -> SecondaryMap<Inst, String> {
        let mut notes = SecondaryMap::new();
        let order = &self.graph.order;
        for position in order.positions() {
            for inst in self.function.layout.block_insts(order.block(position)) {
                if let Some(address) = self.regions.of_access(self.function, inst) {
                    notes[inst] = describe(address);
                }
            }
            for &(inst, event) in self.graph.events(position) {
                if let Event::Release(_) = event {
                    notes[inst] = self.why_release(position, inst);
                }
            }
        }

        let options = SyncOptions::default();
        let mut points = InsertionPoints::new(self.function, &self.graph, &self.ownership, options);
        points.find_hazards();
        for (before, after) in points.all.keys().zip(points.all.keys().skip(1)) {
            if let Site::Before(_, fence) = points.all[before].site
                && points.stopped_before(after).any()
            {
                notes[fence] = (self.why_fence(&points, fence, before, after))
                    .unwrap_or_else(|| "no trace, spawn or release needs this fence".to_owned());
            }
        }
        notes
    }

    fn why_fence(
        &self,
        points: &InsertionPoints,
        fence: Inst,
        before: InsertionPoint,
        after: InsertionPoint,
    ) -> Option<String> {
        let stopped = points.carried(before, Forward)
            & points.stopped_before(after)
            & points.carried(after, Backward);
        let kind = Hazards::EACH.into_iter().find(|&kind| (kind & stopped).any())?;
        let store = points.witness(before, Forward, kind)?;
        let message = points.witness(after, Backward, kind)?;
        let runs = |inst| {
            let block = self.function.layout.inst_block(inst)?;
            Some(self.runs(self.graph.order.position(block)?))
        };
        Some(format!(
            "keeps {} from overtaking {}\n\
             runs per thread: {:.2} here, {:.2} at the store, {:.2} at the message",
            self.cite(message),
            self.cite(store),
            runs(fence)?,
            runs(store)?,
            runs(message)?,
        ))
    }

    /// One line for each way into the block that releases.
    fn why_release(&self, position: Position, release: Inst) -> String {
        let lanes = |edge: FlowEdge| {
            let fate = match self.ownership.on_edge(self.function, &self.graph, edge) {
                Owners::None => "have handed their ID on",
                Owners::All => "still own their ID",
                _ => "may still own their ID",
            };
            let way_in = self.graph.edges_to(edge.from).next();
            if self.leaves_launch(edge) || way_in.is_some_and(|edge| self.leaves_launch(edge)) {
                format!("lanes outside the launch {fate}")
            } else {
                format!("lanes from {} {fate}", self.whereabouts(self.graph.terminator(edge.from)))
            }
        };
        let mut lines = vec![format!("ends the invocation in {}", self.whereabouts(release))];
        lines.extend(self.graph.edges_to(position).map(lanes));
        lines.dedup();
        lines.join("\n")
    }

    fn leaves_launch(&self, edge: FlowEdge) -> bool {
        self.graph.taken_if(self.function, edge).is_some_and(|condition| {
            let Subject::NonZero(value) = condition.subject else { return false };
            let call = self.function.dfg.value_def(value).inst();
            condition.negated
                && call.and_then(|call| self.called(call)) == Some(Intrinsic::InLaunch)
        })
    }

    fn graph_node(&self, position: Position) -> GraphNode {
        let (graph, block) = (&self.graph, self.graph.order.block(position));
        let events = graph.events(position).iter();
        let shown = events.clone().filter(|(_, event)| !matches!(event, Event::Load(_)));
        let mut lines = vec![format!("{block}: runs {:.2}", self.runs(position))];
        lines.extend(shown.map(|&(inst, _)| self.name(inst) + &self.location(inst)));
        let successors = graph.edges_from(position).map(|edge| {
            let label = match self.ownership.on_edge(self.function, graph, edge) {
                Owners::None => "ID gone",
                Owners::Some => "some own an ID",
                _ => "",
            };
            (graph.order.block(graph.target(edge)), label)
        });
        let is_fenced = events.clone().any(|&(_, event)| Hazards::stopped_by(event).any());
        let colour = if is_fenced { "gold" } else { "white" };
        GraphNode { block, lines, successors: successors.collect(), colour }
    }

    fn runs(&self, position: Position) -> f64 {
        self.frequencies.block(position) as f64 / ONCE as f64
    }

    fn called(&self, inst: Inst) -> Option<Intrinsic> {
        self.intrinsics.called_by(&self.function.dfg, inst)
    }

    fn name(&self, inst: Inst) -> String {
        let opcode = self.function.dfg.insts[inst].opcode();
        match (self.called(inst), self.regions.of_access(self.function, inst)) {
            (Some(intrinsic), _) => intrinsic.name().to_owned(),
            (_, Some(address)) => format!("{opcode} to {}", address.region.name()),
            _ => opcode.to_string(),
        }
    }

    fn cite(&self, inst: Inst) -> String {
        format!("{} ({})", self.name(inst), self.whereabouts(inst))
    }

    fn whereabouts(&self, inst: Inst) -> String {
        let block = self.function.layout.inst_block(inst).map(|block| block.to_string());
        block.unwrap_or_default() + &self.location(inst)
    }

    fn location(&self, inst: Inst) -> String {
        let location = self.function.srcloc(inst);
        if location.is_default() { String::new() } else { format!(" @{}", location.bits()) }
    }
}

fn describe(Address { region, offset, alignment, dereferenceable, .. }: Address) -> String {
    let offset = offset.map(|offset| format!("{offset:+}")).unwrap_or_default();
    let size = dereferenceable.map(|bytes| format!(", dereferenceable {bytes}"));
    format!("{}{offset}, align {alignment}{}", region.name(), size.unwrap_or_default())
}
