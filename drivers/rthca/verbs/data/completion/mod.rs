// SPDX-License-Identifier: GPL-2.0

//! The CQs of kernel consumers: their members, arming, and standing in for a dead card.

mod meaning;
mod poll;
mod rare;

pub(crate) use meaning::Meaning;

use super::{
    pair::Pair,
    primitives::{Entries, IrqLock, Table, Watch},
    Binding, CqFormat, Family, RingMemory, Shared,
};
use crate::{
    card::Card,
    hw::common::doorbell::ArmCommand,
    plan::sizing::Ring,
    rdma::{event::CqHandle, work::Notify},
    support::{
        pci::Function,
        worker::{Alarm, Job, Worker},
    },
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Atomic, Full},
        Arc,
    },
};

/// The QPs that complete on a CQ in one direction, by number.
///
/// Each CQ has its own, under its own lock. So a poll shares nothing with other CQs, and an entry
/// with a junk number cannot reach their QPs.
type Members<F> = Table<Pair<F>>;

/// Which of a QP's queues completes on a CQ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Send,
    Receive,
}

/// The QPs of a CQ.
struct Roster<F: Family> {
    senders: Members<F>,
    receivers: Members<F>,
}

impl<F: Family> Roster<F> {
    fn members(&mut self, direction: Direction) -> &mut Members<F> {
        match direction {
            Direction::Send => &mut self.senders,
            Direction::Receive => &mut self.receivers,
        }
    }
}

impl<F: Family> Pair<F> {
    fn abandon(&self, direction: Direction) {
        match direction {
            Direction::Send => self.sends.queue.abandon(),
            Direction::Receive => self.receives.abandon(),
        }
    }

    fn has_sends(&self) -> bool {
        self.sends.queue.outstanding() != 0
    }

    fn has_receives(&self) -> bool {
        self.receives.outstanding() != 0
    }
}

/// A kernel consumer's CQ.
#[pin_data]
#[repr(C)]
pub(crate) struct CompletionQueue<F: Family> {
    /// The CQ's lock, which guards the consumption of `entries` too.
    #[pin]
    roster: IrqLock<Roster<F>>,
    entries: Entries<F::Completions>,
    format: F::Completions,
    /// A QP with an SRQ has joined.
    serves_srq: Shared<bool>,
    /// The completion events so far. Only the interrupt handler of the CQ's event queue counts.
    events: Shared<u32>,
    /// The sequence number of the latest arming. Any event makes it stale.
    armed: Atomic<u32>,
    waker: Arc<Alarm>,
    number: u32,
    function: Function,
}

impl<F: Family> CompletionQueue<F> {
    /// Notes a completion event, before the consumer hears of it and may arm the CQ again.
    #[inline(always)]
    pub(crate) fn count_event(&self) {
        self.events.set(self.events.get().wrapping_add(1));
    }

    /// The completion events so far.
    pub(crate) fn events(&self) -> u32 {
        self.events.get()
    }

    #[inline(always)]
    fn sequence(&self) -> u32 {
        self.events.get().wrapping_add(1)
    }

    #[inline(always)]
    pub(super) fn arm(&self, notify: Notify) {
        let sequence = self.sequence();
        // The exchange is a full barrier: this sees the card's death, or the waker sees this.
        self.armed.xchg(sequence, Full);
        if !self.entries.is_alive() {
            return self.waker.ring();
        }
        let command = match notify {
            Notify::Next => ArmCommand::Next,
            Notify::Solicited => ArmCommand::Solicited,
        };
        (self.format).arm(command, sequence as u8, self.entries.index());
    }

    /// Takes over from a dead card. Every request that is or will be outstanding gets flushed.
    pub(crate) fn abandon(&self) {
        let mut roster = self.roster.lock();
        self.entries.abandon();
        for direction in [Direction::Send, Direction::Receive] {
            (roster.members(direction).iter()).for_each(|pair| pair.abandon(direction));
        }
        drop(roster);
        self.waker.ring();
    }

    /// Has `consumer` told of such flushes, until the result is dropped.
    pub(crate) fn start_waking(this: &Arc<Self>, consumer: CqHandle) -> Result<Worker> {
        let waker = pin_init!(Waker {
            queue: this.clone(),
            consumer <- IrqLock::new(consumer, c"rthca_cq_waker", static_lock_class!()),
        });
        Worker::start(this.waker.clone(), Arc::pin_init(waker, GFP_KERNEL)?)
    }

    pub(super) fn waker(&self) -> Arc<Alarm> {
        self.waker.clone()
    }

    /// Starts to take the completions of one of a QP's queues.
    pub(super) fn join(&self, pair: &Arc<Pair<F>>, direction: Direction) -> Result {
        let mut spare = Members::new();
        loop {
            let mut roster = self.roster.lock();
            let members = roster.members(direction);
            members.grow_into(&mut spare);
            if let Some(room) = members.room_needed() {
                drop(roster);
                spare = Members::with_room(room)?;
                continue;
            }
            members.insert(pair.number, pair.clone());
            if direction == Direction::Receive && pair.shared.is_some() {
                self.serves_srq.set(true);
            }
            if !self.entries.is_alive() {
                pair.abandon(direction);
            }
            return Ok(());
        }
    }

    /// Ends that, and drops the completions that are waiting.
    pub(super) fn leave(&self, pair: &Pair<F>, direction: Direction) {
        let mut roster = self.roster.lock();
        if roster.members(direction).remove(pair.number, pair) {
            self.purge(pair, direction);
        }
    }

    /// Drops the waiting completions and the requests of a queue that has been reset.
    pub(super) fn forget(&self, pair: &Pair<F>, direction: Direction) {
        let _roster = self.roster.lock();
        self.purge(pair, direction);
        match direction {
            Direction::Send => pair.sends.queue.empty(),
            Direction::Receive => pair.receives.empty(),
        }
    }
}

/// Raises the events that a dead card cannot.
///
/// It is a job of its own because a consumer may post or arm under a lock that its handler takes.
#[pin_data]
struct Waker<F: Family> {
    queue: Arc<CompletionQueue<F>>,
    /// Handlers expect interrupts to be off.
    #[pin]
    consumer: IrqLock<CqHandle>,
}

impl<F: Family> Job for Waker<F> {
    fn run(&self) {
        let queue = &self.queue;
        let mut roster = queue.roster.lock();
        let has_completions = queue.entries.has_entry()
            || roster.senders.find(Pair::has_sends).is_some()
            || roster.receivers.find(Pair::has_receives).is_some();
        drop(roster);
        let sequence = queue.sequence();
        if has_completions && queue.armed.xchg(sequence.wrapping_sub(1), Full) == sequence {
            self.consumer.lock().complete();
        }
    }
}

/// The kernel's side of a CQ. That of a process's CQ has no queue.
pub(crate) struct CompletionRing<F: Family>(Watch<CompletionQueue<F>>);

impl<F: Family> CompletionRing<F> {
    pub(crate) fn absent() -> Self {
        Self(Watch::nothing())
    }

    pub(crate) fn new(card: &Card, number: u32, ring: Ring, memory: RingMemory) -> Result<Self> {
        let binding = Binding {
            card,
            number,
            memory: &Arc::new(memory, GFP_KERNEL)?,
        };
        let roster = Roster {
            senders: Members::new(),
            receivers: Members::new(),
        };
        let queue = try_pin_init!(CompletionQueue {
            roster <- IrqLock::new(roster, c"rthca_cq", static_lock_class!()),
            entries: Entries::new(binding.memory, ring)?,
            format: F::Completions::new(&binding)?,
            serves_srq: Shared::new(false),
            events: Shared::new(0),
            armed: Atomic::new(0),
            waker: Alarm::new(c"rthca_cq_wake", static_lock_class!())?,
            number,
            function: card.function.clone(),
        });
        let queue = Arc::pin_init(queue, GFP_KERNEL)?;
        Ok(Self(Watch::new(queue, |queue| &queue.entries)))
    }

    #[inline(always)]
    pub(crate) fn queue(&self) -> Option<&Arc<CompletionQueue<F>>> {
        self.0.owner()
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
