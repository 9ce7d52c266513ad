// SPDX-License-Identifier: GPL-2.0

//! Starting the card and its ports.

use hw::common::{table_base, MttEntry, MulticastGroup, MAILBOX_SIZE};
use hw::infinihost::{InitHca, InitPort, Mpt, SetPort, RDB_ENTRY_SIZE};

use super::InfiniHost;
use crate::engine::{Command, Hca, Outcome, Profile, Role, Table};
use crate::fabric::{Fabric, PortSettings};
use crate::journal::Breach;
use crate::options::Model;
use crate::require;

/// The table of Arbel's doorbell records.
pub(super) const UAR_CONTEXTS: &str = "uarc";
/// The table of incoming reads and atomics.
pub(super) const RDB: &str = "rdb";

const UAR_SIZE: u64 = 4096;

impl InfiniHost {
    pub(super) fn init_hca(&mut self, hca: &mut Hca, command: &Command) -> Outcome {
        let init: InitHca = command.read(&hca.memory)?;
        let limits = self.chip.limits;
        for (name, log, most) in [
            ("QPs", init.log_qps(), limits.log_max_qps()),
            ("SRQs", init.log_srqs(), limits.log_max_srqs()),
            ("CQs", init.log_cqs(), limits.log_max_cqs()),
            ("EQs", init.log_eqs(), limits.log_max_eqs()),
            ("MPTs", init.log_mpts(), limits.log_max_mpts()),
            (
                "multicast groups",
                init.log_multicast_entries(),
                limits.log_max_groups(),
            ),
            (
                "UARs",
                init.log_uars(),
                (self.chip.doorbell_bar_size() / UAR_SIZE).ilog2() as u8,
            ),
        ] {
            require!(
                log <= most,
                "2^{log} {name} are more than the card's 2^{most}"
            );
        }
        require!(!init.big_endian_host(), "the host is little-endian");
        require!(init.uar_page_size() == 0, "the host's pages have 4 KiB");
        require!(init.ipoib_checksum() == 0, "checksums are not offered");
        require!(
            !init.sinai_key_rule() || self.chip.model == Model::Sinai,
            "only Sinai has a key rule"
        );
        self.sinai_key_rule = init.sinai_key_rule();
        hca.start_within(self.profile(&init)?, self.chip.table_memory())
    }

    fn profile(&self, init: &InitHca) -> Result<Profile, Breach> {
        let limits = self.chip.limits;
        let table = |name, role, base, size: u16, log| {
            Table::new(name, role, table_base(base), size.into(), log)
        };
        let log_group_size = init.log_multicast_entry_size().into();
        let group_sizes = MulticastGroup::SIZE.ilog2() + 1..=MAILBOX_SIZE.ilog2();
        require!(
            group_sizes.contains(&log_group_size),
            "a multicast entry has 2^{log_group_size} bytes"
        );
        require!(
            init.mtt_segment_size() < 8,
            "an MTT segment has 64 << {} bytes",
            init.mtt_segment_size()
        );
        let segment = if self.chip.is_mem_free() {
            1
        } else {
            8 << init.mtt_segment_size()
        };
        let reserved_qps = 1 << limits.log_reserved_qps();

        let mut profile = Profile {
            tables: vec![
                table(
                    "qpc",
                    Role::Qp,
                    init.qpc_base(),
                    limits.qpc_entry_size(),
                    init.log_qps(),
                )
                .reserving(reserved_qps),
                table(
                    "eqpc",
                    Role::Qp,
                    init.extended_qpc_base(),
                    limits.extended_qpc_entry_size(),
                    init.log_qps(),
                )
                .reserving(reserved_qps),
                table(
                    "srqc",
                    Role::Srq,
                    init.srqc_base(),
                    limits.srqc_entry_size(),
                    init.log_srqs(),
                )
                .reserving(1 << limits.log_reserved_srqs()),
                table(
                    "cqc",
                    Role::Cq,
                    init.cqc_base(),
                    limits.cqc_entry_size(),
                    init.log_cqs(),
                )
                .reserving(1 << limits.log_reserved_cqs()),
                table(
                    "eqc",
                    Role::Eq,
                    init.eqc_base(),
                    limits.eqc_entry_size(),
                    init.log_eqs(),
                )
                // The vendor's description and iPXE have this as a count. Linux takes it for a log.
                .reserving(limits.log_reserved_eqs().into()),
                table(
                    "mpt",
                    Role::Mpt,
                    init.mpt_base(),
                    Mpt::SIZE as u16,
                    init.log_mpts(),
                )
                .reserving(1 << limits.log_reserved_mpts()),
                table(
                    "mcg",
                    Role::Multicast,
                    init.multicast_base(),
                    1 << log_group_size,
                    init.log_multicast_entries(),
                ),
                Table::open_ended("mtt", Role::Mtt, init.mtt_base(), MttEntry::SIZE as u64)
                    .reserving(segment << limits.log_reserved_mtts()),
                Table::open_ended(RDB, Role::Other, init.rdb_base(), RDB_ENTRY_SIZE as u64),
                Table::open_ended(
                    "uar_scratch",
                    Role::Other,
                    init.uar_scratch_base(),
                    limits.uar_scratch_entry_size().into(),
                ),
            ],
            multicast_hash_size: init.multicast_hash_size(),
            uars: limits.reserved_uars().into()..(self.chip.doorbell_bar_size() / UAR_SIZE) as u32,
            settings: Default::default(),
        };
        if self.chip.is_mem_free() {
            require!(
                init.log_uar_context_pages() <= 20,
                "a UAR context has 2^{} pages",
                init.log_uar_context_pages()
            );
            let size = UAR_SIZE << init.log_uar_context_pages();
            profile.tables.push(Table {
                may_follow_icm: true,
                ..Table::new(
                    UAR_CONTEXTS,
                    Role::Other,
                    init.uar_context_base(),
                    size,
                    init.log_uars(),
                )
            });
            profile.uars.end = 1 << init.log_uars();
            profile
                .settings
                .insert("sinai_key_rule", init.sinai_key_rule().into());
        } else {
            profile.settings.insert("mtts_per_seg", segment);
        }
        Ok(profile)
    }

    pub(super) fn init_port(
        &self,
        hca: &mut Hca,
        fabric: &mut Fabric,
        command: &Command,
    ) -> Outcome {
        let (port, init): (_, InitPort) = (hca.port(command.number)?, command.read(&hca.memory)?);
        let (limits, node) = (self.chip.limits, &hca.memory.spec.node);
        for (name, value, most) in [
            ("MTU", init.mtu_cap().into(), limits.max_mtu().into()),
            (
                "width",
                init.width_cap().into(),
                limits.max_port_width().into(),
            ),
            ("lane count", init.vl_cap().into(), limits.max_vls().into()),
            ("GID count", init.gids(), node.gids),
            ("P_Key count", init.pkeys(), node.pkeys),
        ] {
            require!(
                (1..=most).contains(&value),
                "the {name} is {value}, not from 1 to {most}"
            );
        }
        let settings = PortSettings {
            system_image_guid: init
                .set_system_image_guid()
                .then(|| init.system_image_guid()),
            node_guid: init.set_node_guid().then(|| init.node_guid()),
            port_guid: init.set_port_guid().then(|| init.port_guid()),
            mtu_cap: Some(init.mtu_cap()),
            vl_cap: Some(init.vl_cap()),
            width_cap: Some(init.width_cap()),
            gids: Some(init.gids()),
            pkeys: Some(init.pkeys()),
            ..PortSettings::default()
        };
        fabric.configure(port, settings);
        fabric.open(port);
        Ok(0)
    }
}

pub(super) fn set_port(hca: &mut Hca, fabric: &mut Fabric, command: &Command) -> Outcome {
    let (port, set): (_, SetPort) = (hca.port(command.number)?, command.read(&hca.memory)?);
    let settings = PortSettings {
        capability_mask: Some(set.capability_mask()),
        system_image_guid: set.set_system_image_guid().then(|| set.system_image_guid()),
        reset_qkey_violations: set.reset_qkey_violations(),
        ..PortSettings::default()
    };
    fabric.configure(port, settings);
    Ok(0)
}

/// One of the tables that the engine knows nothing of.
pub(super) fn table<'a>(profile: &'a Profile, name: &str) -> Result<&'a Table, Breach> {
    profile
        .tables
        .iter()
        .find(|table| table.name == name)
        .ok_or_else(|| crate::breach!("there is no {name} table"))
}
