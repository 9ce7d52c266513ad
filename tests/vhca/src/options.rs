// SPDX-License-Identifier: GPL-2.0

//! The description of a card on the command line: `NODE:MODEL[,KEY=VALUE...]`.

use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Parser, ValueEnum};

use crate::faults::Fault;

/// The cards on offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Model {
    /// InfiniHost, MT23108
    Tavor,
    /// InfiniHost III Ex, MT25208, in Tavor mode
    ArbelTavor,
    /// InfiniHost III Ex, MT25208, without memory of its own
    Arbel,
    /// InfiniHost III Lx, MT25204
    Sinai,
    /// ConnectX and ConnectX-2
    Hermon,
    /// ConnectX-3
    Connectx3,
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

/// What a ConnectX port can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Protocols {
    /// InfiniBand only
    #[default]
    Ib,
    /// Ethernet only
    Eth,
    /// Either, and cabled to InfiniBand
    Vpi,
}

/// A firmware version: major, minor and subminor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u16, pub u16, pub u16);

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text
            .split('.')
            .map(str::parse)
            .collect::<Result<Vec<_>, _>>()
            .as_deref()
        {
            Ok(&[major, minor, subminor]) => Ok(Self(major, minor, subminor)),
            _ => Err("a version is three numbers, such as 5.3.0".into()),
        }
    }
}

/// A BAR's size, such as `8M`.
fn bar_size(text: &str) -> Result<u64, String> {
    let size = format!("{text}iB")
        .parse::<ByteSize>()
        .map(|size| size.as_u64());
    size.ok()
        .filter(|size| size.is_power_of_two() && (1 << 20..=2 << 30).contains(size))
        .ok_or_else(|| "a size is a power of two from 1M to 2G".into())
}

/// One card. What is not given is as the model was sold.
#[derive(Clone, Debug, Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
#[command(override_usage = "NODE:MODEL[,KEY=VALUE...]")]
pub struct CardOptions {
    /// The number of the guest.
    pub node: u8,
    /// The kind of card.
    pub model: Model,
    /// The size of BAR 2, which holds the doorbell pages.
    #[arg(long, value_parser = bar_size)]
    pub bar2: Option<u64>,
    /// The size of on-card memory.
    #[arg(long, value_parser = bar_size)]
    pub ddr: Option<u64>,
    /// On-card memory has no BAR.
    #[arg(long, action = ArgAction::Set, value_parser = BoolishValueParser::new(), default_value = "off")]
    pub hidden: bool,
    /// The number of ports.
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=2))]
    pub ports: Option<u8>,
    /// The firmware's version, which brings that version's faults.
    #[arg(long)]
    pub fw: Option<Version>,
    /// The card has MSI-X.
    #[arg(long, action = ArgAction::Set, value_parser = BoolishValueParser::new(), default_value = "on")]
    pub msix: bool,
    /// ConnectX: what port 1 can run.
    #[arg(long)]
    pub port1: Option<Protocols>,
    /// ConnectX: what port 2 can run.
    #[arg(long)]
    pub port2: Option<Protocols>,
    /// ConnectX: send queues must be stamped, as they must unless this is off.
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub stamps: Option<bool>,
    /// Faults that are there from the start, each as `NAME[:ARGUMENT...]`.
    #[arg(long = "fault")]
    pub faults: Vec<Fault>,
}

impl FromStr for CardOptions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (node, card) = text
            .split_once(':')
            .ok_or("the guest's number and a colon come first")?;
        let mut parts = card.split(',');
        let model = parts.next().unwrap_or_default();
        let keys = parts.map(|key| format!("--{key}"));
        let words = [node.to_owned(), model.to_owned()].into_iter().chain(keys);
        Self::try_parse_from(words).map_err(|error| cause(&error))
    }
}

/// The first paragraph of a parser's error, reworded for keys, which have no dashes.
pub(crate) fn cause(error: &clap::Error) -> String {
    let text = error.to_string();
    let first = text.split("\n\n").next().unwrap_or_default();
    first.trim_start_matches("error: ").replace("'--", "'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read() {
        let text = "2:arbel-tavor,bar2=1M,ddr=64M,hidden=on,ports=1,fw=4.6.2,msix=off,fault=fail-command:NOP:2";
        let card: CardOptions = text.parse().unwrap();
        assert_eq!((card.node, card.model), (2, Model::ArbelTavor));
        assert_eq!((card.bar2, card.ddr), (Some(1 << 20), Some(64 << 20)));
        assert_eq!((card.hidden, card.msix, card.ports), (true, false, Some(1)));
        assert_eq!((card.fw, card.faults.len()), (Some(Version(4, 6, 2)), 1));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, named) in [
            ("arbel", "colon"),
            ("1:mlx5", "mlx5"),
            ("1:arbel,colour=red", "'colour"),
            ("1:arbel,bar2=3M", "power of two"),
            ("1:arbel,ports=3", "ports"),
            ("1:arbel,fw=5.1", "three numbers"),
            ("1:arbel,fault=fire", "fire"),
            ("1:arbel,fault=fail-command:NOPE", "NOPE"),
        ] {
            let error = text.parse::<CardOptions>().unwrap_err();
            assert!(error.contains(named), "{text}: {error}");
        }
    }
}
