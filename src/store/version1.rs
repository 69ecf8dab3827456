//! Version 1 of the stored format: these types, in postcard's encoding.
//!
//! Every later release has to read it, and to launch and link the code in it. `tests/stored` holds
//! files of this version. Variants may be added at the end of an enum, and all else needs a version 2.

use std::collections::BTreeMap;
use std::sync::Arc;

use cranelift_codegen::ir::SourceLoc;
use serde_bytes::ByteBuf;

use super::mirror::{Mirror, mirror_as, mirror_enums, mirror_structs};
use super::{damaged, validate};
use crate::compiler::{self, Image};
use crate::{Result, ShaderId, Target, abi, debug, raytrace};

/// All that follows the header.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Contents {
    pipeline: Pipeline,
    /// Only a library has this.
    linkage: Option<Linkage>,
}

impl Contents {
    pub(super) fn new(
        pipeline: &crate::CompiledPipeline,
        linkage: Option<&raytrace::Linkage>,
    ) -> Self {
        Self { pipeline: Pipeline::of(pipeline), linkage: linkage.map(Linkage::of) }
    }

    pub(super) fn restore(self) -> Result<(crate::CompiledPipeline, Option<raytrace::Linkage>)> {
        let (pipeline, linkage) = (self.pipeline.restore()?, self.linkage.restore()?);
        validate::check(&pipeline, Option::is_some(&linkage)).map_err(damaged)?;
        Ok((pipeline, linkage))
    }
}

mirror_structs! {
    Pipeline for crate::CompiledPipeline {
        interface: Interface,
        kernels: Vec<Kernel>,
        groups: Vec<Group>,
        binding_uses: Vec<BindingUse>,
        image: Vec<Segment>,
        source_maps: Vec<(u32, SourceMap)>,
    }

    Interface for abi::Interface {
        target: String,
        code_bytes: u32,
        scratch_bytes: u32,
        stacks: Stacks,
        most_lanes: u32,
        sw_stack_bytes: u32,
        layout: GlobalsLayout,
        records: Vec<(u32, u32)>,
        constant_data: ByteBuf,
        print_slots: Vec<u32>,
        max_recursion_depth: u32,
        max_callable_depth: u32,
    }

    GlobalsLayout for abi::GlobalsLayout {
        fixed: Option<PipelineLayout>,
        runtime_value_bytes: u32,
        required_value_bytes: u32,
        bindings: Vec<BindingLayout>,
        continuations: u32,
    }

    PipelineLayout for crate::PipelineLayout {
        sets: BTreeMap<u32, SetLayout>,
        runtime_value_bytes: u32,
    }

    SetLayout for crate::SetLayout {
        bindings: BTreeMap<u32, SetBinding>,
        is_pushed: bool,
    }

    SetBinding for crate::SetBinding {
        kind: DescriptorKind,
        count: DescriptorCount,
    }

    BindingLayout for crate::BindingLayout {
        set: u32,
        binding: u32,
        kind: Option<DescriptorKind>,
        offset: u32,
        storage: BindingStorage,
    }

    Kernel for crate::Kernel {
        name: String,
        stage: Stage,
        shaders: Vec<u32>,
        range: (u32, u32),
        lanes: u32,
        workgroup: Option<WorkgroupLayout>,
        registers: u32,
        scratch_bytes: u32,
        runtime_regions: Vec<RuntimeRegion>,
        counts: Counts,
    }

    WorkgroupLayout for crate::WorkgroupLayout {
        size: [u32; 3],
        lanes: u32,
        threads: u32,
        last_thread_mask: u32,
        shared_bytes: u32,
        has_barrier: bool,
    }

    RuntimeRegion for crate::RuntimeRegion {
        first: u32,
        count: u32,
    }

    Counts for crate::Counts {
        instructions: u32,
        sends: u32,
        fences: u32,
        spills: u32,
        fills: u32,
        code_bytes: u32,
    }

    Group for compiler::CompiledGroup {
        entries: [Option<u32>; 4],
        constants: u32,
        local_bytes: u32,
        name: Option<String>,
    }

    BindingUse for crate::BindingUse {
        set: u32,
        binding: u32,
        kind: ResourceKind,
        image: Option<ImageType>,
        shader: u32,
        location: u32,
    }

    ImageType for crate::ImageType {
        dimension: ImageDimension,
        channels: Option<ChannelType>,
        format: Option<u32>,
    }

    Segment for compiler::Segment {
        offset: u32,
        bytes: ByteBuf,
    }

    SourceMap for debug::SourceMap {
        shaders: Vec<ShaderSummary>,
        files: Vec<SourceFile>,
        sites: Vec<Site>,
        ranges: Vec<(u32, u32)>,
        entries: Vec<(u32, u32)>,
        slow_paths: Vec<(u32, String)>,
        traces: ChannelLayout,
        calls: ChannelLayout,
        payload_bytes: Option<u32>,
    }

    ShaderSummary for debug::ShaderSummary {
        id: u32,
        stage: Stage,
        name: String,
        origin: Option<String>,
        frame_bytes: u32,
        has_moving_frame: bool,
    }

    SourceFile for debug::SourceFile {
        name: String,
        text: Option<String>,
    }

    Site for debug::Site {
        shader: u32,
        line: Option<(u32, u32)>,
    }

    ChannelLayout for debug::ChannelLayout {
        link: u32,
        top_mask: u32,
    }

    Linkage for raytrace::Linkage {
        flags: PipelineFlags,
        frames: Frames,
        has_hand_written: bool,
        returning: Option<(u32, String)>,
    }

    PipelineFlags for crate::PipelineFlags {
        skip_triangles: bool,
        skip_aabbs: bool,
    }

    Frames for raytrace::Frames {
        raygen: u32,
        hit: u32,
        callable: u32,
        hits_nest: bool,
    }
}

mirror_enums! {
    Stacks for abi::Stacks { None, Sync, All, }

    Stage for crate::Stage {
        RayGen, RayGenContinuation, ClosestHit, AnyHit, Miss, Intersection, Callable, Continuation,
        Compute,
    }

    DescriptorKind for crate::DescriptorKind {
        AccelerationStructure, UniformBuffer, StorageBuffer, StorageImage, CombinedImageSampler,
        SampledImage, Sampler, UniformTexelBuffer, StorageTexelBuffer, Mutable,
    }

    DescriptorCount for crate::DescriptorCount { Fixed(count: u32), Variable, }

    BindingStorage for crate::BindingStorage {
        Inline { count: u32 }, Table, InSet { start: u32, count: DescriptorCount },
    }

    ResourceKind for crate::ResourceKind {
        Address, Buffer, UniformBuffer, StorageBuffer, AccelerationStructure, Image, StorageImage,
        SampledImage, Sampler, Any,
    }

    ImageDimension for crate::ImageDimension {
        Line, Lines, Plane, Planes, Volume, Cube, Cubes, Multisampled, MultisampledPlanes, Buffer,
        Coordinates(count: u8),
    }

    ChannelType for crate::ChannelType { Float, Unsigned, Signed, }
}

mirror_as! {
    String => Target: |it| it.name().to_owned(), |name| Target::ALL.into_iter().find(|it| it.name() == name);
    u32 => abi::CodeOffset: |it| it.0, |it| Some(abi::CodeOffset(it));
    u32 => ShaderId: |it| it.0 as u32, |it| it.try_into().ok().map(ShaderId);
    u32 => SourceLoc: |it| it.bits(), |it| Some(SourceLoc::new(it));
    u32 => crate::DeclaredFormat: |it| it.spirv(), crate::DeclaredFormat::from_spirv;
    GlobalsLayout => Arc<abi::GlobalsLayout>: |it| Mirror::of(&**it), |it| it.restore().ok().map(Arc::new);
    u32 => debug::Tag: |it| it.0, |it| Some(debug::Tag(it));
    SourceMap => Arc<debug::SourceMap>: |it| Mirror::of(&**it), |it| it.restore().ok().map(Arc::new);
    Vec<Segment> => Image: |it| it.segments().iter().map(Mirror::of).collect(), |it| it.restore().ok().map(Image::new);
}
