// SPDX-License-Identifier: GPL-2.0

//! Barriers, and words that CPUs share without a lock.
//!
//! The kernel crate's barriers and atomics are each a call to a C helper. On x86 the ones needed
//! here only restrain the compiler, so they are inlined there. Other CPUs get the real thing.

use core::{
    cell::UnsafeCell,
    marker::PhantomData,
    sync::atomic::{compiler_fence, Ordering},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, AtomicType, Full, Release},
        barrier::{dma_mb, Read, Write},
    },
};

/// x86 keeps loads in order, stores in order, and stores after loads.
const KEEPS_ORDER: bool = cfg!(CONFIG_X86);

#[inline(always)]
fn barrier(weakly_ordered: impl FnOnce()) {
    if KEEPS_ORDER {
        compiler_fence(Ordering::SeqCst);
    } else {
        weakly_ordered();
    }
}

/// The card and other CPUs see earlier stores before later ones.
#[inline(always)]
pub(crate) fn write_barrier() {
    barrier(|| dma_mb(Write));
}

/// Later loads see whatever was stored before the values that earlier loads found.
#[inline(always)]
pub(crate) fn read_barrier() {
    barrier(|| dma_mb(Read));
}

/// Earlier loads and stores are done before later stores.
#[inline(always)]
pub(crate) fn release_barrier() {
    barrier(|| dma_mb(Full));
}

/// A type that every supported CPU loads and stores in one access.
pub(crate) trait Word: Copy {}

impl Word for bool {}
impl Word for u8 {}
impl Word for u32 {}
impl Word for u64 {}
impl<T> Word for core::ptr::NonNull<T> {}

/// A word reached only as by `READ_ONCE()` and `WRITE_ONCE()`, with no ordering of its own.
#[repr(transparent)]
pub(crate) struct Shared<T>(UnsafeCell<T>);

// SAFETY: Every access is one volatile load or store of a whole word, and in the kernel's memory
// model those may race.
unsafe impl<T: Word + Send> Sync for Shared<T> {}

impl<T: Word> Shared<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> T {
        // SAFETY: The cell is valid and aligned, and no reference to its contents exists.
        unsafe { self.0.get().read_volatile() }
    }

    /// Loads the word in a way that the compiler may move or leave out.
    ///
    /// # Safety
    ///
    /// Nothing may store to the word any more.
    #[inline(always)]
    pub(crate) unsafe fn get_constant(&self) -> T {
        // SAFETY: As in `get`, and there is no store to race with.
        unsafe { self.0.get().read() }
    }

    #[inline(always)]
    pub(crate) fn set(&self, value: T) {
        // SAFETY: As in `get`.
        unsafe { self.0.get().write_volatile(value) }
    }
}

/// A word that one side publishes to another, with all that it stored before.
pub(crate) struct Published<T: AtomicType>(Atomic<T>);

macro_rules! published {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> Published<$type> {
            pub(crate) const fn new(value: $type) -> Self {
                Self(Atomic::new(value))
            }

            /// Loads the word, with acquire ordering.
            #[inline(always)]
            pub(crate) fn get(&self) -> $type {
                if !KEEPS_ORDER {
                    return self.0.load(Acquire);
                }
                // SAFETY: The pointer is valid, and a volatile load of an aligned word is atomic.
                let value = unsafe { self.0.as_ptr().read_volatile() };
                compiler_fence(Ordering::SeqCst);
                value
            }

            /// Stores the word, with release ordering.
            #[inline(always)]
            pub(crate) fn set(&self, value: $type) {
                if !KEEPS_ORDER {
                    return self.0.store(value, Release);
                }
                compiler_fence(Ordering::SeqCst);
                // SAFETY: The pointer is valid, and a volatile store of an aligned word is atomic.
                unsafe { self.0.as_ptr().write_volatile(value) };
            }
        }
    };
}

published!([] u32);
published!([] u64);
published!([T] *mut T);

/// A value that is set once and read without a lock, like the kernel crate's `SetOnce`.
///
/// # Invariants
///
/// The pointer is null, or owns a box. It changes only from null.
pub(crate) struct OnceBox<T>(Published<*mut T>, PhantomData<KBox<T>>);

// SAFETY: It owns a `T`, like a box.
unsafe impl<T: Send> Send for OnceBox<T> {}
// SAFETY: Any thread may move the value in, and any may then borrow it.
unsafe impl<T: Send + Sync> Sync for OnceBox<T> {}

impl<T> OnceBox<T> {
    pub(crate) const fn new() -> Self {
        Self(Published::<*mut T>::new(core::ptr::null_mut()), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&T> {
        // SAFETY: By the invariant the box lives as long as `self`, and it was published whole.
        unsafe { self.0.get().as_ref() }
    }

    /// Sets the value, unless there is one.
    pub(crate) fn populate(&self, value: KBox<T>) {
        let (Published(word), value) = (&self.0, KBox::into_raw(value));
        if word.cmpxchg(core::ptr::null_mut(), value, Full).is_err() {
            // SAFETY: The pointer came from a box above, and is still ours alone.
            drop(unsafe { KBox::from_raw(value) });
        }
    }
}

impl<T> Drop for OnceBox<T> {
    fn drop(&mut self) {
        if let Some(value) = core::ptr::NonNull::new(self.0.get()) {
            // SAFETY: By the invariant.
            drop(unsafe { KBox::from_raw(value.as_ptr()) });
        }
    }
}
