//! The GPU generations, and what differs between them.

use std::fmt;

use target_lexicon::{
    Architecture, BinaryFormat, CustomVendor, Environment, OperatingSystem, Triple, Vendor,
};

use crate::{Error, ErrorKind, RegisterFile};

/// A generation of Intel GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Arc A-series (DG2), at 8 lanes.
    XeHpg,
    /// Arc B-series (BMG) and Lunar Lake, at 16 lanes.
    #[default]
    Xe2,
    /// Panther Lake (PTL), at 16 lanes.
    Xe3,
}

/// The field positions, compaction tables and operand rules of instructions, by the generation
/// that introduced them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    XeHpg,
    Xe2,
}

/// The layout of rays, hits, instance leaves and the hardware's globals (raytracing.md 3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RayFormat {
    /// Addresses have 48 bits. Rays and hits hold the addresses of their shader records.
    Addressed,
    /// Addresses have 64 bits. Rays and hits hold indices into tables that the globals name.
    Indexed,
}

impl RayFormat {
    /// The stride of a shader table is below this.
    pub const fn stride_bound(self) -> u32 {
        match self {
            Self::Addressed => 1 << 16,
            Self::Indexed => 1 << 13,
        }
    }
}

/// The facts about a generation that code depends on.
#[derive(Debug)]
pub struct Description {
    pub name: &'static str,
    /// What Intel's compilers call its first chip.
    pub chip: &'static str,
    /// What `iga64` calls it.
    pub iga_platform: &'static str,
    pub encoding: Encoding,
    pub ray_format: RayFormat,
    /// The sizes that a thread's register file can have, from the smallest up.
    pub register_files: &'static [RegisterFile],
    /// How many scoreboard tokens a thread has.
    pub tokens: u8,
    /// Whether `s0` exists, through which a send can name each GRF of its payload.
    pub has_gather_sends: bool,
    /// Whether the message that ends a thread must be in r112 to r127.
    pub ends_in_last_grfs: bool,
    /// Whether the sampler's `ld` and `ld_lz` fail without a header.
    pub fetches_need_header: bool,
    /// The native width: one dword for each lane fills a GRF.
    pub lanes: u8,
    /// The most threads in a workgroup.
    pub workgroup_threads: u32,
    /// The most shared local memory of a workgroup.
    pub slm_bytes: u32,
    /// Whether a barrier message can ask to count only the threads that have not ended.
    pub has_active_thread_barriers: bool,
    /// Wa_14014063774: all responses must have arrived before a fence of shared local memory.
    pub waits_before_slm_fence: bool,
    /// Whether a write to shared local memory must wait for the responses to earlier reads of it.
    pub slm_writes_overtake_reads: bool,
    /// HSD 14020414266: texels can alias in L1, so even a fence for a workgroup has to evict them.
    pub evicts_images_for_workgroup: bool,
    /// Flag registers, counted in 16-bit halves.
    pub flag_halves: u8,
    /// Whether `q`, `uq` and `df` operands exist.
    pub has_64_bit_types: bool,
    /// Whether `math` runs in order, in a pipe of its own, instead of taking a token.
    pub has_math_pipe: bool,
    /// Whether `macl` exists. Without it `mach` gives either half, as `AccWrEn` says.
    pub has_macl: bool,
    /// Whether a flat memory message adds an immediate offset to its addresses.
    pub has_address_offsets: bool,
    /// Whether two threads share one instruction stream, so a block may run with no lane active.
    pub has_fused_threads: bool,
    /// Whether storage images go through `tgm` instead of `dc1`.
    pub has_lsc_images: bool,
    /// Whether `sample_l` takes the layer of a cube array inside the level.
    pub packs_cube_layers: bool,
    /// Whether the sampler has `gather4_l`.
    pub gathers_at_levels: bool,
    /// Whether a thread can be preempted, which moves it and changes `sr0`.
    pub has_preemption: bool,
    /// Wa_22014559856: a thread sends at most one stack-ID release.
    pub releases_once: bool,
    /// Wa_18015444900: the most dwords that a lane moves in one message to scratch.
    pub scratch_dwords: u8,
    /// Wa_1809626530: `resinfo` must not be asked for a level that the image lacks.
    pub bounds_size_queries: bool,
    /// HSD 18038444588: image loads and stores of ray-tracing shaders must bypass L1.
    pub ray_images_bypass_l1: bool,
    /// Wa_22013689345: a thread ends with a fence if it has written past L1 without a response.
    pub fences_before_end: bool,
    /// Wa_14013672992 and Wa_16013338947: the last message drains the pipes, and a `nop` follows.
    pub pads_end: bool,
    /// Wa_16012061344 and Wa_16012292205: the pipes are drained around indirect addressing.
    pub drains_around_indirects: bool,
    /// Wa_18035690555 and HSD 22020521218: some instructions may not be neighbours.
    pub separates_neighbours: bool,
    /// The fields of `sr0.0` that add up to 2048 × the ID of the thread's Xe core.
    pub core_fields: &'static [StateField],
    /// The bits of `sr0.0` that number the thread's slice, where the cores in a slice depend on the
    /// device. [`Self::core_fields`] then count only within the slice.
    pub slice_bits: Option<u32>,
    /// The fields of `sr0.0` that add up to the ID of lane 0's synchronous stack within the core.
    pub thread_fields: &'static [StateField],
}

impl Description {
    /// Whether each kernel says how many registers its threads get.
    pub const fn has_variable_registers(&self) -> bool {
        self.register_files.len() > 1
    }

    pub const fn largest_register_file(&self) -> RegisterFile {
        self.register_files[self.register_files.len() - 1]
    }
}

/// Some bits of `sr0.0`, shifted left.
#[derive(Debug)]
pub struct StateField {
    pub mask: u32,
    pub shift: u32,
}

const fn field(mask: u32, shift: u32) -> StateField {
    StateField { mask, shift }
}

const XE_HPG: Description = Description {
    name: "xe-hpg",
    chip: "dg2",
    iga_platform: "12p71",
    encoding: Encoding::XeHpg,
    ray_format: RayFormat::Addressed,
    register_files: RegisterFile::FIXED,
    tokens: 16,
    has_gather_sends: false,
    ends_in_last_grfs: true,
    fetches_need_header: false,
    lanes: 8,
    workgroup_threads: 128,
    slm_bytes: 64 << 10,
    has_active_thread_barriers: false,
    waits_before_slm_fence: true,
    slm_writes_overtake_reads: true,
    evicts_images_for_workgroup: false,
    flag_halves: 4,
    has_64_bit_types: false,
    has_math_pipe: false,
    has_macl: false,
    has_address_offsets: false,
    has_fused_threads: true,
    has_lsc_images: false,
    packs_cube_layers: false,
    gathers_at_levels: false,
    has_preemption: false,
    releases_once: true,
    scratch_dwords: 4,
    bounds_size_queries: true,
    ray_images_bypass_l1: false,
    fences_before_end: true,
    pads_end: true,
    drains_around_indirects: true,
    separates_neighbours: false,
    core_fields: &[field(0x3E00, 2)],
    slice_bits: None,
    thread_fields: &[field(0xB0, 3), field(0x100, 1), field(0x7, 4)],
};

const XE2: Description = Description {
    name: "xe2",
    chip: "bmg",
    iga_platform: "2",
    encoding: Encoding::Xe2,
    ray_format: RayFormat::Addressed,
    register_files: RegisterFile::FIXED,
    tokens: 16,
    has_gather_sends: false,
    ends_in_last_grfs: true,
    fetches_need_header: false,
    lanes: 16,
    workgroup_threads: 64,
    slm_bytes: 128 << 10,
    has_active_thread_barriers: true,
    waits_before_slm_fence: false,
    slm_writes_overtake_reads: false,
    evicts_images_for_workgroup: true,
    flag_halves: 8,
    has_64_bit_types: true,
    has_math_pipe: true,
    has_macl: true,
    has_address_offsets: true,
    has_fused_threads: false,
    has_lsc_images: true,
    packs_cube_layers: true,
    gathers_at_levels: true,
    has_preemption: true,
    releases_once: false,
    scratch_dwords: 8,
    bounds_size_queries: false,
    ray_images_bypass_l1: true,
    fences_before_end: false,
    pads_end: false,
    drains_around_indirects: false,
    separates_neighbours: true,
    core_fields: &[field(0xF800, 2), field(0x300, 3)],
    slice_bits: None,
    thread_fields: &[field(0x77, 4)],
};

const XE3: Description = Description {
    name: "xe3",
    chip: "ptl",
    iga_platform: "3",
    ray_format: RayFormat::Indexed,
    register_files: RegisterFile::VARIABLE,
    tokens: 32,
    has_gather_sends: true,
    ends_in_last_grfs: false,
    fetches_need_header: true,
    core_fields: &[field(0xF00, 3)],
    slice_bits: Some(0x3_C000),
    thread_fields: &[field(0x7F, 4)],
    ..XE2
};

impl Target {
    /// Every target.
    pub const ALL: [Self; 3] = [Self::XeHpg, Self::Xe2, Self::Xe3];

    // For the compiler and the simulator: its fields change with every generation.
    #[doc(hidden)]
    pub const fn description(self) -> &'static Description {
        match self {
            Self::XeHpg => &XE_HPG,
            Self::Xe2 => &XE2,
            Self::Xe3 => &XE3,
        }
    }

    /// The generation's name, which plays the part of `-mcpu` beside the triple.
    pub const fn name(self) -> &'static str {
        self.description().name
    }

    /// The lanes in a thread.
    pub const fn lanes(self) -> u32 {
        self.description().lanes as u32
    }

    /// The size of a general register.
    pub const fn grf_bytes(self) -> u32 {
        4 * self.lanes()
    }

    /// `unknown-intel-none-elf`. target-lexicon has no Xe architecture, so all generations share
    /// this triple, and [`Self::name`] tells them apart.
    pub fn triple(self) -> Triple {
        Triple {
            architecture: Architecture::Unknown,
            vendor: Vendor::Custom(CustomVendor::Static("intel")),
            operating_system: OperatingSystem::None_,
            environment: Environment::Unknown,
            binary_format: BinaryFormat::Elf,
        }
    }

    /// The target with this [`Self::triple`] and [`Self::name`].
    pub fn from_triple(triple: &Triple, generation: &str) -> Result<Self, Error> {
        let target: Self = generation.parse()?;
        if *triple == target.triple() {
            return Ok(target);
        }
        Err(Error::new(ErrorKind::Unsupported, format!("`{triple}` is not an Intel GPU"))
            .with_help(format!("use `{}`", target.triple())))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triples_convert_both_ways() {
        let triple = "unknown-intel-none-elf".parse().unwrap();
        for target in Target::ALL {
            assert_eq!(target.triple(), triple);
            assert_eq!(Target::from_triple(&triple, target.name()), Ok(target));
        }
        assert!(Target::from_triple(&Triple::host(), "xe2").is_err());
        assert!(Target::from_triple(&triple, "xe9").is_err());
    }
}
