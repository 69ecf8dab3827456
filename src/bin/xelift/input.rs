//! The files that make up a pipeline.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use xelift::scene::{Runtime, Scene};
use xelift::{
    CompiledPipeline, Compiler, Key, Link, Module, PassTimes, Pipeline, ShaderId, Target, spirv,
    wgsl,
};

use crate::diagnostic::{Diagnostic, Result};
use crate::options::CompilerOptions;

/// Far above any real shader, and a stop for `/dev/zero`.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// A code image can have 4 GiB, and read-only data 1 GiB.
const MAX_STORED_BYTES: u64 = 6 << 30;

/// What a file holds, by its ending.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Clif,
    SpirV,
    Wgsl,
    Scene,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default() {
            ending if ending.eq_ignore_ascii_case("spv") => Self::SpirV,
            ending if ending.eq_ignore_ascii_case("wgsl") => Self::Wgsl,
            ending if ending.eq_ignore_ascii_case("toml") => Self::Scene,
            _ => Self::Clif,
        }
    }
}

/// [`Format::of`] also takes files with other endings for CLIF.
pub fn is_named_clif(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("clif"))
}

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    read_at_most(path, MAX_FILE_BYTES)
}

fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limit {
            return Err(io::Error::other(format!("it is over {} MiB", limit >> 20)));
        }
        Ok(bytes)
    };
    read().map_err(Diagnostic::io("read", path)).map_err(|error| advise_on_folder(error, path))
}

/// Opens a stored pipeline, which has to be for this target.
pub fn read_stored(path: &Path, target: Target) -> Result<CompiledPipeline> {
    // Only a file that is known to be so large is read past the usual limit.
    let size = path.metadata().map_or(0, |metadata| metadata.len());
    let bytes = read_at_most(path, size.clamp(MAX_FILE_BYTES, MAX_STORED_BYTES))?;
    let opened = CompiledPipeline::from_bytes(&bytes);
    let (compiled, _) = opened.map_err(|error| Diagnostic::compiler(&error, Some(path)))?;
    let stored_for = compiled.target();
    if stored_for != target {
        let message =
            format!("the pipeline is compiled for {stored_for}, but the target is {target}");
        let help = format!("add `--target {stored_for}`, or compile it again for {target}");
        return Err(Diagnostic::new(message).at(path, None).with_help(help));
    }
    Ok(compiled)
}

pub fn read_scene(path: &Path) -> Result<Scene> {
    Scene::load(path).map_err(|error| match Format::of(path) {
        Format::Scene => error.into(),
        _ if path.is_dir() => advise_on_folder(error.into(), path),
        _ => Diagnostic::from(error)
            .with_help("`run` takes a `scene.toml`, which names the shaders and their resources"),
    })
}

fn advise_on_folder(error: Diagnostic, path: &Path) -> Diagnostic {
    match path.join("scene.toml") {
        scene if scene.is_file() => error.with_help(format!("try `{}`", scene.display())),
        _ => error,
    }
}

/// The arguments that name a pipeline and its target.
#[derive(clap::Args)]
pub struct Input {
    /// `.clif`, `.spv` and `.wgsl` files that form one pipeline, or one `scene.toml`
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    pub options: CompilerOptions,

    /// How deeply traces nest [default: the scene's, or 31 for loose files]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=i64::from(Pipeline::MAX_DEPTH)))]
    max_recursion_depth: Option<u32>,

    /// How deeply callable shaders nest [default: the scene's, or 31 for loose files]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=i64::from(Pipeline::MAX_CALLABLE_DEPTH)))]
    max_callable_depth: Option<u32>,
}

impl Input {
    /// Brings every file into memory.
    pub fn read(&self) -> Result<Sources<'_>> {
        let scene = match &self.files[..] {
            [path] if Format::of(path) == Format::Scene => {
                let mut scene = read_scene(path)?;
                scene.max_recursion_depth =
                    self.max_recursion_depth.unwrap_or(scene.max_recursion_depth);
                scene.max_callable_depth =
                    self.max_callable_depth.unwrap_or(scene.max_callable_depth);
                self.options.apply_to(&mut scene);
                Some(scene)
            }
            files if files.iter().any(|path| Format::of(path) == Format::Scene) => {
                let message = "a scene is a whole pipeline, so it must be the only file\n";
                clap::Error::raw(ErrorKind::ArgumentConflict, message).exit()
            }
            _ => None,
        };
        let paths = match &scene {
            Some(scene) => scene.shaders.iter().map(|shader| &shader.path).collect(),
            None => Vec::from_iter(&self.files),
        };
        let mut contents = BTreeMap::new();
        for path in paths {
            if !contents.contains_key(path) {
                // The scene knows which of its lines names the file.
                let in_scene = |error| match scene.as_ref().map(Runtime::load) {
                    Some(Err(placed)) => placed.into(),
                    _ => error,
                };
                contents.insert(path.clone(), read_file(path).map_err(in_scene)?);
            }
        }
        Ok(Sources { input: self, scene, contents })
    }
}

/// The bytes of a pipeline's files.
pub struct Sources<'a> {
    input: &'a Input,
    scene: Option<Scene>,
    contents: BTreeMap<PathBuf, Vec<u8>>,
}

impl Sources<'_> {
    /// Whether a file is SPIR-V, or becomes it.
    pub fn has_spirv(&self) -> bool {
        self.contents.keys().any(|path| Format::of(path) != Format::Clif)
    }

    /// The key of what `compiler` makes of these files.
    pub fn key(&self, compiler: &Compiler) -> Key {
        let Input { files, max_recursion_depth, max_callable_depth, .. } = self.input;
        let (description, paths) = match &self.scene {
            Some(scene) => {
                let checks = (scene.robust_buffer_access, scene.null_descriptors);
                let depths = (scene.max_recursion_depth, scene.max_callable_depth);
                let description = format!(
                    "{:?}",
                    (scene.group_names(), scene.layout(), checks, depths, scene.flags)
                );
                (description, Vec::from_iter(scene.shaders.iter().map(|shader| &shader.path)))
            }
            None => {
                (format!("{max_recursion_depth:?} {max_callable_depth:?}"), files.iter().collect())
            }
        };
        let mut seen = BTreeSet::new();
        let paths = paths.into_iter().filter(|&path| self.scene.is_none() || seen.insert(path));
        let contents = paths.map(|path| &self.contents[path][..]);
        compiler.key_of_sources([description.as_bytes()].into_iter().chain(contents))
    }

    fn reader(&self) -> impl Fn(&Path) -> io::Result<Vec<u8>> {
        |path| Ok(self.contents[path].clone())
    }

    /// Parses the CLIF and translates the SPIR-V, unless that is left to the compilation.
    pub fn load(&self) -> Result<Loaded<'_>> {
        if let Some(scene) = &self.scene {
            return Ok(match self.input.options.link {
                Link::Separate => Loaded::Apart(scene, self),
                _ => Loaded::Scene(Runtime::with_files(scene, self.reader())?),
            });
        }
        let (mut pipeline, mut paths) = (Pipeline::new(), Vec::new());
        let (compiler, mut instructions) = (self.input.options.compiler(), 0);
        for path in &self.input.files {
            for id in add_file(&mut pipeline, &compiler, path, &self.contents[path])? {
                instructions += pipeline.shader(id).function.dfg.num_insts();
                pipeline.set_origin(id, path.to_string_lossy());
                paths.push(path.as_path());
            }
            compiler
                .options()
                .limits
                .check_pipeline(instructions)
                .map_err(|error| Diagnostic::compiler(&error, Some(path)))?;
        }
        pipeline.add_default_groups();
        let Input { max_recursion_depth, max_callable_depth, .. } = *self.input;
        pipeline.max_recursion_depth = max_recursion_depth.unwrap_or(pipeline.max_recursion_depth);
        pipeline.max_callable_depth = max_callable_depth.unwrap_or(pipeline.max_callable_depth);
        Ok(Loaded::Loose { pipeline, paths })
    }
}

/// Adds all the shaders of a loose file.
fn add_file(
    pipeline: &mut Pipeline,
    compiler: &Compiler,
    path: &Path,
    bytes: &[u8],
) -> Result<Vec<ShaderId>> {
    let blame = |error| Diagnostic::compiler(&error, Some(path));
    if let format @ (Format::SpirV | Format::Wgsl) = Format::of(path) {
        let made =
            (format == Format::Wgsl).then(|| wgsl::to_spirv(&String::from_utf8_lossy(bytes)));
        let made = made.transpose().map_err(blame)?;
        let binary = spirv::Module::parse(made.as_deref().unwrap_or(bytes)).map_err(blame)?;
        let entries = binary.entry_points().iter();
        let sources = Vec::from_iter(entries.map(|entry| spirv::Source::new(&binary, entry)));
        return pipeline.add_spirv(compiler, &sources).map_err(blame);
    }

    let module =
        Module::parse(&String::from_utf8_lossy(bytes)).map_err(|error| {
            match is_named_clif(path) {
        true => blame(error),
        false => blame(error).with_note(
            "this file was read as CLIF; SPIR-V must end in `.spv`, and `glslc` makes it from GLSL",
        ),
    }
        })?;
    if module.shaders.is_empty() {
        let help = "put a comment such as `; stage: raygen` inside a function's braces";
        return Err(Diagnostic::new("the file has no shader").at(path, None).with_help(help));
    }
    Ok(pipeline.add_module(module))
}

/// A pipeline that knows the file of each of its shaders.
pub enum Loaded<'a> {
    Loose {
        pipeline: Pipeline,
        paths: Vec<&'a Path>,
    },
    Scene(Runtime<'a>),
    /// A scene that is loaded bit by bit, as its libraries are compiled.
    Apart(&'a Scene, &'a Sources<'a>),
}

impl Loaded<'_> {
    pub fn compile(&self, compiler: &Compiler) -> Result<(CompiledPipeline, PassTimes)> {
        match self {
            Self::Apart(scene, sources) => {
                Ok(scene.compile_apart_with_files(compiler, sources.reader())?)
            }
            _ => self.with_pipeline(|pipeline| compiler.compile_timed(pipeline)),
        }
    }

    /// Gives the pipeline to the compiler, and finds the file that an error is about.
    pub fn with_pipeline<T>(
        &self,
        compile: impl FnOnce(&Pipeline) -> xelift::Result<T>,
    ) -> Result<T> {
        match self {
            Self::Apart(scene, sources) => {
                let runtime = Runtime::with_files(scene, sources.reader())?;
                Self::Scene(runtime.with_fixed_layout()).with_pipeline(compile)
            }
            Self::Scene(runtime) => {
                compile(runtime.pipeline()).map_err(|error| runtime.explain(error).into())
            }
            Self::Loose { pipeline, paths } => compile(pipeline).map_err(|error| {
                Diagnostic::compiler(&error, error.shader().and_then(|it| paths.get(it).copied()))
            }),
        }
    }
}
