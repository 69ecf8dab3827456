//! Surface and sampler states, and the layout of images in memory (submission.md 4).

mod formats;
mod layout;
mod sampler;
mod surface;

pub use formats::{format_number, numbered_format};
pub use layout::{Layout, Run};
pub use sampler::{COMPARISONS, WRAPS};
pub(crate) use sampler::{SAMPLER_BYTES, sampler_state};
pub(crate) use surface::{STATE_BYTES, SurfaceEncoder};

/// The values of `Surface Type`.
pub mod surface_type {
    pub const LINE: u32 = 0;
    pub const PLANE: u32 = 1;
    pub const VOLUME: u32 = 2;
    pub const CUBE: u32 = 3;
    pub const BUFFER: u32 = 4;
    pub const SCRATCH: u32 = 6;
    pub const NULL: u32 = 7;
    /// The format of a buffer without one.
    pub const RAW: u32 = 0x1FF;
}

/// The bytes that the GPU reads as these dwords.
pub(crate) fn bytes(dwords: &[u32]) -> Vec<u8> {
    dwords.iter().flat_map(|dword| dword.to_le_bytes()).collect()
}

/// The two dwords of an address.
pub(crate) fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}
