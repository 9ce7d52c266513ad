// SPDX-License-Identifier: GPL-2.0

//! Registers, commands, contexts and queue entries of each family.
//!
//! The driver and the virtual HCA compile these same files, so the stock drivers prove each layout
//! when they run on the virtual card. A field called `log_*` holds a base-2 logarithm.

// The driver and the card each use one side of most fields, and the names are the documentation.
#![allow(dead_code, missing_docs, unreachable_pub, unused_imports)]

pub mod codes;
pub mod common;
pub mod hermon;
pub mod infinihost;
pub mod layout;

pub use codes::{codes, UnknownCode};
pub use layout::{layout, Be16, Be32, Be64, Layout};
