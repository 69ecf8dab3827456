//! Compiles a scene as libraries, without ever holding all its shaders.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::groups::{self, Groups};
use super::shaders::Shaders;
use super::{MAX_SHADER_BYTES, RunError, explain};
use crate::scene::Scene;
use crate::scene::data::read_file;
use crate::{CompiledPipeline, Compiler, GroupId, Linker, PassTimes};

/// The shaders of so many libraries are loaded at a time. Large materials then take about 25 MB, and
/// parsing their files again for the next batch costs little.
const LIBRARIES_AT_ONCE: usize = 256;

impl Scene {
    /// Compiles each group as a library of [`Self::layout`], and links them.
    ///
    /// It gives the code that [`Link::Separate`](crate::Link::Separate) gives, but needs memory for
    /// little more than that code. [`Runtime::for_compiled`](super::Runtime::for_compiled) launches it.
    pub fn compile_apart(&self, compiler: &Compiler) -> Result<CompiledPipeline, RunError> {
        Ok(self.compile_apart_with_files(compiler, |path| read_file(path, MAX_SHADER_BYTES))?.0)
    }

    /// As [`Self::compile_apart`], with `read` in place of the file system, and with the time that each
    /// pass took. `read` may see a path several times.
    pub fn compile_apart_with_files(
        &self,
        compiler: &Compiler,
        mut read: impl FnMut(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<(CompiledPipeline, PassTimes), RunError> {
        let (_, all) = Groups::number(self);
        // Groups that have the same first shader share a library, and so a batch.
        let (mut libraries, mut batches) = (FxHashMap::default(), BTreeMap::<_, Vec<_>>::new());
        for (id, members) in all.iter().enumerate() {
            let next = libraries.len();
            let library = *libraries.entry(members.iter().flatten().next()).or_insert(next);
            batches.entry(library / LIBRARIES_AT_ONCE).or_default().push(GroupId(id));
        }

        let (mut linker, mut session) = (Linker::new(compiler.target()), compiler.session());
        linker.max_recursion_depth = self.max_recursion_depth;
        linker.max_callable_depth = self.max_callable_depth;
        for ids in batches.into_values() {
            let wanted = BTreeSet::from_iter(ids.iter().flat_map(|id| all[id.0]).flatten());
            let mut shaders = Shaders::load(self, wanted, &mut read)?;
            shaders.pipeline.layout = Some(self.layout());
            ids.iter().for_each(|id| groups::add(&mut shaders, all[id.0]));
            let added = session.add_libraries(&shaders.pipeline, &mut linker, |own| ids[own.0]);
            added.map_err(|error| explain(self, &shaders.paths, error))?;
        }
        session.link(&linker).map_err(|error| explain(self, &[], error))
    }
}
