// SPDX-License-Identifier: GPL-2.0

//! Running commands, several at a time. Nothing here allocates once it is set up, so giving a
//! resource back cannot fail for want of memory.

use super::{command::Output, register::CommandRegister, Command, Health, Input};
use crate::{
    hw::{
        common::{Eqe, Hcr, Opcode, Status, NOP_AT_ONCE, POLL_TOKEN},
        UnknownCode,
    },
    support::{completion::Completion, dma::Block, pci::Function},
    trace,
};
use kernel::{
    new_condvar, new_mutex, new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, CondVar, Mutex, SpinLockIrq,
    },
    time::{Delta, Instant, Monotonic},
};

/// The most commands in flight. Each costs two pages.
const MAX_SLOTS: u16 = 8;
/// How long an interrupt may take to prove itself.
const INTERRUPT_TIMEOUT: Delta = Delta::from_secs(5);
/// How often a waiting command looks whether the card still lives.
const HEALTH_INTERVAL: Delta = Delta::from_millis(500);

/// How a command ended.
#[derive(Clone, Copy)]
struct Outcome {
    status: Result<Status, UnknownCode>,
    immediate: u64,
}

#[derive(Clone, Copy)]
enum Progress {
    Idle,
    Running { token: u16 },
    Done(Outcome),
}

/// Where the event of a command is delivered.
#[pin_data]
struct Waiter {
    #[pin]
    progress: SpinLockIrq<Progress>,
    #[pin]
    done: Completion,
}

/// What one command in flight needs.
struct Slot {
    /// The slot's index in its low bits, and above them a count that exposes late answers.
    token: u16,
    input: Block,
    /// How much of `input` may not be zero.
    input_len: usize,
    output: Block,
}

/// The card's command interface.
#[pin_data]
pub(crate) struct Commands {
    health: Arc<Health>,
    timeout: Delta,
    by_event: AtomicFlag,
    #[pin]
    register: Mutex<CommandRegister>,
    #[pin]
    waiters: [Waiter; MAX_SLOTS as usize],
    #[pin]
    free: Mutex<KVec<Slot>>,
    #[pin]
    slot_freed: CondVar,
}

impl Commands {
    /// Opens the interface of a card that has just been reset, for one polled command at a time.
    pub(crate) fn new(health: &Arc<Health>, toggles: bool, timeout: Delta) -> Result<Arc<Self>> {
        let register = CommandRegister::new(health.function(), toggles)?;
        let free = KVec::with_capacity(MAX_SLOTS.into(), GFP_KERNEL)?;
        let commands = Arc::pin_init(
            pin_init!(Self {
                health: health.clone(),
                timeout,
                by_event: AtomicFlag::new(false),
                register <- new_mutex!(register),
                waiters <- pin_init::pin_init_array_from_fn(|_| pin_init!(Waiter {
                    progress <- new_spinlock_irq!(Progress::Idle),
                    done <- Completion::new(),
                })),
                free <- new_mutex!(free),
                slot_freed <- new_condvar!(),
            }),
            GFP_KERNEL,
        )?;
        commands.allow_in_flight(0)?;
        Ok(commands)
    }

    /// Makes room for as many commands as the firmware takes at once. None may be running.
    pub(crate) fn allow_in_flight(&self, log_count: u8) -> Result {
        let count = 1u16.checked_shl(log_count.into()).unwrap_or(MAX_SLOTS);
        let mut free = self.free.lock();
        for token in (0..count.min(MAX_SLOTS)).skip(free.len()) {
            let slot = Slot {
                token,
                input: Block::page(self.function())?,
                input_len: 0,
                output: Block::page(self.function())?,
            };
            free.push(slot, GFP_KERNEL)?;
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
        let lease = self.lease(
            Request::of(&command),
            <C::Output as Output>::MAILBOX_BYTES,
            self.timeout,
        );
        let (lease, outcome) = lease.inspect_err(|&error| self.lost(command.opcode(), error))?;
        match outcome.status {
            Ok(Status::Ok) => Ok(Ok(lease.read(outcome.immediate)?)),
            Ok(status) => Ok(Err(status)),
            Err(_) => Ok(Err(Status::InternalError)),
        }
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
        };
        self.by_event.store(true, Relaxed);
        let result = match self.lease(request, 0, INTERRUPT_TIMEOUT.min(self.timeout)) {
            Ok((_, outcome)) => match outcome.status.unwrap_or(Status::InternalError) {
                Status::Ok => return Ok(true),
                status => Err(self.refused(Opcode::Nop, status)),
            },
            Err(ETIMEDOUT) => Ok(false),
            Err(error) => Err(error),
        };
        self.stop_events();
        result
    }

    /// Goes back to polling.
    pub(crate) fn stop_events(&self) {
        self.by_event.store(false, Relaxed);
    }

    /// Takes the event of a command, and tells whether anyone was waiting for it.
    pub(crate) fn deliver(&self, event: &Eqe) -> bool {
        let Some(waiter) = self.waiter(event.command_token()) else {
            return false;
        };
        let mut progress = waiter.progress.lock();
        if !matches!(*progress, Progress::Running { token } if token == event.command_token()) {
            return false;
        }
        *progress = Progress::Done(Outcome {
            status: event.command_status(),
            immediate: event.command_output(),
        });
        drop(progress);
        waiter.done.complete();
        true
    }

    fn waiter(&self, token: u16) -> Option<&Waiter> {
        self.waiters.get(usize::from(token % MAX_SLOTS))
    }

    /// Runs a command in a slot, which the caller keeps until it has read the output.
    #[inline(never)]
    fn lease(
        &self,
        request: Request<'_>,
        output_len: usize,
        timeout: Delta,
    ) -> Result<(Lease<'_>, Outcome)> {
        let mut lease = Lease::take(self);
        let slot = lease.slot.as_mut().ok_or(EIO)?;
        let command = slot.prepare(request, output_len)?;
        let outcome = match self.by_event.load(Relaxed) {
            true => self.await_event(command.with_token(slot.token), timeout)?,
            false => self.poll(command.with_token(POLL_TOKEN), timeout)?,
        };
        trace::command(
            self.function().dev(),
            request.opcode.code(),
            request.opcode_modifier,
            request.modifier,
            outcome.status.map_or(u8::MAX, Status::code),
        );
        Ok((lease, outcome))
    }

    fn post(&self, register: &mut CommandRegister, command: Hcr) -> Result {
        if self.health.is_dead() {
            return Err(EIO);
        }
        register.wait_until_free(&self.health, self.timeout)?;
        register.post(command);
        Ok(())
    }

    fn poll(&self, command: Hcr, timeout: Delta) -> Result<Outcome> {
        let mut register = self.register.lock();
        self.post(&mut register, command)?;
        Ok(Outcome {
            status: register.wait_until_free(&self.health, timeout)?.status(),
            immediate: register.output(),
        })
    }

    fn await_event(&self, command: Hcr, timeout: Delta) -> Result<Outcome> {
        let token = command.token();
        let waiter = self.waiter(token).ok_or(EIO)?;
        *waiter.progress.lock() = Progress::Running { token };
        let posted = self.post(&mut self.register.lock(), command.with_event(true));

        let started = Instant::<Monotonic>::now();
        let outcome = posted.and_then(|()| loop {
            waiter.done.wait(HEALTH_INTERVAL);
            if let Progress::Done(outcome) = *waiter.progress.lock() {
                break Ok(outcome);
            }
            self.health.check()?;
            if started.elapsed() > timeout {
                break Err(ETIMEDOUT);
            }
        });
        if outcome.is_err() {
            *waiter.progress.lock() = Progress::Idle;
        }
        outcome
    }
}

/// A command without its type.
#[derive(Clone, Copy)]
struct Request<'a> {
    opcode: Opcode,
    opcode_modifier: u8,
    modifier: u32,
    input: Input<'a>,
}

impl<'a> Request<'a> {
    #[inline]
    fn of(command: &'a impl Command) -> Self {
        Self {
            opcode: command.opcode(),
            opcode_modifier: command.opcode_modifier(),
            modifier: command.modifier(),
            input: command.input(),
        }
    }
}

impl Slot {
    fn prepare(&mut self, request: Request<'_>, output_len: usize) -> Result<Hcr> {
        self.token = self.token.wrapping_add(MAX_SLOTS);
        let input = match request.input {
            Input::None => 0,
            Input::Immediate(value) => value,
            Input::Mailbox(bytes) => {
                self.input.write(0, bytes)?;
                self.input
                    .clear(bytes.len(), self.input_len.saturating_sub(bytes.len()))?;
                self.input_len = bytes.len();
                self.input.address()
            }
        };
        // What the firmware leaves unwritten must not be another command's answer.
        self.output.clear(0, output_len)?;
        Ok(Hcr::new()
            .with_opcode(request.opcode)
            .with_opcode_modifier(request.opcode_modifier)
            .with_input_modifier(request.modifier)
            .with_input(input)
            .with_output(if output_len > 0 {
                self.output.address()
            } else {
                0
            }))
    }
}

/// A slot in use.
struct Lease<'a> {
    commands: &'a Commands,
    /// Empty only while the lease is dropped.
    slot: Option<Slot>,
}

impl<'a> Lease<'a> {
    fn take(commands: &'a Commands) -> Self {
        let mut free = commands.free.lock();
        while free.is_empty() {
            commands.slot_freed.wait(&mut free);
        }
        Self {
            commands,
            slot: free.pop(),
        }
    }

    #[inline]
    fn read<T: Output>(&self, immediate: u64) -> Result<T> {
        T::read(immediate, &self.slot.as_ref().ok_or(EIO)?.output)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            // The slot came from this list, so there is room.
            let _ = self.commands.free.lock().push_within_capacity(slot);
            self.commands.slot_freed.notify_one();
        }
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
