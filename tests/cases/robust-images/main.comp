#version 460
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_float2 : require

layout(local_size_x = 5, local_size_y = 4) in;
layout(binding = 0) buffer Result { vec4 result[][4]; };
layout(binding = 1) uniform sampler2D red;
layout(binding = 2) uniform sampler2D colours;
layout(binding = 3, r32f) uniform image2D own;
layout(binding = 4, r32f) uniform image2D extremes;

// The workgroup reaches past every side of the images, and past the last level.
void main() {
    ivec2 at = ivec2(gl_LocalInvocationID.xy) - 1;
    int i = int(gl_LocalInvocationIndex);
    result[i][0] = texelFetch(red, at, 0);
    result[i][1] = texelFetch(red, ivec2(0), at.x);
    result[i][2] = texelFetch(colours, at, 0);
    imageStore(own, at, vec4(i));
    imageAtomicAdd(own, at, 0.5);
    result[i][3] = imageLoad(own, at);
    imageAtomicMin(extremes, ivec2(at.x, 0), 4.5 - i);
    imageAtomicMax(extremes, ivec2(at.x, 1), i - 16.5);
}
