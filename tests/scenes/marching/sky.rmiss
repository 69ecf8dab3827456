#version 460
#extension GL_EXT_ray_tracing : require
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(location = 0) rayPayloadInEXT Shade shade;

void main() {
    vec3 d = normalize(gl_WorldRayDirectionEXT);
    vec2 angles = vec2(atan(d.x, abs(d.z) + 0.1), asin(d.y * 0.9));
    shade = Shade(vec3(0.3 + 0.2 * sin(3.0 * angles), exp(-2.0 * d.y * d.y) * 0.4), vec3(0), -1.0);
}
