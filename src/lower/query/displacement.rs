//! Finds the queries that can lose the lane's sync stack between two steps of one traversal.
//!
//! One linear pass clears most queries. It takes every path to be possible, so it suspects a query
//! that is initialized under a condition and proceeds under the same one, as naga writes them all.
//! For each suspect, a second pass follows only the paths on which the traversal is under way, and
//! skips the branches that such a path cannot take.
//!
//! In a loop, the same impossible paths would keep such a query's state alive from one turn to the
//! next, and have it saved across each trace. So the second pass also finds where that state is dead.

use std::collections::BTreeSet;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst};
use rustc_hash::{FxHashMap, FxHashSet};

use super::path_facts::PathFacts;
use super::{Query, is_query};
use crate::Intrinsic;
use crate::analysis::{BlockOrder, Position};
use crate::lower::info::{ShaderInfo, passes_payload};

/// How many blocks and branch arguments the second pass may visit in one shader. Each suspect can
/// take a walk over the whole shader, and this keeps the sum below a second. The suspects that are
/// left count as displaced, which is slower but right.
const MOST_VISITS: usize = 1 << 20;

/// A call that matters to a query or to the sync stack.
#[derive(Clone, Copy)]
enum Event {
    Initialize(Query),
    Proceed(Query, Inst),
    Terminate(Query),
    Discard(Query),
    /// Any other operation on a query.
    Access(Query),
    /// A trace or a call, after which the lane is in another thread.
    Suspend,
}

impl Event {
    fn query(self) -> Option<Query> {
        match self {
            Self::Initialize(it)
            | Self::Proceed(it, _)
            | Self::Terminate(it)
            | Self::Discard(it)
            | Self::Access(it) => Some(it),
            Self::Suspend => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Findings {
    pub displaced: FxHashSet<Query>,
    /// The queries that may proceed on a path that has not just initialized them.
    pub guarded: BTreeSet<Query>,
    /// Guarded queries, each with a block in a loop at whose start its state is dead.
    pub dead_at: Vec<(Query, Block)>,
}

/// The control-flow graph, with each block's events in order.
struct Graph<'f> {
    function: &'f Function,
    order: BlockOrder,
    events: SecondaryMap<Position, Vec<Event>>,
}

/// `query_of` gives the query that an operation acts on.
pub(super) fn analyze(
    function: &Function,
    info: &ShaderInfo,
    query_of: impl Fn(Inst) -> Query,
) -> Findings {
    let order = BlockOrder::compute(function);
    let mut events = SecondaryMap::<Position, Vec<Event>>::new();
    for &(call, intrinsic) in &info.calls {
        let event = match intrinsic {
            Intrinsic::QueryInitialize => Event::Initialize(query_of(call)),
            Intrinsic::QueryProceed => Event::Proceed(query_of(call), call),
            Intrinsic::QueryTerminate => Event::Terminate(query_of(call)),
            Intrinsic::QueryDiscard => Event::Discard(query_of(call)),
            _ if is_query(intrinsic) => Event::Access(query_of(call)),
            _ if passes_payload(Some(intrinsic)) => Event::Suspend,
            _ => continue,
        };
        if let Some(position) = function.layout.inst_block(call).and_then(|b| order.position(b)) {
            events[position].push(event);
        }
    }
    let graph = Graph { function, order, events };
    let (mut findings, mut visits) = (Findings::default(), 0);
    let queries = graph.events.values().flatten().filter_map(|event| event.query());
    findings.displaced.extend(queries.filter(|query| query.offset.is_none()));
    findings.guarded.extend(graph.suspects().into_iter().filter(|query| query.offset.is_some()));
    for &query in &findings.guarded {
        if graph.can_happen(query, Hazard::StepAfterDisplacement, &mut visits) {
            findings.displaced.insert(query);
        } else if let Some(start) = graph.dominator_of_uses(query)
            && graph.order.innermost_loop(start).is_some()
            && !graph.can_happen(query, Hazard::UseAfterEntering(start), &mut visits)
        {
            findings.dead_at.push((query, graph.order.block(start)));
        }
    }
    findings
}

/// Whose traversal the sync stack holds, on every path to a point.
#[derive(Clone, Copy, Default, PartialEq)]
enum Holder {
    #[default]
    NotReached,
    Query(Query),
    Unknown,
}

impl Holder {
    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::NotReached, either) | (either, Self::NotReached) => either,
            _ if self == other => self,
            _ => Self::Unknown,
        }
    }
}

/// A loss and a later use, with no new start of the query between them.
#[derive(Clone, Copy, PartialEq)]
enum Hazard {
    /// A traversal that is under way loses the sync stack, and then proceeds.
    StepAfterDisplacement,
    /// The query would lose its state at the start of this block, and is then used in any way.
    UseAfterEntering(Position),
}

/// Whether a path has come past the loss of a [`Hazard`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum State {
    Held,
    Lost,
}

impl Graph<'_> {
    /// The queries that proceed at a point where they do not hold the stack on every path.
    fn suspects(&self) -> BTreeSet<Query> {
        let mut suspects = BTreeSet::new();
        let mut on_entry = SecondaryMap::<Position, Holder>::new();
        on_entry[Position::ENTRY] = Holder::Unknown;
        let mut pending = vec![Position::ENTRY];
        while let Some(position) = pending.pop() {
            let mut holder = on_entry[position];
            for &event in &self.events[position] {
                match event {
                    Event::Initialize(query) => holder = Holder::Query(query),
                    Event::Proceed(query, _) if holder != Holder::Query(query) => {
                        suspects.insert(query);
                        holder = Holder::Query(query);
                    }
                    Event::Suspend => holder = Holder::Unknown,
                    Event::Proceed(..)
                    | Event::Terminate(_)
                    | Event::Discard(_)
                    | Event::Access(_) => {}
                }
            }
            for &successor in self.order.successors(position) {
                let met = on_entry[successor].meet(holder);
                if std::mem::replace(&mut on_entry[successor], met) != met {
                    pending.push(successor);
                }
            }
        }
        suspects
    }

    fn dominator_of_uses(&self, query: Query) -> Option<Position> {
        let is_use = |it: &Event| it.query() == Some(query) && !matches!(it, Event::Discard(_));
        let users = self.events.iter().filter(|(_, all)| all.iter().any(is_use));
        users.map(|(position, _)| position).reduce(|a, b| self.order.common_dominator(a, b))
    }

    /// Follows the paths from each start of `query`. Those that reach a block after the loss keep
    /// their facts apart from those that reach it before.
    fn can_happen(&self, query: Query, hazard: Hazard, visits: &mut usize) -> bool {
        if *visits > MOST_VISITS {
            return true;
        }
        let mut pending = Vec::new();
        for (position, events) in self.events.iter() {
            *visits += 1 + events.len();
            for (index, event) in events.iter().enumerate() {
                if matches!(*event, Event::Initialize(started) if started == query) {
                    pending.push((position, index + 1, State::Held, PathFacts::default()));
                }
            }
        }

        let mut on_entry = FxHashMap::<(Position, State), PathFacts>::default();
        'paths: while let Some((position, first, mut state, mut facts)) = pending.pop() {
            for &event in &self.events[position][first..] {
                let is_own = event.query() == Some(query);
                match (hazard, event) {
                    (_, Event::Initialize(_) | Event::Discard(_)) if is_own => continue 'paths,
                    (Hazard::UseAfterEntering(_), _) if is_own && state == State::Lost => {
                        return true;
                    }
                    (Hazard::UseAfterEntering(_), _) => {}
                    (_, Event::Terminate(_)) if is_own => continue 'paths,
                    (_, Event::Proceed(..)) if is_own && state == State::Lost => return true,
                    // A step that gives false ends the traversal, and later steps send no message.
                    (_, Event::Proceed(_, call)) if is_own => {
                        facts.assume_true(self.function.dfg.first_result(call));
                    }
                    (_, Event::Terminate(_) | Event::Discard(_) | Event::Access(_)) => {}
                    (_, Event::Initialize(_) | Event::Proceed(..) | Event::Suspend) => {
                        state = State::Lost
                    }
                }
            }
            for (block, facts) in facts.successors(self.function, self.order.block(position)) {
                *visits += 1 + self.function.dfg.num_block_params(block);
                let successor = self.order.position(block).expect("a path has led there");
                let state =
                    if hazard == Hazard::UseAfterEntering(successor) { State::Lost } else { state };
                let mut is_new = false;
                let known = on_entry.entry((successor, state)).or_insert_with(|| {
                    is_new = true;
                    facts.clone()
                });
                if known.meet(&facts) || is_new {
                    pending.push((successor, 0, state, known.clone()));
                }
            }
            if *visits > MOST_VISITS {
                return true;
            }
        }
        false
    }
}
