// SPDX-License-Identifier: GPL-2.0

//! The verbs of the data path. The queues of a process never come here, and refuse them.

use super::pair::Pair;
use crate::{
    rdma::{
        cq::Cq,
        qp::Qp,
        srq::Srq,
        work::{self, Completion, Connected, Datagram, Notify, Posted, Receive, Refused},
    },
    verbs::{queues::Family, Device},
};
use kernel::prelude::*;

#[inline(always)]
fn or_refuse<T, R>(rings: Option<T>, request: R) -> Result<T, Refused<R>> {
    let error = EINVAL;
    rings.ok_or(Refused { request, error })
}

#[inline(always)]
fn pair<F: Family, R>(qp: &Qp<Device<F>>, request: R) -> Result<&Pair<F>, Refused<R>> {
    or_refuse(qp.rings().map(|rings| &*rings.pair), request)
}

impl<F: Family> work::Operations for Device<F> {
    #[inline(always)]
    fn post_connected<'a>(
        qp: &Qp<Self>,
        first: Connected<'a, Self>,
    ) -> Posted<Connected<'a, Self>> {
        pair(qp, first)?.sends.post_connected(first)
    }

    #[inline(always)]
    fn post_datagrams<'a>(qp: &Qp<Self>, first: Datagram<'a, Self>) -> Posted<Datagram<'a, Self>> {
        pair(qp, first)?.sends.post_datagrams(first)
    }

    #[inline(always)]
    fn post_management<'a>(qp: &Qp<Self>, first: Datagram<'a, Self>) -> Posted<Datagram<'a, Self>> {
        pair(qp, first)?.sends.post_management(qp, first)
    }

    #[inline(always)]
    fn post_receives<'a>(qp: &Qp<Self>, first: Receive<'a>) -> Posted<Receive<'a>> {
        pair(qp, first)?.receives.post_receives(first)
    }

    #[inline(always)]
    fn post_shared<'a>(srq: &Srq<Self>, first: Receive<'a>) -> Posted<Receive<'a>> {
        or_refuse(srq.ring(), first)?.queue.post_receives(first)
    }

    #[inline(always)]
    fn is_empty(cq: &Cq<Self>) -> bool {
        cq.ring().is_empty()
    }

    #[inline(always)]
    fn poll(cq: &Cq<Self>, completions: &mut [Completion]) -> usize {
        match cq.ring().queue() {
            Some(queue) => queue.poll(completions),
            None => completions.len(),
        }
    }

    #[inline(always)]
    fn arm(cq: &Cq<Self>, notify: Notify) -> Result {
        cq.ring().queue().ok_or(EINVAL)?.arm(notify);
        Ok(())
    }
}
