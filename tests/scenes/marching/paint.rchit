#version 460
#extension GL_EXT_ray_tracing : require
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(location = 0) rayPayloadInEXT Shade shade;
hitAttributeEXT Surface surface;

void main() {
    vec3 normal = normalize(transpose(inverse(mat3(gl_ObjectToWorldEXT))) * surface.normal);
    normal = faceforward(normal, gl_WorldRayDirectionEXT, normal);
    vec3 bent = refract(normalize(gl_WorldRayDirectionEXT), normal, 0.7);
    vec3 palette[3] = vec3[](vec3(0.9, 0.5, 0.2), vec3(0.2, 0.6, 0.9), vec3(0.5, 0.9, 0.4));
    float rim = smoothstep(0.2, 1.3, acos(clamp(normal.z, -0.99, 0.99)));
    shade.color = palette[surface.shape] * (0.6 + 0.4 * tanh(2.0 * normal.y)) + 0.2 * rim * abs(bent);
    shade.color *= pow(abs(determinant(mat3(gl_ObjectToWorldEXT))), 0.3);
    shade.normal = normal;
    shade.distance = gl_HitTEXT;
}
