// SPDX-License-Identifier: GPL-2.0

//! Safe access to rings that the card shares. All `unsafe` of the data path is here.

mod entries;
mod lock;
mod order;
mod slots;
mod span;

pub(crate) use entries::{Entries, Entry, Reader, Watch};
pub(crate) use lock::{InnerLock, IrqGuard, IrqLock};
pub(crate) use order::{write_barrier, Counter, Shared};
pub(crate) use slots::{Admitted, Mark, Place, Slots, Target};
pub(crate) use span::{join, Doorbell, Record, Span};
