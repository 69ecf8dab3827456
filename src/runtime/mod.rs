//! A small runtime on any [`Device`]: buffers, images, samplers, acceleration structures, shader
//! tables, launches and read-back. `docs/embedding.md` is a guide to it.
//!
//! ```
//! use xelift::runtime::{Launch, Runtime};
//! use xelift::sim::{Options, Simulator};
//! use xelift::{Compiler, Module, Pipeline, Target};
//!
//! let shader = "function %seven() {
//!         ; stage: compute
//!         ; workgroup_size: 1
//!         fn0 = %xe_descriptor_address(i32, i32, i32) -> i64
//!     block0:
//!         v0 = iconst.i32 0
//!         v1 = call fn0(v0, v0, v0)
//!         v2 = iconst.i32 7
//!         store v2, v1
//!         return
//!     }";
//! let pipeline = Pipeline::from_modules([Module::parse(shader)?]);
//! let (group, _) = pipeline.groups().next().unwrap();
//!
//! let mut gpu = Runtime::new(Simulator::new(Target::Xe2, Options::default()));
//! let program = gpu.load(Compiler::new(gpu.target()).compile(&pipeline)?)?;
//! let buffer = gpu.create_buffer(4)?;
//! gpu.launch(&Launch::new(&program, group, [1, 1, 1]).bind(0, 0, &buffer))?;
//! assert_eq!(gpu.read(&buffer)?, [7, 0, 0, 0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffer;
#[cfg(feature = "sim-drm")]
mod choice;
mod error;
mod image;
mod image_shape;
mod launch;
#[cfg(all(feature = "sim", any(test, feature = "cli", feature = "fuzzing")))]
mod lone_shader;
mod owned;
mod program;
mod report;
mod resource;
mod set;
mod structure;
mod submit;
mod table;
mod watch;

pub use buffer::Buffer;
#[cfg(feature = "sim-drm")]
pub use choice::{DeviceChoice, OpenDevice};
pub use error::{Error, Result};
pub use image::{Image, ImageDescription, Sampler};
pub use launch::Launch;
#[cfg(all(feature = "sim", any(test, feature = "cli", feature = "fuzzing")))]
pub(crate) use lone_shader::launch_raygen;
pub use program::{Program, Reload};
pub use report::{Failure, Report};
pub use resource::Resource;
pub use set::DescriptorSet;
pub use structure::AccelerationStructure;
pub use table::{Record, ShaderTable, TableKind};

use self::image::NullImage;
use self::owned::FreeList;
use self::submit::LaunchMemory;
use crate::Target;
use crate::device::Device;

/// A device, and what has been made on it.
///
/// Resources are handles that any thread can hold. Dropping the last clone of one frees it, at the
/// runtime's next call that allocates or launches, or when the runtime is dropped. A set, a top-level
/// structure and a view keep alive what they refer to. An address that is merely stored somewhere,
/// such as in push constants, does not.
///
/// Each call has taken effect when it returns. `D` can be a `Box<dyn Device>`, or a `&mut` to a
/// device that outlives the runtime.
#[derive(Debug)]
pub struct Runtime<D: Device> {
    device: D,
    free_list: FreeList,
    /// It is kept from one launch to the next.
    launch_memory: LaunchMemory,
    /// It is made when it is first bound.
    null_image: Option<NullImage>,
}

impl<D: Device> Runtime<D> {
    /// A runtime on this device.
    pub fn new(device: D) -> Self {
        Self {
            device,
            free_list: FreeList::default(),
            launch_memory: LaunchMemory::default(),
            null_image: None,
        }
    }

    /// The generation to compile for.
    pub fn target(&self) -> Target {
        self.device.target()
    }

    /// The device.
    pub fn device(&self) -> &D {
        &self.device
    }

    /// The device, for a caller that manages some memory itself.
    pub fn device_mut(&mut self) -> &mut D {
        &mut self.device
    }

    /// Frees at once what has been dropped, and the stacks and globals of earlier launches.
    pub fn trim(&mut self) -> Result<()> {
        self.launch_memory = LaunchMemory::default();
        self.free_dropped()
    }

    fn free_dropped(&mut self) -> Result<()> {
        Ok(self.free_list.free_all(&mut self.device)?)
    }
}

impl<D: Device> Drop for Runtime<D> {
    fn drop(&mut self) {
        self.null_image = None;
        // Freeing fails only on a device that is lost, and its memory with it.
        _ = self.trim();
    }
}
