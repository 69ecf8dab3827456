//! Walking a function without building its control-flow graph.

use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::traversals::Dfs;

/// The blocks that the entry reaches, in reverse postorder: each after all that dominate it.
pub(crate) fn reachable_blocks(function: &Function) -> Vec<Block> {
    let mut order: Vec<_> = Dfs::new().post_order_iter(function).collect();
    order.reverse();
    order
}
