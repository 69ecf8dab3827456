//! A small runtime, which launches a scene on any [`Device`] through the public API alone.
//!
//! [`shaders`] makes a pipeline of the scene's files. Once that is compiled, [`upload`] fills the
//! device's memory and builds the [`bvh`], [`tables`] writes the shader records, and [`launch`]
//! loads the code and starts it. [`diagnose`] traces a failure back to the scene's text.

mod bvh;
mod diagnose;
mod error;
mod images;
mod launch;
mod shaders;
mod tables;
mod upload;

use std::path::Path;

pub use bvh::Leaves;
pub use error::RunError;
#[cfg(any(test, feature = "cli", feature = "fuzzing"))]
pub(crate) use launch::launch_raygen;
pub use upload::{Resource, Resources};

use self::launch::LoadedPipeline;
use self::shaders::Shaders;
use self::tables::{RecordLayout, write_table};
use crate::device::{Counts, Device, Fault, Progress, Surface};
use crate::scene::data::read_file;
use crate::scene::{Record, Scene};
use crate::sim::{Options, Simulator};
use crate::{CompiledPipeline, Descriptor, Descriptors, Error, Group, GroupId, Launch, Pipeline};

/// Far above any real shader. It keeps a wrong path, such as a disk image's, from filling memory.
const MAX_SHADER_BYTES: usize = 64 << 20;

/// A scene with its shaders, ready to compile.
///
/// ```
/// use xelift::scene::{Runtime, Scene};
/// use xelift::sim::Options;
/// use xelift::{Compiler, Target};
///
/// let scene = Scene::load("examples/triangle/scene.toml")?;
/// let runtime = Runtime::load(&scene)?;
/// let compiled = Compiler::new(Target::Xe2).compile(runtime.pipeline())?;
/// let run = runtime.run(&compiled, Options::default(), |_| {})?;
/// assert!(scene.outputs[0].compare(&run.outputs[0])?.is_some_and(|it| it.passes()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Runtime<'s> {
    scene: &'s Scene,
    pipeline: Pipeline,
    /// The file of each shader of the pipeline.
    paths: Vec<&'s Path>,
    /// The layout of each record of each of [`Scene::tables`].
    records: [Vec<RecordLayout>; 4],
    /// The group of the raygen or compute shader.
    start: GroupId,
}

/// The results of a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// The contents of each of [`Scene::outputs`].
    pub outputs: Vec<Vec<u8>>,
    /// The work that it took.
    pub counts: Counts,
}

impl<'s> Runtime<'s> {
    /// Reads the scene's shaders from their files.
    pub fn load(scene: &'s Scene) -> Result<Self, RunError> {
        Self::with_files(scene, |path| read_file(path, MAX_SHADER_BYTES))
    }

    /// As [`Self::load`], with `read` in place of the file system. It sees each path once.
    pub fn with_files(
        scene: &'s Scene,
        read: impl FnMut(&Path) -> std::io::Result<Vec<u8>>,
    ) -> Result<Self, RunError> {
        let Shaders { mut pipeline, paths, ids: shaders, .. } = Shaders::load(scene, read)?;
        pipeline.max_recursion_depth = scene.max_recursion_depth;
        pipeline.max_callable_depth = scene.max_callable_depth;
        pipeline.min_runtime_value_bytes = scene.push_constants.len() as u32;

        let mut groups = rustc_hash::FxHashMap::default();
        let mut describe = |record: &Record| {
            let members = record.shaders().map(|index| Some(shaders[index?]));
            let local_bytes = members.iter().flatten().map(|&id| pipeline.shader(id).local_bytes);
            let local_bytes = local_bytes.max().unwrap_or(0) as usize;
            let group = match members {
                [None, None, None, None] => return RecordLayout::default(),
                [Some(general), ..] => Group::General(general),
                [_, closest_hit, any_hit, intersection] => {
                    Group::Hit { closest_hit, any_hit, intersection }
                }
            };
            let group = *groups.entry(group).or_insert_with(|| pipeline.add_group(group));
            RecordLayout { group: Some(group), local_bytes }
        };
        let records: [Vec<_>; 4] =
            scene.tables().map(|table| table.iter().map(&mut describe).collect());
        let start = match scene.compute {
            Some(shader) => pipeline.add_group(Group::General(shaders[shader])),
            None => records[0][0].group.expect("a raygen record has a shader"),
        };
        Ok(Self { scene, pipeline, paths, records, start })
    }

    /// What to compile.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Finds the file that an error from compiling [`Self::pipeline`] is about.
    pub fn explain(&self, error: Error) -> RunError {
        let path = error.shader().and_then(|index| self.paths.get(index));
        if let Some(mistake) = diagnose::explain_mismatch(self.scene, &error, path.copied()) {
            return RunError::Scene(mistake);
        }
        RunError::Compiler { path: path.map(|path| path.to_path_buf()), error }
    }

    /// Launches what [`Self::pipeline`] compiled to on a fresh simulator.
    pub fn run(
        &self,
        compiled: &CompiledPipeline,
        options: Options,
        progress: impl FnMut(Progress),
    ) -> Result<Run, RunError> {
        self.run_on(compiled, &mut Simulator::new(compiled.target(), options), progress)
    }

    /// Uploads the scene to a device, and launches what [`Self::pipeline`] compiled to.
    ///
    /// Each call allocates anew, so scenes that run on one device do not disturb each other.
    pub fn run_on(
        &self,
        compiled: &CompiledPipeline,
        gpu: &mut dyn Device,
        progress: impl FnMut(Progress),
    ) -> Result<Run, RunError> {
        let resources = self.scene.upload(gpu, Leaves::Paired)?;
        diagnose::check_bindings(self.scene, compiled, &resources)
            .map_err(|error| self.explain(error))?;
        self.run_uploaded(compiled, gpu, &resources, progress)
    }

    /// The rest of [`Self::run_on`], once the resources are in the device's memory.
    fn run_uploaded(
        &self,
        compiled: &CompiledPipeline,
        gpu: &mut dyn Device,
        resources: &Resources,
        progress: impl FnMut(Progress),
    ) -> Result<Run, RunError> {
        let description = Launch {
            size: self.scene.launch,
            runtime_values: resources.bytes(&self.scene.push_constants),
            descriptors: self.bind(gpu, resources)?,
            ..Launch::default()
        };
        let loaded = LoadedPipeline::load(gpu, compiled, &description)?;
        let mut table = |index: usize| {
            write_table(gpu, &loaded, resources, self.scene.tables()[index], &self.records[index])
        };
        let tables @ [raygen, miss, hit, callable] = [table(0)?, table(1)?, table(2)?, table(3)?];
        let description =
            Launch { raygen_record: raygen.address, miss, hit, callable, ..description };

        let counts = loaded.launch(gpu, self.start, &description, progress).map_err(|error| {
            let fault = match &error {
                RunError::Simulator(fault) => fault,
                RunError::Compiler { error, .. } => return self.explain(error.clone()),
                _ => return error,
            };
            let cause = diagnose::explain_fault(self.scene, resources, tables, fault);
            cause.map_or(error, RunError::Scene)
        })?;
        let outputs = self.scene.outputs.iter().map(|output| resources.read(gpu, output));
        Ok(Run { outputs: outputs.collect::<Result<_, _>>()?, counts })
    }

    fn bind(&self, gpu: &mut dyn Device, resources: &Resources) -> Result<Descriptors, Fault> {
        let mut describe = |resource| {
            Ok(match resource {
                Resource::Buffer { address, size } => Descriptor::Buffer { address, size },
                Resource::AccelerationStructure { root } => {
                    Descriptor::AccelerationStructure { root }
                }
                Resource::Image { image, sampler } => Descriptor::Image {
                    image: gpu.add_surface(Surface::Image(image))?,
                    sampler: gpu.add_sampler(sampler)?,
                },
            })
        };
        let array = |(&key, binding)| {
            Ok((key, resources.bound(binding).map(&mut describe).collect::<Result<_, Fault>>()?))
        };
        self.scene.bindings.iter().map(array).collect()
    }
}
