//! The insertion points where a fence can go, and the hazards that pass through each.
//!
//! An insertion point is the stretch of a block between two events, or an edge. A hazard is a path
//! from a store to a message that must not overtake it, with no fence on the way.

use std::collections::VecDeque;
use std::ops::{BitAnd, BitOr, Not};

use cranelift_codegen::entity::{EntityRef, PrimaryMap, entity_impl};
use cranelift_codegen::ir::{Function, Inst};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashSet;

use super::SyncOptions;
use super::condition::Condition;
use super::event_graph::{Event, EventGraph, FlowEdge};
use super::ownership::{Owners, Ownership};
use crate::analysis::Position;
use crate::ir::MemoryRegion;

/// A set of the kinds of hazard: the columns of the table in raytracing.md 6.2, and images.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Hazards(u8);

impl Hazards {
    pub(super) const NONE: Self = Self(0);
    pub(super) const HAND_ON: Self = Self(1);
    pub(super) const TRACE_SYNC: Self = Self(2);
    pub(super) const RELEASE: Self = Self(4);
    pub(super) const IMAGE: Self = Self(8);
    pub(super) const SHARED: Self = Self(16);
    pub(super) const EACH: [Self; 5] =
        [Self::HAND_ON, Self::TRACE_SYNC, Self::RELEASE, Self::IMAGE, Self::SHARED];
    /// The hazards that a fence on the UGM port ends.
    pub(super) const MEMORY: Self = Self(7);

    pub(super) fn any(self) -> bool {
        self != Self::NONE
    }

    pub(super) fn started_by(event: Event, options: SyncOptions) -> Self {
        use MemoryRegion::*;
        match event {
            Event::Store(AsyncStack | HotZone | SwStack) => Self::HAND_ON | Self::RELEASE,
            Event::Store(SyncStack) => Self::TRACE_SYNC,
            Event::Store(Application | Globals | LocalArguments) => Self::HAND_ON,
            Event::Store(Shared) => Self::SHARED,
            Event::Store(Unknown) => Self::MEMORY,
            Event::ImageStore if options.images_accessed_later => Self::IMAGE,
            Event::ForeignCall => {
                Self::MEMORY | Self::SHARED | Self::started_by(Event::ImageStore, options)
            }
            _ => Self::NONE,
        }
    }

    pub(super) fn completed_by(event: Event) -> Self {
        match event {
            Event::HandOn => Self::HAND_ON | Self::IMAGE,
            Event::TraceSync => Self::TRACE_SYNC,
            Event::Publish => Self::SHARED,
            Event::Release(condition) if condition != !Condition::TRUE => Self::RELEASE,
            _ => Self::NONE,
        }
    }

    pub(super) fn stopped_by(event: Event) -> Self {
        match event {
            Event::Fence => Self::MEMORY,
            Event::ImageFence => Self::IMAGE,
            Event::SharedFence => Self::SHARED,
            _ => Self::NONE,
        }
    }
}

impl BitOr for Hazards {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Hazards {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for Hazards {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

/// An index into [`InsertionPoints::all`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct InsertionPoint(u32);
entity_impl!(InsertionPoint);

/// What lies between insertion points: an event, or the start or the end of a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Node(u32);
entity_impl!(Node);

/// Which way a search goes. It indexes the arrays of two in [`PointData`] and `NodeData`.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    /// With the control flow, from the stores.
    Forward,
    /// Against the control flow, from the messages.
    Backward,
}
use Direction::{Backward, Forward};

/// Where in the function a point is.
#[derive(Clone, Copy)]
pub(super) enum Site {
    Before(Position, Inst),
    Edge(FlowEdge),
}

pub(super) struct PointData {
    pub site: Site,
    /// The hazards that the fences chosen for this point stop.
    pub fenced: Hazards,
    /// The node that a search in each direction comes from.
    source: [Node; 2],
    /// The next point with the same `source`.
    sibling: [PackedOption<InsertionPoint>; 2],
    /// The hazards that can concern the lanes here.
    possible: Hazards,
}

#[derive(Clone, Copy, Default)]
struct NodeData {
    inst: PackedOption<Inst>,
    /// The hazards that this node starts, and those that it completes.
    seeds: [Hazards; 2],
    stops: Hazards,
    /// The hazards that a search in each direction carries on from here.
    carried: [Hazards; 2],
    first_point: [PackedOption<InsertionPoint>; 2],
}

/// All insertion points of a kernel, as the arcs of a graph whose nodes are its events.
pub(super) struct InsertionPoints {
    pub all: PrimaryMap<InsertionPoint, PointData>,
    /// The nodes, in the order of the code.
    nodes: PrimaryMap<Node, NodeData>,
    work: Vec<(Node, Hazards)>,
}

impl InsertionPoints {
    /// The points of each block are consecutive and in order. Call [`Self::find_hazards`] next.
    pub(super) fn new(
        function: &Function,
        graph: &EventGraph,
        ownership: &Ownership,
        options: SyncOptions,
    ) -> Self {
        let order = &graph.order;
        let size = 2 * order.len() + graph.all_events().len();
        let nodes = vec![NodeData::default(); size].into();
        let mut this = Self { all: PrimaryMap::with_capacity(size), nodes, work: Vec::new() };

        let start = |at: Position| Node::new(2 * at.index() + graph.events_before(at));
        for position in order.positions() {
            let mut last = start(position);
            for &(inst, event) in graph.events(position) {
                let seeds = [Hazards::started_by(event, options), Hazards::completed_by(event)];
                let stops = Hazards::stopped_by(event);
                if (seeds[0] | seeds[1] | stops).any() {
                    let node = NodeData { inst: inst.into(), seeds, stops, ..NodeData::default() };
                    last = this.append(last, Site::Before(position, inst), node);
                }
            }
            let site = Site::Before(position, graph.terminator(position));
            let end = this.append(last, site, NodeData::default());
            for edge in graph.edges_from(position) {
                // Lanes without an ID take no part in a later release, even a predicated one.
                let possible = match ownership.on_edge(function, graph, edge) {
                    Owners::None => Hazards::TRACE_SYNC,
                    _ => !Hazards::NONE,
                };
                this.link([end, start(graph.target(edge))], Site::Edge(edge), possible);
            }
        }
        this
    }

    fn append(&mut self, last: Node, site: Site, data: NodeData) -> Node {
        let node = Node::new(last.index() + 1);
        self.nodes[node] = data;
        self.link([last, node], site, !Hazards::NONE);
        node
    }

    fn link(&mut self, source: [Node; 2], site: Site, possible: Hazards) {
        let point = self.all.next_key().into();
        let sibling = [0, 1]
            .map(|way| std::mem::replace(&mut self.nodes[source[way]].first_point[way], point));
        self.all.push(PointData { site, fenced: Hazards::NONE, source, sibling, possible });
    }

    pub(super) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The node before a point for [`Forward`], and the one after it for [`Backward`].
    pub(super) fn source(&self, point: InsertionPoint, direction: Direction) -> Node {
        self.all[point].source[direction as usize]
    }

    /// The hazards that start just before a point, or that are completed just after it.
    pub(super) fn seeds(&self, point: InsertionPoint, direction: Direction) -> Hazards {
        self.nodes[self.source(point, direction)].seeds[direction as usize]
    }

    /// The hazards that an existing fence just before a point stops.
    pub(super) fn stopped_before(&self, point: InsertionPoint) -> Hazards {
        self.nodes[self.source(point, Forward)].stops
    }

    /// Whether no event of the same block follows a point.
    pub(super) fn ends_block(&self, point: InsertionPoint) -> bool {
        self.nodes[self.source(point, Backward)].inst.is_none()
    }

    /// The hazards that would pass through a point if it had no fence.
    pub(super) fn reaching(&self, point: InsertionPoint) -> Hazards {
        self.carried(point, Forward) & self.carried(point, Backward) & self.all[point].possible
    }

    /// The hazards that pass through a point.
    pub(super) fn passing(&self, point: InsertionPoint) -> Hazards {
        self.reaching(point) & !self.all[point].fenced
    }

    /// The hazards that a search brings to a point.
    pub(super) fn carried(&self, point: InsertionPoint, direction: Direction) -> Hazards {
        self.nodes[self.source(point, direction)].carried[direction as usize]
    }

    pub(super) fn find_hazards(&mut self) {
        self.nodes.values_mut().for_each(|node| node.carried = Default::default());
        for direction in [Forward, Backward] {
            let seeds =
                self.nodes.iter().map(|(node, data)| (node, data.seeds[direction as usize]));
            self.work.extend(seeds.filter(|(_, seeds)| seeds.any()));
            self.spread(direction);
        }
    }

    /// Takes a chosen fence away, and keeps the hazards up to date.
    pub(super) fn unfence(&mut self, point: InsertionPoint, fence: Hazards) {
        self.all[point].fenced = self.all[point].fenced & !fence;
        for direction in [Forward, Backward] {
            self.work.push(self.cross(point, direction, self.carried(point, direction)));
            self.spread(direction);
        }
    }

    /// The nearest store or message from which a search brings one of these hazards to a point.
    pub(super) fn witness(
        &self,
        point: InsertionPoint,
        direction: Direction,
        hazards: Hazards,
    ) -> Option<Inst> {
        let way = direction as usize;
        let against = if let Forward = direction { Backward } else { Forward };
        let mut seen = FxHashSet::default();
        let mut queue = VecDeque::from([(self.source(point, direction), hazards)]);
        while let Some((node, hazards)) = queue.pop_front() {
            let data = &self.nodes[node];
            if (data.seeds[way] & hazards).any() {
                return data.inst.expand();
            }
            if (data.carried[way] & hazards).any() && seen.insert(node) {
                queue
                    .extend(self.leaving(node, against).map(|it| self.cross(it, against, hazards)));
            }
        }
        None
    }

    fn leaving(&self, node: Node, direction: Direction) -> impl Iterator<Item = InsertionPoint> {
        let way = direction as usize;
        let first = self.nodes[node].first_point[way].expand();
        std::iter::successors(first, move |&point| self.all[point].sibling[way].expand())
    }

    /// The node beyond a point, and which of these hazards get past both.
    fn cross(
        &self,
        point: InsertionPoint,
        direction: Direction,
        hazards: Hazards,
    ) -> (Node, Hazards) {
        let data = &self.all[point];
        let beyond = data.source[1 - direction as usize];
        (beyond, hazards & data.possible & !(data.fenced | self.nodes[beyond].stops))
    }

    fn spread(&mut self, direction: Direction) {
        let mut work = std::mem::take(&mut self.work);
        while let Some((node, hazards)) = work.pop() {
            let carried = &mut self.nodes[node].carried[direction as usize];
            let new = hazards & !*carried;
            if new.any() {
                *carried = *carried | new;
                work.extend(self.leaving(node, direction).map(|it| self.cross(it, direction, new)));
            }
        }
        self.work = work;
    }
}
