// SPDX-License-Identifier: GPL-2.0

//! What `rthcactl use` prints.

use super::card::{Card, Driver};
use super::{choice::Choice, options::Carried};
use crate::{output::cell, sysfs::names_in};
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct Entry {
    pub address: String,
    pub family: &'static str,
    pub device: Option<String>,
    pub driver: Option<String>,
    pub next_boot: Driver,
    /// Why it did not get the driver that was asked for.
    pub failure: Option<String>,
}

impl Entry {
    pub fn new(card: &Card, choice: &Choice) -> Self {
        Self {
            address: card.address.clone(),
            family: card.family.name,
            device: names_in(card.path("infiniband")).pop(),
            driver: card.holder(),
            next_boot: choice.of(card),
            failure: None,
        }
    }
}

#[derive(Serialize)]
pub struct Report {
    pub cards: Vec<Entry>,
    pub options: Vec<Carried>,
    /// Why later boots may not follow the choice.
    pub boot_failure: Option<String>,
}

impl Report {
    pub fn new(cards: impl Iterator<Item = Entry>) -> Self {
        Self {
            cards: cards.collect(),
            options: Vec::new(),
            boot_failure: None,
        }
    }

    pub fn problems(&self) -> impl Iterator<Item = String> + '_ {
        let of_card = |card: &Entry| Some(format!("{}: {}", card.address, card.failure.as_ref()?));
        self.cards
            .iter()
            .filter_map(of_card)
            .chain(self.boot_failure.clone())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.cards.is_empty() {
            return writeln!(f, "There is no InfiniHost or ConnectX InfiniBand card.");
        }
        for option in &self.options {
            writeln!(f, "{option}")?;
        }
        writeln!(f, "CARD\tFAMILY\tDEVICE\tDRIVER\tNEXT BOOT")?;
        self.cards.iter().try_for_each(|card| {
            let (device, driver) = (cell(card.device.as_ref()), cell(card.driver.as_ref()));
            writeln!(
                f,
                "{}\t{}\t{device}\t{driver}\t{}",
                card.address, card.family, card.next_boot
            )
        })
    }
}
