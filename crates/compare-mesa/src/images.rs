//! Images and samplers, in Vulkan's numbers.

use anyhow::{Context, Result, bail};
use xelift::sim::{Border, Compare, Filter, Image, ImageKind, Sampler, Wrap};

use crate::formats;

/// In the order of `VkSamplerAddressMode`.
const WRAPS: [Wrap; 5] = {
    use Wrap::*;
    [Repeat, MirroredRepeat, ClampToEdge, ClampToBorder, MirrorClampToEdge]
};
/// In the order of `VkCompareOp`.
const COMPARISONS: [Compare; 8] = {
    use Compare::*;
    [Never, Less, Equal, LessOrEqual, Greater, NotEqual, GreaterOrEqual, Always]
};
/// In the order of `VkBorderColor`, where each has a number for floats and then one for integers.
const BORDERS: [Border; 3] = [Border::TransparentBlack, Border::OpaqueBlack, Border::OpaqueWhite];

/// The end of a `descriptor` line of `tools/anv/launch.c`, from `BYTES` on.
pub fn describe(image: &Image, sampler: &Sampler) -> Result<String> {
    let unknown = || format!("{image:?} with {sampler:?} cannot be given to Mesa");
    let format = formats::vulkan_number(image.format).with_context(unknown)?;
    let [width, height, depth] = image.size;
    // Each starts with its `VkImageViewType`.
    let [view, height, depth, layers] = match image.kind {
        _ if *image == Image::NULL => bail!("a null image cannot be given to Mesa"),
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
        |axis: usize| WRAPS.iter().position(|&it| it == sampler.wrap[axis]).with_context(unknown);
    let (u, v, r) = (wrap(0)?, wrap(1)?, wrap(2)?);
    let border = BORDERS.iter().position(|&it| it == sampler.border).with_context(unknown)?;
    let border = 2 * border + usize::from(sampler.has_integer_border);
    let compare = COMPARISONS.iter().position(|&it| Some(it) == sampler.compare).unwrap_or(0);
    Ok(format!(
        "0 {format} {view} {width} {height} {depth} {layers} {levels} {samples} \
         {filter} {level_filter} {u} {v} {r} {border} {compare}"
    ))
}
