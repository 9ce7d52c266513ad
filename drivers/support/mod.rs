// SPDX-License-Identifier: GPL-2.0

//! What the kernel crate lacks. Knows no RDMA.

pub(crate) mod param;
pub(crate) mod sysfs;
