// SPDX-License-Identifier: GPL-2.0

//! What all work queues do alike: count requests, post them in batches, and retire them.

use super::{primitives::IrqLock, Engine, Mark, Outline, Place, Role, Shared, Slots};
use crate::{
    rdma::work::{Posted, Refusal, Request},
    support::{order::Published, worker::Alarm},
};
use kernel::{prelude::*, static_lock_class, sync::Arc};

/// The sequence of an SRQ's slot that the card has. A send's is the count of requests up to it.
const IN_USE: u32 = 1;

/// A send queue, a receive queue or an SRQ.
#[pin_data]
#[repr(C)] // With the lock first, a post needs one register less.
pub(super) struct WorkQueue<E> {
    #[pin]
    posting: IrqLock<()>,
    /// Changes only under `posting`, as does `live_depth`.
    posted: Published<u32>,
    /// Changes only under the lock of the CQ, or of an SRQ's free list.
    retired: Published<u32>,
    depth: u32,
    /// The depth, or 0 once the card is dead and a post must wake the CQ's consumer itself.
    live_depth: Shared<u32>,
    pub(super) slots: Slots<E>,
    pub(super) engine: E,
    waker: Option<Arc<Alarm>>,
}

/// The requests since the last doorbell.
struct Batch<'a, E: Engine> {
    place: Place<'a, E>,
    count: u32,
    state: E::Batch<'a>,
}

impl<E: Engine> WorkQueue<E> {
    /// `waker` is that of the queue's CQ.
    pub(super) fn new(
        slots: Slots<E>,
        engine: E,
        depth: u32,
        waker: Option<Arc<Alarm>>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            posting <- IrqLock::new((), c"rthca_work_queue", static_lock_class!()),
            posted: Published::<u32>::new(0),
            retired: Published::<u32>::new(0),
            depth,
            live_depth: Shared::new(*depth),
            slots,
            engine,
            waker,
        })
    }

    /// Forgets all requests. The caller keeps the poller out, and calls [`Self::prepare`] next.
    pub(super) fn empty(&self) {
        let _posting = self.posting.lock();
        self.posted.set(E::FIRST_COUNT);
        self.retired.set(E::FIRST_COUNT);
    }

    /// Puts the ring into its first state. It takes long, so it takes no lock.
    pub(super) fn prepare(&self) {
        // An SRQ is prepared only once, when no slot is in use.
        if E::ROLE == Role::Send {
            (self.slots.iter()).for_each(|place| place.sequence().set(E::FIRST_COUNT));
        }
        let (first, last) = self.slots.ends();
        first.remember(Mark::Next);
        last.remember(Mark::Companion);
        last.remember(Mark::Retired);
        self.engine.prepare(&self.slots);
    }

    /// Notes that the card is dead.
    pub(super) fn abandon(&self) {
        let _posting = self.posting.lock();
        self.live_depth.set(0);
    }

    /// The requests that have not been retired.
    #[inline(always)]
    pub(super) fn outstanding(&self) -> u32 {
        self.posted.get().wrapping_sub(self.retired.get())
    }

    /// Posts a request that stands alone, if nothing is amiss and `build` can build it.
    ///
    /// With no loop and no errors to report, this takes a quarter less than [`Self::post_chain`].
    #[inline(always)]
    pub(super) fn post_alone<R: Request>(
        &self,
        request: R,
        build: impl FnOnce(Place<'_, E>, R) -> Option<Outline>,
    ) -> bool {
        let _posting = self.posting.lock();
        let mut before = self.posted.get();
        if before.wrapping_sub(self.retired.get()) >= self.live_depth.get() {
            return false;
        }
        let mut batch = self.begin(before);
        let Some(outline) = build(batch.place, request) else {
            return false;
        };
        if E::ROLE == Role::Send {
            // To load these again is cheaper than to save the registers that would keep them.
            before = self.posted.get();
            batch = self.begin(before);
        }
        self.add(&mut batch, request.id(), outline);
        self.commit(batch, before);
        true
    }

    /// Posts a chain of requests, up to one that has no room or that `build` refuses.
    #[inline(always)]
    pub(super) fn post_chain<R: Request>(
        &self,
        mut request: R,
        refusal: Refusal<'_, R>,
        build: impl Fn(Place<'_, E>, R) -> Option<Outline>,
    ) -> Posted {
        let _posting = self.posting.lock();
        let error = loop {
            let before = self.posted.get();
            let room = (self.depth).wrapping_sub(before.wrapping_sub(self.retired.get()));
            if room == 0 {
                break Some(if self.depth == 0 { EINVAL } else { ENOMEM });
            }
            let end = before.wrapping_add(room.min(E::MOST_PER_DOORBELL));
            let mut batch = self.begin(before);
            let stop = loop {
                let Some(outline) = build(batch.place, request) else {
                    break Some(Some(EINVAL));
                };
                self.add(&mut batch, request.id(), outline);
                match request.next() {
                    Some(next) => request = next,
                    None => break Some(None),
                }
                if batch.count == end {
                    break None;
                }
            };
            if batch.count != before {
                self.commit(batch, before);
            }
            if let Some(error) = stop {
                break error;
            }
        };
        if self.live_depth.get() == 0 {
            self.wake();
        }
        error.map_or(Posted::ALL, |error| refusal.at(request, error))
    }

    #[inline(always)]
    fn begin(&self, count: u32) -> Batch<'_, E> {
        let (place, state) = E::begin(&self.slots);
        Batch {
            place,
            count,
            state,
        }
    }

    #[inline(always)]
    fn add<'a>(&'a self, batch: &mut Batch<'a, E>, id: u64, outline: Outline) {
        let place = self.engine.settle(batch.place, outline);
        batch.count = batch.count.wrapping_add(1);
        place.id().set(id);
        match E::ROLE {
            Role::Send => place.sequence().set(batch.count),
            Role::Shared => place.sequence().set(IN_USE),
            Role::Receive => {}
        }
        batch.place = self.engine.publish(&mut batch.state, place, outline);
    }

    #[inline(always)]
    fn commit(&self, batch: Batch<'_, E>, before: u32) {
        self.posted.set(batch.count);
        self.engine
            .ring(batch.state, batch.place, before, batch.count);
    }

    #[cold]
    fn wake(&self) {
        if let Some(waker) = &self.waker {
            waker.ring();
        }
    }

    /// Starts to retire requests. The caller holds the lock that guards `retired`.
    #[inline(always)]
    pub(super) fn retire(&self) -> Retirement<'_, E> {
        Retirement {
            queue: self,
            count: self.retired.get(),
            last: (E::ROLE == Role::Receive).then(|| self.slots.at(Mark::Retired)),
        }
    }
}

/// Retires requests, and gives their slots back to the poster when it is dropped.
///
/// Each method returns the consumer's name for the request, and `None` if there is no such
/// request: a card that is out of order cannot make one complete twice.
pub(super) struct Retirement<'a, E: Engine> {
    queue: &'a WorkQueue<E>,
    count: u32,
    /// Of a receive queue only.
    last: Option<Place<'a, E>>,
}

impl<'a, E: Engine> Retirement<'a, E> {
    /// Retires the oldest request of a receive queue, and returns its place too.
    ///
    /// Receives complete in order. The address in their CQE is wrong on some firmware.
    #[inline(always)]
    pub(super) fn oldest_receive(&mut self) -> Option<(u64, Place<'a, E>)> {
        if self.count == self.queue.posted.get() {
            return None;
        }
        let place = self.last?.next();
        self.last = Some(place);
        self.count = self.count.wrapping_add(1);
        Some((place.id().get(), place))
    }

    /// Retires a send and all before it.
    #[inline(always)]
    pub(super) fn send(&mut self, place: Place<'a, E>) -> Option<u64> {
        let sequence = place.sequence().get();
        if self.count.wrapping_sub(sequence) as i32 >= 0 {
            return None;
        }
        self.count = sequence;
        Some(place.id().get())
    }

    /// Retires the oldest send. Only this moves the mark, so only the first search is long.
    pub(super) fn oldest_send(&mut self) -> Option<u64> {
        if self.count == self.queue.posted.get() {
            return None;
        }
        let (slots, wanted) = (&self.queue.slots, self.count.wrapping_add(1));
        let round = core::iter::successors(Some(slots.at(Mark::Retired)), |at| Some(at.next()));
        let place = (round.take(slots.ring().slots as usize))
            .find(|place| place.sequence().get() == wanted)?;
        place.remember(Mark::Retired);
        self.send(place)
    }

    /// Retires a request of an SRQ, whose slot `link` then hangs on the end of the card's list.
    #[inline(always)]
    pub(super) fn shared(
        &mut self,
        place: Place<'a, E>,
        link: impl FnOnce(Place<'a, E>, Place<'a, E>),
    ) -> Option<u64> {
        if place.sequence().get() != IN_USE {
            return None;
        }
        place.sequence().set(!IN_USE);
        link(place.append_at(Mark::Retired), place);
        self.count = self.count.wrapping_add(1);
        Some(place.id().get())
    }
}

impl<E: Engine> Drop for Retirement<'_, E> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(last) = self.last {
            last.remember(Mark::Retired);
        }
        self.queue.retired.set(self.count);
    }
}
