// SPDX-License-Identifier: GPL-2.0

//! What all models do alike: commands, tables, queues and transports.
//!
//! Nothing here blocks or runs by itself. An access of the driver, a packet or a timer changes the
//! state, and leaves the packets that follow from it in an outbox. A message travels whole, and a
//! QP has one of them in flight at a time.

mod command;
pub(crate) mod context;
mod cq;
mod eq;
mod family;
mod firmware;
mod flush;
mod icm;
mod memory;
mod mishap;
mod multicast;
mod packet;
mod profile;
mod qp;
mod region;
mod requester;
mod responder;
mod srq;
pub mod work;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use hw::common::EventType;
use rustc_hash::FxHashMap;

pub use command::{Command, CommandRegister, Outcome, Refusal};
pub use cq::{Cq, Moderation};
pub use eq::Eq;
pub use family::{CompletionRing, EventRing, Family, ReceiveQueue, SendQueue, Spec, WorkQueue};
pub use firmware::Stage;
pub use memory::{Memory, CARD_MEMORY};
pub use mishap::Mishap;
pub use packet::Packet;
pub use profile::{Profile, Role, Table};
pub use qp::{Path, Qp, QpAttributes, QpSetup, Receives};
pub use region::{Access, Accessor, Pages, Pieces, Region, Rights};
pub use srq::Srq;

use crate::fabric::PortId;
use crate::faults::Faults;
use crate::journal::Breach;
use crate::pci::interrupts::Interrupts;

/// A channel adapter, without what is its family's own.
pub struct Hca {
    /// Its memory, model and records.
    pub memory: Memory,
    /// Its interrupts.
    pub interrupts: Interrupts,
    /// Its command register.
    pub commands: CommandRegister,
    /// The faults that it has been given.
    pub faults: Faults,
    /// How far its firmware has been brought up.
    pub stage: Stage,
    /// Its ports on the fabric.
    pub ports: Vec<PortId>,
    objects: Objects,
}

/// All that `CLOSE_HCA` drops.
#[derive(Default)]
struct Objects {
    eqs: BTreeMap<u32, Eq>,
    event_map: BTreeMap<EventType, u32>,
    // These four go by table index.
    cqs: FxHashMap<u32, Cq>,
    srqs: FxHashMap<u32, Srq>,
    qps: FxHashMap<u32, Box<Qp>>,
    groups: FxHashMap<u32, Vec<u8>>,
    /// The numbers behind QP0 and QP1 of port 1.
    special_qps: [Option<u32>; 2],
    /// The QPs that may have work.
    scheduled: VecDeque<u32>,
    /// When each QP wants to be looked at again.
    timers: BTreeSet<(Instant, u32)>,
    /// When each CQ that holds an event back must raise it.
    held_events: BTreeSet<(Instant, u32)>,
    mishaps: FxHashMap<Mishap, u32>,
    outbox: VecDeque<Packet>,
}

impl Hca {
    /// A card at power-on.
    pub fn new(spec: Spec, ports: Vec<PortId>) -> Self {
        Self {
            memory: Memory::new(spec),
            interrupts: Interrupts::default(),
            commands: CommandRegister::default(),
            faults: Faults::default(),
            stage: Stage::Boot,
            ports,
            objects: Objects::default(),
        }
    }

    /// The port with this number, counted from 1.
    pub fn port(&self, number: u32) -> Result<PortId, Breach> {
        let port = self.ports.get((number as usize).wrapping_sub(1));
        port.copied()
            .ok_or_else(|| crate::breach!("there is no port {number}"))
    }

    /// How many objects of each kind the card owns.
    pub fn census(&self) -> BTreeMap<&'static str, usize> {
        let objects = &self.objects;
        BTreeMap::from([
            ("eqs", objects.eqs.len()),
            ("cqs", objects.cqs.len()),
            ("srqs", objects.srqs.len()),
            ("qps", objects.qps.len()),
            ("regions", self.memory.regions.len()),
        ])
    }
}
