// SPDX-License-Identifier: GPL-2.0

//! A small subnet manager, through which the tests drive the fabric as a guest would.

mod agents;
mod links;
mod routes;

use super::attributes::{self as attribute, PortInfo, SwitchInfo};
use super::directed::RETURNING;
use super::mad::{class, method, padded, Data, Mad, PERMISSIVE_LID};
use super::*;
use zerocopy::{transmute, FromZeros};

const SM_LID: u16 = 1;
const NEAR_LID: u16 = 2;
const FAR_LID: u16 = 4;
const SWITCH_LIDS: [u16; 2] = [10, 11];
const SWITCH_PATHS: [&[u8]; 2] = [&[1], &[1, 36]];
const INVALID_VALUE: u16 = 0x1c;

fn card(index: u64, speed: Speed) -> CardSpec {
    CardSpec {
        node_guid: 0x0002_c903_0000_0000 + (index << 4),
        device_id: 0x1003,
        revision: 1,
        description: format!("card {index}"),
        ports: 1,
        speed,
        mtu_cap: 4,
        gids: 32,
        pkeys: 64,
        extended_counters: true,
    }
}

fn get(attribute: u16, modifier: u32) -> Mad {
    let mut mad = Mad::new(class::LID_ROUTED, method::GET, attribute);
    mad.modifier.set(modifier);
    mad
}

fn set(attribute: u16, modifier: u32, data: Data) -> Mad {
    let mut mad = get(attribute, modifier);
    (mad.method, mad.data) = (method::SET, data);
    mad
}

/// Makes `mad` a directed-route SMP as it leaves the host that starts the route.
fn along(path: &[u8], mut mad: Mad) -> Mad {
    (mad.class, mad.hop_pointer, mad.hop_count) = (class::DIRECTED, 1, path.len() as u8);
    mad.directed_slid.set(PERMISSIVE_LID);
    mad.directed_dlid.set(PERMISSIVE_LID);
    mad.initial_path[1..=path.len()].copy_from_slice(path);
    mad
}

/// Turns what a Get returned into a Set that changes what `edit` changes.
fn edited(current: Data, edit: impl FnOnce(&mut PortInfo)) -> Data {
    let mut info: PortInfo = transmute!(current);
    info.speed_supported_and_state.set_low(0);
    info.physical_state_and_down_default.set_high(0);
    edit(&mut info);
    transmute!(info)
}

/// Two switches. The manager's card and `near` are on the first, `far` on the second.
struct Subnet {
    fabric: Fabric,
    manager: PortId,
    near: PortId,
    far: PortId,
}

impl Subnet {
    fn unmanaged(speed: Speed) -> Self {
        let mut fabric = Fabric::new(2);
        let [manager, near, far] = [(0, 0), (1, 0), (2, 1)].map(|(index, switch)| {
            let port = fabric.attach(card(index, speed), switch).unwrap()[0];
            fabric.open(port);
            port
        });
        Self {
            fabric,
            manager,
            near,
            far,
        }
    }

    /// A subnet with LIDs and routes, and every port Active.
    fn active(speed: Speed) -> Self {
        let mut subnet = Self::unmanaged(speed);
        let address = |lid: u16| {
            move |info: &mut PortInfo| (info.lid, info.sm_lid) = (lid.into(), SM_LID.into())
        };
        let cards = [subnet.manager, subnet.near, subnet.far];
        for (port, lid) in cards.into_iter().zip([SM_LID, NEAR_LID, FAR_LID]) {
            assert_eq!(subnet.edit_card(port, address(lid)), 0);
        }
        let tables = [
            [0xff, 1, 2, 0xff, 36, 36, 0xff, 0xff, 0xff, 0xff, 0, 36_u8],
            [0xff, 35, 35, 0xff, 1, 1, 0xff, 0xff, 0xff, 0xff, 35, 0],
        ];
        for (switch, table) in tables.iter().enumerate() {
            let mut info = SwitchInfo::new_zeroed();
            info.linear_top.set(11);
            subnet.edit_switch(switch, 0, address(SWITCH_LIDS[switch]));
            subnet.ask_switch(switch, set(attribute::SWITCH_INFO, 0, transmute!(info)));
            let routes = set(attribute::LINEAR_FORWARDING_TABLE, 0, padded(table));
            subnet.ask_switch(switch, routes);
        }
        for state in [PortState::Armed, PortState::Active] {
            let advance = |info: &mut PortInfo| info.speed_supported_and_state.set_low(state as u8);
            for port in cards {
                assert_eq!(subnet.edit_card(port, advance), 0);
            }
            for (switch, port) in [(0, 1), (0, 2), (0, 36), (1, 35), (1, 1)] {
                assert_eq!(subnet.edit_switch(switch, port, advance), 0);
            }
        }
        assert_eq!(subnet.events(), cards.map(Event::PortActive));
        subnet
    }

    fn events(&mut self) -> Vec<Event> {
        std::iter::from_fn(|| self.fabric.next_event()).collect()
    }

    /// Takes the MADs that have reached `port`, and leaves the other events.
    fn mads(&mut self, port: PortId) -> Vec<(MadPacket, Mad)> {
        let mut mads = Vec::new();
        self.fabric.events.retain(|event| match event {
            Event::Mad(to, packet) if *to == port => {
                mads.push((*packet.clone(), transmute!(packet.mad)));
                false
            }
            _ => true,
        });
        mads
    }

    fn ask_card(&mut self, port: PortId, request: Mad) -> Option<Mad> {
        let response = self.fabric.mad_ifc(port, &transmute!(request), true)?;
        Some(transmute!(response))
    }

    /// Sends a packet from the manager, and returns the response if one comes.
    fn exchange(&mut self, packet: MadPacket) -> Option<Mad> {
        self.fabric.send_mad(self.manager, packet);
        let mut mads = self.mads(self.manager).into_iter().map(|(_, mad)| mad);
        mads.find(|mad| mad.method == method::GET_RESPONSE)
    }

    fn ask_along(&mut self, path: &[u8], request: Mad) -> Option<Mad> {
        let smp = along(path, request);
        self.exchange(MadPacket::smp(PERMISSIVE_LID, PERMISSIVE_LID, smp))
    }

    fn ask_switch(&mut self, switch: usize, request: Mad) -> Mad {
        let mut response = self.ask_along(SWITCH_PATHS[switch], request).unwrap();
        assert_eq!(response.hop_pointer, 1);
        response.status ^= RETURNING;
        response
    }

    fn card_info(&mut self, port: PortId) -> PortInfo {
        let response = self.ask_card(port, get(attribute::PORT_INFO, 0));
        transmute!(response.unwrap().data)
    }

    /// Sets a card's PortInfo, and returns the status.
    fn edit_card(&mut self, port: PortId, edit: impl FnOnce(&mut PortInfo)) -> u16 {
        let value = edited(transmute!(self.card_info(port)), edit);
        let response = self.ask_card(port, set(attribute::PORT_INFO, 1 << 31, value));
        response.unwrap().status.get()
    }

    /// Sets a switch's PortInfo, and returns the status.
    fn edit_switch(&mut self, switch: usize, port: u32, edit: impl FnOnce(&mut PortInfo)) -> u16 {
        let current = self.ask_switch(switch, get(attribute::PORT_INFO, port));
        let request = set(attribute::PORT_INFO, port, edited(current.data, edit));
        self.ask_switch(switch, request).status.get()
    }
}
