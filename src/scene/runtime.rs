//! A small runtime, which launches a scene on the simulator through the public API alone.

use std::fmt;
use std::path::{Path, PathBuf};

use super::data::read_file;
use super::launch::{code_offset, launch};
use super::shaders::Shaders;
use super::{Leaves, Record, Resource, Resources, Scene, SceneError, validate};
use crate::sim::{Counts, Fault, Options, Progress, Simulator, Surface};
use crate::{
    CompiledPipeline, Compiler, Descriptor, Descriptors, Error, Group, GroupId, Launch, Pass,
    Pipeline, ShaderId, ShaderTable,
};

const MAX_SHADER_BYTES: usize = 64 << 20;
const RECORD_ALIGNMENT: usize = 16;
const IDENTIFIER_BYTES: usize = 32;

/// Why a scene did not run to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunError {
    /// A mistake in the scene, a file that cannot be read, or a shader that wants more than the
    /// scene gives.
    Scene(SceneError),
    /// The compiler refused a shader or the launch.
    Compiler {
        /// The file of the shader at fault, if one is.
        path: Option<PathBuf>,
        /// The cause.
        error: Error,
    },
    /// The code broke a rule of the hardware.
    Simulator(Fault),
}

impl From<SceneError> for RunError {
    fn from(error: SceneError) -> Self {
        Self::Scene(error)
    }
}

impl From<Fault> for RunError {
    fn from(fault: Fault) -> Self {
        Self::Simulator(fault)
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scene(error) => error.fmt(f),
            Self::Compiler { path: Some(path), error } => write!(f, "{}: {error}", path.display()),
            Self::Compiler { path: None, error } => error.fmt(f),
            Self::Simulator(fault) => fault.fmt(f),
        }
    }
}

impl std::error::Error for RunError {}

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
    /// Those that records name, in order.
    used: Vec<ShaderId>,
    /// For each record of each table, its group and the size of the local arguments that it reads.
    records: [Vec<(Option<GroupId>, usize)>; 4],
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
        let Shaders { mut pipeline, paths, ids: mut shaders, .. } = Shaders::load(scene, read)?;
        pipeline.max_recursion_depth = scene.max_recursion_depth;
        pipeline.max_callable_depth = scene.max_callable_depth;
        pipeline.min_runtime_value_bytes = scene.push_constants.len() as u32;

        let mut groups = rustc_hash::FxHashMap::default();
        let mut describe = |record: &Record| {
            let members = record.shaders().map(|index| Some(shaders[index?]));
            let local_bytes = members.iter().flatten().map(|&id| pipeline.shader(id).local_bytes);
            let local_bytes = local_bytes.max().unwrap_or(0) as usize;
            let group = match members {
                [None, None, None, None] => return (None, 0),
                [Some(general), ..] => Group::General(general),
                [_, closest_hit, any_hit, intersection] => {
                    Group::Hit { closest_hit, any_hit, intersection }
                }
            };
            (Some(*groups.entry(group).or_insert_with(|| pipeline.add_group(group))), local_bytes)
        };
        let records = scene.tables().map(|table| table.iter().map(&mut describe).collect());
        shaders.sort_unstable();
        shaders.dedup();
        Ok(Self { scene, pipeline, paths, used: shaders, records })
    }

    /// What to compile.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Finds the file that an error from compiling [`Self::pipeline`] is about.
    pub fn explain(&self, error: Error) -> RunError {
        let path = error.shader().and_then(|index| self.paths.get(index));
        RunError::Compiler { path: path.map(|path| path.to_path_buf()), error }
    }

    /// Launches what [`Self::pipeline`] compiled to on a fresh simulator.
    pub fn run(
        &self,
        compiled: &CompiledPipeline,
        options: Options,
        progress: impl FnMut(Progress),
    ) -> Result<Run, RunError> {
        self.check_descriptors(compiled)?;
        let gpu = &mut Simulator::new(compiled.target(), options);
        let resources = self.scene.upload(gpu, Leaves::Paired)?;
        self.run_uploaded(compiled, gpu, &resources, progress)
    }

    /// The rest of [`Self::run`], once the resources are in the simulator's memory.
    pub(super) fn run_uploaded(
        &self,
        compiled: &CompiledPipeline,
        gpu: &mut Simulator,
        resources: &Resources,
        progress: impl FnMut(Progress),
    ) -> Result<Run, RunError> {
        let code_offset = code_offset(gpu);
        let mut table = |index| self.write_table(gpu, index, resources, compiled, code_offset);
        let tables @ [raygen, miss, hit, callable] = [table(0)?, table(1)?, table(2)?, table(3)?];
        let description = Launch {
            size: self.scene.launch,
            raygen_record: raygen.address,
            miss,
            hit,
            callable,
            runtime_values: resources.bytes(&self.scene.push_constants),
            descriptors: self.bind(gpu, resources)?,
        };

        let raygen = self.records[0][0].0.expect("a raygen record has a shader");
        let counts = launch(gpu, compiled, raygen, &description, progress).map_err(|error| {
            let RunError::Simulator(fault) = &error else { return error };
            let cause = validate::explain_fault(self.scene, compiled, resources, tables, fault);
            cause.map_or(error, RunError::Scene)
        })?;
        let outputs = self.scene.outputs.iter().map(|output| resources.read(gpu, output));
        Ok(Run { outputs: outputs.collect::<Result<_, _>>()?, counts })
    }

    fn check_descriptors(&self, compiled: &CompiledPipeline) -> Result<(), RunError> {
        let inlined = Compiler::new(compiled.target()).run_until(&self.pipeline, Pass::Inline);
        for (id, shader) in self.used.iter().zip(inlined.map_err(|error| self.explain(error))?) {
            validate::check_descriptors(self.scene, compiled, &shader, self.paths[id.index()])?;
        }
        Ok(())
    }

    fn write_table(
        &self,
        gpu: &mut Simulator,
        index: usize,
        resources: &Resources,
        compiled: &CompiledPipeline,
        code_offset: u32,
    ) -> Result<ShaderTable, Fault> {
        let records = || self.scene.tables()[index].iter().zip(&self.records[index]);
        let sizes = records().map(|(record, &(_, read))| record.data.len().max(read));
        // An empty table has an address too, so that a fault tells which table a ray wanted.
        let stride =
            (IDENTIFIER_BYTES + sizes.max().unwrap_or(0)).next_multiple_of(RECORD_ALIGNMENT);
        let mut bytes = Vec::new();
        for (record, (group, _)) in records() {
            let end = bytes.len() + stride;
            bytes.extend(group.map_or([0; _], |group| compiled.identifier(group, code_offset)));
            bytes.extend(resources.bytes(&record.data));
            bytes.resize(end, 0);
        }
        let address = gpu.allocate(bytes.len() as u64, RECORD_ALIGNMENT as u64)?;
        gpu.write(address, &bytes)?;
        Ok(ShaderTable { address, stride: stride as u32 })
    }

    fn bind(&self, gpu: &mut Simulator, resources: &Resources) -> Result<Descriptors, Fault> {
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
