//! Images and samplers, in Vulkan's numbers.

use anyhow::{Context, Result, bail};
use xelift::sim::{Border, Compare, Filter, Format, Image, ImageKind, Lod, Sampler, Wrap};

use crate::formats;

/// The end of a `descriptor` line of `tools/anv/launch.c`, from `BYTES` on.
pub fn describe(image: &Image, sampler: &Sampler) -> Result<String> {
    // A sampler by itself comes with an image that nothing reads.
    let stand_in = Image::plane(0, Format::Rgba8Unorm, 1, 1);
    let image = if *image == Image::NULL { &stand_in } else { image };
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
    let shape = format!("{view} {width} {height} {depth} {layers} {levels} {samples}");
    Ok(format!("0 {format} {shape} {}", describe_sampler(sampler)))
}

fn describe_sampler(sampler: &Sampler) -> String {
    fn number<T: PartialEq>(all: &[T], one: T) -> usize {
        all.iter().position(|it| *it == one).expect("the list has every one")
    }
    let [mag, min, levels] = [sampler.filter, sampler.minification(), sampler.level_filter]
        .map(|it| number(Filter::ALL, it));
    let [u, v, r] = sampler.wrap.map(|it| number(Wrap::ALL, it));
    // Each colour has a number for floats, and then one for integers.
    let border = 2 * number(Border::ALL, sampler.border) + usize::from(sampler.has_integer_border);
    let compare = sampler.compare.map_or(0, |it| number(Compare::ALL, it));
    let [bias, min_lod, max_lod] =
        [sampler.lod_bias, sampler.min_lod, sampler.max_lod].map(Lod::levels);
    let (anisotropy, unnormalized) =
        (sampler.anisotropy(), u8::from(sampler.has_unnormalized_coordinates));
    format!(
        "{mag} {min} {levels} {u} {v} {r} {border} {compare} {bias} {min_lod} {max_lod} \
         {anisotropy} {unnormalized}"
    )
}
