//! Compiled pipelines in a device's instruction heap.

use std::sync::Arc;

use super::Runtime;
use super::error::{Result, invalid};
use super::owned::{DeviceObject, Owned};
use crate::device::{Device, Fault};
use crate::{CompiledPipeline, GroupId, Kernel, Topology};

/// A pipeline whose code is on the device.
#[derive(Debug)]
pub struct Program {
    compiled: Arc<CompiledPipeline>,
    pub(super) code_offset: u32,
    /// The size of its part of the instruction heap.
    room: u64,
    pub(super) code: Owned,
    /// A new one is made whenever identifiers may have changed, which tells the shader tables.
    pub(super) version: Arc<()>,
}

/// What [`Runtime::reload`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reload {
    /// How much code it copied to the device.
    pub uploaded_bytes: usize,
    /// Whether the code outgrew its room and moved, which changes every identifier.
    pub has_moved: bool,
}

impl Program {
    /// What was loaded.
    pub fn compiled(&self) -> &CompiledPipeline {
        &self.compiled
    }

    /// The bytes that start a group's shader records, for a caller that writes its own tables.
    pub fn identifier(&self, group: GroupId) -> Result<[u8; 32]> {
        if group.index() >= self.compiled.groups().len() {
            return Err(invalid(format!("the pipeline has no group {}", group.index())));
        }
        Ok(self.compiled.identifier(group, self.code_offset))
    }

    /// Whether a kernel of another pipeline is here already, at the same place.
    fn has_kernel(&self, other: &CompiledPipeline, kernel: &Kernel) -> bool {
        let kernels = self.compiled.kernels();
        kernels.binary_search_by_key(&kernel.range.start, |it| it.range.start).is_ok_and(|index| {
            self.compiled.kernel_code(&kernels[index]) == other.kernel_code(kernel)
        })
    }
}

impl<D: Device> Runtime<D> {
    /// Copies a pipeline's code to the device.
    pub fn load(&mut self, compiled: impl Into<Arc<CompiledPipeline>>) -> Result<Program> {
        self.load_with_room(compiled, 0)
    }

    /// As [`Self::load`], with `spare_bytes` more of the instruction heap for [`Self::reload`].
    pub fn load_with_room(
        &mut self,
        compiled: impl Into<Arc<CompiledPipeline>>,
        spare_bytes: u64,
    ) -> Result<Program> {
        let compiled = compiled.into();
        let room = self.code_bytes(&compiled)?.saturating_add(spare_bytes);
        self.free_dropped()?;
        let code_offset = self.device.allocate_code(room)?;
        let code = self.free_list.own(DeviceObject::Code(code_offset));
        self.upload_kernels(&compiled, code_offset, |_| true)?;
        Ok(Program { compiled, code_offset, room, code, version: Arc::default() })
    }

    /// Puts another pipeline in a program's place, and copies only the kernels that differ. That
    /// is little if both pipelines come from one [`Linker`](crate::Linker).
    ///
    /// Code that outgrows its room moves to a place with as much again to spare. Either way, a
    /// [`ShaderTable`](super::ShaderTable) of records follows at its next launch.
    pub fn reload(
        &mut self,
        program: &mut Program,
        compiled: impl Into<Arc<CompiledPipeline>>,
    ) -> Result<Reload> {
        self.free_list.check(&program.code, "program")?;
        let compiled = compiled.into();
        let needed = self.code_bytes(&compiled)?;
        if needed > program.room {
            let uploaded_bytes = compiled.kernels().iter().map(|it| it.range.len()).sum();
            *program = self.load_with_room(compiled, needed)?;
            return Ok(Reload { uploaded_bytes, has_moved: true });
        }
        let is_new = |kernel: &Kernel| !program.has_kernel(&compiled, kernel);
        let uploaded_bytes = self.upload_kernels(&compiled, program.code_offset, is_new)?;
        (program.compiled, program.version) = (compiled, Arc::default());
        Ok(Reload { uploaded_bytes, has_moved: false })
    }

    pub(super) fn topology(&self) -> Topology {
        Topology {
            dss_bound: self.device.dss_bound(),
            cores_per_slice: self.device.cores_per_slice(),
        }
    }

    /// The room that a pipeline needs in the instruction heap, unless it cannot run here.
    fn code_bytes(&self, compiled: &CompiledPipeline) -> Result<u64> {
        let (wanted, found) = (compiled.target(), self.target());
        if wanted != found {
            let message =
                format!("the pipeline is compiled for {wanted}, but the device is {found}");
            return Err(Fault::usage(message).into());
        }
        Ok(compiled.memory(self.topology(), &crate::Launch::default())?.code.size)
    }

    /// Returns the size of the kernels that `is_wanted`.
    fn upload_kernels(
        &mut self,
        compiled: &CompiledPipeline,
        code_offset: u32,
        is_wanted: impl Fn(&Kernel) -> bool,
    ) -> Result<usize> {
        let mut bytes = 0;
        for kernel in compiled.kernels().iter().filter(|it| is_wanted(it)) {
            let offset = code_offset + kernel.range.start as u32;
            self.device.load_kernel(&kernel.name, offset, compiled.kernel_code(kernel))?;
            bytes += kernel.range.len();
        }
        Ok(bytes)
    }
}
