@group(0) @binding(0) var plane: texture_storage_2d<rgba8unorm, write>;
@group(0) @binding(1) var layers: texture_storage_2d_array<r32uint, read_write>;

@compute @workgroup_size(7, 5, 3)
fn main(@builtin(local_invocation_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    if id.z == 0 {
        textureStore(plane, id.xy, vec4(vec2f(id.xy) / 7, 0.25, 1));
    }
    textureStore(layers, id.xy, id.z, textureLoad(layers, id.xy, id.z) + index + 1);
}
