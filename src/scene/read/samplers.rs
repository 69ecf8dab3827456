//! Samplers, whether a texture's own or by themselves.

use std::ops::RangeInclusive;

use super::node::{Node, Result};
use crate::device::{Border, Compare, Filter, Lod, Sampler, Wrap};

pub(super) const KEYS: [&str; 11] = [
    "filter",
    "min_filter",
    "level_filter",
    "wrap",
    "border",
    "compare",
    "lod_bias",
    "min_lod",
    "max_lod",
    "max_anisotropy",
    "unnormalized",
];

pub(super) fn standalone(node: Node<'_>) -> Result<Sampler> {
    node.allow(&[&KEYS[..], &["integer_border"]].concat())?;
    let has_integer_border = node.optional("integer_border", Node::boolean)?.unwrap_or(false);
    Ok(Sampler { has_integer_border, ..sampler(node, false)? })
}

pub(super) fn sampler(node: Node<'_>, is_for_integers: bool) -> Result<Sampler> {
    let filter = |key| {
        node.optional(key, |name| {
            let filter = name.named_among(Filter::ALL, Filter::name)?;
            let fits = filter == Filter::Nearest || !is_for_integers;
            name.require(fits, "`nearest`, since integers cannot be filtered").map(|()| filter)
        })
    };
    let wrap = node.optional("wrap", |names| {
        let modes = names.items().map(|name| name.named_among(Wrap::ALL, Wrap::name));
        match modes.collect::<Result<Vec<_>>>()?[..] {
            [all] => Ok([all; 3]),
            [u, v] => Ok([u, v, v]),
            [u, v, r] => Ok([u, v, r]),
            _ => Err(names.expected("one mode, or one for each axis")),
        }
    })?;
    let border = node.optional("border", |name| name.named_among(Border::ALL, Border::name))?;
    let anisotropy =
        node.optional("max_anisotropy", |it| it.integer(1..=Sampler::MAX_ANISOTROPY))?;
    let (default, last) = (Sampler::default(), Lod::LAST_LEVEL.levels());
    let level = |key, range| node.optional(key, |it| lod(it, range));
    let min_lod = level("min_lod", 0.0..=last)?.unwrap_or(default.min_lod);
    Ok(Sampler {
        filter: filter("filter")?.unwrap_or_default(),
        min_filter: filter("min_filter")?,
        level_filter: filter("level_filter")?.unwrap_or_default(),
        wrap: wrap.unwrap_or_default(),
        border: border.unwrap_or_default(),
        has_integer_border: is_for_integers,
        compare: node.optional("compare", |name| name.named_among(Compare::ALL, Compare::name))?,
        lod_bias: level("lod_bias", -16.0..=16.0)?.unwrap_or(default.lod_bias),
        min_lod,
        max_lod: level("max_lod", min_lod.levels()..=last)?.unwrap_or(default.max_lod),
        max_anisotropy: anisotropy.unwrap_or(default.max_anisotropy),
        has_unnormalized_coordinates: node
            .optional("unnormalized", Node::boolean)?
            .unwrap_or(false),
    })
}

/// A number that lies in the range once it is rounded to the hardware's steps.
fn lod(node: Node<'_>, range: RangeInclusive<f32>) -> Result<Lod> {
    let levels = node.as_number().map(|it| it.to_f64() as f32).filter(|it| it.abs() <= 16.0);
    let lod = levels.map(Lod::new).filter(|it| range.contains(&it.levels()));
    lod.ok_or_else(|| node.expected(format!("a number from {} to {}", range.start(), range.end())))
}
