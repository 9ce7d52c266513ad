// SPDX-License-Identifier: GPL-2.0

//! What a ConnectX-2 and a ConnectX-3 say of themselves.

use std::ops::Range;

use hw::common::{pci, AdapterInfo};
use hw::hermon::{DeviceLimits, FirmwareInfo, PortLimits, COMMAND_INTERFACE};

use crate::engine::Spec;
use crate::fabric::{CardSpec, Speed};
use crate::options::{self, CardOptions, Protocols, Version};
use crate::pci::{Function, Msix};

pub const ERROR_BUFFER: Range<u64> = 0x1_f020..0x1_f060;
pub const INTERRUPT_CLEAR: u64 = 0xf_0058;
pub const INTERRUPT_PIN: u8 = 0x10;
pub const CLOCK: u64 = 0x7_8f10;
pub const CLOCK_MEGAHERTZ: u16 = 427;
/// PortInfo's code for 4096 bytes.
pub const MTU_4096: u8 = 5;

const FIRMWARE_PAGES: u16 = 6168 / 4;
const LOG_GIDS_AND_PKEYS: u8 = 7;
/// The first firmware whose NOPs can do without an error completion.
const SILENT_NOPS: Version = Version(2, 2, 232);

/// One card, with its options applied.
pub struct Model {
    /// A ConnectX-3.
    pub third_generation: bool,
    pub limits: DeviceLimits,
    firmware: Version,
    protocols: [Protocols; 2],
}

impl Model {
    pub fn new(options: &CardOptions) -> Result<(Self, Spec), String> {
        if options.ddr.is_some() || options.hidden {
            return Err("it has no on-card memory for ddr and hidden".into());
        }
        let third_generation = options.model == options::Model::Connectx3;
        let (device_id, revision, firmware, speed, board, name) = match third_generation {
            false => (
                pci::HERMON_QDR_GEN2,
                0xb0,
                Version(2, 9, 1000),
                Speed::Qdr,
                b"MT_0D80120009\0\0\0",
                "MT25408",
            ),
            true => (
                pci::CONNECTX3,
                1,
                Version(2, 42, 5000),
                Speed::Fdr,
                b"MT_1090120019\0\0\0",
                "MT27500",
            ),
        };
        let bar2 = options.bar2.unwrap_or(8 << 20);
        let ports = options.ports.unwrap_or(2);
        let firmware = options.fw.unwrap_or(firmware);
        let limits = limits(third_generation, firmware, bar2).with_ports(ports);
        let spec = Spec {
            function: Function {
                device_id,
                revision,
                express: true,
                doorbell_bar_size: bar2,
                memory_bar_size: None,
                msix: options.msix.then_some(Msix {
                    vectors: 128,
                    table: 0x7_c000,
                    pending: 0x7_d000,
                }),
            },
            node: CardSpec {
                node_guid: 0,
                device_id,
                revision: revision.into(),
                description: format!("{name} ConnectX Mellanox Technologies"),
                ports,
                speed,
                mtu_cap: MTU_4096,
                gids: 1 << LOG_GIDS_AND_PKEYS,
                pkeys: 1 << LOG_GIDS_AND_PKEYS,
                extended_counters: true,
            },
            adapter: AdapterInfo::new()
                .with_interrupt_pin(INTERRUPT_PIN)
                .with_board_id(*board),
            error_buffer: ERROR_BUFFER,
            card_memory: None,
            firmware_pages: FIRMWARE_PAGES.into(),
            max_icm_size: limits.max_icm_size(),
            lax_icm: true,
            toggles: true,
            rotated_keys: true,
            reserved_lkey: Some(limits.reserved_lkey()),
            counted_members: true,
        };
        let protocols = [options.port1, options.port2].map(Option::unwrap_or_default);
        Ok((
            Self {
                third_generation,
                limits,
                firmware,
                protocols,
            },
            spec,
        ))
    }

    pub fn has_silent_nops(&self) -> bool {
        self.firmware >= SILENT_NOPS
    }

    /// The bytes of BAR 2 that hold UARs. BlueFlame pages follow them.
    pub fn uar_bytes(&self) -> u64 {
        1 << (20 + self.limits.log_uar_mebibytes())
    }

    /// What an existing port can run.
    pub fn protocols(&self, port: u32) -> Protocols {
        self.protocols[usize::from(port == 2)]
    }

    pub fn firmware_info(&self) -> FirmwareInfo {
        let Version(major, minor, subminor) = self.firmware;
        FirmwareInfo::new()
            .with_area_pages(FIRMWARE_PAGES)
            .with_major(major)
            .with_minor(minor)
            .with_subminor(subminor)
            .with_command_interface(COMMAND_INTERFACE)
            .with_log_max_commands(4)
            .with_interrupt_clear(INTERRUPT_CLEAR)
            .with_error_buffer(ERROR_BUFFER.start)
            .with_error_buffer_words((ERROR_BUFFER.end - ERROR_BUFFER.start) as u32 / 4)
            .with_clock(if self.limits.timestamps() { CLOCK } else { 0 })
    }

    pub fn port_limits(&self, port: u32) -> PortLimits {
        let protocols = self.protocols(port);
        PortLimits::new()
            .with_infiniband(protocols != Protocols::Eth)
            .with_ethernet(protocols != Protocols::Ib)
            .with_suggests_ethernet(protocols == Protocols::Eth)
            .with_max_mtu(MTU_4096)
            .with_ethernet_mtu(9600)
            .with_max_port_width(3)
            .with_log_max_gids(LOG_GIDS_AND_PKEYS)
            .with_log_max_pkeys(LOG_GIDS_AND_PKEYS)
            .with_log_max_vlans(7)
            .with_log_max_macs(7)
            .with_max_vls(8)
    }
}

fn limits(third_generation: bool, firmware: Version, bar2: u64) -> DeviceLimits {
    // UARs are counted in mebibytes, so the smallest BAR has no room for BlueFlame pages.
    let blueflame = bar2 > 1 << 20;
    let log_uar_bytes = (bar2 >> u32::from(blueflame)).ilog2() as u8;
    let claimed_registers = if matches!(firmware, Version(2, 6, _)) {
        8
    } else {
        3
    };
    let limits = DeviceLimits::new()
        .with_blueflame(blueflame)
        .with_log_blueflame_register_size(9)
        .with_log_blueflame_registers_per_page(claimed_registers)
        .with_log_max_blueflame_pages(log_uar_bytes - 12)
        .with_log_uar_mebibytes(log_uar_bytes - 20)
        .with_reserved_uars(1)
        .with_large_cqes(third_generation)
        .with_large_eqes(third_generation)
        .with_software_cq_init(third_generation)
        .with_timestamps(third_generation)
        .with_user_clock(third_generation)
        .with_type_2_windows(third_generation)
        .with_type_2b_windows(third_generation);
    with_features(with_sizes(limits))
}

fn with_sizes(limits: DeviceLimits) -> DeviceLimits {
    limits
        .with_log_max_qps(24)
        .with_log_reserved_qps(6)
        .with_log_max_qp_depth(14)
        .with_log_max_srqs(23)
        .with_log_reserved_srqs(6)
        .with_log_max_srq_depth(14)
        .with_log_max_cqs(24)
        .with_log_reserved_cqs(7)
        .with_log_max_cq_depth(22)
        .with_log_max_eqs(9)
        .with_log_reserved_eqs(2)
        .with_log_max_eq_depth(22)
        .with_log_max_mpts(24)
        .with_log_reserved_mpts(4)
        .with_log_reserved_mtts(4)
        .with_log_max_region_size(64)
        .with_log_max_pds(23)
        .with_reserved_pds(4)
        .with_log_max_xrc_domains(16)
        .with_log_max_groups(16)
        .with_log_max_qps_per_group(10)
        .with_log_max_initiator_depth(7)
        .with_log_max_responder_depth(7)
        .with_log_max_rdbs(27)
        .with_log_max_large_send(17)
        .with_log_max_message(30)
        .with_log_min_page_size(12)
        .with_max_send_entries(62)
        .with_max_send_wqe_size(1008)
        .with_max_receive_entries(32)
        .with_max_receive_wqe_size(512)
        .with_qpc_entry_size(256)
        .with_rdb_entry_size(32)
        .with_auxiliary_entry_size(1)
        .with_alternate_path_entry_size(64)
        .with_eqc_entry_size(128)
        .with_cqc_entry_size(128)
        .with_srqc_entry_size(128)
        .with_cmpt_entry_size(64)
        .with_mpt_entry_size(64)
        .with_mtt_entry_size(8)
        .with_max_icm_size(1 << 40)
}

fn with_features(limits: DeviceLimits) -> DeviceLimits {
    limits
        .with_ack_delay(15)
        .with_static_rates(0x1f81)
        .with_rc(true)
        .with_uc(true)
        .with_ud(true)
        .with_xrc(true)
        .with_srq(true)
        .with_atomics(true)
        .with_path_migration(true)
        .with_ud_multicast(true)
        .with_address_vector_port_check(true)
        .with_bad_pkey_counter(true)
        .with_bad_qkey_counter(true)
        .with_ipoib_checksum(true)
        .with_big_large_send_headers(true)
        .with_mixed_ports(true)
        .with_memory_windows(true)
        .with_fast_registration(true)
        .with_local_invalidation(true)
        .with_remote_invalidation(true)
        .with_has_reserved_lkey(true)
        .with_reserved_lkey(0x500)
}
