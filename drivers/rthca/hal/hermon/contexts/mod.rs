// SPDX-License-Identifier: GPL-2.0

//! The contexts of CQs, QPs and SRQs, which point straight at their rings' translations.

mod qp;
mod user;

use super::Hermon;
use crate::{
    card::Card,
    hw::{
        common::{to_reset, Opcode},
        hermon::{modify_cq, CqContext, DeviceLimits, QpMailbox, SrqContext, XRC_QPN_BIT},
    },
    memory::{Group, Record, Translation},
    plan::sizing::{PairGeometry, PairRequest, Ring},
    rdma::{
        cq::Moderation,
        mr::Access,
        qp::{Kind, Status},
        User,
    },
    verbs::{
        data::RingMemory,
        queues::{CqSetup, Family, Placed, QpSetup, Queue, Request, SrqSetup, Step},
        Device, Pd,
    },
};
use kernel::prelude::*;
use user::{Addresses, Hold, PinnedRing, CQ_RECORD_BYTES, RECEIVE_RECORD_BYTES};
use zerocopy::Immutable;

/// Contexts count page sizes from 4 KiB.
const LOG_SMALLEST_PAGE: u32 = 12;

/// Where a ring is, and how its owner wants the card to treat it.
#[derive(Clone, Copy)]
pub(crate) struct Location {
    mtt_offset: u64,
    page_size: u8,
    /// The DMA address of the doorbell record, or 0.
    record: u64,
    no_prefetch: bool,
    inline_receive: bool,
}

impl Location {
    fn new(translation: &Translation, record: u64) -> Self {
        Self {
            mtt_offset: translation.address(),
            page_size: translation.page_shift().saturating_sub(LOG_SMALLEST_PAGE) as u8,
            record,
            no_prefetch: false,
            inline_receive: false,
        }
    }

    /// The part of a CQ's context that a resize changes.
    fn cq_ring(&self, ring: Ring) -> CqContext {
        CqContext::new()
            .with_log_depth(ring.log_depth())
            .with_page_size(self.page_size)
            .with_mtt_offset(self.mtt_offset)
    }
}

fn change_cq(card: &Card, number: u32, change: u8, context: CqContext) -> Result {
    let request = Request::new(Opcode::ModifyCq, number).variant(change);
    card.commands.run(request.mailbox(&context))
}

impl Family for Hermon {
    const SPECIAL_GROUPS: u8 = 1;
    const TO_RESET: u8 = to_reset::FROM_ANY_STATE;
    const LARGEST_MTU: u8 = qp::MTU_4096;
    const MODERATES: bool = true;

    type Location = Location;
    type Hold = Hold;
    type GivenBack = ();
    type QpMailbox = QpMailbox;
    type SrqContext = SrqContext;

    fn allocate_records(card: &Card, queue: Queue, _: u32) -> Result<[Option<Record>; 2]> {
        let allocate = || card.memory.allocate_record(Group::Low).map(Some);
        Ok(match queue {
            Queue::Completion | Queue::Shared => [allocate()?, None],
            Queue::Pair { receives: true } => [None, allocate()?],
            Queue::Pair { receives: false } => [None, None],
        })
    }

    fn locate(_: &Card, memory: &RingMemory) -> Result<Location> {
        let record = memory.records.iter().flatten().next();
        let translation = memory.buffer.translation().ok_or(EINVAL)?;
        Ok(Location::new(
            translation,
            record.map_or(0, Record::address),
        ))
    }

    fn place_cq(card: &Card, user: User<'_, Device<Self>>, ring: Ring) -> Result<Placed<Self>> {
        let asked: Addresses = user.read()?;
        asked.pin(
            card,
            user,
            ring.bytes(),
            Access::LOCAL_WRITE,
            Some(CQ_RECORD_BYTES),
        )
    }

    fn place_srq(
        card: &Card,
        user: User<'_, Device<Self>>,
        _: &Pd,
        ring: Ring,
    ) -> Result<Placed<Self>> {
        let asked: Addresses = user.read()?;
        asked.pin(
            card,
            user,
            ring.bytes(),
            Access::READ_ONLY,
            Some(RECEIVE_RECORD_BYTES),
        )
    }

    fn place_qp(
        card: &Card,
        user: User<'_, Device<Self>>,
        _: &Pd,
        request: PairRequest,
    ) -> Result<(PairGeometry, Placed<Self>)> {
        user::place_qp(card, user, request)
    }

    fn resize_cq(
        card: &Card,
        user: User<'_, Device<Self>>,
        number: u32,
        ring: Ring,
        hold: &mut Hold,
    ) -> Result {
        let address: u64 = user.read()?;
        let resized = PinnedRing::new(card, user, address, ring.bytes(), Access::LOCAL_WRITE)?;
        let context = Location::new(&resized.translation, 0).cq_ring(ring);
        change_cq(card, number, modify_cq::RESIZE, context)?;
        hold.ring = resized;
        Ok(())
    }

    fn moderate_cq(card: &Card, number: u32, moderation: Moderation) -> Result {
        let context = CqContext::new()
            .with_moderation_count(moderation.count)
            .with_moderation_period(moderation.period);
        change_cq(card, number, modify_cq::MODERATE, context)
    }

    fn qp_number(kind: Kind, allocated: u32) -> u32 {
        match kind {
            Kind::XrcTarget => allocated | XRC_QPN_BIT,
            _ => allocated,
        }
    }

    fn cq_context(_: &Card, setup: &CqSetup<Self>) -> impl IntoBytes + Immutable {
        (setup.location.cq_ring(setup.ring))
            .with_timestamps(setup.timestamps)
            .with_uar(setup.uar)
            .with_completion_eqn(setup.event_queue as u16)
            .with_record_address(setup.location.record)
    }

    fn srq_context(card: &Card, setup: &SrqSetup<Self>) -> SrqContext {
        let (xrc_domain, cq) = setup.xrc.unwrap_or_else(|| (no_xrc_domain(card), 0));
        SrqContext::new()
            .with_srqn(setup.number)
            .with_log_depth(setup.ring.log_depth())
            .with_stride(setup.ring.stride_code())
            .with_xrc_domain(xrc_domain as u16)
            .with_cqn(cq)
            .with_page_size(setup.location.page_size)
            .with_mtt_offset(setup.location.mtt_offset)
            .with_pd(setup.pd)
            .with_record_address(setup.location.record)
    }

    fn srq_limit(context: &SrqContext) -> u16 {
        context.limit()
    }

    fn qp_mailbox(card: &Card, setup: &QpSetup<Self>, step: &Step<'_>) -> QpMailbox {
        qp::mailbox(card, setup, step)
    }

    fn qp_status(mailbox: &QpMailbox) -> Status {
        qp::status(mailbox)
    }
}

/// The domain of the SRQs that no XRC target may reach. It is never handed out.
fn no_xrc_domain(card: &Card) -> u32 {
    let limits = card.limits::<DeviceLimits>();
    match limits.xrc() {
        true => limits.reserved_xrc_domains().into(),
        false => 0,
    }
}
