//! Flag allocation. A flag never outlives its block, and a thread has only four or eight.
//!
//! When all are taken, the one whose last use is furthest away is dropped. Its comparison is
//! rematerialized where it is next read, which costs no more than fetching a saved flag would.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::packed_option::PackedOption;

use super::KernelConfig;
use super::mir::{Body, MInst, MOp, Operand, Terminator, VFlag};
use crate::isa::Flag;

#[derive(Default)]
pub(crate) struct Flags {
    pub(super) assigned: SecondaryMap<VFlag, Flag>,
    /// Indices into the instructions of the flag's block, as they were before this pass.
    ranges: SecondaryMap<VFlag, FlagRange>,
    holders: Vec<Option<Holder>>,
    /// Flags are taken in rotation, since writing one that was just read keeps two instructions in order.
    next: usize,
    /// How many halves of a flag register each flag takes.
    halves: u8,
}

#[derive(Clone, Copy, Default)]
struct FlagRange {
    definition: u32,
    last_use: u32,
    /// The index in the new instructions of the definition, until something reads the flag.
    unread_definition: Option<u32>,
}

#[derive(Clone, Copy)]
struct Holder {
    /// The flag as selection made it, and the copy of that flag that the register holds.
    original: VFlag,
    copy: VFlag,
}

/// Also drops the deleted instructions.
pub(crate) fn run(body: &mut Body, config: KernelConfig, flags: &mut Flags) {
    flags.assigned.clear();
    flags.ranges.clear();
    flags.ranges.resize(body.flags.len());
    flags.holders.clear();
    flags.holders.resize((config.description().flag_halves / config.flag_halves()).into(), None);
    flags.halves = config.flag_halves();
    flags.next = 0;
    body.rewrite(|body, block, insts| {
        for (index, inst) in (0..).zip(insts) {
            inst.flag_read().inspect(|&flag| flags.ranges[flag].last_use = index);
            inst.flag_written().inspect(|&flag| flags.ranges[flag].definition = index);
        }
        let end = insts.len() as u32;
        if let Terminator::Branch { cond, .. } = body.blocks[block].terminator {
            flags.ranges[cond.flag].last_use = end;
        }
        flags.holders.fill(None);
        for (index, inst) in (0..).zip(insts).filter(|(_, inst)| inst.op != MOp::Deleted) {
            if inst.flag_read().is_none() && inst.flag_written().is_none() {
                body.insts.push(*inst);
            } else {
                flags.append(body, insts, index, index);
            }
        }
        if let Terminator::Branch { mut cond, targets } = body.blocks[block].terminator {
            let register = flags.provide(body, insts, cond.flag, end);
            cond.flag = flags.copy_in(register);
            body.blocks[block].terminator = Terminator::Branch { cond, targets };
        }
    });
}

impl Flags {
    /// Appends the instruction at `index` where the one at `now` stands, with its flags in registers.
    fn append(&mut self, body: &mut Body, insts: &[MInst], index: u32, now: u32) {
        let mut inst = insts[index as usize];
        let read = inst.flag_read().map(|flag| (flag, self.provide(body, insts, flag, now)));
        let written = inst.flag_written();
        if let Some((flag, register)) = read {
            rename(&mut inst.reads_flag, &mut inst.srcs[0], self.copy_in(register));
            // A comparison that refines a flag is dead if its own result is.
            if written.is_none() {
                self.ranges[flag].unread_definition = None;
            }
        }
        if let Some(original) = written {
            let register = read.map_or_else(|| self.take_register(body, insts, now), |it| it.1);
            let copy = if index == now { original } else { body.flags.push(()) };
            rename(&mut inst.sets_flag, &mut inst.dst, copy);
            self.assigned[copy] = Flag(register as u8 * self.halves);
            self.holders[register] = Some(Holder { original, copy });
            self.ranges[original].unread_definition = Some(body.insts.len() as u32);
        }
        body.insts.push(inst);
    }

    /// The register that holds a flag, after rematerializing the flag if none did.
    fn provide(&mut self, body: &mut Body, insts: &[MInst], flag: VFlag, now: u32) -> usize {
        let holds = |holder: &Option<Holder>| holder.is_some_and(|it| it.original == flag);
        if !self.holders.iter().any(holds) {
            self.append(body, insts, self.ranges[flag].definition, now);
        }
        self.holders.iter().position(holds).expect("the flag has just been defined")
    }

    fn copy_in(&self, register: usize) -> VFlag {
        self.holders[register].expect("the register holds a flag").copy
    }

    fn take_register(&mut self, body: &mut Body, insts: &[MInst], now: u32) -> usize {
        let count = self.holders.len();
        let last_use =
            |register: usize| self.holders[register].map(|it| self.ranges[it.original].last_use);
        let in_turn = (self.next..count).chain(0..self.next);
        let free = in_turn.clone().find(|&register| last_use(register) < Some(now));
        let register =
            free.or_else(|| in_turn.max_by_key(|&it| last_use(it))).expect("there are flags");
        if free.is_none() {
            self.delete_if_unread(body, insts, self.holders[register].map(|it| it.original));
        }
        self.next = (register + 1) % count;
        register
    }

    /// A flag that is dropped before its first use has in effect moved there, with the comparisons
    /// that it refines.
    fn delete_if_unread(&mut self, body: &mut Body, insts: &[MInst], mut flag: Option<VFlag>) {
        while let Some(range) = flag.map(|flag| &mut self.ranges[flag])
            && let Some(index) = range.unread_definition.take()
        {
            body.insts[index as usize] = MInst::deleted();
            flag = insts[range.definition as usize].flag_read();
        }
    }
}

/// An instruction names a flag either in a field of its own, or as an operand.
fn rename(field: &mut PackedOption<VFlag>, operand: &mut Operand, to: VFlag) {
    match field.is_some() {
        true => *field = to.into(),
        false => *operand = Operand::flag(to),
    }
}
