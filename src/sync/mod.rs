//! Inserts the stack-ID releases and the fences that a kernel needs.
//!
//! [`prepare`] gives each way for a lane to end a block of its own. [`event_graph`] reduces the
//! kernel to what matters here, [`ownership`] finds which lanes own their ID, and [`validate`]
//! refuses misuse. Then [`release`] inserts the releases, and [`fences`] chooses among the
//! [`insertion_points`].
//!
//! The rules are those of `docs/hardware/raytracing.md`, sections 5 and 6.2.

mod check;
mod compute;
mod condition;
mod edit;
mod event_graph;
mod explain;
mod fences;
mod insertion_points;
mod min_cut;
mod ownership;
mod prepare;
mod release;
mod validate;

pub(crate) use check::{check_legal_form, check_legalization, check_synchronisation};
pub use explain::Explanation;

use self::edit::Editor;
use self::event_graph::EventGraph;
use self::ownership::Ownership;
use crate::analysis::{Analyses, MemoryRegions};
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
/// unreachable block is left in it. Returns its regions, to which it adds no address, and the
/// order of its blocks if that is at hand.
pub(crate) fn synchronise(
    shader: &mut Shader,
    target: Target,
    options: SyncOptions,
) -> Result<Analyses> {
    let stage = shader.stage;
    let input_blocks = shader.function.dfg.num_blocks();
    let mut editor = Editor::new(shader);
    let order = prepare::prepare(&mut editor);
    let regions = MemoryRegions::compute(editor.shader, &editor.intrinsics);

    if !stage.has_stack_ids() {
        compute::declare_shared(&mut editor.shader.function, &regions)?;
        compute::drop_idle_fences(&mut editor.shader.function, &editor.intrinsics, &regions);
        release::end_traps(&mut editor, &order);
    }

    let mut graph = EventGraph::scan(editor.function(), &editor.intrinsics, &regions, order);
    let mut ownership = Ownership::compute(editor.function(), &graph);
    validate::validate(editor.function(), stage, &graph, &ownership, input_blocks)?;

    if stage.has_stack_ids() && release::insert(&mut editor, target, &regions, &graph, &ownership) {
        graph = EventGraph::of(editor.function(), &editor.intrinsics, &regions);
        ownership = Ownership::compute(editor.function(), &graph);
    }
    let blocks = editor.function().dfg.num_blocks();
    fences::insert(&mut editor, &graph, &ownership, options);
    let has_split_an_edge = editor.function().dfg.num_blocks() > blocks;
    Ok(Analyses { regions, order: (!has_split_an_edge).then_some(graph.order) })
}
