// SPDX-License-Identifier: GPL-2.0

//! The work queues of the mem-free cards: rings whose WQEs are counted in doorbell records.

use std::collections::VecDeque;

use hw::common::wqe::{Data, UNIT};
use hw::infinihost::doorbell::{ArbelSend, Record, RecordType};
use hw::infinihost::wqe::Link;
use hw::infinihost::{ArbelSrqContext, QpContext};
use hw::Layout;

use super::rings::Buffer;
use super::setup::{table, UAR_CONTEXTS};
use super::wqe::{fetch_receive, Announcement, Decoder};
use crate::engine::work::{Fetched, Scatter, SendRequest};
use crate::engine::{Access, Memory, WorkQueue};
use crate::journal::{known_bits_only, Breach};
use crate::require;

/// A doorbell record.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    address: u64,
    kind: RecordType,
    number: u32,
}

impl Counter {
    /// Finds a record, which must be mapped. Its contents may come later.
    pub fn new(
        memory: &Memory,
        uar: u32,
        index: u32,
        kind: RecordType,
        number: u32,
    ) -> Result<Self, Breach> {
        memory.profile.check_uar(uar)?;
        let contexts = table(&memory.profile, UAR_CONTEXTS)?;
        let offset = u64::from(index) * Record::SIZE as u64;
        require!(
            offset < contexts.entry_size,
            "doorbell record {index} lies outside its UAR's context"
        );
        let address = contexts.address(uar) + offset;
        memory
            .get_from_table::<Record>(address)
            .map_err(|breach| breach.during(format_args!("its {kind} record")))?;
        Ok(Self {
            address,
            kind,
            number,
        })
    }

    pub fn read(&self, memory: &Memory) -> Result<u32, Breach> {
        let record: Record = memory.get_from_table(self.address)?;
        let is_ours = record.kind() == Ok(self.kind) && record.number() == self.number;
        require!(is_ours, "its {} record is {record:?}", self.kind);
        Ok(record.counter())
    }
}

/// The place and the progress of a ring.
struct Ring {
    base: u32,
    depth: u32,
    stride: u32,
    record: Counter,
    taken: u16,
}

impl Ring {
    fn new(
        memory: &Memory,
        buffer: Buffer,
        base: u32,
        log_depth: u8,
        stride: u8,
        record: Counter,
    ) -> Result<Self, Breach> {
        let (depth, stride) = (1 << log_depth, (UNIT as u32) << stride);
        require!(
            stride >= 64 && base % 64 == 0,
            "WQEs of {stride} bytes from {base:#x} are not aligned to 64"
        );
        let ring = Buffer {
            start: buffer.start.wrapping_add(base.into()),
            ..buffer
        };
        ring.check(memory, Access::LocalRead, u64::from(depth * stride))?;
        Ok(Self {
            base,
            depth,
            stride,
            record,
            taken: 0,
        })
    }

    fn address(&self, counter: u16) -> u32 {
        self.base
            .wrapping_add(u32::from(counter) % self.depth * self.stride)
    }

    fn waiting(&self, memory: &Memory) -> Result<u32, Breach> {
        let waiting = (self.record.read(memory)? as u16)
            .wrapping_sub(self.taken)
            .into();
        require!(
            waiting <= self.depth,
            "its {} record counts {waiting} WQEs in a ring of {}",
            self.record.kind,
            self.depth
        );
        Ok(waiting)
    }

    /// Takes the next WQE of a ring that is used in order, and returns its address.
    fn advance(&mut self) -> u32 {
        self.taken = self.taken.wrapping_add(1);
        self.address(self.taken.wrapping_sub(1))
    }
}

pub(super) struct Sends {
    decoder: Decoder,
    ring: Ring,
    /// The WQEs that doorbells have announced.
    announced: u16,
    /// For each doorbell, its next WQE and how many it has left.
    batches: VecDeque<(Announcement, u8)>,
}

impl Sends {
    pub fn new(memory: &Memory, decoder: Decoder, context: &QpContext) -> Result<Self, Breach> {
        let log_depth = context.log_send_depth();
        require!(
            log_depth <= decoder.chip.limits.log_max_qp_depth(),
            "the send queue has 2^{log_depth} WQEs"
        );
        let record = Counter::new(
            memory,
            context.uar(),
            context.send_record(),
            RecordType::SendQueue,
            decoder.qpn,
        )?;
        let ring = Ring::new(
            memory,
            decoder.buffer,
            context.send_wqe_base(),
            log_depth,
            context.send_stride(),
            record,
        )?;
        Ok(Self {
            decoder,
            ring,
            announced: 0,
            batches: VecDeque::new(),
        })
    }
}

impl WorkQueue<SendRequest> for Sends {
    fn ring(&mut self, memory: &Memory, doorbell: &[u8]) -> Result<(), Breach> {
        let doorbell = known_bits_only(ArbelSend::from_prefix(doorbell))?;
        let (counter, count) = (doorbell.counter(), doorbell.count());
        require!(
            counter == self.announced && count != 0,
            "a doorbell adds {count} WQEs after {counter}, not after {}",
            self.announced
        );
        let announced = counter.wrapping_add(count.into());
        let recorded = self.ring.waiting(memory)? >= announced.wrapping_sub(self.ring.taken).into();
        require!(recorded, "a doorbell came before its record");
        self.announced = announced;
        let first = Announcement {
            address: self.ring.address(counter),
            opcode: doorbell.opcode(),
            units: doorbell.units(),
        };
        self.batches.push_back((first, count));
        Ok(())
    }

    fn next(&mut self, memory: &Memory) -> Result<Option<Fetched<SendRequest>>, Breach> {
        let Some((wqe, count)) = self.batches.pop_front() else {
            return Ok(None);
        };
        let address = self.ring.advance();
        require!(
            wqe.address == address,
            "a link leads to {:#x}, not to {address:#x}",
            wqe.address
        );
        require!(
            u32::from(wqe.units) * UNIT as u32 <= self.ring.stride,
            "a send WQE of {} units exceeds the stride",
            wqe.units
        );
        let (fetched, link) = self.decoder.fetch_send(memory, wqe)?;
        if count > 1 {
            require!(
                link.own_doorbell(),
                "a send's link lacks the bit that is always set"
            );
            self.batches.push_front((link.into(), count - 1));
        }
        Ok(Some(fetched))
    }

    fn counter(&self) -> u16 {
        self.ring.taken
    }
}

pub(super) struct Receives {
    decoder: Decoder,
    ring: Ring,
}

impl Receives {
    pub fn new(memory: &Memory, decoder: Decoder, context: &QpContext) -> Result<Self, Breach> {
        let log_depth = context.log_receive_depth();
        require!(
            log_depth <= decoder.chip.limits.log_max_qp_depth(),
            "the receive queue has 2^{log_depth} WQEs"
        );
        let record = Counter::new(
            memory,
            context.uar(),
            context.receive_record(),
            RecordType::ReceiveQueue,
            decoder.qpn,
        )?;
        let ring = Ring::new(
            memory,
            decoder.buffer,
            context.receive_wqe_base(),
            log_depth,
            context.receive_stride(),
            record,
        )?;
        Ok(Self { decoder, ring })
    }
}

impl WorkQueue<Scatter> for Receives {
    fn next(&mut self, memory: &Memory) -> Result<Option<Fetched<Scatter>>, Breach> {
        if self.ring.waiting(memory)? == 0 {
            return Ok(None);
        }
        let Decoder { buffer, qpn, .. } = self.decoder;
        let previous = self.ring.address(self.ring.taken.wrapping_sub(1));
        let link = Link::from_prefix(&buffer.read(memory, previous.into(), Link::SIZE)?);
        let (address, size) = (self.ring.advance(), usize::from(link.units()) * UNIT);
        require!(
            link.address() == address,
            "a link leads to {:#x}, not to {address:#x}",
            link.address()
        );
        require!(
            size <= self.ring.stride as usize,
            "a receive WQE of {size} bytes exceeds the stride"
        );
        // iPXE's links count one entry of two, so the card must go by the stride.
        let stride = self.ring.stride as usize;
        let past = buffer.read(memory, u64::from(address) + size as u64, stride - size)?;
        let size = match Data::from_prefix(&past).byte_count() {
            0 => size,
            _ => stride,
        };
        Ok(Some(
            fetch_receive(memory, &buffer, "receive", qpn, address, size)?.0,
        ))
    }

    fn counter(&self) -> u16 {
        self.ring.taken
    }

    fn name_in_error(&self, wqe: u32) -> u32 {
        match self.decoder.chip.misnames_last_receive() && wqe == self.ring.address(u16::MAX) {
            true => self.ring.base.wrapping_sub(1),
            false => wqe,
        }
    }
}

pub(super) struct SharedReceives {
    buffer: Buffer,
    ring: Ring,
    next: u32,
}

impl SharedReceives {
    pub fn new(memory: &Memory, context: &ArbelSrqContext) -> Result<Self, Breach> {
        let record = Counter::new(
            memory,
            context.uar(),
            context.record(),
            RecordType::SharedReceiveQueue,
            context.srqn(),
        )?;
        let buffer = Buffer {
            lkey: context.lkey(),
            pd: context.pd(),
            start: context.wqe_base() & !u64::from(u32::MAX),
        };
        let base = context.wqe_base() as u32;
        let ring = Ring::new(
            memory,
            buffer,
            base,
            context.log_depth(),
            context.stride(),
            record,
        )?;
        Ok(Self {
            buffer,
            ring,
            next: base,
        })
    }
}

impl WorkQueue<Scatter> for SharedReceives {
    fn next(&mut self, memory: &Memory) -> Result<Option<Fetched<Scatter>>, Breach> {
        if self.ring.waiting(memory)? == 0 {
            return Ok(None);
        }
        let Ring {
            base,
            depth,
            stride,
            record,
            ..
        } = self.ring;
        let offset = self.next.wrapping_sub(base);
        require!(
            offset % stride == 0 && offset / stride < depth,
            "an SRQ's link leads to {:#x}",
            self.next
        );
        let (fetched, link) = fetch_receive(
            memory,
            &self.buffer,
            "shared-receive",
            record.number,
            self.next,
            stride as usize,
        )?;
        self.ring.advance();
        self.next = link.address();
        Ok(Some(fetched))
    }

    fn waiting(&self, memory: &Memory) -> Result<u32, Breach> {
        self.ring.waiting(memory)
    }

    fn counter(&self) -> u16 {
        self.ring.taken
    }
}
