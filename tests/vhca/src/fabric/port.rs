// SPDX-License-Identifier: GPL-2.0

//! A port's addresses, keys and tables.

use std::time::{Duration, Instant};

use zerocopy::big_endian::{U16, U64};
use zerocopy::FromZeros;

use super::attributes::{Nibbles, PortInfo};
use super::link::Link;
use super::mad::DEFAULT_PKEY;
use super::trap::PendingTrap;
use super::{CardSpec, Counters, PortState, Speed};

const DEFAULT_GID_PREFIX: u64 = 0xfe80 << 48;
const FULL_MEMBER: u16 = 0x8000;
const LMC_MASK: u8 = 0x07;
const PROTECTION_SHIFT: u8 = 6;
/// PortInfo's code for VL0 to VL7.
const EIGHT_VLS: u8 = 4;
const ARBITRATION_ENTRIES: usize = 8;
/// Each service level on the lane of its number, modulo eight.
const DEFAULT_SL_TO_VL: [u8; 8] = [0x01, 0x23, 0x45, 0x67, 0x01, 0x23, 0x45, 0x67];
/// An agent answers within 4.096 µs times two to this power.
pub(super) const RESPONSE_TIME: u8 = 18;

/// Bits of PortInfo's CapabilityMask.
mod capability {
    const TRAPS: u32 = 1 << 3;
    const PATH_MIGRATION: u32 = 1 << 5;
    const SL_MAPPING: u32 = 1 << 6;
    const SYSTEM_IMAGE_GUID: u32 = 1 << 11;
    pub(super) const EXTENDED_SPEEDS: u32 = 1 << 14;
    const VENDOR_CLASS: u32 = 1 << 20;
    const CAPABILITY_NOTICE: u32 = 1 << 22;
    const CLIENT_REREGISTER: u32 = 1 << 25;

    pub(super) const SWITCH: u32 = TRAPS | SL_MAPPING | SYSTEM_IMAGE_GUID;
    pub(super) const CARD: u32 =
        SWITCH | PATH_MIGRATION | VENDOR_CLASS | CAPABILITY_NOTICE | CLIENT_REREGISTER;
}

/// What a driver may set through firmware commands. `None` leaves a value alone.
#[derive(Clone, Debug, Default)]
pub struct PortSettings {
    /// PortInfo's CapabilityMask.
    pub capability_mask: Option<u32>,
    /// The node's system image GUID.
    pub system_image_guid: Option<u64>,
    /// The node's GUID.
    pub node_guid: Option<u64>,
    /// The first entry of the port's GUID table.
    pub port_guid: Option<u64>,
    /// The largest MTU, as PortInfo encodes it.
    pub mtu_cap: Option<u8>,
    /// The data lanes, as PortInfo encodes them: 4 is VL0 to VL7.
    pub vl_cap: Option<u8>,
    /// The supported widths, as a mask: 1 is 1X, 2 is 4X.
    pub width_cap: Option<u8>,
    /// Entries in the GID table.
    pub gids: Option<u16>,
    /// Entries in the P_Key table.
    pub pkeys: Option<u16>,
    /// Clears the count of Q_Key violations.
    pub reset_qkey_violations: bool,
}

/// One port of a card or a switch.
pub struct Port {
    number: u8,
    pub(super) link: Link,
    /// PortInfo, but for the fields that `link` and the tables' sizes give.
    pub(super) info: PortInfo,
    pub(super) guids: Vec<U64>,
    pub(super) pkeys: Vec<U16>,
    /// One table for each port that a packet can come from; a card has one.
    pub(super) sl_to_vl: Vec<[u8; 8]>,
    /// The low-priority table, then the high: a lane and a weight in each entry.
    pub(super) arbitration: [[[u8; 2]; ARBITRATION_ENTRIES]; 2],
    pub(super) counters: Counters,
    pub(super) traps: Vec<PendingTrap>,
    /// When the first wrong M_Key since the last right one arrived.
    pub(super) lease_start: Option<Instant>,
}

/// Whether a packet with one of these P_Keys may reach a QP with the other.
pub fn pkeys_match(a: u16, b: u16) -> bool {
    let partition = a & !FULL_MEMBER;
    partition != 0 && partition == b & !FULL_MEMBER && (a | b) & FULL_MEMBER != 0
}

/// Adds one to a violation counter, which sticks at its maximum.
pub(super) fn count(violations: &mut U16) {
    violations.set(violations.get().saturating_add(1));
}

impl Port {
    fn new(spec: &CardSpec, number: u8) -> Self {
        Self {
            number,
            link: Link::new(spec.speed),
            info: PortInfo {
                neighbor_mtu_and_sm_sl: Nibbles::new(spec.mtu_cap, 0),
                init_reply_and_mtu_cap: Nibbles::new(0, spec.mtu_cap),
                vl_cap_and_init_type: Nibbles::new(EIGHT_VLS, 0),
                operational_vls_and_filters: Nibbles::new(EIGHT_VLS, 0),
                vl_arbitration_high_cap: ARBITRATION_ENTRIES as u8,
                vl_arbitration_low_cap: ARBITRATION_ENTRIES as u8,
                ..PortInfo::new_zeroed()
            },
            guids: Vec::new(),
            pkeys: Vec::new(),
            sl_to_vl: vec![DEFAULT_SL_TO_VL],
            arbitration: FromZeros::new_zeroed(),
            counters: Counters::default(),
            traps: Vec::new(),
            lease_start: None,
        }
    }

    /// Gives the port what only ports with a LID have.
    fn addressable(mut self, spec: &CardSpec, mut capabilities: u32) -> Self {
        if spec.speed == Speed::Fdr {
            capabilities |= capability::EXTENDED_SPEEDS;
        }
        self.info.gid_prefix.set(DEFAULT_GID_PREFIX);
        self.info.response_time = RESPONSE_TIME;
        self.pkeys.push(DEFAULT_PKEY.into());
        self.configure(&PortSettings {
            capability_mask: Some(capabilities),
            port_guid: Some(spec.node_guid + u64::from(self.number)),
            gids: Some(spec.gids),
            pkeys: Some(spec.pkeys),
            ..PortSettings::default()
        });
        self
    }

    pub(super) fn of_card(spec: &CardSpec, number: u8) -> Self {
        Self::new(spec, number).addressable(spec, capability::CARD)
    }

    pub(super) fn of_switch(spec: &CardSpec, number: u8) -> Self {
        let mut port = Self::new(spec, number);
        port.sl_to_vl = vec![DEFAULT_SL_TO_VL; usize::from(spec.ports) + 1];
        port.link.open = true;
        port
    }

    /// A switch's port 0, which has no cable and is always Active.
    pub(super) fn managing_switch(spec: &CardSpec) -> Self {
        let mut port = Self::of_switch(spec, 0).addressable(spec, capability::SWITCH);
        port.link.wire_internally();
        port
    }

    pub(super) fn configure(&mut self, settings: &PortSettings) {
        let info = &mut self.info;
        if let Some(mask) = settings.capability_mask {
            info.capability_mask.set(mask);
        }
        if let Some(cap) = settings.mtu_cap {
            info.init_reply_and_mtu_cap.set_low(cap);
            let mtu = &mut info.neighbor_mtu_and_sm_sl;
            mtu.set_high(mtu.high().min(cap));
        }
        if let Some(cap) = settings.vl_cap {
            info.vl_cap_and_init_type.set_high(cap);
            let lanes = &mut info.operational_vls_and_filters;
            lanes.set_high(lanes.high().min(cap));
        }
        if settings.reset_qkey_violations {
            info.qkey_violations.set(0);
        }
        if let Some(widths) = settings.width_cap {
            self.link.support_widths(widths);
        }
        // Entry 0 of each table always exists: NodeInfo and the default partition need it.
        if let Some(gids) = settings.gids {
            self.guids.resize(gids.max(1).into(), U64::ZERO);
        }
        if let Some(pkeys) = settings.pkeys {
            self.pkeys.resize(pkeys.max(1).into(), U16::ZERO);
        }
        if let Some(guid) = settings.port_guid {
            self.guids[0].set(guid);
        }
    }

    /// The port's number on its node.
    pub fn number(&self) -> u8 {
        self.number
    }

    /// The logical state of the link.
    pub fn state(&self) -> PortState {
        self.link.state
    }

    /// The base LID, or 0 until the subnet manager assigns one.
    pub fn lid(&self) -> u16 {
        self.info.lid.get()
    }

    /// How many low bits of the LID are path bits.
    pub fn lmc(&self) -> u8 {
        self.info.protection_and_lmc & LMC_MASK
    }

    /// Whether a packet for `dlid` is for this port.
    pub fn owns_lid(&self, dlid: u16) -> bool {
        self.lid() != 0 && dlid >> self.lmc() == self.lid() >> self.lmc()
    }

    /// An entry of the GID table.
    pub fn gid(&self, index: usize) -> Option<[u8; 16]> {
        let guid = *self.guids.get(index)?;
        Some(zerocopy::transmute!([self.info.gid_prefix, guid]))
    }

    /// Finds a GID in the table. The default prefix is always accepted.
    pub fn gid_index(&self, gid: &[u8; 16]) -> Option<usize> {
        let [prefix, guid]: [U64; 2] = zerocopy::transmute!(*gid);
        let ours = prefix == self.info.gid_prefix || prefix == DEFAULT_GID_PREFIX;
        let index = self.guids.iter().position(|&entry| entry == guid);
        index.filter(|_| ours && guid != 0)
    }

    /// An entry of the P_Key table.
    pub fn pkey(&self, index: usize) -> Option<u16> {
        self.pkeys.get(index).map(|pkey| pkey.get())
    }

    /// The first entry of the P_Key table that admits a packet with `packet_pkey`.
    pub fn matching_pkey(&self, packet_pkey: u16) -> Option<usize> {
        let admits = |pkey: &U16| pkeys_match(pkey.get(), packet_pkey);
        self.pkeys.iter().position(admits)
    }

    /// The link's MTU, as PortInfo encodes it.
    pub fn active_mtu(&self) -> u8 {
        self.info.neighbor_mtu_and_sm_sl.high()
    }

    /// PortInfo's CapabilityMask.
    pub fn capability_mask(&self) -> u32 {
        self.info.capability_mask.get()
    }

    /// The performance counters.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// M_KeyProtectBits: 0 shows the key to anyone, 1 hides it, 2 and 3 refuse reads too.
    pub(super) fn mkey_protection(&self) -> u8 {
        self.info.protection_and_lmc >> PROTECTION_SHIFT
    }

    pub(super) fn accepts_mkey(&self, mkey: U64) -> bool {
        self.info.mkey == 0 || self.info.mkey == mkey
    }

    /// Lets a new subnet manager read the M_Key once the old one has been silent for its lease.
    pub(super) fn expire_mkey_lease(&mut self, now: Instant) {
        let lease = Duration::from_secs(self.info.mkey_lease_seconds.get().into());
        let expired = |start: &mut Instant| !lease.is_zero() && now >= *start + lease;
        if self.lease_start.take_if(expired).is_some() {
            self.info.protection_and_lmc &= LMC_MASK;
        }
    }
}
