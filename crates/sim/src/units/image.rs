//! Loads, stores and atomics on storage images (isa.md section 8).

use xelift_device::{AccessKind, Image, ImageKind, Texel};
use xelift_isa::{AddressType, AtomicOp, Channels, DataSize, Lsc, LscOp, Shape, Unit};

use super::{Delivery, Part, atomics};
use crate::eu::lanes_of;
use crate::fault::{Fault, Result, not_modelled};
use crate::memory::Memory;
use crate::stack_ids::IdSet;
use crate::stores::Port;

/// Reads a texel. Outside the image, the format's channels are zero. ANV offers `robustImageAccess2`
/// without any code for it, so the hardware must give a missing alpha as 1 there too.
pub(super) fn fetch(
    memory: &Memory,
    image: &Image,
    position: [u32; 3],
    level: u32,
) -> Result<Texel> {
    let Some(address) = image.texel_address(position, level) else {
        let one = if image.format.is_integer() { 1 } else { 1f32.to_bits() };
        return Ok([
            0,
            0,
            0,
            if image.format.channels() < 4 && *image != Image::NULL { one } else { 0 },
        ]);
    };
    let mut bytes = [0; 16];
    memory.read(address, &mut bytes[..image.format.bytes() as usize])?;
    Ok(image.format.unpack_at(bytes, [position[0], position[1]]))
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
            (LscOp::Atomic(op), AddressType::Bindless, DataSize::D32 | DataSize::D64) => {
                self.image_atomic(op, lsc.data, self.extent(Part::Response).1 > 0)
            }
            _ => Err(not_modelled("image messages other than bindless loads, stores and atomics")),
        }
    }

    pub(super) fn dc1_image(
        &mut self,
        is_store: bool,
        channels: Channels,
        upper_lanes: bool,
    ) -> Result<()> {
        self.check_dc1(upper_lanes)?;
        self.image(is_store, channels)
    }

    pub(super) fn dc1_image_atomic(
        &mut self,
        op: AtomicOp,
        has_result: bool,
        upper_lanes: bool,
    ) -> Result<()> {
        self.check_dc1(upper_lanes)?;
        if has_result != (self.extent(Part::Response).1 > 0) {
            return Err(Fault::illegal("an atomic has a response just if it asks for a result"));
        }
        self.image_atomic(op, DataSize::D32, has_result)
    }

    fn check_dc1(&self, upper_lanes: bool) -> Result<()> {
        if self.gpu.target.description().has_lsc_images {
            return Err(Fault::illegal("this target has no `dc1`"));
        }
        if upper_lanes != (self.step.exec.first_lane % 16 == 8) {
            return Err(Fault::illegal("the descriptor names other lanes than the instruction"));
        }
        Ok(())
    }

    fn storage_image(&self) -> Result<Image> {
        let description = self.gpu.target.description();
        if !description.has_lsc_images && self.lanes() > description.lanes.into() {
            return Err(Fault::illegal("an image message of `dc1` has at most 8 lanes"));
        }
        let image = self.gpu.heap.image(self.surface()?.0)?;
        if !image.format.is_storable() {
            let name = image.format.name();
            return Err(Fault::usage(format!("an image of `{name}` can only be sampled")));
        }
        if matches!(image.kind, ImageKind::Cube | ImageKind::Cubes | ImageKind::Multisampled { .. })
        {
            return Err(Fault::usage(
                "a storage image has one sample, and a cube is bound as layers",
            ));
        }
        if image.levels > 1 {
            return Err(Fault::usage(
                "a storage image has one level, so bind each level by itself",
            ));
        }
        Ok(image)
    }

    /// The extents of an atomic's coordinates, and the first of the `dwords` of its operands. `dc1`
    /// takes its two sources for one payload that ends in the operands, so Mesa may send only src0.
    fn split_payload(&self, dwords: usize) -> Result<([(usize, usize); 2], usize)> {
        let [first @ (start, length), second] = [Part::Src0, Part::Src1].map(|it| self.extent(it));
        if dwords == 0 {
            Ok(([first, second], 0))
        } else if self.step.send.unit == Unit::Dc1 && second.1 == 0 && length > dwords {
            Ok(([(start, length - dwords), second], start + length - dwords))
        } else {
            Ok(([first, (0, 0)], self.operand(Part::Src1, dwords)?))
        }
    }

    /// Outside the image, an atomic does nothing and gives zero.
    fn image_atomic(&mut self, op: AtomicOp, data: DataSize, has_result: bool) -> Result<()> {
        let image = self.storage_image()?;
        let (size, per_lane) =
            (usize::from(data.memory_bytes()), usize::from(data.memory_bytes() / 4));
        let fits = image.format.bytes() as usize == size && image.format.channels() == per_lane;
        if !fits && image != Image::NULL {
            let (bits, name) = (8 * size, image.format.name());
            return Err(Fault::usage(format!("a {bits}-bit atomic is on an image of `{name}`")));
        }
        let pitch = self.pitch(per_lane);
        let (coordinates, operands) = self.split_payload(usize::from(op.operands()) * pitch)?;
        let results = self.operand(Part::Response, if has_result { pitch } else { 0 })?;
        self.each_lane(|this, lane| {
            let [x, y, z, level] = this.parameters(&coordinates, lane);
            let mut bytes = [0; 8];
            if let Some(address) = image.texel_address([x, y, z], level) {
                let operand =
                    |index| this.thread.registers.qword(operands + index * pitch + lane * per_lane);
                let operands = [operand(0), operand(usize::from(op.operands() / 2))];
                this.gpu.memory.read(address, &mut bytes[..size])?;
                this.thread.pending.land_before_atomic(address..address + size as u64);
                let new = atomics::apply(op, data, u64::from_le_bytes(bytes), operands)?;
                this.gpu.memory.write(address, &new.to_le_bytes()[..size])?;
            }
            let old = u64::from_le_bytes(bytes);
            let found = [old as u32, (old >> 32) as u32, 0, 0];
            this.report_texel(lane, (&image, Some([x, y, z])), AccessKind::Atomic, found)?;
            if has_result {
                let dwords = &mut this.thread.registers.dwords[results + lane * per_lane..];
                dwords[..per_lane].copy_from_slice(&found[..per_lane]);
            }
            Ok(())
        })
    }

    fn image(&mut self, is_store: bool, channels: Channels) -> Result<()> {
        let image = self.storage_image()?;
        if !is_store {
            self.check_acquired(Port::Typed)?;
        }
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
                return this.report_texel(lane, (&image, Some([x, y, z])), AccessKind::Load, texel);
            }
            let Some(address) = image.texel_address([x, y, z], level) else { return Ok(()) };
            // A store writes the whole texel, so channels that it leaves out are undefined.
            let mut texel = [this.gpu.rng.u32(..); 4];
            for (slot, channel) in lanes_of(channels.0.into()).enumerate() {
                texel[channel] = this.thread.registers.dwords[data + slot * pitch + lane];
            }
            this.report_texel(lane, (&image, Some([x, y, z])), AccessKind::Store, texel)?;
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
