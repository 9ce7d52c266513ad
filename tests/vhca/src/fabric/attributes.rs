// SPDX-License-Identifier: GPL-2.0

//! Wire layouts of the subnet management attributes.

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(super) const NOTICE: u16 = 0x0002;
pub(super) const NODE_DESCRIPTION: u16 = 0x0010;
pub(super) const NODE_INFO: u16 = 0x0011;
pub(super) const SWITCH_INFO: u16 = 0x0012;
pub(super) const GUID_INFO: u16 = 0x0014;
pub(super) const PORT_INFO: u16 = 0x0015;
pub(super) const PKEY_TABLE: u16 = 0x0016;
pub(super) const SL_TO_VL_TABLE: u16 = 0x0017;
pub(super) const VL_ARBITRATION_TABLE: u16 = 0x0018;
pub(super) const LINEAR_FORWARDING_TABLE: u16 = 0x0019;
pub(super) const MULTICAST_FORWARDING_TABLE: u16 = 0x001b;
pub(super) const MELLANOX_PORT_INFO: u16 = 0xff90;

/// Two four-bit fields in one byte.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(super) struct Nibbles(u8);

impl Nibbles {
    pub(super) fn new(high: u8, low: u8) -> Self {
        Self((high << 4) | (low & 0xf))
    }

    pub(super) fn high(self) -> u8 {
        self.0 >> 4
    }

    pub(super) fn low(self) -> u8 {
        self.0 & 0xf
    }

    pub(super) fn set_high(&mut self, high: u8) {
        *self = Self::new(high, self.low());
    }

    pub(super) fn set_low(&mut self, low: u8) {
        *self = Self::new(self.high(), low);
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct NodeInfo {
    pub base_version: u8,
    pub class_version: u8,
    pub node_type: u8,
    pub ports: u8,
    pub system_image_guid: U64,
    pub node_guid: U64,
    pub port_guid: U64,
    pub partition_cap: U16,
    pub device_id: U16,
    pub revision: U32,
    pub local_port: u8,
    pub vendor_id: [u8; 3],
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct PortInfo {
    pub mkey: U64,
    pub gid_prefix: U64,
    pub lid: U16,
    pub sm_lid: U16,
    pub capability_mask: U32,
    pub diagnostic_code: U16,
    pub mkey_lease_seconds: U16,
    pub local_port: u8,
    pub width_enabled: u8,
    pub width_supported: u8,
    pub width_active: u8,
    pub speed_supported_and_state: Nibbles,
    pub physical_state_and_down_default: Nibbles,
    /// M_Key protection in the top two bits, LMC in the bottom three.
    pub protection_and_lmc: u8,
    pub speed_active_and_enabled: Nibbles,
    pub neighbor_mtu_and_sm_sl: Nibbles,
    pub vl_cap_and_init_type: Nibbles,
    pub vl_high_limit: u8,
    pub vl_arbitration_high_cap: u8,
    pub vl_arbitration_low_cap: u8,
    pub init_reply_and_mtu_cap: Nibbles,
    pub stall_count_and_queue_life: u8,
    pub operational_vls_and_filters: Nibbles,
    pub mkey_violations: U16,
    pub pkey_violations: U16,
    pub qkey_violations: U16,
    pub guid_cap: u8,
    /// ClientReregister in the top bit, the subnet time-out in the bottom five.
    pub reregister_and_timeout: u8,
    pub response_time: u8,
    pub error_thresholds: u8,
    pub max_credit_hint: U16,
    pub round_trip_latency: U32,
    pub capability_mask2: U16,
    pub extended_active_and_supported: Nibbles,
    pub extended_enabled: u8,
}

/// Mellanox's ExtendedPortInfo. Each speed field is a mask whose bit 0 is FDR10.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct MellanoxPortInfo {
    /// Which speeds a Set changes.
    pub change_enable: U32,
    pub supported: U32,
    pub enabled: U32,
    pub active: U32,
    pub reserved: [u8; 48],
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct SwitchInfo {
    pub linear_cap: U16,
    pub random_cap: U16,
    pub multicast_cap: U16,
    pub linear_top: U16,
    pub default_ports: [u8; 3],
    /// The packet lifetime in the top five bits, then PortStateChange.
    pub lifetime_and_state_change: u8,
    /// Partition enforcement, raw filters and an enhanced port 0: our switch has none.
    pub options: [u8; 52],
}

/// A generic notice.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Notice {
    pub generic_and_type: u8,
    pub producer_type: [u8; 3],
    pub trap_number: U16,
    pub issuer_lid: U16,
    pub toggle_and_count: U16,
    pub details: [u8; 54],
}
