//! The descriptors of a scene, and the buffers, images and samplers that they name.

use std::ops::Range;

use xelift::DescriptorKind;
use xelift::device::{Format, ImageKind, Sampler};
use xelift::runtime::{Buffer, Image, ImageDescription, Resource};

use super::Staged;
use super::folder::{Folder, list, quoted};
use super::memory::{self, View, Views};
use super::outputs::Candidate;
use super::structures::TopLevels;
use crate::error::{Error, Result};

const HOLE: &str = "\"\"";

/// All that has been named so far.
struct Names<'a> {
    launch: &'a Staged<'a>,
    /// With the format of a texel buffer.
    buffers: Views<Option<Format>>,
    /// With whether it is a storage image.
    images: Views<(ImageDescription, bool)>,
    samplers: Vec<Sampler>,
    top_levels: TopLevels,
}

/// Gives what may become an output.
pub fn write(folder: &mut Folder, launch: &Staged) -> Result<Vec<Candidate>> {
    let mut names = Names {
        launch,
        buffers: Views::new(),
        images: Views::new(),
        samplers: Vec::new(),
        top_levels: TopLevels::default(),
    };
    let layout = launch.program.compiled().layout().expect("the layer gives each pipeline one");
    for (&set, members) in &layout.sets {
        folder.table(format_args!("set.{set}"));
        for (&number, binding) in &members.bindings {
            // Another compiler may still want a binding that only dead code uses.
            let unused = [Resource::Null];
            let array = launch.arrays.get(&(set, number)).map_or(&unused[..], Vec::as_slice);
            let items = array.iter().map(|it| names.descriptor(it, binding.kind));
            let items = items.collect::<Result<Vec<_>>>()?;
            folder.key(format_args!("{number}.{}", binding.kind), list(items));
        }
    }
    if launch.pipeline.source.follows_addresses {
        launch.mirror.ranges().for_each(|it| _ = names.buffers.name("buffer", it, None));
    }

    let Names { buffers, images, samplers, mut top_levels, .. } = names;
    let mut candidates = Vec::new();
    for buffer in buffers.nested() {
        candidates.extend(write_buffer(folder, launch, buffer, &mut top_levels)?);
    }
    for image in images.nested() {
        candidates.extend(write_image(folder, launch, image)?);
    }
    for (index, sampler) in samplers.iter().enumerate() {
        folder.table(format_args!("sampler.sampler{index}"));
        write_sampler(folder, sampler);
    }
    top_levels.write(folder, launch.structures).map(|()| candidates)
}

impl Names<'_> {
    fn descriptor(&mut self, resource: &Resource, kind: DescriptorKind) -> Result<String> {
        Ok(match resource {
            Resource::Null => HOLE.to_owned(),
            Resource::Buffer(buffer) => self.buffer(buffer, None),
            Resource::Image(image) if image.description().kind == ImageKind::Buffer => {
                self.buffer(image.as_ref(), Some(image.description().format))
            }
            Resource::Image(image) => self.image(image, kind == DescriptorKind::StorageImage)?,
            Resource::Sampler(sampler) => self.sampler(sampler.description()),
            Resource::Texture(image, sampler) => {
                let (image, sampler) =
                    (self.image(image, false)?, self.sampler(sampler.description()));
                format!("{{ texture = {image}, sampler = {sampler} }}")
            }
            Resource::AccelerationStructure(structure) => {
                self.top_levels.name(self.launch.structures.address_of(structure))
            }
            _ => return Err(Error::unsupported(format_args!("capturing {resource:?}"))),
        })
    }

    fn buffer(&mut self, buffer: &Buffer, format: Option<Format>) -> String {
        let bytes = buffer.address()..buffer.address() + buffer.size();
        if bytes.is_empty() {
            return HOLE.to_owned();
        }
        // Without robustness, a shader can read all of the buffer that its descriptor has a part of.
        if let Some(whole) = self.launch.mirror.ranges().find(|it| it.contains(&bytes.start)) {
            self.buffers.name("buffer", whole, None);
        }
        self.buffers.name("buffer", bytes, format)
    }

    fn image(&mut self, image: &Image, is_storage: bool) -> Result<String> {
        let (description, start) = (image.description(), image.as_ref().address());
        // Loads and stores reach only the first level.
        let (kind, description) = if is_storage {
            ("image", description.with_levels(1))
        } else {
            ("texture", description)
        };
        Ok(self.images.name(kind, start..start + description.bytes()?, (description, is_storage)))
    }

    fn sampler(&mut self, sampler: Sampler) -> String {
        let index = self.samplers.iter().position(|it| *it == sampler).unwrap_or_else(|| {
            self.samplers.push(sampler);
            self.samplers.len() - 1
        });
        quoted(&format!("sampler{index}"))
    }
}

fn write_buffer(
    folder: &mut Folder,
    launch: &Staged,
    buffer: View<Option<Format>>,
    top_levels: &mut TopLevels,
) -> Result<Option<Candidate>> {
    let Range { start, end } = buffer.bytes;
    folder.table(format_args!("buffer.{}", buffer.name));
    folder.key("size", end - start);
    buffer.shape.inspect(|format| folder.key("format", quoted(format.name())));
    if buffer.part_of.is_some() {
        return buffer.write_contents(folder, &[]).map(|()| None);
    }
    // An inline uniform block is in none of the program's buffers.
    if launch.pipeline.source.follows_addresses && !launch.mirror.bytes_from(start).is_empty() {
        folder.key("address", format_args!("{start:#x}"));
    }
    let rooms = launch.embedded.iter().filter(|it| start <= it.start && it.end <= end);
    let structures = Vec::from_iter(rooms.cloned());
    if !structures.is_empty() {
        let items = structures.iter().map(|room| {
            let (name, offset, size) =
                (top_levels.name(room.start), room.start - start, room.end - room.start);
            format!("{{ tlas = {name}, offset = {offset}, size = {size} }}")
        });
        folder.key("structures", list(items));
    }
    let before = memory::read(launch.gpu, &buffer.bytes, &structures)?;
    buffer.write_contents(folder, &before)?;
    Ok(Some(Candidate { name: buffer.name, bytes: start..end, before, format: None, structures }))
}

fn write_image(
    folder: &mut Folder,
    launch: &Staged,
    image: View<(ImageDescription, bool)>,
) -> Result<Option<Candidate>> {
    let (ImageDescription { format, kind, size, levels, .. }, is_storage) = image.shape;
    let [_, height, depth] = size;
    let layers = match kind {
        ImageKind::Lines => Some(height),
        ImageKind::Layers | ImageKind::Multisampled { .. } => Some(depth),
        ImageKind::Cubes => Some(depth / 6),
        _ => None,
    };
    folder.table(format_args!("{}.{}", if is_storage { "image" } else { "texture" }, image.name));
    folder.key("format", quoted(format.name()));
    folder.key("size", list(&size[..kind.dimensions()]));
    layers.inspect(|layers| folder.key("layers", layers));
    folder.key_unless("cube", matches!(kind, ImageKind::Cube | ImageKind::Cubes), false);
    folder.key_unless("levels", levels, 1);
    if let ImageKind::Multisampled { samples } = kind {
        folder.key("samples", samples);
    }
    let before = memory::read(launch.gpu, &image.bytes, &[])?;
    image.write_contents(folder, &before)?;
    let View { name, bytes, .. } = image;
    Ok(is_storage.then(|| Candidate {
        name,
        bytes,
        before,
        format: Some(format),
        structures: vec![],
    }))
}

fn write_sampler(folder: &mut Folder, sampler: &Sampler) {
    let (default, [min_lod, max_lod]) = (Sampler::default(), sampler.lod_range());
    folder.key("filter", quoted(sampler.filter.name()));
    sampler.min_filter.inspect(|it| folder.key("min_filter", quoted(it.name())));
    folder.key("level_filter", quoted(sampler.level_filter.name()));
    folder.key("wrap", list(sampler.wrap.map(|it| quoted(it.name()))));
    folder.key("border", quoted(sampler.border.name()));
    folder.key_unless("integer_border", sampler.has_integer_border, false);
    sampler.compare.inspect(|it| folder.key("compare", quoted(it.name())));
    folder.key_unless("lod_bias", sampler.lod_bias.levels(), default.lod_bias.levels());
    folder.key_unless("min_lod", min_lod.min(max_lod).levels(), default.min_lod.levels());
    folder.key_unless("max_lod", max_lod.levels(), default.max_lod.levels());
    folder.key_unless("max_anisotropy", sampler.anisotropy(), default.max_anisotropy);
    folder.key_unless("unnormalized", sampler.has_unnormalized_coordinates, false);
}
