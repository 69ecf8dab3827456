enable wgpu_ray_query;

@group(0) @binding(0) var<storage, read_write> words: array<u32, 64>;
@group(0) @binding(1) var world: acceleration_structure;

@compute @workgroup_size(8, 8)
fn main(@builtin(local_invocation_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    var query: ray_query;
    let origin = vec3(vec2f(id.xy) * 0.25 + 0.05, 0);
    rayQueryInitialize(&query, world, RayDesc(0, 255, 0, 10, origin, vec3(0, 0, 1)));
    rayQueryProceed(&query);
    let hit = rayQueryGetCommittedIntersection(&query);
    words[index] = select(1, u32(hit.t + 0.5), hit.kind != 0);
}
