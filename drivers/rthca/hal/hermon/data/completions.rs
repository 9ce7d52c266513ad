// SPDX-License-Identifier: GPL-2.0

//! CQEs whose owner bit is the parity of the pass.

use crate::{
    hal::common::data::common_cqe_fields,
    hw::{
        common::doorbell::{ArmCommand, ArmCq},
        hermon::{
            cqe::{Cqe, ErrorCqe, ReceiveOpcode, ERROR},
            doorbell::CqRecord,
        },
    },
    plan::sizing::Ring,
    rdma::work::{CompletionFlags, Operation},
    verbs::data::{join, Binding, CqFormat, Doorbell, Failure, Meaning, RawCqe, Record},
};
use kernel::prelude::*;

pub(crate) struct Completions {
    record: Record,
    doorbell: Doorbell,
    number: u32,
}

impl CqFormat for Completions {
    const FLIPS_OWNER: bool = true;
    const INVALIDATES: bool = true;
    const KIND_BITS: u32 = 0xff_u32.to_be();
    const RECEIVES: &'static [Option<Meaning>; Meaning::OPCODES] = &{
        use {Operation::*, ReceiveOpcode as O};
        let invalidated = Meaning::with(Receive, CompletionFlags::INVALIDATED);
        Meaning::table(
            None,
            &[
                (O::Send.code(), Meaning::of(Receive)),
                (O::SendImmediate.code(), Meaning::immediate(Receive)),
                (O::SendInvalidate.code(), invalidated),
                (
                    O::RdmaWriteImmediate.code(),
                    Meaning::immediate(ReceiveWriteImmediate),
                ),
            ],
        )
    };

    fn new(binding: &Binding<'_>) -> Result<Self> {
        Ok(Self {
            record: Record::new(binding.memory, 0),
            doorbell: Doorbell::new(binding.card, ArmCq::OFFSET)?,
            number: binding.number,
        })
    }

    common_cqe_fields!(Cqe);

    #[inline(always)]
    fn slot(cqe: RawCqe, ring: &Ring) -> u32 {
        u32::from(Cqe::from_raw(cqe).wqe_counter()) & ring.slots.wrapping_sub(1)
    }

    #[inline(always)]
    fn checksum_ok(cqe: RawCqe) -> bool {
        let cqe = Cqe::from_raw(cqe);
        cqe.transport_checksum_ok()
            || cqe.ip_ok() && (cqe.tcp() || cqe.udp()) && cqe.checksum() == u16::MAX
    }

    fn failure(cqe: RawCqe) -> Option<Failure> {
        let cqe = ErrorCqe::from_raw(cqe);
        (cqe.opcode() == ERROR).then(|| Failure {
            is_send: cqe.is_send(),
            syndrome: cqe.syndrome().ok(),
            vendor_syndrome: cqe.vendor_syndrome(),
        })
    }

    #[inline(always)]
    fn consumed(&self, index: u32, _: u32) {
        let [consumer, _] = CqRecord::new().with_consumer_index(index).raw();
        self.record.span().put_word(0, consumer);
    }

    #[inline(always)]
    fn arm(&self, command: ArmCommand, sequence: u8, index: u32) {
        let record = CqRecord::new()
            .with_arm_sequence(sequence)
            .with_arm_command(command)
            .with_arm_index(index);
        let [_, arming] = record.raw();
        self.record.span().put_word(4, arming);
        let doorbell = ArmCq::of(self.number, command, sequence, record.arm_index());
        self.doorbell.ring(join(doorbell.raw()));
    }
}
