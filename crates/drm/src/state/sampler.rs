//! `SAMPLER_STATE`, with its border colour.

use xelift_device::{Border, Compare, Fault, FaultKind, Filter, Sampler, Wrap};

use crate::error::Result;
use crate::platform::Platform;

/// The state takes 16 bytes. Its border colour follows at the next multiple of 64.
pub(crate) const SAMPLER_BYTES: u64 = 128;
const BORDER_OFFSET: u32 = 64;

/// The wrap modes, with their numbers in a state.
pub const WRAPS: [(Wrap, u32); 5] = [
    (Wrap::Repeat, 0),
    (Wrap::MirroredRepeat, 1),
    (Wrap::ClampToEdge, 2),
    (Wrap::ClampToBorder, 4),
    (Wrap::MirrorClampToEdge, 5),
];
/// The comparisons, with their numbers in a state. The hardware names the test of the texel against
/// the reference that gives 0.
pub const COMPARISONS: [(Compare, u32); 8] = [
    (Compare::Never, 0),
    (Compare::Less, 4),
    (Compare::Equal, 6),
    (Compare::LessOrEqual, 2),
    (Compare::Greater, 7),
    (Compare::NotEqual, 3),
    (Compare::GreaterOrEqual, 5),
    (Compare::Always, 1),
];

/// The dwords of a sampler that lies at `offset` in its heap.
pub(crate) fn sampler_state(
    platform: &Platform,
    sampler: &Sampler,
    offset: u32,
) -> Result<[u32; 32]> {
    const CLAMP_LEVELS_AS_OPENGL: u32 = 2 << 27;
    const ELLIPTICAL_FOOTPRINTS: u32 = 1;
    const SEAMLESS_CUBES: u32 = 1;
    // For u, v and r when minifying. The bit above each is for magnifying.
    const ROUND_ADDRESSES: u32 = 0b01_0101 << 13;

    let unknown = || Fault::new(FaultKind::Unsupported, format!("{sampler:?} has no state"));
    let filter = |filter| match filter {
        Filter::Nearest => Ok(0),
        Filter::Linear => Ok(1),
        _ => Err(unknown()),
    };
    let wrap = |axis: usize| {
        WRAPS.iter().find(|it| it.0 == sampler.wrap[axis]).map(|it| it.1).ok_or_else(unknown)
    };
    let compare = COMPARISONS.iter().find(|it| Some(it.0) == sampler.compare).map_or(0, |it| it.1);
    let (mag, min) = (filter(sampler.filter)?, filter(sampler.minification())?);
    let rounding = (min + 2 * mag) * ROUND_ADDRESSES;
    let anisotropic = platform.anisotropic_filter;
    let (mag, min, algorithm, ratio) = match u32::from(sampler.anisotropy()) {
        1 => (mag, min, 0, 0),
        ratio => (mag * anisotropic, anisotropic, ELLIPTICAL_FOOTPRINTS, ratio / 2 - 1),
    };
    let levels = 1 + 2 * filter(sampler.level_filter)?;
    let bias = sampler.lod_bias.steps() as u32 & 0x1FFF;
    let [min_lod, max_lod] = sampler.lod_range().map(|it| it.steps() as u32);
    let unnormalized = u32::from(sampler.has_unnormalized_coordinates);
    let one = if sampler.has_integer_border { 1 } else { 1_f32.to_bits() };
    let border = match sampler.border {
        Border::TransparentBlack => [0; 4],
        Border::OpaqueBlack => [0, 0, 0, one],
        Border::OpaqueWhite => [one; 4],
        _ => return Err(unknown()),
    };

    let mut state = [0; _];
    state[0] =
        CLAMP_LEVELS_AS_OPENGL | levels << 20 | mag << 17 | min << 14 | bias << 1 | algorithm;
    state[1] = min_lod << 20 | max_lod << 8 | compare << 1 | SEAMLESS_CUBES;
    state[2] = offset + BORDER_OFFSET;
    state[3] =
        ratio << 19 | rounding | unnormalized << 10 | wrap(0)? << 6 | wrap(1)? << 3 | wrap(2)?;
    state[BORDER_OFFSET as usize / 4..][..4].copy_from_slice(&border);
    Ok(state)
}
