// SPDX-License-Identifier: GPL-2.0

//! Carrying packets over links and through forwarding tables.

use std::ops::Range;

use super::mad::{self, class, method, Mad, PERMISSIVE_LID};
use super::{Event, Fabric, MadPacket, PortId, PortState};

pub(super) const FIRST_MULTICAST_LID: u16 = 0xc000;
pub(super) const UNICAST_LIDS: Range<u16> = 1..FIRST_MULTICAST_LID;
const MULTICAST_LIDS: Range<u16> = FIRST_MULTICAST_LID..PERMISSIVE_LID;
/// LRH, BTH, DETH and ICRC.
const DATAGRAM_OVERHEAD: usize = 32;

/// What links and switches look at in a packet.
#[derive(Clone, Copy)]
struct Frame {
    dlid: u16,
    bytes: usize,
    /// Whether it travels on VL15, which works as soon as a link is up.
    subnet_management: bool,
}

impl Frame {
    fn is_multicast(self) -> bool {
        MULTICAST_LIDS.contains(&self.dlid)
    }
}

impl Fabric {
    /// Carries a data packet of `bytes` bytes, and returns the card ports that it reaches.
    ///
    /// A packet for the sender's own LID turns round inside the card. A multicast packet never
    /// comes back to its sender.
    pub fn route(&mut self, from: PortId, dlid: u16, bytes: usize) -> Vec<PortId> {
        let frame = Frame {
            dlid,
            bytes,
            subnet_management: false,
        };
        let mut reached = self.carry(from, frame);
        reached.retain(|&port| !self.is_switch(port));
        reached
    }

    /// Sends a packet to a QP0 or QP1. What reaches a card comes out as [`Event::Mad`].
    pub fn send_mad(&mut self, from: PortId, packet: MadPacket) {
        self.deliver_mad(from, packet);
        self.retrain_links();
    }

    /// Sends a MAD from any port. From a switch's port 0 it follows the forwarding table.
    pub(super) fn deliver_mad(&mut self, from: PortId, packet: MadPacket) {
        let frame = Frame {
            dlid: packet.dlid,
            bytes: mad::SIZE + DATAGRAM_OVERHEAD,
            subnet_management: packet.destination_qp == 0,
        };
        for port in self.carry(from, frame) {
            if self.is_switch(port) {
                self.manage_switch(port, &packet);
            } else {
                let event = Event::Mad(port, Box::new(packet.clone()));
                self.events.push_back(event);
            }
        }
    }

    /// Handles a MAD for the switch itself that came in through `via`.
    fn manage_switch(&mut self, via: PortId, packet: &MadPacket) {
        let request: Mad = zerocopy::transmute!(packet.mad);
        if request.is_smp() != (packet.destination_qp == 0) {
            return;
        }
        if request.class == class::DIRECTED {
            self.direct(via, packet.slid, request);
        } else if let Some(response) = self.switch_response(via, &request) {
            self.deliver_mad(via.sibling(0), packet.reply(response));
        }
    }

    /// What a switch's agents send back for `request`, if anything.
    pub(super) fn switch_response(&mut self, via: PortId, request: &Mad) -> Option<Mad> {
        let response = self.answer(via, request, true)?;
        (response.method == method::GET_RESPONSE).then_some(response)
    }

    /// Returns the ports through which a frame enters the nodes that take it.
    fn carry(&mut self, from: PortId, frame: Frame) -> Vec<PortId> {
        if !self.is_switch(from) && self.port(from).owns_lid(frame.dlid) {
            return vec![from];
        }
        let mut reached = Vec::new();
        if from.number == 0 {
            self.relay(from, frame, &mut reached);
        } else {
            self.transmit(from, frame, &mut reached);
        }
        reached
    }

    fn transmit(&mut self, from: PortId, frame: Frame, reached: &mut Vec<PortId>) {
        let (to_send, to_receive) = match frame.subnet_management {
            true => (PortState::Init, PortState::Init),
            false => (PortState::Active, PortState::Armed),
        };
        let sender = self.port_mut(from);
        let Some(to) = sender.link.peer.filter(|_| sender.state() >= to_send) else {
            sender.counters.transmit_discards += 1;
            return;
        };
        let multicast = frame.is_multicast();
        sender.counters.transmitted.count(frame.bytes, multicast);

        let receiver = self.port_mut(to);
        if receiver.state() < to_receive {
            return;
        }
        receiver.counters.received.count(frame.bytes, multicast);

        let next_hop_only = frame.subnet_management && frame.dlid == PERMISSIVE_LID;
        if next_hop_only {
            reached.push(to);
        } else if self.is_switch(to) {
            self.relay(to, frame, reached);
        } else if multicast || self.port(to).owns_lid(frame.dlid) {
            reached.push(to);
        } else {
            self.port_mut(to).counters.receive_errors += 1;
        }
    }

    /// Forwards a frame that entered a switch through `via`.
    ///
    /// A frame never leaves the way that it came, so in a chain no table can make it loop.
    fn relay(&mut self, via: PortId, frame: Frame, reached: &mut Vec<PortId>) {
        let switch = self.nodes[via.node].switch.as_ref();
        let mut outputs = switch.map_or(Vec::new(), |switch| switch.outputs(frame.dlid));
        outputs.retain(|&output| output != via.number);
        if outputs.is_empty() && !frame.is_multicast() {
            self.port_mut(via).counters.relay_errors += 1;
        }
        for output in outputs {
            if output != 0 {
                self.transmit(via.sibling(output), frame, reached);
            } else if self.port(via.sibling(0)).owns_lid(frame.dlid) {
                reached.push(via);
            }
        }
    }
}
