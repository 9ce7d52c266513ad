// SPDX-License-Identifier: GPL-2.0

//! The WQE segments of Hermon. The others are in `common::wqe`.
//!
//! A send WQE starts with a [`Control`] or [`RawControl`] and takes as many of the ring's blocks
//! as its size needs. A receive WQE is only a scatter list, which in an SRQ follows a
//! [`SharedLink`].

use super::super::{common::wqe::Opcode, layout};

pub use super::super::common::wqe::LINE;

/// How far past the WQE in hand the card may prefetch.
pub const PREFETCH_BYTES: usize = 2048;

/// The bits that make a word a stamp.
///
/// The top bit is set too if each WQE takes one block, and a block's first line is then left
/// alone. Otherwise any line may come to start a WQE, and the top bit is the owner value that is
/// not valid on the coming pass.
pub const STAMP: u32 = 0x7fff_ffff;

layout! {
    /// Starts a send on an RC, UC, UD or XRC QP.
    pub struct Control[0x10] {
        /// The WQE is valid if this is the parity of the pass over the ring, which starts at zero.
        owner, with_owner: bool = 0x00[31];
        /// No completion even if flushed: for NOPs that pad the ring, from firmware 2.2.232.
        no_error_completion, with_no_error_completion: bool = 0x00[29];
        /// The WQE's index, if it was also written to a BlueFlame register.
        blue_flame_index, with_blue_flame_index: u16 = 0x00[23:8];
        /// The [`LargeSend`] segment and its headers take more than a line.
        big_large_send, with_big_large_send: bool = 0x00[6];
        opcode, with_opcode: Opcode = 0x00[4:0];
        /// The QP's number, if the WQE was also written to a BlueFlame register.
        blue_flame_qpn, with_blue_flame_qpn: u32 = 0x04[31:8];
        fence, with_fence: bool = 0x04[6];
        units, with_units: u8 = 0x04[5:0];
        /// XRC only.
        remote_srqn, with_remote_srqn: u32 = 0x08[31:8];
        strong_order, with_strong_order: bool = 0x08[7];
        transport_checksum, with_transport_checksum: bool = 0x08[5];
        ip_checksum, with_ip_checksum: bool = 0x08[4];
        /// Zero, or [`Control::SIGNALED`].
        completion, with_completion: u8 = 0x08[3:2];
        solicited, with_solicited: bool = 0x08[1];
        force_loopback, with_force_loopback: bool = 0x08[0];
        /// The immediate data, or the key to invalidate.
        immediate, with_immediate: u32 = 0x0c[31:0];
    }

    /// Starts a send on QP0 or QP1, whose data holds the packet's headers.
    pub struct RawControl[0x10] {
        owner, with_owner: bool = 0x00[31];
        opcode, with_opcode: Opcode = 0x00[4:0];
        fence, with_fence: bool = 0x04[6];
        units, with_units: u8 = 0x04[5:0];
        management_lane, with_management_lane: bool = 0x08[17];
        /// The source LID is the header's. Otherwise the header has only its path bits.
        source_lid_given, with_source_lid_given: bool = 0x08[16];
        static_rate, with_static_rate: u8 = 0x08[15:12];
        service_level, with_service_level: u8 = 0x08[11:8];
        /// Otherwise the card puts the invariant CRC in the last word of the data.
        icrc_given, with_icrc_given: bool = 0x08[4];
        /// Zero, or [`Control::SIGNALED`].
        completion, with_completion: u8 = 0x08[3:2];
        force_loopback, with_force_loopback: bool = 0x08[0];
        destination_lid, with_destination_lid: u16 = 0x0c[31:16];
    }

    /// Follows the datagram segment of a large send. The headers that start each packet follow,
    /// with no break at the end of a line, padded to a unit.
    pub struct LargeSend[0x04] {
        segment_size, with_segment_size: u16 = 0x00[31:16];
        header_size, with_header_size: u16 = 0x00[15:0];
    }

    /// Follows the atomic segment of a masked compare-and-swap.
    pub struct AtomicMasks[0x10] {
        swap, with_swap: u64 = 0x00[63:0];
        compare, with_compare: u64 = 0x08[63:0];
    }

    /// Registers memory with a free MPT entry.
    pub struct FastRegister[0x30] {
        atomic, with_atomic: bool = 0x00[31];
        remote_write, with_remote_write: bool = 0x00[30];
        remote_read, with_remote_read: bool = 0x00[29];
        local_write, with_local_write: bool = 0x00[28];
        local_read, with_local_read: bool = 0x00[27];
        key, with_key: u32 = 0x04[31:0];
        /// The bus address of a list of MTT entries.
        page_list, with_page_list: u64 = 0x08[63:0];
        start, with_start: u64 = 0x10[63:0];
        length, with_length: u64 = 0x18[63:0];
        first_byte_offset, with_first_byte_offset: u32 = 0x20[31:0];
        log_page_size, with_log_page_size: u32 = 0x24[31:0];
    }

    /// Invalidates a key.
    pub struct LocalInvalidate[0x20] {
        key, with_key: u32 = 0x08[31:0];
    }

    /// Starts the WQE of an SRQ.
    pub struct SharedLink[0x10] {
        next_index, with_next_index: u16 = 0x00[15:0];
    }
}

impl Control {
    /// The value of `completion` that asks for a CQE.
    pub const SIGNALED: u8 = 3;
}
