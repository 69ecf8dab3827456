//! Annotates each instruction with what it has to wait for (isa.md 6), and resolves branch targets.
//!
//! The hardware tracks no register dependency. A message takes one of 16 tokens, which a reader of its
//! response names; an ALU result is named by its pipe, and by how many instructions back it is there:
//!
//! ```text
//! send.ugm (8) r10 r20 ...  {$0}       takes token 0
//! add (8) r11:d r3:d 1:w
//! add (8) r12:d r4:d 2:w
//! mov (8) r13:f r10:d       {$0.dst}   waits for the response
//! mov (8) r14:f r11:d       {I@2}      waits for the second latest integer instruction
//! ```
//!
//! One walk follows the layout and carries the state along forward branches. In-order pipes are
//! drained at the end of a loop, which costs little beside the branch; tokens stay pending, so a
//! kernel with loops is walked again until its headers have seen all that their latches bring.

mod state;

use cranelift_codegen::entity::SecondaryMap;

use super::KernelConfig;
use super::def_use::DefUse;
use super::emit::BlockCode;
use super::mir::Cond;
use super::reconverge::{Item, Label, ThreadProgram};
use super::workarounds::Neighbours;
use crate::Target;
use crate::debug::Tag;
use crate::isa::{
    AluOp, Branch, BranchOp, Distance, Exec, Flag, Inst, Operation, Pipe, Swsb, SyncFunction,
    Token, TokenUse, WaitPipe,
};
use state::{InFlight, Pipes, TokenWaits, Tokens};

const DRAIN: Distance = Distance { pipe: WaitPipe::All, count: 1 };
/// Every target has at least so many. More would double the state that each branch copies.
const TOKENS: u8 = 16;
const ALL_TOKENS: Tokens = Tokens(u16::MAX);

/// An instruction with no enabled lane may be dropped together with its wait. Where threads are
/// fused that can be any masked one, so unmasked instructions need a state of their own.
#[derive(Clone, Copy, Default)]
struct State {
    /// For an instruction that only runs if some lane is active.
    masked: InFlight,
    unmasked: Option<InFlight>,
    /// The tokens that unmasked instructions hold.
    unmasked_holders: Tokens,
}

impl State {
    fn views(&mut self) -> impl Iterator<Item = &mut InFlight> {
        [Some(&mut self.masked), self.unmasked.as_mut()].into_iter().flatten()
    }

    fn merge_tokens(&mut self, other: &Self) -> bool {
        self.unmasked_holders.0 |= other.unmasked_holders.0;
        let theirs = [Some(&other.masked), other.unmasked.as_ref()].into_iter().flatten();
        self.views()
            .zip(theirs)
            .fold(false, |grew, (ours, theirs)| ours.merge_tokens(theirs, ALL_TOKENS) | grew)
    }

    fn merge(&mut self, other: &Self) {
        self.merge_tokens(other);
        let theirs = [Some(&other.masked), other.unmasked.as_ref()].into_iter().flatten();
        self.views().zip(theirs).for_each(|(ours, theirs)| ours.merge_pipes(theirs));
    }
}

#[derive(Default)]
pub(crate) struct Scoreboard {
    pub(super) insts: Vec<Inst>,
    /// For each instruction. A `sync` has the tag of the instruction that needs it.
    pub(super) tags: Vec<Tag>,
    /// The index of the instruction at each label.
    addresses: SecondaryMap<Label, u32>,
    /// Each branch's index, with its JIP and UIP.
    branches: Vec<(u32, Option<Label>, Option<Label>)>,
    /// What branches bring to each label.
    arriving: SecondaryMap<Label, Option<Box<State>>>,
    /// The states that have arrived, for later branches to use again.
    #[allow(clippy::vec_box, reason = "a state is large, and moves between here and `arriving`")]
    spare: Vec<Box<State>>,
    /// What latches bring to each header.
    returning: SecondaryMap<Label, Option<Box<State>>>,
    /// The first walk chooses each instruction's token.
    chosen: Vec<Token>,
}

impl Scoreboard {
    pub(crate) fn run(&mut self, program: &ThreadProgram, code: &BlockCode, config: KernelConfig) {
        self.returning.clear();
        self.chosen.clear();
        while self.walk(program, code, config) {}

        for &(index, jip, uip) in &self.branches {
            let offset =
                |label: Label| 16 * (self.addresses[label].cast_signed() - index.cast_signed());
            if let Operation::Branch(branch) = &mut self.insts[index as usize].op {
                (branch.jip, branch.uip) = (jip.map_or(16, offset), uip.map_or(0, offset));
            }
        }
    }

    /// Returns whether a latch brought something new.
    fn walk(&mut self, program: &ThreadProgram, code: &BlockCode, config: KernelConfig) -> bool {
        let KernelConfig { target, lanes, .. } = config;
        self.insts.clear();
        self.tags.clear();
        self.branches.clear();
        let unmasked = target.description().has_fused_threads.then(InFlight::default);
        let mut walk = Annotator {
            lanes,
            out: self,
            target,
            pipes: Pipes::new(),
            state: State { unmasked, ..State::default() },
            neighbours: Neighbours::default(),
            may_be_idle: false,
            masked_since_branch: Tokens::default(),
            must_drain: false,
            straight_since: 0,
            tokens_set: 0,
            last_set: [0; TOKENS as usize],
            again: false,
        };
        for item in &program.items {
            match *item {
                Item::Label { label, loops } => walk.label(label, loops),
                Item::Code(ref range, cond) => {
                    for (inst, def_use) in code.in_order(range) {
                        match cond {
                            None => walk.add(*inst, def_use),
                            Some(cond) => {
                                walk.add(cond.apply_to(*inst), &def_use.predicated_on(cond.flag))
                            }
                        }
                    }
                }
                Item::Branch { op, cond, jip, uip } => walk.branch(op, cond, jip, uip),
            }
        }
        walk.again
    }
}

struct Annotator<'a> {
    out: &'a mut Scoreboard,
    target: Target,
    lanes: u8,
    pipes: Pipes,
    state: State,
    neighbours: Neighbours,
    /// Whether a fused thread may be here with no lane active.
    may_be_idle: bool,
    /// If their holders ran, so does a masked instruction that waits for them now.
    masked_since_branch: Tokens,
    must_drain: bool,
    /// No label lies after this index.
    straight_since: usize,
    tokens_set: usize,
    /// For each token, `tokens_set` when it was last taken.
    last_set: [usize; TOKENS as usize],
    again: bool,
}

impl Annotator<'_> {
    fn label(&mut self, label: Label, loops: bool) {
        self.out.addresses[label] = self.out.insts.len() as u32;
        let arriving = self.out.arriving[label].take();
        if arriving.is_none() && !loops {
            return;
        }
        if let Some(arriving) = arriving {
            self.state.merge(&arriving);
            self.state.views().for_each(|view| view.land(&self.pipes));
            self.out.spare.push(arriving);
        }
        if let Some(returning) = &self.out.returning[label] {
            self.state.merge_tokens(returning);
        }
        // The lanes that become active here cannot rely on waits that may have been dropped,
        // whichever way the thread came.
        if let Some(unmasked) = &self.state.unmasked {
            self.state.masked.merge_tokens(unmasked, self.state.unmasked_holders);
            self.state.masked.merge_pipes(unmasked);
        }
        self.pipes.pass_label();
        self.straight_since = self.out.insts.len();
        self.may_be_idle = self.state.unmasked.is_some();
        self.masked_since_branch = Tokens::default();
    }

    fn branch(
        &mut self,
        op: BranchOp,
        cond: Option<Cond<Flag>>,
        jip: Option<Label>,
        uip: Option<Label>,
    ) {
        let exec = if op == BranchOp::Jmpi { Exec::SCALAR } else { Exec::masked(self.lanes) };
        let inst = Inst::unpredicated(exec, Operation::Branch(Branch { op, jip: 0, uip: 0 }));
        let inst = cond.map_or(inst, |cond| cond.apply_to(inst));
        let tag = self.out.tags.last().copied().unwrap_or_default().followed_by(None);
        self.add(inst, &DefUse { tag, ..DefUse::of(&inst, self.target) });
        self.out.branches.push((self.out.insts.len() as u32 - 1, jip, uip));
        self.may_be_idle = self.state.unmasked.is_some();
        self.masked_since_branch = Tokens::default();

        if let (BranchOp::GotoBackward, Some(header)) = (op, uip) {
            self.again |= match &mut self.out.returning[header] {
                Some(known) => known.merge_tokens(&self.state),
                unknown => {
                    unknown.insert(Box::new(self.state)).views().any(|view| view.pending().0 != 0)
                }
            };
        } else if let Some(target) = jip {
            let mut state = self.out.spare.pop().unwrap_or_default();
            *state = self.state;
            state.views().for_each(|view| view.jump(&self.pipes));
            match &mut self.out.arriving[target] {
                Some(known) => {
                    known.merge(&state);
                    self.out.spare.push(state);
                }
                unknown => *unknown = Some(state),
            }
        }
    }

    fn add(&mut self, mut inst: Inst, def_use: &DefUse) {
        if let Some(separator) = self.neighbours.separator(&inst, self.target) {
            self.add(separator, &DefUse { tag: def_use.tag, ..DefUse::default() });
            self.neighbours.separator(&inst, self.target);
        }
        let pipe = inst.pipe(self.target);
        let view = self
            .state
            .unmasked
            .as_ref()
            .filter(|_| inst.exec.no_mask)
            .unwrap_or(&self.state.masked);
        let mut waits = view.token_waits(def_use);
        let follows_drain = std::mem::replace(&mut self.must_drain, def_use.drains_after);
        let ends_loop =
            matches!(inst.op, Operation::Branch(Branch { op: BranchOp::GotoBackward, .. }));
        let drains = self.neighbours.first_writes_address(&inst) || def_use.drains_before;
        let distance = if follows_drain || drains || ends_loop {
            Some(DRAIN)
        } else {
            self.pipes.distance(def_use, pipe, view)
        };

        let mut carried = TokenWaits::default();
        if inst.takes_token(self.target)
            && !matches!(inst.op, Operation::Send(send) if send.end_of_thread)
        {
            let token = self.choose_token(waits.dst());
            inst.swsb.token = Some((token, TokenUse::Set));
            carried = TokenWaits::of_dst(Tokens::of(token));
        } else if matches!(inst.op, Operation::Alu(_)) && !waits.is_empty() {
            carried = self.carry_one(&mut inst, distance, waits);
        }
        waits = waits.after(carried);
        let distance_fits =
            distance.is_none_or(|distance| self.carry_distance(&mut inst, distance));
        let needs_sync = !distance_fits || !waits.is_empty();
        if let Some(distance) = distance.filter(|_| !distance_fits || (follows_drain && needs_sync))
        {
            self.sync(SyncFunction::Nop, None, Swsb { distance: Some(distance), token: None });
            self.state.views().for_each(|view| self.pipes.wait(distance, view));
        }
        if !waits.is_empty() {
            self.wait_before(waits, inst.exec.no_mask);
        }

        if (distance.is_some() || !carried.is_empty()) && always_waits(&inst, self.lanes) {
            self.note_waits(&inst, carried);
        }
        if let Some((token, TokenUse::Set)) = inst.swsb.token {
            self.hold(token, &inst, def_use);
        }
        // Only gather sends read what the scalar pipe writes, and they wait for all pipes.
        if let Some(pipe) = pipe.filter(|&pipe| pipe != Pipe::Scalar) {
            self.pipes.issue(pipe, def_use);
            self.pipes.age(pipe, &mut self.state.masked);
            self.state.unmasked.iter_mut().for_each(|view| self.pipes.age(pipe, view));
        }
        self.out.insts.push(inst);
        self.out.tags.resize(self.out.insts.len(), def_use.tag);
    }

    /// Taking a token waits for its holder, so one that has to be waited for anyway is free.
    fn choose_token(&mut self, awaited: Tokens) -> Token {
        if self.tokens_set == self.out.chosen.len() {
            let oldest = (0..TOKENS).min_by_key(|&token| self.last_set[usize::from(token)]);
            self.out.chosen.push(awaited.first().unwrap_or(Token(oldest.unwrap_or_default())));
        }
        let token = self.out.chosen[self.tokens_set];
        self.tokens_set += 1;
        self.last_set[usize::from(token.0)] = self.tokens_set;
        token
    }

    fn hold(&mut self, token: Token, inst: &Inst, def_use: &DefUse) {
        let bit = Tokens::of(token);
        if inst.exec.no_mask {
            self.state.unmasked_holders.0 |= bit.0;
            self.masked_since_branch = self.masked_since_branch.without(bit);
        } else if self.state.views().all(|view| view.pending().0 & bit.0 == 0) {
            self.state.unmasked_holders = self.state.unmasked_holders.without(bit);
            self.masked_since_branch.0 |= bit.0;
        }
        self.state.views().for_each(|view| view.guard(token, def_use));
    }

    /// Puts the distance on the instruction, in whichever form fits beside its token.
    fn carry_distance(&self, inst: &mut Inst, distance: Distance) -> bool {
        let is_in_order = inst.swsb.token.is_none() && !matches!(inst.op, Operation::Send(_));
        let fits = |inst: &Inst, pipe| {
            inst.can_carry(
                self.target,
                Swsb { distance: Some(Distance { pipe, ..distance }), ..inst.swsb },
            )
        };
        let is_inferred =
            || inst.inferred_pipe().is_some_and(|pipe| distance.pipe == WaitPipe::One(pipe));
        let pipe = if is_in_order || fits(inst, distance.pipe) {
            distance.pipe
        } else if is_inferred() && fits(inst, WaitPipe::Inferred) {
            WaitPipe::Inferred
        } else if fits(inst, WaitPipe::All) {
            WaitPipe::All
        } else {
            return false;
        };
        inst.swsb.distance = Some(Distance { pipe, ..distance });
        true
    }

    /// Puts one of the token waits on an ALU instruction, if that leaves room for its distance.
    fn carry_one(
        &self,
        inst: &mut Inst,
        distance: Option<Distance>,
        waits: TokenWaits,
    ) -> TokenWaits {
        let dst = waits.dst().first().map(|token| (token, TokenUse::Dst));
        let Some((token, usage)) = dst.or(waits.src().first().map(|token| (token, TokenUse::Src)))
        else {
            return TokenWaits::default();
        };
        let mut trial =
            Inst { swsb: Swsb { distance: None, token: Some((token, usage)) }, ..*inst };
        if !distance.is_none_or(|distance| self.carry_distance(&mut trial, distance)) {
            return TokenWaits::default();
        }
        *inst = trial;
        match usage {
            TokenUse::Dst => TokenWaits::of_dst(Tokens::of(token)),
            _ => TokenWaits::of_src(Tokens::of(token)),
        }
    }

    /// Puts the waits that the next instruction has no room for on the previous one, or on a `sync`.
    fn wait_before(&mut self, mut waits: TokenWaits, for_unmasked: bool) {
        if let Some(&(mut previous)) = self.out.insts[self.straight_since..].last()
            && matches!(previous.op, Operation::Alu(_))
            && previous.swsb.token.is_none()
            && always_waits(&previous, self.lanes)
            && (previous.exec.no_mask || !(for_unmasked && self.may_be_idle))
        {
            let distance = previous.swsb.distance;
            let carried = self.carry_one(&mut previous, distance, waits);
            self.out.insts.pop();
            self.out.insts.push(previous);
            self.note_waits(&Inst { swsb: Swsb::default(), ..previous }, carried);
            waits = waits.after(carried);
        }
        for (tokens, usage, all) in [
            (waits.dst(), TokenUse::Dst, SyncFunction::AllWrite),
            (waits.src(), TokenUse::Src, SyncFunction::AllRead),
        ] {
            match tokens.first() {
                Some(token) if tokens == Tokens::of(token) => {
                    self.sync(
                        SyncFunction::Nop,
                        None,
                        Swsb { distance: None, token: Some((token, usage)) },
                    );
                }
                Some(_) => self.sync(all, Some(tokens.0.into()), Swsb::default()),
                None => {}
            }
        }
        self.state.views().for_each(|view| view.wait_for_tokens(waits));
    }

    fn sync(&mut self, function: SyncFunction, mask: Option<u32>, swsb: Swsb) {
        self.out.insts.push(Inst {
            swsb,
            ..Inst::unpredicated(Exec::SCALAR, Operation::Sync { function, mask })
        });
    }

    /// Notes what has finished once an instruction has started.
    fn note_waits(&mut self, inst: &Inst, tokens: TokenWaits) {
        let distance = inst.swsb.distance.and_then(|distance| match distance.pipe {
            WaitPipe::Inferred => {
                Some(Distance { pipe: WaitPipe::One(inst.inferred_pipe()?), ..distance })
            }
            _ => Some(distance),
        });
        let wait = |view: &mut InFlight| {
            view.wait_for_tokens(tokens);
            distance.inspect(|&distance| self.pipes.wait(distance, view));
        };
        wait(&mut self.state.masked);
        match &mut self.state.unmasked {
            Some(view) if inst.exec.no_mask || !self.may_be_idle => wait(view),
            Some(view) => {
                view.wait_for_tokens(tokens.among(self.masked_since_branch));
            }
            None => {}
        }
    }
}

/// Whether its waits happen whenever a lane is active. The predicate of a `sel` disables no lane.
fn always_waits(inst: &Inst, lanes: u8) -> bool {
    match inst.op {
        // All active lanes may be in the other half.
        _ if !inst.exec.no_mask && inst.exec.size < lanes => false,
        Operation::Alu(alu) => inst.predicate.is_none() || alu.op == AluOp::Sel,
        Operation::Branch(_) => false,
        _ => inst.predicate.is_none(),
    }
}
