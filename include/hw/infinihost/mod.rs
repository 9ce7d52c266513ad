// SPDX-License-Identifier: GPL-2.0

//! InfiniHost: Tavor, whose contexts lie in on-card memory, and the mem-free Arbel and Sinai.
//!
//! A field marked Tavor also holds for an Arbel in Tavor mode, and one marked Arbel for Sinai.

pub mod cqe;
pub mod doorbell;
pub mod registers;
pub mod wqe;

mod contexts;
mod firmware;
mod qp;
mod setup;

pub use contexts::*;
pub use firmware::*;
pub use qp::*;
pub use setup::*;
