// SPDX-License-Identifier: GPL-2.0

//! The tables that `INIT_HCA` lays out in ICM or on-card memory.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use crate::journal::Breach;
use crate::{breach, require};

/// What a table's entries stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Role {
    Qp,
    Srq,
    Cq,
    Eq,
    Mpt,
    Mtt,
    Multicast,
    /// The engine only keeps other tables from overlapping it.
    Other,
}

/// One table.
#[derive(Clone, Debug, Serialize)]
pub struct Table {
    /// Its name in messages and in `vhcactl stats`.
    #[serde(skip)]
    pub name: &'static str,
    /// An object needs its entry in every table of its role. The first holds its context.
    #[serde(skip)]
    pub role: Role,
    /// Its address.
    pub base: u64,
    /// The bytes for each object.
    pub entry_size: u64,
    /// How many entries there are, if `INIT_HCA` says.
    pub entries: Option<u64>,
    /// How many of the first entries the firmware keeps. They must be mapped before `INIT_HCA`.
    pub reserved: u64,
    /// It may lie past the size given to `SET_ICM_SIZE`, as iPXE's doorbell records do.
    #[serde(skip)]
    pub may_follow_icm: bool,
    /// The bytes up to the next table or the end of memory. `Hca::start` works it out.
    pub room: u64,
}

impl Table {
    /// A table of `2^log_entries` entries, none of them reserved.
    pub fn new(
        name: &'static str,
        role: Role,
        base: u64,
        entry_size: u64,
        log_entries: u8,
    ) -> Self {
        Self {
            entries: Some(1 << log_entries.min(40)),
            ..Self::open_ended(name, role, base, entry_size)
        }
    }

    /// A table whose size `INIT_HCA` does not give.
    pub fn open_ended(name: &'static str, role: Role, base: u64, entry_size: u64) -> Self {
        Self {
            name,
            role,
            base,
            entry_size,
            entries: None,
            reserved: 0,
            may_follow_icm: false,
            room: 0,
        }
    }

    /// Keeps the first entries for the firmware.
    #[must_use]
    pub fn reserving(self, reserved: u64) -> Self {
        Self { reserved, ..self }
    }

    /// The address of an entry.
    pub fn address(&self, index: u32) -> u64 {
        self.base + u64::from(index) * self.entry_size
    }

    /// Fails unless so many bytes lie in the part of the table that is the driver's.
    pub fn check_span(&self, address: u64, length: u64) -> Result<(), Breach> {
        let size = self
            .entries
            .map_or(self.room, |entries| entries * self.entry_size);
        let inside = address >= self.base + self.reserved * self.entry_size
            && address
                .checked_add(length)
                .is_some_and(|end| end <= self.base + size);
        require!(
            inside,
            "{length} bytes at {address:#x} are reserved or outside the {} table",
            self.name
        );
        Ok(())
    }
}

/// What `INIT_HCA` was given.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// All tables, in any order but for [`Table::role`].
    pub tables: Vec<Table>,
    /// How many entries of the multicast table the hash reaches.
    pub multicast_hash_size: u32,
    /// The UARs that queues may name.
    pub uars: Range<u32>,
    /// More values for `vhcactl stats`.
    pub settings: BTreeMap<&'static str, u64>,
}

impl Profile {
    /// The tables of a role.
    pub fn tables_of(&self, role: Role) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(move |table| table.role == role)
    }

    /// The first table of a role.
    pub fn table(&self, role: Role) -> Result<&Table, Breach> {
        self.tables_of(role)
            .next()
            .ok_or_else(|| breach!("there is no {role:?} table"))
    }

    /// The index of an object's entries. Numbers may have more bits than that.
    pub fn index(&self, role: Role, number: u32) -> u32 {
        let entries = self.tables_of(role).next().and_then(|table| table.entries);
        number & (entries.unwrap_or(1) - 1) as u32
    }

    /// Fails unless queues may name this UAR.
    pub fn check_uar(&self, uar: u32) -> Result<(), Breach> {
        require!(
            self.uars.contains(&uar),
            "UAR {uar} is outside {:?}",
            self.uars
        );
        Ok(())
    }

    /// Checks that the tables are aligned, apart and inside `memory`, and notes the room of each.
    pub(super) fn lay_out(&mut self, memory: Range<u64>) -> Result<(), Breach> {
        let mut tables: Vec<_> = self.tables.iter_mut().collect();
        tables.sort_by_key(|table| table.base);
        let (mut end, mut next) = (memory.end, "the end of memory");
        for table in tables.into_iter().rev() {
            let Table { name, base, .. } = *table;
            if table.may_follow_icm && base >= memory.end {
                continue;
            }
            require!(
                memory.contains(&base),
                "the {name} table at {base:#x} lies outside {memory:#x?}"
            );
            let entries = table.entries.unwrap_or(table.reserved.max(1));
            require!(
                entries >= table.reserved,
                "the {name} table is smaller than its reserved entries"
            );
            let size = entries * table.entry_size;
            table.room = end - base;
            require!(
                size <= table.room,
                "the {name} table of {size:#x} bytes at {base:#x} runs into {next}"
            );
            let aligned = table.entries.is_none() || base % size.next_power_of_two() == 0;
            require!(
                aligned,
                "the {name} table at {base:#x} is not aligned to its size, {size:#x}"
            );
            (end, next) = (base, name);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_layout_is_named() {
        for (base, named) in [
            (0x800, "runs into cqc"),
            (0x1400, "aligned"),
            (0x4000, "outside"),
        ] {
            let tables = vec![
                Table::new("qpc", Role::Qp, 0, 256, 4),
                Table::new("cqc", Role::Cq, base, 64, 5),
            ];
            let error = Profile {
                tables,
                ..Profile::default()
            }
            .lay_out(0..0x4000)
            .unwrap_err();
            assert!(error.0.contains(named), "{error}");
        }
    }
}
