// SPDX-License-Identifier: GPL-2.0

//! The registers and doorbells of event queues. All are big-endian.

use super::super::{codes, layout};

/// Tavor, BAR 0: 64 bits, one for each EQ that has fired.
pub const EVENT_CAUSE: usize = 0x8_0700;
/// Tavor, BAR 0: writing a bit here clears it in [`EVENT_CAUSE`].
pub const EVENT_CAUSE_CLEAR: usize = 0x8_0708;
/// Tavor, BAR 0: the 64 bits that clear INTx. Arbel's `QUERY_FW` says where its own are.
pub const TAVOR_INTERRUPT_CLEAR: usize = 0xf_00d8;

/// Tavor: where [`EqDoorbell`] is rung in a UAR page.
pub const EQ_DOORBELL: usize = 0x28;

/// Arbel: bytes between the 32-bit consumer indices of two EQs, from `QUERY_FW`'s base.
pub const EQ_CONSUMER_INDEX_STRIDE: usize = 8;

/// An EQ's `interrupt` for MSI-X vector 0. Lower values are INTx pins.
pub const MSIX_INTERRUPT_BASE: u8 = 128;

/// Where an EQ's bit lies in Tavor's event cause registers and in Arbel's arm register: the byte
/// offset of its word, and that word's value.
#[inline]
pub const fn eq_bit(eqn: u8) -> (usize, u32) {
    super::super::common::registers::interrupt_clear_bit(eqn)
}

layout! {
    /// Tavor's doorbell for event queues, rung with one 64-bit store.
    pub struct EqDoorbell[0x08] {
        command, with_command: EqCommand = 0x00[31:24];
        eqn, with_eqn: u8 = 0x00[5:0];
        parameter, with_parameter: u32 = 0x04[31:0];
    }
}

codes! {
    pub enum EqCommand: u8 {
        IncrementConsumerIndex = 1,
        Arm = 2,
        /// The parameter is the CQ whose completion event has been seen.
        DisarmCq = 3,
        /// The parameter is the index, modulo the size of the queue.
        SetConsumerIndex = 4,
        AlwaysArm = 5,
    }
}
