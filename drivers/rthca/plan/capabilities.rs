// SPDX-License-Identifier: GPL-2.0

//! What a card's firmware and BARs offer, in terms that all families share.

use super::family::Family;
use super::layout::TableKind;
use super::sizing;
use super::units::{Bytes, Log2};
use core::fmt;

/// Everything that the firmware reports. Nothing in it is trusted before [`Capabilities::check`].
#[derive(Clone, Debug)]
pub struct Capabilities {
    /// The family's fixed facts.
    pub family: &'static Family,
    /// What the profile is fitted to.
    pub resources: Resources,
    /// The limits of each queue.
    pub queues: sizing::Limits,
    /// The RDMA reads and atomics that one QP can have outstanding as the requester.
    pub reads_per_qp: Log2,
    /// The bytes in a message.
    pub message_bytes: Log2,
    /// The ports.
    pub ports: Ports,
    /// Optional features.
    pub features: Features,
}

/// How many objects of one kind the firmware can handle, and how many it keeps for itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Supply {
    /// The most that a table may hold.
    pub max: u64,
    /// The firmware's own, numbered from 0.
    pub reserved: u64,
}

/// The bytes in one entry of each table; 0 for a table that the family lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EntrySizes {
    /// QP context.
    pub qpc: u64,
    /// Extended QP context (InfiniHost).
    pub eqpc: u64,
    /// Auxiliary QP context (ConnectX).
    pub auxc: u64,
    /// Alternate path context (ConnectX).
    pub altc: u64,
    /// One incoming RDMA read or atomic: RDB, or RDMARC. It is 32 on InfiniHost.
    pub rdb: u64,
    /// CQ context.
    pub cqc: u64,
    /// SRQ context.
    pub srqc: u64,
    /// EQ context.
    pub eqc: u64,
    /// Memory protection entry: MPT, or dMPT. It is 64 on Tavor.
    pub mpt: u64,
    /// Control MPT (ConnectX).
    pub cmpt: u64,
    /// UAR scratch pad (InfiniHost).
    pub uar_scratch: u64,
}

/// The numbers that bound a profile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// Queue pairs.
    pub qps: Supply,
    /// Completion queues.
    pub cqs: Supply,
    /// Shared receive queues; a `max` of 0 if the firmware has none.
    pub srqs: Supply,
    /// Event queues.
    pub eqs: Supply,
    /// Memory protection entries.
    pub mpts: Supply,
    /// Translation entries, but segments on Tavor; a `max` of 0 if the firmware states none.
    pub mtts: Supply,
    /// Protection domains.
    pub pds: Supply,
    /// Multicast table entries.
    pub max_mcgs: u64,
    /// Address vectors in on-card memory (Tavor).
    pub max_udavs: u64,
    /// Incoming RDMA reads and atomics that one QP can have outstanding.
    pub max_rdbs_per_qp: u64,
    /// UAR pages that the firmware keeps.
    pub reserved_uars: u64,
    /// The size of the UAR pages as the firmware states it, without the BlueFlame pages.
    pub uar_bytes: u64,
    /// The size of BAR 2; 0 if it is missing.
    pub bar2_bytes: u64,
    /// The size of BAR 4; 0 if it is missing.
    pub bar4_bytes: u64,
    /// The on-card memory that the firmware says BAR 4 shows; 0 if it is hidden or absent.
    pub visible_memory_bytes: u64,
    /// Where tables may start: the first address of on-card memory, or 0 in ICM.
    pub memory_start: u64,
    /// The room for tables: on-card memory below the firmware, or the ICM limit.
    pub memory_bytes: u64,
    /// The smallest page that the card can map.
    pub min_page_bytes: u64,
    /// The size of each table's entries.
    pub entry_sizes: EntrySizes,
}

/// What the card's ports have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ports {
    /// The number of ports.
    pub count: u8,
    /// The length of a port's GID table.
    pub gids: u32,
    /// The length of a port's P_Key table.
    pub pkeys: u32,
    /// The largest MTU, in InfiniBand's encoding (1 is 256 bytes, 5 is 4096).
    pub mtu: u8,
    /// The virtual lanes, as the firmware encodes them.
    pub virtual_lanes: u8,
    /// The link widths, as a PortInfo mask.
    pub widths: u8,
    /// The static rates, one bit each.
    pub static_rates: u16,
    /// The local CA ACK delay, as an exponent.
    pub ack_delay: u8,
}

/// The shape of the BlueFlame pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlueFlame {
    /// The bytes in one register.
    pub register_bytes: u32,
    /// The registers in one page.
    pub registers_per_page: u32,
}

/// What a card may or may not do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    /// Atomic operations.
    pub atomics: bool,
    /// Automatic path migration.
    pub path_migration: bool,
    /// Counts P_Key violations.
    pub bad_pkey_counter: bool,
    /// Counts Q_Key violations.
    pub bad_qkey_counter: bool,
    /// Raw multicast.
    pub raw_multicast: bool,
    /// Checks an address vector's port against its QP's.
    pub ud_port_check: bool,
    /// Computes and checks IPoIB checksums.
    pub ipoib_checksum: bool,
    /// Can keep a QP's multicast from looping back to it.
    pub block_multicast_loopback: bool,
    /// The bytes in a large send, if the card can segment one.
    pub large_send_bytes: Option<Log2>,
    /// Memory windows.
    pub memory_windows: bool,
    /// Fast registration work requests.
    pub fast_registration: bool,
    /// Local invalidation.
    pub local_invalidate: bool,
    /// Send with invalidate.
    pub remote_invalidate: bool,
    /// The L_Key that bypasses translation, for kernel QPs.
    pub reserved_lkey: Option<u32>,
    /// BlueFlame as the firmware offers it. The profile says whether BAR 2 has its pages.
    pub blueflame: Option<BlueFlame>,
}

/// Why a card's capabilities cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapabilityError {
    /// A value is outside what any card could mean.
    OutOfRange {
        /// The value's name.
        name: &'static str,
        /// What the firmware said.
        value: u64,
        /// The least that makes sense.
        min: u64,
        /// The most that makes sense.
        max: u64,
    },
    /// A table's entries could not be aligned to their size.
    EntrySize(TableKind, u64),
    /// A BAR is missing, or smaller than the firmware says.
    SmallBar {
        /// The BAR's number.
        bar: u8,
        /// Its size.
        bytes: u64,
        /// What the firmware says is behind it.
        needed: u64,
    },
}

impl fmt::Display for CapabilityError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::OutOfRange {
                name,
                value,
                min,
                max,
            } => {
                write!(
                    f,
                    "the firmware gives {name} as {value}, outside {min} to {max}"
                )
            }
            Self::EntrySize(table, bytes) => write!(
                f,
                "the firmware gives {} entries {bytes} bytes, not a power of two up to 4096",
                table.name()
            ),
            Self::SmallBar { bar, bytes, needed } => {
                let (size, needed) = (Bytes(bytes), Bytes(needed));
                match bytes {
                    0 => write!(f, "BAR {bar} is missing ({size})")?,
                    _ => write!(f, "BAR {bar} is {size}")?,
                }
                write!(f, ", but the firmware says that it is {needed}")
            }
        }
    }
}

fn within(
    name: &'static str,
    value: impl Into<u64>,
    min: u64,
    max: u64,
) -> Result<(), CapabilityError> {
    let value = value.into();
    if (min..=max).contains(&value) {
        return Ok(());
    }
    Err(CapabilityError::OutOfRange {
        name,
        value,
        min,
        max,
    })
}

fn bar_holds(bar: u8, bytes: u64, needed: u64) -> Result<(), CapabilityError> {
    if bytes < needed {
        return Err(CapabilityError::SmallBar { bar, bytes, needed });
    }
    Ok(())
}

impl Capabilities {
    /// Refuses values that no working card reports, so that later arithmetic can rely on them.
    pub fn check(&self, page: Log2) -> Result<(), CapabilityError> {
        let (queues, ports) = (&self.queues, &self.ports);
        within("the number of ports", ports.count, 1, 2)?;
        within("the GID table length", ports.gids, 1, 1 << 15)?;
        within("the P_Key table length", ports.pkeys, 1, 1 << 15)?;
        within("the MTU code", ports.mtu, 1, 5)?;
        within("log2 of the QP depth", queues.log_queue_depth, 6, 24)?;
        within("log2 of the SRQ depth", queues.log_shared_depth, 0, 24)?;
        within("log2 of the CQ depth", queues.log_completion_depth, 6, 24)?;
        within("the gather entries", queues.send_entries, 1, 255)?;
        within("the scatter entries", queues.receive_entries, 1, 255)?;
        within("the send WQE size", queues.send_bytes, 128, 0xffff)?;
        within("the receive WQE size", queues.receive_bytes, 64, 0xffff)?;
        within("the reads per QP", self.reads_per_qp.value(), 1, 1 << 16)?;
        within("the message size", self.message_bytes.value(), 256, 1 << 31)?;
        self.resources.check(self.family, page)
    }
}

impl Resources {
    /// Every value by name, so that a card's resources can be published and read back.
    pub fn fields(&mut self) -> [(&'static str, &mut u64); Self::FIELDS] {
        let sizes = &mut self.entry_sizes;
        [
            ("max_qp", &mut self.qps.max),
            ("reserved_qp", &mut self.qps.reserved),
            ("max_cq", &mut self.cqs.max),
            ("reserved_cq", &mut self.cqs.reserved),
            ("max_srq", &mut self.srqs.max),
            ("reserved_srq", &mut self.srqs.reserved),
            ("max_eq", &mut self.eqs.max),
            ("reserved_eq", &mut self.eqs.reserved),
            ("max_mpt", &mut self.mpts.max),
            ("reserved_mpt", &mut self.mpts.reserved),
            ("max_mtt", &mut self.mtts.max),
            ("reserved_mtt", &mut self.mtts.reserved),
            ("max_pd", &mut self.pds.max),
            ("reserved_pd", &mut self.pds.reserved),
            ("max_mcg", &mut self.max_mcgs),
            ("max_udav", &mut self.max_udavs),
            ("max_rdb_per_qp", &mut self.max_rdbs_per_qp),
            ("reserved_uar", &mut self.reserved_uars),
            ("uar_bytes", &mut self.uar_bytes),
            ("bar2_bytes", &mut self.bar2_bytes),
            ("bar4_bytes", &mut self.bar4_bytes),
            ("visible_memory_bytes", &mut self.visible_memory_bytes),
            ("memory_start", &mut self.memory_start),
            ("memory_bytes", &mut self.memory_bytes),
            ("min_page_bytes", &mut self.min_page_bytes),
            ("qpc_entry_bytes", &mut sizes.qpc),
            ("eqpc_entry_bytes", &mut sizes.eqpc),
            ("auxc_entry_bytes", &mut sizes.auxc),
            ("altc_entry_bytes", &mut sizes.altc),
            ("rdb_entry_bytes", &mut sizes.rdb),
            ("cqc_entry_bytes", &mut sizes.cqc),
            ("srqc_entry_bytes", &mut sizes.srqc),
            ("eqc_entry_bytes", &mut sizes.eqc),
            ("mpt_entry_bytes", &mut sizes.mpt),
            ("cmpt_entry_bytes", &mut sizes.cmpt),
            ("uar_scratch_entry_bytes", &mut sizes.uar_scratch),
        ]
    }

    /// The length of [`Resources::fields`].
    pub const FIELDS: usize = 36;

    pub(super) fn check(&self, family: &Family, page: Log2) -> Result<(), CapabilityError> {
        // The firmware states each reserved count in four bits, at most as an exponent.
        const MAX_RESERVED: u64 = 1 << 15;
        for (name, reserved) in [
            ("the reserved QPs", self.qps.reserved),
            ("the reserved CQs", self.cqs.reserved),
            ("the reserved SRQs", self.srqs.reserved),
            ("the reserved EQs", self.eqs.reserved),
            ("the reserved MPTs", self.mpts.reserved),
            ("the reserved MTTs", self.mtts.reserved),
            ("the reserved PDs", self.pds.reserved),
            ("the reserved UARs", self.reserved_uars),
        ] {
            within(name, reserved, 0, MAX_RESERVED)?;
        }
        // The driver cannot work without a command, an asynchronous and a completion queue.
        within(
            "the number of EQs",
            Log2::floor(self.eqs.max).value(),
            self.eqs.reserved.saturating_add(3),
            MAX_RESERVED,
        )?;
        within(
            "the number of PDs",
            self.pds.max,
            self.pds.reserved.saturating_add(4),
            u64::MAX,
        )?;
        within("the smallest page", self.min_page_bytes, 1, page.value())?;
        within("the UAR area", self.uar_bytes, page.value(), 1 << 40)?;
        within("the start of card memory", self.memory_start, 0, 1 << 62)?;
        within("the size of context memory", self.memory_bytes, 1, 1 << 62)?;
        bar_holds(2, self.bar2_bytes, self.uar_bytes)?;
        bar_holds(4, self.bar4_bytes, self.visible_memory_bytes)?;

        for &table in family.tables {
            let Some(bytes) = self.entry_sizes.of(table) else {
                continue;
            };
            let unused = bytes == 0
                && (table == TableKind::UarScratch
                    || table == TableKind::Srqc && self.srqs.max == 0);
            if !(unused || bytes.is_power_of_two() && bytes <= 4096) {
                return Err(CapabilityError::EntrySize(table, bytes));
            }
        }
        Ok(())
    }
}

impl EntrySizes {
    /// The entry size of `table`, if it is the firmware that sets it.
    pub(super) fn of(&self, table: TableKind) -> Option<u64> {
        Some(match table {
            TableKind::Qpc => self.qpc,
            TableKind::Eqpc => self.eqpc,
            TableKind::Auxc => self.auxc,
            TableKind::Altc => self.altc,
            TableKind::Rdb => self.rdb,
            TableKind::Cqc => self.cqc,
            TableKind::Srqc => self.srqc,
            TableKind::Eqc => self.eqc,
            TableKind::Mpt => self.mpt,
            TableKind::Cmpt => self.cmpt,
            TableKind::UarScratch => self.uar_scratch,
            _ => return None,
        })
    }
}
