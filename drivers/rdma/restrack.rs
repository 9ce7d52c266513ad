// SPDX-License-Identifier: GPL-2.0

//! The driver's detail of an object, which `rdma resource show -dd` prints.

use super::object::status;
use crate::bindings;
use kernel::{error::to_result, prelude::*};

/// A list of named values in a netlink message. Adding one fails if the message is full.
///
/// # Invariants
///
/// `message` is being built by this thread.
pub(crate) struct Detail {
    message: *mut bindings::sk_buff,
}

impl Detail {
    /// Runs the body of a `fill_res_*_entry` callback.
    ///
    /// # Safety
    ///
    /// `message` must be the one that the core passed to that callback.
    pub(super) unsafe fn fill(
        message: *mut bindings::sk_buff,
        describe: impl FnOnce(&mut Self) -> Result,
    ) -> c_int {
        // SAFETY: The message is ours to add to.
        let nest = unsafe { bindings::rdma_nl_driver_start(message) };
        status(|| {
            if nest.is_null() {
                return Err(EMSGSIZE);
            }
            // INVARIANT: The caller vouches for the message, and `describe` cannot keep the value.
            let result = describe(&mut Self { message });
            // SAFETY: `nest` is the attribute that was opened last in this message.
            unsafe {
                match result {
                    Ok(()) => bindings::rdma_nl_driver_end(message, nest),
                    Err(_) => bindings::rdma_nl_driver_cancel(message, nest),
                }
            }
            result
        })
    }

    /// Adds a number, shown in decimal.
    pub(crate) fn number(&mut self, name: &CStr, value: impl Into<u64>) -> Result {
        let (name, value) = (name.as_char_ptr(), value.into());
        // SAFETY: The message is ours to add to, and the name is copied.
        to_result(unsafe { bindings::rdma_nl_put_driver_u64(self.message, name, value) })
    }

    /// Adds a number, shown in hexadecimal.
    pub(crate) fn hex(&mut self, name: &CStr, value: impl Into<u64>) -> Result {
        let (name, value) = (name.as_char_ptr(), value.into());
        // SAFETY: The message is ours to add to, and the name is copied.
        to_result(unsafe { bindings::rdma_nl_put_driver_u64_hex(self.message, name, value) })
    }

    /// Adds a word.
    pub(crate) fn text(&mut self, name: &CStr, value: &CStr) -> Result {
        let (name, value) = (name.as_char_ptr(), value.as_char_ptr());
        // SAFETY: The message is ours to add to, and both strings are copied.
        to_result(unsafe { bindings::rdma_nl_put_driver_string(self.message, name, value) })
    }
}
