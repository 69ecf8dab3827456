//! How to compile.

use crate::codegen::KernelConfig;
use crate::{Error, ErrorKind, Limits, Result};

/// Which calling convention [`Compiler::compile`](super::Compiler::compile) gives a pipeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Link {
    /// One that is shaped by all its shaders, which gives the fastest code.
    #[default]
    Whole,
    /// The fixed one of a [`Library`](crate::Library). Each group is compiled by itself, so its code
    /// does not depend on the others, and little memory is needed.
    Separate,
}

impl Link {
    /// Every way of linking.
    pub const ALL: &[Self] = &[Self::Whole, Self::Separate];

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Whole => "whole",
            Self::Separate => "separate",
        }
    }
}

/// Choices that a [`Compiler`](super::Compiler) makes for every pipeline.
///
/// ```
/// use xelift::{CompileOptions, Compiler, Target};
///
/// let mut options = CompileOptions::default();
/// options.verify = true;
/// let compiler = Compiler::new(Target::Xe2).with_options(options);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CompileOptions {
    /// Whether to run the checkers after the passes: for SPIR-V's translation, legalization,
    /// synchronisation, the machine IR, the allocation and the hardware's rules. A fault that they
    /// find is an error of the kind [`ErrorKind::Internal`]. It makes compiling several times slower
    /// and changes no byte of the code. It is on by default in a debug build.
    pub verify: bool,
    /// Leaves each class of registers at most so many GRFs, from 8 to 128, to test the code that
    /// spills. By default a kernel uses all that it has.
    pub register_budget: Option<u32>,
    /// Vulkan's `robustBufferAccess2`, for the SPIR-V that this compiler translates: each scalar
    /// beyond the end of a bound buffer reads as zero, and is not written. It is off by default.
    pub robust_buffer_access: bool,
    /// Vulkan's `nullDescriptor`, for the SPIR-V that this compiler translates: a buffer of size 0
    /// reads as zeros, and is not written. It is off by default.
    pub null_descriptors: bool,
    /// The lanes in a thread of each compute shader that requires no number itself: 8 or 16 on
    /// Xe-HPG, and 16 or 32 from Xe2 on. By default the compiler chooses for each shader.
    pub subgroup_size: Option<u32>,
    /// The calling convention. The default is [`Link::Whole`].
    pub link: Link,
    /// Whether `debugPrintfEXT` and `xe_printf` write to the launch's print buffer. By default they
    /// are left out.
    pub debug_printf: bool,
    /// Whether to pass every payload by reference, so that a [trace](crate::debug) shows each access
    /// to one. It is slower, and off by default.
    pub payloads_in_memory: bool,
    /// How large shaders and pipelines may be. They change no byte of the code.
    pub limits: Limits,
}

impl Default for CompileOptions {
    fn default() -> Self {
        Self { verify: cfg!(debug_assertions), ..Self::VERIFIED }
    }
}

impl CompileOptions {
    /// The defaults, with the checkers on in any build, as the file tests and the fuzzers want them.
    pub(crate) const VERIFIED: Self = Self {
        verify: true,
        register_budget: None,
        robust_buffer_access: false,
        null_descriptors: false,
        subgroup_size: None,
        link: Link::Whole,
        debug_printf: false,
        payloads_in_memory: false,
        limits: Limits::DEFAULT,
    };

    pub(super) fn checked_budget(self) -> Result<u8> {
        let (least, most) = KernelConfig::BUDGETS.into_inner();
        let Some(budget) = self.register_budget else { return Ok(KernelConfig::NO_BUDGET) };
        u8::try_from(budget).ok().filter(|it| KernelConfig::BUDGETS.contains(it)).ok_or_else(|| {
            let message =
                format!("the register budget is {budget}, but must be from {least} to {most}");
            Error::new(ErrorKind::Invalid, message)
        })
    }
}
