// SPDX-License-Identifier: GPL-2.0

//! Where each context table lies, in ICM or in on-card memory.

use super::grant::{Grants, Inputs};
use super::setting::Setting;
use super::units::Log2;

/// The bytes in one translation entry.
pub(super) const MTT_ENTRY: Log2 = Log2::saturating(3);
const ADDRESS_VECTOR_BYTES: u64 = 32;
/// Each of the four kinds of cMPT has room for every 24-bit number, however few are used.
const CMPTS_PER_KIND: u32 = 1 << 24;

/// A table that the card is told of in INIT_HCA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    /// QP contexts.
    Qpc,
    /// Extended QP contexts (InfiniHost).
    Eqpc,
    /// Auxiliary QP contexts (ConnectX).
    Auxc,
    /// Alternate path contexts (ConnectX).
    Altc,
    /// Incoming RDMA reads and atomics. An entry here is the whole block of one QP.
    Rdb,
    /// CQ contexts.
    Cqc,
    /// SRQ contexts.
    Srqc,
    /// EQ contexts.
    Eqc,
    /// Memory protection entries.
    Mpt,
    /// All four kinds of control MPT (ConnectX); see [`Layout::cmpt`].
    Cmpt,
    /// Translations. An entry here is one segment.
    Mtt,
    /// Multicast groups: the hash buckets, then the overflow entries.
    Mcg,
    /// Address vectors (Tavor).
    Udav,
    /// Doorbell records (Arbel). An entry here is the whole context of one UAR.
    Uarc,
    /// The UARs' scratch pads (InfiniHost).
    UarScratch,
    /// End-to-end contexts (Arbel). There are none, but the table needs an address of its own.
    Eec,
    /// Extended end-to-end contexts (Arbel), likewise.
    Eeec,
}

impl TableKind {
    /// The number of kinds.
    pub const COUNT: usize = Self::Eeec as usize + 1;

    /// The table's usual name.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Qpc => "QPC",
            Self::Eqpc => "EQPC",
            Self::Auxc => "AUXC",
            Self::Altc => "ALTC",
            Self::Rdb => "RDB",
            Self::Cqc => "CQC",
            Self::Srqc => "SRQC",
            Self::Eqc => "EQC",
            Self::Mpt => "MPT",
            Self::Cmpt => "cMPT",
            Self::Mtt => "MTT",
            Self::Mcg => "MCG",
            Self::Udav => "UDAV",
            Self::Uarc => "UARC",
            Self::UarScratch => "UAR scratch",
            Self::Eec => "EEC",
            Self::Eeec => "EEEC",
        }
    }

    /// The settings that give the number of entries, and the size of each.
    pub const fn sized_by(self) -> (Option<Setting>, Option<Setting>) {
        match self {
            Self::Qpc | Self::Eqpc | Self::Auxc | Self::Altc => (Some(Setting::Qps), None),
            Self::Rdb => (Some(Setting::Qps), Some(Setting::RdbsPerQp)),
            Self::Cqc => (Some(Setting::Cqs), None),
            Self::Srqc => (Some(Setting::Srqs), None),
            Self::Mpt => (Some(Setting::Mpts), None),
            Self::Mtt => (Some(Setting::Mtts), Some(Setting::MttsPerSegment)),
            Self::Mcg => (Some(Setting::Mcgs), None),
            Self::Udav => (Some(Setting::Udavs), None),
            Self::Uarc => (Some(Setting::Uars), Some(Setting::UarcSize)),
            Self::UarScratch => (Some(Setting::Uars), None),
            Self::Eqc | Self::Cmpt | Self::Eec | Self::Eeec => (None, None),
        }
    }
}

/// The kinds of object that have a control MPT, in the order of their tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CmptKind {
    /// Queue pairs.
    Qp,
    /// Shared receive queues.
    Srq,
    /// Completion queues.
    Cq,
    /// Event queues.
    Eq,
}

/// The place and shape of one table. All zero for a table that the card lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// Its first address, in ICM or in on-card memory. It is a multiple of `bytes`.
    pub base: u64,
    /// The room that it has: a power of two, and in ICM at least one page.
    pub bytes: u64,
    /// The bytes in one entry: a power of two.
    pub entry_bytes: u32,
    /// The number of entries: a power of two.
    pub count: u32,
}

impl Table {
    /// The number of entries, as INIT_HCA wants it.
    pub const fn log_count(&self) -> Log2 {
        Log2::floor(self.count as u64)
    }
}

/// Every table of a card.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    tables: [Option<(TableKind, Table)>; TableKind::COUNT],
    bytes: u64,
    page_bytes: u64,
}

impl Layout {
    /// Packs the tables from the start of the card's memory, however far that reaches.
    pub(super) fn pack(inputs: &Inputs<'_>, grants: &Grants) -> Self {
        let mut tables = [None; TableKind::COUNT];
        for (slot, &kind) in tables.iter_mut().zip(inputs.family.tables) {
            *slot = Some((kind, shape(kind, inputs, grants)));
        }
        // Powers of two in falling order stay aligned with no gaps.
        tables.sort_unstable_by_key(|slot: &Option<(TableKind, Table)>| {
            slot.map(|(kind, table)| (core::cmp::Reverse(table.bytes), kind as u8))
        });
        let start = inputs.resources.memory_start;
        let mut end = start;
        for (_, table) in tables
            .iter_mut()
            .flatten()
            .filter(|(_, table)| table.bytes != 0)
        {
            table.base = end
                .checked_next_multiple_of(table.bytes)
                .unwrap_or(u64::MAX);
            end = table.base.saturating_add(table.bytes);
        }
        Self {
            tables,
            bytes: end.saturating_sub(start),
            page_bytes: inputs.host.page.value(),
        }
    }

    /// The memory that the tables span; for ICM, the size to give SET_ICM_SIZE.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The tables that the card has, in the order of their addresses.
    pub fn iter(&self) -> impl Iterator<Item = (TableKind, Table)> + '_ {
        self.tables
            .iter()
            .flatten()
            .copied()
            .filter(|(_, table)| table.bytes != 0)
    }

    /// One table.
    pub fn table(&self, kind: TableKind) -> Table {
        self.iter()
            .find(|&(other, _)| other == kind)
            .map(|(_, table)| table)
            .unwrap_or_default()
    }

    /// The part of the cMPT table that objects of one kind can use.
    pub fn cmpt(&self, kind: CmptKind) -> Table {
        let all = self.table(TableKind::Cmpt);
        if all.bytes == 0 {
            return all;
        }
        let contexts = self.table(match kind {
            CmptKind::Qp => TableKind::Qpc,
            CmptKind::Srq => TableKind::Srqc,
            CmptKind::Cq => TableKind::Cqc,
            CmptKind::Eq => TableKind::Eqc,
        });
        Table {
            base: all
                .base
                .saturating_add((all.bytes / 4).saturating_mul(kind as u64)),
            bytes: u64::from(contexts.count)
                .saturating_mul(all.entry_bytes.into())
                .max(self.page_bytes),
            entry_bytes: all.entry_bytes,
            count: contexts.count,
        }
    }

    /// The memory of the tables that grow with `setting`.
    pub fn bytes_sized_by(&self, setting: Setting) -> u64 {
        self.iter()
            .filter(|(kind, _)| {
                let (count, entry) = kind.sized_by();
                count == Some(setting) || entry == Some(setting)
            })
            .fold(0, |sum, (_, table)| sum.saturating_add(table.bytes))
    }
}

fn shape(kind: TableKind, inputs: &Inputs<'_>, grants: &Grants) -> Table {
    let (count_setting, entry_setting) = kind.sized_by();
    let count = match (kind, count_setting) {
        (_, Some(setting)) => grants.count(setting),
        (TableKind::Eqc, _) => inputs.event_queues(),
        (TableKind::Cmpt, _) => 4 * CMPTS_PER_KIND,
        _ => 0,
    };
    let unit = inputs.resources.entry_sizes.of(kind).unwrap_or(match kind {
        TableKind::Mtt => MTT_ENTRY.value(),
        TableKind::Mcg => inputs.family.multicast_entry_bytes.into(),
        TableKind::Udav => ADDRESS_VECTOR_BYTES,
        _ => 1,
    });
    let units = entry_setting.map_or(1, |setting| grants.count(setting));
    let entry_bytes = u32::try_from(unit)
        .unwrap_or(u32::MAX)
        .saturating_mul(units);
    let least = if inputs.family.on_card_memory {
        0
    } else {
        inputs.host.page.value()
    };
    Table {
        base: 0,
        bytes: u64::from(count)
            .saturating_mul(entry_bytes.into())
            .max(least),
        entry_bytes,
        count,
    }
}
