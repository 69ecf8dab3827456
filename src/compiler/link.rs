//! Puts the kernels into one image.
//!
//! A kernel with several entrances starts with a stub for each, which notes in r2 which one it is
//! and jumps to the shared code. In a spawned thread that part of r2 is free.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Unit;
use super::compiled::{CompiledGroup, CompiledPipeline, Counts, Kernel};
use crate::abi::layout::inline_data::SPAWNED_SELECTOR;
use crate::abi::layout::record::KERNEL_ALIGNMENT;
use crate::abi::{CodeOffset, Interface, Stacks};
use crate::debug::Tag;
use crate::ir::calls_to;
use crate::isa::{
    self, Alu, AluOp, Branch, BranchOp, DataType, Distance, Dst, Exec, Flag, Grf, Inst, Modifier,
    Operation, Pipe, Place, Reg, Region, Src, Swsb, SyncFunction, WaitPipe,
};
use crate::passes::Generated;
use crate::raytrace::{KernelSource, Program, Start, selector};
use crate::{Error, ErrorKind, Group, Intrinsic, Result, Shader, Stage, Target, WorkgroupLayout};

const INSTRUCTION_BYTES: usize = 16;
const STUB_BYTES: usize = KERNEL_ALIGNMENT as usize;
/// The shader type is bits 3:0 of this byte of r0.
const SHADER_TYPE_BYTE: u8 = 12;

/// A kernel whose code is finished. It no longer holds its CLIF, which is several times larger.
pub(super) struct Finished {
    /// Its range starts at 0.
    kernel: Kernel,
    stubs: Vec<u8>,
    body: Vec<u8>,
    /// By their offsets in the body.
    tags: Vec<(u32, Tag)>,
    starts: Vec<Start>,
    stacks: Stacks,
}

impl Finished {
    pub(super) fn new(source: KernelSource, generated: Generated) -> Self {
        let KernelSource { shader, starts, shaders } = source;
        let Generated { code: body, runtime_values } = generated;
        let mut stubs = Vec::new();
        if shader.entrance_stubs > 0 {
            write_stubs(body.config.target, &shader, &mut stubs);
        }
        let bytes = stubs.len() + body.bytes.len();
        let kernel = Kernel {
            name: shader.name(),
            stage: shader.stage,
            shaders,
            range: 0..bytes,
            lanes: body.config.lanes.into(),
            workgroup: workgroup_layout(&shader, body.config.lanes),
            registers: body.config.registers.grfs.into(),
            scratch_bytes: body.scratch_bytes,
            runtime_regions: runtime_values,
            counts: Counts {
                instructions: (stubs.len() / INSTRUCTION_BYTES) as u32 + body.instructions,
                sends: body.sends,
                fences: body.fences,
                spills: body.spills,
                fills: body.fills,
                code_bytes: bytes as u32,
            },
        };
        Self {
            kernel,
            stubs,
            body: body.bytes,
            tags: body.tags,
            starts,
            stacks: stacks_of(&shader),
        }
    }
}

pub(super) fn link(
    unit: &Unit,
    target: Target,
    mut program: Program,
    finished: Vec<Finished>,
) -> Result<CompiledPipeline> {
    let padded = |it: &Finished| it.kernel.range.len().next_multiple_of(STUB_BYTES);
    let mut code = Vec::with_capacity(finished.iter().map(padded).sum());
    let stacks = finished.iter().map(|it| it.stacks).max().unwrap_or(Stacks::None);
    let (mut entries, mut records) = (FxHashMap::default(), Vec::new());
    let mut kernels = Vec::with_capacity(finished.len());
    let table = &mut program.site_table;
    for Finished { kernel, stubs, body, tags, starts, .. } in finished {
        let first = code.len().next_multiple_of(STUB_BYTES);
        code.resize(first, 0);
        // In the kernel of a single shader, even the code that lowering has added is that shader's.
        let unlined =
            if let [only] = kernel.shaders[..] { table.unlined(only) } else { Tag::default() };
        let placed = tags.into_iter().map(|(at, tag): (u32, Tag)| {
            let tag = tag.site().map_or(unlined.with_role(tag.role()), |_| tag);
            ((first + stubs.len()) as u32 + at, tag)
        });
        let of_stubs = (!stubs.is_empty()).then_some((first as u32, unlined));
        table.map.ranges.extend(of_stubs.into_iter().chain(placed));
        for (index, start) in starts.into_iter().enumerate() {
            let entry = CodeOffset((first + index * STUB_BYTES) as u32);
            entries.insert(start, entry);
            let entered = start.shader().map(|shader| (entry.0, table.index_of(shader)));
            table.map.entries.extend(entered);
            records
                .extend(start.offset_in_globals(&program.layout, unit.link).map(|at| (at, entry)));
        }
        code.extend(stubs);
        code.extend(body);
        kernels.push(Kernel { range: first..code.len(), ..kernel });
    }
    let code_bytes = u32::try_from(code.len())
        .map_err(|_| Error::new(ErrorKind::Limit, "the code is larger than 4 GiB"))?;

    let group = |((id, group), ksps): ((_, Group), &[Option<Start>; 4])| {
        let sizes = group.members().map(|(shader, _)| unit.pipeline.shader(shader).local_bytes);
        CompiledGroup {
            entries: ksps.map(|start| Some(entries[&start?])),
            constants: 0,
            local_bytes: sizes.max().unwrap_or(0),
            name: unit.pipeline.group_name(id).cloned(),
        }
    };
    let interface = Interface {
        target,
        code_bytes,
        scratch_bytes: kernels.iter().map(|kernel| kernel.scratch_bytes).max().unwrap_or(0),
        stacks,
        most_lanes: kernels.iter().filter_map(|it| Some(it.workgroup?.lanes)).max().unwrap_or(0),
        sw_stack_bytes: program.sw_stack_bytes,
        layout: program.layout,
        records,
        constant_data: program.constants.data,
        print_slots: program.constants.print_slot.into_iter().collect(),
        max_recursion_depth: unit.pipeline.max_recursion_depth,
        max_callable_depth: unit.pipeline.max_callable_depth,
    };
    Ok(CompiledPipeline {
        image: code.into(),
        groups: unit.groups().zip(&program.groups).map(group).collect(),
        kernels,
        interface,
        binding_uses: program.binding_uses,
        source_maps: vec![(0, Arc::new(program.site_table.map))],
    })
}

fn workgroup_layout(kernel: &Shader, lanes: u8) -> Option<WorkgroupLayout> {
    (kernel.stage == Stage::Compute).then(|| {
        let barriers = calls_to(&kernel.function, Intrinsic::WorkgroupBarrier);
        WorkgroupLayout::new(kernel.workgroup, lanes, !barriers.is_empty())
    })
}

fn stacks_of(kernel: &Shader) -> Stacks {
    let calls = |intrinsic| !calls_to(&kernel.function, intrinsic).is_empty();
    if kernel.stage.has_stack_ids() {
        Stacks::All
    } else if calls(Intrinsic::SyncStackPtr) || calls(Intrinsic::TraceSync) {
        Stacks::Sync
    } else {
        Stacks::None
    }
}

/// The last stub falls through to the code.
fn write_stubs(target: Target, kernel: &Shader, code: &mut Vec<u8>) {
    let scalar = |op| Inst {
        exec: Exec::SCALAR,
        predicate: None,
        flag: Flag::default(),
        swsb: Swsb::default(),
        op,
    };
    // The shared code knows nothing of the stub's write, and so would not wait for it.
    let distance = Some(Distance { pipe: WaitPipe::One(Pipe::Integer), count: 1 });
    let after_write = |op| Inst { swsb: Swsb { distance, token: None }, ..scalar(op) };
    let (mut insts, stubs) = (Vec::new(), usize::from(kernel.entrance_stubs));
    let last = (stubs - 1) * STUB_BYTES / INSTRUCTION_BYTES + 1;
    for index in 0..stubs {
        insts.resize(index * STUB_BYTES / INSTRUCTION_BYTES, scalar(Operation::Nop));
        insts.push(scalar(Operation::Alu(note_entrance(index, index == 0 && kernel.handler_stub))));
        insts.push(after_write(match ((last + 1 - insts.len()) * INSTRUCTION_BYTES) as i32 {
            _ if insts.len() == last => Operation::Sync { function: SyncFunction::Nop, mask: None },
            jip => Operation::Branch(Branch { op: BranchOp::Jmpi, jip, uip: 0 }),
        }));
    }
    code.extend(insts.iter().flat_map(|inst| isa::encode(target, inst).to_le_bytes()));
}

fn note_entrance(index: usize, is_handler: bool) -> Alu {
    let ty = DataType::Ud;
    let place = |grf, byte| Place::Direct { reg: Reg::Grf(Grf(grf)), byte };
    let immediate = |bits: u32| Src::Imm { bits: bits.into(), ty };
    let (op, srcs) = if is_handler {
        let place = place(0, SHADER_TYPE_BYTE);
        let word = Src::Reg { place, region: Region::SCALAR, ty, modifier: Modifier::None };
        (AluOp::And, [word, immediate(0xF), Src::None])
    } else {
        (AluOp::Mov, [immediate(selector(index)), Src::None, Src::None])
    };
    let dst = Dst { place: place(2, 8 * SPAWNED_SELECTOR as u8), stride: 1, ty };
    Alu { op, dst, srcs, condition: None, saturate: false, writes_accumulator: false }
}
