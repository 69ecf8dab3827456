//! Launches a scene through [`crate::runtime`].
//!
//! [`shaders`] makes a pipeline of the scene's files, to which [`groups`] adds its records' groups, and
//! [`apart`] compiles such pipelines in batches. [`diagnose`] traces a failure back to the
//! scene's text.

mod apart;
mod diagnose;
mod error;
mod groups;
mod shaders;

use std::path::Path;

pub use error::RunError;

use self::groups::Groups;
use self::shaders::Shaders;
use super::data::read_file;
use super::{Leaves, Record, Resources, Scene};
use crate::device::{Counts, Device, Progress};
use crate::runtime::{self, Launch, Report, ShaderTable};
use crate::sim::{Options, Simulator};
use crate::{CompiledPipeline, Error, Pipeline};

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
    groups: Groups,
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

/// What [`Runtime::debug_on`] looks at, beyond faults and prints. Both need the simulator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Watch {
    /// As [`Launch::trace`].
    pub trace: Option<[u32; 3]>,
    /// As [`Launch::profile`].
    pub profile: bool,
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
        let mut shaders = Shaders::load(scene, 0..scene.shaders.len(), read)?;
        let (groups, all) = Groups::number(scene);
        all.into_iter().for_each(|members| groups::add(&mut shaders, members));
        Ok(Self { scene, pipeline: shaders.pipeline, paths: shaders.paths, groups })
    }

    /// For code that has been compiled from the scene already, and perhaps stored. No shader's file is
    /// read, so [`Self::pipeline`] is empty.
    ///
    /// Each record finds its group by its shaders' paths from the scene's folder, their entry points
    /// and their constants. It is an error if a group is missing.
    pub fn for_compiled(scene: &'s Scene, compiled: &CompiledPipeline) -> Result<Self, RunError> {
        let groups = Groups::find(scene, compiled)?;
        Ok(Self { scene, pipeline: Pipeline::new(), paths: Vec::new(), groups })
    }

    /// Gives the pipeline the scene's [layout](Scene::layout), in place of a packed one.
    #[must_use]
    pub fn with_fixed_layout(mut self) -> Self {
        self.pipeline.layout = Some(self.scene.layout());
        self
    }

    /// What to compile.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Finds the file that an error from compiling [`Self::pipeline`] is about.
    pub fn explain(&self, error: Error) -> RunError {
        explain(self.scene, &self.paths, error)
    }

    /// Launches what [`Self::pipeline`] compiled to on a fresh simulator.
    pub fn run(
        &self,
        compiled: &CompiledPipeline,
        options: Options,
        progress: impl FnMut(Progress),
    ) -> Result<Run, RunError> {
        let finds_races = options.finds_races && !self.scene.allows_races;
        let options = Options { finds_races, ..options };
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
        let gpu = &mut runtime::Runtime::new(gpu);
        let resources = self.upload(compiled, gpu)?;
        self.run_uploaded(compiled, gpu, &resources, progress)
    }

    /// As [`Self::run_on`], with a report in which a fault is no error. It also gives the contents of
    /// each of [`Scene::outputs`], as far as the launch came, unless a fault has lost the device.
    pub fn debug_on(
        &self,
        compiled: &CompiledPipeline,
        gpu: &mut dyn Device,
        watch: Watch,
        progress: impl FnMut(Progress),
    ) -> Result<(Report, Vec<Vec<u8>>), RunError> {
        let gpu = &mut runtime::Runtime::new(gpu);
        let resources = self.upload(compiled, gpu)?;
        let mut report = self.launch(compiled, gpu, &resources, watch, progress)?;
        let outputs = self.read_outputs(gpu.device(), &resources);
        let Err(failure) = &mut report.outcome else { return Ok((report, outputs?)) };
        if let Some(mistake) = diagnose::explain_fault(self.scene, &resources, &failure.error) {
            failure.diagnostic.help = mistake.help().map(str::to_owned);
            let declared = mistake
                .line()
                .map(|_| ("the scene declares it here".to_owned(), Some(mistake.quote())));
            failure.diagnostic.related.extend(declared);
        }
        Ok((report, outputs.unwrap_or_default()))
    }

    fn upload(
        &self,
        compiled: &CompiledPipeline,
        gpu: &mut runtime::Runtime<impl Device>,
    ) -> Result<Resources, RunError> {
        diagnose::check_kinds(self.scene, compiled).map_err(|error| self.explain(error))?;
        Ok(self.scene.upload_to(gpu, Leaves::Paired)?)
    }

    fn read_outputs(
        &self,
        gpu: &dyn Device,
        resources: &Resources,
    ) -> Result<Vec<Vec<u8>>, RunError> {
        self.scene.outputs.iter().map(|output| Ok(resources.read(gpu, output)?)).collect()
    }

    /// The rest of [`Self::run_on`], once the resources are in the device's memory.
    pub(super) fn run_uploaded(
        &self,
        compiled: &CompiledPipeline,
        gpu: &mut runtime::Runtime<impl Device>,
        resources: &Resources,
        progress: impl FnMut(Progress),
    ) -> Result<Run, RunError> {
        let report = self.launch(compiled, gpu, resources, Watch::default(), progress)?;
        let counts = report.outcome.map_err(|failure| {
            diagnose::explain_fault(self.scene, resources, &failure.error)
                .map_or(failure.error.into(), RunError::Scene)
        })?;
        Ok(Run { outputs: self.read_outputs(gpu.device(), resources)?, counts })
    }

    fn launch(
        &self,
        compiled: &CompiledPipeline,
        gpu: &mut runtime::Runtime<impl Device>,
        resources: &Resources,
        watch: Watch,
        progress: impl FnMut(Progress),
    ) -> Result<Report, RunError> {
        let (scene, program) = (self.scene, gpu.load(compiled.clone())?);
        let mut table = |index: usize| -> runtime::Result<_> {
            let (records, groups) = (scene.tables()[index], &self.groups.tables[index]);
            if let ([only @ Record { repeats: true, .. }], &[group]) = (records, &groups[..]) {
                let identifier = group.map_or(Ok([0; _]), |it| program.identifier(it))?;
                let mut data = resources.bytes(&only.data);
                let declared = group.map_or(0, |it| compiled.local_bytes(it) as usize);
                data.resize(data.len().max(declared), 0);
                let record = gpu.create_buffer_with(&[&identifier, &data[..]].concat())?;
                return Ok(ShaderTable::in_buffer(record, 0));
            }
            let records = records.iter().zip(groups);
            Ok(ShaderTable::new(
                records
                    .map(|(it, &group)| runtime::Record { group, data: resources.bytes(&it.data) }),
            ))
        };
        let [raygen, miss, hit, callable] = [table(0)?, table(1)?, table(2)?, table(3)?];
        let mut launch = Launch::new(&program, self.groups.start, scene.launch)
            .first_workgroup(scene.first_workgroup)
            .raygen(&raygen)
            .miss(&miss)
            .hit(&hit)
            .callable(&callable)
            .push_constants(resources.bytes(&scene.push_constants));
        if !scene.checks_images {
            launch = launch.without_image_checks();
        }
        for (&(set, number), binding) in &scene.bindings {
            launch = launch.bind_array(set, number, resources.bind(gpu, binding)?);
        }
        let images = resources.images.iter().map(AsRef::as_ref).zip(&scene.image_names);
        for (memory, name) in resources.buffers.iter().zip(&scene.buffer_names).chain(images) {
            launch = launch.name(memory, name);
        }
        launch = watch.trace.into_iter().fold(launch, Launch::trace);
        if watch.profile {
            launch = launch.profile();
        }
        gpu.launch_with_report(&launch, progress).map_err(|error| match error {
            runtime::Error::Refused(error) => self.explain(error),
            error => error.into(),
        })
    }
}

/// Finds the file or the line of the scene that an error is about. `paths` has each shader's file.
fn explain(scene: &Scene, paths: &[&Path], error: Error) -> RunError {
    let path = error.shader().and_then(|index| paths.get(index));
    if let Some(mistake) = diagnose::explain_mismatch(scene, &error, path.copied()) {
        return RunError::Scene(mistake);
    }
    RunError::Compiler { path: path.map(|path| path.to_path_buf()), error }
}
