// SPDX-License-Identifier: GPL-2.0

//! The sends that stay out of the hot loops: inline data, atomics, and sends that invalidate.

use super::{admit_datagram, put_remote, Body, SendQueue};
use crate::{
    hw::common::wqe::{self, Inline, Opcode, LINE, UNIT},
    rdma::work::{self, Connected, Datagram, List, Remote, SendRequest},
    verbs::{
        data::{primitives::Admitted, write_barrier, Outline, SendEngine, Span, Target},
        queues::Family,
        Device,
    },
};

impl<F: Family> SendQueue<F> {
    #[cold]
    #[inline(never)]
    pub(super) fn build_rare_connected(
        &self,
        target: Target<'_, F::Sends>,
        request: Connected<'_, Device<F>>,
    ) -> Option<Outline> {
        Some(self.seal(
            target,
            request.flags(),
            self.rare_connected(target, request)?,
        ))
    }

    fn rare_connected(
        &self,
        target: Target<'_, F::Sends>,
        request: Connected<'_, Device<F>>,
    ) -> Option<Body> {
        let opcode = request.opcode();
        if opcode.is_plain_send() {
            return Body::of_transfer(*request, opcode, self.put_data(target, 1, *request)?);
        }
        if let Some(remote) = request.remote() {
            self.admit_remote(target, opcode, remote, listed(*request))?;
            return Body::of_transfer(*request, opcode, self.put_data(target, 2, *request)?);
        }
        if !self.is_reliable() {
            return None;
        }
        if opcode == work::Opcode::SEND_INVALIDATE {
            let mut body = Body::new(
                F::Sends::SEND_INVALIDATE,
                self.put_data(target, 1, *request)?,
            );
            if F::Sends::SEND_INVALIDATE == Opcode::SendInvalidate {
                body.immediate = request.invalidated_key().to_be();
            }
            return Some(body);
        }

        let atomic = request.atomic()?;
        let (opcode, operands) = match opcode {
            work::Opcode::COMPARE_SWAP => (Opcode::CompareSwap, (atomic.swap, atomic.compare_add)),
            work::Opcode::FETCH_ADD => (Opcode::FetchAdd, (atomic.compare_add, 0)),
            _ => return F::Sends::build_masked_atomic(target, request),
        };
        let list = admit_atomic(target, atomic.remote, operands, 0, request.list())?;
        list.write();
        Some(Body::new(opcode, list.units()))
    }

    #[cold]
    #[inline(never)]
    pub(super) fn build_rare_datagram(
        &self,
        target: Target<'_, F::Sends>,
        request: Datagram<'_, Device<F>>,
    ) -> Option<Outline> {
        let body = if request.opcode().is_plain_send() {
            admit_datagram(target, request, 0, List::EMPTY)?;
            let units = self.put_data(target, super::DATAGRAM_UNITS, *request)?;
            Body::of_transfer(*request, request.opcode(), units)?
        } else {
            F::Sends::build_large_send(target, request)?
        };
        Some(self.seal(target, request.flags(), body))
    }

    /// Writes the list or the inline data after `header` units, and returns the WQE's size.
    fn put_data(
        &self,
        target: Target<'_, F::Sends>,
        header: usize,
        request: SendRequest<'_>,
    ) -> Option<u32> {
        let Some(pieces) = request.inline_data() else {
            let list = target.admit(header, request.list())?;
            list.write();
            return Some(list.units());
        };
        if !target.allows(request.list()) || request.list().bytes() > self.inline_bytes {
            return None;
        }
        let end = put_inline::<F::Sends>(target.whole(), header.wrapping_mul(UNIT), pieces);
        (end <= target.whole().len()).then_some(end.div_ceil(UNIT) as u32)
    }
}

/// The list that goes into the WQE as a list.
fn listed(request: SendRequest<'_>) -> List<'_> {
    match request.inline_data() {
        Some(_) => List::EMPTY,
        None => request.list(),
    }
}

/// Writes an atomic operation's target and two operands, and makes room for `more` units and then
/// for `list`.
pub(crate) fn admit_atomic<'a, E: SendEngine>(
    target: Target<'a, E>,
    remote: Remote,
    (swap_or_add, compare): (u64, u64),
    more: usize,
    list: List<'a>,
) -> Option<Admitted<'a, E>> {
    let list = target.admit(more.saturating_add(3), list)?;
    let operands = wqe::Atomic::new()
        .with_swap_or_add(swap_or_add)
        .with_compare(compare);
    put_remote(list.header(), remote);
    list.header().put(2 * UNIT, operands.raw());
    Some(list)
}

/// Writes inline segments from the offset `start` on, and returns where they end.
///
/// Where the card prefetches, each line has a segment of its own, whose header is written last.
pub(crate) fn put_inline<'a, E: SendEngine>(
    wqe: Span<'_>,
    start: usize,
    pieces: impl Iterator<Item = &'a [u8]>,
) -> usize {
    let close = |header: usize, end: usize| {
        let bytes = end.wrapping_sub(header).wrapping_sub(Inline::SIZE);
        write_barrier();
        wqe.put_word(header, Inline::of(bytes as u32).word(0).to_be());
    };
    let (mut header, mut end) = (start, start);
    for mut piece in pieces {
        while !piece.is_empty() {
            if end == header {
                end = end.wrapping_add(Inline::SIZE);
            }
            let room = match E::STAMPED {
                true => LINE.wrapping_sub(end % LINE),
                false => usize::MAX,
            };
            let (now, later) = piece.split_at_checked(room).unwrap_or((piece, &[]));
            wqe.put_bytes(end, now);
            (end, piece) = (end.wrapping_add(now.len()), later);
            if now.len() == room {
                close(header, end);
                header = end;
            }
        }
    }
    if end != header {
        close(header, end);
    }
    end
}
