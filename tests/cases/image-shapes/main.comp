#version 460
#extension GL_ARB_sparse_texture_clamp : require
#extension GL_EXT_texture_offset_non_const : require

layout(local_size_x = 40) in;
layout(binding = 0) buffer Results { vec4 results[][24]; };
uint count = 0u;
void put(vec4 value) { results[gl_GlobalInvocationID.x][count++] = value; }

layout(binding = 1) uniform sampler1D line;
layout(binding = 2) uniform sampler1DArray lines;
layout(binding = 3) uniform sampler2D plane;
layout(binding = 4) uniform sampler2DArray layers;
layout(binding = 5) uniform sampler3D volume;
layout(binding = 6) uniform samplerCube cube;
layout(binding = 7) uniform samplerCubeArray cubes;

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
    put(textureLod(line, point().x, unit() * 3.0));
    put(textureLodOffset(lines, point() * vec2(1, 2), unit(), -3));
    put(textureLod(layers, vec3(point(), unit() * 2.0), unit() * 2.0));
    put(textureLodOffset(volume, vec3(point(), unit()), unit() * 2.0, ivec3(1, -2, 3)));
    put(textureLod(cube, direction(), unit() * 2.0));
    put(textureLod(cubes, vec4(direction(), unit() * 2.0), 0.0));
    put(textureLod(cubes, vec4(direction(), unit() * 2.0), unit()));
    put(textureProjLod(volume, vec4(point(), unit(), 1.0) * 2.0, 1.0));
    put(textureLodOffset(plane, point(), float(bits() & 7u) / 8.0, ivec2(bits() & 3u, bits() & 15u) - 8));

    // Gradients along an axis and a power of two long leave no room for approximating the level.
    float step = exp2(-float(bits() & 3u));
    put(textureGrad(line, unit(), step, 0.0));
    put(textureGrad(lines, point(), 0.0, step));
    put(textureGradClampARB(plane, point(), vec2(step, 0), vec2(0), unit() * 2.0));
    put(textureGradClampARB(layers, vec3(point(), 1), vec2(0), vec2(0, step), unit()));
    put(textureGradOffset(volume, direction(), vec3(0, 0, step), vec3(0), ivec3(-1, 0, 1)));
    put(textureGrad(cube, vec3(1, direction().yz), vec3(0, 2.0 * step, 0), vec3(0)));
    put(textureGrad(cubes, vec4(direction().xy, -1, 2), vec3(0), vec3(2.0 * step, 0, 0)));

    int level = int(bits() & 1u);
    ivec3 at = ivec3(bits(), bits(), bits()) & 1;
    put(texelFetch(line, at.x, level));
    put(texelFetchOffset(lines, at.xy, level, 2));
    put(texelFetch(layers, at, level));
    put(texelFetch(volume, at, level));
    put(vec4(textureSize(line, level), textureSize(lines, level), textureQueryLevels(line)));
    put(vec4(textureSize(layers, level), textureSize(cube, level).y));
    put(vec4(textureSize(volume, level), textureQueryLevels(cube)));
    put(vec4(textureSize(cubes, level), textureQueryLevels(cubes)));
}
