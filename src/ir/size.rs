//! How large a shader and a pipeline may be.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, Layout, Opcode, Type};

use super::rebuild::empty_blocks;
use super::{Effect, Intrinsics, has_vectors, instructions};
use crate::{Error, ErrorKind, Result};

/// What a shader adds to a pipeline besides its instructions: about its prologue and its return.
pub(crate) const SHADER_SIZE: usize = 50;
/// About how many instructions a trace, a call, a report or a step of a ray query is lowered to.
const PROTOCOL_SIZE: usize = 50;
/// About how many instructions the read of a built-in or a descriptor is lowered to.
const INPUT_SIZE: usize = 5;

/// How much code the compiler takes on, which bounds its time and its memory. Instructions count for
/// what they become, as `docs/ir.md` describes.
///
/// ```
/// let mut options = xelift::CompileOptions::default();
/// options.limits.pipeline_instructions = 100_000;
/// assert!(options.limits.check_pipeline(100_001).is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// In one shader, once its helpers are inlined. The default is 300,000, and the most 3,000,000.
    /// Generating a shader's code takes up to 1.4 KB for each.
    pub shader_instructions: usize,
    /// In all the shaders of a pipeline or a library. The default is 20,000,000, which holds 10,000
    /// large materials.
    pub pipeline_instructions: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Limits {
    pub(crate) const DEFAULT: Self =
        Self { shader_instructions: 300_000, pipeline_instructions: 20_000_000 };
    /// The most that [`Self::shader_instructions`] can be. A kernel numbers its entrances in 16 bits,
    /// and each stands for a trace or a call.
    pub const MAX_SHADER_INSTRUCTIONS: usize = 60_000 * PROTOCOL_SIZE;

    /// Refuses limits that the compiler cannot keep.
    pub(crate) fn check(self) -> Result<()> {
        let (limit, most) = (self.shader_instructions, Self::MAX_SHADER_INSTRUCTIONS);
        if limit <= most {
            return Ok(());
        }
        let message =
            format!("the limit on a shader's instructions is {limit}, but can be at most {most}");
        Err(Error::new(ErrorKind::Invalid, message))
    }

    /// An error that raising [`Self::shader_instructions`] cures.
    pub(crate) fn shader_error(message: String) -> Error {
        Error::new(ErrorKind::Limit, message).with_help(
            "raise the limit with `--max-shader-instructions`, or `Limits::shader_instructions` in `CompileOptions`",
        )
    }

    /// An error that raising [`Self::pipeline_instructions`] cures.
    pub(crate) fn pipeline_error(message: String) -> Error {
        Error::new(ErrorKind::Limit, message).with_help(
            "raise the limit with `--max-pipeline-instructions`, or `Limits::pipeline_instructions` in `CompileOptions`",
        )
    }

    /// Refuses a shader or kernel that is too large.
    pub(crate) fn check_shader(self, function: &Function) -> Result<()> {
        let limit = self.shader_instructions;
        if size_bound(function, limit) <= limit {
            return Ok(());
        }
        let mut total = 0;
        let excess = sizes(function).find(|&(_, size)| {
            total += size;
            total > limit
        });
        excess.map_or(Ok(()), |(inst, _)| {
            let message = format!("the code expands to more than {limit} instructions");
            Err(Self::shader_error(message).at(function, inst))
        })
    }

    /// Refuses a pipeline of so many instructions, if they are too many. The compiler asks this
    /// itself. Ask it while loading shaders to stop early.
    pub fn check_pipeline(self, instructions: usize) -> Result<()> {
        let limit = self.pipeline_instructions;
        if instructions <= limit {
            return Ok(());
        }
        Err(Self::pipeline_error(format!(
            "the pipeline's shaders expand to more than {limit} instructions in all"
        )))
    }

    /// Refuses a pipeline of these functions, if it is too large. Each has passed
    /// [`Self::check_shader`].
    pub(crate) fn check_functions<'a>(
        self,
        functions: impl Iterator<Item = &'a Function> + Clone,
    ) -> Result<()> {
        let check = |measure: &dyn Fn(&Function) -> usize| {
            let sizes = functions.clone().flat_map(|function| [SHADER_SIZE, measure(function)]);
            self.check_pipeline(sizes.fold(0, usize::saturating_add))
        };
        check(&|_| self.shader_instructions)
            .or_else(|_| check(&|function| size_bound(function, self.shader_instructions)))
            .or_else(|_| check(&size))
    }
}

/// Roughly how many scalar instructions a function becomes.
pub(crate) fn size(function: &Function) -> usize {
    sizes(function).map(|(_, size)| size).sum()
}

/// The [`size`] of a function, or a quicker overestimate if that is at most `negligible`.
pub(crate) fn size_or_bound(function: &Function, negligible: usize) -> usize {
    let bound = size_bound(function, negligible);
    if bound <= negligible { bound } else { size(function) }
}

/// Never less than [`size`], and far quicker. It is roughest where that leaves it below `goal`.
fn size_bound(function: &Function, goal: usize) -> usize {
    let dfg = &function.dfg;
    if has_vectors(dfg) {
        return usize::MAX;
    }
    let of = |index| match dfg.insts[Inst::new(index)].opcode() {
        Opcode::Call => PROTOCOL_SIZE,
        opcode => scalar_size(opcode, I64),
    };
    let longest = dfg.num_insts() * scalar_size(Opcode::Udiv, I64);
    // A tenth of the goal is left for the lists.
    let expansions =
        if longest < goal * 9 / 10 { longest } else { (0..dfg.num_insts()).map(of).sum() };
    // The lists hold the targets and the arguments of the branches.
    expansions + dfg.value_lists.capacity()
}

fn sizes(function: &Function) -> impl Iterator<Item = (Inst, usize)> {
    let (dfg, intrinsics) = (&function.dfg, Intrinsics::of(&function.dfg));
    instructions(function).map(move |inst| (inst, expanded_size(dfg, &intrinsics, inst)))
}

fn expanded_size(dfg: &DataFlowGraph, intrinsics: &Intrinsics, inst: Inst) -> usize {
    let lanes = |value| dfg.value_type(value).lane_count() as usize;
    let opcode = dfg.insts[inst].opcode();
    if opcode.is_branch() {
        let calls = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        return calls.len() + dfg.inst_values(inst).map(lanes).sum::<usize>();
    }
    if let Some(called) = intrinsics.called_by(dfg, inst).filter(|it| it.is_high_level()) {
        let only_reads = matches!(called.effect(), Effect::Pure | Effect::Reads);
        return if only_reads { INPUT_SIZE } else { PROTOCOL_SIZE };
    }
    let values = dfg.inst_results(inst).first().into_iter().chain(dfg.inst_args(inst).first());
    let Some(widest) = values.copied().max_by_key(|&value| lanes(value)) else { return 1 };
    let ty = dfg.value_type(widest);
    let least = if ty.is_vector() { 2 } else { 1 };
    scalar_size(opcode, ty.lane_type()).max(least) * lanes(widest)
}

/// About how many instructions `isle/expand` makes of one scalar instruction.
fn scalar_size(opcode: Opcode, ty: Type) -> usize {
    use Opcode::*;
    match opcode {
        Udiv | Urem | Sdiv | Srem if ty == I64 => 250,
        Fdiv | Sqrt => 80,
        Udiv | Urem | Sdiv | Srem | Swizzle => 30,
        _ => 1,
    }
}

/// Frees the spare room in the tables of a function that waits for the next step, and is at this
/// position among those that wait. The tables double as they grow, and only cloning trims them. That
/// takes about a hundredth of the time of compiling the function, which the first few are spared.
pub(crate) fn trim(function: &mut Function, position: usize) {
    /// So many large materials leave about 2 MB unused.
    const UNTRIMMED: usize = 32;
    if position < UNTRIMMED {
        return;
    }
    // The room that was reserved in these two counts as their length, so a clone would keep it.
    let roomy = empty_blocks(function, Layout::new());
    for block in roomy.blocks() {
        roomy.block_insts(block).for_each(|inst| function.layout.append_inst(inst, block));
    }
    let instructions = function.dfg.num_insts();
    function.srclocs.resize(instructions);
    *function = function.clone();
}
