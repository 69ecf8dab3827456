//! Shader modules, pipelines and their caches. The driver never sees a compute or ray-tracing shader
//! in a pipeline.

use std::ffi::CStr;
use std::time::Instant;

use ash::vk::{
    PipelineCreateFlags as Flags, PipelineCreationFeedbackFlags as Feedback,
    ShaderStageFlags as Stages,
};
use xelift::{Compiler, Stage};

use super::*;
use crate::objects::find as object;
use crate::pipeline::{Description, GroupShaders, Shader};

/// An empty compute shader. A pipeline of it gives each of the layer's pipelines a handle that the
/// driver and other layers know, to name or to hang private data on.
#[rustfmt::skip]
const PLACEHOLDER: &[u32] = &[
    0x0723_0203, 0x0001_0000, 0, 5, 0,
    0x2_0011, 1,                    // OpCapability Shader
    0x3_000E, 0, 1,                 // OpMemoryModel Logical GLSL450
    0x4_000F, 5, 1, b'm' as u32,    // OpEntryPoint GLCompute %1 "m"
    0x6_0010, 1, 17, 1, 1, 1,       // OpExecutionMode %1 LocalSize 1 1 1
    0x2_0013, 2,                    // %2 = OpTypeVoid
    0x3_0021, 3, 2,                 // %3 = OpTypeFunction %2
    0x5_0036, 2, 1, 0, 3,           // %1 = OpFunction %2 None %3
    0x2_00F8, 4,                    // %4 = OpLabel
    0x1_00FD, 0x1_0038,             // OpReturn, OpFunctionEnd
];

/// What the create infos of both kinds of pipeline have in common.
struct Request<'a> {
    next: *const c_void,
    flags: Flags,
    layout: vk::PipelineLayout,
    stages: &'a [vk::PipelineShaderStageCreateInfo<'a>],
    groups: Vec<GroupShaders>,
    libraries: &'a [vk::Pipeline],
    max_recursion_depth: u32,
}

impl Layer {
    unsafe fn shader(&self, info: &vk::PipelineShaderStageCreateInfo) -> Result<Shader> {
        let code = match chained::<vk::ShaderModuleCreateInfo>(info.p_next) {
            Some(inline) if info.module == vk::ShaderModule::null() => {
                bytes(inline.p_code.cast(), inline.code_size).into()
            }
            _ => object(&self.objects().modules, info.module)?.clone(),
        };
        let stage = match info.stage {
            Stages::COMPUTE => Stage::Compute,
            Stages::RAYGEN_KHR => Stage::RayGen,
            Stages::MISS_KHR => Stage::Miss,
            Stages::CLOSEST_HIT_KHR => Stage::ClosestHit,
            Stages::ANY_HIT_KHR => Stage::AnyHit,
            Stages::INTERSECTION_KHR => Stage::Intersection,
            Stages::CALLABLE_KHR => Stage::Callable,
            other => return Err(Error::unsupported(format_args!("the stage {other:?} here"))),
        };
        let values = info.p_specialization_info.as_ref().copied().unwrap_or_default();
        let constants = array(values.p_map_entries, values.map_entry_count).iter().map(|entry| {
            let value =
                &bytes(values.p_data, values.data_size)[entry.offset as usize..][..entry.size];
            (entry.constant_id, value.to_vec())
        });
        let entry = CStr::from_ptr(info.p_name).to_string_lossy().into_owned();
        Ok(Shader { code, entry, stage, constants: constants.collect() })
    }

    /// The width that Vulkan demands of a compute shader, if it demands one.
    unsafe fn subgroup_size(
        &self,
        info: &vk::PipelineShaderStageCreateInfo,
        shader: &Shader,
    ) -> Option<u32> {
        use vk::PipelineShaderStageCreateFlags as StageFlags;
        let required =
            chained::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>(info.p_next);
        let is_spirv_1_6 = shader.code.get(5).is_some_and(|&minor| minor >= 6);
        let may_vary = is_spirv_1_6 || info.flags.contains(StageFlags::ALLOW_VARYING_SUBGROUP_SIZE);
        let is_fixed = !may_vary && shader.uses_subgroups();
        required.map(|it| it.required_subgroup_size).or(is_fixed.then(|| self.target.lanes()))
    }

    unsafe fn placeholder(&self, allocator: Allocator) -> Result<vk::Pipeline> {
        let module = self
            .next
            .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(PLACEHOLDER), None)?;
        let created =
            self.next.create_pipeline_layout(&Default::default(), None).and_then(|layout| {
                let stage = vk::PipelineShaderStageCreateInfo::default()
                    .stage(Stages::COMPUTE)
                    .module(module)
                    .name(c"m");
                let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
                let created = self.next.create_compute_pipelines(
                    vk::PipelineCache::null(),
                    &[info],
                    allocator,
                );
                self.next.destroy_pipeline_layout(layout, None);
                created.map_err(|(_, code)| code)
            });
        self.next.destroy_shader_module(module, None);
        Ok(created?[0])
    }

    unsafe fn create_pipeline(
        &self,
        request: Request,
        cache: vk::PipelineCache,
        allocator: Allocator,
    ) -> Result<vk::Pipeline> {
        let start = Instant::now();
        let mut shaders =
            request.stages.iter().map(|it| self.shader(it)).collect::<Result<Vec<_>>>()?;
        let mut options = self.options;
        if let [shader @ Shader { stage: Stage::Compute, .. }] = &shaders[..] {
            options.subgroup_size = self.subgroup_size(&request.stages[0], shader);
        }
        let objects = self.objects();
        let libraries = request.libraries.iter().map(|&it| object(&objects.pipelines, it).cloned());
        let libraries = libraries.collect::<Result<Vec<_>>>()?;
        shaders.extend(libraries.iter().flat_map(|it| it.source.shaders.iter().cloned()));
        let description = Description {
            compiler: Compiler::new(self.target).with_options(options),
            shaders,
            groups: request.groups,
            layout: object(&objects.layouts, request.layout)?.for_compiler(),
            flags: request.flags,
            max_recursion_depth: request.max_recursion_depth,
            libraries,
        };
        drop(objects);
        let cache = lock(&self.caches).get(&cache).cloned();
        let (pipeline, is_cached) =
            description.build(cache.as_deref(), |it| Ok(lock(&self.engine).gpu.load(it)?))?;
        let handle = self.placeholder(allocator)?;
        self.objects().pipelines.insert(handle, Arc::new(pipeline));

        if let Some(feedback) = chained::<vk::PipelineCreationFeedbackCreateInfo>(request.next) {
            let hit = if is_cached && cache.is_some() {
                Feedback::APPLICATION_PIPELINE_CACHE_HIT
            } else {
                Feedback::empty()
            };
            let duration = start.elapsed().as_nanos() as u64;
            feedback
                .p_pipeline_creation_feedback
                .write(vk::PipelineCreationFeedback { flags: Feedback::VALID | hit, duration });
            for index in 0..feedback.pipeline_stage_creation_feedback_count as usize {
                feedback.p_pipeline_stage_creation_feedbacks.add(index).write(Default::default());
            }
        }
        Ok(handle)
    }

    /// Goes on after a failure, as Vulkan demands, unless the request says otherwise.
    unsafe fn create_pipelines<'a>(
        &self,
        requests: impl ExactSizeIterator<Item = Request<'a>>,
        cache: vk::PipelineCache,
        allocator: Allocator,
        out: *mut vk::Pipeline,
    ) -> Result<vk::Result> {
        out.write_bytes(0, requests.len());
        let mut outcome = vk::Result::SUCCESS;
        for (index, mut request) in requests.enumerate() {
            if let Some(wider) = chained::<vk::PipelineCreateFlags2CreateInfoKHR>(request.next) {
                request.flags = Flags::from_raw(wider.flags.as_raw() as u32);
            }
            let stops = request.flags.contains(Flags::EARLY_RETURN_ON_FAILURE);
            match guard(|| self.create_pipeline(request, cache, allocator)) {
                Ok(handle) => out.add(index).write(handle),
                Err(error) => {
                    let code = error.report(&format!("pipeline {index}"));
                    outcome = if outcome.as_raw() < 0 { outcome } else { code };
                    if stops {
                        break;
                    }
                }
            }
        }
        Ok(outcome)
    }

    fn cache(&self, cache: vk::PipelineCache) -> Result<Arc<Mutex<Cache>>> {
        object(&lock(&self.caches), cache).cloned()
    }
}

hooks! {
    fn vkCreateShaderModule(
        layer,
        _device: vk::Device,
        info: &vk::ShaderModuleCreateInfo,
        allocator: Allocator,
        out: *mut vk::ShaderModule,
    ) -> vk::Result {
        out.write(layer.next.create_shader_module(info, allocator)?);
        layer.objects().modules.insert(*out, bytes(info.p_code.cast(), info.code_size).into());
        SUCCESS
    }

    fn vkDestroyShaderModule(
        layer,
        _device: vk::Device,
        module: vk::ShaderModule,
        allocator: Allocator,
    ) -> () {
        layer.objects().modules.remove(&module);
        Ok(layer.next.destroy_shader_module(module, allocator))
    }

    fn vkCreateComputePipelines(
        layer,
        _device: vk::Device,
        cache: vk::PipelineCache,
        count: u32,
        infos: *const vk::ComputePipelineCreateInfo,
        allocator: Allocator,
        out: *mut vk::Pipeline,
    ) -> vk::Result {
        let requests = array(infos, count).iter().map(|info| Request {
            next: info.p_next,
            flags: info.flags,
            layout: info.layout,
            stages: std::slice::from_ref(&info.stage),
            groups: vec![GroupShaders::General(0)],
            libraries: &[],
            max_recursion_depth: 1,
        });
        layer.create_pipelines(requests, cache, allocator, out)
    }

    fn vkCreateRayTracingPipelinesKHR(
        layer,
        _device: vk::Device,
        deferred: vk::DeferredOperationKHR,
        cache: vk::PipelineCache,
        count: u32,
        infos: *const vk::RayTracingPipelineCreateInfoKHR,
        allocator: Allocator,
        out: *mut vk::Pipeline,
    ) -> vk::Result {
        let group = |it: &vk::RayTracingShaderGroupCreateInfoKHR| match it.ty {
            vk::RayTracingShaderGroupTypeKHR::GENERAL => GroupShaders::General(it.general_shader),
            _ => GroupShaders::Hit([
                it.closest_hit_shader,
                it.any_hit_shader,
                it.intersection_shader,
            ]),
        };
        let requests = array(infos, count).iter().map(|info| Request {
            next: info.p_next,
            flags: info.flags,
            layout: info.layout,
            stages: array(info.p_stages, info.stage_count),
            groups: array(info.p_groups, info.group_count).iter().map(group).collect(),
            libraries: info
                .p_library_info
                .as_ref()
                .map_or(&[], |it| array(it.p_libraries, it.library_count)),
            max_recursion_depth: info.max_pipeline_ray_recursion_depth.max(1),
        });
        Ok(match layer.create_pipelines(requests, cache, allocator, out)? {
            vk::Result::SUCCESS if deferred != vk::DeferredOperationKHR::null() => {
                vk::Result::OPERATION_NOT_DEFERRED_KHR
            }
            outcome => outcome,
        })
    }

    fn vkDestroyPipeline(
        layer,
        _device: vk::Device,
        pipeline: vk::Pipeline,
        allocator: Allocator,
    ) -> () {
        layer.objects().pipelines.remove(&pipeline);
        Ok(layer.next.destroy_pipeline(pipeline, allocator))
    }

    fn vkGetRayTracingShaderGroupHandlesKHR(
        layer,
        _device: vk::Device,
        pipeline: vk::Pipeline,
        first: u32,
        count: u32,
        size: usize,
        out: *mut u8,
    ) -> vk::Result {
        let pipeline = object(&layer.objects().pipelines, pipeline)?.clone();
        let handles = pipeline.handles.get(first as usize..first as usize + count as usize);
        let handles =
            handles.ok_or_else(|| Error::new("the pipeline has too few groups"))?.as_flattened();
        out.copy_from(handles.as_ptr(), handles.len().min(size));
        SUCCESS
    }

    /// A pipeline sizes its stacks itself, by its recursion depth, so the program has none to provide.
    fn vkGetRayTracingShaderGroupStackSizeKHR(
        _layer,
        _device: vk::Device,
        _pipeline: vk::Pipeline,
        _group: u32,
        _shader: vk::ShaderGroupShaderKHR,
    ) -> u64 {
        Ok(0)
    }

    fn vkCreatePipelineCache(
        layer,
        _device: vk::Device,
        info: &vk::PipelineCacheCreateInfo,
        allocator: Allocator,
        out: *mut vk::PipelineCache,
    ) -> vk::Result {
        let data = bytes(info.p_initial_data, info.initial_data_size);
        let (for_driver, cache) = Cache::split(data).unwrap_or((data, Cache::default()));
        out.write(layer.next.create_pipeline_cache(&info.initial_data(for_driver), allocator)?);
        lock(&layer.caches).insert(*out, Arc::new(Mutex::new(cache)));
        SUCCESS
    }

    fn vkDestroyPipelineCache(
        layer,
        _device: vk::Device,
        cache: vk::PipelineCache,
        allocator: Allocator,
    ) -> () {
        lock(&layer.caches).remove(&cache);
        Ok(layer.next.destroy_pipeline_cache(cache, allocator))
    }

    fn vkMergePipelineCaches(
        layer,
        _device: vk::Device,
        into: vk::PipelineCache,
        count: u32,
        caches: *const vk::PipelineCache,
    ) -> vk::Result {
        layer.next.merge_pipeline_caches(into, array(caches, count))?;
        for &cache in array(caches, count) {
            let entries = lock(&*layer.cache(cache)?).0.clone();
            lock(&*layer.cache(into)?).0.extend(entries);
        }
        SUCCESS
    }

    fn vkGetPipelineCacheData(
        layer,
        device: vk::Device,
        cache: vk::PipelineCache,
        size: &mut usize,
        out: *mut u8,
    ) -> vk::Result {
        let data =
            [layer.next.get_pipeline_cache_data(cache)?, lock(&*layer.cache(cache)?).to_bytes()]
                .concat();
        if !out.is_null() && *size < data.len() {
            // The driver's part alone is good data too.
            _ = (layer.next.fp_v1_0().get_pipeline_cache_data)(device, cache, size, out.cast());
            return Ok(vk::Result::INCOMPLETE);
        }
        *size = data.len();
        if !out.is_null() {
            out.copy_from(data.as_ptr(), data.len());
        }
        SUCCESS
    }
}
