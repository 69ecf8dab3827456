#version 460
#extension GL_EXT_nonuniform_qualifier : require

layout(local_size_x = 40) in;
layout(binding = 0) buffer Results { vec4 results[][6]; };
uint count = 0u;
void put(vec4 value) { results[gl_GlobalInvocationID.x][count++] = value; }

layout(binding = 1) uniform sampler2DMS planes[2];
layout(binding = 2) uniform usampler2DMSArray layers;

uint seed = gl_GlobalInvocationID.x * 7919u + 1u;

uint bits() {
    seed = seed * 747796405u + 2891336453u;
    return (seed >> 16) ^ (seed & 0xffffu);
}

void main() {
    ivec2 at = ivec2(bits() & 15u, bits() & 3u);
    put(texelFetch(planes[0], at, int(bits() & 3u)));
    put(texelFetch(planes[nonuniformEXT(bits() & 1u)], at, 2));
    put(texelFetch(planes[1], ivec2(5, 0), 1));
    put(vec4(texelFetch(layers, ivec3(at, bits() & 1u), int(bits() & 3u))));
    put(vec4(textureSize(layers), textureSamples(layers)));
    put(vec4(textureSize(planes[1]), textureSamples(planes[0]), 0));
}
