//! Decides which leaves lie under which node: a binary tree, widened to the hardware's six children.

use std::ops::Range;

use glam::DVec3;
use obvhs::aabb::Aabb;
use obvhs::bvh2::Bvh2;
use obvhs::ploc::{PlocBuilder, PlocSearchDistance, SortPrecision};

use super::Bounds;
use super::nodes::WIDTH;

/// The leaves below a node.
pub(super) struct Subtree {
    /// A part of [`Tree::order`].
    pub leaves: Range<usize>,
    /// The node of the binary tree that has just these leaves, or `None` if they come from an even
    /// division of a larger subtree.
    source: Option<usize>,
}

/// A binary tree over the leaves, which may be of any depth.
pub(super) struct Tree {
    binary: Bvh2,
    /// The indices of the leaves, from left to right.
    pub order: Vec<u32>,
    /// How many leaves each node has.
    counts: Vec<u32>,
}

impl Tree {
    pub(super) fn new(leaves: impl Iterator<Item = Bounds>) -> Self {
        let binary = binary_tree(leaves);
        let (mut order, mut visited) = (Vec::new(), Vec::new());
        let mut pending = if binary.nodes.is_empty() { vec![] } else { vec![0] };
        while let Some(index) = pending.pop() {
            let first = binary.nodes[index].first_index as usize;
            if binary.nodes[index].is_leaf() {
                order.push(binary.primitive_indices[first]);
            } else {
                visited.push((index, first));
                pending.extend([first + 1, first]);
            }
        }
        let mut counts = vec![1; binary.nodes.len()];
        for (index, first) in visited.into_iter().rev() {
            counts[index] = counts[first] + counts[first + 1];
        }
        Self { binary, order, counts }
    }

    pub(super) fn root(&self) -> Subtree {
        Subtree { leaves: 0..self.order.len(), source: Some(0) }
    }

    /// The children of a node that may have `levels` internal nodes below it. They follow the binary
    /// tree for as long as an even division of each child could still keep to that.
    pub(super) fn divide(&self, subtree: &Subtree, levels: u32) -> Vec<Subtree> {
        let Range { mut start, end } = subtree.leaves;
        match subtree.source.filter(|_| end - start <= WIDTH.saturating_pow(levels)) {
            Some(source) => {
                let child = |node: usize| {
                    let leaves = start..start + self.counts[node] as usize;
                    start = leaves.end;
                    Subtree { leaves, source: Some(node) }
                };
                widen(&self.binary, source).into_iter().map(child).collect()
            }
            None => {
                let share = (end - start).div_ceil(WIDTH);
                let child = |start| Subtree { leaves: start..end.min(start + share), source: None };
                (start..end).step_by(share).map(child).collect()
            }
        }
    }
}

pub(super) fn binary_tree(leaves: impl Iterator<Item = Bounds>) -> Bvh2 {
    // The builder takes quadratic time on equal or nested boxes, so it gets a point near the middle
    // of each. Its areas are `f32`, and must stay finite.
    let mut rng = fastrand::Rng::with_seed(0);
    let point = |leaf: Bounds| {
        let [min, max] = [leaf.min, leaf.max].map(|p| p.clamp_length_max(1e15));
        let spread = 0.1 * min.distance(max) + 1e-4 * min.length() + 1e-9;
        let noise = DVec3::from([(); 3].map(|()| rng.f64() - 0.5));
        Aabb::from_point((min.midpoint(max) + spread * noise).as_vec3a())
    };
    let boxes: Vec<_> = leaves.map(point).collect();
    let indices = (0..boxes.len() as u32).collect();
    PlocBuilder::new().build(PlocSearchDistance::Low, &boxes, indices, SortPrecision::U64, 2)
}

/// Up to six nodes that together cover `root`, found by opening the largest first.
fn widen(tree: &Bvh2, root: usize) -> Vec<usize> {
    let mut children = if tree.nodes.is_empty() { vec![] } else { vec![root] };
    while children.len() < WIDTH {
        let node = |index: usize| &tree.nodes[children[index]];
        let area = |&index: &usize| node(index).aabb().half_area();
        let inner = (0..children.len()).filter(|&index| !node(index).is_leaf());
        let Some(largest) = inner.max_by(|a, b| area(a).total_cmp(&area(b))) else { break };
        let first = node(largest).first_index as usize;
        children.splice(largest..=largest, [first, first + 1]);
    }
    children
}
