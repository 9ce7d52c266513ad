// SPDX-License-Identifier: GPL-2.0

//! Interrupts and event queues, and who hears of what they bring.

mod dispatch;
mod listeners;
mod monitor;
mod queue;
mod ring;
mod vectors;

pub(crate) use listeners::{
    CardEvent, CardListener, CardSubscription, Event, Listener, Listeners, Subscription,
};
pub(crate) use queue::{Doorbell, Hardware, QueueSetup};
pub(crate) use vectors::Seat;

use crate::{
    memory::Memory,
    plan::Profile,
    support::{
        irq::Signal,
        worker::{Alarm, Worker},
    },
};
use dispatch::Dispatch;
use kernel::{prelude::*, sync::Arc};
use vectors::{AnyVectors, Vectors};

/// The events of a running card.
pub(crate) struct Events {
    pub(crate) cqs: Listeners,
    pub(crate) qps: Listeners,
    pub(crate) srqs: Listeners,
    dispatch: Arc<Dispatch>,
    _monitor: Worker,
    vectors: KBox<dyn AnyVectors>,
}

impl Events {
    /// Sets up interrupts that are proven to arrive, and has commands end by event.
    ///
    /// `on_death` is rung after everyone has been told that the card has died.
    pub(crate) fn start<H: Hardware>(
        hardware: H,
        memory: &Arc<Memory>,
        profile: &Profile,
        on_death: Arc<Alarm>,
    ) -> Result<Self> {
        let dev = memory.commands().function().dev();
        let dispatch = Dispatch::new(memory)?;
        let hardware = Arc::new(hardware, GFP_KERNEL)?;
        let attempt = |signal| Vectors::start(&hardware, memory, &dispatch, profile, signal);

        let mut vectors = match profile.max_msix_vectors {
            0 => None,
            _ => attempt(Signal::MsiX)?,
        };
        if vectors.is_none() {
            vectors = attempt(Signal::Intx)?;
        }
        let Some(vectors) = vectors else {
            dev_err!(
                dev,
                "no interrupt works; check the machine's interrupt routing\n"
            );
            return Err(ENODEV);
        };

        Ok(Self {
            cqs: dispatch.cqs.clone(),
            qps: dispatch.qps.clone(),
            srqs: dispatch.srqs.clone(),
            vectors: KBox::new(vectors, GFP_KERNEL)?,
            _monitor: monitor::start(dispatch.clone(), on_death)?,
            dispatch,
        })
    }

    /// Tells `listener` what happens to the card and its ports. There can be one at a time.
    pub(crate) fn listen_to_card(
        &self,
        listener: Arc<dyn CardListener>,
    ) -> Result<CardSubscription> {
        self.dispatch.card.insert(0, listener, None)
    }

    /// How many completion vectors there are.
    pub(crate) fn vectors(&self) -> u32 {
        self.vectors.count()
    }

    /// Finds room for one more CQ in an event queue of a completion vector.
    pub(crate) fn bind_completions(&self, vector: u32) -> Result<Seat> {
        self.vectors.seat(vector)
    }

    /// The event queue that takes errors and other asynchronous events.
    pub(crate) fn async_queue_number(&self) -> u32 {
        self.vectors.async_queue_number()
    }
}
