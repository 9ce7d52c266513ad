// SPDX-License-Identifier: GPL-2.0

//! All that differs between the families.

mod arbel;
mod hermon;
mod infinihost;
mod tavor;

pub(crate) use arbel::Arbel;
pub(crate) use hermon::Hermon;
pub(crate) use tavor::Tavor;
