#version 460
#extension GL_EXT_descriptor_heap : require
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_EXT_ray_query : require

layout(local_size_x = 6) in;
layout(descriptor_heap) uniform sampler samplers[];
layout(descriptor_heap) uniform texture2D textures[];
layout(descriptor_heap, r32ui) uniform uimage2D images[];
layout(descriptor_heap) buffer Numbers { uint first; float rest[]; } buffers[];
layout(descriptor_heap) uniform Scale { float scale; } uniforms[];
layout(descriptor_heap) uniform accelerationStructureEXT worlds[];

void main() {
    uint i = gl_LocalInvocationIndex;
    vec2 point = vec2(0.5);
    float texel = textureLod(sampler2D(textures[3 + i % 2], samplers[i / 3]), point, 0.0).x;
    uint old = imageAtomicAdd(images[5], ivec2(i, 0), 1u);
    atomicAdd(buffers[i / 4].first, old + imageLoad(images[5], ivec2(i, 0)).x);

    rayQueryEXT query;
    rayQueryInitializeEXT(query, worlds[6], 0, 0xff, vec3(0.25, 0.25, -1.0 - i), 0.0, vec3(0, 0, 1), 100.0);
    rayQueryProceedEXT(query);
    buffers[0].rest[2 * i] = texel * uniforms[2].scale;
    buffers[0].rest[2 * i + 1] = rayQueryGetIntersectionTEXT(query, true) + buffers[1].rest.length();
}
