// SPDX-License-Identifier: GPL-2.0

//! The link speeds and widths that the administrator holds a port to.

use super::wire::{attribute, Agent, MellanoxPortInfo, PortInfo};
use crate::bindings;
use kernel::prelude::*;

const ALL_SPEEDS: u8 = 15;
const ALL_WIDTHS: u8 = 255;
const NO_EXTENDED_SPEEDS: u8 = 30;
const ALL_EXTENDED_SPEEDS: u8 = 31;

/// Masks as in PortInfo. Zero leaves one to the subnet manager.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct LinkPolicy {
    pub(crate) speed: u8,
    pub(crate) width: u8,
}

/// The part of `mask` that a port supports; `all` stands for the whole.
fn within(mask: u8, all: u8, supported: u8) -> u8 {
    match mask == all {
        true => all,
        false => mask & supported,
    }
}

impl LinkPolicy {
    /// Refuses reserved masks, and widths of which `port` has none.
    pub(super) fn check(self, port: &PortInfo) -> Result {
        let speed = matches!(self.speed, 0 | 1 | 3 | 5 | 7 | ALL_SPEEDS);
        let width = match self.width {
            0 | ALL_WIDTHS => true,
            mask => mask < 32 && mask & port.width_supported() != 0,
        };
        (speed && width).then_some(()).ok_or(EINVAL)
    }

    /// Puts the held masks into a Set of PortInfo. What is supported is taken from `port`, since
    /// the sender of a Set may write anything there.
    pub(super) fn impose(self, mut set: PortInfo, port: &PortInfo) -> PortInfo {
        if self.width != 0 {
            set = set.with_width_enabled(within(self.width, ALL_WIDTHS, port.width_supported()));
        }
        if self.speed != 0 {
            set = set.with_speed_enabled(within(self.speed, ALL_SPEEDS, port.speed_supported()));
        }
        match self.speed {
            _ if !port.has_extended_speeds() => set,
            0 => set,
            ALL_SPEEDS => set.with_extended_speed_enabled(ALL_EXTENDED_SPEEDS),
            _ => set.with_extended_speed_enabled(NO_EXTENDED_SPEEDS),
        }
    }

    /// Puts the held speed into a Set of Mellanox's extension.
    pub(super) fn impose_fdr10(self, set: MellanoxPortInfo, supported: bool) -> MellanoxPortInfo {
        match self.speed {
            0 => set,
            speed => set.with_fdr10_enabled(supported && speed == ALL_SPEEDS),
        }
    }

    /// Gives a port, whose PortInfo is `port`, the held masks. They count from the next time that
    /// its link trains, which `retrain` makes now.
    pub(super) fn apply(
        self,
        agent: Agent<'_>,
        port: &PortInfo,
        has_extension: bool,
        retrain: bool,
    ) -> Result {
        if has_extension && self.speed != 0 {
            let modifier = agent.port.into();
            let found = agent.try_get(attribute::MELLANOX_PORT_INFO, modifier)?;
            if let Some(info) = found.filter(MellanoxPortInfo::fdr10_supported) {
                let set = self.impose_fdr10(info, true);
                agent.set(attribute::MELLANOX_PORT_INFO, zerocopy::transmute!(set))?;
            }
        }
        let physical_state = match retrain {
            true => bindings::IB_PORT_PHYS_STATE_POLLING as u8,
            false => 0,
        };
        let unchanged = port
            .with_state(0)
            .with_physical_state(physical_state)
            .with_down_default_state(0)
            .with_width_enabled(0)
            .with_speed_enabled(0)
            .with_extended_speed_enabled(0)
            .with_operational_lanes(0)
            .with_client_reregister(false);
        agent.set(
            attribute::PORT_INFO,
            zerocopy::transmute!(self.impose(unchanged, port)),
        )
    }
}
