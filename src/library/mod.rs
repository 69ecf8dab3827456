//! Separate compilation: libraries of groups, and the linker that joins them.

mod compatibility;
mod join;
mod linker;

use std::sync::Arc;

pub use linker::{LibraryId, Linker};

use crate::raytrace::Linkage;
use crate::{CompiledPipeline, GroupId, Kernel, PipelineLayout, Target};

/// Groups that were compiled apart from the shaders that they call and that call them, as in a
/// Vulkan pipeline library.
///
/// [`Compiler::compile_library`](crate::Compiler::compile_library) makes one, and a [`Linker`] joins
/// any number into a pipeline without changing a byte of their code. A clone shares its contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Library(Arc<(CompiledPipeline, Linkage)>);

impl Library {
    pub(crate) fn new(contents: (CompiledPipeline, Linkage)) -> Self {
        Self(Arc::new(contents))
    }

    /// Its code and its needs, as if it lay alone at the start of an image.
    pub(crate) fn unlinked(&self) -> &CompiledPipeline {
        &self.0.0
    }

    pub(crate) fn linkage(&self) -> &Linkage {
        &self.0.1
    }

    /// The generation that the code runs on.
    pub fn target(&self) -> Target {
        self.unlinked().target()
    }

    /// The layout that it was compiled with.
    pub fn layout(&self) -> Option<&PipelineLayout> {
        self.unlinked().layout()
    }

    /// Its part of a code image, which is the same in every pipeline.
    pub fn code(&self) -> &[u8] {
        self.unlinked().code()
    }

    /// Its kernels, with their ranges in [`Self::code`].
    pub fn kernels(&self) -> &[Kernel] {
        self.unlinked().kernels()
    }

    /// The groups of the pipeline that it was compiled from. [`Linker::groups`] has the IDs that they
    /// take in a linked pipeline.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = GroupId> + use<> {
        self.unlinked().groups()
    }
}
