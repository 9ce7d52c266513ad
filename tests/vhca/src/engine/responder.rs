// SPDX-License-Identifier: GPL-2.0

//! The receiving side of a QP: admitting packets, and doing what they ask.

use std::sync::Arc;

use hw::common::cqe::Syndrome;
use hw::common::packet::GlobalRoute;
use hw::common::wqe::RemoteAddress;
use hw::common::{EventType, MigrationState, QpState};
use zerocopy::IntoBytes;

use super::packet::{
    advance_psn, packet_count, Datagram, Kind, Packet, Request, Response, MULTICAST_QPN,
};
use super::region::{Access, Accessor, Pieces};
use super::work::{Arrival, Ending, Extra, Failure, RemoteOperation};
use super::{Hca, Mishap, Qp, Receives};
use crate::fabric::{pkeys_match, Fabric, PortId};
use crate::journal::Breach;
use crate::{breach, deny_unless};

/// The state of a receive queue.
#[derive(Default)]
pub(super) struct Responder {
    /// A packet has arrived in the RTR state.
    established: bool,
    /// The answer to the last request, in case it comes again.
    last_answer: Option<(u32, Arc<Vec<u8>>)>,
}

/// Where a message's receive WQE comes from, and in whose name memory is used.
#[derive(Clone, Copy)]
struct Target {
    who: Accessor,
    srqn: Option<u32>,
    cqn: u32,
}

/// Why a request was not done.
enum Rejection {
    NotReady,
    /// No completion reports it, so this event does.
    Event(EventType, Syndrome),
    /// The QP has failed already.
    Reported(Syndrome),
}

const INVALID: Rejection =
    Rejection::Event(EventType::QpInvalidRequest, Syndrome::RemoteInvalidRequest);
const FORBIDDEN: Rejection = Rejection::Event(EventType::QpAccessError, Syndrome::RemoteAccess);

impl Hca {
    /// Passes a doorbell to a receive queue. That of a QP in reset is dropped.
    pub fn ring_receive(&mut self, uar: u32, qpn: u32, doorbell: &[u8]) -> Result<(), Breach> {
        self.ring_qp(uar, qpn, |hca, qp| match &mut qp.setup.receives {
            Receives::Own(queue) => queue.ring(&hca.memory, doorbell),
            _ => Err(breach!("it has no receive queue")),
        })
    }

    /// Takes a packet that has reached one of the card's ports.
    pub fn receive(&mut self, fabric: &mut Fabric, port: PortId, packet: &Packet) {
        let mut taken = false;
        for qpn in self.receivers(fabric, port, packet) {
            taken |= self
                .with_qp(qpn, |hca, qp| {
                    qp.number == qpn && hca.deliver(fabric, port, qp, packet)
                })
                .unwrap_or(false);
        }
        let (packets, bytes) = packet.size();
        let mut counters = self.memory.journal.counters();
        if taken {
            counters.packets_received += packets;
            counters.bytes_received += bytes;
        } else {
            counters.packets_dropped += packets;
        }
    }

    fn receivers(&self, fabric: &Fabric, id: PortId, packet: &Packet) -> Vec<u32> {
        let port = fabric.port(id);
        let gid = packet.global.map(|header| header.destination());
        match (packet.destination_qpn, gid) {
            (MULTICAST_QPN, Some(gid)) => {
                let members = self
                    .memory
                    .journal
                    .check(self.members(&gid))
                    .unwrap_or_default();
                let is_sender = |qpn| packet.from == id && packet.source_qpn == qpn;
                let wanted = members
                    .iter()
                    .filter(|member| !(member.block_loopback() && is_sender(member.qpn())));
                wanted.map(|member| member.qpn()).collect()
            }
            (_, Some(gid)) if port.gid_index(&gid).is_none() && !packet.forced_loopback => {
                Vec::new()
            }
            (special @ (0 | 1), _) => Vec::from_iter(
                self.objects.special_qps[special as usize]
                    .map(|first| first + u32::from(port.number()) - 1),
            ),
            (qpn, _) => vec![qpn],
        }
    }

    /// Gives a packet to a QP, and tells whether it was taken.
    fn deliver(&mut self, fabric: &mut Fabric, id: PortId, qp: &mut Qp, packet: &Packet) -> bool {
        let is_datagram = matches!(packet.kind, Kind::Datagram(_));
        if matches!(qp.state, QpState::Init | QpState::Error) || qp.is_datagram() != is_datagram {
            return false;
        }
        let port = fabric.port(id);
        if !is_datagram {
            self.follow_migration(qp, port.number(), packet);
        }
        let path = qp.attributes.primary;
        let from_peer =
            is_datagram || packet.forced_loopback || packet.source_lid == path.address.remote_lid();
        if path.port != port.number() || !from_peer {
            return false;
        }
        let pkey_index = match qp.special {
            Some(0) => Some(0),
            Some(_) => port.matching_pkey(packet.pkey),
            None => Some(path.pkey_index.into())
                .filter(|&index| pkeys_match(port.pkey(index).unwrap_or(0), packet.pkey)),
        };
        let Some(pkey_index) = pkey_index else {
            fabric.note_pkey_violation(id);
            return false;
        };
        let arrival = Arrival {
            is_write: false,
            single_packet: packet.payload.len() <= packet.mtu,
            extra: Extra::None,
            payload: &packet.payload,
            bytes: packet.payload.len() as u32,
            global: packet.global.is_some(),
            solicited: false,
            source_qpn: packet.source_qpn,
            source_lid: packet.source_lid,
            path_bits: packet.destination_lid as u8 & ((1 << port.lmc()) - 1),
            service_level: packet.service_level,
            pkey_index: qp.special.map(|_| pkey_index as u16),
        };
        match packet.kind {
            Kind::Datagram(datagram)
                if qp.special != Some(0) && datagram.qkey != qp.attributes.qkey =>
            {
                fabric.note_qkey_violation(id);
                false
            }
            Kind::Datagram(Datagram {
                extra, solicited, ..
            }) => {
                let bytes = arrival.bytes + GlobalRoute::SIZE as u32;
                let arrival = Arrival {
                    extra,
                    solicited,
                    bytes,
                    ..arrival
                };
                self.target(qp, None)
                    .and_then(|target| self.take_wqe(qp, target, packet.global, arrival))
                    .is_ok()
            }
            Kind::Request(request) => {
                request.transport == qp.setup.transport
                    && self.respond(fabric, qp, packet.mtu, request, arrival)
            }
            Kind::Response(psn, response) => {
                self.take_response(fabric, qp, psn, response, &packet.payload)
            }
        }
    }

    /// Arms or takes the alternate path, as the peer's packets call for.
    fn follow_migration(&mut self, qp: &mut Qp, port: u8, packet: &Packet) {
        let attributes = &mut qp.attributes;
        let alternate = attributes.alternate;
        match (attributes.migration, packet.migrated) {
            (MigrationState::Rearm, false) => attributes.migration = MigrationState::Armed,
            (MigrationState::Armed, true)
                if (alternate.port, alternate.address.remote_lid())
                    == (port, packet.source_lid) =>
            {
                attributes.migrate();
                self.raise_about(EventType::PathMigrated, qp.number);
            }
            (MigrationState::Armed, true) => {
                self.raise_about(EventType::PathMigrationFailed, qp.number)
            }
            _ => {}
        }
    }

    /// Does a request in its turn and answers it. Tells whether it was done.
    fn respond(
        &mut self,
        fabric: &Fabric,
        qp: &mut Qp,
        mtu: usize,
        request: Request,
        arrival: Arrival<'_>,
    ) -> bool {
        if qp.state == QpState::Rtr && !std::mem::replace(&mut qp.responder.established, true) {
            self.raise_about(EventType::CommunicationEstablished, qp.number);
        }
        let (response, payload) = if qp.is_reliable() && request.psn != qp.attributes.receive_psn {
            match &qp.responder.last_answer {
                Some((psn, answer)) if *psn == request.psn => (Response::Done, answer.clone()),
                _ => (Response::OutOfSequence, Arc::default()),
            }
        } else {
            let sized_alike = mtu == qp.mtu_bytes() || request.length <= mtu.min(qp.mtu_bytes());
            let outcome = if sized_alike {
                self.execute(qp, request, arrival)
            } else {
                Err(INVALID)
            };
            self.conclude(qp, request, outcome)
        };
        if qp.is_reliable() {
            let kind = Kind::Response(request.psn, response);
            self.transmit(self.address_packet(
                fabric,
                qp,
                &qp.attributes.primary.address,
                kind,
                payload,
            ));
        }
        matches!(response, Response::Done)
    }

    fn conclude(
        &mut self,
        qp: &mut Qp,
        request: Request,
        outcome: Result<Vec<u8>, Rejection>,
    ) -> (Response, Arc<Vec<u8>>) {
        let response = match outcome {
            Ok(answer) => {
                let answer = Arc::new(answer);
                qp.attributes.receive_psn =
                    advance_psn(request.psn, packet_count(request.length, qp.mtu_bytes()));
                qp.responder.last_answer = Some((request.psn, answer.clone()));
                return (Response::Done, answer);
            }
            Err(Rejection::NotReady) => {
                self.memory.journal.counters().rnr_naks += u64::from(qp.is_reliable());
                Response::NotReady(qp.attributes.min_rnr_timer)
            }
            Err(Rejection::Event(event, syndrome)) => {
                if qp.is_reliable() {
                    self.fail_qp(qp, event);
                }
                Response::Refused(syndrome)
            }
            Err(Rejection::Reported(syndrome)) => Response::Refused(syndrome),
        };
        (response, Arc::default())
    }

    fn target(&mut self, qp: &Qp, requested_srq: Option<u32>) -> Result<Target, Rejection> {
        let own = Target {
            who: qp.accessor(),
            srqn: None,
            cqn: qp.setup.receive_cqn,
        };
        match qp.setup.receives {
            Receives::Own(_) => Ok(own),
            Receives::Shared(srqn) => Ok(Target {
                srqn: Some(srqn),
                ..own
            }),
            Receives::Xrc(domain) => {
                let (srq, _) = self
                    .srq(requested_srq.ok_or(INVALID)?)
                    .map_err(|_| INVALID)?;
                let (_, cqn) = srq
                    .xrc
                    .filter(|&(its_domain, _)| its_domain == domain)
                    .ok_or(INVALID)?;
                Ok(Target {
                    who: Accessor {
                        pd: srq.pd,
                        ..own.who
                    },
                    srqn: Some(srq.number()),
                    cqn,
                })
            }
        }
    }

    /// Does a request, and returns the payload of its answer.
    fn execute(
        &mut self,
        qp: &mut Qp,
        request: Request,
        arrival: Arrival<'_>,
    ) -> Result<Vec<u8>, Rejection> {
        let target = self.target(qp, request.srqn)?;
        let arrival = Arrival {
            solicited: request.solicited,
            ..arrival
        };
        let mut answer = Vec::new();
        match request.operation {
            RemoteOperation::Send(extra) => {
                self.take_wqe(qp, target, None, Arrival { extra, ..arrival })?
            }
            RemoteOperation::Write(place, immediate) => {
                let pieces = self.open(qp, target, Access::RemoteWrite, place, request.length)?;
                self.transfer(qp, pieces.write(&self.memory, arrival.payload))?;
                if let Some(immediate) = immediate {
                    let extra = Extra::Immediate(immediate);
                    self.take_wqe(
                        qp,
                        target,
                        None,
                        Arrival {
                            is_write: true,
                            extra,
                            ..arrival
                        },
                    )?;
                }
            }
            RemoteOperation::Read(place) => {
                let pieces = self.open(qp, target, Access::RemoteRead, place, request.length)?;
                answer = vec![0; request.length];
                self.transfer(qp, pieces.read(&self.memory, &mut answer))?;
                self.faults.corrupt_if_due(&mut answer);
            }
            RemoteOperation::Atomic(place, _) if place.address() % 8 != 0 => return Err(INVALID),
            RemoteOperation::Atomic(place, atomic) => {
                let pieces = self.open(qp, target, Access::Atomic, place, 8)?;
                let mut old = [0; 8];
                self.transfer(qp, pieces.read(&self.memory, &mut old))?;
                let new = atomic.apply(u64::from_le_bytes(old));
                self.transfer(qp, pieces.write(&self.memory, &new.to_le_bytes()))?;
                answer = old.to_vec();
            }
        }
        Ok(answer)
    }

    /// Checks a remote access against the QP and the key.
    fn open(
        &self,
        qp: &Qp,
        target: Target,
        access: Access,
        place: RemoteAddress,
        length: usize,
    ) -> Result<Pieces, Rejection> {
        if !qp.attributes.rights.allow(access) {
            return Err(INVALID);
        }
        self.memory
            .resolve(
                target.who,
                access,
                place.remote_key(),
                place.address(),
                length,
            )
            .map_err(|failure| {
                self.judge(qp, failure);
                FORBIDDEN
            })
    }

    fn transfer(&self, qp: &Qp, outcome: Result<(), Breach>) -> Result<(), Rejection> {
        outcome.map_err(|breach| {
            self.judge(qp, breach.into());
            Rejection::Event(EventType::QpFatal, Syndrome::RemoteOperation)
        })
    }

    /// Fills and completes the next receive WQE.
    fn take_wqe(
        &mut self,
        qp: &mut Qp,
        target: Target,
        global: Option<GlobalRoute>,
        arrival: Arrival<'_>,
    ) -> Result<(), Rejection> {
        let mut who = target.who;
        let fetched = match (&mut qp.setup.receives, target.srqn) {
            (_, Some(srqn)) => self.take_shared(srqn),
            (Receives::Own(queue), None) => queue.next(&self.memory),
            (_, None) => return Err(INVALID),
        };
        if let Some(Ok((srq, _))) = target.srqn.map(|srqn| self.srq(srqn)) {
            who.pd = srq.pd;
        }
        let fetched = match fetched {
            Ok(Some(fetched)) => fetched,
            Ok(None) => {
                self.note(Mishap::NotReady(qp.setup.transport));
                return Err(Rejection::NotReady);
            }
            Err(breach) => {
                self.break_qp(qp, breach);
                return Err(Rejection::Reported(Syndrome::RemoteOperation));
            }
        };
        let filled = fetched.request.and_then(|scatter| {
            if arrival.is_write {
                return Ok(());
            }
            let skip = arrival.bytes as usize - arrival.payload.len();
            let pieces = self
                .memory
                .resolve_scatter(who, &scatter, skip, arrival.payload.len())?;
            if let Some(header) = global {
                self.memory
                    .resolve_scatter(who, &scatter, 0, skip)?
                    .write(&self.memory, header.as_bytes())?;
            }
            pieces.write(&self.memory, arrival.payload)?;
            if let Extra::Invalidate(key) = arrival.extra {
                deny_unless!(
                    qp.is_reliable(),
                    LocalQpOperation,
                    "an unreliable send invalidates a key"
                );
                self.memory.invalidate_remotely(key, target.who)?;
            }
            Ok::<(), Failure>(())
        });
        let Err(failure) = filled else {
            self.report(
                qp,
                target.cqn,
                fetched.wqe,
                target.srqn,
                Ending::Received(arrival),
            );
            return Ok(());
        };
        let syndrome = self.judge(qp, failure);
        self.report_failed_receive(qp, target.cqn, fetched.wqe, target.srqn, syndrome);
        self.enter_error(qp);
        Err(Rejection::Reported(match syndrome {
            Syndrome::LocalLength => Syndrome::RemoteInvalidRequest,
            _ => Syndrome::RemoteOperation,
        }))
    }
}
