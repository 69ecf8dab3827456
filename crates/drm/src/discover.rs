//! Finds Intel's GPUs in sysfs, which needs no permission and wakes none of them.

use std::fs;
use std::path::{Path, PathBuf};

use xelift_device::Target;

use crate::error::{self, Result};
use crate::{KernelDriver, Node};

const INTEL: u16 = 0x8086;

/// An Intel GPU that has a render node. xelift need not support it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Card {
    /// Its render node, such as `/dev/dri/renderD128`.
    pub path: PathBuf,
    /// Its PCI device ID.
    pub pci_id: u16,
    /// The driver that runs it.
    pub driver: KernelDriver,
}

/// Intel's GPUs. The supported ones come first, so that the first is not a processor's older
/// integrated GPU. The list is empty on other systems than Linux.
pub fn cards() -> Vec<Card> {
    cards_in(Path::new("/sys/class/drm"))
}

fn cards_in(class: &Path) -> Vec<Card> {
    let entries = fs::read_dir(class).into_iter().flatten().flatten();
    let mut cards = Vec::from_iter(entries.filter_map(|entry| card(&entry.path())));
    cards.sort_by_key(|card| (Target::from_pci_id(card.pci_id).is_err(), card.path.clone()));
    cards
}

fn card(folder: &Path) -> Option<Card> {
    let name = folder.file_name()?.to_str().filter(|name| name.starts_with("renderD"))?;
    let id = |file: &str| {
        let text = fs::read_to_string(folder.join("device").join(file)).ok()?;
        u16::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
    };
    id("vendor").filter(|&vendor| vendor == INTEL)?;
    let driver = fs::read_link(folder.join("device/driver")).ok()?;
    let driver = KernelDriver::named(driver.file_name()?.to_str()?)?;
    Some(Card { path: Path::new("/dev/dri").join(name), pci_id: id("device")?, driver })
}

#[cfg(target_os = "linux")]
pub(crate) fn open(path: &Path) -> Result<Box<dyn Node>> {
    // The structures of `uapi` would have other layouts, and the kernel would follow wrong pointers.
    if cfg!(not(target_pointer_width = "64")) {
        return Err(error::unsupported_gpu("a 32-bit program cannot use a GPU"));
    }
    let file = fs::File::options().read(true).write(true).open(path);
    Ok(Box::new(crate::sys::RenderNode(file.map_err(|error| error::cannot_open(path, &error))?)))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn open(path: &Path) -> Result<Box<dyn Node>> {
    Err(error::cannot_open(path, &std::io::ErrorKind::Unsupported.into()))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_render_nodes_of_intel_are_listed_and_supported_ones_come_first() {
        let class = tempfile::tempdir().unwrap();
        for (name, vendor, device, driver) in [
            ("card0", "0x8086", "0xe20b", "xe"),
            ("renderD128", "0x8086", "0xa780", "i915"),
            ("renderD129", "0x1002", "0x744c", "amdgpu"),
            ("renderD130", "0x8086", "0xe20b", "xe"),
            ("renderD131", "0x8086", "0x56a0", "i915"),
        ] {
            let folder = class.path().join(name).join("device");
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("vendor"), format!("{vendor}\n")).unwrap();
            fs::write(folder.join("device"), format!("{device}\n")).unwrap();
            std::os::unix::fs::symlink(format!("../drivers/{driver}"), folder.join("driver"))
                .unwrap();
        }
        let card = |path: &str, pci_id, driver| Card { path: path.into(), pci_id, driver };
        let expected = [
            card("/dev/dri/renderD130", 0xE20B, KernelDriver::Xe),
            card("/dev/dri/renderD131", 0x56A0, KernelDriver::I915),
            card("/dev/dri/renderD128", 0xA780, KernelDriver::I915),
        ];
        assert_eq!(cards_in(class.path()), expected);
        assert_eq!(cards_in(&class.path().join("absent")), []);
    }

    #[test]
    fn a_node_that_cannot_be_opened_says_what_to_do() {
        let folder = tempfile::tempdir().unwrap();
        let absent = folder.path().join("node");
        assert!(open(&absent).err().unwrap().message().contains("container"));
        let denied = error::cannot_open(&absent, &std::io::ErrorKind::PermissionDenied.into());
        assert!(denied.message().contains("usermod -aG render"));
    }
}
