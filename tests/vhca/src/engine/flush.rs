// SPDX-License-Identifier: GPL-2.0

//! Completions, and what becomes of a QP's requests when it fails.

use std::time::Duration;

use hw::common::cqe::Syndrome;
use hw::common::{EventType, QpState};

use super::work::{Completion, Ending, Failure};
use super::{Hca, Mishap, Qp, Receives};
use crate::journal::Breach;

/// Receives may be posted with no doorbell, so the record of a failed QP is read again and again:
/// soon at first, then less often.
const FIRST_POLL: Duration = Duration::from_millis(1);
const SLOWEST_POLL: Duration = Duration::from_millis(128);

impl Hca {
    /// Completes a WQE. A QP that cannot do so fails.
    pub(super) fn report(
        &mut self,
        qp: &mut Qp,
        cqn: u32,
        wqe: u32,
        srqn: Option<u32>,
        ending: Ending<'_>,
    ) {
        let completion = Completion {
            qpn: qp.number,
            transport: qp.setup.transport,
            wqe,
            srqn,
            ending,
        };
        if !self.complete(cqn, &completion) {
            self.fail_qp(qp, EventType::QpFatal);
        }
    }

    /// Logs a failure or complains of it, and returns what its completion says.
    pub(super) fn judge(&self, qp: &Qp, failure: Failure) -> Syndrome {
        match failure {
            Failure::Denied(syndrome, cause) => {
                log::debug!("QP {:#x}: {syndrome}: {cause}", qp.number);
                syndrome
            }
            Failure::Breach(breach) => {
                self.memory
                    .journal
                    .complain(breach.during(format_args!("QP {:#x}", qp.number)));
                Syndrome::LocalQpOperation
            }
        }
    }

    /// Stops a QP whose ring cannot be read, and reads it no more.
    pub(super) fn break_qp(&mut self, qp: &mut Qp, breach: Breach) {
        self.judge(qp, breach.into());
        qp.broken = true;
        self.fail_qp(qp, EventType::QpFatal);
    }

    fn report_failed_send(&mut self, qp: &mut Qp, wqe: u32, syndrome: Syndrome) {
        self.note(Mishap::FailedSend(syndrome));
        let doorbells = qp.setup.sends.flush_chain();
        self.report(
            qp,
            qp.setup.send_cqn,
            wqe,
            None,
            Ending::Failed {
                is_send: true,
                syndrome,
                doorbells,
            },
        );
    }

    pub(super) fn report_failed_receive(
        &mut self,
        qp: &mut Qp,
        cqn: u32,
        wqe: u32,
        srqn: Option<u32>,
        syndrome: Syndrome,
    ) {
        self.note(Mishap::FailedReceive(syndrome));
        let (wqe, doorbells) = match &mut qp.setup.receives {
            Receives::Own(queue) => (queue.name_in_error(wqe), queue.flush_chain()),
            _ => (wqe, 0),
        };
        self.report(
            qp,
            cqn,
            wqe,
            srqn,
            Ending::Failed {
                is_send: false,
                syndrome,
                doorbells,
            },
        );
    }

    /// Completes a send in error. That stops a reliable QP, and the send queue of any other.
    pub(super) fn fail_send(&mut self, qp: &mut Qp, wqe: u32, syndrome: Syndrome) {
        qp.requester.in_flight = None;
        self.set_timer(qp, None);
        self.report_failed_send(qp, wqe, syndrome);
        if qp.is_reliable() {
            self.enter_error(qp);
        } else if qp.state != QpState::Error {
            qp.state = QpState::SqError;
            self.flush(qp);
        }
    }

    pub(super) fn enter_error(&mut self, qp: &mut Qp) {
        if std::mem::replace(&mut qp.state, QpState::Error) == QpState::Error {
            return;
        }
        self.flush(qp);
        if !matches!(qp.setup.receives, Receives::Own(_)) {
            self.raise_about(EventType::LastWqeReached, qp.number);
        }
    }

    /// Completes all sends as flushed, and in the error state all receives too.
    pub(super) fn flush(&mut self, qp: &mut Qp) {
        self.set_timer(qp, None);
        if let Some(flight) = qp.requester.in_flight.take() {
            self.report_failed_send(qp, flight.ticket.wqe, Syndrome::Flushed);
        }
        if !qp.broken {
            if let Err(breach) = self.flush_rings(qp) {
                self.break_qp(qp, breach);
            }
        }
    }

    fn flush_rings(&mut self, qp: &mut Qp) -> Result<(), Breach> {
        while let Some(fetched) = qp.setup.sends.next(&self.memory)? {
            qp.poll_delay = Duration::ZERO;
            if !fetched.silent {
                self.report_failed_send(qp, fetched.wqe, Syndrome::Flushed);
            }
        }
        while let (QpState::Error, Receives::Own(queue)) = (qp.state, &mut qp.setup.receives) {
            let Some(fetched) = queue.next(&self.memory)? else {
                qp.poll_delay = (qp.poll_delay * 2).clamp(FIRST_POLL, SLOWEST_POLL);
                self.set_timer(qp, Some(qp.poll_delay));
                break;
            };
            qp.poll_delay = Duration::ZERO;
            self.report_failed_receive(
                qp,
                qp.setup.receive_cqn,
                fetched.wqe,
                None,
                Syndrome::Flushed,
            );
        }
        Ok(())
    }
}
