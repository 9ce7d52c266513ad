// SPDX-License-Identifier: GPL-2.0

//! Maps of parts of a BAR, and big-endian registers in them.
//!
//! The kernel crate maps only whole BARs. That costs page tables for on-card memory, and gives
//! pages that user space maps write-combining a conflicting uncached alias.

use super::pci::Function;
use crate::bindings;
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{prelude::*, sync::Arc};

/// An uncached map of part of a BAR.
///
/// # Invariants
///
/// `base` is the result of `ioremap` for `len` bytes, at a multiple of 8 bytes into a BAR of
/// `_function`.
pub(crate) struct Mapping {
    base: NonNull<u8>,
    len: usize,
    _function: Function,
}

// SAFETY: The map belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: Accesses to device memory from several threads are not data races.
unsafe impl Sync for Mapping {}

impl Function {
    /// Maps `len` bytes at `offset` in a BAR.
    pub(crate) fn map(&self, bar: u32, offset: u64, len: usize) -> Result<Arc<Mapping>> {
        let range = self.bar(bar).ok_or(ENODEV)?;
        let start = range.start.saturating_add(offset);
        let end = start.checked_add(len as u64);
        if offset % 8 != 0 || len == 0 || end.is_none_or(|end| end > range.end) {
            dev_err!(
                self.dev(),
                "BAR {bar} of {} bytes has no {len} bytes at {offset:#x}\n",
                self.bar_len(bar)
            );
            return Err(ENODEV);
        }
        // SAFETY: The range lies in a BAR that this driver has requested.
        let base = unsafe { bindings::ioremap(start, len) };
        // INVARIANT: Checked and mapped above.
        let mapping = Mapping {
            base: NonNull::new(base.cast()).ok_or(ENOMEM)?,
            len,
            _function: self.clone(),
        };
        Ok(Arc::new(mapping, GFP_KERNEL)?)
    }

    /// Maps the one register at `offset` in a BAR.
    pub(crate) fn register<T: Width>(&self, bar: u32, offset: u64) -> Result<Register<T>> {
        let lead = (offset % 8) as usize;
        self.map(bar, offset & !7, lead.saturating_add(size_of::<T>()))?
            .register(lead)
    }

    /// Maps `count` 32-bit registers from `offset` on.
    pub(crate) fn registers(
        &self,
        bar: u32,
        offset: u64,
        count: u8,
    ) -> Result<KVec<Register<u32>>> {
        let lead = (offset % 8) as usize;
        let end = usize::from(count)
            .saturating_mul(size_of::<u32>())
            .saturating_add(lead);
        let mapping = self.map(bar, offset & !7, end)?;
        let mut registers = KVec::new();
        for offset in (lead..end).step_by(size_of::<u32>()) {
            registers.push(mapping.register(offset)?, GFP_KERNEL)?;
        }
        Ok(registers)
    }
}

impl Mapping {
    /// The address of `count` values at `offset`, if they are aligned and lie in the map.
    fn span<T>(&self, offset: usize, count: usize) -> Result<NonNull<T>> {
        let len = count.checked_mul(size_of::<T>());
        let end = len.and_then(|len| len.checked_add(offset));
        if end.is_none_or(|end| end > self.len) || offset.checked_rem(size_of::<T>()) != Some(0) {
            return Err(ERANGE);
        }
        // SAFETY: `offset` lies in the map, or just past it.
        Ok(unsafe { self.base.add(offset) }.cast())
    }

    /// The register at `offset`, which must be aligned and inside the map.
    pub(crate) fn register<T: Width>(self: &Arc<Self>, offset: usize) -> Result<Register<T>> {
        // INVARIANT: `span` checks the alignment and the bounds.
        Ok(Register {
            address: self.span::<T>(offset, 1)?.cast(),
            _mapping: self.clone(),
            _width: PhantomData,
        })
    }

    /// Stores `values` from `offset` on, and returns how many there were.
    #[inline]
    pub(crate) fn write_all<T: Width>(
        &self,
        offset: usize,
        count: usize,
        values: impl Iterator<Item = T>,
    ) -> Result<usize> {
        let first = self.span::<T>(offset, count)?;
        let mut written = 0;
        for (index, value) in (0..count).zip(values) {
            // SAFETY: `index` is below `count`, so the address is aligned and inside the map.
            unsafe { value.to_big_endian().store(first.add(index).cast()) };
            written = index.wrapping_add(1);
        }
        Ok(written)
    }

    /// Copies `bytes` to the device's memory.
    pub(crate) fn write_bytes(&self, offset: usize, bytes: &[u8]) -> Result {
        let target = self.span::<u8>(offset, bytes.len())?.as_ptr();
        // SAFETY: Both ranges are valid for `bytes.len()` bytes.
        unsafe { bindings::memcpy_toio(target.cast(), bytes.as_ptr().cast(), bytes.len()) };
        Ok(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: By the invariant, `base` came from `ioremap`.
        unsafe { bindings::iounmap(self.base.as_ptr().cast()) }
    }
}

/// The width of a register: `u32` or `u64`.
pub(crate) trait Width: Copy {
    fn to_big_endian(self) -> Self;

    /// Stores the value in one access, after all earlier stores to coherent memory.
    ///
    /// # Safety
    ///
    /// `address` is mapped device memory, aligned for `Self`.
    unsafe fn store(self, address: NonNull<u8>);
}

macro_rules! width {
    ($type:ty, $write:ident) => {
        impl Width for $type {
            #[inline(always)]
            fn to_big_endian(self) -> Self {
                self.to_be()
            }

            #[inline(always)]
            unsafe fn store(self, address: NonNull<u8>) {
                if cfg!(CONFIG_X86) {
                    // All that the C function does here, without the call to it.
                    core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
                    // SAFETY: By this function's contract.
                    unsafe { address.cast::<Self>().write_volatile(self) };
                } else {
                    // SAFETY: By this function's contract.
                    unsafe { bindings::$write(Self::from_le(self), address.as_ptr().cast()) };
                }
            }
        }
    };
}

width!(u32, writel);
width!(u64, writeq);

/// A big-endian register. It keeps its map alive.
///
/// # Invariants
///
/// `address` is aligned for `T`, and a `T` there lies in `_mapping`.
#[derive(Clone)]
pub(crate) struct Register<T> {
    address: NonNull<u8>,
    _mapping: Arc<Mapping>,
    _width: PhantomData<T>,
}

// SAFETY: As for `Mapping`.
unsafe impl<T> Send for Register<T> {}
// SAFETY: As for `Mapping`.
unsafe impl<T> Sync for Register<T> {}

impl<T: Width> Register<T> {
    /// Stores `value`, after all earlier stores to coherent memory.
    #[inline(always)]
    pub(crate) fn write(&self, value: T) {
        self.write_raw(value.to_big_endian());
    }

    /// Like [`Self::write`], for a value that is big-endian already.
    #[inline(always)]
    pub(crate) fn write_raw(&self, value: T) {
        // SAFETY: By the invariant.
        unsafe { value.store(self.address) }
    }
}

impl Register<u32> {
    /// Loads the value, before all later loads from coherent memory.
    #[inline]
    pub(crate) fn read(&self) -> u32 {
        // SAFETY: By the invariant.
        let little_endian = unsafe { bindings::readl(self.address.as_ptr().cast()) };
        little_endian.swap_bytes()
    }
}
