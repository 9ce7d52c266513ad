// SPDX-License-Identifier: GPL-2.0

//! Running commands, several at a time. Nothing here allocates once it is set up, so giving a
//! resource back cannot fail for want of memory.

use super::{
    register::CommandRegister,
    slot::{Request, Slot, MAX_SLOTS},
    Command, Health, Input,
};
use crate::{
    hw::common::{Eqe, Hcr, Opcode, Status, NOP_AT_ONCE, POLL_TOKEN},
    support::{order::Shared, pci::Function},
    trace,
};
use kernel::{
    new_condvar, new_mutex,
    prelude::*,
    sync::{Arc, CondVar, Mutex},
    time::Delta,
};

/// How long an interrupt may take to prove itself.
const INTERRUPT_TIMEOUT: Delta = Delta::from_secs(5);
/// How often a waiting command looks whether the card still lives.
const HEALTH_INTERVAL: Delta = Delta::from_millis(500);

/// The card's command interface.
#[pin_data]
pub(crate) struct Commands {
    health: Arc<Health>,
    timeout: Delta,
    by_event: Shared<bool>,
    #[pin]
    register: Mutex<CommandRegister>,
    #[pin]
    slots: [Slot; MAX_SLOTS as usize],
    /// A bit for each slot that is free.
    #[pin]
    free: Mutex<u32>,
    #[pin]
    slot_freed: CondVar,
}

impl Commands {
    /// Opens the interface of a card that has just been reset, for one polled command at a time.
    pub(crate) fn new(health: &Arc<Health>, toggles: bool, timeout: Delta) -> Result<Arc<Self>> {
        let register = CommandRegister::new(health.function(), toggles)?;
        let commands = Arc::pin_init(
            pin_init!(Self {
                health: health.clone(),
                timeout,
                by_event: Shared::new(false),
                register <- new_mutex!(register),
                slots <- pin_init::pin_init_array_from_fn(Slot::new),
                free <- new_mutex!(0),
                slot_freed <- new_condvar!(),
            }),
            GFP_KERNEL,
        )?;
        commands.allow_in_flight(0)?;
        Ok(commands)
    }

    /// Makes room for as many commands as the firmware takes at once. None may be running.
    pub(crate) fn allow_in_flight(&self, log_count: u8) -> Result {
        let count = 1usize.checked_shl(log_count.into()).unwrap_or(usize::MAX);
        for (index, slot) in self.slots.iter().enumerate().take(count) {
            slot.equip(self.function())?;
            *self.free.lock() |= 1 << index;
        }
        Ok(())
    }

    pub(crate) fn health(&self) -> &Arc<Health> {
        &self.health
    }

    #[inline]
    pub(crate) fn function(&self) -> &Function {
        self.health.function()
    }

    /// Runs a command, and logs it by name if it fails.
    pub(crate) fn run<C: Command>(&self, command: C) -> Result<C::Output> {
        let opcode = command.opcode();
        self.try_run(command)?
            .map_err(|status| self.refused(opcode, status))
    }

    /// Runs a command that the firmware may refuse in the ordinary course of things.
    pub(crate) fn try_run<C: Command>(&self, command: C) -> Result<Result<C::Output, Status>> {
        let lease = Lease::take(self)?;
        self.execute(lease.slot, &Request::of(&command), self.timeout)
            .inspect_err(|&error| self.lost(command.opcode(), error))?;
        lease.slot.answer()
    }

    /// Runs a command that takes something back from the card. Whatever the firmware does, the card
    /// no longer uses that thing afterwards.
    pub(crate) fn release<C: Command>(&self, command: C) {
        let opcode = command.opcode();
        if self.release_unless_bound(command).is_err() {
            self.give_up(opcode, Status::RegionBound);
        }
    }

    /// Like [`Self::release`], but a region with windows bound stays, and gives `EBUSY`.
    pub(crate) fn release_unless_bound<C: Command>(&self, command: C) -> Result {
        let opcode = command.opcode();
        match self.try_run(command) {
            Ok(Ok(_)) => {}
            Ok(Err(Status::RegionBound)) => return Err(EBUSY),
            Ok(Err(status)) => self.give_up(opcode, status),
            Err(_) => self.give_up(opcode, Status::InternalError),
        }
        Ok(())
    }

    #[cold]
    fn give_up(&self, opcode: Opcode, status: Status) {
        self.health
            .kill(fmt!("{} failed: {}", opcode.name(), status.name()));
    }

    /// Logs a command that the firmware refused, and gives the error for it.
    #[cold]
    pub(crate) fn refused(&self, opcode: Opcode, status: Status) -> Error {
        dev_warn_limited!(
            self.function().dev(),
            "{} failed: {}\n",
            opcode.name(),
            status.name()
        );
        match status {
            Status::BadOpcode => EOPNOTSUPP,
            Status::BadParameter | Status::BadQpState | Status::BadSize | Status::BadPacket => {
                EINVAL
            }
            Status::ResourceBusy | Status::RegionBound => EBUSY,
            Status::ExceedsLimit => ENOMEM,
            _ => EIO,
        }
    }

    /// A command that is still in the card may yet use its mailboxes and objects, so the card goes.
    #[cold]
    fn lost(&self, opcode: Opcode, error: Error) {
        if error == ETIMEDOUT {
            let seconds = self.timeout.as_millis() / 1000;
            self.health
                .kill(fmt!("{} got no answer in {seconds} s", opcode.name()));
        }
    }

    /// Switches from polling to events if an event really arrives, and tells whether one did.
    pub(crate) fn try_events(&self) -> Result<bool> {
        let request = Request {
            opcode: Opcode::Nop,
            opcode_modifier: 0,
            modifier: NOP_AT_ONCE,
            input: Input::None,
            output_len: 0,
        };
        let lease = Lease::take(self)?;
        self.by_event.set(true);
        let ran = self.execute(lease.slot, &request, INTERRUPT_TIMEOUT.min(self.timeout));
        let result = match ran.and_then(|()| lease.slot.answer::<()>()) {
            Ok(Ok(())) => return Ok(true),
            Ok(Err(status)) => Err(self.refused(Opcode::Nop, status)),
            Err(ETIMEDOUT) => Ok(false),
            Err(error) => Err(error),
        };
        self.stop_events();
        result
    }

    /// Goes back to polling.
    pub(crate) fn stop_events(&self) {
        self.by_event.set(false);
    }

    /// Takes the event of a command, and tells whether anyone was waiting for it.
    #[inline]
    pub(crate) fn deliver(&self, event: &Eqe) -> bool {
        let index = usize::from(event.command_token() % MAX_SLOTS);
        self.slots
            .get(index)
            .is_some_and(|slot| slot.deliver(event))
    }

    /// Runs a command, and leaves its answer in `slot`.
    #[inline(never)]
    fn execute(&self, slot: &Slot, request: &Request<'_>, timeout: Delta) -> Result {
        let command = slot.prepare(request)?;
        match self.by_event.get() {
            true => self.await_event(slot, command, timeout)?,
            false => self.poll(slot, command, timeout)?,
        }
        trace::command(
            self.function().dev(),
            request.opcode.code(),
            request.opcode_modifier,
            request.modifier,
            slot.status_code(),
        );
        Ok(())
    }

    #[inline(always)]
    fn post(&self, register: &mut CommandRegister, command: Hcr) -> Result {
        // A dead card may be in a reset, when its registers must be left alone.
        if self.health.is_dead() {
            return Err(EIO);
        }
        register.wait_until_free(&self.health, self.timeout)?;
        self.health.while_alive(|| register.post(command))
    }

    #[cold]
    fn poll(&self, slot: &Slot, command: Hcr, timeout: Delta) -> Result {
        let mut register = self.register.lock();
        self.post(&mut register, command.with_token(POLL_TOKEN))?;
        let status = register.wait_until_free(&self.health, timeout)?.status();
        slot.set_answer(status.ok(), register.output());
        Ok(())
    }

    #[inline(always)]
    fn await_event(&self, slot: &Slot, command: Hcr, timeout: Delta) -> Result {
        let command = command.with_token(slot.expect_event()).with_event(true);
        let posted = self.post(&mut self.register.lock(), command);
        let mut left = timeout.as_nanos();
        let answered = posted.and_then(|()| {
            while !slot.wait(HEALTH_INTERVAL) {
                self.health.check()?;
                left = left.saturating_sub(HEALTH_INTERVAL.as_nanos());
                if left <= 0 {
                    return Err(ETIMEDOUT);
                }
            }
            Ok(())
        });
        answered.inspect_err(|_| slot.stop_waiting())
    }
}

/// A slot in use.
struct Lease<'a> {
    commands: &'a Commands,
    slot: &'a Slot,
    bit: u32,
}

impl<'a> Lease<'a> {
    fn take(commands: &'a Commands) -> Result<Self> {
        let mut free = commands.free.lock();
        while *free == 0 {
            commands.slot_freed.wait(&mut free);
        }
        let index = free.trailing_zeros();
        let slot = commands.slots.get(index as usize).ok_or(EIO)?;
        let bit = 1 << index;
        *free &= !bit;
        Ok(Self {
            commands,
            slot,
            bit,
        })
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        *self.commands.free.lock() |= self.bit;
        self.commands.slot_freed.notify_one();
    }
}

/// Sends a command that undoes something when it is dropped.
pub(crate) struct Closing<C: Command> {
    commands: Arc<Commands>,
    command: Option<C>,
}

impl<C: Command> Closing<C> {
    pub(crate) fn new(commands: &Arc<Commands>, command: C) -> Self {
        Self {
            commands: commands.clone(),
            command: Some(command),
        }
    }
}

impl<C: Command> Drop for Closing<C> {
    fn drop(&mut self) {
        if let Some(command) = self.command.take() {
            self.commands.release(command);
        }
    }
}
