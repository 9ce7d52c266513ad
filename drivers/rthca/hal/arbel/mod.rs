// SPDX-License-Identifier: GPL-2.0

//! InfiniHost III with its tables in host memory.

mod card;
mod contexts;
mod data;
mod device;

/// MT25208 and MT25204 (Sinai).
pub(crate) struct Arbel;
