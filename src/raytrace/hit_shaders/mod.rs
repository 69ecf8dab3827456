//! Lowers any-hit shaders, and intersection shaders with their any-hit shader inlined.
//!
//! Each becomes one kernel with one exit. Its *verdict*, which says how the traversal goes on, and
//! the hit that it has accepted stay in registers until then.

mod subroutine;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, I8, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, ExternalName, FuncRef, Function, Inst, InstBuilder, UserFuncName, Value,
};

use super::header::{self, Channel, Header};
use super::input::{InputShader, index_of};
use super::program::{KernelSource, Start};
use super::prologue::{self, Payload, substitute};
use super::sites::Sites;
use super::split::unless_null;
use crate::abi::layout::globals;
use crate::debug::Finding;
use crate::lower::builtins::{Geometry, HitReader};
use crate::lower::emit::{Emitter, Memory, add_prologue, add_stack_slot, declare};
use crate::lower::info::{ATTRIBUTE_WORDS, DwordAccesses, DwordSet, ShaderInfo};
use crate::lower::query;
use crate::lower::ray::is_outside;
use crate::lower::structures::ray_flags::{SKIP_CLOSEST_HIT, TERMINATE_ON_FIRST_HIT};
use crate::lower::structures::{control, hit, ray, stack, status};
use crate::{Intrinsic, Limits, Result, Shader, Stage, Target};

/// A verdict is the control value to send, or else this, for which the hardware has no message.
const TERMINATE: u32 = 0;
const ANY_HIT: &str = "any_hit";
/// Each report gets its own copy of an any-hit shader while the further copies add at most this many
/// instructions. A shared copy costs about a dozen instructions at each report that runs, which
/// only matters beside a short shader.
const MOST_COPIED: usize = 500;

/// Offsets in the state of an intersection shader, which starts with the accepted attributes.
const ACCEPTED_T: u32 = 4 * ATTRIBUTE_WORDS;
const ACCEPTED_KIND: u32 = ACCEPTED_T + 4;
const VERDICT: u32 = ACCEPTED_KIND + 4;
const STATE_BYTES: u32 = VERDICT + 4;

pub(super) struct HitShaderLowering<'a> {
    pub header: &'a Header,
    pub sites: &'a Sites,
    pub target: Target,
    pub limits: Limits,
    /// Whether some kernel may spawn the empty miss shader.
    pub may_terminate: bool,
    /// The slow paths that the kernels take.
    pub findings: Vec<Finding>,
}

/// What a kernel's exit needs.
struct Exit {
    block: Block,
    payload: Payload,
    stored: DwordSet,
    /// The ray's flags.
    flags: Value,
    /// Whether the any-hit shader can end the traversal by itself.
    terminates: bool,
}

/// The shader that a group's second KSP starts, and the any-hit shader that is inlined into it.
fn inputs_of(start: Start, inputs: &[InputShader]) -> Option<(&InputShader, Option<&InputShader>)> {
    let find = |id| inputs.get(index_of(inputs, id)).filter(|input| input.id == id);
    let any_hit = if let Start::Procedural { any_hit, .. } = start { find(any_hit) } else { None };
    Some((start.shader().and_then(find)?, any_hit))
}

/// The instructions that [`HitShaderLowering::lower`] copies for `start`.
pub(super) fn size(start: Start, inputs: &[InputShader]) -> usize {
    let Some((input, any_hit)) = inputs_of(start, inputs) else { return 0 };
    let copied = any_hit.map_or(0, |it| any_hit_copies(input, it) * instructions(it));
    instructions(input) + copied
}

/// Deleted instructions do not count, so a shader has the same size when it is printed and read back.
fn instructions(input: &InputShader) -> usize {
    input.info.instructions
}

/// How often the any-hit shader is inlined: once for each report, or once for all reports. A shader
/// with stack slots is inlined once, since each copy would take scratch memory of its own.
fn any_hit_copies(intersection: &InputShader, any_hit: &InputShader) -> usize {
    let reports = intersection.info.calls_to(Intrinsic::ReportIntersection).count().max(1);
    let has_slots = any_hit.shader.function.sized_stack_slots.values().any(|slot| slot.size > 0);
    if has_slots || (reports - 1) * instructions(any_hit) > MOST_COPIED { 1 } else { reports }
}

impl HitShaderLowering<'_> {
    /// The kernel for a group's second KSP, unless that is hand-written and so not in `inputs`.
    pub(super) fn lower(
        &mut self,
        start: Start,
        inputs: &[InputShader],
    ) -> Result<Option<KernelSource>> {
        let Some((input, any_hit)) = inputs_of(start, inputs) else { return Ok(None) };
        let shader = match input.shader.stage {
            Stage::AnyHit => self.any_hit(input),
            _ => self.intersection(input, any_hit),
        };
        let shader = shader.map_err(|error| error.in_shader(input.id.index()))?;
        let shaders = [input].into_iter().chain(any_hit).map(|input| input.id).collect();
        Ok(Some(KernelSource { shader, starts: vec![start], shaders }))
    }

    /// The kernel for a triangle group.
    fn any_hit(&mut self, input: &InputShader) -> Result<Shader> {
        let (mut shader, info) = (input.shader.clone(), &input.info);
        let function = &mut shader.function;
        let prologue = add_prologue(function);
        let e = &mut Emitter::before(function, prologue);
        let mut reader = self.header.reader(e, false, Geometry::Triangles);
        let attributes = prologue::receive_attributes(
            e,
            self.header,
            &mut reader,
            info.attributes_read(),
            Geometry::Triangles,
        );
        let exit = self.prepare_exit(e, &mut reader, Some(info));
        substitute(function, info, Intrinsic::HitAttributePtr, attributes.base);
        substitute(function, info, Intrinsic::IncomingPayloadPtr, exit.payload.address);
        self.findings.extend(query::lower(function, info, self.header.ray_format)?);
        prologue::hoist_builtins(function, &info.calls, prologue, &mut reader, |_, _, _, _| None);
        end_with_verdicts(function, info, |e, verdict| _ = e.jump(exit.block, &[verdict]));

        let e = &mut Emitter::at_end(function, exit.block);
        let verdict = e.func.dfg.block_params(exit.block)[0];
        let verdict = self.apply_first_hit_flag(e, verdict, exit.flags);
        self.finish(e, &exit, verdict);
        Ok(shader)
    }

    /// The kernel for a procedural group.
    fn intersection(
        &mut self,
        input: &InputShader,
        any_hit: Option<&InputShader>,
    ) -> Result<Shader> {
        let (mut shader, info) = (input.shader.clone(), &input.info);
        let function = &mut shader.function;
        let helper = any_hit.map(as_helper);
        let prologue = add_prologue(function);
        let e = &mut Emitter::before(function, prologue);
        let mut reader = self.header.reader(e, false, Geometry::Procedural);
        let exit = self.prepare_exit(e, &mut reader, any_hit.map(|it| &it.info));
        let [attributes, state] = [4 * ATTRIBUTE_WORDS, STATE_BYTES].map(|bytes| {
            let slot = add_stack_slot(e.func, bytes);
            e.stack_slot(slot)
        });
        let (t_max, undecided) = (reader.hit(e, F32, hit::T), e.int(control::CONTINUE));
        e.store(t_max, state.at(ACCEPTED_T));
        e.store(undecided, state.at(VERDICT));
        let reports = Reports {
            attributes,
            state,
            t_min: reader.ray(e, F32, ray::T_MIN),
            is_opaque: reader.status_has(e, status::OPAQUE),
            any_hit: helper.as_ref().map(|helper| {
                declare(e.func, ExternalName::testcase(ANY_HIT), helper.signature.clone())
            }),
        };

        substitute(function, info, Intrinsic::HitAttributePtr, attributes.base);
        for call in info.calls_to(Intrinsic::RayTMax) {
            let e = &mut Emitter::before(function, call);
            let t = e.load(F32, state.at(ACCEPTED_T));
            e.replace(call, &[t]);
        }
        for call in info.calls_to(Intrinsic::ReportIntersection).rev() {
            self.report(&mut Emitter::before(function, call), call, &reports, &exit);
        }
        for &inst in &info.returns {
            let e = &mut Emitter::before(function, inst);
            let verdict = e.load(I32, state.at(VERDICT));
            e.jump(exit.block, &[verdict]);
            e.replace(inst, &[]);
        }
        let e = &mut Emitter::at_end(function, exit.block);
        let verdict = e.func.dfg.block_params(exit.block)[0];
        let is_accepted = e.compare(IntCC::NotEqual, verdict, control::CONTINUE);
        e.when(is_accepted, |e| self.store_accepted(e, &mut reader, state));
        self.finish(e, &exit, verdict);
        if let Some((callee, any_hit)) = reports.any_hit.zip(any_hit)
            && any_hit_copies(input, any_hit) == 1
        {
            subroutine::merge_calls(function, callee, &[attributes.base, exit.payload.address]);
        }

        crate::ir::inline(&mut shader, helper.as_slice(), self.target, self.limits)?;
        let function = &mut shader.function;
        let info = ShaderInfo::of(function);
        self.findings.extend(query::lower(function, &info, self.header.ray_format)?);
        prologue::hoist_builtins(function, &info.calls, prologue, &mut reader, |_, _, _, _| None);
        shader.local_bytes = shader.local_bytes.max(any_hit.map_or(0, |it| it.shader.local_bytes));
        Ok(shader)
    }

    fn prepare_exit(
        &self,
        e: &mut Emitter,
        reader: &mut HitReader,
        any_hit: Option<&ShaderInfo>,
    ) -> Exit {
        let DwordAccesses { loaded, stored, .. } = any_hit.map(|it| it.payload).unwrap_or_default();
        let read_later =
            self.header.area(Channel::Ray).loaded.or(self.sites.used_after(Stage::Miss));
        Exit {
            block: e.block(&[I32]),
            payload: prologue::receive_payload(e, self.header, Channel::Ray, loaded.or(stored)),
            stored: stored.and(read_later),
            flags: reader.builtin(e, Intrinsic::RayFlags, [0; 2]).expect("it is a builtin"),
            terminates: any_hit.is_some_and(|info| info.uses(Intrinsic::TerminateRay)),
        }
    }

    /// Turns a commit into [`TERMINATE`] for a ray that ends at its first hit. Whether the hardware's
    /// COMMIT honours that ray flag is not documented.
    fn apply_first_hit_flag(&self, e: &mut Emitter, verdict: Value, flags: Value) -> Value {
        if !self.sites.may_stop_at_first_hit() {
            return verdict;
        }
        let commits = e.compare(IntCC::Equal, verdict, control::COMMIT);
        let stops = e.test(flags, TERMINATE_ON_FIRST_HIT);
        let (both, terminate) = (e.ins().band(commits, stops), e.int(TERMINATE));
        e.ins().select(both, terminate, verdict)
    }

    fn can_terminate(&self, exit: &Exit) -> bool {
        exit.terminates || self.sites.may_stop_at_first_hit()
    }

    /// Lowers one `xe_report_intersection`.
    fn report(&self, e: &mut Emitter, call: Inst, reports: &Reports, exit: &Exit) {
        let (t, kind) = (e.func.dfg.inst_args(call)[0], e.func.dfg.inst_args(call)[1]);
        let state = reports.state;
        let rest = e.cut(call);
        let [no, yes] = [0, 1].map(|value| e.ins().iconst(I8, value));
        let t_max = e.load(F32, state.at(ACCEPTED_T));
        let is_outside = is_outside(e, t, reports.t_min, t_max);
        e.leave_if(is_outside, rest, &[no]);

        let mut verdict = e.int(control::COMMIT);
        if let Some(any_hit) = reports.any_hit {
            let accept = e.block(&[I32]);
            e.leave_if(reports.is_opaque, accept, &[verdict]);
            let call =
                e.ins().call(any_hit, &[t, kind, reports.attributes.base, exit.payload.address]);
            let judged = e.func.dfg.first_result(call);
            let is_ignored = e.compare(IntCC::Equal, judged, control::CONTINUE);
            e.leave_if(is_ignored, rest, &[no]);
            e.jump(accept, &[judged]);
            e.goto_bottom(accept);
            verdict = e.func.dfg.block_params(accept)[0];
        }
        let verdict = self.apply_first_hit_flag(e, verdict, exit.flags);
        e.copy(0..ATTRIBUTE_WORDS, reports.attributes, state);
        for (value, offset) in [(t, ACCEPTED_T), (kind, ACCEPTED_KIND), (verdict, VERDICT)] {
            e.store(value, state.at(offset));
        }
        if self.can_terminate(exit) {
            let terminates = e.compare(IntCC::Equal, verdict, TERMINATE);
            e.leave_if(terminates, exit.block, &[verdict]);
        }
        e.jump(rest, &[yes]);
    }

    /// Turns the potential hit into the accepted one.
    fn store_accepted(&self, e: &mut Emitter, reader: &mut HitReader, state: Memory) {
        let potential = e.async_stack().at(stack::POTENTIAL_HIT);
        e.copy([0], state.at(ACCEPTED_T), potential.at(hit::T));
        let in_hit = self.header.attributes_in_hit();
        e.copy(0..in_hit, state, potential.at(hit::BARYCENTRICS));
        let status = reader.hit(e, I32, hit::STATUS);
        let status = e.or(status, status::VALID);
        e.store(status, potential.at(hit::STATUS));

        let stack = e.sw_stack();
        if self.header.has_hit_kind {
            e.copy([0], state.at(ACCEPTED_KIND), stack.at(header::HIT_KIND));
        }
        let rest = self.header.attributes.without(DwordSet::first(in_hit));
        e.copy(rest.iter(), state, stack.at(self.header.attributes_start()));
    }

    /// Writes the payload back, and sends the message that the verdict asks for.
    fn finish(&mut self, e: &mut Emitter, exit: &Exit, verdict: Value) {
        if let Some(slot) = exit.payload.slot {
            let (copy, stack) = (e.stack_slot(slot), e.sw_stack());
            e.copy(exit.stored.iter(), copy, stack.at(self.header.area(Channel::Ray).payload()));
        }
        let globals = e.globals().base;
        let [resume, done] = [(); 2].map(|()| e.block(&[]));
        if self.can_terminate(exit) {
            self.may_terminate = true;
            e.leave_if(verdict, resume, &[]);
            let record = self.end_traversal(e, exit);
            e.call(Intrinsic::BtdSpawn, &[globals, record]);
            e.jump(done, &[]);
        } else {
            e.jump(resume, &[]);
        }
        e.goto_bottom(resume);
        e.call(Intrinsic::TraceAsync, &[globals, verdict]);
        e.jump(done, &[]);
        e.goto_bottom(done);
        e.ins().return_(&[]);
    }

    /// Does what the hardware does when it finishes with a hit, and returns the record to spawn.
    fn end_traversal(&self, e: &mut Emitter, exit: &Exit) -> Value {
        let globals = e.globals().base;
        let nothing = e.add(globals, globals::EMPTY_MISS.into());
        let cause = if exit.terminates { 0 } else { TERMINATE_ON_FIRST_HIT };
        if !self.sites.may_have_flags(cause, SKIP_CLOSEST_HIT) {
            return nothing;
        }
        let stack = e.async_stack();
        let offsets = (0..hit::WORDS).map(|word| 4 * word);
        let words: Vec<_> =
            offsets.map(|at| (at, e.load(I32, stack.at(stack::POTENTIAL_HIT + at)))).collect();
        for (offset, word) in words {
            let word = if offset == hit::STATUS { e.or(word, status::VALID) } else { word };
            e.store(word, stack.at(stack::COMMITTED_HIT + offset));
        }

        let record = e.in_own_identifier(0);
        let record = unless_null(e, record, globals::EMPTY_MISS);
        if !self.sites.may_have_flags(cause | SKIP_CLOSEST_HIT, 0) {
            return record;
        }
        let skips = e.test(exit.flags, SKIP_CLOSEST_HIT);
        e.ins().select(skips, nothing, record)
    }
}

/// What every report of an intersection shader needs.
struct Reports {
    attributes: Memory,
    state: Memory,
    t_min: Value,
    is_opaque: Value,
    any_hit: Option<FuncRef>,
}

/// Replaces each way out of an any-hit shader by `leave`.
fn end_with_verdicts(
    function: &mut Function,
    info: &ShaderInfo,
    leave: impl Fn(&mut Emitter, Value),
) {
    for &inst in &info.returns {
        let e = &mut Emitter::before(function, inst);
        let verdict = e.int(control::COMMIT);
        leave(e, verdict);
        e.replace(inst, &[]);
    }
    for &(call, intrinsic) in info.calls.iter().rev() {
        let verdict = match intrinsic {
            Intrinsic::IgnoreIntersection => control::CONTINUE,
            Intrinsic::TerminateRay => TERMINATE,
            _ => continue,
        };
        let e = &mut Emitter::before(function, call);
        e.cut(call);
        let verdict = e.int(verdict);
        leave(e, verdict);
    }
}

/// An any-hit shader as a function from t, kind, attributes and payload to a verdict.
fn as_helper(input: &InputShader) -> Function {
    let (mut helper, info) = (input.shader.function.clone(), &input.info);
    helper.name = UserFuncName::testcase(ANY_HIT);
    helper.signature.returns = vec![AbiParam::new(I32)];
    let prologue = add_prologue(&mut helper);
    let entry = helper.layout.entry_block().expect("the prologue is a block");
    for (ty, intrinsic) in [
        (F32, Intrinsic::RayTMax),
        (I32, Intrinsic::HitKind),
        (I64, Intrinsic::HitAttributePtr),
        (I64, Intrinsic::IncomingPayloadPtr),
    ] {
        helper.signature.params.push(AbiParam::new(ty));
        let parameter = helper.dfg.append_block_param(entry, ty);
        substitute(&mut helper, info, intrinsic, parameter);
    }
    // A shader that also serves triangles may ask for these, but not of a procedural hit.
    let no_vertex = Emitter::before(&mut helper, prologue).ins().f32const(0.0);
    substitute(&mut helper, info, Intrinsic::TriangleVertex, no_vertex);
    end_with_verdicts(&mut helper, info, |e, verdict| _ = e.ins().return_(&[verdict]));
    helper
}
