//! The oracle: runs one lane's program on Cranelift's interpreter.

use std::ops::Range;

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::immediates::Ieee32;
use cranelift_codegen::ir::types::{F16, F32};
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, GlobalValue, Inst, InstructionData, MemFlagsData, Opcode,
    StackSlot, TrapCode, Type,
};
use cranelift_interpreter::address::{Address, AddressRegion, AddressSize};
use cranelift_interpreter::frame::Frame;
use cranelift_interpreter::instruction::DfgInstructionContext;
use cranelift_interpreter::interpreter::LibCallHandler;
use cranelift_interpreter::state::{InterpreterFunctionRef, MemoryError, State};
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap, step};
use cranelift_interpreter::value::DataValueExt;

use super::half;
use crate::abi::layout::private::ADDRESS_TAG;
use crate::ir::{Intrinsic, Intrinsics, is_big_endian};

/// From one stack slot to the next.
const SLOT_STRIDE: u64 = 1 << 20;

/// The memory that a lane can reach, but for its stack slots.
pub(crate) struct Buffer<'a> {
    pub address: u64,
    pub bytes: &'a mut [u8],
}

/// Runs a function until it returns or traps, and gives what it returns. `call` answers its
/// intrinsics, given their arguments and the type of their one result.
///
/// # Panics
///
/// If an access is misaligned or out of bounds.
pub(crate) fn interpret(
    function: &Function,
    arguments: &[DataValue],
    buffer: Buffer,
    mut call: impl FnMut(Intrinsic, &[DataValue], Type) -> DataValue,
) -> Vec<DataValue> {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let intrinsics = Intrinsics::of(dfg);
    let slots = function.sized_stack_slots.values().map(|slot| vec![0; slot.size as usize]);
    let mut lane = Lane { frame: Frame::new(function), buffer, slots: slots.collect(), excess: 0 };
    let (mut block, mut arguments) = (layout.entry_block().expect("a body"), arguments.to_vec());
    loop {
        lane.frame.set_all(dfg.block_params(block), std::mem::take(&mut arguments));
        for inst in layout.block_insts(block) {
            let operands = lane.frame.get_all(dfg.inst_args(inst));
            let results = match intrinsics.called_by(dfg, inst) {
                Some(intrinsic) => {
                    vec![call(intrinsic, &operands, dfg.value_type(dfg.first_result(inst)))]
                }
                None => match lane.step(inst, &operands) {
                    ControlFlow::Assign(results) => results.into_vec(),
                    ControlFlow::ContinueAt(target, passed) => {
                        (block, arguments) = (target, passed.into_vec());
                        continue;
                    }
                    ControlFlow::Return(results) => return results.into_vec(),
                    ControlFlow::Trap(trap) if dfg.insts[inst].memflags().is_some() => {
                        panic!("{}: {trap}, in\n{function}", dfg.display_inst(inst))
                    }
                    ControlFlow::Trap(_) => return Vec::new(),
                    _ => continue,
                },
            };
            lane.frame.set_all(dfg.inst_results(inst), results);
        }
    }
}

/// What the hardware might give for an approximate intrinsic, if it is some ulp out.
pub(crate) fn estimate(intrinsic: Intrinsic, x: &DataValue, ulp: i32) -> DataValue {
    let exact = match (intrinsic, x) {
        (Intrinsic::ApproxRecip, DataValue::F32(x)) => x.as_f32().recip(),
        (Intrinsic::ApproxRsqrt, DataValue::F32(x)) => f64::from(x.as_f32()).sqrt().recip() as f32,
        _ => panic!("no expansion calls {intrinsic:?}"),
    };
    let error = if exact.is_normal() { ulp } else { 0 };
    DataValue::F32(Ieee32::with_bits(exact.to_bits().wrapping_add_signed(error)))
}

struct Lane<'a> {
    frame: Frame<'a>,
    buffer: Buffer<'a>,
    slots: Vec<Vec<u8>>,
    /// The interpreter zero-extends an access's offset, so with a negative one it is this far out.
    excess: u64,
}

impl<'a> Lane<'a> {
    /// One step, with xelift's results where Cranelift's arithmetic traps.
    fn step(&mut self, inst: Inst, operands: &[DataValue]) -> ControlFlow<'a> {
        use Opcode::*;
        let dfg = &self.frame.function().dfg;
        let data = &dfg.insts[inst];
        self.excess = u64::from(data.load_store_offset().is_some_and(|offset| offset < 0)) << 32;
        let assign = |value: DataValue| ControlFlow::Assign([value].into());
        let number = |n| DataValue::from_integer(n, operands[0].ty()).expect("an integer type");
        if let Some(result) = self.half_step(inst, operands) {
            return assign(result);
        }
        match *data {
            InstructionData::Binary { opcode: Udiv | Sdiv, .. } if operands[1] == number(0) => {
                assign(number(-1))
            }
            InstructionData::Binary { opcode: Urem | Srem, .. } if operands[1] == number(0) => {
                assign(operands[0].clone())
            }
            InstructionData::Binary { opcode: Srem, .. } if operands[1] == number(-1) => {
                assign(number(0))
            }
            // The interpreter has these two only for i128.
            InstructionData::Binary { opcode: Iconcat, .. }
            | InstructionData::Unary { opcode: Isplit, .. } => {
                let size = operands[0].ty().bytes() as usize;
                let mut bytes = vec![0; size * operands.len()];
                operands
                    .iter()
                    .zip(bytes.chunks_mut(size))
                    .for_each(|(it, to)| it.write_to_slice_le(to));
                let ty = dfg.value_type(dfg.first_result(inst));
                let parts = bytes.chunks(ty.bytes() as usize);
                ControlFlow::Assign(
                    parts.map(|part| DataValue::read_from_slice_le(part, ty)).collect(),
                )
            }
            _ => match step(self, DfgInstructionContext::new(inst, dfg)) {
                Ok(ControlFlow::Trap(CraneliftTrap::User(TrapCode::INTEGER_OVERFLOW)))
                    if data.opcode() == Sdiv =>
                {
                    assign(operands[0].clone())
                }
                result => {
                    result.unwrap_or_else(|error| panic!("{}: {error}", dfg.display_inst(inst)))
                }
            },
        }
    }

    /// The result of an instruction that computes with an f16.
    fn half_step(&mut self, inst: Inst, operands: &[DataValue]) -> Option<DataValue> {
        use Opcode::*;
        let dfg = &self.frame.function().dfg;
        let ty = dfg.value_type(*dfg.inst_results(inst).first()?);
        if ty != F16 && operands.first()?.ty() != F16 {
            return None;
        }
        let wide = Vec::from_iter(operands.iter().map(half::widened));
        let first = || wide[0].clone();
        let number = match dfg.insts[inst].opcode() {
            Fpromote | Fdemote => first().into_float().ok()?,
            FcvtFromSint => first().into_int_signed().ok()? as f64,
            FcvtFromUint => first().into_int_unsigned().ok()? as f64,
            Fadd | Fsub | Fmul | Fdiv | Fma | Fmin | Fmax | Sqrt | Floor | Ceil | Trunc
            | Nearest | Fneg | Fabs | Fcopysign | Fcmp | FcvtToSintSat | FcvtToUintSat => {
                self.frame.set_all(dfg.inst_args(inst), wide);
                let outcome = step(self, DfgInstructionContext::new(inst, dfg));
                self.frame.set_all(dfg.inst_args(inst), operands.to_vec());
                let Ok(ControlFlow::Assign(results)) = outcome else { return None };
                let DataValue::F64(number) = results[0] else { return Some(results[0].clone()) };
                number.as_f64()
            }
            _ => return None,
        };
        Some(match ty {
            F16 => half::nearest(number),
            F32 => DataValue::F32((number as f32).into()),
            _ => DataValue::F64(number.into()),
        })
    }

    /// Which stack slot an access lies in, if any, and where in that slot or in the buffer.
    fn locate(
        &self,
        address: &Address,
        ty: Type,
        flags: MemFlagsData,
    ) -> (Option<usize>, Range<usize>) {
        let address = address.offset - self.excess;
        let alignment = if flags.aligned() { ty.lane_type().bytes() } else { 1 };
        assert!(address.is_multiple_of(alignment.into()), "a misaligned access at {address:#x}");
        let (slot, start) = match address.checked_sub(u64::from(ADDRESS_TAG) << 32) {
            Some(private) => (Some((private / SLOT_STRIDE) as usize - 1), private % SLOT_STRIDE),
            None => (None, address - self.buffer.address),
        };
        (slot, start as usize..start as usize + ty.bytes() as usize)
    }
}

impl<'a> State<'a> for Lane<'a> {
    fn get_current_function(&self) -> &'a Function {
        self.frame.function()
    }

    fn current_frame_mut(&mut self) -> &mut Frame<'a> {
        &mut self.frame
    }

    fn current_frame(&self) -> &Frame<'a> {
        &self.frame
    }

    fn stack_address(
        &self,
        size: AddressSize,
        slot: StackSlot,
        offset: u64,
    ) -> Result<Address, MemoryError> {
        let start = (u64::from(ADDRESS_TAG) << 32) + (slot.index() as u64 + 1) * SLOT_STRIDE;
        Address::from_parts(size, AddressRegion::Stack, 0, start + offset)
    }

    fn checked_load(
        &self,
        address: Address,
        ty: Type,
        flags: MemFlagsData,
    ) -> Result<DataValue, MemoryError> {
        let (slot, range) = self.locate(&address, ty, flags);
        let bytes = &slot.map_or(&*self.buffer.bytes, |slot| &self.slots[slot])[range];
        let read = if is_big_endian(flags) {
            DataValue::read_from_slice_be
        } else {
            DataValue::read_from_slice_le
        };
        Ok(read(bytes, ty))
    }

    fn checked_store(
        &mut self,
        address: Address,
        value: DataValue,
        flags: MemFlagsData,
    ) -> Result<(), MemoryError> {
        // A value does not know its lanes, so the alignment of a vector goes unchecked.
        let checked = if value.is_vector() { MemFlagsData::new() } else { flags };
        let (slot, range) = self.locate(&address, value.ty(), checked);
        let bytes = &mut slot.map_or(&mut *self.buffer.bytes, |slot| &mut self.slots[slot])[range];
        let write = if is_big_endian(flags) {
            DataValue::write_to_slice_be
        } else {
            DataValue::write_to_slice_le
        };
        write(&value, bytes);
        Ok(())
    }

    fn get_function(&self, _: FuncRef) -> Option<&'a Function> {
        None
    }

    fn get_function_from_address(&self, _: Address) -> Option<InterpreterFunctionRef<'a>> {
        None
    }

    fn get_libcall_handler(&self) -> LibCallHandler {
        refused()
    }

    fn push_frame(&mut self, _: &'a Function) {
        refused()
    }

    fn pop_frame(&mut self) {
        refused()
    }

    fn function_address(&self, _: AddressSize, _: &ExternalName) -> Result<Address, MemoryError> {
        refused()
    }

    fn resolve_global_value(&self, _: GlobalValue) -> Result<DataValue, MemoryError> {
        refused()
    }

    fn get_pinned_reg(&self) -> DataValue {
        refused()
    }

    fn set_pinned_reg(&mut self, _: DataValue) {
        refused()
    }
}

fn refused() -> ! {
    unreachable!("no shader does this once it is verified and inlined")
}
