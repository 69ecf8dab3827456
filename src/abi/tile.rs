//! How a ray launch is cut into threads.

/// The rectangle of launch IDs that one walker thread covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tile {
    pub width_shift: u32,
    pub height_shift: u32,
}

impl Tile {
    /// The tile that takes the fewest threads, and of those the squarest, whose rays stay closest.
    pub(super) fn covering(width: u32, height: u32, lanes: u32) -> Self {
        let bits = lanes.ilog2();
        let tile = |height_shift| Self { width_shift: bits - height_shift, height_shift };
        let cost = |tile: &Self| {
            let [columns, rows] = tile.counts(width, height).map(u64::from);
            (columns * rows, tile.width_shift.abs_diff(tile.height_shift))
        };
        (0..=bits).map(tile).min_by_key(cost).unwrap_or(tile(0))
    }

    /// Two rows, as Mesa has it. At least half of the lanes then work in a launch of one row, and
    /// the rays of a picture stay close.
    pub(super) fn for_any_size(lanes: u32) -> Self {
        Self { width_shift: lanes.ilog2() - 1, height_shift: 1 }
    }

    fn counts(self, width: u32, height: u32) -> [u32; 2] {
        [width.div_ceil(1 << self.width_shift), height.div_ceil(1 << self.height_shift)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_take_the_fewest_threads_and_then_are_square() {
        let shape = |width, height, lanes| {
            let tile = Tile::covering(width, height, lanes);
            (1 << tile.width_shift, 1 << tile.height_shift)
        };
        assert_eq!(shape(64, 64, 16), (4, 4));
        assert_eq!(shape(64, 64, 8), (4, 2));
        assert_eq!(shape(1000, 1, 16), (16, 1));
        assert_eq!(shape(1, 1000, 8), (1, 8));
        assert_eq!(shape(6, 64, 16), (2, 8));
    }
}
