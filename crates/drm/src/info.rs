//! What the kernel says about a GPU.

use std::fmt;

use xelift_device::Target;

/// One of Linux's two drivers for Intel GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KernelDriver {
    /// The driver from Xe2 on. It takes the A-series too, if forced to.
    Xe,
    /// The usual driver of the A-series.
    I915,
}

impl KernelDriver {
    /// The name of its kernel module.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Xe => "xe",
            Self::I915 => "i915",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Xe, Self::I915].into_iter().find(|driver| driver.name() == name)
    }
}

/// The memory of a discrete GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VideoMemory {
    /// Its size.
    pub bytes: u64,
    /// How much of it the CPU can reach, which is little without a resizable BAR.
    pub visible_bytes: u64,
}

/// A GPU's identity and topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// The driver that runs it.
    pub driver: KernelDriver,
    /// Its PCI device ID.
    pub pci_id: u16,
    /// Its PCI revision.
    pub revision: u8,
    /// The generation whose code it runs.
    pub target: Target,
    /// A bit for the ID of each Xe core (DSS) that is not fused off.
    pub core_mask: u128,
    /// How many of those IDs each slice has. `None` before Xe3, whose kernels do not need to know.
    pub cores_per_slice: Option<u32>,
    /// The execution units of each core.
    pub eus_per_core: u32,
    /// `None` for an integrated GPU.
    pub video_memory: Option<VideoMemory>,
    /// The ticks of its timestamps in a second.
    pub timestamp_hertz: u32,
}

impl Info {
    pub(crate) fn dss_bound(&self) -> u32 {
        u128::BITS - self.core_mask.leading_zeros()
    }

    pub(crate) fn has_small_bar(&self) -> bool {
        self.video_memory.is_some_and(|memory| memory.visible_bytes < memory.bytes)
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pci_id, revision, target, eus_per_core, .. } = self;
        let (driver, cores) = (self.driver.name(), self.core_mask.count_ones());
        write!(f, "{target}, PCI ID {pci_id:#06x} revision {revision}, driver {driver}, ")?;
        write!(f, "{cores} Xe cores of {eus_per_core} EUs, ")?;
        let Some(memory) = self.video_memory else { return f.write_str("integrated") };
        write!(f, "{} MiB", memory.bytes >> 20)?;
        if self.has_small_bar() {
            write!(f, " ({} MiB visible: resizable BAR is off)", memory.visible_bytes >> 20)?;
        }
        Ok(())
    }
}
