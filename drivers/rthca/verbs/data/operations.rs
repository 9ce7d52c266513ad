// SPDX-License-Identifier: GPL-2.0

//! The verbs of the data path. The queues of a process never come here, and refuse them.

use super::{pair::Pair, queue::WorkQueue, send::SendQueue};
use crate::{
    rdma::{
        cq::Cq,
        qp::Qp,
        srq::Srq,
        work::{self, Connected, Datagram, Lent, Notify, Posted, Receive, Refusal, Request},
    },
    support::opaque,
    verbs::{queues::Family, Device},
};
use kernel::prelude::*;

#[inline(always)]
fn pair<F: Family>(qp: &Qp<Device<F>>) -> Option<&Pair<F>> {
    Some(&qp.rings()?.pair)
}

/// Has `post` post to `queue`, if there is one.
#[inline(always)]
fn post_to<Q, R: Request>(
    queue: Option<&Q>,
    first: R,
    refusal: Refusal<'_, R>,
    post: impl FnOnce(&Q, R, Refusal<'_, R>) -> Posted,
) -> Posted {
    match queue {
        // Otherwise both this address and the one that it is part of would take a register.
        Some(queue) => post(opaque::reference(queue), first, refusal),
        None => refusal.at(first, EINVAL),
    }
}

// SAFETY: A poll counts a place only when it has filled it. The id comes from the slot of the
// request, and `Retirement` gives each slot's id out once for each time that it was posted.
unsafe impl<F: Family> work::Operations for Device<F> {
    #[inline(always)]
    fn post_connected<'a>(
        qp: &Qp<Self>,
        first: Connected<'a, Self>,
        refusal: Refusal<'_, Connected<'a, Self>>,
    ) -> Posted {
        post_to(
            pair(qp).map(|pair| &pair.sends),
            first,
            refusal,
            SendQueue::post_connected,
        )
    }

    #[inline(always)]
    fn post_datagrams<'a>(
        qp: &Qp<Self>,
        first: Datagram<'a, Self>,
        refusal: Refusal<'_, Datagram<'a, Self>>,
    ) -> Posted {
        post_to(
            pair(qp).map(|pair| &pair.sends),
            first,
            refusal,
            SendQueue::post_datagrams,
        )
    }

    #[inline(always)]
    fn post_management<'a>(
        qp: &Qp<Self>,
        first: Datagram<'a, Self>,
        refusal: Refusal<'_, Datagram<'a, Self>>,
    ) -> Posted {
        post_to(pair(qp), first, refusal, |pair, first, refusal| {
            pair.sends.post_management(qp, first, refusal)
        })
    }

    #[inline(always)]
    fn post_receives<'a>(
        qp: &Qp<Self>,
        first: Receive<'a>,
        refusal: Refusal<'_, Receive<'a>>,
    ) -> Posted {
        post_to(
            pair(qp).map(|pair| &pair.receives),
            first,
            refusal,
            WorkQueue::post_receives,
        )
    }

    #[inline(always)]
    fn post_shared<'a>(
        srq: &Srq<Self>,
        first: Receive<'a>,
        refusal: Refusal<'_, Receive<'a>>,
    ) -> Posted {
        post_to(
            srq.ring().map(|ring| &ring.queue),
            first,
            refusal,
            WorkQueue::post_receives,
        )
    }

    #[inline(always)]
    fn is_empty(cq: &Cq<Self>) -> bool {
        cq.ring().is_empty()
    }

    #[inline(always)]
    fn poll(cq: &Cq<Self>, completions: Lent<'_>) -> u32 {
        match cq.ring().queue() {
            Some(queue) => opaque::reference(&**queue).poll(completions),
            None => 0,
        }
    }

    #[inline(always)]
    fn arm(cq: &Cq<Self>, notify: Notify) -> Result {
        cq.ring().queue().ok_or(EINVAL)?.arm(notify);
        Ok(())
    }
}
