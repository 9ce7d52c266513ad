// SPDX-License-Identifier: GPL-2.0

//! The context of a queue pair.

use hw::common::{to_reset, AddressVector, Transport};
use hw::infinihost::{AddressPath, QpContext, QpMailbox, RDB_ENTRY_SIZE};
use hw::Layout;
use zerocopy::IntoBytes;

use super::rings::Buffer;
use super::setup::{table, RDB};
use super::wqe::Decoder;
use super::{arbel, tavor, InfiniHost};
use crate::engine::{
    Access, Command, Hca, Memory, Outcome, Path, QpAttributes, QpSetup, Receives, Rights, Role,
    SendQueue,
};
use crate::journal::Breach;
use crate::require;

const QPN_MASK: u32 = 0xff_ffff;

fn decode_path(path: AddressPath) -> Path {
    let address = AddressVector::new()
        .with_has_grh(path.has_grh())
        .with_path_bits(path.path_bits())
        .with_remote_lid(path.remote_lid())
        .with_gid_index(path.gid_index())
        .with_static_rate(path.static_rate())
        .with_hop_limit(path.hop_limit())
        .with_service_level(path.service_level())
        .with_traffic_class(path.traffic_class())
        .with_flow_label(path.flow_label())
        .with_remote_gid(path.remote_gid());
    Path {
        port: path.port(),
        pkey_index: path.pkey_index(),
        ack_timeout: path.ack_timeout(),
        address,
    }
}

fn encode_path(path: Path, rnr_retry: u8) -> AddressPath {
    let address = path.address;
    AddressPath::new()
        .with_port(path.port)
        .with_pkey_index(path.pkey_index)
        .with_ack_timeout(path.ack_timeout)
        .with_rnr_retry(rnr_retry)
        .with_has_grh(address.has_grh())
        .with_path_bits(address.path_bits())
        .with_remote_lid(address.remote_lid())
        .with_gid_index(address.gid_index())
        .with_static_rate(address.static_rate())
        .with_hop_limit(address.hop_limit())
        .with_service_level(address.service_level())
        .with_traffic_class(address.traffic_class())
        .with_flow_label(address.flow_label())
        .with_remote_gid(address.remote_gid())
}

fn decode(context: &QpContext) -> Result<QpAttributes, Breach> {
    Ok(QpAttributes {
        primary: decode_path(context.primary_path()),
        alternate: decode_path(context.alternate_path()),
        migration: context.migration_state()?,
        mtu: context.mtu(),
        log_max_message: context.log_max_message(),
        remote_qpn: context.remote_qpn(),
        qkey: context.qkey(),
        rights: Rights {
            local_write: false,
            remote_read: context.remote_read(),
            remote_write: context.remote_write(),
            atomic: context.remote_atomic(),
        },
        initiator_depth: u8::from(context.send_read()) << context.log_initiator_depth(),
        responder_depth: 1 << context.log_responder_depth(),
        retry_count: context.retry_count(),
        rnr_retry: context.primary_path().rnr_retry(),
        min_rnr_timer: context.min_rnr_timer(),
        send_psn: context.next_send_psn(),
        receive_psn: context.next_receive_psn(),
    })
}

/// The answer to `QUERY_QP`.
pub(super) fn describe(hca: &Hca, qpn: u32) -> QpMailbox {
    let (Some(qp), Ok(context)) = (hca.qp(qpn), hca.memory.context(Role::Qp, qpn)) else {
        return QpMailbox::new();
    };
    let attributes = qp.attributes;
    let context = QpContext::from_prefix(context)
        .with_state(qp.state)
        .with_primary_path(encode_path(attributes.primary, attributes.rnr_retry))
        .with_alternate_path(encode_path(attributes.alternate, attributes.rnr_retry))
        .with_migration_state(attributes.migration)
        .with_mtu(attributes.mtu)
        .with_log_max_message(attributes.log_max_message)
        .with_remote_qpn(attributes.remote_qpn)
        .with_qkey(attributes.qkey)
        .with_remote_read(attributes.rights.remote_read)
        .with_remote_write(attributes.rights.remote_write)
        .with_remote_atomic(attributes.rights.atomic)
        .with_send_read(attributes.initiator_depth != 0)
        .with_send_atomic(attributes.initiator_depth != 0)
        .with_log_initiator_depth(attributes.initiator_depth.max(1).ilog2() as u8)
        .with_log_responder_depth(attributes.responder_depth.ilog2() as u8)
        .with_retry_count(attributes.retry_count)
        .with_min_rnr_timer(attributes.min_rnr_timer)
        .with_next_send_psn(attributes.send_psn)
        .with_next_receive_psn(attributes.receive_psn);
    QpMailbox::new().with_context(context)
}

pub(super) fn reset(hca: &mut Hca, command: &Command) -> Outcome {
    let last = describe(hca, command.number);
    hca.reset_qp(command)?;
    match command.variant & to_reset::NO_OUTPUT {
        0 => command.answer(&hca.memory, last.as_bytes()),
        _ => Ok(0),
    }
}

/// Checks that the QP has room for the reads and atomics that it takes.
fn check_rdbs(memory: &Memory, context: &QpContext) -> Result<(), Breach> {
    let rdbs = table(&memory.profile, RDB)?;
    let address = (rdbs.base & !u64::from(u32::MAX)) | u64::from(context.rdb_address());
    let size = (RDB_ENTRY_SIZE as u64) << context.log_responder_depth();
    rdbs.check_span(address, size)
        .and_then(|()| memory.check_table(address, size))
}

impl InfiniHost {
    pub(super) fn create_qp(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let (memory, qpn) = (&hca.memory, command.number & QPN_MASK);
        let context = command.read::<QpMailbox>(memory)?.context();
        let transport = context.transport()?;
        require!(
            !matches!(transport, Transport::Rd | Transport::Xrc),
            "the card does not offer {transport}"
        );
        require!(!context.reserved_lkey(), "the card has no reserved L_Key");
        let buffer = Buffer {
            lkey: context.wqe_lkey(),
            pd: context.pd(),
            start: u64::from(context.wqe_base_high()) << 32,
        };
        let decoder = Decoder {
            chip: self.chip,
            qpn,
            transport,
            buffer,
        };
        let shared = context.has_srq().then(|| Receives::Shared(context.srqn()));
        let (sends, receives): (SendQueue, _) = if self.chip.is_mem_free() {
            let own = || {
                arbel::Receives::new(memory, decoder, &context)
                    .map(|queue| Receives::Own(Box::new(queue)))
            };
            (
                Box::new(arbel::Sends::new(memory, decoder, &context)?),
                shared.map_or_else(own, Ok)?,
            )
        } else {
            buffer.check(memory, Access::LocalRead, 1)?;
            let own = || Receives::Own(Box::new(tavor::Receives::own(decoder)));
            (
                Box::new(tavor::Sends::new(decoder)),
                shared.unwrap_or_else(own),
            )
        };
        let setup = QpSetup {
            transport,
            pd: context.pd(),
            uar: context.uar(),
            privileged: false,
            signal_all: context.signal_all_sends(),
            send_cqn: context.send_cqn(),
            receive_cqn: context.receive_cqn(),
            sends,
            receives,
        };
        hca.create_qp(command, context.as_bytes(), setup, decode(&context)?)
    }

    pub(super) fn modify_qp(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let mailbox: QpMailbox = command.read(&hca.memory)?;
        let context = mailbox.context();
        if context.remote_read() || context.remote_atomic() {
            check_rdbs(&hca.memory, &context)?;
        }
        hca.modify_qp(command, &decode(&context)?, mailbox.optional())
    }
}
