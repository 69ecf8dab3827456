//! One entry point, from its first instruction to its last, with calls inlined on the way.

mod access;
mod arithmetic;
mod atomics;
mod composites;
mod control;
mod declarations;
mod elementary;
mod glsl;
mod images;
mod instructions;
mod linear;
mod pointers;
mod rays;
mod types;
mod unrolling;
mod values;
mod variables;

use cranelift_codegen::ir::{Function, Signature, StackSlot, UserFuncName};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use rustc_hash::FxHashMap;
use spirv::{ExecutionMode, Op};

use self::control::Control;
use self::types::Types;
use self::values::Values;
use super::emit::Emitter;
use super::faults::{Limit, invalid, unsupported};
use super::words::{Id, Instruction};
use super::{EntryPoint, Module, Specialization};
use crate::{Error, ErrorKind, Result, Shader, Stage};

struct Translator<'a> {
    module: &'a Module<'a>,
    constants: &'a [Specialization],
    stage: Stage,
    emit: &'a Emitter<'a>,
    types: Types,
    values: Values,
    control: Control<'a>,
    /// The stack slots of variables and tables, by ID and part. No function is active twice, so
    /// every inlined copy of a variable has the same one.
    slots: FxHashMap<(Id, u32), StackSlot>,
    /// Whether to guess that a variable which one block writes is read only below that block, and
    /// that no value leaves an unrolled loop by two exits. A wrong guess costs a second attempt.
    is_optimistic: bool,
    has_unrolled: bool,
    /// Whether an execution mode forbids every shortcut in float arithmetic.
    is_exact: bool,
    local_bytes: u32,
    /// The work done so far.
    steps: usize,
}

pub(super) fn translate(
    module: &Module,
    entry: &EntryPoint,
    constants: &[Specialization],
) -> Result<Shader> {
    let declaration = module.instruction(entry.offset)?;
    for is_optimistic in [true, false] {
        let name = UserFuncName::testcase(function_name(entry.name()));
        let mut function = Function::with_name_signature(name, Signature::new(CallConv::Fast));
        let (outcome, guessed_wrong) = {
            let mut context = FunctionBuilderContext::new();
            let emit = &Emitter::new(FunctionBuilder::new(&mut function, &mut context));
            let mut translator = Translator {
                module,
                constants,
                stage: entry.stage(),
                emit,
                types: Types::default(),
                values: Values::new(module.bound()),
                control: Control::default(),
                slots: FxHashMap::default(),
                is_optimistic,
                has_unrolled: false,
                is_exact: false,
                local_bytes: 0,
                steps: 0,
            };
            let outcome = translator.run(declaration).map(|()| translator.local_bytes);
            let guessed_wrong = emit.guessed_wrong() || translator.has_unrolled && outcome.is_err();
            (outcome, guessed_wrong)
        };
        if !guessed_wrong {
            let local_bytes = outcome.map_err(|e| declaration.blame(e).in_function(&function))?;
            return Ok(Shader {
                local_bytes,
                translated: true,
                ..Shader::new(function, entry.stage())
            });
        }
    }
    Err(declaration.blame(Error::new(ErrorKind::Internal, "a variable's value was lost")))
}

/// A name that CLIF text can hold.
fn function_name(name: &str) -> String {
    let name = if name.is_empty() { "main" } else { name };
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

impl Translator<'_> {
    fn run(&mut self, declaration: Instruction) -> Result<()> {
        if declaration.op != Op::EntryPoint {
            return Err(invalid("the entry point belongs to another module"));
        }
        let function = declaration.id(1)?;
        for offset in self.module.execution_modes(function) {
            let inst = self.module.instruction(offset)?;
            self.execution_mode(inst).map_err(|error| inst.blame(error))?;
        }
        self.emit.set_location(declaration.offset);
        self.initialize_globals(declaration.ids_from(declaration.string(2)?.1))?;
        self.start(function)?;
        while let Some(inst) = self.next_instruction()? {
            self.emit.set_location(inst.offset);
            self.instruction(inst).and_then(|()| self.audit(inst)).map_err(|e| inst.blame(e))?;
        }
        Ok(())
    }

    fn execution_mode(&mut self, inst: Instruction) -> Result<()> {
        match inst.enumerant(1, ExecutionMode::from_u32)? {
            ExecutionMode::DenormPreserve | ExecutionMode::RoundingModeRTE => {}
            ExecutionMode::SignedZeroInfNanPreserve
            | ExecutionMode::ContractionOff
            | ExecutionMode::FPFastMathDefault => self.is_exact = true,
            mode => return Err(unsupported(format_args!("the execution mode {mode:?}"))),
        }
        Ok(())
    }

    /// Checks what an instruction has left behind.
    #[inline]
    fn audit(&mut self, inst: Instruction) -> Result<()> {
        if self.emit.found_mismatch() {
            return Err(invalid(format!("an operand of {inst} has the wrong type or value")));
        }
        self.spend(1 + inst.len())
    }

    #[inline]
    fn spend(&mut self, steps: usize) -> Result<()> {
        /// The limits are checked once in this many steps.
        const INTERVAL: usize = 256;
        let before = self.steps;
        self.steps += steps;
        if before / INTERVAL == self.steps / INTERVAL {
            return Ok(());
        }
        Limit::STEPS.check(self.steps)?;
        self.emit.check_size()
    }
}
