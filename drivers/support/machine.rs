// SPDX-License-Identifier: GPL-2.0

//! Facts about the machine.

use crate::bindings;

/// How many CPUs are online.
pub(crate) fn online_cpus() -> u32 {
    // SAFETY: The function has no preconditions.
    unsafe { bindings::num_online_cpus() }
}

/// The size of a cache line.
pub(crate) fn cache_line_bytes() -> u32 {
    // SAFETY: The function has no preconditions.
    unsafe { bindings::cache_line_bytes() }
}
