//! Legalization, synchronisation and their checker by themselves, for a runtime that has its own
//! code generator.
//!
//! Each verifies its input, and passes over the calls, types and intrinsics that it has no use for.

use crate::analysis::Analyses;
use crate::ir::{self, Class, Intrinsics};
use crate::{
    CompileOptions, Error, ErrorKind, Explanation, Result, RuntimeRegion, Shader, SyncOptions,
    Target, sync,
};

/// Turns `xe_global_ptr` and `xe_local_ptr` into reads of inline data, and every runtime value into
/// dword reads from the least legal regions. Returns those regions in ascending order.
///
/// Legalizing twice changes nothing. After an error the shader is as it was.
///
/// ```
/// use xelift::{Module, RuntimeRegion, Target};
///
/// let mut shader = Module::parse(
///     "function %main() {
///         ; stage: raygen
///         fn0 = %xe_runtime_value(i32) -> i64
///     block0:
///         v0 = iconst.i32 7
///         v1 = call fn0(v0)
///         return
///     }",
/// )?.shaders.remove(0);
/// let original = shader.clone();
///
/// // Dwords 7 and 8 lie in two registers of Xe-HPG, so their region starts with the first.
/// let regions = xelift::legalize(&mut shader, Target::XeHpg)?;
/// assert_eq!(regions, [RuntimeRegion { first: 0, count: 9 }]);
/// xelift::check_legalization(&original, &shader, Target::XeHpg)?;
/// # Ok::<(), xelift::Error>(())
/// ```
pub fn legalize(shader: &mut Shader, target: Target) -> Result<Vec<RuntimeRegion>> {
    ir::verify_foreign(shader, target)?;
    legalize_verified(shader, target, CompileOptions::default().verify)
}

/// Inserts the stack-ID releases and the fences that a shader needs. In a raygen shader it also
/// makes the lanes outside the launch skip the body. A trap becomes a release and a return.
///
/// A call of anything but an intrinsic counts as a store to any memory and image. The callee must
/// not trace, spawn or release.
///
/// Synchronising twice changes nothing. A shader that misuses its stack ID gives an error of the
/// kind [`ErrorKind::Protocol`] that names a path. After an error the shader is as it was.
///
/// ```
/// use xelift::{Module, SyncOptions, Target};
///
/// let text = "function %main() {\n ; stage: raygen\n block0:\n return\n }";
/// let mut shader = Module::parse(text)?.shaders.remove(0);
/// let options = SyncOptions::default();
/// assert!(xelift::check(&shader, Target::Xe2, options).is_err());
///
/// xelift::synchronise(&mut shader, Target::Xe2, options)?;
/// assert!(shader.to_string().contains("%xe_stack_id_release"));
/// xelift::check(&shader, Target::Xe2, options)?;
/// # Ok::<(), xelift::Error>(())
/// ```
pub fn synchronise(shader: &mut Shader, target: Target, options: SyncOptions) -> Result<()> {
    verify_kernel(shader, target)?;
    let mut synchronised = shader.clone();
    synchronise_verified(&mut synchronised, target, options, CompileOptions::default().verify)?;
    *shader = synchronised;
    Ok(())
}

/// Proves that a shader is ready for code generation, without using the passes that made it so.
///
/// Its runtime values are read from legal regions; on every path each lane gives up its stack ID
/// exactly once and leaves the ID's stacks alone afterwards; lanes outside the launch do nothing
/// else; and no message overtakes a store that it must not. [`synchronise`] has an example.
pub fn check(shader: &Shader, target: Target, options: SyncOptions) -> Result<()> {
    verify_kernel(shader, target)?;
    sync::check_legal_form(&shader.function, target)?;
    sync::check_synchronisation(shader, target, options)
}

/// Proves that [`legalize`] kept the value of every read, and chose the least legal regions.
/// That function has an example.
pub fn check_legalization(original: &Shader, legalized: &Shader, target: Target) -> Result<()> {
    ir::verify_foreign(original, target)?;
    ir::verify_foreign(legalized, target)?;
    sync::check_legalization(original, legalized, target)
}

/// Notes the memory region of each access, and the reason for each fence and release.
///
/// ```
/// use xelift::{Module, Target};
///
/// let text = "function %main() {\n ; stage: raygen\n block0:\n return\n }";
/// let mut shader = Module::parse(text)?.shaders.remove(0);
/// xelift::synchronise(&mut shader, Target::Xe2, Default::default())?;
///
/// let explanation = xelift::explain(&shader, Target::Xe2)?;
/// assert!(explanation.to_string().contains("lanes outside the launch still own their ID"));
/// assert!(explanation.graphviz().to_string().starts_with("digraph"));
/// # Ok::<(), xelift::Error>(())
/// ```
pub fn explain(shader: &Shader, target: Target) -> Result<Explanation> {
    verify_kernel(shader, target)?;
    Ok(Explanation::of(shader))
}

/// The pass, and with `checks` its checker.
pub(crate) fn legalize_verified(
    shader: &mut Shader,
    target: Target,
    checks: bool,
) -> Result<Vec<RuntimeRegion>> {
    let original = checks.then(|| shader.clone());
    let regions = crate::legalize::legalize(shader, target)?;
    if let Some(original) = original {
        sync::check_legalization(&original, shader, target).map_err(checker_failed)?;
    }
    Ok(regions)
}

/// The pass, and with `checks` its checker.
pub(crate) fn synchronise_verified(
    shader: &mut Shader,
    target: Target,
    options: SyncOptions,
    checks: bool,
) -> Result<Analyses> {
    let analyses = sync::synchronise(shader, target, options)?;
    if checks {
        sync::check_synchronisation(shader, target, options).map_err(checker_failed)?;
    }
    Ok(analyses)
}

fn checker_failed(error: Error) -> Error {
    Error::new(ErrorKind::Internal, format!("the checker refuses xelift's own output: {error}"))
        .at_location(error.location().unwrap_or_default())
}

/// Refuses what hands the stack ID on, or ends the thread, without showing it.
fn verify_kernel(shader: &Shader, target: Target) -> Result<()> {
    ir::verify_foreign(shader, target)?;
    let (function, dfg) = (&shader.function, &shader.function.dfg);
    let intrinsics = Intrinsics::of(dfg);
    let hides_protocol = |&inst: &_| match intrinsics.called_by(dfg, inst) {
        Some(called) => {
            matches!(called.class(), Class::ShaderCall | Class::Report | Class::Verdict)
        }
        None => dfg.insts[inst].opcode().is_call() && dfg.insts[inst].opcode().is_terminator(),
    };
    match ir::instructions(function).find(hides_protocol) {
        Some(call) => Err(Error::new(ErrorKind::Invalid, "this call has to be lowered first")
            .with_help("it leaves the shader, so what happens to the stack ID cannot be seen")
            .at(function, call)),
        None => Ok(()),
    }
}
