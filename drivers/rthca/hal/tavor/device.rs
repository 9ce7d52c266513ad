// SPDX-License-Identifier: GPL-2.0

//! Address vectors, which the card fetches from memory, and rates, which are absolute.

use super::Tavor;
use crate::{
    card::Card,
    hal::infinihost::device::Mode,
    hw::{common::AddressVector, infinihost::wqe::AddressPointer},
    memory::CardVector,
    rdma::attributes::Attributes,
    support::dma_pool::{DmaPool, Piece},
    verbs::{Domain, Placement, Segment},
};
use kernel::{alloc::Flags, prelude::*, sync::Arc};
use zerocopy::transmute;

/// Each rate code, and its rate in units of 2.5 Gb/s.
const RATES: [(u8, u32); 3] = [(1, 1), (3, 2), (2, 4)];

/// Vectors go on the card, which saves it a read over the bus for each send. Host memory takes
/// them when that is full or hidden.
pub(crate) struct InMemory(Arc<DmaPool<{ AddressVector::SIZE }>>);

/// Holds a vector.
pub(crate) enum Place {
    Card {
        _vector: CardVector,
    },
    Host {
        _piece: Piece<{ AddressVector::SIZE }>,
    },
}

impl Placement for InMemory {
    type Place = Place;

    fn new(card: &Card) -> Result<Self> {
        DmaPool::new(&card.function, c"rthca_av").map(Self)
    }

    fn place(
        &self,
        card: &Card,
        vector: &AddressVector,
        domain: &Domain,
        dma_key: u32,
        flags: Flags,
    ) -> Result<(Segment, Place)> {
        let vector = transmute!(*vector);
        // QP0 and QP1 never have the card read a vector, so writing theirs to it would be wasted.
        let on_card = match domain.has_special_qp() {
            true => None,
            false => card.memory.store_address_vector(&vector),
        };
        let (address, place) = match on_card {
            Some(stored) => (stored.address(), Place::Card { _vector: stored }),
            None => {
                let piece = self.0.store(&vector, flags)?;
                (piece.address(), Place::Host { _piece: piece })
            }
        };
        let pointer = AddressPointer::new()
            .with_local_key(dma_key)
            .with_address(address);
        Ok((transmute!(pointer), place))
    }
}

impl Mode for Tavor {
    type Placement = InMemory;

    fn rate_code(limit: u32, _link: u32) -> u8 {
        let found = RATES.into_iter().find(|&(_, rate)| rate == limit);
        found.map_or(0, |(code, _)| code)
    }

    fn rate_of(code: u8, link: u32, _supported: u16) -> u32 {
        let found = RATES.into_iter().find(|&(known, _)| known == code);
        found.map_or(link, |(_, rate)| rate)
    }

    fn revision(card: &Card, _: &Attributes) -> u32 {
        card.identity.revision
    }
}
