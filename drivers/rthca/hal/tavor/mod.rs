// SPDX-License-Identifier: GPL-2.0

//! InfiniHost with its tables in on-card memory.

mod card;
mod contexts;
mod data;
mod device;

/// MT23108, and MT25208 in Tavor mode.
pub(crate) struct Tavor;
