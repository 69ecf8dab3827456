//! Reads the input of an acceleration structure's build, when the command runs.

use ash::vk;
use xelift::bvh::Instance;

use crate::error::Result;
use crate::formats;
use crate::objects::{Objects, bytes_at};

/// An update is a build too, since it comes with all its input.
pub struct Build {
    pub structure: vk::AccelerationStructureKHR,
    pub input: Input,
}

pub enum Input {
    Instances { address: u64, count: u32, are_pointers: bool },
    Geometries(Vec<GeometryInput>),
}

pub struct GeometryInput {
    pub is_opaque: bool,
    pub count: u32,
    /// Of the first vertex or box.
    pub address: u64,
    pub stride: u64,
    /// `None` for boxes.
    pub triangles: Option<Triangles>,
}

pub struct Triangles {
    pub format: vk::Format,
    /// The address and the size of the first index.
    pub indices: Option<(u64, usize)>,
    pub transform: Option<u64>,
}

fn floats<const N: usize>(bytes: &[u8], offset: usize) -> [f32; N] {
    std::array::from_fn(|index| f32::from_le_bytes(bytes_at(bytes, offset + 4 * index)))
}

fn matrix(bytes: &[u8]) -> [[f32; 4]; 3] {
    [0, 16, 32].map(|row| floats(bytes, row))
}

impl GeometryInput {
    /// Three vertices for each triangle, or two corners for each box.
    pub fn points(&self, objects: &Objects) -> Result<Vec<[f32; 3]>> {
        let (count, stride) = (self.count as usize, self.stride as usize);
        if count == 0 {
            return Ok(Vec::new());
        }
        let Some(triangles) = &self.triangles else {
            let bytes = objects.read(self.address, ((count - 1) * stride + 24) as u64)?;
            let corners = |index| [0, 12].map(|corner| floats(&bytes, index * stride + corner));
            return Ok((0..count).flat_map(corners).collect());
        };
        let indices: Vec<usize> = match triangles.indices {
            None => (0..3 * count).collect(),
            Some((address, size)) => {
                let index =
                    |bytes: &[u8]| bytes.iter().rfold(0, |sum, &it| sum << 8 | usize::from(it));
                objects.read(address, (3 * count * size) as u64)?.chunks(size).map(index).collect()
            }
        };
        let (format, size) = formats::vertex_format(triangles.format)?;
        let last = indices.iter().max().expect("there are triangles");
        let bytes = objects.read(self.address, (last * stride + size) as u64)?;
        let transform = triangles.transform.map(|address| objects.read(address, 48)).transpose()?;
        let transform = transform.as_deref().map(matrix);
        let position = |index: usize| {
            let mut texel = [0; 16];
            texel[..size].copy_from_slice(&bytes[index * stride..][..size]);
            let [x, y, z, _] = format.unpack(texel).map(f32::from_bits);
            transform.map_or([x, y, z], |rows| rows.map(|[a, b, c, d]| a * x + b * y + c * z + d))
        };
        Ok(indices.into_iter().map(position).collect())
    }
}

/// Each instance refers to its bottom level by that structure's device address.
pub fn instances(
    objects: &Objects,
    address: u64,
    count: u32,
    are_pointers: bool,
) -> Result<Vec<Instance<u64>>> {
    const BYTES: u64 = Instance::VULKAN_BYTES as u64;
    let bytes = if are_pointers {
        let pointers = objects.read(address, 8 * u64::from(count))?;
        let each =
            pointers.as_chunks().0.iter().map(|it| objects.read(u64::from_le_bytes(*it), BYTES));
        each.collect::<Result<Vec<_>>>()?.concat()
    } else {
        objects.read(address, BYTES * u64::from(count))?
    };
    Ok(bytes.as_chunks().0.iter().map(Instance::from_vulkan).collect())
}
