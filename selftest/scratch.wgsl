@group(0) @binding(0) var<storage, read_write> words: array<u32, 768>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var own: array<u32, 101>;
    for (var turn = 0u; turn < 101; turn++) {
        own[(turn * 7 + id.x) % 101] = turn * id.x + 1;
    }
    words[id.x] = own[id.x * 13 % 101] + own[id.x * 29 % 101];
}
