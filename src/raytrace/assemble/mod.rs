//! Builds a kernel out of split bodies: its entrances, and the ways from each exit back to a caller.

mod overlay;

use std::collections::{BTreeMap, BTreeSet};

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, UserFuncName, Value};

use super::body::Body;
use super::grouping::Entrance;
use super::header::Header;
use super::program::{KernelSource, Start, selector};
use super::sites::{SiteFamily, SiteId, Sites};
use super::split::store_words;
use crate::abi::layout::{inline_data, record};
use crate::ir::{BlockCopies, append_blocks, count_instructions, extract_blocks};
use crate::lower::emit::Emitter;
use crate::lower::structures::control;
use crate::{Intrinsic, Link, Shader, Stage};

/// Builds the kernels of one pipeline.
pub(super) struct Assembler<'a> {
    pub bodies: &'a [Body],
    pub sites: &'a Sites,
    pub header: &'a Header,
    /// The offset in the globals of site 0's KSP.
    pub continuations: u32,
}

/// For the index of each body in a kernel, the kernel's copies of its blocks.
type Copies = BTreeMap<usize, BlockCopies>;

impl Assembler<'_> {
    /// The part of raygen that runs in the walker thread.
    pub(super) fn walker(&self, body: &Body) -> KernelSource {
        let blocks = blocks_from(body, vec![body.order[0]]);
        let (mut function, blocks) = extract_blocks(&body.shader.function, &blocks);
        Messages::default().suspend(&mut function, body, &blocks);
        let shader = Shader::new(function, Stage::RayGen).with_local_bytes(body.shader.local_bytes);
        let starts = body.id.map(Start::Shader).into_iter().collect();
        KernelSource { shader, starts, shaders: body.id.into_iter().collect() }
    }

    /// The kernel that BTD spawns for these entrances.
    pub(super) fn spawned(&self, entrances: &[Entrance]) -> KernelSource {
        let (mut function, copies) = self.copy_bodies(entrances);
        let (entry, first) = (function.dfg.make_block(), function.layout.entry_block());
        function.layout.insert_block(entry, first.expect("a body has a block"));

        let (mut dispatchers, mut messages) = (BTreeMap::new(), Messages::default());
        for (&index, blocks) in &copies {
            let body = &self.bodies[index];
            messages.suspend(&mut function, body, blocks);
            replace_returns(&mut function, body, &body.exits, blocks, |e, values| {
                if self.sites.returns_directly(body.shader.stage) {
                    self.return_directly(e, body, values, &mut dispatchers);
                } else {
                    let record = self.return_by_spawning(e, body, values);
                    messages.send(e, Some(record));
                }
            });
        }
        for (&family, &block) in &dispatchers {
            let e = &mut Emitter::at_end(&mut function, block);
            self.dispatch(e, &self.sites.families[family], block, &copies);
        }
        self.enter(&mut Emitter::at_end(&mut function, entry), entrances, &copies);
        self.describe(function, entrances, &copies)
    }

    /// A function of all that the entrances lead to. It starts as the largest part, which is then
    /// not copied an instruction at a time.
    fn copy_bodies(&self, entrances: &[Entrance]) -> (Function, Copies) {
        let source = |index: usize| &self.bodies[index].shader.function;
        let roots = self.roots(entrances).into_iter();
        let mut parts: Vec<_> =
            roots.map(|(at, roots)| (at, blocks_from(&self.bodies[at], roots))).collect();
        parts.sort_by_cached_key(|(index, blocks)| count_instructions(source(*index), blocks));
        let (largest, blocks) = parts.pop().expect("a kernel has an entrance");
        let (mut function, blocks) = extract_blocks(source(largest), &blocks);
        let mut copies = Copies::from([(largest, blocks)]);
        let mut slots = Vec::with_capacity(1 + parts.len());
        slots.push(0..function.sized_stack_slots.len());
        for (index, blocks) in parts {
            let first_slot = function.sized_stack_slots.len();
            copies.insert(index, append_blocks(&mut function, source(index), &blocks));
            slots.push(first_slot..function.sized_stack_slots.len());
        }
        overlay::overlay_slots(&mut function, &slots);
        (function, copies)
    }

    /// For each body that the kernel can run, the blocks at which it can be entered.
    fn roots(&self, entrances: &[Entrance]) -> BTreeMap<usize, Vec<Block>> {
        let mut pending = Vec::with_capacity(entrances.len());
        for &Entrance { start, body } in entrances {
            match start {
                Start::Resume(first) => {
                    pending.extend(self.sharing_ksp(first).map(|id| self.resume(id)))
                }
                _ => pending.push((body, self.bodies[body].order[0])),
            }
        }
        let mut roots = BTreeMap::<usize, Vec<Block>>::new();
        let mut stages = BTreeSet::new();
        while let Some((body, root)) = pending.pop() {
            roots.entry(body).or_default().push(root);
            let stage = self.bodies[body].shader.stage;
            if stages.insert(stage) && self.sites.returns_directly(stage) {
                let ids = self.sites.callers(stage).flat_map(|(_, family)| family.sites.clone());
                pending.extend(ids.map(|id| self.resume(id)));
            }
        }
        roots
    }

    fn sharing_ksp(&self, first: SiteId) -> impl Iterator<Item = SiteId> {
        let body = &self.bodies[self.sites.all[first as usize].body];
        self.sites.sharing_ksp(first, body.shader.stage)
    }

    /// A site's body, and the block that resumes after the site.
    fn resume(&self, id: SiteId) -> (usize, Block) {
        let site = &self.sites.all[id as usize];
        (site.body, site.resume.expect("the bodies are split"))
    }

    /// Goes on to the caller's code with the payload in registers. `values` are the link and the
    /// returned dwords.
    fn return_directly(
        &self,
        e: &mut Emitter,
        body: &Body,
        values: &[Value],
        dispatchers: &mut BTreeMap<usize, Block>,
    ) {
        let shift = self.sites.link_shift(body.channel());
        let callers = self.sites.callers(body.shader.stage);
        let cases: Vec<_> = callers.map(|caller| (caller.1.sites.start << shift, caller)).collect();
        e.switch(values[0], &cases, &mut |e, &(index, family)| {
            let mut stack = None;
            let mut arguments = vec![values[0]];
            arguments.extend(family.used.iter().map(|word| match body.returned.rank(word) {
                Some(rank) => values[1 + rank],
                None => {
                    let stack = *stack.get_or_insert_with(|| e.sw_stack());
                    e.load(I32, stack.at(self.header.area(body.channel()).payload() + 4 * word))
                }
            }));
            let dispatcher =
                *dispatchers.entry(index).or_insert_with(|| e.block(&vec![I32; arguments.len()]));
            e.jump(dispatcher, &arguments);
        });
    }

    /// Sends each lane on to its site. All shaders share this, so that the lanes meet here first.
    fn dispatch(&self, e: &mut Emitter, family: &SiteFamily, block: Block, copies: &Copies) {
        let values = e.func.dfg.block_params(block).to_vec();
        let shift = self.sites.link_shift(family.kind.channel);
        let cases: Vec<_> = family.sites.clone().map(|id| (id << shift, id)).collect();
        e.switch(values[0], &cases, &mut |e, &id| {
            // Any value will do for a dword that is not used.
            let word = |word| values[family.used.rank(word).map_or(0, |rank| 1 + rank)];
            let arguments: Vec<_> = (0..family.kind.words).map(word).chain([values[0]]).collect();
            let (body, resume) = self.resume(id);
            e.jump(copies[&body][resume].expect("each root is copied"), &arguments);
        });
    }

    /// Stores the payload, and gives the record of the caller's continuation.
    fn return_by_spawning(&self, e: &mut Emitter, body: &Body, values: &[Value]) -> Value {
        let (link, channel) = (values[0], body.channel());
        let area = self.header.area(channel);
        let stack = e.sw_stack();
        if body.reuses_channel && self.sites.carries_top(channel) {
            e.store(link, stack.at(area.link));
        }
        if self.header.link == Link::Separate {
            return values[1];
        }
        let words = body.returned.and(self.sites.used_after(body.shader.stage));
        let value = |word| values[body.returned.rank(word).map_or(0, |rank| 1 + rank)];
        store_words(e, words, value, stack.at(area.payload()));

        let id = match self.sites.callers(body.shader.stage).next() {
            Some((_, only)) if !self.sites.needs_link(body.shader.stage) => e.int(only.sites.start),
            _ => e.shift_right(link, self.sites.link_shift(channel)),
        };
        let offset = e.shift_left(id, record::KSP_BYTES.ilog2());
        let globals = e.globals().base;
        let table = e.add(globals, self.continuations.into());
        e.index(table, offset)
    }

    /// Emits the kernel's first block, which branches on the entrance that the thread came in by.
    fn enter(&self, e: &mut Emitter, entrances: &[Entrance], copies: &Copies) {
        let qword = e.read(Intrinsic::InlineData, &[inline_data::SPAWNED_SELECTOR]);
        let chosen = e.ins().ireduce(I32, qword);
        let cases: Vec<_> = (0..).map(selector).zip(entrances).collect();
        // The handler sorts first, so its shader types fall below the second case.
        e.switch(chosen, &cases, &mut |e, entrance| {
            let blocks = &copies[&entrance.body];
            let start =
                || blocks[self.bodies[entrance.body].order[0]].expect("each root is copied");
            match entrance.start {
                Start::Resume(first) => self.enter_continuation(e, first, blocks),
                Start::Handler => pass_over_null_candidate_shader(e, chosen, start()),
                _ => _ = e.jump(start(), &[]),
            }
        });
    }

    /// Loads the payload and the link, and goes on after one of the sites that share `first`'s KSP.
    fn enter_continuation(&self, e: &mut Emitter, first: SiteId, blocks: &BlockCopies) {
        let kind = self.sites.all[first as usize].kind;
        let (area, stack) = (self.header.area(kind.channel), e.sw_stack());
        let offsets = (0..kind.words).map(|word| area.payload() + 4 * word).chain([area.link]);
        let arguments: Vec<_> = offsets.map(|offset| e.load(I32, stack.at(offset))).collect();
        let shift = self.sites.link_shift(kind.channel);
        let case = |id| (self.sites.all[id as usize].number << shift, self.resume(id).1);
        let cases: Vec<_> = self.sharing_ksp(first).map(case).collect();
        e.switch(arguments[kind.words as usize], &cases, &mut |e, &resume| {
            e.jump(blocks[resume].expect("each root is copied"), &arguments);
        });
    }

    /// The name of the kernel that has these entrances.
    pub(super) fn name(&self, entrances: &[Entrance]) -> String {
        let first = &self.bodies[entrances[0].body].shader;
        match first.stage {
            _ if entrances.iter().any(|it| it.body != entrances[0].body) => "shading".to_owned(),
            Stage::RayGen => format!("{}_resumed", first.name()),
            _ => first.name(),
        }
    }

    /// Gives a finished function its name and its stage.
    fn describe(
        &self,
        mut function: Function,
        entrances: &[Entrance],
        copies: &Copies,
    ) -> KernelSource {
        let members = || copies.keys().map(|&index| &self.bodies[index]);
        let first = &self.bodies[entrances[0].body];
        let stage = match first.shader.stage {
            _ if entrances.iter().any(|it| it.body != entrances[0].body) => Stage::Continuation,
            Stage::RayGen => Stage::RayGenContinuation,
            stage if entrances.len() == 1 && copies.len() == 1 => stage,
            _ => Stage::Continuation,
        };
        function.name = UserFuncName::testcase(self.name(entrances));
        let local_bytes = members().map(|body| body.shader.local_bytes).max().unwrap_or(0);
        let mut shader = Shader::new(function, stage).with_local_bytes(local_bytes);
        shader.handler_stub = entrances[0].start == Start::Handler;
        if entrances.len() > 1 || shader.handler_stub {
            // A kernel with more entrances than fit is past the limit on its size, and is refused.
            shader.entrance_stubs = entrances.len().try_into().unwrap_or(u16::MAX);
        }
        KernelSource {
            shader,
            starts: entrances.iter().map(|entrance| entrance.start).collect(),
            shaders: members().filter_map(|body| body.id).collect(),
        }
    }
}

/// The blocks that send a kernel's two messages. All sites share them, so that a thread whose lanes
/// leave from different sites still sends one fence and one message.
#[derive(Default)]
struct Messages {
    trace: Option<Block>,
    spawn: Option<Block>,
}

impl Messages {
    fn suspend(&mut self, function: &mut Function, body: &Body, blocks: &BlockCopies) {
        let send = |e: &mut Emitter, values: &[Value]| self.send(e, values.first().copied());
        replace_returns(function, body, &body.suspend_points, blocks, send);
    }

    /// Spawns `record`, or without one starts a traversal.
    fn send(&mut self, e: &mut Emitter, record: Option<Value>) {
        let shared = if record.is_some() { &mut self.spawn } else { &mut self.trace };
        let is_new = shared.is_none();
        let block = *shared.get_or_insert_with(|| e.block(record.map(|_| I64).as_slice()));
        e.jump(block, record.as_slice());
        if is_new {
            e.goto_bottom(block);
            let (globals, initial) = (e.globals().base, e.int(control::INITIAL));
            match e.func.dfg.block_params(block).first() {
                Some(&record) => e.call(Intrinsic::BtdSpawn, &[globals, record]),
                None => e.call(Intrinsic::TraceAsync, &[globals, initial]),
            };
            e.ins().return_(&[]);
        }
    }
}

/// For each of a body's `returns` that was copied, has `replace` end its block anew.
fn replace_returns(
    function: &mut Function,
    body: &Body,
    returns: &[Inst],
    blocks: &BlockCopies,
    mut replace: impl FnMut(&mut Emitter, &[Value]),
) {
    let layout = &body.shader.function.layout;
    for block in returns.iter().filter_map(|&inst| blocks[layout.inst_block(inst)?].expand()) {
        let inst = function.layout.last_inst(block).expect("the block ends with a return");
        let values = function.dfg.inst_args(inst).to_vec();
        let e = &mut Emitter::before(function, inst);
        e.replace(inst, &[]);
        e.goto_bottom(block);
        replace(e, &values);
    }
}

/// A null any-hit shader accepts and a null intersection shader reports nothing. For the other two
/// types, goes on to `only_return`.
fn pass_over_null_candidate_shader(e: &mut Emitter, shader_type: Value, only_return: Block) {
    let after_any_hit = e.add(shader_type, -1);
    let ends_the_trace = e.compare(IntCC::UnsignedLessThan, after_any_hit, 2);
    e.leave_if(ends_the_trace, only_return, &[]);
    let control = e.choose(shader_type, control::CONTINUE, control::COMMIT);
    let globals = e.globals().base;
    e.call(Intrinsic::TraceAsync, &[globals, control]);
    e.ins().return_(&[]);
}

/// The blocks of a body that the `pending` blocks reach, each after its dominators.
fn blocks_from(body: &Body, mut pending: Vec<Block>) -> Vec<Block> {
    let function = &body.shader.function;
    let mut reached = EntitySet::with_capacity(function.dfg.num_blocks());
    while let Some(block) = pending.pop() {
        if reached.insert(block) {
            pending.extend(function.block_successors(block));
        }
    }
    body.order.iter().copied().filter(|&block| reached.contains(block)).collect()
}
