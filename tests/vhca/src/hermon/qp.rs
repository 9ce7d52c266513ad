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
use crate::engine::context::{read_attributes, read_path, write_attributes, write_path};
use crate::engine::{Command, Hca, Memory, Outcome, Path, QpAttributes, QpSetup, Receives, Role};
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

fn decode_path(path: AddressPath) -> Path {
    let base = AddressVector::new().with_force_loopback(path.force_loopback());
    read_path!(path, base)
}

fn encode_path(path: &Path) -> AddressPath {
    write_path!(path, AddressPath::new().with_schedule(path.port, 0))
        .with_force_loopback(path.address.force_loopback())
}

fn attributes(context: &QpContext) -> Result<QpAttributes, Breach> {
    Ok(read_attributes!(
        context,
        primary: decode_path(context.primary_path()),
        alternate: decode_path(context.alternate_path()),
        initiator_depth: 1 << context.log_initiator_depth(),
        rnr_retry: context.rnr_retry(),
    ))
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
    let stored = QpContext::from_prefix(hca.memory.context(Role::Qp, command.number)?);
    let context = write_attributes!(now, stored)
        .with_state(qp.state)
        .with_primary_path(encode_path(&now.primary))
        .with_alternate_path(encode_path(&now.alternate))
        .with_rnr_retry(now.rnr_retry)
        .with_send_wqe_counter(qp.setup.sends.counter())
        .with_receive_wqe_counter(received);
    command.answer(
        &hca.memory,
        QpMailbox::new().with_context(context).as_bytes(),
    )
}
