//! Watching a dispatch from the inside, on a device that can show it.

use crate::{Fault, Progress, Texel};

/// One lane of a dispatch. A ray keeps it from thread to thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Invocation {
    /// The ID of the group that the walker started it in.
    pub group: [u32; 3],
    /// Its place in that group.
    pub index: u32,
}

/// Is told what a dispatch does. Instructions are named by their offsets from the instruction base.
///
/// A GPU reports only its progress.
pub trait Observer {
    /// Is called now and then in a long dispatch.
    fn progress(&mut self, progress: Progress);

    /// The invocation of which it wants every event.
    fn followed(&self) -> Option<Invocation> {
        None
    }

    /// Whether it wants [`Self::executed`] and [`Event::ThreadEnd`], which slow the dispatch down.
    fn counts_instructions(&self) -> bool {
        false
    }

    /// A thread has issued an instruction while so many of its lanes were active.
    fn executed(&mut self, _instruction: u32, _is_send: bool, _active_lanes: u32) {}

    /// Whether it wants this message's [`Event::Access`] in every invocation.
    fn watches(&mut self, _instruction: u32) -> bool {
        false
    }

    /// Something has happened in an invocation. `dword_at` reads memory as the invocation sees it.
    /// An error stops the dispatch.
    fn event(
        &mut self,
        _instruction: u32,
        _invocation: Invocation,
        _event: Event<'_>,
        _dword_at: &dyn Fn(u64) -> Option<u32>,
    ) -> Result<(), Fault> {
        Ok(())
    }
}

/// What an invocation does. Those that say "followed" come only from [`Observer::followed`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Followed or watched: it has accessed memory.
    Access {
        /// What the address is in.
        space: Space,
        /// The address of the first byte.
        address: u64,
        /// How.
        kind: AccessKind,
        /// What was loaded or stored, or what an atomic found.
        bytes: &'a [u8],
    },
    /// Followed: it has accessed an image.
    Texel {
        /// The address of the image.
        image: u64,
        /// The texel's coordinates, unless it is from the sampler.
        position: Option<[u32; 3]>,
        /// How.
        kind: AccessKind,
        /// What was loaded, sampled or stored, or what an atomic found.
        texel: Texel,
        /// Whether the channels are integers.
        is_integer: bool,
    },
    /// It hands a new ray, and its stack ID, to the ray-tracing unit.
    Trace {
        /// Its index in arrays of stacks.
        stack: u32,
    },
    /// Followed: a traversal starts or stops.
    Traversal {
        /// Which.
        step: Traversal,
        /// Whether it is that of a ray query, and not of the latest trace.
        is_query: bool,
    },
    /// It is queued for a new thread, by a spawn or at the end of a traversal.
    Spawn {
        /// Its index in arrays of stacks.
        stack: u32,
        /// Where the thread will start.
        entry: u32,
        /// The address of the local arguments in its shader record, if it has one.
        local_arguments: Option<u64>,
    },
    /// It has released its stack ID.
    Release,
    /// One of its threads has ended.
    ThreadEnd {
        /// How many instructions that thread issued while the invocation was active.
        instructions: u64,
    },
}

/// A step of the ray-tracing unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Traversal {
    /// It takes a new ray.
    Start(Ray),
    /// It has stopped at a hit that a shader must accept or ignore.
    Candidate(Hit),
    /// It is over, with its nearest hit.
    End(Option<Hit>),
}

/// What an address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Space {
    /// The device's memory.
    Global,
    /// The workgroup's shared local memory.
    Shared,
    /// The thread's scratch space.
    Scratch,
}

/// How memory is accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccessKind {
    /// It is read.
    Load,
    /// It is written.
    Store,
    /// It is read and written in one step.
    Atomic,
}

/// A ray in world space.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ray {
    /// Where it starts.
    pub origin: [f32; 3],
    /// Its direction, of any length.
    pub direction: [f32; 3],
    /// The least and the greatest distance of a hit.
    pub extent: [f32; 2],
    /// Vulkan's ray flags.
    pub flags: u32,
    /// The cull mask.
    pub mask: u8,
}

/// Where a ray meets a primitive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The distance along the ray. For a box that is only a candidate, it is that of the nearest
    /// hit so far.
    pub t: f32,
    /// The instance's position in its top level.
    pub instance: u32,
    /// The geometry's position in its bottom level.
    pub geometry: u32,
    /// The primitive's position in its geometry.
    pub primitive: u32,
    /// The weights of a triangle's second and third vertex. `None` for a box.
    pub barycentrics: Option<[f32; 2]>,
}
