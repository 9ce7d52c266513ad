// SPDX-License-Identifier: GPL-2.0

//! The parts of bring-up whose fields have the same names in both generations' layouts.

use crate::{
    hal::replies::Bars,
    hw::common::{
        pci::{DDR_BAR, UAR_BAR},
        registers::interrupt_clear_bit,
    },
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

pub(in crate::hal) fn bars(function: &Function) -> Bars {
    Bars {
        uar_bytes: function.bar_len(UAR_BAR),
        memory_bytes: function.bar_len(DDR_BAR),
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
