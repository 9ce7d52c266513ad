// SPDX-License-Identifier: GPL-2.0

//! What one command in flight needs: two mailboxes, and a place for its answer.

use super::{command::Output, Command, Input};
use crate::{
    hw::common::{Eqe, Hcr, Opcode, Status},
    support::{
        completion::Completion,
        dma::Block,
        order::{OnceBox, Shared},
        pci::Function,
    },
};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Full, Release},
    time::Delta,
};

/// The most commands in flight. Each costs two pages.
pub(super) const MAX_SLOTS: u16 = 8;

/// What a slot awaits while no event is due. No token equals it.
const NOTHING: u32 = u32::MAX;

/// A command without its type.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) opcode: Opcode,
    pub(super) opcode_modifier: u8,
    pub(super) modifier: u32,
    pub(super) input: Input<'a>,
    pub(super) output_len: usize,
}

impl<'a> Request<'a> {
    #[inline]
    pub(super) fn of<C: Command>(command: &'a C) -> Self {
        Self {
            opcode: command.opcode(),
            opcode_modifier: command.opcode_modifier(),
            modifier: command.modifier(),
            input: command.input(),
            output_len: C::Output::MAILBOX_BYTES,
        }
    }
}

struct Mailboxes {
    input: Block,
    /// How much of `input` may not be zero.
    input_len: Shared<u32>,
    output: Block,
}

/// All methods but [`Self::deliver`] are for the one command that has the slot.
#[pin_data]
pub(super) struct Slot {
    /// The slot's index in its low bits, and above them a count that exposes late answers.
    token: Shared<u32>,
    /// The token of the event that is due. Whoever takes it out decides how the wait ends.
    awaited: Atomic<u32>,
    status: Shared<u8>,
    immediate: Shared<u64>,
    #[pin]
    delivered: Completion,
    mailboxes: OnceBox<Mailboxes>,
}

impl Slot {
    pub(super) fn new(index: usize) -> impl PinInit<Self> {
        pin_init!(Self {
            token: Shared::new(index as u32),
            awaited: Atomic::new(NOTHING),
            status: Shared::new(0),
            immediate: Shared::new(0),
            delivered <- Completion::new(),
            mailboxes: OnceBox::new(),
        })
    }

    /// Allocates the mailboxes, unless it has them.
    pub(super) fn equip(&self, function: &Function) -> Result {
        if self.mailboxes.get().is_none() {
            let mailboxes = Mailboxes {
                input: Block::page(function)?,
                input_len: Shared::new(0),
                output: Block::page(function)?,
            };
            self.mailboxes.populate(KBox::new(mailboxes, GFP_KERNEL)?);
        }
        Ok(())
    }

    /// Fills the mailboxes, and returns what goes into the command register.
    #[inline]
    pub(super) fn prepare(&self, request: &Request<'_>) -> Result<Hcr> {
        let mailboxes = self.mailboxes.get().ok_or(EIO)?;
        let input = match request.input {
            Input::None => 0,
            Input::Immediate(value) => value,
            Input::Mailbox(bytes) => {
                let stale = (mailboxes.input_len.get() as usize).saturating_sub(bytes.len());
                mailboxes.input.write(0, bytes)?;
                mailboxes.input.clear(bytes.len(), stale)?;
                mailboxes.input_len.set(bytes.len() as u32);
                mailboxes.input.address()
            }
        };
        // What the firmware leaves unwritten must not be another command's answer.
        mailboxes.output.clear(0, request.output_len)?;
        Ok(Hcr::new()
            .with_opcode(request.opcode)
            .with_opcode_modifier(request.opcode_modifier)
            .with_input_modifier(request.modifier)
            .with_input(input)
            .with_output(match request.output_len {
                0 => 0,
                _ => mailboxes.output.address(),
            }))
    }

    /// Starts to await an event, and returns the token that it must have.
    #[inline]
    pub(super) fn expect_event(&self) -> u16 {
        let token = (self.token.get() as u16).wrapping_add(MAX_SLOTS);
        self.token.set(token.into());
        self.awaited.store(token.into(), Release);
        token
    }

    /// Takes the event of a command, and tells whether it was awaited.
    #[inline]
    pub(super) fn deliver(&self, event: &Eqe) -> bool {
        let token = event.command_token().into();
        let is_awaited = self.awaited.cmpxchg(token, NOTHING, Full).is_ok();
        if is_awaited {
            self.set_answer(event.command_status().ok(), event.command_output());
            self.delivered.complete();
        }
        is_awaited
    }

    /// Tells whether the event came in time.
    #[inline]
    pub(super) fn wait(&self, timeout: Delta) -> bool {
        self.delivered.wait(timeout)
    }

    /// Stops awaiting the event. One that is being delivered is not left for the next command.
    #[cold]
    pub(super) fn stop_waiting(&self) {
        if self.awaited.xchg(NOTHING, Full) == NOTHING {
            while !self.wait(Delta::from_secs(1)) {}
        }
    }

    /// `status` is `None` if the firmware gave one that has no name.
    #[inline]
    pub(super) fn set_answer(&self, status: Option<Status>, immediate: u64) {
        self.status.set(status.map_or(u8::MAX, Status::code));
        self.immediate.set(immediate);
    }

    #[inline]
    pub(super) fn status_code(&self) -> u8 {
        self.status.get()
    }

    /// The answer to the last command.
    #[inline]
    pub(super) fn answer<T: Output>(&self) -> Result<Result<T, Status>> {
        let code = self.status_code();
        if code != Status::Ok.code() {
            return Ok(Err(Status::from_code(code).unwrap_or(Status::InternalError)));
        }
        let mailboxes = self.mailboxes.get().ok_or(EIO)?;
        T::read(self.immediate.get(), &mailboxes.output).map(Ok)
    }
}
