//! Refuses kernels that misuse their stack ID, and names a path on which they do.

use std::collections::VecDeque;

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode};

use super::condition::Condition;
use super::event_graph::{Event, EventGraph};
use super::ownership::{Owners, Ownership};
use crate::analysis::Position;
use crate::ir::{MemoryRegion, Stage};
use crate::{Error, ErrorKind, Result};

/// A long path is shown as this many blocks from each end, so that the message stays readable.
const PATH_ENDS: usize = 8;

/// `input_blocks` is how many blocks the input had. Paths leave out those added since.
pub(super) fn validate(
    function: &Function,
    stage: Stage,
    graph: &EventGraph,
    ownership: &Ownership,
    input_blocks: usize,
) -> Result<()> {
    let paths = Paths { function, graph, ownership, input_blocks };
    for position in graph.order.positions() {
        for (inst, event, owners) in ownership.at_events(graph, position) {
            if matches!(owners, Owners::None | Owners::Some)
                && let Some(fault) = fault_without_id(event)
            {
                return Err(paths.used_after_giving(position, inst, &fault));
            }
        }
        let returns = function.dfg.insts[graph.terminator(position)].opcode() == Opcode::Return;
        let must_hand_on = stage.has_stack_ids() && !stage.is_raygen();
        if returns && must_hand_on && ownership.at_exit(position) != Owners::None {
            return Err(paths.leaked(position, stage));
        }
    }
    Ok(())
}

/// What is wrong with an event that lanes without an ID reach.
fn fault_without_id(event: Event) -> Option<String> {
    match event {
        Event::Release(_) | Event::HandOn => Some("the stack ID is handed on twice".to_owned()),
        _ => event.stack_access().filter(|&region| region != MemoryRegion::Unknown).map(|region| {
            format!("`{}` is accessed after the stack ID has been handed on", region.name())
        }),
    }
}

fn gives_id(event: Event) -> bool {
    event == Event::HandOn || matches!(event, Event::Release(it) if it != !Condition::TRUE)
}

struct Paths<'a> {
    function: &'a Function,
    graph: &'a EventGraph,
    ownership: &'a Ownership,
    input_blocks: usize,
}

impl Paths<'_> {
    fn used_after_giving(&self, position: Position, inst: Inst, fault: &str) -> Error {
        let giver = |at, before: Option<Inst>| {
            let events = self.graph.events(at).iter().take_while(|it| Some(it.0) != before);
            events.filter(|&&(_, event)| gives_id(event)).map(|&(inst, _)| inst).last()
        };
        let mut path = vec![position];
        let mut first = giver(position, Some(inst));
        if first.is_none() {
            self.extend_back(&mut path, Owners::All, |at| giver(at, None).is_some());
            first = path.last().and_then(|&at| giver(at, None));
        }
        self.extend_to_entry(&mut path);

        let callee = first.and_then(|first| self.callee_name(first)).unwrap_or_default();
        let help = format!(
            "after {callee} the ID and its stacks belong to another thread; \
             each lane sends exactly one asynchronous trace, spawn or release"
        );
        self.error(fault, &path).with_help(help).at(self.function, inst)
    }

    fn leaked(&self, position: Position, stage: Stage) -> Error {
        let mut path = vec![position];
        self.extend_to_entry(&mut path);
        self.error(&format!("the {stage} shader ends while it still owns its stack ID"), &path)
            .with_help("end every path with `%xe_btd_spawn` or `%xe_trace_async`")
            .at(self.function, self.graph.terminator(position))
    }

    fn callee_name(&self, call: Inst) -> Option<String> {
        let dfg = &self.function.dfg;
        let InstructionData::Call { func_ref, .. } = dfg.insts[call] else {
            return None;
        };
        Some(format!("`{}`", dfg.ext_funcs[func_ref].name.display(None)))
    }

    fn extend_to_entry(&self, path: &mut Vec<Position>) {
        if path.last() != Some(&Position::ENTRY) {
            self.extend_back(path, Owners::None, |at| at == Position::ENTRY);
        }
    }

    /// Continues a reversed path to the nearest `goal`, over edges whose owners are not `avoided`.
    fn extend_back(
        &self,
        path: &mut Vec<Position>,
        avoided: Owners,
        goal: impl Fn(Position) -> bool,
    ) {
        let Some(&start) = path.last() else { return };
        let mut leads_to = SecondaryMap::<Position, Option<Position>>::new();
        let mut queue = VecDeque::from([start]);
        while let Some(to) = queue.pop_front() {
            for edge in self.graph.edges_to(to) {
                let owners = self.ownership.on_edge(self.function, self.graph, edge);
                if owners == avoided || leads_to[edge.from].is_some() {
                    continue;
                }
                leads_to[edge.from] = Some(to);
                if goal(edge.from) {
                    let next = |&at: &Position| leads_to[at].filter(|&next| next != start);
                    let found: Vec<_> = std::iter::successors(Some(edge.from), next).collect();
                    return path.extend(found.iter().rev());
                }
                queue.push_back(edge.from);
            }
        }
    }

    fn error(&self, fault: &str, reversed: &[Position]) -> Error {
        let blocks = reversed.iter().rev().map(|&position| self.graph.order.block(position));
        let mut names: Vec<_> = (blocks.filter(|block| block.index() < self.input_blocks))
            .map(|block| block.to_string())
            .collect();
        if names.len() > 2 * PATH_ENDS + 1 {
            names.splice(PATH_ENDS..names.len() - PATH_ENDS, ["...".to_owned()]);
        }
        Error::new(ErrorKind::Protocol, format!("{fault}, on the path {}", names.join(" -> ")))
    }
}
