//! Images, textures and their samplers.

use std::ops::Range;

use super::Reader;
use super::node::{Node, Result};
use crate::device::{self, Border, Compare, Filter, Format, ImageKind, Sampler, Wrap};
use crate::scene::picture::{self, Picture};
use crate::scene::{Buffer, Data, Image};

const MAX_SIDE: u32 = ImageKind::Plane.max_side();
const CUBE_FACES: u32 = 6;

const IMAGE_KEYS: [&str; 7] = ["format", "size", "layers", "cube", "data", "png", "non_resident"];
const TEXTURE_KEYS: [&str; 7] =
    ["levels", "samples", "filter", "level_filter", "wrap", "border", "compare"];

const FILTERS: [(&str, Filter); 2] = [("nearest", Filter::Nearest), ("linear", Filter::Linear)];
const WRAPS: [(&str, Wrap); 5] = [
    ("repeat", Wrap::Repeat),
    ("mirrored_repeat", Wrap::MirroredRepeat),
    ("clamp_to_edge", Wrap::ClampToEdge),
    ("clamp_to_border", Wrap::ClampToBorder),
    ("mirror_clamp_to_edge", Wrap::MirrorClampToEdge),
];
const BORDERS: [(&str, Border); 3] = [
    ("transparent_black", Border::TransparentBlack),
    ("opaque_black", Border::OpaqueBlack),
    ("opaque_white", Border::OpaqueWhite),
];
const COMPARISONS: [(&str, Compare); 8] = [
    ("never", Compare::Never),
    ("less", Compare::Less),
    ("equal", Compare::Equal),
    ("less_or_equal", Compare::LessOrEqual),
    ("greater", Compare::Greater),
    ("not_equal", Compare::NotEqual),
    ("greater_or_equal", Compare::GreaterOrEqual),
    ("always", Compare::Always),
];

impl Reader<'_> {
    pub(super) fn image(&self, node: Node<'_>, is_texture: bool) -> Result<Image> {
        node.allow(&[&IMAGE_KEYS[..], if is_texture { &TEXTURE_KEYS } else { &[] }].concat())?;
        if is_texture && node.get("png").is_none() {
            node.required("size").and(node.required("data"))?;
        }
        let format = format(node.required("format")?, !is_texture)?;
        let pictures = node.optional("png", |files| self.pictures(files, format))?;
        if let (Some(data), Some(_)) = (node.get("data"), &pictures) {
            return Err(data.expected("left out, since `png` gives the texels"));
        }
        let sides = match (node.get("size"), &pictures) {
            (Some(size), _) => {
                size.require(
                    (1..=3).contains(&size.items().len()),
                    "`[width, height]`, or one side fewer or more",
                )?;
                size.items().map(|side| side.integer(1..=MAX_SIDE)).collect::<Result<_>>()?
            }
            (None, Some(pictures)) => pictures[0].size.to_vec(),
            (None, None) => self.launch[..2].to_vec(),
        };
        node.require(
            sides.iter().all(|&side| side <= MAX_SIDE),
            format!("given a `size`, since it would be more than {MAX_SIDE} across"),
        )?;
        let mut shape = shape(node, format, &sides)?;
        if !is_texture && matches!(shape.kind, ImageKind::Cube | ImageKind::Cubes) {
            // Only the sampler knows of cubes.
            shape.kind = ImageKind::Layers;
        }

        let size = usize::try_from(shape.bytes()).unwrap_or(usize::MAX);
        let mut data = self.data(node.get("data"))?;
        if let Some(given) = node.get("data") {
            given.require(data.len() == size, format!("{size} bytes, not {}", data.len()))?;
        }
        self.spend(node, size - data.len())?;
        if let Some(pictures) = pictures {
            let [width, height, slices] = shape.size;
            node.required("png")?.require(
                shape.kind.samples() == 1
                    && pictures.len() == slices as usize
                    && pictures.iter().all(|picture| picture.size == [width, height]),
                format!("{slices} of {width} × {height} pixels, for an image with one sample"),
            )?;
            data = Data { bytes: picture::texels(&pictures, &shape), addresses: Vec::new() };
        }
        let parts = node.get("non_resident").into_iter().flat_map(Node::items);
        Ok(Image {
            shape,
            non_resident: parts
                .map(|part| bytes_within(part, size as u64))
                .collect::<Result<_>>()?,
            sampler: sampler(node, format)?,
            texels: Buffer { size, data, format: None },
        })
    }

    fn pictures(&self, files: Node<'_>, format: Format) -> Result<Vec<Picture>> {
        let fits = format.can_pack() && !format.is_integer();
        files.require(fits, format!("left out, since a PNG cannot become `{}`", format.name()))?;
        files.require(files.items().len() > 0, "one or more paths")?;
        let mut budget = self.budget.get();
        let read = |file: Node<'_>| {
            let path = file.file()?;
            let picture = Picture::read(&path, budget).map_err(|error| {
                file.error(format!("cannot read `{}`: {error}", path.display()))
            })?;
            budget -= picture.bytes();
            Ok(picture)
        };
        files.items().map(read).collect()
    }
}

fn bytes_within(node: Node<'_>, bytes: u64) -> Result<Range<u64>> {
    node.allow(&["offset", "size"])?;
    let start = node.required("offset")?.integer(0..=bytes - 1)?;
    Ok(start..start + node.required("size")?.integer(1..=bytes - start)?)
}

/// A format's name. One that shaders write must be storable.
pub(super) fn format(node: Node<'_>, is_written: bool) -> Result<Format> {
    let names: Vec<_> = Format::ALL.iter().map(|&format| (format.name(), format)).collect();
    let format =
        node.choice(&names).map_err(|error| error.with_help("docs/scenes.md lists them all"))?;
    node.require(
        format.is_storable() || !is_written,
        format!("one that shaders can write, but only a texture can be `{}`", format.name()),
    )?;
    Ok(format)
}

/// The image without its address.
fn shape(node: Node<'_>, format: Format, sides: &[u32]) -> Result<device::Image> {
    let is_cube = node.optional("cube", Node::boolean)?.unwrap_or(false);
    let faces = if is_cube { CUBE_FACES } else { 1 };
    let layers = node.optional("layers", |layers| layers.integer(1..=MAX_SIDE / faces))?;
    let samples = node.optional("samples", |samples| {
        let count = samples.integer(1..=16_u32)?;
        samples.require(count.is_power_of_two(), "1, 2, 4, 8 or 16").map(|()| count)
    })?;
    let slices = faces * layers.unwrap_or(1);
    let (kind, size) = match (sides, is_cube, layers, samples) {
        (&[width, height], true, _, None) if width == height => {
            let kind = if layers.is_some() { ImageKind::Cubes } else { ImageKind::Cube };
            (kind, [width, height, slices])
        }
        (_, true, ..) => return Err(node.expected("square and without `samples`, as a cube")),
        (&[width, height], _, _, Some(samples)) => {
            (ImageKind::Multisampled { samples }, [width, height, slices])
        }
        (.., Some(_)) => return Err(node.expected("two-dimensional, since it has `samples`")),
        (&[width], ..) => (ImageKind::Lines, [width, slices, 1]),
        (&[width, height], _, None, _) => (ImageKind::Plane, [width, height, 1]),
        (&[width, height], ..) => (ImageKind::Layers, [width, height, slices]),
        (&[width, height, depth], _, None, _) => (ImageKind::Volume, [width, height, depth]),
        _ => return Err(node.expected("without `layers`, since it has three dimensions")),
    };
    node.require(
        format.block_side() == 1 || (sides.len() > 1 && samples.is_none()),
        "of two or three dimensions and without `samples`, since it is compressed",
    )?;
    let longest = sides.iter().copied().max().unwrap_or(1);
    let most = if samples.is_some() { 1 } else { longest.ilog2() + 1 };
    let levels = node.optional("levels", |levels| levels.integer(1..=most))?.unwrap_or(1);
    Ok(device::Image { address: 0, format, kind, size, levels })
}

fn sampler(node: Node<'_>, format: Format) -> Result<Sampler> {
    let filter = |key| {
        let read = |name: Node<'_>| {
            let filter = name.choice(&FILTERS)?;
            let fits = filter == Filter::Nearest || !format.is_integer();
            name.require(fits, "`nearest`, since integers cannot be filtered").map(|()| filter)
        };
        node.optional(key, read).map(Option::unwrap_or_default)
    };
    let wrap = node.optional("wrap", |names| {
        match names.items().map(|name| name.choice(&WRAPS)).collect::<Result<Vec<_>>>()?[..] {
            [all] => Ok([all; 3]),
            [u, v] => Ok([u, v, v]),
            [u, v, r] => Ok([u, v, r]),
            _ => Err(names.expected("one mode, or one for each axis")),
        }
    })?;
    Ok(Sampler {
        filter: filter("filter")?,
        level_filter: filter("level_filter")?,
        wrap: wrap.unwrap_or_default(),
        border: node.optional("border", |name| name.choice(&BORDERS))?.unwrap_or_default(),
        has_integer_border: format.is_integer(),
        compare: node.optional("compare", |name| name.choice(&COMPARISONS))?,
    })
}
