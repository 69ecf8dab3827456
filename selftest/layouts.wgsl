@group(0) @binding(0) var<storage, read_write> words: array<array<u32, 32>, 3>;
@group(0) @binding(1) var levels: texture_2d_array<u32>;
@group(0) @binding(2) var volume: texture_3d<u32>;
@group(0) @binding(3) var samples: texture_multisampled_2d<u32>;

@compute @workgroup_size(32)
fn main(@builtin(local_invocation_index) index: u32) {
    // The numbers from 8 to 15 stand for the texels of level 0, 4 to 7 for level 1, and so on.
    let number = max(index % 16, 1u);
    let bit = firstLeadingBit(number);
    words[0][index] = textureLoad(levels, vec2(number - (1u << bit), 0), index / 16, 3 - bit).r;
    words[1][index] = textureLoad(volume, vec3(index % 2, index / 2 % 3, index / 6 % 2), 0).r;
    words[2][index] = textureLoad(samples, vec2(index % 5, 0), index / 5 % 4).r;
}
