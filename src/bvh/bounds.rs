//! Boxes, in more precision than the hardware has.

use glam::DVec3;

/// An axis-aligned box, which is empty if its least corner is above its greatest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub(super) min: DVec3,
    pub(super) max: DVec3,
}

impl Bounds {
    /// The box with these corners, for a structure from another builder.
    pub fn new(min: [f32; 3], max: [f32; 3]) -> Self {
        Self::of_points(&[min, max])
    }

    /// The least corner.
    pub fn min(self) -> [f32; 3] {
        self.min.as_vec3().into()
    }

    /// The greatest corner.
    pub fn max(self) -> [f32; 3] {
        self.max.as_vec3().into()
    }

    pub(super) fn of_points(points: &[[f32; 3]]) -> Self {
        Self::around(points.iter().map(|point| DVec3::from(point.map(f64::from))))
    }

    /// The box around the points, cut to what a node's exponents can span.
    pub(super) fn around(points: impl IntoIterator<Item = DVec3>) -> Self {
        let far = DVec3::splat(1e37);
        points.into_iter().fold(Self { min: far, max: -far }, |Self { min, max }, point| Self {
            min: min.min(point.max(-far)),
            max: max.max(point.min(far)),
        })
    }

    pub(super) fn union(boxes: impl Iterator<Item = Self>) -> Self {
        Self::around(boxes.flat_map(|it| [it.min, it.max]))
    }

    pub(super) fn longest_side(self) -> f64 {
        (self.max - self.min).max_element().max(0.0)
    }

    /// Whether it holds no point.
    pub fn is_empty(self) -> bool {
        self.min.cmpgt(self.max).any()
    }

    /// The box with the margin that the hardware's rounding needs (raytracing.md 3.6). Its corners
    /// are `f32`, so that rounding a plane which lies outside them cannot bring that plane inside.
    pub(super) fn with_margin(self) -> Self {
        let largest = self.min.abs().max(self.max.abs()).max_element();
        let margin = (largest * f64::from(f32::EPSILON)).max(f32::MIN_POSITIVE.into());
        let round_down = |exact: f64| {
            let nearest = exact as f32;
            f64::from(if f64::from(nearest) > exact { nearest.next_down() } else { nearest })
        };
        Self {
            min: (self.min - margin).map(round_down),
            max: -(-self.max - margin).map(round_down),
        }
    }

    pub(super) fn corners(self) -> [DVec3; 8] {
        std::array::from_fn(|corner| {
            DVec3::select([1, 2, 4].map(|axis| corner & axis != 0).into(), self.max, self.min)
        })
    }
}
