// SPDX-License-Identifier: GPL-2.0

//! Work requests and completions, as the engine sees them on every family.

use hw::common::cqe::Syndrome;
use hw::common::wqe::{self, Data, Inline, Opcode, END_OF_LIST_KEY, UNIT};
use hw::common::{AddressVector, Transport};
use hw::Layout;

use super::region::Accessor;
use super::Memory;
use crate::journal::{known_bits_only, Breach};
use crate::{breach, require};

/// Why a request fails.
#[derive(Debug)]
pub enum Failure {
    /// A mistake that any program can make, such as a wrong key. It causes no complaint.
    Denied(Syndrome, String),
    /// A mistake of the driver or its library.
    Breach(Breach),
}

impl From<Breach> for Failure {
    fn from(breach: Breach) -> Self {
        Self::Breach(breach)
    }
}

impl From<Failure> for Breach {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Denied(_, cause) => Self(cause),
            Failure::Breach(breach) => breach,
        }
    }
}

/// Returns [`Failure::Denied`] with this syndrome unless the condition holds.
#[macro_export]
macro_rules! deny_unless {
    ($condition:expr, $syndrome:ident, $($text:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            let syndrome = hw::common::cqe::Syndrome::$syndrome;
            return Err($crate::engine::work::Failure::Denied(syndrome, format!($($text)*)));
        }
    };
}

/// A WQE that has left its queue.
pub struct Fetched<R> {
    /// What its completion calls it: an address, an index or a counter.
    pub wqe: u32,
    /// It has no completion if it is flushed.
    pub silent: bool,
    /// What it asks for. A flush does not look at this.
    pub request: Result<R, Failure>,
}

/// Where a received message goes.
pub type Scatter = Vec<Data>;

/// A part of a message to send.
pub enum Segment {
    /// Bytes in a region.
    Memory(Data),
    /// Bytes that lay in the WQE.
    Inline(Vec<u8>),
}

/// What a send WQE asks for.
pub struct SendRequest {
    /// Repeated in the completion.
    pub opcode: Opcode,
    /// What to do.
    pub operation: Operation,
    /// The message, or where the answer goes.
    pub segments: Vec<Segment>,
    /// It has a completion even if it succeeds.
    pub signaled: bool,
    /// It raises the receiver's solicited event.
    pub solicited: bool,
    /// Where it goes.
    pub destination: Destination,
}

/// Where a send goes.
pub enum Destination {
    /// To the connected QP.
    Peer,
    /// To this XRC SRQ behind the connected QP.
    SharedQueue(u32),
    /// To a UD QP.
    Datagram {
        /// The path. Its GID index is within the port's table.
        address: AddressVector,
        /// The receiver.
        qpn: u32,
        /// With its top bit set, it stands for the sender's own.
        qkey: u32,
        /// Turns the gathered bytes into the payloads to send: checksums and large sends.
        offload: Option<Offload>,
    },
    /// The message starts with its own headers, and ends with room for the invariant CRC.
    Raw {
        /// It travels on VL15.
        management_lane: bool,
        /// The header has the whole source LID, not only the path bits.
        source_lid_given: bool,
        /// Must repeat the header's.
        destination_lid: u16,
    },
}

/// See [`Destination::Datagram`].
pub type Offload = Box<dyn FnOnce(Vec<u8>) -> Result<Vec<Vec<u8>>, Failure> + Send>;

/// See [`Operation::Local`].
pub type LocalAction = Box<dyn FnOnce(&mut Memory, Accessor) -> Result<(), Failure> + Send>;

/// What a send WQE does.
pub enum Operation {
    /// Something on the wire.
    Remote(RemoteOperation),
    /// Something within the card, done in its turn: a NOP, a registration, a bind, an invalidation.
    Local(LocalAction),
}

/// What a request asks of the responder.
#[derive(Clone, Copy, Debug)]
pub enum RemoteOperation {
    /// Fills a receive WQE.
    Send(Extra),
    /// Writes memory. With immediate data it takes a receive WQE too.
    Write(wqe::RemoteAddress, Option<u32>),
    /// Reads memory.
    Read(wqe::RemoteAddress),
    /// Changes eight bytes and returns what they were.
    Atomic(wqe::RemoteAddress, Atomic),
}

/// The word that a message can carry beside its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    /// Nothing.
    None,
    /// Immediate data.
    Immediate(u32),
    /// A key for the receiver to invalidate.
    Invalidate(u32),
}

/// An atomic operation. The plain ones have masks of all ones, and no boundaries.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Atomic {
    CompareSwap {
        compare: u64,
        compare_mask: u64,
        swap: u64,
        swap_mask: u64,
    },
    /// No carry leaves a bit that is set in `boundaries`.
    FetchAdd { add: u64, boundaries: u64 },
}

impl Atomic {
    pub(super) fn apply(self, old: u64) -> u64 {
        match self {
            Self::CompareSwap {
                compare,
                compare_mask,
                ..
            } if (old ^ compare) & compare_mask != 0 => old,
            Self::CompareSwap {
                swap, swap_mask, ..
            } => (old & !swap_mask) | (swap & swap_mask),
            Self::FetchAdd { add, boundaries } => {
                (old & !boundaries).wrapping_add(add & !boundaries) ^ ((old ^ add) & boundaries)
            }
        }
    }
}

/// The part of a WQE that has not been read yet.
pub struct Segments<'a>(pub &'a [u8]);

impl Segments<'_> {
    /// Reads one segment, which must have no unknown bits.
    pub fn take<T: Layout>(&mut self) -> Result<T, Breach> {
        let (segment, rest) = T::read_from_prefix(self.0)
            .map_err(|_| breach!("the WQE ends within its {} segment", T::NAME))?;
        self.0 = rest;
        known_bits_only(segment)
    }

    /// Reads the segments of an opcode that all families have. Returns `None` for the others.
    pub fn operation(
        &mut self,
        opcode: Opcode,
        immediate: u32,
    ) -> Result<Option<Operation>, Breach> {
        use RemoteOperation::{Read, Send, Write};
        Ok(Some(Operation::Remote(match opcode {
            Opcode::Nop => return Ok(Some(Operation::Local(Box::new(|_, _| Ok(()))))),
            Opcode::Send => Send(Extra::None),
            Opcode::SendImmediate => Send(Extra::Immediate(immediate)),
            Opcode::RdmaWrite => Write(self.take()?, None),
            Opcode::RdmaWriteImmediate => Write(self.take()?, Some(immediate)),
            Opcode::RdmaRead => Read(self.take()?),
            Opcode::CompareSwap | Opcode::FetchAdd => {
                let (target, operands) = (self.take()?, self.take::<wqe::Atomic>()?);
                let (swap, compare) = (operands.swap_or_add(), operands.compare());
                let atomic = match opcode {
                    Opcode::FetchAdd => Atomic::FetchAdd {
                        add: swap,
                        boundaries: 0,
                    },
                    _ => Atomic::CompareSwap {
                        compare,
                        compare_mask: !0,
                        swap,
                        swap_mask: !0,
                    },
                };
                RemoteOperation::Atomic(target, atomic)
            }
            _ => return Ok(None),
        })))
    }

    /// Reads the rest as data segments and inline data.
    pub fn gather(mut self) -> Result<Vec<Segment>, Breach> {
        let mut segments = Vec::new();
        while !self.0.is_empty() {
            let header = Inline::from_prefix(self.0);
            if !header.inline() {
                segments.push(Segment::Memory(self.take()?));
                continue;
            }
            let end = Inline::SIZE + known_bits_only(header)?.byte_count() as usize;
            require!(
                end <= self.0.len(),
                "inline data runs past the end of the WQE"
            );
            segments.push(Segment::Inline(self.0[Inline::SIZE..end].to_vec()));
            self.0 = self.0.get(end.next_multiple_of(UNIT)..).unwrap_or_default();
        }
        Ok(segments)
    }

    /// Reads the rest as a scatter list, which may end early with the key that says so.
    pub fn scatter(self) -> Scatter {
        let entries = self.0.chunks_exact(Data::SIZE).map(Data::from_prefix);
        entries
            .take_while(|entry| entry.local_key() != END_OF_LIST_KEY || entry.byte_count() != 0)
            .collect()
    }
}

/// What a CQE has to say.
pub struct Completion<'a> {
    /// The QP's full number.
    pub qpn: u32,
    /// The QP's transport.
    pub transport: Transport,
    /// See [`Fetched::wqe`].
    pub wqe: u32,
    /// The SRQ that the WQE came from.
    pub srqn: Option<u32>,
    /// How the request ended.
    pub ending: Ending<'a>,
}

/// How a request ended.
#[allow(missing_docs)]
pub enum Ending<'a> {
    /// A send WQE succeeded. `bytes` is the size of its message.
    Sent { opcode: Opcode, bytes: u32 },
    /// A receive WQE succeeded.
    Received(Arrival<'a>),
    /// A WQE failed. For `doorbells`, see `WorkQueue::flush_chain`.
    Failed {
        is_send: bool,
        syndrome: Syndrome,
        doorbells: u16,
    },
}

/// A message that took a receive WQE.
pub struct Arrival<'a> {
    /// It was an RDMA write with immediate data.
    pub is_write: bool,
    /// It fitted in one packet.
    pub single_packet: bool,
    /// The word that came with it.
    pub extra: Extra,
    /// The message, without a GRH.
    pub payload: &'a [u8],
    /// Its size. That of a datagram includes 40 bytes for a GRH.
    pub bytes: u32,
    /// It had a GRH.
    pub global: bool,
    /// It asked for a solicited event.
    pub solicited: bool,
    /// The sender's QP.
    pub source_qpn: u32,
    /// The sender's LID.
    pub source_lid: u16,
    /// The low bits of the LID that it was sent to.
    pub path_bits: u8,
    /// Its service level.
    pub service_level: u8,
    /// For QP0 and QP1, the entry of the P_Key table that admitted it.
    pub pkey_index: Option<u16>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_masked_add_carries_within_fields_only() {
        let add = |boundaries| {
            Atomic::FetchAdd {
                add: 0x0101,
                boundaries,
            }
            .apply(0x00ff)
        };
        assert_eq!((add(0), add(0x80)), (0x0200, 0x0100));
    }

    #[test]
    fn inline_data_must_lie_within_the_wqe() {
        let mut wqe = [0; 16];
        wqe[..4].copy_from_slice(&0x8000_000c_u32.to_be_bytes());
        assert_eq!(Segments(&wqe).gather().unwrap().len(), 1);
        wqe[3] = 13;
        assert!(Segments(&wqe).gather().is_err());
    }
}
