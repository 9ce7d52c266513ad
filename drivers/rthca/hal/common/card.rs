// SPDX-License-Identifier: GPL-2.0

//! The parts of bring-up whose fields have the same names in both generations' layouts.

use crate::{
    hw::common::registers::interrupt_clear_bit,
    plan::{power_of_two, Supply},
    support::{mmio::Register, pci::Function},
};
use kernel::prelude::*;

/// Makes a generation's `FirmwareInfo`, `DeviceLimits` and `InitHca` the mailboxes of their commands.
macro_rules! bring_up_commands {
    ($generation:ident) => {
        impl $crate::firmware::Answer for $crate::hw::$generation::FirmwareInfo {
            const OPCODE: Opcode = Opcode::QueryFw;
        }

        impl $crate::firmware::Answer for $crate::hw::$generation::DeviceLimits {
            const OPCODE: Opcode = Opcode::QueryDevCap;
        }

        impl $crate::firmware::Command for $crate::hw::$generation::InitHca {
            type Output = ();

            fn opcode(&self) -> Opcode {
                Opcode::InitHca
            }

            fn input(&self) -> $crate::firmware::Input<'_> {
                $crate::firmware::Input::Mailbox(self.as_bytes())
            }
        }
    };
}
pub(in crate::hal) use bring_up_commands;

/// The `plan::Resources` that a `DeviceLimits` of either generation gives. The rest is zero.
macro_rules! common_resources {
    ($limits:ident, $function:expr) => {{
        use $crate::{hal::common::card::supply, plan::*};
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
            uar_bytes: power_of_two($limits.log_uar_mebibytes() + 20),
            bar2_bytes: $function.bar_len($crate::hw::common::pci::UAR_BAR),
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
    }};
}
pub(in crate::hal) use common_resources;

/// The `plan::Capabilities` that a `DeviceLimits` of either generation gives, with `resources`. The
/// ports' tables and links are left zero.
macro_rules! common_capabilities {
    ($limits:ident, $family:expr, $format:expr, $resources:expr) => {{
        use $crate::plan::*;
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
    }};
}
pub(in crate::hal) use common_capabilities;

/// An `InitHca` of either generation, with the tables that both have.
macro_rules! common_init_hca {
    ($layout:ty, $profile:expr) => {{
        use $crate::plan::TableKind::*;
        let table = |kind| $profile.table(kind);
        let log_count = |kind| table(kind).log_count().get() as u8;
        <$layout>::new()
            .with_big_endian_host(cfg!(target_endian = "big"))
            .with_check_address_vector_port(true)
            .with_qpc_base(table(Qpc).base)
            .with_log_qps(log_count(Qpc))
            .with_srqc_base(table(Srqc).base)
            .with_log_srqs(log_count(Srqc))
            .with_cqc_base(table(Cqc).base)
            .with_log_cqs(log_count(Cqc))
            .with_eqc_base(table(Eqc).base)
            .with_log_eqs(log_count(Eqc))
            .with_rdb_base(table(Rdb).base)
            .with_multicast_base(table(Mcg).base)
            .with_log_multicast_entry_size((table(Mcg).entry_bytes.trailing_zeros() as u8).into())
            .with_log_multicast_entries(log_count(Mcg))
            .with_mpt_base(table(Mpt).base)
            .with_log_mpts(log_count(Mpt))
            .with_mtt_base(table(Mtt).base)
            .with_uar_page_size($crate::hal::common::card::PAGE_SIZE_CODE)
    }};
}
pub(in crate::hal) use common_init_hca;

/// An `Mpt` of either generation for a region, but for its translation.
macro_rules! common_region {
    ($layout:ty, $keys:expr, $spec:expr) => {{
        use $crate::memory::{Access, Kind};
        let allows = |access| $spec.access.contains(access);
        <$layout>::new()
            .with_status($crate::hw::common::MPT_SOFTWARE_OWNS)
            .with_memory_io(true)
            .with_region(true)
            .with_physical(matches!($spec.kind, Kind::Physical))
            .with_local_read(true)
            .with_local_write(allows(Access::LOCAL_WRITE))
            .with_remote_read(allows(Access::REMOTE_READ))
            .with_remote_write(allows(Access::REMOTE_WRITE))
            .with_atomic(allows(Access::ATOMIC))
            .with_bind(allows(Access::BIND))
            .with_key($keys.stored)
            .with_pd($spec.pd)
            .with_start($spec.start)
            .with_length($spec.length)
    }};
}
pub(in crate::hal) use common_region;

/// The host's page size, as a shift of 4 KiB.
pub(in crate::hal) const PAGE_SIZE_CODE: u8 = (kernel::page::PAGE_SHIFT - 12) as u8;

pub(in crate::hal) fn supply(log_max: u8, log_reserved: u8) -> Supply {
    Supply {
        max: power_of_two(log_max),
        reserved: power_of_two(log_reserved),
    }
}

/// One bit of a 64-bit register in which writing a bit does something.
pub(in crate::hal) struct Strobe {
    register: Register<u32>,
    value: u32,
}

impl Strobe {
    pub(in crate::hal) fn new(function: &Function, bar: u32, offset: u64, bit: u8) -> Result<Self> {
        let (word, value) = interrupt_clear_bit(bit);
        let register = function.register(bar, offset.saturating_add(word as u64))?;
        Ok(Self { register, value })
    }

    #[inline(always)]
    pub(in crate::hal) fn fire(&self) {
        self.register.write(self.value);
    }
}
