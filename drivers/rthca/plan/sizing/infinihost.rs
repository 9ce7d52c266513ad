// SPDX-License-Identifier: GPL-2.0

//! The QPs of Tavor and Arbel: the receive ring, then the send ring.

use super::{
    count, descriptor, entries_in, round_up, Capacity, Format, Limits, Maxima, PairGeometry,
    PairRequest, Refusal, Ring, Transport, ENTRY, LOG_LINE, PACKET_HEADER_BYTES,
};

/// The link and control segments, which start every descriptor.
const FIRST: u32 = 16;
const DATAGRAM: u32 = FIRST + 48;
const INLINE_HEADER: u32 = 4;
/// A send of QP0 or QP1 gathers its headers and its CRC as well.
const MANAGEMENT_ENTRIES: u32 = 2;

pub(super) fn maxima(limits: &Limits) -> Maxima {
    let bytes = limits.largest_send();
    let listed = limits.send_entries.min(limits.receive_entries);
    let entries = listed.min(entries_in(bytes, DATAGRAM));
    let send_entries = entries.min(listed.saturating_sub(MANAGEMENT_ENTRIES));

    let is_tavor = limits.format == Format::Tavor;
    // Arbel counts descriptors in 16 bits, and must tell a full ring from an empty one.
    let depth = |log| count(log, if is_tavor { 16 } else { 15 });
    // Tavor takes an SRQ's stride for the size of each descriptor.
    let widest_stride = bytes.checked_ilog2().map_or(0, |log| count(log as u8, 31));
    let shared_bytes = if is_tavor { widest_stride } else { bytes };
    Maxima {
        queue_depth: depth(limits.log_queue_depth).saturating_sub(is_tavor.into()),
        send_entries,
        receive_entries: entries,
        read_entries: send_entries,
        shared_depth: depth(limits.log_shared_depth).saturating_sub(1),
        shared_entries: entries.min(entries_in(shared_bytes, FIRST)),
        completions: limits.most_completions(),
    }
}

/// The bytes of a send descriptor that are not the consumer's entries or inline data.
fn overhead(transport: Transport) -> Result<u32, Refusal> {
    match transport {
        Transport::Reliable | Transport::Unreliable => Ok(FIRST + ENTRY),
        Transport::Datagram => Ok(DATAGRAM),
        Transport::Management => Ok(descriptor(FIRST, MANAGEMENT_ENTRIES)),
        _ => Err(Refusal::Unsupported(transport)),
    }
}

pub(super) fn kernel_pair(limits: &Limits, request: &PairRequest) -> Result<PairGeometry, Refusal> {
    let asked = request.capacity;
    let inline_entries = asked
        .inline_bytes
        .saturating_add(INLINE_HEADER)
        .div_ceil(ENTRY);
    let entries = asked.send_entries.max(inline_entries);
    // One line, the least stride, holds an atomic operation or a bind.
    let largest_send = descriptor(overhead(request.transport)?, entries).max(1 << LOG_LINE);
    limits.check_send(largest_send)?;

    let receive = Ring::new(
        limits.ring_length(asked.receive_depth),
        descriptor(FIRST, asked.receive_entries),
        LOG_LINE,
    );
    let mut send = Ring::new(limits.ring_length(asked.send_depth), largest_send, LOG_LINE);
    send.offset = round_up(receive.end(), send.stride());
    let header_bytes = match request.transport {
        Transport::Management => send.slots.saturating_mul(PACKET_HEADER_BYTES),
        _ => 0,
    };
    Ok(PairGeometry {
        transport: request.transport,
        granted: Capacity {
            send_depth: send.slots,
            receive_depth: receive.slots,
            ..asked
        },
        read_entries: asked.send_entries,
        send,
        receive,
        largest_send,
        spare_slots: 0,
        packet_headers: send.end(),
        bytes: send.end().saturating_add(header_bytes) as usize,
    })
}

/// libmthca lays out rings as we do, then adopts the capacity that we grant.
///
/// Programs count on all the room in a send stride, for inline data above all. Receives get only
/// the entries asked for, since the library has already written that size into Arbel's links.
pub(super) fn user_pair(limits: &Limits, request: &PairRequest) -> Result<PairGeometry, Refusal> {
    let mut geometry = kernel_pair(limits, request)?;
    geometry.largest_send = geometry.send.stride().min(limits.largest_send());
    let room = entries_in(geometry.largest_send, overhead(request.transport)?);
    geometry.granted.inline_bytes = descriptor(0, room).saturating_sub(INLINE_HEADER);
    geometry.granted.send_entries = room.min(limits.maxima().send_entries);
    geometry.read_entries = geometry.granted.send_entries;
    Ok(geometry)
}
