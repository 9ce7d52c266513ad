// SPDX-License-Identifier: GPL-2.0

//! Arbel's queues, which it follows by counts in doorbell records.

use super::Arbel;
use crate::{
    hal::{
        common::data::{record_count, Header, Recorded},
        infinihost::data::{
            link_receive, Completions, CqDoorbell, SendDoorbell, Sends, OWN_DOORBELL,
        },
    },
    hw::{
        common::{
            doorbell::{ArmCommand, ArmCq},
            AddressVector,
        },
        infinihost::doorbell::{self, ArbelSend, RecordType},
    },
    verbs::data::{join, Binding, Doorbell, Family, Place, Record, Role},
};
use kernel::prelude::*;

impl Family for Arbel {
    type Sends = Sends<SendBell>;
    type Receives = Recorded<Receive>;
    type SharedReceives = Recorded<SharedReceive>;
    type Completions = Completions<CqBell>;
}

pub(crate) struct SendBell {
    record: Record,
    doorbell: Doorbell,
    /// The raw doorbell with only the number of the QP, and a bit that cancels that of the link.
    blank: u64,
}

impl SendDoorbell for SendBell {
    const MOST_WQES: u32 = ArbelSend::MOST_WQES;
    const FIRST_COUNT: u32 = 0xffff_0000;
    const FOLLOWS_CHAIN: bool = false;
    const CHECKSUMS: bool = true;
    const ADDRESS_BYTES: usize = AddressVector::SIZE;

    fn new(binding: &Binding<'_>) -> Result<Self> {
        Ok(Self {
            record: Record::new(binding.memory, 0),
            doorbell: Doorbell::new(binding.card, ArbelSend::OFFSET)?,
            blank: join(ArbelSend::new().with_qpn(binding.number).raw()) ^ join([0, OWN_DOORBELL]),
        })
    }

    fn reset(&self) {
        record_count(&self.record, 0);
    }

    #[inline(always)]
    fn ring(&self, first: u64, before: u32, after: u32) {
        record_count(&self.record, after);
        let counts = ArbelSend::new()
            .with_count(after.wrapping_sub(before) as u8)
            .with_counter(before as u16);
        self.doorbell.ring(self.blank ^ first | join(counts.raw()));
    }
}

/// The link of a receive, which never changes: every WQE has the size of the longest.
pub(crate) struct Receive;

impl Header for Receive {
    const ROLE: Role = Role::Receive;
    const UNITS: usize = 1;

    fn link(place: Place<'_, Recorded<Self>>, next: Place<'_, Recorded<Self>>) {
        let units = place.slots().room_units();
        (place.first_unit()).put_pair(0, [next.raw_address(), units.to_be()]);
    }
}

pub(crate) struct SharedReceive;

impl Header for SharedReceive {
    const ROLE: Role = Role::Shared;
    const UNITS: usize = 1;

    #[inline(always)]
    fn link(place: Place<'_, Recorded<Self>>, next: Place<'_, Recorded<Self>>) {
        link_receive(place, next);
    }
}

pub(crate) struct CqBell {
    consumer: Record,
    arming: Record,
    doorbell: Doorbell,
    number: u32,
}

impl CqDoorbell for CqBell {
    fn new(binding: &Binding<'_>) -> Result<Self> {
        Ok(Self {
            consumer: Record::new(binding.memory, 0),
            arming: Record::new(binding.memory, 1),
            doorbell: Doorbell::new(binding.card, ArmCq::OFFSET)?,
            number: binding.number,
        })
    }

    #[inline(always)]
    fn consumed(&self, index: u32, _: u32) {
        self.consumer.span().put_word(0, index.to_be());
    }

    #[inline(always)]
    fn arm(&self, command: ArmCommand, sequence: u8, index: u32) {
        let record = doorbell::Record::new()
            .with_counter(index)
            .with_number(self.number)
            .with_kind(RecordType::CqArm)
            .with_arm_sequence(sequence)
            .with_arm_command(command);
        self.arming.span().put_pair(0, record.raw());
        (self.doorbell).ring(join(ArmCq::of(self.number, command, sequence, index).raw()));
    }
}
