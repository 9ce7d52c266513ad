// SPDX-License-Identifier: GPL-2.0

//! Starting the card and its ports.

use super::super::layout;

/// The bytes that the card keeps for each incoming RDMA read or atomic.
pub const RDB_ENTRY_SIZE: usize = 32;

/// The opcode modifiers of `CONF_SPECIAL_QP`. Its input modifier is the first of a pair of QPs, one
/// for each port, or zero to give them up.
pub mod special_qp {
    pub const SMI: u8 = 0;
    pub const GSI: u8 = 1;
}

layout! {
    /// The input of `INIT_HCA`. Tables lie in on-card memory on Tavor and in ICM on Arbel.
    ///
    /// A table is aligned to its size, so its count shares a word with its address: set the
    /// `*_base` first, and read it back through [`table_base`](super::super::common::table_base).
    pub struct InitHca[0x200] {
        /// Promises that bit 23 of each key repeats bit 3. See [`sinai_key`].
        sinai_key_rule, with_sinai_key_rule: bool = 0x0c[0];
        /// 7 turns IPoIB checksums on.
        ipoib_checksum, with_ipoib_checksum: u8 = 0x14[5:3];
        big_endian_host, with_big_endian_host: bool = 0x14[1];
        check_address_vector_port, with_check_address_vector_port: bool = 0x14[0];

        qpc_base, with_qpc_base: u64 = 0x30[63:0];
        log_qps, with_log_qps: u8 = 0x34[4:0];
        eec_base, with_eec_base: u64 = 0x40[63:0];
        log_eecs, with_log_eecs: u8 = 0x44[4:0];
        srqc_base, with_srqc_base: u64 = 0x48[63:0];
        log_srqs, with_log_srqs: u8 = 0x4c[4:0];
        cqc_base, with_cqc_base: u64 = 0x50[63:0];
        log_cqs, with_log_cqs: u8 = 0x54[4:0];
        extended_qpc_base, with_extended_qpc_base: u64 = 0x60[63:0];
        extended_eec_base, with_extended_eec_base: u64 = 0x70[63:0];
        eqc_base, with_eqc_base: u64 = 0x80[63:0];
        log_eqs, with_log_eqs: u8 = 0x84[3:0];
        rdb_base, with_rdb_base: u64 = 0x90[63:0];

        multicast_base, with_multicast_base: u64 = 0xc0[63:0];
        log_multicast_entry_size, with_log_multicast_entry_size: u16 = 0xd0[15:0];
        /// How many entries the hash reaches. The others are for chains.
        multicast_hash_size, with_multicast_hash_size: u32 = 0xd4[16:0];
        log_multicast_entries, with_log_multicast_entries: u8 = 0xd8[4:0];

        mpt_base, with_mpt_base: u64 = 0xf0[63:0];
        /// Tavor: a segment is 64 bytes shifted left by this.
        mtt_segment_size, with_mtt_segment_size: u8 = 0xf8[23:16];
        log_mpts, with_log_mpts: u8 = 0xf8[5:0];
        mtt_base, with_mtt_base: u64 = 0x100[63:0];

        uar_base, with_uar_base: u64 = 0x120[63:0];
        /// Arbel: the doorbell records of one UAR, in pages of 4 KiB.
        log_uar_context_pages, with_log_uar_context_pages: u8 = 0x128[21:16];
        /// Arbel only.
        log_uars, with_log_uars: u8 = 0x128[15:8];
        /// A UAR is 4 KiB shifted left by this.
        uar_page_size, with_uar_page_size: u8 = 0x128[7:0];
        uar_scratch_base, with_uar_scratch_base: u64 = 0x130[63:0];
        /// Arbel only.
        uar_context_base, with_uar_context_base: u64 = 0x138[63:0];
    }

    /// The input of `INIT_IB`, whose input modifier is the port.
    pub struct InitPort[0x38] {
        set_system_image_guid, with_set_system_image_guid: bool = 0x00[18];
        set_node_guid, with_set_node_guid: bool = 0x00[17];
        set_port_guid, with_set_port_guid: bool = 0x00[16];
        mtu_cap, with_mtu_cap: u8 = 0x00[15:12];
        width_cap, with_width_cap: u8 = 0x00[11:8];
        vl_cap, with_vl_cap: u8 = 0x00[7:4];
        gids, with_gids: u16 = 0x04[15:0];
        pkeys, with_pkeys: u16 = 0x08[15:0];
        port_guid, with_port_guid: u64 = 0x10[63:0];
        node_guid, with_node_guid: u64 = 0x18[63:0];
        system_image_guid, with_system_image_guid: u64 = 0x20[63:0];
    }

    /// The input of `SET_IB`, whose input modifier is the port.
    pub struct SetPort[0x40] {
        set_system_image_guid, with_set_system_image_guid: bool = 0x00[18];
        reset_qkey_violations, with_reset_qkey_violations: bool = 0x00[0];
        capability_mask, with_capability_mask: u32 = 0x04[31:0];
        system_image_guid, with_system_image_guid: u64 = 0x08[63:0];
    }
}

/// The stored form of a key, changed to keep the promise of [`InitHca::sinai_key_rule`].
#[inline]
pub const fn sinai_key(stored: u32) -> u32 {
    ((stored & (1 << 3)) << 20) | (stored & 0x7f_ffff)
}
