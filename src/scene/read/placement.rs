//! Buffers at chosen addresses, and buffers and images that are parts of others.

use super::node::{Node, Result};
use super::{MAX_BUFFER_BYTES, Reader};
use crate::scene::{Buffer, Image, Placement};

/// The end of the lower half of the GPU's addresses.
const ADDRESS_LIMIT: u64 = 1 << 47;

/// What only a buffer or an image with bytes of its own can have.
const KEYS_OF_A_WHOLE: [&str; 5] = ["data", "png", "address", "structures", "non_resident"];

/// `find` gives the index of what `part_of` names.
pub(super) fn read(node: Node<'_>, find: impl Fn(Node<'_>) -> Result<usize>) -> Result<Placement> {
    let Some(whole) = node.get("part_of") else {
        node.optional("offset", |it| it.require(false, "left out, or go with `part_of`"))?;
        let address = node.optional("address", |it| it.integer(1..=ADDRESS_LIMIT - 1))?;
        return Ok(address.map_or(Placement::Anywhere, Placement::At));
    };
    if let Some(key) = KEYS_OF_A_WHOLE.into_iter().find_map(|key| node.get(key)) {
        return Err(key.expected("left out, since this is `part_of` another"));
    }
    let offset = node.optional("offset", |it| it.integer(0..=MAX_BUFFER_BYTES as u64))?;
    Ok(Placement::Part { whole: find(whole)?, offset: offset.unwrap_or(0) })
}

impl Reader<'_> {
    pub(super) fn check_placements(&self, buffers: &[Buffer], images: &[Image]) -> Result<()> {
        check(&self.buffers.entries, &Vec::from_iter(buffers))?;
        let nodes = [&self.images.entries[..], &self.textures.entries].concat();
        check(&nodes, &Vec::from_iter(images.iter().map(|it| &it.texels)))
    }
}

fn check(nodes: &[Node<'_>], all: &[&Buffer]) -> Result<()> {
    let mut placed = Vec::new();
    for (&node, &Buffer { size, placement, .. }) in nodes.iter().zip(all) {
        match *placement {
            Placement::Anywhere => {}
            Placement::At(start) => placed.push((start, start + *size as u64, node)),
            Placement::Part { whole, offset } => {
                let (name, whole) = (node.required("part_of")?, all[whole]);
                let is_part = matches!(whole.placement, Placement::Part { .. });
                name.require(!is_part, "a whole, not another part")?;
                let (end, has) = (offset.saturating_add(*size as u64), whole.size);
                name.require(end <= has as u64, format!("{end} bytes or more, but has {has}"))?;
            }
        }
    }
    placed.sort_by_key(|it| it.0);
    for (&(_, end, lower), &(start, _, upper)) in placed.iter().zip(placed.iter().skip(1)) {
        let what = format!("clear of `{}`, which ends at {end:#x}", lower.key);
        upper.required("address")?.require(start >= end, what)?;
    }
    Ok(())
}
