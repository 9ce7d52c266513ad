// SPDX-License-Identifier: GPL-2.0

//! The context of a QP.

use super::super::Hermon;
use crate::{
    card::Card,
    hw::hermon::{AddressPath, DeviceLimits, QpContext, QpMailbox},
    rdma::qp::{Kind, State, Status},
    verbs::queues::{decode_context, encode_context, encode_path, QpSetup, Step},
};

pub(super) const MTU_4096: u8 = 5;

const LOG_MANAGEMENT_BYTES: u8 = 11;
const LOG_DATAGRAM_BYTES: u8 = 13;
const LOG_ACK_REQUEST_INTERVAL: u8 = 8;
const NO_COUNTER: u8 = 0xff;

/// Also tells whether the schedule queue, which holds the port, is an optional parameter.
fn primary_path(kind: Kind, step: &Step<'_>) -> (AddressPath, bool) {
    let changes = step.changes;
    let mut path = encode_path!(
        AddressPath,
        changes.path.unwrap_or_default(),
        changes.pkey_index.unwrap_or(0),
        changes.ack_timeout.unwrap_or(0)
    );
    if step.is_connecting() {
        path = path.with_counter_index(NO_COUNTER);
    }
    let moves = (step.from, step.to) == (State::Sqd, State::Sqd) && changes.port.is_some();
    match changes.path {
        Some(new) => (path.with_schedule(step.port, new.service_level), true),
        None if step.is_connecting() && kind == Kind::Smi => {
            (path.with_qp0_schedule(step.port), false)
        }
        None if step.is_connecting() => (path.with_schedule(step.port, 0), false),
        None if moves => (path.with_second_port(step.port == 2), true),
        None => (path, false),
    }
}

pub(super) fn mailbox(card: &Card, setup: &QpSetup<Hermon>, step: &Step<'_>) -> QpMailbox {
    let (changes, location) = (&step.changes, &setup.location);
    let (send, receive) = (setup.geometry.send, setup.geometry.receive);

    let (primary, reschedules) = primary_path(setup.kind, step);
    let alternate = changes.alternate.map(|other| {
        encode_path!(AddressPath, other.path, other.pkey_index, other.ack_timeout)
            .with_schedule(other.path.port, other.path.service_level)
    });
    let (mtu, log_max_message) = match (setup.kind, changes.mtu) {
        (Kind::Smi | Kind::Gsi, _) => (MTU_4096, LOG_MANAGEMENT_BYTES),
        (Kind::Ud, _) if setup.options.large_send => {
            (MTU_4096, card.limits::<DeviceLimits>().log_max_large_send())
        }
        (Kind::Ud, _) => (MTU_4096, LOG_DATAGRAM_BYTES),
        (_, Some(mtu)) => (mtu, card.capabilities.message_bytes.get() as u8),
        (_, None) => (0, 0),
    };

    let mut context = encode_context!(QpContext, setup, step)
        .with_primary_path(primary)
        .with_alternate_path(alternate.unwrap_or_default())
        .with_mtu(mtu)
        .with_log_max_message(log_max_message)
        .with_log_send_depth(send.log_depth())
        .with_send_stride(send.stride_code())
        .with_log_receive_depth(receive.log_depth())
        .with_receive_stride(receive.stride_code())
        .with_inline_receive(location.inline_receive)
        .with_log_ack_request_interval(LOG_ACK_REQUEST_INTERVAL)
        .with_rnr_retry(changes.rnr_retries.unwrap_or(0))
        .with_fast_registration(setup.is_kernel);
    if step.is_first() {
        context = context
            .with_reserved_lkey(setup.is_kernel)
            .with_no_prefetch(location.no_prefetch)
            .with_xrc_domain(setup.xrc_domain.unwrap_or(0) as u16)
            .with_record_address(location.record)
            .with_page_size(location.page_size)
            .with_mtt_offset(location.mtt_offset);
    }
    let optional = step
        .optional()
        .with_hermon_rnr_retry(changes.rnr_retries.is_some())
        .with_schedule_queue(reschedules);
    QpMailbox::new()
        .with_optional(optional)
        .with_context(context)
}

pub(super) fn status(mailbox: &QpMailbox) -> Status {
    let context = mailbox.context();
    decode_context!(&context, rnr_retries: context.rnr_retry())
}
