// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand subnet between the virtual cards: switches, links and management agents.
//!
//! The fabric is plain data. Every call runs to its end at once, and leaves whatever the cards
//! must hear about in a queue that [`Fabric::next_event`] drains. Nothing is configured in
//! advance: until a subnet manager has assigned LIDs and filled the forwarding tables, only
//! directed-route packets get anywhere.

mod attributes;
mod directed;
mod link;
mod mad;
mod node;
mod pma;
mod port;
mod port_info;
mod routing;
mod sma;
mod switch;
#[cfg(test)]
mod tests;
mod trap;

use std::collections::VecDeque;
use std::time::Instant;

pub use link::{PortState, Speed};
pub use mad::MadPacket;
pub use node::CardSpec;
pub use pma::Counters;
pub use port::{pkeys_match, Port, PortSettings};

use node::Node;

/// Why a card cannot join the fabric.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The chain is shorter than the caller thinks.
    #[error("there is no switch {asked}: the fabric has {present}, numbered from 0")]
    NoSuchSwitch {
        /// The switch that was named.
        asked: usize,
        /// How many there are.
        present: usize,
    },
    /// The card has more ports than the switch has left.
    #[error("switch {0} has too few free ports for another card")]
    SwitchFull(usize),
}

/// Names a port of a card or a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PortId {
    node: usize,
    number: u8,
}

impl PortId {
    /// Another port of the same node.
    fn sibling(self, number: u8) -> Self {
        Self { number, ..self }
    }
}

/// Something that a card must act on.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// The port became Active.
    PortActive(PortId),
    /// The port stopped being Active.
    PortDown(PortId),
    /// A packet for the port's QP0 or QP1. The port's own traps have source LID 0.
    Mad(PortId, Box<MadPacket>),
}

/// A chain of switches and the cards cabled to them.
pub struct Fabric {
    /// The switches in chain order, then the cards.
    nodes: Vec<Node>,
    switches: usize,
    events: VecDeque<Event>,
    /// Links that a Set has asked to retrain. They wait until its response is on its way.
    retraining: Vec<PortId>,
    now: Instant,
    traps_raised: u64,
}

impl Fabric {
    /// Makes a chain of `switches` switches, each cabled to the next.
    pub fn new(switches: usize) -> Self {
        let mut fabric = Self {
            nodes: (0..switches).map(Node::switch).collect(),
            switches,
            events: VecDeque::new(),
            retraining: Vec::new(),
            now: Instant::now(),
            traps_raised: 0,
        };
        for node in 1..switches {
            let number = switch::PORT_TO_PREVIOUS;
            fabric.connect(Self::trunk(node - 1), PortId { node, number });
        }
        fabric
    }

    /// Cables each port of a new card to a switch. The ports start closed.
    pub fn attach(&mut self, spec: CardSpec, switch: usize) -> Result<Vec<PortId>, Error> {
        if switch >= self.switches {
            return Err(Error::NoSuchSwitch {
                asked: switch,
                present: self.switches,
            });
        }
        let sockets: Vec<_> = (1..switch::PORT_TO_PREVIOUS)
            .map(|number| Self::trunk(switch).sibling(number))
            .filter(|&socket| self.port(socket).link.peer.is_none())
            .collect();
        if sockets.len() < spec.ports.into() {
            return Err(Error::SwitchFull(switch));
        }

        let node = self.nodes.len();
        let ports: Vec<_> = (1..=spec.ports)
            .map(|number| PortId { node, number })
            .collect();
        self.nodes.push(Node::card(spec));
        for (&port, socket) in ports.iter().zip(sockets) {
            self.connect(port, socket);
        }
        Ok(ports)
    }

    /// Looks at a port.
    pub fn port(&self, id: PortId) -> &Port {
        self.nodes[id.node].port(id.number)
    }

    fn port_mut(&mut self, id: PortId) -> &mut Port {
        self.nodes[id.node].port_mut(id.number)
    }

    /// Lets a port train its link.
    pub fn open(&mut self, port: PortId) {
        self.port_mut(port).link.open = true;
        self.train(port);
    }

    /// Takes a port's link down until it is opened again.
    pub fn close(&mut self, port: PortId) {
        self.port_mut(port).link.open = false;
        self.drop_link(port);
    }

    /// Closes a port and returns it to its power-on state.
    pub fn reset(&mut self, port: PortId) {
        self.close(port);
        self.nodes[port.node].reset_port(port.number);
    }

    /// Applies what the driver sets through firmware commands.
    pub fn configure(&mut self, port: PortId, settings: PortSettings) {
        let node = &mut self.nodes[port.node];
        node.guid = settings.node_guid.unwrap_or(node.guid);
        node.system_image_guid = settings.system_image_guid.unwrap_or(node.system_image_guid);

        let capabilities = self.port(port).capability_mask();
        self.port_mut(port).configure(&settings);
        if self.port(port).capability_mask() != capabilities {
            self.raise_trap(port, trap::Cause::CapabilitiesChanged);
        }
    }

    /// Changes the description of a port's node, and tells the subnet manager.
    pub fn describe(&mut self, port: PortId, description: &str) {
        self.nodes[port.node].spec.description = description.into();
        self.raise_trap(port, trap::Cause::DescriptionChanged);
    }

    /// Pulls or plugs a port's cable.
    pub fn set_cable(&mut self, port: PortId, plugged: bool) {
        self.port_mut(port).link.unplugged = !plugged;
        if plugged {
            self.train(port);
        } else {
            self.drop_link(port);
        }
    }

    /// Pulls or plugs the cable from switch `index` to the next, if there is one.
    pub fn set_trunk(&mut self, index: usize, plugged: bool) {
        if index < self.switches {
            self.set_cable(Self::trunk(index), plugged);
        }
    }

    /// Counts a packet that the card dropped for its P_Key.
    pub fn note_pkey_violation(&mut self, port: PortId) {
        port::count(&mut self.port_mut(port).info.pkey_violations);
    }

    /// Counts a packet that the card dropped for its Q_Key.
    pub fn note_qkey_violation(&mut self, port: PortId) {
        port::count(&mut self.port_mut(port).info.qkey_violations);
    }

    /// Runs a MAD through a card's agents, as the MAD_IFC command does.
    ///
    /// Returns `None` for a MAD that the agents drop.
    pub fn mad_ifc(
        &mut self,
        port: PortId,
        request: &[u8; mad::SIZE],
        check_mkey: bool,
    ) -> Option<[u8; mad::SIZE]> {
        let response = self.answer(port, &zerocopy::transmute!(*request), check_mkey);
        self.retrain_links();
        response.map(|response| zerocopy::transmute!(response))
    }

    /// Takes the oldest event.
    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Advances the clock behind trap repeats and M_Key leases.
    pub fn tick(&mut self, now: Instant) {
        self.now = now;
        for node in 0..self.nodes.len() {
            for number in self.nodes[node].end_ports() {
                let port = PortId { node, number };
                self.port_mut(port).expire_mkey_lease(now);
                self.send_due_traps(port);
            }
        }
    }

    /// The port of a switch that leads to the next one.
    fn trunk(node: usize) -> PortId {
        let number = switch::PORT_TO_NEXT;
        PortId { node, number }
    }

    fn is_switch(&self, port: PortId) -> bool {
        port.node < self.switches
    }

    /// The port that holds the LID and M_Key by which `port` is managed.
    fn end_port(&self, port: PortId) -> PortId {
        if self.is_switch(port) {
            port.sibling(0)
        } else {
            port
        }
    }
}
