// SPDX-License-Identifier: GPL-2.0

//! The commands that start the card and its ports.

use std::collections::BTreeMap;

use hw::common::{table_base, Status};
use hw::hermon::{
    CmptPart, InitHca, SensedProtocol, SetPort, StaticConfig, QUERY_STATIC_CONFIG,
    SET_NODE_DESCRIPTION, SPECIAL_QPS,
};
use zerocopy::IntoBytes;

use super::model::{CLOCK_MEGAHERTZ, MTU_4096};
use super::{Hermon, FIRST_QUEUE_UAR};
use crate::engine::{Command, Hca, Outcome, Profile, Role, Table};
use crate::fabric::{Fabric, PortId, PortSettings, PortState};
use crate::journal::Breach;
use crate::options::Protocols;
use crate::require;

impl Hermon {
    pub(super) fn init_hca(&mut self, hca: &mut Hca, command: &Command) -> Outcome {
        let input: InitHca = command.read(&hca.memory)?;
        let limits = &self.model.limits;
        require!(
            input.version() == InitHca::VERSION,
            "the version is {}",
            input.version()
        );
        require!(
            !input.big_endian_host() && input.uar_page_size() == 0,
            "the host is little-endian, with 4 KiB pages"
        );
        for (name, asked, offered) in [
            ("64-byte CQEs", input.large_cqes(), limits.large_cqes()),
            ("64-byte EQEs", input.large_eqes(), limits.large_eqes()),
            ("traffic counters", input.counters(), limits.counters()),
            (
                "unicast steering",
                input.unicast_steering(),
                limits.unicast_steering(),
            ),
        ] {
            require!(offered || !asked, "the card does not offer {name}");
        }
        for (name, asked, most) in [
            ("QPs", input.log_qps(), limits.log_max_qps()),
            ("SRQs", input.log_srqs(), limits.log_max_srqs()),
            ("CQs", input.log_cqs(), limits.log_max_cqs()),
            ("EQs", input.log_eqs(), limits.log_max_eqs()),
            ("MPT entries", input.log_mpts(), limits.log_max_mpts()),
            ("UARs", input.log_uars(), limits.log_uar_mebibytes() + 8),
            (
                "multicast entries",
                input.log_multicast_entries(),
                limits.log_max_groups(),
            ),
            (
                "hash buckets",
                input.log_multicast_hash_size(),
                input.log_multicast_entries(),
            ),
            ("bytes for a group", input.log_multicast_entry_size(), 12),
        ] {
            require!(asked <= most, "2^{asked} {name} are more than 2^{most}");
        }
        hca.start(Profile {
            tables: self.tables(&input),
            multicast_hash_size: 1 << input.log_multicast_hash_size(),
            uars: FIRST_QUEUE_UAR..1 << input.log_uars(),
            settings: BTreeMap::from([
                ("rdb_per_qp", 1 << input.log_rdbs_per_qp()),
                ("num_uar", 1 << input.log_uars()),
            ]),
        })?;
        self.settings = input;
        self.regions = Default::default();
        Ok(0)
    }

    fn tables(&self, input: &InitHca) -> Vec<Table> {
        let limits = &self.model.limits;
        let qps = (Role::Qp, input.log_qps(), limits.log_reserved_qps());
        let srqs = (Role::Srq, input.log_srqs(), limits.log_reserved_srqs());
        let cqs = (Role::Cq, input.log_cqs(), limits.log_reserved_cqs());
        let eqs = (Role::Eq, input.log_eqs(), limits.log_reserved_eqs());
        let mpts = (Role::Mpt, input.log_mpts(), limits.log_reserved_mpts());
        let table =
            |name, (role, log_entries, log_reserved): (Role, u8, u8), base, entry_size: u16| {
                Table::new(name, role, table_base(base), entry_size.into(), log_entries)
                    .reserving(1 << log_reserved)
            };
        let cmpt = |name, kind, part: CmptPart| {
            let size = limits.cmpt_entry_size();
            table(
                name,
                kind,
                input.cmpt_base().wrapping_add(part.offset(size)),
                size,
            )
        };
        let group_size = 1 << input.log_multicast_entry_size();
        let mut tables = vec![
            table("qpc", qps, input.qpc_base(), limits.qpc_entry_size()),
            table(
                "altc",
                qps,
                input.alternate_path_base(),
                limits.alternate_path_entry_size(),
            ),
            table(
                "auxc",
                qps,
                input.auxiliary_base(),
                limits.auxiliary_entry_size(),
            ),
            table("srqc", srqs, input.srqc_base(), limits.srqc_entry_size()),
            table("cqc", cqs, input.cqc_base(), limits.cqc_entry_size()),
            table("eqc", eqs, input.eqc_base(), limits.eqc_entry_size()),
            table("mpt", mpts, input.mpt_base(), limits.mpt_entry_size()),
            cmpt("qp_cmpt", qps, CmptPart::Qp),
            cmpt("srq_cmpt", srqs, CmptPart::Srq),
            cmpt("cq_cmpt", cqs, CmptPart::Cq),
            cmpt("eq_cmpt", eqs, CmptPart::Eq),
            Table::open_ended(
                "mtt",
                Role::Mtt,
                input.mtt_base(),
                limits.mtt_entry_size().into(),
            )
            .reserving(1 << limits.log_reserved_mtts()),
            Table::new(
                "mcg",
                Role::Multicast,
                input.multicast_base(),
                group_size,
                input.log_multicast_entries(),
            ),
        ];
        // iPXE answers no reads, and gives no table for them.
        if input.rdb_base() != 0 {
            tables.push(table(
                "rdb",
                qps,
                input.rdb_base(),
                limits.rdb_entry_size() << input.log_rdbs_per_qp(),
            ));
        }
        tables
    }

    pub(super) fn query_hca(&self, hca: &Hca, command: &Command) -> Outcome {
        command.answer(
            &hca.memory,
            self.settings
                .with_clock_megahertz(CLOCK_MEGAHERTZ)
                .as_bytes(),
        )
    }

    pub(super) fn query_port(&self, hca: &Hca, fabric: &Fabric, command: &Command) -> Outcome {
        let up = fabric.port(hca.port(command.number)?).state() != PortState::Down;
        command.answer(
            &hca.memory,
            self.model
                .port_limits(command.number)
                .with_link_up(up)
                .as_bytes(),
        )
    }

    pub(super) fn sense_port(&self, hca: &Hca, command: &Command) -> Outcome {
        hca.port(command.number)?;
        let sensed = match self.model.protocols(command.number) {
            Protocols::Eth => SensedProtocol::Ethernet,
            Protocols::Ib | Protocols::Vpi => SensedProtocol::InfiniBand,
        };
        Ok(sensed.code().into())
    }

    fn infiniband_port(&self, hca: &Hca, command: &Command) -> Result<PortId, Breach> {
        let infiniband =
            command.variant == 0 && self.model.protocols(command.number) != Protocols::Eth;
        require!(infiniband, "the virtual card has no Ethernet data path");
        hca.port(command.number)
    }

    pub(super) fn init_port(&self, hca: &Hca, fabric: &mut Fabric, command: &Command) -> Outcome {
        fabric.open(self.infiniband_port(hca, command)?);
        Ok(0)
    }

    pub(super) fn set_port(&self, hca: &Hca, fabric: &mut Fabric, command: &Command) -> Outcome {
        let port = self.infiniband_port(hca, command)?;
        let input: SetPort = command.read(&hca.memory)?;
        let node = &hca.memory.spec.node;
        let mtu_cap = input.set_mtu_cap().then(|| input.mtu_cap());
        let lanes = input.set_vl_cap().then(|| input.vl_cap());
        let gids = input.set_gids().then(|| input.gids());
        let pkeys = input.set_pkeys().then(|| input.pkeys());
        require!(
            mtu_cap.is_none_or(|mtu| (1..=node.mtu_cap).contains(&mtu)),
            "there is no MTU {mtu_cap:?}"
        );
        require!(
            lanes.is_none_or(u8::is_power_of_two),
            "a port cannot have {lanes:?} lanes"
        );
        require!(
            gids <= Some(node.gids) && pkeys <= Some(node.pkeys),
            "the GID or P_Key table is too long"
        );
        // Only a ConnectX-3 has the buffers for eight lanes of the largest packets.
        if (mtu_cap, lanes) == (Some(MTU_4096), Some(8)) && !self.model.third_generation {
            return Err(Status::ExceedsLimit.into());
        }
        let settings = PortSettings {
            capability_mask: Some(input.capability_mask()),
            mtu_cap,
            vl_cap: lanes.map(|lanes| lanes.ilog2() as u8 + 1),
            gids,
            pkeys,
            reset_qkey_violations: input.reset_qkey_violations(),
            ..PortSettings::default()
        };
        fabric.configure(port, settings);
        Ok(0)
    }
}

pub fn static_config(hca: &Hca, fabric: &Fabric, command: &Command) -> Outcome {
    if command.variant == QUERY_STATIC_CONFIG {
        let gid = fabric
            .port(hca.port(command.number >> 8)?)
            .gid(0)
            .unwrap_or_default();
        let guid = u128::from_be_bytes(gid) as u64;
        let answer = StaticConfig::new()
            .with_port_guid_high((guid >> 32) as u32)
            .with_port_guid_low(guid as u32);
        return command.answer(&hca.memory, answer.as_bytes());
    }
    let input: StaticConfig = command.read(&hca.memory)?;
    require!(input.page_size() == 0, "the smallest page stays at 4 KiB");
    Ok(0)
}

pub fn set_node(hca: &Hca, fabric: &mut Fabric, command: &Command) -> Outcome {
    require!(
        command.number == SET_NODE_DESCRIPTION,
        "only the description can be set"
    );
    let text = command.read_bytes(&hca.memory, 64)?;
    fabric.describe(
        hca.port(1)?,
        String::from_utf8_lossy(&text).trim_end_matches('\0'),
    );
    Ok(0)
}

pub fn special_qps(hca: &mut Hca, command: &Command) -> Outcome {
    require!(
        command.number % SPECIAL_QPS == 0,
        "the first QP is not a multiple of {SPECIAL_QPS}"
    );
    let first = (command.number != 0).then_some(command.number);
    hca.set_special_qps(0, first)?;
    hca.set_special_qps(1, first.map(|first| first + 2))?;
    Ok(0)
}
