// SPDX-License-Identifier: GPL-2.0

//! The administrator's command.

fn main() {}
