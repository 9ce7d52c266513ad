// SPDX-License-Identifier: GPL-2.0

//! What the engine needs of a family of cards.
//!
//! A family decodes registers, mailboxes and rings, and encodes answers and completions. The engine
//! owns the objects and moves the data. A family makes an object with `Hca::create_*`, and hands
//! over its rings as values of the traits below.

use std::ops::Range;

use hw::common::{AdapterInfo, Eqe};

use super::work::{Completion, Fetched, Scatter, SendRequest};
use super::{Command, Hca, Memory, Outcome};
use crate::breach;
use crate::fabric::{CardSpec, Fabric};
use crate::journal::Breach;
use crate::pci::Function;

/// The facts about a model that the engine acts on.
#[derive(Clone, Debug)]
pub struct Spec {
    /// The card on the PCI bus.
    pub function: Function,
    /// The card on the subnet. The GUID is filled in when it is cabled.
    pub node: CardSpec,
    /// The answer to `QUERY_ADAPTER`.
    pub adapter: AdapterInfo,
    /// Where the error buffer lies in BAR 0.
    pub error_buffer: Range<u64>,
    /// The size of on-card memory, at [`CARD_MEMORY`](super::CARD_MEMORY). Without any, there is ICM.
    pub card_memory: Option<u64>,
    /// The pages that `MAP_FA` must supply.
    pub firmware_pages: u64,
    /// The most that `SET_ICM_SIZE` takes.
    pub max_icm_size: u64,
    /// `MAP_ICM` may run over mapped pages, as mlx4's does.
    pub lax_icm: bool,
    /// The command register has a toggle bit.
    pub toggles: bool,
    /// A key is its MPT entry's key rotated left by eight bits.
    pub rotated_keys: bool,
    /// The key by which privileged QPs use bus addresses.
    pub reserved_lkey: Option<u32>,
    /// A multicast group counts its members, and does not mark them valid.
    pub counted_members: bool,
}

/// The registers and commands of a family. A reset replaces the value with a new one.
pub trait Family: Send {
    /// Reads a 32-bit register other than the command register and the error buffer.
    fn read(&mut self, hca: &mut Hca, bar: u32, offset: u64) -> Result<u32, Breach>;

    /// Takes a store to anything but the command and reset registers, in bus byte order.
    fn write(&mut self, hca: &mut Hca, bar: u32, offset: u64, data: &[u8]) -> Result<(), Breach>;

    /// Runs a command that suits the firmware's [`Stage`](super::Stage). Those that the family does
    /// not handle itself go to [`Hca::run_shared`].
    fn command(&mut self, hca: &mut Hca, fabric: &mut Fabric, command: &Command) -> Outcome;

    /// Checks the write that resets the card.
    fn check_reset(&self, _hca: &Hca) -> Result<(), Breach> {
        Ok(())
    }
}

/// The WQEs of a send queue or of a receive queue, which describe requests of type `R`.
pub trait WorkQueue<R>: Send {
    /// Takes note of a doorbell, as it was given to `Hca::ring_*`.
    fn ring(&mut self, _memory: &Memory, _doorbell: &[u8]) -> Result<(), Breach> {
        Err(breach!("the queue has no doorbell"))
    }

    /// Takes the next WQE, and adds it to the trace. An error means that the ring itself is broken.
    fn next(&mut self, memory: &Memory) -> Result<Option<Fetched<R>>, Breach>;

    /// How many WQEs wait. Asked only of an SRQ.
    fn waiting(&self, _memory: &Memory) -> Result<u32, Breach> {
        Ok(0)
    }

    /// How many WQEs, or blocks of the ring, have been taken.
    fn counter(&self) -> u16;

    /// What an error completion calls a WQE, where firmware gets that wrong.
    fn name_in_error(&self, wqe: u32) -> u32 {
        wqe
    }

    /// Drops the WQEs that the error completion of the last one flushes too, and returns the
    /// number of doorbells that they had.
    fn flush_chain(&mut self) -> u16 {
        0
    }
}

/// A send queue.
pub type SendQueue = Box<dyn WorkQueue<SendRequest>>;

/// A QP's receive queue, or an SRQ.
pub type ReceiveQueue = Box<dyn WorkQueue<Scatter>>;

/// The ring of a CQ.
pub trait CompletionRing: Send {
    /// The number of entries.
    fn depth(&self) -> u32;

    /// Writes the entry with this free-running index. See [`Memory::publish`].
    fn write(&self, memory: &Memory, index: u32, completion: &Completion<'_>)
        -> Result<(), Breach>;

    /// Writes the entry that ends a ring which a resize replaces, if the family has one.
    fn end(&self, _memory: &Memory, _index: u32) -> Result<(), Breach> {
        Ok(())
    }

    /// The consumer index, of which 24 bits count, if it is kept in a doorbell record.
    fn consumer_index(&self, memory: &Memory) -> Result<Option<u32>, Breach>;
}

/// The ring of an EQ.
pub trait EventRing: Send {
    /// The number of entries.
    fn depth(&self) -> u32;

    /// Sets the owner bit and writes the entry with this free-running index.
    fn write(&self, memory: &Memory, index: u32, event: Eqe) -> Result<(), Breach>;
}
