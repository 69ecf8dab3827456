//! Which part of the translator takes each instruction.

use cranelift_codegen::ir::condcodes::IntCC;
use spirv::Op;

use super::Translator;
use crate::Result;
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::module::{Role, foreign_set};
use crate::spirv::words::Instruction;

impl<'a> Translator<'a> {
    pub(super) fn instruction(&mut self, inst: Instruction<'a>) -> Result<()> {
        match inst.op {
            Op::Nop | Op::Line | Op::NoLine | Op::SelectionMerge | Op::LoopMerge => Ok(()),
            Op::LifetimeStart | Op::LifetimeStop | Op::AssumeTrueKHR => Ok(()),
            // A phi gets its value when its block is entered.
            Op::Phi => Ok(()),
            Op::Label | Op::FunctionEnd => Err(invalid("the block before this has no terminator")),

            Op::Branch => self.branch(inst),
            Op::BranchConditional => self.branch_conditional(inst),
            Op::Switch => self.switch(inst),
            Op::Return | Op::ReturnValue => self.leave(inst),
            Op::Unreachable => self.end_shader(),
            Op::FunctionCall => self.call(inst),

            Op::Variable => self.variable(inst),
            Op::Load => self.load(inst),
            Op::Store => self.store(inst),
            Op::CopyMemory | Op::CopyMemorySized => self.copy_memory(inst),
            Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::InBoundsPtrAccessChain
            | Op::UntypedAccessChainKHR
            | Op::UntypedInBoundsAccessChainKHR
            | Op::UntypedPtrAccessChainKHR
            | Op::UntypedInBoundsPtrAccessChainKHR => self.access_chain(inst),
            Op::ArrayLength | Op::UntypedArrayLengthKHR => self.array_length(inst),
            Op::BufferPointerEXT => self.buffer_pointer(inst),
            Op::PtrEqual => self.compare_pointers(inst, IntCC::Equal),
            Op::PtrNotEqual => self.compare_pointers(inst, IntCC::NotEqual),
            Op::PtrDiff => self.pointer_difference(inst),

            Op::ExtInst | Op::ExtInstWithForwardRefsKHR => match self.module.role(inst.id(2)?) {
                Role::Glsl => self.glsl(inst.inner(Op::ExtInst, 2)),
                Role::DebugPrintf => self.print(inst),
                Role::DebugInfo | Role::NonSemantic => Ok(()),
                Role::ForeignSet(offset) => Err(foreign_set(self.module.instruction(offset)?)),
                _ => Err(invalid(format!("{} is not an instruction set", inst.id(2)?))),
            },

            // Each of these takes its own instructions, and leaves the others.
            _ => {
                let is_translated = self.computation(inst)?
                    || self.checked_atomic(inst)?
                    || self.ray_instruction(inst)?
                    || self.image_instruction(inst)?
                    || self.subgroup_instruction(inst)?
                    || self.derivative_instruction(inst)?
                    || self.synchronization(inst)?;
                if is_translated { Ok(()) } else { Err(unsupported(inst)) }
            }
        }
    }

    fn print(&mut self, inst: Instruction) -> Result<()> {
        let format = self.module.text(inst.id(4)?);
        let format =
            format.ok_or_else(|| invalid("the format of DebugPrintf is not an OpString"))?;
        let mut values = Vec::new();
        for id in inst.ids_from(5) {
            values.extend(self.scalars(id)?);
            self.spend(values.len())?;
        }
        self.emit.print(format, &values);
        Ok(())
    }

    /// The instructions whose result depends on their operands alone.
    pub(super) fn computation(&mut self, inst: Instruction) -> Result<bool> {
        Ok(self.composite_instruction(inst)?
            || self.float_instruction(inst)?
            || self.integer_instruction(inst)?
            || self.conversion(inst)?
            || self.linear_instruction(inst)?
            || self.intel_integer_instruction(inst)?)
    }
}
