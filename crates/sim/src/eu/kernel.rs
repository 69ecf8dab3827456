//! A kernel, decoded and checked once so that running it is quick.

use std::collections::BTreeMap;

use xelift_isa::{
    self as isa, Branch, BranchOp, Descriptor, Exec, ExtendedDescriptor, Flag, Grf, Inst, Message,
    MessageDescriptor, Operation, Payload, Predicate, RegisterFile, Send, SyncFunction, TableEntry,
    Target,
};

use super::alu::AluStep;
use super::dependency::{Completion, DefUse, Wait};
use super::flow::Jump;
use super::registers::{FLAGS, SCALAR};
use super::timing::Cost;
use crate::fault::{Fault, FaultKind, Result, not_modelled};

pub(crate) struct DecodedKernel {
    name: String,
    /// Its offset from the instruction base.
    start: u32,
    pub(super) target: Target,
    /// A step for each instruction, then one that faults if a thread runs off the end.
    pub(super) steps: Vec<Step>,
    /// For each step, its byte offset and what was decoded there.
    listing: Vec<(u32, Result<Inst>)>,
}

/// An instruction in the form that runs.
pub(super) struct Step {
    pub exec: Exec,
    pub predicate: Option<Predicate>,
    pub flag: Flag,
    pub wait: Wait,
    pub completion: Completion,
    pub cost: Cost,
    /// The registers that it reads and writes, apart from those of indirect operands.
    pub accesses: DefUse,
    /// How many GRFs a thread needs for those.
    pub grf_bound: u16,
    pub action: Action,
}

pub(super) enum Action {
    Alu(AluStep),
    Send(SendStep),
    /// A send whose descriptor or lengths are in `a0`, so that it is prepared anew each time.
    IndirectSend(Box<Inst>, Send),
    Branch(Jump),
    /// `sync.bar`
    AwaitBarrier,
    /// Any other `sync`, and `nop`.
    Nothing,
    Fault(Fault),
}

/// A send, with its descriptor decoded and its operands known to lie in the GRFs.
#[derive(Clone, Copy)]
pub(crate) struct SendStep {
    pub send: Send,
    pub descriptor: MessageDescriptor,
    pub exec: Exec,
    /// With an entry of the binding table, `descriptor` is that of the bindless message.
    pub entry: Option<TableEntry>,
}

impl DecodedKernel {
    pub fn new(target: Target, name: &str, start: u32, code: &[u8]) -> Self {
        let mut listing = Vec::with_capacity(code.len() / 12);
        let mut offset = 0;
        while offset < code.len() {
            let (inst, length) = match isa::decode(target, &code[offset..]) {
                Ok((inst, length)) => (Ok(inst), length),
                Err(error) => {
                    let is_compacted = code.get(offset + 3).is_some_and(|byte| byte & 0x20 != 0);
                    (Err(Fault::illegal(error.message())), if is_compacted { 8 } else { 16 })
                }
            };
            listing.push((offset as u32, inst));
            offset += length;
        }
        let ran_off =
            Fault::new(FaultKind::ControlFlow, "the thread runs off the end of its kernel");
        listing.push((code.len() as u32, Err(ran_off)));

        let steps = listing.iter().map(|(offset, inst)| {
            let exec = inst.as_ref().map_or(Exec::SCALAR, |inst| inst.exec);
            let inst = inst.as_ref().map_err(Fault::clone);
            let step = inst
                .and_then(|inst| Step::new(target, inst, |branch| jump(&listing, *offset, branch)));
            step.unwrap_or_else(|fault| Step::fault(exec, fault))
        });
        Self { name: name.to_owned(), start, target, steps: steps.collect(), listing }
    }

    /// The kernel and the step at an offset from the instruction base. A record can point into
    /// the middle of a kernel, as hardware knows nothing of where one starts.
    pub fn at(kernels: &BTreeMap<u32, Self>, offset: u32) -> Option<(&Self, usize)> {
        let (start, kernel) = kernels.range(..=offset).next_back()?;
        let instructions = &kernel.listing[..kernel.listing.len() - 1];
        Some((kernel, instructions.binary_search_by_key(&(offset - start), |it| it.0).ok()?))
    }

    pub(super) fn offset(&self, step: usize) -> u32 {
        self.listing[step].0
    }

    /// A step's offset from the instruction base.
    pub(super) fn address(&self, step: usize) -> u32 {
        self.start.wrapping_add(self.offset(step))
    }

    pub(super) fn text(&self, step: usize) -> Option<String> {
        let text = self.listing[step].1.as_ref().ok()?.display(self.target);
        Some(text.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    pub(super) fn blame(&self, fault: Fault, step: usize) -> Fault {
        fault.at(&self.name, self.offset(step), self.text(step))
    }
}

/// Resolves the targets of the branch at `offset`.
fn jump(listing: &[(u32, Result<Inst>)], offset: u32, branch: Branch) -> Result<Jump> {
    use BranchOp::*;
    let fault = |message| Fault::new(FaultKind::ControlFlow, message);
    let index = |distance: i32| {
        let target = offset.checked_add_signed(distance);
        let index = target.and_then(|at| listing.binary_search_by_key(&at, |entry| entry.0).ok());
        index.ok_or_else(|| fault("a target of the branch is not the start of an instruction"))
    };
    let Branch { op, jip, uip } = branch;
    let (here, jump) = (index(0)?, Jump { op, jip: index(jip)?, uip: index(uip)? });
    let is_join = |index: usize| {
        let is_join = |inst: &Inst| matches!(inst.op, Operation::Branch(Branch { op: Join, .. }));
        listing[index].1.as_ref().is_ok_and(is_join)
    };
    let directions_fit = match op {
        Jmpi => true,
        While => jip <= 0,
        GotoBackward => uip <= 0 && jip > 0,
        Join | EndIf => jip > 0,
        Goto | If | Else | Break | Continue | Halt => jip > 0 && uip >= jip,
    };
    match op {
        _ if !directions_fit => Err(fault("the branch's targets lie in the wrong order")),
        Goto if !is_join(jump.uip) => Err(fault("the `goto` parks lanes where there is no `join`")),
        GotoBackward if !is_join(here + 1) => Err(fault("no `join` follows the `goto.b`")),
        _ => Ok(jump),
    }
}

impl Step {
    fn new(target: Target, inst: &Inst, jump: impl FnOnce(Branch) -> Result<Jump>) -> Result<Self> {
        isa::check(target, inst).map_err(|violation| Fault::illegal(violation.to_string()))?;
        let mut accesses = DefUse::default();
        let mut cost = Cost::of(target, inst, None);
        let action = match inst.op {
            Operation::Alu(alu) => Action::Alu(AluStep::new(target, inst, &alu, &mut accesses)?),
            Operation::Send(send) => match (send.descriptor, send.extended) {
                (Descriptor::Register, _)
                | (_, ExtendedDescriptor::Register { surface_offset: false, .. }) => {
                    Action::IndirectSend(Box::new(*inst), send)
                }
                (Descriptor::Immediate(bits), _) => {
                    let step = SendStep::new(target, inst.exec, send, bits, &mut accesses)?;
                    cost = Cost::of(target, inst, Some(step.descriptor));
                    Action::Send(step)
                }
            },
            Operation::Branch(branch) => Action::Branch(jump(branch)?),
            Operation::Sync { function: SyncFunction::Barrier, .. } => Action::AwaitBarrier,
            Operation::Sync { .. } | Operation::Nop => Action::Nothing,
        };
        let Inst { exec, predicate, flag, .. } = *inst;
        let (wait, completion) = (Wait::of(target, inst), Completion::of(target, inst)?);
        let grf_bound = accesses.grf_bound(target);
        Ok(Self { exec, predicate, flag, wait, completion, cost, accesses, grf_bound, action })
    }

    /// The step of an [`Action::IndirectSend`] now that the dwords of `a0` are known.
    pub fn with_descriptors(
        target: Target,
        inst: &Inst,
        mut send: Send,
        a0: impl Fn(u8) -> u32,
    ) -> Result<Self> {
        if send.descriptor == Descriptor::Register {
            send.descriptor = Descriptor::Immediate(a0(0));
        }
        // Without `ExBSO`, the dword also has src1's length. Mesa indexes its binding table so.
        if let ExtendedDescriptor::Register { dword, surface_offset: false } = send.extended {
            send.extended = ExtendedDescriptor::Immediate(a0(dword) >> 11 << 11);
            send.src1_length = (a0(dword) >> 6 & 31) as u8;
        }
        let op = Operation::Send(send);
        Self::new(target, &Inst { op, ..*inst }, |_| unreachable!("a send is no branch"))
    }

    fn fault(exec: Exec, fault: Fault) -> Self {
        Self {
            exec,
            predicate: None,
            flag: Flag::default(),
            wait: Wait::default(),
            completion: Completion::None,
            cost: Cost::FREE,
            accesses: DefUse::default(),
            grf_bound: 0,
            action: Action::Fault(fault),
        }
    }
}

/// The bytes of the flag that an instruction's lanes use.
pub(super) fn flag_bytes(inst: &Inst) -> std::ops::Range<usize> {
    let start = FLAGS + 2 * usize::from(inst.flag.0) + usize::from(inst.exec.first_lane / 8);
    start..start + usize::from(inst.exec.size.div_ceil(8))
}

impl SendStep {
    fn new(
        target: Target,
        exec: Exec,
        send: Send,
        bits: u32,
        accesses: &mut DefUse,
    ) -> Result<Self> {
        let (entry, bindless) = TableEntry::split(&send, bits).unzip();
        let descriptor = MessageDescriptor::decode(send.unit, bindless.unwrap_or(bits))
            .ok_or_else(|| not_modelled(format_args!("the message {bits:#010x}")))?;
        let grf_bytes = target.grf_bytes() as usize;
        let span = |grf: Option<Grf>, length: u8| match grf.map(|grf| usize::from(grf.0)) {
            Some(first) if first + usize::from(length) > RegisterFile::MOST_GRFS.into() => {
                Err(Fault::illegal("an operand of the message runs past the last GRF"))
            }
            Some(first) => Ok(first * grf_bytes..(first + usize::from(length)) * grf_bytes),
            None => Ok(0..0),
        };
        if descriptor.message == Message::EndOfThread && !send.end_of_thread {
            return Err(Fault::illegal("the gateway's end-of-thread message lacks `EOT`"));
        }
        if descriptor.message != Message::EndOfThread && send.end_of_thread {
            return Err(Fault::illegal(
                "only the gateway's end-of-thread message can end a thread",
            ));
        }
        accesses.reads.add(match send.src0 {
            Payload::At(first) => span(Some(first), descriptor.src0_length)?,
            Payload::Gathered { byte } => {
                let list = SCALAR + usize::from(byte);
                list..list + usize::from(descriptor.src0_length)
            }
        });
        accesses.reads.add(span(send.src1, send.src1_length)?);
        accesses.writes.add(span(send.dst, descriptor.response_length)?);
        Ok(Self { send, descriptor, exec, entry })
    }
}
