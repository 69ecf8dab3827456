//! From the files that a scene names to the shaders of a pipeline.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::path::Path;

use super::read::{MAX_RECORD_BYTES, list};
use super::{RunError, Scene, SceneError, ShaderSource};
use crate::{Error, Module, Pipeline, Shader, ShaderId, Stage};

/// A pipeline without groups.
pub(super) struct Shaders<'s> {
    scene: &'s Scene,
    pub pipeline: Pipeline,
    /// The file of each shader of the pipeline.
    pub paths: Vec<&'s Path>,
    /// For each of [`Scene::shaders`].
    pub ids: Vec<ShaderId>,
}

enum File<'a> {
    /// Its shaders, which are in the pipeline already: by stage, and sorted by name.
    Clif(BTreeMap<Stage, Vec<(String, ShaderId)>>),
    #[cfg(feature = "spirv")]
    SpirV(Box<crate::spirv::Module<'a>>),
    #[cfg(not(feature = "spirv"))]
    SpirV(std::marker::PhantomData<&'a [u8]>),
}

impl<'s> Shaders<'s> {
    pub(super) fn load(
        scene: &'s Scene,
        mut read: impl FnMut(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<Self, RunError> {
        let mut this = Self { scene, pipeline: Pipeline::new(), paths: vec![], ids: vec![] };
        let mut contents = BTreeMap::new();
        for (index, ShaderSource { path, .. }) in scene.shaders.iter().enumerate() {
            if let Entry::Vacant(entry) = contents.entry(path) {
                entry.insert(read(path).map_err(|error| {
                    this.blame(index, format!("cannot read `{}`: {error}", path.display()))
                        .with_help("a path is relative to the scene's folder")
                })?);
            }
        }

        let (mut files, mut instructions) = (BTreeMap::new(), 0);
        for (index, ShaderSource { path, .. }) in scene.shaders.iter().enumerate() {
            if let Entry::Vacant(entry) = files.entry(path) {
                entry.insert(this.parse(path, &contents[path]).map_err(in_file(path))?);
            }
            let id = this.find(index, &files[path])?;
            let Shader { function, local_bytes, .. } = this.pipeline.shader(id);
            if *local_bytes as usize > MAX_RECORD_BYTES {
                let message = format!("`local_bytes` is over a record's {MAX_RECORD_BYTES} bytes");
                return Err(this.blame(index, message).into());
            }
            instructions += function.dfg.num_insts();
            Pipeline::check_size(instructions).map_err(in_file(path))?;
            this.ids.push(id);
        }
        Ok(this)
    }

    fn blame(&self, index: usize, message: String) -> SceneError {
        self.scene.origin.blame_span(self.scene.shader_spans.get(index).cloned(), message)
    }

    fn parse<'a>(&mut self, path: &'s Path, bytes: &'a [u8]) -> Result<File<'a>, Error> {
        if !path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("clif")) {
            #[cfg(feature = "spirv")]
            return crate::spirv::Module::parse(bytes).map(Box::new).map(File::SpirV);
            #[cfg(not(feature = "spirv"))]
            return Ok(File::SpirV(Default::default()));
        }
        let mut by_stage = BTreeMap::<_, Vec<_>>::new();
        for id in self.pipeline.add_module(Module::parse(&String::from_utf8_lossy(bytes))?) {
            let shader = self.pipeline.shader(id);
            let stage = match shader.stage {
                // A hand-written shader finds its continuations in the callable table.
                Stage::Continuation | Stage::RayGenContinuation => Stage::Callable,
                stage => stage,
            };
            by_stage.entry(stage).or_default().push((shader.name(), id));
            self.paths.push(path);
        }
        by_stage.values_mut().for_each(|shaders| shaders.sort());
        Ok(File::Clif(by_stage))
    }

    /// One of [`Scene::shaders`], in its file.
    fn find(&mut self, index: usize, file: &File) -> Result<ShaderId, RunError> {
        let ShaderSource { stage, path, entry, .. } = &self.scene.shaders[index];
        let help = match file {
            File::Clif(by_stage) => {
                let shaders = by_stage.get(stage).map_or(&[][..], Vec::as_slice);
                match (shaders, &shaders[shaders.partition_point(|(name, _)| name < entry)..]) {
                    ([(_, only)], _) if entry == "main" => return Ok(*only),
                    (_, [(name, id), ..]) if name == entry => return Ok(*id),
                    ([], _) => format!("none of its functions has the comment `; stage: {stage}`"),
                    _ => format!("`entry` can be {}", list(shaders.iter().map(|it| &*it.0))),
                }
            }
            #[cfg(feature = "spirv")]
            File::SpirV(module) => match module.entry_point(entry, *stage) {
                Ok(entry) => {
                    let shader =
                        module.translate(entry, &self.scene.shaders[index].specializations());
                    self.paths.push(path);
                    return Ok(self.pipeline.add_shader(shader.map_err(in_file(path))?));
                }
                Err(error) => error.help().unwrap_or(error.message()).to_owned(),
            },
            #[cfg(not(feature = "spirv"))]
            File::SpirV(_) => "xelift was built without its `spirv` feature".to_owned(),
        };
        let message = format!("`{}` has no {stage} shader called `{entry}`", path.display());
        Err(self.blame(index, message).with_help(help).into())
    }
}

#[cfg(feature = "spirv")]
impl ShaderSource {
    fn specializations(&self) -> Vec<crate::spirv::Specialization> {
        let constant = |(&id, bytes): (_, &Vec<u8>)| crate::spirv::Specialization {
            id,
            bits: super::data::little_endian(bytes),
        };
        self.constants.iter().map(constant).collect()
    }
}

fn in_file(path: &Path) -> impl Fn(Error) -> RunError {
    move |error| RunError::Compiler { path: Some(path.to_owned()), error }
}
