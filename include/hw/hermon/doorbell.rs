// SPDX-License-Identifier: GPL-2.0

//! The send doorbell and the doorbell records of Hermon. It arms a CQ with
//! `common::doorbell::ArmCq`.

use super::super::{common::doorbell::ArmCommand, layout};

layout! {
    /// Tells the card to look at a send queue: one 32-bit store to a UAR page.
    pub struct SendDoorbell[0x04] {
        qpn, with_qpn: u32 = 0x00[31:8];
    }

    /// The record of a receive queue or an SRQ, in host memory.
    pub struct ReceiveRecord[0x04] {
        /// The number of WQEs posted.
        counter, with_counter: u16 = 0x00[15:0];
    }

    /// The record of a CQ, in host memory.
    pub struct CqRecord[0x08] {
        consumer_index, with_consumer_index: u32 = 0x00[23:0];
        /// The three `arm` fields repeat the latest doorbell.
        arm_sequence, with_arm_sequence: u8 = 0x04[29:28];
        arm_command, with_arm_command: ArmCommand = 0x04[26:24];
        arm_index, with_arm_index: u32 = 0x04[23:0];
    }
}

impl SendDoorbell {
    /// Where it lies in a UAR page.
    pub const OFFSET: usize = 0x14;
}
