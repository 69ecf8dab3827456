//! From the files that a scene names to the shaders of a pipeline.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::path::Path;

use super::RunError;
use crate::scene::read::{MAX_RECORD_BYTES, list};
use crate::scene::{Scene, SceneError, ShaderSource};
use crate::{Error, Module, Pipeline, ShaderId, Stage};

/// A pipeline without groups.
pub(super) struct Shaders<'s> {
    pub scene: &'s Scene,
    pub pipeline: Pipeline,
    /// The file of each shader of the pipeline.
    pub paths: Vec<&'s Path>,
    /// The pipeline's ID for each of [`Scene::shaders`] that is loaded.
    pub ids: BTreeMap<usize, ShaderId>,
}

/// A CLIF file's shaders, which are in the pipeline already, sorted by name.
type ByStage = BTreeMap<Stage, Vec<(String, ShaderId)>>;

/// A file, with the constants that it is compiled with. Only WGSL takes them this early.
type FileKey<'s> = (&'s Path, Option<&'s BTreeMap<u32, Vec<u8>>>);

enum File<'a> {
    Clif(ByStage),
    #[cfg(feature = "spirv")]
    SpirV(Box<crate::spirv::Module<'a>>),
    #[cfg(not(feature = "spirv"))]
    SpirV(std::marker::PhantomData<&'a [u8]>),
}

impl<'s> Shaders<'s> {
    /// Loads those of [`Scene::shaders`] that have these indices.
    pub(super) fn load(
        scene: &'s Scene,
        indices: impl IntoIterator<Item = usize>,
        mut read: impl FnMut(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<Self, RunError> {
        let wanted =
            Vec::from_iter(indices.into_iter().map(|index| (index, &scene.shaders[index])));
        let mut pipeline = Pipeline::new();
        pipeline.max_recursion_depth = scene.max_recursion_depth;
        pipeline.flags = scene.flags;
        pipeline.max_callable_depth = scene.max_callable_depth;
        pipeline.min_runtime_value_bytes = scene.push_constants.len() as u32;
        let mut this = Self { scene, pipeline, paths: vec![], ids: BTreeMap::new() };
        let mut contents = BTreeMap::new();
        for &(index, shader @ ShaderSource { path, .. }) in &wanted {
            if let Entry::Vacant(entry) = contents.entry(shader.file_key()) {
                let bytes = read(path).map_err(|error| {
                    this.blame(index, format!("cannot read `{}`: {error}", path.display()))
                        .with_help("a path is relative to the scene's folder")
                })?;
                entry.insert(if is_wgsl(path) {
                    wgsl_to_spirv(&bytes, shader).map_err(in_file(path))?
                } else {
                    bytes
                });
            }
        }

        let (mut files, mut instructions) = (BTreeMap::new(), 0);
        for (_, shader @ ShaderSource { path, .. }) in &wanted {
            if let Entry::Vacant(entry) = files.entry(shader.file_key()) {
                let file = this.parse(path, &contents[&shader.file_key()], &mut instructions);
                entry.insert(file.map_err(in_file(path))?);
            }
        }
        let mut translated = this.translate(&wanted, &files)?.into_iter();
        for &(index, shader) in &wanted {
            let id = match &files[&shader.file_key()] {
                File::Clif(by_stage) => this.find(index, by_stage)?,
                File::SpirV(_) => translated.next().expect("each has been translated"),
            };
            if this.pipeline.shader(id).local_bytes as usize > MAX_RECORD_BYTES {
                let message = format!("`local_bytes` is over a record's {MAX_RECORD_BYTES} bytes");
                return Err(this.blame(index, message).into());
            }
            if let Some(lanes) = scene.subgroup_size {
                this.pipeline.require_subgroup_size(id, lanes);
            }
            this.pipeline.set_origin(id, shader.path.to_string_lossy());
            this.ids.insert(index, id);
        }
        Ok(this)
    }

    fn blame(&self, index: usize, message: String) -> SceneError {
        self.scene.origin.blame_span(self.scene.shader_spans.get(index).cloned(), message)
    }

    /// Parses one file. `instructions` is the total of all CLIF files so far, which has a limit.
    fn parse<'a>(
        &mut self,
        path: &'s Path,
        bytes: &'a [u8],
        instructions: &mut usize,
    ) -> Result<File<'a>, Error> {
        if !is_clif(path) {
            #[cfg(feature = "spirv")]
            return crate::spirv::Module::parse(bytes).map(Box::new).map(File::SpirV);
            #[cfg(not(feature = "spirv"))]
            return Ok(File::SpirV(Default::default()));
        }
        let mut by_stage = ByStage::new();
        for id in self.pipeline.add_module(Module::parse(&String::from_utf8_lossy(bytes))?) {
            let shader = self.pipeline.shader(id);
            let stage = match shader.stage {
                // A hand-written shader finds its continuations in the callable table.
                Stage::Continuation | Stage::RayGenContinuation => Stage::Callable,
                stage => stage,
            };
            by_stage.entry(stage).or_default().push((shader.name(), id));
            self.paths.push(path);
            *instructions += shader.function.dfg.num_insts();
        }
        self.scene.limits.check_pipeline(*instructions)?;
        by_stage.values_mut().for_each(|shaders| shaders.sort());
        Ok(File::Clif(by_stage))
    }

    /// Finds one of [`Scene::shaders`] in its CLIF file.
    fn find(&self, index: usize, by_stage: &ByStage) -> Result<ShaderId, SceneError> {
        let ShaderSource { stage, entry, .. } = &self.scene.shaders[index];
        let shaders = by_stage.get(stage).map_or(&[][..], Vec::as_slice);
        let help = match (shaders, &shaders[shaders.partition_point(|(name, _)| name < entry)..]) {
            ([(_, only)], _) if entry == "main" => return Ok(*only),
            (_, [(name, id), ..]) if name == entry => return Ok(*id),
            ([], _) => format!("none of its functions has the comment `; stage: {stage}`"),
            _ => format!("`entry` can be {}", list(shaders.iter().map(|it| &*it.0))),
        };
        Err(self.missing(index).with_help(help))
    }

    fn missing(&self, index: usize) -> SceneError {
        let ShaderSource { stage, path, entry, .. } = &self.scene.shaders[index];
        self.blame(index, format!("`{}` has no {stage} shader called `{entry}`", path.display()))
    }

    /// Adds the wanted SPIR-V shaders, in order. Translating them together limits their total size
    /// before the work starts.
    #[cfg(feature = "spirv")]
    fn translate(
        &mut self,
        wanted: &[(usize, &'s ShaderSource)],
        files: &BTreeMap<FileKey<'s>, File>,
    ) -> Result<Vec<ShaderId>, RunError> {
        let constants = Vec::from_iter(
            wanted.iter().map(|(_, it)| (it.specializations(), it.specialization_data())),
        );
        let mut sources = Vec::new();
        for (&(index, ShaderSource { stage, path, entry, .. }), (constants, data)) in
            wanted.iter().zip(&constants)
        {
            let File::SpirV(module) = &files[&self.scene.shaders[index].file_key()] else {
                continue;
            };
            let entry = module.entry_point(entry, *stage).map_err(|error| {
                self.missing(index).with_help(error.help().unwrap_or(error.message()))
            })?;
            let source = crate::spirv::Source::new(module, entry);
            sources.push(source.with_constants(constants).with_constant_data(data));
            self.paths.push(path);
        }
        // The shaders do not depend on the target.
        let Scene { robust_buffer_access, null_descriptors, limits, .. } = *self.scene;
        let options = crate::CompileOptions {
            robust_buffer_access,
            null_descriptors,
            limits,
            ..Default::default()
        };
        let compiler = crate::Compiler::new(Default::default()).with_options(options);
        self.pipeline.add_spirv(&compiler, &sources).map_err(|error| RunError::Compiler {
            path: error.shader().map(|index| self.paths[index].to_owned()),
            error,
        })
    }

    #[cfg(not(feature = "spirv"))]
    fn translate(
        &self,
        wanted: &[(usize, &ShaderSource)],
        files: &BTreeMap<FileKey<'s>, File>,
    ) -> Result<Vec<ShaderId>, RunError> {
        let is_spirv = |it: &ShaderSource| matches!(files[&it.file_key()], File::SpirV(_));
        let help = "xelift was built without its `spirv` feature";
        match wanted.iter().find(|(_, it)| is_spirv(it)) {
            Some(&(index, _)) => Err(self.missing(index).with_help(help).into()),
            None => Ok(Vec::new()),
        }
    }
}

impl ShaderSource {
    fn file_key(&self) -> FileKey<'_> {
        (&self.path, is_wgsl(&self.path).then_some(&self.constants))
    }
}

#[cfg(feature = "spirv")]
impl ShaderSource {
    fn specializations(&self) -> Vec<crate::spirv::Specialization> {
        let constant = |(&id, bytes): (_, &Vec<u8>)| crate::spirv::Specialization {
            id,
            bits: crate::scene::data::little_endian(bytes),
        };
        self.constants.iter().map(constant).collect()
    }

    /// Only the module knows which constants are arrays, so each is offered as one too.
    fn specialization_data(&self) -> Vec<crate::spirv::SpecializationData<'_>> {
        let constants = self.constants.iter();
        constants.map(|(&id, bytes)| crate::spirv::SpecializationData { id, bytes }).collect()
    }
}

pub(super) fn is_clif(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("clif"))
}

fn is_wgsl(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("wgsl"))
}

#[cfg(feature = "wgsl")]
fn wgsl_to_spirv(text: &[u8], shader: &ShaderSource) -> Result<Vec<u8>, Error> {
    crate::wgsl::to_spirv_specialized(&String::from_utf8_lossy(text), &shader.specializations())
}

#[cfg(not(feature = "wgsl"))]
fn wgsl_to_spirv(_: &[u8], _: &ShaderSource) -> Result<Vec<u8>, Error> {
    Err(Error::new(crate::ErrorKind::Unsupported, "xelift was built without its `wgsl` feature"))
}

fn in_file(path: &Path) -> impl Fn(Error) -> RunError {
    move |error| RunError::Compiler { path: Some(path.to_owned()), error }
}
