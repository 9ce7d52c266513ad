// SPDX-License-Identifier: GPL-2.0

//! Bringing a card from any state to one where verbs can use it.

use crate::{
    events::{self, Events},
    firmware::{Claim, Command, Commands, Health, Protocol, Query, Version},
    hw::{common::AdapterInfo, Layout},
    memory::{self, Booted, Memory, Tables},
    plan::{self, Capabilities, Profile},
    settings::Settings,
    support::{count::Count, pci::Function, worker::Alarm},
};
use kernel::{device::Device, prelude::*, str::BStr, sync::Arc, time::Delta};

/// What is known of a card from its PCI id.
#[derive(Clone, Copy)]
pub(crate) struct Model {
    /// The chip's name, where it does not follow from the id.
    pub(crate) name: Option<&'static str>,
    pub(crate) kind: crate::hal::Chip,
    pub(crate) protocol: Protocol,
    /// Older firmware works, but has known faults.
    pub(crate) good_firmware: Version,
}

/// What the firmware has said of itself and of the card.
pub(crate) struct Report {
    pub(crate) version: Version,
    pub(crate) capabilities: Capabilities,
    pub(crate) answers: KBox<Answers>,
}

/// The firmware's answers as it gave them, for the family's own code to read.
#[derive(Zeroable)]
pub(crate) struct Answers {
    pub(crate) firmware: [u32; 64],
    pub(crate) limits: [u32; 64],
}

impl Answers {
    pub(crate) fn new() -> Result<KBox<Self>> {
        KBox::init(pin_init::init_zeroed(), GFP_KERNEL)
    }

    pub(crate) fn firmware<T: Layout>(&self) -> T {
        T::from_prefix(self.firmware.as_bytes())
    }

    pub(crate) fn limits<T: Layout>(&self) -> T {
        T::from_prefix(self.limits.as_bytes())
    }
}

/// What a family's bring-up works from, once the profile is known.
pub(crate) struct Plan<'a> {
    pub(crate) model: &'a Model,
    pub(crate) report: &'a Report,
    pub(crate) profile: &'a Profile,
}

/// What differs between the families' bring-up.
pub(crate) trait Family {
    type InitHca: Command<Output = ()>;
    type Memory: memory::Hardware + 'static;
    type Events: events::Hardware;

    const FACTS: &'static plan::Family;

    /// Starts the firmware of a card that has been reset, and asks it what the card can do.
    fn boot(booted: &mut Booted, model: &Model, settings: &Settings) -> Result<Report>;

    fn init_hca(plan: &Plan<'_>) -> Self::InitHca;

    fn memory(plan: &Plan<'_>) -> Self::Memory;

    fn events(plan: &Plan<'_>, memory: &Memory, interrupt_pin: u8) -> Result<Self::Events>;
}

/// How a card names itself.
pub(crate) struct Identity {
    pub(crate) firmware: Version,
    pub(crate) revision: u32,
    board_id: [u8; 64],
}

impl Identity {
    pub(crate) fn board_id(&self) -> &BStr {
        let text = self.board_id.split(|&byte| byte == 0).next();
        BStr::from_bytes(text.unwrap_or_default())
    }
}

/// A running card. It stops when this and every resource taken from it have been dropped.
pub(crate) struct Card {
    // Fields drop in this order: event queues go before the tables that they are in.
    pub(crate) events: Events,
    pub(crate) memory: Arc<Memory>,
    pub(crate) commands: Arc<Commands>,
    pub(crate) function: Function,
    pub(crate) model: Model,
    pub(crate) identity: Identity,
    pub(crate) capabilities: Capabilities,
    pub(crate) profile: Profile,
    /// The RC QPs of kernel consumers.
    pub(crate) connections: Count,
    answers: KBox<Answers>,
}

impl Card {
    /// Resets the card and starts it. `on_death` is rung if it fails later.
    pub(crate) fn start<F: Family>(
        function: &Function,
        model: Model,
        settings: &Settings,
        on_death: Arc<Alarm>,
    ) -> Result<Arc<Self>> {
        let mut booted = reset(function, &model, settings)?;
        let commands = booted.commands.clone();
        let report = F::boot(&mut booted, &model, settings)?;
        if report.version < model.good_firmware {
            let (found, good) = (report.version, model.good_firmware);
            dev_warn!(
                function.dev(),
                "firmware {} is old; {} or later is advised\n",
                found,
                good
            );
        }

        let profile = settings.fit(&report.capabilities)?;
        let plan = Plan {
            model: &model,
            report: &report,
            profile: &profile,
        };
        let in_host_memory = !F::FACTS.on_card_memory;
        let tables = Tables::start(booted, &profile, in_host_memory, F::init_hca(&plan))?;
        let adapter = commands.run(Query::<AdapterInfo>::card())?;
        let memory = Memory::new(tables, &profile, Arc::new(F::memory(&plan), GFP_KERNEL)?)?;
        let hardware = F::events(&plan, &memory, adapter.interrupt_pin())?;
        let events = Events::start(hardware, &memory, &profile, on_death)?;

        let card = Self {
            events,
            memory,
            commands,
            function: function.clone(),
            model,
            identity: Identity {
                firmware: report.version,
                // Only firmware with its tables on the card fills this in.
                revision: match in_host_memory {
                    true => function.pci().revision_id().into(),
                    false => adapter.revision(),
                },
                board_id: adapter.board_id(),
            },
            capabilities: report.capabilities,
            profile,
            connections: Count::new()?,
            answers: report.answers,
        };
        Ok(Arc::new(card, GFP_KERNEL)?)
    }

    #[inline]
    pub(crate) fn dev(&self) -> &Device {
        self.function.dev()
    }

    /// Whether the card has failed. If so, it no longer reaches host memory.
    #[inline]
    pub(crate) fn is_dead(&self) -> bool {
        self.commands.health().is_dead()
    }

    /// The answer to `QUERY_FW`.
    pub(crate) fn firmware_info<T: Layout>(&self) -> T {
        self.answers.firmware()
    }

    /// The answer to `QUERY_DEV_CAP`.
    pub(crate) fn limits<T: Layout>(&self) -> T {
        self.answers.limits()
    }
}

fn reset(function: &Function, model: &Model, settings: &Settings) -> Result<Booted> {
    Claim::check_bars(function)?;
    let health = Health::new(function)?;
    let claim = Claim::new(&health, model.protocol)?;
    Ok(Booted {
        firmware_area: None,
        card_memory: None,
        commands: Commands::new(
            &health,
            model.protocol.toggles,
            Delta::from_secs(settings.command_timeout().into()),
        )?,
        _claim: claim,
    })
}
