// SPDX-License-Identifier: GPL-2.0

//! Bring-up and event queues.

use super::Arbel;
use crate::{
    card::{Family, Model, Plan, Report},
    events::{self, Doorbell, QueueSetup},
    firmware::{Area, Closing, Command, Order},
    hal::{
        common::card::{bars, Strobe},
        infinihost::card::{self as infinihost, register_offset, KeyRule},
        replies, Chip,
    },
    hw::{
        common::{pci::REGISTER_BAR, Opcode, Status, ICM_PAGE_SHIFT},
        infinihost::{
            registers::EQ_CONSUMER_INDEX_STRIDE, DdrInfo, EqContext, EqState, FirmwareInfo, InitHca,
        },
    },
    memory::{Booted, Memory},
    plan::{self, TableKind},
    settings::Settings,
    support::{mmio::Register, pci::Function},
};
use kernel::prelude::*;

/// Sinai's key rule takes bit 23, so the table's indices must leave that free.
const MOST_MPTS_FOR_SINAI_KEYS: u32 = 1 << 23;
const CHECKSUMS_ON: u8 = 7;

struct EnableAttachedMemory;

impl Command for EnableAttachedMemory {
    type Output = DdrInfo;

    fn opcode(&self) -> Opcode {
        Opcode::EnableLam
    }
}

impl Family for Arbel {
    type InitHca = InitHca;
    type Memory = KeyRule;
    type Events = EventQueues;

    const FACTS: &'static plan::Family = &plan::family::ARBEL;

    fn boot(booted: &mut Booted, model: &Model, _: &Settings) -> Result<Report> {
        let commands = &booted.commands;
        let info = infinihost::query_firmware(commands)?;
        match commands.try_run(EnableAttachedMemory)? {
            // Linux has always closed with this, not with `DISABLE_LAM`.
            Ok(_) => booted.card_memory = Some(Closing::new(commands, Order(Opcode::SysDis))),
            Err(Status::NoAttachedMemory) => {}
            Err(status) => return Err(commands.refused(Opcode::EnableLam, status)),
        }
        booted.firmware_area = Some(Area::run_firmware(commands, info.area_pages().into())?);
        let (is_sinai, bars) = (model.kind == Chip::Sinai, bars(commands.function()));
        infinihost::query_limits(commands, &info, |limits| {
            replies::arbel(limits, is_sinai, bars)
        })
    }

    fn init_hca(plan: &Plan<'_>) -> InitHca {
        let table = |kind| plan.profile.table(kind);
        let contexts = table(TableKind::Uarc);
        let log_pages = contexts
            .entry_bytes
            .trailing_zeros()
            .saturating_sub(ICM_PAGE_SHIFT);
        let checksums = plan.report.capabilities.features.ipoib_checksum;
        infinihost::init_hca(plan)
            .with_sinai_key_rule(Self::memory(plan) == KeyRule::Sinai)
            .with_ipoib_checksum(if checksums { CHECKSUMS_ON } else { 0 })
            .with_eec_base(table(TableKind::Eec).base)
            .with_extended_eec_base(table(TableKind::Eeec).base)
            .with_uar_context_base(contexts.base)
            .with_log_uar_context_pages(log_pages as u8)
            .with_log_uars(contexts.log_count().get() as u8)
    }

    fn memory(plan: &Plan<'_>) -> KeyRule {
        match plan.model.kind {
            Chip::Sinai if plan.profile.mpts.end <= MOST_MPTS_FOR_SINAI_KEYS => KeyRule::Sinai,
            _ => KeyRule::Arbel,
        }
    }

    fn events(plan: &Plan<'_>, memory: &Memory, pin: u8) -> Result<EventQueues> {
        let function = memory.commands().function();
        let info: FirmwareInfo = plan.report.answers.firmware();
        let clear = register_offset(info.interrupt_clear());
        Ok(EventQueues {
            interrupt: Strobe::new(function, REGISTER_BAR, clear, pin)?,
            arm_offset: register_offset(info.eq_arm()),
            indices_offset: register_offset(info.eq_consumer_indices()),
            function: function.clone(),
            pd: memory.driver_pd(),
            pin,
        })
    }
}

pub(crate) struct EventQueues {
    interrupt: Strobe,
    arm_offset: u64,
    indices_offset: u64,
    function: Function,
    pd: u32,
    pin: u8,
}

impl events::Hardware for EventQueues {
    type Context = EqContext;
    type Doorbell = QueueDoorbell;

    const OWNER_IS_PARITY: bool = false;

    fn context(&self, setup: &QueueSetup<'_>) -> EqContext {
        infinihost::event_queue(setup, EqState::ArbelArmed, self.pin).with_arbel_pd(self.pd)
    }

    fn doorbell(&self, number: u8, _depth: u32) -> Result<QueueDoorbell> {
        let index = u64::from(number).saturating_mul(EQ_CONSUMER_INDEX_STRIDE as u64);
        let index = self.indices_offset.saturating_add(index);
        Ok(QueueDoorbell {
            consumer_index: self.function.register(REGISTER_BAR, index)?,
            arm: Strobe::new(&self.function, REGISTER_BAR, self.arm_offset, number)?,
        })
    }

    fn clear_interrupt(&self) {
        self.interrupt.fire();
    }
}

pub(crate) struct QueueDoorbell {
    consumer_index: Register<u32>,
    arm: Strobe,
}

impl Doorbell for QueueDoorbell {
    #[inline(always)]
    fn arm(&self, consumer_index: u32) {
        self.consumer_index.write(consumer_index);
        self.arm.fire();
    }
}
