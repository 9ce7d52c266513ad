// SPDX-License-Identifier: GPL-2.0

//! What cards and switches have in common: an identity and a row of ports.

use std::ops::RangeInclusive;

use super::attributes::NodeInfo;
use super::switch::{self, Switch};
use super::{Port, Speed};

const MELLANOX_OUI: [u8; 3] = [0x00, 0x02, 0xc9];

/// A card as the subnet sees it at power-on.
#[derive(Clone, Debug)]
pub struct CardSpec {
    /// Port `n` has this GUID plus `n`.
    pub node_guid: u64,
    /// The PCI device id.
    pub device_id: u16,
    /// The hardware revision.
    pub revision: u32,
    /// The node description, cut to 64 bytes.
    pub description: String,
    /// How many ports it has.
    pub ports: u8,
    /// The fastest speed. The ports support all slower ones too.
    pub speed: Speed,
    /// The largest MTU, as PortInfo encodes it: 4 is 2048 bytes, 5 is 4096.
    pub mtu_cap: u8,
    /// Entries in each port's GID table.
    pub gids: u16,
    /// Entries in each port's P_Key table.
    pub pkeys: u16,
    /// Whether the performance agent has 64-bit counters.
    pub extended_counters: bool,
}

pub(super) struct Node {
    pub spec: CardSpec,
    pub guid: u64,
    pub system_image_guid: u64,
    /// The forwarding state, if the node is a switch.
    pub switch: Option<Switch>,
    ports: Vec<Port>,
}

impl Node {
    pub(super) fn card(spec: CardSpec) -> Self {
        Self::new(spec, None)
    }

    pub(super) fn switch(index: usize) -> Self {
        Self::new(switch::spec(index), Some(Switch::new()))
    }

    fn new(spec: CardSpec, switch: Option<Switch>) -> Self {
        let mut node = Self {
            guid: spec.node_guid,
            system_image_guid: spec.node_guid + u64::from(spec.ports) + 1,
            spec,
            switch,
            ports: Vec::new(),
        };
        node.ports = node.port_numbers().map(|n| node.new_port(n)).collect();
        node
    }

    fn new_port(&self, number: u8) -> Port {
        match (&self.switch, number) {
            (None, _) => Port::of_card(&self.spec, number),
            (Some(_), 0) => Port::managing_switch(&self.spec),
            (Some(_), _) => Port::of_switch(&self.spec, number),
        }
    }

    /// Returns a port to its power-on state. Its cable stays as it is.
    pub(super) fn reset_port(&mut self, number: u8) {
        let mut fresh = self.new_port(number);
        let port = self.port_mut(number);
        fresh.link.peer = port.link.peer;
        fresh.link.unplugged = port.link.unplugged;
        *port = fresh;
    }

    pub(super) fn port_numbers(&self) -> RangeInclusive<u8> {
        u8::from(self.switch.is_none())..=self.spec.ports
    }

    /// The ports that have a LID.
    pub(super) fn end_ports(&self) -> RangeInclusive<u8> {
        match self.switch {
            Some(_) => 0..=0,
            None => self.port_numbers(),
        }
    }

    pub(super) fn port(&self, number: u8) -> &Port {
        &self.ports[self.index(number)]
    }

    pub(super) fn port_mut(&mut self, number: u8) -> &mut Port {
        let index = self.index(number);
        &mut self.ports[index]
    }

    fn index(&self, number: u8) -> usize {
        (number - self.port_numbers().start()).into()
    }

    /// The node's type, as NodeInfo and notices encode it.
    pub(super) fn node_type(&self) -> u8 {
        match self.switch {
            None => 1,
            Some(_) => 2,
        }
    }

    /// NodeInfo for a request that came in through `local_port` and reached `end_port`.
    pub(super) fn info(&self, local_port: u8, end_port: &Port) -> NodeInfo {
        NodeInfo {
            base_version: 1,
            class_version: 1,
            node_type: self.node_type(),
            ports: self.spec.ports,
            system_image_guid: self.system_image_guid.into(),
            node_guid: self.guid.into(),
            port_guid: end_port.guids[0],
            partition_cap: (end_port.pkeys.len() as u16).into(),
            device_id: self.spec.device_id.into(),
            revision: self.spec.revision.into(),
            local_port,
            vendor_id: MELLANOX_OUI,
        }
    }
}
