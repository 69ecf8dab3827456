//! What the physical device reports: what both Lavapipe and xelift have, and the target's limits.

use std::ffi::{CStr, CString, c_char};

use ash::vk::{self, ShaderStageFlags as Stages};
use xelift::{Pipeline, Target, Workgroup};

use super::loader::{Instance, instance_of};
use super::*;

/// The device extensions that the layer lets through. Any other might bring commands that it does not
/// know to forward, or a way of binding or sampling that it would ignore.
const EXTENSIONS: &str = include_str!("extensions.txt");

pub(super) const RAY_STAGES: Stages = Stages::from_raw(0x3F00);

fn is_offered(extension: &CStr) -> bool {
    EXTENSIONS.lines().any(|it| it.as_bytes() == extension.to_bytes())
}

pub(super) fn find(name: &str) -> Option<Pointer> {
    Some(match name {
        "vkEnumerateDeviceExtensionProperties" => extensions as Pointer,
        "vkGetPhysicalDeviceFeatures" => features as Pointer,
        "vkGetPhysicalDeviceFeatures2" => features2 as Pointer,
        "vkGetPhysicalDeviceProperties" => properties as Pointer,
        "vkGetPhysicalDeviceProperties2" => properties2 as Pointer,
        _ => return None,
    })
}

pub(super) unsafe fn query<R: Returned>(
    physical: vk::PhysicalDevice,
    body: impl FnOnce(&Instance) -> Result<R>,
) -> R {
    guard(|| body(&*instance_of(physical)?)).unwrap_or_else(|it| R::failure(it.report("a query")))
}

unsafe extern "system" fn extensions(
    physical: vk::PhysicalDevice,
    layer: *const c_char,
    count: &mut u32,
    out: *mut vk::ExtensionProperties,
) -> vk::Result {
    query(physical, |instance| {
        if !layer.is_null() {
            return Ok((instance.next.fp_v1_0().enumerate_device_extension_properties)(
                physical, layer, count, out,
            ));
        }
        let mut all = instance.next.enumerate_device_extension_properties(physical)?;
        all.retain(|it| it.extension_name_as_c_str().is_ok_and(is_offered));
        Ok(enumerate(&all, count, out))
    })
}

unsafe extern "system" fn features(
    physical: vk::PhysicalDevice,
    out: *mut vk::PhysicalDeviceFeatures,
) {
    let mut all = vk::PhysicalDeviceFeatures2::default();
    features2(physical, &mut all);
    out.write(all.features);
}

unsafe extern "system" fn features2(
    physical: vk::PhysicalDevice,
    out: *mut vk::PhysicalDeviceFeatures2,
) {
    query(physical, |instance| {
        instance.next.get_physical_device_features2(physical, &mut *out);
        for (_, feature) in
            lacking(instance.settings.target, Some(&raw mut (*out).features), (*out).p_next)
        {
            *feature = vk::FALSE;
        }
        Ok(())
    })
}

/// The features in these structures that Lavapipe may have, but that xelift or the layer lacks.
unsafe fn lacking(
    target: Target,
    core: Option<*mut vk::PhysicalDeviceFeatures>,
    next: *const c_void,
) -> Vec<(&'static str, *mut vk::Bool32)> {
    let mut found = Vec::new();
    macro_rules! lacks {
        ($structure:ident: $($feature:ident)*) => { lacks!(chained_pointer::<vk::$structure>(next) => $($feature)*) };
        ($pointer:expr => $($feature:ident)*) => {
            if let Some(it) = $pointer {
                found.extend([$((stringify!($feature), &raw mut (*it).$feature)),*]);
            }
        };
    }
    lacks!(core => shader_storage_image_multisample pipeline_statistics_query shader_resource_residency
        sparse_residency_buffer sparse_residency_image2_d sparse_residency_image3_d sparse_residency_aliased);
    if !target.description().has_64_bit_types {
        lacks!(core => shader_float64);
    }
    lacks!(PhysicalDeviceVulkan11Features: sampler_ycbcr_conversion);
    lacks!(PhysicalDeviceSamplerYcbcrConversionFeatures: sampler_ycbcr_conversion);
    lacks!(PhysicalDeviceVulkan12Features: shader_shared_int64_atomics sampler_filter_minmax);
    lacks!(PhysicalDeviceShaderAtomicInt64Features: shader_shared_int64_atomics);
    lacks!(PhysicalDeviceShaderAtomicFloatFeaturesEXT: sparse_image_float32_atomics sparse_image_float32_atomic_add);
    lacks!(PhysicalDeviceShaderAtomicFloat2FeaturesEXT: shader_image_float32_atomic_min_max);
    lacks!(PhysicalDeviceShaderImageAtomicInt64FeaturesEXT: sparse_image_int64_atomics);
    // Some programs go by these without looking for their extensions.
    lacks!(PhysicalDeviceShaderObjectFeaturesEXT: shader_object);
    lacks!(PhysicalDeviceDescriptorBufferFeaturesEXT: descriptor_buffer);
    lacks!(PhysicalDeviceCooperativeMatrixFeaturesKHR: cooperative_matrix);
    found
}

pub(super) unsafe fn core_features<'a>(
    info: &vk::DeviceCreateInfo,
) -> Option<&'a vk::PhysicalDeviceFeatures> {
    let chained = chained::<vk::PhysicalDeviceFeatures2>(info.p_next);
    chained.map(|it| &it.features).or(info.p_enabled_features.as_ref())
}

/// Refuses a device on another driver, or with anything that the layer has not offered.
pub(super) unsafe fn check_request(
    instance: &Instance,
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
) -> Result<()> {
    let mut driver = vk::PhysicalDeviceDriverProperties::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut driver);
    instance.next.get_physical_device_properties2(physical, &mut properties);
    if driver.driver_id != vk::DriverId::MESA_LLVMPIPE {
        return Err(Error::unsupported("any driver but Lavapipe")
            .with_code(vk::Result::ERROR_INITIALIZATION_FAILED));
    }
    let names = array(info.pp_enabled_extension_names, info.enabled_extension_count);
    if let Some(name) = names.iter().map(|&it| CStr::from_ptr(it)).find(|it| !is_offered(it)) {
        return Err(Error::unsupported(name.to_string_lossy())
            .with_code(vk::Result::ERROR_EXTENSION_NOT_PRESENT));
    }
    let core = core_features(info).map(|it| std::ptr::from_ref(it).cast_mut());
    match lacking(instance.settings.target, core, info.p_next).into_iter().find(|it| *it.1 != 0) {
        Some((name, _)) => Err(Error::unsupported(format_args!("the feature {name}"))
            .with_code(vk::Result::ERROR_FEATURE_NOT_PRESENT)),
        None => Ok(()),
    }
}

unsafe extern "system" fn properties(
    physical: vk::PhysicalDevice,
    out: *mut vk::PhysicalDeviceProperties,
) {
    let mut all = vk::PhysicalDeviceProperties2::default();
    properties2(physical, &mut all);
    out.write(all.properties);
}

unsafe extern "system" fn properties2(
    physical: vk::PhysicalDevice,
    out: &mut vk::PhysicalDeviceProperties2,
) {
    query(physical, |instance| {
        instance.next.get_physical_device_properties2(physical, out);
        let (target, device) = (instance.settings.target, instance.settings.device);
        let (lanes, hardware) = (target.lanes(), target.description());
        let core = &mut out.properties;
        let name = CString::new(format!("xelift {target} ({device}) above Lavapipe"))
            .map_err(Error::new)?;
        *core = core.device_name(&name).map_err(Error::new)?;
        core.api_version = core.api_version.min(vk::HEADER_VERSION_COMPLETE);
        core.limits.max_compute_shared_memory_size = hardware.slm_bytes;
        core.limits.max_compute_work_group_invocations = Workgroup::MAX_INVOCATIONS;
        core.limits.max_compute_work_group_size = [Workgroup::MAX_INVOCATIONS; 3];

        macro_rules! set {
            ($($structure:ident)|+: $fields:tt) => { $(set!(@one $structure $fields);)+ };
            (@one $structure:ident { $($field:ident: $value:expr),* $(,)? }) => {
                if let Some(it) = chained_pointer::<vk::$structure>(out.p_next) {
                    $((*it).$field = $value;)*
                }
            };
        }
        // Graphics stages have Lavapipe's subgroups, whose size is another.
        let stages = Stages::COMPUTE | RAY_STAGES;
        set!(PhysicalDeviceSubgroupProperties: { subgroup_size: lanes, supported_stages: stages });
        set!(PhysicalDeviceVulkan11Properties: { subgroup_size: lanes, subgroup_supported_stages: stages });
        set!(PhysicalDeviceSubgroupSizeControlProperties | PhysicalDeviceVulkan13Properties: {
            min_subgroup_size: lanes,
            max_subgroup_size: 2 * lanes,
            max_compute_workgroup_subgroups: hardware.workgroup_threads,
            required_subgroup_size_stages: Stages::COMPUTE,
        });
        set!(PhysicalDeviceRayTracingPipelinePropertiesKHR: {
            shader_group_handle_size: size_of::<crate::pipeline::Handle>() as u32,
            max_ray_recursion_depth: Pipeline::MAX_DEPTH,
            max_shader_group_stride: hardware.ray_format.stride_bound() - 32,
            shader_group_base_alignment: 32,
            shader_group_handle_alignment: 16,
            max_ray_hit_attribute_size: 32,
        });
        Ok(())
    })
}
