// SPDX-License-Identifier: GPL-2.0

//! Memory regions: keys, rights and address translation.

use hw::common::cqe::Syndrome;
use hw::common::wqe::Data;
use hw::common::{unrotate_key, MttEntry};

use super::profile::Role;
use super::work::Failure;
use super::{Memory, Refusal};
use crate::journal::{known_bits_only, Breach};
use crate::{deny_unless, refuse_unless, require};

/// What a region or a QP allows. Any region allows local reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Rights {
    pub local_write: bool,
    pub remote_read: bool,
    pub remote_write: bool,
    pub atomic: bool,
}

/// A use of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Access {
    LocalRead,
    LocalWrite,
    RemoteRead,
    RemoteWrite,
    Atomic,
}

impl Rights {
    pub(super) fn allow(self, access: Access) -> bool {
        match access {
            Access::LocalRead => true,
            Access::LocalWrite => self.local_write,
            Access::RemoteRead => self.remote_read,
            Access::RemoteWrite => self.remote_write,
            Access::Atomic => self.atomic,
        }
    }
}

/// Who uses a key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accessor {
    /// The protection domain.
    pub pd: u32,
    /// The QP, if it is one.
    pub qpn: u32,
    /// It may use the reserved L_Key.
    pub privileged: bool,
}

/// Pages that a run of MTT entries lists: those of a region, or of a ring that has no region.
#[derive(Clone, Copy, Debug)]
pub struct Pages {
    /// The address of the first entry, in ICM or on-card memory.
    pub mtt: u64,
    /// The logarithm of the page size.
    pub shift: u32,
    /// Where byte 0 lies, counted from the start of the first page.
    pub offset: u64,
}

impl Pages {
    /// The bus address of a byte, and how many bytes its page has from there on.
    pub fn translate(&self, memory: &Memory, offset: u64) -> Result<(u64, u64), Breach> {
        let offset = self.offset.wrapping_add(offset);
        let address = self
            .mtt
            .wrapping_add((offset >> self.shift) * MttEntry::SIZE as u64);
        let entry = known_bits_only(memory.get_from_table::<MttEntry>(address)?)?;
        require!(
            entry.present(),
            "the MTT entry at {address:#x} is not present"
        );
        let (page, size) = (entry.dma_address(), 1 << self.shift);
        require!(
            page % size.min(4096) == 0,
            "the MTT entry at {address:#x} has the unaligned page {page:#x}"
        );
        Ok((page.wrapping_add(offset % size), size - offset % size))
    }

    /// The bus addresses and sizes of the pieces of a range.
    fn pieces(
        &self,
        memory: &Memory,
        offset: u64,
        length: usize,
        pieces: &mut Pieces,
    ) -> Result<(), Breach> {
        let mut done = 0;
        while done < length {
            let (address, run) = self.translate(memory, offset + done as u64)?;
            let run = run.min((length - done) as u64) as usize;
            pieces.0.push((address, run));
            done += run;
        }
        Ok(())
    }

    /// Reads bytes at an offset.
    pub fn read(&self, memory: &Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Breach> {
        let mut pieces = Pieces::default();
        self.pieces(memory, offset, bytes.len(), &mut pieces)?;
        pieces.read(memory, bytes)
    }

    /// Checks that the entries of `length` bytes lie in the MTT, and that the first and last are sound.
    pub fn check(&self, memory: &Memory, length: u64) -> Result<(), Breach> {
        require!(
            self.shift < 64 && self.mtt % 8 == 0,
            "pages of 2^{} bytes at MTT {:#x}",
            self.shift,
            self.mtt
        );
        let Some(last) = length.checked_sub(1) else {
            return Ok(());
        };
        let entries = (self.offset.saturating_add(last) >> self.shift).saturating_add(1);
        memory
            .profile
            .table(Role::Mtt)?
            .check_span(self.mtt, entries.saturating_mul(8))?;
        self.translate(memory, 0)
            .and(self.translate(memory, last))
            .map(drop)
    }
}

/// Bus memory that an access has been granted: addresses and sizes, in order.
#[derive(Default)]
pub struct Pieces(Vec<(u64, usize)>);

impl Pieces {
    /// Reads all pieces.
    pub fn read(&self, memory: &Memory, mut bytes: &mut [u8]) -> Result<(), Breach> {
        for &(address, size) in &self.0 {
            let (piece, rest) = bytes.split_at_mut(size);
            memory.read(address, piece)?;
            bytes = rest;
        }
        Ok(())
    }

    /// Fills all pieces. Programs poll on the last byte of a message, so that comes last.
    pub fn write(&self, memory: &Memory, mut bytes: &[u8]) -> Result<(), Breach> {
        for &(address, size) in &self.0 {
            let (piece, rest) = bytes.split_at(size);
            memory.publish(address, piece)?;
            bytes = rest;
        }
        Ok(())
    }
}

/// A region or a window.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// As verbs and the wire have it.
    pub key: u32,
    /// The protection domain.
    pub pd: u32,
    /// The address of the first byte.
    pub start: u64,
    /// The size. All of memory is `u64::MAX`.
    pub length: u64,
    /// What it allows.
    pub rights: Rights,
    /// `None` if its addresses are bus addresses.
    pub pages: Option<Pages>,
    /// It gives no access until it is registered or bound.
    pub free: bool,
    /// A window serves only remote access.
    pub window: bool,
    /// The only QP through which it can be used.
    pub qpn: Option<u32>,
    /// The MPT index of the region that a window is bound to.
    pub parent: Option<u32>,
    /// A send with invalidate may free it.
    pub remote_invalidation: bool,
}

impl Memory {
    /// The MPT index of a key.
    pub fn index_of_key(&self, key: u32) -> u32 {
        let stored = if self.spec.rotated_keys {
            unrotate_key(key)
        } else {
            key
        };
        self.profile.index(Role::Mpt, stored)
    }

    /// Runs `SW2HW_MPT`.
    pub fn create_region(
        &mut self,
        index: u32,
        context: &[u8],
        region: Region,
    ) -> Result<(), Refusal> {
        refuse_unless!(
            self.index_of_key(region.key) == index,
            BadIndex,
            "key {:#x} has another index",
            region.key
        );
        if let Some(pages) = region.pages.filter(|_| !region.free) {
            pages.check(self, region.length)?;
        }
        self.claim(Role::Mpt, index, context)?;
        self.regions.insert(index, region);
        Ok(())
    }

    /// Runs `HW2SW_MPT`, and returns the context that the region was made with.
    pub fn destroy_region(&mut self, index: u32) -> Result<Vec<u8>, Refusal> {
        refuse_unless!(
            self.profile.index(Role::Mpt, index) == index,
            BadIndex,
            "the table is not so large"
        );
        self.regions.remove(&index);
        self.release(Role::Mpt, index)
    }

    /// The valid region that has this key and is open to `who`.
    pub fn region(&self, key: u32, who: Accessor) -> Result<&Region, Failure> {
        let region = self
            .regions
            .get(&self.index_of_key(key))
            .filter(|region| region.key == key && !region.free);
        let region = region.ok_or_else(|| {
            Failure::Denied(
                Syndrome::LocalProtection,
                format!("no region has key {key:#x}"),
            )
        })?;
        deny_unless!(
            region.pd == who.pd,
            LocalProtection,
            "key {key:#x} is of PD {}, not {}",
            region.pd,
            who.pd
        );
        deny_unless!(
            region.qpn.is_none_or(|qpn| qpn == who.qpn),
            LocalProtection,
            "key {key:#x} is another QP's"
        );
        Ok(region)
    }

    /// Checks an access through a key, and finds its memory. No key is needed for no bytes.
    pub fn resolve(
        &self,
        who: Accessor,
        access: Access,
        key: u32,
        address: u64,
        length: usize,
    ) -> Result<Pieces, Failure> {
        let local = matches!(access, Access::LocalRead | Access::LocalWrite);
        let mut pieces = Pieces::default();
        if length == 0 {
            return Ok(pieces);
        }
        if local && who.privileged && self.spec.reserved_lkey == Some(key) {
            return Ok(Pieces(vec![(address, length)]));
        }
        let region = self.region(key, who)?;
        let allowed = region.rights.allow(access) && !(local && region.window);
        deny_unless!(
            allowed,
            LocalProtection,
            "key {key:#x} does not allow {access:?}"
        );
        let offset = address.wrapping_sub(region.start);
        let inside = address >= region.start
            && offset
                .checked_add(length as u64)
                .is_some_and(|end| end <= region.length);
        deny_unless!(
            inside,
            LocalProtection,
            "{length} bytes at {address:#x} lie outside key {key:#x}"
        );
        match region.pages {
            Some(pages) => pages.pieces(self, offset, length, &mut pieces)?,
            None => pieces.0.push((address, length)),
        }
        Ok(pieces)
    }

    /// Checks a scatter list, and finds the memory of `length` bytes after the first `skip`.
    pub(super) fn resolve_scatter(
        &self,
        who: Accessor,
        list: &[Data],
        mut skip: usize,
        length: usize,
    ) -> Result<Pieces, Failure> {
        let room: usize = list.iter().map(|entry| entry.byte_count() as usize).sum();
        deny_unless!(
            skip + length <= room,
            LocalLength,
            "{} bytes do not fit in {room}",
            skip + length
        );
        let (mut pieces, mut left) = (Pieces::default(), length);
        for entry in list {
            let skipped = skip.min(entry.byte_count() as usize);
            let size = left.min(entry.byte_count() as usize - skipped);
            let address = entry.address().wrapping_add(skipped as u64);
            pieces.0.extend(
                self.resolve(who, Access::LocalWrite, entry.local_key(), address, size)?
                    .0,
            );
            skip -= skipped;
            left -= size;
        }
        Ok(pieces)
    }

    /// Frees a region for a send with invalidate.
    pub(super) fn invalidate_remotely(&mut self, key: u32, who: Accessor) -> Result<(), Failure> {
        deny_unless!(
            self.region(key, who)?.remote_invalidation,
            LocalAccess,
            "key {key:#x} cannot be invalidated"
        );
        self.regions
            .entry(self.index_of_key(key))
            .and_modify(|region| region.free = true);
        Ok(())
    }
}
