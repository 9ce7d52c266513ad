// SPDX-License-Identifier: GPL-2.0

//! Everything that the card reads and writes: bus memory, its tables and its regions.

use std::sync::atomic::{fence, Ordering};

use hw::Layout;
use rustc_hash::FxHashMap;

use super::icm::Icm;
use super::profile::{Profile, Role};
use super::region::Region;
use super::{Refusal, Spec};
use crate::journal::{Breach, Journal};
use crate::pci::dma::{AddressSpace, Direction};
use crate::{breach, refuse_unless, require};

/// The address of on-card memory: above any guest's RAM and any address that its IOMMU hands out.
pub const CARD_MEMORY: u64 = 1 << 58;

/// The card's view of memory.
pub struct Memory {
    /// The model.
    pub spec: Spec,
    /// Bus addresses.
    pub bus: AddressSpace,
    /// The card's records.
    pub journal: Journal,
    /// The tables. There are none before `INIT_HCA`.
    pub profile: Profile,
    /// The regions and windows, by MPT index.
    pub regions: FxHashMap<u32, Region>,
    /// The pages that it has borrowed.
    pub icm: Icm,
    /// What was written to the entries that the card owns, by role and index.
    contexts: FxHashMap<(Role, u32), Vec<u8>>,
}

impl Memory {
    pub(super) fn new(spec: Spec) -> Self {
        Self {
            spec,
            bus: AddressSpace::default(),
            journal: Journal::default(),
            profile: Profile::default(),
            regions: FxHashMap::default(),
            icm: Icm::default(),
            contexts: FxHashMap::default(),
        }
    }

    /// Forgets the tables and all that is in them.
    pub(super) fn close(&mut self) {
        self.profile = Profile::default();
        self.regions.clear();
        self.contexts.clear();
        self.icm.unpin_all();
    }

    /// Reads at a bus address.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Breach> {
        self.journal.counters().dma_bytes_read += bytes.len() as u64;
        self.bus
            .visit(address, bytes.len(), Direction::Read, |at, run| {
                run.copy_to(&mut bytes[at..]);
            })?;
        // What is read next must not be older than a counter or an owner bit that was read here.
        fence(Ordering::Acquire);
        Ok(())
    }

    /// Reads a structure at a bus address.
    pub fn get<T: Layout>(&self, address: u64) -> Result<T, Breach> {
        let mut value = T::default();
        self.read(address, value.as_mut_bytes())?;
        Ok(value)
    }

    /// Writes at a bus address.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Breach> {
        self.journal.counters().dma_bytes_written += bytes.len() as u64;
        self.bus
            .visit(address, bytes.len(), Direction::Write, |at, run| {
                run.copy_from(&bytes[at..])
            })
    }

    /// Writes bytes that software polls for, such as a CQE. The last byte shows after all others.
    pub fn publish(&self, address: u64, bytes: &[u8]) -> Result<(), Breach> {
        let (body, last) = bytes.split_at(bytes.len().saturating_sub(1));
        self.write(address, body)?;
        fence(Ordering::Release);
        self.write(address.wrapping_add(body.len() as u64), last)
    }

    /// Calls `visit` with the bus address of each piece of a table, and the piece's place in the range.
    fn visit_table(
        &self,
        address: u64,
        length: usize,
        mut visit: impl FnMut(u64, std::ops::Range<usize>) -> Result<(), Breach>,
    ) -> Result<(), Breach> {
        if let Some(size) = self.spec.card_memory {
            let end = address.wrapping_sub(CARD_MEMORY).checked_add(length as u64);
            require!(
                end.is_some_and(|end| end <= size),
                "{address:#x} is not in on-card memory"
            );
            return visit(address, 0..length);
        }
        let mut done = 0;
        while done < length {
            let (bus_address, run) = self.icm.translate(address.wrapping_add(done as u64))?;
            let end = length.min(done + run);
            visit(bus_address, done..end)?;
            done = end;
        }
        Ok(())
    }

    /// Reads ICM or on-card memory.
    pub fn read_table(&self, address: u64, bytes: &mut [u8]) -> Result<(), Breach> {
        self.visit_table(address, bytes.len(), |at, part| {
            self.read(at, &mut bytes[part])
        })
    }

    /// Reads a structure in ICM or on-card memory.
    pub fn get_from_table<T: Layout>(&self, address: u64) -> Result<T, Breach> {
        let mut value = T::default();
        self.read_table(address, value.as_mut_bytes())?;
        Ok(value)
    }

    /// Writes ICM or on-card memory.
    pub fn write_table(&self, address: u64, bytes: &[u8]) -> Result<(), Breach> {
        self.visit_table(address, bytes.len(), |at, part| {
            self.write(at, &bytes[part])
        })
    }

    /// Fails unless the card can write to this part of ICM or on-card memory.
    pub fn check_table(&self, address: u64, length: u64) -> Result<(), Breach> {
        self.visit_table(address, length as usize, |at, part| {
            self.bus.visit(at, part.len(), Direction::Write, |_, _| ())
        })
    }

    /// Takes an object's entries from software, and stores its context in the first. Until they are
    /// released they must stay mapped and untouched. Returns their index.
    pub(super) fn claim(
        &mut self,
        role: Role,
        number: u32,
        context: &[u8],
    ) -> Result<u32, Refusal> {
        let index = self.profile.index(role, number);
        let first = self.profile.table(role)?;
        refuse_unless!(
            u64::from(index) >= first.reserved,
            BadResource,
            "entry {index} of {} is reserved",
            first.name
        );
        refuse_unless!(
            !self.contexts.contains_key(&(role, index)),
            BadResourceState,
            "the card already owns the entry"
        );
        for table in self.profile.tables_of(role) {
            self.check_table(table.address(index), table.entry_size)
                .map_err(|breach| breach.during(table.name))?;
        }
        let stored = &context[..context.len().min(first.entry_size as usize)];
        self.write_table(first.address(index), stored)?;
        for table in self.profile.tables_of(role) {
            self.icm.pin(table.address(index), 1);
        }
        self.contexts.insert((role, index), context.to_vec());
        Ok(index)
    }

    /// Gives an object's entries back to software, and returns the context that it was made with.
    pub(super) fn release(&mut self, role: Role, number: u32) -> Result<Vec<u8>, Refusal> {
        let index = self.profile.index(role, number);
        let context = self.context(role, number)?.to_vec();
        self.contexts.remove(&(role, index));
        for table in self.profile.tables_of(role) {
            self.icm.pin(table.address(index), -1);
        }
        let table = self.profile.table(role)?;
        let mut stored = vec![0; context.len().min(table.entry_size as usize)];
        let read = self.read_table(table.address(index), &mut stored);
        if self.journal.check(read).is_some() && !context.starts_with(&stored) {
            self.journal.complain(breach!(
                "entry {index} of {} was overwritten while the card owned it",
                table.name
            ));
        }
        Ok(context)
    }

    /// The context that an object was made with.
    pub fn context(&self, role: Role, number: u32) -> Result<&[u8], Refusal> {
        let context = self.contexts.get(&(role, self.profile.index(role, number)));
        context.map(Vec::as_slice).ok_or_else(|| {
            breach!("the card does not own {role:?} {number:#x}")
                .with_status(hw::common::Status::BadResourceState)
        })
    }
}
