//! The Rust side of the ISLE preludes.

pub(crate) use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
pub(crate) use cranelift_codegen::ir::immediates::{
    Ieee16, Ieee32, Ieee64, Imm64, Offset32, Uimm8,
};
pub(crate) use cranelift_codegen::ir::types::{F16, F32, F64, I8, I16, I32, I64};
pub(crate) use cranelift_codegen::ir::{
    AtomicRmwOp, Block, BlockCall, Constant, DataFlowGraph, DynamicStackSlot, FuncRef, GlobalValue,
    Immediate, Inst, InstructionData, JumpTable, MemFlags, Opcode, StackSlot, TrapCode, Type,
    Value, ValueList,
};
pub(crate) use cranelift_codegen::isle_numerics_methods;

pub(crate) use crate::ir::Intrinsic::{self, *};

pub(crate) type Unit = ();
pub(crate) type ValueArray2 = [Value; 2];
pub(crate) type ValueArray3 = [Value; 3];
pub(crate) type BlockArray2 = [BlockCall; 2];

/// The arguments of a call, named by the call itself.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Arguments(pub Inst);

impl Arguments {
    pub(crate) fn exactly<const N: usize>(self, dfg: &DataFlowGraph) -> Option<[Value; N]> {
        dfg.inst_args(self.0).try_into().ok()
    }
}

/// The type that Cranelift derives an instruction's results from, given that of its one result.
pub(crate) fn controlling_type(dfg: &DataFlowGraph, result: Type, data: &InstructionData) -> Type {
    match data.typevar_operand(&dfg.value_lists) {
        Some(operand) if data.opcode().constraints().requires_typevar_operand() => {
            dfg.value_type(operand)
        }
        _ => result,
    }
}

/// Includes the code generated from `isle/UNIT/` as the module `rules`.
macro_rules! include_rules {
    ($unit:literal) => {
        #[allow(clippy::all, unused, unreachable_patterns, irrefutable_let_patterns)]
        mod rules {
            extern crate alloc;
            include!(concat!(env!("OUT_DIR"), "/", $unit, ".rs"));
        }
    };
}

/// The terms of `prelude.isle`, for a context with the methods `dfg()` and `intrinsics()`.
macro_rules! prelude_methods {
    () => {
        isle_numerics_methods!();

        fn unit(&mut self) {}

        fn value_type(&mut self, value: Value) -> Type {
            self.dfg().value_type(value)
        }

        fn ty_bits(&mut self, ty: Type) -> u64 {
            ty.bits().into()
        }

        fn ty_mask(&mut self, ty: Type) -> u64 {
            $crate::ir::bit_mask(ty)
        }

        fn unsigned_constant(&mut self, value: Value) -> Option<u64> {
            $crate::ir::unsigned_constant(self.dfg(), value)
        }

        fn signed_constant(&mut self, value: Value) -> Option<i64> {
            $crate::ir::signed_constant(self.dfg(), value)
        }

        fn intrinsic_call(&mut self, inst: Inst) -> Option<(Intrinsic, Arguments)> {
            Some((self.intrinsics().called_by(self.dfg(), inst)?, Arguments(inst)))
        }

        fn args1(&mut self, arguments: Arguments) -> Option<Value> {
            arguments.exactly(self.dfg()).map(|[value]| value)
        }

        fn args2(&mut self, arguments: Arguments) -> Option<(Value, Value)> {
            arguments.exactly::<2>(self.dfg()).map(Into::into)
        }

        fn args3(&mut self, arguments: Arguments) -> Option<(Value, Value, Value)> {
            arguments.exactly::<3>(self.dfg()).map(Into::into)
        }

        fn pack_value_array_2(&mut self, a: Value, b: Value) -> ValueArray2 {
            [a, b]
        }

        fn unpack_value_array_2(&mut self, values: &ValueArray2) -> (Value, Value) {
            (*values).into()
        }

        fn pack_value_array_3(&mut self, a: Value, b: Value, c: Value) -> ValueArray3 {
            [a, b, c]
        }

        fn unpack_value_array_3(&mut self, values: &ValueArray3) -> (Value, Value, Value) {
            (*values).into()
        }

        fn pack_block_array_2(&mut self, a: BlockCall, b: BlockCall) -> BlockArray2 {
            [a, b]
        }

        fn unpack_block_array_2(&mut self, blocks: &BlockArray2) -> (BlockCall, BlockCall) {
            (*blocks).into()
        }
    };
}

/// The terms of both `prelude.isle` and `prelude_rewrite.isle`, except the two that insert an
/// instruction. Rules see operands as they stand, so a pass resolves aliases before it calls them.
macro_rules! rewrite_prelude_methods {
    () => {
        $crate::isle::prelude_methods!();

        fn def_inst(&mut self, value: Value) -> Option<Inst> {
            self.dfg().value_def(value).inst()
        }

        fn inst_data(&mut self, inst: Inst) -> Option<InstructionData> {
            Some(self.dfg().insts[inst])
        }

        fn inst_data_value(&mut self, value: Value) -> Option<(Type, InstructionData)> {
            let dfg = self.dfg();
            Some((dfg.value_type(value), dfg.insts[dfg.value_def(value).inst()?]))
        }

        fn int(&mut self, ty: Type, bits: u64) -> Value {
            let imm = Imm64::new((bits & $crate::ir::bit_mask(ty)).cast_signed());
            self.make_inst(ty, &InstructionData::UnaryImm { opcode: Opcode::Iconst, imm })
        }
    };
}

pub(crate) use {include_rules, prelude_methods, rewrite_prelude_methods};
