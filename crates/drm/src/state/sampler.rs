//! `SAMPLER_STATE`, with its border colour.

use xelift_device::{Border, Compare, Fault, FaultKind, Filter, Sampler, Wrap};

use crate::error::Result;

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
pub(crate) fn sampler_state(sampler: &Sampler, offset: u32) -> Result<[u32; 32]> {
    const CLAMP_LEVELS_AS_OPENGL: u32 = 2 << 27;
    const LAST_LEVEL: u32 = 14 << 16;
    const SEAMLESS_CUBES: u32 = 1;
    const ROUND_ADDRESSES: u32 = 0x3F << 13;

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
    let (texels, levels) = (filter(sampler.filter)?, 1 + 2 * filter(sampler.level_filter)?);
    let one = if sampler.has_integer_border { 1 } else { 1_f32.to_bits() };
    let border = match sampler.border {
        Border::TransparentBlack => [0; 4],
        Border::OpaqueBlack => [0, 0, 0, one],
        Border::OpaqueWhite => [one; 4],
        _ => return Err(unknown()),
    };

    let mut state = [0; _];
    state[0] = CLAMP_LEVELS_AS_OPENGL | levels << 20 | texels << 17 | texels << 14;
    state[1] = LAST_LEVEL | compare << 1 | SEAMLESS_CUBES;
    state[2] = offset + BORDER_OFFSET;
    state[3] = (texels * ROUND_ADDRESSES) | wrap(0)? << 6 | wrap(1)? << 3 | wrap(2)?;
    state[BORDER_OFFSET as usize / 4..][..4].copy_from_slice(&border);
    Ok(state)
}
