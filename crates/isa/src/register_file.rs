//! How many general registers a thread has, and what that costs in threads (xe3.md 2).

use crate::Target;

/// The execution units of an Xe core, on the generations whose register files vary.
const EUS_PER_CORE: u32 = 8;

/// One of the sizes that a thread's register file can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterFile {
    pub grfs: u16,
    /// What a walker or a kernel start pointer says to ask for it. It is 0 where there is no choice.
    pub code: u8,
    /// How many such threads an execution unit has room for.
    pub threads_per_eu: u8,
}

const fn file(grfs: u16, code: u8, threads_per_eu: u8) -> RegisterFile {
    RegisterFile { grfs, code, threads_per_eu }
}

impl RegisterFile {
    /// The size that every generation has.
    pub const USUAL_GRFS: u16 = 128;
    /// The largest size of any generation.
    pub const MOST_GRFS: u16 = 256;

    pub(crate) const FIXED: &[Self] = &[file(Self::USUAL_GRFS, 0, 8)];
    pub(crate) const VARIABLE: &[Self] = &[
        file(32, 0, 10),
        file(64, 1, 10),
        file(96, 2, 10),
        file(Self::USUAL_GRFS, 3, 8),
        file(160, 4, 6),
        file(192, 5, 5),
        file(Self::MOST_GRFS, 7, 4),
    ];

    /// The file of just this size, if the target has one.
    pub fn of_size(target: Target, grfs: u32) -> Option<Self> {
        target.description().register_files.iter().copied().find(|it| u32::from(it.grfs) == grfs)
    }

    /// The file that a walker or a kernel start pointer asks for. A target with one size ignores
    /// the code.
    pub fn of_code(target: Target, code: u32) -> Option<Self> {
        match target.description().register_files {
            [only] => Some(*only),
            all => all.iter().copied().find(|it| u32::from(it.code) == code),
        }
    }

    /// The most threads in a workgroup, which all have to fit on one core.
    pub fn workgroup_threads(self, target: Target) -> u32 {
        let description = target.description();
        match description.has_variable_registers() {
            true => {
                description.workgroup_threads.min(EUS_PER_CORE * u32::from(self.threads_per_eu))
            }
            false => description.workgroup_threads,
        }
    }
}
