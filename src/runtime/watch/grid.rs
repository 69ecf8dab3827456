//! From the lanes that a walker starts to the IDs that shaders see, and back.

use std::ops::Range;

use crate::Dispatch;
use crate::abi::layout::inline_data::WALKER_TILE_SHIFTS;
use crate::device::Invocation;

/// The IDs of a launch. Each of the walker's groups covers a box of them, with x running fastest.
#[derive(Clone, Debug)]
pub(in crate::runtime) struct Grid {
    group_size: [u32; 3],
    pub ids: [Range<u32>; 3],
    pub is_compute: bool,
}

impl Grid {
    pub fn new(dispatch: &Dispatch, ids: [Range<u32>; 3]) -> Self {
        let tile_side =
            |axis: usize| 1 << dispatch.inline_data[8 * WALKER_TILE_SHIFTS as usize + 4 * axis];
        let group_size =
            dispatch.workgroup.map_or_else(|| [tile_side(0), tile_side(1), 1], |it| it.size);
        Self { group_size, ids, is_compute: dispatch.workgroup.is_some() }
    }

    pub fn contains(&self, id: [u32; 3]) -> bool {
        self.ids.iter().zip(id).all(|(range, it)| range.contains(&it))
    }

    pub fn id(&self, Invocation { group, index }: Invocation) -> [u32; 3] {
        let [width, height, _] = self.group_size;
        let local = [index % width, index / width % height, index / width / height];
        std::array::from_fn(|it| {
            group[it].wrapping_mul(self.group_size[it]).wrapping_add(local[it])
        })
    }

    pub fn invocation(&self, id: [u32; 3]) -> Invocation {
        let [width, height, _] = self.group_size;
        let [x, y, z] = std::array::from_fn(|axis| id[axis] % self.group_size[axis]);
        let group = std::array::from_fn(|axis| id[axis] / self.group_size[axis]);
        Invocation { group, index: x + width * (y + height * z) }
    }
}
