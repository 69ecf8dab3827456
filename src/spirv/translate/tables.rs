//! Variables that only ever hold one constant, and so belong in read-only data.
//!
//! Most say so in the module: they have an initializer and no store, or one store of a constant or
//! a parameter. The others are filled piece by piece, from a copy or in a callee. They start as stack
//! slots, and move once translation has seen all their stores. Either way a load may find the constant
//! before it is stored, which is as good as the undefined value that it would have found.

use std::collections::BTreeMap;

use cranelift_codegen::ir::{Constant, StackSlot};
use rustc_hash::FxHashMap;

use super::Translator;
use super::pointers::{Dynamic, Pointer, Storage};
use super::types::{Layout, Leaf, TypeRef};
use super::variables::SELECTED_SCALARS;
use crate::Result;
use crate::spirv::emit::{Emitter, Scalar};
use crate::spirv::words::Id;

/// The bytes of a variable that constants have been stored to.
type Contents = Vec<Option<u8>>;

#[derive(Default)]
pub(super) struct Tables {
    /// The data that each constant has become, by its first scalar and its type.
    placed: FxHashMap<(u32, TypeRef), Constant>,
    /// The contents of each stack slot that has been stored to, or `None` once it is known to vary.
    slots: BTreeMap<StackSlot, Option<Contents>>,
}

/// Notes a store. Fails if it is not of a constant, or if it changes what an earlier one left.
fn fill(contents: &mut Contents, offset: u32, scalar: Scalar, leaf: Leaf) -> Option<()> {
    let bytes = &scalar.bits()?.to_le_bytes()[..leaf.type_in_memory().bytes() as usize];
    let (start, end) = (offset as usize, offset as usize + bytes.len());
    contents.resize(contents.len().max(end), None);
    let mut pairs = contents[start..end].iter_mut().zip(bytes);
    pairs.all(|(old, &new)| *old.get_or_insert(new) == new).then_some(())
}

fn bytes_of(contents: &Contents) -> Vec<u8> {
    contents.iter().map(|byte| byte.unwrap_or(0)).collect()
}

impl Translator<'_> {
    /// A pointer to a variable that holds this value whenever it holds anything, unless the value
    /// is no constant.
    pub(super) fn table(
        &mut self,
        value: Id,
        ty: TypeRef,
        is_indexed: bool,
    ) -> Result<Option<Pointer>> {
        let at = |storage| Ok(Some(Pointer::new(storage, ty.into())));
        let operand = self.operand(value)?;
        if let Some(&data) = self.tables.placed.get(&(operand.first, ty)) {
            return at(Storage::Table(data));
        }
        let scalars = self.scalars_of(operand);
        let count = self.types[ty].scalars;
        if scalars.len() != count as usize || scalars.iter().any(|scalar| scalar.bits().is_none()) {
            return Ok(None);
        }
        self.spend(count as usize)?;
        if !is_indexed || count <= SELECTED_SCALARS {
            return at(Storage::Constants(operand.first));
        }
        let mut contents = Contents::new();
        let leaves = self.leaves(ty.into(), Layout::Packed)?;
        for (&leaf, &scalar) in leaves.iter().zip(self.scalars_of(operand)) {
            fill(&mut contents, leaf.offset, scalar, leaf);
        }
        let data = self.emit.add_data(bytes_of(&contents));
        self.tables.placed.insert((operand.first, ty), data);
        at(Storage::Table(data))
    }
}

impl Tables {
    /// Watches a store of one scalar to a variable in a stack slot.
    pub(super) fn note_store(&mut self, pointer: Pointer, leaf: Leaf, scalar: Scalar) {
        let Storage::StackSlot(slot) = pointer.storage else { return };
        let known = self.slots.entry(slot).or_insert_with(|| Some(Contents::new()));
        let offset = pointer.offset.saturating_add(leaf.offset);
        let contents = known.as_mut().filter(|_| matches!(pointer.dynamic, Dynamic::None));
        if contents.and_then(|contents| fill(contents, offset, scalar, leaf)).is_none() {
            *known = None;
        }
    }

    /// Moves the slots that have turned out to be tables.
    pub(super) fn finish(&self, emit: &Emitter) {
        let slots = self.slots.iter();
        let tables =
            slots.filter_map(|(&slot, contents)| Some((slot, bytes_of(contents.as_ref()?))));
        emit.move_to_data(tables);
    }
}
