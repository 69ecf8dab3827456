//! The internal nodes of an acceleration structure, in the hardware's format (raytracing.md 3.5).

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use smallvec::SmallVec;

use super::tree::Tree;
use super::{BLOCK, Bounds};

/// The children of an internal node.
pub(super) const WIDTH: usize = 6;
/// The most internal nodes above a leaf. Intel's builder stops here too, a little short of what the
/// hardware can follow (raytracing.md 3.6).
const MAX_DEPTH: u32 = 27;
/// A node stores its children's boxes in steps of up to 1/127 of its own size. So a child that is this
/// many times smaller grows by up to an eighth on each side.
const LOOSE_RATIO: f64 = 16.0;

/// The kinds of node, numbered as the hardware does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NodeType {
    Internal = 0,
    Instance = 1,
    Procedural = 3,
    Quad = 4,
}

impl NodeType {
    fn bytes(self) -> usize {
        if self == Self::Instance { 2 * BLOCK } else { BLOCK }
    }
}

/// A leaf as it is stored. Only an instance has the second block.
pub(super) type EncodedLeaf = [u8; 2 * BLOCK];

/// Each internal node has two children or more, except a lone root and a leaf's own node, which counts
/// among the blocks of that leaf.
pub(super) fn max_size(leaves: u32, blocks_per_leaf: u64) -> u64 {
    (u64::from(leaves) * blocks_per_leaf + u64::from(leaves.max(2) - 1)) * BLOCK as u64
}

/// The internal nodes over some leaves.
///
/// They are in breadth-first order, since the children of a node must follow one another. In memory
/// the root comes first, and then [`Self::children`].
pub(super) struct Hierarchy {
    nodes: Vec<Node>,
    children: Vec<Child>,
}

struct Node {
    /// A part of [`Hierarchy::children`].
    children: Range<usize>,
    bounds: Bounds,
}

/// The index of a leaf or of an internal node.
#[derive(Clone, Copy)]
enum Child {
    Leaf(u32),
    Node(u32),
}

impl Hierarchy {
    pub(super) fn new(
        leaf_type: NodeType,
        leaves: u32,
        leaf_bounds: impl Fn(u32) -> Bounds,
    ) -> Self {
        let tree = Tree::new((0..leaves).map(&leaf_bounds));
        let (mut nodes, mut children) = (Vec::new(), Vec::new());
        let mut pending = VecDeque::from([(tree.root(), 1)]);
        while let Some((subtree, depth)) = pending.pop_front() {
            let first = children.len();
            // A procedural leaf has no box but the one in its parent, and each ray that enters that
            // box runs an intersection shader. So a leaf whose box would be loose gets its own node.
            let least_side = if leaf_type == NodeType::Procedural && depth < MAX_DEPTH {
                let boxes = tree.order[subtree.leaves.clone()].iter().map(|&it| leaf_bounds(it));
                Bounds::union(boxes).longest_side() / LOOSE_RATIO
            } else {
                0.0
            };
            for subtree in tree.divide(&subtree, MAX_DEPTH - depth) {
                children.push(
                    if let [only] = tree.order[subtree.leaves.clone()]
                        && (least_side == 0.0 || leaf_bounds(only).longest_side() >= least_side)
                    {
                        Child::Leaf(only)
                    } else {
                        pending.push_back((subtree, depth + 1));
                        Child::Node((nodes.len() + pending.len()) as u32)
                    },
                );
            }
            nodes.push(Node { children: first..children.len(), bounds: Bounds::around([]) });
        }

        let mut this = Self { nodes, children };
        for node in (0..this.nodes.len()).rev() {
            let boxes = this.children_of(node).iter().map(|&it| this.bounds_of(it, &leaf_bounds));
            this.nodes[node].bounds = Bounds::union(boxes);
        }
        this
    }

    fn children_of(&self, node: usize) -> &[Child] {
        &self.children[self.nodes[node].children.clone()]
    }

    fn bounds_of(&self, child: Child, leaf_bounds: impl Fn(u32) -> Bounds) -> Bounds {
        match child {
            Child::Leaf(leaf) => leaf_bounds(leaf),
            Child::Node(node) => self.nodes[node as usize].bounds,
        }
    }

    pub(super) fn bounds(&self) -> Bounds {
        self.nodes[0].bounds
    }

    pub(super) fn size(&self, leaf_type: NodeType) -> u64 {
        let leaves = self.children.len() + 1 - self.nodes.len();
        self.nodes.len() as u64 * BLOCK as u64 + leaves as u64 * leaf_type.bytes() as u64
    }

    pub(super) fn write(
        &self,
        leaf_type: NodeType,
        out: &mut dyn io::Write,
        leaf_bounds: impl Fn(u32) -> Bounds,
        encode_leaf: impl Fn(u32) -> EncodedLeaf,
    ) -> io::Result<()> {
        let type_of =
            |child| if let Child::Leaf(_) = child { leaf_type } else { NodeType::Internal };
        // From what is being written to the children of the next internal node.
        let mut distance = BLOCK;
        for &child in [Child::Node(0)].iter().chain(&self.children) {
            match child {
                Child::Leaf(leaf) => out.write_all(&encode_leaf(leaf)[..leaf_type.bytes()])?,
                Child::Node(node) => {
                    let describe = |&it: &Child| (type_of(it), self.bounds_of(it, &leaf_bounds));
                    let children: SmallVec<[_; WIDTH]> =
                        self.children_of(node as usize).iter().map(describe).collect();
                    out.write_all(&encode(self.nodes[node as usize].bounds, distance, &children))?;
                    distance += children.iter().map(|(ty, _)| ty.bytes()).sum::<usize>();
                }
            }
            distance -= type_of(child).bytes();
        }
        Ok(())
    }
}

/// An internal node whose children start `distance` bytes after it.
fn encode(all: Bounds, distance: usize, children: &[(NodeType, Bounds)]) -> [u8; BLOCK] {
    const TYPE: usize = 16;
    const MASK: usize = 21;
    const UNUSED_LOWER: u8 = 0x80;
    let mut out = [0; BLOCK];
    out[12..16].copy_from_slice(&((distance / BLOCK) as u32).to_le_bytes());
    out[MASK] = 0xFF;
    // As in Intel's and Mesa's structures, a node names the type that all its children have.
    let common = children.first().filter(|first| children.iter().all(|it| it.0 == first.0));
    out[TYPE] = common.map_or(0, |child| child.0 as u8);
    for (slot, &(ty, _)) in children.iter().enumerate() {
        out[22 + slot] =
            if common.is_some() { 0 } else { (ty as u8) << 2 } | (ty.bytes() / BLOCK) as u8;
    }
    let all = all.with_margin();
    let boxes: SmallVec<[_; WIDTH]> =
        children.iter().map(|(.., bounds)| bounds.with_margin()).collect();
    for axis in 0..3 {
        let origin = all.min[axis] as f32;
        // 255 steps must reach past the far side.
        let extent = (all.max[axis] - f64::from(origin)).max(0.0);
        let exponent = (extent * 256.0 / 254.0).log2().ceil().max(-100.0) as i8;
        let steps = |plane: f64| (plane - f64::from(origin)) / 2_f64.powi(i32::from(exponent) - 8);
        out[4 * axis..][..4].copy_from_slice(&origin.to_le_bytes());
        out[18 + axis] = exponent as u8;
        let (lower, upper) = out[28 + 2 * WIDTH * axis..].split_at_mut(WIDTH);
        lower.fill(UNUSED_LOWER);
        for (slot, bounds) in boxes.iter().enumerate() {
            lower[slot] = steps(bounds.min[axis]).floor() as u8;
            upper[slot] = steps(bounds.max[axis]).floor() as u8 + 1;
        }
    }
    out
}
