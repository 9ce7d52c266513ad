// SPDX-License-Identifier: GPL-2.0

//! The data path of kernel consumers: the rings that the driver itself fills and polls.
//!
//! The logic is here, once. A family supplies an [`Engine`] for each kind of work queue and a
//! [`CqFormat`], and the compiler makes a copy for each.
//!
//! # Locks
//!
//! A post takes only the lock of its work queue, and a poll only that of its CQ: they meet through
//! two counters. Under a CQ's lock, one more may be taken: that of an SRQ's free list, or, to stop
//! or reset a work queue, that queue's.

mod completion;
mod family;
mod operations;
mod pair;
mod primitives;
mod queue;
mod receive;
mod send;

pub(crate) use crate::support::order::{write_barrier, Shared};
pub(crate) use completion::{CompletionQueue, CompletionRing, Meaning};
pub(crate) use family::{
    Binding, CqFormat, Engine, Failure, Family, Outline, RawCqe, ReceiveEngine, Role, SendEngine,
};
pub(crate) use pair::{Changes, PairRings, PairSetup};
pub(crate) use primitives::{join, Doorbell, Entry, Mark, Place, Record, Slots, Span, Target};
pub(crate) use receive::SharedRing;
pub(crate) use send::{
    admit_atomic, admit_datagram, options_table, put_inline, Body, Management, Options, Route,
};

use crate::memory::{self, Buffer};

/// The memory of a kernel queue.
pub(crate) struct RingMemory {
    pub(crate) buffer: Buffer,
    /// Those that the family has of: a QP's send and receive records; a CQ's consumer and arm
    /// records; an SRQ's one.
    pub(crate) records: [Option<memory::Record>; 2],
}
