// SPDX-License-Identifier: GPL-2.0

//! Address vectors, which travel in each send, and rates, which are fractions of the link's.

use super::Arbel;
use crate::{
    card::Card, hal::infinihost::device::Mode, rdma::attributes::Attributes, verbs::InEachSend,
};

const QUARTER: u8 = 1;
const EIGHTH: u8 = 2;
const HALF: u8 = 3;

/// The rates of firmware that has only the full one and 2.5 Gb/s.
const FULL_OR_SLOWEST: u16 = 0b11;

impl Mode for Arbel {
    type Placement = InEachSend;

    fn rate_code(limit: u32, link: u32) -> u8 {
        match link.div_ceil(limit.max(1)) {
            ..=2 => HALF,
            3..=4 => QUARTER,
            _ => EIGHTH,
        }
    }

    fn rate_of(code: u8, link: u32, supported: u16) -> u32 {
        match code {
            1.. if supported == FULL_OR_SLOWEST => 1,
            HALF => link / 2,
            QUARTER => link / 4,
            EIGHTH => link / 8,
            _ => link,
        }
    }

    fn revision(_: &Card, attributes: &Attributes) -> u32 {
        attributes.hw_ver
    }
}
