// SPDX-License-Identifier: GPL-2.0

//! Tavor's queues. Each doorbell names a WQE, and the card follows the links from there.

use super::Tavor;
use crate::{
    hal::infinihost::data::{
        link_receive, Completions, CqDoorbell, SendDoorbell, Sends, OWN_DOORBELL,
    },
    hw::{
        common::{cqe::Syndrome, doorbell::ArmCommand},
        infinihost::{
            cqe::ErrorCqe,
            doorbell::{TavorCq, TavorCqCommand, TavorReceive, TavorSend},
            wqe::Link,
        },
    },
    verbs::data::{
        join, write_barrier, Binding, Doorbell, Engine, Entry, Family, Mark, Outline, Place,
        ReceiveEngine, Role, Slots,
    },
};
use kernel::prelude::*;

/// The card is told no count, so the wrap can come at once.
const FIRST_COUNT: u32 = 16_u32.wrapping_neg();

impl Family for Tavor {
    type Sends = Sends<SendBell>;
    type Receives = Receives<false>;
    type SharedReceives = Receives<true>;
    type Completions = Completions<CqBell>;
}

pub(crate) struct SendBell {
    doorbell: Doorbell,
    /// The raw doorbell with only the number of the QP.
    blank: u64,
}

impl SendDoorbell for SendBell {
    const MOST_WQES: u32 = u32::MAX;
    const FIRST_COUNT: u32 = FIRST_COUNT;
    const FOLLOWS_CHAIN: bool = true;
    const CHECKSUMS: bool = false;
    /// The key and the address of the vector.
    const ADDRESS_BYTES: usize = 16;

    fn new(binding: &Binding<'_>) -> Result<Self> {
        Ok(Self {
            doorbell: Doorbell::new(binding.card, TavorSend::OFFSET)?,
            blank: join(TavorSend::new().with_qpn(binding.number).raw()),
        })
    }

    #[inline(always)]
    fn ring(&self, first: u64, _: u32, _: u32) {
        self.doorbell.ring(self.blank | first);
    }
}

/// A receive queue, whose links give the size of each WQE, or an SRQ, whose context has one size.
pub(crate) struct Receives<const SHARED: bool> {
    doorbell: Doorbell,
    blank: TavorReceive,
}

pub(crate) struct Batch<'a, E> {
    last: Place<'a, E>,
    /// The raw address of the first WQE.
    address: u32,
    /// The raw size of the first WQE, once there is one and unless it is in an SRQ.
    size: u32,
}

impl<const SHARED: bool> Receives<SHARED> {
    /// The second raw word of the link in the newest WQE.
    const END_OF_CHAIN: u32 = if SHARED { 0 } else { OWN_DOORBELL };
}

impl<const SHARED: bool> Engine for Receives<SHARED> {
    const ROLE: Role = if SHARED { Role::Shared } else { Role::Receive };
    const MOST_PER_DOORBELL: u32 = TavorReceive::MOST_WQES;
    const FIRST_COUNT: u32 = FIRST_COUNT;

    type Batch<'a> = Batch<'a, Self>;

    /// A post rewrites the links that the card comes to read.
    fn prepare(&self, _: &Slots<Self>) {}

    #[inline(always)]
    fn begin(slots: &Slots<Self>) -> (Place<'_, Self>, Batch<'_, Self>) {
        let last = slots.at(Mark::Companion);
        // The last WQE of an SRQ may have come back, and lead elsewhere now.
        let first = if SHARED {
            slots.at(Mark::Next)
        } else {
            last.next()
        };
        let (address, size) = (first.raw_address(), 0);
        (
            first,
            Batch {
                last,
                address,
                size,
            },
        )
    }

    #[inline(always)]
    fn publish<'a>(
        &self,
        batch: &mut Batch<'a, Self>,
        place: Place<'a, Self>,
        outline: Outline,
    ) -> Place<'a, Self> {
        let [_, size] = if SHARED { [0, 0] } else { outline.raw() };
        place.first_unit().put_word(4, Self::END_OF_CHAIN);
        write_barrier();
        batch.last.first_unit().put_word(4, OWN_DOORBELL | size);
        batch.last = place;
        if batch.size == 0 {
            batch.size = size;
        }
        place.next()
    }

    #[inline(always)]
    fn ring(&self, batch: Batch<'_, Self>, next: Place<'_, Self>, before: u32, after: u32) {
        if SHARED {
            next.remember(Mark::Next);
        }
        batch.last.remember(Mark::Companion);
        let count = TavorReceive::new().with_count(after.wrapping_sub(before) as u8);
        let ([_, count], [_, number]) = (count.raw(), self.blank.raw());
        (self.doorbell).ring(join([batch.address | batch.size, number | count]));
    }
}

impl<const SHARED: bool> ReceiveEngine for Receives<SHARED> {
    const HEADER_UNITS: usize = 1;
    const ENDS_LISTS: bool = SHARED;

    fn new(binding: &Binding<'_>) -> Result<Self> {
        Ok(Self {
            doorbell: Doorbell::new(binding.card, TavorReceive::OFFSET)?,
            blank: TavorReceive::new().with_number(binding.number),
        })
    }

    #[inline(always)]
    fn link(place: Place<'_, Self>, next: Place<'_, Self>) {
        link_receive(place, next);
    }
}

pub(crate) struct CqBell {
    doorbell: Doorbell,
    blank: TavorCq,
}

impl CqBell {
    #[inline(always)]
    fn ring(&self, command: TavorCqCommand, parameter: u32) {
        let doorbell = self.blank.with_command(command).with_parameter(parameter);
        self.doorbell.ring(join(doorbell.raw()));
    }
}

impl CqDoorbell for CqBell {
    fn new(binding: &Binding<'_>) -> Result<Self> {
        Ok(Self {
            doorbell: Doorbell::new(binding.card, TavorCq::OFFSET)?,
            blank: TavorCq::new().with_cqn(binding.number),
        })
    }

    /// One entry flushes the chain to its end, or to a doorbell that came after the entry.
    fn carry_on<E: Engine>(entry: Entry<'_>, place: Place<'_, E>) -> bool {
        let cqe = ErrorCqe::from_raw(entry.raw());
        let link = Link::from_raw([0, place.first_unit().word(4)]);
        let doorbells = cqe.doorbell_count().checked_sub(link.own_doorbell().into());
        let Some(doorbells) = doorbells.filter(|_| link.units() != 0) else {
            return false;
        };
        let flush = cqe
            .with_syndrome(Syndrome::Flushed)
            .with_doorbell_count(doorbells)
            .with_wqe(u32::from_be(place.next().raw_address()));
        entry.span().put(0, flush.raw());
        true
    }

    #[inline(always)]
    fn consumed(&self, _: u32, count: u32) {
        if let Some(more) = count.checked_sub(1) {
            self.ring(TavorCqCommand::Consume, more);
        }
    }

    #[inline(always)]
    fn arm(&self, command: ArmCommand, _: u8, _: u32) {
        let command = match command {
            ArmCommand::Solicited => TavorCqCommand::ArmSolicited,
            _ => TavorCqCommand::ArmNext,
        };
        self.ring(command, TavorCq::CURRENT_INDEX);
    }
}
