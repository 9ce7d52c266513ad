// SPDX-License-Identifier: GPL-2.0

//! A count of things that take themselves off it when they go.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// How many [`Counted`] there are. Clones share the count.
#[derive(Clone)]
pub(crate) struct Count(Arc<Atomic<u32>>);

/// One of a [`Count`].
pub(crate) struct Counted(Count);

impl Count {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Arc::new(Atomic::new(0), GFP_KERNEL)?))
    }

    pub(crate) fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    pub(crate) fn add_one(&self) -> Counted {
        self.0.add(1, Relaxed);
        Counted(self.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        (self.0).0.fetch_sub(1, Relaxed);
    }
}
