//! Where a kernel finds its inputs and its stacks. Offsets and sizes are in bytes.

/// The dispatch globals. Kernels only read them.
pub(crate) mod globals {
    pub(crate) const ALIGNMENT: u32 = 256;

    /// u64: asynchronous stacks lie above it, synchronous ones below. Hardware reads it too.
    pub(crate) const MEM_BASE: u32 = 0;
    /// u64: the software stack of slot 0.
    pub(crate) const SW_STACK_BASE: u32 = 32;
    /// u64: the hot zone of slot 0.
    pub(crate) const HOT_ZONE_BASE: u32 = 40;
    /// u32: from one software stack to the next.
    pub(crate) const SW_STACK_STRIDE: u32 = 48;
    /// 3 × u32
    pub(crate) const LAUNCH_SIZE: u32 = 52;
    /// Dword 0 of the runtime values.
    pub(crate) const RUNTIME_VALUES: u32 = 128;
}

/// The qwords of r2.
pub(crate) mod inline_data {
    /// Walker threads: the address of the raygen record.
    pub(crate) const WALKER_RECORD: u32 = 0;
    /// Walker threads: the address of the globals.
    pub(crate) const WALKER_GLOBALS: u32 = 1;
    /// Walker threads: the launch's width, then its height, as two u32.
    pub(crate) const WALKER_LAUNCH_SIZE: u32 = 2;
    /// Walker threads: log2 of the width, then of the height, of the tile of launch IDs that one
    /// thread covers, as two u32. A group is one thread, and its ID counts tiles.
    pub(crate) const WALKER_TILE_SHIFTS: u32 = 3;

    /// Spawned threads: the address of the globals.
    pub(crate) const SPAWNED_GLOBALS: u32 = 0;
    /// Spawned threads: the address of the local arguments.
    pub(crate) const SPAWNED_LOCAL_ARGUMENTS: u32 = 1;
}

/// Shader records.
pub(crate) mod record {
    /// Of every record in a shader table.
    pub(crate) const ALIGNMENT: u32 = 16;
    /// The local arguments follow the identifier.
    pub(crate) const IDENTIFIER_BYTES: u32 = 32;
}

/// The memory that belongs to stack IDs. All of it lies within one aligned 4 GiB, so arithmetic on
/// its addresses never carries out of the low dword.
///
/// The slot of a stack ID is `DSS × STACKS_PER_DSS + ID`.
pub(crate) mod stacks {
    pub(crate) const STACKS_PER_DSS: u32 = 2048;
    /// The size, stride and alignment of both kinds of hardware stack.
    pub(crate) const HARDWARE_STACK_BYTES: u32 = 256;
    /// The size, stride and alignment of a hot zone.
    pub(crate) const HOT_ZONE_BYTES: u32 = 16;
    /// Of every software stack.
    pub(crate) const SW_STACK_ALIGNMENT: u32 = 64;
}

/// Stack slots, which live in scratch memory.
pub(crate) mod private {
    /// The high dword of their addresses. It makes them non-canonical, so no other has it.
    pub(crate) const ADDRESS_TAG: u32 = 0x2000_0000;
}
