#version 460
#extension GL_EXT_ray_tracing : require
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(location = 0) rayPayloadInEXT Log history;
hitAttributeEXT vec2 weights;

void main() {
    for (int i = 0; i < 2; i++) {
        uint slot = history.count++ % 7;
        history.entries[slot].used = weights[(i + gl_PrimitiveID) % 2] > 0.3;
        history.entries[slot].key[i] += uint(gl_ObjectToWorldEXT[3][slot % 3] * 8.0 + 16.0);
    }
}
