//! The input of the compiler: shaders, and the groups that shader tables refer to.

use std::collections::BTreeMap;
use std::sync::Arc;

use cranelift_codegen::ir::Function;

use crate::ir::BufferUse;
#[cfg(feature = "spirv")]
use crate::{Compiler, spirv};
use crate::{Error, ErrorKind, Limits, Module, PipelineLayout, Result, Shader, Stage};

/// A shader of a [`Pipeline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ShaderId(pub(crate) usize);

impl ShaderId {
    /// Shaders are numbered from 0 in the order that they were added.
    pub fn index(self) -> usize {
        self.0
    }
}

/// A group of a [`Pipeline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupId(pub(crate) usize);

impl GroupId {
    /// Groups are numbered from 0 in the order that they were added.
    pub fn index(self) -> usize {
        self.0
    }
}

/// What one shader record runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Group {
    /// A raygen, miss or callable shader, or a hand-written continuation.
    General(ShaderId),
    /// The shaders for AABBs if there is an intersection shader, and otherwise for triangles.
    Hit {
        /// Runs for the nearest hit.
        closest_hit: Option<ShaderId>,
        /// Accepts or ignores each candidate hit that is not opaque.
        any_hit: Option<ShaderId>,
        /// Reports the candidates within an AABB.
        intersection: Option<ShaderId>,
    },
}

impl Group {
    /// Its shaders, each with the stage that its position in the group demands.
    pub(crate) fn members(self) -> impl Iterator<Item = (ShaderId, Option<Stage>)> {
        let members = match self {
            Self::General(shader) => [(Some(shader), None), (None, None), (None, None)],
            Self::Hit { closest_hit, any_hit, intersection } => [
                (closest_hit, Some(Stage::ClosestHit)),
                (any_hit, Some(Stage::AnyHit)),
                (intersection, Some(Stage::Intersection)),
            ],
        };
        members.into_iter().filter_map(|(shader, stage)| Some((shader?, stage)))
    }
}

/// Vulkan's flags of a ray-tracing pipeline. They apply to its traces and not to its ray queries,
/// and shaders do not see them among the ray's flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PipelineFlags {
    /// Rays pass through all triangles.
    pub skip_triangles: bool,
    /// Rays pass through all boxes, and no intersection shader runs.
    pub skip_aabbs: bool,
}

impl PipelineFlags {
    /// The ray flags that every trace gains.
    pub(crate) fn ray_flags(self) -> u32 {
        use crate::lower::structures::ray_flags::{SKIP_AABBS, SKIP_TRIANGLES};
        (u32::from(self.skip_triangles) * SKIP_TRIANGLES)
            | (u32::from(self.skip_aabbs) * SKIP_AABBS)
    }
}

/// Where a shader of a pipeline comes from.
#[derive(Clone, Debug, Hash)]
enum Origin {
    /// The caller, who may have put anything in it. With the index of its helpers.
    Caller(usize),
    /// The SPIR-V front end, directly.
    #[cfg_attr(not(feature = "spirv"), expect(dead_code))]
    Translated(BufferUse),
}

/// Shaders that are compiled together, because they can call each other.
///
/// ```
/// use xelift::{Group, Module, Pipeline};
///
/// let module = Module::parse("function %main() {\n ; stage: raygen\n block0:\n return\n }")?;
/// let mut pipeline = Pipeline::new();
/// let shaders = pipeline.add_module(module);
/// let raygen = pipeline.add_group(Group::General(shaders[0]));
/// assert_eq!(raygen.index(), 0);
/// # Ok::<(), xelift::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pipeline {
    shaders: Vec<(Shader, Origin)>,
    helpers: Vec<Vec<Function>>,
    groups: Vec<Group>,
    group_names: BTreeMap<GroupId, Arc<str>>,
    /// How deeply traces nest, counting those of raygen as 1. The default is the most: 31.
    pub max_recursion_depth: u32,
    /// How deeply callable shaders nest. The default is 31, and the most 255.
    pub max_callable_depth: u32,
    /// The size of the software stack for shaders that call `xe_sw_stack_ptr` themselves. The
    /// default is 1024.
    pub hand_written_stack_bytes: u32,
    /// Room to keep for runtime values even if no intrinsic reads them, for shaders that load them
    /// through `xe_global_ptr`. The default is 0.
    pub min_runtime_value_bytes: u32,
    /// Fixes the sets, bindings and runtime values. With `None`, the default, the compiler packs
    /// what the shaders use, which moves when they change.
    pub layout: Option<PipelineLayout>,
    /// The kinds of geometry that traces skip. By default they skip none.
    pub flags: PipelineFlags,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self::new()
    }
}

impl Pipeline {
    /// The limit of [`Self::max_recursion_depth`], and the default of both depths.
    pub const MAX_DEPTH: u32 = 31;

    /// The limit of [`Self::max_callable_depth`], to which Vulkan sets none. A frame of 4 KiB at
    /// each level would fill the largest software stack.
    pub const MAX_CALLABLE_DEPTH: u32 = 255;

    /// [`Limits::check_pipeline`], with the default limits.
    ///
    /// ```
    /// assert!(xelift::Pipeline::check_size(usize::MAX).is_err());
    /// ```
    pub fn check_size(instructions: usize) -> Result<()> {
        Limits::DEFAULT.check_pipeline(instructions)
    }

    /// The limit of a software stack, and of the runtime values, in bytes. A link has 20 bits for
    /// the top of the stack, which is a multiple of 64.
    pub(crate) const MAX_BYTES: u32 = (1 << 20) - 64;

    /// A pipeline without shaders.
    pub fn new() -> Self {
        Self {
            shaders: Vec::new(),
            helpers: Vec::new(),
            groups: Vec::new(),
            group_names: BTreeMap::new(),
            max_recursion_depth: Self::MAX_DEPTH,
            max_callable_depth: Self::MAX_DEPTH,
            hand_written_stack_bytes: 1024,
            min_runtime_value_bytes: 0,
            layout: None,
            flags: PipelineFlags::default(),
        }
    }

    /// A pipeline of all the shaders in these modules, with [`Self::add_default_groups`].
    pub fn from_modules(modules: impl IntoIterator<Item = Module>) -> Self {
        let mut pipeline = Self::new();
        for module in modules {
            pipeline.add_module(module);
        }
        pipeline.add_default_groups();
        pipeline
    }

    /// Puts every shader so far into a new group. Each general shader is a group; then closest-hit
    /// and any-hit shaders pair up in order, and intersection shaders join the last hit groups.
    pub fn add_default_groups(&mut self) {
        let [mut closest_hits, mut any_hits, mut intersections] = [const { Vec::new() }; 3];
        for shader in (0..self.shaders.len()).map(ShaderId) {
            match self.shader(shader).stage {
                Stage::ClosestHit => closest_hits.push(shader),
                Stage::AnyHit => any_hits.push(shader),
                Stage::Intersection => intersections.push(shader),
                _ => _ = self.add_group(Group::General(shader)),
            }
        }
        let count = closest_hits.len().max(any_hits.len()).max(intersections.len());
        let first_procedural = count - intersections.len();
        self.groups.extend((0..count).map(|index| Group::Hit {
            closest_hit: closest_hits.get(index).copied(),
            any_hit: any_hits.get(index).copied(),
            intersection: index.checked_sub(first_procedural).map(|index| intersections[index]),
        }));
    }

    /// Adds a module's shaders, in order. Only those that a group names are compiled.
    pub fn add_module(&mut self, module: Module) -> Vec<ShaderId> {
        let first = self.shaders.len();
        let origin = Origin::Caller(self.helpers.len());
        self.shaders.extend(module.shaders.into_iter().map(|shader| (shader, origin.clone())));
        self.helpers.push(module.helpers);
        (first..self.shaders.len()).map(ShaderId).collect()
    }

    /// Adds a shader that calls no helpers.
    pub fn add_shader(&mut self, shader: Shader) -> ShaderId {
        self.add_module(Module { shaders: vec![shader], helpers: Vec::new() })[0]
    }

    /// Translates SPIR-V entry points on the compiler's threads, and adds them in order.
    ///
    /// Nobody can change these shaders, so they compile without Cranelift's verifier. If all the
    /// pipeline's shaders come this way, the compiler also knows which storage buffers are constant.
    /// After an error the pipeline is as it was, and the error's [`shader`](Error::shader) is the
    /// index that the shader at fault would have had.
    ///
    /// ```
    /// use xelift::{Compiler, Group, Pipeline, Stage, Target, spirv};
    ///
    /// # let bytes = include_bytes!("../tests/scenes/triangle/main.rgen.spv");
    /// let module = spirv::Module::parse(bytes)?;
    /// let source = spirv::Source::new(&module, module.entry_point("main", Stage::RayGen)?);
    /// let (compiler, mut pipeline) = (Compiler::new(Target::Xe2), Pipeline::new());
    /// let shaders = pipeline.add_spirv(&compiler, &[source])?;
    /// pipeline.add_group(Group::General(shaders[0]));
    /// compiler.compile(&pipeline)?;
    /// # Ok::<(), xelift::Error>(())
    /// ```
    #[cfg(feature = "spirv")]
    pub fn add_spirv(
        &mut self,
        compiler: &Compiler,
        sources: &[spirv::Source],
    ) -> Result<Vec<ShaderId>> {
        let first = self.shaders.len();
        let translations = compiler.translate_from(sources, first)?.into_iter();
        self.shaders.extend(translations.map(|it| (it.shader, Origin::Translated(it.buffers))));
        Ok((first..self.shaders.len()).map(ShaderId).collect())
    }

    /// Adds a group. Compiling checks that its shaders have the right stages.
    pub fn add_group(&mut self, group: Group) -> GroupId {
        self.groups.push(group);
        GroupId(self.groups.len() - 1)
    }

    /// Adds a group that [`CompiledPipeline::group_named`](crate::CompiledPipeline::group_named) finds
    /// again, also after linking and in a stored pipeline.
    pub fn add_named_group(&mut self, group: Group, name: &str) -> GroupId {
        let id = self.add_group(group);
        self.group_names.insert(id, name.into());
        id
    }

    /// A shader of this pipeline.
    ///
    /// # Panics
    /// If the ID comes from another pipeline with more shaders.
    pub fn shader(&self, shader: ShaderId) -> &Shader {
        &self.shaders[shader.0].0
    }

    /// Makes a compute shader require subgroups of this many lanes.
    ///
    /// # Panics
    /// As [`Self::shader`].
    pub fn require_subgroup_size(&mut self, shader: ShaderId, lanes: u32) {
        self.shaders[shader.0].0.workgroup.subgroup_size = Some(lanes);
    }

    /// Names the file that a shader was read from, for [reports](crate::debug).
    ///
    /// # Panics
    /// As [`Self::shader`].
    pub fn set_origin(&mut self, shader: ShaderId, path: impl Into<Arc<str>>) {
        self.shaders[shader.0].0.debug_info.origin = Some(path.into());
    }

    /// Gives an error about one of its shaders the source line.
    pub(crate) fn find_line(&self, error: Error) -> Error {
        match error.shader().and_then(|index| self.shaders.get(index)) {
            Some((shader, _)) => error.with_line_from(&shader.debug_info),
            None => error,
        }
    }

    /// The groups, in order.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (GroupId, Group)> {
        self.groups.iter().enumerate().map(|(index, &group)| (GroupId(index), group))
    }

    pub(crate) fn group(&self, group: GroupId) -> Group {
        self.groups[group.0]
    }

    pub(crate) fn group_name(&self, group: GroupId) -> Option<&Arc<str>> {
        self.group_names.get(&group)
    }

    pub(crate) fn helpers(&self, shader: ShaderId) -> &[Function] {
        match self.shaders[shader.0].1 {
            Origin::Caller(index) => &self.helpers[index],
            Origin::Translated(_) => &[],
        }
    }

    /// How a shader uses buffers, if it has come straight from the SPIR-V front end.
    pub(crate) fn translated_buffers(&self, shader: ShaderId) -> Option<&BufferUse> {
        match &self.shaders[shader.0].1 {
            Origin::Caller(_) => None,
            Origin::Translated(buffers) => Some(buffers),
        }
    }

    /// Hashes all that compiling it depends on.
    #[cfg(feature = "store")]
    pub(crate) fn hash_contents(&self, state: &mut impl std::hash::Hasher) {
        use std::hash::Hash;
        let Self {
            shaders,
            helpers,
            groups,
            group_names,
            max_recursion_depth,
            max_callable_depth,
            hand_written_stack_bytes,
            min_runtime_value_bytes,
            layout,
            flags,
        } = self;
        (groups, group_names, max_recursion_depth, max_callable_depth, layout, flags).hash(state);
        (hand_written_stack_bytes, min_runtime_value_bytes, shaders.len()).hash(state);
        for (shader, origin) in shaders {
            shader.hash_contents(state);
            origin.hash(state);
        }
        for functions in helpers {
            functions.len().hash(state);
            functions.iter().for_each(|function| crate::ir::hash_function(function, state));
        }
    }

    /// Checks the limits and these groups, and returns the shaders that they name, in order.
    pub(crate) fn check(&self, groups: &[GroupId]) -> Result<Vec<ShaderId>> {
        Self::check_depths(self.max_recursion_depth, self.max_callable_depth)?;
        check_at_most("stack size", self.hand_written_stack_bytes, Self::MAX_BYTES)?;
        check_at_most("size of the runtime values", self.min_runtime_value_bytes, Self::MAX_BYTES)?;
        let mut used = Vec::with_capacity(groups.len());
        for &group in groups {
            for (shader, wanted) in self.group(group).members() {
                self.check_member(group.0, shader, wanted)?;
                used.push(shader);
            }
        }
        used.sort_unstable();
        used.dedup();
        Ok(used)
    }

    pub(crate) fn check_depths(recursion: u32, callable: u32) -> Result<()> {
        check_at_most("recursion depth", recursion, Self::MAX_DEPTH)?;
        check_at_most("callable depth", callable, Self::MAX_CALLABLE_DEPTH)
    }

    fn check_member(&self, group: usize, id: ShaderId, wanted: Option<Stage>) -> Result<()> {
        let invalid = |message| Error::new(ErrorKind::Invalid, message);
        let Some((shader, _)) = self.shaders.get(id.0) else {
            return Err(invalid(format!("group {group} names a shader of another pipeline")));
        };
        let is_hit =
            matches!(shader.stage, Stage::ClosestHit | Stage::AnyHit | Stage::Intersection);
        if wanted == is_hit.then_some(shader.stage) {
            return Ok(());
        }
        let wanted = wanted.map_or("raygen, miss, callable or compute", Stage::name);
        let message = format!("the stage is {}, but group {group} needs {wanted}", shader.stage);
        Err(invalid(message).in_function(&shader.function).in_shader(id.0))
    }
}

fn check_at_most(what: &str, value: u32, limit: u32) -> Result<()> {
    if value <= limit {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Limit, format!("the {what} is {value}, but can be at most {limit}")))
}
