// SPDX-License-Identifier: GPL-2.0

//! One event queue.

use super::{
    dispatch::Dispatch,
    ring::{Place, Ring},
};
use crate::{
    firmware::{Closing, Command, Input},
    hw::{
        common::{Eqe, EventType, Opcode},
        Layout,
    },
    memory::{Access, Buffer, Memory},
    support::{
        irq::{Serving, Signal},
        opaque,
    },
    trace,
};
use kernel::prelude::*;

/// The most entries that are taken before the card is told. A ring needs as many to spare.
pub(super) const BATCH: u32 = 128;

/// One may have been taken before the loop.
const MOST_IN_LOOP: u32 = BATCH - 1;

/// What a family's context is made from.
pub(crate) struct QueueSetup<'a> {
    pub(crate) ring: &'a Buffer,
    pub(crate) log_depth: u8,
    pub(crate) signal: Signal,
    /// The MSI-X vector.
    pub(crate) vector: u8,
}

/// What differs between the families' event queues.
pub(crate) trait Hardware: Send + Sync + 'static {
    type Context: Layout;
    type Doorbell: Doorbell;

    /// Whether the owner bit flips with each pass. If not, the driver hands each entry back.
    const OWNER_IS_PARITY: bool;

    fn context(&self, setup: &QueueSetup<'_>) -> Self::Context;

    fn doorbell(&self, number: u8, depth: u32) -> Result<Self::Doorbell>;

    /// Takes INTx down, before the queues are read.
    fn clear_interrupt(&self);
}

/// The registers of one event queue.
pub(crate) trait Doorbell: Send + Sync + 'static {
    /// A completion event has been seen, and is about to be delivered.
    fn completion_seen(&self, _cqn: u32) {}

    /// Tells the card how far the queue has been read, and has it interrupt for anything further.
    fn arm(&self, consumer_index: u32);
}

struct Create<C>(u8, C);

impl<C: Layout> Command for Create<C> {
    type Output = ();

    fn opcode(&self) -> Opcode {
        Opcode::Sw2HwEq
    }

    fn modifier(&self) -> u32 {
        self.0.into()
    }

    fn input(&self) -> Input<'_> {
        Input::Mailbox(self.1.as_bytes())
    }
}

struct Destroy(u8);

impl Command for Destroy {
    /// The context, which InfiniHost is not known to leave out.
    type Output = [u32; 16];

    fn opcode(&self) -> Opcode {
        Opcode::Hw2SwEq
    }

    fn modifier(&self) -> u32 {
        self.0.into()
    }
}

/// Whether an entry is a completion event that is not to be traced.
#[inline(always)]
fn is_plain_completion(place: Place<'_>) -> bool {
    let [_, kind, ..] = place.read().word(0).to_be_bytes();
    kind == EventType::Completion.code() && !trace::event_enabled()
}

/// An event queue that the card owns.
pub(super) struct Queue<H: Hardware> {
    // Fields drop in this order: the card lets go before the ring is freed.
    _destroy: Closing<Destroy>,
    ring: Ring,
    doorbell: H::Doorbell,
    number: u8,
}

impl<H: Hardware> Queue<H> {
    /// Makes an armed queue with room for `events`.
    pub(super) fn new(
        hardware: &H,
        memory: &Memory,
        number: u8,
        events: u32,
        signal: Signal,
        vector: u8,
    ) -> Result<Self> {
        let depth = events
            .checked_add(BATCH)
            .and_then(u32::checked_next_power_of_two)
            .ok_or(EINVAL)?;
        let bytes = Eqe::SIZE.saturating_mul(depth as usize);
        let buffer = memory.allocate_buffer(bytes, memory.driver_pd(), Access::LOCAL_WRITE)?;
        let ring = Ring::new(buffer, depth)?;
        let doorbell = hardware.doorbell(number, depth)?;
        let context = hardware.context(&QueueSetup {
            ring: ring.buffer(),
            log_depth: depth.trailing_zeros() as u8,
            signal,
            vector,
        });
        memory.commands().run(Create(number, context))?;
        doorbell.arm(0);
        Ok(Self {
            _destroy: Closing::new(memory.commands(), Destroy(number)),
            ring,
            doorbell,
            number,
        })
    }

    /// Delivers the next event if it is a completion. [`Self::serve`] must follow.
    ///
    /// Most interrupts bring just that, and its handler is spared the set-up of the loop.
    #[inline(always)]
    pub(super) fn serve_first(&self, dispatch: &Dispatch, serving: Serving<'_>) {
        match self.ring.peek(H::OWNER_IS_PARITY) {
            Some(place) if is_plain_completion(place) => self.complete(place, dispatch, serving),
            _ => return,
        }
        self.ring.consume(H::OWNER_IS_PARITY);
    }

    /// Delivers a batch of events, arms the queue, and tells whether there were any.
    ///
    /// The card interrupts again if more are left, so a flood cannot hold the CPU here.
    #[inline(always)]
    pub(super) fn serve(&self, dispatch: &Dispatch, serving: Serving<'_>) -> bool {
        let mut left = MOST_IN_LOOP;
        while let Some(place) = self.ring.peek(H::OWNER_IS_PARITY) {
            if is_plain_completion(place) {
                self.complete(place, dispatch, serving);
            } else {
                self.deliver(place, dispatch, serving);
            }
            self.ring.consume(H::OWNER_IS_PARITY);
            left = opaque::number(left.wrapping_sub(1));
            if left == 0 {
                break;
            }
        }
        self.doorbell.arm(self.ring.consumer_index());
        left != MOST_IN_LOOP
    }

    #[inline(always)]
    fn complete(&self, place: Place<'_>, dispatch: &Dispatch, serving: Serving<'_>) {
        let cqn = place.read().number();
        self.doorbell.completion_seen(cqn);
        dispatch.completion(cqn, serving);
    }

    /// Traces and delivers any event.
    #[cold]
    #[inline(never)]
    fn deliver(&self, place: Place<'_>, dispatch: &Dispatch, serving: Serving<'_>) {
        let entry = place.read();
        let [_, kind, _, subtype] = entry.word(0).to_be_bytes();
        trace::event(
            dispatch.dev(),
            self.number.into(),
            kind,
            subtype,
            entry.number(),
        );
        if kind == EventType::Completion.code() {
            self.complete(place, dispatch, serving);
        } else {
            dispatch.other(&entry);
        }
    }
}
