// SPDX-License-Identifier: GPL-2.0

//! The driver's arithmetic: the resource profile, queue sizing and the number allocators.
//!
//! Nothing here touches the kernel or a card, so the module, the host tests and `rthcactl` compile
//! the same files. A [`Request`] holds what the administrator asked for, [`Capabilities`] what the
//! firmware offers, and [`Profile::fit`] makes of the two what the card is given.

#![allow(unused_imports)] // The module and `rthcactl` each use a part of what is exported.

mod capabilities;
pub mod family;
mod fit;
mod grant;
mod layout;
mod models;
mod numbers;
mod profile;
mod ranges;
mod request;
mod setting;
pub mod sizing;
#[cfg(test)]
mod tests;
mod units;

pub use capabilities::{
    BlueFlame, Capabilities, CapabilityError, EntrySizes, Features, Ports, Resources, Supply,
};
pub use family::Family;
pub use fit::{Overflow, Refusal};
pub use grant::{Adjustment, Grant, Host, Limit};
pub use layout::{CmptKind, Layout, Table, TableKind};
pub use models::Model;
pub use numbers::{NumberPool, Span};
pub use profile::Profile;
pub use ranges::{Extent, ExtentStorage, RangeAllocator, RangeError};
pub use request::{Asked, FileError, Origin, Request, WordError, MAX_FILE_BYTES};
pub use setting::{Notation, Setting, Spelling, Value, ValueError};
pub use units::{power_of_two, Bytes, Log2};
