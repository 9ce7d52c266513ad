// SPDX-License-Identifier: GPL-2.0

//! The link speeds and widths that the administrator holds a port to.

use super::wire::Agent;
use crate::hw::common::subnet::{
    attribute,
    enabled::{ALL_EXTENDED_SPEEDS, ALL_SPEEDS, ALL_WIDTHS, NO_EXTENDED_SPEEDS},
    MellanoxPortInfo, PortInfo, POLLING,
};
use kernel::prelude::*;
use zerocopy::transmute;

/// SDR, DDR and QDR, and a bit above PortInfo's field for FDR10.
const UP_TO_FDR10: u8 = 0x17;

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
        let speed = matches!(self.speed, 0 | 1 | 3 | 5 | 7 | ALL_SPEEDS | UP_TO_FDR10);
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
            speed => set.setting_fdr10(supported && matches!(speed, ALL_SPEEDS | UP_TO_FDR10)),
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
                agent.set(attribute::MELLANOX_PORT_INFO, modifier, transmute!(set))?;
            }
        }
        let set = self
            .impose(port.unchanged().with_valid_lids(), port)
            .with_physical_state(if retrain { POLLING } else { 0 });
        let modifier = PortInfo::modifier(agent.port, port.has_extended_speeds());
        agent.set(attribute::PORT_INFO, modifier, transmute!(set))
    }
}
