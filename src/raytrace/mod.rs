//! Lowers a pipeline's shaders to kernels that use only low-level intrinsics.
//!
//! `docs/pipelines.md` describes the calling convention. In order:
//!
//! 1. [`source`] finds out what each shader uses, and [`header`] gives payloads their place.
//! 2. [`body`] makes functions of the shaders that can trace or call, and simplifies them.
//! 3. [`sites`] works out who can return to whom, and which dwords of a payload matter.
//! 4. [`candidates`] lowers any-hit and intersection shaders.
//! 5. [`split`] cuts the bodies at their sites, and saves what crosses them.
//! 6. [`grouping`] and [`assemble`] put the pieces together into kernels.

mod assemble;
mod binding_uses;
mod body;
mod builtins;
mod candidates;
mod constant_data;
mod crossings;
mod demote;
mod emit;
mod frame;
mod globals;
mod grouping;
mod header;
mod inputs;
mod pipeline;
mod query;
mod ray;
mod segments;
mod sites;
mod source;
mod split;
mod structures;
mod survey;

use std::collections::BTreeSet;

use cranelift_codegen::ir::{Function, UserFuncName};
use rustc_hash::FxHashMap;

pub(crate) use assemble::selector;
pub use pipeline::{Group, GroupId, Pipeline, ShaderId};

use self::assemble::Assembler;
use self::body::Body;
use self::candidates::Candidates;
use self::header::{Channel, Header};
use self::sites::{SiteId, Sites};
use self::source::Source;
use crate::abi::GlobalsLayout;
use crate::abi::layout::{self, record};
use crate::{BindingUse, Error, ErrorKind, Intrinsic, Result, Shader, Stage, Target, ir};

/// Promotes a function's locals and simplifies it.
pub(crate) type Simplify<'a> = &'a mut dyn FnMut(&mut Function);

/// Whoever does the work on each shader and kernel, perhaps on several threads.
pub(crate) trait Jobs {
    /// The results in the order of the items, or the error of the first item that has one.
    fn map<T: Send, R: Send>(
        &mut self,
        items: Vec<T>,
        job: impl Fn(T, Simplify) -> Result<R> + Sync,
    ) -> Result<Vec<R>>;
}

/// Something that a KSP can point to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Start {
    /// The call-stack handler, which the hardware spawns in place of a null shader.
    Handler,
    /// A shader that only returns, which software spawns in place of a null one.
    Empty(Channel),
    Shader(ShaderId),
    /// An intersection shader with an any-hit shader inlined.
    Procedural {
        intersection: ShaderId,
        any_hit: ShaderId,
    },
    /// The code after a trace or a call.
    Resume(SiteId),
}

/// A kernel, before the passes that each kernel goes through by itself.
pub(crate) struct KernelSource {
    pub shader: Shader,
    /// Its entrances.
    pub starts: Vec<Start>,
    /// The shaders that its code comes from.
    pub shaders: Vec<ShaderId>,
}

impl KernelSource {
    fn whole(id: ShaderId, shader: Shader) -> Self {
        Self { shader, starts: vec![Start::Shader(id)], shaders: vec![id] }
    }

    /// Says which shader is at fault, if the kernel has only one.
    pub(crate) fn blame(&self, error: Error) -> Error {
        if let [only] = self.shaders[..] { error.in_shader(only.index()) } else { error }
    }
}

/// A lowered pipeline.
pub(crate) struct Program {
    pub kernels: Vec<KernelSource>,
    /// The two slots of each group's identifier.
    pub groups: Vec<[Option<Start>; 2]>,
    pub layout: GlobalsLayout,
    pub binding_uses: Vec<BindingUse>,
    /// The shaders' read-only data.
    pub constant_data: Vec<u8>,
    pub sw_stack_bytes: u32,
    /// Whether an invocation may access an image in two of its threads.
    pub images_accessed_later: bool,
}

impl Start {
    fn shader(self) -> Option<ShaderId> {
        match self {
            Self::Shader(shader) | Self::Procedural { intersection: shader, .. } => Some(shader),
            _ => None,
        }
    }

    /// Where the globals hold its KSP, unless shader records do.
    pub(crate) fn place(self, globals: &GlobalsLayout) -> Option<u32> {
        match self {
            Self::Handler => Some(layout::globals::CALL_STACK_HANDLER),
            Self::Empty(Channel::Ray) => Some(layout::globals::EMPTY_MISS),
            Self::Empty(Channel::Callable) => Some(layout::globals::EMPTY_CALLABLE),
            Self::Resume(site) => Some(globals.continuations + site * record::KSP_BYTES),
            Self::Shader(_) | Self::Procedural { .. } => None,
        }
    }
}

/// Lowers the pipeline's `shaders`, which are verified, inlined and sorted by ID.
pub(crate) fn lower(
    pipeline: &Pipeline,
    mut shaders: Vec<(ShaderId, Shader)>,
    target: Target,
    jobs: &mut impl Jobs,
) -> Result<Program> {
    let constant_data = constant_data::lower(&mut shaders)?;
    let sources = source::examine(pipeline, shaders, jobs)?;
    let groups = pipeline.groups().map(|(_, group)| starts(group, &sources));
    let groups = groups.collect::<Result<Vec<_>>>()?;
    let mut binding_uses = binding_uses::find(&sources);
    let header = Header::new(&sources);
    let images_accessed_later = source::may_access_images_twice(&sources);
    let has_own_stack = |it: &Source| it.is_hand_written && it.survey.uses(Intrinsic::SwStackPtr);
    let own_stack_bytes =
        sources.iter().any(has_own_stack).then_some(pipeline.hand_written_stack_bytes);

    let (mut kernels, mut bodies, mut judges) = (Vec::new(), Vec::new(), Vec::new());
    for mut source in sources {
        match source.shader.stage {
            _ if source.is_hand_written => {
                kernels.push(KernelSource::whole(source.id, source.shader))
            }
            Stage::RayGen if source.sites().next().is_none() => {
                query::lower(&mut source.shader.function, &source.survey)
                    .map_err(|error| error.in_shader(source.id.index()))?;
                kernels.push(KernelSource::whole(source.id, source.shader));
            }
            Stage::AnyHit | Stage::Intersection => judges.push(source),
            _ => bodies.push(source),
        }
    }
    let mut bodies = jobs.map(bodies, |source, simplify| Body::new(source, &header, simplify))?;
    let mut sites = Sites::find(&bodies, &header);
    for (stage, name) in [(Stage::Miss, "call_stack_handler"), (Stage::Callable, "empty_callable")]
    {
        if sites.has(Channel::of_stage(stage)) {
            bodies.push(Body::empty(stage, name, &header));
        }
    }
    let sw_stack_bytes = split::split_all(pipeline, &mut bodies, &mut sites, &header)?;

    let whole = kernels.len();
    let mut candidates =
        Candidates { header: &header, sites: &sites, target, may_terminate: false };
    // Groups can pair each intersection shader with each any-hit shader.
    let second_slots: BTreeSet<_> = groups.iter().filter_map(|slots| slots[1]).collect();
    ir::check_total(second_slots.iter().map(|&start| candidates::size(start, &judges)))?;
    for start in second_slots {
        kernels.extend(candidates.lower(start, &judges)?);
    }
    let in_kernels = kernels.iter_mut().enumerate().map(|(at, it)| (&mut it.shader, at < whole));
    let in_bodies = bodies.iter_mut().map(|body| (&mut body.shader, false));
    let layout = globals::lower(in_kernels.chain(in_bodies), pipeline.min_runtime_value_bytes);
    binding_uses.retain(|it| layout.binding(it.set, it.binding).is_some());

    let may_terminate = candidates.may_terminate;
    let spawned = grouping::group(&bodies, &mut sites, may_terminate);
    let continuations = layout.continuations;
    let assembler = Assembler { bodies: &bodies, sites: &sites, header: &header, continuations };
    let raygens = bodies.iter().filter(|body| body.shader.stage == Stage::RayGen);
    kernels.extend(raygens.map(|body| assembler.walker(body)));
    kernels.extend(jobs.map(spawned, |entrances, _| Ok(assembler.spawned(&entrances)))?);
    kernels.sort_by_key(|kernel| kernel.starts.iter().filter_map(|it| it.shader()).min().ok_or(()));
    make_names_unique(&mut kernels);

    let sw_stack_bytes = sw_stack_bytes.max(own_stack_bytes.unwrap_or(0));
    Ok(Program {
        kernels,
        groups,
        layout,
        binding_uses,
        constant_data,
        sw_stack_bytes,
        images_accessed_later,
    })
}

fn starts(group: Group, sources: &[Source]) -> Result<[Option<Start>; 2]> {
    let (closest_hit, any_hit, intersection) = match group {
        Group::General(shader) => return Ok([Some(Start::Shader(shader)), None]),
        Group::Hit { closest_hit, any_hit, intersection } => (closest_hit, any_hit, intersection),
    };
    let source = |id| &sources[source::index_of(sources, id)];
    let second = match (intersection.map(source), any_hit.map(source)) {
        (Some(outer), Some(inner)) if outer.is_hand_written != inner.is_hand_written => {
            let message = "an intersection shader and its any-hit shader must both follow the \
                           protocol by hand, or neither";
            let error = Error::new(ErrorKind::Invalid, message).in_function(&outer.shader.function);
            return Err(error.in_shader(outer.id.index()));
        }
        (Some(outer), Some(inner)) if !outer.is_hand_written => {
            Some(Start::Procedural { intersection: outer.id, any_hit: inner.id })
        }
        _ => intersection.or(any_hit).map(Start::Shader),
    };
    Ok([closest_hit.map(Start::Shader), second])
}

/// The first kernel of each name keeps it, and later ones get `_2`, `_3` and so on.
fn make_names_unique(kernels: &mut [KernelSource]) {
    let names: Vec<_> = kernels.iter().map(|kernel| kernel.shader.name()).collect();
    let mut uses: FxHashMap<&str, u32> = names.iter().map(|name| (name.as_str(), 0)).collect();
    for (kernel, name) in kernels.iter_mut().zip(&names) {
        let mut number = uses[name.as_str()] + 1;
        if number > 1 {
            while uses.contains_key(format!("{name}_{number}").as_str()) {
                number += 1;
            }
            kernel.shader.function.name = UserFuncName::testcase(format!("{name}_{number}"));
        }
        uses.insert(name, number);
    }
}
