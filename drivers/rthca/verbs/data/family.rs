// SPDX-License-Identifier: GPL-2.0

//! What the data path needs of a family. A "raw" word is as it lies in the card's memory.

use super::{join, Body, Entry, Meaning, Options, Place, RingMemory, Route, Slots, Span, Target};
use crate::{
    card::Card,
    hw::common::{
        cqe::Syndrome,
        doorbell::ArmCommand,
        wqe::{Opcode, UNIT},
    },
    plan::sizing::{PairGeometry, Ring},
    rdma::{
        ah, mr,
        work::{Connected, Datagram, SendFlags, Sender},
    },
    verbs::{self, Ah, Mr},
};
use kernel::{prelude::*, sync::Arc};

/// A family of cards.
pub(crate) trait Family: verbs::Family {
    type Sends: SendEngine;
    type Receives: ReceiveEngine;
    type SharedReceives: ReceiveEngine;
    type Completions: CqFormat;
}

/// What ties a queue to its card.
pub(crate) struct Binding<'a> {
    pub(crate) card: &'a Card,
    /// The number of the CQ, QP or SRQ.
    pub(crate) number: u32,
    pub(crate) memory: &'a Arc<RingMemory>,
}

/// The kinds of work queue. They differ in how a completion finds its request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A completion names a request, and retires the unsignalled ones before it too.
    Send,
    /// Requests complete in order.
    Receive,
    /// Requests complete in any order.
    Shared,
}

/// What the card must be told of a WQE besides its contents: its size, and a send's opcode and
/// fence.
///
/// It is two raw words, joined. Links, control segments and doorbells have these bits in the same
/// places, on every family.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Outline(pub(crate) u64);

impl Outline {
    /// That of no WQE.
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const FENCE: Self = Self::from_raw([0, 0x40_u32.to_be()]);

    #[inline(always)]
    pub(crate) const fn from_raw(words: [u32; 2]) -> Self {
        Self(join(words))
    }

    #[inline(always)]
    pub(crate) const fn of(opcode: Opcode) -> Self {
        Self::from_raw([(opcode.code() as u32).to_be(), 0])
    }

    /// Adds a size, in units of [`UNIT`]. No ring has room for one that overflows its six bits.
    #[inline(always)]
    pub(crate) const fn with_units(self, units: u32) -> Self {
        self.with(Self((units as u8 as u64).to_be()))
    }

    #[inline(always)]
    pub(crate) const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline(always)]
    pub(crate) fn raw(self) -> [u32; 2] {
        zerocopy::transmute!(self.0)
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> usize {
        ((u64::from_be(self.0) & 0x3f) as usize).wrapping_mul(UNIT)
    }
}

/// How the WQEs of one kind of queue are handed to the card.
///
/// A batch is the WQEs between two doorbells: [`Self::begin`], then [`Self::settle`] and
/// [`Self::publish`] for each, then [`Self::ring`].
pub(crate) trait Engine: Sized + Send + Sync + 'static {
    const ROLE: Role;
    /// The most WQEs in a batch.
    const MOST_PER_DOORBELL: u32 = u32::MAX;
    /// The count of requests in a new queue. It soon wraps, so that a fault there cannot hide.
    /// A card that is told the count sees its low 16 bits, which must start at zero.
    const FIRST_COUNT: u32 = 0xffff_0000;
    /// A WQE may take several slots.
    const CLIPS: bool = false;
    /// The card prefetches, and takes a line for valid once its first word is not a stamp.
    const STAMPED: bool = false;

    /// What the engine remembers during a batch.
    type Batch<'a>;

    /// Puts a ring that the card does not own into its first state.
    fn prepare(&self, slots: &Slots<Self>);

    /// Also returns the place for the batch's first WQE.
    fn begin(slots: &Slots<Self>) -> (Place<'_, Self>, Self::Batch<'_>);

    /// Moves a WQE that was built for `place` into the ring, and returns where it starts.
    #[inline(always)]
    fn settle<'a>(&self, place: Place<'a, Self>, _: Outline) -> Place<'a, Self> {
        place
    }

    /// Completes a WQE, which the card may then run at once. Returns the place for the next.
    fn publish<'a>(
        &self,
        batch: &mut Self::Batch<'a>,
        place: Place<'a, Self>,
        outline: Outline,
    ) -> Place<'a, Self>;

    /// Announces a batch that took the count of requests from `before` to `after`, and notes where the next starts.
    fn ring(&self, batch: Self::Batch<'_>, next: Place<'_, Self>, before: u32, after: u32);
}

/// The engine of a receive queue or of an SRQ.
pub(crate) trait ReceiveEngine: Engine {
    /// The units before the scatter list.
    const HEADER_UNITS: usize;
    /// A list that is shorter than the queue allows needs an end marker.
    const ENDS_LISTS: bool = true;

    fn new(binding: &Binding<'_>) -> Result<Self>;

    /// Tells the card that `next` follows `place`.
    fn link(place: Place<'_, Self>, next: Place<'_, Self>);
}

/// The engine of a send queue.
pub(crate) trait SendEngine: Engine {
    /// What a send-with-invalidate is posted as.
    const SEND_INVALIDATE: Opcode;
    /// How much of an address handle's segment is ever other than zero.
    const ADDRESS_BYTES: usize = size_of::<verbs::Segment>();

    fn new(
        binding: &Binding<'_>,
        geometry: &PairGeometry,
        signal_all: bool,
        pd: u32,
    ) -> Result<Self>;

    /// Notes the QP's new port.
    fn set_port(&self, _port: u8) {}

    /// Translates the options of a request.
    fn options(&self, flags: SendFlags) -> Options;

    /// The last two raw words of the first unit of a send on QP0 or QP1.
    fn raw_control(&self, route: Route, flags: SendFlags) -> [u32; 2];

    /// The units that `bytes` of packet headers take in such a send.
    fn packet_header_units(bytes: usize) -> usize;

    /// Puts packet headers in those units, which follow the first of `wqe`.
    fn put_packet_headers(&self, place: Place<'_, Self>, wqe: Span<'_>, headers: &[u8]);

    /// Builds a fast registration or an invalidation, if the request is one and the family has it.
    #[inline(always)]
    fn build_key_change<D: mr::Operations<Mr = Mr>>(
        _: Target<'_, Self>,
        _: Connected<'_, D>,
    ) -> Option<Body> {
        None
    }

    /// Likewise for a masked atomic operation.
    fn build_masked_atomic<D: mr::Operations>(
        _: Target<'_, Self>,
        _: Connected<'_, D>,
    ) -> Option<Body> {
        None
    }

    /// Likewise for a large send.
    fn build_large_send<F: verbs::Family, D: ah::Operations<Ah = Ah<F>>>(
        _: Target<'_, Self>,
        _: Datagram<'_, D>,
    ) -> Option<Body> {
        None
    }
}

/// The words of a CQE.
pub(crate) type RawCqe = [u32; 8];

/// What an error CQE says.
#[derive(Clone, Copy)]
pub(crate) struct Failure {
    pub(crate) is_send: bool,
    pub(crate) syndrome: Option<Syndrome>,
    pub(crate) vendor_syndrome: u8,
}

/// The entries and doorbells of a CQ.
pub(crate) trait CqFormat: Sized + Send + Sync + 'static {
    /// The owner bit is the parity of the pass. If not, software hands each entry back.
    const FLIPS_OWNER: bool;
    /// The raw bits of an entry's last word that hold its owner, its direction and its opcode.
    const KIND_BITS: u32;
    /// What the opcodes of receives mean. That of a failure means nothing, here or for sends.
    const RECEIVES: &'static [Option<Meaning>; Meaning::OPCODES];
    /// One of them reports an invalidated key.
    const INVALIDATES: bool;

    fn new(binding: &Binding<'_>) -> Result<Self>;

    /// Whether an entry that is no failure is a send's, and its opcode.
    fn kind(cqe: RawCqe) -> (bool, u8);

    /// The index of the slot that an entry names, unchecked.
    fn slot(cqe: RawCqe, ring: &Ring) -> u32;

    fn byte_count(cqe: RawCqe) -> u32;

    /// Where a received message came from, and whether it has a global route header.
    fn sender(cqe: RawCqe) -> (Sender, bool);

    /// The immediate data or the key that was invalidated, as a raw word.
    fn immediate(cqe: RawCqe) -> u32;

    fn pkey_index(cqe: RawCqe) -> u16;

    /// Whether the IP and transport checksums of a received message are known to be right.
    fn checksum_ok(cqe: RawCqe) -> bool;

    /// Reads an entry, if it is a failure.
    fn failure(cqe: RawCqe) -> Option<Failure>;

    /// If the failure of the request at `place` stands for a flush of the next too, makes the
    /// entry say so and returns true.
    fn carry_on<E: Engine>(_: Entry<'_>, _place: Place<'_, E>) -> bool {
        false
    }

    /// Tells the card that `count` more entries were consumed, up to `index`.
    fn consumed(&self, index: u32, count: u32);

    /// Asks for an event. `sequence` is one more than the number of events so far.
    fn arm(&self, command: ArmCommand, sequence: u8, index: u32);
}
