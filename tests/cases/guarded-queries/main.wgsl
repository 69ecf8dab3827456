enable wgpu_ray_query;

@group(0) @binding(0) var<storage, read_write> result: array<u32>;
@group(0) @binding(1) var world: acceleration_structure;

// naga skips the whole query if the interval is empty.
fn distance(start: f32, end: f32) -> u32 {
    var query: ray_query;
    rayQueryInitialize(&query, world, RayDesc(0, 255, start, end, vec3(0.25, 0.25, 0), vec3(0, 0, 1)));
    rayQueryProceed(&query);
    let hit = rayQueryGetCommittedIntersection(&query);
    return select(0, u32(hit.t + 0.5), hit.kind != 0);
}

@compute @workgroup_size(8)
fn main(@builtin(local_invocation_index) index: u32) {
    var digits = distance(0, 10);
    for (var turn = 0u; turn < index; turn++) {
        digits = 10 * digits + distance(f32(turn) + 0.5, f32(2 * index) - 3.5);
        if turn == 4 { digits += 7 * distance(9, 1); }
    }
    result[index] = 10 * digits + distance(f32(index) + 0.5, 7);
}
