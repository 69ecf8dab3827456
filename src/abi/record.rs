//! Kernel start pointers (KSPs), and the shader identifiers made of them.

use super::layout::record::{CONSTANTS, IDENTIFIER_BYTES, KSP_BYTES};
use super::put;
use crate::Target;

/// Where a thread starts, in bytes from the start of the code image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CodeOffset(pub u32);

const SIMD8: u64 = 1 << 4;

/// The KSP of `entry`, or the null one. `image` is the code image's offset from the instruction
/// base address.
pub(super) fn ksp(entry: Option<CodeOffset>, image: u32, target: Target) -> u64 {
    let width = if target.lanes() == 8 { SIMD8 } else { 0 };
    // The distance to the local arguments keeps the KSP of a kernel at offset 0 from being null.
    let arguments = u64::from(IDENTIFIER_BYTES / KSP_BYTES);
    entry.map_or(0, |entry| u64::from(image.wrapping_add(entry.0)) | width | arguments)
}

/// The identifier of a group whose KSPs point to these entries. `constants` is where the read-only
/// data of its library starts, and is 0 if there is a fourth KSP.
pub(crate) fn identifier(
    entries: [Option<CodeOffset>; 4],
    constants: u32,
    image: u32,
    target: Target,
) -> [u8; IDENTIFIER_BYTES as usize] {
    let mut identifier = [0; _];
    for (index, entry) in (0..).zip(entries) {
        // Each further KSP lies one KSP nearer to the local arguments.
        let ksp = ksp(entry, image, target).saturating_sub(index.into());
        put(&mut identifier, index * KSP_BYTES, &ksp.to_le_bytes());
    }
    if constants != 0 {
        put(&mut identifier, CONSTANTS, &constants.to_le_bytes());
    }
    identifier
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_hold_offset_width_and_distance_to_the_arguments() {
        let entries = [Some(CodeOffset(0x40)), Some(CodeOffset(0x1c0)), None, None];
        let narrow = identifier(entries, 0, 0x1000, Target::XeHpg);
        assert_eq!(narrow[..16], [0x54, 0x10, 0, 0, 0, 0, 0, 0, 0xd3, 0x11, 0, 0, 0, 0, 0, 0]);
        let wide = identifier([Some(CodeOffset(0)), None, None, None], 0, 0, Target::Xe2);
        assert_eq!((wide[0], &wide[1..]), (4, &[0; 31][..]));
    }
}
