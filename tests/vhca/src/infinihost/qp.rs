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
use crate::engine::context::{read_attributes, read_path, write_attributes, write_path};
use crate::engine::{
    Access, Command, Hca, Memory, Outcome, Path, QpAttributes, QpSetup, Receives, Role, SendQueue,
};
use crate::journal::Breach;
use crate::require;

const QPN_MASK: u32 = 0xff_ffff;

fn decode_path(path: AddressPath) -> Path {
    read_path!(path, AddressVector::new())
}

fn encode_path(path: Path, rnr_retry: u8) -> AddressPath {
    write_path!(path, AddressPath::new().with_port(path.port)).with_rnr_retry(rnr_retry)
}

fn decode(context: &QpContext) -> Result<QpAttributes, Breach> {
    Ok(read_attributes!(
        context,
        primary: decode_path(context.primary_path()),
        alternate: decode_path(context.alternate_path()),
        initiator_depth: u8::from(context.send_read()) << context.log_initiator_depth(),
        rnr_retry: context.primary_path().rnr_retry(),
    ))
}

/// The answer to `QUERY_QP`.
pub(super) fn describe(hca: &Hca, qpn: u32) -> QpMailbox {
    let (Some(qp), Ok(context)) = (hca.qp(qpn), hca.memory.context(Role::Qp, qpn)) else {
        return QpMailbox::new();
    };
    let attributes = qp.attributes;
    let context = write_attributes!(attributes, QpContext::from_prefix(context))
        .with_state(qp.state)
        .with_primary_path(encode_path(attributes.primary, attributes.rnr_retry))
        .with_alternate_path(encode_path(attributes.alternate, attributes.rnr_retry))
        .with_send_read(attributes.initiator_depth != 0)
        .with_send_atomic(attributes.initiator_depth != 0);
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
