//! The input of the compiler: shaders, and the groups that shader tables refer to.

use cranelift_codegen::ir::Function;

use crate::{Error, ErrorKind, Module, Result, Shader, Stage};

/// A shader of a [`Pipeline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ShaderId(pub(super) usize);

impl ShaderId {
    /// Shaders are numbered from 0 in the order that they were added.
    pub fn index(self) -> usize {
        self.0
    }
}

/// A group of a [`Pipeline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupId(usize);

impl GroupId {
    /// Groups are numbered from 0 in the order that they were added.
    pub fn index(self) -> usize {
        self.0
    }
}

/// What one shader record runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    /// A raygen, miss or callable shader, or a hand-written continuation.
    General(ShaderId),
    /// The shaders for AABBs if there is an intersection shader, and otherwise for triangles.
    Hit {
        /// Runs for the nearest hit.
        closest_hit: Option<ShaderId>,
        /// Judges each candidate that is not opaque.
        any_hit: Option<ShaderId>,
        /// Reports the candidates within an AABB.
        intersection: Option<ShaderId>,
    },
}

impl Group {
    /// Its shaders, each with the stage that its place demands.
    fn members(self) -> impl Iterator<Item = (ShaderId, Option<Stage>)> {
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
    /// Each with the index of its helpers.
    shaders: Vec<(Shader, usize)>,
    helpers: Vec<Vec<Function>>,
    groups: Vec<Group>,
    /// How deeply traces nest, counting those of raygen as 1. The default is the most: 31.
    pub max_recursion_depth: u32,
    /// How deeply callable shaders nest. The default is 8, and the most 31.
    pub max_callable_depth: u32,
    /// The size of the software stack for shaders that call `xe_sw_stack_ptr` themselves. The
    /// default is 1024.
    pub hand_written_stack_bytes: u32,
    /// Room to keep for runtime values even if no intrinsic reads them, for shaders that load them
    /// through `xe_global_ptr`. The default is 0.
    pub min_runtime_value_bytes: u32,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self::new()
    }
}

impl Pipeline {
    /// The limit of [`Self::max_recursion_depth`] and [`Self::max_callable_depth`].
    pub const MAX_DEPTH: u32 = 31;

    /// Refuses more CLIF instructions than one pipeline may have once its helpers are inlined.
    /// The compiler asks this itself. Ask it while translating entry points to stop early, since
    /// any number of them can share one large function.
    ///
    /// ```
    /// assert!(xelift::Pipeline::check_size(usize::MAX).is_err());
    /// ```
    pub fn check_size(instructions: usize) -> Result<()> {
        crate::ir::check_total([instructions])
    }

    /// The limit of a software stack, and of the runtime values, in bytes.
    pub(super) const MAX_BYTES: u32 = (1 << 20) - 64;

    /// A pipeline without shaders.
    pub fn new() -> Self {
        Self {
            shaders: Vec::new(),
            helpers: Vec::new(),
            groups: Vec::new(),
            max_recursion_depth: Self::MAX_DEPTH,
            max_callable_depth: 8,
            hand_written_stack_bytes: 1024,
            min_runtime_value_bytes: 0,
        }
    }

    /// A pipeline of all the shaders in these modules. Each general shader is a group; then
    /// closest-hit and any-hit shaders pair up in order, and intersection shaders join the last
    /// hit groups.
    pub fn from_modules(modules: impl IntoIterator<Item = Module>) -> Self {
        let mut pipeline = Self::new();
        let [mut closest_hits, mut any_hits, mut intersections] = [const { Vec::new() }; 3];
        for module in modules {
            for shader in pipeline.add_module(module) {
                match pipeline.shader(shader).stage {
                    Stage::ClosestHit => closest_hits.push(shader),
                    Stage::AnyHit => any_hits.push(shader),
                    Stage::Intersection => intersections.push(shader),
                    _ => _ = pipeline.add_group(Group::General(shader)),
                }
            }
        }
        let count = closest_hits.len().max(any_hits.len()).max(intersections.len());
        let first_procedural = count - intersections.len();
        pipeline.groups.extend((0..count).map(|index| Group::Hit {
            closest_hit: closest_hits.get(index).copied(),
            any_hit: any_hits.get(index).copied(),
            intersection: index.checked_sub(first_procedural).map(|index| intersections[index]),
        }));
        pipeline
    }

    /// Adds a module's shaders, in order. Only those that a group names are compiled.
    pub fn add_module(&mut self, module: Module) -> Vec<ShaderId> {
        let first = self.shaders.len();
        self.shaders.extend(module.shaders.into_iter().map(|shader| (shader, self.helpers.len())));
        self.helpers.push(module.helpers);
        (first..self.shaders.len()).map(ShaderId).collect()
    }

    /// Adds a shader that calls no helpers.
    pub fn add_shader(&mut self, shader: Shader) -> ShaderId {
        self.add_module(Module { shaders: vec![shader], helpers: Vec::new() })[0]
    }

    /// Adds a group. Compiling checks that its shaders have the right stages.
    pub fn add_group(&mut self, group: Group) -> GroupId {
        self.groups.push(group);
        GroupId(self.groups.len() - 1)
    }

    /// A shader of this pipeline.
    ///
    /// # Panics
    /// If the ID comes from another pipeline with more shaders.
    pub fn shader(&self, shader: ShaderId) -> &Shader {
        &self.shaders[shader.0].0
    }

    /// The groups, in order.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (GroupId, Group)> {
        self.groups.iter().enumerate().map(|(index, &group)| (GroupId(index), group))
    }

    pub(crate) fn helpers(&self, shader: ShaderId) -> &[Function] {
        &self.helpers[self.shaders[shader.0].1]
    }

    /// Checks the limits and the groups, and returns the shaders that groups name, in order.
    pub(crate) fn check(&self) -> Result<Vec<ShaderId>> {
        for (what, value, limit) in [
            ("recursion depth", self.max_recursion_depth, Self::MAX_DEPTH),
            ("callable depth", self.max_callable_depth, Self::MAX_DEPTH),
            ("stack size", self.hand_written_stack_bytes, Self::MAX_BYTES),
            ("size of the runtime values", self.min_runtime_value_bytes, Self::MAX_BYTES),
        ] {
            if value > limit {
                let message = format!("the {what} is {value}, but can be at most {limit}");
                return Err(Error::new(ErrorKind::Limit, message));
            }
        }
        let mut used = Vec::with_capacity(self.shaders.len());
        for (index, group) in self.groups.iter().enumerate() {
            for (shader, wanted) in group.members() {
                self.check_member(index, shader, wanted)?;
                used.push(shader);
            }
        }
        used.sort_unstable();
        used.dedup();
        Ok(used)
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
        let wanted = wanted.map_or("raygen, miss or callable", Stage::name);
        let message = format!("the stage is {}, but group {group} needs {wanted}", shader.stage);
        Err(invalid(message).in_function(&shader.function).in_shader(id.0))
    }
}
