//! Geometries and instances.

use std::array::from_fn;
use std::mem::discriminant;

use glam::{DAffine3, Vec3};

use super::node::{Node, Result};
use super::{MAX_MEMORY_BYTES, Reader};
use crate::scene::Buffer;
use crate::scene::data::Scalar;
use crate::scene::geometry::{Geometry, Instance, Primitives};

/// About what a primitive or an instance costs while its structure is built.
const LEAF_COST: usize = 256;
const INSTANCE_FLAGS: [(&str, u8); 4] =
    [("cull_disable", 1), ("flip_facing", 2), ("force_opaque", 4), ("force_no_opaque", 8)];

fn point(bits: &[u32]) -> Vec3 {
    Vec3::from(from_fn(|axis| f32::from_bits(bits[axis])))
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
            let rows = self.rows::<6>(aabbs, Scalar::F32, stride, buffers)?;
            Primitives::Boxes(rows.iter().map(|row| [point(row), point(&row[3..])]).collect())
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
            let rows = self.rows::<3>(listed, Scalar::F32, stride, buffers)?;
            let vertices: Vec<_> = rows.iter().map(|row| point(row)).collect();
            Primitives::Triangles(match node.get("indices") {
                Some(indices) => {
                    let rows = self.rows::<3>(indices, Scalar::U32, None, buffers)?;
                    let count = vertices.len();
                    indices.require(
                        rows.as_flattened().iter().all(|&index| (index as usize) < count),
                        format!("below {count}, the number of vertices"),
                    )?;
                    rows.iter().map(|row| row.map(|index| vertices[index as usize])).collect()
                }
                None => {
                    let (triangles, rest) = vertices.as_chunks();
                    listed
                        .require(rest.is_empty(), "three for each triangle, or have `indices`")?;
                    triangles.to_vec()
                }
            })
        };
        // No primitive is ever in two leaves, so this always holds.
        node.optional("no_duplicate_any_hit", Node::boolean)?;
        Ok(Geometry { primitives, opaque: node.optional("opaque", Node::boolean)?.unwrap_or(true) })
    }

    /// Rows of dwords, written in place or found in the buffer that `node` names.
    fn rows<const N: usize>(
        &self,
        node: Node<'_>,
        scalar: Scalar,
        stride: Option<Node<'_>>,
        buffers: &[Buffer],
    ) -> Result<Vec<[u32; N]>> {
        let mut written = Vec::new();
        let (bytes, size) = if node.as_str().is_some() {
            let buffer = &buffers[self.buffers.resolve(node)?];
            (&buffer.data.bytes, buffer.size)
        } else if let Some(stride) = stride {
            return Err(stride.error("only a buffer has a `stride`"));
        } else {
            node.pack(scalar, &mut written)?;
            (&written, written.len())
        };
        let step = stride.map_or(Ok(4 * N), |stride| stride.integer(4 * N..=MAX_MEMORY_BYTES))?;
        node.require(
            size > 0 && size.is_multiple_of(step),
            format!("one or more rows of {N} numbers, {step} bytes apart, but has {size} bytes"),
        )?;
        self.spend(node, (size / step).saturating_mul(LEAF_COST))?;
        let dword = |at: usize| u32::from_le_bytes(from_fn(|i| *bytes.get(at + i).unwrap_or(&0)));
        Ok((0..size).step_by(step).map(|row| from_fn(|column| dword(row + 4 * column))).collect())
    }

    pub(super) fn instance(&self, node: Node<'_>) -> Result<Instance> {
        node.allow(&["blas", "transform", "mask", "custom_index", "sbt_offset", "flags"])?;
        self.spend(node, LEAF_COST)?;
        let index = |key| Ok(node.optional(key, |n| n.integer(0..=0xFF_FFFF))?.unwrap_or(0));
        let mut flags = node.get("flags").into_iter().flat_map(Node::items);
        Ok(Instance {
            bottom_level: self.bottom_levels.resolve(node.required("blas")?)?,
            object_to_world: node.optional("transform", transform)?.unwrap_or_default(),
            mask: node.optional("mask", |mask| mask.integer(0..=u8::MAX))?.unwrap_or(u8::MAX),
            custom_index: index("custom_index")?,
            sbt_offset: index("sbt_offset")?,
            flags: flags.try_fold(0, |all, flag| Ok(all | flag.choice(&INSTANCE_FLAGS)?))?,
        })
    }
}

fn transform(node: Node<'_>) -> Result<DAffine3> {
    let mut bytes = Vec::new();
    node.pack(Scalar::F32, &mut bytes)?;
    node.require(bytes.len() == 3 * 4 * 4, "3 rows of 4 numbers")?;
    let entry = |row: usize, column: usize| Scalar::F32.decode(&bytes[16 * row + 4 * column..]);
    let columns = from_fn(|column| from_fn(|row| entry(row, column).to_f64()));
    let transform = DAffine3::from_cols_array_2d(&columns);
    let is_invertible = transform.is_finite() && transform.matrix3.determinant() != 0.0;
    node.require(is_invertible, "finite and invertible")?;
    Ok(transform)
}
