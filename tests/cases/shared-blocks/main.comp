#version 460
#extension GL_EXT_shared_memory_block : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 40) in;
layout(binding = 0) buffer Result { uint result[]; };

layout(scalar) shared Bytes { uint8_t bytes[164]; };
layout(scalar) shared Halves { uint16_t first; uint16_t halves[81]; };
layout(scalar) shared Triples { layout(offset = 8) uvec3 triples[13]; };
layout(scalar) shared Wide { uint64_t wide[20]; };

void main() {
  uint index = gl_LocalInvocationIndex;
  for (uint at = index; at < 164; at += 40) bytes[at] = uint8_t(at * 5 + gl_WorkGroupID.x);
  barrier();
  uint sum = uint(halves[2 * index]) + triples[index % 13][index % 3] + uint(wide[index / 2] >> 24);
  barrier();
  if (index < 20) wide[index] = uint64_t(sum) << 20;
  barrier();
  result[gl_GlobalInvocationID.x] = sum + uint(bytes[4 * index + 3]) + uint(first);
}
