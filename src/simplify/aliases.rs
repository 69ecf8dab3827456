//! Sees through aliases, for less than `resolve_all_aliases` or `resolve_aliases` cost.

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{DataFlowGraph, Value};
use cranelift_codegen::packed_option::PackedOption;

/// What each alias stands for.
#[derive(Default)]
pub(super) struct Aliases(SecondaryMap<Value, PackedOption<Value>>);

impl Aliases {
    pub(super) fn of(dfg: &DataFlowGraph) -> Self {
        let mut originals = SecondaryMap::new();
        for value in (0..dfg.num_values()).map(Value::new) {
            // An unused number is an alias without a type.
            if dfg.value_is_alias(value) && !dfg.value_type(value).is_invalid() {
                originals[value] = dfg.resolve_aliases(value).into();
            }
        }
        Self(originals)
    }

    pub(super) fn resolve(&self, value: Value) -> Value {
        self.0[value].expand().unwrap_or(value)
    }
}
