// SPDX-License-Identifier: GPL-2.0

//! Arbel's contexts, which give the shape of each ring and name its doorbell records.

use super::Arbel;
use crate::{
    card::Card,
    hal::infinihost::contexts::Mode,
    hw::infinihost::{
        doorbell::{self, RecordType},
        ArbelSrqContext, QpContext,
    },
    memory::{Group, Record},
    verbs::queues::{QpSetup, Queue, SrqSetup},
};
use kernel::prelude::*;

impl Mode for Arbel {
    const HAS_RECORDS: bool = true;

    type SrqContext = ArbelSrqContext;

    fn allocate_records(card: &Card, queue: Queue, number: u32) -> Result<[Option<Record>; 2]> {
        let allocate = |kind| -> Result<_> {
            let record = card.memory.allocate_record(match kind {
                RecordType::SendQueue | RecordType::CqArm => Group::Low,
                _ => Group::High,
            })?;
            let label = doorbell::Record::new().with_number(number).with_kind(kind);
            record.store(zerocopy::transmute!(label));
            Ok(Some(record))
        };
        Ok(match queue {
            Queue::Completion => [
                allocate(RecordType::CqConsumerIndex)?,
                allocate(RecordType::CqArm)?,
            ],
            Queue::Pair { .. } => [
                allocate(RecordType::SendQueue)?,
                allocate(RecordType::ReceiveQueue)?,
            ],
            Queue::Shared => [allocate(RecordType::SharedReceiveQueue)?, None],
        })
    }

    fn srq_context(card: &Card, setup: &SrqSetup<Self>) -> ArbelSrqContext {
        let [record, _] = setup.location.records;
        ArbelSrqContext::new()
            .with_srqn(setup.number)
            .with_log_depth(setup.ring.log_depth())
            .with_stride(setup.ring.stride_code())
            .with_pd(setup.pd)
            .with_lkey(setup.location.key)
            .with_record(record)
            .with_uar(setup.uar)
            .with_eqn(card.events.async_queue_number() as u8)
    }

    fn srq_limit(context: &ArbelSrqContext) -> u16 {
        context.limit()
    }

    fn complete_qp(context: QpContext, setup: &QpSetup<Self>, schedule_queue: u8) -> QpContext {
        let (send, receive) = (setup.geometry.send, setup.geometry.receive);
        let [send_record, receive_record] = setup.location.records;
        context
            .with_arbel_schedule_queue(schedule_queue)
            .with_log_send_depth(send.log_depth())
            .with_send_stride(send.stride_code())
            .with_send_wqe_base(send.offset)
            .with_send_record(send_record)
            .with_log_receive_depth(receive.log_depth())
            .with_receive_stride(receive.stride_code())
            .with_receive_wqe_base(receive.offset)
            .with_receive_record(receive_record)
    }
}
