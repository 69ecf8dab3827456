//! From the text of a `scene.toml` to a checked [`Scene`].

mod descriptors;
mod images;
mod node;
mod placement;
mod resources;
mod samplers;
mod structures;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::data::Scalar;
use super::error::Origin;
use super::{Record, Scene, SceneError, ShaderSource};
use crate::{Pipeline, Stage};
pub(crate) use node::list;
use node::{Node, Result};

/// Far above any scene whose large data is in files, and quick to parse.
pub(super) const MAX_TEXT_BYTES: usize = 4 << 20;
/// The TOML parser takes a kilobyte for each table, so this keeps it within 256 MiB.
const MAX_KEYS: usize = 1 << 18;
/// The least that anything with a name costs the simulator.
const PAGE_BYTES: usize = 4096;
/// The default limit on buffers, images, records and acceleration structures together. It keeps a
/// mistyped size from exhausting the host's memory, and has room for 5 million triangles.
const DEFAULT_MEMORY_MIB: usize = 2048;
/// The most that `max_memory_mib` can be: a tebibyte, far above any GPU's memory.
const MAX_MEMORY_MIB: usize = 1 << 20;
/// A descriptor has 32 bits for a size, and a device needs some room to align the buffer.
const MAX_BUFFER_BYTES: usize = 4095 << 20;
/// Vulkan's least `maxRayDispatchInvocationCount`.
const MAX_INVOCATIONS: u64 = 1 << 30;
/// Vulkan 1.4's least `maxPushConstantsSize`.
const MAX_PUSH_CONSTANT_BYTES: usize = 256;
/// Vulkan's least `maxShaderGroupStride`, less the identifier.
pub(crate) const MAX_RECORD_BYTES: usize = 4096 - 32;

/// The keys that stand above the first table.
const SETTINGS: [&str; 12] = [
    "launch",
    "max_memory_mib",
    "max_recursion_depth",
    "max_callable_depth",
    "robust_buffer_access",
    "null_descriptors",
    "partially_bound",
    "check_images",
    "allow_races",
    "skip_triangles",
    "skip_aabbs",
    "push_constants",
];
const TABLES: [&str; 13] = [
    "raygen", "miss", "hit", "callable", "compute", "set", "buffer", "image", "texture", "sampler",
    "blas", "tlas", "output",
];

/// The keys that a compute scene cannot have.
const RAY_TRACING_KEYS: [&str; 8] = [
    "raygen",
    "miss",
    "hit",
    "callable",
    "max_recursion_depth",
    "max_callable_depth",
    "skip_triangles",
    "skip_aabbs",
];

pub(super) fn scene(text: &str, path: &Path) -> Result<Scene> {
    check_size(text).map_err(|limit| {
        SceneError::new(path, format!("the scene has more than {limit}"))
            .with_help("keep large data in files of its own, as in `data.file = \"mesh.bin\"`")
    })?;
    // TOML has no line that ends in CR alone. Spans stay as they are in the file.
    let text = &text.replace("\r\n", " \n").replace('\r', "\n");
    let root = DeTable::parse(text).map_err(|error| {
        SceneError::new(path, format!("this is not TOML: {}", error.message()))
            .at(text, error.span().unwrap_or_default())
    })?;
    let root = Spanned::new(0..0, DeValue::Table(root.into_inner()));
    let root = Node { path, text, key: "scene", value: &root };
    root.allow(&[&SETTINGS[..], &TABLES].concat())?;
    let missing =
        |what, help| SceneError::new(path, format!("the scene has no {what}")).with_help(help);
    if root.get("launch").is_none() {
        return Err(missing("`launch`", "start the file with a line such as `launch = [64, 64]`"));
    }
    if root.get("compute").is_some() {
        if let Some(node) = RAY_TRACING_KEYS.into_iter().find_map(|key| root.get(key)) {
            let error = node.error(format!("a scene with `[compute]` cannot have `{}`", node.key));
            return Err(error
                .with_help("a scene launches either a compute shader or a ray-tracing pipeline"));
        }
    } else if root.get("raygen").is_none() {
        let help =
            "add a table `[raygen]` or `[compute]`, with a line such as `shader = \"main.spv\"`";
        return Err(missing("`raygen` and no `compute`", help));
    }
    Reader::new(root)?.scene(root)
}

/// The limit that a text is past. Keys are counted before parsing, by the `=` or `.` that follows
/// each. A key that a `]` follows costs the parser little.
fn check_size(text: &str) -> std::result::Result<(), String> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(format!("{} MiB", MAX_TEXT_BYTES >> 20));
    }
    let words = text.split([' ', '\t', '\r', '\n', ',', '[', ']', '}']);
    let keys =
        words.filter(|word| word.parse::<f64>().is_err()).flat_map(|it| it.matches(['=', '.']));
    if keys.count() > MAX_KEYS { Err(format!("{MAX_KEYS} keys")) } else { Ok(()) }
}

/// The entries of a table such as `buffer`, in the order of their names.
struct Names<'a> {
    kind: &'a str,
    entries: Vec<Node<'a>>,
}

impl<'a> Names<'a> {
    fn new(root: Node<'a>, kind: &'a str) -> Result<Self> {
        let mut entries = root.named(kind)?;
        entries.sort_by_key(|entry| entry.key);
        Ok(Self { kind, entries })
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.entries.binary_search_by_key(&name, |entry| entry.key).ok()
    }

    /// The index of the entry that a string names.
    fn resolve(&self, reference: Node<'_>) -> Result<usize> {
        let (kind, name) = (self.kind, reference.string()?);
        self.find(name).ok_or_else(|| {
            let help = match list(self.entries.iter().map(|entry| entry.key)) {
                known if known.is_empty() => format!("the scene has no {kind}"),
                known => format!("the scene has {known}"),
            };
            reference.error(format!("no {kind} is named `{name}`")).with_help(help)
        })
    }
}

struct Reader<'a> {
    origin: Arc<Origin>,
    launch: [u32; 3],
    buffers: Names<'a>,
    images: Names<'a>,
    textures: Names<'a>,
    samplers: Names<'a>,
    bottom_levels: Names<'a>,
    top_levels: Names<'a>,
    memory_mib: usize,
    /// What is left of that memory, in bytes.
    budget: std::cell::Cell<usize>,
}

/// The distinct shaders so far, each with its index and where it is first named.
type Shaders = HashMap<ShaderSource, (usize, Range<usize>)>;

impl<'a> Reader<'a> {
    fn new(root: Node<'a>) -> Result<Self> {
        let memory_mib =
            root.optional("max_memory_mib", |node| node.integer(1..=MAX_MEMORY_MIB))?;
        let memory_mib = memory_mib.unwrap_or(DEFAULT_MEMORY_MIB);
        let reader = Self {
            origin: Arc::new(Origin { path: root.path.to_owned(), text: root.text.to_owned() }),
            launch: launch(root.required("launch")?)?,
            buffers: Names::new(root, "buffer")?,
            images: Names::new(root, "image")?,
            textures: Names::new(root, "texture")?,
            samplers: Names::new(root, "sampler")?,
            bottom_levels: Names::new(root, "blas")?,
            top_levels: Names::new(root, "tlas")?,
            memory_mib,
            budget: memory_mib.saturating_mul(1 << 20).into(),
        };
        let Self { buffers, images, textures, samplers, bottom_levels, top_levels, .. } = &reader;
        for names in [buffers, images, textures, samplers, bottom_levels, top_levels] {
            names.entries.iter().try_for_each(|&entry| reader.spend(entry, PAGE_BYTES))?;
        }
        for (first, second) in
            [(buffers, images), (buffers, textures), (images, textures), (textures, samplers)]
        {
            if let Some(twin) = second.entries.iter().find(|entry| first.find(entry.key).is_some())
            {
                return Err(twin.error(format!("`{}` also names a {}", twin.key, first.kind)));
            }
        }
        Ok(reader)
    }

    /// Accounts for memory before it is allocated.
    fn spend(&self, node: Node<'_>, bytes: usize) -> Result<()> {
        let left = self.budget.get().checked_sub(bytes).ok_or_else(|| {
            node.error(format!("the scene needs more than {} MiB", self.memory_mib)).with_help(
                "raise `max_memory_mib` at the top of the file, or check the sizes; an image \
                 without a `size` has the launch's",
            )
        })?;
        self.budget.set(left);
        Ok(())
    }

    fn scene(&self, root: Node<'a>) -> Result<Scene> {
        let buffers = each(&self.buffers.entries, |node| self.buffer(node))?;
        let mut images = each(&self.images.entries, |node| self.image(node, false))?;
        images.extend(each(&self.textures.entries, |node| self.image(node, true))?);
        self.check_placements(&buffers, &images)?;
        let samplers = each(&self.samplers.entries, samplers::standalone)?;

        let mut shaders = Shaders::new();
        root.optional("raygen", |node| node.require(node.items().len() == 1, "one record"))?;
        let compute = root.optional("compute", |node| {
            node.allow(&["shader", "subgroup_size", "first_workgroup"])?;
            add_shader(node.required("shader")?, Stage::Compute, &mut shaders)
        })?;
        let subgroup_size = root.get("compute").and_then(|node| node.get("subgroup_size"));
        let subgroup_size = subgroup_size.map(|node| {
            let lanes = node.integer(8..=32_u32)?;
            node.require(lanes.is_power_of_two(), "8, 16 or 32").map(|()| lanes)
        });
        let first_workgroup = root.get("compute").and_then(|node| node.get("first_workgroup"));
        let mut table = |key, stage| -> Result<Vec<_>> {
            let nodes = Vec::from_iter(root.get(key).into_iter().flat_map(Node::items));
            let read = |&node: &Node<'a>| {
                let record = self.record(node, stage, &mut shaders)?;
                let is_allowed = nodes.len() == 1 || !record.repeats;
                node.require(is_allowed, "a table of one record, since that `repeats`")?;
                Ok(record)
            };
            nodes.iter().map(read).collect()
        };
        let raygen = table("raygen", Some(Stage::RayGen))?.pop().unwrap_or_default();
        let (miss, hit) = (table("miss", Some(Stage::Miss))?, table("hit", None)?);
        let callable = table("callable", Some(Stage::Callable))?;
        let in_order = shaders.into_iter().map(|(shader, (index, span))| (index, (shader, span)));
        let (shaders, shader_spans) = in_order.collect::<BTreeMap<_, _>>().into_values().unzip();

        let depth = root.optional("max_recursion_depth", |node| node.integer(0..=31))?;
        let callable_depth = root.optional("max_callable_depth", |node| {
            node.integer(0..=Pipeline::MAX_CALLABLE_DEPTH)
        })?;
        let is_on = |key| Ok(root.optional(key, Node::boolean)?.unwrap_or(false));
        let null_descriptors = is_on("null_descriptors")?;
        let nulls = descriptors::Nulls { null_descriptors, holes: is_on("partially_bound")? };
        Ok(Scene {
            launch: self.launch,
            max_recursion_depth: depth.unwrap_or(1),
            max_callable_depth: callable_depth.unwrap_or(Pipeline::MAX_DEPTH),
            robust_buffer_access: is_on("robust_buffer_access")?,
            null_descriptors,
            checks_images: root.optional("check_images", Node::boolean)?.unwrap_or(true),
            allows_races: is_on("allow_races")?,
            subgroup_size: subgroup_size.transpose()?,
            first_workgroup: first_workgroup.map_or(Ok([0; 3]), |it| axes(it, "x, y, z", 0))?,
            limits: Default::default(),
            flags: crate::PipelineFlags {
                skip_triangles: is_on("skip_triangles")?,
                skip_aabbs: is_on("skip_aabbs")?,
            },
            push_constants: self.short_data(root.get("push_constants"), MAX_PUSH_CONSTANT_BYTES)?,
            shaders,
            shader_spans,
            origin: self.origin.clone(),
            image_names: [&self.images, &self.textures]
                .into_iter()
                .flat_map(|it| &it.entries)
                .map(|entry| entry.key.to_owned())
                .collect(),
            buffer_names: self.buffers.entries.iter().map(|entry| entry.key.to_owned()).collect(),
            compute,
            raygen,
            miss,
            hit,
            callable,
            bindings: root
                .optional("set", |node| self.bindings(node, &images, &samplers, nulls))?
                .unwrap_or_default(),
            outputs: each(&root.named("output")?, |node| self.output(node, &buffers, &images))?,
            bottom_levels: each(&self.bottom_levels.entries, |node| {
                self.geometries(node, &buffers)
            })?,
            top_levels: each(&self.top_levels.entries, |node| self.instances(node))?,
            buffers,
            images,
        })
    }

    /// `stage` is that of the table's one shader, or `None` for the hit table.
    fn record(
        &self,
        node: Node<'a>,
        stage: Option<Stage>,
        shaders: &mut Shaders,
    ) -> Result<Record> {
        let mut read = |key, stage| node.optional(key, |node| add_shader(node, stage, shaders));
        let mut record = Record::default();
        if let Some(stage) = stage {
            node.allow(&["shader", "data", "repeats"])?;
            if stage != Stage::Miss {
                node.required("shader")?;
            }
            record.general = read("shader", stage)?;
        } else {
            node.allow(&["closest_hit", "any_hit", "intersection", "data", "repeats"])?;
            record.closest_hit = read("closest_hit", Stage::ClosestHit)?;
            record.any_hit = read("any_hit", Stage::AnyHit)?;
            record.intersection = read("intersection", Stage::Intersection)?;
        }
        // Every record of a table is as long as the longest.
        self.spend(node, MAX_RECORD_BYTES)?;
        record.data = self.short_data(node.get("data"), MAX_RECORD_BYTES)?;
        record.repeats = node.optional("repeats", Node::boolean)?.unwrap_or(false);
        Ok(record)
    }
}

fn each<'a, T>(nodes: &[Node<'a>], read: impl Fn(Node<'a>) -> Result<T>) -> Result<Vec<T>> {
    nodes.iter().copied().map(read).collect()
}

/// Up to three numbers. Each is at least `least`, which the missing ones are too.
fn axes(node: Node<'_>, names: &str, least: u32) -> Result<[u32; 3]> {
    node.require(
        (1..=3).contains(&node.items().len()) && node.as_str().is_none(),
        format!("`[{names}]`, or the first of those"),
    )?;
    let mut axes = [least; 3];
    for (axis, item) in axes.iter_mut().zip(node.items()) {
        *axis = item.integer(least..=MAX_INVOCATIONS as u32)?;
    }
    Ok(axes)
}

fn launch(node: Node<'_>) -> Result<[u32; 3]> {
    let launch = axes(node, "width, height, depth", 1)?;
    let invocations = launch.iter().fold(1_u64, |all, &side| all.saturating_mul(side.into()));
    node.require(invocations <= MAX_INVOCATIONS, "at most 2^30 invocations")?;
    Ok(launch)
}

/// The index of the shader that a node names.
fn add_shader(node: Node<'_>, stage: Stage, shaders: &mut Shaders) -> Result<usize> {
    let next = shaders.len();
    Ok(shaders.entry(shader(node, stage)?).or_insert((next, node.value.span())).0)
}

fn shader(node: Node<'_>, stage: Stage) -> Result<ShaderSource> {
    let file = match node.as_str() {
        Some(_) => node,
        None => node.allow(&["path", "entry", "constants"]).and_then(|()| node.required("path"))?,
    };
    let path = file.file()?;
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    file.require(
        ["spv", "wgsl", "clif"].iter().any(|it| ending == *it),
        "a `.spv`, `.wgsl` or `.clif` file",
    )
    .map_err(|error| error.with_help("`glslc --target-env=vulkan1.2` makes SPIR-V from GLSL"))?;
    let constants = node.optional("constants", |node| node.numbered(u32::MAX))?.unwrap_or_default();
    Ok(ShaderSource {
        stage,
        path,
        entry: node.optional("entry", Node::string)?.unwrap_or("main").to_owned(),
        constants: constants
            .into_iter()
            .map(|(id, node)| Ok((id, constant(node)?)))
            .collect::<Result<_>>()?,
    })
}

fn constant(node: Node<'_>) -> Result<Vec<u8>> {
    if let Some(value) = node.value.get_ref().as_bool() {
        return Ok(u32::from(value).to_le_bytes().into());
    }
    node.require(
        node.value.get_ref().is_table(),
        "a boolean, or a typed number such as `{ u32 = 4 }`",
    )?;
    let (number, scalar) = node.one_of(&Scalar::NAMED)?;
    number.require(number.items().len() > 0, "one or more numbers")?;
    let mut bytes = Vec::new();
    number.pack(scalar, &mut bytes).map(|()| bytes)
}
