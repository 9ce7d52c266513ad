// SPDX-License-Identifier: GPL-2.0

//! A switch's identity and forwarding tables.

use zerocopy::big_endian::U16;
use zerocopy::FromZeros;

use super::attributes::{self as attribute, SwitchInfo};
use super::mad::{access_block, require, Answer, Mad, Refusal};
use super::routing::FIRST_MULTICAST_LID;
use super::{CardSpec, Speed};

const PORTS: u8 = 36;
/// Cards take the ports below this one.
pub(super) const PORT_TO_PREVIOUS: u8 = PORTS - 1;
pub(super) const PORT_TO_NEXT: u8 = PORTS;

const FIRST_GUID: u64 = 0x0002_c902_0040_0000;
/// A SwitchX: the tools ask only device ids that they know for their FDR10 settings.
const DEVICE_ID: u16 = 0xc738;
const MULTICAST_GROUPS: u16 = 4096;
const PORTS_PER_MASK: u8 = 16;
const NO_ROUTE: u8 = 0xff;
const LIFETIME: u8 = 0xf8;
const PORT_STATE_CHANGE: u8 = 0x04;

pub(super) fn spec(index: usize) -> CardSpec {
    CardSpec {
        node_guid: FIRST_GUID + ((index as u64) << 8),
        device_id: DEVICE_ID,
        revision: 0xa2,
        description: format!("vhca switch {index}"),
        ports: PORTS,
        speed: Speed::Fdr,
        mtu_cap: 5,
        gids: 1,
        pkeys: 8,
        extended_counters: true,
    }
}

pub(super) struct Switch {
    info: SwitchInfo,
    /// The output port for each unicast LID.
    linear: Vec<u8>,
    /// For each run of 16 ports, their mask for each multicast LID.
    multicast: Vec<Vec<U16>>,
}

impl Switch {
    pub(super) fn new() -> Self {
        let masks = (PORTS + 1).div_ceil(PORTS_PER_MASK);
        Self {
            info: SwitchInfo {
                linear_cap: FIRST_MULTICAST_LID.into(),
                multicast_cap: MULTICAST_GROUPS.into(),
                ..SwitchInfo::new_zeroed()
            },
            linear: vec![NO_ROUTE; FIRST_MULTICAST_LID.into()],
            multicast: vec![vec![U16::ZERO; MULTICAST_GROUPS.into()]; masks.into()],
        }
    }

    /// Tells the subnet manager's next light sweep that it must look closer.
    pub(super) fn note_port_state_change(&mut self) {
        self.info.lifetime_and_state_change |= PORT_STATE_CHANGE;
    }

    /// The ports that the tables name for `dlid`.
    pub(super) fn outputs(&self, dlid: u16) -> Vec<u8> {
        let Some(group) = dlid.checked_sub(FIRST_MULTICAST_LID) else {
            let port = self.linear[usize::from(dlid)];
            let routed = dlid <= self.info.linear_top.get() && port <= PORTS;
            return Vec::from_iter(routed.then_some(port));
        };
        let is_member = |port: &u8| {
            let mask = self.multicast[usize::from(port / PORTS_PER_MASK)].get(usize::from(group));
            mask.is_some_and(|mask| mask.get() & (1 << (port % PORTS_PER_MASK)) != 0)
        };
        (1..=PORTS).filter(is_member).collect()
    }

    /// Serves the attributes that only switches have.
    pub(super) fn serve(&mut self, request: &Mad) -> Answer {
        let modifier = request.modifier.get() as usize;
        match request.attribute.get() {
            attribute::SWITCH_INFO => self.access_info(request),
            attribute::LINEAR_FORWARDING_TABLE => access_block(&mut self.linear, modifier, request),
            attribute::MULTICAST_FORWARDING_TABLE => {
                let masks = self.multicast.get_mut(modifier >> 28);
                let block = modifier & 0x1ff;
                access_block(masks.ok_or(Refusal::InvalidValue)?, block, request)
            }
            _ => Err(Refusal::UnsupportedAttribute),
        }
    }

    fn access_info(&mut self, request: &Mad) -> Answer {
        if let Some(&value) = request.new_value() {
            let value: SwitchInfo = zerocopy::transmute!(value);
            require(value.linear_top.get() < self.info.linear_cap.get())?;
            self.info.linear_top = value.linear_top;
            self.info.default_ports = value.default_ports;

            // Writing one to PortStateChange clears it.
            let written = value.lifetime_and_state_change;
            let state_change = self.info.lifetime_and_state_change & !written & PORT_STATE_CHANGE;
            self.info.lifetime_and_state_change = (written & LIFETIME) | state_change;
        }
        Ok(zerocopy::transmute!(self.info))
    }
}
