//! Images, textures and their samplers.

use std::ops::Range;

use super::node::{Node, Result};
use super::{Reader, placement, samplers};
use crate::device::{self, Format, ImageKind};
use crate::scene::picture::{self, Picture};
use crate::scene::{Buffer, Data, Image, Placement};

const MAX_SIDE: u32 = ImageKind::Plane.max_side();
const CUBE_FACES: u32 = 6;

const IMAGE_KEYS: [&str; 9] =
    ["format", "size", "layers", "cube", "data", "png", "non_resident", "part_of", "offset"];

impl Reader<'_> {
    pub(super) fn image(&self, node: Node<'_>, is_texture: bool) -> Result<Image> {
        let texture_keys = [&["levels", "samples"][..], &samplers::KEYS].concat();
        node.allow(&[&IMAGE_KEYS[..], if is_texture { &texture_keys } else { &[] }].concat())?;
        let placement = placement::read(node, |name| match self.images.find(name.string()?) {
            Some(image) => Ok(image),
            None => Ok(self.images.entries.len() + self.textures.resolve(name)?),
        })?;
        let is_whole = placement == Placement::Anywhere;
        if is_texture && node.get("png").is_none() {
            node.required("size")?;
            is_whole.then(|| node.required("data")).transpose()?;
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
        self.spend(node, if is_whole { size - data.len() } else { 0 })?;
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
                .map(|part| bytes_within(part, size as u64, &[]))
                .collect::<Result<_>>()?,
            sampler: samplers::sampler(node, format.is_integer())?,
            texels: Buffer { size, data, placement, ..Buffer::default() },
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

/// The `offset` and `size` of a table, whose other keys are those given.
pub(super) fn bytes_within(node: Node<'_>, bytes: u64, keys: &[&str]) -> Result<Range<u64>> {
    node.allow(&[keys, &["offset", "size"]].concat())?;
    let start = node.required("offset")?.integer(0..=bytes - 1)?;
    Ok(start..start + node.required("size")?.integer(1..=bytes - start)?)
}

/// A format's name. One that shaders write must be storable.
pub(super) fn format(node: Node<'_>, is_written: bool) -> Result<Format> {
    let all = || Vec::from_iter(Format::ALL.iter().map(|it| it.name())).join(", ");
    let format = node
        .named_among(Format::ALL, Format::name)
        .map_err(|error| error.with_help(format!("all the formats are {}", all())))?;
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
