// SPDX-License-Identifier: GPL-2.0

//! The administrator's command: shows and plans resource profiles, and applies the port policy.

mod file;
mod output;
mod ports;
mod profile;
mod switching;
mod sysfs;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use output::Format;
use std::{io, path::PathBuf, process::ExitCode};

/// Administers InfiniHost and ConnectX cards, and the ports of their fabric
#[derive(Parser)]
#[command(version, disable_help_subcommand = true)]
struct Arguments {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show or plan a card's resource profile
    #[command(subcommand)]
    Profile(profile::Command),
    /// Set link speed and width for each port of the fabric, from one file
    #[command(subcommand)]
    Ports(ports::Command),
    /// Hand cards to rthca or back to the stock driver, now and for later boots
    ///
    /// The stock driver's module options are carried over into the profile. A card that is in use
    /// is not switched without --force. A card that rthca cannot take goes to the stock driver,
    /// and the exit status is then 1. For a card that rthca holds, `use rthca` applies the profile
    /// files if they have changed.
    Use(switching::Arguments),
    /// Print the completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page, or write one for each command
    Man {
        /// Where to write the pages
        directory: Option<PathBuf>,
    },
}

/// Returns whether all was well.
fn run(Arguments { json, command }: Arguments) -> Result<bool> {
    let format = if json { Format::Json } else { Format::Text };
    match command {
        Command::Profile(command) => return command.run(format),
        Command::Ports(command) => return command.run(format),
        Command::Use(arguments) => return arguments.run(format),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "rthcactl", &mut script);
            io::Write::write_all(&mut io::stdout(), &script)?;
        }
        Command::Man {
            directory: Some(directory),
        } => clap_mangen::generate_to(Arguments::command(), directory)?,
        Command::Man { directory: None } => {
            clap_mangen::Man::new(Arguments::command()).render(&mut io::stdout())?
        }
    }
    Ok(true)
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => {}
        Err(error)
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => {}
        Err(error) => eprintln!("rthcactl: {error:#}"),
    }
    ExitCode::FAILURE
}
