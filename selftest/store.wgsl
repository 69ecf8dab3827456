@group(0) @binding(0) var<storage, read_write> words: array<u32, 8>;

@compute @workgroup_size(8)
fn main(@builtin(local_invocation_index) index: u32) {
    words[index] = 0xC0DE0000 + index;
}
