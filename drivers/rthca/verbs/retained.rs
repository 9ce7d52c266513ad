// SPDX-License-Identifier: GPL-2.0

//! What a card keeps when it is reset and registered again.

use super::ports::{LinkPolicy, MOST_PORTS};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};

/// The number in a device's name, and the link policy of its ports.
#[pin_data]
pub(crate) struct Retained {
    number: Atomic<u32>,
    #[pin]
    policies: Mutex<[LinkPolicy; MOST_PORTS]>,
}

impl Retained {
    /// The first registration takes the lowest number that is free.
    pub(crate) fn new() -> Result<Arc<Self>> {
        let retained = pin_init!(Self {
            number: Atomic::new(0),
            policies <- new_mutex!([LinkPolicy::default(); MOST_PORTS]),
        });
        Arc::pin_init(retained, GFP_KERNEL)
    }

    pub(super) fn number(&self) -> u32 {
        self.number.load(Relaxed)
    }

    pub(super) fn set_number(&self, number: u32) {
        self.number.store(number, Relaxed);
    }

    pub(super) fn policy(&self, port: u8) -> LinkPolicy {
        let policies = self.policies.lock();
        policies
            .get(usize::from(port).wrapping_sub(1))
            .copied()
            .unwrap_or_default()
    }

    pub(super) fn set_policy(&self, port: u8, policy: LinkPolicy) {
        if let Some(place) = self
            .policies
            .lock()
            .get_mut(usize::from(port).wrapping_sub(1))
        {
            *place = policy;
        }
    }
}
