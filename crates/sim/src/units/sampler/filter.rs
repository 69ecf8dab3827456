//! Filtering and gathering, by the formulas of Vulkan's "Image Operations", in double precision.

use xelift_device::{Border, Compare, Filter, Texel, Wrap};

use super::{Lookup, Reader, cube};
use crate::fault::{Fault, Result, not_modelled};

/// Where a lane looks in one level.
struct Site {
    level: u32,
    size: [u32; 3],
    /// In texels, with the offsets added. Texel `i` spans `i` to `i + 1`.
    position: [f64; 3],
    /// What a depth comparison holds each texel against.
    reference: Option<f32>,
}

impl Lookup {
    pub(super) fn sample(
        &self,
        reader: &Reader,
        coordinates: [f32; 4],
        level: f32,
        reference: Option<f32>,
    ) -> Result<Texel> {
        let (image, sampler) = (&self.image, &self.sampler);
        let is_exact = image.format.is_integer();
        let taps = |filter, at| taps(if is_exact { Filter::Nearest } else { filter }, at);
        let lod = self.lod(level);
        let filter = if lod > 0.0 { sampler.minification() } else { sampler.filter };
        let level = f64::from(lod).min((image.levels - 1).into());
        let mut sum = [0.0; 4];
        for (level, level_weight) in taps(sampler.level_filter, level + 0.5) {
            let site = self.site(coordinates, level as u32, reference);
            let axis = |axis: usize| taps(filter, site.position[axis]);
            for (z, z_weight) in axis(2) {
                for (y, y_weight) in axis(1) {
                    for (x, x_weight) in axis(0) {
                        let texel = self.texel(reader, &site, [x, y, z])?;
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

    /// One channel of the four texels that a linear filter would blend.
    pub(super) fn gather(
        &self,
        reader: &Reader,
        coordinates: [f32; 4],
        level: u32,
        reference: Option<f32>,
    ) -> Result<Texel> {
        let site = self.site(coordinates, level, reference);
        let [x, y, z] = site.position.map(|at| (at - 0.5).floor() as i64);
        let mut texels = [0; 4];
        for (texel, [x, y]) in
            texels.iter_mut().zip([[x, y + 1], [x + 1, y + 1], [x + 1, y], [x, y]])
        {
            *texel = self.texel(reader, &site, [x, y, z])?[self.gathered_channel];
        }
        Ok(texels)
    }

    fn site(&self, coordinates: [f32; 4], level: u32, reference: Option<f32>) -> Site {
        let size = self.image.level_size(level);
        // The bound keeps every index within an `i64`.
        let bounded = |at: f64| if at.is_nan() { 0.0 } else { at.clamp(-1e15, 1e15) };
        let layer =
            |at: f64, layers: u32| bounded(at).round_ties_even().clamp(0.0, (layers - 1).into());
        let [u, v, r, cube] = coordinates.map(f64::from);
        let position = if self.is_cube() {
            let (face, on_face) = cube::project([u, v, r]);
            // Staying short of the far edge keeps the nearest texel on this face.
            let side = f64::from(size[0]);
            let [s, t] = on_face.map(|at| bounded(at * side).min(side.next_down()));
            let first_face = layer(cube, size[2] / cube::FACES) * f64::from(cube::FACES);
            [s, t, first_face + f64::from(face) + 0.5]
        } else {
            let scale = if self.sampler.has_unnormalized_coordinates { [1; 3] } else { size };
            std::array::from_fn(|axis| match [u, v, r][axis] {
                at if axis >= self.image.kind.dimensions() => layer(at, size[axis]) + 0.5,
                at => bounded(at * f64::from(scale[axis])) + f64::from(self.offsets[axis]),
            })
        };
        Site { level, size, position, reference }
    }

    /// A texel that may lie outside the image, after any depth comparison.
    fn texel(&self, reader: &Reader, site: &Site, index: [i64; 3]) -> Result<Texel> {
        if self.is_cube() {
            return self.cube_texel(reader, site, index);
        }
        let along = |axis: usize| wrap(self.sampler.wrap[axis], index[axis], site.size[axis]);
        let texel = match [along(0)?, along(1)?, along(2)?] {
            [Some(x), Some(y), Some(z)] => reader.fetch(&self.image, [x, y, z], site.level)?,
            _ => self.border(),
        };
        self.compared(site, texel)
    }

    fn compared(&self, site: &Site, texel: Texel) -> Result<Texel> {
        let Some(reference) = site.reference else { return Ok(texel) };
        let compare = self
            .sampler
            .compare
            .ok_or_else(|| Fault::usage("a depth comparison needs a sampler that has `compare`"))?;
        let reference =
            if self.image.format.is_unorm() { reference.clamp(0.0, 1.0) } else { reference };
        Ok([f32::from(passes(compare, reference, f32::from_bits(texel[0]))).to_bits(); 4])
    }

    fn cube_texel(&self, reader: &Reader, site: &Site, [x, y, layer]: [i64; 3]) -> Result<Texel> {
        let (side, face) = (site.size[0], layer as u32 % cube::FACES);
        let at = |texel| {
            let [x, y, other_face] = cube::across_edge(face, texel, side);
            let position = [x, y, layer as u32 - face + other_face];
            self.compared(site, reader.fetch(&self.image, position, site.level)?)
        };
        let [inner_x, inner_y] = [x, y].map(|at| at.clamp(0, i64::from(side) - 1));
        if x == inner_x || y == inner_y {
            return at([x, y]);
        }
        // Only three texels meet at a corner, and their mean stands for the fourth. As in Lavapipe,
        // it is taken after the comparison.
        let corner = [at([inner_x, inner_y])?, at([x, inner_y])?, at([inner_x, y])?];
        if self.image.format.is_integer() {
            return Ok(corner[0]);
        }
        let sum = |channel: usize| corner.iter().map(|it| f32::from_bits(it[channel])).sum::<f32>();
        Ok(std::array::from_fn(|channel| (sum(channel) / 3.0).to_bits()))
    }

    /// The border replaces only the channels that the format has.
    fn border(&self) -> Texel {
        let (format, border) = (self.image.format, self.sampler.border);
        std::array::from_fn(|channel| {
            let is_stored = channel < format.channels();
            let is_integer =
                if is_stored { self.sampler.has_integer_border } else { format.is_integer() };
            let one = if is_integer { 1 } else { 1f32.to_bits() };
            let is_one = match (is_stored, border) {
                (true, Border::TransparentBlack) => false,
                (true, Border::OpaqueWhite) => true,
                _ => channel == 3,
            };
            if is_one { one } else { 0 }
        })
    }
}

/// The texels, with their weights, that make up a position.
fn taps(filter: Filter, position: f64) -> impl Iterator<Item = (i64, f64)> {
    let left = if filter == Filter::Linear { position - 0.5 } else { position.floor() };
    let (index, fraction) = (left.floor() as i64, left - left.floor());
    [(index, 1.0 - fraction), (index + 1, fraction)].into_iter().filter(|&(_, weight)| weight > 0.0)
}

/// The texel that `index` stands for, on an axis of `size` texels. The border is `None`.
fn wrap(mode: Wrap, index: i64, size: u32) -> Result<Option<u32>> {
    let size = i64::from(size);
    let wrapped = match mode {
        _ if (0..size).contains(&index) => index,
        Wrap::Repeat => index.rem_euclid(size),
        Wrap::MirroredRepeat => {
            let index = index.rem_euclid(2 * size);
            index.min(2 * size - 1 - index)
        }
        Wrap::ClampToEdge => index.clamp(0, size - 1),
        Wrap::ClampToBorder => return Ok(None),
        Wrap::MirrorClampToEdge => index.max(-1 - index).min(size - 1),
        _ => return Err(not_modelled("this wrap mode")),
    };
    Ok(Some(wrapped as u32))
}

fn passes(compare: Compare, reference: f32, depth: f32) -> bool {
    match compare {
        Compare::Never => false,
        Compare::Less => reference < depth,
        Compare::Equal => reference == depth,
        Compare::LessOrEqual => reference <= depth,
        Compare::Greater => reference > depth,
        Compare::NotEqual => reference != depth,
        Compare::GreaterOrEqual => reference >= depth,
        Compare::Always => true,
    }
}
