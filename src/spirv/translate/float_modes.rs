//! The execution modes and decorations that govern float arithmetic.

use cranelift_codegen::ir::Type;
use spirv::{Decoration, ExecutionMode, FPFastMathMode, FPRoundingMode};

use super::Translator;
use crate::Result;
use crate::ir::FloatMode;
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::words::Instruction;

/// What xelift's shortcuts assume, and what they do.
const SHORTCUTS: FPFastMathMode = FPFastMathMode::NOT_NAN
    .union(FPFastMathMode::NOT_INF)
    .union(FPFastMathMode::NSZ)
    .union(FPFastMathMode::ALLOW_CONTRACT)
    .union(FPFastMathMode::ALLOW_REASSOC);

fn allows_shortcuts(flags: u32) -> bool {
    FPFastMathMode::from_bits_truncate(flags).contains(SHORTCUTS)
}

impl Translator<'_> {
    /// Applies an execution mode, and returns whether it is one for floats.
    pub(super) fn float_mode(&mut self, inst: Instruction) -> Result<bool> {
        match inst.enumerant(1, ExecutionMode::from_u32)? {
            ExecutionMode::DenormPreserve | ExecutionMode::RoundingModeRTE => {}
            ExecutionMode::DenormFlushToZero => self.mode_named(inst)?.flushes_denormals = true,
            ExecutionMode::RoundingModeRTZ => self.mode_named(inst)?.rounds_toward_zero = true,
            ExecutionMode::SignedZeroInfNanPreserve | ExecutionMode::ContractionOff => {
                self.is_exact = true;
            }
            ExecutionMode::FPFastMathDefault => {
                self.is_exact |= !allows_shortcuts(self.constant(inst.id(3)?)? as u32);
            }
            _ => return Ok(false),
        }
        self.emit.set_controls(self.controls);
        Ok(true)
    }

    fn mode_named(&mut self, inst: Instruction) -> Result<&mut FloatMode> {
        let bits = inst.word(2)?;
        self.controls.of_width(bits).ok_or_else(|| invalid(format!("no float has {bits} bits")))
    }

    /// Tells the emitter how freely it may compute this instruction's result.
    pub(super) fn set_precision(&self, inst: Instruction) -> Result<()> {
        let is_exact = self.module.decorations(inst.result()?).find_map(|link| match link.kind {
            Decoration::NoContraction => Some(true),
            Decoration::FPFastMathMode => Some(!allows_shortcuts(link.value)),
            _ => None,
        });
        self.emit.set_exact(is_exact.unwrap_or(self.is_exact));
        Ok(())
    }

    /// The mode of a conversion to `ty`, whose decoration overrides the entry point's rounding.
    pub(super) fn conversion_mode(&self, inst: Instruction, ty: Type) -> Result<FloatMode> {
        let mode = self.emit.mode(ty);
        let rounding = self.module.decoration(inst.result()?, Decoration::FPRoundingMode);
        match rounding.and_then(FPRoundingMode::from_u32) {
            None => Ok(mode),
            Some(FPRoundingMode::RTE) => Ok(FloatMode { rounds_toward_zero: false, ..mode }),
            Some(FPRoundingMode::RTZ) => Ok(FloatMode { rounds_toward_zero: true, ..mode }),
            Some(other) => Err(unsupported(format_args!("the rounding mode {other:?}"))),
        }
    }
}
