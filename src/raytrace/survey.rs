//! One walk over a shader: which intrinsics it calls, and what it does with payloads.

use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, Opcode, Value};

use super::header::ATTRIBUTE_WORDS;
use crate::Intrinsic;
use crate::analysis::Pointers;
pub(super) use crate::analysis::{Pointer, Root};
use crate::ir::{Access, Class, Intrinsics, for_each_use, reachable_blocks, remove_unreachable};

/// A set of the first 64 dwords of a payload or of the hit attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Words(u64);

impl Words {
    pub(super) const CAPACITY: u32 = u64::BITS;

    /// The dwords below `count`.
    pub(super) fn first(count: u32) -> Self {
        Self(!u64::MAX.unbounded_shl(count))
    }

    pub(super) fn contains(self, word: u32) -> bool {
        self.0.unbounded_shr(word) & 1 != 0
    }

    /// How many come before `word`, if that is in the set.
    pub(super) fn rank(self, word: u32) -> Option<usize> {
        self.contains(word).then(|| self.and(Self::first(word)).0.count_ones() as usize)
    }

    /// One more than the highest.
    pub(super) fn end(self) -> u32 {
        Self::CAPACITY - self.0.leading_zeros()
    }

    pub(super) fn iter(self) -> impl Iterator<Item = u32> {
        (0..self.end()).filter(move |&word| self.contains(word))
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<u32> for Words {
    fn from_iter<I: IntoIterator<Item = u32>>(words: I) -> Self {
        Self(words.into_iter().fold(0, |bits, word| bits | 1 << word))
    }
}

/// What a shader does through one pointer.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Accesses {
    pub loaded: Words,
    pub stored: Words,
    /// Whether it is also used in a way that cannot be followed, or beyond [`Words::CAPACITY`].
    pub escapes: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    /// Each call to an intrinsic, after those that dominate it.
    pub calls: Vec<(Inst, Intrinsic)>,
    pub returns: Vec<Inst>,
    pub payload: Accesses,
    pub attributes: Accesses,
    pointers: Pointers,
}

impl Survey {
    /// Also deletes the blocks that cannot be reached, since no pass would lower them.
    pub(super) fn of(function: &mut Function) -> Self {
        let intrinsics = Intrinsics::of(&function.dfg);
        let mut survey = Self { pointers: Pointers::new(&function.dfg), ..Self::default() };
        let blocks = reachable_blocks(function);
        let is_given_pointers = [Intrinsic::IncomingPayloadPtr, Intrinsic::HitAttributePtr]
            .into_iter()
            .any(|it| intrinsics.declares(it));
        let dfg = &function.dfg;
        for &block in &blocks {
            for inst in function.layout.block_insts(block) {
                let intrinsic = intrinsics.called_by(dfg, inst);
                survey.calls.extend(intrinsic.map(|intrinsic| (inst, intrinsic)));
                survey.returns.extend((dfg.insts[inst].opcode() == Opcode::Return).then_some(inst));
                if survey.pointers.visit(dfg, inst, intrinsic).is_none() && is_given_pointers {
                    survey.note_uses(dfg, inst, intrinsic);
                }
            }
        }
        remove_unreachable(function, &blocks);
        survey
    }

    pub(super) fn pointer(&self, dfg: &DataFlowGraph, value: Value) -> Option<Pointer> {
        self.pointers.get(dfg, value)
    }

    /// The calls to one intrinsic.
    pub(super) fn calls_to(&self, wanted: Intrinsic) -> impl DoubleEndedIterator<Item = Inst> {
        self.calls.iter().filter(move |call| call.1 == wanted).map(|call| call.0)
    }

    pub(super) fn uses(&self, intrinsic: Intrinsic) -> bool {
        self.calls_to(intrinsic).next().is_some()
    }

    pub(super) fn attributes_read(&self) -> Words {
        let all = Words::first(ATTRIBUTE_WORDS);
        if self.attributes.escapes { all } else { self.attributes.loaded.and(all) }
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
                None => accesses.escapes = true,
            }
        });
    }
}

/// Whether the intrinsic runs other shaders, with its last argument as their payload.
pub(super) fn passes_payload(intrinsic: Option<Intrinsic>) -> bool {
    intrinsic.is_some_and(|it| it.class() == Class::ShaderCall)
}

fn touched(pointer: Pointer, access: &Access) -> Option<Words> {
    let start = u32::try_from(pointer.offset?.checked_add(access.offset)?).ok()?;
    let end = (start + access.ty.bytes()).div_ceil(4);
    (end <= Words::CAPACITY).then(|| (start / 4..end).collect())
}
