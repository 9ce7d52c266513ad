// SPDX-License-Identifier: GPL-2.0

//! `on`: stands in for a command that runs elsewhere.

use crate::frame::{kind, Frame, CHUNK};
use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, IsTerminal, Read, Write},
    os::unix::{ffi::OsStrExt, net::UnixStream},
    thread,
};

/// Runs `command` on `target` with this process's standard streams, and gives its exit status.
pub fn run(target: &OsStr, command: &[OsString]) -> io::Result<u8> {
    let server = UnixStream::connect(crate::SOCKET)?;
    let folder = env::current_dir()?;
    let mut words = vec![target.as_bytes(), folder.as_os_str().as_bytes()];
    words.extend(command.iter().map(|word| word.as_bytes()));
    Frame::new(0, kind::START, &words.join(&0)).write(&server)?;

    let input = server.try_clone()?;
    thread::spawn(move || forward_input(&input));
    loop {
        let frame = Frame::read(&server)?;
        match (frame.kind, frame.payload.as_slice()) {
            (kind::OUTPUT, bytes) => {
                io::stdout().write_all(bytes)?;
                io::stdout().flush()?;
            }
            (kind::ERRORS, bytes) => io::stderr().write_all(bytes)?,
            (kind::EXIT, &[status]) => return Ok(status),
            (other, _) => return Err(io::Error::other(format!("unexpected frame {other}"))),
        }
    }
}

fn forward_input(server: &UnixStream) -> io::Result<()> {
    // Reading a terminal would stop a job in the background.
    let mut input = Some(io::stdin()).filter(|input| !input.is_terminal());
    let mut buffer = vec![0; CHUNK];
    while let Some(Ok(length @ 1..)) = input.as_mut().map(|input| input.read(&mut buffer)) {
        Frame::new(0, kind::INPUT, &buffer[..length]).write(server)?;
    }
    Frame::new(0, kind::INPUT, &[]).write(server)
}
