//! The memory regions that an access can lie in, and how it declares one.

use cranelift_codegen::ir::{AliasRegionData, DataFlowGraph, Inst, MemFlagsData};

/// A kind of memory. It decides an access's fences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum MemoryRegion {
    /// The dispatch globals, runtime values included.
    Globals,
    /// The local arguments of the shader record.
    LocalArguments,
    /// The hardware stack of asynchronous traces.
    AsyncStack,
    /// The hardware stack of synchronous traces.
    SyncStack,
    /// The 16 bytes that belong to each stack ID.
    HotZone,
    /// The software stack, which holds frames and payloads.
    SwStack,
    /// Stack slots, which no other thread sees.
    Private,
    /// Buffers, acceleration structures and shader tables.
    Application,
    /// The memory that the invocations of a workgroup share.
    Shared,
    /// Any of the others.
    Unknown,
}

impl MemoryRegion {
    /// The regions that an access can declare.
    pub const DECLARABLE: [Self; 9] = [
        Self::Globals,
        Self::LocalArguments,
        Self::AsyncStack,
        Self::SyncStack,
        Self::HotZone,
        Self::SwStack,
        Self::Private,
        Self::Application,
        Self::Shared,
    ];

    /// The description of the Cranelift alias region that declares this one.
    pub fn name(self) -> &'static str {
        match self {
            Self::Globals => "globals",
            Self::LocalArguments => "local_arguments",
            Self::AsyncStack => "async_stack",
            Self::SyncStack => "sync_stack",
            Self::HotZone => "hot_zone",
            Self::SwStack => "sw_stack",
            Self::Private => "private",
            Self::Application => "application",
            Self::Shared => "shared",
            Self::Unknown => "unknown",
        }
    }

    /// Whether it is an address space of its own, in which only an address's low dword counts.
    pub(crate) fn is_separate(self) -> bool {
        matches!(self, Self::Private | Self::Shared)
    }

    /// `flags`, for an access that declares this region.
    pub fn declare(self, dfg: &mut DataFlowGraph, flags: MemFlagsData) -> MemFlagsData {
        let regions = &mut dfg.alias_regions;
        let existing = regions.iter().find(|(_, data)| data.description == self.name());
        let region = existing.map(|(region, _)| region).unwrap_or_else(|| {
            // Cranelift wants a different ID for each region of a function.
            let mut user_id = self.user_id();
            while regions.contains(user_id) {
                user_id += Self::Unknown as u32 + 1;
            }
            regions.push(AliasRegionData { user_id, description: self.name().into() })
        });
        flags.with_alias_region(Some(region))
    }

    /// Makes an access declare this region in place of any other, unless its alias region is that
    /// of another code generator.
    pub(crate) fn redeclare(self, dfg: &mut DataFlowGraph, access: Inst) {
        if let Some(flags) = dfg.insts[access].memflags_data(dfg)
            && flags.alias_region().is_some() == Self::declared_by(dfg, flags).is_some()
            && let declared = self.declare(dfg, flags)
            && let Ok(declared) = dfg.mem_flags.insert(declared)
            && let Some(flags) = dfg.insts[access].memflags_mut()
        {
            *flags = declared;
        }
    }

    /// The region that an access with these flags declares.
    pub fn declared_by(dfg: &DataFlowGraph, flags: MemFlagsData) -> Option<Self> {
        let data = &dfg.alias_regions[flags.alias_region()?];
        // A region that `declare` made has its number for an ID, so that one is tried first.
        let likeliest = Self::DECLARABLE.get(data.user_id as usize).into_iter();
        likeliest.chain(&Self::DECLARABLE).copied().find(|it| it.name() == data.description)
    }

    fn user_id(self) -> u32 {
        self as u32
    }
}
