// SPDX-License-Identifier: GPL-2.0

//! QP contexts, to and from the engine's attributes.

use hw::common::wqe::UNIT;
use hw::common::{
    AddressVector, Opcode, OptionalParameters, QpState, TransitionModifier, Transport,
};
use hw::hermon::{AddressPath, QpContext, QpMailbox};
use hw::Layout;
use zerocopy::IntoBytes;

use super::receive::OFFSET_UNIT;
use super::ring::{pages, Ring};
use super::send::Sends;
use super::Hermon;
use crate::engine::{
    Command, Hca, Memory, Outcome, Path, QpAttributes, QpSetup, Receives, Rights, Role,
};
use crate::journal::{known_bits_only, Breach};
use crate::require;

/// What mlx4 puts in the byte that sizes the receive queue of a QP without one: a stride of -4.
const NO_RECEIVE_QUEUE: u8 = 0xfc;
const RECEIVE_SHAPE_BYTE: usize = 0x11;

fn read_mailbox(memory: &Memory, command: &Command) -> Result<QpMailbox, Breach> {
    let mut bytes = command.read_bytes(memory, QpMailbox::SIZE)?;
    if bytes[RECEIVE_SHAPE_BYTE] == NO_RECEIVE_QUEUE {
        bytes[RECEIVE_SHAPE_BYTE] = 0;
    }
    known_bits_only(QpMailbox::from_prefix(&bytes))
}

impl Hermon {
    pub(super) fn create_qp(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let memory = &hca.memory;
        let context = read_mailbox(memory, command)?.context();
        let number = command.modifier::<TransitionModifier>()?.qpn();
        let transport = context.transport()?;
        require!(transport != Transport::Rd, "the card has no RD transport");

        let receives_elsewhere = match transport {
            Transport::Xrc => Some(Receives::Xrc(context.xrc_domain())),
            _ => context.has_srq().then(|| Receives::Shared(context.srqn())),
        };
        let send_shape = (context.log_send_depth(), UNIT << context.send_stride());
        let receive_shape = (
            context.log_receive_depth(),
            UNIT << context.receive_stride(),
        );
        let bytes = |(log_depth, stride): (u8, usize)| (stride as u64) << log_depth;
        let (send_offset, receive_offset) =
            match receives_elsewhere.is_none() && receive_shape.1 > send_shape.1 {
                true => (bytes(receive_shape), 0),
                false => (0, bytes(send_shape)),
            };
        let ring = |(log_depth, stride), offset: u64| {
            let offset = offset + u64::from(context.page_offset()) * OFFSET_UNIT;
            let pages = pages(memory, context.mtt_offset(), context.page_size(), offset)?;
            Ring::new(
                memory,
                pages,
                log_depth,
                self.model.limits.log_max_qp_depth(),
                stride,
            )
        };
        let receives = match receives_elsewhere {
            Some(receives) => receives,
            None => {
                let ring = ring(receive_shape, receive_offset)?;
                Receives::Own(Box::new(self.receives(
                    memory,
                    number,
                    ring,
                    context.record_address(),
                )?))
            }
        };
        let setup = QpSetup {
            transport,
            pd: context.pd(),
            uar: context.uar(),
            privileged: context.reserved_lkey(),
            signal_all: false,
            send_cqn: context.send_cqn(),
            receive_cqn: context.receive_cqn(),
            sends: Box::new(Sends::new(
                self,
                number,
                ring(send_shape, send_offset)?,
                &context,
            )?),
            receives,
        };
        hca.create_qp(command, context.as_bytes(), setup, attributes(&context)?)
    }

    pub(super) fn modify_qp(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let mailbox = read_mailbox(&hca.memory, command)?;
        let (context, optional) = (mailbox.context(), mailbox.optional());
        require!(
            !optional.port() && !optional.rnr_retry(),
            "the optional parameters are InfiniHost's"
        );
        let (asked, most) = (
            context.log_responder_depth(),
            self.settings.log_rdbs_per_qp(),
        );
        require!(
            asked <= most,
            "the QP is to answer 2^{asked} reads at once, but has room for 2^{most}"
        );
        hca.modify_qp(
            command,
            &attributes(&context)?,
            in_infinihost_terms(command.opcode, optional),
        )
    }
}

/// The port is part of the schedule queue, which the step to RTR always takes.
fn in_infinihost_terms(opcode: Opcode, optional: OptionalParameters) -> OptionalParameters {
    optional
        .with_port(opcode == Opcode::Init2RtrQp || optional.schedule_queue())
        .with_rnr_retry(optional.hermon_rnr_retry())
        .with_hermon_rnr_retry(false)
}

/// Copies the fields that a path and an address vector both have.
macro_rules! copy_address {
    ($from:expr => $to:expr) => {
        $to.with_force_loopback($from.force_loopback())
            .with_has_grh($from.has_grh())
            .with_path_bits($from.path_bits())
            .with_remote_lid($from.remote_lid())
            .with_gid_index($from.gid_index())
            .with_static_rate($from.static_rate())
            .with_hop_limit($from.hop_limit())
            .with_service_level($from.service_level())
            .with_traffic_class($from.traffic_class())
            .with_flow_label($from.flow_label())
            .with_remote_gid($from.remote_gid())
    };
}

fn decode_path(path: AddressPath) -> Path {
    Path {
        port: path.port(),
        pkey_index: path.pkey_index(),
        ack_timeout: path.ack_timeout(),
        address: copy_address!(path => AddressVector::new()),
    }
}

fn encode_path(path: &Path) -> AddressPath {
    copy_address!(path.address => AddressPath::new().with_schedule(path.port, 0))
        .with_pkey_index(path.pkey_index)
        .with_ack_timeout(path.ack_timeout)
}

fn attributes(context: &QpContext) -> Result<QpAttributes, Breach> {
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
        initiator_depth: 1 << context.log_initiator_depth(),
        responder_depth: 1 << context.log_responder_depth(),
        retry_count: context.retry_count(),
        rnr_retry: context.rnr_retry(),
        min_rnr_timer: context.min_rnr_timer(),
        send_psn: context.next_send_psn(),
        receive_psn: context.next_receive_psn(),
    })
}

pub fn query(hca: &Hca, command: &Command) -> Outcome {
    let Some(qp) = hca.qp(command.number) else {
        let context = QpContext::new().with_state(QpState::Reset);
        return command.answer(
            &hca.memory,
            QpMailbox::new().with_context(context).as_bytes(),
        );
    };
    let now = &qp.attributes;
    let received = match &qp.setup.receives {
        Receives::Own(queue) => queue.counter(),
        Receives::Shared(_) | Receives::Xrc(_) => 0,
    };
    let context = QpContext::from_prefix(hca.memory.context(Role::Qp, command.number)?)
        .with_state(qp.state)
        .with_primary_path(encode_path(&now.primary))
        .with_alternate_path(encode_path(&now.alternate))
        .with_migration_state(now.migration)
        .with_mtu(now.mtu)
        .with_log_max_message(now.log_max_message)
        .with_remote_qpn(now.remote_qpn)
        .with_qkey(now.qkey)
        .with_remote_read(now.rights.remote_read)
        .with_remote_write(now.rights.remote_write)
        .with_remote_atomic(now.rights.atomic)
        .with_log_initiator_depth(now.initiator_depth.ilog2() as u8)
        .with_log_responder_depth(now.responder_depth.ilog2() as u8)
        .with_retry_count(now.retry_count)
        .with_rnr_retry(now.rnr_retry)
        .with_min_rnr_timer(now.min_rnr_timer)
        .with_next_send_psn(now.send_psn)
        .with_next_receive_psn(now.receive_psn)
        .with_send_wqe_counter(qp.setup.sends.counter())
        .with_receive_wqe_counter(received);
    command.answer(
        &hca.memory,
        QpMailbox::new().with_context(context).as_bytes(),
    )
}
