// SPDX-License-Identifier: GPL-2.0

//! Firmware commands as types.

use crate::{
    hw::common::{AdapterInfo, Opcode, MAILBOX_SIZE},
    support::dma::Block,
};
use core::marker::PhantomData;
use kernel::prelude::*;

/// A firmware command with its arguments.
pub(crate) trait Command {
    /// `()`, [`Immediate`], or the layout of the output mailbox.
    type Output: Output;

    fn opcode(&self) -> Opcode;

    /// The input modifier: most often the number of an object or a port.
    fn modifier(&self) -> u32 {
        0
    }

    fn opcode_modifier(&self) -> u8 {
        0
    }

    fn input(&self) -> Input<'_> {
        Input::None
    }
}

/// What a command hands the firmware.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    None,
    Immediate(u64),
    /// The start of the input mailbox. The rest of it reads as zeros.
    Mailbox(&'a [u8]),
}

/// What a command gets back.
pub(crate) trait Output: Sized {
    /// How much of the output mailbox the firmware writes.
    const MAILBOX_BYTES: usize;

    fn read(immediate: u64, mailbox: &Block) -> Result<Self>;
}

/// An answer that comes in the command register, or in the command's event.
pub(crate) struct Immediate(pub(crate) u64);

impl Output for Immediate {
    const MAILBOX_BYTES: usize = 0;

    fn read(immediate: u64, _mailbox: &Block) -> Result<Self> {
        Ok(Self(immediate))
    }
}

impl<T: FromBytes + IntoBytes> Output for T {
    const MAILBOX_BYTES: usize = {
        assert!(size_of::<T>() <= MAILBOX_SIZE);
        size_of::<T>()
    };

    #[inline]
    fn read(_immediate: u64, mailbox: &Block) -> Result<Self> {
        let mut value = T::new_zeroed();
        mailbox.read(0, value.as_mut_bytes())?;
        Ok(value)
    }
}

/// A command that takes nothing and answers nothing.
pub(crate) struct Order(pub(crate) Opcode);

impl Command for Order {
    type Output = ();

    fn opcode(&self) -> Opcode {
        self.0
    }
}

/// A layout that is the answer to one command.
pub(crate) trait Answer: Output {
    const OPCODE: Opcode;
}

impl Answer for AdapterInfo {
    const OPCODE: Opcode = Opcode::QueryAdapter;
}

/// The command that asks for a `T`.
pub(crate) struct Query<T> {
    modifier: u32,
    _answer: PhantomData<T>,
}

impl<T: Answer> Query<T> {
    /// Asks about the whole card.
    pub(crate) fn card() -> Self {
        Self::port(0)
    }

    pub(crate) fn port(port: u8) -> Self {
        Self {
            modifier: port.into(),
            _answer: PhantomData,
        }
    }
}

impl<T: Answer> Command for Query<T> {
    type Output = T;

    fn opcode(&self) -> Opcode {
        T::OPCODE
    }

    fn modifier(&self) -> u32 {
        self.modifier
    }
}
