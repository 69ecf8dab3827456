//! Compilation units: the groups that go through the passes together.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Link;
use crate::abi::GlobalsLayout;
use crate::{Group, GroupId, Pipeline};

/// Some groups of a pipeline, and the calling convention that they are compiled for.
pub(crate) struct Unit<'a> {
    pub pipeline: &'a Pipeline,
    /// In ascending order.
    pub groups: Vec<GroupId>,
    pub link: Link,
    /// The layout of the globals, if the unit shares it with the rest of its pipeline.
    pub layout: Option<Arc<GlobalsLayout>>,
}

impl<'a> Unit<'a> {
    /// All the groups of a pipeline.
    pub(crate) fn all(pipeline: &'a Pipeline, link: Link) -> Self {
        Self { pipeline, groups: pipeline.groups().map(|(id, _)| id).collect(), link, layout: None }
    }

    /// A library for each group. Groups that have the same first shader share one, so that a
    /// material is compiled once, however many any-hit shaders it is paired with.
    pub(crate) fn apart(pipeline: &'a Pipeline) -> Vec<Self> {
        let (mut units, mut by_shader) = (Vec::new(), FxHashMap::default());
        for (id, group) in pipeline.groups() {
            let first = group.members().next().map(|(shader, _)| shader);
            let index = *by_shader.entry(first).or_insert(units.len());
            if index == units.len() {
                units.push(Self {
                    pipeline,
                    groups: Vec::new(),
                    link: Link::Separate,
                    layout: None,
                });
            }
            units[index].groups.push(id);
        }
        units
    }

    pub(crate) fn groups(&self) -> impl ExactSizeIterator<Item = (GroupId, Group)> + Clone {
        self.groups.iter().map(|&id| (id, self.pipeline.group(id)))
    }
}
