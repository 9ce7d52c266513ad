// SPDX-License-Identifier: GPL-2.0

//! Rings, which are memory regions, and the EQs and CQs in them.

use hw::common::{Eqe, Transport};
use hw::infinihost::cqe::{Cqe, ErrorCqe, ReceiveOpcode, RECEIVE_ERROR, SEND_ERROR};
use zerocopy::IntoBytes;

use super::arbel::Counter;
use crate::engine::work::{Arrival, Completion, Ending, Extra};
use crate::engine::{Access, Accessor, CompletionRing, EventRing, Memory, Pieces};
use crate::journal::Breach;
use crate::require;

/// The size of an EQE and of a CQE, which both end in their owner bit.
const ENTRY_SIZE: usize = Eqe::SIZE;

/// A place in a region.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub lkey: u32,
    pub pd: u32,
    pub start: u64,
}

impl Buffer {
    fn resolve(
        &self,
        memory: &Memory,
        access: Access,
        offset: u64,
        length: usize,
    ) -> Result<Pieces, Breach> {
        let who = Accessor {
            pd: self.pd,
            ..Accessor::default()
        };
        let pieces = memory.resolve(
            who,
            access,
            self.lkey,
            self.start.wrapping_add(offset),
            length,
        );
        pieces.map_err(|failure| Breach::from(failure).during("its ring"))
    }

    pub fn read(&self, memory: &Memory, offset: u64, length: usize) -> Result<Vec<u8>, Breach> {
        let mut bytes = vec![0; length];
        self.resolve(memory, Access::LocalRead, offset, length)?
            .read(memory, &mut bytes)?;
        Ok(bytes)
    }

    /// Checks that the region holds so many bytes from here on.
    pub fn check(&self, memory: &Memory, access: Access, length: u64) -> Result<(), Breach> {
        require!(
            self.start % ENTRY_SIZE as u64 == 0,
            "its ring at {:#x} is not aligned",
            self.start
        );
        self.resolve(memory, access, 0, 1)
            .and(self.resolve(memory, access, length - 1, 1))
            .map(drop)
    }
}

/// A ring of entries that software hands back one by one.
#[derive(Clone, Copy)]
pub(super) struct Entries {
    buffer: Buffer,
    depth: u32,
}

impl Entries {
    pub fn new(
        memory: &Memory,
        buffer: Buffer,
        log_depth: u8,
        log_max_depth: u8,
    ) -> Result<Self, Breach> {
        require!(
            log_depth <= log_max_depth,
            "2^{log_depth} entries are more than the card's 2^{log_max_depth}"
        );
        buffer.check(memory, Access::LocalWrite, (ENTRY_SIZE as u64) << log_depth)?;
        Ok(Self {
            buffer,
            depth: 1 << log_depth,
        })
    }

    fn write(&self, memory: &Memory, index: u32, entry: &[u8]) -> Result<(), Breach> {
        let slot = index % self.depth;
        let pieces = self.buffer.resolve(
            memory,
            Access::LocalWrite,
            u64::from(slot) * ENTRY_SIZE as u64,
            ENTRY_SIZE,
        )?;
        let mut old = Eqe::new();
        pieces.read(memory, old.as_mut_bytes())?;
        require!(
            old.owner(),
            "entry {slot} is due to be written, but software has not handed it back"
        );
        pieces.write(memory, entry)
    }
}

impl EventRing for Entries {
    fn depth(&self) -> u32 {
        self.depth
    }

    fn write(&self, memory: &Memory, index: u32, event: Eqe) -> Result<(), Breach> {
        Entries::write(self, memory, index, event.with_owner(false).as_bytes())
    }
}

/// The ring of a CQ, and on Arbel the record of its consumer index.
pub(super) struct Completions(pub Entries, pub Option<Counter>);

impl CompletionRing for Completions {
    fn depth(&self) -> u32 {
        self.0.depth
    }

    fn write(
        &self,
        memory: &Memory,
        index: u32,
        completion: &Completion<'_>,
    ) -> Result<(), Breach> {
        let entry = Cqe::new().with_qpn(completion.qpn).with_wqe(completion.wqe);
        let entry = match &completion.ending {
            Ending::Sent { opcode, bytes } => entry
                .with_is_send(true)
                .with_opcode(opcode.code())
                .with_byte_count(*bytes),
            Ending::Received(arrival) => describe(entry, completion.transport, arrival),
            &Ending::Failed {
                is_send,
                syndrome,
                doorbells,
            } => {
                let opcode = if is_send { SEND_ERROR } else { RECEIVE_ERROR };
                let error = ErrorCqe::from_raw(entry.raw()).with_opcode(opcode);
                Cqe::from_raw(
                    error
                        .with_syndrome(syndrome)
                        .with_doorbell_count(doorbells)
                        .raw(),
                )
            }
        };
        self.0.write(memory, index, entry.as_bytes())
    }

    fn consumer_index(&self, memory: &Memory) -> Result<Option<u32>, Breach> {
        self.1.map(|record| record.read(memory)).transpose()
    }
}

fn describe(entry: Cqe, transport: Transport, arrival: &Arrival<'_>) -> Cqe {
    let immediate = match arrival.extra {
        Extra::Immediate(immediate) => Some(immediate),
        Extra::None | Extra::Invalidate(_) => None,
    };
    let opcode = match (arrival.is_write, arrival.single_packet, immediate) {
        (true, true, _) => ReceiveOpcode::RdmaWriteOnlyImmediate,
        (true, false, _) => ReceiveOpcode::RdmaWriteLastImmediate,
        (false, true, Some(_)) => ReceiveOpcode::SendOnlyImmediate,
        (false, true, None) => ReceiveOpcode::SendOnly,
        (false, false, Some(_)) => ReceiveOpcode::SendLastImmediate,
        (false, false, None) => ReceiveOpcode::SendLast,
    };
    // The packet's opcode names its transport as a QP's context does.
    let transport = if transport == Transport::Mlx {
        Transport::Ud
    } else {
        transport
    };
    let entry = entry
        .with_opcode(transport.code() << 5)
        .with_receive_opcode(opcode)
        .with_immediate(immediate.unwrap_or(0))
        .with_byte_count(arrival.bytes)
        .with_source_qpn(arrival.source_qpn)
        .with_source_lid(arrival.source_lid)
        .with_service_level(arrival.service_level)
        .with_global(arrival.global)
        .with_path_bits(arrival.path_bits);
    arrival
        .pkey_index
        .map_or(entry, |index| entry.with_pkey_index(index))
}
