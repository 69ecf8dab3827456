//! The loader's interface to a layer: chains of instances and devices, and commands by name.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::transmute;
use std::ptr;
use std::sync::{Arc, Mutex};

use ash::{khr, vk};
use xelift::CompileOptions;

use super::*;
use crate::engine::Runtime;
use crate::settings::Settings;

/// The layer's part of a `VkInstance`.
pub(super) struct Instance {
    pub next: ash::Instance,
    next_address: vk::PFN_vkGetInstanceProcAddr,
    pub settings: Settings,
}

impl Instance {
    /// The next layer's version of a command, whose type must be `F`.
    pub(super) unsafe fn command<F>(&self, name: &CStr) -> F {
        let found = (self.next_address)(self.next.handle(), name.as_ptr());
        std::mem::transmute_copy(&found.expect("it is hooked only if the driver has it"))
    }
}

static INSTANCES: Mutex<BTreeMap<usize, Arc<Instance>>> = Mutex::new(BTreeMap::new());

pub(super) unsafe fn instance_of(handle: impl vk::Handle) -> Result<Arc<Instance>> {
    let found = lock(&INSTANCES).get(&dispatch_key(handle)).cloned();
    found.ok_or_else(|| Error::new("the instance was not made through the layer"))
}

/// `VkNegotiateLayerInterface`.
#[repr(C)]
struct Negotiation {
    _header: vk::BaseInStructure<'static>,
    version: u32,
    instance_address: Pointer,
    device_address: Pointer,
    physical_device_address: Pointer,
}

/// `VkLayerInstanceCreateInfo` or `VkLayerDeviceCreateInfo`, if `function` is `VK_LAYER_LINK_INFO`.
#[repr(C)]
struct LinkInfo {
    _header: vk::BaseInStructure<'static>,
    function: u32,
    link: *const Link,
}

/// `VkLayerDeviceLink`. A `VkLayerInstanceLink` has the same first two fields.
#[repr(C)]
struct Link {
    next: *const Self,
    instance_address: vk::PFN_vkGetInstanceProcAddr,
    device_address: vk::PFN_vkGetDeviceProcAddr,
}

#[unsafe(no_mangle)]
unsafe extern "system" fn vkNegotiateLoaderLayerInterfaceVersion(
    it: &mut Negotiation,
) -> vk::Result {
    if it.version < 2 {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    }
    (it.version, it.physical_device_address) = (2, ptr::null());
    (it.instance_address, it.device_address) =
        (instance_address as Pointer, device_address as Pointer);
    vk::Result::SUCCESS
}

/// Takes this layer's link off the loader's list, as each layer does before it calls the next.
unsafe fn take_link(first: *const c_void, ty: vk::StructureType) -> Result<*const Link> {
    let mut infos = chain(first).filter(|&it| (*it).s_type == ty).map(|it| it.cast::<LinkInfo>());
    let info =
        infos.find(|&it| (*it).function == 0).ok_or(vk::Result::ERROR_INITIALIZATION_FAILED)?;
    Ok(std::mem::replace(&mut (*info).link, (*(*info).link).next))
}

/// The name that a command has, or would have, once its extension is part of the core.
fn core_name(name: &str) -> &str {
    name.strip_suffix("KHR").or(name.strip_suffix("EXT")).unwrap_or(name)
}

/// A device command under whichever of its names the device has.
pub(super) unsafe fn device_command(
    address: vk::PFN_vkGetDeviceProcAddr,
    device: vk::Device,
    name: &str,
) -> Pointer {
    let names = ["KHR", "EXT", ""].map(|suffix| CString::new([core_name(name), suffix].concat()));
    let found = names.iter().flatten().find_map(|name| address(device, name.as_ptr()));
    found.map_or(ptr::null(), |it| it as Pointer)
}

unsafe extern "system" fn instance_address(instance: vk::Instance, name: *const c_char) -> Pointer {
    let text = CStr::from_ptr(name).to_string_lossy();
    match &*text {
        "vkGetInstanceProcAddr" => return instance_address as Pointer,
        "vkCreateInstance" => return create_instance as Pointer,
        "vkDestroyInstance" => return destroy_instance as Pointer,
        "vkCreateDevice" => return create_device as Pointer,
        _ => {}
    }
    let next = instance_of(instance).ok().and_then(|it| (it.next_address)(instance, name));
    let query =
        [capabilities::find, families::find_query].iter().find_map(|it| it(core_name(&text)));
    let own = query.or_else(|| device_hook(&text));
    next.map_or(ptr::null(), |next| own.unwrap_or(next as Pointer))
}

unsafe extern "system" fn device_address(device: vk::Device, name: *const c_char) -> Pointer {
    let layer = lock(&DEVICES).get(&dispatch_key(device)).cloned();
    let next = layer.and_then(|it| (it.next_address)(device, name));
    let own = device_hook(&CStr::from_ptr(name).to_string_lossy());
    next.map_or(ptr::null(), |next| own.unwrap_or(next as Pointer))
}

fn device_hook(name: &str) -> Option<Pointer> {
    let modules = [
        addresses::find,
        bindings::find,
        descriptors::find,
        families::find,
        forward::find,
        forward::find_state,
        launches::find,
        pipelines::find,
        queue::find,
        recording::find,
        resources::find,
        swapchains::find,
    ];
    match name {
        "vkGetDeviceProcAddr" => Some(device_address as Pointer),
        "vkDestroyDevice" => Some(destroy_device as Pointer),
        _ => modules.iter().find_map(|find| find(name).or_else(|| find(core_name(name)))),
    }
}

unsafe extern "system" fn create_instance(
    info: &vk::InstanceCreateInfo,
    allocator: Allocator,
    out: *mut vk::Instance,
) -> vk::Result {
    let created = guard(|| {
        let settings = Settings::from_environment();
        let settings =
            settings.map_err(|it| it.with_code(vk::Result::ERROR_INITIALIZATION_FAILED))?;
        let next_address =
            (*take_link(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO)?)
                .instance_address;
        // The layer's own calls need Vulkan 1.3, and those of 1.4 would pass it by.
        let application = info.p_application_info.as_ref().copied().unwrap_or_default();
        let application = application.api_version(vk::API_VERSION_1_3);
        let create: Option<vk::PFN_vkCreateInstance> =
            transmute(next_address(vk::Instance::null(), c"vkCreateInstance".as_ptr()));
        let create = create.ok_or(vk::Result::ERROR_INITIALIZATION_FAILED)?;
        create(&info.application_info(&application), transmute(allocator), out).result()?;
        let next =
            ash::Instance::load_with(|name| transmute(next_address(*out, name.as_ptr())), *out);
        lock(&INSTANCES)
            .insert(dispatch_key(*out), Arc::new(Instance { next, next_address, settings }));
        SUCCESS
    });
    created.unwrap_or_else(|error| error.report("vkCreateInstance"))
}

unsafe extern "system" fn destroy_instance(instance: vk::Instance, allocator: Allocator) {
    let removed = lock(&INSTANCES).remove(&dispatch_key(instance));
    removed.inspect(|it| it.next.destroy_instance(allocator));
}

unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: Allocator,
    out: *mut vk::Device,
) -> vk::Result {
    let created = guard(|| {
        let instance = instance_of(physical)?;
        capabilities::check_request(&instance, physical, info)?;
        let gpu = Runtime::new(instance.settings.open()?.device);
        let link = &*take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO)?;
        let create: Option<vk::PFN_vkCreateDevice> =
            transmute((link.instance_address)(instance.next.handle(), c"vkCreateDevice".as_ptr()));
        let create = create.ok_or(vk::Result::ERROR_INITIALIZATION_FAILED)?;
        // This extension lets the layer ask for the layout of an image of any tiling.
        let mut extensions =
            array(info.pp_enabled_extension_names, info.enabled_extension_count).to_vec();
        extensions.retain(|&it| CStr::from_ptr(it) != khr::maintenance5::NAME);
        extensions.push(khr::maintenance5::NAME.as_ptr());
        let queues = families::Queues::request();
        let request = info.enabled_extension_names(&extensions).queue_create_infos(&queues);
        create(physical, &request, transmute(allocator), out).result()?;

        let (device, next_address) = (*out, link.device_address);
        let load = |name: &CStr| device_command(next_address, device, &name.to_string_lossy());
        let engine = Engine::new(gpu, &instance.settings);
        let next = ash::Device::load_with(load, device);
        let layer = Layer {
            queues: families::Queues::new(&next),
            next,
            next_structures: khr::acceleration_structure::DeviceFn::load(load),
            next_push: khr::push_descriptor::DeviceFn::load(load),
            next_maintenance: khr::maintenance5::DeviceFn::load(load),
            next_swapchain: khr::swapchain::DeviceFn::load(load),
            next_address,
            next_commands: Mutex::default(),
            target: instance.settings.target,
            options: compile_options(&instance.settings, info),
            is_lost: false.into(),
            pools: Mutex::default(),
            recordings: Mutex::default(),
            queue: Mutex::default(),
            queue_has_moved: Condvar::new(),
            swapchains: Mutex::default(),
            engine: Mutex::new(engine),
            objects: Mutex::default(),
            caches: Mutex::default(),
        };
        lock(&DEVICES).insert(dispatch_key(device), Arc::new(layer));
        SUCCESS
    });
    created.unwrap_or_else(|error| error.report("vkCreateDevice"))
}

unsafe fn compile_options(settings: &Settings, info: &vk::DeviceCreateInfo) -> CompileOptions {
    let robustness = chained::<vk::PhysicalDeviceRobustness2FeaturesEXT>(info.p_next);
    let mut options = CompileOptions::default();
    options.verify = settings.verifies;
    (options.debug_printf, options.payloads_in_memory) = (true, settings.trace.is_some());
    options.robust_buffer_access =
        capabilities::core_features(info).is_some_and(|it| it.robust_buffer_access != 0);
    options.null_descriptors = robustness.is_some_and(|it| it.null_descriptor != 0);
    options
}

unsafe extern "system" fn destroy_device(device: vk::Device, allocator: Allocator) {
    let key = dispatch_key(device);
    let destroyed = guard(|| {
        let removed = lock(&DEVICES).remove(&key);
        if let Some(layer) = removed {
            layer.next.destroy_fence(lock(&layer.queue).fence, None);
            layer.next.destroy_device(allocator);
        }
        Ok(())
    });
    _ = destroyed.map_err(|error| error.report("vkDestroyDevice"));
}
