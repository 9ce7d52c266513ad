// SPDX-License-Identifier: GPL-2.0

//! Management datagrams and multicast groups.

use super::super::layout;

/// The size of a management datagram, which is also all of `MAD_IFC`'s answer.
pub const MAD_SIZE: usize = 256;

/// The bits of `MAD_IFC`'s opcode modifier.
pub mod mad_ifc {
    pub const IGNORE_MKEY: u8 = 1 << 0;
    pub const IGNORE_BKEY: u8 = 1 << 1;
    /// The mailbox says who sent the datagram, so that the card can raise key violation traps.
    pub const HAS_SENDER: u8 = 1 << 2;
}

layout! {
    /// The input modifier of `MAD_IFC`.
    pub struct MadIfcModifier[0x04] {
        /// With [`mad_ifc::HAS_SENDER`].
        remote_lid, with_remote_lid: u16 = 0x00[31:16];
        port, with_port: u8 = 0x00[7:0];
    }

    /// The input of `MAD_IFC`. All but the datagram is read only with [`mad_ifc::HAS_SENDER`].
    pub struct MadIfcInput[0x200] {
        mad, with_mad: [u8; MAD_SIZE] = 0x000;
        local_qpn, with_local_qpn: u32 = 0x100[23:0];
        remote_qpn, with_remote_qpn: u32 = 0x108[23:0];
        service_level, with_service_level: u8 = 0x10c[31:28];
        has_grh, with_has_grh: bool = 0x10c[23];
        path_bits, with_path_bits: u8 = 0x10c[22:16];
        /// InfiniHost only.
        remote_lid, with_remote_lid: u16 = 0x10c[15:0];
        pkey_index, with_pkey_index: u16 = 0x110[15:0];
        grh, with_grh: [u8; 40] = 0x140;
    }

    /// The start of an entry of the multicast table. [`MulticastMember`]s fill the rest.
    pub struct MulticastGroup[0x20] {
        /// The next entry with the same hash, or zero.
        next_index, with_next_index: u32 = 0x00[31:6];
        /// ConnectX: zero for InfiniBand.
        protocol, with_protocol: u8 = 0x04[31:30];
        /// ConnectX only.
        member_count, with_member_count: u32 = 0x04[23:0];
        /// All zeros in a free entry.
        gid, with_gid: [u8; 16] = 0x10;
    }

    pub struct MulticastMember[0x04] {
        /// InfiniHost only. The valid members come first.
        valid, with_valid: bool = 0x00[31];
        /// ConnectX: the QP does not receive its own packets.
        block_loopback, with_block_loopback: bool = 0x00[30];
        qpn, with_qpn: u32 = 0x00[23:0];
    }

    /// The input of `MGID_HASH`, whose answer is in the low 16 bits of the output.
    pub struct MulticastGid[0x10] {
        gid, with_gid: [u8; 16] = 0x00;
    }
}
