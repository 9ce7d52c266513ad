// SPDX-License-Identifier: GPL-2.0

//! Safe access to rings that the card shares. All `unsafe` of the data path is here.

mod entries;
mod lock;
mod slots;
mod span;
mod table;

pub(crate) use entries::{Entries, Entry, Reader, Watch};
pub(crate) use lock::{InnerLock, IrqLock};
pub(crate) use slots::{Admitted, Mark, Place, Slots, Target};
pub(crate) use span::{join, Doorbell, Record, Span};
pub(crate) use table::Table;
