// SPDX-License-Identifier: GPL-2.0

//! The send requests that only Hermon has.

use super::sends::Sends;
use crate::{
    hw::{
        common::wqe::{self, Opcode, LINE, UNIT},
        hermon::wqe::{AtomicMasks, Control, FastRegister, LargeSend, LocalInvalidate},
    },
    rdma::{
        ah,
        mr::{self, Access},
        work::{self, Connected, Datagram, List},
    },
    verbs::{
        data::{admit_atomic, admit_datagram, write_barrier, Body, Outline, Target},
        Ah, Family, Mr,
    },
};

/// A fast registration or a local invalidation.
#[inline(always)]
pub(super) fn key_change<D: mr::Operations<Mr = Mr>>(
    target: Target<'_, Sends>,
    request: Connected<'_, D>,
) -> Option<Body> {
    let body = if let Some(asked) = request.registration() {
        let mapping = asked.region.mapping();
        let segment = FastRegister::new()
            .with_local_read(true)
            .with_local_write(asked.access.allows(Access::LOCAL_WRITE))
            .with_remote_read(asked.access.allows(Access::REMOTE_READ))
            .with_remote_write(asked.access.allows(Access::REMOTE_WRITE))
            .with_atomic(asked.access.allows(Access::REMOTE_ATOMIC))
            .with_key(asked.key)
            .with_page_list(asked.region.page_list_address()?)
            .with_start(mapping.iova)
            .with_length(mapping.length)
            .with_log_page_size(mapping.page_size.trailing_zeros());
        sole_segment(target, Opcode::FastRegister, segment.raw())?
    } else if request.opcode() == work::Opcode::LOCAL_INVALIDATE {
        let segment = LocalInvalidate::new().with_key(request.invalidated_key());
        sole_segment(target, Opcode::LocalInvalidate, segment.raw())?
    } else {
        return None;
    };
    let [_, _, control, _] = Control::new().with_strong_order(true).raw();
    Some(Body { control, ..body })
}

#[inline(always)]
fn sole_segment<const WORDS: usize>(
    target: Target<'_, Sends>,
    opcode: Opcode,
    segment: [u32; WORDS],
) -> Option<Body> {
    let units = (size_of_val(&segment) / UNIT).wrapping_add(1);
    let wqe = target.admit(units, List::EMPTY)?;
    wqe.header().put(UNIT, segment);
    Some(Body::new(opcode, wqe.units()))
}

pub(super) fn masked_atomic<D: mr::Operations>(
    target: Target<'_, Sends>,
    request: Connected<'_, D>,
) -> Option<Body> {
    let (atomic, list) = (request.atomic()?, request.list());
    let (opcode, list) = if request.opcode() == work::Opcode::MASKED_FETCH_ADD {
        let operands = (atomic.compare_add, atomic.compare_add_mask);
        let list = admit_atomic(target, atomic.remote, operands, 0, list)?;
        (Opcode::MaskedFetchAdd, list)
    } else {
        let operands = (atomic.swap, atomic.compare_add);
        let list = admit_atomic(target, atomic.remote, operands, 1, list)?;
        let masks = AtomicMasks::new()
            .with_swap(atomic.swap_mask)
            .with_compare(atomic.compare_add_mask);
        list.header().put(3 * UNIT, masks.raw());
        (Opcode::MaskedCompareSwap, list)
    };
    list.write();
    Some(Body::new(opcode, list.units()))
}

pub(super) fn large_send<F: Family, D: ah::Operations<Ah = Ah<F>>>(
    target: Target<'_, Sends>,
    request: Datagram<'_, D>,
) -> Option<Body> {
    const START: usize = Control::SIZE + wqe::Datagram::SIZE;

    let cut = request.segmentation()?;
    let bytes = cut.headers.len().saturating_add(LargeSend::SIZE);
    let list = admit_datagram(target, request, bytes.div_ceil(UNIT), request.list())?;
    list.write();
    list.header()
        .put_bytes(START + LargeSend::SIZE, cut.headers);
    let segment = LargeSend::new()
        .with_segment_size(cut.segment_size)
        .with_header_size(cut.headers.len() as u16);
    // The segment starts a line, and so ends its stamp.
    write_barrier();
    list.header().put(START, segment.raw());

    let [big, ..] = Control::new().with_big_large_send(bytes > LINE).raw();
    let mut body = Body::new(Opcode::LargeSend, list.units());
    body.outline = body.outline.with(Outline::from_raw([big, 0]));
    Some(body)
}
