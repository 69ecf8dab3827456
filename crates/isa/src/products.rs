//! Finding a target from what a runtime knows of its GPU: a PCI ID, a name or a triple.

use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::{Error, ErrorKind, Target};

/// The GPUs that run one target's code. The IDs and the models are those that Mesa 26.2 knows.
struct Products {
    target: Target,
    pci_ids: &'static [RangeInclusive<u16>],
    /// The chips' code names, in lower case and apart by spaces.
    chips: &'static str,
    /// The words that tell the products apart in the names that drivers report.
    models: &'static str,
}

/// Meteor Lake and Arrow Lake are left out: they resemble DG2, but need other workarounds.
/// So is Wildcat Lake, an Xe3 that cannot trace rays.
#[rustfmt::skip]
const PRODUCTS: [Products; 3] = [
    Products {
        target: Target::XeHpg,
        pci_ids: &[0x5690..=0x5697, 0x56A0..=0x56A6, 0x56B0..=0x56B3, 0x56BA..=0x56C2],
        chips: "dg2 acm alchemist ats-m",
        models: "a310 a380 a580 a750 a770 a350m a370m a530m a550m a570m a730m a770m \
                 a310e a350e a370e a380e a580e a750e a30m a40 a50 a60 a60m flex",
    },
    Products {
        target: Target::Xe2,
        pci_ids: &[
            0x6420..=0x6420, 0x64A0..=0x64A0, 0x64B0..=0x64B0, 0xE202..=0xE202, 0xE209..=0xE209,
            0xE20B..=0xE20D, 0xE210..=0xE212, 0xE215..=0xE216, 0xE220..=0xE223,
        ],
        chips: "bmg battlemage lnl",
        models: "b570 b580 b50 b60 130v 140v",
    },
    Products {
        target: Target::Xe3,
        pci_ids: &[0xB080..=0xB087, 0xB08F..=0xB090, 0xB0A0..=0xB0A0, 0xB0B0..=0xB0B0],
        chips: "ptl",
        models: "b370 b390",
    },
];

impl Target {
    /// The target of the Intel GPU with this PCI device ID, which is Vulkan's `deviceID`.
    pub fn from_pci_id(id: u16) -> Result<Self, Error> {
        let found = PRODUCTS.iter().find(|it| it.pci_ids.iter().any(|ids| ids.contains(&id)));
        found.map(|it| it.target).ok_or_else(|| unknown(&format!("{id:#06x}")))
    }

    /// The target with a generation, chip or model of this name.
    fn named(word: &str) -> Option<Self> {
        let names = |it: &Products| {
            [it.target.name(), it.chips, it.models].into_iter().flat_map(str::split_whitespace)
        };
        let found = PRODUCTS.iter().find(|it| names(it).any(|name| name == word));
        found.map(|it| it.target)
    }

    /// Reads a triple that is followed by a generation, or has one for its architecture.
    fn from_triple_text(text: &str) -> Option<Result<Self, Error>> {
        Self::ALL.into_iter().find_map(|target| {
            let triple = match text.strip_prefix(target.name()) {
                Some(rest) => format!("unknown-{}", rest.strip_prefix('-')?),
                None => text.strip_suffix(target.name())?.strip_suffix(['-', ':'])?.to_owned(),
            };
            Some(Self::from_triple(&triple.parse().ok()?, target.name()))
        })
    }

    /// Reads a name that a driver reports, such as `intel(r) arc(tm) b580 graphics (bmg g21)`.
    fn from_product_name(text: &str) -> Option<Self> {
        let words = || text.split(|it: char| !it.is_ascii_alphanumeric());
        // Other makers have models of the same names.
        words().find(|word| matches!(*word, "intel" | "arc"))?;
        words().find_map(Self::named)
    }
}

/// Reads any of these, in any letter case:
///
/// | Form | Examples |
/// |---|---|
/// | A generation | `xe-hpg`, `xe2`, `xe3` |
/// | A chip or a model | `dg2`, `bmg`, `lnl`, `ptl`, `a770` |
/// | The name that a driver reports | `Intel(R) Arc(tm) B580 Graphics (BMG G21)` |
/// | A PCI device ID | `0xe20b` |
/// | A triple with the generation | `unknown-intel-none-elf-xe2`, `xe2-intel-none-elf` |
impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let text = name.trim().to_ascii_lowercase();
        if let Some(Ok(id)) = text.strip_prefix("0x").map(|it| u16::from_str_radix(it, 16)) {
            return Self::from_pci_id(id);
        }
        (Self::named(&text).map(Ok))
            .or_else(|| Self::from_triple_text(&text))
            .unwrap_or_else(|| Self::from_product_name(&text).ok_or_else(|| unknown(name)))
    }
}

fn unknown(name: &str) -> Error {
    let known = Target::ALL.map(Target::name).join(", ");
    Error::new(ErrorKind::Unsupported, format!("unknown target `{name}`; the targets are {known}"))
        .with_help(
            "an Arc A-series GPU is xe-hpg; Battlemage and Lunar Lake are xe2; Panther Lake is xe3"
                .to_owned(),
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_names_its_target() {
        let hpg = [
            "XE-HPG",
            "dg2",
            "0x56A0",
            "0x56c0",
            "Arc A770",
            "Intel(R) Arc(TM) A380 Graphics",
            "Intel(R) Graphics (DG2)",
            "unknown-intel-none-elf-xe-hpg",
            "xe-hpg-intel-none-elf",
        ];
        let xe2 = [
            "Xe2",
            "BMG",
            "lnl",
            "0xe20b",
            "Intel(R) Arc(tm) B580 Graphics (BMG G21)",
            "Intel(R) Arc(TM) 140V GPU (16GB)",
            "unknown-intel-none-elf:xe2",
            "xe2-intel-none-elf",
        ];
        let xe3 = ["Xe3", "ptl", "0xB080", "Intel(R) Arc(tm) B390 (PTL)", "xe3-intel-none-elf"];
        for (names, target) in [&hpg[..], &xe2, &xe3].into_iter().zip(Target::ALL) {
            for name in names {
                assert_eq!(name.parse(), Ok(target), "{name}");
            }
        }
    }

    #[test]
    fn other_devices_are_refused() {
        for name in [
            "",
            "0x9a49",
            "0x7d55",
            "0x1e20b",
            "NVIDIA A40",
            "Intel(R) Arc(tm) Graphics (MTL)",
            "Intel(R) Graphics (WCL)",
            "0xfd80",
            "unknown-intel-none-elf",
            "x86_64-unknown-linux-gnu-xe2",
        ] {
            let error = name.parse::<Target>().expect_err(name);
            assert_eq!(error.kind(), ErrorKind::Unsupported);
        }
    }
}
