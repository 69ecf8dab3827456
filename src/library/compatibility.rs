//! Tells whether two libraries look for descriptors and runtime values in the same places, and
//! trace with the same flags.

use std::collections::BTreeSet;

use super::{Library, LibraryId};
use crate::{DescriptorCount, Error, ErrorKind, PipelineLayout, Result, SetBinding, SetLayout};

/// Refuses `library` unless it has the layout and the flags of `other`, whose ID is `id`.
pub(super) fn check(library: &Library, id: LibraryId, other: &Library) -> Result<()> {
    if library.linkage().flags != other.linkage().flags {
        let message =
            format!("the new library has other pipeline flags than library {}", id.index());
        return Err(Error::new(ErrorKind::Invalid, message)
            .with_help("compile every library with the same `Pipeline::flags`"));
    }
    if library.unlinked().interface.layout == other.unlinked().interface.layout {
        return Ok(());
    }
    let (subject, [ours, theirs]) = match [library.layout(), other.layout()] {
        [Some(ours), Some(theirs)] => first_difference([ours, theirs]),
        [None, None] => {
            ("the layout".to_owned(), ["packed in one way", "in another"].map(Into::into))
        }
        both => ("the layout".to_owned(), both.map(|it| it.map_or("packed", |_| "fixed").into())),
    };
    let message = format!(
        "the layouts are incompatible: {subject} is {ours} in the new library, but {theirs} in library {}",
        id.index()
    );
    Err(Error::new(ErrorKind::Invalid, message)
        .with_help("compile every library with the same `Pipeline::layout`"))
}

/// What differs, and what it is in each layout.
fn first_difference(layouts: [&PipelineLayout; 2]) -> (String, [String; 2]) {
    for &set in BTreeSet::from_iter(layouts.iter().flat_map(|layout| layout.sets.keys())) {
        let sets = layouts.map(|layout| layout.sets.get(&set));
        if sets[0].map(|it| it.is_pushed) != sets[1].map(|it| it.is_pushed) {
            return (format!("set {set}"), sets.map(describe_set));
        }
        for number in BTreeSet::from_iter(sets.iter().flatten().flat_map(|it| it.bindings.keys())) {
            let bindings = sets.map(|it| it?.bindings.get(number));
            if bindings[0] != bindings[1] {
                return (format!("set {set}, binding {number}"), bindings.map(describe_binding));
            }
        }
    }
    let sizes = layouts.map(|layout| format!("{} bytes", layout.runtime_value_bytes));
    ("the size of the push constants".to_owned(), sizes)
}

fn describe_set(set: Option<&SetLayout>) -> String {
    set.map_or("missing", |set| if set.is_pushed { "pushed" } else { "in memory" }).to_owned()
}

fn describe_binding(binding: Option<&SetBinding>) -> String {
    match binding.map(|it| (it.kind, it.count)) {
        None => "missing".to_owned(),
        Some((kind, DescriptorCount::Fixed(1))) => format!("`{kind}`"),
        Some((kind, DescriptorCount::Fixed(count))) => format!("{count} of `{kind}`"),
        Some((kind, DescriptorCount::Variable)) => format!("a heap of `{kind}`"),
    }
}
