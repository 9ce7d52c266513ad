// SPDX-License-Identifier: GPL-2.0

//! What the queues need of a family: its contexts, and its provider library's requests.

use crate::{
    card::Card,
    firmware::Output,
    memory::Record,
    plan::sizing::{PairGeometry, PairRequest, Ring},
    rdma::{
        cq::Moderation,
        qp::{Attributes, Kind, Options, State, Status},
        User,
    },
    verbs::{
        data::{self, RingMemory},
        Device, Pd,
    },
};
use kernel::prelude::*;
use zerocopy::Immutable;

/// The kinds of queue, as far as their doorbell records differ.
#[derive(Clone, Copy)]
pub(crate) enum Queue {
    Completion,
    Pair { receives: bool },
    Shared,
}

/// A ring that a process laid out, once it is known to be that process's own.
pub(crate) struct Placed<F: Family> {
    pub(crate) location: F::Location,
    pub(crate) hold: F::Hold,
}

/// All that goes into the context of a CQ.
pub(crate) struct CqSetup<F: Family> {
    pub(crate) number: u32,
    pub(crate) ring: Ring,
    pub(crate) location: F::Location,
    pub(crate) uar: u32,
    pub(crate) event_queue: u32,
    pub(crate) timestamps: bool,
}

/// All that goes into the context of an SRQ.
pub(crate) struct SrqSetup<F: Family> {
    pub(crate) number: u32,
    pub(crate) ring: Ring,
    pub(crate) location: F::Location,
    pub(crate) uar: u32,
    pub(crate) pd: u32,
    /// The numbers of the XRC domain and of the CQ.
    pub(crate) xrc: Option<(u32, u32)>,
}

/// What goes into the context of a QP and never changes.
pub(crate) struct QpSetup<F: Family> {
    pub(crate) number: u32,
    pub(crate) kind: Kind,
    pub(crate) options: Options,
    /// The kernel fills its rings, so it may use keys that a process must not.
    pub(crate) is_kernel: bool,
    pub(crate) geometry: PairGeometry,
    pub(crate) location: F::Location,
    pub(crate) uar: u32,
    pub(crate) pd: u32,
    pub(crate) send_cq: u32,
    pub(crate) receive_cq: u32,
    pub(crate) srq: Option<u32>,
    pub(crate) xrc_domain: Option<u32>,
}

/// One transition of a QP, with values that have been checked.
pub(crate) struct Step<'a> {
    pub(crate) from: State,
    pub(crate) to: State,
    /// The port afterwards, whether or not it changes.
    pub(crate) port: u8,
    /// The static rates of the paths are the card's codes.
    pub(crate) changes: &'a Attributes,
}

impl Step<'_> {
    /// Whether the QP leaves RESET.
    pub(crate) fn is_first(&self) -> bool {
        self.from == State::Reset
    }

    /// Whether the QP starts to receive.
    pub(crate) fn is_connecting(&self) -> bool {
        (self.from, self.to) == (State::Init, State::Rtr)
    }
}

/// A family of cards.
pub(crate) trait Family: data::Family {
    /// How many `CONF_SPECIAL_QP` commands it takes to name the special QPs.
    const SPECIAL_GROUPS: u8;
    /// The opcode modifier of `2RST_QP`: from any state, and with no output.
    const TO_RESET: u8;
    /// The largest path MTU, coded as in [`Attributes::mtu`].
    const LARGEST_MTU: u8;
    /// Whether [`Self::moderate_cq`] works.
    const MODERATES: bool = false;

    /// How a context names a ring and its doorbell records.
    type Location: Copy + Send + Sync;
    /// What must be kept for as long as the card uses a process's ring.
    type Hold: Send + Sync + Unpin;
    /// What `HW2SW_CQ` and `HW2SW_SRQ` write.
    type GivenBack: Output;
    /// The mailbox of the QP transitions and of `QUERY_QP`.
    type QpMailbox: FromBytes + IntoBytes + Immutable;
    /// The mailbox of `SW2HW_SRQ` and of `QUERY_SRQ`.
    type SrqContext: FromBytes + IntoBytes + Immutable;

    /// Allocates the doorbell records of a kernel queue, in the order of [`RingMemory::records`].
    fn allocate_records(card: &Card, queue: Queue, number: u32) -> Result<[Option<Record>; 2]>;

    /// Where the ring of a kernel queue is.
    fn locate(card: &Card, memory: &RingMemory) -> Result<Self::Location>;

    /// Reads the library's request for a CQ.
    fn place_cq(card: &Card, user: User<'_, Device<Self>>, ring: Ring) -> Result<Placed<Self>>;

    /// Reads the library's request for an SRQ.
    fn place_srq(
        card: &Card,
        user: User<'_, Device<Self>>,
        pd: &Pd,
        ring: Ring,
    ) -> Result<Placed<Self>>;

    /// Reads the library's request for a QP, and finds the layout that the library gave it.
    fn place_qp(
        card: &Card,
        user: User<'_, Device<Self>>,
        pd: &Pd,
        request: PairRequest,
    ) -> Result<(PairGeometry, Placed<Self>)>;

    /// Moves a process's CQ to the new ring that the library's request names.
    fn resize_cq(
        card: &Card,
        user: User<'_, Device<Self>>,
        number: u32,
        ring: Ring,
        hold: &mut Self::Hold,
    ) -> Result;

    /// Sets the interrupt moderation of a CQ.
    fn moderate_cq(_card: &Card, _number: u32, _moderation: Moderation) -> Result {
        Err(EOPNOTSUPP)
    }

    /// The number that a QP goes by, given the one that it was allocated.
    fn qp_number(_kind: Kind, allocated: u32) -> u32 {
        allocated
    }

    fn cq_context(card: &Card, setup: &CqSetup<Self>) -> impl IntoBytes + Immutable;

    fn srq_context(card: &Card, setup: &SrqSetup<Self>) -> Self::SrqContext;

    /// The limit that is armed.
    fn srq_limit(context: &Self::SrqContext) -> u16;

    fn qp_mailbox(card: &Card, setup: &QpSetup<Self>, step: &Step<'_>) -> Self::QpMailbox;

    /// Reads the answer to `QUERY_QP`. The static rates of the paths are the card's codes.
    fn qp_status(mailbox: &Self::QpMailbox) -> Status;
}
