// Opens the Vulkan device, and reads a ray-tracing or compute pipeline from standard input.
//
// The description has one item on each line, with Vulkan's numeric values, up to an empty line:
//   features ROBUST_BUFFER_ACCESS NULL_DESCRIPTORS           (only as the first line)
//   stage STAGE_BIT ENTRY_POINT PATH
//   constant ID BYTES VALUE                                  (specializes the last stage)
//   subgroup REQUIRED_SIZE                                   (of the last stage)
//   group TYPE GENERAL CLOSEST_HIT ANY_HIT INTERSECTION      (-1: unused)
//   binding SET BINDING DESCRIPTOR_TYPE COUNT
//   push BYTES
//   depth MAX_RECURSION_DEPTH
//   flags PIPELINE_CREATE_FLAGS
// A compute pipeline has one stage and no groups.
#define _GNU_SOURCE
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name
#define VK(name) ((PFN_vk##name)find(instance, "vk" #name))
#define FAIL(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(1))
#define CHECK(call) do { VkResult r_ = (call); if (r_ < 0) FAIL("%s returned %d", #call, r_); } while (0)

enum { MAX_ITEMS = 1024, MAX_SETS = 8 };

static PFN_vkGetInstanceProcAddr find;
static VkInstance instance;
static VkDevice device;
static VkDescriptorSetLayout set_layouts[MAX_SETS];
static uint32_t set_count, descriptor_count;
// The stages that see the bindings and the push constants: those of ray tracing, or compute.
static VkShaderStageFlags visibility = 0x3f00;

static void open_device(void) {
    void *loader = dlopen("libvulkan.so.1", RTLD_NOW);
    if (!loader) FAIL("%s", dlerror());
    find = dlsym(loader, "vkGetInstanceProcAddr");
    VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo instance_info = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application};
    CHECK(VK(CreateInstance)(&instance_info, NULL, &instance));

    VkPhysicalDevice gpu;
    uint32_t count = 1;
    CHECK(VK(EnumeratePhysicalDevices)(instance, &count, &gpu));
    if (!count) FAIL("the driver found no device");

    // Every supported feature of these structs is on, but bounds checking and null descriptors only on request.
    VkBool32 is_robust = VK_FALSE, has_nulls = VK_FALSE;
    if (scanf("features %u %u%*c", &is_robust, &has_nulls) == 1) FAIL("bad features");
    const char *extensions[] = {
        "VK_KHR_acceleration_structure", "VK_KHR_deferred_host_operations", "VK_KHR_ray_query",
        "VK_KHR_ray_tracing_pipeline", "VK_KHR_ray_tracing_maintenance1", "VK_KHR_shader_clock",
        "VK_KHR_ray_tracing_position_fetch", "VK_KHR_pipeline_executable_properties",
        "VK_KHR_shader_subgroup_rotate", "VK_KHR_shader_maximal_reconvergence", "VK_KHR_shader_quad_control",
        "VK_EXT_robustness2"};
    // Spelled out because Debian 12's headers are older than the extensions.
    struct { VkStructureType sType; void *pNext; VkBool32 on[2]; } rotate = {.sType = 1000416000},
        reconvergence = {.sType = 1000434000, .pNext = &rotate},
        quad_control = {.sType = 1000235000, .pNext = &reconvergence},
        position_fetch = {.sType = 1000481000, .pNext = &quad_control};
#define FEATURES(name, suffix, type, next) \
    VkPhysicalDevice##suffix name = {TYPE(PHYSICAL_DEVICE_##type), .pNext = &next}
    FEATURES(clock, ShaderClockFeaturesKHR, SHADER_CLOCK_FEATURES_KHR, position_fetch);
    FEATURES(info, PipelineExecutablePropertiesFeaturesKHR, PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, clock);
    FEATURES(more, RayTracingMaintenance1FeaturesKHR, RAY_TRACING_MAINTENANCE_1_FEATURES_KHR, info);
    FEATURES(query, RayQueryFeaturesKHR, RAY_QUERY_FEATURES_KHR, more);
    FEATURES(rays, RayTracingPipelineFeaturesKHR, RAY_TRACING_PIPELINE_FEATURES_KHR, query);
    FEATURES(bvh, AccelerationStructureFeaturesKHR, ACCELERATION_STRUCTURE_FEATURES_KHR, rays);
    FEATURES(robustness, Robustness2FeaturesEXT, ROBUSTNESS_2_FEATURES_EXT, bvh);
    FEATURES(v13, Vulkan13Features, VULKAN_1_3_FEATURES, robustness);
    FEATURES(v12, Vulkan12Features, VULKAN_1_2_FEATURES, v13);
    FEATURES(v11, Vulkan11Features, VULKAN_1_1_FEATURES, v12);
    FEATURES(all, Features2, FEATURES_2, v11);
    VK(GetPhysicalDeviceFeatures2)(gpu, &all);
    all.features.robustBufferAccess = robustness.robustBufferAccess2 = is_robust;
    v13.robustImageAccess = robustness.robustImageAccess2 = VK_FALSE;
    robustness.nullDescriptor = has_nulls;

    VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device_info = {
        TYPE(DEVICE_CREATE_INFO), .pNext = &all, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
        .enabledExtensionCount = LENGTH(extensions), .ppEnabledExtensionNames = extensions};
    CHECK(VK(CreateDevice)(gpu, &device_info, NULL, &device));

    VkPhysicalDeviceDriverProperties driver = {TYPE(PHYSICAL_DEVICE_DRIVER_PROPERTIES)};
    VkPhysicalDeviceProperties2 properties = {TYPE(PHYSICAL_DEVICE_PROPERTIES_2), .pNext = &driver};
    VK(GetPhysicalDeviceProperties2)(gpu, &properties);
    printf("{\"step\": \"device\", \"name\": \"%s\", \"driver\": \"%s\"}\n",
           properties.properties.deviceName, driver.driverInfo);
}

static VkShaderModule load_module(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END)) FAIL("cannot read %s", path);
    size_t size = ftell(file);
    uint32_t *words = malloc(size);
    rewind(file);
    if (fread(words, 1, size, file) != size) FAIL("cannot read %s", path);
    fclose(file);
    VkShaderModuleCreateInfo info = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = size, .pCode = words};
    VkShaderModule module;
    CHECK(VK(CreateShaderModule)(device, &info, NULL, &module));
    free(words);
    return module;
}

static void specialize(VkPipelineShaderStageCreateInfo *stage, uint32_t id, size_t bytes, uint64_t value) {
    if (!stage->pSpecializationInfo) stage->pSpecializationInfo = calloc(1, sizeof(VkSpecializationInfo));
    VkSpecializationInfo *info = (void *)stage->pSpecializationInfo;
    const uint32_t last = info->mapEntryCount++;
    VkSpecializationMapEntry *entries = reallocarray((void *)info->pMapEntries, last + 1, sizeof *entries);
    uint64_t *values = reallocarray((void *)info->pData, last + 1, sizeof value);
    entries[last] = (VkSpecializationMapEntry){id, last * sizeof value, bytes};
    values[last] = value;
    *info = (VkSpecializationInfo){last + 1, entries, (last + 1) * sizeof value, values};
}

static VkRayTracingPipelineCreateInfoKHR read_description(void) {
    static VkPipelineShaderStageCreateInfo stages[MAX_ITEMS];
    static VkRayTracingShaderGroupCreateInfoKHR groups[MAX_ITEMS];
    static VkDescriptorSetLayoutBinding bindings[MAX_SETS][MAX_ITEMS];
    uint32_t binding_counts[MAX_SETS] = {0};
    static VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        TYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO)};
    VkPushConstantRange push = {0};
    VkRayTracingPipelineCreateInfoKHR pipeline = {
        TYPE(RAY_TRACING_PIPELINE_CREATE_INFO_KHR), .pStages = stages, .pGroups = groups,
        .maxPipelineRayRecursionDepth = 2};

    char line[8192], *entry, *path;
    while (fgets(line, sizeof line, stdin) && *line != '\n') {
        int a, b, c, d, e;
        uint64_t value;
        if (sscanf(line, "stage %d %ms %m[^\n]", &a, &entry, &path) == 3 && pipeline.stageCount < MAX_ITEMS) {
            stages[pipeline.stageCount++] = (VkPipelineShaderStageCreateInfo){
                TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = a, .module = load_module(path), .pName = entry};
            if (a == VK_SHADER_STAGE_COMPUTE_BIT) visibility = a;
        } else if (sscanf(line, "subgroup %u", &subgroup.requiredSubgroupSize) == 1 && pipeline.stageCount) {
            stages[pipeline.stageCount - 1].pNext = &subgroup;
        } else if (sscanf(line, "constant %d %d %" SCNu64, &a, &b, &value) == 3 && pipeline.stageCount) {
            specialize(&stages[pipeline.stageCount - 1], a, b, value);
        } else if (sscanf(line, "group %d %d %d %d %d", &a, &b, &c, &d, &e) == 5 && pipeline.groupCount < MAX_ITEMS) {
            groups[pipeline.groupCount++] = (VkRayTracingShaderGroupCreateInfoKHR){
                TYPE(RAY_TRACING_SHADER_GROUP_CREATE_INFO_KHR), .type = a, .generalShader = b,
                .closestHitShader = c, .anyHitShader = d, .intersectionShader = e};
        } else if (sscanf(line, "binding %d %d %d %d", &a, &b, &c, &d) == 4 && (unsigned)a < MAX_SETS &&
                   binding_counts[a] < MAX_ITEMS) {
            bindings[a][binding_counts[a]++] = (VkDescriptorSetLayoutBinding){b, c, d, visibility, NULL};
            if ((unsigned)a >= set_count) set_count = a + 1;
            descriptor_count += d;
        } else if (sscanf(line, "push %u", &push.size) != 1 && sscanf(line, "flags %u", &pipeline.flags) != 1 &&
                   sscanf(line, "depth %u", &pipeline.maxPipelineRayRecursionDepth) != 1) {
            FAIL("bad or out-of-range item: %s", line);
        }
    }

    for (uint32_t i = 0; i < set_count; i++) {
        VkDescriptorSetLayoutCreateInfo set = {
            TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = binding_counts[i], .pBindings = bindings[i]};
        CHECK(VK(CreateDescriptorSetLayout)(device, &set, NULL, &set_layouts[i]));
    }
    push.stageFlags = visibility;
    VkPipelineLayoutCreateInfo layout = {
        TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = set_count, .pSetLayouts = set_layouts,
        .pushConstantRangeCount = push.size != 0, .pPushConstantRanges = &push};
    CHECK(VK(CreatePipelineLayout)(device, &layout, NULL, &pipeline.layout));
    return pipeline;
}

static inline int is_compute(void) {
    return visibility == VK_SHADER_STAGE_COMPUTE_BIT;
}

static inline VkPipeline create_pipeline(const VkRayTracingPipelineCreateInfoKHR *info) {
    VkPipeline pipeline;
    if (is_compute()) {
        const VkComputePipelineCreateInfo compute = {
            TYPE(COMPUTE_PIPELINE_CREATE_INFO), .flags = info->flags, .stage = info->pStages[0], .layout = info->layout};
        CHECK(VK(CreateComputePipelines)(device, VK_NULL_HANDLE, 1, &compute, NULL, &pipeline));
    } else {
        CHECK(VK(CreateRayTracingPipelinesKHR)(device, VK_NULL_HANDLE, VK_NULL_HANDLE, 1, info, NULL, &pipeline));
    }
    return pipeline;
}
