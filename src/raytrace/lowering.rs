//! The steps that see the whole pipeline, and what they keep between them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::body::{Body, UnsplitBody};
use super::header::{self, Channel, Header};
use super::hit_shaders::{self, HitShaderLowering};
use super::input::{self, InputShader};
use super::plan::{Contents, Parts, PlannedKernel};
use super::program::{KernelSource, Linkage, Program, Start};
use super::sites::Sites;
use super::{grouping, separate, split};
use crate::abi::GlobalsLayout;
use crate::compiler::Unit;
use crate::debug::{ChannelLayout, Finding, SiteTable};
use crate::ir::trim;
use crate::lower::{BindingUses, ConstantPool, GlobalReads, GlobalsNeeds, LaunchIdLocation, query};
use crate::{
    BindingUse, CompileOptions, Error, ErrorKind, Group, Intrinsic, Limits, Link, Pipeline, Result,
    Shader, ShaderId, Stage, Target,
};

/// A pipeline whose calling convention is settled.
pub(crate) struct Lowering<'a> {
    pipeline: &'a Pipeline,
    limits: Limits,
    /// The layout that it shares with the rest of its pipeline.
    shared_layout: Option<Arc<GlobalsLayout>>,
    header: Header,
    /// The KSPs of each group's identifier.
    groups: Vec<[Option<Start>; 4]>,
    constants: ConstantPool,
    linkage: Linkage,
    /// The shaders that are kernels as they stand: the hand-written shaders, the compute shaders,
    /// and the raygen shaders that neither trace nor call.
    whole_kernels: Vec<KernelSource>,
    /// The any-hit and intersection shaders.
    hit_shaders: Vec<InputShader>,
    binding_uses: BindingUses,
    hand_written_stack_bytes: u32,
    accesses_images_once: bool,
    /// The slow paths that have been taken before the shaders have sites.
    findings: Vec<(ShaderId, Finding)>,
    site_table: SiteTable,
}

/// A pipeline whose bodies have been split into continuations.
pub(crate) struct SplitPipeline<'a> {
    lowering: Lowering<'a>,
    bodies: Vec<Body>,
    sites: Sites,
    sw_stack_bytes: u32,
    hit_kernels: Vec<KernelSource>,
    /// Whether an any-hit or intersection shader may spawn the empty miss shader.
    may_terminate: bool,
    /// The uses of the bindings that are still read when the globals are laid out.
    live_uses: Vec<BindingUse>,
}

impl<'a> Lowering<'a> {
    /// Takes the shaders in the order of their IDs. Gives back the shaders that need a body.
    pub(crate) fn new(
        unit: &Unit<'a>,
        mut inputs: Vec<InputShader>,
        constants: ConstantPool,
        (target, options): (Target, CompileOptions),
    ) -> Result<(Self, Vec<InputShader>)> {
        let Unit { pipeline, link, .. } = *unit;
        let ray_format = target.description().ray_format;
        input::classify(unit, &mut inputs)?;
        let groups = unit.groups().map(|(_, group)| starts(group, &inputs));
        let has_own_stack =
            inputs.iter().any(|it| it.is_hand_written && it.info.uses(Intrinsic::SwStackPtr));
        let mut lowering = Self {
            pipeline,
            header: match link {
                Link::Whole => {
                    Header::new(&inputs, pipeline.flags, ray_format, options.payloads_in_memory)
                }
                Link::Separate => Header::fixed(pipeline.flags, ray_format),
            },
            constants,
            limits: options.limits,
            shared_layout: unit.layout.clone(),
            linkage: Linkage { flags: pipeline.flags, ..Linkage::default() },
            groups: groups.collect::<Result<_>>()?,
            whole_kernels: Vec::new(),
            hit_shaders: Vec::new(),
            binding_uses: BindingUses::default(),
            hand_written_stack_bytes: if has_own_stack {
                pipeline.hand_written_stack_bytes
            } else {
                0
            },
            accesses_images_once: link == Link::Whole && input::accesses_images_once(&inputs),
            findings: Vec::new(),
            site_table: SiteTable::default(),
        };
        if lowering.header.by_reference {
            lowering.site_table.map.payload_bytes =
                inputs.iter().flat_map(InputShader::local_payload_bytes).max();
            let causes = inputs.iter().filter_map(|it| Some((it.id, it.why_by_reference(link)?)));
            lowering.findings.extend(causes);
        }
        let mut need_bodies = Vec::new();
        for mut input in inputs {
            let translated = pipeline.translated_buffers(input.id);
            lowering.binding_uses.add(input.id, &input.shader.function, &input.info, translated);
            match input.shader.stage {
                stage if input.is_hand_written => {
                    lowering.linkage.has_hand_written |= stage.has_stack_ids();
                    lowering.whole_kernels.push(KernelSource::whole(input.id, input.shader));
                }
                Stage::RayGen | Stage::Compute if input.sites().next().is_none() => {
                    let findings =
                        query::lower(&mut input.shader.function, &input.info, ray_format)
                            .map_err(|error| error.in_shader(input.id.index()))?;
                    lowering.findings.extend(findings.into_iter().map(|it| (input.id, it)));
                    lowering.whole_kernels.push(KernelSource::whole(input.id, input.shader));
                }
                Stage::AnyHit | Stage::Intersection => lowering.hit_shaders.push(input),
                _ => need_bodies.push(input),
            }
        }
        Ok((lowering, need_bodies))
    }

    /// Turns a shader's payloads into arguments and results, and lowers its queries and builtins.
    pub(crate) fn make_body(&self, input: InputShader) -> Result<UnsplitBody> {
        UnsplitBody::new(input, &self.header)
    }

    /// The shaders that have no body, for a listing.
    pub(crate) fn shaders(&self) -> impl Iterator<Item = &Shader> {
        let whole = self.whole_kernels.iter().map(|kernel| &kernel.shader);
        whole.chain(self.hit_shaders.iter().map(|input| &input.shader))
    }

    /// From here on the code of several shaders can meet, so source locations become tags.
    fn number_sites(&mut self, bodies: &mut [UnsplitBody]) {
        let mut functions = Vec::new();
        for UnsplitBody { id, shader, findings, .. } in bodies {
            let id = id.expect("the stand-ins come later");
            self.findings.extend(findings.drain(..).map(|it| (id, it)));
            functions.push((id, &mut shader.function));
        }
        let whole = self.whole_kernels.iter_mut().map(|it| (it.shaders[0], &mut it.shader));
        let hits = self.hit_shaders.iter_mut().map(|it| (it.id, &mut it.shader));
        functions.extend(whole.chain(hits).map(|(id, shader)| (id, &mut shader.function)));
        functions.sort_unstable_by_key(|it| it.0);
        for (id, function) in functions {
            self.site_table.add(id, self.pipeline.shader(id), function);
        }
        for (id, finding) in self.findings.drain(..) {
            self.site_table.note(id, self.pipeline.shader(id), finding);
        }
    }

    /// Splits the bodies at their traces and calls, and lays out their frames.
    pub(crate) fn split(mut self, mut bodies: Vec<UnsplitBody>) -> Result<SplitPipeline<'a>> {
        self.number_sites(&mut bodies);
        let mut bodies: Vec<_> = bodies.into_iter().map(Body::new).collect();
        let header = &self.header;
        let mut sites = Sites::find(&bodies, header, !self.constants.data.is_empty());
        let stand_ins = [(Stage::Miss, "call_stack_handler"), (Stage::Callable, "empty_callable")];
        let frames_end = if header.link == Link::Whole {
            let needed = stand_ins.into_iter().filter(|it| sites.has(Channel::of_stage(it.0)));
            bodies.extend(needed.map(|(stage, name)| Body::empty(stage, name, header)));
            split::split_all(self.pipeline, &mut bodies, &mut sites, header)
                .map_err(|error| self.site_table.restore_error(error))?
        } else {
            let is_raygen = |body: &Body| body.shader.stage == Stage::RayGen;
            let returning = bodies.iter().find(|body| !is_raygen(body) && !body.exits.is_empty());
            self.linkage.returning = returning.and_then(|it| Some((it.id?, it.shader.name())));
            // Every trace goes back to a raygen shader, so its library brings the one stand-in.
            if bodies.iter().any(is_raygen) {
                bodies.push(Body::empty(stand_ins[0].0, stand_ins[0].1, header));
            }
            self.linkage.frames = separate::split_all(&mut bodies, &mut sites, header)
                .map_err(|error| self.site_table.restore_error(error))?;
            0
        };
        Ok(SplitPipeline {
            sw_stack_bytes: frames_end.max(self.hand_written_stack_bytes),
            lowering: self,
            bodies,
            sites,
            hit_kernels: Vec::new(),
            may_terminate: false,
            live_uses: Vec::new(),
        })
    }
}

impl SplitPipeline<'_> {
    /// All the code as it is now, for a listing.
    pub(crate) fn shaders(&self) -> impl Iterator<Item = Shader> {
        let hits = self.hit_kernels.iter().map(|kernel| &kernel.shader);
        let all = self.bodies.iter().map(|body| &body.shader).chain(self.lowering.shaders());
        all.chain(hits).cloned().map(|mut shader| {
            self.lowering.site_table.restore(&mut shader.function);
            shader
        })
    }

    /// Makes a kernel for each any-hit shader, intersection shader or pair that a group names.
    pub(crate) fn lower_hit_shaders(&mut self, target: Target) -> Result<()> {
        let Lowering { header, groups, hit_shaders, limits, pipeline, site_table, .. } =
            &mut self.lowering;
        let limits = *limits;
        let shaders = std::mem::take(hit_shaders);
        let mut lowering = HitShaderLowering {
            header,
            sites: &self.sites,
            target,
            limits,
            may_terminate: false,
            findings: Vec::new(),
        };
        // Groups can pair each intersection shader with each any-hit shader.
        let starts: BTreeSet<_> = groups.iter().filter_map(|ksps| ksps[1]).collect();
        limits
            .check_pipeline(starts.iter().map(|&start| hit_shaders::size(start, &shaders)).sum())?;
        for start in starts {
            let kernel = lowering.lower(start, &shaders);
            self.hit_kernels.extend(kernel.map_err(|error| site_table.restore_error(error))?);
            for (finding, id) in lowering.findings.drain(..).zip(start.shader().iter().cycle()) {
                site_table.note(*id, pipeline.shader(*id), finding);
            }
        }
        self.may_terminate = lowering.may_terminate;
        Ok(())
    }

    /// Lays out the dispatch globals, and lowers every read of a descriptor or of the launch.
    pub(crate) fn lower_globals(&mut self) -> Result<Arc<GlobalsLayout>> {
        let in_header = LaunchIdLocation::SwStack(header::LAUNCH_ID);
        let whole = self.lowering.whole_kernels.iter_mut();
        let whole = whole.map(|kernel| (&mut kernel.shader, LaunchIdLocation::HotZone));
        let hits = self.hit_kernels.iter_mut().map(|kernel| (&mut kernel.shader, in_header));
        let bodies = self.bodies.iter_mut().map(|body| (&mut body.shader, in_header));

        let mut needs = GlobalsNeeds::default();
        let shaders = whole.chain(hits).chain(bodies);
        let scanned: Vec<(GlobalReads, _)> =
            shaders.map(|it| (needs.scan(&it.0.function), it)).collect();
        let (layout, uses) =
            needs.into_layout(self.lowering.pipeline, &self.lowering.binding_uses)?;
        let layout = self.lowering.shared_layout.clone().unwrap_or_else(|| Arc::new(layout));
        self.live_uses = uses;
        for (position, (reads, (shader, launch_id))) in scanned.into_iter().enumerate() {
            let launch_id =
                if shader.stage.runs_in_walker() { LaunchIdLocation::Walker } else { launch_id };
            reads.lower(shader, &layout, launch_id, self.lowering.header.ray_format);
            trim(&mut shader.function, position);
        }
        Ok(layout)
    }

    /// Chooses what each kernel holds.
    pub(crate) fn finish(self, layout: Arc<GlobalsLayout>) -> Lowered {
        let Self { mut lowering, bodies, mut sites, sw_stack_bytes, .. } = self;
        let Lowering { mut groups, header, limits, accesses_images_once, linkage, .. } = lowering;
        let spawned = match sites.link {
            Link::Whole => grouping::group(&bodies, &mut sites, self.may_terminate),
            Link::Separate => {
                separate::add_returns(&mut groups, &bodies, &sites);
                separate::group(&bodies, &sites)
            }
        };
        describe_frames(&mut lowering.site_table, lowering.pipeline, &bodies, &sites, &header);
        let whole = lowering.whole_kernels.into_iter().chain(self.hit_kernels).map(Box::new);
        let raygens = (0..bodies.len()).filter(|&it| bodies[it].shader.stage == Stage::RayGen);
        let contents = (whole.map(Contents::Whole))
            .chain(raygens.map(Contents::Walker))
            .chain(spawned.into_iter().map(Contents::Spawned))
            .collect();
        let continuations = layout.continuations;
        let parts = Parts { bodies, sites, header, continuations, limits, accesses_images_once };
        let (binding_uses, constants, site_table) =
            (self.live_uses, lowering.constants, lowering.site_table);
        let program = Program {
            groups,
            layout,
            binding_uses,
            constants,
            site_table,
            sw_stack_bytes,
            linkage,
        };
        Lowered { program, kernels: parts.plan(contents), parts }
    }
}

/// A pipeline whose kernels are yet to be assembled.
pub(crate) struct Lowered {
    pub program: Program,
    pub kernels: Vec<PlannedKernel>,
    pub parts: Parts,
}

/// Tells the source map what a debugger needs in order to follow traces and calls.
fn describe_frames(
    table: &mut SiteTable,
    pipeline: &Pipeline,
    bodies: &[Body],
    sites: &Sites,
    header: &Header,
) {
    [table.map.traces, table.map.calls] =
        [Channel::Ray, Channel::Callable].map(|channel| ChannelLayout {
            link: header.area(channel).link,
            top_mask: (1 << sites.link_shift(channel)) - 1,
        });
    for body in bodies {
        let (Some(id), stage) = (body.id, body.shader.stage) else { continue };
        let summary = table.summary_mut(id);
        (summary.frame_bytes, summary.has_moving_frame) =
            (body.frame_bytes, sites.has_moving_frame(stage));
        if let Some(cause) = sites.why_returns_by_spawning(stage) {
            table.note(id, pipeline.shader(id), (Default::default(), cause));
        }
    }
}

/// The shaders that the KSPs of a group's identifier start.
fn starts(group: Group, inputs: &[InputShader]) -> Result<[Option<Start>; 4]> {
    let (closest_hit, any_hit, intersection) = match group {
        Group::General(shader) => return Ok([Some(Start::Shader(shader)), None, None, None]),
        Group::Hit { closest_hit, any_hit, intersection } => (closest_hit, any_hit, intersection),
    };
    let input = |id| &inputs[input::index_of(inputs, id)];
    let second = match (intersection.map(input), any_hit.map(input)) {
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
    Ok([closest_hit.map(Start::Shader), second, None, None])
}
