//! Geometries and instances.

use std::array::from_fn;
use std::mem::discriminant;

use super::node::{Node, Result};
use super::{MAX_BUFFER_BYTES, Reader};
use crate::bvh::{self, InstanceFlags};
use crate::scene::data::Scalar;
use crate::scene::geometry::{Geometry, Instance, Primitives};
use crate::scene::{Buffer, Placement};

/// About what a primitive or an instance costs while its structure is built.
const LEAF_COST: usize = 256;
const INSTANCE_FLAGS: [(&str, InstanceFlags); 4] = [
    ("cull_disable", InstanceFlags::CULL_DISABLE),
    ("flip_facing", InstanceFlags::FLIP_FACING),
    ("force_opaque", InstanceFlags::FORCE_OPAQUE),
    ("force_no_opaque", InstanceFlags::FORCE_NO_OPAQUE),
];

fn point(bits: &[u32]) -> [f32; 3] {
    from_fn(|axis| f32::from_bits(bits[axis]))
}

impl Reader<'_> {
    pub(super) fn geometries(&self, node: Node<'_>, buffers: &[Buffer]) -> Result<Vec<Geometry>> {
        let all =
            node.items().map(|node| self.geometry(node, buffers)).collect::<Result<Vec<_>>>()?;
        node.require(!all.is_empty(), "one or more geometries")?;
        let kind = |index: usize| discriminant(&all[index].primitives);
        match node.items().enumerate().find(|&(index, _)| kind(index) != kind(0)) {
            Some((_, odd)) => Err(odd.expected("all triangles or all AABBs")),
            None => Ok(all),
        }
    }

    fn geometry(&self, node: Node<'_>, buffers: &[Buffer]) -> Result<Geometry> {
        let stride = node.get("stride");
        let primitives = if let Some(aabbs) = node.get("aabbs") {
            node.allow(&["aabbs", "stride", "opaque", "no_duplicate_any_hit"])?;
            let rows = self.rows::<6>(aabbs, Scalar::F32, stride, buffers, LEAF_COST)?;
            Primitives::Boxes(rows.into_iter().map(|row| [point(&row), point(&row[3..])]).collect())
        } else {
            node.allow(&[
                "vertices",
                "indices",
                "aabbs",
                "stride",
                "opaque",
                "no_duplicate_any_hit",
            ])?;
            let listed = node.required("vertices")?;
            let share = if node.get("indices").is_some() { 0 } else { LEAF_COST / 3 };
            let rows = self.rows::<3>(listed, Scalar::F32, stride, buffers, share)?;
            let vertices: Vec<_> = rows.into_iter().map(|row| point(&row)).collect();
            let count = vertices.len();
            let indices = node.optional("indices", |indices| {
                let rows = self.rows::<3>(indices, Scalar::U32, None, buffers, LEAF_COST)?;
                indices.require(
                    rows.as_flattened().iter().all(|&index| (index as usize) < count),
                    format!("below {count}, the number of vertices"),
                )?;
                Ok(rows)
            })?;
            listed.require(
                indices.is_some() || count.is_multiple_of(3),
                "three for each triangle, or have `indices`",
            )?;
            Primitives::Triangles { vertices, indices }
        };
        // No primitive is ever in two leaves, so this always holds.
        node.optional("no_duplicate_any_hit", Node::boolean)?;
        Ok(Geometry { primitives, opaque: node.optional("opaque", Node::boolean)?.unwrap_or(true) })
    }

    /// Rows of dwords, written in place, or found in the file or the buffer that `node` names. Each takes its own
    /// bytes, and `build_cost` more while the structure is built.
    fn rows<const N: usize>(
        &self,
        node: Node<'_>,
        scalar: Scalar,
        stride: Option<Node<'_>>,
        buffers: &[Buffer],
        build_cost: usize,
    ) -> Result<Vec<[u32; N]>> {
        let mut written = Vec::new();
        let (bytes, size) = if node.as_str().is_some() {
            let buffer = &buffers[self.buffers.resolve(node)?];
            let bytes = match buffer.placement {
                Placement::Part { whole, offset } => {
                    buffers[whole].data.bytes.get(offset as usize..).unwrap_or_default()
                }
                _ => &buffer.data.bytes,
            };
            (bytes, buffer.size)
        } else if let Some(stride) = stride {
            return Err(stride.error("only a buffer has a `stride`"));
        } else if node.get("file").is_some() {
            written = self.data(Some(node))?.bytes;
            (&written[..], written.len())
        } else {
            node.pack(scalar, &mut written)?;
            (&written[..], written.len())
        };
        let step = stride.map_or(Ok(4 * N), |stride| stride.integer(4 * N..=MAX_BUFFER_BYTES))?;
        node.require(
            size > 0 && size.is_multiple_of(step),
            format!("one or more rows of {N} numbers, {step} bytes apart, but has {size} bytes"),
        )?;
        self.spend(node, (size / step).saturating_mul(4 * N + build_cost))?;
        let dword = |at: usize| u32::from_le_bytes(from_fn(|i| *bytes.get(at + i).unwrap_or(&0)));
        Ok((0..size).step_by(step).map(|row| from_fn(|column| dword(row + 4 * column))).collect())
    }

    pub(super) fn instances(&self, node: Node<'_>) -> Result<Vec<Instance>> {
        let mut all = Vec::new();
        for item in node.items() {
            match item.get("file") {
                Some(file) => all.extend(self.instances_in(item, file)?),
                None => all.push(self.instance(item)?),
            }
        }
        Ok(all)
    }

    fn instances_in(&self, node: Node<'_>, file: Node<'_>) -> Result<Vec<Instance>> {
        node.allow(&["file", "blas"])?;
        let names = node.required("blas")?;
        let structures = names.items().map(|name| self.bottom_levels.resolve(name));
        let (structures, bytes) = (structures.collect::<Result<Vec<_>>>()?, self.file(file)?);
        let (records, rest) = bytes.as_chunks();
        let size = bytes.len();
        file.require(rest.is_empty(), format!("instances of 64 bytes each, but has {size} bytes"))?;
        self.spend(node, records.len() * LEAF_COST)?;
        let instances = records.iter().map(bvh::Instance::from_vulkan).enumerate();
        let resolved = instances.map(|(index, instance)| {
            let number = instance.structure;
            let structure = structures.get(number as usize).ok_or_else(|| {
                names
                    .expected(format!("longer, since instance {index} refers to its item {number}"))
            })?;
            Ok(instance.with_structure(*structure))
        });
        resolved.collect()
    }

    fn instance(&self, node: Node<'_>) -> Result<Instance> {
        node.allow(&["blas", "transform", "mask", "custom_index", "sbt_offset", "flags"])?;
        self.spend(node, LEAF_COST)?;
        let index = |key| Ok(node.optional(key, |n| n.integer(0..=0xFF_FFFF))?.unwrap_or(0));
        let mut flags = node.get("flags").into_iter().flat_map(Node::items);
        let default = Instance::new(self.bottom_levels.resolve(node.required("blas")?)?);
        Ok(Instance {
            transform: node.optional("transform", transform)?.unwrap_or(default.transform),
            mask: node.optional("mask", |mask| mask.integer(0..=u8::MAX))?.unwrap_or(default.mask),
            custom_index: index("custom_index")?,
            sbt_offset: index("sbt_offset")?,
            flags: flags
                .try_fold(default.flags, |all, flag| Ok(all | flag.choice(&INSTANCE_FLAGS)?))?,
            ..default
        })
    }
}

fn transform(node: Node<'_>) -> Result<[[f32; 4]; 3]> {
    let mut bytes = Vec::new();
    node.pack(Scalar::F32, &mut bytes)?;
    node.require(bytes.len() == 3 * 4 * 4, "3 rows of 4 numbers")?;
    let entry =
        |row: usize, column: usize| f32::from_le_bytes(bytes.as_chunks().0[4 * row + column]);
    let transform = from_fn(|row| from_fn(|column| entry(row, column)));
    node.require(
        Instance::new(0).with_transform(transform).is_invertible(),
        "finite and invertible",
    )?;
    Ok(transform)
}
