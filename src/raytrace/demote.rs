//! Moves the variables of a loop that traces into the frame, if registers could not hold them.
//!
//! As block parameters they would all be reloaded, spilled on the way round, filled and saved
//! again. In the frame they are updated in place, eight at a time.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, Opcode, StackSlot, Value, ValueDef,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::analysis::{BlockOrder, LoopData};
use crate::ir::{Edge, for_each_use, instructions};
use crate::lower::emit::{Emitter, add_stack_slot, block_arguments};

/// Half the registers. A loop needs the other half for its own work.
const MAX_PARAMETERS: usize = 64;
/// Each demoted loop takes a walk over the whole function, so a bound keeps the pass linear.
const MAX_LOOPS: usize = 8;
/// The dwords that one message moves.
const CHUNK: u32 = 8;

/// For each demoted parameter, the index of its dword in the stack slot.
type DwordIndices = FxHashMap<Value, u32>;

/// `is_resume` tells the blocks whose parameters come from another thread.
pub(super) fn demote_parameters(function: &mut Function, is_resume: impl Fn(Block) -> bool) {
    let is_crowded = |block| function.dfg.num_block_params(block) > MAX_PARAMETERS;
    if !function.layout.blocks().any(is_crowded) {
        return;
    }
    let order = BlockOrder::compute(function);
    let resumes: Vec<_> = order.positions().filter(|&it| is_resume(order.block(it))).collect();
    let traces = |data: &&LoopData| {
        let first = resumes.get(resumes.partition_point(|&resume| resume < data.header));
        first.is_some_and(|&resume| data.contains(resume))
    };
    let headers = order.loops().values().filter(traces).map(|data| order.block(data.header));
    let crowded = headers.filter(|&header| is_crowded(header) && !is_resume(header));
    for header in crowded.take(MAX_LOOPS).collect::<Vec<_>>() {
        demote(function, header, &is_resume);
    }
}

fn demote(function: &mut Function, header: Block, is_resume: &impl Fn(Block) -> bool) {
    let dfg = &function.dfg;
    let dwords = dfg.block_params(header).iter().filter(|&&it| dfg.value_type(it).bytes() == 4);
    let indices: DwordIndices = dwords.copied().zip(0..).collect();
    let slot = add_stack_slot(function, 4 * indices.len() as u32);
    let (graph, use_counts) = (ControlFlowGraph::with_function(function), use_counts(function));

    // A join that only passes a parameter on to the header gives that up as well, unless it still
    // reads what the dword held.
    let mut stores = FxHashMap::<Block, Vec<(u32, Value)>>::default();
    let mut pending = vec![(header, indices.clone())];
    while let Some((block, demoted)) = pending.pop() {
        for (source, mut passed) in remove_parameters(function, &graph, block, &demoted) {
            passed.retain(|(dword, value)| indices.get(value) != Some(dword));
            if source != header && !is_resume(source) {
                let dfg = &function.dfg;
                let operands =
                    function.layout.block_insts(source).flat_map(|it| dfg.inst_values(it));
                let used = operands.chain(passed.iter().map(|&(_, value)| value));
                let still_read: FxHashSet<_> =
                    used.filter_map(|value| indices.get(&value)).collect();
                let is_own = |value| {
                    !indices.contains_key(&value)
                        && matches!(dfg.value_def(value), ValueDef::Param(block, _) if block == source)
                };
                let only_passed = |&mut (dword, value): &mut _| {
                    is_own(value) && use_counts[value] == 1 && !still_read.contains(&dword)
                };
                let onward: DwordIndices = passed
                    .extract_if(.., only_passed)
                    .map(|(dword, value)| (value, dword))
                    .collect();
                pending.extend((!onward.is_empty()).then_some((source, onward)));
            }
            stores.insert(source, passed);
        }
    }
    for block in function.layout.blocks().collect::<Vec<_>>() {
        let stores = stores.remove(&block).unwrap_or_default();
        BlockRewriter::new(function, block, slot, &indices, &stores).run(function, block, stores);
    }
}

fn use_counts(function: &Function) -> SecondaryMap<Value, u32> {
    let mut counts = SecondaryMap::new();
    for inst in instructions(function) {
        function.dfg.inst_values(inst).for_each(|value| counts[value] += 1);
    }
    counts
}

/// Gives each block that jumps here, with what it no longer passes for each dword.
fn remove_parameters(
    function: &mut Function,
    graph: &ControlFlowGraph,
    block: Block,
    demoted: &DwordIndices,
) -> Vec<(Block, Vec<(u32, Value)>)> {
    let parameters = function.dfg.block_params(block).to_vec();
    function.dfg.detach_block_params(block);
    for &kept in parameters.iter().filter(|it| !demoted.contains_key(it)) {
        function.dfg.attach_block_param(block, kept);
    }
    let jumps: Vec<_> =
        graph.pred_iter(block).flat_map(|edge| own_jumps(function, edge.inst, block)).collect();
    let strip = |jump: Inst| {
        let (mut kept, mut passed) = (Vec::new(), Vec::new());
        for (parameter, argument) in parameters.iter().zip(function.dfg.inst_values(jump)) {
            match demoted.get(parameter) {
                Some(&dword) => passed.push((dword, argument)),
                None => kept.push(argument),
            }
        }
        function.replace(jump).jump(block, &block_arguments(&kept));
        (function.layout.inst_block(jump).expect("the jump is in the layout"), passed)
    };
    jumps.into_iter().map(strip).collect()
}

/// A `jump` for each edge from `branch` to `target`, in a new block unless `branch` is one.
fn own_jumps(function: &mut Function, branch: Inst, target: Block) -> Vec<Inst> {
    if function.dfg.insts[branch].opcode() == Opcode::Jump {
        return vec![branch];
    }
    let edges = Edge::between(&function.dfg, branch, target);
    edges.into_iter().map(|edge| edge.split(function).1).collect()
}

/// Loads each chunk just before a block first needs it, and stores each as soon as it can.
struct BlockRewriter<'a> {
    slot: StackSlot,
    indices: &'a DwordIndices,
    /// For each chunk, the parameters that the block uses and has not loaded yet.
    unloaded: FxHashMap<u32, Vec<(u32, Value)>>,
    copies: FxHashMap<Value, Value>,
}

impl<'a> BlockRewriter<'a> {
    fn new(
        function: &Function,
        block: Block,
        slot: StackSlot,
        indices: &'a DwordIndices,
        stores: &[(u32, Value)],
    ) -> Self {
        let operands =
            function.layout.block_insts(block).flat_map(|it| function.dfg.inst_values(it));
        let used = operands.chain(stores.iter().map(|&(_, value)| value));
        let mut used: Vec<_> =
            used.filter_map(|value| Some((*indices.get(&value)?, value))).collect();
        used.sort_unstable();
        used.dedup();
        let chunks = used.chunk_by(|a, b| a.0 / CHUNK == b.0 / CHUNK);
        let unloaded = chunks.map(|chunk| (chunk[0].0 / CHUNK, chunk.to_vec())).collect();
        Self { slot, indices, unloaded, copies: FxHashMap::default() }
    }

    fn run(mut self, function: &mut Function, block: Block, mut stores: Vec<(u32, Value)>) {
        if self.unloaded.is_empty() && stores.is_empty() {
            return;
        }
        let insts: Vec<_> = function.layout.block_insts(block).collect();
        let results =
            |(index, &inst)| function.dfg.inst_results(inst).iter().map(move |&it| (it, index + 1));
        let exists_from: FxHashMap<_, usize> = insts.iter().enumerate().flat_map(results).collect();
        let ready = |chunk: &[(u32, Value)]| {
            chunk.iter().filter_map(|it| exists_from.get(&it.1)).max().copied()
        };
        stores.sort_unstable();
        let mut chunks: Vec<_> = stores.chunk_by(|a, b| a.0 / CHUNK == b.0 / CHUNK).collect();
        chunks.sort_by_cached_key(|chunk| ready(chunk));
        let mut chunks = chunks.into_iter().peekable();

        for (index, &inst) in insts.iter().enumerate() {
            let e = &mut Emitter::before(function, inst);
            while let Some(chunk) = chunks.next_if(|chunk| ready(chunk) <= Some(index)) {
                let values: Vec<_> = chunk.iter().map(|&(_, value)| self.read(e, value)).collect();
                self.load(e, chunk[0].0 / CHUNK);
                let slot = e.stack_slot(self.slot);
                for (&(dword, _), value) in chunk.iter().zip(values) {
                    e.store(value, slot.at(4 * dword));
                }
            }
            let mut operands = SmallVec::<[Value; 8]>::new();
            for_each_use(&e.func.dfg, inst, |value| operands.push(value));
            operands.iter_mut().for_each(|value| *value = self.read(e, *value));
            function.dfg.overwrite_inst_values(inst, operands.into_iter());
        }
    }

    fn read(&mut self, e: &mut Emitter, value: Value) -> Value {
        let Some(dword) = self.indices.get(&value) else { return value };
        self.load(e, dword / CHUNK);
        self.copies[&value]
    }

    fn load(&mut self, e: &mut Emitter, chunk: u32) {
        let Some(parameters) = self.unloaded.remove(&chunk) else { return };
        let slot = e.stack_slot(self.slot);
        for (dword, parameter) in parameters {
            let ty = e.func.dfg.value_type(parameter);
            self.copies.insert(parameter, e.load(ty, slot.at(4 * dword)));
        }
    }
}
