// SPDX-License-Identifier: GPL-2.0

//! A completion that can be used again, and waited for with a time-out.

use crate::bindings;
use kernel::{prelude::*, time::Delta, types::Opaque};

/// A `struct completion`.
#[pin_data]
pub(crate) struct Completion {
    #[pin]
    inner: Opaque<bindings::completion>,
}

// SAFETY: A `struct completion` belongs to no thread.
unsafe impl Send for Completion {}
// SAFETY: A `struct completion` has a lock of its own.
unsafe impl Sync for Completion {}

impl Completion {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and stays pinned.
            inner <- Opaque::ffi_init(|slot| unsafe { bindings::init_completion(slot) }),
        })
    }

    /// Ends one wait, present or future. Works in any context.
    pub(crate) fn complete(&self) {
        // SAFETY: `inner` is initialised.
        unsafe { bindings::complete(self.inner.get()) }
    }

    /// Waits for [`Self::complete`], and tells whether it came in time.
    pub(crate) fn wait(&self, timeout: Delta) -> bool {
        let jiffies = super::worker::jiffies(timeout);
        // SAFETY: `inner` is initialised.
        unsafe { bindings::wait_for_completion_timeout(self.inner.get(), jiffies) != 0 }
    }
}
