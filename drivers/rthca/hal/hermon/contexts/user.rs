// SPDX-License-Identifier: GPL-2.0

//! libmlx4's requests for queues, as in `include/uapi/rdma/mlx4-abi.h`.
//!
//! The library names rings and doorbell records by address, and the driver pins them.

use super::{super::Hermon, Location};
use crate::{
    card::Card,
    memory::Translation,
    plan::sizing::{PairGeometry, PairRequest, UserSendRing},
    rdma::{mr::Access, umem::Umem, User},
    verbs::{
        queues::{Lease, Placed},
        Device,
    },
};
use kernel::{
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
};
use zerocopy_derive::{FromBytes, IntoBytes};

const PAGE: u64 = PAGE_SIZE as u64;
const SCATTER_ENTRY_BYTES: u32 = 16;
pub(super) const CQ_RECORD_BYTES: u64 = 8;
pub(super) const RECEIVE_RECORD_BYTES: u64 = 4;

type Process<'a> = User<'a, Device<Hermon>>;

/// The request for a CQ or an SRQ, and the start of that for a QP.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct Addresses {
    ring: u64,
    record: u64,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct CreateQp {
    addresses: Addresses,
    log_send_blocks: u8,
    log_send_stride: u8,
    no_prefetch: u8,
    _reserved: u8,
    inline_receive_bytes: u32,
}

/// A process's ring.
pub(super) struct PinnedRing {
    pub(super) translation: Translation,
    _pages: Umem,
}

impl PinnedRing {
    pub(super) fn new(
        card: &Card,
        user: Process<'_>,
        address: u64,
        bytes: usize,
        access: Access,
    ) -> Result<Self> {
        if address % PAGE != 0 {
            return Err(EINVAL);
        }
        let pinned = user.pin(address, bytes as u64, access)?;
        let pages = pinned.pages();
        let count = pages.len().try_into()?;
        Ok(Self {
            translation: card.memory.translate(count, PAGE_SHIFT as u32, pages)?,
            _pages: pinned,
        })
    }
}

/// All of a process's memory that a queue uses.
pub(crate) struct Hold {
    pub(super) ring: PinnedRing,
    _record_page: Option<Lease<u64, Umem>>,
}

impl Addresses {
    /// Pins the ring, and the record if the queue has one, of `record_bytes`.
    pub(super) fn pin(
        &self,
        card: &Card,
        user: Process<'_>,
        bytes: usize,
        access: Access,
        record_bytes: Option<u64>,
    ) -> Result<Placed<Hermon>> {
        let ring = PinnedRing::new(card, user, self.ring, bytes, access)?;
        let (record, record_page) = match record_bytes {
            // An aligned record cannot reach past its page.
            Some(bytes) if self.record.checked_rem(bytes) != Some(0) => return Err(EINVAL),
            Some(_) => {
                let start = self.record & !(PAGE - 1);
                let pin = || user.pin(start, PAGE, Access::READ_ONLY);
                let page = user.context.record_pages.lease(start, pin)?;
                let address = page.pages().next().ok_or(EINVAL)?;
                (address | (self.record % PAGE), Some(page))
            }
            None => (0, None),
        };
        Ok(Placed {
            location: Location::new(&ring.translation, record),
            hold: Hold {
                ring,
                _record_page: record_page,
            },
        })
    }
}

pub(super) fn place_qp(
    card: &Card,
    user: Process<'_>,
    mut request: PairRequest,
) -> Result<(PairGeometry, Placed<Hermon>)> {
    // Older libraries stop before the reserved byte.
    let asked: CreateQp = user.read_at_least(core::mem::offset_of!(CreateQp, _reserved))?;
    let inline_receive = asked.inline_receive_bytes != 0;
    if inline_receive {
        // The library widens the stride to take a message of that size in place of the list.
        let entries = &mut request.capacity.receive_entries;
        *entries = asked
            .inline_receive_bytes
            .div_ceil(SCATTER_ENTRY_BYTES)
            .max(*entries);
    }
    let send = UserSendRing {
        log_blocks: asked.log_send_blocks,
        log_stride: asked.log_send_stride,
    };
    let geometry = card.capabilities.queues.user_pair(request, Some(send));
    let geometry = geometry.map_err(|_| EINVAL)?;

    let receives = geometry.receive.slots != 0;
    let access = match inline_receive {
        true if !receives => return Err(EINVAL),
        // The card then writes to the ring, so it must be memory that the process may write.
        true => Access::LOCAL_WRITE,
        false => Access::READ_ONLY,
    };
    let record_bytes = receives.then_some(RECEIVE_RECORD_BYTES);
    let mut placed = asked
        .addresses
        .pin(card, user, geometry.bytes, access, record_bytes)?;
    placed.location.no_prefetch = asked.no_prefetch != 0;
    placed.location.inline_receive = inline_receive;
    Ok((geometry, placed))
}
