// SPDX-License-Identifier: GPL-2.0

//! How the owners of queues and ports hear of events.

use crate::support::irq::{Directory, Entry, Group, Serving};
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
    fn completion(&self) {
        L::completion(self);
    }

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
    pub(super) fn new(group: &Arc<Group>, size: u32) -> Result<Self> {
        Directory::new(group, size).map(Self)
    }

    pub(crate) fn listen(
        &self,
        number: u32,
        listener: impl Listener + 'static,
    ) -> Result<Subscription> {
        self.0.insert(number, KBox::new(listener, GFP_KERNEL)?)
    }

    #[inline(always)]
    pub(super) fn get<'a>(&'a self, number: u32, serving: Serving<'a>) -> Option<&'a dyn Listener> {
        self.0.get(number, serving).map(|listener| &**listener)
    }

    pub(super) fn tell_all(&self, event: Event) {
        self.0.for_each(|listener| listener.event(event));
    }
}
