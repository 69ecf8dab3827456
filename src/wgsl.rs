//! WGSL, which `naga` turns into SPIR-V.

use std::error::Error as Cause;

use cranelift_codegen::ir::SourceLoc;
use naga::back::PipelineConstants;
use naga::back::pipeline_constants::process_overrides;
use naga::back::spv::{DebugInfo, Options, SourceLanguage, WriterFlags, write_vec};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{Module, Override, Scalar, ScalarKind, SourceLocation};

use crate::ir::half;
use crate::spirv::Specialization;
use crate::{Error, ErrorKind, Result};

/// The first version of SPIR-V that has all that ray tracing needs.
const SPIRV_VERSION: (u8, u8) = (1, 4);

/// Compiles a WGSL file with naga's default options, to bytes for
/// [`spirv::Module::parse`](crate::spirv::Module::parse). Each `override` takes its default.
///
/// Every error is of the kind [`ErrorKind::Syntax`], and its location is a line.
///
/// ```
/// let bytes = xelift::wgsl::to_spirv("@compute @workgroup_size(64) fn idle() {}")?;
/// assert_eq!(xelift::spirv::Module::parse(&bytes)?.entry_points()[0].name(), "idle");
/// # Ok::<(), xelift::Error>(())
/// ```
pub fn to_spirv(source: &str) -> Result<Vec<u8>> {
    to_spirv_with(source, &[])
}

/// As [`to_spirv`], with values for overrides. As in WebGPU, the key of an `override` is its `@id`
/// if it has one, and otherwise its name. A key that the file lacks is an error.
///
/// ```
/// let source = "override width: u32; @compute @workgroup_size(width) fn idle() {}";
/// assert!(xelift::wgsl::to_spirv(source).is_err());
/// xelift::wgsl::to_spirv_with(source, &[("width", 32.0)])?;
/// # Ok::<(), xelift::Error>(())
/// ```
pub fn to_spirv_with(source: &str, overrides: &[(&str, f64)]) -> Result<Vec<u8>> {
    compile(source, |_| overrides.iter().map(|&(key, value)| (key.to_owned(), value)).collect())
}

/// As [`to_spirv`], where each `override` with an `@id` is a specialization constant.
pub fn to_spirv_specialized(source: &str, constants: &[Specialization]) -> Result<Vec<u8>> {
    compile(source, |module| {
        let value = |(_, declared): (_, &Override)| {
            let given = constants.iter().rfind(|it| Some(it.id) == declared.id.map(u32::from))?;
            Some((
                given.id.to_string(),
                number(module.types[declared.ty].inner.scalar()?, given.bits),
            ))
        };
        module.overrides.iter().filter_map(value).collect()
    })
}

fn number(ty: Scalar, bits: u64) -> f64 {
    match ty {
        Scalar::BOOL => f64::from(bits != 0),
        Scalar::F16 => half::decode(bits as u16),
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        Scalar::F64 => f64::from_bits(bits),
        Scalar { kind: ScalarKind::Sint, width, .. } => {
            let unused = 64 - 8 * width;
            (bits.cast_signed() << unused >> unused) as f64
        }
        Scalar { width, .. } => (bits & u64::MAX >> (64 - 8 * width)) as f64,
    }
}

fn compile(source: &str, overrides: impl FnOnce(&Module) -> PipelineConstants) -> Result<Vec<u8>> {
    let module =
        naga::front::wgsl::parse_str(source).map_err(|it| refusal(&it, it.location(source)))?;
    let info = (Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module))
        .map_err(|it| refusal(it.as_inner(), it.spans().last().map(|at| at.0.location(source))))?;
    let (module, info) = process_overrides(&module, &info, None, &overrides(&module))
        .map_err(|it| refusal(&it, None))?;

    // The file has no name here, so its lines count as those of each shader's origin.
    let debug_info =
        Some(DebugInfo { source_code: source, file_name: "", language: SourceLanguage::WGSL });
    let mut options = Options { lang_version: SPIRV_VERSION, debug_info, ..Options::default() };
    options.flags.insert(WriterFlags::DEBUG);
    let words = write_vec(&module, &info, &options, None).map_err(|it| refusal(&it, None))?;
    Ok(words.into_iter().flat_map(u32::to_le_bytes).collect())
}

/// naga's outermost error often names only the function, so its causes follow it.
fn refusal(error: &dyn Cause, location: Option<SourceLocation>) -> Error {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let message = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
    let line = location.map_or_else(SourceLoc::default, |at| SourceLoc::new(at.line_number));
    Error::new(ErrorKind::Syntax, message).at_location(line)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_override_is_set_by_its_name_or_its_id() {
        let source = "override x = 1u; @id(7) override y = 1u;
            @compute @workgroup_size(x, y) fn f() {}";
        let size = |overrides: &[(&str, f64)]| {
            let bytes = super::to_spirv_with(source, overrides)?;
            let module = crate::spirv::Module::parse(&bytes)?;
            module.translate(&module.entry_points()[0], &[]).map(|it| it.workgroup.size)
        };
        assert_eq!(size(&[("x", 3.0), ("7", 5.0)]).unwrap(), [3, 5, 1]);
        assert!(size(&[("z", 3.0)]).unwrap_err().message().contains("'z' not found"));
    }

    #[test]
    fn an_error_has_its_line_and_its_cause() {
        for (body, words) in [("let x = ;", "expected expression"), ("return 1u;", "return")] {
            let source = format!("@compute @workgroup_size(1)\nfn f() {{\n{body}\n}}");
            let error = super::to_spirv(&source).unwrap_err();
            assert!(error.message().contains(words), "{error:?}");
            assert_eq!(error.location().map(|line| line.bits()), Some(3), "{error:?}");
        }
    }
}
