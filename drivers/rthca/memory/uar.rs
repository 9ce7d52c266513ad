// SPDX-License-Identifier: GPL-2.0

//! User access regions: a page of doorbells for each context, with the records that belong to it.

use super::{icm::Mapped, records::RECORDS_PER_PAGE, Slot};
use crate::{
    hw::common::{pci::UAR_BAR, PageMapping, ICM_PAGE_SIZE},
    plan::TableKind,
    support::dma::UserPage,
};
use kernel::{
    new_mutex,
    page::PAGE_SIZE,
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
    address: u64,
    slot: Slot,
}

impl Uar {
    pub(super) fn new(slot: Slot) -> Result<Self> {
        let bar = slot.tables().function().bar(UAR_BAR).ok_or(ENODEV)?;
        Ok(Self {
            record_pages: KBox::pin_init(new_mutex!(RBTree::new()), GFP_KERNEL)?,
            address: bar.start + u64::from(slot.index()) * PAGE_SIZE as u64,
            slot,
        })
    }

    pub(crate) fn index(&self) -> u32 {
        self.slot.index()
    }

    /// The physical address of the doorbell page.
    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    /// Shows the card the calling process's page that holds record `index`, for the UAR's life.
    ///
    /// Fails if the context has no such record, or if another page holds it.
    pub(crate) fn map_records(&self, index: u32, user_address: u64) -> Result {
        let tables = self.slot.tables();
        let contexts = tables.layout().table(TableKind::Uarc);
        let page = index / RECORDS_PER_PAGE;
        let offset = u64::from(page) * ICM_PAGE_SIZE as u64;
        if offset >= contexts.entry_bytes.into() || user_address % ICM_PAGE_SIZE as u64 != 0 {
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
            contexts.base + u64::from(self.index()) * u64::from(contexts.entry_bytes) + offset,
            pinned.address() + user_address % PAGE_SIZE as u64,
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
