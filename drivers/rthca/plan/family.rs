// SPDX-License-Identifier: GPL-2.0

//! What the profile must know of each family, and the firmware does not report.

use super::layout::TableKind;
use super::request::Request;
use super::setting::{Setting, Value};

/// The fixed facts of one family of cards.
#[derive(Debug, PartialEq, Eq)]
pub struct Family {
    /// Names the family's profile file.
    pub name: &'static str,
    /// The tables that INIT_HCA is given.
    pub tables: &'static [TableKind],
    /// The settings that the family has.
    pub settings: &'static [SettingRange],
    /// Whether the tables live in memory on the card, rather than in host memory (ICM).
    pub on_card_memory: bool,
    /// Whether the firmware counts MTTs in segments, rather than in entries.
    pub counts_mtt_segments: bool,
    /// Whether a QP context holds only the low 32 bits of its RDB address.
    pub short_rdb_address: bool,
    /// The size of the block of special QPs.
    pub special_qps: u32,
    /// The alignment of the block of special QPs.
    pub special_qp_alignment: u32,
    /// The UAR pages that are never handed out, whatever the firmware reserves.
    pub fixed_uars: u32,
    /// The UAR pages that are skipped after the firmware's reserved ones.
    pub skipped_uars: u32,
    /// The most event queues that are worth a context.
    pub event_queues: u32,
    /// The size of a multicast table entry, which bounds the QPs in a group.
    pub multicast_entry_bytes: u32,
}

/// The values that a family's formats allow for one setting, and the automatic one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SettingRange {
    /// The setting.
    pub setting: Setting,
    /// The lowest value.
    pub min: u32,
    /// The highest value.
    pub max: u32,
    /// The automatic value, or `None` for all that the card has.
    pub default: Option<u32>,
}

const fn range(setting: Setting, min: u32, default: Option<u32>, max: u32) -> SettingRange {
    SettingRange {
        setting,
        min,
        max,
        default,
    }
}

// The user libraries split their QP table into 256 parts.
const INFINIHOST_QPS: SettingRange = range(Setting::Qps, 8, Some(16), 24);
const INFINIHOST_SRQS: SettingRange = range(Setting::Srqs, 1, None, 24);
const INFINIHOST_MPTS: SettingRange = range(Setting::Mpts, 1, Some(17), 24);
const INFINIHOST_RDBS: SettingRange = range(Setting::RdbsPerQp, 0, Some(2), 7);
const CQS: SettingRange = range(Setting::Cqs, 1, Some(16), 24);
const MTTS: SettingRange = range(Setting::Mtts, 1, Some(20), 31);
const MCGS: SettingRange = range(Setting::Mcgs, 1, Some(13), 20);
const UARS: SettingRange = range(Setting::Uars, 1, None, 15);
const MSI_X: SettingRange = range(Setting::MsiX, 0, Some(1), u32::MAX);
const COMMAND_TIMEOUT: SettingRange = range(Setting::CommandTimeout, 1, Some(60), u32::MAX);

/// InfiniHost, and InfiniHost III in its compatibility mode.
pub static TAVOR: Family = Family {
    name: "tavor",
    tables: &[
        TableKind::Qpc,
        TableKind::Eqpc,
        TableKind::Rdb,
        TableKind::Cqc,
        TableKind::Srqc,
        TableKind::Eqc,
        TableKind::Mpt,
        TableKind::Mtt,
        TableKind::Mcg,
        TableKind::Udav,
        TableKind::UarScratch,
    ],
    settings: &[
        INFINIHOST_QPS,
        CQS,
        INFINIHOST_SRQS,
        INFINIHOST_MPTS,
        MTTS,
        // INIT_HCA counts the segment size up from 64 bytes.
        range(Setting::MttsPerSegment, 3, Some(3), 5),
        MCGS,
        INFINIHOST_RDBS,
        range(Setting::Udavs, 1, Some(15), 24),
        UARS,
        MSI_X,
        COMMAND_TIMEOUT,
    ],
    on_card_memory: true,
    counts_mtt_segments: true,
    short_rdb_address: true,
    special_qps: 4,
    special_qp_alignment: 2,
    fixed_uars: 0,
    skipped_uars: 1,
    event_queues: 32,
    multicast_entry_bytes: 256,
};

/// The mem-free InfiniHost III cards, Sinai included.
pub static ARBEL: Family = Family {
    name: "arbel",
    tables: &[
        TableKind::Qpc,
        TableKind::Eqpc,
        TableKind::Rdb,
        TableKind::Cqc,
        TableKind::Srqc,
        TableKind::Eqc,
        TableKind::Mpt,
        TableKind::Mtt,
        TableKind::Mcg,
        TableKind::Uarc,
        TableKind::UarScratch,
        TableKind::Eec,
        TableKind::Eeec,
    ],
    settings: &[
        INFINIHOST_QPS,
        CQS,
        INFINIHOST_SRQS,
        INFINIHOST_MPTS,
        MTTS,
        range(Setting::MttsPerSegment, 1, Some(3), 5),
        MCGS,
        INFINIHOST_RDBS,
        UARS,
        // libmthca needs a page at each end of the UAR context, and keeps two pages between them.
        range(Setting::UarcSize, 14, Some(18), 24),
        MSI_X,
        COMMAND_TIMEOUT,
    ],
    on_card_memory: false,
    counts_mtt_segments: false,
    ..TAVOR
};

/// ConnectX, ConnectX-2 and ConnectX-3.
pub static HERMON: Family = Family {
    name: "hermon",
    tables: &[
        TableKind::Cmpt,
        TableKind::Qpc,
        TableKind::Auxc,
        TableKind::Altc,
        TableKind::Rdb,
        TableKind::Cqc,
        TableKind::Srqc,
        TableKind::Eqc,
        TableKind::Mpt,
        TableKind::Mtt,
        TableKind::Mcg,
    ],
    settings: &[
        // mlx4 asks for 2^18 and withholds half for Ethernet. Bit 23 of a QP number means XRC.
        range(Setting::Qps, 8, Some(17), 23),
        CQS,
        range(Setting::Srqs, 1, Some(16), 24),
        range(Setting::Mpts, 1, Some(19), 24),
        MTTS,
        range(Setting::MttsPerSegment, 0, Some(0), 7),
        MCGS,
        range(Setting::RdbsPerQp, 0, Some(4), 7),
        UARS,
        MSI_X,
        COMMAND_TIMEOUT,
    ],
    on_card_memory: false,
    counts_mtt_segments: false,
    short_rdb_address: false,
    special_qps: 8,
    special_qp_alignment: 8,
    // These pages hold the event queues' doorbells.
    fixed_uars: 128,
    skipped_uars: 0,
    event_queues: 128,
    multicast_entry_bytes: 1024,
};

/// Every family.
pub static ALL: [&Family; 3] = [&TAVOR, &ARBEL, &HERMON];

impl Family {
    /// The range of `setting`, if the family has it.
    pub fn range(&self, setting: Setting) -> Option<&SettingRange> {
        self.settings.iter().find(|range| range.setting == setting)
    }

    /// The value of a setting that no firmware limit bounds, which is known before the card starts.
    pub fn plain_value(&self, setting: Setting, request: &Request) -> u32 {
        self.range(setting)
            .map_or(0, |range| match request.value(setting) {
                Value::Explicit(value) => value.max(range.min).min(range.max),
                Value::Auto => range.default.unwrap_or(range.max),
            })
    }
}

impl Setting {
    /// The default as a number, unless it depends on the card or on RAM.
    pub fn common_default(self, crash_kernel: bool) -> Value {
        let mut defaults = ALL
            .iter()
            .filter_map(|family| Some(family.range(self)?.default));
        let first = defaults.next().flatten();
        let common = first.filter(|_| self != Self::Mtts && defaults.all(|other| other == first));
        let in_crash_kernel = self.in_crash_kernel().filter(|_| crash_kernel);
        common.map_or(Value::Auto, |usual| {
            Value::Explicit(in_crash_kernel.unwrap_or(usual))
        })
    }
}
