//! One entry point, from its first instruction to its last, with calls inlined on the way.
//!
//! [`Translator`] is the walk. Its state is in objects that each have one job:
//!
//! | Object | Job |
//! |---|---|
//! | [`Types`] | Types, and where their scalars lie in each layout |
//! | [`Values`] | What each ID stands for |
//! | [`Control`] | The inlined calls, and the CLIF block of each label |
//! | [`LastUses`] | Which values outlive a loop, for `unrolling` |
//! | [`Tables`] | Which variables are constant, and belong in read-only data |
//! | [`Buffers`] | Which buffers are written |
//! | [`Workgroups`] | A compute shader's size, and its shared memory |
//! | [`Emitter`] | The CLIF, with its SSA construction |
//!
//! The other files each translate one family of opcodes, and `instructions` chooses among them.

mod access;
mod arithmetic;
mod atomics;
mod bounds;
mod buffers;
mod composites;
mod control;
mod declarations;
mod derivatives;
mod elementary;
mod float_modes;
mod glsl;
mod heaps;
mod images;
mod instructions;
mod intel_integers;
mod linear;
mod loops;
mod phis;
mod pointers;
mod rays;
mod subgroups;
mod tables;
mod types;
mod unrolling;
mod untyped;
mod values;
mod variables;
mod workgroups;

use cranelift_codegen::ir::{Function, Signature, StackSlot, UserFuncName};
use cranelift_codegen::isa::CallConv;
use rustc_hash::FxHashMap;
use spirv::{ExecutionMode, Op};

use self::buffers::Buffers;
use self::control::Control;
use self::derivatives::DerivativeGroup;
use self::images::CoherentImages;
use self::loops::LastUses;
use self::phis::PhiIndex;
use self::tables::Tables;
use self::types::Types;
use self::values::Values;
use self::workgroups::Workgroups;
use super::emit::{Emitter, FloatControls};
use super::faults::{invalid, unsupported};
use super::words::{Id, Instruction};
use super::{BufferChecks, Module, Source, Specialization, SpecializationData, Translation};
use crate::debug::DebugInfo;
use crate::{Convention, Limits, Result, Shader, Stage};

struct Translator<'a> {
    module: &'a Module<'a>,
    constants: &'a [Specialization],
    constant_data: &'a [SpecializationData<'a>],
    checks: BufferChecks,
    limits: Limits,
    stage: Stage,
    emit: &'a Emitter<'a>,
    types: Types,
    values: Values,
    control: Control<'a>,
    phis: PhiIndex,
    coherent_images: CoherentImages,
    /// The stack slots of variables and queries, by ID and part. No function is active twice, so
    /// every inlined copy of a variable has the same one.
    stack_slots: FxHashMap<(Id, u32), StackSlot>,
    tables: Tables,
    buffers: Buffers,
    workgroups: Workgroups,
    derivative_group: Option<DerivativeGroup>,
    last_uses: LastUses,
    /// Whether an execution mode forbids every shortcut in float arithmetic.
    is_exact: bool,
    controls: FloatControls,
    local_bytes: u32,
    /// The work done so far.
    steps: usize,
}

/// The SPIR-V words for one CLIF instruction, on average. It only sizes buffers and thread pools.
pub(super) const WORDS_PER_INSTRUCTION: usize = 4;

/// The shader, and how many steps it took.
pub(super) fn translate(
    &Source { module, entry, constants, constant_data, checks }: &Source,
    limits: Limits,
) -> Result<(Translation, usize)> {
    let declaration = module.instruction(entry.offset)?;
    let expected = (entry.inlined_words / WORDS_PER_INSTRUCTION).min(1 << 12) + 32;
    let name = UserFuncName::testcase(function_name(entry.name()));
    let mut function = Function::with_name_signature(name, Signature::new(CallConv::Fast));
    let outcome = {
        let emit = &Emitter::new(&mut function, expected);
        let mut translator = Translator {
            module,
            constants,
            constant_data,
            checks,
            limits,
            stage: entry.stage(),
            emit,
            types: Types::default(),
            coherent_images: CoherentImages::default(),
            values: Values::new(module.bound()),
            control: Control::default(),
            phis: PhiIndex::default(),
            stack_slots: FxHashMap::default(),
            tables: Tables::default(),
            buffers: Buffers::default(),
            workgroups: Workgroups::default(),
            derivative_group: None,
            last_uses: LastUses::default(),
            is_exact: false,
            controls: FloatControls::default(),
            local_bytes: 0,
            // Zeroing the table of IDs.
            steps: module.bound() / 64,
        };
        let outcome = translator.run(declaration);
        outcome.map(|()| {
            (
                translator.local_bytes,
                translator.workgroups.finish(),
                translator.steps,
                translator.buffers.finish(emit),
            )
        })
    };
    let debug_info = DebugInfo::with_table(module.lines.clone());
    let (local_bytes, workgroup, steps, buffers) = outcome.map_err(|error| {
        declaration.blame(error).in_function(&function).with_line_from(&debug_info)
    })?;
    let shader = Shader::new(function, entry.stage())
        .with_local_bytes(local_bytes)
        .with_workgroup(workgroup)
        .with_convention(Convention::Managed);
    Ok((Translation { shader: Shader { debug_info, ..shader }, buffers }, steps))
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
        self.emit.set_exact(self.is_exact);
        self.emit.set_location(declaration.offset);
        self.settle_workgroup_size()?;
        self.check_derivative_group()?;
        self.initialize_globals(declaration.ids_from(declaration.string(2)?.1))?;
        self.clear_shared_memory()?;
        self.start(function)?;
        while let Some(inst) = self.next_instruction()? {
            self.emit.set_location(inst.offset);
            self.instruction(inst).and_then(|()| self.audit(inst)).map_err(|e| inst.blame(e))?;
        }
        self.emit.check_size(self.limits, self.steps).map(|()| self.tables.finish(self.emit))
    }

    fn execution_mode(&mut self, inst: Instruction) -> Result<()> {
        match inst.enumerant(1, ExecutionMode::from_u32)? {
            ExecutionMode::MaximallyReconvergesKHR => self.control.reconverges = true,
            ExecutionMode::SubgroupUniformControlFlowKHR => {}
            mode @ (ExecutionMode::LocalSize | ExecutionMode::LocalSizeId) => {
                self.local_size(inst, mode)?
            }
            ExecutionMode::DerivativeGroupLinearKHR => {
                self.derivative_group = Some(DerivativeGroup::Linear);
            }
            ExecutionMode::DerivativeGroupQuadsKHR => {
                self.derivative_group = Some(DerivativeGroup::Quads);
            }
            _ if self.float_mode(inst)? => {}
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
        /// The limits are checked once in this many steps, which keeps the check out of profiles.
        const INTERVAL: usize = 256;
        let before = self.steps;
        self.steps += steps;
        if before / INTERVAL == self.steps / INTERVAL {
            return Ok(());
        }
        self.emit.check_size(self.limits, self.steps)
    }
}
