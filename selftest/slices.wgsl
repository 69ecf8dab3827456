@group(0) @binding(0) var<storage, read_write> words: array<atomic<u32>, 4807>;

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3u) {
    atomicAdd(&words[(id.z * 19 + id.y) * 23 + id.x], 1u);
}
