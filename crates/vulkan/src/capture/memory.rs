//! Names the buffers or the images of a scene, and finds those that lie within others.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use super::folder::{Folder, quoted};
use crate::engine::Runtime;
use crate::error::Result;

/// Bytes on the device, and the shape `T` in which a descriptor sees them.
pub struct View<T> {
    pub name: String,
    pub bytes: Range<u64>,
    pub shape: T,
    /// The name of the view that it lies within, and its offset there.
    pub part_of: Option<(String, u64)>,
}

pub struct Views<T> {
    all: Vec<View<T>>,
    indices: HashMap<(Range<u64>, T), usize>,
}

impl<T: Copy + Eq + Hash> Views<T> {
    pub fn new() -> Self {
        Self { all: Vec::new(), indices: HashMap::new() }
    }

    /// The view's name as a value. A new one is numbered, after `kind`.
    pub fn name(&mut self, kind: &str, bytes: Range<u64>, shape: T) -> String {
        let index = *self.indices.entry((bytes.clone(), shape)).or_insert_with(|| {
            let name = format!("{kind}{}", self.all.len());
            self.all.push(View { name, bytes, shape, part_of: None });
            self.all.len() - 1
        });
        quoted(&self.all[index].name)
    }

    /// The views in the order of their names, each knowing what it is part of.
    pub fn nested(mut self) -> Vec<View<T>> {
        let mut sorted = Vec::from_iter(&mut self.all);
        sorted.sort_by_key(|it| (it.bytes.start, Reverse(it.bytes.end)));
        let mut whole: Option<&View<T>> = None;
        for view in sorted {
            match whole.filter(|it| view.bytes.end <= it.bytes.end) {
                Some(it) => {
                    view.part_of = Some((it.name.clone(), view.bytes.start - it.bytes.start))
                }
                None => whole = Some(view),
            }
        }
        self.all
    }
}

impl<T> View<T> {
    /// Writes where it lies, or if it is a whole what it holds.
    pub fn write_contents(&self, folder: &mut Folder, contents: &[u8]) -> Result<()> {
        let Some((whole, offset)) = &self.part_of else { return folder.data(&self.name, contents) };
        folder.key("part_of", quoted(whole));
        folder.key_unless("offset", *offset, 0);
        Ok(())
    }
}

/// The bytes on the device, with zeros in place of the structures that lie among them.
pub fn read(gpu: &Runtime, range: &Range<u64>, structures: &[Range<u64>]) -> Result<Vec<u8>> {
    let mut bytes = gpu.device().read(range.start, (range.end - range.start) as usize)?;
    for room in structures {
        bytes[(room.start - range.start) as usize..(room.end - range.start) as usize].fill(0);
    }
    Ok(bytes)
}
