// SPDX-License-Identifier: GPL-2.0

//! The interface of the kernel's rings. Posting and polling are not implemented yet.

use crate::{
    card::Card,
    memory::{Buffer, Record},
    plan::sizing::{PairGeometry, Ring, SharedGeometry},
    rdma::event::QpHandle,
};
use core::marker::PhantomData;
use kernel::{prelude::*, sync::Arc};

pub(crate) trait Family: super::Family {}

impl<F: super::Family> Family for F {}

pub(crate) struct RingMemory {
    pub(crate) buffer: Buffer,
    pub(crate) records: [Option<Record>; 2],
}

pub(crate) trait Wake: Send + Sync {
    fn wake(&self);
    fn events(&self) -> u32;
}

pub(crate) struct Abandoner<F>(PhantomData<F>);

impl<F> Abandoner<F> {
    pub(crate) fn abandon(&self) {}
}

pub(crate) struct CompletionRing<F>(Option<RingMemory>, PhantomData<F>);

impl<F> CompletionRing<F> {
    pub(crate) fn absent() -> Result<Self> {
        Ok(Self(None, PhantomData))
    }

    pub(crate) fn new(
        _: &Arc<Card>,
        _number: u32,
        _: Ring,
        memory: RingMemory,
        _: Arc<dyn Wake>,
    ) -> Result<Self> {
        Ok(Self(Some(memory), PhantomData))
    }

    pub(crate) fn abandoner(&self) -> Abandoner<F> {
        Abandoner(PhantomData)
    }
}

pub(crate) struct SharedRing<F>(RingMemory, PhantomData<F>);

impl<F> SharedRing<F> {
    pub(crate) fn new(
        _: &Arc<Card>,
        _number: u32,
        _: &SharedGeometry,
        memory: RingMemory,
    ) -> Result<Self> {
        Ok(Self(memory, PhantomData))
    }

    pub(crate) fn abandoner(&self) -> Abandoner<F> {
        Abandoner(PhantomData)
    }
}

pub(crate) struct Management {
    pub(crate) port: u8,
    pub(crate) subnet: bool,
}

pub(crate) struct Changes {
    pub(crate) port: Option<u8>,
    pub(crate) pkey_index: Option<u16>,
    pub(crate) qkey: Option<u32>,
    pub(crate) send_psn: Option<u32>,
}

pub(crate) struct PairSetup<'a, F> {
    pub(crate) number: u32,
    pub(crate) handle: QpHandle,
    pub(crate) geometry: &'a PairGeometry,
    pub(crate) memory: RingMemory,
    pub(crate) signal_all: bool,
    pub(crate) protection_domain: u32,
    pub(crate) management: Option<Management>,
    pub(crate) send_cq: &'a CompletionRing<F>,
    pub(crate) receive_cq: &'a CompletionRing<F>,
    pub(crate) shared: Option<&'a SharedRing<F>>,
}

pub(crate) struct PairRings<F>(RingMemory, PhantomData<F>);

impl<F> PairRings<F> {
    pub(crate) fn new(_: &Arc<Card>, setup: PairSetup<'_, F>) -> Result<Self> {
        Ok(Self(setup.memory, PhantomData))
    }

    pub(crate) fn reset(&self) {}

    pub(crate) fn modified(&self, _: Changes) {}

    pub(crate) fn occupancy(&self) -> (u32, u32) {
        (0, 0)
    }
}
