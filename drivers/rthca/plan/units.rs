// SPDX-License-Identifier: GPL-2.0

//! Powers of two and sizes in bytes.

use core::fmt;

/// Two to the power of a firmware field, saturating so that a later check can refuse it.
pub fn power_of_two(exponent: impl Into<u32>) -> u64 {
    1u64.checked_shl(exponent.into()).unwrap_or(u64::MAX)
}

/// A power of two, held as its exponent. Displays as the exponent.
///
/// # Invariants
///
/// The exponent is at most 63.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Log2(u8);

impl Log2 {
    /// The largest power of two in a `u64`.
    pub const MAX: Self = Self(63);

    /// Two to the power of `exponent`, or [`Log2::MAX`] if that is less.
    pub const fn saturating(exponent: u32) -> Self {
        if exponent > Self::MAX.get() {
            Self::MAX
        } else {
            Self(exponent as u8)
        }
    }

    /// The largest power of two that is at most `value`; 1 for 0.
    pub const fn floor(value: u64) -> Self {
        Self::saturating((value | 1).ilog2())
    }

    /// The smallest power of two that is at least `value`, saturating.
    pub const fn ceil(value: u64) -> Self {
        Self::saturating(u64::BITS.saturating_sub(value.saturating_sub(1).leading_zeros()))
    }

    /// The exponent.
    pub const fn get(self) -> u32 {
        self.0 as u32
    }

    /// The power of two itself.
    pub const fn value(self) -> u64 {
        1 << self.0
    }

    /// The power of two as a number of objects, which stops at 2^31.
    pub const fn count(self) -> u32 {
        1 << if self.0 < 31 { self.0 } else { 31 }
    }

    /// The product of two powers, saturating.
    pub const fn times(self, other: Self) -> Self {
        Self::saturating(self.get().saturating_add(other.get()))
    }

    /// The quotient of two powers; at least 1.
    pub const fn over(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl fmt::Display for Log2 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A size, displayed in the largest binary unit that it reaches: `8 MiB`, `104.6 MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(u32, &str); 5] = [
            (50, "PiB"),
            (40, "TiB"),
            (30, "GiB"),
            (20, "MiB"),
            (10, "KiB"),
        ];
        let reached = UNITS.into_iter().find(|(shift, _)| self.0 >> shift != 0);
        let (shift, unit) = reached.unwrap_or((0, "B"));
        let (whole, rest) = (self.0 >> shift, self.0 & !(u64::MAX << shift));
        match rest {
            0 => write!(f, "{whole} {unit}"),
            _ => write!(f, "{whole}.{} {unit}", rest.saturating_mul(10) >> shift),
        }
    }
}
