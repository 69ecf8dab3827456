//! Loads from and stores to storage images (isa.md section 8).

use xelift_device::{Image, Texel};
use xelift_isa::{AddressType, Channels, DataSize, Lsc, LscOp, Shape};

use super::{Delivery, Part};
use crate::eu::lanes_of;
use crate::fault::{Fault, Result, not_modelled};
use crate::memory::Memory;
use crate::stack_ids::IdSet;
use crate::stores::Port;

/// Reads a texel. Outside the image, all channels are zero.
pub(super) fn fetch(
    memory: &Memory,
    image: &Image,
    position: [u32; 3],
    level: u32,
) -> Result<Texel> {
    let Some(address) = image.texel_address(position, level) else { return Ok([0; 4]) };
    let mut bytes = [0; 16];
    memory.read(address, &mut bytes[..image.format.bytes() as usize])?;
    Ok(image.format.unpack(bytes))
}

impl Delivery<'_, '_> {
    pub(super) fn lsc_image(&mut self, lsc: Lsc) -> Result<()> {
        let must_bypass =
            self.gpu.dispatch.stack_ids && self.gpu.target.description().ray_images_bypass_l1;
        if must_bypass && !lsc.cache.bypasses_l1() {
            return Err(Fault::illegal(
                "the image accesses of ray-tracing shaders must bypass L1 (HSD 18038444588)",
            ));
        }
        match (lsc.op, lsc.address, lsc.data) {
            (LscOp::Load(Shape::Channels(channels)), AddressType::Bindless, DataSize::D32) => {
                self.image(false, channels)
            }
            (LscOp::Store(Shape::Channels(channels)), AddressType::Bindless, DataSize::D32) => {
                self.image(true, channels)?;
                if lsc.cache.bypasses_l1() {
                    self.thread.pending.land_images_soon();
                }
                Ok(())
            }
            _ => Err(not_modelled("image messages other than bindless loads and stores")),
        }
    }

    pub(super) fn dc1_image(
        &mut self,
        is_store: bool,
        channels: Channels,
        upper_lanes: bool,
    ) -> Result<()> {
        if self.gpu.target.description().has_lsc_images {
            return Err(Fault::illegal("this target has no `dc1`"));
        }
        if upper_lanes != (self.step.exec.first_lane % 16 == 8) {
            return Err(Fault::illegal("the descriptor names other lanes than the instruction"));
        }
        self.image(is_store, channels)
    }

    fn image(&mut self, is_store: bool, channels: Channels) -> Result<()> {
        if self.lanes() > self.gpu.target.lanes() as usize {
            return Err(Fault::illegal("an image message is at most of the native width"));
        }
        if !is_store {
            self.check_acquired(Port::Typed)?;
        }
        let image = self.gpu.heap.image(self.surface()?.0)?;
        let pitch = self.pitch(1);
        let part = if is_store { Part::Src1 } else { Part::Response };
        let data = self.operand(part, channels.0.count_ones() as usize * pitch)?;
        // Mesa splits the coordinates of a load between the two sources.
        let sources = [self.extent(Part::Src0), self.extent(Part::Src1)];
        let coordinates = &sources[..if is_store { 1 } else { 2 }];
        self.each_lane(|this, lane| {
            let [x, y, z, level] = this.parameters(coordinates, lane);
            if !is_store {
                let texel = fetch(this.gpu.memory, &image, [x, y, z], level)?;
                this.return_texel(data, channels, lane, texel);
                return Ok(());
            }
            let Some(address) = image.texel_address([x, y, z], level) else { return Ok(()) };
            // A store writes the whole texel, so channels that it leaves out are undefined.
            let mut texel = [this.gpu.rng.u32(..); 4];
            for (slot, channel) in lanes_of(channels.0.into()).enumerate() {
                texel[channel] = this.thread.registers.dwords[data + slot * pitch + lane];
            }
            let bytes = &image.format.pack(texel)[..image.format.bytes() as usize];
            this.thread.pending.store(this.gpu.memory, Port::Typed, address, bytes, IdSet::EMPTY)
        })
    }

    /// A lane's parameters, from operands given as by [`Self::extent`]. A parameter that the
    /// message leaves out is zero.
    pub(super) fn parameters<const N: usize>(
        &self,
        operands: &[(usize, usize)],
        lane: usize,
    ) -> [u32; N] {
        let pitch = self.pitch(1);
        let starts = |&(start, length): &(usize, usize)| {
            (0..length / pitch).map(move |index| start + index * pitch)
        };
        let mut values = [0; N];
        for (value, start) in values.iter_mut().zip(operands.iter().flat_map(starts)) {
            *value = self.thread.registers.dwords[start + lane];
        }
        values
    }

    /// Writes the chosen channels one after the other.
    pub(super) fn return_texel(
        &mut self,
        start: usize,
        channels: Channels,
        lane: usize,
        texel: Texel,
    ) {
        let pitch = self.pitch(1);
        for (slot, channel) in lanes_of(channels.0.into()).enumerate() {
            self.thread.registers.dwords[start + slot * pitch + lane] = texel[channel];
        }
    }
}
