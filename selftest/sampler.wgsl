@group(0) @binding(0) var<storage, read_write> colors: array<array<vec4f, 2>, 64>;
@group(0) @binding(1) var picture: texture_2d<f32>;
@group(0) @binding(2) var blended: sampler;
@group(0) @binding(3) var bordered: sampler;

@compute @workgroup_size(8, 8)
fn main(@builtin(local_invocation_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let at = vec2f(id.xy) * 0.25 - 0.35;
    colors[index] = array(textureSampleLevel(picture, blended, at, 0), textureSampleLevel(picture, bordered, at, 0));
}
