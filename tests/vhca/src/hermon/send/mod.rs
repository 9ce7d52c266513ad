// SPDX-License-Identifier: GPL-2.0

//! Send queues: which WQEs are the card's, and whether stale ones could be mistaken for them.

mod request;

use hw::common::wqe::{Opcode, UNIT};
use hw::common::Transport;
use hw::hermon::doorbell::SendDoorbell;
use hw::hermon::wqe::{Control, LINE, PREFETCH_BYTES, STAMP};
use hw::hermon::QpContext;
use hw::Layout;
use zerocopy::IntoBytes;

use self::request::Abilities;
use super::ring::Ring;
use super::Hermon;
use crate::engine::work::{Fetched, SendRequest};
use crate::engine::{Memory, WorkQueue};
use crate::journal::Breach;
use crate::require;

/// The most that a WQE takes of its ring.
const LARGEST_STRIDE: usize = 1024;

pub struct Sends {
    qpn: u32,
    ring: Ring,
    abilities: Abilities,
    checks_stamps: bool,
    /// The block at which the next WQE starts.
    next: u32,
    /// A doorbell has come since the queue was last found empty.
    rung: bool,
}

impl Sends {
    pub(super) fn new(
        card: &Hermon,
        qpn: u32,
        ring: Ring,
        context: &QpContext,
    ) -> Result<Self, Breach> {
        let transport = context.transport()?;
        // mlx4 gives an XRC target, which never sends, a ring of half lines.
        let smallest = if transport == Transport::Xrc {
            LINE / 2
        } else {
            LINE
        };
        require!(
            (smallest..=LARGEST_STRIDE).contains(&ring.stride),
            "send blocks cannot have {} bytes",
            ring.stride
        );
        let prefetches = !context.no_prefetch();
        require!(
            !prefetches || ring.bytes() > PREFETCH_BYTES as u64,
            "the send ring is no longer than the prefetch"
        );
        let abilities = Abilities {
            transport,
            fast_registration: context.fast_registration(),
            checksums: card.settings.ipoib_checksum(),
            silent_nops: card.model.has_silent_nops(),
        };
        Ok(Self {
            qpn,
            ring,
            abilities,
            checks_stamps: prefetches && card.checks_stamps,
            next: 0,
            rung: false,
        })
    }

    /// Whether software has handed the next WQE over. Its first word is read on its own.
    fn is_posted(&self, memory: &Memory) -> Result<bool, Breach> {
        let mut word = [0; 4];
        self.ring.read(memory, self.next, 0, &mut word)?;
        Ok(Control::from_prefix(&word).owner() == self.ring.parity(self.next))
    }

    fn read_next(&self, memory: &Memory) -> Result<Vec<u8>, Breach> {
        let mut control = Control::new();
        self.ring
            .read(memory, self.next, 0, control.as_mut_bytes())?;
        let size = usize::from(control.units()) * UNIT;
        require!(
            size != 0 && size as u64 <= self.ring.bytes(),
            "the WQE at block {} has {size} bytes",
            self.next
        );
        let mut wqe = vec![0; size];
        self.ring.read(memory, self.next, 0, &mut wqe)?;
        Ok(wqe)
    }

    /// Checks that each line that the card may have prefetched from an empty queue looks stale.
    fn check_stamps(&self, memory: &Memory) -> Result<(), Breach> {
        // Software may be writing the next WQE, but nothing beyond it until that is posted.
        let mut ahead = [0; PREFETCH_BYTES - LARGEST_STRIDE];
        self.ring
            .read(memory, self.next, LARGEST_STRIDE, &mut ahead)?;
        for (line, distance) in ahead.chunks(LINE).zip((LARGEST_STRIDE..).step_by(LINE)) {
            let start = Control::from_prefix(line);
            let block = self.next.wrapping_add((distance / self.ring.stride) as u32);
            let stale = match distance % self.ring.stride {
                0 => start.owner() != self.ring.parity(block),
                // mlx4 and libmlx4 overflow the size by which they first stamp the largest blocks.
                _ if start.word(0) == 0 => self.ring.stride == LARGEST_STRIDE,
                _ => start.word(0) & STAMP == STAMP,
            };
            require!(
                stale || self.is_posted(memory)?,
                "the line {distance} bytes past block {} is not stamped: it starts with {:#010x}",
                self.next,
                start.word(0)
            );
        }
        Ok(())
    }
}

impl WorkQueue<SendRequest> for Sends {
    /// A BlueFlame copy is as good as a doorbell, since the ring has the same WQE.
    fn ring(&mut self, memory: &Memory, doorbell: &[u8]) -> Result<(), Breach> {
        self.rung = true;
        if doorbell.len() == SendDoorbell::SIZE {
            return Ok(());
        }
        let behind =
            (self.next as u16).wrapping_sub(Control::from_prefix(doorbell).blue_flame_index());
        if behind == 0 {
            let same = self.is_posted(memory)? && self.read_next(memory)? == doorbell;
            require!(
                same,
                "the BlueFlame copy of the WQE at block {} differs from the ring's",
                self.next
            );
        }
        Ok(())
    }

    fn next(&mut self, memory: &Memory) -> Result<Option<Fetched<SendRequest>>, Breach> {
        if !self.rung {
            return Ok(None);
        }
        if !self.is_posted(memory)? {
            self.rung = false;
            if self.checks_stamps {
                self.check_stamps(memory)?;
            }
            return Ok(None);
        }
        let wqe = self.read_next(memory)?;
        memory.journal.trace("send", self.qpn, &wqe);
        let (block, control) = (self.next, Control::from_prefix(&wqe));
        self.next = block.wrapping_add(wqe.len().div_ceil(self.ring.stride) as u32);
        let silent = control.no_error_completion();
        let may_be_silent = self.abilities.silent_nops && control.opcode() == Ok(Opcode::Nop);
        require!(
            !silent || may_be_silent,
            "only a NOP can do without an error completion, from firmware 2.2.232"
        );
        Ok(Some(Fetched {
            wqe: block,
            silent,
            request: self.abilities.decode(&wqe),
        }))
    }

    fn counter(&self) -> u16 {
        self.next as u16
    }
}
