// SPDX-License-Identifier: GPL-2.0

//! The sending side of a QP: running WQEs, and waiting for their answers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hw::common::cqe::Syndrome;
use hw::common::wqe::{Data, Opcode};
use hw::common::{EventType, MigrationState, QpState, Transport};

use super::packet::{advance_psn, packet_count, Datagram, Kind, Packet, Request, Response};
use super::region::Access;
use super::work::{Destination, Ending, Failure, Operation, RemoteOperation, Segment, SendRequest};
use super::{Hca, Mishap, Qp};
use crate::fabric::Fabric;
use crate::journal::Breach;
use crate::{breach, deny_unless, require};

/// A retry count that never runs out after a receiver-not-ready answer.
const ENDLESS: u8 = 7;

/// No retry comes sooner. An emulated peer is slower than any real one, and retries cost host time.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
/// Waits for a receiver double up to this, unless it asks for more.
const LONGEST_RNR_BACKOFF: Duration = Duration::from_millis(16);

/// The state of a send queue.
#[derive(Default)]
pub(super) struct Requester {
    pub in_flight: Option<InFlight>,
    pub report_drained: bool,
    /// It is in the card's list of QPs with work.
    scheduled: bool,
    timer: Option<Instant>,
}

/// What a send's completion needs.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub wqe: u32,
    opcode: Opcode,
    signaled: bool,
    bytes: u32,
}

/// A request that waits for its answer.
pub(super) struct InFlight {
    pub ticket: Ticket,
    request: Request,
    payload: Arc<Vec<u8>>,
    scatter: Vec<Data>,
    retries: u8,
    rnr_retries: u8,
    /// The timer runs for the receiver to get ready, not for an answer.
    backing_off: bool,
    backoff: Duration,
}

/// The time that a receiver-not-ready code stands for.
fn rnr_time(code: u8) -> Duration {
    let code = if code == 0 { 32 } else { code };
    let tens = match code {
        1 => 1,
        _ => (2 + u64::from(code % 2)) << (code / 2 - 1),
    };
    Duration::from_micros(10 * tens)
}

impl Hca {
    /// Passes a doorbell to a send queue. That of a QP in reset is dropped.
    pub fn ring_send(&mut self, uar: u32, qpn: u32, doorbell: &[u8]) -> Result<(), Breach> {
        self.ring_qp(uar, qpn, |hca, qp| {
            qp.setup.sends.ring(&hca.memory, doorbell)
        })
    }

    pub(super) fn ring_qp(
        &mut self,
        uar: u32,
        qpn: u32,
        ring: impl FnOnce(&Self, &mut Qp) -> Result<(), Breach>,
    ) -> Result<(), Breach> {
        let rung = self.with_qp(qpn, |hca, qp| {
            require!(
                qp.setup.uar == uar,
                "its doorbell was rung in UAR {uar}, not {}",
                qp.setup.uar
            );
            hca.schedule(qp);
            ring(hca, qp)
        });
        rung.unwrap_or(Ok(()))
            .map_err(|breach| breach.during(format_args!("QP {qpn:#x}")))
    }

    /// Has a QP looked at soon.
    pub(super) fn schedule(&mut self, qp: &mut Qp) {
        if !std::mem::replace(&mut qp.requester.scheduled, true) {
            self.objects.scheduled.push_back(qp.number);
        }
    }

    /// Does one piece of the work that waits, and tells whether there was any.
    pub fn work(&mut self, fabric: &Fabric) -> bool {
        let Some(qpn) = self.objects.scheduled.pop_front() else {
            return false;
        };
        self.with_qp(qpn, |hca, qp| {
            qp.requester.scheduled = false;
            match qp.state {
                QpState::Error | QpState::SqError => hca.flush(qp),
                _ if qp.requester.in_flight.is_some() => {}
                QpState::Rts => hca.run_next(fabric, qp),
                QpState::SqDraining => {
                    qp.state = QpState::SqDrained;
                    if qp.requester.report_drained {
                        hca.raise_about(EventType::SendQueueDrained, qp.number);
                    }
                }
                _ => {}
            }
        });
        true
    }

    /// Replaces a QP's timer.
    pub(super) fn set_timer(&mut self, qp: &mut Qp, delay: Option<Duration>) {
        let due = delay.map(|delay| Instant::now() + delay);
        if let Some(old) = std::mem::replace(&mut qp.requester.timer, due) {
            self.objects.timers.remove(&(old, qp.number));
        }
        self.objects.timers.extend(due.map(|due| (due, qp.number)));
    }

    /// When [`Self::run_timers`] next has something to do.
    pub fn next_timer(&self) -> Option<Instant> {
        let firsts = [&self.objects.timers, &self.objects.held_events].map(BTreeSet::first);
        firsts.into_iter().flatten().map(|&(due, _)| due).min()
    }

    /// Acts on the timers that are due.
    pub fn run_timers(&mut self, fabric: &Fabric, now: Instant) {
        self.raise_held_events(now);
        while let Some(&(due, qpn)) = self.objects.timers.first().filter(|&&(due, _)| due <= now) {
            self.objects.timers.remove(&(due, qpn));
            self.with_qp(qpn, |hca, qp| match &qp.requester.in_flight {
                Some(flight) if flight.backing_off => hca.send_again(fabric, qp),
                Some(_) => hca.retry(fabric, qp),
                None => hca.schedule(qp),
            });
        }
    }

    fn run_next(&mut self, fabric: &Fabric, qp: &mut Qp) {
        let fetched = match qp.setup.sends.next(&self.memory) {
            Ok(Some(fetched)) => fetched,
            Ok(None) => return,
            Err(breach) => return self.break_qp(qp, breach),
        };
        self.schedule(qp);
        if let Err(failure) = fetched
            .request
            .and_then(|request| self.run(fabric, qp, fetched.wqe, request))
        {
            let syndrome = self.judge(qp, failure);
            self.fail_send(qp, fetched.wqe, syndrome);
        }
    }

    fn run(
        &mut self,
        fabric: &Fabric,
        qp: &mut Qp,
        wqe: u32,
        request: SendRequest,
    ) -> Result<(), Failure> {
        let SendRequest {
            opcode,
            operation,
            segments,
            signaled,
            solicited,
            destination,
        } = request;
        let size = |segment: &Segment| match segment {
            Segment::Memory(entry) => entry.byte_count() as usize,
            Segment::Inline(bytes) => bytes.len(),
        };
        let length: usize = segments.iter().map(size).sum();
        deny_unless!(
            length <= 1 << 31,
            LocalLength,
            "a message has {length} bytes"
        );
        let ticket = Ticket {
            wqe,
            opcode,
            signaled: signaled || qp.setup.signal_all,
            bytes: length as u32,
        };
        let operation = match operation {
            Operation::Remote(operation) => operation,
            Operation::Local(action) => {
                action(&mut self.memory, qp.accessor())?;
                self.finish_send(qp, ticket);
                return Ok(());
            }
        };
        if qp.is_datagram() {
            self.send_datagram(fabric, qp, operation, &segments, solicited, destination)?;
            self.finish_send(qp, ticket);
            return Ok(());
        }

        let limit = 1 << qp.attributes.log_max_message;
        deny_unless!(
            length <= limit,
            LocalLength,
            "a message has {length} bytes of at most {limit}"
        );
        let (payload, scatter) = match operation {
            RemoteOperation::Send(_) | RemoteOperation::Write(..) => {
                (self.gather(qp, &segments)?, Vec::new())
            }
            _ => (
                Vec::new(),
                self.check_answer_list(qp, operation, &segments, length)?,
            ),
        };
        let srqn = match destination {
            Destination::SharedQueue(srqn) => Some(srqn),
            _ => None,
        };
        let psn = qp.attributes.send_psn;
        qp.attributes.send_psn = advance_psn(psn, packet_count(length, qp.mtu_bytes()));
        qp.requester.in_flight = Some(InFlight {
            ticket,
            request: Request {
                transport: qp.setup.transport,
                psn,
                operation,
                length,
                solicited,
                srqn,
            },
            payload: Arc::new(payload),
            scatter,
            retries: qp.attributes.retry_count,
            rnr_retries: qp.attributes.rnr_retry,
            backing_off: false,
            backoff: SHORTEST_WAIT,
        });
        self.send_request(fabric, qp);
        if !qp.is_reliable() {
            self.finish_send(qp, ticket);
        }
        Ok(())
    }

    /// Checks that a read or an atomic may be sent, and returns where its answer goes.
    fn check_answer_list(
        &self,
        qp: &Qp,
        operation: RemoteOperation,
        segments: &[Segment],
        length: usize,
    ) -> Result<Vec<Data>, Failure> {
        deny_unless!(
            qp.is_reliable() && qp.attributes.initiator_depth != 0,
            LocalQpOperation,
            "the QP may not read"
        );
        deny_unless!(
            length == 8 || matches!(operation, RemoteOperation::Read(_)),
            LocalLength,
            "an atomic has {length} bytes"
        );
        let entries = segments.iter().filter_map(|segment| match segment {
            Segment::Memory(entry) => Some(*entry),
            Segment::Inline(_) => None,
        });
        let scatter: Vec<_> = entries.collect();
        let room: usize = scatter
            .iter()
            .map(|entry| entry.byte_count() as usize)
            .sum();
        deny_unless!(
            room == length,
            LocalQpOperation,
            "an answer cannot go to inline data"
        );
        self.memory
            .resolve_scatter(qp.accessor(), &scatter, 0, length)?;
        Ok(scatter)
    }

    fn gather(&mut self, qp: &Qp, segments: &[Segment]) -> Result<Vec<u8>, Failure> {
        let mut message = Vec::new();
        for segment in segments {
            match segment {
                Segment::Inline(bytes) => message.extend_from_slice(bytes),
                Segment::Memory(entry) => {
                    let (start, size) = (message.len(), entry.byte_count() as usize);
                    let pieces = self.memory.resolve(
                        qp.accessor(),
                        Access::LocalRead,
                        entry.local_key(),
                        entry.address(),
                        size,
                    )?;
                    message.resize(start + size, 0);
                    pieces.read(&self.memory, &mut message[start..])?;
                }
            }
        }
        if qp.special.is_none() {
            self.faults.corrupt_if_due(&mut message);
        }
        Ok(message)
    }

    fn send_datagram(
        &mut self,
        fabric: &Fabric,
        qp: &mut Qp,
        operation: RemoteOperation,
        segments: &[Segment],
        solicited: bool,
        destination: Destination,
    ) -> Result<(), Failure> {
        let RemoteOperation::Send(extra) = operation else {
            return Err(Failure::Denied(
                Syndrome::LocalQpOperation,
                "a datagram QP can only send".into(),
            ));
        };
        let message = self.gather(qp, segments)?;
        match destination {
            Destination::Raw {
                management_lane,
                source_lid_given,
                destination_lid,
            } => {
                let packet = self.parse_raw(
                    fabric,
                    qp,
                    &message,
                    management_lane,
                    source_lid_given,
                    destination_lid,
                )?;
                self.transmit(packet);
            }
            Destination::Datagram {
                address,
                qpn,
                qkey,
                offload,
            } => {
                deny_unless!(
                    address.pd() == qp.setup.pd,
                    LocalQpOperation,
                    "the address is of another PD"
                );
                deny_unless!(
                    address.port() == qp.attributes.primary.port,
                    LocalQpOperation,
                    "the address is of another port"
                );
                let qkey = if qkey >> 31 == 0 {
                    qkey
                } else {
                    qp.attributes.qkey
                };
                let payloads = match offload {
                    Some(offload) => offload(message)?,
                    None => vec![message],
                };
                for payload in payloads {
                    deny_unless!(
                        payload.len() <= qp.mtu_bytes(),
                        LocalLength,
                        "a datagram has {} bytes",
                        payload.len()
                    );
                    let kind = Kind::Datagram(Datagram {
                        qkey,
                        extra,
                        solicited,
                    });
                    let packet = self.address_packet(fabric, qp, &address, kind, Arc::new(payload));
                    self.transmit(Packet {
                        destination_qpn: qpn,
                        ..packet
                    });
                    qp.attributes.send_psn = advance_psn(qp.attributes.send_psn, 1);
                }
            }
            Destination::Peer | Destination::SharedQueue(_) => {
                return Err(breach!("a datagram has no address").into())
            }
        }
        Ok(())
    }

    /// Sends the request in flight, and starts the wait for its answer.
    fn send_request(&mut self, fabric: &Fabric, qp: &mut Qp) {
        let Some(flight) = &mut qp.requester.in_flight else {
            return;
        };
        flight.backing_off = false;
        let (kind, payload) = (Kind::Request(flight.request), flight.payload.clone());
        let path = qp.attributes.primary;
        self.transmit(self.address_packet(fabric, qp, &path.address, kind, payload));
        let timeout = Duration::from_nanos(4096 << path.ack_timeout).max(SHORTEST_WAIT);
        let waits = path.ack_timeout != 0 && qp.setup.transport != Transport::Uc;
        self.set_timer(qp, waits.then_some(timeout));
    }

    fn send_again(&mut self, fabric: &Fabric, qp: &mut Qp) {
        self.memory.journal.counters().retransmissions += 1;
        self.send_request(fabric, qp);
    }

    /// Tries again after no answer, on the alternate path once the retries are used up.
    fn retry(&mut self, fabric: &Fabric, qp: &mut Qp) {
        let Some(flight) = &mut qp.requester.in_flight else {
            return;
        };
        if flight.retries != 0 {
            flight.retries -= 1;
        } else if qp.attributes.migration == MigrationState::Armed {
            flight.retries = qp.attributes.retry_count;
            qp.attributes.migrate();
            self.raise_about(EventType::PathMigrated, qp.number);
        } else {
            let wqe = flight.ticket.wqe;
            return self.fail_send(qp, wqe, Syndrome::RetriesExceeded);
        }
        self.send_again(fabric, qp);
    }

    /// Acts on an answer, and tells whether one was awaited.
    pub(super) fn take_response(
        &mut self,
        fabric: &Fabric,
        qp: &mut Qp,
        psn: u32,
        response: Response,
        payload: &[u8],
    ) -> bool {
        let who = qp.accessor();
        let Some(flight) = qp
            .requester
            .in_flight
            .as_mut()
            .filter(|flight| flight.request.psn == psn)
        else {
            return false;
        };
        let ticket = flight.ticket;
        if matches!(response, Response::NotReady(_)) {
            self.note(Mishap::PeerNotReady);
        }
        match response {
            Response::Done => {
                let pieces = self
                    .memory
                    .resolve_scatter(who, &flight.scatter, 0, payload.len());
                match pieces.and_then(|pieces| Ok(pieces.write(&self.memory, payload)?)) {
                    Ok(()) => self.finish_send(qp, ticket),
                    Err(failure) => self.fail_send(qp, ticket.wqe, self.judge(qp, failure)),
                }
            }
            Response::NotReady(_) if flight.rnr_retries == 0 => {
                self.fail_send(qp, ticket.wqe, Syndrome::RnrRetriesExceeded)
            }
            Response::NotReady(code) => {
                flight.rnr_retries -= u8::from(flight.rnr_retries != ENDLESS);
                flight.retries = qp.attributes.retry_count;
                let wait = flight.backoff.max(rnr_time(code));
                (flight.backing_off, flight.backoff) =
                    (true, (flight.backoff * 2).min(LONGEST_RNR_BACKOFF));
                self.set_timer(qp, Some(wait));
            }
            Response::OutOfSequence => self.retry(fabric, qp),
            Response::Refused(syndrome) => self.fail_send(qp, ticket.wqe, syndrome),
        }
        true
    }

    fn finish_send(&mut self, qp: &mut Qp, ticket: Ticket) {
        qp.requester.in_flight = None;
        self.set_timer(qp, None);
        self.schedule(qp);
        let Ticket {
            wqe,
            opcode,
            signaled,
            bytes,
        } = ticket;
        if signaled {
            self.report(
                qp,
                qp.setup.send_cqn,
                wqe,
                None,
                Ending::Sent { opcode, bytes },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rnr_times_are_those_of_the_specification() {
        let microseconds = [0, 1, 2, 3, 12, 13, 31].map(|code| rnr_time(code).as_micros());
        assert_eq!(microseconds, [655_360, 10, 20, 30, 640, 960, 491_520]);
    }
}
