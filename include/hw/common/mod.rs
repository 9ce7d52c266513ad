// SPDX-License-Identifier: GPL-2.0

//! What InfiniHost and ConnectX share.

pub mod cqe;
pub mod doorbell;
pub mod packet;
pub mod pci;
pub mod registers;
pub mod subnet;
pub mod wqe;

mod address;
mod command;
mod event;
mod management;
mod memory;
mod qp;

pub use address::*;
pub use command::*;
pub use event::*;
pub use management::*;
pub use memory::*;
pub use qp::*;
