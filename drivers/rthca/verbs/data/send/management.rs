// SPDX-License-Identifier: GPL-2.0

//! The sends of QP0 and QP1, for which software supplies the packet's headers.

use super::{SendQueue, OPTIONS_OFFSET};
use crate::{
    hw::common::{
        packet::{
            BaseTransport, DatagramOpcode, DatagramTransport, GlobalRoute, LocalRoute, NextHeader,
            ICRC_SIZE, MANAGEMENT_LANE, PERMISSIVE_LID,
        },
        wqe::{Inline, Opcode, UNIT},
    },
    plan::sizing::PACKET_HEADER_BYTES,
    rdma::{
        qp::Qp,
        work::{self, Addressee, Datagram, Posted, Refusal},
    },
    verbs::{
        data::{write_barrier, Changes, Outline, Place, SendEngine, Shared},
        queues::Family,
        Device,
    },
};
use kernel::prelude::*;

/// In a request's Q_Key, it asks for that of the QP.
const OWN_QKEY: u32 = 1 << 31;
/// The payload and its pad are a multiple of so many bytes.
const WORD: u32 = 4;

/// Which special QP a QP is.
#[derive(Clone, Copy, Default)]
pub(crate) struct Management {
    pub(crate) port: u8,
    /// It is QP0.
    pub(crate) subnet: bool,
}

/// What the card is told of a packet, besides its headers.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub(crate) destination_lid: u16,
    pub(crate) service_level: u8,
    pub(crate) management_lane: bool,
    /// The header has the whole source LID, not only its path bits.
    pub(crate) source_lid_given: bool,
}

/// The attributes of a QP that go into its headers.
pub(in super::super) struct State {
    identity: Management,
    pkey_index: Shared<u32>,
    qkey: Shared<u32>,
    psn: Shared<u32>,
}

impl State {
    pub(super) fn new(identity: Option<Management>) -> Self {
        Self {
            identity: identity.unwrap_or_default(),
            pkey_index: Shared::new(0),
            qkey: Shared::new(0),
            psn: Shared::new(0),
        }
    }

    pub(in super::super) fn apply(&self, changes: &Changes) {
        for (field, value) in [
            (&self.pkey_index, changes.pkey_index.map(u32::from)),
            (&self.qkey, changes.qkey),
            (&self.psn, changes.send_psn),
        ] {
            if let Some(value) = value {
                field.set(value);
            }
        }
    }
}

/// The headers of one packet.
struct Headers {
    bytes: [u8; PACKET_HEADER_BYTES as usize],
    len: usize,
}

impl Headers {
    #[inline(always)]
    fn push(&mut self, header: &[u8]) {
        let end = self.len.saturating_add(header.len());
        if let Some(place) = self.bytes.get_mut(self.len..end) {
            place.copy_from_slice(header);
            self.len = end;
        }
    }
}

impl<F: Family> SendQueue<F> {
    #[inline(always)]
    pub(in super::super) fn post_management<'a>(
        &self,
        qp: &Qp<Device<F>>,
        first: Datagram<'a, Device<F>>,
        refusal: Refusal<'_, Datagram<'a, Device<F>>>,
    ) -> Posted {
        (self.queue).post_chain(first, refusal, |place, request| {
            self.build_management(qp, place, request)
        })
    }

    fn build_management(
        &self,
        qp: &Qp<Device<F>>,
        place: Place<'_, F::Sends>,
        request: Datagram<'_, Device<F>>,
    ) -> Option<Outline> {
        let opcode = match request.opcode() {
            _ if request.flags().inline() => return None,
            work::Opcode::SEND => Opcode::Send,
            work::Opcode::SEND_IMMEDIATE => Opcode::SendImmediate,
            _ => return None,
        };
        let (target, engine) = (place.target(), &self.queue.engine);
        if !target.allows(request.list()) {
            return None;
        }
        let to = request.addressee()?;
        let destination = to.handle.destination();
        let route = Route {
            destination_lid: destination.dlid,
            service_level: destination.service_level,
            management_lane: self.management.identity.subnet,
            source_lid_given: destination.dlid == PERMISSIVE_LID,
        };
        let headers = self.headers(qp, request, &to, route)?;
        let header_units = F::Sends::packet_header_units(headers.len).saturating_add(1);
        let list = target.admit(header_units, request.list())?;

        // From the end to the start, so that the first word of each line comes last. The card
        // puts the CRC in the last word of the data.
        let (wqe, end) = (target.whole(), (list.units() as usize).wrapping_mul(UNIT));
        wqe.put_word(end.wrapping_add(Inline::SIZE), 0);
        write_barrier();
        wqe.put(end, Inline::of(ICRC_SIZE as u32).raw());
        list.write();
        engine.put_packet_headers(place, wqe, headers.bytes.get(..headers.len)?);
        wqe.put(OPTIONS_OFFSET, engine.raw_control(route, request.flags()));
        let outline = Outline::of(opcode).with_units(list.units().wrapping_add(1));
        Some(outline.with(engine.options(request.flags()).outline))
    }

    /// Fails if the port has no such P_Key, or no lane for the service level.
    #[inline(always)]
    fn headers(
        &self,
        qp: &Qp<Device<F>>,
        request: Datagram<'_, Device<F>>,
        to: &Addressee<'_, Device<F>>,
        route: Route,
    ) -> Option<Headers> {
        let (state, destination) = (&self.management, to.handle.destination());
        let Management { port, subnet } = state.identity;
        let (lane, pkey_index) = match subnet {
            true => (MANAGEMENT_LANE, state.pkey_index.get() as u16),
            false => match qp.driver().virtual_lane(port, route.service_level) {
                MANAGEMENT_LANE => return None,
                lane => (lane, to.pkey_index),
            },
        };
        let pkey = qp.pkey(port, pkey_index).ok()?;
        let psn = state.psn.get();
        state.psn.set(psn.wrapping_add(1));

        let has_immediate = request.opcode() == work::Opcode::SEND_IMMEDIATE;
        let (opcode, immediate_bytes) = match has_immediate {
            true => (DatagramOpcode::SendImmediate, WORD),
            false => (DatagramOpcode::Send, 0),
        };
        let (next_header, route_bytes) = match destination.global {
            Some(_) => (
                NextHeader::GlobalRoute,
                LocalRoute::SIZE + GlobalRoute::SIZE,
            ),
            None => (NextHeader::BaseTransport, LocalRoute::SIZE),
        };
        let payload = request.list().bytes();
        let pad = payload.wrapping_neg() % WORD;
        let transport_bytes = ((BaseTransport::SIZE + DatagramTransport::SIZE + ICRC_SIZE) as u32)
            .wrapping_add(immediate_bytes | pad)
            .saturating_add(payload);

        let mut headers = Headers {
            bytes: [0; PACKET_HEADER_BYTES as usize],
            len: 0,
        };
        let local = LocalRoute::new()
            .with_virtual_lane(lane)
            .with_service_level(route.service_level)
            .with_next_header(next_header)
            .with_destination_lid(route.destination_lid)
            .with_words((transport_bytes.saturating_add(route_bytes as u32) / WORD) as u16)
            .with_source_lid(match route.source_lid_given {
                true => PERMISSIVE_LID,
                false => destination.path_bits.into(),
            });
        headers.push(local.as_bytes());
        if let Some(route) = &destination.global {
            let global = GlobalRoute::TRANSPORT
                .with_traffic_class(route.traffic_class)
                .with_flow_label(route.flow_label)
                .with_payload_length(transport_bytes as u16)
                .with_hop_limit(route.hop_limit)
                .with_source(route.source)
                .with_destination(route.destination);
            headers.push(global.as_bytes());
        }
        let base = BaseTransport::new()
            .with_opcode(opcode)
            .with_solicited(request.flags().solicited())
            .with_pad_count(pad as u8)
            .with_pkey(pkey)
            .with_destination_qpn(to.qpn)
            .with_psn(psn);
        headers.push(base.as_bytes());
        let datagram = DatagramTransport::new()
            .with_qkey(match to.qkey & OWN_QKEY {
                0 => to.qkey,
                _ => state.qkey.get(),
            })
            .with_source_qpn((!subnet).into());
        headers.push(datagram.as_bytes());
        if has_immediate {
            headers.push(request.immediate().as_bytes());
        }
        Some(headers)
    }
}
