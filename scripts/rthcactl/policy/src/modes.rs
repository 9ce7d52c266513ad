// SPDX-License-Identifier: GPL-2.0

//! Sets of link speeds and widths.

use serde::{Serialize, Serializer};
use std::{
    fmt,
    ops::{BitAnd, BitOr},
};

/// A set of speeds, or of widths.
pub trait Mask: Copy + Eq + fmt::Display + BitAnd<Output = Self> + From<u8> + Into<u8> {
    /// What the policy file calls it.
    const SETTING: &'static str;
    /// Each member's bit and name, worst first.
    const MEMBERS: &'static [(u8, &'static str)];

    fn is_empty(self) -> bool {
        self.into() == 0
    }

    fn contains(self, other: Self) -> bool {
        self & other == other
    }

    /// How good the best member is; `None` is less than any.
    fn rank(self) -> Option<usize> {
        Self::MEMBERS
            .iter()
            .rposition(|&(bit, _)| self.contains(bit.into()))
    }

    /// The best member alone.
    fn best(self) -> Self {
        self.rank().map_or(0, |rank| Self::MEMBERS[rank].0).into()
    }

    fn names(self) -> Vec<&'static str> {
        let members = Self::MEMBERS
            .iter()
            .filter(|&&(bit, _)| self.contains(bit.into()));
        members.map(|&(_, name)| name).collect()
    }

    /// The member with this name, in any case.
    fn named(name: &str) -> Option<Self> {
        let found = Self::MEMBERS
            .iter()
            .find(|(_, known)| known.eq_ignore_ascii_case(name));
        found.map(|&(bit, _)| bit.into())
    }
}

macro_rules! mask {
    ($(#[$doc:meta])* $name:ident, $setting:literal, $members:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name(pub u8);

        impl $name {
            /// In a policy: all that the port supports.
            pub const ALL: Self = Self(u8::MAX);
        }

        impl Mask for $name {
            const SETTING: &'static str = $setting;
            const MEMBERS: &'static [(u8, &'static str)] = &$members;
        }

        impl From<u8> for $name {
            fn from(bits: u8) -> Self {
                Self(bits)
            }
        }

        impl From<$name> for u8 {
            fn from(mask: $name) -> Self {
                mask.0
            }
        }

        impl BitAnd for $name {
            type Output = Self;

            fn bitand(self, other: Self) -> Self {
                Self(self.0 & other.0)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.names().serialize(serializer)
            }
        }
    };
}

mask!(
    /// The three fields that hold a port's speeds, as one set.
    Speeds,
    "LinkSpeed",
    [(1, "SDR"), (2, "DDR"), (4, "QDR"), (8, "FDR10"), (16, "FDR"), (32, "EDR"), (64, "HDR"), (128, "NDR")]
);

mask!(
    /// PortInfo's width mask.
    Widths,
    "LinkWidth",
    [(1, "1X"), (16, "2X"), (2, "4X"), (4, "8X"), (8, "12X")]
);

impl Speeds {
    /// From PortInfo's LinkSpeed field, Mellanox's FDR10 bit and PortInfo's LinkSpeedExt field.
    pub fn from_fields(base: u8, fdr10: bool, extended: u8) -> Self {
        Self((base & 7) | (u8::from(fdr10) << 3) | (extended << 4))
    }

    pub fn base(self) -> u8 {
        self.0 & 7
    }

    pub fn has_fdr10(self) -> bool {
        self.0 & 8 != 0
    }

    pub fn extended(self) -> u8 {
        self.0 >> 4
    }

    /// The best of these speeds, and all below it.
    pub fn and_slower(self) -> Self {
        let Self(best) = self.best();
        Self(best | best.saturating_sub(1))
    }
}

fn write_names(mask: impl Mask, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match mask.names().as_slice() {
        [] => f.write_str("none"),
        names => f.write_str(&names.join("+")),
    }
}

impl fmt::Display for Speeds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self != self.best() && *self == self.and_slower() {
            return write!(f, "SDR-{}", self.best());
        }
        write_names(*self, f)
    }
}

impl fmt::Display for Widths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_names(*self, f)
    }
}

/// What a port supports or enables, or, with one of each, what a link runs at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Modes {
    pub speeds: Speeds,
    pub widths: Widths,
}

impl Modes {
    /// What a link trains to if both its ends enable these, unless it cannot train at all.
    pub fn best(self) -> Option<Self> {
        let (speeds, widths) = (self.speeds.best(), self.widths.best());
        (!speeds.is_empty() && !widths.is_empty()).then_some(Self { speeds, widths })
    }

    pub fn contains(self, other: Self) -> bool {
        self & other == other
    }

    /// Whether these are slower or narrower than the best of `other`.
    pub fn is_below(self, other: Self) -> bool {
        self.speeds.rank() < other.speeds.rank() || self.widths.rank() < other.widths.rank()
    }
}

impl BitAnd for Modes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self {
            speeds: self.speeds & other.speeds,
            widths: self.widths & other.widths,
        }
    }
}

impl BitOr for Modes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            speeds: Speeds(self.speeds.0 | other.speeds.0),
            widths: Widths(self.widths.0 | other.widths.0),
        }
    }
}

impl fmt::Display for Modes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.widths, self.speeds)
    }
}
