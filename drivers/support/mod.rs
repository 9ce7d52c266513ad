// SPDX-License-Identifier: GPL-2.0

//! What the kernel crate lacks. Knows no RDMA.

#[macro_use]
pub(crate) mod log;
#[macro_use]
pub(crate) mod trace;

pub(crate) mod completion;
pub(crate) mod count;
pub(crate) mod dma;
pub(crate) mod dma_pool;
pub(crate) mod irq;
pub(crate) mod machine;
pub(crate) mod mmio;
pub(crate) mod opaque;
pub(crate) mod order;
#[macro_use]
pub(crate) mod param;
pub(crate) mod pci;
#[macro_use]
pub(crate) mod sysfs;
pub(crate) mod worker;
