// SPDX-License-Identifier: GPL-2.0

//! Virtual HCAs for QEMU.

fn main() {}
