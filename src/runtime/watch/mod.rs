//! Watches a launch on a device that shows what its threads do, and makes a [`Report`] of it.

mod chain;
mod fault;
mod grid;
mod names;
mod profiler;
mod tracer;

use rustc_hash::FxHashMap;

pub(super) use self::grid::Grid;
pub(super) use self::profiler::MOST_PROFILED;
pub(super) use self::tracer::OwnMemory;

use self::chain::Chain;
use self::names::Names;
use self::profiler::Profiler;
use self::tracer::Tracer;
use super::table::PlacedTable;
use super::{Error, Failure, Launch, Report};
use crate::debug::{Diagnostic, Located, Place, Prints, Role};
use crate::device::{Counts, Device, Event, Fault, Invocation, Observer, Progress};
use crate::{CompiledPipeline, Stage};

pub(super) struct Watcher<'a> {
    launch: &'a Launch<'a>,
    compiled: &'a CompiledPipeline,
    tables: &'a [PlacedTable; 4],
    grid: Grid,
    own_memory: OwnMemory,
    progress: &'a mut dyn FnMut(Progress),
    /// Of the invocations that hold a stack ID, and have traced or called.
    chains: FxHashMap<Invocation, Chain<'a>>,
    tracer: Option<(Invocation, Tracer<'a>)>,
    profiler: Option<Profiler>,
}

impl<'a> Watcher<'a> {
    pub fn new(
        launch: &'a Launch<'a>,
        tables: &'a [PlacedTable; 4],
        (grid, own_memory): (Grid, OwnMemory),
        progress: &'a mut dyn FnMut(Progress),
    ) -> Self {
        let compiled = launch.program.compiled();
        let tracer = launch.traced.map(|id| {
            let mut tracer = Tracer::new(id, Names::of(launch, tables));
            let entry = compiled.groups[launch.group.index()].entries[0];
            if let Some(shader) = entry.and_then(|it| compiled.shader_entered_at(it.0)) {
                tracer.enter(0, Place { shader: shader.clone(), line: None }, None);
            }
            (grid.invocation(id), tracer)
        });
        let (profiler, chains) =
            (launch.profiles.then(|| Profiler::new(&grid)), FxHashMap::default());
        Self { launch, compiled, tables, grid, own_memory, progress, chains, tracer, profiler }
    }

    pub fn finish(
        self,
        outcome: Result<Counts, Error>,
        prints: Prints,
        device: &dyn Device,
    ) -> Report {
        let outcome = outcome.map_err(|error| {
            let diagnostic = match &error {
                Error::Device(fault) | Error::PastTable { fault, .. } => {
                    self.diagnose(&error, fault, device)
                }
                Error::Refused(error) => Diagnostic::from(error),
            };
            Box::new(Failure { error, diagnostic })
        });
        let trace = self.tracer.map(|(_, tracer)| tracer.finish());
        Report { outcome, prints, trace, profile: self.profiler.map(|it| it.finish(self.compiled)) }
    }

    fn offset(&self, instruction: u32) -> u32 {
        instruction.wrapping_sub(self.launch.program.code_offset)
    }

    /// Keeps the invocation's chain of calls up to date.
    fn follow(
        &mut self,
        at: Option<Located<'a>>,
        invocation: Invocation,
        event: Event,
        dword_at: &dyn Fn(u64) -> Option<u32>,
    ) -> Result<(), Fault> {
        let (stack, callee) = match (event, at.map(|it| it.tag.role())) {
            (Event::Access { .. }, Some(Role::Suspend)) => {
                self.chains.entry(invocation).or_default().prepared = at;
                return Ok(());
            }
            (Event::Access { address, .. }, Some(Role::Frame)) => {
                let chain =
                    self.chains.get_mut(&invocation).zip(self.own_memory.in_sw_stack(address));
                chain.into_iter().for_each(|(chain, offset)| chain.touch_frame(offset));
                return Ok(());
            }
            (Event::Release, _) => {
                self.chains.remove(&invocation);
                return Ok(());
            }
            (Event::Trace { stack }, _) => (stack, None),
            (Event::Spawn { stack, entry, .. }, _) => {
                (stack, self.compiled.shader_entered_at(self.offset(entry)))
            }
            _ => return Ok(()),
        };
        let Some(chain) = self.chains.get_mut(&invocation) else { return Ok(()) };
        let (stacks, interface) = (self.own_memory.sw_stacks, &self.compiled.interface);
        let start = stacks.address + u64::from(stack) * u64::from(stacks.stride);
        let in_stack = |offset: u32| dword_at(start + u64::from(offset));
        let is_trace = matches!(event, Event::Trace { .. });
        if is_trace || callee.is_some_and(|it| it.stage == Stage::Callable) {
            if let Some((_, tracer)) = self.tracer.as_mut().filter(|it| it.0 == invocation)
                && let Some(Located { map, .. }) = chain.prepared
                && let link = if is_trace { map.traces.link } else { map.calls.link }
                && let Some((bytes, offset)) =
                    map.payload_bytes.zip(in_stack(link.saturating_add(4)))
            {
                tracer.add_payload(offset, bytes);
            }
            let most =
                if is_trace { interface.max_recursion_depth } else { interface.max_callable_depth };
            chain.push(is_trace, most, in_stack)?;
        }
        if let Event::Spawn { local_arguments, .. } = event {
            chain.spawn(callee, local_arguments);
        }
        Ok(())
    }

    fn trace(&mut self, at: Option<Located<'a>>, invocation: Invocation, event: Event) {
        let entered = match event {
            Event::Spawn { entry, .. } => self.compiled.shader_entered_at(self.offset(entry)),
            _ => None,
        };
        let Some((_, tracer)) = self.tracer.as_mut().filter(|it| it.0 == invocation) else {
            return;
        };
        let empty = Chain::default();
        let chain = self.chains.get(&invocation).unwrap_or(&empty);
        if let (Some(shader), Event::Spawn { local_arguments, .. }) = (entered, event) {
            if let Some(call) = chain.calls.last().filter(|it| !it.is_trace)
                && let Some(place) = call.site.place()
            {
                tracer.add(chain.calls.len() - 1, place, "call".to_owned());
            }
            let place = Place { shader: shader.clone(), line: None };
            return tracer.enter(chain.calls.len(), place, local_arguments);
        }
        // A trace's message is shared by its kernel, or is sent by the shader that saw a candidate.
        let (at, depth) = match (event, chain.calls.split_last()) {
            (Event::Traversal { is_query: false, .. }, Some((call, outer))) => {
                (Some(call.site), outer.len())
            }
            _ => (at, at.and_then(Located::shader).map_or(0, |it| chain.leading_to(it).len())),
        };
        at.into_iter().for_each(|at| tracer.event(depth, at, event, &self.own_memory));
    }
}

impl Observer for Watcher<'_> {
    fn progress(&mut self, progress: Progress) {
        (self.progress)(progress);
    }

    fn followed(&self) -> Option<Invocation> {
        self.tracer.as_ref().map(|it| it.0)
    }

    fn counts_instructions(&self) -> bool {
        self.profiler.is_some()
    }

    fn executed(&mut self, instruction: u32, is_send: bool, active_lanes: u32) {
        let offset = self.offset(instruction);
        self.profiler.iter_mut().for_each(|it| it.count(offset, is_send, active_lanes));
    }

    fn watches(&mut self, instruction: u32) -> bool {
        !self.grid.is_compute
            && self.compiled.locate(self.offset(instruction)).is_some_and(|at| {
                match at.tag.role() {
                    Role::Frame => at.shader().is_some_and(|it| it.has_moving_frame),
                    role => role == Role::Suspend,
                }
            })
    }

    fn event(
        &mut self,
        instruction: u32,
        invocation: Invocation,
        event: Event<'_>,
        dword_at: &dyn Fn(u64) -> Option<u32>,
    ) -> Result<(), Fault> {
        if let (Event::ThreadEnd { instructions }, Some(profiler)) = (event, &mut self.profiler) {
            profiler.heat_up(&self.grid, self.grid.id(invocation), instructions);
        }
        let at = self.compiled.locate(self.offset(instruction));
        self.follow(at, invocation, event, dword_at)?;
        self.trace(at, invocation, event);
        Ok(())
    }
}
