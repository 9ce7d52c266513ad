// SPDX-License-Identifier: GPL-2.0

//! The two work queues of a kernel consumer's QP, and their ties to its CQs.

use super::{
    completion::Direction, queue::WorkQueue, send::SendQueue, Binding, CompletionQueue, Family,
    Management, RingMemory, SendEngine, SharedRing,
};
use crate::{card::Card, plan::sizing::PairGeometry, rdma::event::QpHandle};
use kernel::{prelude::*, sync::Arc};

/// All that the rings of a QP are made from.
pub(crate) struct PairSetup<'a, F: Family> {
    pub(crate) number: u32,
    pub(crate) handle: QpHandle,
    pub(crate) geometry: &'a PairGeometry,
    pub(crate) memory: RingMemory,
    pub(crate) signal_all: bool,
    pub(crate) protection_domain: u32,
    pub(crate) management: Option<Management>,
    pub(crate) send_cq: &'a Arc<CompletionQueue<F>>,
    pub(crate) receive_cq: &'a Arc<CompletionQueue<F>>,
    pub(crate) shared: Option<&'a Arc<SharedRing<F>>>,
}

/// The attributes of a QP that the driver itself puts into sends.
pub(crate) struct Changes {
    pub(crate) port: Option<u8>,
    pub(crate) pkey_index: Option<u16>,
    pub(crate) qkey: Option<u32>,
    pub(crate) send_psn: Option<u32>,
}

/// What a QP shares with its CQs.
#[pin_data]
pub(super) struct Pair<F: Family> {
    pub(super) number: u32,
    pub(super) handle: QpHandle,
    #[pin]
    pub(super) sends: SendQueue<F>,
    /// It has no room if the QP has an SRQ.
    #[pin]
    pub(super) receives: WorkQueue<F::Receives>,
    pub(super) shared: Option<Arc<SharedRing<F>>>,
}

/// The rings of a QP. The card must have let go of them before this is dropped.
pub(crate) struct PairRings<F: Family> {
    pub(super) pair: Arc<Pair<F>>,
    send_cq: Arc<CompletionQueue<F>>,
    receive_cq: Arc<CompletionQueue<F>>,
}

impl<F: Family> PairRings<F> {
    pub(crate) fn new(card: &Card, setup: PairSetup<'_, F>) -> Result<Self> {
        let (geometry, granted) = (setup.geometry, setup.geometry.granted);
        let binding = Binding {
            card,
            number: setup.number,
            memory: &Arc::new(setup.memory, GFP_KERNEL)?,
        };
        let sends = SendQueue::new(
            &binding,
            geometry,
            F::Sends::new(
                &binding,
                geometry,
                setup.signal_all,
                setup.protection_domain,
            )?,
            setup.management,
            setup.send_cq.waker(),
        )?;
        let receives = WorkQueue::of_receives(
            &binding,
            geometry.receive,
            (granted.receive_depth, granted.receive_entries),
            Some(setup.receive_cq.waker()),
        )?;
        let (number, handle, shared) = (setup.number, setup.handle, setup.shared.cloned());
        let pair = pin_init!(Pair {
            number,
            handle,
            sends <- sends,
            receives <- receives,
            shared,
        });
        let rings = Self {
            pair: Arc::pin_init(pair, GFP_KERNEL)?,
            send_cq: setup.send_cq.clone(),
            receive_cq: setup.receive_cq.clone(),
        };
        rings.pair.sends.queue.empty();
        rings.pair.receives.empty();
        rings.prepare();
        for (cq, direction) in rings.cqs() {
            cq.join(&rings.pair, direction)?;
        }
        Ok(rings)
    }

    fn cqs(&self) -> [(&CompletionQueue<F>, Direction); 2] {
        [
            (&self.send_cq, Direction::Send),
            (&self.receive_cq, Direction::Receive),
        ]
    }

    fn prepare(&self) {
        self.pair.sends.queue.prepare();
        self.pair.receives.prepare();
    }

    /// Drops all requests and completions, once the QP is in RESET.
    pub(crate) fn reset(&self) {
        for (cq, direction) in self.cqs() {
            cq.forget(&self.pair, direction);
        }
        self.prepare();
    }

    /// Notes the attributes that the card has accepted.
    pub(crate) fn modified(&self, changes: Changes) {
        let sends = &self.pair.sends;
        sends.management.apply(&changes);
        if let Some(port) = changes.port {
            sends.queue.engine.set_port(port);
        }
    }

    /// The sends and the receives that are outstanding.
    pub(crate) fn occupancy(&self) -> (u32, u32) {
        let pair = &self.pair;
        (pair.sends.queue.outstanding(), pair.receives.outstanding())
    }
}

impl<F: Family> Drop for PairRings<F> {
    fn drop(&mut self) {
        for (cq, direction) in self.cqs() {
            cq.leave(&self.pair, direction);
        }
    }
}
