//! Launches a scene through [`crate::runtime`].
//!
//! [`shaders`] makes a pipeline of the scene's files, and [`diagnose`] traces a failure back to the
//! scene's text.

mod diagnose;
mod error;
mod shaders;

use std::path::Path;

pub use error::RunError;

use self::shaders::Shaders;
use super::data::read_file;
use super::{Leaves, Record, Resources, Scene};
use crate::device::{Counts, Device, Progress};
use crate::runtime::{self, Launch, ShaderTable};
use crate::sim::{Options, Simulator};
use crate::{CompiledPipeline, Error, Group, GroupId, Pipeline};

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
    /// The group of each record of each of [`Scene::tables`], unless it is a null record.
    groups: [Vec<Option<GroupId>>; 4],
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
            let group = match members {
                [None, None, None, None] => return None,
                [Some(general), ..] => Group::General(general),
                [_, closest_hit, any_hit, intersection] => {
                    Group::Hit { closest_hit, any_hit, intersection }
                }
            };
            Some(*groups.entry(group).or_insert_with(|| pipeline.add_group(group)))
        };
        let groups: [Vec<_>; 4] =
            scene.tables().map(|table| table.iter().map(&mut describe).collect());
        let start = match scene.compute {
            Some(shader) => pipeline.add_group(Group::General(shaders[shader])),
            None => groups[0][0].expect("a raygen record has a shader"),
        };
        Ok(Self { scene, pipeline, paths, groups, start })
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
    /// It frees all that it has allocated, so any number of scenes can run on one device.
    pub fn run_on(
        &self,
        compiled: &CompiledPipeline,
        gpu: &mut dyn Device,
        progress: impl FnMut(Progress),
    ) -> Result<Run, RunError> {
        diagnose::check_kinds(self.scene, compiled).map_err(|error| self.explain(error))?;
        let gpu = &mut runtime::Runtime::new(gpu);
        let resources = self.scene.upload_to(gpu, Leaves::Paired)?;
        self.run_uploaded(compiled, gpu, &resources, progress)
    }

    /// The rest of [`Self::run_on`], once the resources are in the device's memory.
    pub(super) fn run_uploaded(
        &self,
        compiled: &CompiledPipeline,
        gpu: &mut runtime::Runtime<impl Device>,
        resources: &Resources,
        progress: impl FnMut(Progress),
    ) -> Result<Run, RunError> {
        let (scene, program) = (self.scene, gpu.load(compiled.clone())?);
        let [raygen, miss, hit, callable] = std::array::from_fn(|table| {
            let records = scene.tables()[table].iter().zip(&self.groups[table]);
            ShaderTable::new(
                records
                    .map(|(it, &group)| runtime::Record { group, data: resources.bytes(&it.data) }),
            )
        });
        let mut launch = Launch::new(&program, self.start, scene.launch)
            .raygen(&raygen)
            .miss(&miss)
            .hit(&hit)
            .callable(&callable)
            .push_constants(resources.bytes(&scene.push_constants));
        for (&(set, number), binding) in &scene.bindings {
            launch = launch.bind_array(set, number, resources.bind(gpu, binding)?);
        }

        let counts = gpu.launch_with_progress(&launch, progress).map_err(|error| match error {
            runtime::Error::Refused(error) => self.explain(error),
            error => diagnose::explain_fault(scene, resources, &error)
                .map_or(error.into(), RunError::Scene),
        })?;
        let outputs = scene.outputs.iter().map(|output| resources.read(gpu.device(), output));
        Ok(Run { outputs: outputs.collect::<Result<_, _>>()?, counts })
    }
}
