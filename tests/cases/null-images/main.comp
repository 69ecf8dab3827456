#version 460
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_EXT_samplerless_texture_functions : require

layout(local_size_x = 6) in;
layout(binding = 0) buffer Result { vec4 result[][7]; };
layout(binding = 1) uniform sampler2D planes[2];
layout(binding = 2, r32ui) uniform uimage2D counts[2];
layout(binding = 3) uniform samplerCubeArray cubes;
layout(binding = 4) uniform texture2DMS multisampled;
layout(binding = 5) uniform sampler2DShadow shadow;
layout(binding = 6, rgba32f) uniform image3D volume;

// Vulkan lets a null image's alpha be 0 or 1, so only the colours are kept.
void main() {
    int i = int(gl_LocalInvocationIndex), which = i & 1;
    vec2 point = vec2(0.3 * i, 0.6);
    result[i][0] = vec4(textureLod(planes[nonuniformEXT(which)], point, 0.0).rgb,
                        texelFetch(planes[nonuniformEXT(which)], ivec2(1), 0).r);
    result[i][1] = textureGather(planes[nonuniformEXT(which)], point);
    result[i][2] = vec4(textureSize(planes[nonuniformEXT(which)], i / 4),
                        textureQueryLevels(planes[nonuniformEXT(which)]), textureSamples(multisampled));
    imageStore(counts[nonuniformEXT(which)], ivec2(i, 0), uvec4(10 + i));
    uint old = imageAtomicAdd(counts[nonuniformEXT(which)], ivec2(i, 0), 5u);
    result[i][3] = vec4(old, imageLoad(counts[nonuniformEXT(which)], ivec2(i, 0)).r,
                        imageSize(counts[nonuniformEXT(which)]));
    result[i][4] = vec4(textureSize(cubes, 0), textureLod(cubes, vec4(point, 1.0, i), 1.0).r);
    result[i][5] = vec4(texelFetch(multisampled, ivec2(i), 1).rgb, textureLod(shadow, vec3(point, 0.5), 0.0));
    imageStore(volume, ivec3(i), vec4(1.0));
    result[i][6] = vec4(imageSize(volume), imageLoad(volume, ivec3(i)).r);
}
