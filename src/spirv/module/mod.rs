//! A module, indexed so that translation can go straight to what an entry point uses.
//!
//! A general parser builds an object for every instruction and operand. This one makes a single
//! pass over the caller's bytes, and keeps only offsets: translation reads the words in place, and
//! never decodes the types, constants and functions that its entry point does not use. On the
//! scene `cornell`, `xelift bench` gives parsing and translation together a sixth of the time.

mod calls;
mod decorations;
mod functions;
mod lines;
mod parse;
mod usage;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::SourceLoc;
use spirv::ExecutionModel;

pub(super) use self::functions::{BasicBlock, Function};
pub(super) use self::usage::{Usage, Writes};
use super::faults::{damaged, unsupported};
use super::words::{Id, Instruction, Word};
use crate::debug::LineTable;
use crate::{Error, ErrorKind, Result, Stage};

/// A SPIR-V module. It borrows the bytes that it was parsed from.
#[derive(Clone)]
pub struct Module<'a> {
    words: Cow<'a, [Word]>,
    bound: u32,
    ids: SecondaryMap<Id, Facts>,
    decorations: Vec<decorations::Link>,
    functions: Vec<Function>,
    blocks: Vec<BasicBlock>,
    usages: Vec<Usage>,
    entry_points: Vec<EntryPoint>,
    /// The entry points of other pipelines, for error messages.
    foreign_entry_points: Vec<(String, ExecutionModel)>,
    /// The functions that have an execution mode, with its offset. Sorted.
    execution_modes: Vec<(u32, u32)>,
    /// The first feature that the module declares and that is not supported.
    first_unsupported: Option<Error>,
    /// What is decorated as the built-in `WorkgroupSize`.
    pub(super) workgroup_size: Option<Id>,
    /// Whether a gather without a level takes one from its derivatives, in place of level 0.
    pub(super) gathers_have_levels: bool,
    /// In a version whose entry points do not list them, the variables that are set up as a shader
    /// starts.
    pub(super) unlisted_variables: Vec<Id>,
    /// Whether it has an `OpString`, without which no line can name its file.
    has_strings: bool,
    pub(super) lines: Arc<LineTable>,
}

/// A ray-tracing or compute shader in a [`Module`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntryPoint {
    name: String,
    stage: Stage,
    /// The offset of its `OpEntryPoint`.
    pub(super) offset: u32,
    function: Id,
    /// The size of its function, with that of the callee added for each call.
    pub(super) inlined_words: usize,
}

impl EntryPoint {
    /// The name, which only entry points of different stages may share.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The stage.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        error.at_location(SourceLoc::new(self.offset))
    }
}

/// What the index knows about an ID.
#[derive(Clone, Copy, Default)]
struct Facts {
    role: Role,
    /// Whether it is a 64-bit integer or the type of one. The length of `OpSwitch` cases follows.
    wide: bool,
    /// One more than the index of its latest decoration, or 0.
    decorations: u32,
    /// One more than the index of the usage of the variable that it points into, or 0.
    usage: u32,
    /// Whether it was made from another pointer, and so may point to only a part of the variable.
    is_derived: bool,
    is_parameter: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Role {
    /// A value in a function, or nothing.
    #[default]
    Local,
    /// A type or a constant, and the offset of its declaration.
    Global(u32),
    /// A global variable, and the offset of its declaration.
    Variable(u32),
    /// An index into the functions.
    Function(u32),
    /// An index into the blocks.
    Label(u32),
    /// The extended instructions of GLSL.
    Glsl,
    /// An `OpString`, and its offset.
    Text(u32),
    /// The extended instructions that give source lines.
    DebugInfo,
    /// The extended instruction that prints.
    DebugPrintf,
    /// Other extended instructions that change no result.
    NonSemantic,
    /// Extended instructions that are not supported, and the offset of their import.
    ForeignSet(u32),
}

impl Module<'_> {
    /// The ray-tracing and compute entry points, in the module's order. There is at least one.
    pub fn entry_points(&self) -> &[EntryPoint] {
        &self.entry_points
    }

    /// Finds an entry point. The error says what the module has instead.
    pub fn entry_point(&self, name: &str, stage: Stage) -> Result<&EntryPoint> {
        let found = self.entry_points.iter().find(|e| e.name == name && e.stage == stage);
        found.ok_or_else(|| self.missing_entry_point(name, stage))
    }

    fn missing_entry_point(&self, name: &str, stage: Stage) -> Error {
        if let Some((_, model)) = self.foreign_entry_points.iter().find(|(n, _)| n == name) {
            return foreign_stage(name, *model);
        }
        let listed = self.entry_points.iter().map(|e| format!("{:?} ({})", e.name, e.stage));
        Error::new(ErrorKind::Invalid, format!("no {stage} entry point is called {name:?}"))
            .with_help(format!("the module has {}", listed.collect::<Vec<_>>().join(", ")))
    }

    #[inline]
    pub(super) fn instruction(&self, offset: u32) -> Result<Instruction<'_>> {
        Instruction::read(&self.words, offset)
    }

    /// Every ID is below this.
    pub(super) fn bound(&self) -> usize {
        self.bound as usize
    }

    pub(super) fn role(&self, id: Id) -> Role {
        self.ids[id].role
    }

    pub(super) fn execution_modes(&self, function: Id) -> impl Iterator<Item = u32> {
        let first = self.execution_modes.partition_point(|&(id, _)| id < function.0);
        let modes = self.execution_modes[first..].iter();
        modes.take_while(move |&&(id, _)| id == function.0).map(|&(_, offset)| offset)
    }

    fn facts_mut(&mut self, id: Id) -> Result<&mut Facts> {
        if id.0 >= self.bound {
            return Err(damaged(format!("{id} is not below the module's bound of {}", self.bound)));
        }
        Ok(&mut self.ids[id])
    }

    fn assign(&mut self, id: Id, role: Role) -> Result<()> {
        match std::mem::replace(&mut self.facts_mut(id)?.role, role) {
            Role::Local => Ok(()),
            _ => Err(damaged(format!("{id} is defined twice"))),
        }
    }
}

fn foreign_stage(name: &str, model: ExecutionModel) -> Error {
    unsupported(format_args!("the {model:?} stage of entry point {name:?}"))
}

/// The refusal of an `OpExtInstImport`.
pub(super) fn foreign_set(import: Instruction) -> Error {
    let name = import.string(1).map_or("", |(name, _)| name);
    unsupported(format_args!("the instruction set {}", name.escape_debug()))
}

impl fmt::Debug for Module<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("entry_points", &self.entry_points).finish_non_exhaustive()
    }
}
