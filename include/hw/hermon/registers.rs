// SPDX-License-Identifier: GPL-2.0

//! The semaphores, and the doorbell of event queues. All are big-endian.

use super::super::layout;

/// BAR 0. A read that gives zero claims the card. Writing zero gives it up.
pub const OWNERSHIP: usize = 0x8_069c;

/// BAR 0. A read that gives zero locks flash updates out, until the reset that follows.
pub const RESET_SEMAPHORE: usize = 0xf_03fc;

/// A UAR page holds the doorbells of so many EQs, so a reserved UAR makes that many unusable.
pub const EQS_PER_UAR: u32 = 4;

/// Where the first [`EqDoorbell`] of a UAR page lies.
pub const EQ_DOORBELLS: usize = 0x800;
pub const EQ_DOORBELL_STRIDE: usize = 8;

/// The UAR page of an EQ's doorbell, and the byte offset in that page.
#[inline]
pub const fn eq_doorbell(eqn: u32) -> (u32, usize) {
    (
        eqn / EQS_PER_UAR,
        EQ_DOORBELLS
            .saturating_add(EQ_DOORBELL_STRIDE.saturating_mul((eqn % EQS_PER_UAR) as usize)),
    )
}

layout! {
    pub struct EqDoorbell[0x04] {
        arm, with_arm: bool = 0x00[31];
        consumer_index, with_consumer_index: u32 = 0x00[23:0];
    }
}
