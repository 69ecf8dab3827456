#version 460
#extension GL_EXT_nonuniform_qualifier : require

layout(local_size_x = 40) in;
layout(binding = 0) buffer Results { vec4 results[][15]; };
uint count = 0u;
void put(vec4 value) { results[gl_GlobalInvocationID.x][count++] = value; }

layout(binding = 1) uniform sampler2D planes[2];
layout(binding = 2) uniform usampler2DArray layers;
layout(binding = 3) uniform samplerCube cube;
layout(binding = 4) uniform samplerCubeArray cubes;
layout(binding = 5) uniform sampler2DShadow depth;
layout(binding = 6) uniform samplerCubeArrayShadow depth_cubes;

uint seed = gl_GlobalInvocationID.x * 7919u + 1u;

uint bits() {
    seed = seed * 747796405u + 2891336453u;
    return (seed >> 16) ^ (seed & 0xffffu);
}

// From 0 to 1, and never on the edge or at the centre of a small image's texel.
float unit() { return (float(bits() & 127u) + 0.37) / 128.0; }
vec2 point() { return vec2(unit(), unit()) * 2.0 - 0.5; }
vec3 direction() { return vec3(unit(), unit() + 0.002, unit() + 0.004) - 0.5; }

void main() {
    const ivec2 four[4] = ivec2[](ivec2(-1, 0), ivec2(2, 1), ivec2(-30, 3), ivec2(5, 27));
    ivec2 offset = ivec2(bits() & 63u, bits() & 63u) - 32;
    put(textureGather(planes[0], point()));
    put(textureGather(planes[1], point(), 1));
    put(textureGather(planes[nonuniformEXT(bits() & 1u)], point(), 3));
    put(textureGatherOffset(planes[0], point(), ivec2(-8, 7), 2));
    put(textureGatherOffset(planes[0], point(), ivec2(9, -29), 2));
    put(textureGatherOffset(planes[0], point(), offset, 1));
    put(textureGatherOffsets(planes[0], point(), four, 3));
    put(vec4(textureGather(layers, vec3(point(), unit() * 4.0 - 1.0), 2)));
    put(vec4(textureGatherOffset(layers, vec3(point(), 1.0), offset / 16)));
    put(textureGather(cube, direction()));
    put(textureGather(cubes, vec4(direction(), unit())));
    put(textureGather(depth, point(), unit()));
    put(textureGatherOffset(depth, point(), unit(), offset));
    put(textureGatherOffsets(depth, point(), unit(), four));
    put(textureGather(depth_cubes, vec4(direction(), unit()), unit()));
}
