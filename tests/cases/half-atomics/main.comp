#version 460
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_float2 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_uniform_buffer_unsized_array : require

layout(local_size_x = 40) in;
layout(binding = 0) buffer Result { float16_t result[8]; };
layout(binding = 1) uniform Values { vec4 values[]; };
shared float16_t cells[4];

// Neighbours share a dword, so an update of one must keep the other.
void main() {
    uint i = gl_LocalInvocationIndex;
    float16_t value = float16_t(values[i % 2][i / 2 % 4] * i);
    if (i < 4) cells[i] = 1.0hf;
    barrier();
    atomicAdd(cells[0], value);
    atomicMin(cells[1], value);
    atomicMax(cells[2], value);
    atomicAdd(result[0], value);
    atomicMin(result[1], value);
    atomicMax(result[2], value);
    if (i == 7) {
        atomicStore(cells[3], atomicLoad(cells[3], gl_ScopeWorkgroup, 0, 0) + value, gl_ScopeWorkgroup, 0, 0);
        atomicExchange(result[3], atomicExchange(cells[3], value));
    }
    barrier();
    if (i < 4) result[4 + i] = cells[i];
}
