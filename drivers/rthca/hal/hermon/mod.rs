// SPDX-License-Identifier: GPL-2.0

//! ConnectX.

mod card;
mod contexts;
mod data;
mod device;

/// ConnectX, ConnectX-2 and ConnectX-3.
pub(crate) struct Hermon;
