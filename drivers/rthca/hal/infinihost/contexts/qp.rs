// SPDX-License-Identifier: GPL-2.0

//! The context of a QP.

use super::Mode;
use crate::{
    card::Card,
    hw::infinihost::{AddressPath, QpContext, QpMailbox},
    plan::TableKind,
    rdma::qp::{Kind, Status},
    verbs::queues::{decode_context, encode_context, encode_path, QpSetup, Step},
};

pub(super) const MTU_2048: u8 = 4;

const LOG_DATAGRAM_BYTES: u8 = 11;
const LOG_MESSAGE_BYTES: u8 = 31;
const LOG_ACK_REQUEST_INTERVAL: u8 = 10;
const FLIGHT_LIMIT: u8 = 9;

/// RC QPs have schedule queues of their own, so that they cannot hold up management datagrams.
const KERNEL_RC_QUEUE: u8 = 1;
const USER_RC_QUEUE: u8 = 2;

pub(super) fn mailbox<M: Mode>(card: &Card, setup: &QpSetup<M>, step: &Step<'_>) -> QpMailbox {
    let changes = step.changes;
    let is_special = setup.kind.is_special();

    let rnr_retries = changes.rnr_retries.unwrap_or(0);
    let primary = encode_path!(
        AddressPath,
        changes.path.unwrap_or_default(),
        changes.pkey_index.unwrap_or(0),
        changes.ack_timeout.unwrap_or(0)
    );
    let port = if is_special {
        step.port
    } else {
        changes.port.unwrap_or(0)
    };
    let other = changes.alternate.unwrap_or_default();
    let alternate = encode_path!(AddressPath, other.path, other.pkey_index, other.ack_timeout);

    let (mtu, log_max_message) = match changes.mtu {
        _ if setup.kind.is_datagram() => (MTU_2048, LOG_DATAGRAM_BYTES),
        Some(mtu) => (mtu, LOG_MESSAGE_BYTES),
        None => (0, 0),
    };
    let schedule_queue = match setup.kind == Kind::Rc && step.is_connecting() {
        true if setup.is_kernel => KERNEL_RC_QUEUE,
        true => USER_RC_QUEUE,
        false => 0,
    };
    let initiates = changes.initiator_depth > Some(0);

    let context = encode_context!(QpContext, setup, step)
        .with_primary_path(primary.with_port(port).with_rnr_retry(rnr_retries))
        .with_alternate_path(
            alternate
                .with_port(other.path.port)
                .with_rnr_retry(rnr_retries),
        )
        .with_descriptor_events(true)
        .with_mtu(mtu)
        .with_log_max_message(log_max_message)
        .with_wqe_lkey(setup.location.key)
        .with_log_ack_request_interval(LOG_ACK_REQUEST_INTERVAL)
        .with_flight_limit(FLIGHT_LIMIT)
        .with_send_write(true)
        .with_send_read(initiates)
        .with_send_atomic(initiates)
        .with_signal_all_sends(setup.options.signal_all)
        .with_signal_all_receives(true)
        .with_rdb_address(responder_address(card, setup.number));
    let optional = step
        .optional()
        .with_port(changes.port.is_some() && !is_special)
        .with_rnr_retry(changes.rnr_retries.is_some())
        .with_alternate_rnr_retry(changes.rnr_retries.is_some())
        .with_schedule_queue(schedule_queue != 0);
    QpMailbox::new()
        .with_optional(optional)
        .with_context(M::complete_qp(context, setup, schedule_queue))
}

/// The low half of the address where the card keeps the reads and atomics that a QP is answering.
fn responder_address(card: &Card, number: u32) -> u32 {
    let table = card.profile.table(TableKind::Rdb);
    let index = number & table.count.wrapping_sub(1);
    (table.base as u32).wrapping_add(index.wrapping_mul(table.entry_bytes))
}

pub(super) fn status(mailbox: &QpMailbox) -> Status {
    let context = mailbox.context();
    decode_context!(&context, rnr_retries: context.primary_path().rnr_retry())
}
