// SPDX-License-Identifier: GPL-2.0

//! The QPs of Hermon, whose send ring keeps spare blocks for the card to prefetch.

use super::{
    at_least, at_most, count, descriptor, entries_in, power_of_two, round_up, Capacity, Limits,
    Maxima, PairGeometry, PairRequest, Refusal, Ring, Transport, UserSendRing, ENTRY, LOG_LINE,
};

pub(super) const LOG_LEAST_SHARED_STRIDE: u8 = 5;

const LINE: u32 = 1 << LOG_LINE;
const PREFETCH_BYTES: u32 = 2048;
/// The spare blocks of the ring with the smallest.
const MOST_SPARE: u32 = PREFETCH_BYTES / LINE + 1;
const INLINE_HEADER: u32 = 4;

// The segments that precede the data, or for the last two the whole descriptor.
const CONTROL: u32 = 16;
const REMOTE: u32 = CONTROL + 16;
const DATAGRAM: u32 = CONTROL + 48;
const LARGE_SEND: u32 = DATAGRAM + 128;
const FAST_REGISTRATION: u32 = CONTROL + 48;
const MASKED_COMPARE_SWAP: u32 = REMOTE + 32 + ENTRY;

/// The packet's headers in two inline segments, and its CRC in a third.
const MANAGEMENT: u32 = CONTROL + 80 + 16;
const MANAGEMENT_ENTRIES: u32 = 3;
/// The descriptor of an RDMA read has a limit of its own.
const LARGEST_READ: u32 = 512;

/// Where `bytes` of inline data end in a descriptor, if they start at the offset `start`.
///
/// An inline segment may not cross a line, so each line has a header of its own.
pub fn inline_end(start: u32, bytes: u32) -> u32 {
    if bytes == 0 {
        return start;
    }
    let lines = (start % LINE)
        .saturating_add(bytes)
        .div_ceil(LINE - INLINE_HEADER);
    let headers = lines.saturating_mul(INLINE_HEADER);
    round_up(start.saturating_add(bytes).saturating_add(headers), ENTRY)
}

/// The card counts descriptors in 16 bits, and must tell a full ring from an empty one.
fn longest_ring(log_depth: u8) -> u32 {
    count(log_depth, 15)
}

pub(super) fn maxima(limits: &Limits) -> Maxima {
    // The stride of a receive ring is the size of each descriptor.
    let listed = (limits.receive_bytes / ENTRY).min(limits.receive_entries);
    let receive_entries = listed.checked_ilog2().map_or(0, |log| count(log as u8, 5));
    let send_entries = entries_in(limits.largest_send(), LARGE_SEND)
        .min(limits.send_entries.saturating_sub(MANAGEMENT_ENTRIES))
        // libmlx4 holds both lists to the one limit that user space is told.
        .min(receive_entries);
    Maxima {
        queue_depth: longest_ring(limits.log_queue_depth).saturating_sub(MOST_SPARE),
        send_entries,
        receive_entries,
        read_entries: send_entries.min(entries_in(LARGEST_READ, REMOTE)),
        shared_depth: longest_ring(limits.log_shared_depth).saturating_sub(1),
        shared_entries: receive_entries.saturating_sub(1),
        completions: limits.most_completions(),
    }
}

fn largest_send(request: &PairRequest) -> u32 {
    let asked = request.capacity;
    let gathered = |header| descriptor(header, asked.send_entries);
    let carried = |header| gathered(header).max(inline_end(header, asked.inline_bytes));
    match request.transport {
        Transport::Reliable | Transport::XrcInitiator => carried(REMOTE).max(MASKED_COMPARE_SWAP),
        Transport::Unreliable => carried(REMOTE).max(FAST_REGISTRATION),
        Transport::Datagram => carried(DATAGRAM),
        Transport::LargeSendDatagram => carried(DATAGRAM).max(gathered(LARGE_SEND)),
        Transport::Management => gathered(MANAGEMENT),
        Transport::XrcTarget => CONTROL,
    }
}

/// One way to lay out a send queue.
#[derive(Clone, Copy)]
struct SendRing {
    ring: Ring,
    spare: u32,
    depth: u32,
}

impl SendRing {
    /// A ring of blocks of `block` bytes, for `depth` requests of `largest` bytes.
    fn new(depth: u32, largest: u32, block: u32) -> Self {
        let blocks = largest.div_ceil(block);
        let spare = PREFETCH_BYTES.div_ceil(block).saturating_add(blocks);
        // A request that would straddle the ring's end leaves the blocks there unused.
        let reserved = spare.saturating_add(blocks.saturating_sub(1));
        let slots = power_of_two(depth.saturating_mul(blocks).saturating_add(reserved));
        Self {
            ring: Ring::new(slots, block, LOG_LINE),
            spare,
            depth: slots
                .saturating_sub(reserved)
                .checked_div(blocks)
                .unwrap_or(0),
        }
    }
}

pub(super) fn kernel_pair(
    limits: &Limits,
    request: &PairRequest,
    shrinking: bool,
) -> Result<PairGeometry, Refusal> {
    let largest = largest_send(request);
    limits.check_send(largest)?;
    let depth = request.capacity.send_depth;
    let stride = power_of_two(largest).max(LINE);
    let mut send = SendRing::new(depth, largest, stride);

    // Shrinking costs a stamp for every line, so it must save memory. Padding is made of NOPs,
    // which QP0 and QP1 lack.
    if shrinking && request.transport != Transport::Management {
        for log_block in (LOG_LINE..send.ring.log_stride).rev() {
            let shrunk = SendRing::new(depth, largest, count(log_block, 31));
            let fits = shrunk.ring.slots <= longest_ring(limits.log_queue_depth);
            if fits && shrunk.ring.bytes() < send.ring.bytes() {
                send = shrunk;
            }
        }
    }

    let mut geometry = place(limits, request, send, largest);
    let most = limits.maxima().queue_depth;
    geometry.granted.send_depth = send.depth.min(most);
    geometry.granted.receive_depth = geometry.receive.slots.min(most);
    Ok(geometry)
}

/// libmlx4 reports the send capacity itself. It takes the receive depth that we grant for the
/// length of its ring, so that one cannot be held to the maxima.
pub(super) fn user_pair(
    limits: &Limits,
    request: &PairRequest,
    chosen: UserSendRing,
) -> Result<PairGeometry, Refusal> {
    let largest = largest_send(request);
    limits.check_send(largest)?;
    let log_widest = power_of_two(limits.largest_send()).trailing_zeros();
    let log_longest = longest_ring(limits.log_queue_depth).trailing_zeros();
    at_least("log_sq_stride", chosen.log_stride.into(), LOG_LINE.into())?;
    at_most("log_sq_stride", chosen.log_stride.into(), log_widest)?;
    at_most("log_sq_bb_count", chosen.log_blocks.into(), log_longest)?;
    if request.has_receive_queue() {
        at_least("max_recv_wr", request.capacity.receive_depth, 1)?;
        at_least("max_recv_sge", request.capacity.receive_entries, 1)?;
    }
    let send = SendRing {
        ring: Ring::new(count(chosen.log_blocks, 31), 0, chosen.log_stride),
        spare: 0,
        depth: request.capacity.send_depth,
    };
    let mut geometry = place(limits, request, send, largest.min(send.ring.stride()));
    if geometry.receive.slots != 0 {
        geometry.granted.receive_entries = entries_in(geometry.receive.stride(), 0);
    }
    Ok(geometry)
}

/// Adds the receive ring. The ring with the larger stride comes first, so both are aligned.
fn place(limits: &Limits, request: &PairRequest, send: SendRing, largest: u32) -> PairGeometry {
    let asked = request.capacity;
    let (depth, receive_entries) = match request.has_receive_queue() {
        true => (asked.receive_depth, asked.receive_entries),
        false => (0, 0),
    };
    let mut receive = Ring::new(
        limits.ring_length(depth),
        descriptor(0, receive_entries.max(1)),
        0,
    );
    let mut ring = send.ring;
    if receive.log_stride > ring.log_stride {
        ring.offset = receive.end();
    } else {
        receive.offset = ring.end();
    }
    PairGeometry {
        transport: request.transport,
        granted: Capacity {
            send_depth: send.depth,
            receive_depth: receive.slots,
            receive_entries,
            ..asked
        },
        read_entries: asked.send_entries.min(limits.maxima().read_entries),
        send: ring,
        receive,
        largest_send: largest,
        spare_slots: send.spare,
        packet_headers: 0,
        bytes: ring.bytes().saturating_add(receive.bytes()),
    }
}
