// SPDX-License-Identifier: GPL-2.0

//! The sends and the CQEs of both InfiniHost modes.

use crate::{
    hal::common::data::common_cqe_fields,
    hw::{
        common::{
            doorbell::ArmCommand,
            wqe::{Data, Opcode, UNIT},
        },
        infinihost::{
            cqe::{Cqe, ErrorCqe, ReceiveOpcode, RECEIVE_ERROR, SEND_ERROR},
            doorbell::TavorSend,
            wqe::{Control, Link, RawControl},
        },
    },
    plan::sizing::{PairGeometry, Ring, PACKET_HEADER_BYTES},
    rdma::work::{Operation, SendFlags},
    support::opaque,
    verbs::data::{
        join, options_table, write_barrier, Binding, CqFormat, Engine, Entry, Failure, Mark,
        Meaning, Options, Outline, Place, RawCqe, Role, Route, SendEngine, Slots, Span,
    },
};
use kernel::prelude::*;

/// The raw bits of the second word of a link that waits for a doorbell.
pub(in super::super) const OWN_DOORBELL: u32 = Link::new().with_own_doorbell(true).raw()[1];

/// Points the link of a receive at `next`, on Tavor or in an SRQ.
#[inline(always)]
pub(in super::super) fn link_receive<E: Engine>(place: Place<'_, E>, next: Place<'_, E>) {
    let [receive, _] = Link::new().with_receive(true).raw();
    place.first_unit().put_word(0, next.raw_address() | receive);
}

/// The doorbell of a send queue.
pub(crate) trait SendDoorbell: Sized + Send + Sync + 'static {
    /// As [`Engine::MOST_PER_DOORBELL`].
    const MOST_WQES: u32;
    /// As [`Engine::FIRST_COUNT`].
    const FIRST_COUNT: u32;
    /// The card follows links until one is empty, instead of counting WQEs.
    const FOLLOWS_CHAIN: bool;
    /// The card can fill in checksums.
    const CHECKSUMS: bool;
    /// As [`SendEngine::ADDRESS_BYTES`].
    const ADDRESS_BYTES: usize;

    fn new(binding: &Binding<'_>) -> Result<Self>;

    /// The queue is empty again.
    fn reset(&self) {}

    /// As [`Engine::ring`], given the raw bits of the doorbell that describe the first WQE.
    /// Unless the card follows chains, [`OWN_DOORBELL`] is among them.
    fn ring(&self, first: u64, before: u32, after: u32);
}

/// Sends that are each described by the link in the one before.
pub(crate) struct Sends<B> {
    doorbell: B,
    /// Where in the buffer QP0 and QP1 keep the packet headers of each slot.
    packet_headers: u32,
}

pub(crate) struct Chain<'a, E> {
    last: Place<'a, E>,
    /// The batch's first WQE, once it has one; with its address, if the doorbell takes that.
    first: Outline,
}

impl<B: SendDoorbell> Engine for Sends<B> {
    const ROLE: Role = Role::Send;
    const MOST_PER_DOORBELL: u32 = B::MOST_WQES;
    const FIRST_COUNT: u32 = B::FIRST_COUNT;

    type Batch<'a> = Chain<'a, Self>;

    fn prepare(&self, slots: &Slots<Self>) {
        self.doorbell.reset();
        for place in slots.iter() {
            // A card that counts prefetches through links that have yet to be filled in.
            let next = if B::FOLLOWS_CHAIN {
                0
            } else {
                place.next().raw_address()
            };
            place.first_unit().put_pair(0, [next, 0]);
        }
    }

    #[inline(always)]
    fn begin(slots: &Slots<Self>) -> (Place<'_, Self>, Chain<'_, Self>) {
        let last = slots.at(Mark::Companion);
        let first = Outline::NONE;
        (last.next(), Chain { last, first })
    }

    #[inline(always)]
    fn publish<'a>(
        &self,
        chain: &mut Chain<'a, Self>,
        place: Place<'a, Self>,
        outline: Outline,
    ) -> Place<'a, Self> {
        let mut link = outline.with(Outline::from_raw([place.raw_address(), 0]));
        if chain.first == Outline::NONE {
            chain.first = outline;
            if B::FOLLOWS_CHAIN {
                opaque::branch();
                chain.first = link;
                link = link.with(Outline::from_raw([0, OWN_DOORBELL]));
            }
        }
        if B::FOLLOWS_CHAIN {
            place.first_unit().put_double(0, 0);
        }
        write_barrier();
        chain.last.first_unit().put_double(0, link.0);
        chain.last = place;
        place.next()
    }

    #[inline(always)]
    fn ring(&self, chain: Chain<'_, Self>, _: Place<'_, Self>, before: u32, after: u32) {
        chain.last.remember(Mark::Companion);
        // A doorbell has its fence in the first word.
        const MOVE_FENCE: u64 = Outline::FENCE.0 | join(TavorSend::new().with_fence(true).raw());
        let mut first = chain.first.0;
        if first & Outline::FENCE.0 != 0 {
            opaque::seldom();
            first ^= MOVE_FENCE;
        }
        self.doorbell.ring(first, before, after);
    }
}

impl<B: SendDoorbell> Sends<B> {
    const IN_EVERY_LINK: Outline =
        Outline::from_raw([0, if B::FOLLOWS_CHAIN { 0 } else { OWN_DOORBELL }]);
    const OPTIONS: &'static [Options; SendFlags::COMBINATIONS] =
        &options_table!(Self::IN_EVERY_LINK, |flags| {
            let checksum = B::CHECKSUMS && flags.checksum();
            let [control, _] = Control::new()
                .with_always_set(true)
                .with_signaled(flags.signaled())
                .with_solicited(flags.solicited())
                .with_ip_checksum(checksum)
                .with_transport_checksum(checksum)
                .raw();
            control
        });
}

impl<B: SendDoorbell> SendEngine for Sends<B> {
    /// The card has no such opcode. A peer that sees no invalidation does its own, and the
    /// NVMe-oF target posts these without asking whether the device can.
    const SEND_INVALIDATE: Opcode = Opcode::Send;
    const ADDRESS_BYTES: usize = B::ADDRESS_BYTES;

    /// The QP's context says whether it signals all.
    fn new(binding: &Binding<'_>, geometry: &PairGeometry, _: bool, _: u32) -> Result<Self> {
        Ok(Self {
            doorbell: B::new(binding)?,
            packet_headers: geometry.packet_headers,
        })
    }

    #[inline(always)]
    fn options(&self, flags: SendFlags) -> Options {
        flags.choose(Self::OPTIONS)
    }

    fn raw_control(&self, route: Route, flags: SendFlags) -> [u32; 2] {
        RawControl::new()
            .with_signaled(flags.signaled())
            .with_management_lane(route.management_lane)
            .with_source_lid_given(route.source_lid_given)
            .with_service_level(route.service_level)
            .with_destination_lid(route.destination_lid)
            .raw()
    }

    fn packet_header_units(_: usize) -> usize {
        1
    }

    /// The headers are gathered from behind the ring, through the ring's own key.
    fn put_packet_headers(&self, place: Place<'_, Self>, wqe: Span<'_>, headers: &[u8]) {
        let buffer = &place.slots().memory().buffer;
        let offset = place.index().wrapping_mul(PACKET_HEADER_BYTES);
        let address = self.packet_headers.wrapping_add(offset);
        buffer.write(address as usize, headers);
        let entry = Data::new()
            .with_byte_count(headers.len() as u32)
            .with_local_key(buffer.key())
            .with_address(address.into());
        wqe.put(UNIT, entry.raw());
    }
}

/// The doorbells of a CQ. The methods are those of [`CqFormat`].
pub(crate) trait CqDoorbell: Sized + Send + Sync + 'static {
    fn new(binding: &Binding<'_>) -> Result<Self>;

    fn carry_on<E: Engine>(_: Entry<'_>, _: Place<'_, E>) -> bool {
        false
    }

    fn consumed(&self, index: u32, count: u32);

    fn arm(&self, command: ArmCommand, sequence: u8, index: u32);
}

/// CQEs that software hands back.
pub(crate) struct Completions<B>(B);

impl<B: CqDoorbell> CqFormat for Completions<B> {
    const FLIPS_OWNER: bool = false;
    const INVALIDATES: bool = false;
    const KIND_BITS: u32 = u32::MAX;
    const RECEIVES: &'static [Option<Meaning>; Meaning::OPCODES] = &{
        use ReceiveOpcode::*;
        let send = Meaning::immediate(Operation::Receive);
        let write = Meaning::immediate(Operation::ReceiveWriteImmediate);
        Meaning::table(
            Meaning::of(Operation::Receive),
            &[
                (SendLastImmediate.code(), send),
                (SendOnlyImmediate.code(), send),
                (RdmaWriteLastImmediate.code(), write),
                (RdmaWriteOnlyImmediate.code(), write),
                (RECEIVE_ERROR, None),
                (SEND_ERROR, None),
            ],
        )
    };

    fn new(binding: &Binding<'_>) -> Result<Self> {
        B::new(binding).map(Self)
    }

    common_cqe_fields!(Cqe);

    #[inline(always)]
    fn slot(cqe: RawCqe, ring: &Ring) -> u32 {
        let offset = Cqe::from_raw(cqe).wqe().wrapping_sub(ring.offset);
        offset.wrapping_shr(ring.log_stride.into())
    }

    #[inline(always)]
    fn checksum_ok(cqe: RawCqe) -> bool {
        let cqe = Cqe::from_raw(cqe);
        cqe.ip_ok() && cqe.checksum_high() & cqe.checksum_low() == u8::MAX
    }

    fn failure(cqe: RawCqe) -> Option<Failure> {
        let cqe = ErrorCqe::from_raw(cqe);
        matches!(cqe.opcode(), RECEIVE_ERROR | SEND_ERROR).then(|| Failure {
            is_send: cqe.opcode() == SEND_ERROR,
            syndrome: cqe.syndrome().ok(),
            vendor_syndrome: cqe.vendor_syndrome(),
        })
    }

    fn carry_on<E: Engine>(entry: Entry<'_>, place: Place<'_, E>) -> bool {
        B::carry_on(entry, place)
    }

    #[inline(always)]
    fn consumed(&self, index: u32, count: u32) {
        self.0.consumed(index, count);
    }

    #[inline(always)]
    fn arm(&self, command: ArmCommand, sequence: u8, index: u32) {
        self.0.arm(command, sequence, index);
    }
}
