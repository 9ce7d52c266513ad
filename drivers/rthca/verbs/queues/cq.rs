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
    verbs::{
        data::{Abandoner, CompletionRing, Wake},
        Device,
    },
};
use kernel::{
    new_mutex, new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex, SpinLockIrq,
    },
};

/// What the ring and the listener share.
#[pin_data]
struct Notifier {
    events: Atomic<u32>,
    /// The consumer, for as long as it wants to hear of completions that the card did not write.
    #[pin]
    consumer: SpinLockIrq<Option<CqHandle>>,
}

impl Wake for Notifier {
    fn wake(&self) {
        if let Some(consumer) = &*self.consumer.lock() {
            consumer.complete();
        }
    }

    fn events(&self) -> u32 {
        self.events.load(Relaxed)
    }
}

struct CqListener<F: Family> {
    notifier: Arc<Notifier>,
    consumer: CqHandle,
    ring: Abandoner<F>,
}

impl<F: Family> Listener for CqListener<F> {
    fn completion(&self) {
        // First, since the handler may arm the queue again, and that takes the count.
        self.notifier.events.add(1, Relaxed);
        self.consumer.complete();
    }

    fn event(&self, event: Event) {
        match event {
            Event::Fatal => self.consumer.raise(CqEvent::Error),
            Event::CardFailed => self.ring.abandon(),
            _ => {}
        }
    }
}

struct Control<F: Family> {
    subscription: Option<Subscription>,
    /// `None` for a kernel consumer.
    hold: Option<F::Hold>,
}

/// A completion queue.
pub(crate) struct Cq<F: Family> {
    _owned: Closing<Request<'static, F::GivenBack>>,
    control: Pin<KBox<Mutex<Control<F>>>>,
    ring: CompletionRing<F>,
    notifier: Arc<Notifier>,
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
    ) -> Result<Self> {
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
        let woken = consumer.clone();
        let notifier = pin_init!(Notifier {
            events: Atomic::new(0),
            consumer <- new_spinlock_irq!(woken),
        });
        let notifier = Arc::pin_init(notifier, GFP_KERNEL)?;
        let (location, hold, ring) = match placed {
            Some(placed) => (
                placed.location,
                Some(placed.hold),
                CompletionRing::absent()?,
            ),
            None => {
                let pd = card.memory.driver_pd();
                let memory = device.ring_memory(Queue::Completion, number, geometry.bytes(), pd)?;
                let location = F::locate(card, &memory)?;
                let ring = CompletionRing::new(card, number, geometry, memory, notifier.clone())?;
                (location, None, ring)
            }
        };
        let subscription = consumer.map(|consumer| {
            let listener = CqListener {
                notifier: notifier.clone(),
                consumer,
                ring: ring.abandoner(),
            };
            card.events
                .cqs
                .listen(number, Arc::new(listener, GFP_KERNEL)?)
        });
        let control = Control {
            subscription: subscription.transpose()?,
            hold,
        };
        let control = KBox::pin_init(new_mutex!(control), GFP_KERNEL)?;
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
        Ok(Self {
            _owned: Closing::new(&card.commands, Request::give_back(Opcode::Hw2SwCq, number)),
            control,
            ring,
            notifier,
            entries: Atomic::new(geometry.slots.saturating_sub(1)),
            seat,
            slot,
        })
    }

    /// The number that the card knows the queue by.
    pub(super) fn number(&self) -> u32 {
        self.slot.number()
    }

    /// The kernel's ring. That of a process's queue is always empty.
    #[inline(always)]
    pub(crate) fn ring(&self) -> &CompletionRing<F> {
        &self.ring
    }
}

impl<F: Family> Describe for Cq<F> {
    fn describe(&self, detail: &mut Detail) -> Result {
        detail.number(c"hw_cqn", self.number())?;
        detail.number(c"eqn", self.seat.queue_number())?;
        detail.number(c"events", self.notifier.events())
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
        Cq::new(self, request, Some(handle), user)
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
        cq.control.lock().subscription = None;
        *cq.notifier.consumer.lock() = None;
    }
}
