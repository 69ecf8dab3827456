//! What one launch runs, and with which resources.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Buffer, DescriptorSet, Program, Resource, ShaderTable, TableKind};
use crate::GroupId;
use crate::device::CancelToken;

/// One `vkCmdTraceRaysKHR` or `vkCmdDispatch`, for [`Runtime::launch`](super::Runtime::launch). It
/// can be launched any number of times.
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch<'a> {
    pub(super) program: &'a Program,
    pub(super) group: GroupId,
    pub(super) size: [u32; 3],
    pub(super) first_workgroup: [u32; 3],
    pub(super) indirect_size: Option<&'a Buffer>,
    /// In the order of [`TableKind`].
    pub(super) tables: [Option<&'a ShaderTable>; 4],
    pub(super) push_constants: Vec<u8>,
    pub(super) bindings: BTreeMap<(u32, u32), Vec<Resource>>,
    pub(super) sets: BTreeMap<u32, &'a DescriptorSet>,
    pub(super) cancel: Option<CancelToken>,
    pub(super) checks_images: bool,
    pub(super) names: Vec<(&'a Buffer, &'a str)>,
    pub(super) traced: Option<[u32; 3]>,
    pub(super) profiles: bool,
}

impl<'a> Launch<'a> {
    /// A launch of a raygen group or a compute group. `size` is the width, height and depth: of
    /// rays, or for a compute shader of workgroups.
    pub fn new(program: &'a Program, group: GroupId, size: [u32; 3]) -> Self {
        Self {
            program,
            group,
            size,
            first_workgroup: [0; 3],
            indirect_size: None,
            tables: [None; 4],
            push_constants: Vec::new(),
            bindings: BTreeMap::new(),
            sets: BTreeMap::new(),
            cancel: None,
            checks_images: true,
            names: Vec::new(),
            traced: None,
            profiles: false,
        }
    }

    /// A launch whose size is the three `u32` that start the buffer when the launch starts.
    pub fn indirect(program: &'a Program, group: GroupId, size: &'a Buffer) -> Self {
        Self { indirect_size: Some(size), ..Self::new(program, group, [0; 3]) }
    }

    /// Counts a compute shader's workgroup IDs from this one on, as `vkCmdDispatchBase` does.
    pub fn first_workgroup(self, id: [u32; 3]) -> Self {
        Self { first_workgroup: id, ..self }
    }

    /// Gives the raygen shader its local arguments, in the first record of this table. Without one
    /// they are zero.
    pub fn raygen(self, table: &'a ShaderTable) -> Self {
        self.table(TableKind::RayGen, table)
    }

    /// Sets the miss table.
    pub fn miss(self, table: &'a ShaderTable) -> Self {
        self.table(TableKind::Miss, table)
    }

    /// Sets the hit table.
    pub fn hit(self, table: &'a ShaderTable) -> Self {
        self.table(TableKind::Hit, table)
    }

    /// Sets the callable table.
    pub fn callable(self, table: &'a ShaderTable) -> Self {
        self.table(TableKind::Callable, table)
    }

    fn table(mut self, kind: TableKind, table: &'a ShaderTable) -> Self {
        self.tables[kind as usize] = Some(table);
        self
    }

    /// Sets the push constants, which are the runtime values from dword 0.
    pub fn push_constants(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { push_constants: bytes.into(), ..self }
    }

    /// Binds a resource, in a pipeline without a layout or in a pushed set.
    pub fn bind(self, set: u32, binding: u32, resource: impl Into<Resource>) -> Self {
        self.bind_array(set, binding, [resource])
    }

    /// As [`Self::bind`], for an array. Each launch copies it, so keep a long one in a [set](Self::set).
    pub fn bind_array<R: Into<Resource>>(
        mut self,
        set: u32,
        binding: u32,
        resources: impl IntoIterator<Item = R>,
    ) -> Self {
        self.bindings.insert((set, binding), resources.into_iter().map(R::into).collect());
        self
    }

    /// Binds a whole set, as the set of this number in the pipeline's layout.
    pub fn set(mut self, number: u32, set: &'a DescriptorSet) -> Self {
        self.sets.insert(number, set);
        self
    }

    /// Lets the token stop the launch, which then fails with
    /// [`FaultKind::Cancelled`](crate::device::FaultKind::Cancelled).
    pub fn cancel_with(self, token: &CancelToken) -> Self {
        Self { cancel: Some(token.clone()), ..self }
    }

    /// Gives a buffer or an image the name that a [`Report`](super::Report) calls it by. Without one,
    /// it goes by its binding.
    pub fn name(mut self, memory: &'a impl AsRef<Buffer>, name: &'a str) -> Self {
        self.names.push((memory.as_ref(), name));
        self
    }

    /// Has its [`Report`](super::Report) trace the invocation with this launch ID, or in a compute
    /// shader this global invocation ID. It needs the simulator.
    pub fn trace(self, id: [u32; 3]) -> Self {
        Self { traced: Some(id), ..self }
    }

    /// Whether [`Self::trace`] can take this ID. For an indirect launch, only launching tells.
    pub fn has_invocation(&self, id: [u32; 3]) -> bool {
        self.ids(self.size).iter().zip(id).all(|(range, it)| range.contains(&it))
    }

    /// The IDs along each axis, if it has this size.
    pub(super) fn ids(&self, size: [u32; 3]) -> [Range<u32>; 3] {
        let compiled = self.program.compiled();
        let entry = compiled.groups.get(self.group.index()).and_then(|group| group.entries[0]);
        let workgroup = entry.and_then(|it| compiled.kernel_at(it)?.workgroup);
        std::array::from_fn(|axis| {
            let unit = workgroup.map_or(1, |it| it.size[axis]);
            let [start, length] =
                [self.first_workgroup, size].map(|it| it[axis].saturating_mul(unit));
            start..start.saturating_add(length)
        })
    }

    /// Has its [`Report`](super::Report) count the work of each line. It needs the simulator.
    pub fn profile(self) -> Self {
        Self { profiles: true, ..self }
    }

    /// Accepts images whose dimension or format differs from what shaders declare. The hardware
    /// goes by the image, so this suits shaders whose compiler has guessed a format.
    pub fn without_image_checks(self) -> Self {
        Self { checks_images: false, ..self }
    }
}
