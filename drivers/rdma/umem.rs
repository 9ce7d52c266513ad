// SPDX-License-Identifier: GPL-2.0

//! A process's memory, pinned and mapped for DMA.

use super::{
    device::{Device, Driver},
    mr::Access,
    object::{Child, Handle},
    udata::User,
};
use crate::bindings;
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    error::from_err_ptr,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
};

const PAGE: u64 = PAGE_SIZE as u64;

/// Pinned memory, charged to its process. Drop it only when the device has stopped using it.
///
/// # Invariants
///
/// `raw` is an ordinary umem that we own, of the device that `_device` keeps alive and bound.
pub(crate) struct Umem {
    raw: NonNull<bindings::ib_umem>,
    _device: Handle<bindings::ib_device>,
}

// SAFETY: A umem holds its own reference to the address space, so any thread may release it.
unsafe impl Send for Umem {}
// SAFETY: Shared references only read fields that never change.
unsafe impl Sync for Umem {}

impl<D: Driver> User<'_, D> {
    /// Pins `length` bytes of the calling process. The device may write them only if `access`
    /// lets anyone write.
    pub(crate) fn pin(&self, address: u64, length: u64, access: Access) -> Result<Umem> {
        let (address, length) = (address.try_into()?, length.try_into()?);
        // SAFETY: The context is live, and so is its device.
        let device = unsafe { Child::device(self.context.as_raw()) };
        // SAFETY: A `User` exists only in the system call of its process. The core checks the range.
        let raw = from_err_ptr(unsafe {
            bindings::ib_umem_get_va(device, address, length, access.bits() as c_int)
        })?;
        // INVARIANT: Pinned above. A registration waits for handles before it ends.
        Ok(Umem {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            // SAFETY: The device is a `Device<D>`, which is destroyed before it is freed.
            _device: unsafe { Device::<D>::handle(device) },
        })
    }
}

impl Umem {
    /// How many bytes were asked for.
    pub(crate) fn length(&self) -> u64 {
        // SAFETY: The umem is valid, and the field never changes.
        unsafe { (*self.raw.as_ptr()).length as u64 }
    }

    /// Where they start in their first page.
    pub(crate) fn page_offset(&self) -> u64 {
        // SAFETY: The umem is valid, and the field never changes.
        unsafe { (*self.raw.as_ptr()).address as u64 % PAGE }
    }

    /// Whether the pages were pinned for writing.
    pub(crate) fn is_writable(&self) -> bool {
        // SAFETY: The umem is valid. Only `blocks`, which borrows it mutably, changes it.
        unsafe { self.raw.as_ref() }.writable() != 0
    }

    /// The DMA address of each page of `PAGE_SIZE` bytes.
    pub(crate) fn pages(&self) -> Blocks<'_> {
        self.cut(PAGE_SHIFT as u32, self.page_offset())
    }

    /// The DMA addresses of the largest blocks that can describe the memory when its first byte has
    /// address `iova`. Each bit set in `sizes` is a size that the device has.
    pub(crate) fn blocks(&mut self, sizes: u64, iova: u64) -> Result<Blocks<'_>> {
        if sizes & PAGE != 0 && iova % PAGE == self.page_offset() && self.is_scattered(iova) {
            return Ok(self.pages());
        }
        // SAFETY: The umem is valid, and we have it to ourselves.
        let size =
            unsafe { bindings::ib_umem_find_best_pgsz(self.raw.as_ptr(), sizes as usize, iova) };
        Ok(self.cut(size.checked_ilog2().ok_or(EINVAL)?, iova))
    }

    /// Whether the first few segments already rule out anything larger than a page. That is usual,
    /// and saves a pass over all of them.
    fn is_scattered(&self, iova: u64) -> bool {
        let mut virtual_address = iova & !(PAGE - 1);
        let mut previous_end = None;
        self.segments().take(16).any(|(address, length)| {
            let gap = previous_end.is_some_and(|end| end != address);
            let odd = (address ^ virtual_address) & PAGE != 0 || gap && address & PAGE != 0;
            virtual_address = virtual_address.wrapping_add(length);
            previous_end = Some(address.wrapping_add(length));
            odd
        })
    }

    fn cut(&self, shift: u32, iova: u64) -> Blocks<'_> {
        let size = 1u64.wrapping_shl(shift);
        let offset = iova & size.wrapping_sub(1);
        let mut segments = self.segments();
        let (address, length) = segments.next().unwrap_or_default();
        Blocks {
            segments,
            next: address & size.wrapping_neg(),
            end: address.wrapping_add(length),
            size,
            left: offset.saturating_add(self.length()).div_ceil(size) as usize,
        }
    }

    fn segments(&self) -> Segments<'_> {
        // SAFETY: The umem is valid, and its table never changes.
        let table = unsafe { &(*self.raw.as_ptr()).sgt_append.sgt };
        // INVARIANT: `nents` entries of the table are mapped.
        Segments {
            entry: table.sgl,
            left: table.nents,
            umem: PhantomData,
        }
    }
}

impl Drop for Umem {
    fn drop(&mut self) {
        // SAFETY: We own the umem, and its device is alive.
        unsafe { bindings::ib_umem_release(self.raw.as_ptr()) };
    }
}

/// The DMA address and length of each entry of a umem's scatterlist.
///
/// # Invariants
///
/// `left` mapped entries start at `entry`, which may be a link to the next part of the list.
struct Segments<'a> {
    entry: *const bindings::scatterlist,
    left: u32,
    umem: PhantomData<&'a Umem>,
}

impl Iterator for Segments<'_> {
    type Item = (u64, u64);

    // The C accessors would be three calls for each page of a registration.
    #[inline(always)]
    fn next(&mut self) -> Option<(u64, u64)> {
        self.left = self.left.checked_sub(1)?;
        // SAFETY: An entry was left, and is either here or where this link points.
        let entry = unsafe {
            let link = (*self.entry).page_link;
            if link & bindings::SG_CHAIN as usize != 0 {
                self.entry = (link & !(bindings::SG_PAGE_LINK_MASK as usize)) as *const _;
            }
            &*self.entry
        };
        self.entry = self.entry.wrapping_add(1);
        #[cfg(CONFIG_NEED_SG_DMA_LENGTH)]
        let length = entry.dma_length;
        #[cfg(not(CONFIG_NEED_SG_DMA_LENGTH))]
        let length = entry.length;
        Some((entry.dma_address, length.into()))
    }
}

/// The DMA addresses of equal, aligned blocks that cover a [`Umem`].
pub(crate) struct Blocks<'a> {
    segments: Segments<'a>,
    next: u64,
    /// Where the current segment ends.
    end: u64,
    size: u64,
    left: usize,
}

impl Blocks<'_> {
    /// The base-2 logarithm of the size of a block.
    pub(crate) fn shift(&self) -> u32 {
        self.size.trailing_zeros()
    }
}

impl Iterator for Blocks<'_> {
    type Item = u64;

    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        self.left = self.left.checked_sub(1)?;
        while self.next >= self.end {
            let (address, length) = self.segments.next()?;
            // A block may span segments that touch. One that follows a gap starts a block.
            if address != self.end {
                self.next = address;
            }
            self.end = address.wrapping_add(length);
        }
        let block = self.next;
        self.next = block.wrapping_add(self.size);
        Some(block)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Blocks<'_> {}
