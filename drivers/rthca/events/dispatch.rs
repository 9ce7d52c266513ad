// SPDX-License-Identifier: GPL-2.0

//! Taking each event to whom it concerns. The firmware's numbers are never trusted.

use super::{CardEvent, CardListener, Event, Listeners};
use crate::{
    firmware::Commands,
    hw::common::{Eqe, EventType, PortChange},
    memory::Memory,
    support::irq::{Directory, Serving},
};
use kernel::{
    device::Device,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc,
    },
};

/// The events that the card is asked to report in the asynchronous queue.
pub(super) const ASYNC_EVENTS: [EventType; 15] = [
    EventType::PathMigrated,
    EventType::CommunicationEstablished,
    EventType::SendQueueDrained,
    EventType::CqError,
    EventType::QpFatal,
    EventType::PathMigrationFailed,
    EventType::CardFatal,
    EventType::PortChange,
    EventType::Command,
    EventType::EccError,
    EventType::QpInvalidRequest,
    EventType::QpAccessError,
    EventType::SrqFatal,
    EventType::LastWqeReached,
    EventType::SrqLimit,
];

/// All who wait for events.
pub(super) struct Dispatch {
    pub(super) commands: Arc<Commands>,
    pub(super) cqs: Listeners,
    pub(super) qps: Listeners,
    pub(super) srqs: Listeners,
    pub(super) card: Arc<Directory<Arc<dyn CardListener>>>,
    /// The card has reported its own death, which an interrupt handler cannot act on.
    pub(super) fatal_event: AtomicFlag,
}

impl Dispatch {
    pub(super) fn new(memory: &Memory) -> Result<Arc<Self>> {
        let dispatch = Self {
            commands: memory.commands().clone(),
            cqs: Listeners::new(memory.cqs.size())?,
            qps: Listeners::new(memory.qps.size())?,
            srqs: Listeners::new(memory.srqs.size())?,
            card: Directory::new(1)?,
            fatal_event: AtomicFlag::new(false),
        };
        Ok(Arc::new(dispatch, GFP_KERNEL)?)
    }

    #[inline]
    pub(super) fn dev(&self) -> &Device {
        self.commands.function().dev()
    }

    /// Delivers a completion event. One for a CQ that has just gone is no fault.
    #[inline(always)]
    pub(super) fn completion(&self, cqn: u32, serving: Serving<'_>) {
        if let Some(listener) = self.cqs.get(cqn, serving) {
            listener.completion();
        }
    }

    /// Delivers an event of any other type.
    #[inline(always)]
    pub(super) fn other(&self, entry: &Eqe) {
        if entry.event_type() != Ok(EventType::Command) {
            self.rare(entry);
        } else if !self.commands.deliver(entry) {
            dev_warn_limited!(self.dev(), "dropped an answer that no command waits for\n");
        }
    }

    #[cold]
    fn rare(&self, entry: &Eqe) {
        let Ok(kind) = entry.event_type() else {
            return dev_warn_limited!(self.dev(), "dropped an event of an unknown type\n");
        };
        let (listeners, event) = match kind {
            EventType::PathMigrated => (&self.qps, Event::PathMigrated),
            EventType::PathMigrationFailed => (&self.qps, Event::PathMigrationFailed),
            EventType::CommunicationEstablished => (&self.qps, Event::Established),
            EventType::SendQueueDrained => (&self.qps, Event::SendQueueDrained),
            EventType::LastWqeReached => (&self.qps, Event::LastRequestReached),
            EventType::QpFatal => (&self.qps, Event::Fatal),
            EventType::QpInvalidRequest => (&self.qps, Event::InvalidRequest),
            EventType::QpAccessError => (&self.qps, Event::AccessViolation),
            EventType::SrqLimit => (&self.srqs, Event::LimitReached),
            EventType::SrqFatal => (&self.srqs, Event::Fatal),
            EventType::CqError => {
                let cause = entry.cq_error().map_or("error", |cause| cause.name());
                dev_warn_limited!(self.dev(), "CQ {:#x}: {cause}\n", entry.number());
                (&self.cqs, Event::Fatal)
            }
            _ => return self.about_the_card(kind, entry),
        };
        if !listeners.tell(entry.number(), event) {
            dev_warn_limited!(
                self.dev(),
                "dropped an event ({}) for the unknown queue {:#x}\n",
                kind.name(),
                entry.number()
            );
        }
    }

    fn about_the_card(&self, kind: EventType, entry: &Eqe) {
        match kind {
            EventType::PortChange => {
                let event = CardEvent::Port {
                    number: entry.port(),
                    active: entry.port_change() == Ok(PortChange::Active),
                };
                self.card.visit(0, |listener| listener.event(event));
            }
            EventType::CardFatal => {
                self.fatal_event.store(true, Relaxed);
                self.commands.health().alarm().ring();
            }
            _ => dev_warn_limited!(self.dev(), "the card reports: {}\n", kind.name()),
        }
    }

    /// Tells everyone that the card is dead.
    pub(super) fn announce_death(&self) {
        for listeners in [&self.qps, &self.srqs, &self.cqs] {
            listeners.tell_all(Event::CardFailed);
        }
        self.card
            .for_each(|listener| listener.event(CardEvent::Failed));
    }
}
