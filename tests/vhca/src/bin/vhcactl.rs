// SPDX-License-Identifier: GPL-2.0

//! Reads the counters of virtual HCAs and injects faults into them.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use vhca::control::{self, Reply, Request};

/// Reads the counters of a guest's virtual HCAs, and injects faults into them.
#[derive(Parser)]
struct Arguments {
    /// The guest's control socket
    #[arg(long)]
    socket: PathBuf,

    #[command(flatten)]
    request: Request,
}

fn ask(arguments: &Arguments) -> anyhow::Result<Reply> {
    let stream = UnixStream::connect(&arguments.socket)
        .with_context(|| format!("cannot reach vhca at {}", arguments.socket.display()))?;
    control::send(&stream, &arguments.request)?;
    control::receive(&stream).context("vhca gave no answer")
}

fn main() -> ExitCode {
    match ask(&Arguments::parse()).unwrap_or_else(|error| Err(format!("{error:#}"))) {
        Ok(output) => {
            print!("{output}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("vhcactl: {error}");
            ExitCode::FAILURE
        }
    }
}
