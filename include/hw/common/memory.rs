// SPDX-License-Identifier: GPL-2.0

//! Context memory (ICM), address translation and memory keys.

use super::super::layout;
use super::MAILBOX_SIZE;

/// Firmware counts and maps memory in pages of this size, whatever the host's are.
pub const ICM_PAGE_SHIFT: u32 = 12;
pub const ICM_PAGE_SIZE: usize = 1 << ICM_PAGE_SHIFT;

layout! {
    /// One entry in the mailbox of `MAP_FA`, `MAP_ICM_AUX` or `MAP_ICM`, whose input modifier counts them.
    pub struct PageMapping[0x10] {
        /// `MAP_ICM` only.
        icm_page, with_icm_page: u64 = 0x00[63:12];
        /// Aligned to the size of the mapping.
        dma_page, with_dma_page: u64 = 0x08[63:12];
        log_pages, with_log_pages: u8 = 0x0c[5:0];
    }

    /// An entry of the memory translation table.
    pub struct MttEntry[0x08] {
        /// The DMA address over 8. Fast registration and ConnectX's rings allow pages below 4 KiB.
        address_over_8, with_address_over_8: u64 = 0x00[63:3];
        present, with_present: bool = 0x04[0];
    }

    /// The start of `WRITE_MTT`'s mailbox. The entries follow, and the input modifier counts them.
    pub struct WriteMttHeader[0x10] {
        /// The first entry's address on InfiniHost, and its byte offset in the table on ConnectX.
        first, with_first: u64 = 0x00[63:0];
    }
}

impl PageMapping {
    pub const PER_MAILBOX: usize = MAILBOX_SIZE / Self::SIZE;

    /// Maps 2^`log_pages` pages.
    #[inline]
    pub const fn of(icm_address: u64, dma_address: u64, log_pages: u8) -> Self {
        Self::new()
            .with_icm_page(icm_address >> ICM_PAGE_SHIFT)
            .with_dma_page(dma_address >> ICM_PAGE_SHIFT)
            .with_log_pages(log_pages)
    }

    #[inline]
    pub const fn icm_address(&self) -> u64 {
        self.icm_page() << ICM_PAGE_SHIFT
    }

    #[inline]
    pub const fn dma_address(&self) -> u64 {
        self.dma_page() << ICM_PAGE_SHIFT
    }
}

impl MttEntry {
    /// A present page.
    #[inline]
    pub const fn of(dma_address: u64) -> Self {
        Self::new()
            .with_address_over_8(dma_address >> 3)
            .with_present(true)
    }

    #[inline]
    pub const fn dma_address(&self) -> u64 {
        self.address_over_8() << 3
    }
}

impl WriteMttHeader {
    /// How many entries fit behind the header.
    pub const MAX_ENTRIES: usize = (MAILBOX_SIZE - Self::SIZE) / MttEntry::SIZE;
}

/// The `status` of an MPT entry that software owns, and of an InfiniHost one given to `SW2HW_MPT`.
pub const MPT_SOFTWARE_OWNS: u8 = 0xf;

/// The key that verbs and the wire use, from the form in an MPT entry, whose low bits are its index.
/// Tavor does not rotate its keys.
#[inline]
pub const fn rotate_key(stored: u32) -> u32 {
    stored.rotate_left(8)
}

/// The inverse of [`rotate_key`].
#[inline]
pub const fn unrotate_key(key: u32) -> u32 {
    key.rotate_right(8)
}

/// The address in a word of `INIT_HCA` whose low bits hold the table's count.
#[inline]
pub const fn table_base(base_and_count: u64) -> u64 {
    base_and_count & !0x1f
}
