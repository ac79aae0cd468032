//! Intel's GPU families, and the software that each needs.

use std::ops::RangeInclusive;

#[derive(Debug)]
pub struct Family {
    pub name: &'static str,
    pci_ids: &'static [RangeInclusive<u16>],
    pub discrete: bool,
    /// The kernel module, and a Linux before which it surely does not take the GPU.
    pub kernel: (&'static str, &'static str),
    /// The builds of Intel's compute runtime that may know it. The lower end errs low: an older
    /// build surely lacks the GPU, and a newer one may still support it badly.
    pub driver_builds: RangeInclusive<u32>,
}

const LATEST: u32 = u32::MAX;

pub static FAMILIES: [Family; 12] = [
    Family {
        name: "Arc A-series (Alchemist)",
        pci_ids: &[0x4f80..=0x4f88, 0x5690..=0x56c2],
        discrete: true,
        kernel: ("i915", "6.2"),
        driver_builds: 23_000..=LATEST,
    },
    Family {
        name: "Arc B-series (Battlemage)",
        pci_ids: &[0xe200..=0xe2ff],
        discrete: true,
        kernel: ("xe", "6.12"),
        driver_builds: 30_872..=LATEST,
    },
    Family {
        name: "Core Ultra 100 (Meteor Lake)",
        pci_ids: &[0x7d40..=0x7d40, 0x7d45..=0x7d45, 0x7d55..=0x7d60, 0x7dd5..=0x7dd5],
        discrete: false,
        kernel: ("i915", "6.7"),
        driver_builds: 26_000..=LATEST,
    },
    Family {
        name: "Core Ultra 200 (Arrow Lake)",
        pci_ids: &[
            0x7d41..=0x7d41,
            0x7d51..=0x7d51,
            0x7d67..=0x7d67,
            0x7dd1..=0x7dd1,
            0xb640..=0xb640,
        ],
        discrete: false,
        kernel: ("i915", "6.9"),
        driver_builds: 28_000..=LATEST,
    },
    Family {
        name: "Core Ultra 200V (Lunar Lake)",
        pci_ids: &[0x6420..=0x64b0],
        discrete: false,
        kernel: ("xe", "6.12"),
        driver_builds: 30_000..=LATEST,
    },
    Family {
        name: "Core Ultra 300 (Panther Lake)",
        pci_ids: &[0xb080..=0xb0b0, 0xfd80..=0xfd81],
        discrete: false,
        kernel: ("xe", "6.17"),
        driver_builds: 32_000..=LATEST,
    },
    Family {
        name: "Nova Lake",
        pci_ids: &[0xd740..=0xd74b, 0xd750..=0xd757, 0xd75f..=0xd75f],
        discrete: false,
        kernel: ("xe", "6.19"),
        driver_builds: 35_000..=LATEST,
    },
    Family {
        name: "Crescent Island",
        pci_ids: &[0x674c..=0x6750],
        discrete: true,
        kernel: ("xe", "6.19"),
        driver_builds: 35_000..=LATEST,
    },
    Family {
        name: "Data Center GPU Max (Ponte Vecchio)",
        pci_ids: &[0x0b69..=0x0b69, 0x0b6e..=0x0b6e, 0x0bd0..=0x0bd0, 0x0bd4..=0x0bdb],
        discrete: true,
        kernel: ("i915", "5.14"),
        driver_builds: 23_000..=LATEST,
    },
    Family {
        name: "Iris Xe MAX (DG1)",
        pci_ids: &[0x4905..=0x4909],
        discrete: true,
        kernel: ("i915", "5.16"),
        driver_builds: 0..=LATEST,
    },
    Family {
        name: "Iris Xe or UHD (11th to 14th generation)",
        pci_ids: &[0x4600..=0x46ff, 0x4c80..=0x4c9a, 0x9a40..=0x9af8, 0xa720..=0xa7af],
        discrete: false,
        kernel: ("i915", "5.19"),
        driver_builds: 0..=LATEST,
    },
    // Intel moved these to a separate "legacy1" driver after 24.35.
    Family {
        name: "HD or UHD (up to 10th generation)",
        pci_ids: &[
            0x0100..=0x0aff,
            0x0d00..=0x22ff,
            0x3184..=0x3eff,
            0x4500..=0x45ff,
            0x4e00..=0x4eff,
            0x5900..=0x5aff,
            0x87c0..=0x8aff,
            0x9b00..=0x9bff,
        ],
        discrete: false,
        kernel: ("i915", "5.4"),
        driver_builds: 0..=30_872,
    },
];

/// The gibibytes of the cards whose memory is less than their window, which is a power of two.
pub const CARD_MEMORY: [(u16, u64); 5] =
    [(0x56a5, 6), (0x56b3, 12), (0xe20b, 12), (0xe20c, 10), (0xe211, 24)];

impl Family {
    pub fn of(pci_id: u16) -> Option<&'static Self> {
        FAMILIES.iter().find(|family| family.pci_ids.iter().any(|ids| ids.contains(&pci_id)))
    }
}
