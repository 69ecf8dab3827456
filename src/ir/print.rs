//! Prints shaders as CLIF text.

use std::fmt::{self, Write};

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Value};
use cranelift_codegen::write::{FuncWriter, PlainWriter, decorate_function};

use super::{Shader, reachable_blocks, remove_unreachable};

/// CLIF that [`Module::parse`](super::Module::parse) reads back.
impl fmt::Display for Shader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut function = self.function.clone();
        function.srclocs.clear();
        // Unreachable code can use a value before its definition, which the reader refuses.
        remove_unreachable(&mut function, &reachable_blocks(&self.function));
        decorate_function(&mut Printer(self), f, &function)
    }
}

/// Adds what Cranelift's printer leaves out.
struct Printer<'a>(&'a Shader);

impl FuncWriter for Printer<'_> {
    fn write_preamble(
        &mut self,
        out: &mut dyn Write,
        function: &Function,
    ) -> Result<bool, fmt::Error> {
        writeln!(out, "    ; stage: {}", self.0.stage)?;
        if self.0.local_bytes != 0 {
            writeln!(out, "    ; local_bytes: {}", self.0.local_bytes)?;
        }
        self.super_preamble(out, function)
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
