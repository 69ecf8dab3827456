#version 460
#extension GL_EXT_shader_image_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

layout(local_size_x = 5, local_size_y = 4, local_size_z = 3) in;
layout(binding = 0) buffer Result { uint64_t old[]; };
layout(binding = 1, r64ui) uniform u64image2DArray layers;
layout(binding = 2, r64i) uniform i64image3D volume;
layout(binding = 3, r64ui) uniform u64image1DArray lines;
layout(binding = 4, r64ui) uniform u64imageBuffer texels;
layout(binding = 5, r64ui) uniform u64image2D nothing;

// The workgroup reaches past every side of the images.
void main() {
    ivec3 at = ivec3(gl_LocalInvocationID) - ivec3(1, 0, 0);
    uint i = gl_LocalInvocationIndex;
    uint64_t value = uint64_t(i + 1) << 32 | 0xffffffffu;
    imageAtomicAdd(layers, at, value);
    old[i] = imageAtomicAdd(layers, at, 1ul) + imageAtomicOr(nothing, at.xy, value);
    imageAtomicMin(volume, at.zyx, -int64_t(value));
    imageAtomicMax(lines, at.xy, value);
    imageAtomicXor(texels, at.x + 2 * at.y, value);
}
