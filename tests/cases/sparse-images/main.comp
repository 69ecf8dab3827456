#version 460
#extension GL_ARB_sparse_texture2 : require
#extension GL_ARB_sparse_texture_clamp : require
#extension GL_EXT_nonuniform_qualifier : require

layout(local_size_x = 40) in;
layout(binding = 0) buffer Result { float result[][11]; };
layout(binding = 1) uniform sampler2D planes[2];
layout(binding = 2, r32f) uniform image2D storage;
layout(binding = 3) uniform sampler2DShadow shadow;

uint count = 0;

// Lavapipe leaves texels without memory undefined, so -1 stands for those.
void put(int code, float value) {
    result[gl_LocalInvocationIndex][count++] = sparseTexelsResidentARB(code) ? value : -1.0;
}

void main() {
    uint i = gl_LocalInvocationIndex;
    // Rows from 128 on have no memory. The lanes scatter over the rows around that edge.
    ivec2 at = ivec2(1, 124 + (i * i + i / 7) % 7);
    vec2 point = (vec2(at) + 0.75) / vec2(128, 256), step = vec2(1.0 / 512.0, 0.0);
    vec4 texel;
    float lit;
    int code;
    code = sparseTexelFetchARB(planes[0], at, 0, texel); put(code, texel.x);
    code = sparseTextureLodARB(planes[0], point, 0.0, texel); put(code, texel.x);
    code = sparseTextureLodOffsetARB(planes[0], point, 0.5 * i, ivec2(0, -2), texel); put(code, texel.x);
    code = sparseTextureGradARB(planes[0], point, step, step.yx, texel); put(code, texel.x);
    code = sparseTextureGatherARB(planes[0], point, texel); put(code, texel.x);
    code = sparseImageLoadARB(storage, at, texel); put(code, texel.x);
    code = sparseTextureGradARB(shadow, vec3(point, 0.5), step, step.yx, lit); put(code, lit);
    code = sparseTextureLodARB(shadow, vec3(point, 0.5), 0.0, lit); put(code, lit);
    code = sparseTextureGatherARB(shadow, point, 0.5, texel); put(code, texel.x);
    code = sparseTexelFetchARB(planes[nonuniformEXT(i / 3 & 1)], at, 0, texel); put(code, texel.x);
    // The first lane of each thread, and of each half of one, is not active here.
    if (i % 4 != 0) {
        code = sparseTexelFetchARB(planes[0], at + ivec2(0, 1), 0, texel); put(code, texel.x);
    }
}
