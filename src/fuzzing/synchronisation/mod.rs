//! On random control flow, synchronisation is right, idle the second time, and as cheap as can be.

mod kernel;

use arbitrary::Unstructured;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, SourceLoc, Value};
use petgraph::Graph;

use crate::analysis::{BlockOrder, Divergence, Frequencies, Frequency, Position, UniformBranches};
use crate::ir::{Intrinsic, Intrinsics, MemoryRegion, Shader, instructions, unsigned_constant};
use crate::sync::check_synchronisation;
use crate::{ErrorKind, SyncOptions, Target};

/// Synchronises a random kernel for a random target, and judges the result.
pub fn synchronisation(data: &[u8]) {
    let u = &mut Unstructured::new(data);
    let (Ok(&target), Ok(kernel)) = (u.choose(&Target::ALL), kernel::generate(u)) else { return };
    let (input, options) = (&kernel.shader, SyncOptions::default());
    let mut output = input.clone();
    let result = crate::synchronise(&mut output, target, options).map_err(|error| error.kind());
    let expected = if kernel.is_valid { Ok(()) } else { Err(ErrorKind::Protocol) };
    assert_eq!(result, expected, "{target}\n{input}");
    if !kernel.is_valid {
        return assert!(check_synchronisation(input, target, options).is_err(), "{input}");
    }
    assert_eq!(check_synchronisation(&output, target, options), Ok(()), "{input}{output}");

    let mut again = output.clone();
    crate::synchronise(&mut again, target, options).unwrap();
    assert!(again == output, "{target}\n{input}{output}{again}");

    for seed in 0..8 {
        let (before, after) = (walk(&input.function, seed), walk(&output.function, seed));
        assert_eq!(before.effects, after.effects, "{target}\n{input}{output}");
        assert!(after.ids_given.is_none_or(|count| count == 1), "{target}\n{input}{output}");
    }

    let fences = inserted_fences(input, &output);
    for &fence in &fences {
        let weaker = without(&output, &[fence]);
        let verdict = check_synchronisation(&weaker, target, options);
        assert!(verdict.is_err(), "{target}\n{input}{output}{weaker}");
    }
    if let Some(region) = kernel.only_region {
        assert_least_cost(&without(&output, &fences), target, region);
    }
}

fn inserted_fences(input: &Shader, output: &Shader) -> Vec<Inst> {
    let dfg = &output.function.dfg;
    let intrinsics = Intrinsics::of(dfg);
    let is_fence = |inst| {
        matches!(intrinsics.called_by(dfg, inst), Some(Intrinsic::Fence | Intrinsic::ImageFence))
    };
    let is_new = |inst: Inst| inst.index() >= input.function.dfg.num_insts();
    instructions(&output.function).filter(|&inst| is_new(inst) && is_fence(inst)).collect()
}

fn without(shader: &Shader, insts: &[Inst]) -> Shader {
    let mut shader = shader.clone();
    insts.iter().for_each(|&inst| shader.function.layout.remove_inst(inst));
    shader
}

/// What one lane inside the launch did.
struct Walk {
    /// Its stores, traces and spawns.
    effects: Vec<SourceLoc>,
    /// `None` if it did not end.
    ids_given: Option<u32>,
}

/// Runs one lane, whose loads give 0, 1 or 2 as the seed has it.
fn walk(function: &Function, seed: u64) -> Walk {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let intrinsics = Intrinsics::of(dfg);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut values = SecondaryMap::<Value, usize>::with_default(1);
    let (mut effects, mut ids_given, mut loads) = (Vec::new(), 0, 0);
    let mut next = layout.entry_block().and_then(|entry| layout.first_inst(entry));
    while let Some(inst) = next.filter(|_| loads < 50) {
        next = layout.next_inst(inst);
        let data = &dfg.insts[inst];
        let operand = dfg.inst_args(inst).first().map_or(0, |&value| values[value]);
        match (data.opcode(), intrinsics.called_by(dfg, inst)) {
            (Opcode::Iconst, _) => {
                let value = dfg.first_result(inst);
                values[value] = unsigned_constant(dfg, value).unwrap() as usize;
            }
            (Opcode::Load, _) => {
                (values[dfg.first_result(inst)], loads) = (random.usize(..3), loads + 1)
            }
            (Opcode::Trapnz, _) if operand != 0 => next = None,
            (Opcode::Store, _) | (_, Some(Intrinsic::TraceSync | Intrinsic::ImageStore)) => {
                effects.push(function.srcloc(inst));
            }
            (_, Some(Intrinsic::TraceAsync | Intrinsic::BtdSpawn)) => {
                effects.push(function.srcloc(inst));
                ids_given += 1;
            }
            (_, Some(Intrinsic::StackIdRelease)) => ids_given += 1,
            (_, Some(Intrinsic::StackIdReleaseIf)) => ids_given += u32::from(operand != 0),
            (opcode, _) if opcode.is_branch() => {
                let calls = data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
                let call =
                    calls[if opcode == Opcode::Brif { usize::from(operand == 0) } else { operand }];
                let target = call.block(&dfg.value_lists);
                let arguments =
                    call.args(&dfg.value_lists).map(|it| values[it.as_value().unwrap()]);
                let passed: Vec<_> = dfg.block_params(target).iter().zip(arguments).collect();
                passed.into_iter().for_each(|(&parameter, value)| values[parameter] = value);
                next = layout.first_inst(target);
            }
            _ => {}
        }
    }
    Walk { effects, ids_given: (loads < 50).then_some(ids_given) }
}

/// For a kernel that lacks only fences, and whose stores all have one region.
fn assert_least_cost(unfenced: &Shader, target: Target, region: MemoryRegion) {
    let function = &unfenced.function;
    let (dfg, layout) = (&function.dfg, &function.layout);
    let (intrinsics, order) = (Intrinsics::of(dfg), BlockOrder::compute(function));
    let divergence = Divergence::compute(function, &intrinsics, &order, UniformBranches::Skip);
    let frequencies = Frequencies::compute(function, &order, &divergence);

    assert_loops_outweigh_their_exits(&order, &frequencies);

    // A node stands for an instruction; all stores are node 0, and all their messages node 1.
    let node = |inst: Inst, leaving: bool| {
        use Intrinsic::*;
        let releases = || unsigned_constant(dfg, dfg.inst_args(inst)[0]) != Some(0);
        match (intrinsics.called_by(dfg, inst), region) {
            (Some(Fence), _) => return None,
            (Some(TraceSync), MemoryRegion::SyncStack)
            | (Some(TraceAsync | BtdSpawn), MemoryRegion::SwStack | MemoryRegion::Application)
            | (Some(StackIdRelease), MemoryRegion::SwStack) => return (!leaving).then_some(1),
            (Some(StackIdReleaseIf), MemoryRegion::SwStack) if releases() => {
                return (!leaving).then_some(1);
            }
            _ => {}
        }
        let is_store = matches!(dfg.insts[inst], InstructionData::Store { .. });
        Some(if is_store && leaving { 0 } else { 2 + inst.index() as u32 })
    };
    let mut network = Graph::<(), Frequency>::from_edges([(0, 1, 0)]);
    let mut connect = |from: Option<u32>, to, capacity| {
        network.extend_with_edges(from.zip(to).map(|(from, to)| (from, to, capacity)));
    };
    let start = |position: Position| Some((2 + dfg.num_insts() + position.index()) as u32);
    for position in order.positions() {
        let mut last = start(position);
        for inst in layout.block_insts(order.block(position)) {
            connect(last, node(inst, false), frequencies.block(position));
            last = node(inst, true);
        }
        for (index, &to) in order.successors(position).iter().enumerate() {
            connect(last, start(to), frequencies.edge(position, index));
        }
    }
    let (least, _) = petgraph::algo::ford_fulkerson(&network, 0.into(), 1.into());

    let mut fenced = unfenced.clone();
    crate::synchronise(&mut fenced, target, SyncOptions::default()).unwrap();
    // A block that the input lacks stands on the edges that now lead to it.
    let runs = |block: Block| match order.position(block) {
        Some(position) => frequencies.block(position),
        None => (order.positions())
            .flat_map(|from| {
                let targets = fenced.function.block_successors(order.block(from)).enumerate();
                targets.filter(|&(_, to)| to == block).map(move |(index, _)| (from, index))
            })
            .map(|(from, index)| frequencies.edge(from, index))
            .sum(),
    };
    let fences = inserted_fences(unfenced, &fenced).into_iter();
    let cost: Frequency =
        fences.filter_map(|it| fenced.function.layout.inst_block(it)).map(runs).sum();
    assert_eq!(cost, least, "{target}\n{unfenced}{fenced}");
}

/// This is what makes a least-cost fence leave a loop if it can.
fn assert_loops_outweigh_their_exits(order: &BlockOrder, frequencies: &Frequencies) {
    for data in order.loops().values() {
        let (mut rarest, mut exits) = (Frequency::MAX, 0);
        for from in order.positions().filter(|&position| data.contains(position)) {
            rarest = rarest.min(frequencies.block(from));
            for (index, &to) in order.successors(from).iter().enumerate() {
                match frequencies.edge(from, index) {
                    runs if data.contains(to) => rarest = rarest.min(runs),
                    runs => exits += runs,
                }
            }
        }
        assert!(rarest > exits, "{rarest} within a loop, {exits} on its exits");
    }
}

#[test]
fn seeded() {
    super::seeded_inputs(3000, 256).for_each(|input| synchronisation(&input));
}
