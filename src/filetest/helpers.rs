//! The functions of a file that a test calls.

use cranelift_codegen::ir::{ExternalName, Function};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::SourceFile;

/// The functions without a stage, by name.
pub(super) struct Helpers<'a>(FxHashMap<String, &'a Function>);

impl<'a> Helpers<'a> {
    pub(super) fn of(file: &'a SourceFile) -> Self {
        // Of two with one name, the first counts.
        let helpers = file.definitions.iter().rev().filter(|it| it.stage.is_none());
        Self(helpers.map(|it| (it.function.name.to_string(), &it.function)).collect())
    }

    /// Copies of those that `root` can reach. Copying them all for each test would be quadratic.
    pub(super) fn reached_from(&self, root: &Function) -> Vec<Function> {
        let (mut reached, mut seen, mut callers) = (Vec::new(), FxHashSet::default(), vec![root]);
        while let Some(caller) = callers.pop() {
            for callee in caller.dfg.ext_funcs.values() {
                let name = match &callee.name {
                    // Text can refer to a name that it never gives.
                    ExternalName::User(reference) => {
                        caller.params.user_named_funcs().get(*reference).map(ToString::to_string)
                    }
                    name => Some(name.display(None).to_string()),
                };
                if let Some((name, &helper)) = name.and_then(|name| self.0.get_key_value(&name))
                    && seen.insert(name)
                {
                    reached.push(helper.clone());
                    callers.push(helper);
                }
            }
        }
        reached
    }
}
