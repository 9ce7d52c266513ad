// SPDX-License-Identifier: GPL-2.0

//! Ports, user contexts and address vectors of both InfiniHost modes.

use crate::{
    bindings,
    card::Card,
    hw::{
        common::{AddressVector, Opcode},
        infinihost::{InitPort, SetPort},
    },
    rdma::{
        ah::{multiple_to_rate, rate_to_multiple},
        attributes::Attributes,
        context::DevicePage,
        Abi, Udata,
    },
    verbs::{self, Context, Placement, PortCommand},
};
use kernel::prelude::*;

/// The only rate code besides 0 that every firmware has.
const SLOW: u8 = 1;

/// 2048 bytes, as the stock driver tells the card.
const LARGEST_DATAGRAM: u8 = 3;

/// What differs between the modes.
pub(crate) trait Mode: Send + Sync + 'static {
    /// Where address vectors lie.
    type Placement: Placement;

    /// The code for a rate of `limit`, which is below `link`. Both count units of 2.5 Gb/s.
    fn rate_code(limit: u32, link: u32) -> u8;

    /// The rate that a code stands for, in those units.
    fn rate_of(code: u8, link: u32, supported: u16) -> u32;

    /// The value of `hw_rev`.
    fn revision(card: &Card, attributes: &Attributes) -> u32;
}

impl<M: Mode> verbs::Family for M {
    const NAME: &'static str = "mthca";
    const ABI: Abi = Abi {
        driver_id: bindings::RDMA_DRIVER_MTHCA,
        version: 1,
        match_by_pci_id: true,
    };
    const RINGS_ARE_REGIONS: bool = true;
    const EXTENDED_MANAGEMENT: bool = false;
    const DRIVER_PICKS_LANE: bool = false;
    const COUNTS_MEMBERS: bool = false;

    type Placement = M::Placement;

    fn revision(card: &Card, attributes: &Attributes) -> u32 {
        <M as Mode>::revision(card, attributes)
    }

    fn open_port(card: &Card, port: u8) -> Result {
        let limits = &card.capabilities.ports;
        let input = InitPort::new()
            .with_mtu_cap(limits.mtu)
            .with_width_cap(limits.widths)
            .with_vl_cap(limits.virtual_lanes)
            .with_gids(limits.gids.try_into()?)
            .with_pkeys(limits.pkeys.try_into()?);
        card.commands
            .run(PortCommand::new(Opcode::InitPort, port, &input))
    }

    fn set_port(card: &Card, port: u8, capabilities: u32, reset_qkey_violations: bool) -> Result {
        let input = SetPort::new()
            .with_capability_mask(capabilities)
            .with_reset_qkey_violations(reset_qkey_violations);
        card.commands
            .run(PortCommand::new(Opcode::SetPort, port, &input))
    }

    fn encode_rate(rate: u8, link: u32, supported: u16) -> u8 {
        let limit = rate_to_multiple(rate).filter(|&limit| limit < link);
        match limit.map_or(0, |limit| M::rate_code(limit, link)) {
            0 => 0,
            code if supported.wrapping_shr(code.into()) & 1 != 0 => code,
            _ => SLOW,
        }
    }

    fn decode_rate(code: u8, link: u32, supported: u16) -> u8 {
        multiple_to_rate(M::rate_of(code, link, supported))
    }

    fn complete_vector(vector: AddressVector, gids: u32) -> AddressVector {
        let vector = vector.with_max_message(LARGEST_DATAGRAM);
        if !vector.has_grh() {
            // Arbel needs this even of a GID that it does not use.
            return vector.with_remote_gid(2u128.to_be_bytes());
        }
        let earlier_ports = vector.port().wrapping_sub(1).wrapping_mul(gids as u8);
        vector.with_gid_index(vector.gid_index().wrapping_add(earlier_ports))
    }

    fn describe_card(card: &Card, udata: Udata<'_>) -> Result {
        // `struct mthca_alloc_ucontext_resp`
        udata.respond(&[card.profile.qps.end, card.profile.uarc_bytes])
    }

    fn page_to_map(_: &Card, context: &Context, index: usize) -> Result<DevicePage> {
        (index == 0).then(|| context.doorbell_page()).ok_or(EINVAL)
    }
}
