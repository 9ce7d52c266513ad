// SPDX-License-Identifier: GPL-2.0

//! Rate-limited messages, for what a process or a failing device can cause at will.

use kernel::{
    sync::atomic::{Atomic, Relaxed},
    time::{ClockSource, Monotonic, NSEC_PER_MSEC},
};

/// Admits a burst of messages in each interval.
pub(crate) struct RateLimit {
    interval: Atomic<i64>,
    count: Atomic<u32>,
}

impl RateLimit {
    const INTERVAL_MS: i64 = 5000;
    const BURST: u32 = 10;

    pub(crate) const fn new() -> Self {
        Self {
            interval: Atomic::new(0),
            count: Atomic::new(0),
        }
    }

    /// Whether one more message may be logged now. Works in any context.
    pub(crate) fn admits(&self) -> bool {
        let now = Monotonic::ktime_get();
        let interval = now / NSEC_PER_MSEC / Self::INTERVAL_MS;
        if self.interval.xchg(interval, Relaxed) != interval {
            self.count.store(0, Relaxed);
        }
        self.count.fetch_add(1, Relaxed) < Self::BURST
    }
}

/// Like `dev_warn!`, but each use logs ten times in five seconds at the most.
macro_rules! dev_warn_limited {
    ($($arguments:tt)*) => {{
        static LIMIT: $crate::support::log::RateLimit = $crate::support::log::RateLimit::new();
        if LIMIT.admits() {
            ::kernel::dev_warn!($($arguments)*);
        }
    }};
}
