// SPDX-License-Identifier: GPL-2.0

//! Receive queues and SRQs.

use super::{
    primitives::InnerLock, queue::WorkQueue, Binding, Family, Outline, Place, ReceiveEngine,
    RingMemory, Slots,
};
use crate::{
    card::Card,
    hw::common::wqe::{Data, UNIT},
    plan::sizing::{Ring, SharedGeometry},
    rdma::work::{Posted, Receive, Refusal, Request},
    support::worker::Alarm,
};
use kernel::{prelude::*, static_lock_class, sync::Arc};

impl<E: ReceiveEngine> WorkQueue<E> {
    /// A queue for `depth` receives of up to `entries` each.
    pub(super) fn of_receives(
        binding: &Binding<'_>,
        ring: Ring,
        (depth, entries): (u32, u32),
        waker: Option<Arc<Alarm>>,
    ) -> Result<impl PinInit<Self>> {
        let units = E::HEADER_UNITS.saturating_add(entries as usize).max(1);
        let slots = Slots::new(binding.memory, ring, units.saturating_mul(UNIT), entries)?;
        let [_, end_key, ..] = Data::END_OF_LIST.raw();
        for place in slots.iter() {
            // The card reads a whole stride, which may be longer than the longest list.
            if E::ENDS_LISTS {
                place.block().put_every::<UNIT>(4, end_key);
            }
            if E::HEADER_UNITS != 0 {
                place.first_unit().put_word(4, 0);
            }
            E::link(place, place.next());
        }
        Ok(Self::new(slots, E::new(binding)?, depth, waker))
    }

    #[inline(always)]
    pub(super) fn post_receives<'a>(
        &self,
        first: Receive<'a>,
        refusal: Refusal<'_, Receive<'a>>,
    ) -> Posted {
        match first.next().is_none() && self.post_alone(first, build) {
            true => Posted::ALL,
            false => self.post_receive_chain(first, refusal),
        }
    }

    #[inline(never)]
    fn post_receive_chain<'a>(
        &self,
        first: Receive<'a>,
        refusal: Refusal<'_, Receive<'a>>,
    ) -> Posted {
        self.post_chain(first, refusal, build)
    }
}

#[inline(always)]
fn build<E: ReceiveEngine>(place: Place<'_, E>, request: Receive<'_>) -> Option<Outline> {
    let (target, marker) = (place.target(), Data::END_OF_LIST.raw());
    let list = match E::ENDS_LISTS {
        true => target.admit_ended(E::HEADER_UNITS, request.list(), marker)?,
        false => target.admit(E::HEADER_UNITS, request.list())?,
    };
    list.write();
    Some(Outline::NONE.with_units(list.units()))
}

/// The ring of a kernel consumer's SRQ.
///
/// A dead card flushes none of its requests. Neither does a live one: they belong to no QP.
#[pin_data]
#[repr(C)]
pub(crate) struct SharedRing<F: Family> {
    #[pin]
    pub(super) queue: WorkQueue<F::SharedReceives>,
    /// Guards the end of the free list against the pollers of other CQs. Posts need only its start.
    #[pin]
    pub(super) freeing: InnerLock<()>,
}

impl<F: Family> SharedRing<F> {
    pub(crate) fn new(
        card: &Card,
        number: u32,
        geometry: &SharedGeometry,
        memory: RingMemory,
    ) -> Result<Arc<Self>> {
        let binding = Binding {
            card,
            number,
            memory: &Arc::new(memory, GFP_KERNEL)?,
        };
        let capacity = (geometry.depth, geometry.entries);
        let queue = WorkQueue::of_receives(&binding, geometry.ring, capacity, None)?;
        let ring = pin_init!(Self {
            queue <- queue,
            freeing <- InnerLock::new((), c"rthca_srq_free", static_lock_class!()),
        });
        let ring = Arc::pin_init(ring, GFP_KERNEL)?;
        ring.queue.empty();
        ring.queue.prepare();
        Ok(ring)
    }
}
