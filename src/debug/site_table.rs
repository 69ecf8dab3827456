//! Numbers the lines of all the shaders of a unit, before their code is mixed in kernels.

use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{Function, RelSourceLoc, SourceLoc};
use rustc_hash::FxHashMap;

use super::source_map::Site;
use super::{DebugInfo, ShaderSummary, SourceFile, SourceMap, Tag};
use crate::{Error, Shader, ShaderId};

/// A slow path that lowering had to take: where, and a sentence that says which and why.
pub(crate) type Finding = (SourceLoc, &'static str);

/// A [`SourceMap`] in the making. A shader without lines takes one site, whatever its size.
#[derive(Default)]
pub(crate) struct SiteTable {
    pub map: SourceMap,
    /// For each site, the source location that the front end gave it.
    originals: Vec<SourceLoc>,
    file_numbers: FxHashMap<SourceFile, u32>,
    /// The site that each shader has for code without a line.
    unlined: FxHashMap<ShaderId, usize>,
}

impl SiteTable {
    /// Replaces the source locations in `function`, which has been made from `input`, by tags.
    pub(crate) fn add(&mut self, id: ShaderId, input: &Shader, function: &mut Function) {
        let info = &input.debug_info;
        let shader = self.map.shaders.len() as u32;
        self.map.shaders.push(ShaderSummary::new(id, input));
        self.unlined.insert(id, self.map.sites.len());
        let unlined = self.push(Site { shader, line: None }, SourceLoc::default());

        let base = function.params.ensure_base_srcloc(SourceLoc::new(0));
        let FunctionStencil { layout, srclocs, .. } = &mut function.stencil;
        let (mut latest, mut files) = ((None, unlined), FxHashMap::default());
        for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
            let location = srclocs[inst].expand(base);
            let position = info.position(location);
            if let Some((file, number)) = position.filter(|_| position != latest.0) {
                let file = *files.entry(file).or_insert_with(|| self.file_number(info, file));
                latest =
                    (position, self.push(Site { shader, line: Some((file, number)) }, location));
            }
            let tag = if position.is_some() { latest.1 } else { unlined };
            srclocs[inst] = RelSourceLoc::from_base_offset(base, tag.location());
        }
    }

    fn push(&mut self, site: Site, original: SourceLoc) -> Tag {
        self.map.sites.push(site);
        self.originals.push(original);
        Tag::of_site(self.originals.len() - 1)
    }

    fn file_number(&mut self, info: &DebugInfo, file: u32) -> u32 {
        *self.file_numbers.entry(info.file(file)).or_insert_with_key(|file| {
            self.map.files.push(file.clone());
            self.map.files.len() as u32 - 1
        })
    }

    /// The tag for a shader's code that has no line.
    pub(crate) fn unlined(&self, id: ShaderId) -> Tag {
        Tag::of_site(self.unlined[&id])
    }

    /// A shader's index in the map.
    pub(crate) fn index_of(&self, id: ShaderId) -> u32 {
        self.map.sites[self.unlined[&id]].shader
    }

    pub(crate) fn summary_mut(&mut self, id: ShaderId) -> &mut ShaderSummary {
        let index = self.index_of(id);
        &mut self.map.shaders[index as usize]
    }

    /// Notes a slow path of a shader that has been added. Its location is a tag, or the front end's.
    pub(crate) fn note(&mut self, id: ShaderId, input: &Shader, (location, text): Finding) {
        let tag = Tag::at(location).unwrap_or_else(|| {
            let position = input.debug_info.position(location);
            let line = position.map(|(file, at)| (self.file_number(&input.debug_info, file), at));
            self.push(Site { shader: self.index_of(id), line }, location)
        });
        self.map.slow_paths.push((tag, text.into()));
    }

    /// Gives a function the front end's source locations back.
    pub(crate) fn restore(&self, function: &mut Function) {
        let base = function.params.base_srcloc();
        for location in function.srclocs.values_mut() {
            if let Some(site) = Tag::at(location.expand(base)).and_then(Tag::site) {
                let original = self.originals.get(site).copied().unwrap_or_default();
                *location = RelSourceLoc::from_base_offset(base, original);
            }
        }
    }

    /// Gives an error that has a tag its shader and the front end's source location.
    pub(crate) fn restore_error(&self, error: Error) -> Error {
        let site = error.location().and_then(Tag::at).and_then(Tag::site);
        match site.and_then(|it| Some((self.map.sites.get(it)?, self.originals[it]))) {
            Some((site, location)) => {
                error.moved_to(self.map.shaders[site.shader as usize].id, location)
            }
            None => error,
        }
    }
}
