// SPDX-License-Identifier: GPL-2.0

//! Memory for the kernel's rings, in single pages so that fragmentation cannot refuse it.

use super::{Access, Kind, Memory, Region, RegionSpec, Translation};
use crate::support::dma::Block;
use core::ptr::NonNull;
use kernel::{
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
};

/// How the card finds a ring.
enum Reach {
    Region(Region),
    Translation(Translation),
}

/// A zeroed, coherent ring that the card can reach.
pub(crate) struct Buffer {
    // Fields drop in this order: the card lets go before the pages are freed.
    reach: Reach,
    pages: KVVec<Block>,
}

impl Memory {
    /// Allocates `bytes`. Where rings are regions, this one is at address 0 in `pd`.
    pub(crate) fn allocate_buffer(&self, bytes: usize, pd: u32, access: Access) -> Result<Buffer> {
        let pages = Block::gather(self.tables.function(), bytes, PAGE_SIZE)?;
        let addresses = pages.iter().map(Block::address);
        let translation = self.translate(pages.len().try_into()?, PAGE_SHIFT as u32, addresses)?;
        let reach = match self.hardware.rings_are_regions() {
            true => Reach::Region(self.register(RegionSpec {
                pd,
                access,
                start: 0,
                length: bytes as u64,
                kind: Kind::Translated(translation),
            })?),
            false => Reach::Translation(translation),
        };
        Ok(Buffer { reach, pages })
    }
}

impl Buffer {
    /// The start of a page, valid for [`PAGE_SIZE`] bytes while `self` lives.
    #[inline(always)]
    pub(crate) fn page(&self, index: usize) -> Option<NonNull<u8>> {
        self.pages.get(index).map(Block::as_ptr)
    }

    /// Copies `bytes` to `offset`, while the card does not use that part. Stops at the end.
    pub(crate) fn write(&self, mut offset: usize, mut bytes: &[u8]) {
        while let (Some(page), [_, ..]) = (self.pages.get(offset / PAGE_SIZE), bytes) {
            let room = PAGE_SIZE.wrapping_sub(offset % PAGE_SIZE);
            let (now, later) = bytes.split_at_checked(room).unwrap_or((bytes, &[]));
            // It fits in the page.
            let _ = page.write(offset % PAGE_SIZE, now);
            (offset, bytes) = (offset.wrapping_add(room), later);
        }
    }

    /// The ring's key; 0 where rings are not regions.
    pub(crate) fn key(&self) -> u32 {
        match &self.reach {
            Reach::Region(region) => region.key(),
            Reach::Translation(_) => 0,
        }
    }

    /// The ring's translation, where contexts point at that.
    pub(crate) fn translation(&self) -> Option<&Translation> {
        match &self.reach {
            Reach::Region(_) => None,
            Reach::Translation(translation) => Some(translation),
        }
    }
}
