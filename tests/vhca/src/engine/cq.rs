// SPDX-License-Identifier: GPL-2.0

//! Completion queues: overruns, arming and resizing.

use std::time::{Duration, Instant};

use hw::common::doorbell::{ArmCommand, ArmCq};
use hw::common::{CqError, Eqe, EventType, QueueStatus, Status};

use super::profile::Role;
use super::work::{Completion, Ending};
use super::{Command, CompletionRing, Hca, Memory, Outcome, Refusal};
use crate::journal::{known_bits_only, Breach};
use crate::{breach, refuse_unless, require};

/// The bits of an index that every family keeps.
const INDEX_MASK: u32 = 0xff_ffff;

/// How long an event may wait for more completions. By default it does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moderation {
    /// The longest wait.
    pub period: Duration,
    /// The wait ends at so many completions, unless this is zero.
    pub count: u32,
}

/// A completion queue.
pub struct Cq {
    number: u32,
    uar: u32,
    eqn: u32,
    armed: Option<ArmCommand>,
    /// The producer index after the last solicited or failed completion.
    solicited: u32,
    /// The sequence number of the latest arming.
    sequence: u8,
    /// An event has been raised for that arming.
    pub fired: bool,
    /// While an event is held back: until when, and for how many completions so far.
    held: Option<(Instant, u32)>,
    /// How long events are held back.
    pub moderation: Moderation,
    /// Its entries.
    pub ring: Box<dyn CompletionRing>,
    /// Its health.
    pub status: QueueStatus,
    /// A full ring is overwritten.
    pub ignore_overrun: bool,
    /// Entries written.
    pub producer: u32,
    /// Entries that software is done with, unless the ring knows.
    pub consumer: u32,
    /// The QPs and SRQs that complete here.
    pub(super) users: u32,
}

impl Cq {
    /// An empty queue that is not armed.
    pub fn new(number: u32, ring: Box<dyn CompletionRing>, uar: u32, eqn: u32) -> Self {
        Self {
            number,
            uar,
            eqn,
            ring,
            armed: None,
            solicited: 0,
            sequence: 0,
            fired: false,
            held: None,
            moderation: Moderation::default(),
            status: QueueStatus::Ok,
            ignore_overrun: false,
            producer: 0,
            consumer: 0,
            users: 0,
        }
    }

    /// How many entries software has yet to take.
    pub fn outstanding(&self, memory: &Memory) -> Result<u32, Breach> {
        let consumer = self.ring.consumer_index(memory)?.unwrap_or(self.consumer);
        Ok(self.producer.wrapping_sub(consumer) & INDEX_MASK)
    }

    /// Fails, with no complaint, if the outstanding entries would not fit in a ring of this depth.
    pub fn check_resize(&self, memory: &Memory, depth: u32) -> Result<(), Refusal> {
        match self.outstanding(memory)? < depth {
            true => Ok(()),
            false => Err(Status::BadSize.into()),
        }
    }

    /// Takes so much off all indices.
    pub fn rebase(&mut self, amount: u32) {
        for index in [&mut self.producer, &mut self.consumer, &mut self.solicited] {
            *index = index.wrapping_sub(amount);
        }
    }
}

impl Hca {
    /// Runs `SW2HW_CQ`.
    pub fn create_cq(&mut self, context: &[u8], cq: Cq) -> Result<(), Refusal> {
        self.memory.profile.check_uar(cq.uar)?;
        self.eq(cq.eqn)?;
        let index = self.memory.claim(Role::Cq, cq.number, context)?;
        self.objects.cqs.insert(index, cq);
        Ok(())
    }

    pub(super) fn destroy_cq(&mut self, command: &Command) -> Outcome {
        let users = self.cq(command.number)?.0.users;
        refuse_unless!(
            users == 0,
            ResourceBusy,
            "{users} queues still complete in it"
        );
        let context = self.memory.release(Role::Cq, command.number)?;
        self.objects
            .cqs
            .remove(&self.memory.profile.index(Role::Cq, command.number));
        command.hand_back(&self.memory, &context)
    }

    /// A CQ that the card owns, and the memory that its methods need.
    pub fn cq(&mut self, cqn: u32) -> Result<(&mut Cq, &Memory), Breach> {
        let cq = self
            .objects
            .cqs
            .get_mut(&self.memory.profile.index(Role::Cq, cqn));
        Ok((
            cq.ok_or_else(|| breach!("the card does not own CQ {cqn:#x}"))?,
            &self.memory,
        ))
    }

    /// The numbers of the CQs, and how many more completions fit in each.
    pub fn cq_room(&self) -> Vec<(u32, u32)> {
        let room = |cq: &Cq| {
            cq.outstanding(&self.memory)
                .map_or(0, |used| cq.ring.depth().saturating_sub(used))
        };
        self.objects
            .cqs
            .values()
            .map(|cq| (cq.number, room(cq)))
            .collect()
    }

    /// A CQ whose doorbell has been rung through this UAR.
    pub fn cq_behind(&mut self, uar: u32, cqn: u32) -> Result<&mut Cq, Breach> {
        let (cq, _) = self.cq(cqn)?;
        require!(
            cq.uar == uar,
            "the doorbell of CQ {cqn:#x} was rung in UAR {uar}, not {}",
            cq.uar
        );
        Ok(cq)
    }

    /// Takes the doorbell that arms a CQ on Arbel and Hermon.
    pub fn ring_cq(&mut self, uar: u32, doorbell: ArmCq) -> Result<(), Breach> {
        let cq = self.cq_behind(uar, known_bits_only(doorbell)?.cqn())?;
        // With the old number, software has not yet seen the event that it is asking for.
        cq.fired &= cq.sequence == doorbell.sequence();
        cq.sequence = doorbell.sequence();
        self.arm_cq(
            doorbell.cqn(),
            doorbell.command()?,
            doorbell.consumer_index(),
        )
    }

    /// Arms a CQ unless it has fired. Entries from index `seen` on raise the event at once.
    pub fn arm_cq(&mut self, cqn: u32, command: ArmCommand, seen: u32) -> Result<(), Breach> {
        require!(
            command != ArmCommand::Multiple,
            "no known driver arms a CQ for several completions"
        );
        let (cq, _) = self.cq(cqn)?;
        if cq.fired {
            return Ok(());
        }
        cq.armed = cq.armed.max(Some(command));
        let unseen = cq.producer.wrapping_sub(seen) & INDEX_MASK;
        let solicited_unseen = cq.producer.wrapping_sub(cq.solicited) < unseen;
        if unseen != 0 {
            self.notify(cqn, solicited_unseen);
        }
        Ok(())
    }

    fn notify(&mut self, cqn: u32, solicited: bool) {
        let Ok((cq, _)) = self.cq(cqn) else { return };
        if !cq
            .armed
            .is_some_and(|armed| solicited || armed == ArmCommand::Next)
        {
            return;
        }
        let Moderation { period, count } = cq.moderation;
        let (due, waiting) = cq.held.map_or_else(
            || (Instant::now() + period, 1),
            |(due, so_far)| (due, so_far + 1),
        );
        if period.is_zero() || waiting == count {
            return self.fire(cqn);
        }
        cq.held = Some((due, waiting));
        self.objects.held_events.insert((due, cqn));
    }

    fn fire(&mut self, cqn: u32) {
        let Ok((cq, _)) = self.cq(cqn) else { return };
        (cq.armed, cq.held, cq.fired) = (None, None, true);
        let (eqn, event) = (cq.eqn, Eqe::new().with_number(cq.number));
        self.post_event(eqn, event.with_event_type(EventType::Completion));
    }

    /// Raises the events whose moderation period is over.
    pub(super) fn raise_held_events(&mut self, now: Instant) {
        while let Some(&(due, cqn)) = self
            .objects
            .held_events
            .first()
            .filter(|&&(due, _)| due <= now)
        {
            self.objects.held_events.pop_first();
            if self
                .cq(cqn)
                .is_ok_and(|(cq, _)| cq.held.is_some_and(|(until, _)| until == due))
            {
                self.fire(cqn);
            }
        }
    }

    /// Adds a completion to a CQ, and tells whether that worked.
    pub fn complete(&mut self, cqn: u32, completion: &Completion<'_>) -> bool {
        let Ok((cq, memory)) = self.cq(cqn) else {
            return false;
        };
        if cq.status != QueueStatus::Ok {
            return false;
        }
        let written = cq.outstanding(memory).and_then(|outstanding| {
            let fits = cq.ignore_overrun || outstanding < cq.ring.depth();
            fits.then(|| cq.ring.write(memory, cq.producer, completion))
                .transpose()
        });
        let error;
        (cq.status, error) = match memory
            .journal
            .check(written.map_err(|breach| breach.during(format_args!("CQ {cqn:#x}"))))
        {
            Some(Some(())) => {
                let failed = matches!(completion.ending, Ending::Failed { .. });
                let solicited = failed
                    || matches!(&completion.ending, Ending::Received(arrival) if arrival.solicited);
                cq.producer = cq.producer.wrapping_add(1);
                if solicited {
                    cq.solicited = cq.producer;
                }
                memory.journal.counters().completions += 1;
                memory.journal.counters().error_completions += u64::from(failed);
                self.notify(cqn, solicited);
                return true;
            }
            Some(None) => (QueueStatus::Overflow, CqError::Overrun),
            None => (QueueStatus::WriteFailure, CqError::AccessViolation),
        };
        let event = Eqe::new().with_number(cq.number).with_cq_error(error);
        self.raise(EventType::CqError, event);
        false
    }
}
