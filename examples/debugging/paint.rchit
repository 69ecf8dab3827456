#version 460
#extension GL_EXT_ray_tracing : require
#extension GL_EXT_debug_printf : require

layout(binding = 2) readonly buffer Paints { vec4 paints[]; };
layout(push_constant) uniform Settings { int octaves; };
layout(location = 0) rayPayloadInEXT vec3 color;
hitAttributeEXT vec2 weights;

void main() {
    int paint = gl_InstanceCustomIndexEXT;
    if (gl_LaunchIDEXT.xy == uvec2(24, 12))
        debugPrintfEXT("paint %d at %.2v2f", paint, weights);
    vec3 base = paints[paint].rgb;
    float grain = 1.0;
    for (int octave = 1; octave <= octaves && weights.x > weights.y; octave++)
        grain += sin(weights.x * exp2(octave)) * cos(weights.y * exp2(octave)) / exp2(octave);
    color = base * grain;
}
