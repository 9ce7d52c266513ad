// SPDX-License-Identifier: GPL-2.0

//! The headers of a UD packet, which software supplies for the sends of QP0 and QP1.
//!
//! They follow each other in the order declared. The global route is optional.

use super::super::{codes, layout};

/// The LID that every port answers to, used by directed-route packets.
pub const PERMISSIVE_LID: u16 = 0xffff;

/// The virtual lane of subnet management.
pub const MANAGEMENT_LANE: u8 = 15;

/// The size of the invariant CRC that follows the payload.
pub const ICRC_SIZE: usize = 4;

codes! {
    /// The header that follows a [`LocalRoute`].
    pub enum NextHeader: u8 {
        BaseTransport = 2,
        GlobalRoute = 3,
    }

    /// The operations of the UD transport.
    pub enum DatagramOpcode: u8 {
        Send = 0x64,
        /// The immediate data follows the [`DatagramTransport`] header.
        SendImmediate = 0x65,
    }
}

layout! {
    /// The local route header (LRH).
    pub struct LocalRoute[0x08] {
        virtual_lane, with_virtual_lane: u8 = 0x00[31:28];
        service_level, with_service_level: u8 = 0x00[23:20];
        next_header, with_next_header: NextHeader = 0x00[17:16];
        destination_lid, with_destination_lid: u16 = 0x00[15:0];
        /// The packet's length in 32-bit words, from this header to the invariant CRC.
        words, with_words: u16 = 0x04[26:16];
        source_lid, with_source_lid: u16 = 0x04[15:0];
    }

    /// The global route header (GRH).
    pub struct GlobalRoute[0x28] {
        version, with_version: u8 = 0x00[31:28];
        traffic_class, with_traffic_class: u8 = 0x00[27:20];
        flow_label, with_flow_label: u32 = 0x00[19:0];
        /// The bytes after this header, up to and with the invariant CRC.
        payload_length, with_payload_length: u16 = 0x04[31:16];
        next_header, with_next_header: u8 = 0x04[15:8];
        hop_limit, with_hop_limit: u8 = 0x04[7:0];
        source, with_source: [u8; 16] = 0x08;
        destination, with_destination: [u8; 16] = 0x18;
    }

    /// The base transport header (BTH).
    pub struct BaseTransport[0x0c] {
        opcode, with_opcode: DatagramOpcode = 0x00[31:24];
        solicited, with_solicited: bool = 0x00[23];
        pad_count, with_pad_count: u8 = 0x00[21:20];
        pkey, with_pkey: u16 = 0x00[15:0];
        destination_qpn, with_destination_qpn: u32 = 0x04[23:0];
        psn, with_psn: u32 = 0x08[23:0];
    }

    /// The datagram extended transport header (DETH).
    pub struct DatagramTransport[0x08] {
        qkey, with_qkey: u32 = 0x00[31:0];
        source_qpn, with_source_qpn: u32 = 0x04[23:0];
    }
}

impl GlobalRoute {
    /// The header of an InfiniBand transport packet, with its constant fields set.
    pub const TRANSPORT: Self = Self::new().with_version(6).with_next_header(0x1b);
}
