// SPDX-License-Identifier: GPL-2.0

//! What the generations' data paths share: fields of a CQE, and the receive queues of Arbel and
//! Hermon, whose doorbell is a count in host memory.

use crate::verbs::data::{
    write_barrier, Binding, Engine, Mark, Outline, Place, ReceiveEngine, Record, Role, Slots,
};
use core::marker::PhantomData;
use kernel::prelude::*;

/// The methods of `CqFormat` that read fields which both generations' CQEs have.
macro_rules! common_cqe_fields {
    ($layout:ident) => {
        #[inline(always)]
        fn kind(cqe: RawCqe) -> (bool, u8) {
            let cqe = $layout::from_raw(cqe);
            (cqe.is_send(), cqe.opcode())
        }

        #[inline(always)]
        fn byte_count(cqe: RawCqe) -> u32 {
            $layout::from_raw(cqe).byte_count()
        }

        #[inline(always)]
        fn sender(cqe: RawCqe) -> ($crate::rdma::work::Sender, bool) {
            let cqe = $layout::from_raw(cqe);
            let sender = $crate::rdma::work::Sender {
                qpn: cqe.source_qpn(),
                lid: cqe.source_lid(),
                service_level: cqe.service_level(),
                path_bits: cqe.path_bits(),
            };
            (sender, cqe.global())
        }

        #[inline(always)]
        fn immediate(cqe: RawCqe) -> u32 {
            $layout::from_raw(cqe).immediate().to_be()
        }

        #[inline(always)]
        fn pkey_index(cqe: RawCqe) -> u16 {
            $layout::from_raw(cqe).pkey_index()
        }
    };
}
pub(in super::super) use common_cqe_fields;

/// Stores the count of WQEs that have been posted, after those WQEs. Its upper half stays zero.
#[inline(always)]
pub(in super::super) fn record_count(record: &Record, count: u32) {
    write_barrier();
    record.span().put_half(2, (count as u16).to_be());
}

/// How the WQEs of such a queue start.
pub(crate) trait Header: Sized + 'static {
    const ROLE: Role;
    /// As [`ReceiveEngine::HEADER_UNITS`].
    const UNITS: usize;

    /// As [`ReceiveEngine::link`].
    fn link(place: Place<'_, Recorded<Self>>, next: Place<'_, Recorded<Self>>);
}

/// The engine of such a queue.
pub(crate) struct Recorded<H>(Record, PhantomData<fn() -> H>);

impl<H: Header> Engine for Recorded<H> {
    const ROLE: Role = H::ROLE;

    type Batch<'a> = ();

    fn prepare(&self, _: &Slots<Self>) {
        record_count(&self.0, 0);
    }

    #[inline(always)]
    fn begin(slots: &Slots<Self>) -> (Place<'_, Self>, ()) {
        (slots.at(Mark::Next), ())
    }

    #[inline(always)]
    fn publish<'a>(&self, (): &mut (), place: Place<'a, Self>, _: Outline) -> Place<'a, Self> {
        place.next()
    }

    #[inline(always)]
    fn ring(&self, (): (), next: Place<'_, Self>, _: u32, after: u32) {
        next.remember(Mark::Next);
        record_count(&self.0, after);
    }
}

impl<H: Header> ReceiveEngine for Recorded<H> {
    const HEADER_UNITS: usize = H::UNITS;

    fn new(binding: &Binding<'_>) -> Result<Self> {
        let which = (H::ROLE == Role::Receive).into();
        Ok(Self(Record::new(binding.memory, which), PhantomData))
    }

    #[inline(always)]
    fn link(place: Place<'_, Self>, next: Place<'_, Self>) {
        H::link(place, next);
    }
}
