//! The builder and the ray-tracing unit together, on hierarchies of many triangles.

use std::fmt::Write;

use xelift::scene::{Runtime, Scene};
use xelift::sim::Options;
use xelift::{Compiler, Target};

const RAYS: usize = 32;
const TRIANGLES: usize = 1500;
/// How far each instance is moved along x and z.
const INSTANCES: [(f64, f64); 3] = [(0.0, 0.0), (-3.0, 0.5), (5.0, -0.25)];

/// Ray `i` starts at (i, 0, -50) and runs along z. It writes the sum of the numbers of all its
/// candidates, and the number of its closest hit.
const SHADER: &str = "
function %main() {
    ; stage: raygen
    ss0 = explicit_slot 8
    fn0 = %xe_launch_id(i32) -> i32
    fn1 = %xe_descriptor_address(i32, i32, i32) -> i64
    fn2 = %xe_query_initialize(i64, i64, i32, i32, f32, f32, f32, f32, f32, f32, f32, f32)
    fn3 = %xe_query_proceed(i64) -> i8
    fn4 = %xe_query_primitive_id(i64, i32) -> i32
    fn5 = %xe_query_instance_id(i64, i32) -> i32
block0:
    v0 = iconst.i32 0
    v1 = iconst.i32 1
    v2 = call fn0(v0)
    v3 = call fn1(v0, v0, v0)
    v4 = iconst.i32 16
    v5 = fcvt_from_uint.f32 v2
    v6 = f32const 0.0
    v7 = f32const 0x1.0p0
    v8 = f32const -0x1.9p5
    v9 = f32const 0x1.0p8
    v10 = stack_addr.i64 ss0
    v11 = iconst.i32 0xff
    call fn2(v10, v3, v0, v11, v5, v6, v8, v6, v6, v6, v7, v9)
    jump block1(v0)
block1(v12: i32):
    v13 = call fn3(v10)
    brif v13, block2, block3
block2:
    v14 = call fn4(v10, v0)
    v15 = call fn5(v10, v0)
    v16 = ishl v15, v4
    v17 = iadd v14, v16
    v18 = iadd v12, v17
    jump block1(v18)
block3:
    call fn2(v10, v3, v1, v11, v5, v6, v8, v6, v6, v6, v7, v9)
    v19 = call fn3(v10)
    v20 = call fn4(v10, v1)
    v21 = call fn5(v10, v1)
    v22 = ishl v21, v4
    v23 = iadd v20, v22
    v24 = call fn1(v0, v1, v0)
    v25 = uextend.i64 v2
    v26 = iconst.i64 8
    v27 = imul v25, v26
    v28 = iadd v24, v27
    store v12, v28
    store v23, v28+4
    return
}";

/// The z at which a triangle crosses the line through (x, 0).
fn crossing(triangle: &[[f64; 3]; 3], x: f64) -> Option<f64> {
    let weights = [0, 1, 2].map(|corner| {
        let (a, b) = (triangle[(corner + 1) % 3], triangle[(corner + 2) % 3]);
        (a[0] - x) * b[1] - (b[0] - x) * a[1]
    });
    let weights = weights.map(|weight| weight / weights.iter().sum::<f64>());
    let z = weights.iter().zip(triangle).map(|(weight, corner)| weight * corner[2]).sum();
    weights.iter().all(|&weight| weight > 0.0).then_some(z)
}

#[test]
fn every_candidate_comes_once_and_the_closest_hit_wins() {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut around = |centre: f32, reach: f32| centre + reach * (2.0 * rng.f32() - 1.0);
    let triangles = [(); TRIANGLES].map(|()| {
        let centre = [around(16.0, 22.0), around(0.0, 3.0), around(0.0, 20.0)];
        [(); 3].map(|()| centre.map(|centre| f64::from(around(centre, 2.5))))
    });

    let mut expected = Vec::new();
    for ray in 0..RAYS {
        let mut hits = Vec::new();
        for (instance, (x, z)) in (0u32..).zip(INSTANCES) {
            let crossings = triangles.iter().map(|triangle| crossing(triangle, ray as f64 - x));
            hits.extend(
                (instance << 16..).zip(crossings).filter_map(|(id, at)| Some((at? + z, id))),
            );
        }
        assert!(hits.len() > 10);
        hits.sort_by(|a, b| a.0.total_cmp(&b.0));
        let sum: u32 = hits.iter().map(|&(_, id)| id).sum();
        expected.extend([sum, hits[0].1].into_iter().flat_map(u32::to_le_bytes));
    }

    let mut text = format!(
        "launch = {RAYS}\nraygen.shader = 'main.clif'\nbuffer.out.size = {}\noutput.out = {{}}\n\
         set.0 = {{ 0.acceleration_structure = 'world', 1.storage_buffer = 'out' }}\n\
         [[blas.soup]]\nopaque = false\nvertices = {triangles:?}\n",
        expected.len()
    );
    for (x, z) in INSTANCES {
        let transform = [[1.0, 0.0, 0.0, x], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, z]];
        writeln!(text, "[[tlas.world]]\nblas = 'soup'\ntransform = {transform:?}").unwrap();
    }
    let scene = Scene::parse(&text, "scene.toml").unwrap();
    let runtime = Runtime::with_files(&scene, |_| Ok(SHADER.into())).unwrap();
    for (seed, target) in (0..).zip(Target::ALL) {
        let compiled = Compiler::new(target).compile(runtime.pipeline()).unwrap();
        let run = runtime.run(&compiled, Options { seed, ..Options::default() }, |_| {}).unwrap();
        assert_eq!(run.outputs[0], expected, "{target}");
    }
}

/// Counts the candidates of the ray whose origin and direction are row `i` of a buffer.
const COUNTER: &str = "
function %main() {
    ; stage: raygen
    ss0 = explicit_slot 8
    fn0 = %xe_launch_id(i32) -> i32
    fn1 = %xe_descriptor_address(i32, i32, i32) -> i64
    fn2 = %xe_query_initialize(i64, i64, i32, i32, f32, f32, f32, f32, f32, f32, f32, f32)
    fn3 = %xe_query_proceed(i64) -> i8
block0:
    v0 = iconst.i32 0
    v1 = iconst.i32 1
    v2 = call fn0(v0)
    v3 = call fn1(v0, v0, v0)
    v4 = call fn1(v0, v1, v0)
    v5 = iconst.i32 24
    v6 = imul v2, v5
    v7 = uextend.i64 v6
    v8 = iadd v4, v7
    v10 = load.f32 v8
    v11 = load.f32 v8+4
    v12 = load.f32 v8+8
    v13 = load.f32 v8+12
    v14 = load.f32 v8+16
    v15 = load.f32 v8+20
    v16 = f32const 0.0
    v17 = f32const +Inf
    v18 = stack_addr.i64 ss0
    v19 = iconst.i32 0xff
    call fn2(v18, v3, v0, v19, v10, v11, v12, v16, v13, v14, v15, v17)
    jump block1(v0)
block1(v20: i32):
    v21 = call fn3(v18)
    v22 = iadd v20, v1
    brif v21, block1(v22), block2
block2:
    store v20, v8
    return
}";

type Point = [f32; 3];

/// Asserts that each ray, an origin and a direction, has just one candidate in `geometry`.
fn assert_one_candidate(geometry: &str, rays: &[[Point; 2]]) {
    let text = format!(
        "launch = {}\nraygen.shader = 'main.clif'\nbuffer.rays.data = {{ f32 = {:?} }}\n\
         output.rays = {{}}\nset.0 = {{ 0.acceleration_structure = 'world', 1.storage_buffer = 'rays' }}\n\
         tlas.world = [{{ blas = 'all' }}]\n[[blas.all]]\nopaque = false\n{geometry}",
        rays.len(),
        rays.as_flattened().as_flattened(),
    );
    let scene = Scene::parse(&text, "scene.toml").unwrap();
    let runtime = Runtime::with_files(&scene, |_| Ok(COUNTER.into())).unwrap();
    for (seed, target) in (0..).zip(Target::ALL) {
        let compiled = Compiler::new(target).compile(runtime.pipeline()).unwrap();
        let run = runtime.run(&compiled, Options { seed, ..Options::default() }, |_| {}).unwrap();
        for (row, ray) in run.outputs[0].chunks(24).zip(rays) {
            assert_eq!(row[..4], 1_u32.to_le_bytes(), "{target}: {ray:?}");
        }
    }
}

#[test]
fn a_ray_through_a_shared_edge_or_vertex_hits_once() {
    const SIDE: usize = 7;
    let mut rng = fastrand::Rng::with_seed(0);
    // A sheet that is flat or bumpy, near the origin or far from it, and faces along each axis.
    for (axis, corner, spacing, bumps) in
        [(0, 0.0, 1.0, 0.0), (1, -3.0, 1.0, 0.1), (2, 1000.0, 0.25, 0.0), (2, 0.3, 0.7, 0.1)]
    {
        let mut vertex = |index: usize| {
            let steps = [bumps * rng.f32(), (index % SIDE) as f32, (index / SIDE) as f32];
            std::array::from_fn(|it| corner + spacing * steps[(it + 3 - axis) % 3])
        };
        let vertices: Vec<Point> = (0..SIDE * SIDE).map(&mut vertex).collect();
        let cells = |range: std::ops::Range<usize>| {
            range.clone().flat_map(move |row| range.clone().map(move |column| row * SIDE + column))
        };
        let halves = |at| [[at, at + 1, at + SIDE + 1], [at, at + SIDE + 1, at + SIDE]];
        let indices: Vec<_> = cells(0..SIDE - 1).flat_map(halves).collect();

        let mut rays = Vec::new();
        for (at, step) in
            cells(1..SIDE - 1).flat_map(|at| [0, 1, SIDE, SIDE + 1].map(|it| (at, it)))
        {
            let aim: Point =
                std::array::from_fn(|it| vertices[at][it].midpoint(vertices[at + step][it]));
            for (slant, distance) in
                [(0.0, 1.0), (0.0, -1.0), (1.0, 0.5), (1.0, -2.0), (1.0, 3000.0)]
            {
                let mut offset: Point = [(); 3].map(|()| slant * distance * (rng.f32() - 0.5));
                offset[axis] = distance;
                let origin: Point = std::array::from_fn(|it| aim[it] + offset[it]);
                rays.push([origin, std::array::from_fn(|it| aim[it] - origin[it])]);
            }
        }
        assert_one_candidate(&format!("vertices = {vertices:?}\nindices = {indices:?}"), &rays);
    }
}

#[test]
fn a_ray_along_a_face_of_a_box_meets_that_box() {
    let corners = [[0.0, 0.0], [0.0, 2.0], [2.0, 0.0], [2.0, 2.0], [0.0, 1.0], [1.0, 2.0]];
    let rays = corners.map(|[x, y]| [[x, y, 5.0], [0.0, 0.0, -1.0]]);
    assert_one_candidate("aabbs = [0, 0, 0, 2, 2, 0]", &rays);
}

#[test]
fn triangles_in_geometric_progression_stay_within_the_depth() {
    // Three arms, each of which would make a chain of nodes. The rays hit one arm's triangles.
    let size = |step: i32| 1e-9 * 1.1_f32.powi(step);
    let triangle = |(step, axis): (i32, usize)| {
        [[1.0, 0.0, 0.0], [1.05, 0.0, 0.0], [1.0, 0.05, 0.0]].map(|mut corner: Point| {
            corner.rotate_right(axis);
            corner.map(|it| it * size(step))
        })
    };
    let triangles: Vec<_> =
        (0..580).flat_map(|step| [0, 1, 2].map(|axis| (step, axis))).map(triangle).collect();
    let ray = |step| [[1.01, 0.01, 0.01].map(|it| it * size(step)), [0.0, 0.0, -1.0]];
    let rays: Vec<_> = (0..580).step_by(7).map(ray).collect();
    assert_one_candidate(&format!("vertices = {triangles:?}"), &rays);
}
