// SPDX-License-Identifier: GPL-2.0

//! What has gone wrong since `INIT_HCA`, for cards that report it.

use hw::common::cqe::Syndrome;
use hw::common::{EventType, Transport};

use super::Hca;

/// Something that a card counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mishap {
    /// A send WQE completed in error.
    FailedSend(Syndrome),
    /// A receive WQE completed in error.
    FailedReceive(Syndrome),
    /// A message found no receive WQE.
    NotReady(Transport),
    /// The peer had no receive WQE.
    PeerNotReady,
    /// An event was due, whether or not an EQ took it.
    Event(EventType),
}

impl Hca {
    pub(super) fn note(&mut self, mishap: Mishap) {
        let count = self.objects.mishaps.entry(mishap).or_default();
        *count = count.wrapping_add(1);
    }

    /// How often something has happened.
    pub fn count_of(&self, mishap: Mishap) -> u32 {
        self.objects.mishaps.get(&mishap).copied().unwrap_or(0)
    }
}
