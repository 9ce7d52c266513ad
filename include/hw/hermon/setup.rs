// SPDX-License-Identifier: GPL-2.0

//! Starting the card and its ports.

use super::super::{codes, layout};

/// `CONF_SPECIAL_QP` takes the first of this many QPs, aligned to as many, or zero to give them up.
/// QP0 of each port comes first, then QP1 of each.
pub const SPECIAL_QPS: u32 = 8;

/// `SET_NODE`'s input modifier for a new description, which is all of its mailbox.
pub const SET_NODE_DESCRIPTION: u32 = 1;

codes! {
    /// The parts of the cMPT, a table that only the card reads and writes. It needs an entry mapped
    /// for each QP, SRQ, CQ and EQ in use.
    pub enum CmptPart: u8 {
        Qp = 0,
        Srq = 1,
        Cq = 2,
        Eq = 3,
    }
}

impl CmptPart {
    /// Each part has room for 2^24 entries.
    pub const LOG_ENTRIES: u32 = 24;

    /// Bytes from [`InitHca::cmpt_base`] to this part.
    #[inline]
    pub const fn offset(self, entry_size: u16) -> u64 {
        (self as u64).saturating_mul(entry_size as u64) << Self::LOG_ENTRIES
    }
}

layout! {
    /// The input of `INIT_HCA` and the answer to `QUERY_HCA`. Addresses are in ICM.
    ///
    /// A table is aligned to its size, so its count shares a word with its address: set the
    /// `*_base` first, and read it back through [`table_base`](super::super::common::table_base).
    pub struct InitHca[0x200] {
        /// [`Self::VERSION`].
        version, with_version: u8 = 0x00[31:24];
        /// Only reported.
        clock_megahertz, with_clock_megahertz: u16 = 0x0c[31:16];
        /// The host's cache line is 16 bytes shifted left by this.
        cache_line_size, with_cache_line_size: u8 = 0x0c[15:13];
        /// Linux sets it with the size.
        cache_line_valid, with_cache_line_valid: bool = 0x0c[12];
        counters, with_counters: bool = 0x14[4];
        ipoib_checksum, with_ipoib_checksum: bool = 0x14[3];
        quality_of_service, with_quality_of_service: bool = 0x14[2];
        big_endian_host, with_big_endian_host: bool = 0x14[1];
        check_address_vector_port, with_check_address_vector_port: bool = 0x14[0];

        qpc_base, with_qpc_base: u64 = 0x30[63:0];
        log_qps, with_log_qps: u8 = 0x34[4:0];
        srqc_base, with_srqc_base: u64 = 0x48[63:0];
        log_srqs, with_log_srqs: u8 = 0x4c[4:0];
        cqc_base, with_cqc_base: u64 = 0x50[63:0];
        log_cqs, with_log_cqs: u8 = 0x54[4:0];
        /// Entries take 64 bytes, of which the second half is the entry.
        large_cqes, with_large_cqes: bool = 0x58[30];
        /// Entries take 64 bytes, of which the second half is the entry.
        large_eqes, with_large_eqes: bool = 0x58[29];
        alternate_path_base, with_alternate_path_base: u64 = 0x60[63:0];
        auxiliary_base, with_auxiliary_base: u64 = 0x70[63:0];
        eqc_base, with_eqc_base: u64 = 0x80[63:0];
        /// 0x1f with [`Self::system_eqs`].
        log_eqs, with_log_eqs: u8 = 0x84[4:0];
        system_eqs, with_system_eqs: u16 = 0x88[11:0];
        rdb_base, with_rdb_base: u64 = 0x90[63:0];
        log_rdbs_per_qp, with_log_rdbs_per_qp: u8 = 0x94[2:0];

        multicast_base, with_multicast_base: u64 = 0xc0[63:0];
        log_multicast_entry_size, with_log_multicast_entry_size: u8 = 0xd0[4:0];
        /// How many entries the hash reaches. The others are for chains.
        log_multicast_hash_size, with_log_multicast_hash_size: u8 = 0xd4[4:0];
        unicast_steering, with_unicast_steering: bool = 0xd8[27];
        log_multicast_entries, with_log_multicast_entries: u8 = 0xd8[4:0];

        mpt_base, with_mpt_base: u64 = 0xf0[63:0];
        memory_windows, with_memory_windows: bool = 0xf8[31];
        log_mpts, with_log_mpts: u8 = 0xf8[5:0];
        mtt_base, with_mtt_base: u64 = 0x100[63:0];
        cmpt_base, with_cmpt_base: u64 = 0x108[63:0];

        log_uars, with_log_uars: u8 = 0x128[15:8];
        /// A UAR is 4 KiB shifted left by this.
        uar_page_size, with_uar_page_size: u8 = 0x128[7:0];
    }

    /// The input of `SET_PORT` for InfiniBand, whose input modifier is the port.
    pub struct SetPort[0x40] {
        /// iPXE sets it, and gives the speeds beyond the end of this structure.
        set_speeds, with_set_speeds: bool = 0x00[28];
        set_mtu_cap, with_set_mtu_cap: bool = 0x00[22];
        set_vl_cap, with_set_vl_cap: bool = 0x00[21];
        set_pkeys, with_set_pkeys: bool = 0x00[20];
        set_gids, with_set_gids: bool = 0x00[19];
        /// As in PortInfo: 5 is 4096 bytes.
        mtu_cap, with_mtu_cap: u8 = 0x00[15:12];
        /// A count. The card answers `ExceedsLimit` if it lacks the buffers for so many at this MTU.
        vl_cap, with_vl_cap: u8 = 0x00[7:4];
        /// iPXE sets it; Linux has its capability mask taken without.
        set_capability_mask, with_set_capability_mask: bool = 0x00[1];
        reset_qkey_violations, with_reset_qkey_violations: bool = 0x00[0];
        /// Always taken.
        capability_mask, with_capability_mask: u32 = 0x04[31:0];
        pkeys, with_pkeys: u16 = 0x28[31:16];
        gids, with_gids: u16 = 0x28[15:0];
    }
}

impl InitHca {
    pub const VERSION: u8 = 2;
}
