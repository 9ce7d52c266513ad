// SPDX-License-Identifier: GPL-2.0

//! Port counters, and the performance management agent that serves them.

use super::mad::{method, Mad, Refusal};
use super::port::RESPONSE_TIME;
use super::{Fabric, PortId};

pub(super) const CLASS_PORT_INFO: u16 = 0x0001;
pub(super) const PORT_COUNTERS: u16 = 0x0012;
pub(super) const PORT_COUNTERS_EXTENDED: u16 = 0x001d;
/// In ClassPortInfo's capability mask.
const EXTENDED_WIDTH: u16 = 1 << 9;

/// What has crossed a port in one direction.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// Data, in words of four bytes.
    pub words: u64,
    /// All packets.
    pub packets: u64,
    /// Packets for one port.
    pub unicast_packets: u64,
    /// Packets for a group.
    pub multicast_packets: u64,
}

impl Traffic {
    pub(super) fn count(&mut self, bytes: usize, multicast: bool) {
        self.words += bytes.div_ceil(4) as u64;
        self.packets += 1;
        self.unicast_packets += u64::from(!multicast);
        self.multicast_packets += u64::from(multicast);
    }
}

/// A port's counters, since a manager last cleared each.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// What the port has sent.
    pub transmitted: Traffic,
    /// What the port has received.
    pub received: Traffic,
    /// Times that the link went down.
    pub link_downed: u64,
    /// Packets that reached a card with another port's LID.
    pub receive_errors: u64,
    /// Packets that a switch had no route for.
    pub relay_errors: u64,
    /// Packets not sent because of the port's state.
    pub transmit_discards: u64,
    /// Directed-route packets with an impossible path.
    pub management_drops: u64,
}

/// A counter's bit in CounterSelect, its offset and size in the attribute, and the counter.
type Field<'a> = (u8, usize, usize, &'a mut u64);

impl Counters {
    /// The layout of PortCounters. The physical errors that it also has never happen here.
    fn basic(&mut self) -> Vec<Field<'_>> {
        vec![
            (2, 7, 1, &mut self.link_downed),
            (3, 8, 2, &mut self.receive_errors),
            (5, 12, 2, &mut self.relay_errors),
            (6, 14, 2, &mut self.transmit_discards),
            (11, 22, 2, &mut self.management_drops),
            (12, 24, 4, &mut self.transmitted.words),
            (13, 28, 4, &mut self.received.words),
            (14, 32, 4, &mut self.transmitted.packets),
            (15, 36, 4, &mut self.received.packets),
        ]
    }

    /// The layout of PortCountersExtended.
    fn extended(&mut self) -> Vec<Field<'_>> {
        vec![
            (0, 8, 8, &mut self.transmitted.words),
            (1, 16, 8, &mut self.received.words),
            (2, 24, 8, &mut self.transmitted.packets),
            (3, 32, 8, &mut self.received.packets),
            (4, 40, 8, &mut self.transmitted.unicast_packets),
            (5, 48, 8, &mut self.received.unicast_packets),
            (6, 56, 8, &mut self.transmitted.multicast_packets),
            (7, 64, 8, &mut self.received.multicast_packets),
        ]
    }
}

impl Fabric {
    /// Serves a Get or Set that came in through `via`. A Set clears the selected counters.
    pub(super) fn serve_performance(
        &mut self,
        via: PortId,
        request: &mut Mad,
    ) -> Result<(), Refusal> {
        let has_extended = self.nodes[via.node].spec.extended_counters;
        let layout = match (request.attribute.get(), request.method) {
            (CLASS_PORT_INFO, method::GET) => {
                let [high, low] = (u16::from(has_extended) * EXTENDED_WIDTH).to_be_bytes();
                let info = [1, 1, high, low, 0, 0, 0, RESPONSE_TIME];
                request.blank_long_data()[..info.len()].copy_from_slice(&info);
                return Ok(());
            }
            (PORT_COUNTERS, _) => Counters::basic,
            (PORT_COUNTERS_EXTENDED, _) if has_extended => Counters::extended,
            _ => return Err(Refusal::UnsupportedAttribute),
        };

        let [_, port_select, high, low, ..] = request.data;
        let target = self.select_port(via, port_select.into())?;
        let cleared = request
            .new_value()
            .map_or(0, |_| u16::from_be_bytes([high, low]));
        let data = request.blank_long_data();
        data[1..4].copy_from_slice(&[port_select, high, low]);
        for (select_bit, offset, size, counter) in layout(&mut self.port_mut(target).counters) {
            if cleared & (1 << select_bit) != 0 {
                *counter = 0;
            }
            // A counter that outgrows its field sticks at the field's maximum.
            let shown = (*counter).min(u64::MAX >> (64 - 8 * size));
            data[offset..][..size].copy_from_slice(&shown.to_be_bytes()[8 - size..]);
        }
        Ok(())
    }
}
