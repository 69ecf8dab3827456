//! Checks a whole allocation, without the live ranges or anything else that the allocators used.
//!
//! It follows one lane through the steps of the [`Assignment`], tracking which values each place
//! holds, as regalloc2's own checker does. Every read must find its value. Unlike that checker it also
//! knows that a lane waits, parked, while the thread runs the blocks between a branch and its target:
//! whatever those blocks write without the mask, or in another layout, is lost to the lane.

mod contents;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cranelift_codegen::entity::EntityRef;

use self::contents::{Contents, Effect, Storage, Value};
use super::{Assignment, Home, Step};
use crate::analysis::BlockOrder;
use crate::codegen::config::Row;
use crate::codegen::mir::{
    Base, Class, DST, Layout, MBlock, MInst, MOp, Operand, Terminator, VReg,
};
use crate::isa::Reg;
use crate::{Error, ErrorKind, Result};

type Verdict = std::result::Result<(), String>;

/// Which bytes of a row belong to which lane.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ownership {
    Dwords,
    /// The first or the second row of a qword for each lane.
    Qwords(u16),
    /// No lane owns the row, or this dword of it.
    Shared(Option<u16>),
}

impl Ownership {
    /// Whether a write by other lanes, laid out so, destroys what a parked lane has there.
    fn is_lost_to(self, write: Self) -> bool {
        match (self, write) {
            (Self::Shared(Some(held)), Self::Shared(Some(written))) => held == written,
            (Self::Shared(_), _) => true,
            _ => self != write,
        }
    }
}

pub(crate) fn check(assignment: &Assignment, order: &BlockOrder) -> Result<()> {
    let effects = Vec::from_iter(assignment.body.blocks.keys().map(|_| Vec::new()));
    let mut checker =
        Checker { assignment, order, effects, writes: BTreeMap::new(), begun: BTreeSet::new() };
    let mut outcome = Ok(());
    assignment.walk(|block, step| {
        if outcome.is_ok() {
            outcome = checker.record(block, &step).map_err(|fault| format!("{fault}: {step:?}"));
        }
    });
    outcome.and_then(|()| checker.follow_lane()).map_err(|fault| {
        Error::new(ErrorKind::Internal, format!("the allocation is wrong: {fault}"))
    })
}

/// The block of a write, and the register that it writes. A move has none.
type Write = (MBlock, Option<VReg>);

struct Checker<'a> {
    assignment: &'a Assignment<'a>,
    order: &'a BlockOrder,
    /// For each block.
    effects: Vec<Vec<Effect>>,
    /// Every write to each row, in the order of the layout.
    writes: BTreeMap<(Row, Ownership), Vec<Write>>,
    /// The rows of tuples that have been written at least in part.
    begun: BTreeSet<Value>,
}

impl Checker<'_> {
    /// The row of an operand that lies in a GRF, and its offset there.
    fn row_of(&self, placed: Operand) -> Option<(Row, u16)> {
        let Base::Fixed(Reg::Grf(grf)) = placed.base else { return None };
        Some(self.assignment.config.row_of(grf, placed.byte))
    }

    fn record(&mut self, block: MBlock, step: &Step) -> Verdict {
        let effect = match *step {
            Step::Inst { original, placed } => return self.record_inst(block, original, placed),
            Step::Move { to, from } => {
                let [to, from] = [to, from].map(|home| match home {
                    Home::Register(row) => Storage::Row(row, None),
                    Home::Spilled(slot) => Storage::Spill(slot),
                });
                self.note_write(block, to, Ownership::Dwords, None)?;
                Effect::Move { to, from }
            }
            Step::ScalarMove { to, from, parameter } => {
                let is_saved = to == Operand::grf(self.assignment.config.temporary());
                let [to, source] = [to, from]
                    .map(|it| self.row_of(it).map(|(row, byte)| Storage::Row(row, Some(byte / 4))));
                let to = to.ok_or("a scalar is not in a row")?;
                if !is_saved {
                    self.note_write(block, to, Ownership::Shared(to.dword()), Some(parameter))?;
                }
                match (self.unallocated(from), source) {
                    (Some(value), _) => Effect::Write { to, value, is_partial: false },
                    (None, from) => {
                        Effect::Move { to, from: from.ok_or("a scalar is not in a row")? }
                    }
                }
            }
            Step::End => match self.assignment.body.blocks[block].terminator {
                Terminator::Branch { cond, .. } => Effect::Read(
                    Storage::Flag(self.assignment.flags[cond.flag].0),
                    Value::Flag(cond.flag),
                ),
                _ => return Ok(()),
            },
        };
        self.effects[block.index()].push(effect);
        Ok(())
    }

    /// The value of an immediate, or of a dword of the thread's payload.
    fn unallocated(&self, dword: Operand) -> Option<Value> {
        let first_allocated = self.assignment.config.allocatable().start;
        let payload = self.row_of(dword).filter(|(row, _)| row.0 < first_allocated);
        dword.constant().map(Value::Constant).or(payload.map(|(row, byte)| Value::Fixed(row, byte)))
    }

    fn record_inst(&mut self, block: MBlock, original: &MInst, placed: &MInst) -> Verdict {
        let mut effects = Vec::new();
        for index in [0, 1, 2, DST] {
            let Some(vreg) = original.operands()[index].vreg() else { continue };
            for (storage, value) in self.extent(original, placed, index)? {
                effects.push(if index == DST {
                    self.note_write(block, storage, self.ownership(storage, value), Some(vreg))?;
                    let is_tuple =
                        matches!(self.assignment.body.vregs[vreg].class, Class::Tuple { .. });
                    Effect::Write {
                        to: storage,
                        value,
                        is_partial: is_tuple && !self.begun.insert(value),
                    }
                } else {
                    Effect::Read(storage, value)
                });
            }
        }
        // An indirect read keeps its addresses in its destination until it reads the table.
        if matches!(original.op, MOp::Indirect { .. }) && original.srcs[0].vreg().is_some() {
            effects.extend(
                self.extent(original, placed, 0)?.into_iter().map(|it| Effect::Read(it.0, it.1)),
            );
        }
        let [read, written] = [original.flag_read(), original.flag_written()].map(|flag| {
            flag.map(|it| (Storage::Flag(self.assignment.flags[it].0), Value::Flag(it)))
        });
        if read.zip(written).is_some_and(|(read, written)| read.0 != written.0) {
            return Err("an instruction names two flags".into());
        }
        effects.extend(read.map(|(from, value)| Effect::Read(from, value)));
        effects.extend(written.map(|(to, value)| Effect::Write { to, value, is_partial: false }));
        self.effects[block.index()].extend(effects);
        Ok(())
    }

    /// Where a virtual operand has been placed, with the value that belongs in each place.
    fn extent(
        &self,
        original: &MInst,
        placed: &MInst,
        index: usize,
    ) -> Result<Vec<(Storage, Value)>, String> {
        let (operand, at) = (original.operands()[index], placed.operands()[index]);
        let (vreg, (row, byte)) =
            operand.vreg().zip(self.row_of(at)).ok_or("a register has no row")?;
        let row_bytes = self.assignment.config.row_bytes() as u16;
        let bytes = match (original.op, original.message_rows(index)) {
            (_, Some(rows)) => u16::from(rows) * row_bytes,
            (MOp::Indirect { table_dwords }, _) if index == 0 => 4 * u16::from(table_dwords),
            _ => {
                u16::from(original.exec.size - 1) * u16::from(operand.pitch())
                    + u16::from(operand.ty.bytes())
            }
        };
        if self.assignment.body.vregs[vreg].class == Class::Scalar {
            let dword = |it| {
                (Storage::Row(row, Some(byte / 4 + it)), Value::Dword(vreg, operand.byte / 4 + it))
            };
            return Ok((0..bytes.div_ceil(4)).map(dword).collect());
        }
        if byte != operand.byte % row_bytes {
            return Err("a register does not start a row".into());
        }
        let whole = |it| {
            (
                Storage::Row(Row(row.0 + it as u8), None),
                Value::Row(vreg, operand.byte / row_bytes + it),
            )
        };
        Ok((0..(byte + bytes).div_ceil(row_bytes)).map(whole).collect())
    }

    fn ownership(&self, storage: Storage, value: Value) -> Ownership {
        let Value::Row(vreg, index) = value else { return Ownership::Shared(storage.dword()) };
        match self.assignment.body.vregs[vreg].class.layout() {
            Layout::Vectors => Ownership::Dwords,
            Layout::Qwords => Ownership::Qwords(index % 2),
            Layout::Scalars | Layout::Opaque => Ownership::Shared(None),
        }
    }

    fn note_write(
        &mut self,
        block: MBlock,
        to: Storage,
        ownership: Ownership,
        vreg: Option<VReg>,
    ) -> Verdict {
        let Storage::Row(row, _) = to else { return Ok(()) };
        self.writes.entry((row, ownership)).or_default().push((block, vreg));
        match self.assignment.config.allocatable().contains(&row.0) {
            true => Ok(()),
            false => Err(format!("row {} is not allocatable", row.0)),
        }
    }

    /// What is known only shrinks, so a read that fails in any round fails for good.
    fn follow_lane(&self) -> Verdict {
        let mut returning = BTreeMap::<MBlock, Contents>::new();
        let row_dwords = self.assignment.config.row_bytes() as u16 / 4;
        loop {
            let (mut arriving, mut again) =
                (BTreeMap::from([(MBlock::new(0), Contents::default())]), false);
            while let Some((block, mut contents)) = arriving.pop_first() {
                returning.get(&block).inspect(|later| _ = contents.keep_common(later));
                for effect in &self.effects[block.index()] {
                    contents
                        .apply(effect, row_dwords)
                        .map_err(|fault| format!("in {block}, {fault}"))?;
                }
                for &target in self.assignment.body.blocks[block].terminator.targets() {
                    let carried = self.cross_edge(contents.clone(), block, target);
                    let known = if target > block { &mut arriving } else { &mut returning };
                    let has_changed = match known.get_mut(&target) {
                        Some(known) => known.keep_common(&carried),
                        None => known.insert(target, carried).is_none(),
                    };
                    again |= has_changed && target <= block;
                }
            }
            if !again {
                return Ok(());
            }
        }
    }

    fn cross_edge(&self, mut contents: Contents, from: MBlock, to: MBlock) -> Contents {
        let blocks = &self.assignment.body.blocks;
        let (arguments, parameters) = (blocks[from].terminator.arguments(), &blocks[to].parameters);
        let vectors = arguments.vectors.iter().zip(&parameters.vectors);
        let scalar = |dword: &Operand| {
            dword.vreg().map(|it| Value::Dword(it, dword.byte / 4)).or(self.unallocated(*dword))
        };
        let scalars = arguments.scalars.iter().zip(&parameters.scalars);
        contents.pass(
            (vectors.map(|(&argument, &parameter)| {
                (Value::Row(argument, 0), Value::Row(parameter, 0))
            }))
            .chain(
                scalars.filter_map(|(argument, parameter)| scalar(argument).zip(scalar(parameter))),
            ),
        );
        let skipped = self.run_while_parked(from, to);
        contents.retain(|storage, value| match storage {
            Storage::Row(row, _) => {
                skipped.is_empty() || self.survives(row, storage, value, &skipped)
            }
            Storage::Spill(_) => true,
            Storage::Flag(_) => false,
        });
        contents
    }

    /// The blocks that other lanes may run between a lane's leaving one block and entering another.
    fn run_while_parked(&self, from: MBlock, to: MBlock) -> Range<MBlock> {
        let blocks = &self.assignment.body.blocks;
        let [source, target] = [from, to].map(|block| blocks[block].position);
        let count_while = |holds: &dyn Fn(_) -> bool| {
            MBlock::new(blocks.values().as_slice().partition_point(|data| holds(data.position)))
        };
        let start = match self.order.outermost_left(source, target) {
            Some(left) => count_while(&|it| it < self.order.loops()[left].header),
            None => MBlock::new(from.index() + 1),
        };
        match self.order.innermost_loop(target).filter(|_| to <= from) {
            Some(repeated) => start..count_while(&|it| it <= self.order.loops()[repeated].last),
            None => start..to,
        }
    }

    /// Other lanes may write the same register: their own part of it, or a value that is uniform.
    fn survives(&self, row: Row, storage: Storage, value: Value, blocks: &Range<MBlock>) -> bool {
        let own =
            if let Value::Row(vreg, _) | Value::Dword(vreg, _) = value { Some(vreg) } else { None };
        let layouts =
            self.writes.range((row, Ownership::Dwords)..=(row, Ownership::Shared(Some(u16::MAX))));
        let mut harmful =
            layouts.filter(|(key, _)| self.ownership(storage, value).is_lost_to(key.1));
        harmful.all(|(_, writes)| {
            let later = &writes[writes.partition_point(|write| write.0 < blocks.start)..];
            later
                .iter()
                .take_while(|write| write.0 < blocks.end)
                .all(|write| own.is_some() && write.1 == own)
        })
    }
}
