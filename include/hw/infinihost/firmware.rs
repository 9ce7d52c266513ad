// SPDX-License-Identifier: GPL-2.0

//! What the firmware says of itself and of the card.

use super::super::{layout, Be16};

layout! {
    /// The answer to `QUERY_FW`. Registers are given as bus addresses: mask with the BAR's size.
    pub struct FirmwareInfo[0x100] {
        /// Arbel: the 4 KiB pages that `MAP_FA` must supply.
        area_pages, with_area_pages: u16 = 0x00[31:16];
        major, with_major: u16 = 0x00[15:0];
        subminor, with_subminor: u16 = 0x04[31:16];
        minor, with_minor: u16 = 0x04[15:0];
        command_interface, with_command_interface: u16 = 0x08[15:0];
        debug_trace, with_debug_trace: bool = 0x0c[31];
        log_max_commands, with_log_max_commands: u8 = 0x0c[7:0];
        has_command_doorbells, with_has_command_doorbells: bool = 0x10[0];
        /// Tavor: the first byte of on-card memory that the firmware keeps for itself.
        area_start, with_area_start: u64 = 0x20[63:0];
        /// Tavor: the last such byte.
        area_end, with_area_end: u64 = 0x28[63:0];
        /// Arbel, BAR 0.
        interrupt_clear, with_interrupt_clear: u64 = 0x20[63:0];
        /// BAR 0.
        error_buffer, with_error_buffer: u64 = 0x30[63:0];
        error_buffer_words, with_error_buffer_words: u32 = 0x38[31:0];
        /// Arbel, BAR 0.
        eq_arm, with_eq_arm: u64 = 0x40[63:0];
        /// Arbel, BAR 0.
        eq_consumer_indices, with_eq_consumer_indices: u64 = 0x48[63:0];
        /// Where each word of a command goes, from the base.
        command_doorbell_offsets, with_command_doorbell_offsets: [Be16; 8] = 0x50;
        /// BAR 2.
        command_doorbell_base, with_command_doorbell_base: u64 = 0x60[63:0];
    }

    /// The answer to Tavor's `QUERY_DDR` and Arbel's `ENABLE_LAM`.
    pub struct DdrInfo[0x100] {
        start, with_start: u64 = 0x00[63:0];
        /// The last byte.
        end, with_end: u64 = 0x08[63:0];
        /// No BAR shows the memory.
        hidden, with_hidden: bool = 0x10[4];
        auto_precharge, with_auto_precharge: u8 = 0x10[3:2];
        integrity, with_integrity: u8 = 0x10[1:0];
    }

    /// The answer to `QUERY_DEV_LIM`.
    pub struct DeviceLimits[0x100] {
        /// Tavor's queues hold one entry fewer.
        log_max_srq_depth, with_log_max_srq_depth: u8 = 0x10[31:24];
        /// Tavor's queues hold one entry fewer.
        log_max_qp_depth, with_log_max_qp_depth: u8 = 0x10[23:16];
        log_reserved_qps, with_log_reserved_qps: u8 = 0x10[11:8];
        log_max_qps, with_log_max_qps: u8 = 0x10[4:0];
        log_reserved_srqs, with_log_reserved_srqs: u8 = 0x14[31:28];
        log_max_srqs, with_log_max_srqs: u8 = 0x14[20:16];
        log_reserved_eecs, with_log_reserved_eecs: u8 = 0x14[11:8];
        log_max_eecs, with_log_max_eecs: u8 = 0x14[4:0];
        log_max_cq_depth, with_log_max_cq_depth: u8 = 0x18[23:16];
        log_reserved_cqs, with_log_reserved_cqs: u8 = 0x18[11:8];
        log_max_cqs, with_log_max_cqs: u8 = 0x18[4:0];
        log_max_eq_depth, with_log_max_eq_depth: u8 = 0x1c[31:24];
        log_max_mpts, with_log_max_mpts: u8 = 0x1c[21:16];
        /// Linux reads a logarithm here and the vendor's description a count. The logarithm is safe.
        log_reserved_eqs, with_log_reserved_eqs: u8 = 0x1c[11:8];
        log_max_eqs, with_log_max_eqs: u8 = 0x1c[2:0];
        /// Counts segments on Tavor and entries on Arbel.
        log_reserved_mtts, with_log_reserved_mtts: u8 = 0x20[31:28];
        log_max_region_size, with_log_max_region_size: u8 = 0x20[23:16];
        log_reserved_mpts, with_log_reserved_mpts: u8 = 0x20[11:8];
        log_max_mtt_segments, with_log_max_mtt_segments: u8 = 0x20[5:0];
        /// Tavor only.
        log_max_address_vectors, with_log_max_address_vectors: u8 = 0x24[5:0];
        log_max_initiator_depth, with_log_max_initiator_depth: u8 = 0x28[21:16];
        log_max_responder_depth, with_log_max_responder_depth: u8 = 0x28[5:0];
        log_reserved_rdbs, with_log_reserved_rdbs: u8 = 0x2c[31:28];
        log_max_rdbs, with_log_max_rdbs: u8 = 0x2c[5:0];
        can_resize_srq, with_can_resize_srq: bool = 0x30[0];
        ack_delay, with_ack_delay: u8 = 0x34[20:16];
        /// As in PortInfo: 4 is 2048 bytes.
        max_mtu, with_max_mtu: u8 = 0x34[15:12];
        max_port_width, with_max_port_width: u8 = 0x34[11:8];
        max_vls, with_max_vls: u8 = 0x34[7:4];
        ports, with_ports: u8 = 0x34[3:0];
        log_max_gids, with_log_max_gids: u8 = 0x38[3:0];
        /// A bit for each static rate code.
        static_rates, with_static_rates: u16 = 0x3c[31:16];
        log_max_pkeys, with_log_max_pkeys: u8 = 0x3c[3:0];
        /// All of the flags that follow.
        flags, with_flags: u32 = 0x44[31:0];
        rc, with_rc: bool = 0x44[0];
        uc, with_uc: bool = 0x44[1];
        ud, with_ud: bool = 0x44[2];
        rd, with_rd: bool = 0x44[3];
        raw_ipv6, with_raw_ipv6: bool = 0x44[4];
        raw_ethertype, with_raw_ethertype: bool = 0x44[5];
        srq, with_srq: bool = 0x44[6];
        ipoib_checksum, with_ipoib_checksum: bool = 0x44[7];
        bad_pkey_counter, with_bad_pkey_counter: bool = 0x44[8];
        bad_qkey_counter, with_bad_qkey_counter: bool = 0x44[9];
        memory_windows, with_memory_windows: bool = 0x44[16];
        path_migration, with_path_migration: bool = 0x44[17];
        atomics, with_atomics: bool = 0x44[18];
        raw_multicast, with_raw_multicast: bool = 0x44[19];
        address_vector_port_check, with_address_vector_port_check: bool = 0x44[20];
        ud_multicast, with_ud_multicast: bool = 0x44[21];
        reserved_uars, with_reserved_uars: u8 = 0x48[31:28];
        /// The size of BAR 2.
        log_uar_mebibytes, with_log_uar_mebibytes: u8 = 0x48[21:16];
        log_min_page_size, with_log_min_page_size: u8 = 0x48[7:0];
        max_send_entries, with_max_send_entries: u8 = 0x50[23:16];
        max_send_wqe_size, with_max_send_wqe_size: u16 = 0x50[15:0];
        /// Arbel only. Tavor's send limit holds for both queues.
        max_receive_entries, with_max_receive_entries: u8 = 0x54[23:16];
        /// Arbel only.
        max_receive_wqe_size, with_max_receive_wqe_size: u16 = 0x54[15:0];
        log_max_qps_per_group, with_log_max_qps_per_group: u8 = 0x60[23:16];
        reserved_groups, with_reserved_groups: u8 = 0x60[11:8];
        log_max_groups, with_log_max_groups: u8 = 0x60[7:0];
        reserved_pds, with_reserved_pds: u8 = 0x64[31:28];
        log_max_pds, with_log_max_pds: u8 = 0x64[21:16];
        reserved_rdds, with_reserved_rdds: u8 = 0x64[15:12];
        log_max_rdds, with_log_max_rdds: u8 = 0x64[5:0];
        eec_entry_size, with_eec_entry_size: u16 = 0x80[31:16];
        qpc_entry_size, with_qpc_entry_size: u16 = 0x80[15:0];
        extended_eec_entry_size, with_extended_eec_entry_size: u16 = 0x84[31:16];
        extended_qpc_entry_size, with_extended_qpc_entry_size: u16 = 0x84[15:0];
        eqc_entry_size, with_eqc_entry_size: u16 = 0x88[31:16];
        cqc_entry_size, with_cqc_entry_size: u16 = 0x88[15:0];
        srqc_entry_size, with_srqc_entry_size: u16 = 0x8c[31:16];
        uar_scratch_entry_size, with_uar_scratch_entry_size: u16 = 0x8c[15:0];
        /// Arbel only, as is all that follows.
        mtt_entry_size, with_mtt_entry_size: u16 = 0x90[31:16];
        mpt_entry_size, with_mpt_entry_size: u16 = 0x90[15:0];
        log_max_page_list, with_log_max_page_list: u8 = 0x94[13:8];
        memory_extensions, with_memory_extensions: u8 = 0x94[7:0];
        reserved_lkey, with_reserved_lkey: u32 = 0x98[31:0];
        needs_attached_memory, with_needs_attached_memory: bool = 0x9c[0];
        max_icm_size, with_max_icm_size: u64 = 0xa0[63:0];
    }
}
