//! The output of the compiler.

use std::iter::Sum;
use std::ops::Range;
use std::sync::Arc;

use super::image::Image;
use crate::abi::layout::globals;
use crate::abi::{CodeOffset, Interface, ThreadStart, identifier};
use crate::debug::SourceMap;
use crate::isa::{RegisterFile, disassemble};
use crate::{
    BindingLayout, BindingUse, Dispatch, Error, ErrorKind, GroupId, Launch, MemoryRequirements,
    PipelineLayout, Placement, Result, RuntimeRegion, ShaderId, Stage, Target, Topology,
    WorkgroupLayout,
};

/// Static figures about machine code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Every instruction, `sync` and `nop` included.
    pub instructions: u32,
    /// Of those, the messages.
    pub sends: u32,
    /// Of those, the LSC fences.
    pub fences: u32,
    /// The stores that register allocation added.
    pub spills: u32,
    /// The loads that it added.
    pub fills: u32,
    /// The size of the code.
    pub code_bytes: u32,
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            instructions: a.instructions + b.instructions,
            sends: a.sends + b.sends,
            fences: a.fences + b.fences,
            spills: a.spills + b.spills,
            fills: a.fills + b.fills,
            code_bytes: a.code_bytes + b.code_bytes,
        })
    }
}

/// A piece of the code image that threads start in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel {
    /// Unique within the pipeline.
    pub name: String,
    /// What starts it.
    pub stage: Stage,
    /// The shaders that it starts or resumes. Those of a library have the IDs of its own pipeline.
    pub shaders: Vec<ShaderId>,
    /// Its bytes within [`CompiledPipeline::code`].
    pub range: Range<usize>,
    /// The SIMD width.
    pub lanes: u32,
    /// For a compute kernel, its workgroups.
    pub workgroup: Option<WorkgroupLayout>,
    /// The size of the register file that it is compiled for: 128, or on Xe3 the least that it
    /// fits in.
    pub registers: u32,
    /// The scratch space that each of its threads needs.
    pub scratch_bytes: u32,
    /// The regions of runtime values that it reads.
    pub runtime_regions: Vec<RuntimeRegion>,
    /// Its static figures.
    pub counts: Counts,
}

/// What the shader records of one group need.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CompiledGroup {
    /// Where the KSPs of its identifier point.
    pub entries: [Option<CodeOffset>; 4],
    /// Where the read-only data of its library starts within the pipeline's.
    pub constants: u32,
    pub local_bytes: u32,
    pub name: Option<Arc<str>>,
}

/// Machine code, and all that a runtime needs to launch it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompiledPipeline {
    pub(crate) image: Image,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) groups: Vec<CompiledGroup>,
    pub(crate) interface: Interface,
    pub(crate) binding_uses: Vec<BindingUse>,
    /// The map of each compilation that has code here, with its offset in the image. Sorted.
    pub(crate) source_maps: Vec<(u32, Arc<SourceMap>)>,
}

impl CompiledPipeline {
    /// The generation that the code runs on.
    pub fn target(&self) -> Target {
        self.interface.target
    }

    /// The code image. It holds no addresses, so it runs at any multiple of 64 bytes.
    pub fn code(&self) -> &[u8] {
        self.image.bytes()
    }

    /// Replaces the code by an edited copy, in which no kernel has moved. The self-test asks a GPU
    /// about instructions that the compiler never emits in this way.
    #[doc(hidden)]
    pub fn replace_code(&mut self, code: Vec<u8>) {
        assert_eq!(code.len(), self.image.len(), "no kernel may move");
        self.image = code.into();
    }

    /// The kernels, in the order of the image.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The code of one of [`Self::kernels`].
    ///
    /// # Panics
    /// If the kernel is another pipeline's, and lies outside this one's code.
    pub fn kernel_code(&self, kernel: &Kernel) -> &[u8] {
        self.image.get(kernel.range.clone()).expect("the kernel is of this pipeline")
    }

    /// One of [`Self::kernels`] in the syntax of Intel's assembler, which gives the same bytes back.
    ///
    /// # Panics
    /// As [`Self::kernel_code`].
    pub fn assembly(&self, kernel: &Kernel) -> Result<String> {
        Ok(disassemble(self.target(), self.kernel_code(kernel))?)
    }

    /// The static figures of all kernels together.
    pub fn counts(&self) -> Counts {
        self.kernels.iter().map(|kernel| kernel.counts).sum()
    }

    /// The layout that it was compiled with.
    pub fn layout(&self) -> Option<&PipelineLayout> {
        self.interface.layout.fixed.as_ref()
    }

    /// The bindings of its layout, or without one those that shaders use, sorted by set and binding.
    pub fn bindings(&self) -> &[BindingLayout] {
        &self.interface.layout.bindings
    }

    /// What shaders expect at the bindings that they use, sorted by set, binding and kind. A binding
    /// can have several uses, and its descriptors must serve them all.
    pub fn binding_uses(&self) -> &[BindingUse] {
        &self.binding_uses
    }

    /// How many bytes of runtime values shaders can read.
    pub fn runtime_value_bytes(&self) -> u32 {
        self.interface.layout.runtime_value_bytes
    }

    /// Whether its shaders write to [`Launch::print_buffer`].
    pub fn prints(&self) -> bool {
        !self.interface.print_slots.is_empty()
    }

    /// The bytes that start a group's shader records, for an image at this
    /// [`Placement::code_offset`]. A null record starts with zeros instead.
    ///
    /// # Panics
    /// If the group comes from another pipeline with more groups.
    pub fn identifier(&self, group: GroupId, code_offset: u32) -> [u8; 32] {
        let group = &self.groups[group.index()];
        let starts = group.entries.map(|entry| entry.map(|it| self.start_at(it)));
        identifier(starts, group.constants, code_offset, self.target())
    }

    /// The groups, in order.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = GroupId> + use<> {
        (0..self.groups.len()).map(GroupId)
    }

    /// The name that [`Pipeline::add_named_group`](crate::Pipeline::add_named_group) gave a group.
    pub fn group_name(&self, group: GroupId) -> Option<&str> {
        self.groups.get(group.index())?.name.as_deref()
    }

    /// The first group of this name. To find many, make a map of [`Self::group_name`].
    pub fn group_named(&self, name: &str) -> Option<GroupId> {
        self.groups().find(|&group| self.group_name(group) == Some(name))
    }

    /// The size of the local arguments that a group's shaders read from its records.
    ///
    /// # Panics
    /// As [`Self::identifier`].
    pub fn local_bytes(&self, group: GroupId) -> u32 {
        self.groups[group.index()].local_bytes
    }

    /// The memory to allocate for a launch. Of the launch, only the lengths of its descriptor
    /// arrays matter.
    pub fn memory(&self, topology: Topology, launch: &Launch) -> Result<MemoryRequirements> {
        self.interface.memory(topology, launch)
    }

    /// The globals and the walker command that launch the group of a raygen or compute shader.
    ///
    /// ```
    /// use xelift::{Compiler, Group, Launch, Module, Pipeline, Placement, Target, Topology};
    ///
    /// let module = Module::parse("function %main() {\n ; stage: raygen\n block0:\n return\n }")?;
    /// let mut pipeline = Pipeline::new();
    /// let shaders = pipeline.add_module(module);
    /// let raygen = pipeline.add_group(Group::General(shaders[0]));
    /// let compiled = Compiler::new(Target::Xe2).compile(&pipeline)?;
    ///
    /// let topology = Topology::new(20);
    /// let launch = Launch { size: [640, 480, 1], raygen_record: 1 << 32, ..Launch::default() };
    /// let memory = compiled.memory(topology, &launch)?;
    ///
    /// // A runtime allocates that memory, and says where it is.
    /// let placement = Placement { code_offset: 0, globals: 2 << 32, stacks: 3 << 32 };
    /// let dispatch = compiled.dispatch(raygen, topology, &launch, placement)?;
    /// assert_eq!(dispatch.globals.len() as u64, memory.globals.size);
    /// # Ok::<(), xelift::Error>(())
    /// ```
    pub fn dispatch(
        &self,
        group: GroupId,
        topology: Topology,
        launch: &Launch,
        placement: Placement,
    ) -> Result<Dispatch> {
        let start = self.groups.get(group.index()).and_then(|group| {
            let entry = group.entries[0]?;
            let kernel = self.kernel_at(entry).filter(|kernel| kernel.stage.runs_in_walker())?;
            Some((entry, kernel.workgroup, group.constants))
        });
        let Some((entry, workgroup, constants)) = start else {
            let message =
                format!("group {} is not a raygen group or a compute group", group.index());
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        self.interface.layout.check_resources(&self.binding_uses, launch)?;
        let mut dispatch = self.interface.dispatch(
            (entry, workgroup),
            |it| self.start_at(it),
            topology,
            launch,
            placement,
        )?;
        if workgroup.is_some() {
            // A compute shader has no record in which to find its library's read-only data.
            let field = dispatch.globals[globals::CONSTANT_DATA as usize..].first_chunk_mut();
            let field = field.expect("the globals have their fixed fields");
            *field = (u32::from_le_bytes(*field) + constants).to_le_bytes();
        }
        Ok(dispatch)
    }

    fn start_at(&self, entry: CodeOffset) -> ThreadStart {
        let kernel = self.kernel_at(entry).expect("every entry lies in a kernel");
        let registers = RegisterFile::of_size(self.target(), kernel.registers);
        ThreadStart { entry, registers: registers.expect("a kernel has one of its target's files") }
    }

    /// The kernel that a KSP points into.
    pub(crate) fn kernel_at(&self, CodeOffset(entry): CodeOffset) -> Option<&Kernel> {
        let index = self.kernels.partition_point(|kernel| kernel.range.end <= entry as usize);
        self.kernels.get(index).filter(|kernel| kernel.range.contains(&(entry as usize)))
    }
}
