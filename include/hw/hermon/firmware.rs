// SPDX-License-Identifier: GPL-2.0

//! What the firmware says of itself, of the card and of its ports.

use super::super::{codes, layout};

/// The command interface that these layouts describe. Revision 2 has other port commands.
pub const COMMAND_INTERFACE: u16 = 3;

/// `MOD_STAT_CFG`'s opcode modifier for reading. The input modifier is then the port times 256.
pub const QUERY_STATIC_CONFIG: u8 = 2;

layout! {
    /// The answer to `QUERY_FW`. A register is an offset in a BAR, and a `*_bar` is half its number.
    pub struct FirmwareInfo[0x100] {
        /// The 4 KiB pages that `MAP_FA` must supply.
        area_pages, with_area_pages: u16 = 0x00[31:16];
        major, with_major: u16 = 0x00[15:0];
        subminor, with_subminor: u16 = 0x04[31:16];
        minor, with_minor: u16 = 0x04[15:0];
        function, with_function: u8 = 0x08[23:16];
        command_interface, with_command_interface: u16 = 0x08[15:0];
        debug_trace, with_debug_trace: bool = 0x0c[31];
        log_max_commands, with_log_max_commands: u8 = 0x0c[7:0];
        interrupt_clear, with_interrupt_clear: u64 = 0x20[63:0];
        interrupt_clear_bar, with_interrupt_clear_bar: u8 = 0x28[31:30];
        error_buffer, with_error_buffer: u64 = 0x30[63:0];
        error_buffer_words, with_error_buffer_words: u32 = 0x38[31:0];
        error_buffer_bar, with_error_buffer_bar: u8 = 0x3c[31:30];
        channel, with_channel: u64 = 0x40[63:0];
        channel_bar, with_channel_bar: u8 = 0x48[31:30];
        /// The free-running counter behind timestamps: two words, the high one first.
        clock, with_clock: u64 = 0x50[63:0];
        clock_bar, with_clock_bar: u8 = 0x58[31:30];
    }

    /// The mailbox of `MOD_STAT_CFG`.
    pub struct StaticConfig[0x100] {
        set_page_size, with_set_page_size: bool = 0x00[8];
        /// The smallest page is 4 KiB shifted left by this.
        page_size, with_page_size: u8 = 0x00[7:0];
        port_guid_high, with_port_guid_high: u32 = 0x14[31:0];
        port_guid_low, with_port_guid_low: u32 = 0x1c[31:0];
    }

    /// The answer to `QUERY_DEV_CAP`.
    pub struct DeviceLimits[0x100] {
        log_max_srq_depth, with_log_max_srq_depth: u8 = 0x10[31:24];
        log_max_qp_depth, with_log_max_qp_depth: u8 = 0x10[23:16];
        log_reserved_qps, with_log_reserved_qps: u8 = 0x10[11:8];
        log_max_qps, with_log_max_qps: u8 = 0x10[4:0];
        log_reserved_srqs, with_log_reserved_srqs: u8 = 0x14[31:28];
        log_max_srqs, with_log_max_srqs: u8 = 0x14[20:16];
        log_max_cq_depth, with_log_max_cq_depth: u8 = 0x18[23:16];
        log_reserved_cqs, with_log_reserved_cqs: u8 = 0x18[11:8];
        log_max_cqs, with_log_max_cqs: u8 = 0x18[4:0];
        log_max_eq_depth, with_log_max_eq_depth: u8 = 0x1c[31:24];
        log_max_mpts, with_log_max_mpts: u8 = 0x1c[21:16];
        /// See also [`EQS_PER_UAR`](super::registers::EQS_PER_UAR).
        log_reserved_eqs, with_log_reserved_eqs: u8 = 0x1c[11:8];
        log_max_eqs, with_log_max_eqs: u8 = 0x1c[3:0];
        /// Counts entries.
        log_reserved_mtts, with_log_reserved_mtts: u8 = 0x20[31:28];
        log_max_region_size, with_log_max_region_size: u8 = 0x20[22:16];
        log_reserved_mpts, with_log_reserved_mpts: u8 = 0x20[11:8];
        log_max_mtts, with_log_max_mtts: u8 = 0x20[5:0];
        /// If not zero, the EQs of all functions together, and `QUERY_FUNC` gives this one's.
        system_eqs, with_system_eqs: u16 = 0x24[11:0];
        log_max_initiator_depth, with_log_max_initiator_depth: u8 = 0x28[21:16];
        log_max_responder_depth, with_log_max_responder_depth: u8 = 0x28[5:0];
        /// Zero without large sends.
        log_max_large_send, with_log_max_large_send: u8 = 0x2c[20:16];
        log_max_rdbs, with_log_max_rdbs: u8 = 0x2c[5:0];
        can_resize_srq, with_can_resize_srq: bool = 0x30[0];
        ack_delay, with_ack_delay: u8 = 0x34[20:16];
        ports, with_ports: u8 = 0x34[3:0];
        log_max_message, with_log_max_message: u8 = 0x38[28:24];
        /// A bit for each static rate code.
        static_rates, with_static_rates: u16 = 0x3c[31:16];
        timestamps, with_timestamps: bool = 0x3c[15];

        /// All of the flags that follow.
        flags, with_flags: u64 = 0x40[63:0];
        large_cqes, with_large_cqes: bool = 0x40[30];
        large_eqes, with_large_eqes: bool = 0x40[29];
        port_management_events, with_port_management_events: bool = 0x40[27];
        port_sensing, with_port_sensing: bool = 0x40[23];
        counters, with_counters: bool = 0x40[16];
        multicast_steering, with_multicast_steering: bool = 0x40[10];
        unicast_steering, with_unicast_steering: bool = 0x40[9];
        roce, with_roce: bool = 0x44[30];
        ud_multicast, with_ud_multicast: bool = 0x44[21];
        address_vector_port_check, with_address_vector_port_check: bool = 0x44[20];
        raw_multicast, with_raw_multicast: bool = 0x44[19];
        atomics, with_atomics: bool = 0x44[18];
        path_migration, with_path_migration: bool = 0x44[17];
        memory_windows, with_memory_windows: bool = 0x44[16];
        /// A large send's headers may take more than 64 bytes.
        big_large_send_headers, with_big_large_send_headers: bool = 0x44[15];
        /// The two ports may run different protocols.
        mixed_ports, with_mixed_ports: bool = 0x44[12];
        bad_qkey_counter, with_bad_qkey_counter: bool = 0x44[9];
        bad_pkey_counter, with_bad_pkey_counter: bool = 0x44[8];
        ipoib_checksum, with_ipoib_checksum: bool = 0x44[7];
        srq, with_srq: bool = 0x44[6];
        xrc, with_xrc: bool = 0x44[3];
        ud, with_ud: bool = 0x44[2];
        uc, with_uc: bool = 0x44[1];
        rc, with_rc: bool = 0x44[0];

        reserved_uars, with_reserved_uars: u8 = 0x48[31:28];
        /// The part of BAR 2 that holds UARs. BlueFlame pages follow it.
        log_uar_mebibytes, with_log_uar_mebibytes: u8 = 0x48[21:16];
        log_min_page_size, with_log_min_page_size: u8 = 0x48[7:0];
        blueflame, with_blueflame: bool = 0x4c[31];
        log_blueflame_register_size, with_log_blueflame_register_size: u8 = 0x4c[20:16];
        /// Firmware 2.6 reports more than fit in a page. There are 8.
        log_blueflame_registers_per_page, with_log_blueflame_registers_per_page: u8 = 0x4c[13:8];
        log_max_blueflame_pages, with_log_max_blueflame_pages: u8 = 0x4c[5:0];
        max_send_entries, with_max_send_entries: u8 = 0x50[23:16];
        max_send_wqe_size, with_max_send_wqe_size: u16 = 0x50[15:0];
        max_receive_entries, with_max_receive_entries: u8 = 0x54[23:16];
        max_receive_wqe_size, with_max_receive_wqe_size: u16 = 0x54[15:0];
        log_max_qps_per_group, with_log_max_qps_per_group: u8 = 0x60[23:16];
        reserved_groups, with_reserved_groups: u8 = 0x60[11:8];
        log_max_groups, with_log_max_groups: u8 = 0x60[7:0];
        reserved_pds, with_reserved_pds: u8 = 0x64[31:28];
        log_max_pds, with_log_max_pds: u8 = 0x64[21:16];
        reserved_xrc_domains, with_reserved_xrc_domains: u8 = 0x64[15:12];
        log_max_xrc_domains, with_log_max_xrc_domains: u8 = 0x64[4:0];
        /// With [`Self::counters`]. The last one is a sink that counts nothing.
        max_counters, with_max_counters: u32 = 0x68[31:0];
        /// The driver may mark a new CQ's entries empty itself.
        software_cq_init, with_software_cq_init: bool = 0x70[23];
        flow_steering, with_flow_steering: bool = 0x74[15];
        rdb_entry_size, with_rdb_entry_size: u16 = 0x80[31:16];
        qpc_entry_size, with_qpc_entry_size: u16 = 0x80[15:0];
        auxiliary_entry_size, with_auxiliary_entry_size: u16 = 0x84[31:16];
        alternate_path_entry_size, with_alternate_path_entry_size: u16 = 0x84[15:0];
        eqc_entry_size, with_eqc_entry_size: u16 = 0x88[31:16];
        cqc_entry_size, with_cqc_entry_size: u16 = 0x88[15:0];
        srqc_entry_size, with_srqc_entry_size: u16 = 0x8c[31:16];
        cmpt_entry_size, with_cmpt_entry_size: u16 = 0x8c[15:0];
        mtt_entry_size, with_mtt_entry_size: u16 = 0x90[31:16];
        mpt_entry_size, with_mpt_entry_size: u16 = 0x90[15:0];

        /// All of the flags that follow.
        memory_extensions, with_memory_extensions: u32 = 0x94[31:0];
        fast_registration, with_fast_registration: bool = 0x94[11];
        has_reserved_lkey, with_has_reserved_lkey: bool = 0x94[10];
        type_2_windows, with_type_2_windows: bool = 0x94[9];
        remote_invalidation, with_remote_invalidation: bool = 0x94[7];
        local_invalidation, with_local_invalidation: bool = 0x94[6];
        /// Type 2 windows are 2B, not 2A.
        type_2b_windows, with_type_2b_windows: bool = 0x94[1];
        reserved_lkey, with_reserved_lkey: u32 = 0x98[31:0];

        /// `DIAG_RPRT` takes a port, and has the counters of duplicates and time-outs.
        port_diagnostics, with_port_diagnostics: bool = 0x9c[17];
        max_icm_size, with_max_icm_size: u64 = 0xa0[63:0];
        /// User space may map the clock's page.
        user_clock, with_user_clock: bool = 0xc0[23];
    }

    /// The answer to `QUERY_PORT`, whose input modifier is the port.
    pub struct PortLimits[0x100] {
        link_up, with_link_up: bool = 0x00[31];
        /// The card would have the port's protocol sensed.
        default_sense, with_default_sense: bool = 0x00[28];
        suggests_ethernet, with_suggests_ethernet: bool = 0x00[27];
        ethernet, with_ethernet: bool = 0x00[25];
        infiniband, with_infiniband: bool = 0x00[24];
        /// As in PortInfo: 5 is 4096 bytes.
        max_mtu, with_max_mtu: u8 = 0x00[19:16];
        ethernet_mtu, with_ethernet_mtu: u16 = 0x00[15:0];
        max_port_width, with_max_port_width: u8 = 0x04[11:8];
        log_max_gids, with_log_max_gids: u8 = 0x04[7:4];
        log_max_pkeys, with_log_max_pkeys: u8 = 0x04[3:0];
        log_max_vlans, with_log_max_vlans: u8 = 0x08[15:12];
        log_max_macs, with_log_max_macs: u8 = 0x08[11:8];
        /// A count, not PortInfo's code.
        max_vls, with_max_vls: u8 = 0x08[3:0];
        mac, with_mac: u64 = 0x10[47:0];
    }
}

codes! {
    /// The output of `SENSE_PORT`, whose input modifier is the port.
    pub enum SensedProtocol: u8 {
        Nothing = 0,
        InfiniBand = 1,
        Ethernet = 2,
    }
}
