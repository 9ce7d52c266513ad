// SPDX-License-Identifier: GPL-2.0

//! The translation table (MTT), which lists the pages of regions and rings.

use super::{
    tables::{Object, Tables},
    Memory,
};
use crate::{
    firmware::{Command, Input},
    hw::common::{MttEntry, Opcode, WriteMttHeader},
    plan::{Extent, ExtentStorage, Profile, RangeAllocator, RangeError, Table, TableKind},
    support::mmio::Mapping,
};
use core::{ops::Range, slice};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

impl ExtentStorage for KVVec<Extent> {
    fn grow(&mut self, length: usize) -> bool {
        self.resize(length, Extent::default(), GFP_KERNEL).is_ok()
    }
}

const ENTRY_BYTES: u32 = MttEntry::SIZE as u32;

/// `WRITE_MTT`, with its header and an even number of entries.
struct WriteEntries<'a>(&'a [u64]);

impl WriteEntries<'_> {
    const HEADER_WORDS: usize = WriteMttHeader::SIZE / MttEntry::SIZE;
}

impl Command for WriteEntries<'_> {
    type Output = ();

    fn opcode(&self) -> Opcode {
        Opcode::WriteMtt
    }

    fn modifier(&self) -> u32 {
        self.0.len().saturating_sub(Self::HEADER_WORDS) as u32
    }

    fn input(&self) -> Input<'_> {
        Input::Mailbox(self.0.as_bytes())
    }
}

/// The translation table of a card.
#[pin_data]
pub(super) struct Translations {
    #[pin]
    segments: Mutex<RangeAllocator<KVVec<Extent>>>,
    table: Table,
    /// The table, if it is in memory on the card that a BAR shows.
    window: Option<Arc<Mapping>>,
    tables: Arc<Tables>,
}

impl Translations {
    pub(super) fn new(tables: &Arc<Tables>, profile: &Profile) -> Result<Arc<Self>> {
        let table = profile.table(TableKind::Mtt);
        let window = tables.window(&table)?;
        Arc::pin_init(
            pin_init!(Self {
                segments <- new_mutex!(RangeAllocator::new(profile.mtt_segments, KVVec::new())),
                table,
                window,
                tables: tables.clone(),
            }),
            GFP_KERNEL,
        )
    }

    /// How many segments are in use.
    pub(super) fn in_use(&self) -> u32 {
        self.segments.lock().in_use()
    }

    fn allocate(&self, entries: u32) -> Result<Range<u32>> {
        let per_segment = (self.table.entry_bytes / ENTRY_BYTES).max(1);
        let count = entries.div_ceil(per_segment);
        let start = self.segments.lock().allocate(count);
        let start = start.map_err(|error| match error {
            RangeError::Exhausted => self.tables.exhausted(Object::MttSegment),
            RangeError::NoMemory => ENOMEM,
        })?;
        let segments = start..start.saturating_add(count);
        self.tables
            .pin(slice::from_ref(&self.table), segments.clone())
            .inspect_err(|_| self.segments.lock().free(start, count))?;
        Ok(segments)
    }

    fn free(&self, segments: Range<u32>) {
        self.tables
            .unpin(slice::from_ref(&self.table), segments.clone());
        let count = segments.len() as u32;
        self.segments.lock().free(segments.start, count);
    }

    /// Stores entries from byte `offset` on, and returns how many there were.
    #[inline]
    fn write(
        &self,
        offset: u64,
        count: usize,
        entries: impl Iterator<Item = u64>,
    ) -> Result<usize> {
        match (self.tables.icm(), &self.window) {
            (Some(icm), _) => icm.write(&self.table, offset, count, entries),
            (None, Some(window)) => window.write_all(offset as usize, count, entries),
            (None, None) => self.write_by_command(offset, &mut entries.take(count)),
        }
    }

    /// The way to hidden memory on the card.
    fn write_by_command(
        &self,
        offset: u64,
        entries: &mut dyn Iterator<Item = u64>,
    ) -> Result<usize> {
        let words = WriteEntries::HEADER_WORDS + WriteMttHeader::MAX_ENTRIES;
        let mut mailbox = KVec::with_capacity(words, GFP_KERNEL)?;
        let start = self.table.base.saturating_add(offset);
        let mut written = 0usize;
        loop {
            let first = start.saturating_add(written.saturating_mul(MttEntry::SIZE) as u64);
            mailbox.clear();
            mailbox.extend_from_slice(&[first.to_be(), 0], GFP_KERNEL)?;
            for entry in (&mut *entries).take(WriteMttHeader::MAX_ENTRIES) {
                mailbox.push(entry.to_be(), GFP_KERNEL)?;
                written = written.saturating_add(1);
            }
            if mailbox.len() == WriteEntries::HEADER_WORDS {
                return Ok(written);
            }
            // A segment has an even number of entries, so the padding lies in the same run.
            if mailbox.len() % 2 == 1 {
                mailbox.push(0, GFP_KERNEL)?;
            }
            self.tables.commands().run(WriteEntries(&mailbox))?;
        }
    }
}

/// A run of translation entries.
pub(crate) struct Translation {
    table: Arc<Translations>,
    segments: Range<u32>,
    address: u64,
    len: u32,
    page_shift: u32,
}

impl Memory {
    /// Takes `count` entries that the card fills itself, on fast registration.
    pub(crate) fn reserve_translation(&self, count: u32) -> Result<Translation> {
        if count == 0 {
            return Err(EINVAL);
        }
        let table = &self.translations;
        let mut translation = Translation {
            table: table.clone(),
            segments: table.allocate(count)?,
            address: 0,
            len: count,
            page_shift: 0,
        };
        translation.address = self
            .hardware
            .translation_address(table.table.base, translation.offset());
        Ok(translation)
    }

    /// Takes `count` entries, and fills them with the DMA addresses of `pages`.
    #[inline]
    pub(crate) fn translate(
        &self,
        count: u32,
        page_shift: u32,
        pages: impl Iterator<Item = u64>,
    ) -> Result<Translation> {
        const PRESENT: u64 = MttEntry::of(0).word(4) as u64;
        let mut translation = self.reserve_translation(count)?;
        translation.page_shift = page_shift;
        let entries = pages.map(|address| address | PRESENT);
        let written = self
            .translations
            .write(translation.offset(), count as usize, entries)?;
        // An entry left as it was would lead to someone else's page.
        match written == count as usize {
            true => Ok(translation),
            false => Err(EINVAL),
        }
    }
}

impl Translation {
    fn offset(&self) -> u64 {
        self.table.table.offset_of(self.segments.start)
    }

    /// The first entry, as contexts and MPT entries name it.
    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    /// The number of entries.
    pub(crate) fn len(&self) -> u32 {
        self.len
    }

    /// The logarithm of the pages' size; 0 until the card fills the entries.
    pub(crate) fn page_shift(&self) -> u32 {
        self.page_shift
    }
}

impl Drop for Translation {
    fn drop(&mut self) {
        self.table.free(self.segments.clone());
    }
}
