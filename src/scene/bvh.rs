//! The internal nodes of an acceleration structure, in the hardware's format (raytracing.md 3.5).

use glam::DVec3;
use obvhs::aabb::Aabb;
use obvhs::bvh2::Bvh2;
use obvhs::ploc::{PlocBuilder, PlocSearchDistance, SortPrecision};

/// The unit of a structure's sizes and offsets.
pub(super) const BLOCK: usize = 64;
const WIDTH: usize = 6;

/// The hardware's numbers.
#[derive(Clone, Copy)]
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
    let tree = binary_tree(leaves);
    let mut bytes = vec![0; BLOCK];
    let mut bounds = vec![Bounds::around([]); tree.nodes.len().max(1)];
    let leaf = |node: usize| {
        let node = &tree.nodes[node];
        node.is_leaf().then(|| &leaves[tree.primitive_indices[node.first_index as usize] as usize])
    };

    // Breadth first, since the children of a node must follow one another.
    let mut nodes = vec![Node { source: 0, offset: 0, children: vec![], children_offset: 0 }];
    let mut next = 0;
    while let Some(node) = nodes.get_mut(next) {
        (node.children, node.children_offset) = (widen(&tree, node.source), bytes.len());
        for source in node.children.clone() {
            if let Some(leaf) = leaf(source) {
                bytes.extend(&leaf.bytes);
                bounds[source] = leaf.bounds;
            } else {
                let offset = bytes.len();
                nodes.push(Node { source, offset, children: vec![], children_offset: 0 });
                bytes.extend([0; BLOCK]);
            }
        }
        next += 1;
    }

    for node in nodes.iter().rev() {
        let child = |&source: &usize| match leaf(source) {
            Some(leaf) => (leaf.ty, leaf.bytes.len(), leaf.bounds),
            None => (NodeType::Internal, BLOCK, bounds[source]),
        };
        let children: Vec<_> = node.children.iter().map(child).collect();
        let all = Bounds::around(children.iter().flat_map(|(.., bounds)| [bounds.min, bounds.max]));
        let out = &mut bytes[node.offset..][..BLOCK];
        encode(out, all, node.children_offset - node.offset, &children);
        bounds[node.source] = all;
    }
    (bytes, bounds[0])
}

/// An internal node that has its place.
struct Node {
    /// In the binary tree, as are the children.
    source: usize,
    offset: usize,
    children: Vec<usize>,
    children_offset: usize,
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

/// Writes a node of mixed children. Each has its type, its size and its bounds.
fn encode(out: &mut [u8], all: Bounds, distance: usize, children: &[(NodeType, usize, Bounds)]) {
    const MASK: usize = 21;
    const UNUSED_LOWER: u8 = 0x80;
    out[12..16].copy_from_slice(&((distance / BLOCK) as u32).to_le_bytes());
    out[MASK] = 0xFF;
    for (slot, &(ty, bytes, _)) in children.iter().enumerate() {
        out[22 + slot] = (ty as u8) << 2 | (bytes / BLOCK) as u8;
    }
    for axis in 0..3 {
        let origin = (all.min[axis] as f32).next_down();
        // 255 steps must reach past the far side.
        let extent = (all.max[axis] - f64::from(origin)).max(0.0);
        let exponent = (extent * 256.0 / 254.0).log2().ceil().max(-100.0) as i8;
        let steps = |plane: f64| (plane - f64::from(origin)) / 2_f64.powi(i32::from(exponent) - 8);
        out[4 * axis..][..4].copy_from_slice(&origin.to_le_bytes());
        out[18 + axis] = exponent as u8;
        let (lower, upper) = out[28 + 2 * WIDTH * axis..].split_at_mut(WIDTH);
        lower.fill(UNUSED_LOWER);
        for (slot, (.., bounds)) in children.iter().enumerate() {
            lower[slot] = steps(bounds.min[axis]).floor() as u8;
            upper[slot] = steps(bounds.max[axis]).floor() as u8 + 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that every box on the way to a leaf holds it, and returns the leaves' numbers.
    fn walk(bytes: &[u8], leaves: &[Leaf]) -> Vec<usize> {
        let dword = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
        let mut found = Vec::new();
        let mut stack = vec![(0, DVec3::NEG_INFINITY, DVec3::INFINITY)];
        while let Some((node, min, max)) = stack.pop() {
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
                if info >> 2 == 0 {
                    stack.push((child, min, max));
                } else {
                    found.push(dword(child) as usize);
                    let bounds = leaves[dword(child) as usize].bounds;
                    assert!(min.cmple(bounds.min).all() && max.cmpge(bounds.max).all());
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
