// SPDX-License-Identifier: GPL-2.0

//! Receive queues and SRQs. Their doorbell is a counter in memory.

use hw::common::wqe::UNIT;
use hw::hermon::doorbell::ReceiveRecord;
use hw::hermon::wqe::SharedLink;
use hw::hermon::SrqContext;
use hw::Layout;
use zerocopy::IntoBytes;

use super::ring::{pages, Ring};
use super::Hermon;
use crate::engine::work::{Fetched, Scatter, Segments};
use crate::engine::{Command, Hca, Memory, Outcome, Role, Srq, WorkQueue};
use crate::journal::Breach;
use crate::require;

/// The unit of a QP's and an SRQ's `page_offset`.
pub const OFFSET_UNIT: u64 = 64;

pub struct Receives {
    number: u32,
    ring: Ring,
    record: u64,
    taken: u16,
    /// In an SRQ, the entry that the last one linked to.
    linked: Option<u32>,
}

impl Hermon {
    pub(super) fn receives(
        &self,
        memory: &Memory,
        number: u32,
        ring: Ring,
        record: u64,
    ) -> Result<Receives, Breach> {
        let most = self.model.limits.max_receive_wqe_size();
        require!(
            ring.stride <= most.into(),
            "receive WQEs of {} bytes are larger than {most}",
            ring.stride
        );
        require!(record % 4 == 0, "the doorbell record is not aligned");
        memory.get::<ReceiveRecord>(record)?;
        Ok(Receives {
            number,
            ring,
            record,
            taken: 0,
            linked: None,
        })
    }

    pub(super) fn create_srq(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let memory = &hca.memory;
        let context: SrqContext = command.read(memory)?;
        require!(
            context.srqn() == command.number,
            "the context is of SRQ {:#x}",
            context.srqn()
        );
        require!(context.stride() != 0, "the WQEs have no room for an entry");
        let offset = u64::from(context.page_offset()) * OFFSET_UNIT;
        let pages = pages(memory, context.mtt_offset(), context.page_size(), offset)?;
        let most = self.model.limits.log_max_srq_depth();
        let ring = Ring::new(
            memory,
            pages,
            context.log_depth(),
            most,
            UNIT << context.stride(),
        )?;
        let queue = Receives {
            linked: Some(0),
            ..self.receives(memory, command.number, ring, context.record_address())?
        };
        let mut srq = Srq::new(command.number, context.pd(), Box::new(queue));
        srq.limit = context.limit();
        // CQ 0 is the firmware's.
        if context.cqn() != 0 {
            hca.cq(context.cqn())?;
            srq.xrc = Some((context.xrc_domain(), context.cqn()));
        }
        hca.create_srq(context.as_bytes(), srq)?;
        Ok(0)
    }
}

pub fn query_srq(hca: &mut Hca, command: &Command) -> Outcome {
    let (srq, memory) = hca.srq(command.number)?;
    let context = SrqContext::from_prefix(memory.context(Role::Srq, command.number)?)
        .with_limit(srq.limit)
        .with_wqe_count(srq.queue.waiting(memory)? as u16)
        .with_wqe_counter(srq.queue.counter());
    command.answer(memory, context.as_bytes())
}

impl WorkQueue<Scatter> for Receives {
    fn next(&mut self, memory: &Memory) -> Result<Option<Fetched<Scatter>>, Breach> {
        if self.waiting(memory)? == 0 {
            return Ok(None);
        }
        let index = self.linked.unwrap_or(self.taken.into());
        let mut wqe = vec![0; self.ring.stride];
        self.ring.read(memory, index, 0, &mut wqe)?;
        self.taken = self.taken.wrapping_add(1);
        let mut segments = Segments(&wqe);
        let mut kind = "receive";
        if let Some(linked) = &mut self.linked {
            kind = "shared-receive";
            *linked = segments.take::<SharedLink>()?.next_index().into();
            require!(
                *linked < self.ring.depth(),
                "WQE {index} links to {linked}, outside the ring"
            );
        }
        memory.journal.trace(kind, self.number, &wqe);
        Ok(Some(Fetched {
            wqe: index,
            silent: false,
            request: Ok(segments.scatter()),
        }))
    }

    fn waiting(&self, memory: &Memory) -> Result<u32, Breach> {
        let waiting = memory
            .get::<ReceiveRecord>(self.record)?
            .counter()
            .wrapping_sub(self.taken)
            .into();
        require!(
            waiting <= self.ring.depth(),
            "the record counts {waiting} WQEs in a ring of {}",
            self.ring.depth()
        );
        Ok(waiting)
    }

    fn counter(&self) -> u16 {
        self.taken
    }
}
