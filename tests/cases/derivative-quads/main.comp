#version 460
#extension GL_KHR_compute_shader_derivatives : require

layout(local_size_x = 6, local_size_y = 4, local_size_z = 2) in;
layout(derivative_group_quadsKHR) in;
layout(binding = 0) buffer Result { vec4 result[]; };
layout(binding = 1) uniform sampler2D levels;

void main() {
    vec3 at = vec3(gl_GlobalInvocationID);
    uint first = 3 * (48 * gl_WorkGroupID.x + gl_LocalInvocationIndex);
    float value = at.x * at.x * (at.y + 1.0) - 3.0 * at.y * at.y + at.x * at.z;
    result[first] = vec4(dFdxFine(value), dFdyFine(value), fwidthFine(value), value);
    // Any pair of lanes may give a coarse derivative, so this one is the same for all.
    float plane = 2.0 * at.x - 5.0 * at.y;
    result[first + 1] = vec4(dFdxCoarse(plane), dFdy(plane), fwidth(plane), gl_LocalInvocationID.y);
    // A step of one texel, or of two, gives level 0 or 1.
    vec2 point = at.xy / 4.0 + 0.0625;
    result[first + 2] = vec4(
        texture(levels, point).x, texture(levels, 2.0 * point).x, texture(levels, point, 2.0).x,
        textureProj(levels, vec3(point, 0.5)).x);
}
