// SPDX-License-Identifier: GPL-2.0

//! Registers in BAR 0, by byte offset. All are big-endian.

/// The [`Hcr`](super::Hcr). It takes only 32-bit accesses.
pub const HCR: usize = 0x8_0680;

/// Writing [`RESET_VALUE`] here resets the card.
pub const RESET: usize = 0xf_0010;
pub const RESET_VALUE: u32 = 1;
/// How long the card must be left alone after a reset.
pub const RESET_WAIT_MS: u32 = 1000;

/// Where, in the 64-bit register that clears INTx, the bit of an interrupt pin lies: the byte offset
/// of its word, and that word's value. `QUERY_ADAPTER` gives the pin.
#[inline]
pub const fn interrupt_clear_bit(pin: u8) -> (usize, u32) {
    (if pin < 32 { 4 } else { 0 }, 1 << (pin % 32))
}
