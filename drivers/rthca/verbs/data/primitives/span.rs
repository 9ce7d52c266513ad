// SPDX-License-Identifier: GPL-2.0

//! Pieces of memory that the card shares.

use super::super::RingMemory;
use crate::{
    card::Card,
    hw::common::wqe::LINE,
    support::{mmio::Register, opaque, order::Shared},
};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};

/// Part of a ring, or a doorbell record.
///
/// Every access is checked, and one that is out of bounds or misaligned does nothing. On the hot
/// paths both the length and the offsets are constants, so the checks vanish.
///
/// # Invariants
///
/// `start` is aligned to 8 bytes, and the `len` bytes there are valid during `'a`. No Rust
/// reference points into them.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    start: NonNull<u8>,
    len: usize,
    lifetime: PhantomData<&'a ()>,
}

impl<'a> Span<'a> {
    /// # Safety
    ///
    /// The arguments must meet the type's invariants.
    #[inline(always)]
    pub(super) unsafe fn new(start: NonNull<u8>, len: usize) -> Self {
        Self {
            start,
            len,
            lifetime: PhantomData,
        }
    }

    /// The `len` bytes at `offset` in a buffer, if they are aligned and lie in one page.
    pub(super) fn of(memory: &'a RingMemory, offset: usize, len: usize) -> Option<Self> {
        let page = memory.buffer.page(offset / PAGE_SIZE)?;
        // SAFETY: The buffer keeps its whole pages while it lives, and never lends them out.
        let page = unsafe { Self::new(page, PAGE_SIZE) };
        let start = page.locate(offset % PAGE_SIZE, len, size_of::<u64>())?;
        // SAFETY: This is an aligned part of the page.
        Some(unsafe { Self::new(start, len) })
    }

    #[inline(always)]
    pub(super) fn start(self) -> NonNull<u8> {
        self.start
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    fn locate(self, offset: usize, len: usize, alignment: usize) -> Option<NonNull<u8>> {
        let fits = offset <= self.len.checked_sub(len)? && offset.checked_rem(alignment) == Some(0);
        // SAFETY: `offset` lies in the span, or just past it.
        fits.then(|| unsafe { self.start.add(offset) })
    }

    /// Loads a word as it lies in memory.
    #[inline(always)]
    pub(crate) fn word(self, offset: usize) -> u32 {
        // SAFETY: `locate` gives only valid and aligned addresses.
        (self.locate(offset, 4, 4)).map_or(0, |at| unsafe { at.cast::<u32>().read_volatile() })
    }

    /// Stores a word that is in the card's byte order already.
    #[inline(always)]
    pub(crate) fn put_word(self, offset: usize, raw: u32) {
        if let Some(at) = self.locate(offset, 4, 4) {
            // SAFETY: `locate` gives only valid and aligned addresses.
            unsafe { at.cast::<u32>().write_volatile(raw) };
        }
    }

    /// Stores half of such a word.
    #[inline(always)]
    pub(crate) fn put_half(self, offset: usize, raw: u16) {
        if let Some(at) = self.locate(offset, 2, 2) {
            // SAFETY: `locate` gives only valid and aligned addresses.
            unsafe { at.cast::<u16>().write_volatile(raw) };
        }
    }

    /// Stores two words in one access, so that the card sees both or neither.
    #[inline(always)]
    pub(crate) fn put_pair(self, offset: usize, raw: [u32; 2]) {
        self.put_double(offset, join(raw));
    }

    /// Likewise, for the two as one number.
    #[inline(always)]
    pub(crate) fn put_double(self, offset: usize, raw: u64) {
        if let Some(at) = self.locate(offset, 8, 8) {
            // SAFETY: `locate` gives only valid and aligned addresses.
            unsafe { at.cast::<u64>().write_volatile(raw) };
        }
    }

    /// Stores a structure of the hardware's, in any order.
    #[inline(always)]
    pub(crate) fn put<const WORDS: usize>(self, offset: usize, raw: [u32; WORDS]) {
        if let Some(at) = self.locate(offset, size_of_val(&raw), 4) {
            // SAFETY: `locate` gives only valid and aligned addresses.
            unsafe { at.cast().write(raw) };
        }
    }

    /// Stores bytes, in any order.
    #[inline(always)]
    pub(crate) fn put_bytes(self, offset: usize, bytes: &[u8]) {
        if let Some(at) = self.locate(offset, bytes.len(), 1) {
            // SAFETY: Both ranges are valid, and distinct because nothing refers into a span.
            unsafe { (at.as_ptr()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
    }

    /// Stores the `len` bytes that are at `start` in another span, in any order.
    pub(crate) fn copy_from(self, offset: usize, other: Span<'_>, start: usize, len: usize) {
        if let (Some(to), Some(from)) = (self.locate(offset, len, 1), other.locate(start, len, 1)) {
            // SAFETY: `locate` gives only valid addresses, and this copy allows them to overlap.
            unsafe { to.copy_from(from, len) };
        }
    }

    /// Stores a word at `offset` in each whole piece of `STEP` bytes, in any order.
    #[inline(always)]
    pub(crate) fn put_every<const STEP: usize>(self, offset: usize, raw: u32) {
        for index in 0..self.len.checked_div(STEP).unwrap_or(0) {
            // SAFETY: The piece lies in the span, and is aligned if its size is.
            let piece = unsafe { Self::new(self.start.add(index.wrapping_mul(STEP)), STEP) };
            const { assert!(STEP % 8 == 0) };
            piece.put(offset, [raw]);
        }
    }

    /// Stores a word at the start of each line, from line `first` up to the offset `end`.
    #[inline(always)]
    pub(crate) fn stamp_lines(self, first: u32, end: usize, raw: u32) {
        let mut offset = first.saturating_mul(LINE as u32);
        let end = end.min(self.len & !3) as u32;
        while offset < end {
            // SAFETY: `offset` is aligned and is below the end of the span's last whole word.
            unsafe {
                self.start
                    .add(offset as usize)
                    .cast::<u32>()
                    .write_volatile(raw)
            };
            offset = opaque::number(offset.wrapping_add(LINE as u32));
        }
    }
}

/// Two raw words as the one number that [`Span::put_double`] stores.
#[inline(always)]
pub(crate) const fn join(words: [u32; 2]) -> u64 {
    zerocopy::transmute!(words)
}

/// A doorbell of two words, in the kernel's UAR.
pub(crate) struct Doorbell(Register<u64>);

impl Doorbell {
    pub(crate) fn new(card: &Card, offset: usize) -> Result<Self> {
        card.memory.doorbells.register(offset).map(Self)
    }

    /// Stores two joined words in one access, after all earlier stores to rings and records.
    #[inline(always)]
    pub(crate) fn ring(&self, raw: u64) {
        self.0.write_raw(raw);
    }
}

/// A doorbell record.
///
/// # Invariants
///
/// `start` is the address of a record that `_memory` owns, or of a static word in a cell.
pub(crate) struct Record {
    start: NonNull<u64>,
    _memory: Arc<RingMemory>,
}

// SAFETY: The record belongs to no thread, and its owner is `Send` and `Sync`.
unsafe impl Send for Record {}
// SAFETY: The memory is shared with a device anyway, and is reached only through a `Span`.
unsafe impl Sync for Record {}

impl Record {
    /// One of the records of a queue, or a word that no card reads if the queue lacks it.
    pub(crate) fn new(memory: &Arc<RingMemory>, which: usize) -> Self {
        static UNREAD: Shared<u64> = Shared::new(0);

        let record = memory.records.get(which).and_then(Option::as_ref);
        Self {
            start: record.map_or(NonNull::from(&UNREAD).cast(), |record| record.as_ptr()),
            _memory: memory.clone(),
        }
    }

    #[inline(always)]
    pub(crate) fn span(&self) -> Span<'_> {
        // SAFETY: By the invariant the 8 bytes are valid while `self` lives.
        unsafe { Span::new(self.start.cast(), size_of::<u64>()) }
    }
}
