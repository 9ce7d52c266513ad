// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::{CqSetup, Family, Queue, Request};
use crate::{
    events::{Event, Listener, Seat, Subscription},
    firmware::Closing,
    hw::common::Opcode,
    memory::Slot,
    rdma::{
        cq,
        describe::Describe,
        event::{CqEvent, CqHandle},
        restrack::Detail,
        User,
    },
    support::worker::Worker,
    verbs::{
        data::{CompletionQueue, CompletionRing},
        Device,
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};

struct CqListener<F: Family> {
    consumer: CqHandle,
    /// `None` for a process.
    queue: Option<Arc<CompletionQueue<F>>>,
}

impl<F: Family> Listener for CqListener<F> {
    fn completion(&self) {
        if let Some(queue) = &self.queue {
            queue.count_event();
        }
        self.consumer.complete();
    }

    fn event(&self, event: Event) {
        match (event, &self.queue) {
            (Event::Fatal, _) => self.consumer.raise(CqEvent::Error),
            (Event::CardFailed, Some(queue)) => queue.abandon(),
            _ => {}
        }
    }
}

struct Control<F: Family> {
    subscription: Option<Subscription>,
    waker: Option<Worker>,
    /// `None` for a kernel consumer.
    hold: Option<F::Hold>,
}

/// A completion queue.
#[pin_data]
pub(crate) struct Cq<F: Family> {
    _owned: Closing<Request<'static, F::GivenBack>>,
    #[pin]
    control: Mutex<Control<F>>,
    ring: CompletionRing<F>,
    entries: Atomic<u32>,
    seat: Seat,
    slot: Slot,
}

impl<F: Family> Cq<F> {
    /// Creates a queue. One without a `consumer` raises no events.
    pub(super) fn new(
        device: &Device<F>,
        request: cq::Request,
        consumer: Option<CqHandle>,
        user: Option<User<'_, Device<F>>>,
    ) -> Result<impl PinInit<Self, Error>> {
        let card = &device.card;
        // The kernel's poll reads the source's address where a timestamp would be.
        if request.timestamps && (user.is_none() || device.attributes.timestamp_mask == 0) {
            return Err(EOPNOTSUPP);
        }
        let geometry = card.capabilities.queues.completions(request.entries);
        let geometry = geometry.map_err(|refusal| device.refuse("a CQ", user, refusal))?;
        let placed = user
            .map(|user| F::place_cq(card, user, geometry))
            .transpose()?;

        let slot = card.memory.cqs.allocate()?;
        let number = slot.number();
        let vector = request.vector.checked_rem(card.events.vectors());
        let seat = card.events.bind_completions(vector.unwrap_or(0))?;
        let (location, hold, ring) = match placed {
            Some(placed) => (placed.location, Some(placed.hold), CompletionRing::absent()),
            None => {
                let pd = card.memory.driver_pd();
                let memory = device.ring_memory(Queue::Completion, number, geometry.bytes(), pd)?;
                let location = F::locate(card, &memory)?;
                let ring = CompletionRing::new(card, number, geometry, memory)?;
                (location, None, ring)
            }
        };
        let waker = (ring.queue().zip(consumer.clone()))
            .map(|(queue, consumer)| CompletionQueue::start_waking(queue, consumer))
            .transpose()?;
        let subscription = consumer.map(|consumer| {
            let listener = CqListener {
                consumer,
                queue: ring.queue().cloned(),
            };
            card.events.cqs.listen(number, Some(&seat), listener)
        });
        let control = Control {
            subscription: subscription.transpose()?,
            waker,
            hold,
        };
        if let Some(user) = user {
            user.respond(&number)?;
        }

        let setup = CqSetup {
            number,
            ring: geometry,
            location,
            uar: device.uar_of(user),
            event_queue: seat.queue_number(),
            timestamps: request.timestamps,
        };
        let context = F::cq_context(card, &setup);
        card.commands
            .run(Request::<()>::new(Opcode::Sw2HwCq, number).mailbox(&context))?;
        let owned = Closing::new(&card.commands, Request::give_back(Opcode::Hw2SwCq, number));
        Ok(try_pin_init!(Self {
            _owned: owned,
            control <- new_mutex!(control),
            ring,
            entries: Atomic::new(geometry.slots.saturating_sub(1)),
            seat,
            slot,
        }))
    }

    /// The number that the card knows the queue by.
    pub(super) fn number(&self) -> u32 {
        self.slot.number()
    }

    /// The kernel's side of the queue.
    #[inline(always)]
    pub(crate) fn ring(&self) -> &CompletionRing<F> {
        &self.ring
    }
}

impl<F: Family> Describe for Cq<F> {
    fn describe(&self, detail: &mut Detail) -> Result {
        detail.number(c"hw_cqn", self.number())?;
        detail.number(c"eqn", self.seat.queue_number())?;
        match self.ring.queue() {
            Some(queue) => detail.number(c"events", queue.events()),
            None => Ok(()),
        }
    }
}

impl<F: Family> cq::Operations for Device<F> {
    type Cq = Cq<F>;

    const MODERATION: bool = F::MODERATES;

    fn create_cq(
        &self,
        request: cq::Request,
        handle: CqHandle,
        user: Option<User<'_, Self>>,
    ) -> impl PinInit<Cq<F>, Error> {
        pin_init::pin_init_scope(move || Cq::new(self, request, Some(handle), user))
    }

    fn cq_entries(&self, cq: &Cq<F>) -> u32 {
        cq.entries.load(Relaxed)
    }

    fn resize_cq(&self, cq: &Cq<F>, entries: u32, user: User<'_, Self>) -> Result {
        let ring = self.card.capabilities.queues.completions(entries);
        let ring = ring.map_err(|_| EINVAL)?;
        let entries = ring.slots.saturating_sub(1);
        let mut control = cq.control.lock();
        let hold = control.hold.as_mut().ok_or(EINVAL)?;
        if entries != cq.entries.load(Relaxed) {
            F::resize_cq(&self.card, user, cq.number(), ring, hold)?;
            cq.entries.store(entries, Relaxed);
        }
        Ok(())
    }

    fn moderate_cq(&self, cq: &Cq<F>, moderation: cq::Moderation) -> Result {
        F::moderate_cq(&self.card, cq.number(), moderation)
    }

    fn silence_cq(&self, cq: &Cq<F>) {
        let mut control = cq.control.lock();
        (control.subscription, control.waker) = (None, None);
    }
}
