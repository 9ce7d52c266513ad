// SPDX-License-Identifier: GPL-2.0

//! Event queues and their interrupts.

use hw::common::{Eqe, EventType, MapEqModifier};

use super::profile::Role;
use super::{Command, EventRing, Hca, Mishap, Outcome, Refusal};
use crate::journal::Breach;
use crate::pci::interrupts::Vector;
use crate::{breach, refuse_unless, require};

/// An event queue.
pub struct Eq {
    ring: Box<dyn EventRing>,
    vector: Vector,
    overflowed: bool,
    /// The next event interrupts.
    pub armed: bool,
    /// It stays armed when it interrupts.
    pub always_armed: bool,
    /// It has interrupted since this was cleared: its bit of Tavor's cause register.
    pub fired: bool,
    /// Entries written.
    pub producer: u32,
    /// Entries that software is done with.
    pub consumer: u32,
}

impl Eq {
    /// An empty, armed queue.
    pub fn new(ring: Box<dyn EventRing>, vector: Vector) -> Self {
        Self {
            ring,
            vector,
            overflowed: false,
            armed: true,
            always_armed: false,
            fired: false,
            producer: 0,
            consumer: 0,
        }
    }

    /// The number of entries.
    pub fn depth(&self) -> u32 {
        self.ring.depth()
    }

    fn room(&self) -> u32 {
        self.depth() - self.producer.wrapping_sub(self.consumer)
    }

    /// Moves the consumer index, of which the bits in `mask` are given.
    pub fn consume(&mut self, index: u32, mask: u32) -> Result<(), Breach> {
        let left = self.producer.wrapping_sub(index) & mask;
        require!(
            left <= self.producer.wrapping_sub(self.consumer),
            "an EQ's consumer index {index:#x} is not between {:#x} and {:#x}",
            self.consumer,
            self.producer
        );
        self.consumer = self.producer.wrapping_sub(left);
        Ok(())
    }
}

impl Hca {
    /// Runs `SW2HW_EQ`.
    pub fn create_eq(&mut self, eqn: u32, context: &[u8], eq: Eq) -> Result<(), Refusal> {
        refuse_unless!(
            self.memory.profile.index(Role::Eq, eqn) == eqn,
            BadIndex,
            "the table is not so large"
        );
        if let Vector::Message(vector) = eq.vector {
            let vectors = self
                .memory
                .spec
                .function
                .msix
                .map_or(0, |msix| msix.vectors);
            require!(
                vector < vectors,
                "MSI-X vector {vector} is not one of the card's {vectors}"
            );
        }
        self.memory.claim(Role::Eq, eqn, context)?;
        self.objects.eqs.insert(eqn, eq);
        Ok(())
    }

    pub(super) fn destroy_eq(&mut self, command: &Command) -> Outcome {
        let context = self.memory.release(Role::Eq, command.number)?;
        self.objects.eqs.remove(&command.number);
        self.objects
            .event_map
            .retain(|_, eqn| *eqn != command.number);
        command.hand_back(&self.memory, &context)
    }

    pub(super) fn map_eq(&mut self, command: &Command) -> Outcome {
        let modifier: MapEqModifier = command.modifier()?;
        let eqn = modifier.eqn().into();
        self.eq(eqn)?;
        for &kind in EventType::ALL
            .iter()
            .filter(|kind| command.input & kind.bit() != 0)
        {
            if !modifier.unmap() {
                self.objects.event_map.insert(kind, eqn);
            } else if self.objects.event_map.get(&kind) == Some(&eqn) {
                self.objects.event_map.remove(&kind);
            }
        }
        Ok(0)
    }

    /// Whether the card owns this EQ.
    pub fn has_eq(&self, eqn: u32) -> bool {
        self.objects.eqs.contains_key(&eqn)
    }

    /// An EQ that the card owns.
    pub fn eq(&mut self, eqn: u32) -> Result<&mut Eq, Breach> {
        self.objects
            .eqs
            .get_mut(&eqn)
            .ok_or_else(|| breach!("the card does not own EQ {eqn}"))
    }

    /// The numbers of the EQs, and how many more events fit in each.
    pub fn eq_room(&self) -> Vec<(u32, u32)> {
        self.objects
            .eqs
            .iter()
            .map(|(&eqn, eq)| (eqn, eq.room()))
            .collect()
    }

    /// Arms an EQ. One that holds entries interrupts at once.
    pub fn arm_eq(&mut self, eqn: u32) -> Result<(), Breach> {
        self.eq(eqn)?.armed = true;
        self.interrupt_if_due(eqn);
        Ok(())
    }

    fn interrupt_if_due(&mut self, eqn: u32) {
        if let Some(eq) = self
            .objects
            .eqs
            .get_mut(&eqn)
            .filter(|eq| eq.armed && eq.producer != eq.consumer)
        {
            (eq.armed, eq.fired) = (eq.always_armed, true);
            self.interrupts.raise(eq.vector);
        }
    }

    /// Reports an event in the EQ that `MAP_EQ` chose for its type, if any.
    pub fn raise(&mut self, kind: EventType, event: Eqe) {
        self.note(Mishap::Event(kind));
        if let Some(&eqn) = self.objects.event_map.get(&kind) {
            self.post_event(eqn, event.with_event_type(kind));
        }
    }

    /// Reports an event about a QP or an SRQ.
    pub(super) fn raise_about(&mut self, kind: EventType, number: u32) {
        log::debug!("{kind}: {number:#x}");
        self.raise(kind, Eqe::new().with_number(number));
    }

    /// Writes an entry to an EQ.
    pub fn post_event(&mut self, eqn: u32, event: Eqe) {
        let written = self
            .write_event(eqn, event)
            .map_err(|breach| breach.during(format_args!("EQ {eqn}")));
        self.memory.journal.check(written);
        self.interrupt_if_due(eqn);
    }

    fn write_event(&mut self, eqn: u32, event: Eqe) -> Result<(), Breach> {
        let eq = self
            .objects
            .eqs
            .get_mut(&eqn)
            .ok_or_else(|| breach!("an event is due, but the card does not own it"))?;
        if eq.overflowed || !self.memory.bus.bus_master {
            return Ok(());
        }
        eq.overflowed = eq.room() == 0;
        require!(!eq.overflowed, "its {} entries have overflowed", eq.depth());
        eq.ring.write(&self.memory, eq.producer, event)?;
        eq.producer = eq.producer.wrapping_add(1);
        self.memory.journal.counters().events += 1;
        Ok(())
    }
}
