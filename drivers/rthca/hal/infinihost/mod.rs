// SPDX-License-Identifier: GPL-2.0

//! What Tavor and Arbel share.

pub(super) mod card;
pub(super) mod contexts;
pub(super) mod data;
pub(super) mod device;
