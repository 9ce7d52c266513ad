// SPDX-License-Identifier: GPL-2.0

//! `rthcactl ports`.

mod apply;
mod changes;
mod driver;
mod fabric;
mod memory;
mod port;
mod report;
mod show;
mod smp;
mod sweep;
mod tables;
#[cfg(test)]
mod tests;
mod umad;
mod watch;
mod wish;

use crate::output::Format;
use anyhow::{ensure, Context, Result};
use clap::{Args, Subcommand};
use driver::{Driver, DEVICES};
use fabric::Fabric;
use memory::Memory;
use port_policy::{Policy, MAX_FILE_BYTES};
use report::Report;
use smp::Client;
use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};
use sweep::Sweep;
use umad::Umad;

#[derive(Subcommand)]
pub enum Command {
    /// Show what a policy would change, and which ports their peers would hold back
    ///
    /// The exit status is 1 if the file is bad, or if a port cannot be given what it asks.
    Check(CheckArguments),
    /// Change the ports that differ from a policy, and retrain the links that must change
    ///
    /// A bad file changes nothing. A port that is not on the fabric is reported, and the rest goes
    /// ahead. The exit status is 1 if the file is bad, or if a port was not given what it asks.
    Apply(ApplyArguments),
    /// Keep applying a policy, and read it again when it changes or on SIGHUP
    ///
    /// A bad edit keeps the last good policy. A port whose line is removed goes back to the
    /// default, or else to all that it supports.
    Watch(watch::Arguments),
    /// List what both ends of each link support, enable and run at
    ///
    /// A link that runs below what both ends support is marked: as capped if that is all that they
    /// enable, and otherwise as degraded.
    Show {
        /// List the switches' ports that are down as well
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        access: Access,
    },
}

#[derive(Args)]
pub struct Access {
    #[command(flatten)]
    ports: umad::Arguments,
    /// The subnet's M_Key. Other users can read a command line, so prefer the variable
    #[arg(short = 'y', long, value_name = "KEY", env = "RTHCACTL_M_KEY", hide_env_values = true, value_parser = m_key)]
    m_key: Option<u64>,
}

#[derive(Args)]
pub struct CheckArguments {
    /// The policy file
    file: PathBuf,
    /// Also retrain the links that run below what both their ends already enable
    #[arg(long)]
    retrain: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub struct ApplyArguments {
    #[command(flatten)]
    check: CheckArguments,
    /// How long to wait for the retrained links to be back
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = duration)]
    wait: Duration,
}

fn m_key(text: &str) -> Result<u64, std::num::ParseIntError> {
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    hex.map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16))
}

fn duration(text: &str) -> Result<Duration> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    };
    ensure!(duration.as_secs() <= 24 * 60 * 60, "more than a day");
    Ok(duration)
}

fn load(path: &Path) -> Result<Policy> {
    let read = || {
        let mut text = Vec::new();
        File::open(path)?
            .take(MAX_FILE_BYTES as u64 + 1)
            .read_to_end(&mut text)?;
        ensure!(
            text.len() <= MAX_FILE_BYTES,
            "the file is over {} MiB",
            MAX_FILE_BYTES >> 20
        );
        Ok(Policy::parse(&text)?)
    };
    read().with_context(|| path.display().to_string())
}

impl Access {
    fn with_client<T>(&self, work: impl FnOnce(&mut Client, &Driver) -> Result<T>) -> Result<T> {
        let mut umad = Umad::open(&self.ports)?;
        let mut client = Client::new(&mut umad, self.m_key.unwrap_or(0));
        work(&mut client, &Driver::find(Path::new(DEVICES)))
    }
}

impl CheckArguments {
    fn sweep(
        &self,
        apply: Option<Duration>,
        policy: &Policy,
        memory: &mut Memory,
    ) -> Result<Report> {
        let sweep = Sweep {
            apply,
            insistent: self.retrain,
        };
        let outcome = self
            .access
            .with_client(|client, driver| sweep.run(client, driver, policy, memory));
        outcome.map_err(|error| match error.is::<port_policy::Error>() {
            true => error.context(self.file.display().to_string()),
            false => error,
        })
    }

    fn run(&self, apply: Option<Duration>, format: Format) -> Result<bool> {
        let report = self.sweep(apply, &load(&self.file)?, &mut Memory::default())?;
        format.print(&report)?;
        Ok(!report.has_failures())
    }
}

impl Command {
    /// Returns whether every port has, or would have, what the policy asks.
    pub fn run(self, format: Format) -> Result<bool> {
        match self {
            Self::Check(arguments) => arguments.run(None, format),
            Self::Apply(ApplyArguments { check, wait }) => check.run(Some(wait), format),
            Self::Watch(arguments) => arguments.run(format),
            Self::Show { all, access } => {
                let links = access.with_client(|client, driver| {
                    show::Links::new(Fabric::discover(client)?, driver, all)
                })?;
                format.print(&links)?;
                Ok(true)
            }
        }
    }
}
