// Creates the pipeline that standard input describes RUNS times, and prints a JSON line for each step.
#include "pipeline.h"

#include <time.h>

static double milliseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void print_stack_sizes(VkPipeline pipeline, const VkRayTracingPipelineCreateInfoKHR *info) {
    for (uint32_t g = 0; g < info->groupCount; g++) {
        const VkRayTracingShaderGroupCreateInfoKHR *group = &info->pGroups[g];
        const uint32_t stages[] = {group->generalShader, group->closestHitShader, group->anyHitShader,
                                   group->intersectionShader};
        for (uint32_t role = 0; role < LENGTH(stages); role++)
            if (stages[role] != VK_SHADER_UNUSED_KHR)
                printf("{\"step\": \"stack\", \"stage\": %u, \"bytes\": %" PRIu64 "}\n", stages[role],
                       VK(GetRayTracingShaderGroupStackSizeKHR)(device, pipeline, g, role));
    }
}

static void print_executables(VkPipeline pipeline) {
    VkPipelineInfoKHR info = {TYPE(PIPELINE_INFO_KHR), .pipeline = pipeline};
    uint32_t executables;
    CHECK(VK(GetPipelineExecutablePropertiesKHR)(device, &info, &executables, NULL));
    for (uint32_t e = 0; e < executables; e++) {
        VkPipelineExecutableInfoKHR which = {TYPE(PIPELINE_EXECUTABLE_INFO_KHR), .pipeline = pipeline, .executableIndex = e};
        VkPipelineExecutableStatisticKHR all[64];
        uint32_t count = LENGTH(all);
        for (uint32_t i = 0; i < count; i++)
            all[i] = (VkPipelineExecutableStatisticKHR){TYPE(PIPELINE_EXECUTABLE_STATISTIC_KHR)};
        CHECK(VK(GetPipelineExecutableStatisticsKHR)(device, &which, &count, all));
        printf("{\"step\": \"executable\"");
        for (uint32_t i = 0; i < count; i++)
            if (all[i].format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR)
                printf(", \"%s\": %" PRIu64, all[i].name, all[i].value.u64);
        puts("}");
    }
}

int main(int argc, char **argv) {
    if (argc != 2) FAIL("usage: create-pipeline RUNS <DESCRIPTION");
    open_device();
    VkRayTracingPipelineCreateInfoKHR info = read_description();

    for (int run = 0; run < atoi(argv[1]); run++) {
        fputs("create-pipeline: run\n", stderr);  // Splits the driver's log by run.
        double cpu = milliseconds(CLOCK_PROCESS_CPUTIME_ID), wall = milliseconds(CLOCK_MONOTONIC);
        const VkPipeline pipeline = create_pipeline(&info);
        wall = milliseconds(CLOCK_MONOTONIC) - wall, cpu = milliseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
        printf("{\"step\": \"run\", \"wall\": %.4f, \"cpu\": %.4f}\n", wall, cpu);
        if (run == 0) print_stack_sizes(pipeline, &info);
        if (run == 0 && (info.flags & VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR)) print_executables(pipeline);
        VK(DestroyPipeline)(device, pipeline, NULL);
    }
}
