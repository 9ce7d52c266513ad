// SPDX-License-Identifier: GPL-2.0

//! The guests' end of `scripts/vm`. `vm-agent serve PORT` runs commands for the host, and
//! `vm-agent on TARGET COMMAND...` asks the host to run one elsewhere.

#![forbid(unsafe_code)]

mod client;
mod frame;
mod job;
mod server;

use std::{env, io, process::ExitCode};

/// Where the server listens for clients. A path works from every network namespace.
const SOCKET: &str = "/run/vm/agent";

/// The exit status for a failure of the link rather than of the command, as in ssh.
const LINK_FAILED: u8 = 255;

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let outcome = match arguments.as_slice() {
        [mode, port] if mode == "serve" => server::serve(port.as_ref()).map(|()| 0),
        [mode, target, command @ ..] if mode == "on" && !command.is_empty() => {
            client::run(target, command)
        }
        _ => Err(io::Error::other("usage: on NODE COMMAND...")),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("on: {error}");
        LINK_FAILED
    }))
}
