use glam::DVec3;

use super::nodes::NodeType;
use super::tree::binary_tree;
use super::*;

/// Checks that each leaf is reached once, is not too deep, and lies with a margin in every box on the
/// way. Returns the box that a ray must enter to reach each leaf.
fn walk(leaf_type: NodeType, leaves: &[Bounds]) -> Vec<Bounds> {
    let (mut bytes, bounds) = (Vec::new(), |leaf: u32| leaves[leaf as usize]);
    let hierarchy = Hierarchy::new(leaf_type, leaves.len() as u32, bounds);
    let numbered = |leaf: u32| std::array::from_fn(|byte| leaf.to_le_bytes()[byte % 4]);
    hierarchy.write(leaf_type, &mut bytes, bounds, numbered).unwrap();
    assert_eq!(bytes.len() as u64, hierarchy.size(leaf_type));
    assert!(bytes.len() as u64 <= nodes::max_size(leaves.len() as u32, 2));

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
                found.push((dword(child) as usize, Bounds { min, max }));
                let bounds = leaves[dword(child) as usize];
                let margin = bounds.min.abs().max(bounds.max.abs()).max_element() / 8388608.0;
                assert!(min.cmplt(bounds.min).all() && max.cmpgt(bounds.max).all());
                assert!(min.cmple(bounds.min - margin).all());
                assert!(max.cmpge(bounds.max + margin).all());
            }
            child += BLOCK * usize::from(info & 3);
        }
    }
    found.sort_unstable_by_key(|it| it.0);
    assert!(found.iter().map(|it| it.0).eq(0..leaves.len()));
    found.into_iter().map(|it| it.1).collect()
}

#[test]
fn equal_and_nested_boxes_make_a_shallow_tree() {
    for growth in [0.0, 1.0] {
        let bounds =
            |size: u32| Bounds::around([DVec3::ZERO, DVec3::splat(growth * f64::from(size))]);
        let tree = binary_tree((0..2000).map(bounds));
        assert!(tree.depth(0) < 40, "{}", tree.depth(0));
    }
}

#[test]
fn boxes_in_geometric_progression_stay_within_the_depth() {
    // Three arms, each of which the binary tree makes into a chain.
    let leaf = |number: u32| {
        let corner = DVec3::AXES[number as usize % 3] * 1e-9 * 1.1_f64.powi(number as i32 / 3);
        Bounds::around([corner, corner * 1.01])
    };
    let leaves: Vec<_> = (0..1740).map(leaf).collect();
    walk(NodeType::Procedural, &leaves);
}

#[test]
fn a_small_procedural_leaf_far_from_the_others_keeps_a_tight_box() {
    let unit_box = |x: f64| Bounds::around([DVec3::X * x, DVec3::X * x + 1.0]);
    let row = Vec::from_iter((0..512).map(|it| unit_box(6.0 * f64::from(it))));
    for leaves in [&row[..], &[0.0, 1e3, 1e4].map(unit_box)] {
        assert!(walk(NodeType::Procedural, leaves).iter().all(|it| it.longest_side() < 1.26));
    }
}

#[test]
fn every_leaf_is_reached_once_through_boxes_that_hold_it() {
    let mut rng = fastrand::Rng::with_seed(1);
    for count in [0, 1, 2, 6, 7, 500] {
        for (centre, scale) in [(0.0, 1.0), (3.0, 0.0), (1e6, 1e-2), (0.0, 1e-30), (0.0, 3e38)] {
            let mut point = || DVec3::from([(); 3].map(|()| centre + scale * (rng.f64() - 0.5)));
            let leaves: Vec<_> = (0..count).map(|_| Bounds::around([point(), point()])).collect();
            walk(NodeType::Instance, &leaves);
            walk(NodeType::Procedural, &leaves);
        }
    }
}

#[test]
fn the_size_is_exact_and_within_its_bound() {
    let mut rng = fastrand::Rng::with_seed(2);
    for count in [0, 1, 2, 7, 300] {
        let vertices: Vec<_> = (0..3 * count).map(|_| [(); 3].map(|()| rng.f32())).collect();
        let geometries = [Geometry::triangles(&vertices)];
        let mesh = Bvh::bottom_level(&geometries).unwrap();
        let instances = vec![Instance::new(BottomLevel { root: 64, bounds: mesh.bounds() }); count];
        let world = Bvh::top_level(Target::Xe2, &instances).unwrap();
        assert!(mesh.size() <= Bvh::max_bottom_level_size(count as u32));
        assert!(world.size() <= Bvh::max_top_level_size(count as u32));
        for bvh in [mesh, world] {
            let mut memory = vec![0; bvh.size() as usize];
            let mut rest = &mut memory[..];
            bvh.write(&mut rest).unwrap();
            assert!(rest.is_empty() && bvh.write(&mut memory[1..]).is_err());
        }
    }
}

#[test]
fn what_no_ray_can_hit_is_left_out() {
    let vertices = [[0.0; 3], [1.0, 2.0, 3.0], [1.0, 0.0, 0.0], [9.0, f32::NAN, 9.0]];
    let geometries = [Geometry::indexed_triangles(&vertices, &[[0, 1, 3], [0, 1, 2]])];
    let bounds = Bvh::bottom_level(&geometries).unwrap().bounds();
    assert_eq!((bounds.min(), bounds.max()), ([0.0; 3], [1.0, 2.0, 3.0]));

    let instance = Instance::new(BottomLevel { root: 64, bounds });
    let instances = [
        instance.with_transform([[0.0; 4]; 3]),
        instance.with_transform([[f32::NAN; 4]; 3]),
        Instance::new(BottomLevel { root: 0, bounds }),
    ];
    assert!(Bvh::top_level(Target::Xe2, &instances).unwrap().bounds().is_empty());
}

#[test]
fn bad_input_is_refused() {
    let refuses = |result: Result<Bvh>, words: &str| {
        let error = result.unwrap_err();
        assert!(error.message().contains(words), "{error}");
    };
    let vertices = [[0.0; 3]; 3];
    let triangle = Geometry::triangles(&vertices);
    refuses(
        Bvh::bottom_level(&[triangle, Geometry::triangles(&vertices[..2])]),
        "geometry 1 has 2 vertices",
    );
    refuses(
        Bvh::bottom_level(&[Geometry::indexed_triangles(&vertices, &[[0, 1, 3]])]),
        "the index 3",
    );
    refuses(Bvh::bottom_level(&[triangle, Geometry::boxes(&[])]), "triangles or boxes");
    let instance =
        |root| Instance::new(BottomLevel { root, bounds: Bounds::new([0.0; 3], [1.0; 3]) });
    refuses(Bvh::top_level(Target::Xe2, &[instance(32)]), "multiple of 64");
    refuses(Bvh::top_level(Target::Xe2, &[instance(64).with_sbt_offset(1 << 24)]), "24 bits");
}
