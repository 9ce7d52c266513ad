// SPDX-License-Identifier: GPL-2.0

//! Which driver each card gets at boot.

use super::card::{parse_address, Card, Driver};
use crate::file;
use anyhow::{anyhow, ensure, Context, Result};
use clap::ValueEnum;
use std::{collections::BTreeMap, fmt, path::Path, str::FromStr};

/// The udev rule and the initramfs hooks do nothing while this is missing.
const FILE: &str = "/etc/rthca/drivers.conf";
const DEFAULT: &str = "default";

/// A driver for each listed PCI address. The one under `None` is for all others.
#[derive(Debug, Default, PartialEq)]
pub struct Choice(BTreeMap<Option<String>, Driver>);

impl Choice {
    pub fn load() -> Result<Self> {
        let bytes = file::read_if_present(Path::new(FILE))?;
        String::from_utf8_lossy(&bytes).parse().context(FILE)
    }

    pub fn save(&self) -> Result<()> {
        let text = if self.names_rthca() {
            self.to_string()
        } else {
            String::new()
        };
        file::replace(Path::new(FILE), text.as_bytes())
    }

    pub fn set(&mut self, address: Option<String>, driver: Driver) {
        self.0.insert(address, driver);
    }

    pub fn of(&self, card: &Card) -> Driver {
        let listed = self.0.get(&Some(card.address.clone()));
        listed.or(self.0.get(&None)).copied().unwrap_or_default()
    }

    pub fn names_rthca(&self) -> bool {
        self.0.values().any(|&driver| driver == Driver::Rthca)
    }

    fn add_line(&mut self, line: &str) -> Result<()> {
        let (name, value) = line
            .split_once('=')
            .with_context(|| format!("{line:?} is not PCI-ADDRESS=DRIVER or {DEFAULT}=DRIVER"))?;
        let (name, value) = (name.trim(), value.trim());
        let address = Some(name).filter(|name| !name.eq_ignore_ascii_case(DEFAULT));
        let driver = Driver::from_str(value, true)
            .map_err(|_| anyhow!("{value:?} is neither rthca nor stock"))?;
        let earlier = self
            .0
            .insert(address.map(parse_address).transpose()?, driver);
        ensure!(
            earlier.is_none_or(|earlier| earlier == driver),
            "{name} has another driver above"
        );
        Ok(())
    }
}

impl FromStr for Choice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut choice = Self::default();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let line = line.split('#').next().unwrap_or_default().trim();
            if !line.is_empty() {
                choice
                    .add_line(line)
                    .with_context(|| format!("line {number}"))?;
            }
        }
        Ok(choice)
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# The driver that each card gets at boot. `rthcactl use` rewrites this file."
        )?;
        self.0.iter().try_for_each(|(address, driver)| {
            writeln!(f, "{}={driver}", address.as_deref().unwrap_or(DEFAULT))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edited_file_reads_like_a_written_one() {
        let choice: Choice = "\u{feff}Default = RTHCA\r\n\r\n 0A:00.0=stock # why\r\n"
            .parse()
            .unwrap();
        assert!(choice
            .to_string()
            .ends_with("\ndefault=rthca\n0000:0a:00.0=stock\n"));
        assert_eq!(choice.to_string().parse::<Choice>().unwrap(), choice);
    }

    #[test]
    fn a_listed_card_beats_the_default() {
        let of = |text: &str| {
            let card = Card {
                address: "0000:01:00.0".into(),
                family: &plan::family::ARBEL,
            };
            text.parse::<Choice>().unwrap().of(&card)
        };
        assert_eq!(of("02:00.0=rthca"), Driver::Stock);
        assert_eq!(of("default=rthca"), Driver::Rthca);
        assert_eq!(of("01:00.0=stock\ndefault=rthca"), Driver::Stock);
    }

    #[test]
    fn a_bad_line_is_named() {
        for text in [
            "\nrthca",
            "\ndefault=mlx5",
            "\nmthca0=rthca",
            "default=stock\ndefault=rthca",
        ] {
            assert_eq!(text.parse::<Choice>().unwrap_err().to_string(), "line 2");
        }
    }
}
