//! A function together with its place in the pipeline.

use std::fmt;
#[cfg(feature = "store")]
use std::hash::{Hash, Hasher};

use cranelift_codegen::ir::Function;

use super::Workgroup;
use crate::debug::DebugInfo;

/// What starts a shader's thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stage {
    /// Ray generation, in the thread that the walker starts.
    RayGen,
    /// The rest of ray generation after a trace or a call, in a thread that BTD spawns.
    RayGenContinuation,
    /// A closest-hit shader.
    ClosestHit,
    /// An any-hit shader.
    AnyHit,
    /// A miss shader.
    Miss,
    /// An intersection shader.
    Intersection,
    /// A callable shader.
    Callable,
    /// Any other kernel that BTD spawns, such as the rest of a hit shader after a trace.
    Continuation,
    /// A compute shader. The walker starts its threads in workgroups, and without stack IDs.
    Compute,
}

impl Stage {
    /// Every stage.
    pub const ALL: [Self; 9] = [
        Self::RayGen,
        Self::RayGenContinuation,
        Self::ClosestHit,
        Self::AnyHit,
        Self::Miss,
        Self::Intersection,
        Self::Callable,
        Self::Continuation,
        Self::Compute,
    ];

    /// The name in a `; stage:` comment.
    pub fn name(self) -> &'static str {
        match self {
            Self::RayGen => "raygen",
            Self::RayGenContinuation => "raygen_continuation",
            Self::ClosestHit => "closest_hit",
            Self::AnyHit => "any_hit",
            Self::Miss => "miss",
            Self::Intersection => "intersection",
            Self::Callable => "callable",
            Self::Continuation => "continuation",
            Self::Compute => "compute",
        }
    }

    /// Whether the walker starts the thread. BTD spawns all others.
    pub fn runs_in_walker(self) -> bool {
        matches!(self, Self::RayGen | Self::Compute)
    }

    /// Whether each lane starts with a stack ID, which it has to hand on or release.
    pub fn has_stack_ids(self) -> bool {
        self != Self::Compute
    }

    /// Whether a `return` may end the invocation, and so release its stack ID.
    pub fn is_raygen(self) -> bool {
        matches!(self, Self::RayGen | Self::RayGenContinuation)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Who follows the hardware's protocol for a shader. `docs/pipelines.md` has the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Convention {
    /// xelift does. The shader traces through high-level intrinsics, and `return` goes back to
    /// its caller.
    Managed,
    /// The shader does. It is one kernel, and `return` ends its thread.
    HandWritten,
}

impl Convention {
    /// Every convention.
    pub const ALL: &[Self] = &[Self::Managed, Self::HandWritten];

    /// The name in a `; convention:` comment.
    pub fn name(self) -> &'static str {
        match self {
            Self::Managed => "managed",
            Self::HandWritten => "hand_written",
        }
    }
}

/// One lane's program for one stage. The function takes and returns nothing.
///
/// Each field but the function and its debug information is a comment of the same name in the text form.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Shader {
    /// The code.
    pub function: Function,
    /// What starts it.
    pub stage: Stage,
    /// The size of the local arguments in its shader record.
    pub local_bytes: u32,
    /// For a compute shader: its workgroups, with a comment for each field.
    pub workgroup: Workgroup,
    /// Who follows the protocol. With `None`, the shader is hand-written if it calls an intrinsic of
    /// the protocol or has a continuation's stage, and is managed otherwise.
    pub convention: Option<Convention>,
    /// For a hand-written kernel that BTD spawns: how many entrance stubs go before its code. Each
    /// leaves its number in the inline data. The default is 0.
    pub entrance_stubs: u16,
    /// Whether the first of those stubs is the call-stack handler's, which leaves the shader type.
    pub handler_stub: bool,
    /// For a hand-written kernel: as [`SyncOptions`](crate::SyncOptions) has it. The default is `true`.
    pub images_accessed_later: bool,
    /// For a hand-written kernel: whether [`Pass::Simplify`](crate::Pass::Simplify) has run, and
    /// so leaves the kernel as it is.
    pub simplified: bool,
    /// For a hand-written kernel: whether [`Pass::Expand`](crate::Pass::Expand) has run, so that each
    /// access to a stack slot declares its region, and no other access needs a test of its address.
    pub expanded: bool,
    /// Its file, and what its source locations mean.
    pub debug_info: DebugInfo,
}

impl Shader {
    /// A shader without local arguments.
    pub fn new(function: Function, stage: Stage) -> Self {
        Self {
            function,
            stage,
            local_bytes: 0,
            workgroup: Workgroup::default(),
            convention: None,
            entrance_stubs: 0,
            handler_stub: false,
            images_accessed_later: true,
            simplified: false,
            expanded: false,
            debug_info: DebugInfo::default(),
        }
    }

    /// Sets the size of the local arguments.
    #[must_use]
    pub fn with_local_bytes(self, local_bytes: u32) -> Self {
        Self { local_bytes, ..self }
    }

    /// Describes a compute shader's workgroups.
    #[must_use]
    pub fn with_workgroup(self, workgroup: Workgroup) -> Self {
        Self { workgroup, ..self }
    }

    /// States the convention.
    #[must_use]
    pub fn with_convention(self, convention: Convention) -> Self {
        Self { convention: Some(convention), ..self }
    }

    /// Hashes its code and all its properties.
    #[cfg(feature = "store")]
    pub(crate) fn hash_contents(&self, state: &mut impl Hasher) {
        let Self {
            function,
            stage,
            local_bytes,
            workgroup,
            convention,
            entrance_stubs,
            handler_stub,
            images_accessed_later,
            simplified,
            expanded,
            debug_info,
        } = self;
        hash_function(function, state);
        (stage, local_bytes, workgroup, convention, entrance_stubs, handler_stub).hash(state);
        (images_accessed_later, simplified, expanded, debug_info).hash(state);
    }

    /// The function's name, without the `%`.
    pub fn name(&self) -> String {
        let name = self.function.name.to_string();
        name.strip_prefix('%').unwrap_or(&name).to_owned()
    }
}

/// Cranelift hashes only a function's stencil, which leaves out its name and those of its callees.
#[cfg(feature = "store")]
pub(crate) fn hash_function(function: &Function, state: &mut impl Hasher) {
    (&function.stencil, &function.name, function.params.user_named_funcs()).hash(state);
    function.params.base_srcloc().bits().hash(state);
}
