// SPDX-License-Identifier: GPL-2.0

//! ConnectX, ConnectX-2 and ConnectX-3, all known as Hermon.

pub mod cqe;
pub mod doorbell;
pub mod wqe;
