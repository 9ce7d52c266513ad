// SPDX-License-Identifier: GPL-2.0

//! Messages on their way between cards.

use std::sync::Arc;

use hw::common::cqe::Syndrome;
use hw::common::packet::{
    BaseTransport, DatagramOpcode, DatagramTransport, GlobalRoute, LocalRoute, NextHeader,
    ICRC_SIZE, PERMISSIVE_LID,
};
use hw::common::{AddressVector, MigrationState, Transport};
use hw::{Be32, Layout};
use zerocopy::FromBytes;

use super::work::{Extra, RemoteOperation};
use super::{Hca, Qp};
use crate::fabric::{Fabric, MadPacket, PortId};
use crate::journal::Breach;
use crate::{breach, require};

/// The destination QP of every multicast packet.
pub(super) const MULTICAST_QPN: u32 = 0xff_ffff;

/// A whole message, or the answer to one.
#[derive(Clone)]
pub struct Packet {
    /// The port that sent it.
    pub from: PortId,
    /// It turns round in that port, whatever its destination.
    pub(super) forced_loopback: bool,
    pub(super) source_lid: u16,
    pub(super) destination_lid: u16,
    pub(super) service_level: u8,
    pub(super) global: Option<GlobalRoute>,
    pub(super) pkey: u16,
    pub(super) source_qpn: u32,
    pub(super) destination_qpn: u32,
    /// The sender is in the migrated state.
    pub(super) migrated: bool,
    /// The sender's MTU in bytes.
    pub(super) mtu: usize,
    pub(super) payload: Arc<Vec<u8>>,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Datagram(Datagram),
    Request(Request),
    /// Answers the request with this PSN.
    Response(u32, Response),
}

#[derive(Clone, Copy)]
pub(super) struct Datagram {
    pub qkey: u32,
    pub extra: Extra,
    pub solicited: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub transport: Transport,
    pub psn: u32,
    pub operation: RemoteOperation,
    /// The size of the message, or of the answer that it asks for.
    pub length: usize,
    pub solicited: bool,
    pub srqn: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Response {
    Done,
    /// With the code of the time to wait.
    NotReady(u8),
    OutOfSequence,
    /// With what the requester's completion says.
    Refused(Syndrome),
}

/// How many packets, and so PSNs, a message takes.
pub(super) fn packet_count(length: usize, mtu: usize) -> u32 {
    length.div_ceil(mtu).max(1) as u32
}

pub(super) fn advance_psn(psn: u32, count: u32) -> u32 {
    psn.wrapping_add(count) & 0xff_ffff
}

impl Packet {
    /// A MAD that the fabric has brought to a port.
    pub fn of_mad(port: PortId, mad: &MadPacket) -> Self {
        Self {
            from: port,
            forced_loopback: false,
            source_lid: mad.slid,
            destination_lid: mad.dlid,
            service_level: mad.sl,
            global: mad.grh.map(|header| GlobalRoute::from_prefix(&header)),
            pkey: mad.pkey,
            source_qpn: mad.source_qp,
            destination_qpn: mad.destination_qp,
            migrated: true,
            mtu: mad.mad.len(),
            payload: Arc::new(mad.mad.to_vec()),
            kind: Kind::Datagram(Datagram {
                qkey: mad.qkey,
                extra: Extra::None,
                solicited: false,
            }),
        }
    }

    /// Carries it through the fabric, and returns the ports that it reaches. MADs come out as events.
    pub fn travel(&self, fabric: &mut Fabric) -> Vec<PortId> {
        if self.forced_loopback {
            return vec![self.from];
        }
        if let (Kind::Datagram(datagram), 0 | 1) = (self.kind, self.destination_qpn) {
            if let Ok(mad) = self.payload.as_slice().try_into() {
                let packet = MadPacket {
                    slid: self.source_lid,
                    dlid: self.destination_lid,
                    sl: self.service_level,
                    pkey: self.pkey,
                    source_qp: self.source_qpn,
                    destination_qp: self.destination_qpn,
                    qkey: datagram.qkey,
                    grh: self.global.map(|header| zerocopy::transmute!(header)),
                    mad,
                };
                fabric.send_mad(self.from, packet);
            }
            return Vec::new();
        }
        let mut reached = Vec::new();
        let length = self.payload.len();
        let link_mtu = 128 << fabric.port(self.from).active_mtu();
        if length.min(self.mtu) <= link_mtu || fabric.port(self.from).owns_lid(self.destination_lid)
        {
            let headers = LocalRoute::SIZE
                + self.global.map_or(0, |_| GlobalRoute::SIZE)
                + self.transport_bytes();
            for start in (0..length.max(1)).step_by(self.mtu) {
                reached = fabric.route(
                    self.from,
                    self.destination_lid,
                    headers + self.mtu.min(length - start),
                );
            }
        }
        if self.destination_qpn == MULTICAST_QPN && !reached.contains(&self.from) {
            reached.push(self.from);
        }
        reached
    }

    /// The size of the transport headers and the invariant CRC.
    fn transport_bytes(&self) -> usize {
        let extended = match self.kind {
            Kind::Datagram(Datagram {
                extra: Extra::None, ..
            }) => DatagramTransport::SIZE,
            Kind::Datagram(_) => DatagramTransport::SIZE + 4,
            Kind::Request(_) | Kind::Response(..) => 0,
        };
        BaseTransport::SIZE + extended + ICRC_SIZE
    }

    /// The number of packets and of payload bytes.
    pub(super) fn size(&self) -> (u64, u64) {
        (
            packet_count(self.payload.len(), self.mtu).into(),
            self.payload.len() as u64,
        )
    }
}

fn take<T: FromBytes>(bytes: &mut &[u8]) -> Result<T, Breach> {
    let (header, rest) =
        T::read_from_prefix(bytes).map_err(|_| breach!("a raw send ends within its headers"))?;
    *bytes = rest;
    Ok(header)
}

impl Hca {
    /// A packet from a QP to an address, through the QP's port and in its partition.
    pub(super) fn address_packet(
        &self,
        fabric: &Fabric,
        qp: &Qp,
        address: &AddressVector,
        kind: Kind,
        payload: Arc<Vec<u8>>,
    ) -> Packet {
        let path = &qp.attributes.primary;
        let from = self.ports[usize::from(path.port - 1)];
        let port = fabric.port(from);
        let mut packet = Packet {
            from,
            forced_loopback: address.force_loopback(),
            source_lid: port.lid() | (u16::from(address.path_bits()) & ((1 << port.lmc()) - 1)),
            destination_lid: address.remote_lid(),
            service_level: address.service_level(),
            global: None,
            pkey: port.pkey(path.pkey_index.into()).unwrap_or(0),
            source_qpn: qp.number,
            destination_qpn: qp.attributes.remote_qpn,
            migrated: qp.attributes.migration == MigrationState::Migrated,
            mtu: qp.mtu_bytes(),
            payload,
            kind,
        };
        if address.has_grh() {
            let length =
                packet.transport_bytes() + packet.payload.len().min(packet.mtu).next_multiple_of(4);
            let header = GlobalRoute::TRANSPORT
                .with_traffic_class(address.traffic_class())
                .with_flow_label(address.flow_label())
                .with_payload_length(length as u16)
                .with_hop_limit(address.hop_limit())
                .with_source(port.gid(address.gid_index().into()).unwrap_or_default())
                .with_destination(address.remote_gid());
            packet.global = Some(header);
        }
        packet
    }

    /// A packet whose headers software has built. See `Destination::Raw`.
    pub(super) fn parse_raw(
        &self,
        fabric: &Fabric,
        qp: &Qp,
        message: &[u8],
        management_lane: bool,
        source_lid_given: bool,
        destination_lid: u16,
    ) -> Result<Packet, Breach> {
        let mut rest = message;
        let local: LocalRoute = take(&mut rest)?;
        let is_global = local.next_header()? == NextHeader::GlobalRoute;
        let global: Option<GlobalRoute> = is_global.then(|| take(&mut rest)).transpose()?;
        let base: BaseTransport = take(&mut rest)?;
        let datagram: DatagramTransport = take(&mut rest)?;
        let extra = match base.opcode()? {
            DatagramOpcode::Send => Extra::None,
            DatagramOpcode::SendImmediate => Extra::Immediate(take::<Be32>(&mut rest)?.get()),
        };
        // Linux counts a whole MAD into the headers, whatever it then sends.
        let length = rest
            .len()
            .checked_sub(ICRC_SIZE + usize::from(base.pad_count()));
        let length = length.ok_or_else(|| breach!("a raw send has no room for its CRC"))?;
        let words = usize::from(local.words());
        require!(
            words * 4 == message.len() || length < 256,
            "the LRH counts {words} words in {} bytes",
            message.len()
        );
        require!(
            destination_lid == local.destination_lid(),
            "the WQE and the LRH name different LIDs"
        );
        require!(
            management_lane == (qp.special == Some(0)),
            "QP0, and only QP0, sends on VL15"
        );
        require!(
            management_lane == (local.virtual_lane() == 15),
            "the WQE and the LRH name different lanes"
        );
        require!(
            source_lid_given || local.source_lid() != PERMISSIVE_LID,
            "the permissive source LID needs its flag"
        );

        let address = AddressVector::new()
            .with_path_bits(local.source_lid() as u8)
            .with_remote_lid(destination_lid)
            .with_service_level(local.service_level());
        let kind = Kind::Datagram(Datagram {
            qkey: datagram.qkey(),
            extra,
            solicited: base.solicited(),
        });
        let packet = self.address_packet(
            fabric,
            qp,
            &address,
            kind,
            Arc::new(rest[..length].to_vec()),
        );
        Ok(Packet {
            source_lid: if source_lid_given {
                local.source_lid()
            } else {
                packet.source_lid
            },
            global,
            pkey: base.pkey(),
            source_qpn: datagram.source_qpn(),
            destination_qpn: base.destination_qpn(),
            ..packet
        })
    }

    /// Puts a packet in the outbox.
    pub(super) fn transmit(&mut self, packet: Packet) {
        let (packets, bytes) = packet.size();
        let mut counters = self.memory.journal.counters();
        counters.packets_sent += packets;
        counters.bytes_sent += bytes;
        self.objects.outbox.push_back(packet);
    }

    /// The oldest packet that waits to be carried.
    pub fn take_packet(&mut self) -> Option<Packet> {
        self.objects.outbox.pop_front()
    }
}
