//! Gives each library a place in a pipeline, which it keeps while others come and go.

use std::collections::BTreeMap;
use std::ops::Range;

use range_alloc::RangeAllocator;

use super::{Library, compatibility, join};
use crate::abi::layout::{globals, record};
use crate::lower::MAX_CONSTANT_BYTES;
use crate::{CompiledPipeline, Error, ErrorKind, GroupId, Pipeline, Result, Target};

/// A library of a [`Linker`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LibraryId(usize);

impl LibraryId {
    /// Libraries are numbered from 0 in the order that they were added.
    pub fn index(self) -> usize {
        self.0
    }
}

/// Joins [`Library`]s into pipelines.
///
/// A library keeps its place in the code image, its [`GroupId`]s and its identifiers until it is
/// itself replaced or removed. So a runtime that keeps the linker, and the image's `code_offset`,
/// uploads only the code and the shader records of what it has changed.
///
/// ```
/// use xelift::{Compiler, Linker, Module, Pipeline, Target};
///
/// let compiler = Compiler::new(Target::Xe2);
/// let library = |stage| {
///     let text = format!("function %main() {{\n ; stage: {stage}\n block0:\n return\n }}");
///     compiler.compile_library(&Pipeline::from_modules([Module::parse(&text)?]))
/// };
/// let mut linker = Linker::new(Target::Xe2);
/// let material = linker.add(library("closest_hit")?)?;
/// let main = linker.add(library("raygen")?)?;
/// let (before, raygen) = (linker.link()?, linker.groups(main)[0]);
///
/// linker.replace(material, library("any_hit")?)?;
/// assert_eq!(linker.link()?.identifier(raygen, 0), before.identifier(raygen, 0));
/// # Ok::<(), xelift::Error>(())
/// ```
#[derive(Debug)]
pub struct Linker {
    /// As [`Pipeline::max_recursion_depth`]. Those of the libraries' pipelines do not matter.
    pub max_recursion_depth: u32,
    /// As [`Pipeline::max_callable_depth`].
    pub max_callable_depth: u32,
    pub(super) target: Target,
    pub(super) members: BTreeMap<LibraryId, Member>,
    /// How many IDs of libraries and of groups have been given out.
    library_count: usize,
    pub(super) group_count: usize,
    code: Space,
    constants: Space,
}

/// A library and its place.
#[derive(Debug)]
pub(super) struct Member {
    pub library: Library,
    /// In the code image.
    pub code: Range<u32>,
    /// In the read-only data.
    pub constants: Range<u32>,
    pub groups: Vec<GroupId>,
}

impl Linker {
    /// A linker without libraries.
    pub fn new(target: Target) -> Self {
        Self {
            max_recursion_depth: Pipeline::MAX_DEPTH,
            max_callable_depth: Pipeline::MAX_DEPTH,
            target,
            members: BTreeMap::new(),
            library_count: 0,
            group_count: 0,
            code: Space::new("code", u32::MAX, record::KERNEL_ALIGNMENT),
            constants: Space::new(
                "constants",
                MAX_CONSTANT_BYTES as u32,
                globals::CONSTANT_ALIGNMENT,
            ),
        }
    }

    /// Adds a library, whose groups take the next IDs.
    ///
    /// It is refused unless it has the linker's target, and the layout and flags of the others. After
    /// an error the linker is as it was.
    pub fn add(&mut self, library: Library) -> Result<LibraryId> {
        let groups = self.new_groups(library.groups().len()).collect();
        self.add_as(library, groups)
    }

    /// Adds a library whose groups are to have these IDs.
    pub(crate) fn add_as(&mut self, library: Library, groups: Vec<GroupId>) -> Result<LibraryId> {
        let id = LibraryId(self.library_count);
        self.place(id, library, groups)?;
        self.library_count += 1;
        Ok(id)
    }

    /// Puts a library in the place of another, and returns that one. It is refused as by [`Self::add`].
    ///
    /// Its groups take over the IDs of the old ones, in order, but have new identifiers. Its code does
    /// not overlap the old code, which a launch may still be running. Later changes reuse that room.
    ///
    /// # Panics
    /// If the linker has no such library.
    pub fn replace(&mut self, id: LibraryId, library: Library) -> Result<Library> {
        let (old, count) = (self.groups(id).iter().copied(), library.groups().len());
        let groups = old.chain(self.new_groups(count)).take(count).collect();
        let old = self.place(id, library, groups)?;
        Ok(self.release(old.expect("`groups` has found it")))
    }

    /// Takes a library out, if it is there. Its groups get null identifiers.
    pub fn remove(&mut self, id: LibraryId) -> Option<Library> {
        self.members.remove(&id).map(|member| self.release(member))
    }

    /// The IDs that a library's groups have in linked pipelines, in the library's order.
    ///
    /// # Panics
    /// If the linker has no such library.
    pub fn groups(&self, id: LibraryId) -> &[GroupId] {
        &self.members[&id].groups
    }

    /// Where [`Library::code`] lies in the images of linked pipelines.
    ///
    /// # Panics
    /// If the linker has no such library.
    pub fn code_range(&self, id: LibraryId) -> Range<usize> {
        let Member { library, code, .. } = &self.members[&id];
        code.start as usize..code.start as usize + library.code().len()
    }

    /// A pipeline of the libraries as they are now. No code is compiled or copied.
    pub fn link(&self) -> Result<CompiledPipeline> {
        join::join(self)
    }

    fn new_groups(&self, count: usize) -> impl Iterator<Item = GroupId> + use<> {
        (self.group_count..self.group_count + count).map(GroupId)
    }

    /// Returns the member that had this ID.
    fn place(
        &mut self,
        id: LibraryId,
        library: Library,
        groups: Vec<GroupId>,
    ) -> Result<Option<Member>> {
        if library.target() != self.target {
            let message = format!(
                "the library is compiled for {}, but the linker is for {}",
                library.target(),
                self.target
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        if let Some((other, member)) = self.members.iter().find(|(other, _)| **other != id) {
            compatibility::check(&library, *other, &member.library)?;
        }
        let code = self.code.allocate(library.code().len())?;
        let constants = self.constants.allocate(library.unlinked().interface.constant_data.len());
        let constants = constants.inspect_err(|_| self.code.free(code.clone()))?;
        self.group_count = groups.iter().fold(self.group_count, |count, it| count.max(it.0 + 1));
        Ok(self.members.insert(id, Member { library, code, constants, groups }))
    }

    fn release(&mut self, member: Member) -> Library {
        self.code.free(member.code);
        self.constants.free(member.constants);
        member.library
    }
}

/// The offsets that libraries can take in the code image or in the read-only data.
#[derive(Debug)]
struct Space {
    contents: &'static str,
    alignment: u32,
    ranges: RangeAllocator<u64>,
}

impl Space {
    fn new(contents: &'static str, bytes: u32, alignment: u32) -> Self {
        Self { contents, alignment, ranges: RangeAllocator::new(0..bytes.into()) }
    }

    fn allocate(&mut self, bytes: usize) -> Result<Range<u32>> {
        if bytes == 0 {
            return Ok(0..0);
        }
        let range =
            self.ranges.allocate_range((bytes as u64).next_multiple_of(self.alignment.into()));
        range.map(|range| range.start as u32..range.end as u32).map_err(|_| {
            let (limit, contents) = (self.ranges.initial_range().end, self.contents);
            Error::new(
                ErrorKind::Limit,
                format!("the libraries have more than {limit} bytes of {contents}"),
            )
        })
    }

    fn free(&mut self, range: Range<u32>) {
        if !range.is_empty() {
            self.ranges.free_range(range.start.into()..range.end.into());
        }
    }
}
