// SPDX-License-Identifier: GPL-2.0

//! Virtual InfiniHost and ConnectX adapters on a virtual subnet. See `Documentation/vhca.rst`.

pub mod card;
mod complaints;
pub mod control;
pub mod engine;
pub mod fabric;
pub mod faults;
mod hermon;
mod infinihost;
pub mod journal;
mod models;
pub mod options;
pub mod pci;
pub mod server;
mod stats;
pub mod world;
