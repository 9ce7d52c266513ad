// SPDX-License-Identifier: GPL-2.0

//! Driver for Mellanox InfiniHost and ConnectX InfiniBand cards.

#![allow(dead_code)]

#[macro_use]
#[path = "../../include/hw/mod.rs"]
#[allow(dead_code, unreachable_pub)] // Shared with the virtual HCA, which uses the rest.
mod hw;
#[allow(dead_code, unreachable_pub)] // Shared with `rthcactl`, which uses the rest.
mod plan;
#[macro_use]
#[path = "../support/mod.rs"]
mod support;
#[macro_use]
#[path = "../rdma/mod.rs"]
mod rdma;

mod bindings;
mod hal;
mod settings;
mod trace;
mod verbs;

use kernel::prelude::*;

module! {
    type: Rthca,
    name: "rthca",
    description: "Mellanox InfiniHost and ConnectX InfiniBand driver",
    license: "GPL v2",
}

struct Rthca;

impl kernel::Module for Rthca {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}
