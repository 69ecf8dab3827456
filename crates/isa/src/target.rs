//! The GPU generations, and what differs between them.

use std::fmt;

use target_lexicon::{
    Architecture, BinaryFormat, CustomVendor, Environment, OperatingSystem, Triple, Vendor,
};

use crate::{Error, ErrorKind};

/// A generation of Intel GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Arc A-series (DG2), at 8 lanes.
    XeHpg,
    /// Arc B-series (BMG) and Lunar Lake, at 16 lanes.
    #[default]
    Xe2,
}

/// The facts about a generation that code depends on.
#[derive(Debug)]
pub struct Description {
    pub name: &'static str,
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
    /// The fields of `sr0.0` that add up to the ID of lane 0's synchronous stack within the core.
    pub thread_fields: &'static [StateField],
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
    thread_fields: &[field(0xB0, 3), field(0x100, 1), field(0x7, 4)],
};

const XE2: Description = Description {
    name: "xe2",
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
    thread_fields: &[field(0x77, 4)],
};

impl Target {
    /// Every target.
    pub const ALL: [Self; 2] = [Self::XeHpg, Self::Xe2];

    // For the compiler and the simulator: its fields change with every generation.
    #[doc(hidden)]
    pub const fn description(self) -> &'static Description {
        match self {
            Self::XeHpg => &XE_HPG,
            Self::Xe2 => &XE2,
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
