#version 460
#pragma use_vulkan_memory_model
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = 100) in;
layout(binding = 0) workgroupcoherent buffer Result { uint result[]; };

shared uint parts[100];
shared uint arrivals;

void meet(int storage) {
  if (storage == gl_StorageSemanticsBuffer) {
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
  } else {
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
  }
}

void main() {
  uint index = gl_LocalInvocationIndex, first = 100 * gl_WorkGroupID.x;
  if (index == 0) atomicStore(arrivals, 0u, gl_ScopeWorkgroup, 0, 0);
  result[first + index] = (first + index) * index;
  meet(gl_StorageSemanticsBuffer);
  parts[index] = result[first + 99 - index];
  meet(gl_StorageSemanticsShared);
  atomicAdd(arrivals, parts[(index + 37) % 100], gl_ScopeWorkgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
  meet(gl_StorageSemanticsShared);
  result[first + index] = atomicLoad(arrivals, gl_ScopeWorkgroup, 0, 0) + parts[index / 2];
}
