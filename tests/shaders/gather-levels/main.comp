#version 460
#extension GL_AMD_texture_gather_bias_lod : require
#extension GL_KHR_compute_shader_derivatives : require

layout(local_size_x = 2, local_size_y = 2) in;
layout(derivative_group_quadsKHR) in;
layout(binding = 0) buffer Result { uvec4 result[][5]; };
layout(binding = 1) uniform usampler2D levels;

void main() {
    uint i = gl_LocalInvocationIndex;
    // The lanes are two texels of level 0 apart, which chooses level 1.
    vec2 point = 0.22 + 0.25 * vec2(gl_LocalInvocationID.xy);
    result[i][0] = textureGatherLodAMD(levels, point, 0.9 * i, 0);
    result[i][1] = textureGatherLodOffsetAMD(levels, point, 1.0, ivec2(1, -1), 0);
    result[i][2] = textureGatherLodOffsetAMD(levels, point, 0.9 * i, ivec2(13, 2), 0);
    result[i][3] = textureGather(levels, point, 0, -1.0);
    result[i][4] = textureGather(levels, point, 0);
}
