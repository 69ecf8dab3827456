//! WGSL, which `naga` turns into SPIR-V.

use std::error::Error as Cause;

use cranelift_codegen::ir::SourceLoc;
use naga::SourceLocation;
use naga::back::pipeline_constants::process_overrides;
use naga::back::spv::{Options, WriterFlags, write_vec};
use naga::valid::{Capabilities, ValidationFlags, Validator};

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
    let module =
        naga::front::wgsl::parse_str(source).map_err(|it| refusal(&it, it.location(source)))?;
    let info = (Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module))
        .map_err(|it| refusal(it.as_inner(), it.spans().last().map(|at| at.0.location(source))))?;
    let (module, info) = process_overrides(&module, &info, None, &Default::default())
        .map_err(|it| refusal(&it, None))?;

    let mut options = Options { lang_version: SPIRV_VERSION, ..Options::default() };
    // Only a debug build of naga sets it, and the output should not depend on the build.
    options.flags.remove(WriterFlags::DEBUG);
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
    fn an_error_has_its_line_and_its_cause() {
        for (body, words) in [("let x = ;", "expected expression"), ("return 1u;", "return")] {
            let source = format!("@compute @workgroup_size(1)\nfn f() {{\n{body}\n}}");
            let error = super::to_spirv(&source).unwrap_err();
            assert!(error.message().contains(words), "{error:?}");
            assert_eq!(error.location().map(|line| line.bits()), Some(3), "{error:?}");
        }
    }
}
