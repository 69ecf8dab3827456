//! Data, buffers, images and outputs.

use super::node::{Node, Result};
use super::{MAX_MEMORY_BYTES, Reader};
use crate::device::{Filter, Format, Sampler, Wrap};
use crate::scene::data::{Address, Scalar, read_file};
use crate::scene::output::{Storage, Tolerance};
use crate::scene::{Buffer, Data, Image, Output};

/// The most that a surface state can describe.
const MAX_IMAGE_SIDE: u32 = 16_384;
const FORMATS: [(&str, Format); 2] =
    [("rgba8", Format::Rgba8Unorm), ("rgba32f", Format::Rgba32Float)];
const FILTERS: [(&str, Filter); 2] = [("nearest", Filter::Nearest), ("linear", Filter::Linear)];
const WRAPS: [(&str, Wrap); 3] = [
    ("repeat", Wrap::Repeat),
    ("mirrored_repeat", Wrap::MirroredRepeat),
    ("clamp_to_edge", Wrap::ClampToEdge),
];

/// What the key of a data item says that its value is.
#[derive(Clone, Copy)]
enum Item {
    Numbers(Scalar),
    Zeros,
    File,
    Addresses,
}

impl Reader<'_> {
    fn data(&self, node: Option<Node<'_>>) -> Result<Data> {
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
                Item::File => {
                    let path = value.file()?;
                    bytes.extend(read_file(&path, self.budget.get()).map_err(|error| {
                        value.error(format!("cannot read `{}`: {error}", path.display()))
                    })?);
                }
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

    pub(super) fn short_data(&self, node: Option<Node<'_>>, limit: usize) -> Result<Data> {
        let data = self.data(node)?;
        match node.filter(|_| data.len() > limit) {
            Some(node) => Err(node.expected(format!("at most {limit} bytes, not {}", data.len()))),
            None => Ok(data),
        }
    }

    pub(super) fn buffer(&self, node: Node<'_>) -> Result<Buffer> {
        node.allow(&["size", "data"])?;
        let data = self.data(node.get("data"))?;
        let size = match node.get("size") {
            None if data.is_empty() => {
                return Err(node.error(format!("`{}` needs `data` or `size`", node.key)));
            }
            None => data.len(),
            Some(size) => size.integer(data.len().max(1)..=MAX_MEMORY_BYTES)?,
        };
        self.spend(node, size - data.len())?;
        Ok(Buffer { size, data })
    }

    pub(super) fn image(&self, node: Node<'_>, is_texture: bool) -> Result<Image> {
        if is_texture {
            node.allow(&["format", "size", "data", "filter", "wrap"])?;
            node.required("size").and(node.required("data"))?;
        } else {
            node.allow(&["format", "size", "data"])?;
        }
        let format = node.required("format")?.choice(&FORMATS)?;
        let extent = node.optional("size", |size| {
            let sides = size.items().map(|side| side.integer(1..=MAX_IMAGE_SIDE));
            sides
                .collect::<Result<Vec<_>>>()?
                .try_into()
                .map_err(|_| size.expected("`[width, height]`"))
        })?;
        let extent @ [width, height] = extent.unwrap_or([self.launch[0], self.launch[1]]);
        node.require(
            width.max(height) <= MAX_IMAGE_SIDE,
            format!("given a `size`, since the launch is more than {MAX_IMAGE_SIDE} across"),
        )?;
        let size = (width as usize * height as usize).saturating_mul(format.bytes() as usize);
        let data = self.data(node.get("data"))?;
        if let Some(given) = node.get("data") {
            given.require(data.len() == size, format!("{size} bytes, not {}", data.len()))?;
        }
        self.spend(node, size - data.len())?;
        let sampler = Sampler {
            filter: node.optional("filter", |n| n.choice(&FILTERS))?.unwrap_or_default(),
            wrap: [node.optional("wrap", |n| n.choice(&WRAPS))?.unwrap_or_default(); 3],
            ..Sampler::default()
        };
        Ok(Image { format, extent, sampler, texels: Buffer { size, data } })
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
            let Image { format, texels, .. } = &images[index];
            let channel = if *format == Format::Rgba8Unorm { Scalar::Unorm } else { Scalar::F32 };
            (Storage::Image(index), texels.size, vec![(channel, 4)])
        } else if let Some(index) = self.buffers.find(name) {
            node.allow(&["expected", "element", "tolerance"])?;
            let element = node.optional("element", element)?.unwrap_or(vec![(Scalar::U32, 1)]);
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
            Storage::Image(index) => Some(images[index].extent.map(|side| side as usize)),
            Storage::Buffer(_) => {
                (size / stride == width * height * depth).then_some([width, height * depth])
            }
        };
        Ok(Output { grid, ..output })
    }
}

fn element(node: Node<'_>) -> Result<Vec<(Scalar, usize)>> {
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
        .collect()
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
