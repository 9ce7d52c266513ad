// SPDX-License-Identifier: GPL-2.0

//! The messages that share a guest's one serial port. `link.py` is the other end.

use std::io::{self, Read, Write};

/// The most that is read from a stream for one frame.
pub const CHUNK: usize = 32 << 10;

/// What a frame's payload means.
pub mod kind {
    /// The guest has booted.
    pub const HELLO: u8 = 0;
    /// Opens a channel: the target, the working folder and the command's words, between NULs.
    pub const START: u8 = 1;
    /// Standard input, or its end if empty.
    pub const INPUT: u8 = 2;
    pub const OUTPUT: u8 = 3;
    pub const ERRORS: u8 = 4;
    /// Closes a channel: one byte of exit status.
    pub const EXIT: u8 = 5;
    /// Closes a channel: the caller has gone.
    pub const HANG_UP: u8 = 6;
}

/// One message. The host opens even channels and the guest odd ones.
pub struct Frame {
    pub channel: u32,
    pub kind: u8,
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn new(channel: u32, kind: u8, payload: &[u8]) -> Self {
        Self {
            channel,
            kind,
            payload: payload.to_vec(),
        }
    }

    pub fn read(mut source: impl Read) -> io::Result<Self> {
        let mut header = [0; 9];
        source.read_exact(&mut header)?;
        let [c0, c1, c2, c3, kind, length @ ..] = header;
        let mut payload = vec![0; u32::from_le_bytes(length) as usize];
        source.read_exact(&mut payload)?;
        Ok(Self {
            channel: u32::from_le_bytes([c0, c1, c2, c3]),
            kind,
            payload,
        })
    }

    pub fn write(&self, mut sink: impl Write) -> io::Result<()> {
        let length = u32::try_from(self.payload.len()).map_err(io::Error::other)?;
        let parts = [
            &self.channel.to_le_bytes()[..],
            &[self.kind],
            &length.to_le_bytes(),
            &self.payload,
        ];
        sink.write_all(&parts.concat())
    }
}
