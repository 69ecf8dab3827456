//! Puts a raygen, closest-hit, miss or callable shader into the form of an ordinary function.
//!
//! Each trace or call becomes a call that takes and returns the dwords of the payload, and the
//! shader returns its link and the dwords that it may have changed. Simplification can then see
//! which dwords and which values matter, before anything is given an address.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, ExternalName, FuncRef, Function, Inst, InstBuilder, InstructionData,
    Signature, StackSlot, UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;
use rustc_hash::FxHashMap;

use super::header::{self, Channel, Header};
use super::input::InputShader;
use super::prologue::{self, Payload};
use crate::debug::Finding;
use crate::ir::instructions;
use crate::lower::builtins::Geometry;
use crate::lower::emit::{Emitter, add_prologue, declare};
use crate::lower::info::{DwordSet, Pointer, Root, ShaderInfo, passes_payload};
use crate::lower::query;
use crate::simplify::{self, Simplifier};
use crate::{Error, Intrinsic, Link, Result, Shader, ShaderId, Stage};

/// A shader in the form of a function, for the simplifier to work on.
pub(crate) struct UnsplitBody {
    pub(super) id: Option<ShaderId>,
    pub shader: Shader,
    pub(super) findings: Vec<Finding>,
    returned: DwordSet,
    reuses_channel: bool,
    /// Whether it neither traces nor calls.
    is_leaf: bool,
}

/// A simplified body, with the instructions that splitting looks for.
pub(super) struct Body {
    /// `None` for the empty shaders that stand in for null records.
    pub id: Option<ShaderId>,
    pub shader: Shader,
    /// The dwords of the payload that each exit returns, after the link.
    pub returned: DwordSet,
    /// Whether the shader overwrites its own channel's memory, by tracing or calling through it.
    pub reuses_channel: bool,
    /// The value of a local payload's dword until something is stored there.
    pub undefined: Value,
    /// The traces and calls.
    pub calls: Vec<(Inst, Channel)>,
    /// The `return` instructions that end the shader.
    pub exits: Vec<Inst>,
    /// After splitting: the `return` that stands for each trace or call. For a call, its argument
    /// is the record to spawn.
    pub suspend_points: Vec<Inst>,
    /// After splitting: the blocks, each after its dominators.
    pub order: Vec<Block>,
    /// The number of instructions.
    pub size: usize,
    /// After splitting: the size of its frame.
    pub frame_bytes: u32,
}

impl UnsplitBody {
    pub(super) fn new(input: InputShader, header: &Header) -> Result<Self> {
        let sites: Vec<_> = input.sites().collect();
        let local_words: Vec<_> =
            sites.iter().map(|site| site.1.and_then(|at| input.local_words(at))).collect();
        let InputShader { id, mut shader, info, geometry, .. } = input;
        let (function, stage) = (&mut shader.function, shader.stage);
        let channel = Channel::of_stage(stage);
        let area = header.area(channel);

        let reuses_channel =
            sites.iter().any(|site| header.shares_area(Channel::of_call(site.0), channel));
        let forwards = sites.iter().any(|site| site.1.is_some_and(|at| at.root == Root::Payload));
        let returned = match () {
            () if header.by_reference || stage == Stage::RayGen => DwordSet::default(),
            () if reuses_channel || forwards => DwordSet::first(area.words),
            () => info.payload.stored,
        };

        let prologue = add_prologue(function);
        let findings = query::lower(function, &info, header.ray_format)
            .map_err(|error| error.in_shader(id.index()))?;
        let geometry = geometry.unwrap_or(Geometry::Triangles);
        prologue::receive_builtins(function, &info, header, prologue, stage, geometry);
        let undefined = add_undefined(function);
        let e = &mut Emitter::before(function, prologue);
        if stage == Stage::RayGen {
            prologue::publish_launch_id(e, header);
        } else {
            let way_back = receive_way_back(e, header, channel);
            let needed = returned.or(info.payload.loaded);
            let payload = prologue::receive_payload(e, header, channel, needed);
            prologue::substitute(function, &info, Intrinsic::IncomingPayloadPtr, payload.address);
            return_payload(function, &info, way_back, payload, returned);
        }

        let (mut local_payloads, mut callees) = (Vec::new(), Callees::default());
        let calls = info.calls.iter().filter(|call| passes_payload(Some(call.1)));
        for ((&(call, intrinsic), site), words) in calls.zip(&sites).zip(local_words) {
            let words = (!header.by_reference).then(|| words.unwrap_or(area.words));
            if let (Some(Pointer { root: Root::Slot(slot), .. }), Some(_)) = (site.1, words) {
                local_payloads.push(slot);
            }
            pass_payload(function, call, Channel::of_call(intrinsic), words, &mut callees);
        }
        local_payloads.sort_unstable();
        local_payloads.dedup();
        for slot in local_payloads {
            mark_undefined(&mut Emitter::before(function, prologue), slot, undefined);
        }

        Ok(Self {
            id: Some(id),
            shader,
            findings,
            returned,
            reuses_channel,
            is_leaf: sites.is_empty(),
        })
    }

    /// Keeps its variables in SSA values. A body that will be split is also simplified, so that it
    /// saves only what it needs. Any other is simplified once, as a part of its kernel.
    pub(crate) fn promote(&mut self, simplifier: &mut Simplifier) {
        match self.is_leaf {
            true => simplify::promote(&mut self.shader.function),
            false => simplifier.promote_and_run(&mut self.shader.function),
        }
    }
}

impl Body {
    /// A shader that only returns.
    pub(super) fn empty(stage: Stage, name: &str, header: &Header) -> Self {
        let mut function = Function::new();
        function.name = UserFuncName::testcase(name);
        let entry = function.dfg.make_block();
        function.layout.append_block(entry);
        add_undefined(&mut function);
        let e = &mut Emitter::at_end(&mut function, entry);
        let way_back = receive_way_back(e, header, Channel::of_stage(stage));
        e.ins().return_(&way_back);
        let (shader, returned) = (Shader::new(function, stage), DwordSet::default());
        Self::new(UnsplitBody {
            id: None,
            shader,
            findings: Vec::new(),
            returned,
            reuses_channel: false,
            is_leaf: true,
        })
    }

    /// Frees the code, and all that refers to it.
    pub(super) fn clear(&mut self) {
        self.shader.function = Function::new();
        (self.calls, self.exits, self.suspend_points, self.order) = Default::default();
    }

    pub(super) fn channel(&self) -> Channel {
        Channel::of_stage(self.shader.stage)
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        self.id.iter().fold(error, |error, id| error.in_shader(id.index()))
    }

    /// Indexes a body that the simplifier has finished with.
    pub(super) fn new(body: UnsplitBody) -> Self {
        let UnsplitBody { id, shader, returned, reuses_channel, .. } = body;
        let (dfg, layout) = (&shader.function.dfg, &shader.function.layout);
        let entry = layout.entry_block().expect("a body has a block");
        let (mut calls, mut exits, mut size) = (Vec::new(), Vec::new(), 0);
        for inst in instructions(&shader.function) {
            size += 1;
            match dfg.insts[inst] {
                InstructionData::Call { func_ref, .. } => {
                    let ExternalName::TestCase(name) = &dfg.ext_funcs[func_ref].name else {
                        continue;
                    };
                    let mut channels = [Channel::Ray, Channel::Callable].into_iter();
                    let named = channels.find(|&it| callee_name(it).as_bytes() == name.raw());
                    calls.extend(named.map(|channel| (inst, channel)));
                }
                data if data.opcode().is_return() => exits.push(inst),
                _ => {}
            }
        }
        let undefined = dfg.block_params(entry)[0];
        let (suspend_points, order) = (Vec::new(), Vec::new());
        Self {
            id,
            shader,
            returned,
            reuses_channel,
            undefined,
            calls,
            exits,
            suspend_points,
            order,
            size,
            frame_bytes: 0,
        }
    }
}

fn callee_name(channel: Channel) -> &'static str {
    if channel == Channel::Ray { "trace" } else { "call" }
}

/// Adds the value that stands for "undefined". It is a parameter of the function, so that the
/// simplifier cannot fold it into a constant, and sites can still tell which dwords were never set.
fn add_undefined(function: &mut Function) -> Value {
    let entry = function.layout.entry_block().expect("a body has a block");
    function.signature.params.push(AbiParam::new(I32));
    function.dfg.append_block_param(entry, I32)
}

/// Fills a local payload with the undefined value.
fn mark_undefined(e: &mut Emitter, slot: StackSlot, undefined: Value) {
    let size = &mut e.func.sized_stack_slots[slot].size;
    *size = size.next_multiple_of(4);
    let words = (*size / 4).min(DwordSet::CAPACITY);
    let data = &mut e.func.sized_stack_slots[slot];
    data.align_shift = data.align_shift.max(2);
    let local = e.stack_slot(slot);
    for word in 0..words {
        e.store(undefined, local.at(4 * word));
    }
}

/// Loads the link, and in a library also the record to return to.
fn receive_way_back(e: &mut Emitter, header: &Header, channel: Channel) -> Vec<Value> {
    let stack = e.sw_stack();
    let mut values = vec![e.load(I32, stack.at(header.area(channel).link))];
    if header.link == Link::Separate {
        values.push(e.load(I64, stack.at(header::RETURN_RECORD)));
    }
    values
}

/// Gives the function one exit, which returns the way back and the `returned` dwords of the payload.
fn return_payload(
    function: &mut Function,
    info: &ShaderInfo,
    way_back: Vec<Value>,
    payload: Payload,
    returned: DwordSet,
) {
    let types = way_back.iter().map(|&value| function.dfg.value_type(value));
    let results = types.chain(returned.iter().map(|_| I32));
    function.signature.returns = results.map(AbiParam::new).collect();
    let Some(&last) = info.returns.last() else { return };
    let exit = Emitter::before(function, last).block(&[]);
    for &inst in &info.returns {
        function.replace(inst).jump(exit, &[]);
    }
    let location = function.srcloc(last);
    let e = &mut Emitter::at_end(function, exit);
    e.set_srcloc(location);
    let mut values = way_back;
    if let Some(slot) = payload.slot {
        let copy = e.stack_slot(slot);
        values.extend(returned.iter().map(|word| e.load(I32, copy.at(4 * word))));
    }
    e.ins().return_(&values);
}

/// The declaration for each channel and size of payload.
type Callees = FxHashMap<(Channel, Option<u32>), FuncRef>;

/// Replaces a trace or a call. `words` is the size of a payload that is passed by value.
fn pass_payload(
    function: &mut Function,
    call: Inst,
    channel: Channel,
    words: Option<u32>,
    callees: &mut Callees,
) {
    let mut arguments = function.dfg.inst_args(call).to_vec();
    let address = arguments.pop().expect("the payload is the last argument");
    let e = &mut Emitter::before(function, call);
    let payload = e.local(address);
    match words {
        Some(words) => arguments.extend((0..words).map(|word| e.load(I32, payload.at(4 * word)))),
        None => arguments.push(prologue::reference_to(e, address)),
    }

    let callee = *callees.entry((channel, words)).or_insert_with(|| {
        let parameter = |&value| AbiParam::new(e.func.dfg.value_type(value));
        let signature = Signature {
            params: arguments.iter().map(parameter).collect(),
            returns: vec![AbiParam::new(I32); words.unwrap_or(1) as usize],
            call_conv: CallConv::Fast,
        };
        declare(e.func, ExternalName::testcase(callee_name(channel)), signature)
    });
    let suspend = e.ins().call(callee, &arguments);
    for word in 0..words.unwrap_or(0) {
        let value = e.func.dfg.inst_results(suspend)[word as usize];
        e.store(value, payload.at(4 * word));
    }
    e.replace(call, &[]);
}
