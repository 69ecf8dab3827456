//! Walking a function without building its control-flow graph.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::traversals::Dfs;

/// The blocks that the entry reaches, in reverse postorder: each after all that dominate it.
pub(crate) fn reachable_blocks(function: &Function) -> Vec<Block> {
    let mut order: Vec<_> = Dfs::new().post_order_iter(function).collect();
    order.reverse();
    order
}

/// Takes the blocks that are not in `reachable` out of the layout.
pub(crate) fn remove_unreachable(function: &mut Function, reachable: &[Block]) {
    if function.layout.blocks().count() == reachable.len() {
        return;
    }
    let mut keep = EntitySet::new();
    keep.extend(reachable.iter().copied());
    let dead: Vec<_> = function.layout.blocks().filter(|&block| !keep.contains(block)).collect();
    for block in dead {
        function.layout.remove_block_and_insts(block);
    }
}
