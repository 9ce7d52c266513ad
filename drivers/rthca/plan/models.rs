// SPDX-License-Identifier: GPL-2.0

//! What each model's usual firmware reports, for planning a profile without the card.

use super::capabilities::{EntrySizes, Resources, Supply};
use super::family::{Family, ARBEL, HERMON, TAVOR};

const MIB: u64 = 1 << 20;

/// A model of card.
#[derive(Clone, Debug)]
pub struct Model {
    /// The model's name.
    pub name: &'static str,
    /// Its family.
    pub family: &'static Family,
    /// What its firmware and BARs offer.
    pub resources: Resources,
}

impl Model {
    /// Every model.
    pub fn all() -> [Self; 6] {
        let model = |name, family, resources| Self {
            name,
            family,
            resources,
        };
        [
            model("tavor", &TAVOR, tavor()),
            model("arbel-tavor", &TAVOR, tavor()),
            model("arbel", &ARBEL, arbel()),
            model(
                "sinai",
                &ARBEL,
                Resources {
                    mpts: supply(23, 16),
                    ..arbel()
                },
            ),
            model("hermon", &HERMON, hermon()),
            model("connectx3", &HERMON, hermon()),
        ]
    }

    /// Gives a card with memory of its own another amount of it.
    pub fn with_memory(mut self, bytes: u64) -> Option<Self> {
        let firmware = self
            .resources
            .bar4_bytes
            .checked_sub(self.resources.memory_bytes)?;
        self.resources.memory_bytes = bytes.checked_sub(firmware)?;
        self.resources.memory_start = 0;
        self.resources.bar4_bytes = bytes;
        self.resources.visible_memory_bytes = bytes;
        Some(self)
    }

    /// Gives the card another size of UAR area, with BlueFlame pages to match if it has them.
    pub fn with_bar2(mut self, bytes: u64) -> Self {
        let has_blueflame = self.resources.bar2_bytes > self.resources.uar_bytes;
        self.resources.uar_bytes = (bytes >> u32::from(has_blueflame)).max(MIB);
        self.resources.bar2_bytes = bytes;
        self
    }
}

fn supply(log_max: u32, reserved: u64) -> Supply {
    Supply {
        max: 1 << log_max,
        reserved,
    }
}

fn arbel() -> Resources {
    Resources {
        qps: supply(24, 1024),
        cqs: supply(24, 128),
        srqs: supply(10, 64),
        eqs: supply(6, 1),
        mpts: supply(24, 16),
        mtts: supply(32, 16),
        pds: supply(24, 4),
        max_mcgs: 1 << 13,
        max_rdbs_per_qp: 128,
        reserved_uars: 1,
        uar_bytes: 8 * MIB,
        bar2_bytes: 8 * MIB,
        memory_bytes: 523_264 * MIB,
        min_page_bytes: 4096,
        entry_sizes: EntrySizes {
            qpc: 256,
            eqpc: 64,
            rdb: 32,
            cqc: 64,
            srqc: 32,
            eqc: 64,
            mpt: 64,
            uar_scratch: 32,
            ..EntrySizes::default()
        },
        ..Resources::default()
    }
}

fn tavor() -> Resources {
    let arbel = arbel();
    Resources {
        pds: supply(24, 0),
        max_udavs: 1 << 24,
        bar4_bytes: 128 * MIB,
        visible_memory_bytes: 128 * MIB,
        memory_bytes: 122 * MIB,
        entry_sizes: EntrySizes {
            eqpc: 32,
            ..arbel.entry_sizes
        },
        ..arbel
    }
}

fn hermon() -> Resources {
    Resources {
        qps: supply(24, 64),
        cqs: supply(24, 128),
        srqs: supply(23, 64),
        eqs: supply(9, 4),
        mpts: supply(24, 16),
        mtts: Supply {
            max: 0,
            reserved: 16,
        },
        pds: supply(23, 4),
        max_mcgs: 1 << 16,
        max_rdbs_per_qp: 128,
        reserved_uars: 1,
        uar_bytes: 4 * MIB,
        bar2_bytes: 8 * MIB,
        memory_bytes: 1 << 40,
        min_page_bytes: 4096,
        entry_sizes: EntrySizes {
            qpc: 256,
            auxc: 1,
            altc: 64,
            rdb: 32,
            cqc: 128,
            srqc: 128,
            eqc: 128,
            mpt: 64,
            cmpt: 64,
            ..EntrySizes::default()
        },
        ..Resources::default()
    }
}
