//! Follows lanes along every path, and checks the rules for stack IDs and fences.
//!
//! The method is property simulation (Das, Lerner and Seigle, "ESP: Path-Sensitive Program
//! Verification in Polynomial Time", 2002): paths merge only if they agree on owning the stack ID.

use std::collections::BTreeSet;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockCall, Function, Inst, InstructionData, Opcode, Value};

use super::facts::{Facts, Reasoner};
use crate::analysis::MemoryRegions;
use crate::ir::{Class, Intrinsic, Intrinsics, MemoryRegion, Shader, Stage, reachable_blocks};
use crate::{Error, ErrorKind, Result, SyncOptions, Target};

/// Checks that each lane gives up its stack ID exactly once, and that no message overtakes a store
/// that it must not.
pub(crate) fn check_synchronisation(
    shader: &Shader,
    target: Target,
    options: SyncOptions,
) -> Result<()> {
    let function = &shader.function;
    let intrinsics = Intrinsics::of(&function.dfg);
    let blocks = reachable_blocks(function);
    let mut rank = SecondaryMap::new();
    blocks.iter().enumerate().for_each(|(index, &block)| rank[block] = index);
    let mut checker = LaneChecker {
        function,
        intrinsics: &intrinsics,
        regions: MemoryRegions::compute(shader, &intrinsics),
        reasoner: Reasoner::new(function, &intrinsics),
        options,
        has_stack_ids: shader.stage.has_stack_ids(),
        blocks: &blocks,
        rank,
        arrivals: SecondaryMap::new(),
        work: BTreeSet::new(),
    };
    checker.follow_all_paths()?;
    if shader.stage == Stage::RayGen {
        checker.reasoner.outside_launch = true;
        checker.follow_all_paths()?;
    }
    if target.description().releases_once {
        checker.check_single_release(target)?;
    }
    Ok(())
}

/// What a store wrote to.
#[derive(Clone, Copy, PartialEq)]
enum Written {
    Memory(MemoryRegion),
    Image,
}

impl Written {
    /// The fence that waits for it.
    fn fence(self) -> Intrinsic {
        match self {
            Self::Memory(MemoryRegion::Shared) => Intrinsic::SharedFence,
            Self::Memory(_) => Intrinsic::Fence,
            Self::Image => Intrinsic::ImageFence,
        }
    }
}

/// The table of raytracing.md 6.2, and the rule for barriers.
fn must_wait(message: Intrinsic, store: Written) -> bool {
    use MemoryRegion::*;
    let (hand_on, trace_sync, release) = match store {
        Written::Memory(AsyncStack | HotZone | SwStack) => (true, false, true),
        Written::Memory(SyncStack) => (false, true, false),
        Written::Memory(Application | Globals | LocalArguments) => (true, false, false),
        Written::Memory(Unknown) => (true, true, true),
        Written::Image => (true, false, false),
        Written::Memory(Private | Shared) => (false, false, false),
    };
    match message {
        Intrinsic::TraceAsync | Intrinsic::BtdSpawn => hand_on,
        Intrinsic::TraceSync => trace_sync,
        Intrinsic::WorkgroupBarrier => store == Written::Memory(Shared),
        _ => release,
    }
}

/// What holds of some lanes at a point.
#[derive(Clone, Default)]
struct Lanes {
    facts: Facts,
    /// What may be pending, each with one store that it may come from.
    pending: Vec<(Written, Inst)>,
}

impl Lanes {
    /// True if nothing of the kind was pending.
    fn write(&mut self, written: Written, store: Inst) -> bool {
        let is_new = self.pending.iter().all(|&(known, _)| known != written);
        self.pending.extend(is_new.then_some((written, store)));
        is_new
    }

    /// Adds these lanes to a set. True if less is known of it now.
    fn join(self, set: &mut Option<Self>) -> bool {
        let Some(set) = set else { return set.replace(self).is_none() };
        let lost_facts = set.facts.intersect(&self.facts);
        self.pending.into_iter().fold(lost_facts, |changed, (to, at)| set.write(to, at) | changed)
    }
}

/// All lanes at a point.
#[derive(Clone, Default)]
struct State {
    owners: Option<Lanes>,
    others: Option<Lanes>,
}

impl State {
    fn all(&mut self) -> impl Iterator<Item = &mut Lanes> {
        self.owners.iter_mut().chain(&mut self.others)
    }

    fn map_facts(&self, update: impl Fn(&Facts) -> Option<Facts>) -> Self {
        let [owners, others] = [&self.owners, &self.others].map(|lanes| {
            let lanes = lanes.as_ref()?;
            Some(Lanes { facts: update(&lanes.facts)?, pending: lanes.pending.clone() })
        });
        Self { owners, others }
    }
}

struct LaneChecker<'a> {
    function: &'a Function,
    intrinsics: &'a Intrinsics,
    regions: MemoryRegions,
    reasoner: Reasoner<'a>,
    options: SyncOptions,
    has_stack_ids: bool,
    /// The blocks in reverse postorder, which `rank` and `work` index.
    blocks: &'a [Block],
    rank: SecondaryMap<Block, usize>,
    arrivals: SecondaryMap<Block, State>,
    work: BTreeSet<usize>,
}

fn breach(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Protocol, message)
}

impl LaneChecker<'_> {
    fn follow_all_paths(&mut self) -> Result<()> {
        self.arrivals.clear();
        self.arrivals[self.blocks[0]].owners = Some(Lanes::default());
        self.work.insert(0);
        while let Some(index) = self.work.pop_first() {
            let mut state = self.arrivals[self.blocks[index]].clone();
            for inst in self.function.layout.block_insts(self.blocks[index]) {
                self.step(&mut state, inst).map_err(|error| error.at(self.function, inst))?;
            }
        }
        Ok(())
    }

    fn step(&mut self, state: &mut State, inst: Inst) -> Result<()> {
        let dfg = &self.function.dfg;
        let data = &dfg.insts[inst];
        let targets = data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        match *data {
            InstructionData::Brif { arg, .. } => {
                self.go(&self.only(state, arg, true), &targets[0]);
                self.go(&self.only(state, arg, false), &targets[1]);
            }
            InstructionData::CondTrap { opcode, arg, .. } => {
                self.end(&self.only(state, arg, opcode == Opcode::Trapnz))?;
                *state = self.only(state, arg, opcode == Opcode::Trapz);
            }
            _ if data.opcode().is_branch() => targets.iter().for_each(|to| self.go(state, to)),
            _ if data.opcode().is_terminator() => self.end(state)?,
            InstructionData::NullAry { opcode: Opcode::Fence } => fence(state, Intrinsic::Fence),
            _ if data.opcode().is_call() => self.call(state, inst)?,
            _ => self.access(state, inst)?,
        }
        Ok(())
    }

    fn only(&self, state: &State, value: Value, nonzero: bool) -> State {
        state.map_facts(|facts| self.reasoner.assume(facts, value, nonzero))
    }

    fn go(&mut self, state: &State, call: &BlockCall) {
        let target = call.block(&self.function.dfg.value_lists);
        let State { owners, others } = state.map_facts(|it| Some(self.reasoner.enter(it, call)));
        let arrivals = &mut self.arrivals[target];
        if owners.is_some_and(|lanes| lanes.join(&mut arrivals.owners))
            | others.is_some_and(|lanes| lanes.join(&mut arrivals.others))
        {
            self.work.insert(self.rank[target]);
        }
    }

    fn access(&self, state: &mut State, inst: Inst) -> Result<()> {
        use MemoryRegion::{AsyncStack, HotZone, SwStack};
        let Some(address) = self.regions.of_access(self.function, inst) else { return Ok(()) };
        self.require_in_launch()?;
        if state.others.is_some() && matches!(address.region, AsyncStack | HotZone | SwStack) {
            let region = address.region.name();
            return Err(breach(format!("a lane without a stack ID can access `{region}`")));
        }
        if self.function.dfg.insts[inst].opcode().can_store() {
            state.all().for_each(|lanes| _ = lanes.write(Written::Memory(address.region), inst));
        }
        Ok(())
    }

    fn call(&self, state: &mut State, inst: Inst) -> Result<()> {
        let dfg = &self.function.dfg;
        match self.intrinsics.called_by(dfg, inst) {
            Some(Intrinsic::Fence) => fence(state, Intrinsic::Fence),
            Some(Intrinsic::ImageFence | Intrinsic::DeviceImageFence) => {
                fence(state, Intrinsic::ImageFence)
            }
            Some(Intrinsic::SharedFence) => fence(state, Intrinsic::SharedFence),
            Some(called) if called.class() == Class::ImageWrite => {
                self.require_in_launch()?;
                if self.options.images_accessed_later {
                    state.all().for_each(|lanes| _ = lanes.write(Written::Image, inst));
                }
            }
            Some(message @ (Intrinsic::TraceSync | Intrinsic::WorkgroupBarrier)) => {
                self.require_in_launch()?;
                state.all().try_for_each(|lanes| self.send(lanes, message))?;
            }
            Some(message @ (Intrinsic::TraceAsync | Intrinsic::BtdSpawn)) => {
                self.require_in_launch()?;
                self.give_up_id(std::mem::take(state), message, state)?;
            }
            Some(message @ Intrinsic::StackIdRelease) => {
                self.give_up_id(std::mem::take(state), message, state)?;
            }
            Some(message @ Intrinsic::StackIdReleaseIf) => {
                let condition = dfg.inst_args(inst)[0];
                let senders = self.only(state, condition, true);
                *state = self.only(state, condition, false);
                self.give_up_id(senders, message, state)?;
            }
            Some(called) if called.class() == Class::Query => {
                self.require_in_launch()?;
                let anywhere = Written::Memory(MemoryRegion::Unknown);
                state.all().for_each(|lanes| _ = lanes.write(anywhere, inst));
            }
            None => {
                self.require_in_launch()?;
                let memory = [MemoryRegion::Unknown, MemoryRegion::Shared].map(Written::Memory);
                let image = self.options.images_accessed_later.then_some(Written::Image);
                for written in memory.into_iter().chain(image) {
                    state.all().for_each(|lanes| _ = lanes.write(written, inst));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn give_up_id(&self, senders: State, message: Intrinsic, after: &mut State) -> Result<()> {
        if senders.others.is_some() {
            let name = message.name();
            return Err(breach(format!("a lane without a stack ID can reach `%{name}`")));
        }
        if let Some(lanes) = senders.owners {
            self.send(&lanes, message)?;
            lanes.join(&mut after.others);
        }
        Ok(())
    }

    fn send(&self, lanes: &Lanes, message: Intrinsic) -> Result<()> {
        match lanes.pending.iter().find(|&&(written, _)| must_wait(message, written)) {
            Some(&(_, store)) => Err(breach(format!(
                "`%{}` can overtake `{}`, as a path between them has no fence",
                message.name(),
                self.function.dfg.display_inst(store),
            ))),
            None => Ok(()),
        }
    }

    fn end(&self, state: &State) -> Result<()> {
        if self.has_stack_ids && state.owners.is_some() {
            return Err(breach("a lane can end here while it still owns its stack ID"));
        }
        Ok(())
    }

    fn require_in_launch(&self) -> Result<()> {
        if self.reasoner.outside_launch {
            return Err(breach("a lane outside the launch can run this instruction")
                .with_help("branch on `%xe_in_launch` first"));
        }
        Ok(())
    }

    /// Wa_22014559856.
    fn check_single_release(&self, target: Target) -> Result<()> {
        let (dfg, layout) = (&self.function.dfg, &self.function.layout);
        let mut seen = false;
        for inst in self.blocks.iter().flat_map(|&block| layout.block_insts(block)) {
            if let Some(Intrinsic::StackIdRelease | Intrinsic::StackIdReleaseIf) =
                self.intrinsics.called_by(dfg, inst)
            {
                let next = layout.next_inst(inst).map(|next| dfg.insts[next].opcode());
                if std::mem::replace(&mut seen, true) || next != Some(Opcode::Return) {
                    let message = format!("{target} allows one release, just before a return");
                    return Err(breach(message).at(self.function, inst));
                }
            }
        }
        Ok(())
    }
}

fn fence(state: &mut State, fence: Intrinsic) {
    state.all().for_each(|lanes| lanes.pending.retain(|it| it.0.fence() != fence));
}
