// SPDX-License-Identifier: GPL-2.0

//! One command that runs for the host.

use crate::{
    frame::{kind, Frame, CHUNK},
    server::Link,
};
use rustix::{
    event::{poll, PollFd, PollFlags},
    io::retry_on_intr,
    process::{kill_process_group, pidfd_open, Pid, PidfdFlags, Signal},
};
use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{
            ffi::OsStrExt,
            process::{CommandExt, ExitStatusExt},
        },
    },
    path::Path,
    process::{Child, ChildStdin, Command, Stdio},
    sync::mpsc,
    thread,
};

/// Runs the command that `start` names, and closes the channel with its exit status.
pub fn run(link: &Link, start: &Frame, frames: mpsc::Receiver<Frame>) -> io::Result<()> {
    let mut child = match spawn(&start.payload) {
        Ok(child) => child,
        Err(error) => {
            let message = format!("vm-agent: {error}\n");
            link.send(start.channel, kind::ERRORS, message.as_bytes())?;
            return link.send(start.channel, kind::EXIT, &[crate::LINK_FAILED]);
        }
    };
    let (group, input) = (Pid::from_child(&child), child.stdin.take());
    thread::spawn(move || obey(frames, group, input));
    forward_output(link, start.channel, &mut child)?;

    let status = child.wait()?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    let code = code.and_then(|code| code.try_into().ok());
    link.send(start.channel, kind::EXIT, &[code.unwrap_or(u8::MAX)])
}

fn spawn(request: &[u8]) -> io::Result<Child> {
    let words: Vec<_> = request.split(|&b| b == 0).map(OsStr::from_bytes).collect();
    let mut shell = Command::new("bash");
    match words.as_slice() {
        [_, _, script] => shell.arg("-c").arg(script),
        [_, _, command @ ..] => shell.args(["-c", r#"exec "$@""#, "vm"]).args(command),
        _ => return Err(io::Error::other("a request without a command")),
    };
    // The caller's folder may exist only where the caller runs.
    if Path::new(words[1]).is_dir() {
        shell.current_dir(words[1]);
    }
    shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
}

fn obey(frames: mpsc::Receiver<Frame>, group: Pid, input: Option<ChildStdin>) {
    // A command that reads no input must not keep a hang-up waiting.
    let (sender, chunks) = mpsc::channel::<Vec<u8>>();
    if let Some(mut input) = input {
        thread::spawn(move || {
            let mut chunks = chunks.iter().take_while(|chunk| !chunk.is_empty());
            chunks.try_for_each(|chunk| input.write_all(&chunk))
        });
    }
    // The command may have ended, or closed its input, at any time.
    for frame in frames {
        if frame.kind == kind::HANG_UP {
            kill_process_group(group, Signal::TERM).ok();
        } else {
            sender.send(frame.payload).ok();
        }
    }
}

/// Returns once the child has ended and its pipes are empty, even if a daemon still holds them.
fn forward_output(link: &Link, channel: u32, child: &mut Child) -> io::Result<()> {
    let ended = pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
    let pipes = [
        (kind::OUTPUT, child.stdout.take().map(OwnedFd::from)),
        (kind::ERRORS, child.stderr.take().map(OwnedFd::from)),
    ];
    let mut pipes: Vec<_> = pipes
        .into_iter()
        .filter_map(|(kind, pipe)| Some((kind, File::from(pipe?))))
        .collect();
    let mut buffer = vec![0; CHUNK];
    loop {
        // The process is polled first, so that all it wrote is seen along with its end.
        let mut watched = vec![PollFd::new(&ended, PollFlags::IN)];
        watched.extend(pipes.iter().map(|(_, p)| PollFd::new(p, PollFlags::IN)));
        retry_on_intr(|| poll(&mut watched, None))?;
        let Some(ready) = watched[1..].iter().position(|p| !p.revents().is_empty()) else {
            break;
        };
        let (kind, pipe) = &mut pipes[ready];
        match pipe.read(&mut buffer)? {
            0 => drop(pipes.remove(ready)),
            length => link.send(channel, *kind, &buffer[..length])?,
        }
    }
    // A closed pipe would kill such a daemon.
    for (_, mut pipe) in pipes {
        thread::spawn(move || io::copy(&mut pipe, &mut io::sink()));
    }
    Ok(())
}
