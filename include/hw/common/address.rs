// SPDX-License-Identifier: GPL-2.0

//! Where a datagram goes.

use super::super::layout;

layout! {
    /// An address vector. Tavor reads it from memory; the others find it in the WQE.
    pub struct AddressVector[0x20] {
        /// ConnectX only.
        force_loopback, with_force_loopback: bool = 0x00[31];
        port, with_port: u8 = 0x00[25:24];
        pd, with_pd: u32 = 0x00[23:0];
        has_grh, with_has_grh: bool = 0x04[23];
        path_bits, with_path_bits: u8 = 0x04[22:16];
        remote_lid, with_remote_lid: u16 = 0x04[15:0];
        /// InfiniHost counts through the tables of both ports: (port - 1) * table size + index.
        gid_index, with_gid_index: u8 = 0x08[22:16];
        /// InfiniHost: the largest message is 256 bytes shifted left by this.
        max_message, with_max_message: u8 = 0x08[13:12];
        /// Zero for the port's full rate. Each family has its own codes.
        static_rate, with_static_rate: u8 = 0x08[11:8];
        hop_limit, with_hop_limit: u8 = 0x08[7:0];
        service_level, with_service_level: u8 = 0x0c[31:28];
        traffic_class, with_traffic_class: u8 = 0x0c[27:20];
        flow_label, with_flow_label: u32 = 0x0c[19:0];
        /// Without a GRH, Arbel needs the last byte to be 2.
        remote_gid, with_remote_gid: [u8; 16] = 0x10;
    }
}
