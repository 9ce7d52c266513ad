// SPDX-License-Identifier: GPL-2.0

//! The subnet management agent of cards and switches.

use super::attributes as attribute;
use super::mad::{access_block, method, padded, require, Answer, Data, Mad, Refusal};
use super::{port, trap, Fabric, PortId};

impl Fabric {
    /// Checks an SMP's M_Key. A refusal is counted and reported, and starts the lease.
    pub(super) fn admit(&mut self, via: PortId, request: &Mad) -> bool {
        let (id, now) = (self.end_port(via), self.now);
        let port = self.port_mut(id);
        if port.accepts_mkey(request.mkey) {
            port.lease_start = None;
            return true;
        }
        if request.method == method::GET && port.mkey_protection() < 2 {
            return true;
        }
        port::count(&mut port.info.mkey_violations);
        port.lease_start.get_or_insert(now);
        // A trap about a refused TrapRepress would be repressed in turn, without end.
        if request.method != method::TRAP_REPRESS {
            self.raise_trap(id, trap::Cause::BadMkey(request));
        }
        false
    }

    /// Serves a Get or Set that came in through `via`.
    pub(super) fn serve_subnet_management(
        &mut self,
        via: PortId,
        request: &Mad,
        checked: bool,
    ) -> Answer {
        let node = &self.nodes[via.node];
        match (request.attribute.get(), request.method) {
            (attribute::NODE_DESCRIPTION, method::GET) => {
                let text = node.spec.description.as_bytes();
                Ok(padded(&text[..text.len().min(size_of::<Data>())]))
            }
            (attribute::NODE_INFO, method::GET) => {
                let end_port = self.port(self.end_port(via));
                Ok(padded(&node.info(via.number, end_port)))
            }
            (attribute::PORT_INFO, _) => self.access_port_info(via, request, checked),
            (attribute::MELLANOX_PORT_INFO, _) => self.access_mellanox_port_info(via, request),
            (attribute::GUID_INFO, _) => self.access_guids(via, request),
            (attribute::PKEY_TABLE, _) => self.access_pkeys(via, request),
            (attribute::SL_TO_VL_TABLE, _) => self.access_sl_to_vl(via, request),
            (attribute::VL_ARBITRATION_TABLE, _) => self.access_arbitration(via, request),
            _ => match &mut self.nodes[via.node].switch {
                Some(switch) => switch.serve(request),
                None => Err(Refusal::UnsupportedAttribute),
            },
        }
    }

    /// The port that a request names. On a card, 0 means the one that it came in through.
    pub(super) fn select_port(&self, via: PortId, number: u32) -> Result<PortId, Refusal> {
        match u8::try_from(number) {
            Ok(0) => Ok(self.end_port(via)),
            Ok(number) if number <= self.nodes[via.node].spec.ports => Ok(via.sibling(number)),
            _ => Err(Refusal::InvalidValue),
        }
    }

    /// Like [`Self::select_port`], for the tables whose port number a card ignores.
    fn select_switch_port(&self, via: PortId, number: u32) -> Result<PortId, Refusal> {
        self.select_port(via, if self.is_switch(via) { number } else { 0 })
    }

    fn access_guids(&mut self, via: PortId, request: &Mad) -> Answer {
        let block = request.modifier.get() as usize;
        let guids = &mut self.port_mut(self.end_port(via)).guids;
        // The first GUID is the manufacturer's, and read-only.
        let mut request = *request;
        if block == 0 {
            request.data[..8].copy_from_slice(&guids[0].to_bytes());
        }
        access_block(guids, block, &request)
    }

    fn access_pkeys(&mut self, via: PortId, request: &Mad) -> Answer {
        let modifier = request.modifier.get();
        let target = self.select_switch_port(via, modifier >> 16)?;
        let block = (modifier & 0xffff) as usize;
        access_block(&mut self.port_mut(target).pkeys, block, request)
    }

    fn access_sl_to_vl(&mut self, via: PortId, request: &Mad) -> Answer {
        let [_, _, input, output] = request.modifier.to_bytes();
        let target = self.select_switch_port(via, output.into())?;
        let input = if self.is_switch(via) { input } else { 0 };
        let tables = &mut self.port_mut(target).sl_to_vl;
        let table = tables.get_mut(usize::from(input));
        access_block(table.ok_or(Refusal::InvalidValue)?, 0, request)
    }

    fn access_arbitration(&mut self, via: PortId, request: &Mad) -> Answer {
        let modifier = request.modifier.get();
        let target = self.select_switch_port(via, modifier & 0xffff)?;
        // Blocks 2 and 4 continue the tables past 32 entries, and ours are shorter.
        let block = (modifier >> 16) as usize;
        require(block == 1 || block == 3)?;
        let table = &mut self.port_mut(target).arbitration[block / 2];
        access_block(table, 0, request)
    }
}
