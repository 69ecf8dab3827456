//! Plans which parts of the dispatch globals a thread fetches into registers as it starts: the
//! regions of runtime values that legalization planned, and the fields that the kernel reads.
//!
//! The globals are allocated in whole pages of [`PAGE`] bytes, which is also the most that one block
//! load brings. So each page takes one message, which may be rounded up within the page. What does
//! not fit is read from memory where it is used.

use std::ops::Range;

use smallvec::SmallVec;

use super::KernelConfig;
use crate::abi::layout::globals;
use crate::{Intrinsic, RuntimeRegion, Target};

const PAGE: u32 = globals::ALIGNMENT;

/// The byte ranges to fetch, in ascending order. Each is a power of two of whole rows in one page.
#[derive(Clone, Default)]
pub(super) struct Preload(SmallVec<[Range<u32>; 2]>);

impl Preload {
    /// Takes lower offsets first, which puts the fields that find the stacks ahead of all else.
    pub(super) fn new(mut wanted: Vec<Range<u32>>, config: KernelConfig) -> Self {
        // Two pages are an eighth of Xe-HPG's GRFs. Double width has room for one.
        let budget = if config.is_double_width() { PAGE } else { 2 * PAGE };
        wanted.sort_unstable_by_key(|range| (range.start, range.end));
        let mut preload = Self::default();
        for range in wanted {
            if range.len() as u32 <= budget && preload.find(&range).is_none() {
                let larger = preload.with(range, config.row_bytes());
                if larger.bytes() <= budget {
                    preload = larger;
                }
            }
        }
        preload
    }

    fn with(&self, range: Range<u32>, row_bytes: u32) -> Self {
        let mut pieces = self.0.clone();
        for page in (range.start / PAGE..range.end.div_ceil(PAGE)).map(|page| page * PAGE) {
            // The first page is loaded from its start, which needs no address arithmetic.
            let mut start =
                if page == 0 { 0 } else { range.start.max(page) / row_bytes * row_bytes };
            let mut end = range.end.min(page + PAGE);
            pieces.retain(|piece| {
                let same_page = (page..page + PAGE).contains(&piece.start);
                if same_page {
                    (start, end) = (start.min(piece.start), end.max(piece.end));
                }
                !same_page
            });
            let size = (end - start).next_power_of_two().max(row_bytes);
            let start = start.min(page + PAGE - size);
            pieces.push(start..start + size);
        }
        pieces.sort_unstable_by_key(|piece| piece.start);
        Self(pieces)
    }

    pub(super) fn pieces(&self) -> &[Range<u32>] {
        &self.0
    }

    pub(super) fn bytes(&self) -> u32 {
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
}

/// The bytes of the globals that hold some runtime values.
pub(super) fn bytes_of(region: RuntimeRegion) -> Range<u32> {
    globals::RUNTIME_VALUES + 4 * region.first..globals::RUNTIME_VALUES + 4 * region.end()
}

/// The fields of the globals from which an intrinsic finds a stack.
pub(super) fn fields_read_by(intrinsic: Intrinsic, target: Target) -> Option<Range<u32>> {
    let fields = globals::stack_fields(target);
    let own = match intrinsic {
        Intrinsic::AsyncStackPtr | Intrinsic::SyncStackPtr => {
            globals::MEM_BASE..globals::MEM_BASE + 8
        }
        Intrinsic::HotZonePtr => fields.hot_zone_base..fields.hot_zone_base + 8,
        Intrinsic::SwStackPtr => fields.sw_stack_base..fields.sw_stack_stride + 4,
        _ => return None,
    };
    Some(match target.description().slice_bits {
        Some(_) => {
            own.start.min(globals::STACKS_PER_SLICE)..own.end.max(globals::STACKS_PER_SLICE + 4)
        }
        None => own,
    })
}
