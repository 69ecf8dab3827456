//! Where a ray meets a box or a triangle (raytracing.md 3.6).

use super::stack::MemRay;

/// A distance to a plane is rounded three times, by up to 2⁻²⁴ of itself, and once more when this
/// slack is applied. A watertight unit has to allow for that, because no margin of a box could: the
/// error grows with the ray's length.
const DISTANCE_SLACK: f32 = 2.0 * f32::EPSILON;

/// A ray, prepared for many tests.
pub(super) struct Line {
    origin: [f32; 3],
    direction: [f32; 3],
    t_min: f32,
    /// The axes of the frame in which the ray runs along z. It is right-handed.
    axes: [usize; 3],
    pub mask: u8,
}

/// Where a ray meets a triangle.
pub(super) struct TriangleHit {
    /// The distance t, and the barycentric coordinates u and v.
    pub parameters: [f32; 3],
    /// Whether the ray meets the front, before any flag of the instance flips that.
    pub is_front_face: bool,
}

impl Line {
    pub fn of(ray: &MemRay) -> Self {
        let direction = ray.direction();
        let longer =
            |a: usize, b: usize| if direction[a].abs() >= direction[b].abs() { a } else { b };
        let z = longer(longer(0, 1), 2);
        let (x, y) = ((z + 1) % 3, (z + 2) % 3);
        let axes = if direction[z] < 0.0 { [y, x, z] } else { [x, y, z] };
        Self { origin: ray.origin(), direction, t_min: ray.t_min(), axes, mask: ray.mask() }
    }

    /// A ray with a NaN or an infinity would pass through every box.
    pub fn is_finite(&self) -> bool {
        self.origin.iter().chain(&self.direction).all(|value| value.is_finite())
            && !self.t_min.is_nan()
    }

    /// The distance at which the ray enters a box, if it does. `planes` gives the lower and the
    /// upper plane on an axis.
    ///
    /// This is the usual test in single precision. It misplaces the ray by up to 2⁻²⁴ of the box's
    /// coordinates, and a ray that lies in a face misses. The builder's margin has to cover both.
    #[inline]
    pub fn enter(&self, planes: impl Fn(usize) -> [f32; 2]) -> Option<f32> {
        let (mut enter, mut leave) = (self.t_min, f32::MAX);
        for axis in 0..3 {
            let ([lower, upper], origin) = (planes(axis), self.origin[axis]);
            let inverse = self.direction[axis].recip();
            let offset = origin * inverse;
            if offset.is_finite() {
                let (near, far) = if inverse < 0.0 { (upper, lower) } else { (lower, upper) };
                let (near, far) = (near.mul_add(inverse, -offset), far.mul_add(inverse, -offset));
                enter = enter.max(near * (1.0 - DISTANCE_SLACK.copysign(near)));
                leave = leave.min(far * (1.0 + DISTANCE_SLACK.copysign(far)));
            } else if origin <= lower || origin >= upper {
                // The ray is parallel to the planes, and not between them.
                return None;
            }
            if enter > leave {
                return None;
            }
        }
        Some(enter)
    }

    /// The watertight test of Woop, Benthin and Wald. Each vertex is projected by itself and the
    /// side of each edge is exact, so triangles agree about an edge or a vertex that they share.
    pub fn cross(&self, vertices: [[f32; 3]; 3]) -> Option<TriangleHit> {
        let [a, b, c] = vertices.map(|vertex| self.project(vertex));
        let edges = [(b, c), (c, a), (a, b)];
        let weights = edges.map(|(from, to)| determinant(from, to));
        let area = weights[0] + weights[1] + weights[2];
        for ((from, to), weight) in edges.into_iter().zip(weights) {
            // Two neighbours run along their edge in opposite directions, so just one owns it.
            let owns_edge = (to[0], to[1]) < (from[0], from[1]);
            let is_inside = if weight == 0.0 { owns_edge } else { (weight > 0.0) == (area > 0.0) };
            if !is_inside {
                return None;
            }
        }
        let t = ((weights[0] * a[2] + weights[1] * b[2] + weights[2] * c[2]) / area) as f32;
        let parameters = [t, (weights[1] / area).abs() as f32, (weights[2] / area).abs() as f32];
        (t >= self.t_min).then_some(TriangleHit { parameters, is_front_face: area < 0.0 })
    }

    /// A vertex's two coordinates across the ray, and its distance along the ray.
    fn project(&self, vertex: [f32; 3]) -> [f64; 3] {
        let [x, y, z] =
            self.axes.map(|axis| f64::from(vertex[axis]) - f64::from(self.origin[axis]));
        let [dx, dy, dz] = self.axes.map(|axis| f64::from(self.direction[axis]));
        [x - dx * z / dz, y - dy * z / dz, z / dz]
    }
}

/// The 2 × 2 determinant of the first two coordinates, by Kahan's method, which gets the sign right
/// and zero exactly.
fn determinant(a: [f64; 3], b: [f64; 3]) -> f64 {
    let product = a[1] * b[0];
    a[0].mul_add(b[1], -product) - a[1].mul_add(b[0], -product)
}
