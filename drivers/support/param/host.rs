// SPDX-License-Identifier: GPL-2.0

//! What automatic values depend on.

use crate::bindings;
use kernel::page::PAGE_SIZE;

/// The RAM that the kernel manages.
pub(crate) fn ram_bytes() -> u64 {
    // SAFETY: The function has no preconditions.
    (unsafe { bindings::totalram_pages() } as u64).saturating_mul(PAGE_SIZE as u64)
}

/// Whether this kernel was started to save another's crash dump.
pub(crate) fn is_crash_kernel() -> bool {
    // SAFETY: The function has no preconditions.
    unsafe { bindings::is_kdump_kernel() }
}
