//! One walk over a shader: which intrinsics it calls, and what it does with payloads.

use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, Opcode, Value};

use super::query::is_query;
use crate::Intrinsic;
use crate::analysis::Pointers;
pub(crate) use crate::analysis::{Pointer, Root};
use crate::ir::{Access, Class, Intrinsics, for_each_use, reachable_blocks, remove_unreachable};

/// The hit attributes take at most 32 bytes, as in Vulkan.
pub(crate) const ATTRIBUTE_WORDS: u32 = 8;

/// A set of the first 64 dwords of a payload or of the hit attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct DwordSet(u64);

impl DwordSet {
    pub(crate) const CAPACITY: u32 = u64::BITS;

    /// The dwords below `count`.
    pub(crate) fn first(count: u32) -> Self {
        Self(!u64::MAX.unbounded_shl(count))
    }

    pub(crate) fn contains(self, word: u32) -> bool {
        self.0.unbounded_shr(word) & 1 != 0
    }

    /// How many members come before `word`, if `word` is a member.
    pub(crate) fn rank(self, word: u32) -> Option<usize> {
        self.contains(word).then(|| self.and(Self::first(word)).0.count_ones() as usize)
    }

    /// One more than the highest member.
    pub(crate) fn end(self) -> u32 {
        Self::CAPACITY - self.0.leading_zeros()
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = u32> {
        (0..self.end()).filter(move |&word| self.contains(word))
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<u32> for DwordSet {
    fn from_iter<I: IntoIterator<Item = u32>>(words: I) -> Self {
        Self(words.into_iter().fold(0, |bits, word| bits | 1 << word))
    }
}

/// The dwords that a shader loads and stores through one pointer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DwordAccesses {
    pub loaded: DwordSet,
    pub stored: DwordSet,
    /// The first use of the pointer that cannot be followed, or goes beyond [`DwordSet::CAPACITY`].
    pub escapes: Option<Inst>,
}

/// What lowering needs to know about one shader.
#[derive(Default)]
pub(crate) struct ShaderInfo {
    /// Each call to an intrinsic, after the calls that dominate it.
    pub calls: Vec<(Inst, Intrinsic)>,
    pub returns: Vec<Inst>,
    /// The number of instructions that can be reached.
    pub instructions: usize,
    pub payload: DwordAccesses,
    pub attributes: DwordAccesses,
    pointers: Pointers,
}

impl ShaderInfo {
    /// Also deletes the blocks that cannot be reached, since no pass would lower them.
    pub(crate) fn of(function: &mut Function) -> Self {
        let intrinsics = Intrinsics::of(&function.dfg);
        let mut info = Self { pointers: Pointers::new(&function.dfg), ..Self::default() };
        info.calls.reserve(2 * function.dfg.ext_funcs.len());
        let blocks = reachable_blocks(function);
        let is_given_pointers = [Intrinsic::IncomingPayloadPtr, Intrinsic::HitAttributePtr]
            .into_iter()
            .any(|it| intrinsics.declares(it));
        let dfg = &function.dfg;
        for &block in &blocks {
            for inst in function.layout.block_insts(block) {
                info.instructions += 1;
                let intrinsic = intrinsics.called_by(dfg, inst);
                info.calls.extend(intrinsic.map(|intrinsic| (inst, intrinsic)));
                info.returns.extend((dfg.insts[inst].opcode() == Opcode::Return).then_some(inst));
                if info.pointers.visit(dfg, inst, intrinsic).is_none() && is_given_pointers {
                    info.note_uses(dfg, inst, intrinsic);
                }
            }
        }
        remove_unreachable(function, &blocks);
        // The table has an entry for each value, and a whole pipeline's would be held at once.
        if !info.calls.iter().any(|call| passes_payload(Some(call.1)) || is_query(call.1)) {
            info.pointers = Pointers::default();
        }
        info
    }

    /// What a value points to. Only a shader that passes a payload or has a query knows.
    pub(crate) fn pointer(&self, dfg: &DataFlowGraph, value: Value) -> Option<Pointer> {
        self.pointers.get(dfg, value)
    }

    /// The calls to one intrinsic.
    pub(crate) fn calls_to(&self, wanted: Intrinsic) -> impl DoubleEndedIterator<Item = Inst> {
        self.calls.iter().filter(move |call| call.1 == wanted).map(|call| call.0)
    }

    pub(crate) fn uses(&self, intrinsic: Intrinsic) -> bool {
        self.calls_to(intrinsic).next().is_some()
    }

    /// The dwords of the hit attributes that the shader may load.
    pub(crate) fn attributes_read(&self) -> DwordSet {
        let all = DwordSet::first(ATTRIBUTE_WORDS);
        if self.attributes.escapes.is_some() { all } else { self.attributes.loaded.and(all) }
    }

    fn note_uses(&mut self, dfg: &DataFlowGraph, inst: Inst, intrinsic: Option<Intrinsic>) {
        let mut operands = 0;
        for_each_use(dfg, inst, |value| {
            operands += 1;
            let Some(pointer) = self.pointer(dfg, value) else { return };
            let accesses = match pointer.root {
                Root::Payload => &mut self.payload,
                Root::Attributes => &mut self.attributes,
                Root::Slot(_) => return,
            };
            if pointer == (Pointer { root: Root::Payload, offset: Some(0) })
                && passes_payload(intrinsic)
            {
                return;
            }
            // A store's address is its second operand.
            let access =
                Access::of(dfg, inst).filter(|it| operands == 1 + usize::from(it.is_store));
            match access.and_then(|access| Some((access.is_store, touched(pointer, &access)?))) {
                Some((true, words)) => accesses.stored = accesses.stored.or(words),
                Some((false, words)) => accesses.loaded = accesses.loaded.or(words),
                None => accesses.escapes = accesses.escapes.or(Some(inst)),
            }
        });
    }
}

/// Whether the intrinsic runs other shaders, with its last argument as their payload.
pub(crate) fn passes_payload(intrinsic: Option<Intrinsic>) -> bool {
    intrinsic.is_some_and(|it| it.class() == Class::ShaderCall)
}

fn touched(pointer: Pointer, access: &Access) -> Option<DwordSet> {
    let start = u32::try_from(pointer.offset?.checked_add(access.offset)?).ok()?;
    let end = (start + access.ty.bytes()).div_ceil(4);
    (end <= DwordSet::CAPACITY).then(|| (start / 4..end).collect())
}
