#version 460
#extension GL_KHR_compute_shader_derivatives : require
#extension GL_EXT_nonuniform_qualifier : require

layout(local_size_x = 8, local_size_y = 6) in;
layout(derivative_group_quadsKHR) in;
layout(binding = 0) buffer Result { vec2 result[][4]; };
layout(binding = 1) uniform sampler2D planes[2];
layout(binding = 2) uniform sampler2DArray layers;
layout(binding = 3) uniform sampler3D volume;
layout(binding = 4) uniform samplerCube cube;

void main() {
    uvec2 id = gl_LocalInvocationID.xy;
    uint quad = id.y / 2 * 4 + id.x / 2, i = gl_LocalInvocationIndex;
    // Each quad has its own step, from well below a texel to beyond the last level.
    vec2 step = exp2(0.65 * quad - 5.2) * vec2(id & 1u);
    result[i][0] = textureQueryLod(planes[nonuniformEXT(quad & 1)], 0.1 + step * vec2(1.0, 0.5));
    result[i][1] = textureQueryLod(layers, step.yx * vec2(0.125, 1.0));
    result[i][2] = textureQueryLod(volume, vec3(0.0, 0.25 * step.x, step.y));
    result[i][3] = textureQueryLod(cube, vec3(0.5 * step.x, -4.0, 0.25 * step.y));
}
