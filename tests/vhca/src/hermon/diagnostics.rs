// SPDX-License-Identifier: GPL-2.0

//! The counters of transport errors.

use hw::common::cqe::Syndrome;
use hw::common::{EventType, Transport};
use hw::hermon::{TransportErrors, DIAG_TRANSPORT_ERRORS};
use zerocopy::IntoBytes;

use crate::engine::{Command, Hca, Mishap, Outcome};
use crate::require;

/// Runs `DIAG_RPRT`.
pub fn report(hca: &Hca, command: &Command) -> Outcome {
    require!(
        command.variant == DIAG_TRANSPORT_ERRORS && command.number == 0,
        "there is only the report of the whole card's transport errors"
    );
    let sends = |syndrome| hca.count_of(Mishap::FailedSend(syndrome));
    let receives = |syndrome| hca.count_of(Mishap::FailedReceive(syndrome));
    let events = |kind| hca.count_of(Mishap::Event(kind));
    let unready = |transport| hca.count_of(Mishap::NotReady(transport));
    let report = TransportErrors::new()
        .with_sq_local_length(sends(Syndrome::LocalLength))
        .with_sq_local_qp_operation(sends(Syndrome::LocalQpOperation))
        .with_sq_local_protection(sends(Syndrome::LocalProtection))
        .with_sq_flushed(sends(Syndrome::Flushed))
        .with_sq_window_bind(sends(Syndrome::WindowBind))
        .with_sq_remote_invalid_request(sends(Syndrome::RemoteInvalidRequest))
        .with_sq_remote_access(sends(Syndrome::RemoteAccess))
        .with_sq_remote_operation(sends(Syndrome::RemoteOperation))
        .with_sq_retries_exceeded(sends(Syndrome::RetriesExceeded))
        .with_sq_rnr_retries_exceeded(sends(Syndrome::RnrRetriesExceeded))
        .with_sq_rnr_naks(hca.count_of(Mishap::PeerNotReady))
        .with_rq_local_length(receives(Syndrome::LocalLength))
        .with_rq_local_qp_operation(receives(Syndrome::LocalQpOperation))
        .with_rq_local_protection(receives(Syndrome::LocalProtection))
        .with_rq_local_access(receives(Syndrome::LocalAccess))
        .with_rq_flushed(receives(Syndrome::Flushed))
        .with_rq_remote_invalid_request(events(EventType::QpInvalidRequest))
        .with_rq_remote_access(events(EventType::QpAccessError))
        .with_rq_rnr_naks(unready(Transport::Rc) + unready(Transport::Xrc))
        .with_rq_uc_dropped(unready(Transport::Uc))
        .with_rq_ud_dropped(unready(Transport::Ud))
        .with_cq_overflows(events(EventType::CqError));
    command.answer(&hca.memory, report.as_bytes())
}
