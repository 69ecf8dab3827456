//! Generates raygen shaders whose result is defined, whatever the order of the lanes.
//!
//! A program works on a pool of variables. Its graph is arbitrary, irreducible loops included, and
//! a count of backward branches ends it. Values start from constants, from runtime values that all
//! lanes share, and from each lane's own area of one buffer, where the variables also end up.

mod expression;
mod memory;

use arbitrary::{Result, Unstructured};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{
    F16, F32, F32X4, F64, I8, I8X16, I16, I16X8, I32, I32X4, I64, I64X2,
};
use cranelift_codegen::ir::{
    Block, Function, InstBuilder, JumpTableData, MemFlagsData, StackSlot, TrapCode, Type,
    UserFuncName, Value,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use crate::{Intrinsic, Shader, Stage, Target, XeBuilder};

pub(crate) use expression::interesting_bits;
pub(crate) use memory::SLOT_BYTES;

/// The runtime values: the buffer's address in the first two dwords, then any data.
pub(crate) const RUNTIME_DWORDS: u32 = 24;
/// The buffer starts with data that lanes only read, then counters that they all add to.
const CONSTANT_BYTES: u32 = 256;
const COUNTER_BYTES: u32 = 64;
/// Each lane's area follows: bytes to work on, then the last values of the slots and variables.
const WORK_BYTES: u32 = 256;
const MAX_SLOTS: u32 = 3;
const MAX_VARIABLES: u32 = 160;
const LANE_BYTES: u32 = WORK_BYTES + SLOT_BYTES * MAX_SLOTS + 16 * MAX_VARIABLES;

/// The size of the buffer for a launch of this width.
pub(crate) fn buffer_bytes(lanes: u32) -> usize {
    (CONSTANT_BYTES + COUNTER_BYTES + lanes * LANE_BYTES) as usize
}

/// Names a byte of the buffer.
pub(crate) fn describe(byte: usize) -> String {
    match (byte as u32).checked_sub(CONSTANT_BYTES + COUNTER_BYTES) {
        Some(offset) => format!("byte {} of lane {}", offset % LANE_BYTES, offset / LANE_BYTES),
        None => format!("shared byte {byte}"),
    }
}

pub(crate) fn generate(input: &mut Unstructured, target: Target, stage: Stage) -> Result<Shader> {
    let mut function = Function::new();
    function.name = UserFuncName::testcase("main");
    let mut context = FunctionBuilderContext::new();
    let mut generator =
        Generator::new(input, FunctionBuilder::new(&mut function, &mut context), target, stage)?;
    generator.body()?;
    generator.builder.seal_all_blocks();
    Ok(Shader::new(function, stage))
}

struct Generator<'a, 'data> {
    input: &'a mut Unstructured<'data>,
    builder: FunctionBuilder<'a>,
    stage: Stage,
    /// The types in use, some repeated to make them likelier.
    types: Vec<Type>,
    variables: Vec<(Variable, Type)>,
    slots: Vec<StackSlot>,
    /// A hardware stack, used as one more place to keep things.
    stack: Option<Value>,
    /// How many more backward branches a lane may take.
    fuel: Variable,
    lane: Value,
    buffer: Value,
    /// This lane's part of the buffer.
    area: Value,
    /// Whether the expression being built is the same in all lanes.
    is_uniform: bool,
    /// Out of 8, how many statements are uniform.
    uniformity: u8,
    /// Whether the program is mostly control flow, around a few counters.
    is_skeleton: bool,
}

impl<'a, 'data> Generator<'a, 'data> {
    fn new(
        input: &'a mut Unstructured<'data>,
        mut builder: FunctionBuilder<'a>,
        target: Target,
        stage: Stage,
    ) -> Result<Self> {
        let entry = builder.create_block();
        builder.switch_to_block(entry);
        let zero = builder.ins().iconst(I32, 0);
        let lane = match stage {
            Stage::Compute => builder.intrinsic(Intrinsic::LocalIndex, None, &[]),
            _ => builder.intrinsic(Intrinsic::WalkerLaunchId, None, &[zero]),
        };
        let buffer = builder.intrinsic(Intrinsic::RuntimeValue, Some(I64), &[zero]);
        let [lane, buffer] = [lane, buffer].map(|call| builder.inst_results(call)[0]);
        let [stride, first] = [LANE_BYTES, CONSTANT_BYTES + COUNTER_BYTES]
            .map(|bytes| builder.ins().iconst(I32, i64::from(bytes)));
        let offset = builder.ins().imul(lane, stride);
        let offset = builder.ins().iadd(offset, first);
        let offset = builder.ins().uextend(I64, offset);
        let area = builder.ins().iadd(buffer, offset);

        let fuel = builder.declare_var(I32);
        let laps = builder.ins().iconst(I32, input.int_in_range(1..=12)?);
        builder.def_var(fuel, laps);

        let is_skeleton = input.ratio(1, 3)?;
        let mut types = vec![I32, I32];
        for group in [
            &[F32, F32][..],
            &[I64],
            &[I8, I16],
            &[F16],
            &[F64],
            &[I8X16, I16X8, I32X4, I64X2, F32X4],
        ] {
            let is_supported = group != [F64] || target.description().has_64_bit_types;
            if input.ratio(1, if group[0].is_vector() { 5 } else { 2 })?
                && is_supported
                && !is_skeleton
            {
                types.extend(group);
            }
        }
        let uniformity = input.int_in_range(0..=7)?;
        Ok(Self {
            input,
            builder,
            stage,
            types,
            variables: Vec::new(),
            slots: Vec::new(),
            stack: None,
            fuel,
            lane,
            buffer,
            area,
            is_uniform: false,
            uniformity,
            is_skeleton,
        })
    }

    fn body(&mut self) -> Result<()> {
        self.create_slots()?;
        // Now and then, more variables than there are registers.
        let most = if self.input.ratio(1, 6)? { MAX_VARIABLES } else { 12 };
        for _ in 0..self.input.int_in_range(2..=most)? {
            let ty = *self.input.choose(&self.types)?;
            let variable = self.builder.declare_var(ty);
            self.is_uniform = self.is_uniform_variable(self.variables.len());
            let value = self.source(ty)?;
            self.builder.def_var(variable, value);
            self.variables.push((variable, ty));
        }

        let count = self.input.int_in_range(1..=if self.is_skeleton { 24 } else { 12 })?;
        let blocks: Vec<_> = (0..=count).map(|_| self.builder.create_block()).collect();
        self.builder.ins().jump(blocks[0], &[]);
        for index in 0..count {
            self.builder.switch_to_block(blocks[index]);
            for _ in 0..self.input.int_in_range(0..=if self.is_skeleton { 2 } else { 5 })? {
                self.statement()?;
            }
            self.terminator(&blocks, index)?;
        }

        self.builder.switch_to_block(blocks[count]);
        self.publish_slots();
        let mut offset = WORK_BYTES + SLOT_BYTES * MAX_SLOTS;
        for (variable, ty) in self.variables.clone() {
            let value = self.builder.use_var(variable);
            let value = self.observed(value);
            offset = offset.next_multiple_of(ty.bytes());
            self.builder.ins().store(MemFlagsData::trusted(), value, self.area, offset as i32);
            offset += ty.bytes();
        }
        self.builder.ins().return_(&[]);
        Ok(())
    }

    /// Whether only uniform expressions are assigned to it. Control flow can still part its lanes.
    fn is_uniform_variable(&self, index: usize) -> bool {
        index % 8 < self.uniformity.into()
    }

    fn statement(&mut self) -> Result<()> {
        self.is_uniform = false;
        match self.input.int_in_range(0..=63)? {
            0..=29 if self.is_skeleton => self.count()?,
            30..=61 if self.is_skeleton => self.count_in_memory()?,
            0..=33 => {
                let index = self.input.choose_index(self.variables.len())?;
                let (variable, ty) = self.variables[index];
                self.is_uniform = self.is_uniform_variable(index);
                let value = self.expression(ty, 2)?;
                self.builder.def_var(variable, value);
            }
            34..=39 => self.copy_run()?,
            40..=56 => self.store()?,
            57..=62 => self.atomic()?,
            _ => {
                let value = self.expression(I32, 1)?;
                self.builder.ins().trapz(value, TrapCode::unwrap_user(1));
            }
        }
        Ok(())
    }

    /// Adds to a variable, or copies another to it.
    fn count(&mut self) -> Result<()> {
        let index = self.input.choose_index(self.variables.len())?;
        let (variable, ty) = self.variables[index];
        self.is_uniform = self.is_uniform_variable(index);
        let mut value = self.expression(ty, 0)?;
        if self.input.ratio(2, 3)? {
            let old = self.builder.use_var(variable);
            value = self.builder.ins().iadd(old, value);
        }
        self.builder.def_var(variable, value);
        Ok(())
    }

    /// Ends `blocks[index]`. The last block is the exit.
    fn terminator(&mut self, blocks: &[Block], index: usize) -> Result<()> {
        self.is_uniform = self.input.int_in_range(0..=7)? < self.uniformity;
        let (earlier, later) = blocks.split_at(index + 1);
        let near = &later[..later.len().min(3)];
        match self.input.int_in_range(0..=9)? {
            0 | 1 => {
                self.builder.ins().jump(*self.input.choose(near)?, &[]);
            }
            2..=5 => {
                let condition = self.condition(if self.is_skeleton { 0 } else { 2 })?;
                let others = if self.input.ratio(3, 4)? { near } else { later };
                self.builder.ins().brif(condition, later[0], &[], *self.input.choose(others)?, &[]);
            }
            6..=8 => {
                let (left, one) =
                    (self.builder.use_var(self.fuel), self.builder.ins().iconst(I32, 1));
                let left = self.builder.ins().isub(left, one);
                self.builder.def_var(self.fuel, left);
                let mut again = self.builder.ins().icmp(IntCC::SignedGreaterThanOrEqual, left, one);
                if self.input.ratio(3, 4)? {
                    let wanted = self.condition(1)?;
                    again = self.builder.ins().select(wanted, again, wanted);
                }
                let header = *self.input.choose(&earlier[earlier.len().saturating_sub(6)..])?;
                self.builder.ins().brif(again, header, &[], *self.input.choose(near)?, &[]);
            }
            _ => {
                let index = self.index(I32, 7)?;
                let mut calls = Vec::new();
                for _ in 0..self.input.int_in_range(1..=7)? {
                    calls.push(self.builder.func.dfg.block_call(*self.input.choose(later)?, &[]));
                }
                let table =
                    self.builder.create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
                self.builder.ins().br_table(index, table);
            }
        }
        Ok(())
    }
}
