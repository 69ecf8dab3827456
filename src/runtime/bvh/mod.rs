//! The internal nodes of an acceleration structure, in the hardware's format (raytracing.md 3.5).

mod leaves;

use std::ops::Range;

use glam::DVec3;
use obvhs::aabb::Aabb;
use obvhs::bvh2::Bvh2;
use obvhs::ploc::{PlocBuilder, PlocSearchDistance, SortPrecision};

pub use leaves::Leaves;

/// The unit of a structure's sizes and offsets.
pub(super) const BLOCK: usize = 64;
/// The children of an internal node.
const WIDTH: usize = 6;
/// The most internal nodes above a leaf. Intel's builder stops here too, a little short of what the
/// hardware can follow (raytracing.md 3.6).
const MAX_DEPTH: u32 = 27;

/// The kinds of node, numbered as the hardware does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NodeType {
    Internal = 0,
    Instance = 1,
    Procedural = 3,
    Quad = 4,
}

/// An axis-aligned box, which is empty if `min` is above `max`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub min: DVec3,
    pub max: DVec3,
}

impl Bounds {
    /// The box around the points, cut to what a node's exponents can span.
    pub(super) fn around(points: impl IntoIterator<Item = DVec3>) -> Self {
        let far = DVec3::splat(1e37);
        points.into_iter().fold(Self { min: far, max: -far }, |Self { min, max }, point| Self {
            min: min.min(point.max(-far)),
            max: max.max(point.min(far)),
        })
    }

    pub(super) fn is_empty(self) -> bool {
        self.min.cmpgt(self.max).any()
    }

    /// The box with the margin that the hardware's rounding needs (raytracing.md 3.6). Its corners
    /// are `f32`, so that rounding a plane which lies outside them cannot bring that plane inside.
    fn with_margin(self) -> Self {
        let largest = self.min.abs().max(self.max.abs()).max_element();
        let margin = (largest * f64::from(f32::EPSILON)).max(f32::MIN_POSITIVE.into());
        let round_down = |exact: f64| {
            let nearest = exact as f32;
            f64::from(if f64::from(nearest) > exact { nearest.next_down() } else { nearest })
        };
        Self {
            min: (self.min - margin).map(round_down),
            max: -(-self.max - margin).map(round_down),
        }
    }

    pub(super) fn corners(self) -> [DVec3; 8] {
        std::array::from_fn(|corner| {
            DVec3::select([1, 2, 4].map(|axis| corner & axis != 0).into(), self.max, self.min)
        })
    }
}

/// An encoded leaf of one or two blocks.
pub(super) struct Leaf {
    pub ty: NodeType,
    pub bounds: Bounds,
    pub bytes: Vec<u8>,
}

/// The structure over these leaves, its root first, and its bounds.
pub(super) fn build(leaves: &[Leaf]) -> (Vec<u8>, Bounds) {
    let tree = Tree::new(leaves);
    let mut bytes = vec![0; BLOCK];

    // Breadth first, since the children of a node must follow one another.
    let mut nodes = vec![Node::new(tree.root(), 1, 0)];
    let mut next = 0;
    while let Some(&Node { ref subtree, depth, .. }) = nodes.get(next) {
        let subtrees = tree.divide(subtree, MAX_DEPTH - depth);
        nodes[next].children_offset = bytes.len();
        for subtree in subtrees {
            let child = if let [only] = tree.order[subtree.leaves.clone()] {
                bytes.extend(&leaves[only].bytes);
                Child::Leaf(only)
            } else {
                nodes.push(Node::new(subtree, depth + 1, bytes.len()));
                bytes.extend([0; BLOCK]);
                Child::Node(nodes.len() - 1)
            };
            nodes[next].children.push(child);
        }
        next += 1;
    }

    let mut bounds = vec![Bounds::around([]); nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        let describe = |child: &Child| match *child {
            Child::Leaf(leaf) => (leaves[leaf].ty, leaves[leaf].bytes.len(), leaves[leaf].bounds),
            Child::Node(node) => (NodeType::Internal, BLOCK, bounds[node]),
        };
        let children: Vec<_> = node.children.iter().map(describe).collect();
        let all = Bounds::around(children.iter().flat_map(|(.., bounds)| [bounds.min, bounds.max]));
        let out = &mut bytes[node.offset..][..BLOCK];
        encode(out, all, node.children_offset - node.offset, &children);
        bounds[index] = all;
    }
    (bytes, bounds[0])
}

/// An internal node whose position in the structure is decided.
struct Node {
    subtree: Subtree,
    /// Counted from 1 at the root.
    depth: u32,
    offset: usize,
    children: Vec<Child>,
    children_offset: usize,
}

impl Node {
    fn new(subtree: Subtree, depth: u32, offset: usize) -> Self {
        Self { subtree, depth, offset, children: vec![], children_offset: 0 }
    }
}

/// The index of a leaf or of an internal node.
enum Child {
    Leaf(usize),
    Node(usize),
}

/// The leaves below a node.
struct Subtree {
    /// A part of [`Tree::order`].
    leaves: Range<usize>,
    /// The node of the binary tree that has just these leaves, or `None` if they come from an even
    /// division of a larger subtree.
    source: Option<usize>,
}

/// A binary tree over the leaves, which may be of any depth.
struct Tree {
    binary: Bvh2,
    /// The indices of the leaves, from left to right.
    order: Vec<usize>,
    /// How many leaves each node has.
    counts: Vec<usize>,
}

impl Tree {
    fn new(leaves: &[Leaf]) -> Self {
        let binary = binary_tree(leaves);
        let (mut order, mut visited) = (Vec::new(), Vec::new());
        let mut pending = if binary.nodes.is_empty() { vec![] } else { vec![0] };
        while let Some(index) = pending.pop() {
            let first = binary.nodes[index].first_index as usize;
            if binary.nodes[index].is_leaf() {
                order.push(binary.primitive_indices[first] as usize);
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

    fn root(&self) -> Subtree {
        Subtree { leaves: 0..self.order.len(), source: Some(0) }
    }

    /// The children of a node that may have `levels` internal nodes below it. They follow the binary
    /// tree for as long as an even division of each child could still keep to that.
    fn divide(&self, subtree: &Subtree, levels: u32) -> Vec<Subtree> {
        let Range { mut start, end } = subtree.leaves;
        match subtree.source.filter(|_| end - start <= WIDTH.saturating_pow(levels)) {
            Some(source) => {
                let child = |node: usize| {
                    let leaves = start..start + self.counts[node];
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

fn binary_tree(leaves: &[Leaf]) -> Bvh2 {
    // The builder takes quadratic time on equal or nested boxes, so it gets a point near the middle
    // of each. Its areas are `f32`, and must stay finite.
    let mut rng = fastrand::Rng::with_seed(0);
    let point = |leaf: &Leaf| {
        let [min, max] = [leaf.bounds.min, leaf.bounds.max].map(|p| p.clamp_length_max(1e15));
        let spread = 0.1 * min.distance(max) + 1e-4 * min.length() + 1e-9;
        let noise = DVec3::from([(); 3].map(|()| rng.f64() - 0.5));
        Aabb::from_point((min.midpoint(max) + spread * noise).as_vec3a())
    };
    let boxes: Vec<_> = leaves.iter().map(point).collect();
    let indices = (0..leaves.len() as u32).collect();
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

/// Writes a node. Each child has its type, its size and its bounds.
fn encode(out: &mut [u8], all: Bounds, distance: usize, children: &[(NodeType, usize, Bounds)]) {
    const TYPE: usize = 16;
    const MASK: usize = 21;
    const UNUSED_LOWER: u8 = 0x80;
    out[12..16].copy_from_slice(&((distance / BLOCK) as u32).to_le_bytes());
    out[MASK] = 0xFF;
    // As in Intel's and Mesa's structures, a node names the type that all its children have.
    let common = children.first().filter(|first| children.iter().all(|it| it.0 == first.0));
    out[TYPE] = common.map_or(0, |child| child.0 as u8);
    for (slot, &(ty, bytes, _)) in children.iter().enumerate() {
        out[22 + slot] = if common.is_some() { 0 } else { (ty as u8) << 2 } | (bytes / BLOCK) as u8;
    }
    let all = all.with_margin();
    let boxes: Vec<_> = children.iter().map(|(.., bounds)| bounds.with_margin()).collect();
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
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that no leaf is too deep and that every box on the way holds it with a margin. Returns
    /// the leaves' numbers.
    fn walk(bytes: &[u8], leaves: &[Leaf]) -> Vec<usize> {
        let dword = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
        let mut found = Vec::new();
        let mut stack = vec![(0, 1, DVec3::NEG_INFINITY, DVec3::INFINITY)];
        while let Some((node, depth, min, max)) = stack.pop() {
            assert!(depth <= 27);
            let mut child = node + BLOCK * dword(node + 12) as usize;
            for slot in (0..6).filter(|slot| bytes[node + 28 + slot] <= bytes[node + 34 + slot]) {
                let [lower, upper] = [28, 34].map(|side| {
                    DVec3::from([0, 1, 2].map(|axis| {
                        let step = 2_f64.powi(i32::from(bytes[node + 18 + axis] as i8) - 8);
                        let steps = f64::from(bytes[node + side + 12 * axis + slot]);
                        f64::from(f32::from_bits(dword(node + 4 * axis))) + steps * step
                    }))
                });
                let (min, max, info) = (min.max(lower), max.min(upper), bytes[node + 22 + slot]);
                if bytes[node + 16] == 0 && info >> 2 == 0 {
                    stack.push((child, depth + 1, min, max));
                } else {
                    found.push(dword(child) as usize);
                    let bounds = leaves[dword(child) as usize].bounds;
                    let margin = bounds.min.abs().max(bounds.max.abs()).max_element() / 8388608.0;
                    assert!(min.cmplt(bounds.min).all() && max.cmpgt(bounds.max).all());
                    assert!(min.cmple(bounds.min - margin).all());
                    assert!(max.cmpge(bounds.max + margin).all());
                }
                child += BLOCK * usize::from(info & 3);
            }
        }
        found.sort_unstable();
        found
    }

    #[test]
    fn equal_and_nested_boxes_make_a_shallow_tree() {
        for growth in [0.0, 1.0] {
            let bounds =
                |size: u32| Bounds::around([DVec3::ZERO, DVec3::splat(growth * f64::from(size))]);
            let leaf =
                |size| Leaf { ty: NodeType::Procedural, bounds: bounds(size), bytes: vec![] };
            let tree = binary_tree(&(0..2000).map(leaf).collect::<Vec<_>>());
            assert!(tree.depth(0) < 40, "{}", tree.depth(0));
        }
    }

    #[test]
    fn boxes_in_geometric_progression_stay_within_the_depth() {
        // Three arms, each of which the binary tree makes into a chain.
        let leaf = |number: u32| {
            let corner = DVec3::AXES[number as usize % 3] * 1e-9 * 1.1_f64.powi(number as i32 / 3);
            let bounds = Bounds::around([corner, corner * 1.01]);
            Leaf { ty: NodeType::Procedural, bounds, bytes: number.to_le_bytes().repeat(16) }
        };
        let leaves: Vec<_> = (0..1740).map(leaf).collect();
        assert_eq!(walk(&build(&leaves).0, &leaves), Vec::from_iter(0..leaves.len()));
    }

    #[test]
    fn every_leaf_is_reached_once_through_boxes_that_hold_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in [0, 1, 2, 6, 7, 500] {
            for (centre, scale) in [(0.0, 1.0), (3.0, 0.0), (1e6, 1e-2), (0.0, 1e-30), (0.0, 3e38)]
            {
                let mut point =
                    || DVec3::from([(); 3].map(|()| centre + scale * (rng.f64() - 0.5)));
                let leaf = |number: u32| Leaf {
                    ty: NodeType::Instance,
                    bounds: Bounds::around([point(), point()]),
                    bytes: number.to_le_bytes().repeat(32),
                };
                let leaves: Vec<_> = (0..count).map(leaf).collect();
                assert_eq!(walk(&build(&leaves).0, &leaves), Vec::from_iter(0..count as usize));
            }
        }
    }
}
