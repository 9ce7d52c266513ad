// SPDX-License-Identifier: GPL-2.0

//! The events of a QP. They come in an interrupt, and its consumer's handler may sleep.

use crate::{
    card::Card,
    events::{Event, Listener, Subscription},
    rdma::event::{QpEvent, QpHandle},
    support::worker::{Alarm, Job, Worker},
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    static_lock_class,
    sync::{Arc, SpinLockIrq},
};

/// The events that wait, oldest first. One that is waiting is not added again, so there is room
/// for all, and none is lost for want of memory.
#[derive(Default)]
struct Backlog([Option<QpEvent>; 8]);

impl Backlog {
    fn add(&mut self, event: QpEvent) {
        let mut places = self.0.iter_mut();
        if let Some(place) = places.find(|place| place.is_none_or(|waiting| waiting == event)) {
            *place = Some(event);
        }
    }
}

#[pin_data]
struct Relay {
    #[pin]
    backlog: SpinLockIrq<Backlog>,
    alarm: Arc<Alarm>,
    consumer: QpHandle,
    has_srq: bool,
}

impl Listener for Relay {
    fn event(&self, event: Event) {
        let event = match event {
            Event::PathMigrated => QpEvent::PathMigrated,
            Event::PathMigrationFailed => QpEvent::PathMigrationFailed,
            Event::Established => QpEvent::Established,
            Event::SendQueueDrained => QpEvent::SendQueueDrained,
            Event::LastRequestReached => QpEvent::LastWqeReached,
            Event::Fatal => QpEvent::Fatal,
            Event::InvalidRequest => QpEvent::RequestError,
            Event::AccessViolation => QpEvent::AccessError,
            // Consumers wait for this before they destroy the QP, and a dead card will not say it.
            Event::CardFailed if self.has_srq => QpEvent::LastWqeReached,
            Event::CardFailed | Event::LimitReached => return,
        };
        self.backlog.lock().add(event);
        self.alarm.ring();
    }
}

impl Job for Relay {
    fn run(&self) {
        let Backlog(events) = core::mem::take(&mut *self.backlog.lock());
        for event in events.into_iter().flatten() {
            self.consumer.raise(event);
        }
    }
}

/// Passes a QP's events to its consumer. Dropping it waits for a handler that is running.
pub(super) struct QpEvents {
    _subscription: Subscription,
    _worker: Worker,
}

impl QpEvents {
    /// Fails if the number has a QP already, as that of QP0 or QP1 may.
    pub(super) fn new(card: &Card, number: u32, consumer: QpHandle, has_srq: bool) -> Result<Self> {
        let relay = try_pin_init!(Relay {
            backlog <- new_spinlock_irq!(Backlog::default()),
            alarm: Alarm::new(c"rthca_qp_events", static_lock_class!())?,
            consumer,
            has_srq,
        });
        let relay = Arc::pin_init(relay, GFP_KERNEL)?;
        Ok(Self {
            _worker: Worker::start(relay.alarm.clone(), relay.clone())?,
            _subscription: card.events.qps.listen(number, None, relay)?,
        })
    }
}
