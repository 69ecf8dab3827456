#version 460
#extension GL_EXT_null_initializer : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_float2 : require
layout(local_size_x = 7, local_size_y = 10) in;
layout(binding = 0) buffer Result { uint result[]; };

shared uint cells[1001] = {};
shared int extremes[2] = {};
shared float floats[2] = {};

void main() {
  uint index = gl_LocalInvocationIndex, value = (index + gl_WorkGroupID.x + 1) * 2654435761u;
  if (index == 0) cells[1] = cells[2] = ~0u;
  barrier();
  atomicAdd(cells[0], value);
  atomicAnd(cells[1], ~(1 << index % 19));
  atomicMin(cells[2], value);
  atomicMax(cells[3], value);
  atomicOr(cells[4], 1 << index % 23);
  atomicXor(cells[5], value);
  // One invocation wins each of these.
  if (atomicExchange(cells[1000], 5) == 0) atomicAdd(cells[6], 1);
  if (atomicCompSwap(cells[999 - index % 3], 0, 9) == 0) atomicAdd(cells[7], 1);
  atomicMin(extremes[0], int(value));
  atomicMax(extremes[1], int(value));
  atomicMin(floats[0], float(int(value) >> 12));
  atomicMax(floats[1], float(int(value) >> 12));
  barrier();
  if (index < 12) {
    result[12 * gl_WorkGroupID.x + index] =
        index < 8 ? cells[index] : index < 10 ? extremes[index - 8] : floatBitsToUint(floats[index - 10]);
  }
}
