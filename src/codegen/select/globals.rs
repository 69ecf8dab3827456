//! Keeps the parts of the dispatch globals that a kernel reads in registers, runtime values
//! included, so that each is fetched once.
//!
//! The globals are allocated in whole pages of [`PAGE`] bytes, which is also the most that one block
//! load brings. So each page takes one message, which may be rounded up within the page.

use std::ops::Range;

use cranelift_codegen::ir::{Inst, Value};
use smallvec::SmallVec;

use super::builder::Builder;
use super::{Selector, isle, survey};
use crate::codegen::mir::{Class, Operand, Pair};
use crate::isa::{AluOp, Condition, DataType};
use crate::{Intrinsic, MemoryRegion, Target};

const PAGE: u32 = crate::abi::layout::globals::ALIGNMENT;
/// What does not fit in this many bytes of registers is read from memory.
const BUDGET: u32 = 2 * PAGE;

/// The byte ranges to fetch, in ascending order. Each is a power of two of whole GRFs in one page.
#[derive(Clone, Default)]
pub(super) struct Plan(SmallVec<[Range<u32>; 2]>);

impl Plan {
    /// Takes lower offsets first, which puts the fields that find the stacks ahead of all else.
    pub(super) fn new(mut wanted: Vec<Range<u32>>, target: Target) -> Self {
        wanted.sort_unstable_by_key(|range| (range.start, range.end));
        let mut plan = Self::default();
        for range in wanted {
            if range.len() as u32 <= BUDGET && plan.find(&range).is_none() {
                let larger = plan.with(range, target.grf_bytes());
                if larger.bytes() <= BUDGET {
                    plan = larger;
                }
            }
        }
        plan
    }

    fn with(&self, range: Range<u32>, grf_bytes: u32) -> Self {
        let mut pieces = self.0.clone();
        for page in (range.start / PAGE..range.end.div_ceil(PAGE)).map(|page| page * PAGE) {
            // The first page is loaded from its start, which needs no address arithmetic.
            let mut start =
                if page == 0 { 0 } else { range.start.max(page) / grf_bytes * grf_bytes };
            let mut end = range.end.min(page + PAGE);
            pieces.retain(|piece| {
                let same_page = (page..page + PAGE).contains(&piece.start);
                if same_page {
                    (start, end) = (start.min(piece.start), end.max(piece.end));
                }
                !same_page
            });
            let size = (end - start).next_power_of_two().max(grf_bytes);
            let start = start.min(page + PAGE - size);
            pieces.push(start..start + size);
        }
        pieces.sort_unstable_by_key(|piece| piece.start);
        Self(pieces)
    }

    fn bytes(&self) -> u32 {
        self.0.iter().map(|piece| piece.end - piece.start).sum()
    }

    /// Where a range of the globals starts among the fetched bytes, if all of it is there.
    pub(super) fn find(&self, range: &Range<u32>) -> Option<u32> {
        let first = self.0.iter().position(|piece| piece.contains(&range.start))?;
        let mut end = self.0[first].start;
        for piece in &self.0[first..] {
            if piece.start == end {
                end = piece.end;
            }
        }
        let before: u32 = self.0[..first].iter().map(|piece| piece.end - piece.start).sum();
        (range.end <= end).then(|| before + range.start - self.0[first].start)
    }

    /// Emits the loads. Returns their first dword.
    pub(super) fn fetch(&self, builder: &mut Builder, globals: Pair) -> Operand {
        let grf_bytes = builder.target.grf_bytes();
        let window = builder.register(Class::Run((self.bytes() / grf_bytes) as u8)).with_stride(0);
        let mut dst = window;
        for piece in &self.0 {
            let bytes = piece.end - piece.start;
            builder.load_block_at_entry(dst, globals, piece.start, (bytes / 4) as u8);
            dst = dst.offset(bytes);
        }
        window
    }
}

impl Selector<'_> {
    /// The first dword of a range of the globals, if that is in registers.
    pub(super) fn resident(&self, range: &Range<u32>) -> Option<Operand> {
        Some(self.thread.window.offset(self.facts.survey.globals.find(range)?))
    }

    /// Lowers a read of a runtime value, which legalization has made a dword of one region.
    pub(super) fn read_runtime_value(
        &mut self,
        inst: Inst,
        index: Option<Value>,
    ) -> Option<Operand> {
        let intrinsic = index.map_or(Intrinsic::RuntimeValue, |_| Intrinsic::RuntimeElement);
        let region = survey::read_by(self.function, inst, intrinsic)?;
        let last = (region.len() as u32 / 4).checked_sub(1)?;
        let index = index.map_or(Operand::ZERO, |index| self.clamped(index, last));
        Some(match (self.resident(&region), index.constant()) {
            (Some(table), Some(index)) => table.offset(4 * index),
            (Some(table), None) => self.builder.indirect(table, last as u8 + 1, index),
            (None, Some(index)) => self.load_global(self.thread.globals, region.start + 4 * index),
            (None, None) => {
                let bytes =
                    self.builder.alu(AluOp::Shl, DataType::Ud, [index, Operand::immediate(2)]);
                let address =
                    isle::add64(self, self.thread.globals, Pair::new(bytes, Operand::ZERO));
                self.load_global(address, region.start)
            }
        })
    }

    fn clamped(&mut self, index: Value, last: u32) -> Operand {
        let operand = self.dword(index);
        if let Some(constant) = operand.constant() {
            return Operand::immediate(constant.min(last));
        }
        if isle::upper_bound(self, index) <= u64::from(last) {
            return operand;
        }
        self.builder.extreme(Condition::Lt, operand, Operand::immediate(last))
    }

    fn load_global(&mut self, base: Pair, offset: u32) -> Operand {
        let place = super::memory::Location::new(base, offset.into(), MemoryRegion::Globals);
        self.load_dwords(place, 1, base.is_uniform())
    }
}
