//! One view of all the plain loads and stores.

use cranelift_codegen::ir::types::{I8, I8X8, I16, I16X4, I32, I32X2};
use cranelift_codegen::ir::{
    DataFlowGraph, Endianness, Inst, InstructionData, MemFlagsData, Opcode, Type, Value,
};

/// A load or store that is not atomic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub base: Value,
    pub offset: i32,
    pub flags: MemFlagsData,
    /// What is stored, or the result of the load.
    pub value: Value,
    /// The type in memory, which is narrower than the value's if the access extends or truncates.
    pub ty: Type,
    pub is_store: bool,
    /// Whether a load extends with the sign.
    pub is_signed: bool,
}

impl Access {
    pub(crate) fn of(dfg: &DataFlowGraph, inst: Inst) -> Option<Self> {
        use Opcode::*;
        let (opcode, base, offset, flags, value) = match dfg.insts[inst] {
            InstructionData::Load { opcode, arg, flags, offset } => {
                (opcode, arg, offset, flags, dfg.first_result(inst))
            }
            InstructionData::Store { opcode, args: [value, base], flags, offset } => {
                (opcode, base, offset, flags, value)
            }
            _ => return None,
        };
        let ty = match opcode {
            Uload8 | Sload8 | Istore8 => I8,
            Uload16 | Sload16 | Istore16 => I16,
            Uload32 | Sload32 | Istore32 => I32,
            Uload8x8 | Sload8x8 => I8X8,
            Uload16x4 | Sload16x4 => I16X4,
            Uload32x2 | Sload32x2 => I32X2,
            _ => dfg.value_type(value),
        };
        Some(Self {
            base,
            offset: offset.into(),
            flags: dfg.mem_flags[flags],
            value,
            ty,
            is_store: opcode.can_store(),
            is_signed: matches!(
                opcode,
                Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2
            ),
        })
    }
}

/// Whether an access or a `bitcast` with these flags departs from the hardware's byte order.
pub(crate) fn is_big_endian(flags: MemFlagsData) -> bool {
    flags.explicit_endianness() == Some(Endianness::Big)
}
