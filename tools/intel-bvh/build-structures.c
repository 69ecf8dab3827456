// Builds a scene's acceleration structures with Intel's own builder, which needs no GPU, driver or
// loader. See docs/testing.md.
//
// The input is little-endian dwords. Each list starts with its length.
//
//   format: 1 for Xe-HPG and Xe2, and 2 for Xe3
//   list of bottom levels: list of geometries: is boxes, is opaque,
//                                              list of vertices: x, y, z
//                                              list of primitives: three indices of vertices
//   list of top levels: list of instances: bottom level, mask, custom index, four columns of 3 floats
//
// A box names its least and its greatest corner, and its third index is not used. For each structure
// in that order, the output has its address in this process and its size, as qwords, and its bytes.

#include <dlfcn.h>
#include <err.h>
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALIGNMENT 128

typedef const ze_rtas_builder_geometry_info_exp_t *Geometry;

typedef struct {
  void *bytes;
  ze_rtas_aabb_exp_t bounds;
} Structure;

typedef struct {
  ze_rtas_float3_exp_t *vertices;
  ze_rtas_triangle_indices_uint32_exp_t *primitives;
} Mesh;

static void *library;
static ze_rtas_builder_exp_handle_t builder;
static ze_rtas_format_exp_t format;

// The library exports each function of the API under its name plus `Impl`.
#define CALL(name, ...) check(((__typeof__(&name))find(#name "Impl"))(__VA_ARGS__), #name)

static void *find(const char *name) {
  void *function = dlsym(library, name);
  if (!function) errx(1, "%s", dlerror());
  return function;
}

static void check(ze_result_t result, const char *name) {
  if (result != ZE_RESULT_SUCCESS) errx(1, "%s failed with %#x", name, result);
}

// Zeroed memory, which lasts until the program ends.
static void *allocate(size_t size) {
  size = (size / ALIGNMENT + 1) * ALIGNMENT;
  void *memory = aligned_alloc(ALIGNMENT, size);
  if (!memory) err(1, "cannot allocate %zu bytes", size);
  return memset(memory, 0, size);
}

static void *read_array(size_t count, size_t size) {
  void *array = allocate(count * size);
  if (fread(array, size, count, stdin) != count) errx(1, "the input ends early");
  return array;
}

static uint32_t read_dword(void) {
  uint32_t dword;
  if (fread(&dword, sizeof dword, 1, stdin) != 1) errx(1, "the input ends early");
  return dword;
}

static void give_boxes(ze_rtas_geometry_aabbs_exp_cb_params_t *request) {
  const Mesh *mesh = request->pGeomUserPtr;
  for (uint32_t i = 0; i < request->primIDCount; i++) {
    ze_rtas_triangle_indices_uint32_exp_t corners = mesh->primitives[request->primID + i];
    request->pBoundsOut[i] = (ze_rtas_aabb_exp_t){mesh->vertices[corners.v0], mesh->vertices[corners.v1]};
  }
}

static Geometry read_geometry(void) {
  uint32_t is_boxes = read_dword();
  uint8_t flags = read_dword() ? 0 : ZE_RTAS_BUILDER_GEOMETRY_EXP_FLAG_NON_OPAQUE;
  Mesh *mesh = allocate(sizeof *mesh);
  uint32_t vertex_count = read_dword();
  mesh->vertices = read_array(vertex_count, sizeof *mesh->vertices);
  uint32_t primitive_count = read_dword();
  mesh->primitives = read_array(primitive_count, sizeof *mesh->primitives);

  if (is_boxes) {
    ze_rtas_builder_procedural_geometry_info_exp_t *boxes = allocate(sizeof *boxes);
    boxes->geometryType = ZE_RTAS_BUILDER_GEOMETRY_TYPE_EXP_PROCEDURAL;
    boxes->geometryFlags = flags;
    boxes->geometryMask = 0xFF;
    boxes->primCount = primitive_count;
    boxes->pfnGetBoundsCb = give_boxes;
    boxes->pGeomUserPtr = mesh;
    return (Geometry)boxes;
  }
  ze_rtas_builder_triangles_geometry_info_exp_t *triangles = allocate(sizeof *triangles);
  triangles->geometryType = ZE_RTAS_BUILDER_GEOMETRY_TYPE_EXP_TRIANGLES;
  triangles->geometryFlags = flags;
  triangles->geometryMask = 0xFF;
  triangles->triangleFormat = ZE_RTAS_BUILDER_INPUT_DATA_FORMAT_EXP_TRIANGLE_INDICES_UINT32;
  triangles->triangleCount = primitive_count;
  triangles->triangleStride = sizeof *mesh->primitives;
  triangles->pTriangleBuffer = mesh->primitives;
  triangles->vertexFormat = ZE_RTAS_BUILDER_INPUT_DATA_FORMAT_EXP_FLOAT3;
  triangles->vertexCount = vertex_count;
  triangles->vertexStride = sizeof *mesh->vertices;
  triangles->pVertexBuffer = mesh->vertices;
  return (Geometry)triangles;
}

static Geometry read_instance(Structure *bottom_levels, uint32_t count) {
  uint32_t index = read_dword();
  if (index >= count) errx(1, "there is no bottom level %u", index);
  ze_rtas_builder_instance_geometry_info_exp_t *instance = allocate(sizeof *instance);
  instance->geometryType = ZE_RTAS_BUILDER_GEOMETRY_TYPE_EXP_INSTANCE;
  instance->geometryMask = (uint8_t)read_dword();
  instance->instanceUserID = read_dword();
  instance->transformFormat = ZE_RTAS_BUILDER_INPUT_DATA_FORMAT_EXP_FLOAT3X4_COLUMN_MAJOR;
  instance->pTransform = read_array(1, sizeof(ze_rtas_transform_float3x4_column_major_exp_t));
  instance->pBounds = &bottom_levels[index].bounds;
  instance->pAccelerationStructure = bottom_levels[index].bytes;
  return (Geometry)instance;
}

// Builds a structure, and writes it out.
static Structure build(Geometry *geometries, uint32_t count) {
  ze_rtas_builder_build_op_exp_desc_t operation = {
      .stype = ZE_STRUCTURE_TYPE_RTAS_BUILDER_BUILD_OP_EXP_DESC,
      .rtasFormat = format,
      .buildQuality = ZE_RTAS_BUILDER_BUILD_QUALITY_HINT_EXP_HIGH,
      .buildFlags = ZE_RTAS_BUILDER_BUILD_OP_EXP_FLAG_NO_DUPLICATE_ANYHIT_INVOCATION,
      .ppGeometries = geometries,
      .numGeometries = count,
  };
  ze_rtas_builder_exp_properties_t needs = {.stype = ZE_STRUCTURE_TYPE_RTAS_BUILDER_EXP_PROPERTIES};
  CALL(zeRTASBuilderGetBuildPropertiesExp, builder, &operation, &needs);

  Structure structure = {.bytes = allocate(needs.rtasBufferSizeBytesMaxRequired)};
  size_t size;
  CALL(zeRTASBuilderBuildExp, builder, &operation, allocate(needs.scratchBufferSizeBytes),
       needs.scratchBufferSizeBytes, structure.bytes, needs.rtasBufferSizeBytesMaxRequired, NULL, NULL,
       &structure.bounds, &size);
  uint64_t header[] = {(uintptr_t)structure.bytes, size};
  if (!fwrite(header, sizeof header, 1, stdout) || !fwrite(structure.bytes, size, 1, stdout))
    err(1, "cannot write a structure");
  return structure;
}

int main(void) {
  library = dlopen("libze_intel_gpu_raytracing.so", RTLD_NOW);
  if (!library) errx(1, "%s", dlerror());
  ze_rtas_builder_exp_desc_t description = {
      .stype = ZE_STRUCTURE_TYPE_RTAS_BUILDER_EXP_DESC,
      .builderVersion = ZE_RTAS_BUILDER_EXP_VERSION_1_0,
  };
  // The builder only checks that the driver's handle is not null.
  CALL(zeRTASBuilderCreateExp, (ze_driver_handle_t)&description, &description, &builder);

  format = read_dword();
  uint32_t bottom_count = read_dword();
  Structure *bottom_levels = allocate(bottom_count * sizeof *bottom_levels);
  for (uint32_t level = 0; level < bottom_count; level++) {
    uint32_t count = read_dword();
    Geometry *geometries = allocate(count * sizeof *geometries);
    for (uint32_t i = 0; i < count; i++) geometries[i] = read_geometry();
    bottom_levels[level] = build(geometries, count);
  }
  for (uint32_t left = read_dword(); left > 0; left--) {
    uint32_t count = read_dword();
    Geometry *instances = allocate(count * sizeof *instances);
    for (uint32_t i = 0; i < count; i++) instances[i] = read_instance(bottom_levels, bottom_count);
    build(instances, count);
  }
  if (fflush(stdout)) err(1, "cannot write the structures");
  return 0;
}
