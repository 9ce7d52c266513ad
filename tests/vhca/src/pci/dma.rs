// SPDX-License-Identifier: GPL-2.0

//! The memory that the card can reach: what QEMU has mapped for it, and its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use rustix::fs::{memfd_create, MemfdFlags};
use vm_memory::{FileOffset, MmapRegion, VolatileMemory, VolatileSlice};

use crate::journal::Breach;
use crate::{breach, require};

/// A whole file, mapped and shared with QEMU.
#[derive(Clone)]
pub struct SharedFile(Arc<MmapRegion>);

impl SharedFile {
    fn map(file: File) -> io::Result<Self> {
        let size = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
        let region = MmapRegion::from_file(FileOffset::new(file, 0), size);
        Ok(Self(Arc::new(region.map_err(io::Error::other)?)))
    }

    /// New memory, which takes room only where it is written.
    pub fn zeroed(size: u64) -> io::Result<Self> {
        let file = File::from(memfd_create("vhca", MemfdFlags::CLOEXEC)?);
        file.set_len(size)?;
        Self::map(file)
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.0.size() as u64
    }

    /// The descriptor by which QEMU maps it.
    pub fn descriptor(&self) -> Option<RawFd> {
        self.0.file_offset().map(|offset| offset.file().as_raw_fd())
    }

    /// So many bytes at an offset, if they lie inside.
    pub fn slice(&self, offset: u64, length: usize) -> Option<VolatileSlice<'_>> {
        self.0.get_slice(usize::try_from(offset).ok()?, length).ok()
    }
}

/// Which way the card moves data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From memory to the card.
    Read,
    /// From the card to memory.
    Write,
}

#[derive(Clone)]
struct Mapping {
    size: u64,
    file: SharedFile,
    offset: u64,
    writable: bool,
}

/// Bus addresses, and the memory behind them.
#[derive(Default)]
pub struct AddressSpace {
    mappings: BTreeMap<u64, Mapping>,
    /// By inode. With an IOMMU every page brings a descriptor of the same file.
    files: FxHashMap<(u64, u64), SharedFile>,
    card_memory: Option<(u64, Mapping)>,
    /// The bus-master bit. Without it the card reaches only its own memory.
    pub bus_master: bool,
}

impl AddressSpace {
    /// Puts the card's own memory at an address, where it hides whatever the bus has.
    pub fn set_card_memory(&mut self, address: u64, file: SharedFile) {
        let size = file.size();
        self.card_memory = Some((
            address,
            Mapping {
                size,
                file,
                offset: 0,
                writable: true,
            },
        ));
    }

    /// The card's own memory.
    pub fn card_memory(&self) -> Option<&SharedFile> {
        self.card_memory.as_ref().map(|(_, mapping)| &mapping.file)
    }

    /// Shows a part of a file at a bus address.
    pub fn map(
        &mut self,
        address: u64,
        size: u64,
        file: File,
        offset: u64,
        writable: bool,
    ) -> io::Result<()> {
        let metadata = file.metadata()?;
        let inode = (metadata.dev(), metadata.ino());
        let file = match self.files.get(&inode) {
            Some(known) => known.clone(),
            None => SharedFile::map(file)?,
        };
        self.files.insert(inode, file.clone());
        self.insert(address, size, file, offset, writable);
        Ok(())
    }

    /// Shows a part of a file that is already mapped.
    pub fn insert(
        &mut self,
        address: u64,
        size: u64,
        file: SharedFile,
        offset: u64,
        writable: bool,
    ) {
        self.unmap(address, size);
        self.mappings.insert(
            address,
            Mapping {
                size,
                file,
                offset,
                writable,
            },
        );
    }

    /// Takes a range away, cutting the mappings that lie partly outside it.
    pub fn unmap(&mut self, address: u64, size: u64) {
        let end = address.saturating_add(size);
        while let Some((&start, mapping)) = self.mappings.range(..end).next_back() {
            let mapping_end = start.saturating_add(mapping.size);
            if mapping_end <= address || size == 0 {
                break;
            }
            let mapping = mapping.clone();
            self.mappings.remove(&start);
            if mapping_end > end {
                let offset = mapping.offset.saturating_add(end - start);
                let after = Mapping {
                    size: mapping_end - end,
                    offset,
                    ..mapping.clone()
                };
                self.mappings.insert(end, after);
            }
            if start < address {
                self.mappings.insert(
                    start,
                    Mapping {
                        size: address - start,
                        ..mapping
                    },
                );
            }
        }
    }

    /// Forgets the guest's memory.
    pub fn unmap_all(&mut self) {
        self.mappings.clear();
        self.files.clear();
    }

    /// How many bytes of the guest's memory the card can reach.
    pub fn mapped_bytes(&self) -> u64 {
        self.mappings.values().map(|mapping| mapping.size).sum()
    }

    /// The longest run of at most `length` bytes at `address`.
    fn run(
        &self,
        address: u64,
        length: usize,
        direction: Direction,
    ) -> Result<VolatileSlice<'_>, Breach> {
        let covers =
            |(start, mapping): &(&u64, &Mapping)| address.wrapping_sub(**start) < mapping.size;
        let own = self
            .card_memory
            .as_ref()
            .map(|(start, mapping)| (start, mapping))
            .filter(covers);
        require!(
            own.is_some() || self.bus_master,
            "DMA at {address:#x} is needed, but bus mastering is off"
        );
        let (start, mapping) = own
            .or_else(|| self.mappings.range(..=address).next_back().filter(covers))
            .ok_or_else(|| breach!("DMA to unmapped memory at {address:#x} ({direction:?})"))?;
        require!(
            mapping.writable || direction == Direction::Read,
            "DMA write to read-only memory at {address:#x}"
        );
        let offset = address - start;
        let length = (length as u64).min(mapping.size - offset) as usize;
        (mapping
            .file
            .slice(mapping.offset.saturating_add(offset), length))
        .ok_or_else(|| breach!("DMA at {address:#x} lies past the end of the guest's memory"))
    }

    /// Calls `visit` with each run of the range, and its offset in the range.
    pub fn visit(
        &self,
        address: u64,
        length: usize,
        direction: Direction,
        mut visit: impl FnMut(usize, VolatileSlice<'_>),
    ) -> Result<(), Breach> {
        let mut done = 0;
        while done < length {
            let run = self.run(address.wrapping_add(done as u64), length - done, direction)?;
            visit(done, run);
            done += run.len();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn space(writable: bool) -> AddressSpace {
        let mut space = AddressSpace {
            bus_master: true,
            ..Default::default()
        };
        space.insert(
            0x10000,
            0x4000,
            SharedFile::zeroed(0x4000).unwrap(),
            0,
            writable,
        );
        space
    }

    fn reaches(space: &AddressSpace, address: u64, length: usize) -> bool {
        space
            .visit(address, length, Direction::Write, |_, _| ())
            .is_ok()
    }

    #[test]
    fn unmapping_the_middle_keeps_both_ends_in_place() {
        let mut space = space(true);
        space
            .visit(0x13000, 1, Direction::Write, |_, run| run.copy_from(&[7u8]))
            .unwrap();
        space.unmap(0x11000, 0x2000);

        assert!(reaches(&space, 0x10000, 0x1000));
        assert!(!reaches(&space, 0x10000, 0x1001));
        assert!(!reaches(&space, 0x12fff, 1));
        let mut byte = [0u8];
        space
            .visit(0x13000, 1, Direction::Read, |_, run| {
                assert_eq!(run.copy_to(&mut byte), 1)
            })
            .unwrap();
        assert_eq!((byte, space.mapped_bytes()), ([7], 0x2000));
    }

    #[test]
    fn read_only_memory_refuses_writes() {
        let space = space(false);
        assert!(space.visit(0x10000, 8, Direction::Read, |_, _| ()).is_ok());
        assert!(!reaches(&space, 0x10000, 8));
    }

    #[test]
    fn without_bus_mastering_only_card_memory_is_reached() {
        let mut space = space(true);
        space.set_card_memory(1 << 40, SharedFile::zeroed(0x1000).unwrap());
        space.bus_master = false;
        assert!(!reaches(&space, 0x10000, 8));
        assert!(reaches(&space, 1 << 40, 8));
    }
}
