@group(0) @binding(0) var<storage, read_write> integers: array<array<u32, 8>, 64>;
@group(0) @binding(1) var<storage, read_write> floats: array<array<f32, 8>, 64>;

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let a = (id.x + 1) * 0x9E3779B9;
    let b = (a >> (id.x % 29)) | 1;
    // Lanes leave this loop at different times, and take different branches in it.
    var steps = 0u;
    for (var n = id.x + 1; n != 1; steps++) {
        if n % 2 == 0 { n /= 2; } else { n = 3 * n + 1; }
    }
    integers[id.x] = array(
        a * b, a / b, a % b, u32(i32(a) / i32(b)), countOneBits(a), reverseBits(b), firstLeadingBit(b), steps);

    let x = f32(id.x + 1) / 32;
    floats[id.x] = array(fma(x, x, 0.5), 1 / x, sqrt(x), exp2(x), log2(x), sin(x), cos(x), floor(7 * x));
}
