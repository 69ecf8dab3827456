#version 460
layout(local_size_x = 70) in;
layout(binding = 0) buffer Result { uint result[]; };

void main() {
  uint index = gl_LocalInvocationIndex, first = 70 * gl_WorkGroupID.x, value = first + index;
  for (uint turn = 0; turn < 2 + gl_WorkGroupID.x; turn++) {
    result[first + index] = value;
    groupMemoryBarrier();
    barrier();
    value = 3 * value + result[first + (index + 33) % 70];
    groupMemoryBarrier();
    barrier();
  }
  result[first + index] = value;
}
