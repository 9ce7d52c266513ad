// SPDX-License-Identifier: GPL-2.0

//! The promises of this module, checked against the limits of real cards.

use super::*;

const TAVOR: Limits = Limits {
    format: Format::Tavor,
    log_queue_depth: 16,
    log_shared_depth: 16,
    log_completion_depth: 17,
    send_entries: 60,
    receive_entries: 60,
    send_bytes: 1008,
    receive_bytes: 1008,
};
const ARBEL: Limits = Limits {
    format: Format::Arbel,
    log_queue_depth: 14,
    log_shared_depth: 14,
    log_completion_depth: 17,
    send_entries: 30,
    receive_entries: 30,
    send_bytes: 496,
    receive_bytes: 496,
};
const ARBEL_AS_TAVOR: Limits = Limits {
    format: Format::Tavor,
    ..ARBEL
};
const HERMON: Limits = Limits {
    format: Format::Hermon { shrinking: true },
    log_queue_depth: 14,
    log_shared_depth: 14,
    log_completion_depth: 22,
    send_entries: 62,
    receive_entries: 32,
    send_bytes: 1008,
    receive_bytes: 512,
};
const OLD_HERMON: Limits = Limits {
    format: Format::Hermon { shrinking: false },
    ..HERMON
};
const INFINIHOSTS: [Limits; 3] = [TAVOR, ARBEL_AS_TAVOR, ARBEL];
const CARDS: [Limits; 5] = [TAVOR, ARBEL_AS_TAVOR, ARBEL, HERMON, OLD_HERMON];

const TRANSPORTS: [Transport; 6] = [
    Transport::Reliable,
    Transport::Unreliable,
    Transport::Datagram,
    Transport::Management,
    Transport::LargeSendDatagram,
    Transport::XrcInitiator,
];

fn is_hermon(card: &Limits) -> bool {
    matches!(card.format, Format::Hermon { .. })
}

fn transports(card: &Limits) -> &'static [Transport] {
    &TRANSPORTS[..if is_hermon(card) { 6 } else { 4 }]
}

fn request(transport: Transport, depth: u32, entries: u32, inline_bytes: u32) -> PairRequest {
    PairRequest {
        transport,
        capacity: Capacity {
            send_depth: depth,
            receive_depth: depth,
            send_entries: entries,
            receive_entries: entries,
            inline_bytes,
        },
        shared_receive: false,
    }
}

/// For every card and transport: every depth, every pair of an entry count and an inline size,
/// and the other values drawn from a seed.
fn for_every_request(mut check: impl FnMut(&Limits, PairRequest)) {
    let mut random = fastrand::Rng::with_seed(0x15b3);
    for card in &CARDS {
        let most = card.maxima();
        for &transport in transports(card) {
            let mut draw = |depth: Option<u32>, shape: Option<(u32, u32)>| {
                let mut any_depth = || random.u32(0..=most.queue_depth) >> random.u32(0..16);
                let (send_depth, receive_depth) = (any_depth(), any_depth());
                let inline = random.u32(0..400) * random.u32(0..2);
                let any_shape = (random.u32(0..=most.send_entries), inline);
                let (send_entries, inline_bytes) = shape.unwrap_or(any_shape);
                let capacity = Capacity {
                    send_depth: depth.unwrap_or(send_depth),
                    receive_depth,
                    send_entries,
                    receive_entries: random.u32(0..=most.receive_entries),
                    inline_bytes,
                };
                let shared_receive = random.u8(0..8) == 0;
                let request = PairRequest {
                    transport,
                    capacity,
                    shared_receive,
                };
                check(card, request);
            };
            (0..=most.queue_depth).for_each(|depth| draw(Some(depth), None));
            for entries in 0..=most.send_entries {
                (0..=1024).for_each(|inline| draw(None, Some((entries, inline))));
            }
        }
    }
}

fn for_every_kernel_pair(mut check: impl FnMut(&Limits, PairRequest, PairGeometry)) {
    let mut granted = 0;
    for_every_request(|card, request| {
        if let Ok(geometry) = card.kernel_pair(request) {
            granted += 1;
            check(card, request, geometry);
        }
    });
    assert!(granted > 500_000, "only {granted} requests were granted");
}

/// Counts the bytes of inline data one by one, as a check on the formula.
fn inline_descriptor(card: &Limits, header: u32, bytes: u32) -> u32 {
    let mut end = header;
    for byte in 0..bytes {
        if byte == 0 || (is_hermon(card) && end % 64 == 0) {
            end += 4;
        }
        end += 1;
    }
    end.next_multiple_of(16)
}

/// The largest descriptor that a consumer with this capacity can post, segment by segment.
fn worst_send(card: &Limits, transport: Transport, capacity: &Capacity) -> u32 {
    let list = 16 * capacity.send_entries;
    let data =
        |header: u32| (header + list).max(inline_descriptor(card, header, capacity.inline_bytes));
    let operands = if is_hermon(card) { 32 } else { 16 };
    match transport {
        Transport::Reliable | Transport::XrcInitiator => data(16 + 16).max(16 + 16 + operands + 16),
        Transport::Unreliable => data(16 + 16).max(if is_hermon(card) { 16 + 48 } else { 0 }),
        Transport::Datagram => data(16 + 48),
        Transport::LargeSendDatagram => data(16 + 48).max(16 + 48 + 128 + list),
        Transport::Management if is_hermon(card) => inline_descriptor(card, 16, 72) + list + 16,
        Transport::Management => 16 + 16 + list + 16,
        Transport::XrcTarget => 0,
    }
}

#[test]
fn real_cards_advertise_their_known_maxima() {
    let summary = |card: Limits| {
        let most = card.maxima();
        [
            most.queue_depth,
            most.send_entries,
            most.receive_entries,
            most.read_entries,
            most.shared_depth,
            most.shared_entries,
            most.completions,
        ]
    };
    assert_eq!(summary(TAVOR), [65535, 58, 59, 58, 65535, 31, 131_071]);
    assert_eq!(summary(ARBEL), [16384, 27, 27, 27, 16383, 27, 131_071]);
    assert_eq!(summary(HERMON), [16351, 32, 32, 30, 16383, 31, 4_194_303]);
}

#[test]
fn maxima_hold_together_and_one_more_is_refused() {
    for card in &CARDS {
        let most = card.maxima();
        for &transport in transports(card) {
            let mut full = request(transport, most.queue_depth, most.send_entries, 0);
            full.capacity.receive_entries = most.receive_entries;
            let geometry = card.kernel_pair(full).unwrap();
            assert_eq!(geometry.read_entries, most.read_entries);

            let fields: [fn(&mut Capacity) -> &mut u32; 4] = [
                |capacity| &mut capacity.send_depth,
                |capacity| &mut capacity.receive_depth,
                |capacity| &mut capacity.send_entries,
                |capacity| &mut capacity.receive_entries,
            ];
            for field in fields {
                let mut more = full;
                *field(&mut more.capacity) += 1;
                assert!(card.kernel_pair(more).is_err(), "{card:?} {more:?}");
            }
        }
    }
}

#[test]
fn a_grant_lies_between_the_request_and_the_maxima() {
    for_every_kernel_pair(|card, request, geometry| {
        let (asked, got, most) = (request.capacity, geometry.granted, card.maxima());
        assert!((asked.send_depth..=most.queue_depth).contains(&got.send_depth));
        assert!((asked.send_entries..=most.send_entries).contains(&got.send_entries));
        assert_eq!(got.inline_bytes, asked.inline_bytes);
        if request.has_receive_queue() {
            assert!((asked.receive_depth..=most.queue_depth).contains(&got.receive_depth));
            assert!((asked.receive_entries..=most.receive_entries).contains(&got.receive_entries));
        } else {
            assert_eq!((got.receive_depth, geometry.receive.slots), (0, 0));
        }
    });
}

#[test]
fn a_grant_passed_back_gives_the_same_queue() {
    for_every_kernel_pair(|card, request, geometry| {
        let capacity = geometry.granted;
        let again = card.kernel_pair(PairRequest {
            capacity,
            ..request
        });
        assert_eq!(again, Ok(geometry), "{card:?} {request:?}");
    });
}

#[test]
fn a_request_is_refused_only_if_its_descriptor_is_too_large() {
    for_every_request(|card, mut request| {
        let granted = card.kernel_pair(request).is_ok();
        request.capacity.send_entries = request.capacity.send_entries.max(1);
        let inlines_mads =
            request.transport == Transport::Management && request.capacity.inline_bytes != 0;
        let fits = worst_send(card, request.transport, &request.capacity) <= card.send_bytes;
        assert_eq!(granted, fits && !inlines_mads, "{card:?} {request:?}");
    });
}

#[test]
fn a_descriptor_may_be_smaller_than_a_stride_that_the_card_would_refuse() {
    let geometry = TAVOR.kernel_pair(request(Transport::Reliable, 4, 1, 972));
    let sizes = geometry.map(|geometry| (geometry.largest_send, geometry.send.stride()));
    assert_eq!(sizes, Ok((1008, 1024)));
}

#[test]
fn rings_hold_what_was_granted() {
    for_every_kernel_pair(|card, request, geometry| {
        let (send, receive, got) = (geometry.send, geometry.receive, geometry.granted);
        let worst = worst_send(card, request.transport, &got);
        assert!(worst <= geometry.largest_send);
        let blocks = geometry.largest_send.div_ceil(send.stride());
        let padding = blocks - 1;
        assert!(got.send_depth * blocks + padding + geometry.spare_slots <= send.slots);
        if is_hermon(card) {
            assert!(geometry.spare_slots * send.stride() >= 2048 + worst);
        }
        let may_shrink = card.format == HERMON.format && request.transport != Transport::Management;
        assert!(blocks == 1 || may_shrink);

        let link = if is_hermon(card) { 0 } else { 16 };
        assert!(link + 16 * got.receive_entries <= receive.stride().min(card.receive_bytes));
        assert!(got.receive_depth <= receive.slots);

        for ring in [send, receive] {
            assert!(ring.slots <= 1 << card.log_queue_depth);
            assert!(card.format == Format::Tavor || ring.slots.count_ones() <= 1);
            assert_eq!(ring.offset % ring.stride(), 0);
            assert!(ring.end() as usize <= geometry.bytes);
        }
        assert!(send.end() <= receive.offset || receive.end() <= send.offset);
    });
}

#[test]
fn tavor_depths_are_exact() {
    for depth in [1, 3, 100, 255, 257, 1000] {
        let geometry = TAVOR.kernel_pair(request(Transport::Reliable, depth, 1, 0));
        let slots = geometry.map(|geometry| (geometry.send.slots, geometry.receive.slots));
        assert_eq!(slots, Ok((depth, depth)));
    }
}

#[test]
fn sends_shrink_only_to_save_memory() {
    for_every_kernel_pair(|card, request, geometry| {
        if geometry.largest_send > geometry.send.stride() {
            let fixed = OLD_HERMON.kernel_pair(request).unwrap();
            assert!(geometry.send.bytes() < fixed.send.bytes(), "{card:?}");
        }
    });
}

/// The table in `Documentation/queue-limits.rst`.
#[test]
fn shrinking_saves_what_the_manual_says() {
    let rows = [
        (Transport::Reliable, 128, 8, 0, [64, 32]),
        (Transport::Reliable, 128, 32, 0, [256, 128]),
        (Transport::Reliable, 1024, 1, 128, [512, 256]),
        (Transport::LargeSendDatagram, 128, 18, 0, [128, 128]),
        (Transport::Reliable, 16351, 32, 0, [16384, 16384]),
    ];
    for (transport, depth, entries, inline, kibibytes) in rows {
        let request = request(transport, depth, entries, inline);
        let size = |card: Limits| card.kernel_pair(request).unwrap().send.bytes() / 1024;
        assert_eq!([OLD_HERMON, HERMON].map(size), kibibytes, "{request:?}");
    }
}

/// libmthca's rule for a stride: the least power of two, from 64, that holds the descriptor.
fn library_stride(bytes: u32) -> u32 {
    bytes.next_power_of_two().max(64)
}

#[test]
fn user_pairs_match_libmthca_and_can_be_passed_back() {
    let mut granted = 0;
    for_every_request(|card, request| {
        let Ok(geometry) = card.user_pair(request, None) else {
            return;
        };
        granted += 1;
        let (asked, got) = (request.capacity, geometry.granted);
        let length = |depth: u32| match card.format {
            Format::Arbel if depth != 0 => depth.next_power_of_two(),
            _ => depth,
        };
        let is_datagram = request.transport == Transport::Datagram;
        let header = if is_datagram { 64 } else { 32 };
        let data = (16 * asked.send_entries).max((asked.inline_bytes + 4).next_multiple_of(16));
        let send_stride = library_stride(header + data);
        let receive_stride = library_stride(16 + 16 * asked.receive_entries);
        let send_offset =
            (length(asked.receive_depth) * receive_stride).next_multiple_of(send_stride);

        assert!(INFINIHOSTS.contains(card));
        assert_eq!(geometry.send.stride(), send_stride);
        assert_eq!(geometry.receive.stride(), receive_stride);
        assert_eq!(
            (geometry.receive.offset, geometry.send.offset),
            (0, send_offset)
        );
        assert_eq!(got.send_depth, length(asked.send_depth));
        assert_eq!(got.receive_depth, length(asked.receive_depth));
        assert!((asked.send_entries..=card.maxima().send_entries).contains(&got.send_entries));
        assert!(got.inline_bytes >= asked.inline_bytes);
        assert!(worst_send(card, request.transport, &got) <= send_stride.min(card.send_bytes));

        let again = PairRequest {
            capacity: got,
            ..request
        };
        assert_eq!(card.user_pair(again, None), Ok(geometry));
    });
    assert!(granted > 100_000, "only {granted} requests were granted");
}

#[test]
fn user_pairs_match_libmlx4() {
    let place = |entries, log_blocks, log_stride| {
        let chosen = UserSendRing {
            log_blocks,
            log_stride,
        };
        let mut request = request(Transport::Reliable, 9000, 1, 0);
        request.capacity.receive_entries = entries;
        HERMON.user_pair(request, Some(chosen))
    };
    let tie = place(3, 14, 6).unwrap();
    assert_eq!((tie.send.offset, tie.receive.offset), (0, 1 << 20));
    assert_eq!(
        (tie.granted.receive_depth, tie.granted.receive_entries),
        (16384, 4)
    );
    let wide = place(5, 14, 6).unwrap();
    assert_eq!((wide.receive.offset, wide.send.offset), (0, 2 << 20));
    assert_eq!(wide.bytes, 3 << 20);

    for (entries, log_blocks, log_stride) in [(1, 15, 6), (1, 4, 5), (1, 4, 11), (0, 4, 6)] {
        assert!(place(entries, log_blocks, log_stride).is_err());
    }
}

#[test]
fn shared_queues_keep_the_promises() {
    for card in &CARDS {
        let most = card.maxima();
        for depth in 0..=most.shared_depth {
            let entries = depth % (most.shared_entries + 1);
            let got = card.kernel_shared(depth, entries).unwrap();
            assert!((depth..=most.shared_depth).contains(&got.depth));
            assert!((entries..=most.shared_entries).contains(&got.entries));
            assert_eq!(got.ring.slots, got.depth + 1);
            assert!(got.ring.slots <= 1 << card.log_shared_depth);
            assert!(16 + 16 * got.entries <= got.ring.stride().min(card.receive_bytes));
            assert!(card.format != Format::Tavor || got.ring.stride() <= card.receive_bytes);
            assert_eq!(card.kernel_shared(got.depth, got.entries), Ok(got));
        }
        let (depth, entries) = (most.shared_depth, most.shared_entries);
        assert!(card.kernel_shared(depth, entries).is_ok());
        assert!(card.kernel_shared(depth + 1, 1).is_err());
        assert!(card.kernel_shared(1, entries + 1).is_err());
    }
}

#[test]
fn completion_queues_keep_the_promises() {
    for card in &CARDS {
        let most = card.maxima().completions;
        for asked in (1..5000).chain([most / 2, most / 2 + 1, most]) {
            let ring = card.completions(asked).unwrap();
            assert!((asked..=most).contains(&(ring.slots - 1)));
            assert_eq!(card.completions(ring.slots - 1), Ok(ring));
        }
        assert!(card.completions(0).is_err());
        assert!(card.completions(most + 1).is_err());
    }
}

#[test]
fn absurd_limits_and_requests_give_sound_rings_or_a_refusal() {
    let mut random = fastrand::Rng::with_seed(0x5a44);
    let mut any = || random.u32(..) >> random.u32(0..32);
    for round in 0..200_000 {
        let card = Limits {
            format: CARDS[round % CARDS.len()].format,
            log_queue_depth: any() as u8,
            log_shared_depth: any() as u8,
            log_completion_depth: any() as u8,
            send_entries: any(),
            receive_entries: any(),
            send_bytes: any(),
            receive_bytes: any(),
        };
        let request = request(TRANSPORTS[round % TRANSPORTS.len()], any(), any(), any());
        if let Ok(geometry) = card.kernel_pair(request) {
            assert!(geometry.largest_send <= card.send_bytes.min(1008));
            assert!(geometry.send.end() as usize <= geometry.bytes && geometry.bytes < 1 << 28);
        }
        if let Ok(geometry) = card.kernel_shared(any(), any()) {
            assert!(geometry.ring.stride() <= 1024 && geometry.ring.slots <= 1 << 16);
        }
    }
}

#[test]
fn a_refusal_names_the_value_and_the_limit() {
    let refusal = ARBEL.kernel_pair(request(Transport::Datagram, 1, 28, 0));
    let message = refusal.unwrap_err().to_string();
    assert_eq!(message, "max_send_sge is 28, above the limit of 27");
}
