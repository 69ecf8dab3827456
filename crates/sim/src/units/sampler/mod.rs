//! The sampler's messages (isa.md section 8).

mod cube;
mod filter;
mod level;

use std::cell::Cell;

use xelift_device::{AccessKind, Image, ImageKind, Sampler, Target, Texel};
use xelift_isa::{Channels, SamplerOp};

use super::image::fetch;
use super::{Delivery, Part};
use crate::fault::{Fault, Result, not_modelled};
use crate::memory::Memory;

/// The most parameters that a modelled message has.
type Parameters = [u32; 8];

/// The lanes that share their gradients.
const QUAD: usize = 4;

/// On targets that pack cube layers, these bits of a level hold the number of the cube.
const PACKED_CUBE: u32 = 0x1ff;

/// In a header's controls: the response ends in a GRF with a bit for each lane, which is set if all
/// the lane's texels are resident.
const NULL_MASK: u32 = 1 << 23;

/// Reads the texels of one lane.
struct Reader<'a> {
    memory: &'a Memory,
    is_resident: Cell<bool>,
}

impl Reader<'_> {
    fn fetch(&self, image: &Image, position: [u32; 3], level: u32) -> Result<Texel> {
        if image.texel_address(position, level).is_some_and(|at| !self.memory.is_resident(at)) {
            self.is_resident.set(false);
        }
        fetch(self.memory, image, position, level)
    }
}

/// What a message says for all its lanes.
struct Lookup {
    image: Image,
    sampler: Sampler,
    offsets: [i32; 3],
    gathered_channel: usize,
    has_cube_in_level: bool,
}

impl Delivery<'_, '_> {
    pub(super) fn sample(
        &mut self,
        op: SamplerOp,
        double_width: bool,
        has_header: bool,
    ) -> Result<()> {
        use SamplerOp::*;
        let (grf_dwords, target) =
            (self.thread.registers.grf_dwords, self.gpu.target.description());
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
        let sampler = match (op, self.sampler(sampler)) {
            (Ld | LdLz | LdMcs | Ld2dmsW | ResInfo | SampleInfo, _) => Sampler::default(),
            (_, Some(handle)) => self.gpu.heap.sampler(handle)?,
            (_, None) => return Err(not_modelled("a sampler that is not given in a header")),
        };
        let image = self.gpu.heap.image(self.surface()?.0)?;
        if image != Image::NULL {
            check_kind(op, image.kind)?;
        }
        if matches!(op, SamplePoL | Gather4L) && self.gpu.target == Target::XeHpg {
            return Err(Fault::illegal("this target has neither `sample_po_l` nor `gather4_l`"));
        }
        let lookup = Lookup {
            image,
            sampler,
            offsets: [20, 24, 28].map(|shift| (controls << shift) as i32 >> 28),
            gathered_channel: (controls >> 16 & 3) as usize,
            has_cube_in_level: target.packs_cube_layers && image.kind == ImageKind::Cubes,
        };

        // A short response leaves out the last channels.
        let mask_dwords = if controls & NULL_MASK != 0 { grf_dwords } else { 0 };
        let response = self.operand(Part::Response, mask_dwords)?;
        let length = self.extent(Part::Response).1 - mask_dwords;
        let mut channels = Channels(!controls.to_le_bytes()[1] >> 4);
        while channels.0.count_ones() as usize * self.pitch(1) > length {
            channels.0 ^= 1 << channels.0.ilog2();
        }
        if matches!(op, Gather4 | Gather4L | Gather4C) && channels != Channels::ALL {
            return Err(Fault::illegal("a gather returns all four texels"));
        }
        let asked = (!controls >> 12 & 0xf).count_ones() as usize * self.pitch(1);
        if mask_dwords > 0 && asked != length {
            return Err(Fault::illegal(
                "a response with a null mask has just the header's channels",
            ));
        }
        // The bits of other lanes mean nothing.
        let mut resident = if mask_dwords > 0 { self.gpu.rng.u32(..) } else { 0 };
        // The response may overwrite the payload, so each quad is read before any lane is answered.
        let quads = (0..if op == Lod { self.lanes() } else { 0 }).step_by(QUAD);
        let quad_levels = Vec::from_iter(quads.map(|first| {
            let point = |corner| self.parameters(&operands, first + corner).map(f32::from_bits);
            lookup.level_in_quad([0, 1, 2].map(point))
        }));
        self.each_lane(|this, lane| {
            let parameters = match op {
                Lod => [quad_levels[lane / QUAD].to_bits(); _],
                _ if op.takes_words() => this.word_parameters(&operands, lane),
                _ => this.parameters(&operands, lane),
            };
            let lacks_level = parameters[0] >= image.levels && image != Image::NULL;
            if op == ResInfo && target.bounds_size_queries && lacks_level {
                return Err(Fault::illegal(
                    "`resinfo` asks for a level that the image lacks (Wa_1809626530)",
                ));
            }
            let reader = Reader { memory: this.gpu.memory, is_resident: Cell::new(true) };
            let texel = lookup.answer(&reader, op, parameters)?;
            resident = resident & !(1 << lane) | u32::from(reader.is_resident.get()) << lane;
            this.return_texel(response, channels, lane, texel);
            match op {
                LdMcs | ResInfo | SampleInfo | Lod => Ok(()),
                _ => this.report_texel(lane, (&image, None), AccessKind::Load, texel),
            }
        })?;
        if mask_dwords > 0 {
            self.spoil_response(length);
            self.thread.registers.dwords[response + length] = resident;
        }
        Ok(())
    }

    /// As [`Self::parameters`], where each parameter is one GRF of words.
    fn word_parameters(&self, operands: &[(usize, usize)], lane: usize) -> Parameters {
        let registers = &self.thread.registers;
        let grfs = |&(start, length)| (start..start + length).step_by(registers.grf_dwords);
        let mut words = [0; _];
        for (word, start) in words.iter_mut().zip(operands.iter().flat_map(grfs)) {
            *word = registers.dwords[start + lane / 2] >> (16 * (lane % 2)) & 0xffff;
        }
        words
    }
}

fn check_kind(op: SamplerOp, kind: ImageKind) -> Result<()> {
    use {ImageKind::*, SamplerOp::*};
    let fits = match (op, kind) {
        (SampleD | SampleDC, Volume | Cube | Cubes) => {
            return Err(Fault::illegal("`sample_d` has no gradients for a third axis"));
        }
        (ResInfo | SampleInfo, _) => true,
        (LdMcs | Ld2dmsW, _) => kind.dimensions() == 2 && !matches!(kind, Cube | Cubes),
        (_, Multisampled { .. }) => false,
        (Ld | LdLz, _) => !matches!(kind, Cube | Cubes),
        (Gather4 | Gather4L | Gather4C, _) => kind.dimensions() == 2,
        _ => kind != Buffer,
    };
    match fits {
        true => Ok(()),
        false => {
            Err(Fault::usage(format!("the sampler has no {op:?} for an image of kind {kind:?}")))
        }
    }
}

/// Stands for a texel's entry in the multisample control surface, which says where its samples are
/// stored. It differs from texel to texel and from word to word, so that a mix-up shows.
fn control_words(position: [u32; 3]) -> [u32; 4] {
    let seed = position.iter().fold(0, |seed, &at| seed << 16 | u64::from(at));
    let mut rng = fastrand::Rng::with_seed(seed);
    [(); 4].map(|()| rng.u16(..).into())
}

impl Lookup {
    fn answer(&self, reader: &Reader, op: SamplerOp, parameters: Parameters) -> Result<Texel> {
        use SamplerOp::*;
        let image = &self.image;
        let load = |position, level| reader.fetch(image, self.moved(position), level);
        match (op, parameters, parameters.map(f32::from_bits)) {
            _ if *image == Image::NULL => Ok([0; 4]),
            (Ld, [u, v, level, r, ..], _) => load([u, v, r], level),
            (LdLz, [u, v, r, ..], _) => load([u, v, r], 0),
            (LdMcs, [u, v, r, ..], _) => {
                let [a, b, c, d] = control_words([u, v, r]);
                Ok([a | b << 16, c | d << 16, 0, 0])
            }
            (Ld2dmsW, [_, control @ .., u, v, r], _) if control != control_words([u, v, r]) => {
                Err(Fault::illegal("`ld2dms_w` needs what `ld_mcs` gives for its texel"))
            }
            (Ld2dmsW, [sample, ..], _) if sample >= image.kind.samples() => Ok([0; 4]),
            (Ld2dmsW, [sample, .., u, v, r], _) => {
                let address = image.address + u64::from(sample * image.format.bytes());
                reader.fetch(&Image { address, ..*image }, self.moved([u, v, r]), 0)
            }
            (SampleL, _, [level, u, v, r, cube, ..]) => {
                self.sample_at(reader, [u, v, r, cube], level, None)
            }
            (SampleLC, _, [reference, level, u, v, r, cube, ..]) => {
                self.sample_at(reader, [u, v, r, cube], level, Some(reference))
            }
            (SampleLz, _, [u, v, r, cube, ..]) => self.sample(reader, [u, v, r, cube], 0.0, None),
            (SampleCLz, _, [reference, u, v, r, cube, ..]) => {
                self.sample(reader, [u, v, r, cube], 0.0, Some(reference))
            }
            (SampleD, _, [u, du_dx, du_dy, v, dv_dx, dv_dy, layer, least]) => {
                let gradients = [[du_dx, dv_dx, 0.0], [du_dy, dv_dy, 0.0]];
                self.sample_footprint(reader, [u, v, layer], gradients, least, None)
            }
            (SampleDC, _, [reference, u, du_dx, du_dy, v, dv_dx, dv_dy, _]) => {
                let gradients = [[du_dx, dv_dx, 0.0], [du_dy, dv_dy, 0.0]];
                self.sample_footprint(reader, [u, v, 0.0], gradients, 0.0, Some(reference))
            }
            (SamplePoL, [packed, ..], [_, u, v, r, ..]) => {
                let offsets = [28, 24, 20].map(|shift| (packed << shift) as i32 >> 28);
                let level = f32::from_bits(packed & !0xfff);
                Self { offsets, ..*self }.sample(reader, [u, v, r, 0.0], level, None)
            }
            (Gather4, _, [u, v, r, cube, ..]) => self.gather(reader, [u, v, r, cube], 0, None),
            (Gather4L, _, [level, u, v, r, cube, ..]) => {
                self.gather(reader, [u, v, r, cube], self.level_read(level).round() as u32, None)
            }
            (Gather4C, _, [reference, u, v, r, cube, ..]) => {
                self.gather(reader, [u, v, r, cube], 0, Some(reference))
            }
            (Lod, _, [level, ..]) => {
                Ok([self.level_read(level), self.biased(level), 0.0, 0.0].map(f32::to_bits))
            }
            (ResInfo, [level, ..], _) => {
                let [width, height, depth] =
                    if level < image.levels { image.level_size(level) } else { [0; 3] };
                Ok([
                    width,
                    height,
                    if self.is_cube() { depth / cube::FACES } else { depth },
                    image.levels,
                ])
            }
            (SampleInfo, ..) => Ok([image.kind.samples(), 0, 0, 0]),
        }
    }

    fn is_cube(&self) -> bool {
        matches!(self.image.kind, ImageKind::Cube | ImageKind::Cubes)
    }

    /// Adds the header's offsets, which do not apply to layers.
    fn moved(&self, mut position: [u32; 3]) -> [u32; 3] {
        for (at, offset) in position.iter_mut().zip(self.offsets).take(self.image.kind.dimensions())
        {
            *at = at.wrapping_add_signed(offset);
        }
        position
    }

    /// A sample whose message has a level.
    fn sample_at(
        &self,
        reader: &Reader,
        mut coordinates: [f32; 4],
        mut level: f32,
        reference: Option<f32>,
    ) -> Result<Texel> {
        if self.has_cube_in_level {
            coordinates[3] = (level.to_bits() & PACKED_CUBE) as f32;
            level = f32::from_bits(level.to_bits() & !PACKED_CUBE);
        }
        self.sample(reader, coordinates, level, reference)
    }
}
