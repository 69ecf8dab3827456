//! The choice of a mip level, by Vulkan's "Scale Factor Operation" for isotropic filtering.

use xelift_device::Filter;

use super::{Lookup, cube};

impl Lookup {
    /// The level at which the longer gradient spans one texel.
    pub(super) fn level_for(&self, gradients: [[f32; 3]; 2]) -> f32 {
        let texels = |gradient: [f32; 3]| {
            let steps = gradient.into_iter().zip(self.image.size).map(|(d, side)| d * side as f32);
            steps.take(self.image.kind.dimensions()).fold(0.0, f32::hypot)
        };
        texels(gradients[0]).max(texels(gradients[1])).log2()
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
        self.level_for([1, 2].map(gradient))
    }

    /// The level that a sample reads. One with a fraction is a blend of two.
    pub(super) fn level_read(&self, level: f32) -> f32 {
        let level = level.max(0.0).min((self.image.levels - 1) as f32);
        if self.sampler.level_filter == Filter::Linear { level } else { level.round() }
    }
}
