#version 460
#extension GL_EXT_nonuniform_qualifier : require

layout(local_size_x = 37) in;
layout(binding = 0) buffer Results { uint results[][4]; };
uint count = 0u;
void put(uint value) { results[gl_GlobalInvocationID.x][count++] = value; }

layout(binding = 1, r32ui) uniform uimage2D counts[2];
layout(binding = 2, r32i) uniform iimage3D extremes;
layout(binding = 3, r32f) uniform image1D reals;
layout(binding = 4, r32ui) uniform uimageBuffer row;

uint seed = gl_GlobalInvocationID.x * 7919u + 1u;

uint bits() {
    seed = seed * 747796405u + 2891336453u;
    return (seed >> 16) ^ (seed & 0xffffu);
}

void main() {
    int i = int(gl_GlobalInvocationID.x), slot = i & 3;
    imageAtomicAdd(counts[0], ivec2(slot, 0), bits());
    imageAtomicMax(counts[0], ivec2(slot, 1), bits() << 16);
    imageAtomicOr(counts[0], ivec2(slot, 2), 1u << (bits() & 31u));
    imageAtomicXor(counts[nonuniformEXT(bits() & 1u)], ivec2(slot, 3), bits());
    imageAtomicMin(extremes, ivec3(slot, 0, 0), int(bits()) - 30000);
    imageAtomicMax(extremes, ivec3(slot, 0, 1), int(bits()) - 30000);

    // Each lane has these texels to itself, so it knows their old values.
    imageAtomicExchange(row, i, 0xf0000000u | bits());
    imageAtomicAnd(row, i, ~bits());
    imageAtomicMin(row, i, bits() << 16);
    uint old = imageAtomicCompSwap(row, i, 1u, 2u);
    put(imageAtomicCompSwap(row, i, old + uint(i & 1), 77u));
    ivec2 own = ivec2(i, 4);
    put(imageAtomicAdd(counts[nonuniformEXT(i & 1)], own, 100u + i));
    put(imageAtomicAdd(counts[nonuniformEXT(i >> 1 & 1)], own, 1u));
    imageAtomicExchange(reals, i, 0.5 * i);
    put(uint(imageAtomicExchange(reals, i, -1.25 * i) * 4.0));
}
