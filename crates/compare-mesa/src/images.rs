//! Images and samplers: as Vulkan's numbers on the way to ANV, and as hardware states on the way
//! back. Mesa's `genxml` files have the layouts.

use anyhow::{Context, Result, bail};
use xelift::sim::{Border, Compare, Filter, Image, ImageKind, Sampler, Surface, Wrap};

use crate::capture::canonical;
use crate::formats;
use crate::state::{dword, field};

/// In the order of `VkSamplerAddressMode`, each with its number in a sampler state.
const WRAPS: [(Wrap, u32); 5] = [
    (Wrap::Repeat, 0),
    (Wrap::MirroredRepeat, 1),
    (Wrap::ClampToEdge, 2),
    (Wrap::ClampToBorder, 4),
    (Wrap::MirrorClampToEdge, 5),
];
/// In the order of `VkCompareOp`, each with its number in a sampler state, which names the test of
/// the texel against the reference that gives 0.
const COMPARISONS: [(Compare, u32); 8] = [
    (Compare::Never, 0),
    (Compare::Less, 4),
    (Compare::Equal, 6),
    (Compare::LessOrEqual, 2),
    (Compare::Greater, 7),
    (Compare::NotEqual, 3),
    (Compare::GreaterOrEqual, 5),
    (Compare::Always, 1),
];
/// In the order of `VkBorderColor`, where each has a number for floats and then one for integers.
const BORDERS: [Border; 3] = [Border::TransparentBlack, Border::OpaqueBlack, Border::OpaqueWhite];

/// The end of a `descriptor` line of `tools/anv/launch.c`, from `BYTES` on.
pub fn describe(image: &Image, sampler: &Sampler) -> Result<String> {
    let unknown = || format!("{image:?} with {sampler:?} cannot be given to Mesa");
    let format = formats::vulkan_number(image.format).with_context(unknown)?;
    let [width, height, depth] = image.size;
    // Each starts with its `VkImageViewType`.
    let [view, height, depth, layers] = match image.kind {
        ImageKind::Buffer => return Ok(format!("{} {format}", image.bytes())),
        ImageKind::Lines => [if height > 1 { 4 } else { 0 }, 1, 1, height],
        ImageKind::Plane => [1, height, 1, 1],
        ImageKind::Volume => [2, height, depth, 1],
        ImageKind::Cube => [3, height, 1, depth],
        ImageKind::Layers | ImageKind::Multisampled { .. } => [5, height, 1, depth],
        ImageKind::Cubes => [6, height, 1, depth],
        _ => bail!(unknown()),
    };
    let (levels, samples) = (image.levels, image.kind.samples());
    let [filter, level_filter] =
        [sampler.filter, sampler.level_filter].map(|it| u8::from(it == Filter::Linear));
    let wrap =
        |axis: usize| WRAPS.iter().position(|it| it.0 == sampler.wrap[axis]).with_context(unknown);
    let (u, v, r) = (wrap(0)?, wrap(1)?, wrap(2)?);
    let border = BORDERS.iter().position(|&it| it == sampler.border).with_context(unknown)?;
    let border = 2 * border + usize::from(image.format.is_integer());
    let compare = COMPARISONS.iter().position(|it| Some(it.0) == sampler.compare).unwrap_or(0);
    Ok(format!(
        "0 {format} {view} {width} {height} {depth} {layers} {levels} {samples} \
         {filter} {level_filter} {u} {v} {r} {border} {compare}"
    ))
}

/// The surface of a `RENDER_SURFACE_STATE`, if the bytes are one that a scene can need. An image
/// must start at an address that `is_bound` accepts, since the heap also holds other things.
pub fn surface(state: &[u8; 64], is_bound: impl Fn(u64) -> bool) -> Option<Surface> {
    const BUFFER: u32 = 4;
    let at = |index, high, low| field(dword(state, index), high, low);
    let address = canonical(u64::from_le_bytes(state.as_chunks().0[4]));
    let [width, height, depth] = [at(2, 13, 0), at(2, 29, 16), at(3, 31, 21)];
    let format = formats::from_surface_state(at(0, 26, 18)).filter(|_| is_bound(address));
    if at(0, 31, 29) == BUFFER {
        let count = (width | height << 7 | depth << 21).saturating_add(1);
        return Some(match format {
            Some(format) => Surface::Image(Image {
                kind: ImageKind::Buffer,
                ..Image::plane(address, format, count, 1)
            }),
            None => Surface::Buffer { address, size: count.saturating_mul(at(3, 17, 0) + 1) },
        });
    }
    let ([width, height, depth], samples) =
        ([width, height, depth].map(|it| it + 1), 1 << at(4, 5, 3));
    let (kind, size) = match at(0, 31, 29) {
        0 => (ImageKind::Lines, [width, depth, 1]),
        1 if samples > 1 => (ImageKind::Multisampled { samples }, [width, height, depth]),
        1 if depth == 1 => (ImageKind::Plane, [width, height, 1]),
        1 => (ImageKind::Layers, [width, height, depth]),
        2 => (ImageKind::Volume, [width, height, depth]),
        3 if depth > 1 => (ImageKind::Cubes, [width, height, 6 * depth]),
        3 => (ImageKind::Cube, [width, height, 6]),
        _ => return None,
    };
    Some(Surface::Image(Image { address, format: format?, kind, size, levels: at(5, 3, 0) + 1 }))
}

/// The sampler of a `SAMPLER_STATE`, if the bytes are one that a scene can need. `read` gives the
/// dword at an offset in the samplers' heap.
pub fn sampler(state: &[u8], read: impl Fn(u32) -> Option<u32>) -> Option<Sampler> {
    const LINEAR_LEVELS: u32 = 3;
    let at = |index, high, low| field(dword(state, index), high, low);
    let wrap = |low| Some(WRAPS.iter().find(|it| it.1 == at(3, low + 2, low))?.0);
    let filter = match at(0, 19, 17) {
        _ if dword(state, 0) == 0 => return None,
        0 => Filter::Nearest,
        1 => Filter::Linear,
        _ => return None,
    };
    let color = at(2, 23, 6) << 6;
    let border = match (read(color)?, read(color + 12)?) {
        (0, 0) => Border::TransparentBlack,
        (0, _) => Border::OpaqueBlack,
        _ => Border::OpaqueWhite,
    };
    Some(Sampler {
        filter,
        level_filter: if at(0, 21, 20) == LINEAR_LEVELS { Filter::Linear } else { Filter::Nearest },
        wrap: [wrap(6)?, wrap(3)?, wrap(0)?],
        border,
        compare: COMPARISONS.iter().find(|it| it.1 == at(1, 3, 1)).map(|it| it.0),
    })
}
