// SPDX-License-Identifier: GPL-2.0

//! Interrupt vectors, and the event queues behind each.
//!
//! An event queue needs an entry for each CQ bound to it. So a completion vector gets a small queue
//! with its first CQ, and one for all the others only when that is full.

use super::{
    dispatch::{Dispatch, ASYNC_EVENTS},
    queue::{Hardware, Queue, BATCH},
};
use crate::{
    firmware::{Closing, Command, Input},
    hw::common::{MapEqModifier, Opcode},
    memory::Memory,
    plan::Profile,
    support::{
        count::{Count, Counted},
        irq::{self, Line, Serving, Signal},
        machine,
        order::OnceBox,
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    str::CString,
    sync::{Arc, Mutex},
};

const ASYNC_EVENTS_AT_ONCE: u32 = 1024 - BATCH;
const SMALL_QUEUE_EVENTS: u32 = 2048 - BATCH;
/// Fewer than the events, for a CQ can be armed again while its last event still waits.
const SMALL_QUEUE_CQS: u32 = 1024;
/// InfiniHost's contexts can name no more.
const MOST_VECTORS: u32 = 64;

/// `MAP_EQ`: sends the asynchronous events to a queue, or stops that.
struct Route(MapEqModifier);

impl Command for Route {
    type Output = ();

    fn opcode(&self) -> Opcode {
        Opcode::MapEq
    }

    fn modifier(&self) -> u32 {
        self.0.word(0)
    }

    fn input(&self) -> Input<'_> {
        Input::Immediate(ASYNC_EVENTS.iter().fold(0, |mask, kind| mask | kind.bit()))
    }
}

/// The queues that share an interrupt.
struct Vector<H: Hardware> {
    small: OnceBox<Queue<H>>,
    large: OnceBox<Queue<H>>,
    asynchronous: OnceBox<Queue<H>>,
    small_queue_cqs: Count,
    dispatch: Arc<Dispatch>,
    /// Only under INTx.
    level: Option<Arc<H>>,
}

impl<H: Hardware> Vector<H> {
    /// Serves the queues other than the small one, and tells whether there were events.
    #[inline(never)]
    fn serve_others(&self, serving: Serving<'_>) -> bool {
        let serve = |queue: &Queue<H>| queue.serve(&self.dispatch, serving);
        self.large.get().is_some_and(serve) | self.asynchronous.get().is_some_and(serve)
    }

    /// Serves all queues, and tells whether there were events.
    #[inline(always)]
    fn serve(&self, serving: Serving<'_>) -> bool {
        let mut found = false;
        if let Some(queue) = self.small.get() {
            found = queue.serve(&self.dispatch, serving);
        }
        if self.large.get().is_some() || self.asynchronous.get().is_some() {
            found |= self.serve_others(serving);
        }
        found
    }

    #[inline(never)]
    fn serve_level(&self, hardware: &H, serving: Serving<'_>) -> bool {
        hardware.clear_interrupt();
        self.serve(serving)
    }

    #[inline(never)]
    fn serve_message(&self, serving: Serving<'_>) {
        self.serve(serving);
    }
}

impl<H: Hardware> irq::Handler for Vector<H> {
    #[inline(always)]
    fn handle(&self, serving: Serving<'_>) -> bool {
        if let Some(hardware) = &self.level {
            return self.serve_level(hardware, serving);
        }
        if let Some(queue) = self.small.get() {
            queue.serve_first(&self.dispatch, serving);
        }
        self.serve_message(serving);
        // A message is always ours, even if an earlier pass has taken its events.
        true
    }
}

/// A CQ's share of an event queue.
pub(crate) struct Seat {
    queue_number: u8,
    interrupt: irq::Number,
    _counted: Option<Counted>,
}

impl Seat {
    pub(crate) fn queue_number(&self) -> u32 {
        self.queue_number.into()
    }

    pub(super) fn interrupt(&self) -> irq::Number {
        self.interrupt
    }
}

/// [`Vectors`] of any family.
pub(super) trait AnyVectors: Send + Sync {
    fn count(&self) -> u32;
    fn seat(&self, vector: u32) -> Result<Seat>;
    fn async_queue_number(&self) -> u32;
}

/// The interrupts of a card. The first takes the asynchronous events, and completions only if it
/// is the only one.
pub(super) struct Vectors<H: Hardware> {
    // Fields drop in this order: events stop before their queue goes.
    route: Option<Closing<Route>>,
    lines: KVec<Line<Vector<H>>>,
    hardware: Arc<H>,
    memory: Arc<Memory>,
    signal: Signal,
    first_queue: u8,
    seating: Pin<KBox<Mutex<()>>>,
}

impl<H: Hardware> Vectors<H> {
    /// Gives nothing if the machine does not deliver this kind of interrupt.
    pub(super) fn start(
        hardware: &Arc<H>,
        memory: &Arc<Memory>,
        dispatch: &Arc<Dispatch>,
        profile: &Profile,
        signal: Signal,
    ) -> Result<Option<Self>> {
        let commands = memory.commands();
        let dev = commands.function().dev();
        let queues = profile.eqs;
        let room = queues
            .end
            .min(256)
            .saturating_sub(queues.first)
            .saturating_sub(1)
            / 2;
        if room == 0 {
            dev_err!(dev, "the firmware leaves fewer than 3 event queues\n");
            return Err(ENODEV);
        }
        let wanted = machine::online_cpus()
            .min(room)
            .saturating_add(1)
            .min(MOST_VECTORS.min(profile.max_msix_vectors.max(1)));
        let vectors = match irq::Vectors::allocate(commands.function(), signal, wanted) {
            Ok(vectors) => vectors,
            Err(ENOMEM) => return Err(ENOMEM),
            Err(_) => return Ok(None),
        };

        let mut this = Self {
            route: None,
            lines: KVec::new(),
            hardware: hardware.clone(),
            memory: memory.clone(),
            signal,
            first_queue: queues.first as u8,
            seating: KBox::pin_init(new_mutex!(()), GFP_KERNEL)?,
        };
        for index in 0..vectors.count() {
            let name = match (index.checked_sub(1), vectors.count()) {
                (None, 1) => CString::try_from_fmt(fmt!("rthca@pci:{}", dev.name())),
                (None, _) => CString::try_from_fmt(fmt!("rthca-async@pci:{}", dev.name())),
                (Some(n), _) => CString::try_from_fmt(fmt!("rthca-comp{n}@pci:{}", dev.name())),
            }?;
            let vector = Vector {
                small: OnceBox::new(),
                large: OnceBox::new(),
                asynchronous: OnceBox::new(),
                small_queue_cqs: Count::new()?,
                dispatch: dispatch.clone(),
                level: (signal == Signal::Intx).then(|| hardware.clone()),
            };
            let line = vectors.request(index, name, vector)?;
            this.lines.push(line, GFP_KERNEL)?;
        }

        let first = this.lines.first().ok_or(ENODEV)?.handler();
        this.fill(
            &first.asynchronous,
            this.first_queue,
            ASYNC_EVENTS_AT_ONCE,
            0,
        )?;
        let route = MapEqModifier::new().with_eqn(this.first_queue.into());
        commands.run(Route(route))?;
        this.route = Some(Closing::new(commands, Route(route.with_unmap(true))));

        if commands.try_events()? {
            return Ok(Some(this));
        }
        match signal {
            Signal::MsiX => dev_warn!(dev, "MSI-X interrupts do not arrive; trying INTx\n"),
            Signal::Intx => dev_warn!(dev, "INTx interrupts do not arrive\n"),
        }
        Ok(None)
    }

    /// Makes a queue, unless it is there already.
    fn fill(&self, place: &OnceBox<Queue<H>>, number: u8, events: u32, line: u8) -> Result {
        if place.get().is_none() {
            let queue = Queue::new(
                &*self.hardware,
                &self.memory,
                number,
                events,
                self.signal,
                line,
            )?;
            place.populate(KBox::new(queue, GFP_KERNEL)?);
        }
        Ok(())
    }

    fn first_completion_line(&self) -> usize {
        usize::from(self.lines.len() > 1)
    }
}

impl<H: Hardware> AnyVectors for Vectors<H> {
    fn count(&self) -> u32 {
        self.lines
            .len()
            .saturating_sub(self.first_completion_line()) as u32
    }

    fn seat(&self, vector: u32) -> Result<Seat> {
        let line = (vector as usize).saturating_add(self.first_completion_line());
        let served = self.lines.get(line).ok_or(EINVAL)?;
        let (queues, interrupt) = (served.handler(), served.interrupt());
        // `start` has made no more lines than have room for these numbers.
        let small_number = self.first_queue.wrapping_add(((vector as u8) << 1) | 1);
        let large_number = small_number.wrapping_add(1);

        let _seating = self.seating.lock();
        if queues.small_queue_cqs.get() < SMALL_QUEUE_CQS {
            self.fill(&queues.small, small_number, SMALL_QUEUE_EVENTS, line as u8)?;
            return Ok(Seat {
                queue_number: small_number,
                interrupt,
                _counted: Some(queues.small_queue_cqs.add_one()),
            });
        }
        // The small queue may be empty again by the time that every CQ is here.
        let events = self.memory.cqs.capacity();
        self.fill(&queues.large, large_number, events, line as u8)?;
        Ok(Seat {
            queue_number: large_number,
            interrupt,
            _counted: None,
        })
    }

    fn async_queue_number(&self) -> u32 {
        self.first_queue.into()
    }
}

impl<H: Hardware> Drop for Vectors<H> {
    fn drop(&mut self) {
        self.memory.commands().stop_events();
    }
}
