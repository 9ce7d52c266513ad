// SPDX-License-Identifier: GPL-2.0

//! What the generations encode alike, though in layouts of their own.

pub(super) mod card;
pub(super) mod data;
