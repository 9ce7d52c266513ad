// SPDX-License-Identifier: GPL-2.0

//! The data path of kernel consumers: posting work requests, and polling and arming CQs.
//!
//! The views here are plain pointers to the consumer's own structures, and cost nothing. None of
//! these verbs may sleep, and each may be called from an interrupt handler.

mod completion;
mod request;

pub(crate) use completion::{
    Completion, CompletionFlags, Completions, Lent, Operation, Sender, Status,
};
pub(crate) use request::{
    Addressee, Connected, Datagram, Entry, List, Opcode, Receive, Remote, Request, SendFlags,
    SendRequest,
};

use super::{
    ah,
    cq::Cq,
    mr,
    object::status,
    qp::{self, Qp},
    srq::Srq,
};
use crate::{bindings, support::opaque};
use core::{marker::PhantomData, mem::MaybeUninit, num::NonZero, ptr::NonNull};
use kernel::{error::to_result, prelude::*};

/// The outcome of posting a chain of requests.
#[must_use]
pub(crate) struct Posted(c_int);

impl Posted {
    /// All were posted.
    pub(crate) const ALL: Self = Self(0);
}

/// Where the consumer learns which request of a chain was not posted.
pub(crate) struct Refusal<'a, R>(&'a mut MaybeUninit<*const c_void>, PhantomData<fn(R)>);

impl<R: Request> Refusal<'_, R> {
    /// Says that the chain was posted up to `request`, and why no further.
    #[inline(always)]
    pub(crate) fn at(self, request: R, error: Error) -> Posted {
        self.0.write(request.address());
        Posted(error.to_errno())
    }
}

/// Which completion raises the next event of a CQ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notify {
    /// Any.
    Next,
    /// A solicited receive, or a failure.
    Solicited,
}

/// The verbs of the data path. Each `post` is given the first request of a chain.
///
/// # Safety
///
/// [`Self::poll`] must return no more than it has filled, each place as [`Completion`] says, and
/// with the id of a request that was posted and has not completed before. Consumers follow the id
/// as a pointer.
pub(crate) unsafe trait Operations:
    qp::Operations + ah::Operations + mr::Operations
{
    /// Posts sends to an RC, UC or XRC QP.
    fn post_connected<'a>(
        qp: &Qp<Self>,
        first: Connected<'a, Self>,
        refusal: Refusal<'_, Connected<'a, Self>>,
    ) -> Posted;

    /// Posts sends to a UD QP.
    fn post_datagrams<'a>(
        qp: &Qp<Self>,
        first: Datagram<'a, Self>,
        refusal: Refusal<'_, Datagram<'a, Self>>,
    ) -> Posted;

    /// Posts sends to QP0 or QP1.
    fn post_management<'a>(
        qp: &Qp<Self>,
        first: Datagram<'a, Self>,
        refusal: Refusal<'_, Datagram<'a, Self>>,
    ) -> Posted;

    /// Posts receives to a QP.
    fn post_receives<'a>(
        qp: &Qp<Self>,
        first: Receive<'a>,
        refusal: Refusal<'_, Receive<'a>>,
    ) -> Posted;

    /// Posts receives to an SRQ.
    fn post_shared<'a>(
        srq: &Srq<Self>,
        first: Receive<'a>,
        refusal: Refusal<'_, Receive<'a>>,
    ) -> Posted;

    /// Whether a poll would find nothing. It may always say no.
    fn is_empty(cq: &Cq<Self>) -> bool;

    /// Fills `completions` from the start, and returns how many it filled.
    ///
    /// It should only choose a function to call, so that an empty poll saves no registers.
    fn poll(cq: &Cq<Self>, completions: Lent<'_>) -> u32;

    /// Asks for one event. An entry that is already waiting must raise it too.
    fn arm(cq: &Cq<Self>, notify: Notify) -> Result;
}

impl<D: qp::Operations> Qp<D> {
    /// An entry of a port's P_Key table, from the core's cache.
    pub(crate) fn pkey(&self, port: u8, index: u16) -> Result<u16> {
        let mut pkey = 0;
        // SAFETY: The QP is live, and so is its device. The function checks port and index.
        to_result(unsafe {
            let device = (*self.as_raw()).device;
            bindings::ib_get_cached_pkey(device, port.into(), index.into(), &mut pkey)
        })?;
        Ok(pkey)
    }
}

pub(super) fn install<D: Operations>(_: &D, ops: &mut bindings::ib_device_ops) {
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_recv::<D>);
    ops.post_srq_recv = Some(post_srq_recv::<D>);
    ops.poll_cq = Some(poll_cq::<D>);
    ops.req_notify_cq = Some(req_notify_cq::<D>);
}

/// Hands a chain to `post`, and tells the consumer what was refused.
///
/// # Safety
///
/// `first` must be null, or suit `R::from_raw` for the call. `bad` must be valid for a write.
#[inline(always)]
unsafe fn submit<R: request::View>(
    first: *const R::Raw,
    bad: *mut *const R::Raw,
    post: impl FnOnce(R, Refusal<'_, R>) -> Posted,
) -> c_int {
    // SAFETY: By this function's contract.
    let (first, bad) = unsafe { (R::from_raw(first), &mut *bad.cast()) };
    let Some(first) = first else {
        opaque::seldom();
        return 0;
    };
    post(first, Refusal(bad, PhantomData)).0
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn post_send<D: Operations>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_send_wr,
    bad: *mut *const bindings::ib_send_wr,
) -> c_int {
    // SAFETY: The consumer holds the QP and lends the chain for the call, and builds the chain for
    // the type of its QP. The core's wrapper never passes a null `bad`.
    unsafe {
        let (qp, kind) = (Qp::<D>::from_raw(qp), (*qp).qp_type);
        if kind == bindings::IB_QPT_UD {
            submit(first, bad, |first, refusal| {
                apart(qp, first, refusal, D::post_datagrams)
            })
        } else if kind > bindings::IB_QPT_GSI {
            submit(first, bad, |first, refusal| {
                apart(qp, first, refusal, D::post_connected)
            })
        } else {
            submit(first, bad, |first, refusal| {
                apart(qp, first, refusal, D::post_management)
            })
        }
    }
}

/// Calls `post` in a function of its own, so that the choice between those saves no registers.
#[inline(never)]
fn apart<Q, R>(
    qp: &Q,
    first: R,
    refusal: Refusal<'_, R>,
    post: impl FnOnce(&Q, R, Refusal<'_, R>) -> Posted,
) -> Posted {
    post(qp, first, refusal)
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn post_recv<D: Operations>(
    qp: *mut bindings::ib_qp,
    first: *const bindings::ib_recv_wr,
    bad: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The consumer holds the QP and lends the chain for the call, and the core's wrapper
    // never passes a null `bad`.
    unsafe {
        let qp = Qp::<D>::from_raw(qp);
        submit(first, bad, |first, refusal| {
            D::post_receives(qp, first, refusal)
        })
    }
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn post_srq_recv<D: Operations>(
    srq: *mut bindings::ib_srq,
    first: *const bindings::ib_recv_wr,
    bad: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: As in `post_recv`.
    unsafe {
        let srq = Srq::<D>::from_raw(srq);
        submit(first, bad, |first, refusal| {
            D::post_shared(srq, first, refusal)
        })
    }
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn poll_cq<D: Operations>(
    cq: *mut bindings::ib_cq,
    count: c_int,
    completions: *mut bindings::ib_wc,
) -> c_int {
    // SAFETY: The consumer holds the CQ for the call.
    let cq = unsafe { Cq::<D>::from_raw(cq) };
    if D::is_empty(cq) {
        return 0;
    }
    if count <= 0 {
        opaque::seldom();
        return 0;
    }
    // INVARIANT: The consumer lends an array of `count` for the call.
    // SAFETY: `count` is positive, so the array is not at null.
    let lent = unsafe {
        Lent {
            count: NonZero::new_unchecked(count as u32),
            first: NonNull::new_unchecked(completions.cast()),
            lifetime: PhantomData,
        }
    };
    D::poll(cq, lent) as c_int
}

/// # Safety
///
/// Only the core may call this, through the table that [`install`] filled.
unsafe extern "C" fn req_notify_cq<D: Operations>(
    cq: *mut bindings::ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    let notify = match flags & bindings::IB_CQ_SOLICITED_MASK {
        bindings::IB_CQ_SOLICITED => Notify::Solicited,
        _ => Notify::Next,
    };
    // SAFETY: The consumer holds the CQ for the call.
    status(|| D::arm(unsafe { Cq::<D>::from_raw(cq) }, notify))
}
