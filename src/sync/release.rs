//! Makes each lane that ends as an owner release its stack ID.

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Inst, InstBuilder, Opcode, Value};

use super::edit::Editor;
use super::event_graph::{Event, EventGraph};
use super::ownership::{Owners, Ownership};
use crate::Target;
use crate::analysis::{BlockOrder, MemoryRegions, Position};
use crate::ir::{Intrinsic, MemoryRegion};

/// Inserts the releases of a validated kernel, and turns its traps into returns. True if the
/// event graph has changed.
pub(super) fn insert(
    editor: &mut Editor<'_>,
    target: Target,
    regions: &MemoryRegions,
    graph: &EventGraph,
    ownership: &Ownership,
) -> bool {
    end_traps(editor, &graph.order);
    let releases_once = target.description().releases_once;
    let complete = graph.exits().all(|exit| ownership.at_exit(exit) == Owners::None);
    if complete && (!releases_once || has_only_a_final_release(editor, graph)) {
        return false;
    }
    match shared_tail(graph, ownership).filter(|_| !releases_once) {
        Some(tail) => release_by_path(editor, graph, ownership, &tail),
        None => {
            if releases(graph).next().is_some() {
                remove_releases(editor, regions, graph, ownership);
                let graph = EventGraph::of(editor.function(), &editor.intrinsics, regions);
                release_by_flag(editor, &graph, &Ownership::compute(editor.function(), &graph));
            } else {
                release_by_flag(editor, graph, ownership);
            }
        }
    }
    true
}

/// Turns each trap into a return.
pub(super) fn end_traps(editor: &mut Editor<'_>, order: &BlockOrder) {
    let function = &mut editor.shader.function;
    for block in order.blocks() {
        let last = function.layout.last_inst(block);
        if let Some(trap) = last.filter(|&it| function.dfg.insts[it].opcode() == Opcode::Trap) {
            function.replace(trap).return_(&[]);
        }
    }
}

fn releases(graph: &EventGraph) -> impl Iterator<Item = Inst> {
    let events = graph.all_events().iter();
    events.filter(|(_, event)| matches!(event, Event::Release(_))).map(|&(inst, _)| inst)
}

/// Whether there is no release, or a predicated one just before the only return.
fn has_only_a_final_release(editor: &Editor<'_>, graph: &EventGraph) -> bool {
    let function = editor.function();
    releases(graph).all(|release| {
        let next = function.layout.next_inst(release);
        editor.intrinsics.called_by(&function.dfg, release) == Some(Intrinsic::StackIdReleaseIf)
            && graph.exits().map(|exit| graph.terminator(exit)).eq(next)
    })
}

/// The blocks from where owners meet other lanes onwards, if no lane can need its ID in them.
fn shared_tail(graph: &EventGraph, ownership: &Ownership) -> Option<EntitySet<Position>> {
    let order = &graph.order;
    let mut tail = EntitySet::new();
    let mut work: Vec<_> =
        order.positions().filter(|&at| ownership.at_exit(at) == Owners::Some).collect();
    let needs_id = |&(_, event): &(Inst, Event)| {
        matches!(event, Event::HandOn | Event::Release(_)) || event.stack_access().is_some()
    };
    while let Some(position) = work.pop() {
        if tail.insert(position) {
            if graph.events(position).iter().any(needs_id) {
                return None;
            }
            work.extend(order.successors(position));
        }
    }
    Some(tail)
}

/// Releases on the owners' edges into the shared tail, and in one block for all their own exits.
fn release_by_path(
    editor: &mut Editor<'_>,
    graph: &EventGraph,
    ownership: &Ownership,
    tail: &EntitySet<Position>,
) {
    let order = &graph.order;
    let owned = |&at: &Position| !tail.contains(at) && ownership.at_exit(at) == Owners::All;
    let edges = order.positions().filter(owned).flat_map(|from| graph.edges_from(from));
    for edge in edges.filter(|&edge| tail.contains(graph.target(edge))) {
        editor.call_on_edge(graph.in_function(edge), Intrinsic::StackIdRelease);
    }
    let exits: Vec<_> = graph.exits().filter(owned).map(|exit| (exit, None)).collect();
    if let Some((end, _)) = merge_exits(editor, graph, &exits) {
        editor.call_before(end, Intrinsic::StackIdRelease, &[]);
    }
}

/// Deletes the input's releases, which leaves their lanes as owners until the end.
fn remove_releases(
    editor: &mut Editor<'_>,
    regions: &MemoryRegions,
    graph: &EventGraph,
    ownership: &Ownership,
) {
    // A store after a release is not to that ID's stacks. Saying so spares the later release a fence.
    let only_application_remains = !regions.stack_address_escapes()
        && graph.all_events().iter().all(|&(_, event)| event != Event::TraceSync);
    let function = &mut editor.shader.function;
    for position in graph.order.positions() {
        for (inst, event, owners) in ownership.at_events(graph, position) {
            match (event, owners) {
                (Event::Release(_), _) => function.layout.remove_inst(inst),
                (Event::Store(MemoryRegion::Unknown), Owners::None) if only_application_remains => {
                    MemoryRegion::Application.redeclare(&mut function.dfg, inst);
                }
                _ => {}
            }
        }
    }
}

/// Sends one predicated release from a single exit, in a kernel that has no other release.
fn release_by_flag(editor: &mut Editor<'_>, graph: &EventGraph, ownership: &Ownership) {
    if graph.exits().all(|exit| ownership.at_exit(exit) == Owners::None) {
        return;
    }
    let flags = Flags::thread(editor, graph, ownership);
    let all_own = graph.exits().all(|exit| ownership.at_exit(exit) == Owners::All);
    let exits: Vec<_> = (graph.exits())
        .map(|exit| {
            let flag = || flags.at_end(editor, graph, exit, ownership.at_exit(exit));
            (exit, (!all_own).then(flag))
        })
        .collect();
    if let Some((end, flag)) = merge_exits(editor, graph, &exits) {
        let flag = flag.unwrap_or_else(|| editor.before(end).ins().iconst(I8, 1));
        editor.call_before(end, Intrinsic::StackIdReleaseIf, &[flag]);
    }
}

/// Leads these exits, with their flags if they have any, to one return. Gives the return and its
/// flag.
fn merge_exits(
    editor: &mut Editor<'_>,
    graph: &EventGraph,
    exits: &[(Position, Option<Value>)],
) -> Option<(Inst, Option<Value>)> {
    let &(last, last_flag) = exits.last()?;
    let (mut block, mut end) = (graph.order.block(last), graph.terminator(last));
    if exits.len() == 1 {
        return Some((end, last_flag));
    }
    let function = editor.function();
    let can_be_shared = function.layout.block_contains_exactly_one_inst(block)
        && function.dfg.num_block_params(block) == 0
        && !function.layout.is_cold(block);
    if last_flag.is_some() || !can_be_shared {
        (block, end) = editor.append_exit(end);
    }
    let function = &mut editor.shader.function;
    for &(exit, flag) in exits.iter().filter(|&&(exit, _)| graph.terminator(exit) != end) {
        function.replace(graph.terminator(exit)).jump(block, flag.map(Into::into).as_slice());
    }
    Some((end, last_flag.map(|_| function.dfg.append_block_param(block, I8))))
}

/// For each block that holds both owners and other lanes, a value that is 1 in the owners.
struct Flags(SecondaryMap<Position, Option<Value>>);

impl Flags {
    fn thread(editor: &mut Editor<'_>, graph: &EventGraph, ownership: &Ownership) -> Self {
        let order = &graph.order;
        let mut flags = Self(SecondaryMap::new());
        let mut passed = Vec::new();
        for position in order.positions().filter(|&at| ownership.at_entry(at) == Owners::Some) {
            let edges: Vec<_> = (graph.edges_to(position))
                .map(|edge| (edge, ownership.on_edge(editor.function(), graph, edge)))
                .collect();
            let inherited = flags.0[order.dominator(position)].filter(|&flag| {
                edges.iter().all(|&(edge, owners)| {
                    owners == Owners::Some && flags.0[edge.from] == Some(flag)
                })
            });
            flags.0[position] = inherited.or_else(|| {
                passed.extend(edges);
                Some(editor.shader.function.dfg.append_block_param(order.block(position), I8))
            });
        }
        for (edge, owners) in passed {
            let flag = flags.at_end(editor, graph, edge.from, owners);
            graph.in_function(edge).append_argument(&mut editor.shader.function.dfg, flag);
        }
        flags
    }

    fn at_end(
        &self,
        editor: &mut Editor<'_>,
        graph: &EventGraph,
        position: Position,
        owners: Owners,
    ) -> Value {
        self.0[position].filter(|_| owners == Owners::Some).unwrap_or_else(|| {
            let owns = i64::from(owners == Owners::All);
            editor.before(graph.terminator(position)).ins().iconst(I8, owns)
        })
    }
}
