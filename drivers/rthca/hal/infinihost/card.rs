// SPDX-License-Identifier: GPL-2.0

//! The bring-up, keys and event queues that Tavor and Arbel share.

use crate::{
    card::{Answers, Plan, Report},
    events::QueueSetup,
    firmware::{Answer, Commands, Query, Version},
    hal::common::card::{bring_up_commands, common_init_hca, common_region},
    hw::{
        common::{
            pci::{REGISTER_BAR, REGISTER_BAR_SIZE},
            rotate_key, Opcode, ICM_PAGE_SHIFT,
        },
        infinihost::{
            registers::MSIX_INTERRUPT_BASE, sinai_key, DdrInfo, DeviceLimits, EqContext, EqState,
            FirmwareInfo, InitHca, Mpt,
        },
    },
    memory::{self, Keys, Kind, RegionSpec},
    plan::{Capabilities, TableKind},
    support::irq::Signal,
};
use kernel::prelude::*;

bring_up_commands!(infinihost);

impl Answer for DdrInfo {
    const OPCODE: Opcode = Opcode::QueryDdr;
}

/// Where in BAR 0 a register is, given the address that the firmware knows it by.
pub(in crate::hal) fn register_offset(address: u64) -> u64 {
    const BAR_BYTES: u64 = REGISTER_BAR_SIZE as u64;
    address % BAR_BYTES
}

/// Asks the firmware about itself, and sets the command interface up to suit.
pub(in crate::hal) fn query_firmware(commands: &Commands) -> Result<FirmwareInfo> {
    let info = commands.run(Query::<FirmwareInfo>::card())?;
    commands.allow_in_flight(info.log_max_commands())?;
    let offset = register_offset(info.error_buffer());
    commands
        .health()
        .watch_error_buffer(REGISTER_BAR, offset, info.error_buffer_words())?;
    Ok(info)
}

/// Asks running firmware what the card can do.
pub(in crate::hal) fn query_limits(
    commands: &Commands,
    info: &FirmwareInfo,
    decode: impl FnOnce(&DeviceLimits) -> Capabilities,
) -> Result<Report> {
    let limits = commands.run(Query::<DeviceLimits>::card())?;
    let mut answers = Answers::new()?;
    answers.firmware = info.raw();
    answers.limits = limits.raw();
    Ok(Report {
        version: Version::new(info.major(), info.minor(), info.subminor()),
        capabilities: decode(&limits),
        answers,
    })
}

pub(in crate::hal) fn init_hca(plan: &Plan<'_>) -> InitHca {
    let profile = plan.profile;
    common_init_hca!(InitHca, profile)
        .with_extended_qpc_base(profile.table(TableKind::Eqpc).base)
        .with_multicast_hash_size(profile.multicast_buckets.count())
        .with_uar_scratch_base(profile.table(TableKind::UarScratch).base)
}

/// How a key follows from the number of its MPT entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyRule {
    Tavor,
    Arbel,
    Sinai,
}

impl memory::Hardware for KeyRule {
    fn keys(&self, number: u32) -> Keys {
        let stored = match self {
            // The top bit keeps it from being the key that ends a scatter list.
            Self::Tavor => number | (1 << 31),
            Self::Arbel => number,
            Self::Sinai => sinai_key(number),
        };
        let public = match self {
            Self::Tavor => stored,
            Self::Arbel | Self::Sinai => rotate_key(stored),
        };
        Keys { stored, public }
    }

    fn protection_entry(&self, keys: Keys, spec: &RegionSpec) -> Result<[u32; 16]> {
        let entry = common_region!(Mpt, keys, spec);
        match &spec.kind {
            Kind::Physical => Ok(entry.raw()),
            Kind::Translated(pages) => {
                let page_size = pages.page_shift().checked_sub(ICM_PAGE_SHIFT);
                let entry = entry.with_page_size(page_size.ok_or(EINVAL)? as u8);
                Ok(entry.with_mtt_address(pages.address()).raw())
            }
            Kind::FastRegistration(_) | Kind::Window { .. } => Err(EOPNOTSUPP),
        }
    }

    fn rings_are_regions(&self) -> bool {
        true
    }

    fn translation_address(&self, base: u64, offset: u64) -> u64 {
        base.saturating_add(offset)
    }

    fn qp_number_bits(&self) -> u32 {
        24
    }
}

/// An event queue's context, but for its protection domain.
pub(in crate::hal) fn event_queue(setup: &QueueSetup<'_>, state: EqState, pin: u8) -> EqContext {
    EqContext::new()
        .with_owner(1)
        .with_translated(true)
        .with_state(state)
        .with_log_depth(setup.log_depth)
        .with_lkey(setup.ring.key())
        .with_interrupt(match setup.signal {
            Signal::MsiX => MSIX_INTERRUPT_BASE | setup.vector,
            Signal::Intx => pin,
        })
}
