//! Second copies of the images whose packed texels the hardware cannot use.
//!
//! A device's user packs texels without padding. That suits the hardware for a single level whose
//! layers have a multiple of four rows. Any other image gets a copy in the hardware's [`Layout`],
//! which is brought up to date before a launch. What the launch stores there is copied back.

use std::ops::Range;

use xelift_device::{Image, ImageKind, TexelLayout};

use crate::error::Result;
use crate::memory::{Heap, Memory};
use crate::state::{Layout, Run};

/// The sampler reads up to two rows and a cache line beyond a cube.
const OVERFETCH_ROWS: u64 = 3;

struct Shadow {
    layout: Layout,
    address: u64,
    /// The surfaces that refer to it.
    users: usize,
    /// Whether the packed texels may have changed since they were copied.
    is_stale: bool,
    /// For an image that shaders can store to: what the copy held before the launch.
    before: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Shadows(Vec<Shadow>);

pub(crate) fn extent(image: &Image) -> Range<u64> {
    image.address..image.address + image.bytes()
}

pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// As in Vulkan, a storage image has one level and one sample, and is no cube.
pub(crate) fn is_storable(image: &Image) -> bool {
    let is_sampled_only =
        matches!(image.kind, ImageKind::Cube | ImageKind::Cubes | ImageKind::Multisampled { .. });
    image.format.is_storable() && image.levels == 1 && !is_sampled_only
}

impl Shadows {
    /// The address at which the hardware finds the image's texels.
    pub(crate) fn acquire(&mut self, memory: &mut Memory, layout: Layout) -> Result<u64> {
        if layout.is_packed() {
            return Ok(layout.image.address);
        }
        if let Some(shadow) = self.0.iter_mut().find(|shadow| shadow.layout == layout) {
            shadow.users += 1;
            return Ok(shadow.address);
        }
        let size = layout.bytes() + OVERFETCH_ROWS * u64::from(layout.pitch);
        let address = memory.allocate(Heap::Images, size, layout.alignment())?;
        self.0.push(Shadow { layout, address, users: 1, is_stale: true, before: Vec::new() });
        Ok(address)
    }

    /// Where the texels of an image's copy are, if it has one.
    pub(crate) fn texel_layout(&self, image: &Image) -> Option<TexelLayout> {
        let Shadow { layout, address, .. } = *self.0.iter().find(|it| it.layout.image == *image)?;
        let (row_texels, layer_rows) = match image.kind {
            ImageKind::Lines => (layout.qpitch, 1),
            _ => (layout.pitch / image.format.bytes(), layout.qpitch),
        };
        Some(TexelLayout { address, row_texels, layer_rows })
    }

    pub(crate) fn release(&mut self, memory: &mut Memory, image: &Image) -> Result<()> {
        let Some(index) = self.0.iter().position(|shadow| shadow.layout.image == *image) else {
            return Ok(());
        };
        self.0[index].users -= 1;
        match self.0[index].users {
            0 => memory.free(Heap::Images, self.0.swap_remove(index).address),
            _ => Ok(()),
        }
    }

    /// Notes that the packed texels of the images that `is_changed` picks may have changed.
    pub(crate) fn invalidate(&mut self, is_changed: impl Fn(&Image) -> bool) {
        for shadow in &mut self.0 {
            shadow.is_stale = shadow.is_stale || is_changed(&shadow.layout.image);
        }
    }

    pub(crate) fn copy_in(&mut self, memory: &mut Memory) -> Result<()> {
        for shadow in self.0.iter_mut().filter(|shadow| shadow.is_stale) {
            let image = shadow.layout.image;
            // A surface may outlive its memory, as long as no shader uses it.
            if memory.check(Heap::Data, image.address, image.bytes()).is_err() {
                shadow.before.clear();
                continue;
            }
            let texels = memory.read(Heap::Data, image.address, image.bytes() as usize)?;
            let mut copy = vec![0; shadow.layout.bytes() as usize];
            shadow.layout.for_each_run(|Run { packed, laid_out, bytes }| {
                copy[laid_out..][..bytes].copy_from_slice(&texels[packed..][..bytes]);
            });
            memory.write(Heap::Images, shadow.address, &copy)?;
            shadow.is_stale = false;
            if is_storable(&image) {
                shadow.before = copy;
            }
        }
        Ok(())
    }

    /// Copies back only the texels that changed, since other surfaces may have changed the rest.
    pub(crate) fn copy_out(&mut self, memory: &mut Memory) -> Result<()> {
        for shadow in self.0.iter_mut().filter(|shadow| !shadow.before.is_empty()) {
            let after = memory.read(Heap::Images, shadow.address, shadow.before.len())?;
            if after == shadow.before {
                continue;
            }
            let image = shadow.layout.image;
            let mut texels = memory.read(Heap::Data, image.address, image.bytes() as usize)?;
            let size = image.format.bytes() as usize;
            shadow.layout.for_each_run(|Run { packed, laid_out, bytes }| {
                for at in (0..bytes).step_by(size) {
                    let texel = &after[laid_out + at..][..size];
                    if texel != &shadow.before[laid_out + at..][..size] {
                        texels[packed + at..][..size].copy_from_slice(texel);
                    }
                }
            });
            memory.write(Heap::Data, image.address, &texels)?;
            shadow.before = after;
        }
        Ok(())
    }
}
