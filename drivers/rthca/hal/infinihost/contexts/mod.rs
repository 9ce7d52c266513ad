// SPDX-License-Identifier: GPL-2.0

//! The contexts of CQs, QPs and SRQs, as far as Tavor and Arbel agree.

mod abi;
mod qp;

use crate::{
    card::Card,
    hw::{
        common::{to_reset, Opcode},
        infinihost::{CqContext, QpContext, QpMailbox, ResizeCq, RESIZE_CQ_MODIFIER},
    },
    memory::{Record, Uar},
    plan::sizing::{PairGeometry, PairRequest, Ring},
    rdma::{qp::Status, User},
    verbs::{
        data::{self, RingMemory},
        queues::{CqSetup, Family, Placed, QpSetup, Queue, Request, SrqSetup, Step},
        Device, Domain, Pd,
    },
};
use kernel::{prelude::*, sync::Arc};
use zerocopy::Immutable;

/// How a context names a ring.
#[derive(Clone, Copy)]
pub(crate) struct Location {
    pub(crate) key: u32,
    /// For a CQ, the domain of the key. The card refuses a region of any other.
    pub(crate) pd: u32,
    /// Indices in the UAR's context, in the order of [`RingMemory::records`].
    pub(crate) records: [u32; 2],
}

/// What differs between the contexts of Tavor and Arbel.
pub(crate) trait Mode: data::Family {
    /// Whether queues have doorbell records.
    const HAS_RECORDS: bool;

    /// The mailbox of `SW2HW_SRQ` and of `QUERY_SRQ`.
    type SrqContext: FromBytes + IntoBytes + Immutable;

    /// As [`Family::allocate_records`].
    fn allocate_records(card: &Card, queue: Queue, number: u32) -> Result<[Option<Record>; 2]>;

    fn srq_context(card: &Card, setup: &SrqSetup<Self>) -> <Self as Mode>::SrqContext;

    /// The limit that is armed.
    fn srq_limit(context: &<Self as Mode>::SrqContext) -> u16;

    /// Adds the fields of a QP's context that the mode alone has, or has elsewhere.
    fn complete_qp(context: QpContext, setup: &QpSetup<Self>, schedule_queue: u8) -> QpContext;
}

/// Checks a process's ring, and shows the card the pages of its `records`: (index, page) each.
fn locate_user<M: Mode>(
    uar: &Uar,
    domain: &Domain,
    key: u32,
    records: &[(u32, u64)],
) -> Result<Location> {
    domain.check_key(key)?;
    let mut indices = [0; 2];
    if M::HAS_RECORDS {
        for (place, &(index, page)) in indices.iter_mut().zip(records) {
            uar.map_records(index, page)?;
            *place = index;
        }
    }
    Ok(Location {
        key,
        pd: domain.number(),
        records: indices,
    })
}

impl<M: Mode> Family for M {
    const SPECIAL_GROUPS: u8 = 2;
    const TO_RESET: u8 = to_reset::FROM_ANY_STATE | to_reset::NO_OUTPUT;
    const LARGEST_MTU: u8 = qp::MTU_2048;

    type Location = Location;
    /// The domain of a CQ's ring. The core does not know of it, so a process could free it, and
    /// have the card write completions to whoever got that number next.
    type Hold = Option<Arc<Domain>>;
    type GivenBack = CqContext;
    type QpMailbox = QpMailbox;
    type SrqContext = <M as Mode>::SrqContext;

    fn allocate_records(card: &Card, queue: Queue, number: u32) -> Result<[Option<Record>; 2]> {
        <M as Mode>::allocate_records(card, queue, number)
    }

    fn locate(card: &Card, memory: &RingMemory) -> Result<Location> {
        let records = memory.records.each_ref();
        Ok(Location {
            key: memory.buffer.key(),
            pd: card.memory.driver_pd(),
            records: records.map(|record| record.as_ref().map_or(0, Record::index)),
        })
    }

    fn place_cq(_: &Card, user: User<'_, Device<M>>, _: Ring) -> Result<Placed<M>> {
        let asked: abi::CreateCq = user.read()?;
        let domain = user.context.domain(asked.pd)?;
        let records = [
            (asked.consumer_record, asked.consumer_page),
            (asked.arm_record, asked.arm_page),
        ];
        Ok(Placed {
            location: locate_user::<M>(user.context.uar(), &domain, asked.key, &records)?,
            hold: Some(domain),
        })
    }

    fn place_srq(_: &Card, user: User<'_, Device<M>>, pd: &Pd, _: Ring) -> Result<Placed<M>> {
        let asked: abi::CreateSrq = user.read()?;
        let records = [(asked.record, asked.page)];
        Ok(Placed {
            location: locate_user::<M>(user.context.uar(), pd, asked.key, &records)?,
            hold: None,
        })
    }

    fn place_qp(
        card: &Card,
        user: User<'_, Device<M>>,
        pd: &Pd,
        request: PairRequest,
    ) -> Result<(PairGeometry, Placed<M>)> {
        let geometry = card.capabilities.queues.user_pair(request, None);
        let geometry = geometry.map_err(|_| EINVAL)?;
        let asked: abi::CreateQp = user.read()?;
        let records = [
            (asked.send_record, asked.send_page),
            (asked.receive_record, asked.receive_page),
        ];
        let placed = Placed {
            location: locate_user::<M>(user.context.uar(), pd, asked.key, &records)?,
            hold: None,
        };
        Ok((geometry, placed))
    }

    fn resize_cq(
        card: &Card,
        user: User<'_, Device<M>>,
        number: u32,
        ring: Ring,
        domain: &mut Self::Hold,
    ) -> Result {
        let asked: abi::ResizeCq = user.read()?;
        domain.as_ref().ok_or(EINVAL)?.check_key(asked.key)?;
        let resized = ResizeCq::new()
            .with_log_depth(ring.log_depth())
            .with_lkey(asked.key);
        let request = Request::new(Opcode::ModifyCq, number).variant(RESIZE_CQ_MODIFIER);
        card.commands.run(request.mailbox(&resized))
    }

    fn cq_context(card: &Card, setup: &CqSetup<M>) -> impl IntoBytes + Immutable {
        let [consumer_record, arm_record] = setup.location.records;
        CqContext::new()
            .with_cqn(setup.number)
            .with_translated(true)
            .with_log_depth(setup.ring.log_depth())
            .with_uar(setup.uar)
            .with_error_eqn(card.events.async_queue_number() as u8)
            .with_completion_eqn(setup.event_queue as u8)
            .with_pd(setup.location.pd)
            .with_lkey(setup.location.key)
            .with_consumer_record(consumer_record)
            .with_arm_record(arm_record)
    }

    fn srq_context(card: &Card, setup: &SrqSetup<M>) -> <M as Mode>::SrqContext {
        <M as Mode>::srq_context(card, setup)
    }

    fn srq_limit(context: &<M as Mode>::SrqContext) -> u16 {
        <M as Mode>::srq_limit(context)
    }

    fn qp_mailbox(card: &Card, setup: &QpSetup<M>, step: &Step<'_>) -> QpMailbox {
        qp::mailbox(card, setup, step)
    }

    fn qp_status(mailbox: &QpMailbox) -> Status {
        qp::status(mailbox)
    }
}
