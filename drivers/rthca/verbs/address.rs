// SPDX-License-Identifier: GPL-2.0

//! Address handles of kernel consumers. The libraries make their own.

use super::{Device, Domain, Family};
use crate::{
    card::Card,
    hw::common::AddressVector,
    rdma::{
        self,
        ah::{Gid, Path, Request},
    },
};
use kernel::{alloc::Flags, prelude::*};

/// The start of the segment that addresses a datagram.
pub(crate) type Segment = [u8; AddressVector::SIZE];

/// Puts address vectors where the card will look for them.
pub(crate) trait Placement: Sized + Send + Sync {
    /// Keeps one vector in place. Dropping it must not sleep.
    type Place: Send + Sync;

    /// Prepares for a card.
    fn new(card: &Card) -> Result<Self>;

    /// Places a vector of `domain`, in which `dma_key` reaches all memory. Must not sleep unless
    /// `flags` allow it.
    fn place(
        &self,
        card: &Card,
        vector: &AddressVector,
        domain: &Domain,
        dma_key: u32,
        flags: Flags,
    ) -> Result<(Segment, Self::Place)>;
}

/// The vector is copied into each send.
pub(crate) struct InEachSend;

impl Placement for InEachSend {
    type Place = ();

    fn new(_: &Card) -> Result<Self> {
        Ok(Self)
    }

    fn place(
        &self,
        _: &Card,
        vector: &AddressVector,
        _: &Domain,
        _: u32,
        _: Flags,
    ) -> Result<(Segment, ())> {
        Ok((zerocopy::transmute!(*vector), ()))
    }
}

/// The fields of a global route header.
#[derive(Clone, Copy)]
pub(crate) struct GlobalRoute {
    pub(crate) traffic_class: u8,
    pub(crate) flow_label: u32,
    pub(crate) hop_limit: u8,
    pub(crate) source: Gid,
    pub(crate) destination: Gid,
}

/// Where a datagram goes: as a UD QP tells the card, and as QP0 and QP1 put it in their headers.
#[repr(C, align(8))]
pub(crate) struct Destination {
    pub(crate) segment: Segment,
    pub(crate) dlid: u16,
    pub(crate) service_level: u8,
    pub(crate) path_bits: u8,
    pub(crate) global: Option<GlobalRoute>,
}

/// An address handle.
pub(crate) struct Ah<F: Family> {
    destination: Destination,
    path: Path,
    _place: <F::Placement as Placement>::Place,
}

impl<F: Family> Ah<F> {
    /// What a send needs of the handle.
    #[inline(always)]
    pub(crate) fn destination(&self) -> &Destination {
        &self.destination
    }
}

impl<F: Family> Device<F> {
    pub(super) fn has_port(&self, port: u8) -> bool {
        (1..=self.attributes.ports).contains(&port)
    }

    /// Refuses a path whose port or source GID does not exist, or whose fields are too wide.
    pub(crate) fn check_path(&self, path: &Path) -> Result {
        let route_fits = path.global.is_none_or(|route| {
            u32::from(route.sgid_index) < self.ports.limits.gids && route.flow_label < 1 << 20
        });
        match self.has_port(path.port) && route_fits && path.service_level < 16 {
            true => Ok(()),
            false => Err(EINVAL),
        }
    }

    fn address_vector(&self, domain: &Domain, path: &Path) -> AddressVector {
        let mut vector = AddressVector::new()
            .with_pd(domain.number())
            .with_port(path.port)
            .with_remote_lid(path.dlid)
            .with_path_bits(path.source_path_bits)
            .with_service_level(path.service_level)
            .with_static_rate(self.ports.encode_rate(path.port, path));
        if let Some(route) = path.global {
            vector = vector
                .with_has_grh(true)
                .with_gid_index(route.sgid_index)
                .with_hop_limit(route.hop_limit)
                .with_traffic_class(route.traffic_class)
                .with_flow_label(route.flow_label)
                .with_remote_gid(route.dgid);
        }
        F::complete_vector(vector, self.ports.limits.gids)
    }
}

impl<F: Family> rdma::ah::Operations for Device<F> {
    type Ah = Ah<F>;

    fn create_ah(&self, request: &Request<'_, Self>) -> impl PinInit<Ah<F>, Error> {
        let Request {
            pd, path, flags, ..
        } = *request;
        self.check_path(&path)?;
        let vector = self.address_vector(pd, &path);
        let (segment, place) =
            (self.placement).place(&self.card, &vector, pd, pd.local_dma_lkey(), flags)?;
        let global = path.global.map(|route| GlobalRoute {
            traffic_class: route.traffic_class,
            flow_label: route.flow_label,
            hop_limit: route.hop_limit,
            source: request.source_gid,
            destination: route.dgid,
        });
        Ok::<_, Error>(Ah {
            destination: Destination {
                segment,
                dlid: path.dlid,
                service_level: path.service_level,
                path_bits: vector.path_bits(),
                global,
            },
            path,
            _place: place,
        })
    }

    fn query_ah(&self, ah: &Ah<F>) -> Path {
        ah.path
    }
}
