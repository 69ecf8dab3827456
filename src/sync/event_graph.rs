//! The event graph: a kernel reduced to its control flow, memory accesses, fences and messages.

use std::cell::OnceCell;

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode};

use super::condition::Condition;
use crate::analysis::{BlockOrder, MemoryRegions, Position};
use crate::ir::{Class, Edge, Intrinsic, Intrinsics, MemoryRegion};

/// What an instruction means for stack IDs and fences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Event {
    Load(MemoryRegion),
    /// A store or an atomic update.
    Store(MemoryRegion),
    ImageStore,
    /// A call that another code generator lowers, which may store anywhere.
    ForeignCall,
    Fence,
    ImageFence,
    SharedFence,
    /// A workgroup barrier, or the end of a thread that has shared memory.
    Publish,
    TraceSync,
    /// An asynchronous trace or a spawn.
    HandOn,
    Release(Condition),
}

impl Event {
    /// The region of an access that may touch what belongs to the stack ID.
    pub(super) fn stack_access(self) -> Option<MemoryRegion> {
        use MemoryRegion::{AsyncStack, HotZone, SwStack, Unknown};
        let region = match self {
            Self::Load(region) | Self::Store(region) => region,
            Self::ForeignCall => Unknown,
            _ => return None,
        };
        matches!(region, AsyncStack | HotZone | SwStack | Unknown).then_some(region)
    }

    fn of(
        function: &Function,
        intrinsics: &Intrinsics,
        regions: &MemoryRegions,
        inst: Inst,
    ) -> Option<Self> {
        let dfg = &function.dfg;
        let region = || regions.region_of_access(function, inst);
        match dfg.insts[inst].opcode() {
            Opcode::Call if let Some(called) = intrinsics.called_by(dfg, inst) => {
                Some(match called {
                    _ if called.class() == Class::ImageWrite => Self::ImageStore,
                    // Only the stand-alone stages meet these three, which all live in the stacks.
                    _ if called.class() == Class::Query => Self::Store(MemoryRegion::Unknown),
                    _ if called.class() == Class::Builtin => Self::Load(MemoryRegion::Unknown),
                    Intrinsic::LaunchId => Self::Load(MemoryRegion::Unknown),
                    Intrinsic::Fence => Self::Fence,
                    Intrinsic::ImageFence | Intrinsic::DeviceImageFence => Self::ImageFence,
                    Intrinsic::SharedFence => Self::SharedFence,
                    Intrinsic::WorkgroupBarrier => Self::Publish,
                    Intrinsic::TraceSync => Self::TraceSync,
                    Intrinsic::TraceAsync | Intrinsic::BtdSpawn => Self::HandOn,
                    Intrinsic::StackIdRelease => Self::Release(Condition::TRUE),
                    Intrinsic::StackIdReleaseIf => {
                        Self::Release(Condition::of(dfg, dfg.inst_args(inst)[0]))
                    }
                    _ => return None,
                })
            }
            Opcode::Call | Opcode::CallIndirect => Some(Self::ForeignCall),
            Opcode::Fence => Some(Self::Fence),
            Opcode::Return => intrinsics.declares(Intrinsic::SharedPtr).then_some(Self::Publish),
            opcode if opcode.can_store() => region().map(Self::Store),
            opcode if opcode.can_load() => {
                region().map(Self::Load).filter(|load| load.stack_access().is_some())
            }
            _ => None,
        }
    }
}

/// The `index`th target of a block's terminator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FlowEdge {
    pub from: Position,
    pub index: usize,
}

/// The blocks of a kernel, each with its events in order.
pub(super) struct EventGraph {
    pub order: BlockOrder,
    events: Vec<(Inst, Event)>,
    /// For each block, its terminator and the end of its events.
    ends: Vec<(Inst, usize)>,
    edges_by_target: OnceCell<Vec<FlowEdge>>,
}

impl EventGraph {
    pub(super) fn of(
        function: &Function,
        intrinsics: &Intrinsics,
        regions: &MemoryRegions,
    ) -> Self {
        Self::scan(function, intrinsics, regions, BlockOrder::compute(function))
    }

    pub(super) fn scan(
        function: &Function,
        intrinsics: &Intrinsics,
        regions: &MemoryRegions,
        order: BlockOrder,
    ) -> Self {
        let (mut events, mut ends) = (Vec::with_capacity(32), Vec::with_capacity(order.len()));
        for block in order.blocks() {
            let event = |inst| Some((inst, Event::of(function, intrinsics, regions, inst)?));
            events.extend(function.layout.block_insts(block).filter_map(event));
            let terminator = function.layout.last_inst(block).expect("no verified block is empty");
            ends.push((terminator, events.len()));
        }
        Self { order, events, ends, edges_by_target: OnceCell::new() }
    }

    pub(super) fn all_events(&self) -> &[(Inst, Event)] {
        &self.events
    }

    pub(super) fn events(&self, position: Position) -> &[(Inst, Event)] {
        &self.events[self.events_before(position)..self.ends[position.index()].1]
    }

    /// How many events the earlier blocks have.
    pub(super) fn events_before(&self, position: Position) -> usize {
        position.index().checked_sub(1).map_or(0, |before| self.ends[before].1)
    }

    pub(super) fn terminator(&self, position: Position) -> Inst {
        self.ends[position.index()].0
    }

    /// The blocks that end the lane.
    pub(super) fn exits(&self) -> impl DoubleEndedIterator<Item = Position> {
        self.order.positions().filter(|&position| self.order.successors(position).is_empty())
    }

    pub(super) fn edges_from(&self, from: Position) -> impl Iterator<Item = FlowEdge> + use<> {
        (0..self.order.successors(from).len()).map(move |index| FlowEdge { from, index })
    }

    pub(super) fn edges_to(&self, to: Position) -> impl Iterator<Item = FlowEdge> {
        let edges = self.edges_by_target.get_or_init(|| {
            let mut edges: Vec<_> =
                self.order.positions().flat_map(|from| self.edges_from(from)).collect();
            edges.sort_by_key(|&edge| self.target(edge));
            edges
        });
        let first = edges.partition_point(|&edge| self.target(edge) < to);
        edges[first..][..self.order.predecessors(to).len()].iter().copied()
    }

    pub(super) fn target(&self, edge: FlowEdge) -> Position {
        self.order.successors(edge.from)[edge.index]
    }

    /// The same edge, in the form that can read and edit the function.
    pub(super) fn in_function(&self, edge: FlowEdge) -> Edge {
        Edge { branch: self.terminator(edge.from), index: edge.index as u32 }
    }

    /// The condition that holds in the lanes that take an edge of a two-way branch.
    pub(super) fn taken_if(&self, function: &Function, edge: FlowEdge) -> Option<Condition> {
        match function.dfg.insts[self.terminator(edge.from)] {
            InstructionData::Brif { arg, .. } => {
                Some(Condition::of(&function.dfg, arg).negated_if(edge.index == 1))
            }
            _ => None,
        }
    }
}
