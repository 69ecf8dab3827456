//! The GPUs that the stand-in can play.

use xelift_device::{Fault, FaultKind, Target};
use xelift_drm::{KernelDriver, VideoMemory};

use crate::Result;

/// A GPU, with the driver that runs it.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Model {
    /// What follows `sim-drm:` on the command line.
    pub name: &'static str,
    /// The kernel's driver.
    pub driver: KernelDriver,
    /// The generation.
    pub target: Target,
    pub(crate) pci_id: u16,
    pub(crate) revision: u8,
    pub(crate) core_mask: u32,
    pub(crate) cores_per_slice: u8,
    pub(crate) eus_per_core: u32,
    pub(crate) video_memory: Option<VideoMemory>,
}

const fn video_memory(gib: u64, has_small_bar: bool) -> Option<VideoMemory> {
    let bytes = gib << 30;
    Some(VideoMemory { bytes, visible_bytes: if has_small_bar { 256 << 20 } else { bytes } })
}

/// Some of its cores are fused off, which leaves holes among the IDs.
const A750: Model = Model {
    name: "a750",
    driver: KernelDriver::I915,
    target: Target::XeHpg,
    pci_id: 0x56A1,
    revision: 8,
    core_mask: 0xFFFF_F0FF,
    cores_per_slice: 4,
    eus_per_core: 16,
    video_memory: video_memory(8, false),
};

const B580: Model = Model {
    name: "b580",
    driver: KernelDriver::Xe,
    target: Target::Xe2,
    pci_id: 0xE20B,
    revision: 0,
    core_mask: 0xF_FFFF,
    cores_per_slice: 4,
    eus_per_core: 8,
    video_memory: video_memory(12, false),
};

const B390: Model = Model {
    name: "b390",
    target: Target::Xe3,
    pci_id: 0xB080,
    revision: 4,
    core_mask: 0xFFF,
    cores_per_slice: 6,
    video_memory: None,
    ..B580
};

impl Model {
    /// Every model. The A380 and the B570 have no resizable BAR, and the 140V and the B390
    /// are integrated.
    pub const ALL: &[Self] = &[
        A750,
        Self {
            name: "a770-xe",
            driver: KernelDriver::Xe,
            pci_id: 0x56A0,
            core_mask: u32::MAX,
            video_memory: video_memory(16, false),
            ..A750
        },
        Self {
            name: "a380",
            pci_id: 0x56A5,
            revision: 5,
            core_mask: 0xFF,
            video_memory: video_memory(6, true),
            ..A750
        },
        B580,
        Self {
            name: "b570",
            pci_id: 0xE20C,
            core_mask: 0xF_FF9F,
            video_memory: video_memory(10, true),
            ..B580
        },
        Self {
            name: "140v",
            pci_id: 0x64A0,
            revision: 4,
            core_mask: 0xFF,
            video_memory: None,
            ..B580
        },
        B390,
    ];

    /// A GPU of a generation, with the driver that Linux picks for it, if the stand-in has one.
    pub fn usual(target: Target) -> Result<&'static Self> {
        Self::ALL.iter().find(|model| model.target == target).ok_or_else(|| {
            let message = format!("the stand-in has no GPU of {target}; use the simulator");
            Fault::new(FaultKind::Unavailable, message)
        })
    }

    /// The size of a page of video memory, to which sizes and addresses must be aligned.
    pub(crate) fn video_page(&self) -> u64 {
        if self.target == Target::XeHpg { 64 << 10 } else { 4096 }
    }

    pub(crate) fn has_small_bar(&self) -> bool {
        self.video_memory.is_some_and(|memory| memory.visible_bytes < memory.bytes)
    }
}
