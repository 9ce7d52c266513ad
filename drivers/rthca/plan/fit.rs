// SPDX-License-Identifier: GPL-2.0

//! All settings together: automatic values give way until the tables fit the card.

use super::capabilities::CapabilityError;
use super::grant::{Grant, Grants, Inputs, Limit, Unworkable};
use super::layout::{Layout, TableKind};
use super::setting::{PerSetting, Setting, Value};
use super::units::{Bytes, Log2};
use core::fmt;

type Ceilings = PerSetting<u32>;

/// Why a card gets no profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The firmware or a BAR makes no sense.
    Capabilities(CapabilityError),
    /// The least that works for a setting is more than the card allows.
    Unworkable {
        /// The setting.
        setting: Setting,
        /// The least that works.
        least: Grant,
        /// The most that the card allows.
        most: Grant,
    },
    /// The explicit values do not fit together.
    Overflow(Overflow),
}

/// A profile that is too large, even with every automatic value at its least.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overflow {
    /// The size of each table, largest first.
    pub tables: [Option<(TableKind, Log2)>; TableKind::COUNT],
    /// The room that they need.
    pub needed: u64,
    /// The room that the card has.
    pub available: u64,
    /// Whether that room is on the card, rather than ICM.
    pub on_card_memory: bool,
    /// The explicit setting that takes the most room, and its largest value that would fit.
    pub biggest: Option<(Setting, Option<u32>)>,
}

impl From<Unworkable> for Refusal {
    fn from(
        Unworkable {
            setting,
            least,
            most,
        }: Unworkable,
    ) -> Self {
        Self::Unworkable {
            setting,
            least,
            most,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Capabilities(cause) => cause.fmt(f),
            Self::Overflow(overflow) => overflow.fmt(f),
            Self::Unworkable {
                setting,
                least,
                most,
            } => {
                let limit = match most.decided_by {
                    Limit::Bar2 => "BAR 2",
                    Limit::Firmware => "the firmware",
                    _ => "the card",
                };
                let (name, least, most) = (setting.name(), least.value, most.value);
                write!(
                    f,
                    "{name} must be at least {least}, but {limit} allows only {most}"
                )
            }
        }
    }
}

impl fmt::Display for Overflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = if self.on_card_memory {
            "on-card memory"
        } else {
            "ICM"
        };
        let (needed, available) = (Bytes(self.needed), Bytes(self.available));
        write!(
            f,
            "the profile needs {needed} of {memory}, and there is {available}"
        )?;
        let mut separator = " (";
        for (kind, bytes) in self.tables.iter().flatten() {
            write!(f, "{separator}{} {}", kind.name(), Bytes(bytes.value()))?;
            separator = ", ";
        }
        match self.biggest {
            Some((setting, Some(value))) => write!(f, "); {}={value} would fit", setting.name()),
            Some((setting, None)) => write!(f, "); lower {} and others too", setting.name()),
            None => f.write_str("); no profile is smaller"),
        }
    }
}

impl Inputs<'_> {
    /// Finds the grants whose tables fit the card.
    pub(super) fn fit(&self) -> Result<Grants, Refusal> {
        let mut ceilings = Ceilings::EMPTY;
        let mut grants = self.grant(&ceilings)?;
        while !self.fits(&grants) {
            let next = self.next_to_shrink(&ceilings, &grants);
            match next {
                Some((setting, value)) => ceilings.set(setting, value),
                None => ceilings = self.lowest_ceilings(),
            }
            grants = self.grant(&ceilings)?;
            if next.is_none() && !self.fits(&grants) {
                return Err(Refusal::Overflow(self.overflow(&grants)));
            }
        }
        // The last halving may have freed enough to undo earlier, smaller ones.
        for setting in Setting::ALL {
            while let Some(ceiling) = ceilings.get(setting).filter(|&ceiling| ceiling < u32::BITS) {
                let ceiling = ceiling.saturating_add(1);
                let Some(raised) = self.fitting_with(ceilings, setting, ceiling) else {
                    break;
                };
                ceilings.set(setting, ceiling);
                grants = raised;
            }
        }
        Ok(grants)
    }

    fn bytes(&self, grants: &Grants) -> u64 {
        Layout::pack(self, grants).bytes()
    }

    fn fits(&self, grants: &Grants) -> bool {
        self.bytes(grants) <= self.resources.memory_bytes
    }

    fn grant_with(&self, mut ceilings: Ceilings, setting: Setting, value: u32) -> Option<Grants> {
        ceilings.set(setting, value);
        self.grant(&ceilings).ok()
    }

    fn fitting_with(&self, ceilings: Ceilings, setting: Setting, value: u32) -> Option<Grants> {
        self.grant_with(ceilings, setting, value)
            .filter(|grants| self.fits(grants))
    }

    /// The automatic setting to halve next, with its new value.
    ///
    /// Room beyond the default, taken for the sake of RAM, goes first. Then goes whatever saves
    /// the most, and a table's length before the size of its entries.
    fn next_to_shrink(&self, ceilings: &Ceilings, grants: &Grants) -> Option<(Setting, u32)> {
        let now = self.bytes(grants);
        let candidates = Setting::ALL.into_iter().filter_map(|setting| {
            if self.request.value(setting) != Value::Auto {
                return None;
            }
            let value = grants.get(setting)?.value.checked_sub(1)?;
            let bytes = self.bytes(&self.grant_with(*ceilings, setting, value)?);
            let surplus = setting == Setting::Mtts && Some(value) >= self.range(setting)?.default;
            (bytes < now).then_some((
                (!surplus, bytes, self.sizes_entries(setting)),
                setting,
                value,
            ))
        });
        candidates
            .min_by_key(|&(rank, ..)| rank)
            .map(|(_, setting, value)| (setting, value))
    }

    fn sizes_entries(&self, setting: Setting) -> bool {
        self.family
            .tables
            .iter()
            .any(|kind| kind.sized_by().1 == Some(setting))
    }

    fn overflow(&self, grants: &Grants) -> Overflow {
        let layout = Layout::pack(self, grants);
        let biggest = Setting::ALL
            .into_iter()
            .filter(|&setting| self.request.value(setting) != Value::Auto)
            .filter(|&setting| layout.bytes_sized_by(setting) != 0)
            .max_by_key(|&setting| (layout.bytes_sized_by(setting), !self.sizes_entries(setting)))
            .map(|setting| (setting, self.largest_that_fits(setting, grants)));
        let mut tables = [None; TableKind::COUNT];
        for (slot, (kind, table)) in tables.iter_mut().zip(layout.iter()) {
            *slot = Some((kind, Log2::floor(table.bytes)));
        }
        Overflow {
            tables,
            needed: layout.bytes(),
            available: self.resources.memory_bytes,
            on_card_memory: self.family.on_card_memory,
            biggest,
        }
    }

    /// Holds every automatic value to its least.
    fn lowest_ceilings(&self) -> Ceilings {
        let mut ceilings = Ceilings::EMPTY;
        for setting in Setting::ALL {
            if setting.attribute().is_some() && self.request.value(setting) == Value::Auto {
                ceilings.set(setting, 0);
            }
        }
        ceilings
    }

    fn largest_that_fits(&self, setting: Setting, now: &Grants) -> Option<u32> {
        let ceilings = self.lowest_ceilings();
        let mut smaller = (0..now.get(setting)?.value).rev();
        let grants = smaller.find_map(|value| self.fitting_with(ceilings, setting, value))?;
        Some(grants.get(setting)?.value)
    }
}
