// SPDX-License-Identifier: GPL-2.0

//! User access regions: a page of doorbells for each context, with the records that belong to it.

use super::{icm::Mapped, records::RECORDS_PER_PAGE, Slot};
use crate::{
    hw::common::{PageMapping, ICM_PAGE_SHIFT},
    plan::TableKind,
    support::dma::UserPage,
};
use kernel::{
    new_mutex,
    page::PAGE_MASK,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Mutex,
};

struct RecordPage {
    user_address: u64,
    _page: Mapped<UserPage>,
}

/// A UAR in use.
pub(crate) struct Uar {
    // Fields drop in this order: the pages are unmapped before another process gets the UAR.
    record_pages: Pin<KBox<Mutex<RBTree<u32, RecordPage>>>>,
    slot: Slot,
}

impl Uar {
    pub(super) fn new(slot: Slot) -> Result<Self> {
        Ok(Self {
            record_pages: KBox::pin_init(new_mutex!(RBTree::new()), GFP_KERNEL)?,
            slot,
        })
    }

    pub(crate) fn index(&self) -> u32 {
        self.slot.index()
    }

    /// Shows the card the calling process's page that holds record `index`, for the UAR's life.
    ///
    /// Fails if the context has no such record, or if another page holds it.
    pub(crate) fn map_records(&self, index: u32, user_address: u64) -> Result {
        let tables = self.slot.tables();
        let contexts = tables.layout().table(TableKind::Uarc);
        let page = index / RECORDS_PER_PAGE;
        let offset = u64::from(page) << ICM_PAGE_SHIFT;
        if offset >= contexts.entry_bytes.into() || user_address.trailing_zeros() < ICM_PAGE_SHIFT {
            return Err(EINVAL);
        }

        let mut pages = self.record_pages.lock();
        match pages.get(&page) {
            Some(mapped) if mapped.user_address == user_address => return Ok(()),
            Some(_) => return Err(EINVAL),
            None => {}
        }
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let pinned = UserPage::pin(tables.function(), user_address)?;
        let piece = PageMapping::of(
            contexts.address_of(self.index()).saturating_add(offset),
            pinned.address() | (user_address & !(PAGE_MASK as u64)),
            0,
        );
        let mapped = RecordPage {
            user_address,
            _page: Mapped::new(tables.commands(), &[piece], pinned)?,
        };
        pages.insert(node.into_node(page, mapped));
        Ok(())
    }
}
