//! A thread's scratch space, which no other thread sees.

use crate::fault::{Fault, FaultKind, Result};
use crate::noise;

#[derive(Default)]
pub(crate) struct Scratch {
    /// It grows, with garbage, as far as the thread reaches.
    bytes: Vec<u8>,
}

impl Scratch {
    /// The surface that r0 announces.
    pub const HANDLE: u32 = 0x0FED_CB40;

    pub fn forget(&mut self) {
        self.bytes.clear();
    }

    pub(super) fn bytes(
        &mut self,
        offset: u64,
        length: usize,
        size: u32,
        key: u64,
    ) -> Result<&mut [u8]> {
        if offset + length as u64 > size.into() {
            let message = format!("offset {offset} is outside the {size} bytes of scratch space");
            return Err(Fault::new(FaultKind::Memory, message));
        }
        let range = offset as usize..offset as usize + length;
        while self.bytes.len() < range.end {
            let key = noise::mix(key, self.bytes.len() as u64);
            self.bytes.extend_from_slice(noise::bytes(key, 1024));
        }
        Ok(&mut self.bytes[range])
    }
}
