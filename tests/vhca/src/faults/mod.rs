// SPDX-License-Identifier: GPL-2.0

//! What can be made to go wrong with a card.

mod inject;

use std::str::FromStr;

use clap::{Parser, Subcommand};
use hw::common::{Hcr, Opcode};
use serde::{Deserialize, Serialize};

/// A fault. It lasts through resets unless it says otherwise.
#[derive(Clone, Debug, Deserialize, Serialize, Subcommand)]
pub enum Fault {
    /// Changes one byte of the next payload that the card sends, MADs aside
    Corrupt,
    /// One command fails with "internal error", and has no effect
    FailCommand(Trigger),
    /// One command gets no answer, until `answer`, CLOSE_HCA or a reset
    HangCommand(Trigger),
    /// Runs and answers the commands that hang
    Answer,
    /// Overwrites the output mailbox of every such command
    BadReply {
        /// Such as QUERY_DEV_CAP
        #[arg(value_parser = opcode)]
        command: u16,
        /// The word to write, in hexadecimal
        #[arg(value_parser = hexadecimal)]
        word: u32,
        /// The offset to write it at, in hexadecimal. Without one, it fills the first 256 bytes
        #[arg(value_parser = hexadecimal)]
        offset: Option<u32>,
    },
    /// MSI-X messages are lost
    LoseMsix,
    /// MSI-X messages are lost, and so is INTx
    LoseInterrupts,
    /// The command register stays busy
    StuckBusy,
    /// ConnectX: the reset semaphore is held
    SemaphoreHeld,
    /// ConnectX: another function owns the card
    OwnedElsewhere,
    /// The firmware runs as if an earlier kernel had started it, until a reset
    LeftRunning,
    /// Fills every EQ with entries of zeros
    ZeroEvents,
    /// Adds random entries to every EQ
    JunkEvents(Junk),
    /// Adds completions of QPs that do not exist to every CQ
    JunkCompletions(Junk),
    /// Raises events about each CQ, QP and SRQ as it is destroyed
    RacingEvents,
    /// A fatal error: the card fills its error buffer and does nothing more, until a reset
    Catastrophic,
    /// The card has fallen off the bus: all reads give ones
    AllOnes,
    /// Pulls a port's cable
    LinkDown {
        /// Counted from 1
        port: u32,
    },
    /// Plugs a port's cable in
    LinkUp {
        /// Counted from 1
        port: u32,
    },
    /// Ends the faults that last, and those that have not struck yet
    Clear,
}

/// Picks a command.
#[derive(Clone, Debug, Deserialize, Serialize, clap::Args)]
pub struct Trigger {
    /// Such as SW2HW_CQ; or `any`, which stands for all but MAD_IFC once a port is open
    #[arg(value_parser = any_opcode)]
    command: std::option::Option<u16>,
    /// So many such commands pass first
    #[arg(default_value_t = 0)]
    skip: u32,
}

/// An amount of random entries.
#[derive(Clone, Debug, Deserialize, Serialize, clap::Args)]
pub struct Junk {
    /// For each queue, as far as it has room
    #[arg(default_value_t = 16)]
    count: u32,
    /// The seed of the random numbers
    #[arg(default_value_t = 1)]
    seed: u64,
}

fn opcode(name: &str) -> Result<u16, String> {
    let opcode = Opcode::ALL
        .iter()
        .find(|opcode| opcode.name().eq_ignore_ascii_case(name));
    opcode
        .map(|opcode| opcode.code())
        .ok_or_else(|| "no firmware command has this name".into())
}

fn any_opcode(name: &str) -> Result<Option<u16>, String> {
    (name != "any").then(|| opcode(name)).transpose()
}

fn hexadecimal(text: &str) -> Result<u32, std::num::ParseIntError> {
    u32::from_str_radix(text.trim_start_matches("0x"), 16)
}

impl FromStr for Fault {
    type Err = String;

    /// Reads `NAME[:ARGUMENT...]`.
    fn from_str(text: &str) -> Result<Self, String> {
        #[derive(Parser)]
        #[command(no_binary_name = true)]
        struct Words {
            #[command(subcommand)]
            fault: Fault,
        }
        let words = Words::try_parse_from(text.split(':'));
        words
            .map(|words| words.fault)
            .map_err(|error| crate::options::cause(&error))
    }
}

/// What becomes of a command that a [`Trigger`] has picked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strike {
    Fail,
    Hang,
}

/// The faults that are in force. See [`Fault`] for each.
#[derive(Default)]
#[allow(missing_docs)]
pub struct Faults {
    corrupt: bool,
    triggers: Vec<(Trigger, Strike)>,
    /// The last command that a trigger picked.
    pub(crate) struck: Option<Opcode>,
    pub(crate) hanging: Vec<Hcr>,
    /// Commands, offsets and words.
    pub(crate) bad_replies: Vec<(u16, u32, u32)>,
    pub(crate) stuck_busy: bool,
    pub semaphore_held: bool,
    pub owned_elsewhere: bool,
    pub(crate) racing_events: bool,
    pub(crate) all_ones: bool,
}

impl Faults {
    pub(crate) fn corrupt_if_due(&mut self, payload: &mut [u8]) {
        if !payload.is_empty() && std::mem::take(&mut self.corrupt) {
            payload[payload.len() / 2] ^= 0x10;
        }
    }

    /// Counts a command against the triggers. One that the subnet may have caused is not `any`.
    pub(crate) fn strike(&mut self, opcode: Opcode, port_open: bool) -> Option<Strike> {
        let is_any = !(port_open && opcode == Opcode::MadIfc);
        let picks =
            |trigger: &Trigger| trigger.command.map_or(is_any, |code| code == opcode.code());
        let index = self
            .triggers
            .iter()
            .position(|(trigger, _)| picks(trigger))?;
        let skip = &mut self.triggers[index].0.skip;
        if *skip != 0 {
            *skip -= 1;
            return None;
        }
        self.struck = Some(opcode);
        Some(self.triggers.remove(index).1)
    }
}
