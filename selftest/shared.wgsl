@group(0) @binding(0) var<storage, read_write> words: array<u32, 1000>;
var<workgroup> cells: array<u32, 200>;
var<workgroup> total: atomic<u32>;

@compute @workgroup_size(200)
fn main(@builtin(local_invocation_index) index: u32, @builtin(global_invocation_id) id: vec3u) {
    cells[index] = id.x * id.x;
    workgroupBarrier();
    atomicAdd(&total, cells[(index + 67) % 200]);
    workgroupBarrier();
    words[id.x] = atomicLoad(&total) + cells[199 - index];
}
