//! What is known of a kernel's CLIF once no pass changes it any more.

use super::KernelConfig;
use crate::Shader;
use crate::analysis::{BlockOrder, Divergence, MemoryRegions, Position, UniformBranches};
use crate::ir::Intrinsics;

pub(crate) struct Facts<'a> {
    pub shader: &'a Shader,
    pub config: KernelConfig,
    pub intrinsics: Intrinsics,
    pub order: BlockOrder,
    pub divergence: Divergence,
    pub regions: MemoryRegions,
}

impl<'a> Facts<'a> {
    pub(crate) fn gather(
        shader: &'a Shader,
        config: KernelConfig,
        intrinsics: Intrinsics,
        order: BlockOrder,
        regions: MemoryRegions,
    ) -> Self {
        let branches = match config.description().has_fused_threads {
            true => UniformBranches::MayRunBothArms,
            false => UniformBranches::Skip,
        };
        let divergence = Divergence::compute(&shader.function, &intrinsics, &order, branches);
        Self { shader, config, intrinsics, order, divergence, regions }
    }
}

/// Whether code at `user` may read the operands of an instruction at `home`. After a loop, a uniform
/// operand no longer holds what a lane saw in its last iteration.
pub(super) fn sees_operands(order: &BlockOrder, home: Position, user: Position) -> bool {
    order.innermost_loop(home).is_none_or(|id| order.loops()[id].contains(user))
}
