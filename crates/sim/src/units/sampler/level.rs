//! The choice of a mip level, by Vulkan's "Scale Factor Operation" and "LOD Operation".

use xelift_device::{Filter, Texel};

use super::{Lookup, Reader, cube};
use crate::fault::Result;

/// The texels that two gradients span.
struct Footprint {
    /// The level at which each of its probes spans one texel.
    level: f32,
    /// The longer gradient, along which the probes lie.
    major_axis: [f32; 3],
    probes: u8,
}

impl Lookup {
    fn footprint(&self, gradients: [[f32; 3]; 2]) -> Footprint {
        let [x, y] = gradients.map(|gradient| {
            let steps = gradient.into_iter().zip(self.image.size).map(|(d, side)| d * side as f32);
            steps.take(self.image.kind.dimensions()).fold(0.0, f32::hypot)
        });
        let most = if self.image.format.is_integer() { 1 } else { self.sampler.anisotropy() };
        let ratio = if x == y { 1.0 } else { (x.max(y) / x.min(y)).min(most.into()) };
        Footprint {
            level: (x.max(y) / ratio).log2(),
            major_axis: gradients[usize::from(y > x)],
            probes: ratio.ceil() as u8,
        }
    }

    /// A sample whose message has gradients, and `least` as its least level. An anisotropic one is the
    /// mean of its probes, as in the example of Vulkan's "Texel Anisotropic Filtering".
    pub(super) fn sample_footprint(
        &self,
        reader: &Reader,
        [u, v, layer]: [f32; 3],
        gradients: [[f32; 3]; 2],
        least: f32,
        reference: Option<f32>,
    ) -> Result<Texel> {
        let Footprint { level, major_axis: [du, dv, _], probes } = self.footprint(gradients);
        let level = level.max(least - self.sampler.lod_bias.levels());
        if probes == 1 {
            return self.sample(reader, [u, v, layer, 0.0], level, reference);
        }
        let mut sum = [0.0; 4];
        for probe in 1..=probes {
            let along = f32::from(probe) / f32::from(probes + 1) - 0.5;
            let place = [u + along * du, v + along * dv, layer, 0.0];
            for (sum, bits) in sum.iter_mut().zip(self.sample(reader, place, level, reference)?) {
                *sum += f64::from(f32::from_bits(bits));
            }
        }
        Ok(sum.map(|sum| ((sum / f64::from(probes)) as f32).to_bits()))
    }

    /// The level for a quad's first point, its neighbour along x, and its neighbour along y.
    pub(super) fn level_in_quad(&self, mut points: [[f32; 3]; 3]) -> f32 {
        if self.is_cube() {
            let (face, _) = cube::project(points[0].map(f64::from));
            points = points.map(|direction| {
                let [s, t] = cube::on_face(face, direction.map(f64::from));
                [s as f32, t as f32, 0.0]
            });
        }
        let gradient = |other: usize| [0, 1, 2].map(|axis| points[other][axis] - points[0][axis]);
        self.footprint([1, 2].map(gradient)).level
    }

    pub(super) fn biased(&self, level: f32) -> f32 {
        level + self.sampler.lod_bias.levels()
    }

    /// The level of detail, within the sampler's range. Above 0, a sample minifies.
    pub(super) fn lod(&self, level: f32) -> f32 {
        let [least, most] = self.sampler.lod_range().map(|it| it.levels());
        self.biased(level).max(least).min(most)
    }

    /// The level that a sample reads. One with a fraction is a blend of two.
    pub(super) fn level_read(&self, level: f32) -> f32 {
        let level = self.lod(level).min((self.image.levels - 1) as f32);
        if self.sampler.level_filter == Filter::Linear { level } else { level.round() }
    }
}
