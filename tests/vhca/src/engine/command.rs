// SPDX-License-Identifier: GPL-2.0

//! The command register, and the way from it to an answer.

use std::collections::VecDeque;

use hw::common::{Eqe, EventType, Hcr, Opcode, Status, MAILBOX_SIZE, NO_OUTPUT};
use hw::Layout;
use zerocopy::IntoBytes;

use super::{Hca, Memory};
use crate::journal::{known_bits_only, Breach};
use crate::require;

/// A command that the driver has issued.
#[derive(Clone, Copy, Debug)]
pub struct Command {
    /// What it is.
    pub opcode: Opcode,
    /// The opcode modifier.
    pub variant: u8,
    /// The input modifier, which mostly names an object or a port.
    pub number: u32,
    /// A value, or the address of the input mailbox.
    pub input: u64,
    /// The address of the output mailbox.
    pub output: u64,
}

/// Why a command failed.
#[derive(Debug)]
pub struct Refusal {
    /// What the driver is told.
    pub status: Status,
    /// The complaint, unless a sound driver can meet this status too.
    pub breach: Option<Breach>,
}

/// The end of a command: its immediate output, which is mostly zero.
pub type Outcome = Result<u64, Refusal>;

impl From<Breach> for Refusal {
    fn from(breach: Breach) -> Self {
        breach.with_status(Status::BadParameter)
    }
}

impl From<hw::UnknownCode> for Refusal {
    fn from(unknown: hw::UnknownCode) -> Self {
        Breach::from(unknown).into()
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        Self {
            status,
            breach: None,
        }
    }
}

impl Breach {
    /// Refuses a command with a status other than "bad parameter".
    pub fn with_status(self, status: Status) -> Refusal {
        Refusal {
            status,
            breach: Some(self),
        }
    }
}

/// Refuses the command, with this status and a complaint, unless the condition holds.
#[macro_export]
macro_rules! refuse_unless {
    ($condition:expr, $status:ident, $($text:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::breach!($($text)*).with_status(hw::common::Status::$status));
        }
    };
}

fn check_mailbox(address: u64, size: usize) -> Result<(), Breach> {
    require!(
        address != 0 && address % 16 == 0,
        "the mailbox at {address:#x} is not aligned"
    );
    require!(size <= MAILBOX_SIZE, "{size} bytes do not fit in a mailbox");
    Ok(())
}

impl Command {
    /// Reads the start of the input mailbox, and adds it to the trace.
    pub fn read_bytes(&self, memory: &Memory, size: usize) -> Result<Vec<u8>, Breach> {
        check_mailbox(self.input, size)?;
        let mut bytes = vec![0; size];
        memory.read(self.input, &mut bytes)?;
        memory
            .journal
            .trace(self.opcode.name(), self.number, &bytes);
        Ok(bytes)
    }

    /// Reads the input mailbox, which must have no unknown bits.
    pub fn read<T: Layout>(&self, memory: &Memory) -> Result<T, Breach> {
        let value = T::from_prefix(&self.read_bytes(memory, size_of::<T>())?);
        log::trace!("{value:?}");
        known_bits_only(value)
    }

    /// The input modifier as a structure, which must have no unknown bits.
    pub fn modifier<T: Layout>(&self) -> Result<T, Breach> {
        known_bits_only(T::from_prefix(&self.number.to_be_bytes()))
    }

    /// Fills the output mailbox.
    pub fn answer(&self, memory: &Memory, bytes: &[u8]) -> Outcome {
        check_mailbox(self.output, bytes.len())?;
        memory.write(self.output, bytes)?;
        Ok(0)
    }

    /// Ends `HW2SW_*`, whose output is optional.
    pub fn hand_back(&self, memory: &Memory, context: &[u8]) -> Outcome {
        match self.variant & NO_OUTPUT {
            0 => self.answer(memory, context),
            _ => Ok(0),
        }
    }
}

/// The command register, and the commands that wait to be run.
#[derive(Default)]
pub struct CommandRegister {
    register: Hcr,
    toggle: bool,
    issued: VecDeque<Hcr>,
}

impl CommandRegister {
    /// What the driver reads.
    pub fn register(&self) -> Hcr {
        self.register
    }

    /// Writes the word at an offset. The last word issues the command.
    pub fn write(&mut self, offset: usize, word: [u8; 4], toggles: bool) -> Result<(), Breach> {
        require!(
            !self.register.go(),
            "the command register was written while the card owned it"
        );
        self.register.as_mut_bytes()[offset..][..4].copy_from_slice(&word);
        let issued = self.register;
        if offset != Hcr::CONTROL || !issued.go() {
            return Ok(());
        }
        if issued.event() {
            self.register = issued.with_go(false);
        }
        self.issue(issued);
        let expected = toggles && !self.toggle;
        self.toggle = issued.toggle();
        require!(self.toggle == expected, "a command's toggle bit is wrong");
        Ok(())
    }

    /// Queues a command, which may have come by another way than the register.
    pub fn issue(&mut self, command: Hcr) {
        self.issued.push_back(command);
    }

    /// The oldest command that has not been run.
    pub fn take(&mut self) -> Option<Hcr> {
        self.issued.pop_front()
    }
}

impl TryFrom<Hcr> for Command {
    type Error = Refusal;

    fn try_from(issued: Hcr) -> Result<Self, Refusal> {
        let opcode = issued
            .opcode()
            .map_err(|unknown| Breach::from(unknown).with_status(Status::BadOpcode))?;
        known_bits_only(issued)?;
        Ok(Self {
            opcode,
            variant: issued.opcode_modifier(),
            number: issued.input_modifier(),
            input: issued.input(),
            output: issued.output(),
        })
    }
}

impl Hca {
    /// Tells the driver how a command ended, in the way that it asked for.
    pub fn finish_command(&mut self, issued: Hcr, outcome: Outcome) {
        let (status, output) = match outcome {
            Ok(output) => (Status::Ok, output),
            Err(Refusal { status, breach }) => {
                if let Some(breach) = breach {
                    let name = issued.opcode().map_or("a command", Opcode::name);
                    let number = issued.input_modifier();
                    self.memory
                        .journal
                        .complain(breach.during(format_args!("{name} {number:#x}")));
                }
                (status, 0)
            }
        };
        if issued.event() {
            let event = Eqe::new().with_command_token(issued.token());
            self.raise(
                EventType::Command,
                event
                    .with_command_status(status)
                    .with_command_output(output),
            );
        } else {
            self.commands.register = issued
                .with_output(output)
                .with_status(status)
                .with_go(false);
        }
    }
}
