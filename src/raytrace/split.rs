//! Continuation splitting: cuts bodies at their traces and calls.
//!
//! A trace ends its thread, and the code after it runs in another thread, which has none of the
//! first thread's registers. So each value that is live across the trace is either rematerialized,
//! or saved in the shader's frame on the software stack. Take this body, whose payload is one dword:
//!
//! ```text
//! block0:
//!     v0 = call %xe_runtime_value(0)      ; cheap to compute again
//!     v1 = load.f32 v0                    ; not so: the memory may change
//!     v2 = call %trace(ray.., v9)         ; takes and returns the payload
//!     v3 = fadd v1, v2
//!     store v3, v0
//!     return
//! ```
//!
//! 1. A block is cut after each call, and the call's results become the new block's parameters.
//! 2. [`ContinuationRegions`] finds the parts that run in one thread: here `block0` and `block1`.
//! 3. [`LiveValues`] finds that `block1` uses `v0` and `v1`, and rematerializes `v0`.
//! 4. [`Frame`] gives `v1` an offset, and emits its save and its reload.
//! 5. The call becomes its stores and a *suspend point*: a `return` that stands for the message.
//!
//! ```text
//! block0:
//!     v0 = call %xe_runtime_value(0)
//!     v1 = load.f32 v0
//!     store v1, sw_stack+20               ; the save
//!     store v9, sw_stack+16               ; the payload
//!     store ray.., async_stack+64
//!     return                              ; the suspend point
//!
//! block1(v2, link):                       ; has no predecessor, and uses no earlier value
//!     v4 = load.f32 sw_stack+20           ; the reload
//!     v3 = fadd v4, v2
//!     v5 = call %xe_runtime_value(0)      ; rematerialized
//!     store v3, v5
//!     call %xe_stack_id_release()
//!     return
//! ```
//!
//! `assemble` then turns each suspend point into a message, and has the hit and miss shaders jump
//! to `block1`, or spawn it.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Body;
use super::demote::demote_parameters;
use super::frame::Frame;
use super::header::{self, Channel, Header};
use super::live_values::LiveValues;
use super::regions::{ContinuationRegions, Region};
use super::sites::{SiteId, Sites};
use crate::abi::layout::stacks::SW_STACK_ALIGNMENT;
use crate::abi::layout::{globals, record};
use crate::analysis::Position;
use crate::debug::Role;
use crate::ir::{Access, Intrinsics, reachable_blocks, split_after, trim};
use crate::lower::emit::{Emitter, Memory};
use crate::lower::info::DwordSet;
use crate::lower::ray::Ray;
use crate::{Error, ErrorKind, Intrinsic, Link, MemoryRegion, Pipeline, Result, Stage};

/// Splits every body, and returns the size of the software stack.
///
/// A stage that cannot nest within itself has its frame at a constant offset, above those of the
/// stages that can call it.
pub(super) fn split_all(
    pipeline: &Pipeline,
    bodies: &mut [Body],
    sites: &mut Sites,
    header: &Header,
) -> Result<u32> {
    let by_body = sites.by_body(bodies.len());
    let hit_levels: &[&[Stage]] = match sites.hits_nest {
        true => &[&[Stage::ClosestHit, Stage::Miss]],
        false => &[&[Stage::ClosestHit], &[Stage::Miss]],
    };
    let mut top = header.end();
    for &level in [&[&[Stage::RayGen][..]], hit_levels, &[&[Stage::Callable]]].concat().iter() {
        let moves = sites.has_moving_frame(level[0]);
        let mut end = if moves { 0 } else { top };
        let start = end;
        for (position, (body, ids)) in bodies.iter_mut().zip(&by_body).enumerate() {
            if level.contains(&body.shader.stage) {
                end = end.max(split_body(body, ids, sites, header, start)?);
                trim(&mut body.shader.function, position);
            }
        }
        let depth = match level[0] {
            Stage::Callable => pipeline.max_callable_depth,
            _ => pipeline.max_recursion_depth,
        };
        top = if moves { top.saturating_add(end.saturating_mul(depth.max(1))) } else { end };
        let shifts = [Channel::Ray, Channel::Callable].map(|channel| sites.link_shift(channel));
        let limits = shifts.into_iter().filter(|&shift| shift > 0).map(|shift| (1 << shift) - 1);
        check_stack(top, limits.fold(Pipeline::MAX_BYTES, u32::min))?;
    }
    Ok(top)
}

pub(super) fn check_stack(bytes: u32, limit: u32) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let message = format!("the software stack needs more than {limit} bytes");
    Err(Error::new(ErrorKind::Limit, message)
        .with_help("lower the recursion depth, or keep less alive across traces"))
}

/// Splits a body at its sites `ids`, and returns where its frame ends.
pub(super) fn split_body(
    body: &mut Body,
    ids: &[SiteId],
    sites: &mut Sites,
    header: &Header,
    start: u32,
) -> Result<u32> {
    let splitter = Splitter { sites, header, ids, stage: body.shader.stage };
    let end = splitter.split(body, start).map_err(|error| body.blame(error))?;
    body.frame_bytes = end - start;
    Ok(end)
}

struct Splitter<'a> {
    sites: &'a mut Sites,
    header: &'a Header,
    /// The sites of the body.
    ids: &'a [SiteId],
    stage: Stage,
}

impl Splitter<'_> {
    /// Returns where the frame ends. A moving frame is laid out from 0.
    fn split(mut self, body: &mut Body, start: u32) -> Result<u32> {
        self.drop_unneeded_arguments(body);
        let function = &mut body.shader.function;
        if self.ids.is_empty() {
            body.order = reachable_blocks(function);
            return Ok(start);
        }
        let resumes = self.cut_blocks(function, &body.calls);
        let resume_blocks: FxHashSet<_> = resumes.iter().map(|&(_, block)| block).collect();
        demote_parameters(function, |block| resume_blocks.contains(&block));
        let regions = ContinuationRegions::find(function, &resumes);

        let area = self.header.area(Channel::of_stage(self.stage));
        let intrinsics = Intrinsics::of(&function.dfg);
        let reads_own_channel = |inst| {
            let dfg = &function.dfg;
            Access::of(dfg, inst).is_some_and(|access| {
                let base = dfg.value_def(access.base).inst();
                base.and_then(|it| intrinsics.called_by(dfg, it)) == Some(Intrinsic::SwStackPtr)
                    && (area.link..area.end()).contains(&access.offset.cast_unsigned())
            })
        };
        // A library's continuations are spawned through the record of their shader.
        let finds_own_record = |inst| {
            self.header.link == Link::Separate
                && intrinsics.called_by(&function.dfg, inst) == Some(Intrinsic::LocalPtr)
        };
        let is_stable =
            |inst| !body.reuses_channel && reads_own_channel(inst) || finds_own_record(inst);
        let mut live = LiveValues::find(function, &regions, is_stable);
        let saves = live.resolve(function);
        let frame = Frame::lay_out(function, &regions, saves, start)?;

        // A moving frame can start wherever another one ends.
        let is_below_moving = self.ids.iter().any(|&id| self.sites.carries_top(self.channel(id)));
        let end = frame.end.next_multiple_of(if is_below_moving { SW_STACK_ALIGNMENT } else { 4 });
        let offsets = self
            .sites
            .has_moving_frame(self.stage)
            .then(|| self.frame_offsets(function, &regions, end));
        let bases = frame_bases(function, &regions, offsets.as_ref());
        frame.emit(function, &regions, &bases, live);

        for &id in self.ids {
            let call = self.sites.all[id as usize].call;
            let block = function.layout.inst_block(call);
            let position = block.and_then(|block| regions.order.position(block));
            let offset = offsets.as_ref().zip(position).map(|(all, at)| all[&regions.of(at)]);
            body.suspend_points.push(self.suspend(
                &mut Emitter::before(function, call).in_role(Role::Suspend),
                id,
                offset,
                end,
            ));
        }
        if self.stage == Stage::RayGen {
            for exit in body.exits.drain(..) {
                Emitter::before(function, exit).call(Intrinsic::StackIdRelease, &[]);
            }
        }
        body.order = regions.order.positions().map(|it| regions.order.block(it)).collect();
        Ok(end)
    }

    fn channel(&self, id: SiteId) -> Channel {
        self.sites.all[id as usize].kind.channel
    }

    /// Replaces the arguments and results that no shader reads by zero, so that they are not saved.
    fn drop_unneeded_arguments(&self, body: &mut Body) {
        let function = &mut body.shader.function;
        let mut keep_only = |inst: Inst, is_needed: &mut dyn Iterator<Item = bool>| {
            let zero = Emitter::before(function, inst).int(0);
            for (argument, is_needed) in
                function.dfg.inst_args_mut(inst).iter_mut().rev().zip(is_needed)
            {
                *argument = if is_needed { *argument } else { zero };
            }
        };
        for site in self.ids.iter().map(|&id| &self.sites.all[id as usize]) {
            keep_only(
                site.call,
                &mut (0..site.kind.words).rev().map(|it| site.passed.contains(it)),
            );
        }
        let used = self.sites.used_after(self.stage);
        let mut needed = vec![self.sites.needs_link(self.stage)];
        needed.extend(body.returned.iter().map(|word| used.contains(word)));
        for &exit in body.exits.iter().filter(|_| self.header.link == Link::Whole) {
            keep_only(exit, &mut needed.iter().rev().copied());
        }

        let entry = function.layout.entry_block().expect("a body has a block");
        let first = function.layout.first_inst(entry).expect("a block has a terminator");
        function.dfg.remove_block_param(body.undefined);
        Emitter::before(function, first).ins().with_result(body.undefined).iconst(I32, 0);
    }

    /// Ends a block after each call, with a jump that stands for the way to the next thread.
    fn cut_blocks(
        &mut self,
        function: &mut Function,
        calls: &[(Inst, Channel)],
    ) -> Vec<(Inst, Block)> {
        // Last first, so that splitting a block moves each instruction only once.
        let cut = |&(call, _): &(Inst, Channel)| {
            let block = function.layout.inst_block(call).expect("the call is in the layout");
            let resume = split_after(function, call);
            function.dfg.append_block_param(resume, I32);
            Emitter::at_end(function, block).jump(resume, &[]);
            (call, resume)
        };
        let mut resumes: Vec<_> = calls.iter().rev().map(cut).collect();
        resumes.sort_unstable();
        for &id in self.ids {
            let site = &mut self.sites.all[id as usize];
            site.resume = Some(resumes[resumes.partition_point(|it| it.0 < site.call)].1);
        }
        resumes
    }

    /// What a site adds to the offset of its frame to make its link.
    fn link_constant(&self, id: SiteId, frame_end: u32) -> u32 {
        let channel = self.channel(id);
        let top = if self.sites.carries_top(channel) { frame_end } else { 0 };
        (self.sites.all[id as usize].number << self.sites.link_shift(channel)).wrapping_add(top)
    }

    /// Where a moving frame starts, in each region.
    fn frame_offsets(
        &self,
        function: &mut Function,
        regions: &ContinuationRegions,
        frame_end: u32,
    ) -> FxHashMap<Region, Value> {
        let mut offsets = FxHashMap::default();
        let channel = Channel::of_stage(self.stage);
        let e = &mut at_top(function, regions.order.block(Position::ENTRY));
        let stack = e.sw_stack();
        let link = e.load(I32, stack.at(self.header.area(channel).link));
        let top = e.and(link, (1 << self.sites.link_shift(channel)) - 1);
        offsets.insert(Region(Position::ENTRY), top);

        for &id in self.ids {
            let resume = self.sites.all[id as usize].resume.expect("the body is cut");
            let link = *function.dfg.block_params(resume).last().expect("the link is passed");
            let constant = i64::from(self.link_constant(id, frame_end));
            let offset = at_top(function, resume).add(link, -constant);
            offsets.extend(regions.order.position(resume).map(|root| (Region(root), offset)));
        }
        let joins = || regions.all().filter(|&region| regions.is_join(region));
        for join in joins() {
            offsets.insert(join, function.dfg.append_block_param(regions.order.block(join.0), I32));
        }
        for join in joins() {
            for source in regions.predecessors(function, join) {
                regions.pass(function, source, join, offsets[&regions.of(source.position)]);
            }
        }
        offsets
    }

    /// Replaces a site's call by its stores and a suspend point.
    fn suspend(
        &self,
        e: &mut Emitter,
        id: SiteId,
        frame_offset: Option<Value>,
        frame_end: u32,
    ) -> Inst {
        let site = &self.sites.all[id as usize];
        let arguments = e.func.dfg.inst_args(site.call).to_vec();
        let channel = site.kind.channel;
        let area = self.header.area(channel);
        let stack = e.sw_stack();
        if self.header.link == Link::Separate {
            let slots = self.sites.return_slots(self.stage);
            let ksp = record::KSP_BYTES * slots[site.number as usize % slots.len()];
            let ksp = e.in_own_identifier(ksp);
            e.store(ksp, stack.at(header::RETURN_RECORD));
        }
        let callee = if channel == Channel::Ray { Stage::Miss } else { Stage::Callable };
        if self.sites.needs_link(callee) {
            let constant = self.link_constant(id, frame_end);
            let link = match frame_offset {
                Some(offset) => e.add(offset, constant.into()),
                None => e.int(constant),
            };
            e.store(link, stack.at(area.link));
        }
        let payload = &arguments[arguments.len() - site.kind.words as usize..];
        store_words(e, site.passed, |word| payload[word as usize], stack.at(area.payload()));

        let record = if channel == Channel::Ray {
            let stack = e.async_stack();
            Ray::of_trace(&arguments, self.header.pipeline_flags).store(
                e,
                self.header.ray_format,
                stack,
            );
            None
        } else {
            Some(callable_record(e, arguments[0]))
        };
        let jump = e.func.layout.next_inst(site.call).expect("a jump follows the call");
        e.func.replace(jump).return_(record.as_slice());
        e.replace(site.call, &[]);
        jump
    }
}

fn callable_record(e: &mut Emitter, index: Value) -> Value {
    let globals = e.globals();
    let table = e.load(I64, globals.at(globals::CALLABLE_TABLE));
    let stride = e.load(I32, globals.at(globals::CALLABLE_STRIDE));
    let offset = e.ins().imul(index, stride);
    let record = e.index(table, offset);
    unless_null(e, record, globals::EMPTY_CALLABLE)
}

pub(super) fn store_words(
    e: &mut Emitter,
    words: DwordSet,
    value: impl Fn(u32) -> Value,
    to: Memory,
) {
    for word in words.iter() {
        e.store(value(word), to.at(4 * word));
    }
}

/// `record`, or if its KSP is null, the one at `fallback` in the globals. What a software spawn of
/// a null KSP does is not documented.
pub(super) fn unless_null(e: &mut Emitter, record: Value, fallback: u32) -> Value {
    let table = e.constant_memory(record, MemoryRegion::Application);
    let ksp = e.load(I32, table);
    let globals = e.globals().base;
    let fallback = e.add(globals, fallback.into());
    e.ins().select(ksp, record, fallback)
}

fn at_top(function: &mut Function, block: Block) -> Emitter<'_> {
    let first = function.layout.first_inst(block).expect("a block has a terminator");
    Emitter::before(function, first)
}

fn frame_bases(
    function: &mut Function,
    regions: &ContinuationRegions,
    offsets: Option<&FxHashMap<Region, Value>>,
) -> FxHashMap<Region, Memory> {
    let base = |region: Region| {
        let offset = offsets.map(|offsets| offsets[&region]);
        let definition = offset.and_then(|offset| function.dfg.value_def(offset).inst());
        let mut e = match definition.and_then(|inst| function.layout.next_inst(inst)) {
            Some(next) => Emitter::before(function, next),
            None => at_top(function, regions.order.block(region.0)),
        };
        let stack = e.sw_stack().base;
        let base = offset.map_or(stack, |offset| e.index(stack, offset));
        (region, e.memory(base, MemoryRegion::SwStack))
    };
    regions.all().map(base).collect()
}
