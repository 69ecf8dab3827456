//! Cuts a launch into batches that each stay far below the kernel's time limit.
//!
//! Nothing tells beforehand how long a group takes. So the first slice only fills the GPU, and each
//! later one is sized by the time of the one before.

use std::ops::Range;
use std::time::Duration;

/// Groups differ in cost, as the sky does from a forest. A slice grows by no more than this factor,
/// so that cheap groups at the start do not size the whole launch.
const MOST_GROWTH: u64 = 4;
/// For the same reason no slice fills the GPU more often than this. Draining it between two such
/// slices costs about one part in so many.
const MOST_WAVES: u64 = 64;

/// A box of groups along x, y and z, counted from the grid's first.
pub(crate) type Slice = [Range<u32>; 3];

pub(crate) struct Slicer {
    grid: [u32; 3],
    /// The ID of the grid's first group.
    first: [u32; 3],
    /// The groups that have been handed out, which are the first in the order x, y, z.
    pub started: u64,
    /// The most groups in the next slice.
    budget: u64,
    most_budget: u64,
    /// The groups in the last slice.
    last: u64,
}

impl Slicer {
    /// `wave` is how many groups the GPU runs at once.
    pub(crate) fn new(grid: [u32; 3], first: [u32; 3], wave: u64) -> Self {
        let budget = wave.max(1);
        Self { grid, first, started: 0, budget, most_budget: budget * MOST_WAVES, last: 0 }
    }

    /// Sizes the next slice to take about `goal`, given that the last took `time`.
    pub(crate) fn record(&mut self, time: Duration, goal: Duration) {
        let fitting = u128::from(self.last) * goal.as_nanos() / time.as_nanos().max(1);
        let most = (self.budget * MOST_GROWTH).min(self.most_budget);
        self.budget = fitting.clamp(1, most.into()) as u64;
    }
}

impl Iterator for Slicer {
    type Item = Slice;

    /// Part of a row, whole rows of a plane, or whole planes. An ID may wrap to 0 or to where it
    /// started (submission.md S5), so only those that start at 0 wrap.
    fn next(&mut self) -> Option<Slice> {
        let [width, height, depth] = self.grid.map(u64::from);
        if self.grid.contains(&0) || self.started == width * height * depth {
            return None;
        }
        let (started, budget) = (self.started, self.budget);
        let [x, y, z] = [started % width, started / width % height, started / width / height];
        let slice = if x != 0 || self.first[0] != 0 || budget < width {
            [x..width.min(x + budget), y..y + 1, z..z + 1]
        } else if y != 0 || self.first[1] != 0 || budget < width * height {
            [0..width, y..height.min(y + budget / width), z..z + 1]
        } else {
            [0..width, 0..height, z..depth.min(z + budget / width / height)]
        };
        self.last = slice.iter().map(|ids| ids.end - ids.start).product();
        self.started += self.last;
        Some(slice.map(|ids| ids.start as u32..ids.end as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOAL: Duration = Duration::from_millis(50);

    #[test]
    fn slices_cover_each_group_once_and_in_order() {
        for grid in [[1, 1, 1], [7, 5, 3], [100, 1, 2], [1, 1, 40], [3, 0, 9]] {
            for (wave, micros) in [(1, 1), (4, 9_000), (9, 2_000), (1000, 1), (6, 90_000)] {
                let (mut slicer, mut seen) = (Slicer::new(grid, [0; 3], wave), Vec::new());
                while let Some([xs, ys, zs]) = slicer.next() {
                    for (z, y) in zs.flat_map(|z| ys.clone().map(move |y| (z, y))) {
                        seen.extend(xs.clone().map(|x| (z * grid[1] + y) * grid[0] + x));
                    }
                    slicer.record(Duration::from_micros(micros * slicer.last), GOAL);
                }
                assert!(seen.into_iter().eq(0..grid.iter().product()), "{grid:?}, {wave}");
            }
        }
    }

    #[test]
    fn no_slice_wraps_an_id_that_starts_above_zero() {
        let first_slice = |first| Slicer::new([4, 3, 2], first, 100).next().unwrap();
        assert_eq!(first_slice([5, 0, 0]), [0..4, 0..1, 0..1]);
        assert_eq!(first_slice([0, 5, 0]), [0..4, 0..3, 0..1]);
        assert_eq!(first_slice([0, 0, 5]), [0..4, 0..3, 0..2]);
    }

    #[test]
    fn slices_grow_gradually_and_settle_at_the_goal() {
        let sizes = |micros: u64| {
            let mut slicer = Slicer::new([1 << 20, 1, 1], [0; 3], 100);
            [(); 5].map(|()| {
                slicer.next();
                slicer.record(Duration::from_micros(micros * slicer.last), GOAL);
                slicer.last
            })
        };
        assert_eq!(sizes(0), [100, 400, 1600, 6400, 6400]);
        assert_eq!(sizes(50), [100, 400, 1000, 1000, 1000]);
        assert_eq!(sizes(5000), [100, 10, 10, 10, 10]);
    }
}
