// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::{Family, Queue, Request, SrqSetup};
use crate::{
    events::{Event, Listener, Subscription},
    firmware::Closing,
    hw::common::Opcode,
    memory::Slot,
    plan::sizing::SharedGeometry,
    rdma::{
        describe::Describe,
        event::{SrqEvent, SrqHandle},
        restrack::Detail,
        srq, User,
    },
    verbs::{data::SharedRing, Device},
};
use kernel::{prelude::*, sync::Arc};

struct SrqListener(SrqHandle);

impl Listener for SrqListener {
    fn event(&self, event: Event) {
        match event {
            Event::LimitReached => self.0.raise(SrqEvent::LimitReached),
            Event::Fatal => self.0.raise(SrqEvent::Error),
            _ => {}
        }
    }
}

/// A shared receive queue.
pub(crate) struct Srq<F: Family> {
    _owned: Closing<Request<'static, F::GivenBack>>,
    _subscription: Subscription,
    _hold: Option<F::Hold>,
    ring: Option<Arc<SharedRing<F>>>,
    geometry: SharedGeometry,
    slot: Slot,
}

impl<F: Family> Srq<F> {
    fn new(
        device: &Device<F>,
        request: srq::Request<'_, Device<F>>,
        consumer: SrqHandle,
        user: Option<User<'_, Device<F>>>,
    ) -> Result<Self> {
        let card = &device.card;
        // A kernel's poll finds a request through its QP, and an XRC target has no CQ to join.
        if device.attributes.max_srq == 0 || request.xrc.is_some() && user.is_none() {
            return Err(EOPNOTSUPP);
        }
        let (limits, asked) = (&card.capabilities.queues, request.capacity);
        let geometry = match user {
            Some(_) => limits.user_shared(asked.depth, asked.entries),
            None => limits.kernel_shared(asked.depth, asked.entries),
        };
        let geometry = geometry.map_err(|refusal| device.refuse("an SRQ", user, refusal))?;
        let placed = user.map(|user| F::place_srq(card, user, request.pd, geometry.ring));
        let placed = placed.transpose()?;

        let slot = card.memory.srqs.allocate()?;
        let (number, pd) = (slot.number(), request.pd.number());
        let (location, hold, ring) = match placed {
            Some(placed) => (placed.location, Some(placed.hold), None),
            None => {
                let memory = device.ring_memory(Queue::Shared, number, geometry.bytes, pd)?;
                let location = F::locate(card, &memory)?;
                let ring = SharedRing::new(card, number, &geometry, memory)?;
                (location, None, Some(ring))
            }
        };
        let listener = SrqListener(consumer);
        let subscription = card.events.srqs.listen(number, None, listener)?;
        if let Some(user) = user {
            user.respond(&number)?;
        }

        let setup = SrqSetup {
            number,
            ring: geometry.ring,
            location,
            uar: device.uar_of(user),
            pd,
            xrc: request
                .xrc
                .map(|(domain, cq)| (domain.number(), cq.number())),
        };
        let context = F::srq_context(card, &setup);
        card.commands
            .run(Request::<()>::new(Opcode::Sw2HwSrq, number).mailbox(&context))?;
        Ok(Self {
            _owned: Closing::new(&card.commands, Request::give_back(Opcode::Hw2SwSrq, number)),
            _subscription: subscription,
            _hold: hold,
            ring,
            geometry,
            slot,
        })
    }

    /// The number that the card knows the queue by.
    pub(super) fn number(&self) -> u32 {
        self.slot.number()
    }

    /// The ring, unless a process has it.
    #[inline(always)]
    pub(crate) fn ring(&self) -> Option<&Arc<SharedRing<F>>> {
        self.ring.as_ref()
    }
}

impl<F: Family> Describe for Srq<F> {
    fn describe(&self, detail: &mut Detail) -> Result {
        detail.number(c"hw_srqn", self.number())?;
        detail.number(c"slots", self.geometry.ring.slots)?;
        detail.number(c"stride", self.geometry.ring.stride())
    }
}

impl<F: Family> srq::Operations for Device<F> {
    type Srq = Srq<F>;

    fn create_srq(
        &self,
        request: srq::Request<'_, Self>,
        handle: SrqHandle,
        user: Option<User<'_, Self>>,
    ) -> impl PinInit<Srq<F>, Error> {
        Srq::new(self, request, handle, user)
    }

    fn srq_properties(&self, srq: &Srq<F>) -> srq::Properties {
        srq::Properties {
            number: srq.number(),
            capacity: srq::Capacity {
                depth: srq.geometry.depth,
                entries: srq.geometry.entries,
            },
        }
    }

    fn set_srq_limit(&self, srq: &Srq<F>, limit: u32) -> Result {
        if limit > srq.geometry.depth {
            return Err(EINVAL);
        }
        let arm = Request::new(Opcode::ArmSrq, srq.number()).immediate(limit.into());
        self.card.commands.run(arm)
    }

    fn srq_limit(&self, srq: &Srq<F>) -> Result<u32> {
        let query = Request::<F::SrqContext>::new(Opcode::QuerySrq, srq.number());
        Ok(F::srq_limit(&self.card.commands.run(query)?).into())
    }
}
