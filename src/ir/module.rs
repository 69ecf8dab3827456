//! Shaders together with the functions that they call.

use cranelift_codegen::ir::{Function, SourceLoc};
use rustc_hash::FxHashSet;

use super::{Shader, SourceFile};
use crate::{Error, ErrorKind, Result};

/// Shaders, and the helper functions that are inlined into them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module {
    /// The entry points.
    pub shaders: Vec<Shader>,
    /// The functions without a stage. A call names one by its [`Function::name`].
    pub helpers: Vec<Function>,
}

impl Module {
    /// Reads CLIF text. A function with a `; stage:` comment inside its braces is a shader, and
    /// any other a helper. Each instruction's source location becomes its line.
    ///
    /// ```
    /// let module = xelift::Module::parse(
    ///     "function %main() {
    ///         ; stage: raygen
    ///     block0:
    ///         return
    ///     }",
    /// )?;
    /// assert_eq!(module.shaders[0].stage, xelift::Stage::RayGen);
    /// # Ok::<(), xelift::Error>(())
    /// ```
    pub fn parse(text: &str) -> Result<Self> {
        let mut module = Self::default();
        let mut helper_names = FxHashSet::default();
        for definition in SourceFile::parse(text)?.definitions {
            let function = definition.function;
            if let Some(stage) = definition.stage {
                let (local_bytes, legalized) = (definition.local_bytes, definition.legalized);
                let shader = Shader { local_bytes, legalized, ..Shader::new(function, stage) };
                module.shaders.push(shader);
            } else if helper_names.insert(function.name.to_string()) {
                module.helpers.push(function);
            } else {
                let message = format!("`{}` is defined twice", function.name);
                return Err(Error::new(ErrorKind::Invalid, message)
                    .at_location(SourceLoc::new(definition.line)));
            }
        }
        Ok(module)
    }
}
