#version 460
#extension GL_EXT_ray_query : require
layout(local_size_x = 12) in;
layout(binding = 0) buffer Result { uint result[]; };
layout(binding = 1) uniform accelerationStructureEXT world;

const uint COUNT = 16;

void main() {
  uint id = gl_GlobalInvocationID.x, sum = 0;
  rayQueryEXT queries[COUNT], lone;
  for (uint n = 0; n < COUNT; n++) {
    uint at = (n + id) % COUNT;
    rayQueryInitializeEXT(queries[at], world, 0, 255, vec3(0.25, 0.25, 0.5 * at + 0.25), 0, vec3(0, 0, 1), 1 + id % 7);
  }
  rayQueryInitializeEXT(lone, world, 0, 255, vec3(0.25, 0.25, 0), 0, vec3(0, 0, 1), 20);
  for (bool is_busy = true; is_busy;) {
    is_busy = false;
    if (rayQueryProceedEXT(lone)) sum += 1 << 28;
    for (uint n = 0; n < COUNT; n++) {
      uint at = (5 * n + id) % COUNT;
      if (rayQueryProceedEXT(queries[at])) {
        is_busy = true;
        if (rayQueryGetIntersectionPrimitiveIndexEXT(queries[at], false) != at % 3) rayQueryConfirmIntersectionEXT(queries[at]);
      }
    }
  }
  while (rayQueryProceedEXT(lone)) sum += 1 << 28;
  for (uint n = 0; n < COUNT; n++) {
    if (rayQueryGetIntersectionTypeEXT(queries[n], true) != 0) {
      sum += (n + 1) * uint(4 * rayQueryGetIntersectionTEXT(queries[n], true) + 0.5);
    }
  }
  result[id] = sum + (rayQueryGetIntersectionTypeEXT(queries[3], true) << 20);
}
