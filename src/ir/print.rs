//! Prints shaders as CLIF text.

use std::fmt::{self, Write};

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, UserFuncName, Value};
use cranelift_codegen::write::{FuncWriter, PlainWriter, decorate_function};
use rustc_hash::FxHashSet;

use super::text::write_properties;
use super::{Shader, instructions, reachable_blocks, remove_unreachable};

/// CLIF that [`Module::parse`](super::Module::parse) reads back.
impl fmt::Display for Shader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_with_notes(f, &SecondaryMap::new())
    }
}

impl Shader {
    /// Prints each instruction's note as a comment above it.
    pub(crate) fn write_with_notes(
        &self,
        f: &mut fmt::Formatter<'_>,
        notes: &SecondaryMap<Inst, String>,
    ) -> fmt::Result {
        write_function(f, &self.function, Some(self), notes)
    }
}

/// A helper as CLIF that [`Module::parse`](super::Module::parse) reads back.
pub(crate) fn display_helper(helper: &Function) -> impl fmt::Display {
    fmt::from_fn(|f| write_function(f, helper, None, &SecondaryMap::new()))
}

/// A front end can give a function any name, but text holds only letters, digits and `_`.
pub(super) fn printable_name(function: &Function) -> String {
    let name = function.name.to_string();
    name.strip_prefix('%').unwrap_or(&name).replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn write_function(
    f: &mut fmt::Formatter<'_>,
    original: &Function,
    shader: Option<&Shader>,
    notes: &SecondaryMap<Inst, String>,
) -> fmt::Result {
    let mut function = original.clone();
    function.srclocs.clear();
    if let UserFuncName::Testcase(_) = function.name {
        function.name = UserFuncName::testcase(printable_name(original));
    }
    function.dfg.resolve_all_aliases();
    // Unreachable code can use a value before its definition, which the reader refuses.
    remove_unreachable(&mut function, &reachable_blocks(original));
    let called = called_declarations(&function);
    decorate_function(&mut Printer { shader, notes, called }, f, &function)
}

fn called_declarations(function: &Function) -> FxHashSet<AnyEntity> {
    let dfg = &function.dfg;
    let callee = |inst| match dfg.insts[inst] {
        InstructionData::Call { func_ref, .. }
        | InstructionData::TryCall { func_ref, .. }
        | InstructionData::FuncAddr { func_ref, .. } => Some(func_ref),
        _ => None,
    };
    let callees = instructions(function).filter_map(callee);
    let signatures = instructions(function).filter_map(|inst| dfg.call_signature(inst));
    let declarations = callees.flat_map(|it| [it.into(), dfg.ext_funcs[it].signature.into()]);
    declarations.chain(signatures.map(AnyEntity::from)).collect()
}

/// Adds what Cranelift's printer leaves out, and drops the declarations that passes leave unused.
struct Printer<'a> {
    /// `None` for a helper.
    shader: Option<&'a Shader>,
    notes: &'a SecondaryMap<Inst, String>,
    called: FxHashSet<AnyEntity>,
}

impl FuncWriter for Printer<'_> {
    fn write_preamble(
        &mut self,
        out: &mut dyn Write,
        function: &Function,
    ) -> Result<bool, fmt::Error> {
        self.shader.map_or(Ok(()), |shader| write_properties(out, shader))?;
        self.super_preamble(out, function)
    }

    fn write_entity_definition(
        &mut self,
        out: &mut dyn Write,
        function: &Function,
        entity: AnyEntity,
        value: &dyn fmt::Display,
    ) -> fmt::Result {
        match entity {
            AnyEntity::FuncRef(_) | AnyEntity::SigRef(_) if !self.called.contains(&entity) => {
                Ok(())
            }
            _ => self.super_entity_definition(out, function, entity, value),
        }
    }

    fn write_block_header(
        &mut self,
        out: &mut dyn Write,
        function: &Function,
        block: Block,
        indent: usize,
    ) -> fmt::Result {
        PlainWriter.write_block_header(out, function, block, indent)
    }

    fn write_instruction(
        &mut self,
        out: &mut dyn Write,
        function: &Function,
        aliases: &SecondaryMap<Value, Vec<Value>>,
        inst: Inst,
        indent: usize,
    ) -> fmt::Result {
        self.notes[inst].lines().try_for_each(|line| writeln!(out, "{:indent$}; {line}", ""))?;
        let (InstructionData::AtomicRmw { flags, .. } | InstructionData::AtomicCas { flags, .. }) =
            function.dfg.insts[inst]
        else {
            return PlainWriter.write_instruction(out, function, aliases, inst, indent);
        };
        // These two lack their flags, which hold the region and the byte order.
        let mut plain = String::new();
        PlainWriter.write_instruction(&mut plain, function, aliases, inst, indent)?;
        let (results, operation) = plain.split_once(" = ").ok_or(fmt::Error)?;
        let (opcode, operands) = operation.split_once(' ').ok_or(fmt::Error)?;
        write!(out, "{results} = {opcode}{} {operands}", function.dfg.mem_flags[flags])
    }
}
