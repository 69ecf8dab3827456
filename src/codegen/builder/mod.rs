//! Makes machine instructions that the hardware accepts, from operands in whatever form they are.

mod arithmetic;
mod lanes;
mod messages;
mod recent;
mod scan;

pub(super) use messages::{fence, stack_ids};
pub(super) use recent::Recent;
pub(super) use scan::Scan;

use super::KernelConfig;
use super::mir::{Base, Body, Class, Cond, Layout, MInst, MOp, Operand, Pair, VFlag, VRegData};
use crate::debug::Tag;
use crate::isa::{AluOp, Condition, DataType, Exec, Modifier, Reg};

pub(super) struct Builder<'a> {
    pub config: KernelConfig,
    pub body: &'a mut Body,
    /// Instructions that go before the entry block.
    pub prologue: Vec<MInst>,
    /// Where the next instruction comes from.
    pub tag: Tag,
    pub in_loop: bool,
    pub uses_floats: bool,
    reusable: Reusable,
    /// Constants that loops use are set once, in the prologue. Each then holds a scalar register for
    /// the whole kernel, so there are at most a few GRFs of them.
    loop_constants: Recent<u32, Operand, 24>,
}

/// What the current block has already put into registers. Reuse lengthens live ranges, so only the
/// latest few of each kind are kept.
#[derive(Default)]
struct Reusable {
    constants: Recent<u32, Operand, 16>,
    qwords: Recent<(Pair, bool), Operand, 4>,
    block_addresses: Recent<Pair, Operand, 4>,
    active_lanes: Option<VFlag>,
}

impl<'a> Builder<'a> {
    pub fn new(config: KernelConfig, body: &'a mut Body) -> Self {
        Self {
            config,
            body,
            prologue: Vec::new(),
            tag: Tag::default(),
            in_loop: false,
            uses_floats: false,
            reusable: Reusable::default(),
            loop_constants: Recent::default(),
        }
    }

    pub fn start_block(&mut self) {
        self.tag = Tag::default();
        self.reusable.constants.clear();
        self.reusable.qwords.clear();
        self.reusable.block_addresses.clear();
        self.reusable.active_lanes = None;
    }

    /// Emits at the start of the thread, where all lanes are active.
    pub fn in_prologue<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let (reusable, in_loop) = (std::mem::take(&mut self.reusable), self.in_loop);
        self.in_loop = false;
        std::mem::swap(&mut self.prologue, &mut self.body.insts);
        let result = emit(self);
        std::mem::swap(&mut self.prologue, &mut self.body.insts);
        (self.reusable, self.in_loop) = (reusable, in_loop);
        result
    }

    pub fn exec(&self, uniform: bool) -> Exec {
        if uniform { Exec::SCALAR } else { self.config.masked() }
    }

    /// A new register, viewed as dwords.
    pub fn register(&mut self, class: Class) -> Operand {
        Operand::of(self.body.vregs.push(VRegData { class, in_loop: self.in_loop }), class)
    }

    pub fn tuple(&mut self, rows: u8, layout: Layout) -> Operand {
        self.register(Class::Tuple { rows, layout })
    }

    /// A new register with `pitch` bytes for each lane, or a scalar one.
    pub fn result(&mut self, uniform: bool, ty: DataType, pitch: u8) -> Operand {
        match (uniform, pitch) {
            (true, _) => self.register(Class::Scalar).view(ty),
            (false, 8) => self.tuple(2, Layout::Qwords).view(ty),
            (false, _) => self.register(Class::Vector).view(ty),
        }
    }

    pub fn flag(&mut self) -> VFlag {
        self.body.flags.push(())
    }

    /// Appends an instruction as it is.
    pub fn push(&mut self, inst: MInst) {
        self.body.insts.push(MInst { tag: self.tag, ..inst });
    }

    /// Appends an ALU instruction, after moving the sources that it cannot read where they are.
    pub fn emit(&mut self, mut inst: MInst) {
        if inst.srcs[0].constant().is_some() {
            commute(&mut inst);
        }
        let (aligns, three_source) = (inst.aligns_sources(), inst.is_three_source());
        self.uses_floats |= inst.has_floats();
        for index in 0..3 {
            let source = inst.srcs[index];
            inst.srcs[index] = match source.base {
                Base::None => break,
                Base::Immediate(_) => match immediate_for(&inst, index) {
                    Some(immediate) => immediate,
                    None => self.in_register(source),
                },
                _ if source.is_uniform() => continue,
                _ if aligns => self.with_pitch(source, inst.dst.pitch()),
                // The first two of three sources have no encoding for a stride of 2.
                _ if three_source && index < 2 && source.stride > 1 => self.with_pitch(source, 4),
                // The third has no region of its own: it lies as the destination does.
                _ if three_source && index == 2 => self.with_pitch(source, inst.dst.pitch()),
                _ => continue,
            };
        }
        self.push(inst);
    }

    /// An instruction that defines a new register, which is a scalar one if all sources are uniform.
    pub fn defining<const N: usize>(
        &mut self,
        op: AluOp,
        ty: DataType,
        sources: [Operand; N],
    ) -> MInst {
        let uniform = sources.iter().all(|source| source.is_uniform());
        let dst = self.result(uniform, ty, ty.bytes().max(sources[0].ty.bytes()));
        MInst::alu(op, self.exec(uniform), dst, sources)
    }

    pub fn define(&mut self, inst: MInst) -> Operand {
        self.emit(inst);
        inst.dst
    }

    pub fn alu<const N: usize>(
        &mut self,
        op: AluOp,
        ty: DataType,
        sources: [Operand; N],
    ) -> Operand {
        let inst = self.defining(op, ty, sources);
        self.define(inst)
    }

    pub fn select(&mut self, cond: Cond, a: Operand, b: Operand) -> Operand {
        if a == b {
            return a;
        }
        let uniform = cond.uniform && a.is_uniform() && b.is_uniform();
        let dst = self.result(uniform, DataType::Ud, 4);
        let sources = [a, b].map(|source| source.view(DataType::Ud));
        self.define(MInst::alu(AluOp::Sel, self.exec(uniform), dst, sources).predicated(cond))
    }

    /// Sets a flag from a `cmp`, or from the result of another operation. With `only_where`, it
    /// tests the lanes where that condition holds, and the others keep their bit.
    pub fn test(
        &mut self,
        op: AluOp,
        condition: Condition,
        [a, b]: [Operand; 2],
        only_where: Option<Cond>,
    ) -> Cond {
        let uniform =
            a.is_uniform() && b.is_uniform() && only_where.is_none_or(|cond| cond.uniform);
        // A uniform test sets every bit, so that per-lane and scalar instructions can both
        // be predicated on it.
        let exec = if uniform { self.config.unmasked() } else { self.config.masked() };
        // Each `hf` has a dword to itself, and float sources must lie as the destination does.
        let stride = if a.ty == DataType::Hf { 2 } else { 1 };
        let null = Operand { ty: a.ty, stride, ..Operand::NONE };
        let flag = self.flag();
        let test = MInst::alu(op, exec, null, [a, b]).setting(condition, flag);
        self.emit(only_where.map_or(test, |cond| test.predicated(cond)));
        Cond { flag, invert: false, uniform }
    }

    /// An immediate in a scalar register; anything else as it is.
    pub fn in_register(&mut self, operand: Operand) -> Operand {
        let Some(bits) = operand.constant() else { return operand };
        let known = self.reusable.constants.get(bits).or_else(|| self.loop_constants.get(bits));
        let scalar = known.unwrap_or_else(|| {
            let set = |builder: &mut Self| {
                let scalar = builder.register(Class::Scalar);
                builder.push(MInst::mov(Exec::SCALAR, scalar, Operand::immediate(bits)));
                scalar
            };
            if self.in_loop && !self.loop_constants.is_full() {
                let scalar = self.in_prologue(set);
                return self.loop_constants.insert(bits, scalar);
            }
            let scalar = set(self);
            self.reusable.constants.insert(bits, scalar)
        });
        scalar.view(operand.ty)
    }

    /// The operand with `pitch` bytes for each lane, from the start of a GRF.
    pub fn with_pitch(&mut self, operand: Operand, pitch: u8) -> Operand {
        if operand.pitch() == pitch && u32::from(operand.byte) % self.config.row_bytes() == 0 {
            return operand;
        }
        // Only integer moves may change the layout.
        let bits = if operand.ty.bytes() == 4 { DataType::Ud } else { DataType::Uw };
        let source = Operand { modifier: Modifier::None, ..operand.view(bits) };
        let copy = self.result(false, DataType::Ud, pitch);
        let op = if pitch == 8 { MOp::Copy } else { MOp::Alu(AluOp::Mov) };
        self.push(MInst::new(op, self.config.masked(), copy, [source]));
        Operand { modifier: operand.modifier, ..copy.view(operand.ty) }
    }

    /// A dword in a register of [`Class::Vector`].
    pub fn in_vector(&mut self, dword: Operand) -> Operand {
        if dword.vreg().is_some_and(|vreg| self.body.vregs[vreg].class == Class::Vector) {
            return dword;
        }
        let copy = self.register(Class::Vector);
        self.push(MInst::mov(self.config.masked(), copy, dword));
        copy
    }

    /// Both halves side by side, as a `uq` operand. It is in a scalar register if they are uniform.
    pub fn qword(&mut self, value: Pair) -> Operand {
        value.as_qword().unwrap_or_else(|| self.gather(value, value.is_uniform()))
    }

    /// A qword for each lane, as a message wants its addresses.
    pub fn lane_qwords(&mut self, value: Pair) -> Operand {
        let laid_out = value.as_qword().filter(|qword| !qword.is_uniform());
        laid_out.unwrap_or_else(|| self.gather(value, false))
    }

    /// A uniform qword at the start of a GRF, as a block load wants its address.
    pub fn block_address(&mut self, value: Pair) -> Operand {
        let starts_row = |qword: &Operand| match qword.base {
            Base::Virtual(vreg) => {
                self.body.vregs[vreg].class != Class::Scalar
                    && u32::from(qword.byte) % self.config.row_bytes() == 0
            }
            base => matches!(base, Base::Fixed(Reg::Grf(_))) && qword.byte == 0,
        };
        let known = self.reusable.block_addresses.get(value);
        value.as_qword().filter(starts_row).or(known).unwrap_or_else(|| {
            let payload = self.tuple(1, Layout::Scalars);
            self.copy_qword(MOp::Copy, payload, value);
            self.reusable.block_addresses.insert(value, payload)
        })
    }

    fn gather(&mut self, value: Pair, uniform: bool) -> Operand {
        self.reusable.qwords.get((value, uniform)).unwrap_or_else(|| {
            let qword = self.result(uniform, DataType::Uq, 8);
            self.copy_qword(MOp::Copy, qword, value);
            self.reusable.qwords.insert((value, uniform), qword)
        })
    }

    /// Writes a 64-bit value to a qword, or to one for each lane.
    pub fn copy_qword(&mut self, op: MOp, qword: Operand, value: Pair) {
        let (exec, to) = (self.exec(qword.is_uniform()), Pair::of_qword(qword));
        match value.as_qword() {
            Some(from) if self.config.description().has_64_bit_types => {
                self.push(MInst::new(op, exec, qword.view(DataType::Uq), [from]));
            }
            Some(_) if qword.is_uniform() => {
                self.push(MInst::mov(
                    Exec::unmasked(2),
                    to.low.with_stride(1),
                    value.low.with_stride(1),
                ));
            }
            _ => {
                self.push(MInst::new(op, exec, to.low, [value.low]));
                self.push(MInst::new(op, exec, to.high, [value.high]));
            }
        }
    }

    /// A copy of a payload, because the two payloads of a message may not overlap.
    pub fn duplicate(&mut self, payload: Operand, rows: u8) -> Operand {
        if payload.pitch() == 8 {
            let copy = self.tuple(2, Layout::Qwords);
            self.copy_qword(MOp::Alu(AluOp::Mov), copy, Pair::of_qword(payload));
            return copy;
        }
        let (copy, row_bytes) = (self.tuple(rows, Layout::Vectors), self.config.row_bytes());
        for start in (0..rows).map(|grf| u32::from(grf) * row_bytes) {
            let part = payload.view(DataType::Ud).offset(start);
            self.push(MInst::mov(self.config.masked(), copy.offset(start), part));
        }
        copy
    }

    /// Dwords for each lane, one to a GRF.
    pub fn payload(&mut self, parts: &[Operand]) -> Operand {
        let row_bytes = self.config.row_bytes();
        let first = parts[0];
        let packed = first.pitch() == 4 && u32::from(first.byte) % row_bytes == 0;
        if packed && (0..).zip(parts).all(|(index, &part)| part == first.offset(index * row_bytes))
        {
            return first;
        }
        let tuple = self.tuple(parts.len() as u8, Layout::Vectors);
        for (index, &part) in (0..).zip(parts) {
            let dst = tuple.offset(index * row_bytes);
            self.push(MInst::new(MOp::Copy, self.config.masked(), dst, [part]));
        }
        tuple
    }
}

/// Swaps the first two sources where the instruction can be made to mean the same.
fn commute(inst: &mut MInst) {
    match inst.op {
        MOp::Alu(AluOp::Add | AluOp::And | AluOp::Or | AluOp::Xor) => {}
        MOp::Alu(AluOp::Mul) if inst.dst.ty.is_float() => {}
        MOp::Alu(AluOp::Sel) => {
            if let Some(predicate) = &mut inst.predicate {
                predicate.invert ^= true;
            }
        }
        MOp::Alu(AluOp::Cmp) => {
            inst.condition = inst.condition.map(|condition| match condition {
                Condition::Lt => Condition::Gt,
                Condition::Le => Condition::Ge,
                Condition::Gt => Condition::Lt,
                Condition::Ge => Condition::Le,
                symmetric => symmetric,
            });
        }
        _ => return,
    }
    inst.srcs.swap(0, 1);
}

/// An immediate source in the form that the instruction can hold, if there is one.
fn immediate_for(inst: &MInst, index: usize) -> Option<Operand> {
    let source = inst.srcs[index];
    if inst.is_three_source() {
        return source.as_word().filter(|_| index != 1);
    }
    match (inst.op, index) {
        (MOp::Alu(AluOp::Mov), _) => Some(source),
        // Words are what the compaction tables pair with a dword.
        (_, 1) => Some(source.as_word().unwrap_or(source)),
        _ => None,
    }
}
