// SPDX-License-Identifier: GPL-2.0

//! The memory of an event queue.

use crate::{hw::common::Eqe, memory::Buffer};
use core::ptr::NonNull;
use kernel::{
    page::PAGE_SIZE,
    sync::barrier::{dma_mb, Read},
};

const ENTRIES_PER_PAGE: usize = PAGE_SIZE / Eqe::SIZE;

/// A ring of entries that the card writes.
pub(super) struct Ring(pub(super) Buffer);

/// An entry of a [`Ring`].
///
/// # Invariants
///
/// `start` is the address of an aligned entry in the ring that is borrowed.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    start: NonNull<Eqe>,
    _ring: core::marker::PhantomData<&'a Ring>,
}

impl Ring {
    #[inline(always)]
    pub(super) fn place(&self, index: u32) -> Option<Place<'_>> {
        let page = self.0.page(index as usize / ENTRIES_PER_PAGE)?;
        // INVARIANT: The page is aligned, and is the ring's.
        Some(Place {
            // SAFETY: A page holds `ENTRIES_PER_PAGE` entries.
            start: unsafe { page.cast::<Eqe>().add(index as usize % ENTRIES_PER_PAGE) },
            _ring: core::marker::PhantomData,
        })
    }
}

impl Place<'_> {
    #[inline(always)]
    fn owner_byte(self) -> NonNull<u8> {
        // SAFETY: The byte lies in the entry.
        unsafe { self.start.cast::<u8>().add(Eqe::OWNER_BYTE) }
    }

    /// The entry, if its owner bit is `ours`.
    #[inline(always)]
    pub(super) fn read_if(self, ours: bool) -> Option<Eqe> {
        // SAFETY: By the invariant.
        let owner = unsafe { self.owner_byte().read_volatile() };
        if (owner & Eqe::OWNER_BIT != 0) != ours {
            return None;
        }
        dma_mb(Read);
        // SAFETY: By the invariant; the card is done with the entry, and any bytes are an `Eqe`.
        Some(unsafe { self.start.read() })
    }

    /// Sets the owner bit.
    #[inline(always)]
    pub(super) fn hand_back(self) {
        // SAFETY: By the invariant.
        unsafe { self.owner_byte().write_volatile(Eqe::OWNER_BIT) }
    }
}
