// SPDX-License-Identifier: GPL-2.0

//! `rthcactl use`: hands cards to rthca or to the stock driver, now and for later boots.
//!
//! rthca is blacklisted, so nothing loads it by its aliases. At each boot a udev rule runs
//! `rthcactl use --boot` before the stock driver is loaded, and that follows the recorded choice.

mod card;
mod choice;
mod handover;
mod options;
mod report;
mod system;
mod users;

use crate::output::Format;
use anyhow::{bail, ensure, Context, Result};
use card::{Card, Driver};
use choice::Choice;
use handover::Handover;
use report::{Entry, Report};

#[derive(clap::Args)]
pub struct Arguments {
    /// The driver to use [default: show what is in use]
    driver: Option<Driver>,
    /// The card to switch [default: every card, and those that are added later]
    #[arg(value_name = "PCI-ADDRESS")]
    address: Option<String>,
    /// Switch a card even if it is in use, or held by a third driver
    #[arg(long, requires = "driver")]
    force: bool,
    /// Leave the cards as they are until the next boot
    #[arg(long, requires = "driver", conflicts_with = "force")]
    next_boot: bool,
    /// For udev: give a card that has appeared the driver that was chosen for it
    #[arg(long, value_name = "PCI-ADDRESS", conflicts_with = "driver")]
    boot: Option<String>,
}

impl Arguments {
    /// Returns whether every card that was to be switched has its driver.
    pub fn run(self, format: Format) -> Result<bool> {
        if let Some(address) = &self.boot {
            return boot(address).inspect_err(|error| system::log(format_args!("{error:#}")));
        }
        let report = match self.driver {
            Some(driver) => self.switch(driver)?,
            None => {
                let choice = Choice::load()?;
                let cards = Card::all()?;
                Report::new(cards.iter().map(|card| Entry::new(card, &choice)))
            }
        };
        format.print(&report)?;
        Ok(report
            .problems()
            .inspect(|problem| eprintln!("rthcactl: {problem}"))
            .count()
            == 0)
    }

    fn switch(&self, driver: Driver) -> Result<Report> {
        let cards = Card::all()?;
        let address = self
            .address
            .as_deref()
            .map(card::parse_address)
            .transpose()?;
        let is_named = |card: &&Card| address.as_ref().is_none_or(|named| *named == card.address);
        let named: Vec<&Card> = cards.iter().filter(is_named).collect();
        // Going back must work whatever has become of the cards.
        if named.is_empty() && (driver == Driver::Rthca || address.is_some()) {
            let place = address
                .map(|address| format!(" at {address}"))
                .unwrap_or_default();
            bail!("there is no InfiniHost or ConnectX InfiniBand card{place}");
        }
        let _lock = system::lock()?;

        let mut choice = match address {
            Some(_) => Choice::load()?,
            None => Choice::default(),
        };
        choice.set(address, driver);
        let carrying = match driver {
            Driver::Rthca => options::carry_over(&named)?,
            Driver::Stock => options::take_back(&choice, &cards)?,
        };

        let is_moving = |card: &&Card| !self.next_boot && handover::is_due(card, driver);
        let moving: Vec<&Card> = named.iter().copied().filter(is_moving).collect();
        for card in &moving {
            self.check_is_free(card)?;
        }

        let options = carrying.commit()?;
        choice.save()?;
        let mut failures = Handover::new(&cards)?.run(moving.iter().map(|card| (*card, driver)));
        if driver == Driver::Stock && !self.next_boot {
            handover::unload_if_idle(&cards);
        }

        let entries = named.iter().map(|card| Entry {
            failure: failures.remove(&card.address),
            ..Entry::new(card, &choice)
        });
        Ok(Report {
            options,
            boot_failure: system::prepare_boot(&choice)
                .err()
                .map(|error| format!("{error:#}")),
            ..Report::new(entries)
        })
    }

    fn check_is_free(&self, card: &Card) -> Result<()> {
        let address = &card.address;
        let (users, search) = users::of(card);
        let list = users.join("\n  ");
        if !self.force {
            ensure!(
                users.is_empty(),
                "{address} is in use by:\n  {list}\n\
                 Nothing was changed. Stop these, or add --force or --next-boot."
            );
            return search
                .with_context(|| format!("cannot tell who uses {address} (--force goes ahead)"));
        }
        if !users.is_empty() {
            eprintln!("rthcactl: taking {address} from:\n  {list}");
            if card.holder().as_deref() == Some(card::MTHCA) {
                eprintln!(
                    "rthcactl: {} lets go only when no program has it open",
                    card::MTHCA
                );
            }
        }
        Ok(())
    }
}

/// Settles the card at `address`, and with it all that have no driver: udev is about to load the
/// stock driver, which would take those too.
fn boot(address: &str) -> Result<bool> {
    let _lock = system::lock()?;
    let (choice, cards) = (Choice::load()?, Card::all()?);
    let mut moves = Vec::new();
    for card in &cards {
        let driver = choice.of(card);
        let is_concerned = card.address == address || card.holder().is_none();
        let was_declined = driver == Driver::Rthca && handover::was_tried(card);
        if !is_concerned || was_declined || !handover::is_due(card, driver) {
            continue;
        }
        // An initramfs may lack the means for a full search.
        match users::of(card).0.as_slice() {
            [] => moves.push((card, driver)),
            users => system::log(format_args!(
                "{}: the profile is not in force; the card is left as it is, in use by {}",
                card.address,
                users.join(", ")
            )),
        }
    }
    if moves.is_empty() {
        return Ok(true);
    }
    let failures = Handover::new(&cards)?.run(moves);
    Ok(failures.is_empty())
}
