//! The entry points that the layer intercepts.
//!
//! Every function here is unsafe for one reason: it trusts the program to keep Vulkan's rules of valid
//! usage, by which pointers and counts are good, handles are alive, and access to them is
//! synchronised. The same rules make the calls to the driver sound. Their bodies therefore have no
//! `unsafe` blocks, except where something else has to hold too.

#![allow(unsafe_op_in_unsafe_fn)]
#![allow(clippy::unit_arg, reason = "a command without a result ends in `Ok` of the next layer's")]
#![allow(clippy::missing_transmute_annotations, reason = "the types are those of `ash`'s commands")]

/// Defines device commands, and a `find` that gives them by name. Each body gets the [`Layer`] of its
/// first argument, and returns a [`Result`].
macro_rules! hooks {
    ($($(#[$doc:meta])* fn $name:ident($layer:ident, $first:ident: $handle:ty $(, $argument:tt: $ty:ty)* $(,)?) -> $returned:ty $body:block)*) => {
        pub(super) fn find(name: &str) -> Option<super::Pointer> {
            match name {
                $(stringify!($name) => Some($name as super::Pointer),)*
                _ => None,
            }
        }

        $(
            $(#[$doc])*
            #[allow(non_snake_case)]
            unsafe extern "system" fn $name($first: $handle $(, $argument: $ty)*) -> $returned {
                super::enter(stringify!($name), $first, |$layer| $body)
            }
        )*
    };
}

mod addresses;
mod bindings;
mod capabilities;
mod descriptors;
mod families;
mod forward;
mod launches;
mod loader;
mod pipelines;
mod queue;
mod recording;
mod resources;
mod swapchains;

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use ash::{khr, vk};
use xelift::{CompileOptions, Target};

use crate::cache::Cache;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::lock;
use crate::objects::Objects;

/// A command of any signature.
type Pointer = *const c_void;
type Allocator<'a> = Option<&'a vk::AllocationCallbacks<'a>>;

/// The layer's part of a `VkDevice`. Its locks are taken in the order of its fields.
struct Layer {
    /// The next layer, or the driver.
    next: ash::Device,
    next_structures: khr::acceleration_structure::DeviceFn,
    next_push: khr::push_descriptor::DeviceFn,
    next_maintenance: khr::maintenance5::DeviceFn,
    next_swapchain: khr::swapchain::DeviceFn,
    next_address: vk::PFN_vkGetDeviceProcAddr,
    /// By name, as they have been asked for.
    next_commands: Mutex<HashMap<&'static str, usize>>,
    target: Target,
    options: CompileOptions,
    queues: families::Queues,
    is_lost: AtomicBool,
    /// The family of each pool.
    pools: Mutex<HashMap<vk::CommandPool, u32>>,
    recordings: Mutex<HashMap<vk::CommandBuffer, recording::Recording>>,
    queue: Mutex<queue::Queue>,
    /// Notified when batches have left the queue's backlog.
    queue_has_moved: Condvar,
    /// Those whose images a launch can use.
    swapchains: Mutex<HashMap<vk::SwapchainKHR, swapchains::Swapchain>>,
    engine: Mutex<Engine>,
    objects: Mutex<Objects>,
    caches: Mutex<HashMap<vk::PipelineCache, Arc<Mutex<Cache>>>>,
}

/// By [`dispatch_key`].
static DEVICES: Mutex<BTreeMap<usize, Arc<Layer>>> = Mutex::new(BTreeMap::new());

impl Layer {
    fn objects(&self) -> MutexGuard<'_, Objects> {
        lock(&self.objects)
    }

    fn lose(&self) {
        self.is_lost.store(true, Ordering::Relaxed);
    }

    fn status(&self) -> Result<vk::Result> {
        match self.is_lost.load(Ordering::Relaxed) {
            true => Err(vk::Result::ERROR_DEVICE_LOST.into()),
            false => SUCCESS,
        }
    }

    /// The next layer's version of a command, whose type must be `F`.
    unsafe fn command<F>(&self, name: &'static str) -> F {
        let look_up = || {
            loader::device_command(self.next_address, self.next.handle(), name).expose_provenance()
        };
        let address = *lock(&self.next_commands).entry(name).or_insert_with(look_up);
        assert!(address != 0, "the driver has no {name}");
        std::mem::transmute_copy(&address)
    }
}

const SUCCESS: Result<vk::Result> = Ok(vk::Result::SUCCESS);

/// The loader's table, which a dispatchable object starts with. A device shares it with its queues and
/// command buffers, and an instance with its physical devices.
unsafe fn dispatch_key(handle: impl vk::Handle) -> usize {
    match handle.as_raw() {
        0 => 0,
        address => *(address as *const usize),
    }
}

/// Readies a queue or a command buffer that the layer has got from the driver for its own use.
unsafe fn adopt<H: vk::Handle + Copy>(device: &ash::Device, handle: H) -> H {
    // SAFETY: The loader's interface has a layer give the dispatchable objects that it makes the
    // table of their device, in their first word.
    unsafe { *(handle.as_raw() as *mut usize) = dispatch_key(device.handle()) };
    handle
}

/// What a command returns.
trait Returned {
    fn failure(code: vk::Result) -> Self;
    /// A failure that a command cannot return loses the device.
    const IS_SILENT: bool = true;
}

impl Returned for vk::Result {
    const IS_SILENT: bool = false;
    fn failure(code: vk::Result) -> Self {
        code
    }
}

impl Returned for () {
    fn failure(_: vk::Result) {}
}

impl Returned for vk::Bool32 {
    fn failure(_: vk::Result) -> Self {
        vk::FALSE
    }
}

impl Returned for u64 {
    fn failure(_: vk::Result) -> Self {
        0
    }
}

/// Turns a panic into an error.
fn guard<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let panicked = |_| Err(Error::new("the layer has panicked, which is a bug in xelift"));
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked)
}

unsafe fn enter<R: Returned>(
    command: &str,
    handle: impl vk::Handle,
    body: impl FnOnce(&Layer) -> Result<R>,
) -> R {
    let Some(layer) = lock(&DEVICES).get(&dispatch_key(handle)).cloned() else {
        return R::failure(vk::Result::ERROR_DEVICE_LOST);
    };
    guard(|| body(&layer)).unwrap_or_else(|error| {
        if R::IS_SILENT {
            layer.lose();
        }
        R::failure(error.report(command))
    })
}

/// An array, which may be null if it is optional or empty.
unsafe fn array<'a, T>(first: *const T, count: u32) -> &'a [T] {
    if first.is_null() || count == 0 {
        &[]
    } else {
        std::slice::from_raw_parts(first, count as usize)
    }
}

unsafe fn bytes<'a>(first: *const c_void, size: usize) -> &'a [u8] {
    if size == 0 { &[] } else { std::slice::from_raw_parts(first.cast(), size) }
}

/// The structures of a `pNext` chain.
unsafe fn chain(first: *const c_void) -> impl Iterator<Item = *mut vk::BaseOutStructure<'static>> {
    let present = |it: *mut vk::BaseOutStructure<'static>| (!it.is_null()).then_some(it);
    std::iter::successors(present(first.cast_mut().cast()), move |&it| present((*it).p_next))
}

unsafe fn chained_pointer<T: vk::TaggedStructure>(first: *const c_void) -> Option<*mut T> {
    chain(first).find(|&it| (*it).s_type == T::STRUCTURE_TYPE).map(|it| it.cast())
}

unsafe fn chained<'a, T: vk::TaggedStructure>(first: *const c_void) -> Option<&'a T> {
    chained_pointer(first).map(|it| &*it)
}

/// Returns a list by Vulkan's convention: its length if there is no room, and otherwise what fits.
unsafe fn enumerate<T: Copy>(items: &[T], count: &mut u32, out: *mut T) -> vk::Result {
    if out.is_null() {
        *count = items.len() as u32;
        return vk::Result::SUCCESS;
    }
    *count = (*count).min(items.len() as u32);
    out.copy_from(items.as_ptr(), *count as usize);
    if *count as usize == items.len() { vk::Result::SUCCESS } else { vk::Result::INCOMPLETE }
}
