// SPDX-License-Identifier: GPL-2.0

//! Talking to the card's firmware: resetting it, sending it commands, and knowing when it has died.

mod command;
mod health;
mod pages;
mod queue;
mod register;
mod reset;
mod slot;

pub(crate) use command::{Answer, Command, Immediate, Input, Order, Output, Query};
pub(crate) use health::Health;
pub(crate) use pages::{map_pages, Area};
pub(crate) use queue::{Closing, Commands};
pub(crate) use reset::{Claim, Protocol};

use kernel::fmt;

/// A firmware release.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    pub(crate) major: u16,
    pub(crate) minor: u16,
    pub(crate) subminor: u16,
}

impl Version {
    pub(crate) const fn new(major: u16, minor: u16, subminor: u16) -> Self {
        Self {
            major,
            minor,
            subminor,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.subminor)
    }
}
