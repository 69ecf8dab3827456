//! Where a kernel finds its inputs and its stacks. Offsets and sizes are in bytes.

/// The dispatch globals. Kernels only read them.
pub(crate) mod globals {
    use crate::Target;
    use crate::isa::RayFormat;

    pub(crate) const ALIGNMENT: u32 = 256;
    /// The alignment of each constant in the read-only data. It suits a vector of four dwords.
    pub(crate) const CONSTANT_ALIGNMENT: u32 = 16;

    /// u64: asynchronous stacks lie above it, synchronous ones below. Hardware reads it too.
    pub(crate) const MEM_BASE: u32 = 0;
    /// KSP: what the hardware spawns in place of a null shader.
    pub(crate) const CALL_STACK_HANDLER: u32 = 8;
    /// u32, for the hardware: from one asynchronous stack to the next, in units of 64 bytes.
    pub(crate) const ASYNC_STACK_STRIDE: u32 = 16;
    /// u32, for the hardware.
    pub(crate) const STACKS_PER_DSS: u32 = 20;
    /// u32, for the hardware. With indexed rays it also has the strides of the two tables.
    pub(crate) const BVH_LEVELS: u32 = 24;
    pub(crate) const HIT_STRIDE_SHIFT: u32 = 3;
    pub(crate) const MISS_STRIDE_SHIFT: u32 = 16;
    /// u32, for the hardware: 1 if a hit as far away as the best so far replaces it.
    pub(crate) const DEPTH_TEST_LESS_EQUAL: u32 = 28;
    /// For a compute kernel of 32 lanes: the fields above again, with the sync stacks of the upper
    /// 16 lanes. They take the place of the tables, which such a kernel has no use for.
    pub(crate) const FOR_UPPER_LANES: u32 = 64;
    /// With indexed rays, two u64 for the hardware: the addresses of the hit and miss tables.
    pub(crate) const INDEXED_TABLES: u32 = 32;
    /// u32, where slices differ in size: from the first stack ID of one slice to that of the next.
    pub(crate) const STACKS_PER_SLICE: u32 = 48;
    /// 3 × u32. For a compute shader it counts workgroups.
    pub(crate) const LAUNCH_SIZE: u32 = 52;
    /// u64: the hit table's address, and its stride in the top 16 bits, as a ray holds them. This
    /// and the next three exist only with addressed rays.
    pub(crate) const HIT_TABLE: u32 = 64;
    /// u64: the low 48 bits of the miss table's address.
    pub(crate) const MISS_TABLE: u32 = 72;
    /// u32
    pub(crate) const HIT_STRIDE: u32 = 80;
    /// u32
    pub(crate) const MISS_STRIDE: u32 = 84;
    /// u64
    pub(crate) const CALLABLE_TABLE: u32 = 88;
    /// u32
    pub(crate) const CALLABLE_STRIDE: u32 = 96;
    /// u32: from the globals to the shaders' read-only data.
    pub(crate) const CONSTANT_DATA: u32 = 100;
    /// u64: the local arguments of the raygen record, for its continuations.
    pub(crate) const RAYGEN_ARGUMENTS: u32 = 104;
    /// KSP: a miss shader that only returns.
    pub(crate) const EMPTY_MISS: u32 = 112;
    /// KSP: a callable shader that only returns.
    pub(crate) const EMPTY_CALLABLE: u32 = 120;
    /// Dword 0 of the runtime values.
    pub(crate) const RUNTIME_VALUES: u32 = 128;

    /// The fields that find a stack ID's memory.
    pub(crate) struct StackFields {
        /// u64: the first software stack.
        pub sw_stack_base: u32,
        /// u64: the first hot zone.
        pub hot_zone_base: u32,
        /// u32: from one software stack to the next.
        pub sw_stack_stride: u32,
    }

    /// They take whichever place the tables leave free.
    pub(crate) const fn stack_fields(target: Target) -> StackFields {
        let start = match target.description().ray_format {
            RayFormat::Addressed => INDEXED_TABLES,
            RayFormat::Indexed => HIT_TABLE,
        };
        StackFields { sw_stack_base: start, hot_zone_base: start + 8, sw_stack_stride: start + 16 }
    }
}

/// The qwords of r2. A compute thread has them in r1, and gets only the address of the globals.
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
    /// Kernels with several entrances: its low dword tells which one the thread came in by.
    pub(crate) const SPAWNED_SELECTOR: u32 = 2;
}

/// The buffer that shaders print to. It starts with a u64: the bytes of all records so far, those that
/// did not fit included.
pub(crate) mod print_buffer {
    /// u64: the room for records.
    pub(crate) const ROOM: u32 = 8;
    pub(crate) const RECORDS: u32 = 16;
}

/// Shader records.
pub(crate) mod record {
    /// The alignment of every record in a shader table.
    pub(crate) const ALIGNMENT: u32 = 16;
    /// The local arguments follow the identifier.
    pub(crate) const IDENTIFIER_BYTES: u32 = 32;
    /// An identifier starts with two kernel start pointers (KSPs). In a library it can have four.
    pub(crate) const KSP_BYTES: u32 = 8;
    /// u32, in the identifiers of a library with read-only data: from the start of the pipeline's
    /// data to the library's.
    pub(crate) const CONSTANTS: u32 = 24;
    /// The alignment of the code that a KSP points to.
    pub(crate) const KERNEL_ALIGNMENT: u32 = 64;
}

/// A descriptor in the globals.
pub(crate) mod descriptor {
    pub(crate) const BYTES: u32 = 16;
    /// u64, for a buffer or an acceleration structure.
    pub(crate) const ADDRESS: u32 = 0;
    /// u32, for a buffer.
    pub(crate) const SIZE: u32 = 8;
    /// u32
    pub(crate) const IMAGE: u32 = 0;
    /// u32
    pub(crate) const SAMPLER: u32 = 4;
    /// Two u16, for a wide image: the texels in a row, and the rows in a layer.
    pub(crate) const PITCHES: u32 = 4;
    /// u64, for a wide image: the address of its first texel.
    pub(crate) const TEXELS: u32 = 8;

    /// u32, in place of an array: from the globals to its first descriptor.
    pub(crate) const TABLE_OFFSET: u32 = 0;
    /// u32, in place of an array: the index of its last descriptor.
    pub(crate) const TABLE_LAST: u32 = 4;

    /// u64, in place of a set in memory: its address.
    pub(crate) const SET_ADDRESS: u32 = 0;
    /// u32, in place of a set in memory: the last index of its bindless heap.
    pub(crate) const HEAP_LAST: u32 = 8;
}

/// The memory that belongs to stack IDs. All of it lies within one aligned 4 GiB, so arithmetic on
/// its addresses never carries out of the low dword.
///
/// In each array of stacks, the index of a stack ID is `DSS × STACKS_PER_DSS + ID`.
pub(crate) mod stacks {
    /// The hardware finds a sync stack for so many lanes of a thread.
    pub(crate) const SYNC_LANES: u32 = 16;
    pub(crate) const STACKS_PER_DSS: u32 = 2048;
    /// The size, stride and alignment of both kinds of hardware stack.
    pub(crate) const HARDWARE_STACK_BYTES: u32 = 256;
    /// The size, stride and alignment of a hot zone.
    pub(crate) const HOT_ZONE_BYTES: u32 = 16;
    /// 3 × u32 in a hot zone, where hand-written shaders pass the launch ID.
    pub(crate) const HOT_ZONE_LAUNCH_ID: u32 = 4;
    /// The alignment of every software stack.
    pub(crate) const SW_STACK_ALIGNMENT: u32 = 64;
}

/// Stack slots, which live in scratch memory.
pub(crate) mod private {
    /// The high dword of their addresses. It makes them non-canonical, so no other has it.
    pub(crate) const ADDRESS_TAG: u32 = 0x2000_0000;
}

/// A workgroup's shared local memory (SLM), whose hardware addresses start at 0.
pub(crate) mod shared {
    /// The high dword of its addresses, which is non-canonical too.
    pub(crate) const ADDRESS_TAG: u32 = 0x4000_0000;
    /// Address 0 has any alignment. This one exceeds the size of the memory.
    pub(crate) const ALIGNMENT: u32 = 1 << 20;
}
