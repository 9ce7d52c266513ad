// SPDX-License-Identifier: GPL-2.0

//! The sizes of queues: what a card can promise, and where each ring lies in its buffer.
//!
//! - The [`Maxima`] hold together and for every transport, and one more is refused.
//! - A queue is granted at least what was asked, and no more than the maxima.
//! - Asking for what was granted gives the same queue.
//! - It is a descriptor's real size that must suit the card, not the stride of its ring.
//! - Inline data is granted in full or refused.
//!
//! A provider library lays out the rings of a user queue itself, and we must arrive at the same.

mod hermon;
mod infinihost;
#[cfg(test)]
mod tests;

use core::fmt;

pub use hermon::inline_end;

/// The size of a scatter or gather entry, and the unit of a descriptor's size.
const ENTRY: u32 = 16;
/// A descriptor's size field has six bits.
const LARGEST_DESCRIPTOR: u32 = 63 * ENTRY;
/// Sends start at multiples of 64 bytes.
const LOG_LINE: u8 = 6;
const LOG_CQE: u8 = 5;

/// The size of the headers of a QP0 or QP1 packet, with a global route and immediate data.
pub const PACKET_HEADER_BYTES: u32 = 72;

/// How a family lays out its descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Chained descriptors, in rings of any length.
    Tavor,
    /// Chained descriptors, in rings whose length is a power of two.
    Arbel,
    /// Descriptors that describe themselves.
    Hermon {
        /// The firmware can skip padding silently, so a send may take several small blocks.
        shrinking: bool,
    },
}

/// The firmware's limits, as it reports them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The family's layout.
    pub format: Format,
    /// The most descriptors in a send or receive ring.
    pub log_queue_depth: u8,
    /// The most descriptors in the ring of an SRQ.
    pub log_shared_depth: u8,
    /// The most entries in the ring of a CQ.
    pub log_completion_depth: u8,
    /// The most entries in a gather list.
    pub send_entries: u32,
    /// The most entries in a scatter list.
    pub receive_entries: u32,
    /// The size of the largest send descriptor.
    pub send_bytes: u32,
    /// The size of the largest receive descriptor.
    pub receive_bytes: u32,
}

/// What the device advertises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Maxima {
    /// `max_qp_wr`.
    pub queue_depth: u32,
    /// `max_send_sge`.
    pub send_entries: u32,
    /// `max_recv_sge`.
    pub receive_entries: u32,
    /// `max_sge_rd`.
    pub read_entries: u32,
    /// `max_srq_wr`.
    pub shared_depth: u32,
    /// `max_srq_sge`.
    pub shared_entries: u32,
    /// `max_cqe`.
    pub completions: u32,
}

/// The kinds of QP, as far as their descriptors differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// RC.
    Reliable,
    /// UC.
    Unreliable,
    /// UD.
    Datagram,
    /// UD with room for the headers of a large send.
    LargeSendDatagram,
    /// QP0 and QP1.
    Management,
    /// The sending side of XRC.
    XrcInitiator,
    /// The receiving side of XRC, which has no work queues.
    XrcTarget,
}

/// The capacity of a QP, as in `struct ib_qp_cap`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// `max_send_wr`.
    pub send_depth: u32,
    /// `max_recv_wr`.
    pub receive_depth: u32,
    /// `max_send_sge`.
    pub send_entries: u32,
    /// `max_recv_sge`.
    pub receive_entries: u32,
    /// `max_inline_data`.
    pub inline_bytes: u32,
}

/// What a consumer asks of a new QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PairRequest {
    /// The kind of QP.
    pub transport: Transport,
    /// The least capacity.
    pub capacity: Capacity,
    /// It receives through an SRQ.
    pub shared_receive: bool,
}

/// The send ring that libmlx4 chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserSendRing {
    /// The number of blocks.
    pub log_blocks: u8,
    /// The size of a block.
    pub log_stride: u8,
}

/// An array of descriptors in a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ring {
    /// The length: zero if there is no ring, and otherwise a power of two except on Tavor.
    pub slots: u32,
    /// The distance between slots, in bytes.
    pub log_stride: u8,
    /// Where it starts in the buffer: a multiple of the stride.
    pub offset: u32,
}

impl Ring {
    /// A ring at the start of its buffer, whose slots hold `bytes` or more.
    fn new(slots: u32, bytes: u32, least_log_stride: u8) -> Self {
        let log_stride = power_of_two(bytes).trailing_zeros() as u8;
        Self {
            slots,
            log_stride: log_stride.max(least_log_stride),
            offset: 0,
        }
    }

    /// The distance between slots, in bytes.
    pub fn stride(&self) -> u32 {
        1_u32.wrapping_shl(self.log_stride.into())
    }

    /// The size in bytes.
    pub fn bytes(&self) -> usize {
        self.slots.saturating_mul(self.stride()) as usize
    }

    /// Where a slot lies in the buffer.
    pub fn address(&self, index: u32) -> u32 {
        self.offset
            .saturating_add(index.saturating_mul(self.stride()))
    }

    fn end(&self) -> u32 {
        self.address(self.slots)
    }
}

/// The capacity and layout of a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PairGeometry {
    /// The kind of QP.
    pub transport: Transport,
    /// What the consumer may use.
    pub granted: Capacity,
    /// The most entries in an RDMA read.
    pub read_entries: u32,
    /// The send ring.
    pub send: Ring,
    /// The receive ring.
    pub receive: Ring,
    /// The size of the largest send descriptor. If it is above the stride, sends shrink: each
    /// takes as many slots as it needs.
    pub largest_send: u32,
    /// The slots past the last send that the card may prefetch, which hold no request.
    pub spare_slots: u32,
    /// For QP0 and QP1 on InfiniHost, where [`PACKET_HEADER_BYTES`] for each send slot start.
    pub packet_headers: u32,
    /// The size of the buffer.
    pub bytes: usize,
}

/// The capacity and layout of an SRQ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedGeometry {
    /// `max_wr`: one less than the ring's length, as the card's list never runs empty.
    pub depth: u32,
    /// `max_sge`.
    pub entries: u32,
    /// The ring.
    pub ring: Ring,
    /// The size of the buffer.
    pub bytes: usize,
}

/// Why a queue cannot be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// A value is too large.
    Above {
        /// The name of the value.
        what: &'static str,
        /// The value.
        asked: u32,
        /// The most that it may be.
        limit: u32,
    },
    /// A value is too small.
    Below {
        /// The name of the value.
        what: &'static str,
        /// The value.
        asked: u32,
        /// The least that it may be.
        limit: u32,
    },
    /// The card or its provider library has no such QP.
    Unsupported(Transport),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Above { what, asked, limit } => {
                write!(f, "{what} is {asked}, above the limit of {limit}")
            }
            Self::Below { what, asked, limit } => {
                write!(f, "{what} is {asked}, below the minimum of {limit}")
            }
            Self::Unsupported(transport) => write!(f, "no {transport:?} QP can be made here"),
        }
    }
}

fn at_most(what: &'static str, asked: u32, limit: u32) -> Result<(), Refusal> {
    if asked > limit {
        return Err(Refusal::Above { what, asked, limit });
    }
    Ok(())
}

fn at_least(what: &'static str, asked: u32, limit: u32) -> Result<(), Refusal> {
    if asked < limit {
        return Err(Refusal::Below { what, asked, limit });
    }
    Ok(())
}

/// The least power of two that is not below `value`.
fn power_of_two(value: u32) -> u32 {
    value.checked_next_power_of_two().unwrap_or(1 << 31)
}

/// Two to the power of `log`, which the width of some counter keeps to `most`.
fn count(log: u8, most: u8) -> u32 {
    1_u32.wrapping_shl(log.min(most).into())
}

/// The size of a descriptor with a list of `entries` after `header` bytes.
fn descriptor(header: u32, entries: u32) -> u32 {
    header.saturating_add(entries.saturating_mul(ENTRY))
}

/// How many entries fit after `header` in a descriptor of `bytes`.
fn entries_in(bytes: u32, header: u32) -> u32 {
    bytes.saturating_sub(header) / ENTRY
}

fn round_up(value: u32, multiple: u32) -> u32 {
    value.checked_next_multiple_of(multiple).unwrap_or(u32::MAX)
}

impl PairRequest {
    fn has_receive_queue(&self) -> bool {
        use Transport::{XrcInitiator, XrcTarget};
        !self.shared_receive && !matches!(self.transport, XrcInitiator | XrcTarget)
    }
}

impl Limits {
    /// What the device may advertise.
    pub fn maxima(&self) -> Maxima {
        match self.format {
            Format::Tavor | Format::Arbel => infinihost::maxima(self),
            Format::Hermon { .. } => hermon::maxima(self),
        }
    }

    /// Lays out a QP whose rings the driver fills.
    ///
    /// Entries and inline data are granted as asked, even where the stride has room for more: a
    /// list of the full length needs no end marker.
    pub fn kernel_pair(&self, mut request: PairRequest) -> Result<PairGeometry, Refusal> {
        self.check(&request.capacity)?;
        let receives = request.has_receive_queue();
        let receiving = |asked: u32| if receives { asked.max(1) } else { 0 };
        let asked = request.capacity;
        request.capacity = Capacity {
            send_depth: asked.send_depth.max(1),
            receive_depth: receiving(asked.receive_depth),
            send_entries: asked.send_entries.max(1),
            receive_entries: receiving(asked.receive_entries),
            ..asked
        };
        self.check(&request.capacity)?;
        if request.transport == Transport::Management {
            at_most("max_inline_data", asked.inline_bytes, 0)?;
        }
        match self.format {
            Format::Tavor | Format::Arbel => infinihost::kernel_pair(self, &request),
            Format::Hermon { shrinking } => hermon::kernel_pair(self, &request, shrinking),
        }
    }

    /// Finds the layout that the provider library gave a QP. Only libmlx4 has a `send` to tell.
    pub fn user_pair(
        &self,
        request: PairRequest,
        send: Option<UserSendRing>,
    ) -> Result<PairGeometry, Refusal> {
        self.check(&request.capacity)?;
        match (self.format, request.transport, send) {
            (_, Transport::Management, _) => Err(Refusal::Unsupported(request.transport)),
            (_, Transport::XrcTarget, _) => self.kernel_pair(request),
            (Format::Tavor | Format::Arbel, ..) => infinihost::user_pair(self, &request),
            (Format::Hermon { .. }, _, Some(send)) => hermon::user_pair(self, &request, send),
            (Format::Hermon { .. }, _, None) => Err(Refusal::Unsupported(request.transport)),
        }
    }

    /// Lays out an SRQ whose ring the driver fills.
    pub fn kernel_shared(&self, depth: u32, entries: u32) -> Result<SharedGeometry, Refusal> {
        self.user_shared(depth.max(1), entries.max(1))
    }

    /// Finds the layout that the provider library gave an SRQ.
    pub fn user_shared(&self, depth: u32, entries: u32) -> Result<SharedGeometry, Refusal> {
        let maxima = self.maxima();
        at_most("max_wr", depth, maxima.shared_depth)?;
        at_most("max_sge", entries, maxima.shared_entries)?;
        let least_log_stride = match self.format {
            Format::Tavor | Format::Arbel => LOG_LINE,
            Format::Hermon { .. } => hermon::LOG_LEAST_SHARED_STRIDE,
        };
        let slots = self.ring_length(depth.saturating_add(1));
        let ring = Ring::new(slots, descriptor(ENTRY, entries), least_log_stride);
        Ok(SharedGeometry {
            depth: slots.saturating_sub(1),
            entries,
            ring,
            bytes: ring.bytes(),
        })
    }

    /// Lays out a CQ. It holds one entry less than its ring, so that full differs from empty.
    pub fn completions(&self, entries: u32) -> Result<Ring, Refusal> {
        at_least("cqe", entries, 1)?;
        at_most("cqe", entries, self.most_completions())?;
        let slots = power_of_two(entries.saturating_add(1));
        Ok(Ring::new(slots, 0, LOG_CQE))
    }

    fn most_completions(&self) -> u32 {
        // Hermon's 24-bit consumer index must hold the parity of the pass too.
        count(self.log_completion_depth, 23).saturating_sub(1)
    }

    fn check(&self, asked: &Capacity) -> Result<(), Refusal> {
        let maxima = self.maxima();
        at_most("max_send_wr", asked.send_depth, maxima.queue_depth)?;
        at_most("max_recv_wr", asked.receive_depth, maxima.queue_depth)?;
        at_most("max_send_sge", asked.send_entries, maxima.send_entries)?;
        at_most(
            "max_recv_sge",
            asked.receive_entries,
            maxima.receive_entries,
        )?;
        at_most("max_inline_data", asked.inline_bytes, LARGEST_DESCRIPTOR)
    }

    /// The length of a ring that holds `depth` descriptors.
    fn ring_length(&self, depth: u32) -> u32 {
        if depth == 0 || self.format == Format::Tavor {
            depth
        } else {
            power_of_two(depth)
        }
    }

    /// The size of the largest send descriptor that the card takes.
    fn largest_send(&self) -> u32 {
        let bytes = match self.format {
            Format::Tavor | Format::Arbel => self.send_bytes.min(self.receive_bytes),
            Format::Hermon { .. } => self.send_bytes,
        };
        descriptor(0, bytes.min(LARGEST_DESCRIPTOR) / ENTRY)
    }

    fn check_send(&self, bytes: u32) -> Result<(), Refusal> {
        at_most("the size of a send descriptor", bytes, self.largest_send())
    }
}
