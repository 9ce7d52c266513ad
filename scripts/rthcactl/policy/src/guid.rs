// SPDX-License-Identifier: GPL-2.0

//! GUIDs, in each form that the stock tools print.

use crate::{digits, hex_digits};
use serde::{Serialize, Serializer};
use std::{fmt, net::Ipv6Addr};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

impl Guid {
    /// Reads `0x0002c90300001234` (ibstat), `0002c90300001234` (ibv_devices),
    /// `0002:c903:0000:1234` (sysfs), or a port's GID, which ends in its GUID.
    pub fn parse(text: &str) -> Option<Self> {
        let groups: Vec<&str> = text.split(':').collect();
        let value = match (hex_digits(text), groups.len()) {
            // Two digits or fewer are a mask.
            (Some(hex), _) if (3..=16).contains(&hex.len()) => digits(hex, 16),
            (None, 1) if text.len() == 16 => digits(text, 16),
            (None, 4) if groups.iter().all(|group| group.len() == 4) => {
                digits(&groups.concat(), 16)
            }
            _ => {
                let gid = text.parse::<Ipv6Addr>().ok()?.to_bits();
                (gid >> 64 != 0).then_some(gid as u64)
            }
        };
        value.filter(|&value| value != 0).map(Self)
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.0)
    }
}

/// As text, since many readers of JSON round a 64-bit number.
impl Serialize for Guid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
