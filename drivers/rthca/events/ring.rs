// SPDX-License-Identifier: GPL-2.0

//! The memory of an event queue.

use crate::{
    hw::common::Eqe,
    memory::Buffer,
    support::order::{read_barrier, Shared},
};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{page::PAGE_SIZE, prelude::*};

const ENTRIES_PER_PAGE: usize = PAGE_SIZE / Eqe::SIZE;

/// A ring of entries that the card writes, and how far its one interrupt handler has read.
///
/// # Invariants
///
/// `next` is the address of an aligned entry in `buffer`.
pub(super) struct Ring {
    next: Shared<NonNull<Eqe>>,
    /// The owner bit of that entry while it is not valid.
    pending: Shared<u8>,
    consumer_index: Shared<u32>,
    depth: u32,
    buffer: Buffer,
}

// SAFETY: The pointer leads only into the buffer, which belongs to no thread.
unsafe impl Send for Ring {}
// SAFETY: What changes is a `Shared` word or memory of the card's, and whichever store wins a race
// keeps the invariant.
unsafe impl Sync for Ring {}

/// An entry of a [`Ring`].
///
/// # Invariants
///
/// The pointer is that of an aligned entry in the buffer that is borrowed.
#[derive(Clone, Copy)]
pub(super) struct Place<'a>(NonNull<Eqe>, PhantomData<&'a Buffer>);

impl Ring {
    /// Takes a ring of `depth` entries, a power of two, and marks them all as not valid.
    pub(super) fn new(buffer: Buffer, depth: u32) -> Result<Self> {
        // On the first pass, a set bit means "empty" under either rule.
        for index in 0..depth {
            Place::of(&buffer, index).ok_or(EINVAL)?.hand_back();
        }
        Ok(Self {
            next: Shared::new(Place::of(&buffer, 0).ok_or(EINVAL)?.0),
            pending: Shared::new(Eqe::OWNER_BIT),
            consumer_index: Shared::new(0),
            depth,
            buffer,
        })
    }

    pub(super) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    #[inline(always)]
    pub(super) fn consumer_index(&self) -> u32 {
        self.consumer_index.get()
    }

    /// The next entry, if the card has written it.
    #[inline(always)]
    pub(super) fn peek(&self, owner_is_parity: bool) -> Option<Place<'_>> {
        let place = Place(self.next.get(), PhantomData);
        let pending = if owner_is_parity {
            self.pending.get()
        } else {
            Eqe::OWNER_BIT
        };
        // SAFETY: By the invariant.
        if (unsafe { place.owner_byte().read_volatile() } ^ pending) & Eqe::OWNER_BIT == 0 {
            return None;
        }
        read_barrier();
        Some(place)
    }

    /// Goes past the next entry.
    #[inline(always)]
    pub(super) fn consume(&self, owner_is_parity: bool) {
        let index = self.consumer_index.get().wrapping_add(1);
        self.consumer_index.set(index);
        let position = index & self.depth.wrapping_sub(1);
        if !owner_is_parity {
            Place(self.next.get(), PhantomData).hand_back();
        } else if position == 0 {
            self.pending.set(self.pending.get() ^ Eqe::OWNER_BIT);
        }
        if let Some(place) = Place::of(&self.buffer, position) {
            self.next.set(place.0);
        }
    }
}

impl<'a> Place<'a> {
    #[inline(always)]
    fn of(buffer: &'a Buffer, index: u32) -> Option<Self> {
        let page = buffer
            .page(index as usize / ENTRIES_PER_PAGE)?
            .cast::<Eqe>();
        // SAFETY: A page holds `ENTRIES_PER_PAGE` entries.
        let start = unsafe { page.add(index as usize % ENTRIES_PER_PAGE) };
        // INVARIANT: The page is aligned, and is the buffer's.
        Some(Self(start, PhantomData))
    }

    #[inline(always)]
    fn owner_byte(self) -> NonNull<u8> {
        // SAFETY: The byte lies in the entry.
        unsafe { self.0.cast::<u8>().add(Eqe::OWNER_BYTE) }
    }

    /// The contents. The compiler loads only the fields that the caller goes on to use.
    #[inline(always)]
    pub(super) fn read(self) -> Eqe {
        // SAFETY: By the invariant; the card is done with the entry, and any bytes are an `Eqe`.
        unsafe { self.0.read() }
    }

    /// Sets the owner bit.
    #[inline(always)]
    fn hand_back(self) {
        // SAFETY: By the invariant.
        unsafe { self.owner_byte().write_volatile(Eqe::OWNER_BIT) }
    }
}
