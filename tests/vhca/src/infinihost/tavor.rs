// SPDX-License-Identifier: GPL-2.0

//! The work queues of Tavor: chains of WQEs, of which the card knows only what doorbells tell it.

use std::collections::VecDeque;

use hw::common::wqe::UNIT;
use hw::infinihost::doorbell::{TavorReceive, TavorSend};
use hw::infinihost::TavorSrqContext;
use hw::Layout;

use super::rings::Buffer;
use super::wqe::{fetch_receive, Announcement, Decoder};
use crate::engine::work::{Fetched, Scatter, SendRequest};
use crate::engine::{Access, Memory, WorkQueue};
use crate::journal::{known_bits_only, Breach};
use crate::require;

/// No queue is deeper, so a longer chain is a loop.
const MOST_WQES: u32 = u16::MAX as u32;

pub(super) struct Sends {
    decoder: Decoder,
    /// The first WQE of each doorbell that has not been started.
    doorbells: VecDeque<Announcement>,
    /// The next WQE of the chain in hand.
    chained: Option<Announcement>,
    chain_length: u32,
    taken: u16,
}

impl Sends {
    pub fn new(decoder: Decoder) -> Self {
        Self {
            decoder,
            doorbells: VecDeque::new(),
            chained: None,
            chain_length: 0,
            taken: 0,
        }
    }
}

impl WorkQueue<SendRequest> for Sends {
    fn ring(&mut self, _: &Memory, doorbell: &[u8]) -> Result<(), Breach> {
        let doorbell = known_bits_only(TavorSend::from_prefix(doorbell))?;
        require!(
            self.doorbells.len() < MOST_WQES as usize,
            "more sends wait than any queue holds"
        );
        self.doorbells.push_back(Announcement {
            address: doorbell.line() << 6,
            opcode: doorbell.opcode(),
            units: doorbell.units(),
        });
        Ok(())
    }

    fn next(&mut self, memory: &Memory) -> Result<Option<Fetched<SendRequest>>, Breach> {
        self.chain_length = if self.chained.is_some() {
            self.chain_length + 1
        } else {
            0
        };
        require!(self.chain_length < MOST_WQES, "a chain of sends is a loop");
        let Some(wqe) = self.chained.take().or_else(|| self.doorbells.pop_front()) else {
            return Ok(None);
        };
        let (fetched, link) = self.decoder.fetch_send(memory, wqe)?;
        self.chained = (link.units() != 0 && !link.own_doorbell()).then(|| link.into());
        self.taken = self.taken.wrapping_add(1);
        Ok(Some(fetched))
    }

    fn counter(&self) -> u16 {
        self.taken
    }

    fn flush_chain(&mut self) -> u16 {
        self.chained = None;
        self.doorbells.drain(..).len() as u16
    }
}

/// The receive WQEs that one doorbell has left.
struct Batch {
    address: u32,
    units: u8,
    count: u32,
}

/// A receive queue or an SRQ.
pub(super) struct Receives {
    buffer: Buffer,
    number: u32,
    /// The size of an SRQ's WQEs.
    shared_units: Option<u8>,
    batches: VecDeque<Batch>,
    waiting: u32,
    taken: u16,
}

impl Receives {
    fn new(buffer: Buffer, number: u32, shared_units: Option<u8>) -> Self {
        Self {
            buffer,
            number,
            shared_units,
            batches: VecDeque::new(),
            waiting: 0,
            taken: 0,
        }
    }

    pub fn own(decoder: Decoder) -> Self {
        Self::new(decoder.buffer, decoder.qpn, None)
    }

    pub fn shared(memory: &Memory, srqn: u32, context: &TavorSrqContext) -> Result<Self, Breach> {
        let buffer = Buffer {
            lkey: context.lkey(),
            pd: context.pd(),
            start: u64::from(context.wqe_base_high()) << 32,
        };
        require!(context.wqe_size() != 0, "its WQEs have no size");
        buffer.check(memory, Access::LocalRead, 1)?;
        Ok(Self::new(buffer, srqn, Some(context.wqe_size())))
    }
}

impl WorkQueue<Scatter> for Receives {
    fn ring(&mut self, _: &Memory, doorbell: &[u8]) -> Result<(), Breach> {
        let doorbell = TavorReceive::from_prefix(doorbell);
        let count = if doorbell.count() == 0 {
            TavorReceive::MOST_WQES
        } else {
            doorbell.count().into()
        };
        require!(
            self.waiting + count <= MOST_WQES,
            "more receives wait than any queue holds"
        );
        self.waiting += count;
        self.batches.push_back(Batch {
            address: doorbell.line() << 6,
            units: doorbell.units(),
            count,
        });
        Ok(())
    }

    fn next(&mut self, memory: &Memory) -> Result<Option<Fetched<Scatter>>, Breach> {
        let Some(batch) = self.batches.pop_front() else {
            return Ok(None);
        };
        let kind = if self.shared_units.is_some() {
            "shared-receive"
        } else {
            "receive"
        };
        let size = usize::from(self.shared_units.unwrap_or(batch.units)) * UNIT;
        let (fetched, link) =
            fetch_receive(memory, &self.buffer, kind, self.number, batch.address, size)?;
        if batch.count > 1 {
            require!(
                link.receive() && link.own_doorbell(),
                "a receive's link lacks the bits that are always set"
            );
            self.batches.push_front(Batch {
                address: link.address(),
                units: link.units(),
                count: batch.count - 1,
            });
        }
        self.waiting -= 1;
        self.taken = self.taken.wrapping_add(1);
        Ok(Some(fetched))
    }

    fn waiting(&self, _: &Memory) -> Result<u32, Breach> {
        Ok(self.waiting)
    }

    fn counter(&self) -> u16 {
        self.taken
    }

    /// Every receive's link waits for a doorbell.
    fn flush_chain(&mut self) -> u16 {
        self.batches.clear();
        std::mem::take(&mut self.waiting) as u16
    }
}
