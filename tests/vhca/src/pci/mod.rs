// SPDX-License-Identifier: GPL-2.0

//! The card as a PCI function: configuration space, DMA and interrupts.

pub mod config;
pub mod dma;
pub mod interrupts;

/// The BAR with the command register and the other global registers.
pub const REGISTER_BAR: u32 = 0;
/// The BAR with the doorbell pages.
pub const DOORBELL_BAR: u32 = 2;
/// The BAR that shows on-card memory.
pub const MEMORY_BAR: u32 = 4;

/// The size of [`REGISTER_BAR`] on every family.
pub const REGISTER_BAR_SIZE: u64 = 1 << 20;

/// What the function shows of itself.
#[derive(Clone, Debug)]
pub struct Function {
    /// The PCI device id. The vendor is always Mellanox.
    pub device_id: u16,
    /// The PCI revision.
    pub revision: u8,
    /// PCI Express, as opposed to PCI-X.
    pub express: bool,
    /// The size of [`DOORBELL_BAR`].
    pub doorbell_bar_size: u64,
    /// The size of [`MEMORY_BAR`], if there is one.
    pub memory_bar_size: Option<u64>,
    /// The MSI-X capability, if there is one.
    pub msix: Option<Msix>,
}

/// The place of the MSI-X structures in [`REGISTER_BAR`]. QEMU emulates them.
#[derive(Clone, Copy, Debug)]
pub struct Msix {
    /// The number of vectors.
    pub vectors: u16,
    /// The offset of the table.
    pub table: u32,
    /// The offset of the pending bits.
    pub pending: u32,
}
