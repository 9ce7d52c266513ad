// SPDX-License-Identifier: GPL-2.0

//! Bring-up and event queues.

use super::Tavor;
use crate::{
    card::{Family, Model, Plan, Report},
    events::{self, Doorbell, QueueSetup},
    firmware::{Closing, Order, Query},
    hal::{
        common::card::{bars, Strobe},
        infinihost::card::{self as infinihost, KeyRule},
        replies,
    },
    hw::{
        common::{pci::REGISTER_BAR, Opcode},
        infinihost::{registers::*, DdrInfo, EqContext, EqState, InitHca},
    },
    memory::{Booted, Memory},
    plan::{self, TableKind},
    settings::Settings,
    support::mmio::Register,
};
use kernel::prelude::*;

/// `INIT_HCA` counts the size of a translation segment from this many bytes.
const LOG_SMALLEST_SEGMENT: u32 = 6;

impl Family for Tavor {
    type InitHca = InitHca;
    type Memory = KeyRule;
    type Events = EventQueues;

    const FACTS: &'static plan::Family = &plan::family::TAVOR;

    fn boot(booted: &mut Booted, _model: &Model, _: &Settings) -> Result<Report> {
        let commands = &booted.commands;
        commands.run(Order(Opcode::SysEn))?;
        booted.card_memory = Some(Closing::new(commands, Order(Opcode::SysDis)));
        let info = infinihost::query_firmware(commands)?;
        let ddr = commands.run(Query::<DdrInfo>::card())?;
        let bars = bars(commands.function());
        infinihost::query_limits(commands, &info, |limits| {
            replies::tavor(&info, &ddr, limits, bars)
        })
    }

    fn init_hca(plan: &Plan<'_>) -> InitHca {
        let segment = plan.profile.table(TableKind::Mtt).entry_bytes;
        let size = segment
            .trailing_zeros()
            .saturating_sub(LOG_SMALLEST_SEGMENT);
        infinihost::init_hca(plan).with_mtt_segment_size(size as u8)
    }

    fn memory(_plan: &Plan<'_>) -> KeyRule {
        KeyRule::Tavor
    }

    fn events(_plan: &Plan<'_>, memory: &Memory, pin: u8) -> Result<EventQueues> {
        let function = memory.commands().function();
        // The low words: there are no more than 32 event queues.
        let low_word =
            |offset| function.register(REGISTER_BAR, eq_bit(0).0.saturating_add(offset) as u64);
        Ok(EventQueues {
            interrupt: Strobe::new(function, REGISTER_BAR, TAVOR_INTERRUPT_CLEAR as u64, pin)?,
            causes: low_word(EVENT_CAUSE)?,
            clear_causes: low_word(EVENT_CAUSE_CLEAR)?,
            doorbell: memory.doorbells.register(EQ_DOORBELL)?,
            uar: memory.kernel_uar.index(),
            pd: memory.driver_pd(),
            pin,
        })
    }
}

pub(crate) struct EventQueues {
    interrupt: Strobe,
    causes: Register<u32>,
    clear_causes: Register<u32>,
    doorbell: Register<u64>,
    uar: u32,
    pd: u32,
    pin: u8,
}

impl events::Hardware for EventQueues {
    type Context = EqContext;
    type Doorbell = QueueDoorbell;

    const OWNER_IS_PARITY: bool = false;

    fn context(&self, setup: &QueueSetup<'_>) -> EqContext {
        infinihost::event_queue(setup, EqState::TavorArmed, self.pin)
            .with_uar(self.uar)
            .with_tavor_pd(self.pd)
    }

    fn doorbell(&self, number: u8, depth: u32) -> Result<QueueDoorbell> {
        Ok(QueueDoorbell {
            register: self.doorbell.clone(),
            queue: EqDoorbell::new().with_eqn(number),
            disarm: EqDoorbell::new()
                .with_eqn(number)
                .with_command(EqCommand::DisarmCq),
            index_mask: depth.wrapping_sub(1),
        })
    }

    fn clear_interrupt(&self) {
        self.interrupt.fire();
        match self.causes.read() {
            0 => {}
            causes => self.clear_causes.write(causes),
        }
    }
}

pub(crate) struct QueueDoorbell {
    register: Register<u64>,
    queue: EqDoorbell,
    /// The same with its command, ready for each completion event.
    disarm: EqDoorbell,
    index_mask: u32,
}

impl QueueDoorbell {
    #[inline(always)]
    fn ring(&self, command: EqCommand, parameter: u32) {
        let doorbell = self.queue.with_command(command).with_parameter(parameter);
        self.register.write_raw(zerocopy::transmute!(doorbell));
    }
}

impl Doorbell for QueueDoorbell {
    #[inline(always)]
    fn completion_seen(&self, cqn: u32) {
        let doorbell = self.disarm.with_parameter(cqn);
        self.register.write_raw(zerocopy::transmute!(doorbell));
    }

    #[inline(always)]
    fn arm(&self, consumer_index: u32) {
        self.ring(
            EqCommand::SetConsumerIndex,
            consumer_index & self.index_mask,
        );
        self.ring(EqCommand::Arm, 0);
    }
}
