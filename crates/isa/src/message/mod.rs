//! Message descriptors: what a `send` asks of a shared unit (isa.md 7, 8 and 10; raytracing.md 2).

mod bits;
mod table;

pub use table::TableEntry;

/// A message with the sizes of its operands: all that a descriptor's 32 bits hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageDescriptor {
    pub message: Message,
    /// The length of src0, in GRFs.
    pub src0_length: u8,
    /// The length of the response, in GRFs.
    pub response_length: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Message {
    /// To `ugm`, for shared local memory to `slm`, or for an Xe2 image to `tgm`.
    Lsc(Lsc),
    /// To `ugm`, `slm` or `tgm`.
    Fence(Fence),
    /// To `rta`. The header says whether it is synchronous.
    TraceRay { simd16: bool },
    /// To `btd`. The header says whether it spawns or releases.
    Spawn { simd16: bool },
    /// To the gateway.
    EndOfThread,
    /// To the gateway: the thread has reached its workgroup's barrier. `sync.bar` then waits.
    Barrier,
    /// To `dc1`: a bindless image on Xe-HPG, 8 lanes at a time.
    Image { store: bool, channels: Channels, upper_lanes: bool },
    /// To `dc1`: an integer atomic on a bindless image of Xe-HPG, 8 lanes at a time.
    ImageAtomic { op: AtomicOp, has_result: bool, upper_lanes: bool },
    /// To the sampler, with a bindless surface and sampler.
    Sample { op: SamplerOp, double_width: bool, header: bool },
}

impl Message {
    /// The descriptor of this message, with operands of these sizes in GRFs.
    pub const fn with_lengths(self, src0: u8, response: u8) -> MessageDescriptor {
        MessageDescriptor { message: self, src0_length: src0, response_length: response }
    }
}

/// A load, store or atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lsc {
    pub op: LscOp,
    pub address: AddressType,
    pub address_size: AddressSize,
    pub data: DataSize,
    pub cache: CacheControl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LscOp {
    Load(Shape),
    Store(Shape),
    Atomic(AtomicOp),
}

/// The elements that a load or store moves for each address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// 1, 2, 3, 4 or 8 elements for each lane; each component starts a GRF.
    Vector(u8),
    /// 1, 2, 3, 4, 8, 16, 32 or 64 elements from one address, packed.
    Transposed(u8),
    /// Some of four channels for each lane; each channel that is present starts a GRF.
    Channels(Channels),
}

/// Which of x, y, z and w are present, from bit 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Channels(pub u8);

impl Channels {
    pub const ALL: Self = Self(0xF);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fence {
    pub scope: FenceScope,
    pub flush: Flush,
}

impl Fence {
    /// Makes a thread's stores visible to the other threads of its workgroup.
    pub const GROUP: Self = Self { scope: FenceScope::Group, flush: Flush::None };
    /// Makes a thread's stores visible to the ray-tracing unit and threads of its Xe core.
    pub const LOCAL: Self = Self { scope: FenceScope::Local, flush: Flush::None };
    /// Orders accesses for the whole device. Evicting writes L1's dirty lines back and drops its
    /// stale ones.
    pub const DEVICE: Self = Self { scope: FenceScope::Gpu, flush: Flush::Evict };
    /// Wa_22013689345: precedes the end of a thread whose writes may have bypassed L1.
    pub const BEFORE_END: Self = Self { scope: FenceScope::Tile, flush: Flush::Type6 };
}

/// A cache policy, as L1 then L3. Loads and stores read the same bits differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CacheControl(u8);

impl CacheControl {
    /// Whatever the surface or the driver's state says.
    pub const DEFAULT: Self = Self(0);
    /// `uc.ca` for a load, `uc.wb` for a store or an atomic.
    pub const L3_ONLY: Self = Self(2 << 1);
    /// `ca.ca`
    pub const LOAD_CACHED: Self = Self(4 << 1);
    /// `wb.wb`
    pub const STORE_WRITE_BACK: Self = Self(7 << 1);

    /// Whether the access goes past L1.
    pub fn bypasses_l1(self) -> bool {
        matches!(self.0 >> 1, 1 | 2)
    }
}

/// Declares the values of a descriptor field.
macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident {
        $($(#[$variant_doc:meta])* $variant:ident = $bits:literal,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant = $bits,)*
        }

        impl $name {
            fn from_bits(bits: u32) -> Option<Self> {
                match bits {
                    $($bits => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    )*};
}

fields! {
    /// What an address is relative to.
    AddressType {
        Flat = 0,
        /// `bss`: a surface in the bindless heap.
        Bindless = 1,
        /// `ss`: a surface state, which is how scratch is reached.
        SurfaceState = 2,
        BindingTable = 3,
    }

    AddressSize {
        A32 = 2,
        A64 = 3,
    }

    /// The size of an element in memory. Each takes at least a dword of a register.
    DataSize {
        D32 = 2,
        D64 = 3,
        D8U32 = 4,
        D16U32 = 5,
    }

    AtomicOp {
        Increment = 8,
        Decrement = 9,
        Load = 10,
        Exchange = 11,
        Add = 12,
        Subtract = 13,
        SignedMin = 14,
        SignedMax = 15,
        UnsignedMin = 16,
        UnsignedMax = 17,
        CompareExchange = 18,
        FloatAdd = 19,
        FloatSubtract = 20,
        FloatMin = 21,
        FloatMax = 22,
        FloatCompareExchange = 23,
        And = 24,
        Or = 25,
        Xor = 26,
    }

    /// Who sees the stores that a fence has ordered.
    FenceScope {
        Group = 0,
        Local = 1,
        Tile = 2,
        Gpu = 3,
        AllGpus = 4,
        SystemRelease = 5,
        SystemAcquire = 6,
    }

    /// What a fence does to the caches.
    Flush {
        None = 0,
        Evict = 1,
        Invalidate = 2,
        Discard = 3,
        Clean = 4,
        L3 = 5,
        /// Flushes nothing, but keeps a wide scope from being narrowed (Wa_14012437816).
        Type6 = 6,
    }

    SamplerOp {
        /// `(lod, u, v, r, array index)`
        SampleL = 2,
        /// `(u, du/dx, du/dy, v, dv/dx, dv/dy, array index, least lod)`
        SampleD = 4,
        /// `(reference, lod, u, v, r, array index)`
        SampleLC = 6,
        /// `(u, v, lod, r)`
        Ld = 7,
        /// `(u, v, r, array index)`
        Gather4 = 8,
        /// `(u, v, r)`, which differ over each quad of lanes
        Lod = 9,
        /// `(lod)`
        ResInfo = 10,
        /// `()`
        SampleInfo = 11,
        /// Xe2: `(lod, u, v, r, array index)`
        Gather4L = 13,
        /// `(reference, u, v, r, array index)`
        Gather4C = 16,
        /// `(reference, u, du/dx, du/dy, v, dv/dx, dv/dy)`
        SampleDC = 20,
        /// `(u, v, r, array index)`
        SampleLz = 24,
        /// `(reference, u, v, r, array index)`
        SampleCLz = 25,
        /// `(u, v, r)`
        LdLz = 26,
        /// `(sample, four words of the multisample control surface, u, v, r)`
        Ld2dmsW = 28,
        /// `(u, v, r)`
        LdMcs = 29,
        /// Xe2: `(lod with the texel offsets in its low 12 bits, u, v, r)`
        SamplePoL = 34,
    }
}

impl SamplerOp {
    /// Whether it takes gradients, which limits it to the native width.
    pub const fn has_gradients(self) -> bool {
        matches!(self, Self::SampleD | Self::SampleDC)
    }

    /// Whether each parameter is a word for each lane, instead of a dword.
    pub const fn takes_words(self) -> bool {
        matches!(self, Self::Ld2dmsW | Self::LdMcs)
    }
}

impl AddressType {
    /// Xe2: whether a message can add this to its addresses. Multiples of 4 stay clear of
    /// Wa_14020375314.
    pub fn takes_offset(self, offset: i64) -> bool {
        let limit = if self == Self::Flat { 1 << 19 } else { 1 << 16 };
        (-limit..limit).contains(&offset) && offset % 4 == 0
    }
}

impl AddressSize {
    pub const fn bytes(self) -> u8 {
        match self {
            Self::A32 => 4,
            Self::A64 => 8,
        }
    }
}

impl DataSize {
    pub const fn memory_bytes(self) -> u8 {
        match self {
            Self::D8U32 => 1,
            Self::D16U32 => 2,
            Self::D32 => 4,
            Self::D64 => 8,
        }
    }

    pub const fn register_bytes(self) -> u8 {
        if matches!(self, Self::D64) { 8 } else { 4 }
    }
}

impl AtomicOp {
    /// How many values src1 holds for each lane.
    pub const fn operands(self) -> u8 {
        match self {
            Self::Increment | Self::Decrement | Self::Load => 0,
            Self::CompareExchange | Self::FloatCompareExchange => 2,
            _ => 1,
        }
    }
}
