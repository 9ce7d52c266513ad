// SPDX-License-Identifier: GPL-2.0

//! How the owners of queues and ports hear of events.

use super::Seat;
use crate::support::irq::{Directory, Entry, Serving};
use kernel::{prelude::*, sync::Arc};

/// What can happen to a CQ, QP or SRQ, other than a completion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    PathMigrated,
    PathMigrationFailed,
    Established,
    SendQueueDrained,
    LastRequestReached,
    LimitReached,
    /// The queue has overrun, or has failed in another way.
    Fatal,
    InvalidRequest,
    AccessViolation,
    /// The card is dead, and writes no more. Comes once, in process context: to all QPs, then to
    /// all SRQs, then to all CQs. The listener must not drop a [`Subscription`] in it.
    CardFailed,
}

/// Hears the events of one CQ, QP or SRQ, in interrupt context.
pub(crate) trait Listener: Send + Sync {
    /// An armed CQ has a new completion.
    fn completion(&self) {}

    fn event(&self, event: Event);
}

impl<L: Listener> Listener for Arc<L> {
    fn event(&self, event: Event) {
        L::event(self, event);
    }
}

/// What can happen to the card.
#[derive(Clone, Copy)]
pub(crate) enum CardEvent {
    /// The number is as the firmware gave it, unchecked. Comes in interrupt context.
    Port { number: u8, active: bool },
    /// Comes once, in process context, after every [`Event::CardFailed`].
    Failed,
}

/// Hears the events of the card.
pub(crate) trait CardListener: Send + Sync {
    fn event(&self, event: CardEvent);
}

/// Keeps a [`Listener`] listening. Dropping it waits for calls that are under way.
pub(crate) type Subscription = Entry<KBox<dyn Listener>>;

/// Keeps a [`CardListener`] listening. Dropping it waits for calls that are under way.
pub(crate) type CardSubscription = Entry<Arc<dyn CardListener>>;

/// The listeners of one kind of queue, by number.
#[derive(Clone)]
pub(crate) struct Listeners(Arc<Directory<KBox<dyn Listener>>>);

impl Listeners {
    pub(super) fn new(size: u32) -> Result<Self> {
        Directory::new(size).map(Self)
    }

    /// A CQ has a `seat`, from which its completions come.
    pub(crate) fn listen(
        &self,
        number: u32,
        seat: Option<&Seat>,
        listener: impl Listener + 'static,
    ) -> Result<Subscription> {
        let listener = KBox::new(listener, GFP_KERNEL)?;
        self.0.insert(number, listener, seat.map(Seat::interrupt))
    }

    #[inline(always)]
    pub(super) fn get<'a>(&'a self, number: u32, serving: Serving<'a>) -> Option<&'a dyn Listener> {
        self.0.get(number, serving).map(|listener| &**listener)
    }

    /// Tells whether the queue has a listener.
    pub(super) fn tell(&self, number: u32, event: Event) -> bool {
        self.0.visit(number, |listener| listener.event(event))
    }

    pub(super) fn tell_all(&self, event: Event) {
        self.0.for_each(|listener| listener.event(event));
    }
}
