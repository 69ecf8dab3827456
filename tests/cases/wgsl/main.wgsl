override side: u32 = 300;

@group(0) @binding(0) var<storage, read_write> result: array<u32>;
var<workgroup> cells: array<u32, 301>;
var<workgroup> total: atomic<u32>;

@compute @workgroup_size(side)
fn sum(@builtin(local_invocation_index) index: u32) {
    if index % 7 == 0 { cells[index] = index; }
    workgroupBarrier();
    atomicAdd(&total, cells[300 - index] + 1);
    workgroupBarrier();
    if index == 0 { result[0] = atomicLoad(&total); }
}
