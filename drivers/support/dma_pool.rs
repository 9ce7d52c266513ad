// SPDX-License-Identifier: GPL-2.0

//! Small pieces of coherent memory that can be had and given back without sleeping.

use super::pci::Function;
use crate::bindings;
use core::ptr::NonNull;
use kernel::{alloc::Flags, prelude::*, sync::Arc};

/// A supply of pieces of `SIZE` bytes, aligned to that size, which is a power of two.
///
/// # Invariants
///
/// `raw` is a pool of such pieces that we own, of the device that `_function` keeps bound.
pub(crate) struct DmaPool<const SIZE: usize> {
    raw: NonNull<bindings::dma_pool>,
    _function: Function,
}

// SAFETY: A pool has its own lock, and belongs to no thread.
unsafe impl<const SIZE: usize> Send for DmaPool<SIZE> {}
// SAFETY: As above.
unsafe impl<const SIZE: usize> Sync for DmaPool<SIZE> {}

impl<const SIZE: usize> DmaPool<SIZE> {
    /// Creates an empty pool. Its last reference must be dropped where sleeping is allowed.
    pub(crate) fn new(function: &Function, name: &CStr) -> Result<Arc<Self>> {
        let (name, device) = (name.as_char_ptr(), function.raw_device());
        // SAFETY: The device is bound, and the name is copied.
        let raw = unsafe {
            bindings::dma_pool_create_node(name, device, SIZE, SIZE, 0, bindings::NUMA_NO_NODE)
        };
        // INVARIANT: Created above.
        let pool = Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            _function: function.clone(),
        };
        Ok(Arc::new(pool, GFP_KERNEL)?)
    }

    /// Allocates a piece that holds `bytes`. It sleeps only if `flags` are `GFP_KERNEL`.
    pub(crate) fn store(self: &Arc<Self>, bytes: &[u8; SIZE], flags: Flags) -> Result<Piece<SIZE>> {
        let flags = match flags == GFP_KERNEL {
            true => bindings::GFP_KERNEL,
            false => bindings::GFP_ATOMIC,
        };
        let mut address = 0;
        // SAFETY: The pool is valid.
        let memory = unsafe { bindings::dma_pool_alloc(self.raw.as_ptr(), flags, &mut address) };
        let memory = NonNull::new(memory).ok_or(ENOMEM)?;
        // SAFETY: The piece has `SIZE` bytes, and the device has not been told of it.
        unsafe { memory.cast::<[u8; SIZE]>().write(*bytes) };
        // INVARIANT: Allocated above.
        Ok(Piece {
            memory,
            address,
            pool: self.clone(),
        })
    }
}

impl<const SIZE: usize> Drop for DmaPool<SIZE> {
    fn drop(&mut self) {
        // SAFETY: We own the pool, and no piece is left, as each holds a reference.
        unsafe { bindings::dma_pool_destroy(self.raw.as_ptr()) };
    }
}

/// Bytes that the device can read.
///
/// # Invariants
///
/// `memory` and `address` are one live allocation from `pool`.
pub(crate) struct Piece<const SIZE: usize> {
    memory: NonNull<c_void>,
    address: u64,
    pool: Arc<DmaPool<SIZE>>,
}

// SAFETY: Any thread may free a piece.
unsafe impl<const SIZE: usize> Send for Piece<SIZE> {}
// SAFETY: A shared piece gives out only its address.
unsafe impl<const SIZE: usize> Sync for Piece<SIZE> {}

impl<const SIZE: usize> Piece<SIZE> {
    /// The address that the device uses.
    pub(crate) fn address(&self) -> u64 {
        self.address
    }
}

impl<const SIZE: usize> Drop for Piece<SIZE> {
    fn drop(&mut self) {
        // SAFETY: By the invariant, the piece is from this pool.
        unsafe {
            bindings::dma_pool_free(self.pool.raw.as_ptr(), self.memory.as_ptr(), self.address)
        };
    }
}
