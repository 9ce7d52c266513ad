// SPDX-License-Identifier: GPL-2.0

//! IPoIB offloads: checksums made and checked by the card, and large sends cut into packets.

use std::ops::Range;

use hw::hermon::cqe::Cqe;
use internet_checksum::Checksum;

/// The IPoIB header: an Ethertype and two reserved bytes.
const LINK_HEADER: usize = 4;
const TCP: u8 = 6;
const UDP: u8 = 17;

/// Where the headers of an IP packet lie in a datagram.
struct Headers {
    ipv4: bool,
    fragment: bool,
    protocol: u8,
    /// The source and destination addresses.
    addresses: Range<usize>,
    /// Where the IP header ends.
    transport: usize,
}

impl Headers {
    fn parse(datagram: &[u8]) -> Option<Self> {
        let ip = datagram.get(LINK_HEADER..).filter(|ip| ip.len() >= 20)?;
        let (ipv4, size, protocol, addresses) = match (half(datagram, 0), ip[0] >> 4) {
            (0x0800, 4) => (true, usize::from(ip[0] & 0xf) * 4, ip[9], 12..20),
            (0x86dd, 6) => (false, 40, ip[6], 8..40),
            _ => return None,
        };
        (20..=ip.len()).contains(&size).then(|| Self {
            ipv4,
            fragment: ipv4 && half(ip, 6) & 0x3fff != 0,
            protocol,
            addresses: LINK_HEADER + addresses.start..LINK_HEADER + addresses.end,
            transport: LINK_HEADER + size,
        })
    }

    /// Where the TCP or UDP checksum lies, if the datagram holds a whole such packet.
    fn checksum_offset(&self, datagram: &[u8]) -> Option<usize> {
        let offset = match self.protocol {
            TCP => self.transport + 16,
            UDP => self.transport + 6,
            _ => return None,
        };
        (!self.fragment && offset + 2 <= datagram.len()).then_some(offset)
    }

    /// Zero if the header's checksum is right.
    fn ip_sum(&self, datagram: &[u8]) -> u16 {
        u16::from_be_bytes(internet_checksum::checksum(
            &datagram[LINK_HEADER..self.transport],
        ))
    }

    /// Zero if the TCP or UDP checksum is right.
    fn transport_sum(&self, datagram: &[u8]) -> u16 {
        let packet = &datagram[self.transport..];
        let mut sum = Checksum::new();
        sum.add_bytes(&datagram[self.addresses.clone()]);
        sum.add_bytes(&[0, self.protocol]);
        sum.add_bytes(&(packet.len() as u32).to_be_bytes());
        sum.add_bytes(packet);
        u16::from_be_bytes(sum.checksum())
    }
}

fn half(bytes: &[u8], offset: usize) -> u16 {
    u16::from_be_bytes([bytes[offset], bytes[offset + 1]])
}

fn set_half(bytes: &mut [u8], offset: usize, value: u16) {
    bytes[offset..offset + 2].copy_from_slice(&value.to_be_bytes());
}

/// Which checksums the card fills in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checksums {
    pub ip: bool,
    pub transport: bool,
}

impl Checksums {
    pub const BOTH: Self = Self {
        ip: true,
        transport: true,
    };

    /// Leaves anything but an IP packet as it is.
    pub fn insert(self, datagram: &mut [u8]) {
        let Some(headers) = Headers::parse(datagram) else {
            return;
        };
        if self.ip && headers.ipv4 {
            set_half(datagram, LINK_HEADER + 10, 0);
            set_half(datagram, LINK_HEADER + 10, headers.ip_sum(datagram));
        }
        if let Some(offset) = headers.checksum_offset(datagram).filter(|_| self.transport) {
            set_half(datagram, offset, 0);
            let sum = match headers.transport_sum(datagram) {
                // To UDP, zero means that there is no checksum.
                0 if headers.protocol == UDP => 0xffff,
                sum => sum,
            };
            set_half(datagram, offset, sum);
        }
    }
}

/// Adds to a completion what the card found out about the IP packet in a datagram.
pub fn inspect(datagram: &[u8], cqe: Cqe) -> Cqe {
    let Some(headers) = Headers::parse(datagram) else {
        return cqe;
    };
    let whole = headers.checksum_offset(datagram).is_some();
    cqe.with_ipv4(headers.ipv4)
        .with_ipv6(!headers.ipv4)
        .with_ipv4_fragment(headers.fragment)
        .with_ipv4_options(headers.ipv4 && headers.transport > LINK_HEADER + 20)
        .with_ip_ok(!headers.ipv4 || headers.ip_sum(datagram) == 0)
        .with_tcp(whole && headers.protocol == TCP)
        .with_udp(whole && headers.protocol == UDP)
        .with_checksum(if whole {
            !headers.transport_sum(datagram)
        } else {
            0
        })
}

/// Cuts a large send into datagrams that each start with a corrected copy of `template`, which must
/// be the IPoIB, IP and TCP headers. Their checksums are still to be filled in.
pub fn segment(template: &[u8], payload: &[u8], segment_size: usize) -> Option<Vec<Vec<u8>>> {
    const FIN_AND_PUSH: u8 = 0x09;
    const WINDOW_REDUCED: u8 = 0x80;

    let headers = Headers::parse(template)?;
    let tcp = headers.transport;
    if headers.protocol != TCP || template.len() < tcp + 20 || segment_size == 0 {
        return None;
    }
    let sequence = u32::from_be_bytes(*template[tcp + 4..].first_chunk()?);
    let count = payload.len().div_ceil(segment_size).max(1);
    let build = |index: usize| {
        let start = index * segment_size;
        let data = &payload[start..payload.len().min(start + segment_size)];
        let mut datagram = [template, data].concat();
        let size = datagram.len();
        if headers.ipv4 {
            let id = half(template, LINK_HEADER + 4).wrapping_add(index as u16);
            set_half(&mut datagram, LINK_HEADER + 2, (size - LINK_HEADER) as u16);
            set_half(&mut datagram, LINK_HEADER + 4, id);
        } else {
            set_half(&mut datagram, LINK_HEADER + 4, (size - tcp) as u16);
        }
        datagram[tcp + 4..tcp + 8]
            .copy_from_slice(&sequence.wrapping_add(start as u32).to_be_bytes());
        if index > 0 {
            datagram[tcp + 13] &= !WINDOW_REDUCED;
        }
        if index + 1 < count {
            datagram[tcp + 13] &= !FIN_AND_PUSH;
        }
        datagram
    };
    Some((0..count).map(build).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// IPoIB, IPv4 and TCP headers with the sequence number about to wrap, and CWR, ACK, PSH and FIN.
    const TEMPLATE: [u8; 44] = [
        8, 0, 0, 0, // IPoIB
        0x45, 0, 0, 0, 0xff, 0xff, 0x40, 0, 64, TCP, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2, // IPv4
        0, 80, 0, 81, 0xff, 0xff, 0xff, 0xfe, 0, 0, 0, 1, 0x50, 0x99, 1, 0, 0, 0, 0, 0, // TCP
    ];

    #[test]
    fn a_large_send_becomes_a_tcp_stream() {
        let datagrams = segment(&TEMPLATE, b"abcdefg", 3).unwrap();
        let found: Vec<_> = datagrams
            .iter()
            .map(|d| (half(d, 6), half(d, 8), half(d, 30), d[37], &d[44..]))
            .collect();
        let expected: [(u16, u16, u16, u8, &[u8]); 3] = [
            (43, 0xffff, 0xfffe, 0x90, b"abc"),
            (43, 0, 1, 0x10, b"def"),
            (41, 1, 4, 0x19, b"g"),
        ];
        assert_eq!(found, expected);
        assert_eq!(segment(&TEMPLATE[..40], b"abc", 3), None);
        assert_eq!(segment(&TEMPLATE, b"abc", 0), None);
    }

    #[test]
    fn checksums_are_made_and_a_flipped_bit_is_seen() {
        let mut datagram = segment(&TEMPLATE, b"abc", 3).unwrap().remove(0);
        Checksums::BOTH.insert(&mut datagram);
        assert_eq!((half(&datagram, 14), half(&datagram, 40)), (0x26cb, 0xd542));
        let verdict = |datagram: &[u8]| {
            let cqe = inspect(datagram, Cqe::new());
            (cqe.ip_ok(), cqe.tcp() && cqe.checksum() == 0xffff)
        };
        assert_eq!(verdict(&datagram), (true, true));
        datagram[45] ^= 1;
        assert_eq!(verdict(&datagram), (true, false));
        datagram[12] ^= 1;
        assert_eq!(verdict(&datagram), (false, false));
    }
}
