// SPDX-License-Identifier: GPL-2.0

//! The host memory that a card borrows: the firmware area, ICM and ICM's page tables.

use std::collections::BTreeMap;

use hw::common::{PageMapping, ICM_PAGE_SHIFT, ICM_PAGE_SIZE};
use rustc_hash::FxHashMap;

use crate::journal::Breach;
use crate::pci::dma::{AddressSpace, Direction};
use crate::{breach, require};

const PAGE: u64 = ICM_PAGE_SIZE as u64;

/// Real cards ask for about one byte of page tables for so many of ICM.
const ICM_PER_AUXILIARY: u64 = 507;

/// What borrowed pages are for, if not for ICM itself.
#[derive(Clone, Copy)]
pub(super) enum Area {
    Firmware,
    Auxiliary,
}

/// The pages that the card holds.
#[derive(Default)]
pub struct Icm {
    /// What `SET_ICM_SIZE` was given.
    pub size: u64,
    /// The bus addresses of each [`Area`]'s pages.
    areas: [Vec<u64>; 2],
    /// Bus addresses, by ICM page.
    pages: FxHashMap<u64, u64>,
    /// How many live contexts each ICM page holds.
    pins: FxHashMap<u64, u32>,
    /// How often each bus page is used by all of the above.
    borrowed: BTreeMap<u64, u32>,
    /// A borrowed page that the IOMMU has taken away.
    withdrawn: Option<u64>,
}

/// The bus addresses of a mapping's pages, all of which the card must reach in `direction`.
fn pages_of(
    mapping: PageMapping,
    bus: &AddressSpace,
    direction: Direction,
) -> Result<impl Iterator<Item = u64>, Breach> {
    require!(
        mapping.log_pages() <= 20,
        "a mapping has 2^{} pages",
        mapping.log_pages()
    );
    let (start, size) = (mapping.dma_address(), PAGE << mapping.log_pages());
    require!(
        start % size == 0,
        "{size:#x} bytes at {start:#x} are not aligned to their size"
    );
    bus.visit(start, size as usize, direction, |_, _| ())?;
    Ok((start..start + size).step_by(ICM_PAGE_SIZE))
}

impl Icm {
    /// The bytes of the firmware area, of ICM's page tables and of ICM.
    pub fn mapped_bytes(&self) -> [u64; 3] {
        [self.areas[0].len(), self.areas[1].len(), self.pages.len()]
            .map(|pages| pages as u64 * PAGE)
    }

    /// The pages that `MAP_ICM_AUX` must supply.
    pub(super) fn auxiliary_pages(&self) -> u64 {
        (self.size / ICM_PER_AUXILIARY).div_ceil(PAGE)
    }

    pub(super) fn pages_in(&self, area: Area) -> u64 {
        self.areas[area as usize].len() as u64
    }

    fn borrow(&mut self, page: u64) {
        *self.borrowed.entry(page).or_default() += 1;
    }

    fn give_back(&mut self, page: u64) {
        if let Some(uses @ 2..) = self.borrowed.remove(&page) {
            self.borrowed.insert(page, uses - 1);
        }
    }

    pub(super) fn add_to(
        &mut self,
        area: Area,
        mapping: PageMapping,
        bus: &AddressSpace,
    ) -> Result<(), Breach> {
        for page in pages_of(mapping, bus, Direction::Write)? {
            require!(
                !self.borrowed.contains_key(&page),
                "the card already has the page at {page:#x}"
            );
            self.borrow(page);
            self.areas[area as usize].push(page);
        }
        Ok(())
    }

    pub(super) fn clear(&mut self, area: Area) {
        for page in std::mem::take(&mut self.areas[area as usize]) {
            self.give_back(page);
        }
    }

    /// Maps ICM, even past its size, as mlx4 and iPXE do. For `lax`, see `Spec::lax_icm`.
    pub(super) fn map(
        &mut self,
        mapping: PageMapping,
        bus: &AddressSpace,
        lax: bool,
    ) -> Result<(), Breach> {
        // ib_mthca maps a process's doorbell records for reading only.
        let pages = pages_of(mapping, bus, Direction::Read)?;
        for (icm_page, page) in (mapping.icm_page()..).zip(pages) {
            let address = icm_page << ICM_PAGE_SHIFT;
            // ib_mthca maps a page of doorbell records again each time that it comes back into use.
            require!(
                lax || self.pages.get(&icm_page).is_none_or(|&old| old == page),
                "ICM at {address:#x} is already mapped"
            );
            self.borrow(page);
            if let Some(old) = self.pages.insert(icm_page, page) {
                self.give_back(old);
            }
        }
        Ok(())
    }

    /// The range may have holes: both stock drivers unmap a whole chunk for a smaller table.
    pub(super) fn unmap(&mut self, address: u64, pages: u32) -> Result<(), Breach> {
        require!(
            address % PAGE == 0,
            "{address:#x} is not the start of a page"
        );
        for icm_page in (address / PAGE..).take(pages as usize) {
            let address = icm_page << ICM_PAGE_SHIFT;
            require!(
                !self.pins.contains_key(&icm_page),
                "ICM at {address:#x} holds a context that the card owns"
            );
            if let Some(page) = self.pages.remove(&icm_page) {
                self.give_back(page);
            }
        }
        Ok(())
    }

    /// The bus address of a byte of ICM, and how many bytes its page has from there on.
    pub(super) fn translate(&self, address: u64) -> Result<(u64, usize), Breach> {
        let page = self
            .pages
            .get(&(address / PAGE))
            .ok_or_else(|| breach!("ICM at {address:#x} is not mapped"))?;
        Ok((page + address % PAGE, (PAGE - address % PAGE) as usize))
    }

    /// Changes the count of live contexts in the page of an address.
    pub(super) fn pin(&mut self, address: u64, change: i32) {
        let pins = self
            .pins
            .remove(&(address / PAGE))
            .unwrap_or(0)
            .saturating_add_signed(change);
        if pins != 0 {
            self.pins.insert(address / PAGE, pins);
        }
    }

    pub(super) fn unpin_all(&mut self) {
        self.pins.clear();
    }

    /// Notes that bus addresses have been unmapped.
    pub fn note_unmapped(&mut self, address: u64, size: u64) {
        let page = self
            .borrowed
            .range(address..address.saturating_add(size))
            .next();
        self.withdrawn = self.withdrawn.or(page.map(|(page, _)| *page));
    }

    /// Fails if a borrowed page has gone. Firmware may touch any of them whenever it has work.
    pub fn check_reachable(&mut self, bus: &AddressSpace) -> Result<(), Breach> {
        let Some(page) = self.withdrawn.take() else {
            return Ok(());
        };
        let reached = bus.visit(page, ICM_PAGE_SIZE, Direction::Read, |_, _| ());
        reached.map_err(|breach| breach.during("a page that the firmware still holds"))
    }
}
