// SPDX-License-Identifier: GPL-2.0

//! A ring of equal entries, which its context finds through the MTT.

use hw::common::{Eqe, ICM_PAGE_SHIFT};

use crate::engine::{Memory, Pages, Role};
use crate::journal::Breach;
use crate::require;

/// The bytes of a CQE or an EQE that count. They end the entry.
const PAYLOAD: usize = Eqe::SIZE;

/// The pages that a context names with its `mtt_offset` and `page_size`.
pub fn pages(
    memory: &Memory,
    mtt_offset: u64,
    page_size: u8,
    offset: u64,
) -> Result<Pages, Breach> {
    let mtt = memory
        .profile
        .table(Role::Mtt)?
        .base
        .wrapping_add(mtt_offset);
    Ok(Pages {
        mtt,
        shift: ICM_PAGE_SHIFT + u32::from(page_size),
        offset,
    })
}

/// Indices run freely. An entry's owner bit is valid if it is the parity of its index.
#[derive(Clone, Copy)]
pub struct Ring {
    pages: Pages,
    log_depth: u8,
    /// The bytes from one entry to the next.
    pub stride: usize,
}

impl Ring {
    pub fn new(
        memory: &Memory,
        pages: Pages,
        log_depth: u8,
        most: u8,
        stride: usize,
    ) -> Result<Self, Breach> {
        require!(
            log_depth <= most,
            "2^{log_depth} entries are more than 2^{most}"
        );
        let ring = Self {
            pages,
            log_depth,
            stride,
        };
        pages.check(memory, ring.bytes())?;
        Ok(ring)
    }

    pub fn depth(&self) -> u32 {
        1 << self.log_depth
    }

    pub fn bytes(&self) -> u64 {
        (self.stride as u64) << self.log_depth
    }

    pub fn parity(&self, index: u32) -> bool {
        index & self.depth() != 0
    }

    fn offset(&self, index: u32) -> u64 {
        u64::from(index % self.depth()) * self.stride as u64
    }

    /// Reads from `skip` bytes after the start of an entry on, and around the ring's end.
    pub fn read(
        &self,
        memory: &Memory,
        index: u32,
        skip: usize,
        bytes: &mut [u8],
    ) -> Result<(), Breach> {
        let offset = (self.offset(index) + skip as u64) % self.bytes();
        let (before, after) = bytes.split_at_mut(bytes.len().min((self.bytes() - offset) as usize));
        self.pages.read(memory, offset, before)?;
        self.pages.read(memory, 0, after)
    }

    fn payload_address(&self, memory: &Memory, index: u32) -> Result<u64, Breach> {
        Ok(self
            .pages
            .translate(memory, self.offset(index) + (self.stride - PAYLOAD) as u64)?
            .0)
    }

    /// Hands a CQE or an EQE to software.
    pub fn publish(&self, memory: &Memory, index: u32, entry: &[u8]) -> Result<(), Breach> {
        let mut bytes = [0; PAYLOAD];
        bytes.copy_from_slice(entry);
        bytes[Eqe::OWNER_BYTE] |= owner_byte(self.parity(index));
        memory.publish(self.payload_address(memory, index)?, &bytes)
    }

    /// Marks a whole pass of CQEs or EQEs, from index `first` on, as not yet written.
    pub fn mark_empty(&self, memory: &Memory, first: u32) -> Result<(), Breach> {
        (0..self.depth())
            .map(|step| first.wrapping_add(step))
            .try_for_each(|index| {
                let owner = self.payload_address(memory, index)? + Eqe::OWNER_BYTE as u64;
                memory.write(owner, &[owner_byte(!self.parity(index))])
            })
    }

    /// Checks that software has done what [`Self::mark_empty`] does to a new ring.
    pub fn check_empty(&self, memory: &Memory) -> Result<(), Breach> {
        (0..self.depth()).try_for_each(|index| {
            let entry: Eqe = memory.get(self.payload_address(memory, index)?)?;
            require!(
                entry.owner(),
                "entry {index} of the ring is not marked empty"
            );
            Ok(())
        })
    }
}

fn owner_byte(owner: bool) -> u8 {
    Eqe::OWNER_BIT * u8::from(owner)
}
