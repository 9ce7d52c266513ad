// SPDX-License-Identifier: GPL-2.0

//! The life of CQs, QPs and SRQs, for kernel consumers and for processes, on every family.
//!
//! A queue's fields are declared in the order that they must go: the card gives the queue back,
//! its events stop, and only then are its rings and its number freed.

mod command;
mod cq;
mod encoding;
mod family;
mod leases;
mod qp;
mod qp_events;
mod srq;
mod transition;

pub(crate) use command::Request;
pub(crate) use cq::Cq;
pub(crate) use encoding::{decode_context, decode_path, encode_context, encode_path};
pub(crate) use family::{CqSetup, Family, Placed, QpSetup, Queue, SrqSetup, Step};
pub(crate) use leases::Lease;
pub(crate) use qp::Qp;
pub(crate) use srq::Srq;

use super::{data::RingMemory, Device};
use crate::{
    card::Card,
    firmware::Closing,
    hw::common::Opcode,
    memory::Access,
    plan::sizing::Refusal,
    rdma::{umem::Umem, User},
};
use core::any::Any;
use kernel::{prelude::*, sync::Arc};
use leases::Leases;

/// A process's pinned pages of doorbell records, by address. Many queues share each.
pub(crate) type RecordPages = Leases<u64, Umem>;

/// A [`Cq`] of the device's family, which [`Device`] cannot name.
type AnyCq = Arc<dyn Any + Send + Sync>;

/// What the queues of one device have in common.
pub(crate) struct Shared {
    /// By XRC domain, the CQ that its target QPs name and never use.
    unused_cqs: Leases<u32, AnyCq>,
    _special_qps: KVec<Closing<Request<'static>>>,
}

impl Shared {
    /// Tells the card which of its QPs are QP0 and QP1.
    pub(crate) fn new<F: Family>(card: &Card) -> Result<Self> {
        let mut special_qps = KVec::with_capacity(F::SPECIAL_GROUPS.into(), GFP_KERNEL)?;
        for group in 0..F::SPECIAL_GROUPS {
            let configure = |first| Request::new(Opcode::ConfSpecialQp, first).variant(group);
            card.commands.run(configure(special_qp(card, group, 1)))?;
            special_qps.push(Closing::new(&card.commands, configure(0)), GFP_KERNEL)?;
        }
        Ok(Self {
            unused_cqs: Leases::new()?,
            _special_qps: special_qps,
        })
    }
}

/// The card's number for QP0 or QP1 of a port that exists.
fn special_qp(card: &Card, qp: u8, port: u8) -> u32 {
    let offset = (u32::from(qp) << 1) | u32::from(port == 2);
    card.memory.special_qp_base().wrapping_add(offset)
}

impl<F: Family> Device<F> {
    /// The UAR whose doorbells, and no other's, may ring a queue of this caller.
    fn uar_of(&self, user: Option<User<'_, Self>>) -> u32 {
        match user {
            Some(user) => user.context.uar().index(),
            None => self.card.memory.kernel_uar.index(),
        }
    }

    /// Allocates the ring and the doorbell records of a kernel queue.
    fn ring_memory(&self, queue: Queue, number: u32, bytes: usize, pd: u32) -> Result<RingMemory> {
        let access = match queue {
            Queue::Completion => Access::LOCAL_WRITE,
            Queue::Pair { .. } | Queue::Shared => Access::NONE,
        };
        Ok(RingMemory {
            buffer: self.card.memory.allocate_buffer(bytes, pd, access)?,
            records: F::allocate_records(&self.card, queue, number)?,
        })
    }

    /// Turns a refusal into an error. A kernel consumer has no other way to show the cause.
    fn refuse(&self, what: &str, user: Option<User<'_, Self>>, refusal: Refusal) -> Error {
        if user.is_none() {
            dev_warn_limited!(
                self.card.dev(),
                "cannot create {}: {}\n",
                what,
                format_args!("{refusal}")
            );
        }
        EINVAL
    }
}
