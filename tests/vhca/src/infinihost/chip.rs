// SPDX-License-Identifier: GPL-2.0

//! The four InfiniHost models, with the values that real cards report.

use hw::common::{pci, AdapterInfo};
use hw::infinihost::{DdrInfo, DeviceLimits, FirmwareInfo};

use super::registers::{self, ERROR_BUFFER, ERROR_BUFFER_WORDS, INTERRUPT_PIN};
use crate::engine::{Spec, CARD_MEMORY};
use crate::fabric::{CardSpec, Speed};
use crate::options::{CardOptions, Model, Version};
use crate::pci::{Function, Msix};

const MIB: u64 = 1 << 20;
/// What Tavor's firmware keeps at the top of on-card memory.
const TAVOR_FIRMWARE_BYTES: u64 = 6 * MIB;
const FIRMWARE_PAGES: u16 = 1284;
const MSIX: Msix = Msix {
    vectors: 32,
    table: 0x8_2000,
    pending: 0x8_2200,
};

/// One model, as its keys have made it.
#[derive(Clone, Copy)]
pub(super) struct Chip {
    pub model: Model,
    version: Version,
    pub limits: DeviceLimits,
    /// `None` on a mem-free card.
    pub ddr: Option<DdrInfo>,
}

impl Chip {
    pub fn new(options: &CardOptions) -> Result<Self, String> {
        let model = options.model;
        let has_ddr = matches!(model, Model::Tavor | Model::ArbelTavor);
        if !has_ddr && (options.ddr.is_some() || options.hidden) {
            return Err("ddr and hidden are for cards with on-card memory".into());
        }
        if options.port1.or(options.port2).is_some() || options.stamps.is_some() {
            return Err("port1, port2 and stamps are for ConnectX".into());
        }
        if model == Model::Sinai && options.ports == Some(2) {
            return Err("it has one port".into());
        }
        let size = options.ddr.unwrap_or(128 * MIB);
        if size <= TAVOR_FIRMWARE_BYTES {
            return Err("its firmware needs a ddr of 8M or more".into());
        }
        let ddr = DdrInfo::new()
            .with_start(CARD_MEMORY)
            .with_end(CARD_MEMORY + size - 1)
            .with_hidden(options.hidden);
        let version = options.fw.unwrap_or(match model {
            Model::Tavor => Version(3, 5, 0),
            Model::ArbelTavor => Version(4, 8, 200),
            Model::Arbel => Version(5, 3, 0),
            _ => Version(1, 2, 0),
        });
        let limits = limits(model)
            .with_ports(
                options
                    .ports
                    .unwrap_or(if model == Model::Sinai { 1 } else { 2 }),
            )
            .with_log_uar_mebibytes(options.bar2.map_or(3, |size| (size / MIB).ilog2() as u8));
        Ok(Self {
            model,
            version,
            limits,
            ddr: has_ddr.then_some(ddr),
        })
    }

    pub fn is_mem_free(&self) -> bool {
        self.ddr.is_none()
    }

    /// The firmware's error CQE gives the last receive WQE's address as one below the ring's.
    pub fn misnames_last_receive(&self) -> bool {
        matches!(
            (self.model, self.version),
            (Model::Arbel, Version(5, 1, 400)) | (Model::Sinai, Version(1, 0, 800))
        )
    }

    pub fn doorbell_bar_size(&self) -> u64 {
        MIB << self.limits.log_uar_mebibytes()
    }

    pub fn gids(&self) -> u16 {
        1 << self.limits.log_max_gids()
    }

    /// The on-card memory that is left for tables.
    pub fn table_memory(&self) -> Option<u64> {
        self.ddr
            .map(|ddr| ddr.end() + 1 - ddr.start() - TAVOR_FIRMWARE_BYTES)
    }

    pub fn spec(&self, options: &CardOptions) -> Spec {
        let (device_id, revision, name, board) = match self.model {
            Model::Tavor => (
                pci::TAVOR,
                0xa1,
                "MT23108 InfiniHost",
                b"MT_0030000001\0\0\0",
            ),
            Model::ArbelTavor => (
                pci::ARBEL_IN_TAVOR_MODE,
                0xa0,
                "MT25208 InfiniHostEx",
                b"MT_00A0000001\0\0\0",
            ),
            Model::Arbel => (
                pci::ARBEL,
                0xa0,
                "MT25218 InfiniHostEx",
                b"MT_0150000001\0\0\0",
            ),
            _ => (
                pci::SINAI,
                0xa0,
                "MT25204 InfiniHostLx",
                b"MT_03B0140001\0\0\0",
            ),
        };
        let mut adapter = AdapterInfo::new()
            .with_interrupt_pin(INTERRUPT_PIN)
            .with_board_id(*board);
        if !self.is_mem_free() {
            adapter = adapter
                .with_vendor_id(pci::VENDOR_MELLANOX.into())
                .with_device_id(device_id.into())
                .with_revision(revision.into());
        }
        let card_memory = self.table_memory().map(|size| size + TAVOR_FIRMWARE_BYTES);
        Spec {
            function: Function {
                device_id,
                revision,
                express: self.model != Model::Tavor,
                doorbell_bar_size: self.doorbell_bar_size(),
                memory_bar_size: card_memory.filter(|_| !options.hidden),
                msix: options.msix.then_some(MSIX),
            },
            node: CardSpec {
                node_guid: 0,
                device_id,
                revision: revision.into(),
                description: format!("{name} Mellanox Technologies"),
                ports: self.limits.ports(),
                speed: if self.model == Model::Tavor {
                    Speed::Sdr
                } else {
                    Speed::Ddr
                },
                mtu_cap: self.limits.max_mtu(),
                gids: self.gids(),
                pkeys: 1 << self.limits.log_max_pkeys(),
                extended_counters: false,
            },
            adapter,
            error_buffer: ERROR_BUFFER..ERROR_BUFFER + 4 * u64::from(ERROR_BUFFER_WORDS),
            card_memory,
            firmware_pages: FIRMWARE_PAGES.into(),
            max_icm_size: self.limits.max_icm_size(),
            lax_icm: false,
            toggles: false,
            rotated_keys: self.is_mem_free(),
            reserved_lkey: None,
            counted_members: false,
        }
    }

    pub fn has_command_doorbells(&self) -> bool {
        self.model == Model::Sinai
    }

    pub fn firmware_info(&self) -> FirmwareInfo {
        let Version(major, minor, subminor) = self.version;
        let mut info = FirmwareInfo::new()
            .with_major(major)
            .with_minor(minor)
            .with_subminor(subminor)
            .with_command_interface(1)
            .with_error_buffer(ERROR_BUFFER)
            .with_error_buffer_words(ERROR_BUFFER_WORDS);
        if self.has_command_doorbells() {
            info = info
                .with_has_command_doorbells(true)
                .with_command_doorbell_base(registers::COMMAND_DOORBELLS as u64)
                .with_command_doorbell_offsets(std::array::from_fn(|word| {
                    (4 * word as u16).into()
                }));
        }
        match self.ddr {
            Some(ddr) => info
                .with_log_max_commands(6)
                .with_area_start(ddr.end() + 1 - TAVOR_FIRMWARE_BYTES)
                .with_area_end(ddr.end()),
            None => info
                .with_log_max_commands(4)
                .with_area_pages(FIRMWARE_PAGES)
                .with_interrupt_clear(registers::INTERRUPT_CLEAR as u64)
                .with_eq_arm(registers::EQ_ARM as u64)
                .with_eq_consumer_indices(registers::EQ_CONSUMER_INDICES as u64),
        }
    }
}

fn limits(model: Model) -> DeviceLimits {
    let (log_depth, entries, wqe_size) = if model == Model::Tavor {
        (16, 60, 1008)
    } else {
        (14, 30, 496)
    };
    let shared = DeviceLimits::new()
        .with_log_max_srq_depth(log_depth)
        .with_log_max_qp_depth(log_depth)
        .with_log_reserved_qps(10)
        .with_log_max_qps(24)
        .with_log_reserved_srqs(6)
        .with_log_max_srqs(10)
        .with_log_max_cq_depth(17)
        .with_log_reserved_cqs(7)
        .with_log_max_cqs(24)
        .with_log_max_eq_depth(17)
        .with_log_max_mpts(if model == Model::Sinai { 23 } else { 24 })
        .with_log_max_eqs(6)
        .with_log_reserved_mtts(4)
        .with_log_reserved_mpts(4)
        // No driver obeys these two, but ib_mthca shifts an int by them.
        .with_log_max_region_size(31)
        .with_log_max_mtt_segments(31)
        .with_log_max_initiator_depth(7)
        .with_log_max_responder_depth(7)
        .with_log_max_rdbs(31)
        .with_ack_delay(15)
        .with_max_mtu(4)
        .with_max_port_width(3)
        .with_max_vls(4)
        .with_log_max_gids(5)
        .with_static_rates(0xf)
        .with_log_max_pkeys(6)
        .with_flags(0x0037_0347)
        .with_reserved_uars(1)
        .with_log_min_page_size(12)
        .with_max_send_entries(entries)
        .with_max_send_wqe_size(wqe_size)
        .with_log_max_qps_per_group(8)
        .with_log_max_groups(13)
        .with_log_max_pds(24)
        .with_eec_entry_size(256)
        .with_qpc_entry_size(256)
        .with_extended_eec_entry_size(32)
        .with_eqc_entry_size(64)
        .with_cqc_entry_size(64)
        .with_srqc_entry_size(32)
        .with_uar_scratch_entry_size(32);
    match model {
        Model::Tavor | Model::ArbelTavor => shared
            .with_extended_qpc_entry_size(32)
            .with_log_max_address_vectors(24),
        _ => shared
            .with_extended_qpc_entry_size(64)
            .with_reserved_pds(4)
            .with_max_receive_entries(entries)
            .with_max_receive_wqe_size(wqe_size)
            .with_mtt_entry_size(8)
            .with_mpt_entry_size(64)
            .with_max_icm_size(523_264 * MIB),
    }
}
