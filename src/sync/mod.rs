//! Inserts the stack-ID releases and the fences that a kernel needs.
//!
//! The rules are those of `docs/hardware/raytracing.md`, sections 5 and 6.2.

mod check;
mod condition;
mod edit;
mod explain;
mod fences;
mod min_cut;
mod ownership;
mod places;
mod prepare;
mod release;
mod skeleton;
mod validate;

pub(crate) use check::{check_legal_form, check_legalization, check_synchronisation};
pub use explain::Explanation;

use self::edit::Editor;
use self::ownership::Ownership;
use self::skeleton::Skeleton;
use crate::analysis::MemoryRegions;
use crate::ir::Shader;
use crate::{Result, Target};

/// What synchronisation needs to know of the rest of the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SyncOptions {
    /// Whether the invocation can access an image in a later thread. If not, image stores need no
    /// fence. The default is `true`.
    pub images_accessed_later: bool,
}

impl Default for SyncOptions {
    fn default() -> Self {
        Self { images_accessed_later: true }
    }
}

/// Synchronises a verified shader that calls only kernel-level intrinsics. No trap and no
/// unreachable block is left in it. Returns its regions, to which it adds no address.
pub(crate) fn synchronise(
    shader: &mut Shader,
    target: Target,
    options: SyncOptions,
) -> Result<MemoryRegions> {
    let stage = shader.stage;
    let input_blocks = shader.function.dfg.num_blocks();
    let mut editor = Editor::new(shader);
    let order = prepare::prepare(&mut editor);
    let regions = MemoryRegions::compute(editor.shader, &editor.intrinsics);

    let mut skeleton = Skeleton::scan(editor.function(), &editor.intrinsics, &regions, order);
    let mut ownership = Ownership::compute(editor.function(), &skeleton);
    validate::validate(editor.function(), stage, &skeleton, &ownership, input_blocks)?;

    if release::insert(&mut editor, target, &regions, &skeleton, &ownership) {
        skeleton = Skeleton::of(editor.function(), &editor.intrinsics, &regions);
        ownership = Ownership::compute(editor.function(), &skeleton);
    }
    fences::insert(&mut editor, &skeleton, &ownership, options);
    Ok(regions)
}
