// SPDX-License-Identifier: GPL-2.0

//! The WQE segments of Tavor and Arbel. The others are in `common::wqe`.
//!
//! WQEs form a chain. Each starts with a [`Link`] that describes the next one, so a send's
//! opcode, size and fence come from its predecessor, or from the doorbell. A [`Control`] or
//! [`RawControl`] follows, which is zero in a receive WQE.

use super::super::{common::wqe::Opcode, layout};

layout! {
    /// Describes the next WQE of a queue.
    pub struct Link[0x08] {
        /// Its address in the queue's region, divided by 64. See [`Link::address`].
        line, with_line: u32 = 0x00[31:6];
        /// Send queues only.
        opcode, with_opcode: Opcode = 0x00[4:0];
        /// Set in Tavor's receive queues and in all SRQs, which have no opcode.
        receive, with_receive: bool = 0x00[0];
        /// Tavor: the next WQE waits for a doorbell of its own. Arbel: set in every send link.
        own_doorbell, with_own_doorbell: bool = 0x04[7];
        fence, with_fence: bool = 0x04[6];
        /// Its size in units. Zero ends the chain, but for SRQs, whose context has the size.
        units, with_units: u8 = 0x04[5:0];
    }

    /// The options of a send on an RC, UC or UD QP.
    pub struct Control[0x08] {
        strong_order, with_strong_order: bool = 0x00[7];
        transport_checksum, with_transport_checksum: bool = 0x00[5];
        ip_checksum, with_ip_checksum: bool = 0x00[4];
        signaled, with_signaled: bool = 0x00[3];
        event, with_event: bool = 0x00[2];
        solicited, with_solicited: bool = 0x00[1];
        always_set, with_always_set: bool = 0x00[0];
        immediate, with_immediate: u32 = 0x04[31:0];
    }

    /// The options of a send on QP0 or QP1, whose data holds the packet's headers.
    pub struct RawControl[0x08] {
        management_lane, with_management_lane: bool = 0x00[17];
        /// The source LID is the header's. Otherwise the header has only its path bits.
        source_lid_given, with_source_lid_given: bool = 0x00[16];
        static_rate, with_static_rate: u8 = 0x00[15:12];
        service_level, with_service_level: u8 = 0x00[11:8];
        /// Zero has the card put the invariant CRC in the last word of the data.
        icrc, with_icrc: u8 = 0x00[5:4];
        signaled, with_signaled: bool = 0x00[3];
        event, with_event: bool = 0x00[2];
        destination_lid, with_destination_lid: u16 = 0x04[31:16];
        /// Zero has the card compute it.
        vcrc, with_vcrc: u16 = 0x04[15:0];
    }

    /// Tavor's form of `Datagram::address`: where the address vector lies.
    pub struct AddressPointer[0x20] {
        local_key, with_local_key: u32 = 0x04[31:0];
        address, with_address: u64 = 0x08[63:0];
    }
}

impl Link {
    /// The address of the next WQE in the queue's region.
    #[inline]
    pub const fn address(&self) -> u32 {
        self.line() << 6
    }

    /// Sets the address of the next WQE, a multiple of 64.
    #[inline]
    #[must_use]
    pub const fn with_address(self, address: u32) -> Self {
        self.with_line(address >> 6)
    }
}
