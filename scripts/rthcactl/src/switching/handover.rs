// SPDX-License-Identifier: GPL-2.0

//! Moves cards between drivers, and leaves none without one that could have one.

use super::card::{Card, Driver, NO_DRIVER, RTHCA};
use super::{options, system};
use crate::sysfs::read_line;
use anyhow::{anyhow, ensure, Context, Result};
use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

const MODULE: &str = "/sys/module/rthca";

/// Holds the profile files with which rthca was last offered this card. `/run` outlasts the
/// initramfs, whose files may be older. A card that is plugged in anew has another inode.
fn record_of(card: &Card) -> PathBuf {
    let inode = fs::metadata(card.path("")).map_or(0, |folder| folder.ino());
    Path::new(system::STATE).join(format!("{}-{inode}", card.address))
}

fn profile_files(card: &Card) -> Vec<u8> {
    let read = |stem| fs::read(options::profile_file(stem)).unwrap_or_default();
    [card.family.name, &card.address].map(read).join(&0)
}

/// Whether rthca has been offered the card with the profile files as they are now.
pub fn was_tried(card: &Card) -> bool {
    fs::read(record_of(card)).is_ok_and(|files| files == profile_files(card))
}

/// Whether the card lacks this driver, or is known to run on a profile that has since changed.
pub fn is_due(card: &Card, driver: Driver) -> bool {
    card.holder().as_deref() != Some(driver.name(card.family))
        || driver == Driver::Rthca && record_of(card).exists() && !was_tried(card)
}

/// Unloads rthca if it holds no card, so that it takes none that is plugged in later.
pub fn unload_if_idle(cards: &[Card]) {
    let is_idle = cards
        .iter()
        .all(|card| card.holder().as_deref() != Some(RTHCA));
    if is_idle && Path::new(MODULE).exists() {
        if let Err(error) = system::run("rmmod", &[RTHCA]) {
            eprintln!("rthcactl: {error:#}");
        }
    }
}

/// While this lives, a module that is loaded takes no card of its own accord.
pub struct Handover<'a> {
    reserved: Vec<&'a Card>,
}

impl<'a> Handover<'a> {
    pub fn new(cards: &'a [Card]) -> Result<Self> {
        let mut this = Self {
            reserved: Vec::new(),
        };
        for card in cards.iter().filter(|card| card.third_party().is_none()) {
            this.reserve(card)?;
        }
        Ok(this)
    }

    fn reserve(&mut self, card: &'a Card) -> Result<()> {
        self.reserved.push(card);
        card.reserve_for(NO_DRIVER)
    }

    /// Returns, by address, what went wrong. The kernel's log gets that too.
    pub fn run(
        mut self,
        moves: impl IntoIterator<Item = (&'a Card, Driver)>,
    ) -> BTreeMap<String, String> {
        let mut failures = BTreeMap::new();
        for (card, driver) in moves {
            let outcome = self.reserve(card).and_then(|()| match driver {
                Driver::Rthca => to_rthca(card).map_err(|cause| fall_back(card, cause)),
                Driver::Stock => to_stock(card),
            });
            if let Err(error) = outcome {
                system::log(format_args!("{}: {error:#}", card.address));
                failures.insert(card.address.clone(), format!("{error:#}"));
            }
        }
        failures
    }
}

impl Drop for Handover<'_> {
    fn drop(&mut self) {
        for card in &self.reserved {
            // This fails only for a card that has been pulled out.
            let _ = card.reserve_for("");
        }
    }
}

/// Loads a driver. A card is let go only after that has worked.
fn load(card: &Card, driver: Driver) -> Result<()> {
    for module in driver.modules(card.family) {
        let state = format!("/sys/module/{module}/initstate");
        match driver {
            // It may have come from insmod, where modprobe does not find it.
            _ if read_line(state).is_some_and(|state| state == "live") => continue,
            Driver::Rthca => system::run("modprobe", &[module])?,
            Driver::Stock => system::run("modprobe", &["--use-blacklist", module])?,
        };
        let is_present = Path::new("/sys/module").join(module).exists();
        ensure!(
            is_present,
            "modprobe's configuration keeps {module} from loading"
        );
    }
    Ok(())
}

fn to_rthca(card: &Card) -> Result<()> {
    load(card, Driver::Rthca).context("the rthca module cannot be loaded")?;
    card.unbind()?;
    fs::write(record_of(card), profile_files(card)).context(system::STATE)?;
    card.bind(RTHCA).map_err(|error| {
        let told = read_line(format!("{MODULE}/cards/{}/failure", card.address));
        let cause = told
            .filter(|cause| !cause.is_empty())
            .unwrap_or(error.to_string());
        anyhow!("rthca declined it: {cause}")
    })
}

fn to_stock(card: &Card) -> Result<()> {
    let name = Driver::Stock.name(card.family);
    load(card, Driver::Stock)?;
    card.unbind()?;
    card.bind(name)
        .with_context(|| format!("{name} does not take it"))
}

fn fall_back(card: &Card, cause: anyhow::Error) -> anyhow::Error {
    let outcome = match card.holder() {
        Some(holder) => format!("it stays with {holder}"),
        None => match to_stock(card) {
            Ok(()) => format!("it goes to {}", Driver::Stock.name(card.family)),
            Err(error) => format!("it has no driver ({error:#})"),
        },
    };
    cause.context(format!("the profile is not in force, and {outcome}"))
}
