//! The faces of a cube, by Vulkan's "Cube Map Face Selection".

pub(super) const FACES: u32 = 6;

/// For each face, the axis and the sign of a direction's components along s and along t.
const AXES: [[(usize, f64); 2]; FACES as usize] = [
    [(2, -1.0), (1, -1.0)],
    [(2, 1.0), (1, -1.0)],
    [(0, 1.0), (2, 1.0)],
    [(0, 1.0), (2, -1.0)],
    [(0, 1.0), (1, -1.0)],
    [(0, -1.0), (1, -1.0)],
];

/// The face that a direction points to, and the coordinates on it, from 0 to 1. In a tie the later
/// axis wins.
pub(super) fn project(direction: [f64; 3]) -> (u32, [f64; 2]) {
    let longer = |best: usize, axis: usize| {
        if direction[axis].abs() >= direction[best].abs() { axis } else { best }
    };
    let major = [1, 2].into_iter().fold(0, longer);
    let face = 2 * major + usize::from(direction[major] < 0.0);
    (face as u32, on_face(face as u32, direction))
}

/// Where a direction meets the plane of a face.
pub(super) fn on_face(face: u32, direction: [f64; 3]) -> [f64; 2] {
    let distance = direction[face as usize / 2].abs();
    AXES[face as usize].map(|(axis, sign)| 0.5 * (sign * direction[axis] / distance) + 0.5)
}

/// The texel that `texel` stands for, which may lie one step past one edge of its face. The result
/// is the column, the row and the face.
pub(super) fn across_edge(face: u32, texel: [i64; 2], side: u32) -> [u32; 3] {
    let side = f64::from(side);
    let mut direction = [0.0; 3];
    direction[face as usize / 2] = if face.is_multiple_of(2) { 1.0 } else { -1.0 };
    for ((axis, sign), at) in AXES[face as usize].into_iter().zip(texel) {
        direction[axis] = sign * ((2 * at + 1) as f64 / side - 1.0);
    }
    let (face, [s, t]) = project(direction);
    [(s * side) as u32, (t * side) as u32, face]
}
