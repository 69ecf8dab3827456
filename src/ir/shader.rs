//! A function together with its place in the pipeline.

use std::fmt;

use cranelift_codegen::ir::Function;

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
}

impl Stage {
    /// Every stage.
    pub const ALL: [Self; 8] = [
        Self::RayGen,
        Self::RayGenContinuation,
        Self::ClosestHit,
        Self::AnyHit,
        Self::Miss,
        Self::Intersection,
        Self::Callable,
        Self::Continuation,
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
        }
    }

    /// Whether the walker starts the thread. BTD spawns all others.
    pub fn runs_in_walker(self) -> bool {
        self == Self::RayGen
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

/// One lane's program for one stage. The function takes and returns nothing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Shader {
    /// The code.
    pub function: Function,
    /// What starts it.
    pub stage: Stage,
    /// The size of the local arguments in its shader record.
    pub local_bytes: u32,
    /// Whether it leaves the protocol to xelift even though it calls no intrinsic that shows so, as
    /// an empty miss shader from SPIR-V does. See `docs/pipelines.md`.
    pub uses_convention: bool,
    /// It has been legalized, so it reaches that pass and the next without being simplified first.
    pub(crate) legalized: bool,
}

impl Shader {
    /// A shader without local arguments.
    pub fn new(function: Function, stage: Stage) -> Self {
        Self { function, stage, local_bytes: 0, uses_convention: false, legalized: false }
    }

    /// Sets the size of the local arguments.
    #[must_use]
    pub fn with_local_bytes(self, local_bytes: u32) -> Self {
        Self { local_bytes, ..self }
    }

    /// The function's name, without the `%`.
    pub fn name(&self) -> String {
        let name = self.function.name.to_string();
        name.strip_prefix('%').unwrap_or(&name).to_owned()
    }
}
