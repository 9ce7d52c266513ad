// SPDX-License-Identifier: GPL-2.0

//! The doorbell that Arbel and Hermon share. Each family's own are in its `doorbell` module.

use super::super::{codes, layout};

codes! {
    /// Which completion raises the next event.
    pub enum ArmCommand: u8 {
        Solicited = 1,
        Next = 2,
        /// The one that reaches the given index.
        Multiple = 3,
    }
}

layout! {
    /// Arms a CQ on Arbel and Hermon, after its doorbell record has been written.
    pub struct ArmCq[0x08] {
        /// One more than the number of completion events so far.
        sequence, with_sequence: u8 = 0x00[29:28];
        command, with_command: ArmCommand = 0x00[26:24];
        cqn, with_cqn: u32 = 0x00[23:0];
        /// Hermon counts in 24 bits.
        consumer_index, with_consumer_index: u32 = 0x04[31:0];
    }
}

impl ArmCq {
    /// Where it lies in a UAR page.
    pub const OFFSET: usize = 0x20;

    /// The whole doorbell.
    #[inline]
    pub const fn of(cqn: u32, command: ArmCommand, sequence: u8, consumer_index: u32) -> Self {
        Self::new()
            .with_cqn(cqn)
            .with_command(command)
            .with_sequence(sequence)
            .with_consumer_index(consumer_index)
    }
}
