// SPDX-License-Identifier: GPL-2.0

//! The private data that a provider library and its driver exchange in a system call.

use super::{context::Context, device::Driver};
use crate::bindings;
use core::{marker::PhantomData, ops::Deref, ptr::NonNull};
use kernel::{error::to_result, prelude::*};
use zerocopy::Immutable;

/// The request and response buffers of one system call.
///
/// # Invariants
///
/// `raw` is the `driver_udata` of the system call that this thread is in, during `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Udata<'a> {
    raw: NonNull<bindings::ib_udata>,
    call: PhantomData<&'a ()>,
}

impl Udata<'_> {
    /// Returns `None` if the caller is in the kernel.
    ///
    /// # Safety
    ///
    /// `raw` must be null, or have been passed by the core to a callback that outlasts the result.
    pub(super) unsafe fn from_raw(raw: *mut bindings::ib_udata) -> Option<Self> {
        // INVARIANT: The core passes no other `ib_udata`.
        NonNull::new(raw).map(|raw| Self {
            raw,
            call: PhantomData,
        })
    }

    /// Reads the request, which must hold a whole `T` and nothing but zeros after it.
    pub(crate) fn read<T: FromBytes + IntoBytes>(&self) -> Result<T> {
        self.read_at_least(size_of::<T>())
    }

    /// Reads a request of which older libraries send only `minimum` bytes. The rest is zero.
    pub(crate) fn read_at_least<T: FromBytes + IntoBytes>(&self, minimum: usize) -> Result<T> {
        let mut request = T::new_zeroed();
        let bytes = request.as_mut_bytes();
        // SAFETY: `raw` is valid, and at most `bytes.len()` bytes are written.
        to_result(unsafe {
            bindings::_ib_copy_validate_udata_in(
                self.raw.as_ptr(),
                bytes.as_mut_ptr().cast(),
                bytes.len(),
                minimum,
            )
        })?;
        Ok(request)
    }

    /// How many bytes of response the library has room for.
    pub(crate) fn response_room(&self) -> usize {
        // SAFETY: `raw` is valid.
        unsafe { (*self.raw.as_ptr()).outlen }
    }

    /// Writes the response, cut or padded with zeros to the room that there is.
    pub(crate) fn respond<T: IntoBytes + Immutable + ?Sized>(&self, response: &T) -> Result {
        let bytes = response.as_bytes();
        // SAFETY: `raw` is valid, and at most `bytes.len()` bytes are read.
        to_result(unsafe {
            bindings::_ib_respond_udata(self.raw.as_ptr(), bytes.as_ptr().cast(), bytes.len())
        })
    }
}

/// The process that called a verb: its context, and through `Deref` its [`Udata`].
pub(crate) struct User<'a, D: Driver> {
    /// The context that the call was made on.
    pub(crate) context: &'a Context<D>,
    udata: Udata<'a>,
}

impl<D: Driver> User<'_, D> {
    /// Returns `None` if the caller is in the kernel.
    ///
    /// # Safety
    ///
    /// As for [`Udata::from_raw`]. The callback must be one of a device of `D`, and not the one
    /// that creates the context.
    pub(super) unsafe fn from_raw(raw: *mut bindings::ib_udata) -> Result<Option<Self>> {
        // SAFETY: Passed on to the caller.
        let Some(udata) = (unsafe { Udata::from_raw(raw) }) else {
            return Ok(None);
        };
        // SAFETY: By the invariant of `Udata`, `raw` lies in a bundle. Its context, if any, has been
        // created on this device and is held until the call ends.
        let context = unsafe { Context::from_nullable(bindings::rdma_udata_context(raw)) };
        let context = context.ok_or(EINVAL)?;
        Ok(Some(Self { context, udata }))
    }

    /// As [`Self::from_raw`], for the callbacks that get the whole bundle.
    ///
    /// # Safety
    ///
    /// As for [`Self::from_raw`].
    pub(super) unsafe fn from_bundle(
        bundle: *mut bindings::uverbs_attr_bundle,
    ) -> Result<Option<Self>> {
        // SAFETY: The bundle is null or valid; the rest is passed on to the caller.
        unsafe { Self::from_raw(bindings::uverbs_driver_udata(bundle)) }
    }
}

impl<D: Driver> Clone for User<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D: Driver> Copy for User<'_, D> {}

impl<'a, D: Driver> Deref for User<'a, D> {
    type Target = Udata<'a>;

    fn deref(&self) -> &Udata<'a> {
        &self.udata
    }
}
