//! Shaders together with the functions that they call.

use cranelift_codegen::ir::{ExternalName, Function, SourceLoc, UserFuncName};
use rustc_hash::{FxHashMap, FxHashSet};

use super::call_graph::helper_calls;
use super::print::printable_name;
use super::verify::verify_helper;
use super::{CallGraph, Shader, SourceFile};
use crate::{Error, ErrorKind, Result, Target};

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
                let shader = definition.properties.shader(function, stage);
                module.shaders.push(shader.with_local_bytes(definition.local_bytes));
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

    /// One module of shaders that each come with their own helpers. It takes only the helpers that
    /// are reached, verifies them, and renames a helper whose name is taken.
    pub(crate) fn merge<'a>(
        shaders: impl IntoIterator<Item = (Shader, &'a [Function])>,
        target: Target,
    ) -> Result<Self> {
        let mut module = Self::default();
        let (mut names, mut taken) = (FxHashMap::default(), FxHashSet::default());
        for (mut shader, helpers) in shaders {
            let graph = CallGraph::new(helpers);
            let mut rename_callees = |caller: &mut Function, pending: &mut Vec<Function>| {
                let calls = helper_calls(caller).into_iter();
                let callees: Vec<_> =
                    calls.filter_map(|(_, it)| Some((it, graph.callee(caller, it)?))).collect();
                for (reference, helper) in callees {
                    let name = names.entry(std::ptr::from_ref(helper)).or_insert_with(|| {
                        let mut name = printable_name(helper);
                        while !taken.insert(name.clone()) {
                            name = format!("{name}_{}", taken.len());
                        }
                        let mut copy = helper.clone();
                        copy.name = UserFuncName::testcase(&name);
                        pending.push(copy);
                        name
                    });
                    caller.dfg.ext_funcs[reference].name = ExternalName::testcase(name);
                }
            };
            let mut pending = Vec::new();
            rename_callees(&mut shader.function, &mut pending);
            module.shaders.push(shader);
            while let Some(mut helper) = pending.pop() {
                verify_helper(&helper, target)?;
                rename_callees(&mut helper, &mut pending);
                module.helpers.push(helper);
            }
        }
        Ok(module)
    }
}
