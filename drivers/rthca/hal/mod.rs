// SPDX-License-Identifier: GPL-2.0

//! All that differs between the families.

mod arbel;
mod common;
mod hermon;
mod infinihost;
mod replies;
mod tavor;

pub(crate) use arbel::Arbel;
pub(crate) use hermon::Hermon;
pub(crate) use tavor::Tavor;

use crate::{
    card::Model,
    firmware::{Protocol, Version},
    hw::{common::pci::TAVOR_BRIDGE, hermon::registers},
    supervisor::Supervisor,
    support::pci::Function,
};
use kernel::prelude::*;

/// The chips that behave differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chip {
    Tavor,
    Arbel,
    Sinai,
    Hermon,
}

const INFINIHOST: Protocol = Protocol {
    ownership: None,
    reset_semaphore: None,
    bridge: None,
    toggles: false,
};

pub(crate) const TAVOR: Model = Model {
    name: Some("MT23108"),
    kind: Chip::Tavor,
    protocol: Protocol {
        bridge: Some(TAVOR_BRIDGE),
        ..INFINIHOST
    },
    good_firmware: Version::new(3, 5, 0),
};

pub(crate) const ARBEL_IN_TAVOR_MODE: Model = Model {
    name: Some("MT25208 (MT23108 compat mode)"),
    kind: Chip::Tavor,
    protocol: INFINIHOST,
    good_firmware: Version::new(4, 8, 200),
};

pub(crate) const ARBEL: Model = Model {
    name: Some("MT25208"),
    kind: Chip::Arbel,
    protocol: INFINIHOST,
    good_firmware: Version::new(5, 3, 0),
};

pub(crate) const SINAI: Model = Model {
    name: Some("MT25204"),
    kind: Chip::Sinai,
    protocol: INFINIHOST,
    good_firmware: Version::new(1, 2, 0),
};

pub(crate) const HERMON: Model = Model {
    name: None,
    kind: Chip::Hermon,
    protocol: Protocol {
        ownership: Some(registers::OWNERSHIP),
        reset_semaphore: Some(registers::RESET_SEMAPHORE),
        bridge: None,
        toggles: true,
    },
    good_firmware: Version::new(2, 2, 0),
};

/// Starts a card with the code of its family.
pub(crate) fn supervise(function: Function, model: Model) -> Result<Supervisor> {
    match model.kind {
        Chip::Tavor => Supervisor::new::<Tavor>(function, model),
        Chip::Arbel | Chip::Sinai => Supervisor::new::<Arbel>(function, model),
        Chip::Hermon => Supervisor::new::<Hermon>(function, model),
    }
}
