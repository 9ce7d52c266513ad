// SPDX-License-Identifier: GPL-2.0

//! The container that joins an object of the core to the driver's data for it.

use super::device::{Driver, State};
use crate::bindings;
use core::{marker::PhantomData, ops::Deref, ptr::NonNull};
use kernel::{
    prelude::*,
    sync::atomic::{Acquire, Atomic, Relaxed, Release},
    time::{delay::fsleep, Delta},
    types::Opaque,
};

/// The core's structure `C`, followed by the data `T` that driver `D` keeps for it.
///
/// The core allocates the whole, zeroed, and frees it after the driver's destroy callback. Each
/// kind of object has an alias, such as [`Pd`](super::pd::Pd). It dereferences to `T`.
///
/// # Invariants
///
/// - `raw` is a live object of a registered device whose driver is `D`.
/// - `data` is initialised and pinned.
/// - `handles` counts the [`Handle`]s to `raw`.
#[repr(C)]
pub(crate) struct Object<D, C, T> {
    raw: Opaque<C>,
    handles: Atomic<usize>,
    data: T,
    driver: PhantomData<D>,
}

// SAFETY: The core lets any thread use its objects, and a shared `Object` gives out only `&T` and
// `&D`.
unsafe impl<D: Sync, C, T: Sync> Sync for Object<D, C, T> {}

impl<D, C, T> Object<D, C, T> {
    /// What the core must allocate. `kmalloc` aligns to the largest power of two in a size, so
    /// this gives the alignment too.
    pub(super) const SIZE: usize = size_of::<Self>();

    /// Borrows the object that `raw` starts.
    ///
    /// # Safety
    ///
    /// [`Self::create`] must have succeeded on `raw`, and it must not be destroyed during `'a`.
    #[inline(always)]
    pub(super) unsafe fn from_raw<'a>(raw: *const C) -> &'a Self {
        // SAFETY: `raw` is the first field, and the caller vouches for the invariants.
        unsafe { &*raw.cast() }
    }

    /// As [`Self::from_raw`], for a pointer that may be null.
    ///
    /// # Safety
    ///
    /// As for [`Self::from_raw`], unless `raw` is null.
    #[inline(always)]
    pub(super) unsafe fn from_nullable<'a>(raw: *const C) -> Option<&'a Self> {
        // SAFETY: As in `from_raw`.
        unsafe { raw.cast::<Self>().as_ref() }
    }

    /// The core's part of the object.
    #[inline(always)]
    pub(super) fn as_raw(&self) -> *mut C {
        self.raw.get()
    }

    /// Makes a handle, which may be done before the data exists.
    ///
    /// # Safety
    ///
    /// `raw` must start an allocation of [`Self::SIZE`] bytes that began zeroed. It must be freed
    /// only after [`Self::create`] has failed or [`Self::destroy`] has returned, from a context
    /// that can sleep.
    pub(super) unsafe fn handle(raw: *mut C) -> Handle<C> {
        // INVARIANT: The handle is counted below, and the caller vouches for the wait.
        let handle = Handle {
            // SAFETY: An allocation is not null.
            raw: unsafe { NonNull::new_unchecked(raw) },
        };
        handle.count().fetch_add(1, Relaxed);
        handle
    }

    /// Initialises the driver's data.
    ///
    /// # Safety
    ///
    /// `raw` must start an allocation of [`Self::SIZE`] bytes that began zeroed, does not move, and
    /// holds no data yet. It must be an object of a device whose driver is `D`.
    pub(super) unsafe fn create(raw: *mut C, data: impl PinInit<T, Error>) -> Result {
        // SAFETY: The field lies inside the allocation, is unused, and stays where it is.
        let result = unsafe { pin_init::raw_try_init(&raw mut (*raw.cast::<Self>()).data, data) };
        if result.is_err() {
            // SAFETY: The allocation is live until we return.
            unsafe { Self::wait_for_handles(raw) };
        }
        result
    }

    /// Drops the driver's data, then waits until no [`Handle`] is left.
    ///
    /// # Safety
    ///
    /// [`Self::create`] must have succeeded on `raw`, and nothing but a [`Handle`] may use the
    /// object from now on.
    pub(super) unsafe fn destroy(raw: *mut C) {
        // SAFETY: The data is initialised, and no reference to it is left.
        unsafe { (&raw mut (*raw.cast::<Self>()).data).drop_in_place() };
        // SAFETY: The allocation is live until we return.
        unsafe { Self::wait_for_handles(raw) };
    }

    /// Waits until no [`Handle`] is left.
    ///
    /// # Safety
    ///
    /// `raw` must start a live allocation of [`Self::SIZE`] bytes that began zeroed.
    pub(super) unsafe fn wait_for_handles(raw: *mut C) {
        // SAFETY: The counter lies inside the allocation, and zero is a valid value for it.
        let handles = unsafe { &(*raw.cast::<Self>()).handles };
        // Handles go with the data that holds them, so a wait is too rare to deserve a wake-up.
        while handles.load(Acquire) != 0 {
            fsleep(Delta::from_millis(1));
        }
    }
}

impl<D: Driver, C: Child, T> Object<D, C, T> {
    /// The driver's data for the device that the object is on.
    #[inline(always)]
    pub(crate) fn driver(&self) -> &D {
        // SAFETY: By the invariants the object is live, and on a device of `D`.
        unsafe { driver_of(self.as_raw()) }
    }
}

impl<D, C, T> Deref for Object<D, C, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.data
    }
}

/// Keeps the core's part of an object allocated, so that events can be raised on it.
///
/// It gives no access to the driver's data. Destroying the object drops that data first and then
/// waits for every handle, so a handle belongs in something that the data owns or unregisters.
///
/// # Invariants
///
/// `raw` starts an [`Object`] whose `handles` counts this handle, and which is not freed until
/// that count is zero.
pub(crate) struct Handle<C> {
    raw: NonNull<C>,
}

// SAFETY: The count is atomic, and the core lets any thread raise an event.
unsafe impl<C> Send for Handle<C> {}
// SAFETY: As above.
unsafe impl<C> Sync for Handle<C> {}

impl<C> Handle<C> {
    /// The core's part of the object, which is valid while the handle lives.
    #[inline(always)]
    pub(super) fn as_raw(&self) -> *mut C {
        self.raw.as_ptr()
    }

    fn count(&self) -> &Atomic<usize> {
        // SAFETY: The object is live, and `repr(C)` puts `handles` in the same place whatever
        // follows it.
        unsafe { &(*self.as_raw().cast::<Object<(), C, ()>>()).handles }
    }
}

impl<C> Clone for Handle<C> {
    fn clone(&self) -> Self {
        self.count().fetch_add(1, Relaxed);
        // INVARIANT: Counted above.
        Self { raw: self.raw }
    }
}

impl<C> Drop for Handle<C> {
    fn drop(&mut self) {
        self.count().fetch_sub(1, Release);
    }
}

/// A structure of the core that points at its device.
pub(crate) trait Child {
    /// Reads that pointer.
    ///
    /// # Safety
    ///
    /// `raw` must be valid for reads.
    unsafe fn device(raw: *const Self) -> *mut bindings::ib_device;
}

macro_rules! children {
    ($($name:ident),+) => {$(
        impl Child for bindings::$name {
            #[inline(always)]
            unsafe fn device(raw: *const Self) -> *mut bindings::ib_device {
                // SAFETY: The caller vouches for `raw`, and the field is set once, at creation.
                unsafe { (*raw).device }
            }
        }
    )+};
}
children!(
    ib_ah,
    ib_cq,
    ib_mr,
    ib_mw,
    ib_pd,
    ib_qp,
    ib_srq,
    ib_ucontext,
    ib_xrcd
);

/// The driver's data for the device of an object, which need not have data of its own yet.
///
/// # Safety
///
/// During `'a`, `raw` must be an object of a registered device whose driver is `D`.
#[inline(always)]
pub(super) unsafe fn driver_of<'a, D: Driver, C: Child>(raw: *const C) -> &'a D {
    // SAFETY: The core destroys every object before unregistration ends, and only then is the
    // device's data dropped.
    &unsafe { State::<D>::of(C::device(raw)) }.driver
}

/// Runs the body of a callback that returns 0 or a negative errno.
#[inline(always)]
pub(super) fn status(body: impl FnOnce() -> Result) -> c_int {
    body().map_or_else(Error::to_errno, |()| 0)
}

/// The destroy callback of an object that needs no more than to be dropped.
///
/// # Safety
///
/// As for [`Object::destroy`].
pub(super) unsafe extern "C" fn destroy<C, T, Unused>(raw: *mut C, _: Unused) -> c_int {
    // SAFETY: Passed on to the caller. The driver's type has no bearing on the layout.
    unsafe { Object::<(), C, T>::destroy(raw) };
    0
}
