// SPDX-License-Identifier: GPL-2.0

//! ConnectX, ConnectX-2 and ConnectX-3, all known as Hermon.

pub mod cqe;
pub mod doorbell;
pub mod registers;
pub mod wqe;

mod contexts;
mod counters;
mod firmware;
mod qp;
mod setup;

pub use contexts::*;
pub use counters::*;
pub use firmware::*;
pub use qp::*;
pub use setup::*;
