// SPDX-License-Identifier: GPL-2.0

//! Lets the driver's data for a queue speak for itself in `rdma resource show -dd`.

use super::{object::Object, restrack::Detail};
use crate::bindings;
use kernel::prelude::*;

/// The driver's data for an object that has something to show.
pub(crate) trait Describe {
    /// Adds the object's detail. It may sleep.
    fn describe(&self, detail: &mut Detail) -> Result;
}

/// The `fill_res_*_entry` callback of any such object.
///
/// # Safety
///
/// Only the core may call this, for an object whose data is a `T`.
pub(super) unsafe extern "C" fn fill<C, T: Describe>(
    message: *mut bindings::sk_buff,
    raw: *mut C,
) -> c_int {
    // SAFETY: The core holds the object for the call. The driver's type has no bearing on the
    // layout.
    let object = unsafe { Object::<(), C, T>::from_raw(raw) };
    // SAFETY: The message is that of this call.
    unsafe { Detail::fill(message, |detail| object.describe(detail)) }
}
