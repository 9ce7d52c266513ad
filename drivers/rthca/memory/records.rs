// SPDX-License-Identifier: GPL-2.0

//! The kernel's doorbell records: words in host memory that the card reads when it needs them.
//!
//! On a card with UAR contexts, the records are in the context of the kernel's UAR, where two
//! groups grow towards each other from its ends. Other cards are given a record's DMA address.

use super::{icm::Mapped, pool::number_pool, tables::Tables};
use crate::{
    hw::common::{PageMapping, ICM_PAGE_SHIFT, ICM_PAGE_SIZE},
    plan::{NumberPool, Profile, Setting, Span, TableKind},
    support::dma::Block,
};
use core::ptr::NonNull;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

pub(super) const RECORDS_PER_PAGE: u32 = (ICM_PAGE_SIZE / size_of::<u64>()) as u32;

/// The end of the UAR context that a record is at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Group {
    /// Send queues and CQ arming; and everything, on a card without UAR contexts.
    Low,
    /// Receive queues, SRQs and CQ consumer indices.
    High,
}

struct Page {
    _mapping: Option<Mapped<Arc<Block>>>,
    block: Arc<Block>,
    users: u32,
}

/// One group. Its records and pages are counted from its own end.
struct End {
    numbers: NumberPool<KVVec<u64>>,
    pages: KVVec<Page>,
}

#[pin_data]
pub(super) struct Records {
    #[pin]
    ends: Mutex<[End; 2]>,
    /// Where the kernel's UAR context is in ICM, and how many pages it has.
    context: Option<(u64, u32)>,
    tables: Arc<Tables>,
}

impl Records {
    pub(super) fn new(tables: &Arc<Tables>, profile: &Profile, uar: u32) -> Result<Arc<Self>> {
        let table = profile.table(TableKind::Uarc);
        let pages = table.entry_bytes >> ICM_PAGE_SHIFT;
        let context = (table.count != 0).then_some((table.address_of(uar), pages));
        let queues = [profile.qps.end, profile.cqs.end, profile.srqs.end];
        let [low, high] = match context {
            Some((_, pages)) => [pages.saturating_mul(RECORDS_PER_PAGE); 2],
            None => [queues.into_iter().fold(0, u32::saturating_add), 0],
        };
        let end = |end| -> Result<End> {
            Ok(End {
                numbers: number_pool(Span { first: 0, end })?,
                pages: KVVec::new(),
            })
        };
        let ends = [end(low)?, end(high)?];
        Arc::pin_init(
            pin_init!(Self {
                ends <- new_mutex!(ends),
                context,
                tables: tables.clone(),
            }),
            GFP_KERNEL,
        )
    }

    pub(super) fn allocate(self: &Arc<Self>, group: Group) -> Result<Record> {
        let mut ends = self.ends.lock();
        let (own, other) = group.split(&mut ends);
        let number = own.numbers.allocate().ok_or_else(|| self.exhausted())?;
        let page = (number / RECORDS_PER_PAGE) as usize;
        if page == own.pages.len() {
            self.grow(group, own, other)
                .inspect_err(|_| own.numbers.free(number))?;
        }
        let page = own.pages.get_mut(page).ok_or(EINVAL)?;
        page.users = page.users.saturating_add(1);
        Ok(Record {
            block: page.block.clone(),
            index: self.position(group, number, RECORDS_PER_PAGE),
            number,
            group,
            records: self.clone(),
        })
    }

    /// Where the group's `n`th item is in the context, when a page holds `per_page` of them.
    fn position(&self, group: Group, n: u32, per_page: u32) -> u32 {
        match (group, self.context) {
            (Group::High, Some((_, pages))) => pages
                .saturating_mul(per_page)
                .saturating_sub(n)
                .saturating_sub(1),
            _ => n,
        }
    }

    fn grow(&self, group: Group, own: &mut End, other: &mut End) -> Result {
        let block = Arc::new(Block::page(self.tables.function())?, GFP_KERNEL)?;
        let mut mapping = None;
        if let Some((base, pages)) = self.context {
            // A page stays unmapped between the groups.
            while own.pages.len().saturating_add(other.pages.len())
                >= pages.saturating_sub(1) as usize
            {
                if other.pages.last().is_none_or(|page| page.users > 0) {
                    return Err(self.exhausted());
                }
                other.pages.pop();
            }
            let position = self.position(group, own.pages.len() as u32, 1);
            let address = base.saturating_add(u64::from(position) << ICM_PAGE_SHIFT);
            let piece = PageMapping::of(address, block.address(), 0);
            mapping = Some(Mapped::new(
                self.tables.commands(),
                &[piece],
                block.clone(),
            )?);
        }
        let page = Page {
            _mapping: mapping,
            block,
            users: 0,
        };
        Ok(own.pages.push(page, GFP_KERNEL)?)
    }

    fn exhausted(&self) -> Error {
        dev_warn_limited!(
            self.tables.function().dev(),
            "out of doorbell records; raise {}\n",
            Setting::UarcSize.name()
        );
        ENOMEM
    }
}

impl Group {
    /// The group's own end, and the other.
    fn split(self, ends: &mut [End; 2]) -> (&mut End, &mut End) {
        let [low, high] = ends;
        match self {
            Self::Low => (low, high),
            Self::High => (high, low),
        }
    }
}

/// Eight bytes that the card reads, zero at first.
pub(crate) struct Record {
    block: Arc<Block>,
    index: u32,
    /// Counted from the group's end.
    number: u32,
    group: Group,
    records: Arc<Records>,
}

impl Record {
    fn word(&self) -> usize {
        (self.index % RECORDS_PER_PAGE) as usize
    }

    /// The record's place in the kernel's UAR context.
    pub(crate) fn index(&self) -> u32 {
        self.index
    }

    /// The record's DMA address.
    pub(crate) fn address(&self) -> u64 {
        self.block.address() | self.word().saturating_mul(size_of::<u64>()) as u64
    }

    /// The record, aligned and valid while `self` lives.
    pub(crate) fn as_ptr(&self) -> NonNull<u64> {
        let first = self.block.as_ptr().cast::<u64>();
        // SAFETY: A page holds `RECORDS_PER_PAGE` words.
        unsafe { first.add(self.word()) }
    }

    /// Sets all eight bytes at once.
    pub(crate) fn store(&self, bytes: [u8; 8]) {
        // SAFETY: The pointer is valid and aligned.
        unsafe { self.as_ptr().write_volatile(u64::from_ne_bytes(bytes)) }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        self.store([0; 8]);
        let mut ends = self.records.ends.lock();
        let (own, _) = self.group.split(&mut ends);
        own.numbers.free(self.number);
        if let Some(page) = own.pages.get_mut((self.number / RECORDS_PER_PAGE) as usize) {
            page.users = page.users.saturating_sub(1);
        }
    }
}
