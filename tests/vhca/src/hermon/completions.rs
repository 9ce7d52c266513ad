// SPDX-License-Identifier: GPL-2.0

//! Event queues and completion queues.

use std::time::Duration;

use hw::common::{Eqe, QueueStatus, Transport};
use hw::hermon::cqe::{self, Cqe, ErrorCqe, ReceiveOpcode};
use hw::hermon::doorbell::CqRecord;
use hw::hermon::{modify_cq, CqContext, EqContext, EqState, CQ_INITIALISED};
use hw::Layout;
use zerocopy::IntoBytes;

use super::ring::{pages, Ring};
use super::{offload, Clock, Hermon};
use crate::engine::work::{Arrival, Completion, Ending, Extra};
use crate::engine::{
    Command, CompletionRing, Cq, Eq, EventRing, Hca, Memory, Moderation, Outcome, Role,
};
use crate::journal::Breach;
use crate::pci::interrupts::Vector;
use crate::{breach, require};

/// The unit of a CQ's and an EQ's `page_offset`.
const OFFSET_UNIT: u64 = 32;

fn entry_size(large: bool) -> usize {
    Cqe::SIZE << u8::from(large)
}

impl Hermon {
    pub(super) fn create_eq(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let memory = &hca.memory;
        let context: EqContext = command.read(memory)?;
        require!(
            context.status()? == QueueStatus::Ok,
            "the EQ starts in error"
        );
        require!(
            context.producer_index() | context.consumer_index() == 0,
            "the EQ does not start at index 0"
        );
        let offset = u64::from(context.page_offset()) * OFFSET_UNIT;
        let pages = pages(memory, context.mtt_offset(), context.page_size(), offset)?;
        let most = self.model.limits.log_max_eq_depth();
        let ring = Ring::new(
            memory,
            pages,
            context.log_depth(),
            most,
            entry_size(self.settings.large_eqes()),
        )?;
        ring.mark_empty(memory, 0)?;
        let vector = if hca.interrupts.sends_messages {
            Vector::Message(context.interrupt())
        } else {
            Vector::Pin
        };
        let mut eq = Eq::new(Box::new(ring), vector);
        eq.armed = context.state()? != EqState::Fired;
        eq.always_armed = context.state()? == EqState::AlwaysArmed;
        hca.create_eq(command.number, context.as_bytes(), eq)?;
        Ok(0)
    }

    /// The ring that `place` names, for the CQ that was made with `context`.
    fn completions(
        &self,
        memory: &Memory,
        context: &CqContext,
        place: &CqContext,
    ) -> Result<Completions, Breach> {
        let offset = u64::from(place.page_offset()) * OFFSET_UNIT;
        let pages = pages(memory, place.mtt_offset(), place.page_size(), offset)?;
        let most = self.model.limits.log_max_cq_depth();
        Ok(Completions {
            ring: Ring::new(
                memory,
                pages,
                place.log_depth(),
                most,
                entry_size(self.settings.large_cqes()),
            )?,
            record: context.record_address(),
            // mlx4 asks any card for timestamps if a program does.
            clock: (context.timestamps() && self.model.limits.timestamps()).then_some(self.clock),
            inspects: self.settings.ipoib_checksum(),
        })
    }

    pub(super) fn create_cq(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let (memory, limits) = (&hca.memory, &self.model.limits);
        let context: CqContext = command.read(memory)?;
        require!(
            context.status()? == QueueStatus::Ok,
            "the CQ starts in error"
        );
        require!(!context.collapsed(), "no InfiniBand driver collapses a CQ");
        require!(
            context.record_address() % 8 == 0,
            "the doorbell record is not aligned"
        );
        let completions = self.completions(memory, &context, &context)?;
        if command.variant == CQ_INITIALISED {
            require!(
                limits.software_cq_init(),
                "the card does not let software prepare a CQ"
            );
            completions.ring.check_empty(memory)?;
        } else {
            completions.ring.mark_empty(memory, 0)?;
        }
        let mut cq = Cq::new(
            command.number,
            Box::new(completions),
            context.uar(),
            context.completion_eqn().into(),
        );
        cq.ignore_overrun = context.ignore_overrun();
        cq.moderation = moderation(&context);
        hca.create_cq(context.as_bytes(), cq)?;
        Ok(0)
    }

    pub(super) fn modify_cq(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let (cq, memory) = hca.cq(command.number)?;
        let input: CqContext = command.read(memory)?;
        match command.variant {
            modify_cq::MODERATE => cq.moderation = moderation(&input),
            modify_cq::RESIZE => {
                let context = CqContext::from_prefix(memory.context(Role::Cq, command.number)?);
                let new = self.completions(memory, &context, &input)?;
                // The old ring needs room for the entry that ends it.
                cq.check_resize(memory, new.depth().min(cq.ring.depth()))?;
                new.ring.mark_empty(memory, cq.producer.wrapping_add(1))?;
                cq.ring.end(memory, cq.producer)?;
                cq.ring = Box::new(new);
                // Software copies the outstanding entries one place on, over that last one.
                cq.rebase(1_u32.wrapping_neg());
            }
            other => return Err(breach!("there is no variant {other}").into()),
        }
        Ok(0)
    }
}

fn moderation(context: &CqContext) -> Moderation {
    Moderation {
        period: Duration::from_micros(context.moderation_period().into()),
        count: context.moderation_count().into(),
    }
}

impl EventRing for Ring {
    fn depth(&self) -> u32 {
        Ring::depth(self)
    }

    fn write(&self, memory: &Memory, index: u32, event: Eqe) -> Result<(), Breach> {
        self.publish(memory, index, event.as_bytes())
    }
}

struct Completions {
    ring: Ring,
    record: u64,
    clock: Option<Clock>,
    /// The checksums of IP packets in datagrams are checked.
    inspects: bool,
}

impl Completions {
    fn received(&self, completion: &Completion<'_>, arrival: &Arrival<'_>) -> Cqe {
        let (opcode, word) = match arrival.extra {
            Extra::Immediate(data) if arrival.is_write => (ReceiveOpcode::RdmaWriteImmediate, data),
            Extra::Immediate(data) => (ReceiveOpcode::SendImmediate, data),
            Extra::Invalidate(key) => (ReceiveOpcode::SendInvalidate, key),
            Extra::None => (ReceiveOpcode::Send, arrival.pkey_index.unwrap_or(0).into()),
        };
        let entry = Cqe::new()
            .with_opcode(opcode.code())
            .with_immediate(word)
            .with_byte_count(arrival.bytes)
            .with_global(arrival.global)
            .with_path_bits(arrival.path_bits)
            .with_source_qpn(xrc_srqn(completion).unwrap_or(arrival.source_qpn))
            .with_service_level(arrival.service_level)
            .with_source_lid(arrival.source_lid);
        match completion.transport {
            Transport::Ud if self.inspects => offload::inspect(arrival.payload, entry),
            _ => entry,
        }
    }

    fn stamped(&self, entry: Cqe) -> Cqe {
        self.clock.map(Clock::cycles).map_or(entry, |now| {
            entry
                .with_timestamp_high((now >> 16) as u32)
                .with_timestamp_low(now as u16)
        })
    }
}

fn xrc_srqn(completion: &Completion<'_>) -> Option<u32> {
    completion
        .srqn
        .filter(|_| completion.transport == Transport::Xrc)
}

impl CompletionRing for Completions {
    fn depth(&self) -> u32 {
        self.ring.depth()
    }

    fn write(
        &self,
        memory: &Memory,
        index: u32,
        completion: &Completion<'_>,
    ) -> Result<(), Breach> {
        let entry = match &completion.ending {
            Ending::Sent { opcode, bytes } => self.stamped(
                Cqe::new()
                    .with_is_send(true)
                    .with_opcode(opcode.code())
                    .with_byte_count(*bytes),
            ),
            Ending::Received(arrival) => self.stamped(self.received(completion, arrival)),
            Ending::Failed {
                is_send, syndrome, ..
            } => {
                let error = ErrorCqe::new()
                    .with_opcode(cqe::ERROR)
                    .with_is_send(*is_send)
                    .with_syndrome(*syndrome);
                Cqe::from_raw(error.with_srqn(xrc_srqn(completion).unwrap_or(0)).raw())
            }
        };
        let entry = entry
            .with_qpn(completion.qpn)
            .with_wqe_counter(completion.wqe as u16);
        self.ring.publish(memory, index, entry.as_bytes())
    }

    fn end(&self, memory: &Memory, index: u32) -> Result<(), Breach> {
        self.ring.publish(
            memory,
            index,
            Cqe::new().with_opcode(cqe::RESIZE).as_bytes(),
        )
    }

    fn consumer_index(&self, memory: &Memory) -> Result<Option<u32>, Breach> {
        Ok(Some(memory.get::<CqRecord>(self.record)?.consumer_index()))
    }
}
