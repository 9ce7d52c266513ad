// SPDX-License-Identifier: GPL-2.0

//! Memory regions and memory windows.

use super::{domain::ListedKey, Device, Family, Pd};
use crate::{
    memory::{self, Kind, Region, RegionSpec, Translation},
    rdma::{
        self,
        mr::{Access, Change, Keyed, UserRange, WindowType},
        restrack::Detail,
        umem::Umem,
        User,
    },
    support::dma::Block,
};
use core::iter;
use kernel::{
    new_mutex,
    page::PAGE_MASK,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Mutex,
    },
};

/// Marks an entry of a page list as present.
const PRESENT: u64 = 1;

/// The pages that the card fetches when a fast registration is posted.
struct PageList {
    block: Block,
    capacity: usize,
    /// Only the region's consumer changes it, one call at a time.
    length: Atomic<usize>,
}

/// The memory behind a process's region.
struct Pinned {
    memory: Umem,
    range: UserRange,
    access: Access,
}

/// The order of the fields makes the card let go of the memory before it is unpinned.
struct Registered {
    _listed: Option<ListedKey>,
    region: Region,
    pinned: Option<Pinned>,
}

/// A memory region.
#[pin_data]
pub(crate) struct Mr {
    key: u32,
    pages: Option<PageList>,
    #[pin]
    registered: Mutex<Registered>,
}

impl Mr {
    fn new(registered: Registered, pages: Option<PageList>) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            key: registered.region.key(),
            pages,
            registered <- new_mutex!(registered),
        })
    }

    fn of_kernel(region: Region, pages: Option<PageList>) -> impl PinInit<Self, Error> {
        let registered = Registered {
            _listed: None,
            region,
            pinned: None,
        };
        Self::new(registered, pages)
    }

    /// The DMA address of the page list, if this is a region for fast registration.
    #[inline(always)]
    pub(crate) fn page_list_address(&self) -> Option<u64> {
        self.pages.as_ref().map(|pages| pages.block.address())
    }
}

impl Keyed for Mr {
    fn key(&self) -> u32 {
        self.key
    }
}

impl Keyed for Region {
    fn key(&self) -> u32 {
        Region::key(self)
    }
}

fn rights(access: Access) -> memory::Access {
    let all = [
        (Access::LOCAL_WRITE, memory::Access::LOCAL_WRITE),
        (Access::REMOTE_READ, memory::Access::REMOTE_READ),
        (Access::REMOTE_WRITE, memory::Access::REMOTE_WRITE),
        (Access::REMOTE_ATOMIC, memory::Access::ATOMIC),
        (Access::BIND, memory::Access::BIND),
    ];
    let given = all.into_iter().filter(|&(right, _)| access.allows(right));
    given.fold(memory::Access::NONE, |rights, (_, right)| rights | right)
}

/// A region without extent or rights.
fn empty(pd: &Pd, kind: Kind) -> RegionSpec {
    RegionSpec {
        pd: pd.number(),
        access: memory::Access::NONE,
        start: 0,
        length: 0,
        kind,
    }
}

impl<F: Family> Device<F> {
    /// Pins a range, and describes it to the card in the largest pages that fit.
    fn pin(
        &self,
        user: User<'_, Self>,
        range: UserRange,
        access: Access,
    ) -> Result<(Pinned, Translation)> {
        range
            .iova
            .checked_add(range.length.saturating_sub(1))
            .ok_or(EINVAL)?;
        let mut memory = user.pin(range.address, range.length, access)?;
        let sizes = self.attributes.page_size_cap & PAGE_MASK as u64;
        let blocks = memory.blocks(sizes, range.iova)?;
        let translation =
            self.card
                .memory
                .translate(blocks.len().try_into()?, blocks.shift(), blocks)?;
        Ok((
            Pinned {
                memory,
                range,
                access,
            },
            translation,
        ))
    }
}

impl<F: Family> rdma::mr::Operations for Device<F> {
    type Mr = Mr;
    type Mw = Region;

    fn dma_mr(&self, pd: &Pd, access: Access) -> Result<impl PinInit<Mr, Error>> {
        let region = self.card.memory.register(RegionSpec {
            access: rights(access),
            length: u64::MAX,
            ..empty(pd, Kind::Physical)
        })?;
        Ok(Mr::of_kernel(region, None))
    }

    fn user_mr(
        &self,
        pd: &Pd,
        user: User<'_, Self>,
        range: UserRange,
        access: Access,
    ) -> Result<impl PinInit<Mr, Error>> {
        let (pinned, translation) = self.pin(user, range, access)?;
        let region = self.card.memory.register(RegionSpec {
            pd: pd.number(),
            access: rights(access),
            start: range.iova,
            length: range.length,
            kind: Kind::Translated(translation),
        })?;
        let listed = F::RINGS_ARE_REGIONS.then(|| pd.list_key(region.key()));
        let registered = Registered {
            _listed: listed.transpose()?,
            region,
            pinned: Some(pinned),
        };
        Ok(Mr::new(registered, None))
    }

    fn rereg_mr(&self, mr: &Mr, pd: &Pd, user: User<'_, Self>, change: Change) -> Result {
        // The core runs one change at a time. Pinning takes the lock of the address space, which is
        // best not done under ours.
        let (range, access, writable) = {
            let registered = mr.registered.lock();
            let pinned = registered.pinned.as_ref().ok_or(EINVAL)?;
            (pinned.range, pinned.access, pinned.memory.is_writable())
        };
        let (range, access) = (
            change.range.unwrap_or(range),
            change.access.unwrap_or(access),
        );
        let pins_again = change.range.is_some() || access.writes() && !writable;
        let (memory, translation) = (pins_again.then(|| self.pin(user, range, access)))
            .transpose()?
            .unzip();

        let mut registered = mr.registered.lock();
        registered.region.replace(|spec| {
            (spec.pd, spec.access) = (pd.number(), rights(access));
            (spec.start, spec.length) = (range.iova, range.length);
            if let Some(translation) = translation {
                spec.kind = Kind::Translated(translation);
            }
        })?;
        match (memory, &mut registered.pinned) {
            (None, Some(pinned)) => pinned.access = access,
            (memory, pinned) => *pinned = memory,
        }
        Ok(())
    }

    fn fast_mr(&self, pd: &Pd, max_pages: u32) -> Result<impl PinInit<Mr, Error>> {
        let pages = PageList {
            block: Block::page(&self.card.function)?,
            capacity: max_pages.try_into()?,
            length: Atomic::new(0),
        };
        let memory = &self.card.memory;
        let translation = memory.reserve_translation(max_pages.max(1))?;
        let region = memory.register(empty(pd, Kind::FastRegistration(translation)))?;
        Ok(Mr::of_kernel(region, Some(pages)))
    }

    #[inline]
    fn clear_pages(mr: &Mr) {
        if let Some(pages) = &mr.pages {
            pages.length.store(0, Relaxed);
        }
    }

    #[inline]
    fn add_page(mr: &Mr, address: u64) -> Result {
        let pages = mr.pages.as_ref().ok_or(EINVAL)?;
        let index = pages.length.load(Relaxed);
        if index >= pages.capacity {
            return Err(ENOMEM);
        }
        pages
            .block
            .write_words(index, 1, iter::once(address | PRESENT))?;
        pages.length.store(index.wrapping_add(1), Relaxed);
        Ok(())
    }

    fn revoke_mr(&self, mr: &Mr) -> Result {
        mr.registered.lock().region.revoke()
    }

    fn describe_mr(&self, mr: &Mr, detail: &mut Detail) -> Result {
        let registered = mr.registered.lock();
        let spec = registered.region.spec();
        let translation = spec.translation();
        let kind = match spec.kind {
            Kind::Translated(_) => c"user",
            Kind::FastRegistration(_) => c"fast",
            _ => c"dma",
        };
        detail.text(c"kind", kind)?;
        detail.number(c"mpt", registered.region.index())?;
        if let Some(translation) = translation {
            detail.number(c"mtt_entries", translation.len())?;
        }
        if let (Some(pinned), Some(translation)) = (&registered.pinned, translation) {
            detail.number(c"page_shift", translation.page_shift())?;
            detail.hex(c"access", pinned.access.bits())?;
        }
        Ok(())
    }

    fn alloc_mw(&self, pd: &Pd, kind: WindowType) -> Result<Region> {
        let (features, type2) = (self.attributes.features, kind == WindowType::Two);
        if type2 && !features.windows_2a && !features.windows_2b {
            return Err(EOPNOTSUPP);
        }
        self.card.memory.register(empty(pd, Kind::Window { type2 }))
    }
}
