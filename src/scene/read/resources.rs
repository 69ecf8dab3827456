//! Data, buffers and outputs.

use super::node::{Node, Result};
use super::{MAX_BUFFER_BYTES, Reader, images, placement};
use crate::device::ImageKind;
use crate::scene::data::{Address, Scalar, read_file};
use crate::scene::output::{Element, Storage, Tolerance};
use crate::scene::{Buffer, Data, EmbeddedStructure, Image, Output, Placement};

/// What the key of a data item says that its value is.
#[derive(Clone, Copy)]
enum Item {
    Numbers(Scalar),
    Zeros,
    File,
    Addresses,
}

impl Reader<'_> {
    pub(super) fn data(&self, node: Option<Node<'_>>) -> Result<Data> {
        let kinds: Vec<_> = (Scalar::NAMED.into_iter().map(|(name, ty)| (name, Item::Numbers(ty))))
            .chain([("zeros", Item::Zeros), ("file", Item::File), ("address", Item::Addresses)])
            .collect();
        let Data { mut bytes, mut addresses } = Data::default();
        for item in node.into_iter().flat_map(Node::items) {
            let start = bytes.len();
            let (value, kind) = match item.get("address") {
                Some(names) => {
                    item.allow(&["address", "offset"]).map(|()| (names, Item::Addresses))?
                }
                None => item.one_of(&kinds)?,
            };
            match kind {
                Item::Numbers(scalar) => value.pack(scalar, &mut bytes)?,
                Item::Zeros => bytes.resize(start + value.integer(0..=self.budget.get())?, 0),
                Item::File => bytes.extend(self.file(value)?),
                Item::Addresses => {
                    let offset = item.optional("offset", |n| n.integer(0..=u64::MAX))?.unwrap_or(0);
                    for name in value.items() {
                        let buffer = self.buffers.resolve(name)?;
                        addresses.push(Address { position: bytes.len(), buffer, offset });
                        bytes.extend([0; size_of::<u64>()]);
                    }
                }
            }
            self.spend(item, bytes.len() - start)?;
        }
        Ok(Data { bytes, addresses })
    }

    /// The contents of the file at a path, if they fit in the memory that is left.
    pub(super) fn file(&self, node: Node<'_>) -> Result<Vec<u8>> {
        let path = node.file()?;
        read_file(&path, self.budget.get())
            .map_err(|error| node.error(format!("cannot read `{}`: {error}", path.display())))
    }

    pub(super) fn short_data(&self, node: Option<Node<'_>>, limit: usize) -> Result<Data> {
        let data = self.data(node)?;
        match node.filter(|_| data.len() > limit) {
            Some(node) => Err(node.expected(format!("at most {limit} bytes, not {}", data.len()))),
            None => Ok(data),
        }
    }

    pub(super) fn buffer(&self, node: Node<'_>) -> Result<Buffer> {
        node.allow(&["size", "data", "format", "address", "part_of", "offset", "structures"])?;
        let placement = placement::read(node, |name| self.buffers.resolve(name))?;
        let data = self.data(node.get("data"))?;
        let size = match node.get("size") {
            None if data.is_empty() => {
                return Err(node.error(format!("`{}` needs `data` or `size`", node.key)));
            }
            None => data.len(),
            Some(size) => size.integer(data.len().max(1)..=MAX_BUFFER_BYTES)?,
        };
        node.require(size <= MAX_BUFFER_BYTES, format!("at most {MAX_BUFFER_BYTES} bytes"))?;
        if !matches!(placement, Placement::Part { .. }) {
            self.spend(node, size - data.len())?;
        }
        let format = node.optional("format", |name| {
            let format = images::format(name, false)?;
            let (texel, most) = (format.bytes() as usize, ImageKind::Buffer.max_side() as usize);
            name.require(
                format.block_side() == 1 && (1..=most).contains(&(size / texel)),
                format!("an uncompressed one, of which the buffer holds 1 to {most} texels"),
            )?;
            Ok(format)
        })?;
        let structures = node.get("structures").into_iter().flat_map(Node::items).map(|item| {
            let room = images::bytes_within(item, size as u64, &["tlas"])?;
            Ok(EmbeddedStructure {
                top_level: self.top_levels.resolve(item.required("tlas")?)?,
                room,
            })
        });
        Ok(Buffer { size, data, format, placement, structures: structures.collect::<Result<_>>()? })
    }

    pub(super) fn output(
        &self,
        node: Node<'_>,
        buffers: &[Buffer],
        images: &[Image],
    ) -> Result<Output> {
        let name = node.key;
        let (storage, size, element) = if let Some(index) = self.images.find(name) {
            node.allow(&["expected", "tolerance"])?;
            let Image { shape, texels, .. } = &images[index];
            (Storage::Image(index), texels.size, Element::Texel(shape.format))
        } else if let Some(index) = self.buffers.find(name) {
            node.allow(&["expected", "element", "tolerance"])?;
            let element = node.optional("element", element)?;
            let element = element.unwrap_or(Element::Record(vec![(Scalar::U32, 1)]));
            (Storage::Buffer(index), buffers[index].size, element)
        } else {
            return Err(node.error(format!("no buffer or image is named `{name}`")));
        };
        let output = Output {
            name: name.to_owned(),
            expected: node.optional("expected", Node::file)?,
            tolerance: node.optional("tolerance", tolerance)?.unwrap_or_default(),
            grid: None,
            origin: self.origin.clone(),
            storage,
            size,
            element,
        };
        let stride = output.element_bytes();
        node.require(
            size.is_multiple_of(stride),
            format!("a whole number of {stride}-byte elements, but has {size} bytes"),
        )?;
        let [width, height, depth] = self.launch.map(|side| side as usize);
        let grid = match storage {
            Storage::Image(index) => {
                let [width, height, slices] = images[index].shape.size.map(|side| side as usize);
                Some([width, height * slices])
            }
            Storage::Buffer(_) => {
                (size / stride == width * height * depth).then_some([width, height * depth])
            }
        };
        Ok(Output { grid, ..output })
    }
}

fn element(node: Node<'_>) -> Result<Element> {
    if node.as_str() == Some("any32") {
        return Ok(Element::Word);
    }
    let parse = |text: &str| {
        let (name, count) = match text.split_once('[') {
            Some((name, count)) => (name, count.strip_suffix(']')?.parse().ok()?),
            None => (text, 1),
        };
        let &(_, scalar) = Scalar::NAMED.iter().find(|named| named.0 == name)?;
        (1..1_000_000).contains(&count).then_some((scalar, count))
    };
    let what = r#"one or more types such as "u32" or "f32[4]""#;
    node.require(node.items().len() > 0, what)?;
    node.items()
        .map(|item| item.as_str().and_then(parse).ok_or_else(|| item.expected(what)))
        .collect::<Result<_>>()
        .map(Element::Record)
}

fn tolerance(node: Node<'_>) -> Result<Tolerance> {
    node.allow(&["abs", "rel", "outliers"])?;
    let read = |key, limit, what| {
        let Some(node) = node.get(key) else { return Ok(0.0) };
        let value = node.as_number().map(|number| number.to_f64());
        value.filter(|value| (0.0..limit).contains(value)).ok_or_else(|| node.expected(what))
    };
    let distance = |key| read(key, f64::INFINITY, "a finite number that is not negative");
    Ok(Tolerance {
        absolute: distance("abs")?,
        relative: distance("rel")?,
        outliers: read("outliers", 1.0, "a share below 1, such as 0.005")?,
    })
}
