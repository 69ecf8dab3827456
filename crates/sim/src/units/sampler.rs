//! The sampler: fetches, filtered samples by level or by gradients, and sizes (isa.md section 8).

use xelift_device::{Filter, Image, ImageKind, Sampler, Texel, Wrap};
use xelift_isa::{Channels, SamplerOp};

use super::image::fetch;
use super::{Delivery, Part};
use crate::fault::{Fault, Result, not_modelled};
use crate::memory::Memory;

/// What a message says for all its lanes.
struct Lookup {
    image: Image,
    sampler: Sampler,
    offsets: [i32; 3],
}

impl Delivery<'_, '_> {
    pub(super) fn sample(
        &mut self,
        op: SamplerOp,
        double_width: bool,
        has_header: bool,
    ) -> Result<()> {
        let grf_dwords = self.thread.registers.grf_dwords;
        if self.pitch(1) != grf_dwords << u8::from(double_width) {
            return Err(Fault::illegal("the descriptor gives another width than the instruction"));
        }
        let (start, length) = self.extent(Part::Src0);
        let (controls, sampler, skipped) = if has_header {
            let dwords = &self.thread.registers.dwords[self.operand(Part::Src0, grf_dwords)?..];
            (dwords[2], Some(dwords[3] & !31), grf_dwords)
        } else {
            (0, None, 0)
        };
        let operands = [(start + skipped, length - skipped), self.extent(Part::Src1)];
        let sampler = match (op, sampler) {
            (SamplerOp::Ld | SamplerOp::LdLz | SamplerOp::ResInfo, _) => Sampler::default(),
            (_, Some(handle)) => self.gpu.heap.sampler(handle)?,
            (_, None) => return Err(not_modelled("a sampler that is not given in a header")),
        };
        let offsets = [20, 24, 28].map(|shift| (controls << shift) as i32 >> 28);
        let lookup = Lookup { image: self.gpu.heap.image(self.surface()?.0)?, sampler, offsets };

        // A short response leaves out the last channels.
        let (response, length) = self.extent(Part::Response);
        let mut channels = Channels(!controls.to_le_bytes()[1] >> 4);
        while channels.0.count_ones() as usize * self.pitch(1) > length {
            channels.0 ^= 1 << channels.0.ilog2();
        }
        self.each_lane(|this, lane| {
            let parameters = this.parameters(&operands, lane);
            let is_bounded = this.gpu.target.description().bounds_size_queries;
            if op == SamplerOp::ResInfo && is_bounded && parameters[0] >= lookup.image.levels {
                return Err(Fault::illegal(
                    "`resinfo` asks for a level that the image lacks (Wa_1809626530)",
                ));
            }
            let texel = lookup.answer(this.gpu.memory, op, parameters)?;
            this.return_texel(response, channels, lane, texel);
            Ok(())
        })
    }
}

impl Lookup {
    fn answer(&self, memory: &Memory, op: SamplerOp, parameters: [u32; 8]) -> Result<Texel> {
        let image = &self.image;
        let load = |position: [u32; 3], level| {
            let moved = |axis: usize| position[axis].wrapping_add_signed(self.offsets[axis]);
            let z = if image.kind == ImageKind::Volume { moved(2) } else { position[2] };
            fetch(memory, image, [moved(0), moved(1), z], level)
        };
        match (op, parameters, parameters.map(f32::from_bits)) {
            (SamplerOp::Ld, [u, v, level, r, ..], _) => load([u, v, r], level),
            (SamplerOp::LdLz, [u, v, r, ..], _) => load([u, v, r], 0),
            (SamplerOp::SampleL, _, [level, u, v, r, ..]) => self.sample(memory, [u, v, r], level),
            (SamplerOp::SampleLz, _, [u, v, r, ..]) => self.sample(memory, [u, v, r], 0.0),
            (SamplerOp::SampleD, ..) if image.kind == ImageKind::Volume => {
                Err(Fault::illegal("`sample_d` has no gradients for a volume's third axis"))
            }
            (SamplerOp::SampleD, _, [u, du_dx, du_dy, v, dv_dx, dv_dy, layer, least]) => {
                // Vulkan's isotropic level: that at which the longer gradient spans one texel.
                let [width, height, _] = image.size.map(|side| side as f32);
                let texels = |du: f32, dv: f32| (du * width).hypot(dv * height);
                let level = texels(du_dx, dv_dx).max(texels(du_dy, dv_dy)).log2();
                self.sample(memory, [u, v, layer], level.max(least))
            }
            (SamplerOp::ResInfo, [level, ..], _) => {
                let [width, height, depth] =
                    if level < image.levels { image.level_size(level) } else { [0; 3] };
                Ok([width, height, depth, image.levels])
            }
        }
    }

    fn sample(&self, memory: &Memory, coordinates: [f32; 3], level: f32) -> Result<Texel> {
        let (image, sampler) = (&self.image, &self.sampler);
        let is_exact = image.format.is_integer();
        let taps = |filter, at| taps(if is_exact { Filter::Nearest } else { filter }, at);
        let level = f64::from(level).max(0.0).min((image.levels - 1).into());
        let mut sum = [0.0; 4];
        for (level, level_weight) in taps(sampler.level_filter, level + 0.5) {
            let size = image.level_size(level as u32);
            let axis = |axis: usize| {
                let (size, coordinate) = (i64::from(size[axis]), f64::from(coordinates[axis]));
                let (taps, offset, wrap) = if axis < 2 || image.kind == ImageKind::Volume {
                    (
                        taps(sampler.filter, coordinate * size as f64),
                        self.offsets[axis],
                        sampler.wrap[axis],
                    )
                } else {
                    (taps(Filter::Nearest, coordinate.round_ties_even()), 0, Wrap::ClampToEdge)
                };
                taps.map(move |(index, weight)| {
                    (wrap.apply(index + i64::from(offset), size), weight)
                })
            };
            for (z, z_weight) in axis(2) {
                for (y, y_weight) in axis(1) {
                    for (x, x_weight) in axis(0) {
                        let texel = fetch(memory, image, [x, y, z], level as u32)?;
                        let weight = level_weight * z_weight * y_weight * x_weight;
                        if weight == 1.0 {
                            return Ok(texel);
                        }
                        for (sum, bits) in sum.iter_mut().zip(texel) {
                            *sum += weight * f64::from(f32::from_bits(bits));
                        }
                    }
                }
            }
        }
        Ok(sum.map(|sum| (sum as f32).to_bits()))
    }
}

/// The texels, with their weights, that make up a position. Texel `i` spans `i` to `i + 1`.
fn taps(filter: Filter, position: f64) -> impl Iterator<Item = (i64, f64)> {
    let position = if position.is_nan() { 0.0 } else { position.clamp(-1e15, 1e15) };
    let left = if filter == Filter::Linear { position - 0.5 } else { position.floor() };
    let (index, fraction) = (left.floor() as i64, left - left.floor());
    [(index, 1.0 - fraction), (index + 1, fraction)].into_iter().filter(|&(_, weight)| weight > 0.0)
}
