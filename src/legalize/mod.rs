//! Rewrites the reads of inline data and runtime values into the forms that the hardware has.
//!
//! Afterwards there is no `xe_global_ptr` or `xe_local_ptr`, and every runtime value is read as an
//! i32 or f32: by `xe_runtime_value` if its region is that one dword, and otherwise by
//! `xe_runtime_element` on its whole region, at an index that is already in range.

mod plan;
mod rewrite;

pub use plan::RuntimeRegion;

use crate::ir::{Intrinsic, Intrinsics, Shader, instructions};
use crate::{Result, Target};

/// Legalizes a verified shader and returns its plan. After an error the shader is as it was.
pub(crate) fn legalize(shader: &mut Shader, target: Target) -> Result<Vec<RuntimeRegion>> {
    use Intrinsic::{GlobalPtr, LocalPtr, RuntimeElement, RuntimeValue};
    let function = &shader.function;
    let intrinsics = Intrinsics::of(&function.dfg);
    let calls: Vec<_> = instructions(function)
        .filter(|&inst| {
            let called = intrinsics.called_by(&function.dfg, inst);
            matches!(called, Some(GlobalPtr | LocalPtr | RuntimeValue | RuntimeElement))
        })
        .collect();
    let plan = plan::plan(function, &calls, target)?;
    rewrite::rewrite(shader, intrinsics, &plan, &calls);
    Ok(plan)
}
