#version 460
#extension GL_EXT_ray_tracing : require
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(location = 0) rayPayloadInEXT Log history;

void main() {
    Log copy = history;
    copy.entries[copy.count % 7] = copy.entries[(copy.count + 3) % 7];
    copy.count++;
    history = copy;
}
