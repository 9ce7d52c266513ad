// SPDX-License-Identifier: GPL-2.0

//! The completion queue entries of Hermon. One of 64 bytes has these in its second half.
//!
//! The card writes the owner bit last, as the parity of its pass over the ring, which starts at
//! zero. Software never hands an entry back.

use super::super::{codes, common::cqe::Syndrome, layout};

/// The opcode of an [`ErrorCqe`].
pub const ERROR: u8 = 0x1e;

/// The opcode of the last entry in the ring that a resize replaced.
pub const RESIZE: u8 = 0x16;

codes! {
    /// What a receive took.
    pub enum ReceiveOpcode: u8 {
        RdmaWriteImmediate = 0x00,
        Send = 0x01,
        SendImmediate = 0x02,
        SendInvalidate = 0x03,
    }
}

layout! {
    /// A request that succeeded.
    pub struct Cqe[0x20] {
        qpn, with_qpn: u32 = 0x00[23:0];
        /// The immediate data, or the key that was invalidated.
        immediate, with_immediate: u32 = 0x04[31:0];
        /// Receives of QP1 only.
        pkey_index, with_pkey_index: u16 = 0x04[6:0];
        global, with_global: bool = 0x08[31];
        path_bits, with_path_bits: u8 = 0x08[30:24];
        /// For an XRC target, the number of the SRQ.
        source_qpn, with_source_qpn: u32 = 0x08[23:0];
        service_level, with_service_level: u8 = 0x0c[31:28];
        source_lid, with_source_lid: u16 = 0x0c[15:0];
        /// Bits 47 to 16 of the clock, in place of the two fields above if the CQ asks for it.
        timestamp_high, with_timestamp_high: u32 = 0x0c[31:0];
        ip_ok, with_ip_ok: bool = 0x10[28];
        udp, with_udp: bool = 0x10[27];
        tcp, with_tcp: bool = 0x10[26];
        ipv4_options, with_ipv4_options: bool = 0x10[25];
        ipv6, with_ipv6: bool = 0x10[24];
        ipv4_fragment, with_ipv4_fragment: bool = 0x10[23];
        ipv4, with_ipv4: bool = 0x10[22];
        /// The card itself found the TCP or UDP checksum right.
        transport_checksum_ok, with_transport_checksum_ok: bool = 0x10[2];
        byte_count, with_byte_count: u32 = 0x14[31:0];
        /// The count of blocks before the WQE in its queue, or its index in an SRQ.
        wqe_counter, with_wqe_counter: u16 = 0x18[31:16];
        /// All ones if the TCP or UDP checksum is right.
        checksum, with_checksum: u16 = 0x18[15:0];
        timestamp_low, with_timestamp_low: u16 = 0x1c[23:8];
        owner, with_owner: bool = 0x1c[7];
        is_send, with_is_send: bool = 0x1c[6];
        /// The data lies in the receive WQE.
        inline_scatter, with_inline_scatter: bool = 0x1c[5];
        /// A send's `wqe::Opcode`, a [`ReceiveOpcode`], [`ERROR`] or [`RESIZE`].
        opcode, with_opcode: u8 = 0x1c[4:0];
    }

    /// A request that failed or was flushed.
    pub struct ErrorCqe[0x20] {
        qpn, with_qpn: u32 = 0x00[23:0];
        /// XRC targets only.
        srqn, with_srqn: u32 = 0x08[23:0];
        wqe_counter, with_wqe_counter: u16 = 0x18[31:16];
        vendor_syndrome, with_vendor_syndrome: u8 = 0x18[15:8];
        syndrome, with_syndrome: Syndrome = 0x18[7:0];
        owner, with_owner: bool = 0x1c[7];
        is_send, with_is_send: bool = 0x1c[6];
        /// Always [`ERROR`].
        opcode, with_opcode: u8 = 0x1c[4:0];
    }
}
