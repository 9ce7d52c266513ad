// SPDX-License-Identifier: GPL-2.0

//! Turns each family's firmware replies into [`Capabilities`].
//!
//! Nothing here touches the kernel, so `tests/fuzz` compiles this same file.

use crate::{
    hw::{hermon, infinihost},
    plan::{
        family, power_of_two,
        sizing::{self, Format},
        BlueFlame, Capabilities, EntrySizes, Family, Features, Log2, Ports, Resources, Supply,
    },
};

/// The sizes of BAR 2 and BAR 4; 0 for one that is missing.
#[derive(Clone, Copy)]
pub(super) struct Bars {
    pub(super) uar_bytes: u64,
    pub(super) memory_bytes: u64,
}

fn supply(log_max: u8, log_reserved: u8) -> Supply {
    Supply {
        max: power_of_two(log_max),
        reserved: power_of_two(log_reserved),
    }
}

/// The `plan::Resources` that a `DeviceLimits` of either generation gives. The rest is zero.
macro_rules! common_resources {
    ($limits:ident, $bars:expr) => {
        Resources {
            qps: supply($limits.log_max_qps(), $limits.log_reserved_qps()),
            cqs: supply($limits.log_max_cqs(), $limits.log_reserved_cqs()),
            srqs: supply($limits.log_max_srqs(), $limits.log_reserved_srqs()),
            eqs: supply($limits.log_max_eqs(), $limits.log_reserved_eqs()),
            mpts: supply($limits.log_max_mpts(), $limits.log_reserved_mpts()),
            mtts: Supply {
                max: 0,
                reserved: power_of_two($limits.log_reserved_mtts()),
            },
            pds: Supply {
                max: power_of_two($limits.log_max_pds()),
                reserved: $limits.reserved_pds().into(),
            },
            max_mcgs: power_of_two($limits.log_max_groups()),
            max_rdbs_per_qp: power_of_two($limits.log_max_responder_depth()),
            reserved_uars: $limits.reserved_uars().into(),
            uar_bytes: power_of_two($limits.log_uar_mebibytes().saturating_add(20)),
            bar2_bytes: $bars.uar_bytes,
            memory_bytes: $limits.max_icm_size(),
            min_page_bytes: power_of_two($limits.log_min_page_size()),
            entry_sizes: EntrySizes {
                qpc: $limits.qpc_entry_size().into(),
                cqc: $limits.cqc_entry_size().into(),
                srqc: $limits.srqc_entry_size().into(),
                eqc: $limits.eqc_entry_size().into(),
                mpt: $limits.mpt_entry_size().into(),
                ..EntrySizes::default()
            },
            ..Resources::default()
        }
    };
}

/// The `plan::Capabilities` that a `DeviceLimits` of either generation gives, with `resources`. The
/// ports' tables and links are left zero.
macro_rules! common_capabilities {
    ($limits:ident, $family:expr, $format:expr, $resources:expr) => {
        Capabilities {
            family: $family,
            resources: $resources,
            queues: sizing::Limits {
                format: $format,
                log_queue_depth: $limits.log_max_qp_depth(),
                log_shared_depth: $limits.log_max_srq_depth(),
                log_completion_depth: $limits.log_max_cq_depth(),
                send_entries: $limits.max_send_entries().into(),
                receive_entries: $limits.max_receive_entries().into(),
                send_bytes: $limits.max_send_wqe_size().into(),
                receive_bytes: $limits.max_receive_wqe_size().into(),
            },
            reads_per_qp: Log2::saturating($limits.log_max_initiator_depth().into()),
            message_bytes: Log2::saturating(31),
            ports: Ports {
                count: $limits.ports(),
                static_rates: $limits.static_rates(),
                ack_delay: $limits.ack_delay(),
                ..Ports::default()
            },
            features: Features {
                atomics: $limits.atomics(),
                path_migration: $limits.path_migration(),
                bad_pkey_counter: $limits.bad_pkey_counter(),
                bad_qkey_counter: $limits.bad_qkey_counter(),
                raw_multicast: $limits.raw_multicast(),
                ud_port_check: $limits.address_vector_port_check(),
                ipoib_checksum: $limits.ipoib_checksum(),
                ..Features::default()
            },
        }
    };
}

fn infinihost(
    limits: &infinihost::DeviceLimits,
    family: &'static Family,
    format: Format,
    is_sinai: bool,
    bars: Bars,
) -> Capabilities {
    let mut resources = common_resources!(limits, bars);
    if !limits.srq() {
        resources.srqs = Supply::default();
    }
    resources.entry_sizes.eqpc = limits.extended_qpc_entry_size().into();
    resources.entry_sizes.uar_scratch = limits.uar_scratch_entry_size().into();
    resources.entry_sizes.rdb = infinihost::RDB_ENTRY_SIZE as u64;

    let mut capabilities = common_capabilities!(limits, family, format, resources);
    let ports = &mut capabilities.ports;
    ports.gids = power_of_two(limits.log_max_gids()) as u32;
    ports.pkeys = power_of_two(limits.log_max_pkeys()) as u32;
    ports.mtu = limits.max_mtu();
    ports.virtual_lanes = limits.max_vls();
    ports.widths = limits.max_port_width();
    if ports.static_rates == 0 {
        // Old firmware does not say. Every release has two rates, and Sinai's have four.
        ports.static_rates = if is_sinai { 0xf } else { 0x3 };
    }
    capabilities
}

pub(super) fn tavor(
    info: &infinihost::FirmwareInfo,
    ddr: &infinihost::DdrInfo,
    limits: &infinihost::DeviceLimits,
    bars: Bars,
) -> Capabilities {
    let mut capabilities = infinihost(limits, &family::TAVOR, Format::Tavor, false, bars);
    capabilities.queues.receive_entries = capabilities.queues.send_entries;
    capabilities.queues.receive_bytes = capabilities.queues.send_bytes;
    capabilities.features.ipoib_checksum = false;

    let resources = &mut capabilities.resources;
    resources.entry_sizes.mpt = infinihost::Mpt::SIZE as u64;
    resources.max_udavs = power_of_two(limits.log_max_address_vectors());
    // The firmware keeps the top of the card's memory.
    resources.memory_start = ddr.start();
    resources.memory_bytes = info.area_start().saturating_sub(ddr.start());
    resources.bar4_bytes = bars.memory_bytes;
    if !ddr.hidden() {
        resources.visible_memory_bytes = ddr.end().saturating_sub(ddr.start()).saturating_add(1);
    }
    capabilities
}

pub(super) fn arbel(limits: &infinihost::DeviceLimits, is_sinai: bool, bars: Bars) -> Capabilities {
    infinihost(limits, &family::ARBEL, Format::Arbel, is_sinai, bars)
}

/// `shrinking` says whether the firmware allows shrinking WQEs.
pub(super) fn hermon(
    limits: &hermon::DeviceLimits,
    port: &hermon::PortLimits,
    shrinking: bool,
    bars: Bars,
    page: Log2,
) -> Capabilities {
    let mut resources = common_resources!(limits, bars);
    let behind_reserved_uars = resources
        .reserved_uars
        .saturating_mul(hermon::registers::EQS_PER_UAR.into());
    resources.eqs.reserved = resources.eqs.reserved.max(behind_reserved_uars);
    resources.entry_sizes.auxc = limits.auxiliary_entry_size().into();
    resources.entry_sizes.altc = limits.alternate_path_entry_size().into();
    resources.entry_sizes.rdb = limits.rdb_entry_size().into();
    resources.entry_sizes.cmpt = limits.cmpt_entry_size().into();

    let mut capabilities = common_capabilities!(
        limits,
        &family::HERMON,
        Format::Hermon { shrinking },
        resources
    );
    capabilities.message_bytes = Log2::saturating(limits.log_max_message().into());

    let ports = &mut capabilities.ports;
    ports.gids = power_of_two(port.log_max_gids()) as u32;
    ports.pkeys = power_of_two(port.log_max_pkeys()) as u32;
    ports.mtu = port.max_mtu();
    ports.virtual_lanes = port.max_vls();
    ports.widths = port.max_port_width();

    let features = &mut capabilities.features;
    features.block_multicast_loopback = true;
    features.large_send_bytes = match limits.log_max_large_send() {
        0 => None,
        log => Some(Log2::saturating(log.into())),
    };
    features.memory_windows = limits.memory_windows() || limits.type_2_windows();
    features.fast_registration = limits.fast_registration();
    features.local_invalidate = limits.local_invalidation();
    features.remote_invalidate = limits.remote_invalidation();
    features.reserved_lkey = limits.has_reserved_lkey().then(|| limits.reserved_lkey());
    features.blueflame = limits.blueflame().then(|| blue_flame(limits, page));
    capabilities
}

fn blue_flame(limits: &hermon::DeviceLimits, page: Log2) -> BlueFlame {
    let register = Log2::saturating(limits.log_blueflame_register_size().into());
    let reported = Log2::saturating(limits.log_blueflame_registers_per_page().into());
    // Firmware 2.6 reports more registers than fit in a page.
    let fitting = page.over(register);
    BlueFlame {
        register_bytes: register.count(),
        registers_per_page: reported.min(fitting).count(),
    }
}
