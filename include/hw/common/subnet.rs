// SPDX-License-Identifier: GPL-2.0

//! Management datagrams and their attributes, as the InfiniBand specification lays them out.

use super::super::layout;

pub mod class {
    pub const SUBNET: u8 = 0x01;
    pub const PERFORMANCE: u8 = 0x04;
    pub const VENDOR_FIRST: u8 = 0x09;
    pub const VENDOR_SECOND: u8 = 0x0a;
    pub const CONGESTION: u8 = 0x21;
    pub const SUBNET_DIRECTED: u8 = 0x81;
}

pub mod method {
    pub const GET: u8 = 0x01;
    pub const SET: u8 = 0x02;
    pub const TRAP: u8 = 0x05;
    pub const TRAP_REPRESS: u8 = 0x07;
}

pub mod attribute {
    pub const NODE_DESCRIPTION: u16 = 0x0010;
    pub const NODE_INFO: u16 = 0x0011;
    pub const GUID_INFO: u16 = 0x0014;
    pub const PORT_INFO: u16 = 0x0015;
    pub const PKEY_TABLE: u16 = 0x0016;
    pub const SL_TO_VL_TABLE: u16 = 0x0017;
    pub const VL_ARBITRATION_TABLE: u16 = 0x0018;
    pub const SM_INFO: u16 = 0x0020;
    pub const FIRST_OF_VENDORS: u16 = 0xff00;
    pub const MELLANOX_PORT_INFO: u16 = 0xff90;
}

/// Values of PortInfo's enabled masks that are no sets of bits.
pub mod enabled {
    pub const ALL_SPEEDS: u8 = 15;
    pub const ALL_WIDTHS: u8 = 255;
    pub const NO_EXTENDED_SPEEDS: u8 = 30;
    pub const ALL_EXTENDED_SPEEDS: u8 = 31;
}

/// The physical state in which a port looks for its peer. Setting it retrains the link.
pub const POLLING: u8 = 2;
/// Addresses whichever port a packet reaches.
pub const PERMISSIVE_LID: u16 = 0xffff;

/// The attribute in a subnet management packet.
pub type Data = [u8; 64];

layout! {
    /// A datagram of any class.
    pub struct Datagram[0x100] {
        base_version, with_base_version: u8 = 0x00[31:24];
        class, with_class: u8 = 0x00[23:16];
        class_version, with_class_version: u8 = 0x00[15:8];
        method, with_method: u8 = 0x00[7:0];
        /// Of a directed route: the packet is on its way back.
        returning, with_returning: bool = 0x04[31];
        status, with_status: u16 = 0x04[30:16];
        hop_pointer, with_hop_pointer: u8 = 0x04[15:8];
        hop_count, with_hop_count: u8 = 0x04[7:0];
        /// The low half of the transaction id. The kernel owns the high half.
        transaction, with_transaction: u32 = 0x0c[31:0];
        attribute, with_attribute: u16 = 0x10[31:16];
        modifier, with_modifier: u32 = 0x14[31:0];
        /// From here on, of the subnet classes.
        m_key, with_m_key: u64 = 0x18[63:0];
        directed_source, with_directed_source: u16 = 0x20[31:16];
        directed_destination, with_directed_destination: u16 = 0x20[15:0];
        data, with_data: [u8; 64] = 0x40;
        /// The port to leave by at each hop, from index 1.
        initial_path, with_initial_path: [u8; 64] = 0x80;
    }

    pub struct NodeInfo[0x40] {
        node_type, with_node_type: u8 = 0x00[15:8];
        ports, with_ports: u8 = 0x00[7:0];
        system_image_guid, with_system_image_guid: u64 = 0x04[63:0];
        node_guid, with_node_guid: u64 = 0x0c[63:0];
        port_guid, with_port_guid: u64 = 0x14[63:0];
        device_id, with_device_id: u16 = 0x1c[15:0];
        revision, with_revision: u32 = 0x20[31:0];
        /// The port that the request came in through.
        local_port, with_local_port: u8 = 0x24[31:24];
        vendor_id, with_vendor_id: u32 = 0x24[23:0];
    }

    /// In a Set, zero leaves the states and the enabled masks as they are.
    pub struct PortInfo[0x40] {
        m_key, with_m_key: u64 = 0x00[63:0];
        gid_prefix, with_gid_prefix: u64 = 0x08[63:0];
        lid, with_lid: u16 = 0x10[31:16];
        manager_lid, with_manager_lid: u16 = 0x10[15:0];
        capabilities, with_capabilities: u32 = 0x14[31:0];
        has_extended_speeds, with_has_extended_speeds: bool = 0x14[14];
        maps_service_levels, with_maps_service_levels: bool = 0x14[6];
        width_enabled, with_width_enabled: u8 = 0x1c[23:16];
        width_supported, with_width_supported: u8 = 0x1c[15:8];
        width_active, with_width_active: u8 = 0x1c[7:0];
        speed_supported, with_speed_supported: u8 = 0x20[31:28];
        state, with_state: u8 = 0x20[27:24];
        physical_state, with_physical_state: u8 = 0x20[23:20];
        down_default_state, with_down_default_state: u8 = 0x20[19:16];
        lmc, with_lmc: u8 = 0x20[10:8];
        speed_active, with_speed_active: u8 = 0x20[7:4];
        speed_enabled, with_speed_enabled: u8 = 0x20[3:0];
        neighbour_mtu, with_neighbour_mtu: u8 = 0x24[31:28];
        manager_service_level, with_manager_service_level: u8 = 0x24[27:24];
        lanes, with_lanes: u8 = 0x24[23:20];
        high_limit, with_high_limit: u8 = 0x24[15:8];
        high_arbitration_entries, with_high_arbitration_entries: u8 = 0x24[7:0];
        low_arbitration_entries, with_low_arbitration_entries: u8 = 0x28[31:24];
        init_type_reply, with_init_type_reply: u8 = 0x28[23:20];
        mtu, with_mtu: u8 = 0x28[19:16];
        operational_lanes, with_operational_lanes: u8 = 0x28[7:4];
        pkey_violations, with_pkey_violations: u16 = 0x2c[15:0];
        qkey_violations, with_qkey_violations: u16 = 0x30[31:16];
        client_reregister, with_client_reregister: bool = 0x30[7];
        subnet_timeout, with_subnet_timeout: u8 = 0x30[4:0];
        extended_speed_active, with_extended_speed_active: u8 = 0x3c[15:12];
        extended_speed_supported, with_extended_speed_supported: u8 = 0x3c[11:8];
        extended_speed_enabled, with_extended_speed_enabled: u8 = 0x3c[4:0];
    }

    /// Mellanox's extension of PortInfo.
    pub struct MellanoxPortInfo[0x40] {
        /// Without it, a Set leaves `fdr10_enabled` alone.
        changes_fdr10, with_changes_fdr10: bool = 0x00[0];
        fdr10_supported, with_fdr10_supported: bool = 0x04[0];
        fdr10_enabled, with_fdr10_enabled: bool = 0x08[0];
        fdr10_active, with_fdr10_active: bool = 0x0c[0];
    }
}

impl PortInfo {
    /// The attribute modifier for a port. Without its top bit a Set cannot change extended speeds.
    pub const fn modifier(port: u8, has_extended_speeds: bool) -> u32 {
        ((has_extended_speeds as u32) << 31) | port as u32
    }

    /// Turns what a Get gave into a Set that changes nothing.
    pub const fn unchanged(self) -> Self {
        self.with_state(0)
            .with_physical_state(0)
            .with_down_default_state(0)
            .with_width_enabled(0)
            .with_speed_enabled(0)
            .with_extended_speed_enabled(0)
            .with_client_reregister(false)
    }

    /// Fills in the LIDs that no subnet manager has assigned yet, since firmware refuses a Set
    /// without them. The stand-in is the one that `ibportstate` uses.
    pub const fn with_valid_lids(self) -> Self {
        const fn valid(lid: u16) -> u16 {
            match lid {
                0 | PERMISSIVE_LID => 0x1234,
                assigned => assigned,
            }
        }
        self.with_lid(valid(self.lid()))
            .with_manager_lid(valid(self.manager_lid()))
    }
}

impl MellanoxPortInfo {
    /// Turns it into a Set that switches FDR10 on or off.
    pub const fn setting_fdr10(self, on: bool) -> Self {
        self.with_changes_fdr10(true).with_fdr10_enabled(on)
    }
}
