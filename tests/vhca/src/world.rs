// SPDX-License-Identifier: GPL-2.0

//! All cards and the fabric between them, under one lock.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context;
use hw::common::PortChange;

use crate::card::{Card, Place};
use crate::complaints::Complaints;
use crate::engine::Packet;
use crate::fabric::{Event, Fabric, PortId};
use crate::options::CardOptions;

/// How often the fabric's own clock advances.
const TICK: Duration = Duration::from_millis(500);

/// Everything that is simulated.
pub struct World {
    /// The cards of all guests.
    pub cards: Vec<Card>,
    /// The subnet.
    pub fabric: Fabric,
    /// The verdict so far.
    pub complaints: Complaints,
}

impl World {
    /// Makes the cards, and cables guest 1 to the first switch, guest 2 to the second, and so on.
    pub fn new(options: &[CardOptions], switches: usize) -> anyhow::Result<Self> {
        let mut world = Self {
            cards: Vec::new(),
            fabric: Fabric::new(switches),
            complaints: Complaints::default(),
        };
        for card in options {
            let index = world
                .cards
                .iter()
                .filter(|other| other.place.node == card.node)
                .count();
            let place = Place {
                node: card.node,
                index: index.try_into()?,
            };
            let switch = usize::from(card.node.saturating_sub(1)) % switches;
            let card = Card::new(card, place, &mut world.fabric, switch)
                .with_context(|| card.model.to_string())?;
            world.cards.push(card);
        }
        Ok(world)
    }

    /// Runs until nothing is left to do but wait.
    pub fn settle(&mut self) {
        while self.step() {}
        for card in &self.cards {
            for breach in card.hca.memory.journal.take_breaches() {
                self.complaints.file(
                    card.place.node,
                    format!("card {} ({}): {breach}", card.place, card.options.model),
                );
            }
        }
    }

    fn step(&mut self) -> bool {
        let mut busy = false;
        while let Some(event) = self.fabric.next_event() {
            busy = true;
            match event {
                Event::PortActive(port) => self.report_port(port, PortChange::Active),
                Event::PortDown(port) => self.report_port(port, PortChange::Down),
                Event::Mad(port, mad) => self.deliver(port, &Packet::of_mad(port, &mad)),
            }
        }
        for index in 0..self.cards.len() {
            if self.cards[index].is_alive() {
                busy |= self.cards[index].hca.work(&self.fabric);
                while let Some(packet) = self.cards[index].hca.take_packet() {
                    busy = true;
                    for port in packet.travel(&mut self.fabric) {
                        self.deliver(port, &packet);
                    }
                }
            }
        }
        busy
    }

    fn report_port(&mut self, port: PortId, change: PortChange) {
        if let Some(card) = owner(&mut self.cards, port) {
            card.report_port(&self.fabric, port, change);
        }
    }

    fn deliver(&mut self, port: PortId, packet: &Packet) {
        if let Some(card) = owner(&mut self.cards, port) {
            card.hca.receive(&mut self.fabric, port, packet);
        }
    }

    fn next_timer(&self) -> Option<Instant> {
        self.cards
            .iter()
            .filter(|card| card.is_alive())
            .filter_map(|card| card.hca.next_timer())
            .min()
    }

    fn run_timers(&mut self, now: Instant) {
        self.fabric.tick(now);
        for card in self.cards.iter_mut().filter(|card| card.is_alive()) {
            card.hca.run_timers(&self.fabric, now);
        }
        self.settle();
    }
}

/// The card that has this port, unless it can take nothing in.
fn owner(cards: &mut [Card], port: PortId) -> Option<&mut Card> {
    cards
        .iter_mut()
        .find(|card| card.is_alive() && card.hca.ports.contains(&port))
}

/// The world, for the threads that serve QEMU and the one that keeps time.
pub struct SharedWorld {
    /// With the time at which the clock wakes by itself.
    state: Mutex<(World, Instant)>,
    clock: Condvar,
}

impl SharedWorld {
    /// Takes a world over.
    pub fn new(world: World) -> Self {
        Self {
            state: Mutex::new((world, Instant::now())),
            clock: Condvar::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, (World, Instant)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the world, and lets all that follows from it happen.
    pub fn update<T>(&self, action: impl FnOnce(&mut World) -> T) -> T {
        let (world, wakes_at) = &mut *self.lock();
        let result = action(world);
        world.settle();
        if let Some(due) = world.next_timer().filter(|due| due < wakes_at) {
            *wakes_at = due;
            self.clock.notify_one();
        }
        result
    }

    /// Runs the timers for ever, and sleeps between them.
    pub fn keep_time(&self) {
        let mut state = self.lock();
        loop {
            state.0.run_timers(Instant::now());
            let now = Instant::now();
            state.1 = state.0.next_timer().unwrap_or(now + TICK).min(now + TICK);
            // Timers that are always due must not keep the other threads out.
            let wait = state
                .1
                .saturating_duration_since(now)
                .max(Duration::from_micros(500));
            state = self
                .clock
                .wait_timeout(state, wait)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }
}
