//! Scenes: one launch of a pipeline, written down in a `scene.toml` with its resources and the
//! results that it should give. `docs/scenes.md` describes the format.
//!
//! Reading a scene, uploading it and comparing its outputs involve no compiler, so any runtime can
//! share them. [`Runtime`] compiles a scene's shaders, and launches it through [`crate::runtime`].
//!
//! ```
//! use xelift::Target;
//! use xelift::scene::{Leaves, Scene};
//! use xelift::sim::{Options, Simulator};
//!
//! let scene = Scene::load("tests/scenes/triangle/scene.toml")?;
//! let mut gpu = Simulator::new(Target::Xe2, Options::default());
//! let resources = scene.upload(&mut gpu, Leaves::Paired)?;
//!
//! // Nothing has run, so the image is still black.
//! let color = &scene.outputs[0];
//! let comparison = color.compare(&resources.read(&gpu, color)?)?;
//! assert!(comparison.is_some_and(|comparison| !comparison.passes()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod data;
mod error;
mod geometry;
mod output;
mod picture;
mod read;
mod run;
mod upload;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use data::Data;
pub use error::SceneError;
pub use output::{Comparison, Output};

pub use crate::DescriptorKind;
pub use crate::bvh::Leaves;
pub(crate) use picture::encode_png;
pub use run::{Run, RunError, Runtime, Watch};
pub use upload::{Resource, Resources};

use crate::device::{self, Format, Sampler};
use crate::{DescriptorCount, PipelineLayout, SetLayout, Stage};
use geometry::{Geometry, Instance};

/// A checked scene.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scene {
    /// Width, height and depth: of rays, or in a compute scene of workgroups.
    pub launch: [u32; 3],
    /// How deeply traces nest, counting those of raygen as 1.
    pub max_recursion_depth: u32,
    /// How deeply callable shaders nest.
    pub max_callable_depth: u32,
    /// The kinds of geometry that traces skip.
    pub flags: crate::PipelineFlags,
    /// As [`CompileOptions`](crate::CompileOptions) has it, for the scene's SPIR-V.
    pub robust_buffer_access: bool,
    /// Likewise.
    pub null_descriptors: bool,
    /// Likewise, for loading its shaders. They are the default ones, since the file has no key for them.
    pub limits: crate::Limits,
    /// Whether a launch refuses an image that differs from its declaration.
    pub checks_images: bool,
    /// Whether the simulator has to run it without [`finds_races`](crate::sim::Options::finds_races).
    pub allows_races: bool,
    /// The runtime values, from dword 0.
    pub push_constants: Data,
    /// Each distinct shader once, in the order of first use.
    pub shaders: Vec<ShaderSource>,
    /// The compute shader, as an index into [`Self::shaders`]. A scene that has one has no tables.
    pub compute: Option<usize>,
    /// The lanes that the compute shader requires of a subgroup.
    pub subgroup_size: Option<u32>,
    /// The ID of the compute shader's first workgroup.
    pub first_workgroup: [u32; 3],
    /// The raygen record, which is null in a compute scene.
    pub raygen: Record,
    /// The miss table.
    pub miss: Vec<Record>,
    /// The hit table.
    pub hit: Vec<Record>,
    /// The callable table.
    pub callable: Vec<Record>,
    /// By set and binding number.
    pub bindings: BTreeMap<(u32, u32), Binding>,
    /// In the order of their names.
    pub outputs: Vec<Output>,
    pub(crate) origin: Arc<error::Origin>,
    /// Where in the scene's text each shader is first named.
    pub(crate) shader_spans: Vec<Range<usize>>,
    pub(crate) buffer_names: Vec<String>,
    pub(crate) buffers: Vec<Buffer>,
    /// Storage images, then textures.
    pub(crate) images: Vec<Image>,
    pub(crate) image_names: Vec<String>,
    pub(crate) bottom_levels: Vec<Vec<Geometry>>,
    pub(crate) top_levels: Vec<Vec<Instance>>,
}

impl Scene {
    /// Reads a `scene.toml` and the data files that it names. Shaders and expected outputs are
    /// left for their users to read.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, SceneError> {
        let path = path.as_ref();
        let bytes = data::read_file(path, read::MAX_TEXT_BYTES)
            .map_err(|error| SceneError::new(path, format!("cannot read the scene: {error}")))?;
        Self::parse(&String::from_utf8_lossy(&bytes), path)
    }

    /// As [`Self::load`], if the file at `path` held `text`.
    ///
    /// ```
    /// use xelift::scene::Scene;
    ///
    /// let scene = Scene::parse("launch = [8, 4]\nraygen.shader = 'main.spv'", "scene.toml")?;
    /// assert_eq!(scene.launch, [8, 4, 1]);
    /// assert_eq!(Scene::parse("\nlunch = [8, 4]", "scene.toml").unwrap_err().line(), Some(2));
    /// # Ok::<(), xelift::scene::SceneError>(())
    /// ```
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self, SceneError> {
        read::scene(text, path.as_ref())
    }

    /// A layout of the scene's push constants and bindings, in pushed sets.
    pub fn layout(&self) -> PipelineLayout {
        let mut layout =
            PipelineLayout::new().with_runtime_values(self.push_constants.len() as u32);
        for (&(set, number), binding) in &self.bindings {
            let count = DescriptorCount::Fixed(binding.resources.len().max(1) as u32);
            let members = layout.sets.remove(&set).unwrap_or_else(SetLayout::pushed);
            layout.sets.insert(set, members.with_array(number, binding.kind, count));
        }
        layout
    }

    /// The records of the raygen, miss, hit and callable tables, in that order.
    pub fn tables(&self) -> [&[Record]; 4] {
        let raygen = if self.compute.is_some() { &[] } else { std::slice::from_ref(&self.raygen) };
        [raygen, &self.miss, &self.hit, &self.callable]
    }
}

/// An entry point of a `.spv`, `.wgsl` or `.clif` file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ShaderSource {
    /// The stage that the scene uses it as.
    pub stage: Stage,
    /// The file, joined to the scene's folder.
    pub path: PathBuf,
    /// The name of the entry point.
    pub entry: String,
    /// The little-endian bytes of each specialization constant, by ID. A boolean takes four.
    pub constants: BTreeMap<u32, Vec<u8>>,
}

/// A record of a shader table. Shaders are indices into [`Scene::shaders`]; a record with none is
/// a null record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The shader of a raygen, miss or callable record.
    pub general: Option<usize>,
    /// The closest-hit shader of a hit record.
    pub closest_hit: Option<usize>,
    /// The any-hit shader of a hit record.
    pub any_hit: Option<usize>,
    /// The intersection shader of a hit record for AABBs.
    pub intersection: Option<usize>,
    /// The local arguments.
    pub data: Data,
    /// Whether it serves every index, as the only record of a table with a stride of 0.
    pub repeats: bool,
}

impl Record {
    /// Its general, closest-hit, any-hit and intersection shaders.
    pub fn shaders(&self) -> [Option<usize>; 4] {
        [self.general, self.closest_hit, self.any_hit, self.intersection]
    }
}

/// An array of descriptors. [`Resources::bound`] gives their contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// The type of each descriptor.
    pub kind: DescriptorKind,
    pub(crate) resources: Vec<Descriptor>,
}

impl Binding {
    /// Whether an element is a null descriptor, or a hole in a partially bound array.
    pub fn is_null(&self, element: usize) -> bool {
        self.resources.get(element) == Some(&Descriptor::default())
    }
}

/// The default is a null descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Descriptor {
    /// Of a top-level structure, a buffer or an image, as the binding's kind says.
    pub index: Option<usize>,
    pub sampler: Option<Sampler>,
}

/// Where the bytes of a buffer or an image lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Placement {
    #[default]
    Anywhere,
    At(u64),
    /// Within another buffer or image, which is no part itself.
    Part {
        whole: usize,
        offset: u64,
    },
}

/// A top level that shaders reach by an address within a buffer.
#[derive(Clone, Debug)]
pub(crate) struct EmbeddedStructure {
    pub top_level: usize,
    /// The bytes of the buffer that it may take.
    pub room: Range<u64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Buffer {
    /// The bytes past the data are zero.
    pub size: usize,
    pub data: Data,
    /// What a texel buffer's descriptor sees in it.
    pub format: Option<Format>,
    pub placement: Placement,
    pub structures: Vec<EmbeddedStructure>,
}

#[derive(Clone, Debug)]
pub(crate) struct Image {
    /// Its address is 0.
    pub shape: device::Image,
    pub sampler: Sampler,
    pub texels: Buffer,
    /// The bytes of its texels that have no memory.
    pub non_resident: Vec<std::ops::Range<u64>>,
}
