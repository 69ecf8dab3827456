//! Which helpers a shader reaches, and whether they can be inlined.

use cranelift_codegen::ir::{
    AbiParam, ExternalName, FuncRef, Function, Inst, InstructionData, UserFuncName,
};
use rustc_hash::FxHashMap;

use super::verify::verify_helper;
use super::{Limits, instructions};
use crate::{Error, ErrorKind, Result, Target};

/// A function's name, however it is spelled at a definition or a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name<'a> {
    Text(&'a [u8]),
    Number(u32, u32),
}

impl<'a> Name<'a> {
    fn of(function: &'a Function) -> Self {
        match &function.name {
            UserFuncName::Testcase(name) => Self::Text(name.raw()),
            UserFuncName::User(name) => Self::Number(name.namespace, name.index),
        }
    }

    fn called(caller: &'a Function, callee: FuncRef) -> Option<Self> {
        match &caller.dfg.ext_funcs[callee].name {
            ExternalName::TestCase(name) => Some(Self::Text(name.raw())),
            ExternalName::User(reference) => {
                let name = caller.params.user_named_funcs().get(*reference)?;
                Some(Self::Number(name.namespace, name.index))
            }
            _ => None,
        }
    }
}

/// The calls in a function to anything but an intrinsic, in layout order.
pub(super) fn helper_calls(function: &Function) -> Vec<(Inst, FuncRef)> {
    let is_helper = |callee| match Name::called(function, callee) {
        Some(Name::Text(name)) => !name.starts_with(b"xe_"),
        name => name.is_some(),
    };
    if !function.dfg.ext_funcs.keys().any(is_helper) {
        return Vec::new();
    }
    instructions(function)
        .filter_map(|inst| match function.dfg.insts[inst] {
            InstructionData::Call { func_ref, .. } if is_helper(func_ref) => Some((inst, func_ref)),
            _ => None,
        })
        .collect()
}

/// Helpers by name.
pub(crate) struct CallGraph<'a> {
    helpers: FxHashMap<Name<'a>, &'a Function>,
}

/// A function whose calls are being followed.
struct Visit<'a> {
    function: &'a Function,
    calls: Vec<(Inst, FuncRef)>,
    /// The function's size, with the calls that have been followed so far inlined.
    size: usize,
}

impl<'a> CallGraph<'a> {
    pub(crate) fn new(helpers: &'a [Function]) -> Self {
        Self { helpers: helpers.iter().rev().map(|helper| (Name::of(helper), helper)).collect() }
    }

    pub(super) fn callee(&self, caller: &Function, callee: FuncRef) -> Option<&'a Function> {
        self.helpers.get(&Name::called(caller, callee)?).copied()
    }

    /// Verifies every helper that `root` reaches, and that inlining them ends within the limit.
    /// Returns how much that adds.
    pub(super) fn check(&self, root: &Function, target: Target, limits: Limits) -> Result<usize> {
        // A helper has no size while it is on the stack.
        let mut sizes = FxHashMap::<Name, Option<usize>>::default();
        let mut stack = vec![Visit { function: root, calls: helper_calls(root), size: 0 }];
        let (mut finished_size, limit) = (0, limits.shader_instructions);
        while let Some(visit) = stack.last_mut() {
            let caller = visit.function;
            let Some(&(inst, reference)) = visit.calls.last() else {
                finished_size = visit.size;
                sizes.insert(Name::of(caller), Some(visit.size));
                stack.pop();
                continue;
            };
            let blame = |error: Error| error.at(caller, inst);
            let callee = self.resolve(caller, reference).map_err(blame)?;
            match sizes.get(&Name::of(callee)) {
                Some(Some(size)) if visit.size + size > limit => {
                    let message = format!("inlining adds more than {limit} instructions");
                    return Err(blame(Limits::shader_error(message)));
                }
                Some(Some(size)) => {
                    visit.size += size;
                    visit.calls.pop();
                }
                Some(None) => {
                    let message =
                        format!("recursion is not supported: `{}` calls itself", callee.name);
                    return Err(blame(Error::new(ErrorKind::Unsupported, message))
                        .with_help("every helper is inlined; use a loop or a callable shader"));
                }
                None => {
                    verify_helper(callee, target)?;
                    sizes.insert(Name::of(callee), None);
                    let calls = helper_calls(callee);
                    stack.push(Visit { function: callee, calls, size: own_size(callee) });
                }
            }
        }
        // The root finishes last.
        Ok(finished_size)
    }

    fn resolve(&self, caller: &Function, reference: FuncRef) -> Result<&'a Function> {
        let declaration = &caller.dfg.ext_funcs[reference];
        let name = declaration.name.display(Some(&caller.params));
        let invalid = |message| Error::new(ErrorKind::Invalid, message);
        let callee = self.callee(caller, reference).ok_or_else(|| {
            invalid(format!("`{name}` is not defined"))
                .with_help("define it beside the shader, as a function without a stage")
        })?;
        let declared = &caller.dfg.signatures[declaration.signature];
        let same = |a: &[AbiParam], b: &[AbiParam]| {
            a.iter().map(|a| a.value_type).eq(b.iter().map(|b| b.value_type))
        };
        let defined = &callee.signature;
        if same(&declared.params, &defined.params) && same(&declared.returns, &defined.returns) {
            return Ok(callee);
        }
        Err(invalid(format!("`{name}` is declared as {declared}, but defined as {defined}")))
    }
}

/// What one copy of a function costs: its instructions, or whatever it has more of.
fn own_size(function: &Function) -> usize {
    let dfg = &function.dfg;
    let operands = dfg.value_lists.capacity() / 8;
    let entities = [dfg.num_insts(), dfg.num_values() / 2, dfg.num_blocks(), operands];
    entities.into_iter().fold(function.sized_stack_slots.len(), usize::max)
}
