// SPDX-License-Identifier: GPL-2.0

//! Shares the serial port among the host's commands and this guest's clients.

use crate::{
    frame::{kind, Frame},
    job,
};
use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufReader},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::{mpsc, Arc, Mutex},
    thread,
};

/// The way to the host, and the open channels.
pub struct Link {
    port: Mutex<File>,
    channels: Mutex<HashMap<u32, mpsc::Sender<Frame>>>,
}

impl Link {
    pub fn send(&self, channel: u32, kind: u8, payload: &[u8]) -> io::Result<()> {
        Frame::new(channel, kind, payload).write(&*self.port.lock().unwrap())
    }

    /// Gives `handler` a thread, and the channel's frames for as long as it runs.
    fn open(
        self: &Arc<Self>,
        channel: u32,
        handler: impl FnOnce(&Self, mpsc::Receiver<Frame>) -> io::Result<()> + Send + 'static,
    ) {
        let (sender, frames) = mpsc::channel();
        self.channels.lock().unwrap().insert(channel, sender);
        let link = Arc::clone(self);
        thread::spawn(move || {
            if let Err(error) = handler(&link, frames) {
                eprintln!("vm-agent: channel {channel}: {error}");
            }
            link.channels.lock().unwrap().remove(&channel);
        });
    }

    fn deliver(&self, frame: Frame) {
        // Frames may still be under way when a channel closes.
        if let Some(channel) = self.channels.lock().unwrap().get(&frame.channel) {
            channel.send(frame).ok();
        }
    }
}

/// Serves until the host goes away.
pub fn serve(port: &Path) -> io::Result<()> {
    let port = File::options().read(true).write(true).open(port)?;
    let link = Arc::new(Link {
        port: Mutex::new(port.try_clone()?),
        channels: Mutex::default(),
    });
    let listener = UnixListener::bind(crate::SOCKET)?;
    let clients = Arc::clone(&link);
    thread::spawn(move || {
        for (channel, client) in (1..).step_by(2).zip(listener.incoming().flatten()) {
            clients.open(channel, move |link, frames| {
                relay(link, channel, &client, frames)
            });
        }
    });

    link.send(0, kind::HELLO, &[])?;
    let mut port = BufReader::new(port);
    loop {
        let frame = Frame::read(&mut port)?;
        if frame.kind == kind::START {
            link.open(frame.channel, move |link, frames| {
                job::run(link, &frame, frames)
            });
        } else {
            link.deliver(frame);
        }
    }
}

fn relay(
    link: &Link,
    channel: u32,
    client: &UnixStream,
    replies: mpsc::Receiver<Frame>,
) -> io::Result<()> {
    let sink = client.try_clone()?;
    thread::spawn(move || replies.iter().try_for_each(|frame| frame.write(&sink)));
    while let Ok(frame) = Frame::read(client) {
        link.send(channel, frame.kind, &frame.payload)?;
    }
    link.send(channel, kind::HANG_UP, &[])
}
