//! Turns PNG files into the texels of an image, with all its mip levels.

use std::io;
use std::path::Path;

use png::{BitDepth, Decoder, Limits, Transformations};

use super::data::read_file;
use crate::device::{Format, Image};

/// A decoded PNG. Its pixels are grey or red, green and blue, and then alpha.
pub(super) struct Picture {
    pub size: [u32; 2],
    channels: usize,
    is_16_bit: bool,
    pixels: Vec<u8>,
}

impl Picture {
    /// Reads a file, unless it or its pixels take more than `limit` bytes.
    pub(super) fn read(path: &Path, limit: usize) -> io::Result<Self> {
        let file = io::Cursor::new(read_file(path, limit)?);
        let mut decoder = Decoder::new_with_limits(file, Limits { bytes: limit });
        decoder.set_transformations(Transformations::EXPAND | Transformations::ALPHA);
        let mut reader = decoder.read_info()?;
        let bytes = reader
            .output_buffer_size()
            .filter(|&bytes| bytes <= limit)
            .ok_or_else(|| io::Error::other(format!("its pixels take more than {limit} bytes")))?;
        let mut pixels = vec![0; bytes];
        let frame = reader.next_frame(&mut pixels)?;
        Ok(Self {
            size: [frame.width, frame.height],
            channels: frame.color_type.samples(),
            is_16_bit: frame.bit_depth == BitDepth::Sixteen,
            pixels,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.pixels.len()
    }

    /// Red, green, blue and alpha, from 0 to 1.
    fn colors(&self) -> impl Iterator<Item = [f32; 4]> {
        let width = 1 + usize::from(self.is_16_bit);
        let order = if self.channels < 3 { [0, 0, 0, 1] } else { [0, 1, 2, 3] };
        let count = self.size[0] as usize * self.size[1] as usize;
        self.pixels.chunks_exact(width * self.channels).take(count).map(move |pixel| {
            // Repeating a single byte scales it to 16 bits.
            let word = |at: usize| u16::from_be_bytes([pixel[at], pixel[at + width - 1]]);
            order.map(|channel| f32::from(word(channel * width)) / f32::from(u16::MAX))
        })
    }
}

/// The bytes of an image whose first level has a picture for each layer, face or slice.
pub(super) fn texels(pictures: &[Picture], shape: &Image) -> Vec<u8> {
    let size = shape.format.bytes() as usize;
    // An sRGB texture takes the file's numbers as they are, and decodes them when it is sampled.
    let stored_as = match shape.format {
        Format::Rgba8Srgb => Format::Rgba8Unorm,
        Format::Bgra8Srgb => Format::Bgra8Unorm,
        format => format,
    };
    let mut bytes = Vec::new();
    for color in pictures.iter().flat_map(Picture::colors) {
        bytes.extend(&stored_as.pack(color.map(f32::to_bits))[..size]);
    }
    for level in 1..shape.levels {
        for position in positions([0; 3], shape.level_size(level)) {
            let color = reduce(&bytes, shape, level, position);
            bytes.extend(&shape.format.pack(color.map(f32::to_bits))[..size]);
        }
    }
    bytes
}

/// The mean of the texels that a texel covers in the level before its own.
fn reduce(bytes: &[u8], shape: &Image, level: u32, position: [u32; 3]) -> [f32; 4] {
    let (larger, smaller) = (shape.level_size(level - 1), shape.level_size(level));
    let [start, end] = [0, 1].map(|step| {
        std::array::from_fn(|axis| (position[axis] + step) * larger[axis] / smaller[axis])
    });
    let (mut sum, mut count, size) = ([0.0; 4], 0.0, shape.format.bytes() as usize);
    for offset in positions(start, end).filter_map(|it| shape.texel_address(it, level - 1)) {
        let mut texel = [0; 16];
        texel[..size].copy_from_slice(&bytes[offset as usize..][..size]);
        for (sum, bits) in sum.iter_mut().zip(shape.format.unpack(texel)) {
            *sum += f32::from_bits(bits);
        }
        count += 1.0;
    }
    sum.map(|sum| sum / count)
}

/// The texels of a box, in the order in which they are stored.
fn positions(start: [u32; 3], end: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    let along = move |axis: usize| start[axis]..end[axis];
    along(2).flat_map(move |z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z])))
}

/// A PNG file of pixels of red, green and blue, unless there are none.
pub(crate) fn encode_png([width, height]: [u32; 2], pixels: &[u8]) -> Option<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header().ok()?;
    writer.write_image_data(pixels).and_then(|()| writer.finish()).ok()?;
    Some(file)
}
