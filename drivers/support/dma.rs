// SPDX-License-Identifier: GPL-2.0

//! Memory that a PCI function reaches by DMA.

use super::pci::Function;
use crate::bindings;
use core::ptr::{self, NonNull};
use kernel::{page::PAGE_SIZE, prelude::*, sync::atomic::Relaxed};

/// Zeroed coherent memory, contiguous, whose bus address is aligned to its size.
///
/// Unlike the kernel crate's, it counts towards [`Function::dma_bytes`], keeps the device bound,
/// and can be allocated without retries.
///
/// # Invariants
///
/// `memory` and `address` are one live coherent allocation of `function`, of `len` bytes. The CPU
/// reaches it by volatile or raw accesses only.
pub(crate) struct Block {
    memory: NonNull<u8>,
    address: u64,
    len: usize,
    function: Function,
}

// SAFETY: The allocation belongs to no thread.
unsafe impl Send for Block {}
// SAFETY: The memory is shared with a device anyway, and no reference into it is ever made.
unsafe impl Sync for Block {}

impl Block {
    /// Allocates one page.
    pub(crate) fn page(function: &Function) -> Result<Self> {
        Self::allocate(function, PAGE_SIZE, bindings::GFP_KERNEL)
    }

    /// Allocates `len` bytes, a power of two of pages, only if they are at hand.
    fn try_large(function: &Function, len: usize) -> Result<Self> {
        Self::allocate(function, len, bindings::GFP_OPPORTUNISTIC)
    }

    fn allocate(function: &Function, len: usize, flags: bindings::gfp_t) -> Result<Self> {
        let mut address = 0;
        // SAFETY: The device is bound while `function` lives.
        let memory = unsafe {
            bindings::dma_alloc_attrs(function.raw_device(), len, &mut address, flags, 0)
        };
        let memory = NonNull::new(memory.cast()).ok_or(ENOMEM)?;
        function.dma_counter().add(len as isize, Relaxed);
        // INVARIANT: Allocated above.
        Ok(Self {
            memory,
            address,
            len,
            function: function.clone(),
        })
    }

    /// Allocates at least `bytes` in blocks of at most `largest` bytes, the largest first.
    ///
    /// It needs no more than single pages to be free.
    pub(crate) fn gather(function: &Function, bytes: usize, largest: usize) -> Result<KVVec<Self>> {
        let mut missing = bytes.checked_next_multiple_of(PAGE_SIZE).ok_or(ENOMEM)?;
        let mut limit = largest.max(PAGE_SIZE);
        let mut blocks = KVVec::with_capacity(missing.div_ceil(limit), GFP_KERNEL)?;
        while missing > 0 {
            let len = 1 << missing.min(limit).ilog2();
            let block = match len {
                PAGE_SIZE => Self::page(function)?,
                _ => match Self::try_large(function, len) {
                    Ok(block) => block,
                    Err(_) => {
                        limit = len / 2;
                        continue;
                    }
                },
            };
            blocks.push(block, GFP_KERNEL)?;
            missing = missing.saturating_sub(len);
        }
        Ok(blocks)
    }

    /// The start of the memory, valid while `self` lives.
    #[inline(always)]
    pub(crate) fn as_ptr(&self) -> NonNull<u8> {
        self.memory
    }

    /// The address that the device uses.
    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The address of `len` bytes at `offset`, if they lie in the block.
    #[inline(always)]
    pub(crate) fn span(&self, offset: usize, len: usize) -> Result<NonNull<u8>> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(ERANGE);
        }
        // SAFETY: `offset` lies in the allocation, or just past it.
        Ok(unsafe { self.memory.add(offset) })
    }

    /// Copies `bytes` into the block, while the device does not use that part.
    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) -> Result {
        let target = self.span(offset, bytes.len())?;
        // SAFETY: Both ranges are valid, and distinct because nothing refers into the block.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), target.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// Copies from the block, while the device does not use that part.
    pub(crate) fn read(&self, offset: usize, bytes: &mut [u8]) -> Result {
        let source = self.span(offset, bytes.len())?;
        // SAFETY: Both ranges are valid, and distinct because nothing refers into the block.
        unsafe { ptr::copy_nonoverlapping(source.as_ptr(), bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    /// Zeroes part of the block, while the device does not use that part.
    #[inline]
    pub(crate) fn clear(&self, offset: usize, len: usize) -> Result {
        if len != 0 {
            let target = self.span(offset, len)?;
            // SAFETY: The range is valid.
            unsafe { target.write_bytes(0, len) };
        }
        Ok(())
    }

    /// Stores up to `count` big-endian words from word `first` on, and returns how many.
    #[inline]
    pub(crate) fn write_words(
        &self,
        first: usize,
        count: usize,
        words: impl Iterator<Item = u64>,
    ) -> Result<usize> {
        let bytes = |words: usize| words.checked_mul(size_of::<u64>()).ok_or(ERANGE);
        let start = self.span(bytes(first)?, bytes(count)?)?.cast::<u64>();
        let mut written = 0;
        for (index, word) in (0..count).zip(words) {
            // SAFETY: `index` is below `count`, so the word is inside the page-aligned block.
            unsafe { start.add(index).write_volatile(word.to_be()) };
            written = index.wrapping_add(1);
        }
        Ok(written)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: By the invariant; the device is bound while `function` lives.
        unsafe {
            bindings::dma_free_attrs(
                self.function.raw_device(),
                self.len,
                self.memory.as_ptr().cast(),
                self.address,
                0,
            );
        }
        self.function
            .dma_counter()
            .fetch_sub(self.len as isize, Relaxed);
    }
}

/// A page of the calling process, pinned for the device to read.
///
/// # Invariants
///
/// `page` is pinned, and mapped for `function` at `address`.
pub(crate) struct UserPage {
    page: NonNull<bindings::page>,
    address: u64,
    function: Function,
}

// SAFETY: Any thread may unpin the page.
unsafe impl Send for UserPage {}

impl UserPage {
    const DIRECTION: bindings::dma_data_direction = bindings::dma_data_direction::DMA_TO_DEVICE;

    /// Pins the page that holds `user_address`.
    pub(crate) fn pin(function: &Function, user_address: u64) -> Result<Self> {
        let start = usize::try_from(user_address).map_err(|_| EFAULT)? & !(PAGE_SIZE - 1);
        // The process goes on writing the page, so a shared copy must be broken now.
        let flags = bindings::FOLL_WRITE | bindings::FOLL_LONGTERM;
        let mut page = ptr::null_mut();
        // SAFETY: `page` has room for one pointer, and the function checks the address.
        let pinned = unsafe { bindings::pin_user_pages_fast(start, 1, flags, &mut page) };
        kernel::error::to_result(pinned)?;
        let page = NonNull::new(page).ok_or(EFAULT)?;

        let device = function.raw_device();
        // SAFETY: The page is pinned, and the device is bound while `function` lives.
        let address = unsafe {
            bindings::dma_map_page_attrs(device, page.as_ptr(), 0, PAGE_SIZE, Self::DIRECTION, 0)
        };
        // SAFETY: The device is bound.
        if unsafe { bindings::dma_mapping_error(device, address) } != 0 {
            // SAFETY: The page was pinned above.
            unsafe { bindings::unpin_user_page(page.as_ptr()) };
            return Err(ENOMEM);
        }
        // INVARIANT: Pinned and mapped above.
        Ok(Self {
            page,
            address,
            function: function.clone(),
        })
    }

    /// The address that the device uses.
    pub(crate) fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for UserPage {
    fn drop(&mut self) {
        let device = self.function.raw_device();
        // SAFETY: By the invariant, the page is mapped and pinned.
        unsafe {
            bindings::dma_unmap_page_attrs(device, self.address, PAGE_SIZE, Self::DIRECTION, 0);
            bindings::unpin_user_page(self.page.as_ptr());
        }
    }
}
