//! Kernel start pointers (KSPs), and the shader identifiers made of them.

use super::layout::globals::CALL_STACK_HANDLER;
use super::layout::record::{CONSTANTS, IDENTIFIER_BYTES, KSP_BYTES};
use super::put;
use crate::Target;
use crate::isa::RegisterFile;

/// Where a thread starts, in bytes from the start of the code image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CodeOffset(pub u32);

/// All that it takes to start a thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadStart {
    pub entry: CodeOffset,
    pub registers: RegisterFile,
}

const SIMD8: u64 = 1 << 4;
/// Where a KSP has the code of its register file, and where the call-stack handler's has it.
const REGISTERS_SHIFT: u32 = 60;
const HANDLER_REGISTERS_SHIFT: u32 = 59;

impl ThreadStart {
    /// `image` is the code image's offset from the instruction base address.
    fn ksp(self, image: u32, target: Target, registers_shift: u32) -> u64 {
        let width = if target.lanes() == 8 { SIMD8 } else { 0 };
        // The distance to the local arguments keeps the KSP of a kernel at offset 0 from being null.
        let arguments = u64::from(IDENTIFIER_BYTES / KSP_BYTES);
        let registers = u64::from(self.registers.code) << registers_shift;
        u64::from(image.wrapping_add(self.entry.0)) | width | arguments | registers
    }

    /// Its KSP at this offset of the globals.
    pub(super) fn ksp_in_globals(self, offset: u32, image: u32, target: Target) -> u64 {
        let is_handler = offset == CALL_STACK_HANDLER;
        self.ksp(image, target, if is_handler { HANDLER_REGISTERS_SHIFT } else { REGISTERS_SHIFT })
    }
}

/// The identifier of a group whose KSPs start these threads. `constants` is where the read-only
/// data of its library starts, and is 0 if there is a fourth KSP.
pub(crate) fn identifier(
    starts: [Option<ThreadStart>; 4],
    constants: u32,
    image: u32,
    target: Target,
) -> [u8; IDENTIFIER_BYTES as usize] {
    let mut identifier = [0; _];
    for (index, start) in (0..).zip(starts) {
        // Each further KSP lies one KSP nearer to the local arguments.
        let ksp = start.map_or(0, |it| it.ksp(image, target, REGISTERS_SHIFT) - u64::from(index));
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

    fn start(target: Target, entry: u32, grfs: u32) -> ThreadStart {
        ThreadStart {
            entry: CodeOffset(entry),
            registers: RegisterFile::of_size(target, grfs).unwrap(),
        }
    }

    #[test]
    fn identifiers_hold_offset_width_and_distance_to_the_arguments() {
        let [first, second] = [0x40, 0x1c0].map(|entry| Some(start(Target::XeHpg, entry, 128)));
        let narrow = identifier([first, second, None, None], 0, 0x1000, Target::XeHpg);
        assert_eq!(narrow[..16], [0x54, 0x10, 0, 0, 0, 0, 0, 0, 0xd3, 0x11, 0, 0, 0, 0, 0, 0]);
        let wide =
            identifier([Some(start(Target::Xe2, 0, 128)), None, None, None], 0, 0, Target::Xe2);
        assert_eq!((wide[0], &wide[1..]), (4, &[0; 31][..]));
    }

    #[test]
    fn the_handler_asks_for_its_registers_one_bit_lower() {
        let ksp = |offset| start(Target::Xe3, 0x40, 256).ksp_in_globals(offset, 0, Target::Xe3);
        assert_eq!([ksp(112), ksp(8)], [0x7000_0000_0000_0044, 0x3800_0000_0000_0044]);
    }
}
