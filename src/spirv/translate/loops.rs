//! What a loop's own instructions say about it: its size, its exits, and the values that outlive it.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};
use spirv::Op;

use crate::Result;
use crate::spirv::Module;
use crate::spirv::module::{BasicBlock, Function, Role};
use crate::spirv::words::{Id, Instruction};

/// The most instructions to look through for the size of a round. Unoptimized SPIR-V has about
/// four loads, stores and access chains for each operation.
const MAX_SCANNED: usize = 512;

/// The blocks of a function from a loop's header to its last latch.
#[derive(Clone, Copy)]
pub(super) struct Loop<'a> {
    pub module: &'a Module<'a>,
    pub function: &'a Function,
    /// The position of the header in the function.
    pub header: usize,
    pub blocks: &'a [BasicBlock],
}

impl<'a> Loop<'a> {
    /// The block with this label, if the block is in the loop.
    pub(super) fn block(&self, label: Id) -> Result<Option<&'a BasicBlock>> {
        Ok(self.blocks.get(self.module.position(self.function, label)?.wrapping_sub(self.header)))
    }

    /// The operations of one round, callees included, unless there are more than `most`, or the
    /// loop holds another loop or a trace. Adds the instructions that it looks at to `scanned`.
    pub(super) fn operations(&self, most: u64, scanned: &mut usize) -> Result<Option<u64>> {
        let module = self.module;
        let mut pending: SmallVec<[&[BasicBlock]; 8]> = smallvec![self.blocks];
        let (mut operations, mut counted) = (1, 0);
        while let Some(blocks) = pending.pop() {
            for block in blocks {
                if block.last_latch.is_some() && block.label != self.blocks[0].label {
                    return Ok(None);
                }
                for inst in module.instructions(block) {
                    let inst = inst?;
                    match inst.op {
                        Op::TraceRayKHR
                        | Op::ExecuteCallableKHR
                        | Op::ReportIntersectionKHR
                        | Op::RayQueryProceedKHR => return Ok(None),
                        Op::FunctionCall => {
                            pending.push(module.blocks(module.function(inst.argument(0)?)?));
                        }
                        Op::Store | Op::Variable | Op::Return | Op::ReturnValue => {}
                        _ => operations += u64::from(!is_free(module, inst)),
                    }
                    *scanned += 1;
                    // Debug information must not change the code.
                    counted += usize::from(!is_debug_information(module, inst));
                    if counted > MAX_SCANNED || operations > most {
                        return Ok(None);
                    }
                }
            }
        }
        Ok(Some(operations))
    }

    /// The blocks of the loop that branch to a label which `is_target` accepts, once for each edge.
    pub(super) fn branches_to(
        &self,
        is_target: impl Fn(Id) -> Result<bool>,
    ) -> Result<SmallVec<[Id; 4]>> {
        let mut sources = SmallVec::new();
        for block in self.blocks {
            let Some(last) = self.module.instructions(block).last().transpose()? else { continue };
            let targets: SmallVec<[Id; 2]> = match last.op {
                Op::Branch => smallvec![last.id(0)?],
                Op::BranchConditional => smallvec![last.id(1)?, last.id(2)?],
                Op::Switch => {
                    let cases = self.module.cases(last)?.into_iter().map(|(_, label)| label);
                    cases.chain([last.id(1)?]).collect()
                }
                _ => continue,
            };
            for target in targets {
                sources.extend(is_target(target)?.then_some(block.label));
            }
        }
        Ok(sources)
    }
}

/// Whether an instruction changes nothing, and usually emits nothing either.
pub(super) fn is_free(module: &Module, inst: Instruction) -> bool {
    match inst.op {
        Op::Load | Op::AccessChain | Op::InBoundsAccessChain | Op::Bitcast | Op::Phi => true,
        Op::CompositeConstruct | Op::CompositeExtract | Op::CompositeInsert => true,
        Op::VectorShuffle | Op::LoopMerge | Op::SelectionMerge => true,
        Op::Branch | Op::CompositeConstructReplicateEXT => true,
        _ => is_debug_information(module, inst),
    }
}

fn is_debug_information(module: &Module, inst: Instruction) -> bool {
    match inst.op {
        Op::ExtInst | Op::ExtInstWithForwardRefsKHR => inst
            .id(2)
            .is_ok_and(|set| matches!(module.role(set), Role::DebugInfo | Role::NonSemantic)),
        op => matches!(op, Op::Line | Op::NoLine),
    }
}

/// The position of the last block that uses each ID. A function is scanned when one of its loops
/// first asks. An operand of a phi counts as used in the block that it comes from.
#[derive(Default)]
pub(super) struct LastUses {
    /// The scanned functions, by the label of their first block.
    scanned: FxHashSet<Id>,
    positions: Vec<u32>,
}

impl LastUses {
    /// Whether a block after the loop may use a value that the loop defines.
    pub(super) fn outlives(&mut self, body: &Loop) -> Result<bool> {
        let module = body.module;
        self.scan(module, body.function)?;
        let end = (body.header + body.blocks.len()) as u32;
        for inst in body.blocks.iter().flat_map(|block| module.instructions(block)) {
            let inst = inst?;
            // An instruction that has a result starts with its type.
            if let (Ok(ty), Ok(result)) = (inst.id(0), inst.id(1))
                && matches!((module.role(ty), module.role(result)), (Role::Global(_), Role::Local))
                && self.positions.get(result.0 as usize).is_some_and(|&last| last >= end)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn scan(&mut self, module: &Module, function: &Function) -> Result<()> {
        let blocks = module.blocks(function);
        if !self.scanned.insert(blocks[0].label) {
            return Ok(());
        }
        if self.positions.is_empty() {
            self.positions = vec![0; module.bound()];
        }
        let mut note = |id: Id, position: usize| {
            if let Some(last) = self.positions.get_mut(id.0 as usize) {
                *last = (*last).max(position as u32);
            }
        };
        for (position, block) in blocks.iter().enumerate() {
            for inst in module.instructions(block) {
                let inst = inst?;
                if inst.op != Op::Phi {
                    operands(module, inst).for_each(|id| note(id, position));
                    continue;
                }
                let mut ids = inst.ids_from(2);
                while let Some((value, label)) = ids.next().zip(ids.next()) {
                    // An unreachable predecessor has no position, and passes nothing.
                    note(value, module.position(function, label).unwrap_or(0));
                }
            }
        }
        Ok(())
    }
}

/// The words of an instruction that may be operands. The literals of the common instructions are
/// left out. Any other literal that equals an ID only keeps a loop from being unrolled.
fn operands<'a>(module: &Module, inst: Instruction<'a>) -> impl Iterator<Item = Id> + use<'a> {
    let (first, count) = match inst.op {
        _ if is_debug_information(module, inst) => (0, 0),
        Op::LoopMerge | Op::SelectionMerge => (0, 0),
        Op::ExtInst => (4, usize::MAX),
        Op::BranchConditional | Op::Switch => (0, 1),
        Op::Store | Op::CopyMemory => (0, 2),
        Op::Load | Op::CompositeExtract | Op::ArrayLength => (2, 1),
        Op::CompositeInsert | Op::VectorShuffle => (2, 2),
        _ => (0, usize::MAX),
    };
    inst.ids_from(first).take(count)
}
