@group(0) @binding(0) var<storage, read_write> result: array<u32>;

@compute @workgroup_size(2)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) count: vec3u) {
    let at = id - vec3u(8, 5, 6);
    result[at.x + 2 * count.x * (at.y + count.y * at.z)] = id.x + 100 * id.y + 10000 * id.z;
}
