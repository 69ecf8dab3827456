// Submits one vkCmdTraceRaysKHR or vkCmdDispatch to the stand-in GPU, and captures the GPU's memory.
//
//   launch CONTENTS_FILE <DESCRIPTION
//
// After the pipeline, the description goes on with:
//   linear                         (later images with one sample are linear, and their levels are listed)
//   descriptor SET BINDING ELEMENT TYPE BYTES FORMAT [IMAGE SAMPLER]
//   null SET BINDING ELEMENT TYPE
//   dword VALUE                    (the next of the push constants)
//   table ADDRESS STRIDE BYTES     (raygen, miss, hit and callable, in that order)
//   launch WIDTH HEIGHT DEPTH X Y Z   (with the first workgroup)
//   batch DWORD                    (the next of a batch that is then submitted in the place of ANV's)
//
// IMAGE is VIEW_TYPE WIDTH HEIGHT DEPTH LAYERS LEVELS SAMPLES, and SAMPLER is MAG_FILTER MIN_FILTER
// LEVEL_FILTER WRAP_U WRAP_V WRAP_W BORDER COMPARE BIAS MIN_LOD MAX_LOD ANISOTROPY UNNORMALIZED, in
// Vulkan's numbers.
//
// Each descriptor gets an empty resource of its own. The reader of the capture is told its address,
// and puts the address of the real one in its place.
#include "pipeline.h"

struct resource {
    VkDescriptorType type;
    uint32_t bytes, format;
    uint32_t view_type, width, height, depth, layers, levels, samples;
    VkSamplerCreateInfo sampler;
};

static VkDescriptorSet sets[MAX_SETS];
static int wants_linear;

static VkBuffer create_buffer(VkDeviceSize bytes, VkDeviceSize room, VkDeviceMemory *memory) {
    VkBufferCreateInfo info = {
        TYPE(BUFFER_CREATE_INFO), .size = bytes,
        .usage = VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                 VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT |
                 VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT | VK_BUFFER_USAGE_ACCELERATION_STRUCTURE_STORAGE_BIT_KHR};
    VkBuffer buffer;
    CHECK(VK(CreateBuffer)(device, &info, NULL, &buffer));
    VkMemoryRequirements needs;
    VK(GetBufferMemoryRequirements)(device, buffer, &needs);
    VkMemoryAllocateFlagsInfo flags = {TYPE(MEMORY_ALLOCATE_FLAGS_INFO), .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo allocation = {TYPE(MEMORY_ALLOCATE_INFO), .pNext = &flags, .allocationSize = needs.size + room,
                                       .memoryTypeIndex = __builtin_ctz(needs.memoryTypeBits)};
    CHECK(VK(AllocateMemory)(device, &allocation, NULL, memory));
    CHECK(VK(BindBufferMemory)(device, buffer, *memory, 0));
    VkBufferDeviceAddressInfo address = {TYPE(BUFFER_DEVICE_ADDRESS_INFO), .buffer = buffer};
    printf("{\"step\": \"placeholder\", \"address\": %" PRIu64 "}\n", VK(GetBufferDeviceAddress)(device, &address));
    return buffer;
}

static VkDescriptorImageInfo create_image(const struct resource *resource) {
    const int is_storage = resource->type == VK_DESCRIPTOR_TYPE_STORAGE_IMAGE;
    const int is_depth = resource->format >= VK_FORMAT_D16_UNORM && resource->format <= VK_FORMAT_D32_SFLOAT;
    const VkImageViewType type = resource->view_type;
    const int is_line = type == VK_IMAGE_VIEW_TYPE_1D || type == VK_IMAGE_VIEW_TYPE_1D_ARRAY;
    const int is_cube = type == VK_IMAGE_VIEW_TYPE_CUBE || type == VK_IMAGE_VIEW_TYPE_CUBE_ARRAY;
    const int is_linear = wants_linear && resource->samples == 1;
    VkImageCreateInfo info = {
        TYPE(IMAGE_CREATE_INFO), .flags = is_cube ? VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT : 0,
        .imageType = is_line ? VK_IMAGE_TYPE_1D : type == VK_IMAGE_VIEW_TYPE_3D ? VK_IMAGE_TYPE_3D : VK_IMAGE_TYPE_2D,
        .format = resource->format, .extent = {resource->width, resource->height, resource->depth},
        .mipLevels = resource->levels, .arrayLayers = resource->layers, .samples = resource->samples,
        .tiling = is_linear ? VK_IMAGE_TILING_LINEAR : VK_IMAGE_TILING_OPTIMAL,
        .usage = is_storage ? VK_IMAGE_USAGE_STORAGE_BIT : VK_IMAGE_USAGE_SAMPLED_BIT};
    VkImage image;
    CHECK(VK(CreateImage)(device, &info, NULL, &image));
    VkMemoryRequirements needs;
    VK(GetImageMemoryRequirements)(device, image, &needs);
    // Vulkan tells an image's address only through a buffer in the same memory.
    VkDeviceMemory memory;
    create_buffer(1, needs.size, &memory);
    CHECK(VK(BindImageMemory)(device, image, memory, 0));

    VkDescriptorImageInfo descriptor = {.imageLayout = VK_IMAGE_LAYOUT_GENERAL};
    const VkImageAspectFlags aspect = is_depth ? VK_IMAGE_ASPECT_DEPTH_BIT : VK_IMAGE_ASPECT_COLOR_BIT;
    for (uint32_t level = 0; is_linear && level < resource->levels; level++) {
        VkSubresourceLayout layout;
        VK(GetImageSubresourceLayout)(device, image, &(VkImageSubresource){aspect, level, 0}, &layout);
        printf("{\"step\": \"level\", \"offset\": %" PRIu64 "}\n", layout.offset);
    }
    VkImageViewCreateInfo view = {TYPE(IMAGE_VIEW_CREATE_INFO), .image = image, .viewType = type, .format = resource->format,
                                  .subresourceRange = {aspect, 0, resource->levels, 0, resource->layers}};
    CHECK(VK(CreateImageView)(device, &view, NULL, &descriptor.imageView));
    return descriptor;
}

static VkSampler create_sampler(VkSamplerCreateInfo info) {
    info.compareEnable = info.compareOp != VK_COMPARE_OP_NEVER;
    info.anisotropyEnable = info.maxAnisotropy > 1;
    VkSampler sampler;
    CHECK(VK(CreateSampler)(device, &info, NULL, &sampler));
    return sampler;
}

static void write_descriptor(uint32_t set, uint32_t binding, uint32_t element, const struct resource *resource) {
    VkDescriptorImageInfo image = {0};
    VkDescriptorBufferInfo buffer = {.range = VK_WHOLE_SIZE};
    VkAccelerationStructureKHR structure = VK_NULL_HANDLE;
    VkWriteDescriptorSetAccelerationStructureKHR structures = {
        TYPE(WRITE_DESCRIPTOR_SET_ACCELERATION_STRUCTURE_KHR), .accelerationStructureCount = 1,
        .pAccelerationStructures = &structure};
    VkWriteDescriptorSet write = {
        TYPE(WRITE_DESCRIPTOR_SET), .dstSet = sets[set], .dstBinding = binding, .dstArrayElement = element,
        .descriptorCount = 1, .descriptorType = resource->type, .pImageInfo = &image, .pBufferInfo = &buffer};
    VkBufferView texels = VK_NULL_HANDLE;
    write.pTexelBufferView = &texels;
    VkDeviceMemory memory;
    if (resource->width) image = create_image(resource);
    else if (resource->bytes) buffer.buffer = create_buffer(resource->bytes, 0, &memory);
    if (resource->type <= VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER) image.sampler = create_sampler(resource->sampler);
    if (resource->format && !resource->width) {
        VkBufferViewCreateInfo info = {
            TYPE(BUFFER_VIEW_CREATE_INFO), .buffer = buffer.buffer, .format = resource->format, .range = VK_WHOLE_SIZE};
        CHECK(VK(CreateBufferView)(device, &info, NULL, &texels));
    }
    if (resource->type == VK_DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR) {
        VkAccelerationStructureCreateInfoKHR info = {
            TYPE(ACCELERATION_STRUCTURE_CREATE_INFO_KHR), .buffer = buffer.buffer, .size = resource->bytes};
        if (resource->bytes) CHECK(VK(CreateAccelerationStructureKHR)(device, &info, NULL, &structure));
        write.pNext = &structures;
    }
    VK(UpdateDescriptorSets)(device, 1, &write, 0, NULL);
}

static void allocate_sets(void) {
    const VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_SAMPLER, descriptor_count}, {VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, descriptor_count},
        {VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, descriptor_count}, {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, descriptor_count},
        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, descriptor_count}, {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, descriptor_count},
        {VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, descriptor_count}, {VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER, descriptor_count},
        {VK_DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR, descriptor_count}};
    VkDescriptorPoolCreateInfo pool = {
        TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = set_count, .poolSizeCount = LENGTH(sizes), .pPoolSizes = sizes};
    VkDescriptorSetAllocateInfo info = {
        TYPE(DESCRIPTOR_SET_ALLOCATE_INFO), .descriptorSetCount = set_count, .pSetLayouts = set_layouts};
    CHECK(VK(CreateDescriptorPool)(device, &pool, NULL, &info.descriptorPool));
    CHECK(VK(AllocateDescriptorSets)(device, &info, sets));
}

static void print_identifiers(VkPipeline pipeline, const VkRayTracingPipelineCreateInfoKHR *info) {
    for (uint32_t group = 0; group < info->groupCount; group++) {
        uint64_t handle[4];
        CHECK(VK(GetRayTracingShaderGroupHandlesKHR)(device, pipeline, group, 1, sizeof handle, handle));
        printf("{\"step\": \"group\", \"identifier\": [%" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64 "]}\n",
               handle[0], handle[1], handle[2], handle[3]);
    }
}

static VkCommandBuffer begin_commands(void) {
    VkCommandPoolCreateInfo pool = {TYPE(COMMAND_POOL_CREATE_INFO)};
    VkCommandBufferAllocateInfo info = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandBufferCount = 1};
    VkCommandBuffer commands;
    CHECK(VK(CreateCommandPool)(device, &pool, NULL, &info.commandPool));
    CHECK(VK(AllocateCommandBuffers)(device, &info, &commands));
    CHECK(VK(BeginCommandBuffer)(commands, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
    return commands;
}

static void submit(VkCommandBuffer commands) {
    VkQueue queue;
    VK(GetDeviceQueue)(device, 0, 0, &queue);
    VkSubmitInfo info = {TYPE(SUBMIT_INFO), .commandBufferCount = 1, .pCommandBuffers = &commands};
    CHECK(VK(QueueSubmit)(queue, 1, &info, VK_NULL_HANDLE));
}

int main(int argc, char **argv) {
    if (argc != 2) FAIL("usage: launch CONTENTS_FILE <DESCRIPTION");
    open_device();
    const VkRayTracingPipelineCreateInfoKHR info = read_description();
    const VkPipeline pipeline = create_pipeline(&info);
    print_identifiers(pipeline, &info);
    if (set_count) allocate_sets();

    VkStridedDeviceAddressRegionKHR tables[4], *table = tables;
    uint32_t dwords[64], dword_count = 0, width = 0, height = 0, depth = 0, x = 0, y = 0, z = 0;
    uint32_t batch[256], batch_count = 0;
    char line[256];
    while (fgets(line, sizeof line, stdin)) {
        uint32_t set, binding, element;
        struct resource r = {.sampler = {TYPE(SAMPLER_CREATE_INFO)}};
        VkSamplerCreateInfo *s = &r.sampler;
        if (sscanf(line, "descriptor %u %u %u %u %u %u %u %u %u %u %u %u %u %u %u %u %u %u %u %u %u %f %f %f %f %u", &set,
                   &binding, &element, &r.type, &r.bytes, &r.format, &r.view_type, &r.width, &r.height, &r.depth, &r.layers,
                   &r.levels, &r.samples, &s->magFilter, &s->minFilter, &s->mipmapMode, &s->addressModeU, &s->addressModeV,
                   &s->addressModeW, &s->borderColor, &s->compareOp, &s->mipLodBias, &s->minLod, &s->maxLod,
                   &s->maxAnisotropy, &s->unnormalizedCoordinates) >= 6 && set < set_count)
            write_descriptor(set, binding, element, &r);
        else if (sscanf(line, "null %u %u %u %u", &set, &binding, &element, &r.type) == 4 && set < set_count)
            write_descriptor(set, binding, element, &r);
        else if (dword_count < LENGTH(dwords) && sscanf(line, "dword %u", &dwords[dword_count]) == 1)
            dword_count++;
        else if (batch_count < LENGTH(batch) && sscanf(line, "batch %u", &batch[batch_count]) == 1)
            batch_count++;
        else if (!strcmp(line, "linear\n"))
            wants_linear = 1;
        else if (table < tables + LENGTH(tables) && sscanf(line, "table %" SCNu64 " %" SCNu64 " %" SCNu64,
                                                           &table->deviceAddress, &table->stride, &table->size) == 3)
            table++;
        else if (sscanf(line, "launch %u %u %u %u %u %u", &width, &height, &depth, &x, &y, &z) != 6)
            FAIL("bad or out-of-range item: %s", line);
    }

    const VkPipelineBindPoint point = is_compute() ? VK_PIPELINE_BIND_POINT_COMPUTE : VK_PIPELINE_BIND_POINT_RAY_TRACING_KHR;
    const VkCommandBuffer commands = begin_commands();
    VK(CmdBindPipeline)(commands, point, pipeline);
    if (set_count) VK(CmdBindDescriptorSets)(commands, point, info.layout, 0, set_count, sets, 0, NULL);
    if (dword_count) VK(CmdPushConstants)(commands, info.layout, visibility, 0, 4 * dword_count, dwords);
    // ANV writes its last command again with each submission, so that must lie beyond the other
    // batch. A walker has more than 32 dwords.
    for (uint32_t launch = 0; launch <= (batch_count + 31) / 32; launch++) {
        if (is_compute()) VK(CmdDispatchBase)(commands, x, y, z, width, height, depth);
        else VK(CmdTraceRaysKHR)(commands, &tables[0], &tables[1], &tables[2], &tables[3], width, height, depth);
    }
    CHECK(VK(EndCommandBuffer)(commands));
    submit(commands);
    if (batch_count) {
        _Bool (*replace)(const uint32_t *, size_t) = dlsym(RTLD_DEFAULT, "stand_in_replace_batch");
        if (!replace(batch, batch_count)) FAIL("cannot replace the batch");
        fputs("The batch is replaced.\n", stderr);
        submit(commands);
    }

    void (*capture)(FILE *, FILE *) = dlsym(RTLD_DEFAULT, "stand_in_capture");
    FILE *contents = fopen(argv[1], "wb");
    if (!contents) FAIL("cannot write %s", argv[1]);
    capture(stdout, contents);
    return fclose(contents) != 0;
}
