//! Checks legalized reads, by evaluating each one to the bytes that it is made of.

use cranelift_codegen::ir::types::{F32, I32};
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstructionData, Opcode, Value};

use crate::abi::layout::{inline_data, record};
use crate::ir::{Intrinsic, Intrinsics, Shader, instructions, unsigned_constant};
use crate::{Error, ErrorKind, Result, Target};

/// More instructions than the widest vector of the narrowest lanes takes to rebuild.
const FUEL: u32 = 1024;

/// Dwords from the first to before the second.
type Span = (u64, u64);

fn fault(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// Checks that only legal reads are left, and returns their regions in order.
pub(crate) fn check_legal_form(function: &Function, target: Target) -> Result<Vec<Span>> {
    let view = View::of(function);
    let grf = u64::from(target.grf_bytes() / 4);
    let mut regions = Vec::new();
    for (inst, intrinsic) in view.calls() {
        let fail = |message: &str| Err(fault(message).at(function, inst));
        if matches!(intrinsic, Intrinsic::GlobalPtr | Intrinsic::LocalPtr) {
            return fail("this pointer is not yet a read of inline data");
        }
        let Some(read) = view.read(inst) else { continue };
        let (first, end) = read.span;
        if ![I32, F32].contains(&view.dfg.value_type(view.dfg.first_result(inst))) {
            return fail("this read is not of one dword");
        }
        if view.place(read).is_none() {
            return fail("this index may lie outside its region");
        }
        if first % grf != 0 && first / grf != (end - 1) / grf {
            return fail("this region crosses a GRF boundary, but does not start at one");
        }
        regions.push((read.span, inst));
    }
    regions.sort_unstable();
    regions.dedup_by_key(|&mut (span, _)| span);
    match regions.windows(2).find(|pair| pair[0].0.1 > pair[1].0.0) {
        Some(pair) => Err(fault("this region overlaps another").at(function, pair[1].1)),
        None => Ok(regions.into_iter().map(|(span, _)| span).collect()),
    }
}

/// Checks that `after` is legal, has the least plan, and gives each read's value the same bytes.
pub(crate) fn check_legalization(before: &Shader, after: &Shader, target: Target) -> Result<()> {
    let regions = check_legal_form(&after.function, target)?;
    let (old, new) = (View::of(&before.function), View::of(&after.function));
    let mut spans = Vec::new();
    for (inst, intrinsic) in old.calls() {
        let &[value] = old.dfg.inst_results(inst) else { continue };
        let exists = new.dfg.value_is_valid(value);
        let is_same = if let Some(read) = old.read(inst) {
            spans.push(read.span);
            let length = old.dfg.value_type(value).bytes().into();
            exists
                && (new.defining(value).and_then(|inst| new.read(inst)) == Some(read)
                    || new.bytes(value, &mut { FUEL }) == Some(old.meaning(read, length)))
        } else if let Some(expected) = pointer(intrinsic, before.stage.runs_in_walker()) {
            exists && new.inline_pointer(value) == Some(expected)
        } else {
            true
        };
        if !is_same {
            return Err(fault(format!("{value} has changed")).at(&before.function, inst));
        }
    }
    let least = least_regions(&spans, target.grf_bytes() as usize / 4);
    if regions != least {
        let message = format!("the regions span {regions:?}, but the least ones span {least:?}");
        return Err(fault(message).in_function(&after.function));
    }
    Ok(())
}

/// The qword of r2 that gives a pointer, and what is added to it.
fn pointer(intrinsic: Intrinsic, in_walker: bool) -> Option<(u64, u64)> {
    let (qword, addend) = match (intrinsic, in_walker) {
        (Intrinsic::GlobalPtr, true) => (inline_data::WALKER_GLOBALS, 0),
        (Intrinsic::LocalPtr, true) => (inline_data::WALKER_RECORD, record::IDENTIFIER_BYTES),
        (Intrinsic::GlobalPtr, false) => (inline_data::SPAWNED_GLOBALS, 0),
        (Intrinsic::LocalPtr, false) => (inline_data::SPAWNED_LOCAL_ARGUMENTS, 0),
        _ => return None,
    };
    Some((qword.into(), addend.into()))
}

/// Two neighbours share a region if one read takes both, or if they lie in a GRF whose end a read
/// crosses. Nothing else has to.
fn least_regions(reads: &[Span], grf: usize) -> Vec<Span> {
    let size = reads.iter().map(|read| read.1).max().unwrap_or(0) as usize;
    // How far the reads that start at or before each dword go.
    let mut reach = vec![0; size];
    reads.iter().for_each(|&(first, end)| reach[first as usize] = reach[first as usize].max(end));
    (1..size).for_each(|dword| reach[dword] = reach[dword].max(reach[dword - 1]));
    for boundary in (grf..size).step_by(grf) {
        let furthest = reach[boundary - 1];
        if furthest > boundary as u64 {
            reach[boundary - grf..boundary].fill(furthest);
        }
    }
    let (mut regions, mut start) = (Vec::new(), None);
    for (dword, reach) in (0..).zip(reach).filter(|&(dword, reach)| reach > dword) {
        let first = *start.get_or_insert(dword);
        if reach == dword + 1 {
            regions.push((first, reach));
            start = None;
        }
    }
    regions
}

/// A call of `xe_runtime_value`, or with an index of `xe_runtime_element`.
#[derive(Clone, Copy, PartialEq)]
struct Read {
    span: Span,
    index: Option<Value>,
}

/// A byte of the runtime values, at `offset + 4 * min(index, limit)`.
#[derive(Clone, Copy, PartialEq)]
struct Byte {
    offset: u64,
    index_and_limit: Option<(Value, u64)>,
}

impl Byte {
    /// `length` bytes from here on. In the result, `None` is a zero byte.
    fn and_following(self, length: u64) -> Vec<Option<Self>> {
        (0..length).map(|step| Some(Self { offset: self.offset + step, ..self })).collect()
    }
}

struct View<'a> {
    function: &'a Function,
    dfg: &'a DataFlowGraph,
    intrinsics: Intrinsics,
}

impl<'a> View<'a> {
    fn of(function: &'a Function) -> Self {
        Self { function, dfg: &function.dfg, intrinsics: Intrinsics::of(&function.dfg) }
    }

    fn calls(&self) -> impl Iterator<Item = (Inst, Intrinsic)> {
        let insts = instructions(self.function);
        insts.filter_map(|inst| Some((inst, self.intrinsics.called_by(self.dfg, inst)?)))
    }

    fn defining(&self, value: Value) -> Option<Inst> {
        self.dfg.value_def(value).inst()
    }

    fn constant(&self, value: Value) -> Option<u64> {
        unsigned_constant(self.dfg, value)
    }

    /// The operands of `value`, if it is `opcode` with a constant on the right.
    fn with_constant(&self, opcode: Opcode, value: Value) -> Option<(Value, u64)> {
        match self.dfg.insts[self.defining(value)?] {
            InstructionData::Binary { opcode: found, args } if found == opcode => {
                Some((self.dfg.resolve_aliases(args[0]), self.constant(args[1])?))
            }
            _ => None,
        }
    }

    fn read(&self, inst: Inst) -> Option<Read> {
        let args = self.dfg.inst_args(inst);
        let (count, index) = match self.intrinsics.called_by(self.dfg, inst)? {
            Intrinsic::RuntimeValue => {
                (self.dfg.value_type(self.dfg.first_result(inst)).bytes().div_ceil(4).into(), None)
            }
            Intrinsic::RuntimeElement => {
                (self.constant(args[1])?, Some(self.dfg.resolve_aliases(args[2])))
            }
            _ => return None,
        };
        let first = self.constant(args[0])?;
        Some(Read { span: (first, first + count), index })
    }

    /// The bytes that a read is defined to give.
    fn meaning(&self, read: Read, length: u64) -> Vec<Option<Byte>> {
        let (first, end) = read.span;
        let limit = (end - first).saturating_sub(length.div_ceil(4));
        let index = read.index.filter(|_| limit > 0);
        let start = match index.and_then(|index| self.constant(index)) {
            Some(index) => Byte { offset: 4 * (first + index.min(limit)), index_and_limit: None },
            None => Byte { offset: 4 * first, index_and_limit: index.map(|index| (index, limit)) },
        };
        start.and_following(length)
    }

    /// Where a dword read starts, if its index is seen to stay within its region.
    fn place(&self, read: Read) -> Option<Byte> {
        let (first, end) = read.span;
        let (step, index_and_limit) = match read.index.map(|index| (index, self.constant(index))) {
            None => (0, None),
            Some((_, Some(constant))) => (constant, None),
            Some((index, None)) => {
                let (clamp, step) = self.with_constant(Opcode::Iadd, index).unwrap_or((index, 0));
                (step, Some(self.with_constant(Opcode::Umin, clamp)?))
            }
        };
        let last = first + step + index_and_limit.map_or(0, |(_, limit)| limit);
        (last < end).then_some(Byte { offset: 4 * (first + step), index_and_limit })
    }

    /// The little-endian bytes of a value that is put together from dword reads.
    fn bytes(&self, value: Value, fuel: &mut u32) -> Option<Vec<Option<Byte>>> {
        *fuel = fuel.checked_sub(1)?;
        let inst = self.defining(value)?;
        let length = self.dfg.value_type(value).bytes() as usize;
        let args = self.dfg.inst_args(inst);
        let mut operand = |index: usize| self.bytes(args[index], fuel);
        let shift = || {
            let bits = self.constant(args[1])? as usize;
            (bits.is_multiple_of(8) && bits < 8 * length).then_some(bits / 8)
        };
        let mut bytes = match self.dfg.insts[inst] {
            InstructionData::TernaryImm8 { opcode: Opcode::Insertlane, imm, .. } => {
                let (mut vector, lane) = (operand(0)?, operand(1)?);
                vector.chunks_mut(lane.len()).nth(imm.into())?.copy_from_slice(&lane);
                vector
            }
            data => match data.opcode() {
                Opcode::Call => self.place(self.read(inst)?)?.and_following(4),
                Opcode::Ireduce | Opcode::Uextend | Opcode::Bitcast => operand(0)?,
                Opcode::Splat => operand(0)?.into_iter().cycle().take(length).collect(),
                Opcode::Ushr => operand(0)?.split_off(shift()?),
                Opcode::Ishl => [vec![None; shift()?], operand(0)?].concat(),
                Opcode::Bor => (operand(0)?.into_iter().zip(operand(1)?))
                    .map(|(a, b)| (a.is_none() || b.is_none()).then_some(a.or(b)))
                    .collect::<Option<_>>()?,
                _ => return None,
            },
        };
        bytes.resize(length, None);
        Some(bytes)
    }

    fn inline_pointer(&self, value: Value) -> Option<(u64, u64)> {
        let (base, addend) = self.with_constant(Opcode::Iadd, value).unwrap_or((value, 0));
        let call = self.defining(base)?;
        let is_inline = self.intrinsics.called_by(self.dfg, call)? == Intrinsic::InlineData;
        Some((self.constant(*self.dfg.inst_args(call).first().filter(|_| is_inline)?)?, addend))
    }
}
