//! Which lanes own their stack ID at each point.
//!
//! Where owners meet other lanes, the analysis keeps the conditions that tell them apart: a flag in
//! a block parameter, or the test of the branch that parted them. A later test of such a condition
//! parts them again, so `if c { trace } …; release_if(!c)` is understood.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, ValueDef};
use smallvec::{SmallVec, smallvec};

use super::condition::{Condition, Subject};
use super::event_graph::{Event, EventGraph, FlowEdge};
use crate::analysis::Position;

/// Bounds the cost of a function that copies a flag over and over. The newest marks are kept.
/// Halving or doubling it changes the code of no benchmark pipeline.
const MAX_MARKS: usize = 16;

/// The lanes at a point that own their ID.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Owners {
    /// No lane gets here.
    #[default]
    Unreached,
    All,
    None,
    Some,
}

impl Owners {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unreached, owners) | (owners, Self::Unreached) => owners,
            _ if self == other => self,
            _ => Self::Some,
        }
    }
}

#[derive(Clone, Default, PartialEq)]
struct State {
    owners: Owners,
    /// The marks: conditions that are true in the owners and false in the other lanes.
    marks: SmallVec<[Condition; 1]>,
}

impl State {
    fn unmarked(owners: Owners) -> Self {
        Self { owners, marks: SmallVec::new() }
    }

    /// The owners among the lanes in which a condition holds.
    fn owners_where(&self, condition: Condition) -> Owners {
        match self.owners {
            _ if condition == !Condition::TRUE => Owners::Unreached,
            Owners::None if self.marks.contains(&condition) => Owners::Unreached,
            Owners::All if self.marks.contains(&!condition) => Owners::Unreached,
            Owners::Some if self.marks.contains(&condition) => Owners::All,
            Owners::Some if self.marks.contains(&!condition) => Owners::None,
            owners => owners,
        }
    }

    /// Steps over an event, and gives the owners among the lanes that take part in it.
    fn step(&mut self, event: Event) -> Owners {
        let senders = match event {
            Event::HandOn => Condition::TRUE,
            Event::Release(condition) => condition,
            _ => return self.owners,
        };
        let taking_part = self.owners_where(senders);
        if taking_part != Owners::Unreached {
            *self = match (self.owners, self.owners_where(!senders)) {
                (_, Owners::Unreached | Owners::None) => Self::unmarked(Owners::None),
                (Owners::All, _) => Self { owners: Owners::Some, marks: smallvec![!senders] },
                _ => Self::unmarked(Owners::Some),
            };
        }
        taking_part
    }
}

pub(super) struct Ownership {
    at_entry: SecondaryMap<Position, State>,
    at_exit: SecondaryMap<Position, State>,
}

impl Ownership {
    pub(super) fn compute(function: &Function, graph: &EventGraph) -> Self {
        // Most kernels never mix owners with other lanes, and so have no use for marks.
        let plain = Self::solve(graph, |known, to| {
            let sources = graph.order.predecessors(to).iter();
            State::unmarked(
                sources.map(|&from| known.at_exit(from)).fold(Owners::Unreached, Owners::join),
            )
        });
        let is_predicated = |&(_, event): &(Inst, Event)| matches!(event, Event::Release(it) if it.subject != Subject::True);
        if graph.order.positions().all(|position| plain.at_entry(position) != Owners::Some)
            && !graph.all_events().iter().any(is_predicated)
        {
            return plain;
        }
        Self::solve(graph, |known, block| {
            let edges = graph.edges_to(block).map(|edge| {
                (edge, known.on_edge(function, graph, edge), &known.at_exit[edge.from].marks[..])
            });
            let edges = edges.filter(|&(_, owners, _)| owners != Owners::Unreached).collect();
            let fork = graph.order.dominator(block);
            let parting = graph.taken_if(function, FlowEdge { from: fork, index: 0 });
            Join { function, graph, block, edges, parting }.state()
        })
    }

    fn solve(graph: &EventGraph, arriving: impl Fn(&Self, Position) -> State) -> Self {
        let order = &graph.order;
        let blocks = || SecondaryMap::with_capacity(order.len());
        let mut this = Self { at_entry: blocks(), at_exit: blocks() };
        loop {
            let mut changed = false;
            for position in order.positions() {
                let mut state = match position {
                    Position::ENTRY => State::unmarked(Owners::All),
                    _ => arriving(&this, position),
                };
                // Knowledge is only ever lost, so the rounds come to an end.
                let known = &this.at_entry[position];
                if known.owners != Owners::Unreached {
                    state.owners = state.owners.join(known.owners);
                    state.marks.retain(|mark| known.marks.contains(mark));
                }
                if state != *known {
                    this.at_entry[position] = state.clone();
                    graph.events(position).iter().for_each(|&(_, event)| _ = state.step(event));
                    this.at_exit[position] = state;
                    changed = true;
                }
            }
            if !changed || order.loops().is_empty() {
                return this;
            }
        }
    }

    pub(super) fn at_entry(&self, position: Position) -> Owners {
        self.at_entry[position].owners
    }

    pub(super) fn at_exit(&self, position: Position) -> Owners {
        self.at_exit[position].owners
    }

    pub(super) fn on_edge(
        &self,
        function: &Function,
        graph: &EventGraph,
        edge: FlowEdge,
    ) -> Owners {
        let state = &self.at_exit[edge.from];
        let taken_if = (state.owners == Owners::Some).then(|| graph.taken_if(function, edge));
        let narrowed = taken_if.flatten().map(|condition| state.owners_where(condition));
        narrowed.filter(|&owners| owners != Owners::Unreached).unwrap_or(state.owners)
    }

    /// Each event of a block, with the owners among the lanes that take part in it.
    pub(super) fn at_events<'a>(
        &self,
        graph: &'a EventGraph,
        position: Position,
    ) -> impl Iterator<Item = (Inst, Event, Owners)> + use<'a> {
        let mut state = self.at_entry[position].clone();
        graph.events(position).iter().map(move |&(inst, event)| (inst, event, state.step(event)))
    }
}

/// The start of a block, where the states of its incoming edges are joined.
struct Join<'a> {
    function: &'a Function,
    graph: &'a EventGraph,
    block: Position,
    /// The incoming edges, each with its owners and its marks.
    edges: SmallVec<[(FlowEdge, Owners, &'a [Condition]); 4]>,
    /// The condition that sends a lane along the first edge of the block's dominator.
    parting: Option<Condition>,
}

impl Join<'_> {
    fn state(&self) -> State {
        let (dfg, order) = (&self.function.dfg, &self.graph.order);
        let owners = self.edges.iter().map(|edge| edge.1).fold(Owners::Unreached, Owners::join);
        let parameters = dfg.block_params(order.block(self.block)).iter().rev();
        let flags = parameters.filter(|&&parameter| dfg.value_type(parameter).is_int());
        let parting = self.parting.filter(|_| owners == Owners::Some);
        let inherited = self.edges.iter().map(|edge| edge.2).find(|marks| !marks.is_empty());
        let candidates = (flags.map(|&flag| Condition::of(dfg, flag)).chain(parting))
            .flat_map(|condition| [condition, !condition])
            .chain(inherited.unwrap_or_default().iter().copied());
        State { owners, marks: candidates.filter(|&it| self.is_mark(it)).take(MAX_MARKS).collect() }
    }

    fn is_mark(&self, condition: Condition) -> bool {
        self.edges.iter().all(|&(edge, owners, marks)| {
            let condition = self.before(edge, condition);
            marks.contains(&condition)
                || owners != Owners::Some
                    && self.holds(edge, condition.negated_if(owners == Owners::None))
        })
    }

    /// A condition of this block, in terms of the arguments that an edge passes.
    fn before(&self, edge: FlowEdge, condition: Condition) -> Condition {
        let dfg = &self.function.dfg;
        if let Subject::NonZero(value) = condition.subject
            && let ValueDef::Param(block, index) = dfg.value_def(value)
            && block == self.graph.order.block(self.block)
            && let Some(argument) = self.graph.in_function(edge).argument(dfg, index)
        {
            return Condition::of(dfg, argument).negated_if(condition.negated);
        }
        condition
    }

    /// Whether a condition is a constant, or follows from the way that the dominator's branch went.
    fn holds(&self, edge: FlowEdge, condition: Condition) -> bool {
        let (graph, order) = (self.graph, &self.graph.order);
        let implied = self.parting.filter(|parting| parting.subject == condition.subject);
        condition == Condition::TRUE
            || implied.is_some_and(|parting| {
                let index = usize::from(parting != condition);
                let arm = FlowEdge { from: order.dominator(self.block), index };
                let start = graph.target(arm);
                arm == edge
                    || order.predecessors(start).len() == 1
                        && order.common_dominator(start, edge.from) == start
            })
    }
}
