//! Hierarchies that are written by hand, with faults that no builder of ours makes.

use super::bvh::BLOCK;
use super::*;

/// A grid's origin, and its exponent on every axis. The box of a child spans `steps` of the grid.
struct Grid {
    origin: [f32; 3],
    exponent: i8,
    steps: u8,
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Whether a ray hits an opaque triangle that lies below a chain of `depth` internal nodes.
fn hits(grid: &Grid, depth: u64, triangle: [[f32; 3]; 3], ray: [[f32; 3]; 2]) -> Result<bool> {
    let mut memory = Memory::new(0);
    let root = memory.allocate((depth + 1) * BLOCK, BLOCK)?;
    for level in 0..depth {
        let mut node = Fields([0; 64]);
        node.set(0, &floats(&grid.origin));
        let (child_type, exponent) = (if level + 1 == depth { 4 } else { 0 }, grid.exponent as u8);
        node.set(12, &[1, 0, 0, 0, child_type, 0, exponent, exponent, exponent, 0xFF, 1]);
        for axis in 0..3 {
            node.set(28 + 12 * axis, &[0, 0x80, 0x80, 0x80, 0x80, 0x80, grid.steps]);
        }
        memory.write(root + level * BLOCK, &node.0)?;
    }
    let mut leaf = Fields([0; 64]);
    leaf.set(0, &[0xFF << 24, 1 << 30, 0, 1 << 22].map(u32::to_le_bytes).concat());
    leaf.set(16, &floats(triangle.as_flattened()));
    memory.write(root + depth * BLOCK, &leaf.0)?;

    let mut fields = Fields([0; 64]);
    fields.set(0, &floats(&[ray.as_flattened(), &[0.0, f32::MAX]].concat()));
    fields.set(32, &root.to_le_bytes()[..6]);
    fields.set(62, &[0xFF]);
    let (ray, best) = (MemRay::new(RayFormat::Addressed, &fields.0)?, Hit::none(f32::MAX));
    let mut traversal = Traversal { ray, best, trail: Trail::start(1), accepts_ties: true };
    assert!(traversal.next_candidate(&memory)?.is_none());
    Ok(traversal.best.is_valid())
}

#[test]
fn a_box_without_a_margin_loses_hits_near_its_faces() {
    // The triangle lies in the top of the tight box, with its first edge in the lower x plane.
    let triangle = [[1000.0, 1000.0, 1001.0], [1000.0, 1001.0, 1001.0], [1001.0, 1000.0, 1001.0]];
    let tight = Grid { origin: [1000.0; 3], exponent: 1, steps: 128 };
    let widened = Grid { origin: [1000.0 - 1001.0 * f32::EPSILON; 3], exponent: 1, steps: 129 };
    let mut rng = fastrand::Rng::with_seed(0);
    let mut lost = 0;
    for _ in 0..200 {
        // Each ray meets the triangle at t = 1, a little inside that edge.
        let aside = f32::from(rng.u8(1..)) / 256.0;
        let ray = [[1000.0 + aside, 1000.25, 1002.0], [1e-6 - aside, 0.0, -1.0]];
        assert!(hits(&widened, 1, triangle, ray).unwrap());
        lost += u32::from(!hits(&tight, 1, triangle, ray).unwrap());
    }
    assert!(lost > 20, "{lost}");
}

#[test]
fn a_hierarchy_deeper_than_the_hardware_can_follow_is_a_fault() {
    let grid = Grid { origin: [-1.0; 3], exponent: 2, steps: 255 };
    let triangle = [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]];
    let through = |depth| hits(&grid, depth, triangle, [[0.25, 0.25, 1.0], [0.0, 0.0, -1.0]]);
    assert_eq!(through(29), Ok(true));
    assert_eq!(through(30).unwrap_err().kind(), FaultKind::RayTracing);
}
