// SPDX-License-Identifier: GPL-2.0

//! What the verbs outside the queues need to know of a family.

use super::{address::Placement, Context};
use crate::{
    card::Card,
    hw::common::AddressVector,
    rdma::{
        attributes::Attributes, context::DevicePage, counters::CounterName, Abi, NodeDescription,
        Udata,
    },
};
use kernel::prelude::*;

/// A family of cards.
pub(crate) trait Family: Sized + Send + Sync + 'static {
    /// The stock driver's name for a device, without its number.
    const NAME: &'static str;
    /// The interface of the provider library.
    const ABI: Abi;
    /// The library names a ring by the key of a region, so each domain must know its keys.
    const RINGS_ARE_REGIONS: bool;
    /// The firmware has Mellanox's own subnet attributes and congestion control, and takes the
    /// sender's LID from the modifier of `MAD_IFC` alone.
    const EXTENDED_MANAGEMENT: bool;
    /// The driver puts the virtual lane in the headers of QP1, and so needs the SL-to-VL table.
    const DRIVER_PICKS_LANE: bool;
    /// A multicast entry counts its members, instead of marking each as valid.
    const COUNTS_MEMBERS: bool;

    /// Where the card finds the address vector of a datagram.
    type Placement: Placement;

    /// Fills in the attributes that only the family knows.
    fn complete_attributes(_card: &Card, _attributes: &mut Attributes) -> Result {
        Ok(())
    }

    /// The value of `hw_rev` in sysfs.
    fn revision(_card: &Card, attributes: &Attributes) -> u32 {
        attributes.hw_ver
    }

    /// Prepares a port for its first use, given its capability mask. Tells if that changed it.
    fn prepare_port(_card: &Card, _port: u8, _capabilities: u32) -> Result<bool> {
        Ok(false)
    }

    /// Lets a port train its link.
    fn open_port(card: &Card, port: u8) -> Result;

    /// Sets a port's capability mask, and may zero its count of Q_Key violations.
    fn set_port(card: &Card, port: u8, capabilities: u32, reset_qkey_violations: bool) -> Result;

    /// Gives the firmware a new node description, if it takes one.
    fn announce_description(_card: &Card, _description: &NodeDescription) {}

    /// The code for an `enum ib_rate` other than 0, on a link of `link` times 2.5 Gb/s.
    /// Bit n of `supported` is set if the card has code n.
    fn encode_rate(rate: u8, link: u32, supported: u16) -> u8;

    /// The `enum ib_rate` that a code stands for on such a link.
    fn decode_rate(code: u8, link: u32, supported: u16) -> u8;

    /// Adds to an address vector what the family alone wants in it.
    fn complete_vector(vector: AddressVector, _gids: u32) -> AddressVector {
        vector
    }

    /// Tells the library of a new context about the card.
    fn describe_card(card: &Card, udata: Udata<'_>) -> Result;

    /// Adds the family's own response to the library's extended query of the device.
    fn query_device(_card: &Card, udata: Udata<'_>) -> Result {
        udata.respond(&())
    }

    /// The page that the library gets at page `index` of its file.
    fn page_to_map(card: &Card, context: &Context, index: usize) -> Result<DevicePage>;

    /// The hardware counters of the whole card, or of each port.
    fn counters(_card: &Card, _per_port: bool) -> &'static [CounterName] {
        &[]
    }

    /// Reads those of a port, or of the card for port 0.
    fn read_counters(_card: &Card, _port: u8, _values: &mut [u64]) -> Result {
        Err(EOPNOTSUPP)
    }
}
