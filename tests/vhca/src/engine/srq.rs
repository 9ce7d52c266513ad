// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use hw::common::EventType;

use super::profile::Role;
use super::work::{Fetched, Scatter};
use super::{Command, Hca, Memory, Outcome, ReceiveQueue, Refusal};
use crate::journal::Breach;
use crate::{breach, refuse_unless, require};

/// A shared receive queue.
pub struct Srq {
    number: u32,
    /// The protection domain of its buffers.
    pub pd: u32,
    /// Its WQEs.
    pub queue: ReceiveQueue,
    /// The UAR of its doorbell, if it has one.
    pub uar: Option<u32>,
    /// For XRC, its domain and its CQ.
    pub xrc: Option<(u16, u32)>,
    /// An event is raised when fewer WQEs than this are left.
    pub limit: u16,
    pub(super) users: u32,
}

impl Srq {
    /// A queue with no doorbell and no limit.
    pub fn new(number: u32, pd: u32, queue: ReceiveQueue) -> Self {
        Self {
            number,
            pd,
            queue,
            uar: None,
            xrc: None,
            limit: 0,
            users: 0,
        }
    }

    pub(super) fn number(&self) -> u32 {
        self.number
    }
}

impl Hca {
    /// Runs `SW2HW_SRQ`.
    pub fn create_srq(&mut self, context: &[u8], srq: Srq) -> Result<(), Refusal> {
        srq.uar
            .map(|uar| self.memory.profile.check_uar(uar))
            .transpose()?;
        let index = self.memory.claim(Role::Srq, srq.number, context)?;
        self.objects.srqs.insert(index, srq);
        Ok(())
    }

    pub(super) fn destroy_srq(&mut self, command: &Command) -> Outcome {
        let users = self.srq(command.number)?.0.users;
        refuse_unless!(users == 0, ResourceBusy, "{users} QPs still use it");
        let context = self.memory.release(Role::Srq, command.number)?;
        self.objects
            .srqs
            .remove(&self.memory.profile.index(Role::Srq, command.number));
        command.hand_back(&self.memory, &context)
    }

    /// An SRQ that the card owns, and the memory that its queue needs.
    pub fn srq(&mut self, srqn: u32) -> Result<(&mut Srq, &Memory), Breach> {
        let srq = self
            .objects
            .srqs
            .get_mut(&self.memory.profile.index(Role::Srq, srqn));
        Ok((
            srq.ok_or_else(|| breach!("the card does not own SRQ {srqn:#x}"))?,
            &self.memory,
        ))
    }

    /// Passes a doorbell to an SRQ.
    pub fn ring_srq(&mut self, uar: u32, srqn: u32, doorbell: &[u8]) -> Result<(), Breach> {
        let (srq, memory) = self.srq(srqn)?;
        require!(
            srq.uar == Some(uar),
            "the doorbell of SRQ {srqn:#x} was rung in UAR {uar}, not its own"
        );
        srq.queue.ring(memory, doorbell)
    }

    /// Takes an SRQ's next WQE, and raises the limit event when it is due.
    pub(super) fn take_shared(&mut self, srqn: u32) -> Result<Option<Fetched<Scatter>>, Breach> {
        let (srq, memory) = self.srq(srqn)?;
        let fetched = srq.queue.next(memory)?;
        if srq.limit != 0 && srq.queue.waiting(memory)? < srq.limit.into() {
            srq.limit = 0;
            let number = srq.number;
            self.raise_about(EventType::SrqLimit, number);
        }
        Ok(fetched)
    }
}
