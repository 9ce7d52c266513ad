// SPDX-License-Identifier: GPL-2.0

//! Bring-up, keys and event queues.

use super::Hermon;
use crate::{
    card::{Answers, Family, Model, Plan, Report},
    events::{self, Doorbell, QueueSetup},
    firmware::{Answer, Area, Command, Commands, Input, Query, Version},
    hal::{
        common::card::{
            bars, bring_up_commands, common_init_hca, common_region, Strobe, PAGE_SIZE_CODE,
        },
        replies,
    },
    hw::{
        common::{pci::UAR_BAR, rotate_key, Opcode, ICM_PAGE_SHIFT},
        hermon::{
            registers::{eq_doorbell, EqDoorbell},
            DeviceLimits, EqContext, EqState, FirmwareInfo, InitHca, Mpt, PortLimits, StaticConfig,
            COMMAND_INTERFACE, MPT_FREE,
        },
    },
    memory::{self, Booted, Keys, Kind, Memory, RegionSpec, Translation},
    plan::{self, power_of_two, Log2, Span, TableKind},
    settings::Settings,
    support::{irq::Signal, machine, mmio::Register, pci::Function},
};
use kernel::{page::PAGE_SIZE, prelude::*};

/// From this release on, a NOP request that is not signalled makes no completion.
const SILENT_NOPS: Version = Version::new(2, 2, 232);
/// A context has 16 bits for an XRC domain.
const MOST_XRC_DOMAINS: u64 = 1 << 16;

bring_up_commands!(hermon);

impl Answer for PortLimits {
    const OPCODE: Opcode = Opcode::QueryPort;
}

impl Command for StaticConfig {
    type Output = ();

    fn opcode(&self) -> Opcode {
        Opcode::ModStatCfg
    }

    fn input(&self) -> Input<'_> {
        Input::Mailbox(self.as_bytes())
    }
}

/// The BAR that `QUERY_FW` means.
pub(super) fn bar(field: u8) -> u32 {
    u32::from(field) << 1
}

impl Family for Hermon {
    type InitHca = InitHca;
    type Memory = Protection;
    type Events = EventQueues;

    const FACTS: &'static plan::Family = &plan::family::HERMON;

    fn boot(booted: &mut Booted, _model: &Model, settings: &Settings) -> Result<Report> {
        let commands = &booted.commands;
        let info = commands.run(Query::<FirmwareInfo>::card())?;
        let version = Version::new(info.major(), info.minor(), info.subminor());
        if info.command_interface() != COMMAND_INTERFACE {
            dev_err!(
                commands.function().dev(),
                "firmware {version} has command interface {}, not {COMMAND_INTERFACE}\n",
                info.command_interface()
            );
            return Err(ENODEV);
        }
        commands.allow_in_flight(info.log_max_commands())?;
        commands.health().watch_error_buffer(
            bar(info.error_buffer_bar()),
            info.error_buffer(),
            info.error_buffer_words(),
        )?;
        booted.firmware_area = Some(Area::run_firmware(commands, info.area_pages().into())?);
        // Asks for 4 KiB pages. Firmware may refuse, and then reports the size that it needs.
        let _ = commands.try_run(StaticConfig::new().with_set_page_size(true))?;

        let limits = commands.run(Query::<DeviceLimits>::card())?;
        let port = query_ports(commands, settings, limits.ports())?;
        let mut answers = Answers::new()?;
        answers.firmware = info.raw();
        answers.limits = limits.raw();
        Ok(Report {
            version,
            capabilities: replies::hermon(
                &limits,
                &port,
                version >= SILENT_NOPS,
                bars(commands.function()),
                Log2::floor(PAGE_SIZE as u64),
            ),
            answers,
        })
    }

    fn init_hca(plan: &Plan<'_>) -> InitHca {
        let profile = plan.profile;
        let features = &plan.report.capabilities.features;
        let cache_line = machine::cache_line_bytes()
            .trailing_zeros()
            .saturating_sub(4);
        common_init_hca!(InitHca, profile)
            .with_version(InitHca::VERSION)
            .with_cache_line_size(cache_line as u8)
            .with_cache_line_valid(true)
            .with_ipoib_checksum(features.ipoib_checksum)
            .with_memory_windows(features.memory_windows)
            .with_alternate_path_base(profile.table(TableKind::Altc).base)
            .with_auxiliary_base(profile.table(TableKind::Auxc).base)
            .with_cmpt_base(profile.table(TableKind::Cmpt).base)
            .with_log_rdbs_per_qp(profile.rdbs_per_qp.get() as u8)
            .with_log_multicast_hash_size(profile.multicast_buckets.get() as u8)
            .with_log_uars(Log2::floor(profile.uars.end.into()).get() as u8)
    }

    fn memory(plan: &Plan<'_>) -> Protection {
        let limits: DeviceLimits = plan.report.answers.limits();
        let end = power_of_two(limits.log_max_xrc_domains()).min(MOST_XRC_DOMAINS) as u32;
        // Domain 0 stands for none.
        let first = u32::from(limits.reserved_xrc_domains()).saturating_add(1);
        Protection {
            xrc_domains: match limits.xrc() && first < end {
                true => Span { first, end },
                false => Span::default(),
            },
        }
    }

    fn events(plan: &Plan<'_>, memory: &Memory, pin: u8) -> Result<EventQueues> {
        let function = memory.commands().function();
        let info: FirmwareInfo = plan.report.answers.firmware();
        let clear_bar = bar(info.interrupt_clear_bar());
        Ok(EventQueues {
            interrupt: Strobe::new(function, clear_bar, info.interrupt_clear(), pin)?,
            function: function.clone(),
        })
    }
}

/// The limits of the first port. Declines a card with a port that cannot run InfiniBand.
fn query_ports(commands: &Commands, settings: &Settings, count: u8) -> Result<PortLimits> {
    let mut first = None;
    for number in 1..=count.min(2) {
        let port = commands.run(Query::<PortLimits>::port(number))?;
        if !port.infiniband() {
            settings.fail(format_args!(
                "port {number} is an Ethernet port, which rthca cannot drive; leaving the card to mlx4_core"
            ));
            return Err(ENODEV);
        }
        first.get_or_insert(port);
    }
    Ok(first.unwrap_or_default())
}

pub(crate) struct Protection {
    xrc_domains: Span,
}

impl memory::Hardware for Protection {
    fn keys(&self, number: u32) -> Keys {
        Keys {
            stored: number,
            public: rotate_key(number),
        }
    }

    fn protection_entry(&self, keys: Keys, spec: &RegionSpec) -> Result<[u32; 16]> {
        let invalidatable = |entry: Mpt| {
            entry
                .with_local_invalidation(true)
                .with_remote_invalidation(true)
        };
        let region = invalidatable(common_region!(Mpt, keys, spec));
        let window = Mpt::new().with_key(keys.stored).with_pd(spec.pd);
        let entry = match &spec.kind {
            Kind::Physical => region.with_page_shift(ICM_PAGE_SHIFT),
            Kind::Translated(pages) => region
                .with_page_shift(pages.page_shift())
                .with_mtt_offset(pages.address()),
            Kind::FastRegistration(pages) => region
                .with_status(MPT_FREE)
                .with_local_read(false)
                .with_fast_registration(true)
                .with_remote_access(true)
                .with_mtt_offset(pages.address())
                .with_mtt_count(pages.len()),
            Kind::Window { type2: false } => window,
            Kind::Window { type2: true } => invalidatable(window)
                .with_status(MPT_FREE)
                .with_bound_to_qp(true),
        };
        Ok(entry.raw())
    }

    fn rings_are_regions(&self) -> bool {
        false
    }

    fn translation_address(&self, _base: u64, offset: u64) -> u64 {
        offset
    }

    /// Bit 23 marks the target of an XRC connection.
    fn qp_number_bits(&self) -> u32 {
        23
    }

    fn xrc_domains(&self) -> Span {
        self.xrc_domains
    }
}

pub(crate) struct EventQueues {
    interrupt: Strobe,
    function: Function,
}

impl events::Hardware for EventQueues {
    type Context = EqContext;
    type Doorbell = QueueDoorbell;

    const OWNER_IS_PARITY: bool = true;

    fn context(&self, setup: &QueueSetup<'_>) -> EqContext {
        EqContext::new()
            .with_state(EqState::Armed)
            .with_log_depth(setup.log_depth)
            .with_page_size(PAGE_SIZE_CODE)
            .with_mtt_offset(setup.ring.translation().map_or(0, Translation::address))
            .with_interrupt(match setup.signal {
                Signal::MsiX => setup.vector.into(),
                Signal::Intx => 0,
            })
    }

    fn doorbell(&self, number: u8, _depth: u32) -> Result<QueueDoorbell> {
        let (page, offset) = eq_doorbell(number.into());
        let offset = PAGE_SIZE
            .saturating_mul(page as usize)
            .saturating_add(offset);
        self.function
            .register(UAR_BAR, offset as u64)
            .map(QueueDoorbell)
    }

    fn clear_interrupt(&self) {
        self.interrupt.fire();
    }
}

pub(crate) struct QueueDoorbell(Register<u32>);

impl Doorbell for QueueDoorbell {
    #[inline(always)]
    fn arm(&self, consumer_index: u32) {
        let doorbell = EqDoorbell::new()
            .with_arm(true)
            .with_consumer_index(consumer_index);
        self.0.write(doorbell.word(0));
    }
}
