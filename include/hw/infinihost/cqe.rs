// SPDX-License-Identifier: GPL-2.0

//! The completion queue entries of Tavor and Arbel.
//!
//! The card clears the owner bit last, and software sets it again to hand the entry back.

use super::super::{codes, common::cqe::Syndrome, layout};

/// The opcode of an [`ErrorCqe`] of a receive queue or SRQ.
pub const RECEIVE_ERROR: u8 = 0xfe;

/// The opcode of an [`ErrorCqe`] of a send queue.
pub const SEND_ERROR: u8 = 0xff;

codes! {
    /// The low five bits of a receive's opcode, which is that of the message's last packet. The
    /// top three name the transport. QP1 reports [`Self::SendOnlyImmediate`] for every message.
    pub enum ReceiveOpcode: u8 {
        SendLast = 0x02,
        SendLastImmediate = 0x03,
        SendOnly = 0x04,
        SendOnlyImmediate = 0x05,
        RdmaWriteLastImmediate = 0x09,
        RdmaWriteOnlyImmediate = 0x0b,
    }
}

layout! {
    /// A request that succeeded.
    pub struct Cqe[0x20] {
        qpn, with_qpn: u32 = 0x00[23:0];
        checksum_high, with_checksum_high: u8 = 0x04[31:24];
        timestamp, with_timestamp: u32 = 0x04[23:0];
        checksum_low, with_checksum_low: u8 = 0x08[31:24];
        source_qpn, with_source_qpn: u32 = 0x08[23:0];
        service_level, with_service_level: u8 = 0x0c[31:28];
        ip_ok, with_ip_ok: bool = 0x0c[24];
        global, with_global: bool = 0x0c[23];
        path_bits, with_path_bits: u8 = 0x0c[22:16];
        source_lid, with_source_lid: u16 = 0x0c[15:0];
        immediate, with_immediate: u32 = 0x10[31:0];
        /// Receives of QP1 only.
        pkey_index, with_pkey_index: u16 = 0x10[31:16];
        byte_count, with_byte_count: u32 = 0x14[31:0];
        /// The address of the WQE in the queue's region. Tavor may add its size in the low six bits.
        wqe, with_wqe: u32 = 0x18[31:0];
        /// A send's `wqe::Opcode`, a receive's packet opcode, or one that marks an [`ErrorCqe`].
        opcode, with_opcode: u8 = 0x1c[31:24];
        receive_opcode, with_receive_opcode: ReceiveOpcode = 0x1c[28:24];
        is_send, with_is_send: bool = 0x1c[23];
        card_owns, with_card_owns: bool = 0x1c[7];
    }

    /// A request that failed or was flushed.
    pub struct ErrorCqe[0x20] {
        qpn, with_qpn: u32 = 0x00[23:0];
        syndrome, with_syndrome: Syndrome = 0x10[31:24];
        vendor_syndrome, with_vendor_syndrome: u8 = 0x10[23:16];
        /// Tavor: the entry also flushes the WQEs that follow in the chain, up to its end, crossing
        /// at most so many links that wait for their own doorbell.
        doorbell_count, with_doorbell_count: u16 = 0x10[15:0];
        wqe, with_wqe: u32 = 0x18[31:0];
        /// [`RECEIVE_ERROR`] or [`SEND_ERROR`].
        opcode, with_opcode: u8 = 0x1c[31:24];
        card_owns, with_card_owns: bool = 0x1c[7];
    }
}
