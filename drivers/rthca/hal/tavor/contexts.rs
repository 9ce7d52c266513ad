// SPDX-License-Identifier: GPL-2.0

//! Tavor's contexts. They say little of a ring, since each doorbell carries a WQE's address.

use super::Tavor;
use crate::{
    card::Card,
    hal::infinihost::contexts::Mode,
    hw::infinihost::{QpContext, TavorSrqContext},
    memory::Record,
    verbs::queues::{QpSetup, Queue, SrqSetup},
};
use kernel::prelude::*;

impl Mode for Tavor {
    const HAS_RECORDS: bool = false;

    type SrqContext = TavorSrqContext;

    fn allocate_records(_: &Card, _: Queue, _: u32) -> Result<[Option<Record>; 2]> {
        Ok([None, None])
    }

    fn srq_context(_: &Card, setup: &SrqSetup<Self>) -> TavorSrqContext {
        TavorSrqContext::new()
            .with_wqe_size((setup.ring.stride() / 16) as u8)
            .with_pd(setup.pd)
            .with_lkey(setup.location.key)
            .with_uar(setup.uar)
    }

    fn srq_limit(context: &TavorSrqContext) -> u16 {
        context.limit()
    }

    fn complete_qp(context: QpContext, _: &QpSetup<Self>, schedule_queue: u8) -> QpContext {
        context.with_tavor_schedule_queue(schedule_queue)
    }
}
