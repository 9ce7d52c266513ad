// SPDX-License-Identifier: GPL-2.0

//! Attributes, ports and user contexts.

mod counters;

use super::Hermon;
use crate::{
    bindings,
    card::Card,
    firmware::{Command, Input},
    hw::{
        common::{Opcode, Status},
        hermon::{DeviceLimits, FirmwareInfo, InitHca, SetPort, SET_NODE_DESCRIPTION},
    },
    plan::BlueFlame,
    rdma::{
        attributes::{Attributes, Features},
        context::{DevicePage, PageAccess},
        counters::CounterName,
        Abi, NodeDescription, Udata,
    },
    verbs::{self, Context, InEachSend, PortCommand},
};
use kernel::{page::PAGE_MASK, prelude::*};
use zerocopy_derive::Immutable;

/// A page list may not reach the end of its page, since the card reads ahead.
const FAST_REGISTRATION_PAGES: u32 = 511;
/// The first silicon, whose large sends do not work.
const REVISION_A0: u32 = 0xa0;
/// A rate's code is its `enum ib_rate` plus this.
const RATE_OFFSET: u8 = 5;
const SLOWEST_RATE: u8 = bindings::IB_RATE_2_5_GBPS as u8 + RATE_OFFSET;
const MTU_4096: u8 = bindings::IB_MTU_4096 as u8;

/// The pages of the file that libmlx4 maps.
const DOORBELL_PAGE: usize = 0;
const BLUEFLAME_PAGE: usize = 1;
const CLOCK_PAGE: usize = 3;

/// `struct mlx4_ib_alloc_ucontext_resp`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct ContextResponse {
    device_capabilities: u32,
    qp_table_size: u32,
    blueflame_register_bytes: u16,
    blueflame_registers: u16,
    cqe_bytes: u32,
}

/// The start of `struct mlx4_uverbs_ex_query_device_resp`. The rest is for Ethernet.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct DeviceResponse {
    /// Bit 0 says that there is a clock.
    valid_fields: u32,
    length: u32,
    clock_offset: u64,
}

/// `QUERY_HCA`.
struct QueryHca;

impl Command for QueryHca {
    type Output = InitHca;

    fn opcode(&self) -> Opcode {
        Opcode::QueryHca
    }
}

/// `SET_NODE`.
struct SetDescription<'a>(&'a NodeDescription);

impl Command for SetDescription<'_> {
    type Output = ();

    fn opcode(&self) -> Opcode {
        Opcode::SetNode
    }

    fn modifier(&self) -> u32 {
        SET_NODE_DESCRIPTION
    }

    fn input(&self) -> Input<'_> {
        Input::Mailbox(self.0)
    }
}

/// The shape of the BlueFlame pages, and how far each lies behind its UAR.
fn blueflame(card: &Card) -> Option<(BlueFlame, u64)> {
    card.capabilities
        .features
        .blueflame
        .zip(card.profile.blueflame_offset)
}

/// The page of the timestamps' clock and its offset there, if processes may read it.
fn clock(card: &Card) -> Option<(DevicePage, u64)> {
    let firmware: FirmwareInfo = card.firmware_info();
    let offset = firmware.clock() & !(PAGE_MASK as u64);
    let page = DevicePage {
        bar: super::card::bar(firmware.clock_bar()),
        offset: firmware.clock() ^ offset,
        access: PageAccess::ReadOnly,
    };
    card.limits::<DeviceLimits>()
        .user_clock()
        .then_some((page, offset))
}

impl verbs::Family for Hermon {
    const NAME: &'static str = "mlx4_";
    const ABI: Abi = Abi {
        driver_id: bindings::RDMA_DRIVER_MLX4,
        version: 4,
        match_by_pci_id: false,
    };
    const RINGS_ARE_REGIONS: bool = false;
    const EXTENDED_MANAGEMENT: bool = true;
    const DRIVER_PICKS_LANE: bool = true;
    const COUNTS_MEMBERS: bool = true;

    type Placement = InEachSend;

    fn complete_attributes(card: &Card, attributes: &mut Attributes) -> Result {
        let (limits, offered) = (card.limits::<DeviceLimits>(), &card.capabilities.features);
        let type_2_windows = offered.memory_windows && limits.type_2_windows();
        attributes.features = Features {
            masked_atomics: offered.atomics,
            ud_segmentation: offered.large_send_bytes.is_some()
                && limits.big_large_send_headers()
                && attributes.hw_ver != REVISION_A0,
            block_multicast_loopback: true,
            xrc: limits.xrc(),
            memory_extensions: offered.fast_registration
                && offered.local_invalidate
                && offered.remote_invalidate,
            reregistration: true,
            windows: offered.memory_windows,
            windows_2a: type_2_windows && !limits.type_2b_windows(),
            windows_2b: type_2_windows && limits.type_2b_windows(),
            ..attributes.features
        };
        attributes.vendor_part_id = card.function.pci().device_id().into();
        attributes.local_dma_lkey = offered.reserved_lkey;
        attributes.max_cq_moderation_count = u16::MAX;
        attributes.max_cq_moderation_period = u16::MAX;
        if attributes.features.memory_extensions {
            attributes.max_fast_reg_page_list_len = FAST_REGISTRATION_PAGES;
        }
        if offered.memory_windows {
            attributes.max_mw = attributes.max_mr;
        }
        if limits.timestamps() {
            let megahertz = card.commands.run(QueryHca)?.clock_megahertz();
            attributes.hca_core_clock = u64::from(megahertz).saturating_mul(1000);
            attributes.timestamp_mask = (1 << 48) - 1;
        }
        Ok(())
    }

    /// Asks for the largest MTU, with as many virtual lanes as the port then has buffers for.
    fn prepare_port(card: &Card, port: u8, capabilities: u32) -> Result<bool> {
        let input = SetPort::new()
            .with_capability_mask(capabilities)
            .with_set_mtu_cap(true)
            .with_mtu_cap(MTU_4096)
            .with_set_vl_cap(true);
        for lanes in [8, 4, 2] {
            let input = input.with_vl_cap(lanes);
            match card
                .commands
                .try_run(PortCommand::new(Opcode::SetPort, port, &input))?
            {
                Ok(()) => return Ok(true),
                Err(Status::ExceedsLimit) => {}
                Err(status) => {
                    dev_err!(card.dev(), "SET_PORT failed: {}\n", status.name());
                    return Err(EIO);
                }
            }
        }
        card.commands.run(PortCommand::new(
            Opcode::SetPort,
            port,
            &input.with_vl_cap(1),
        ))?;
        Ok(true)
    }

    fn open_port(card: &Card, port: u8) -> Result {
        card.commands
            .run(PortCommand::new(Opcode::InitPort, port, &()))
    }

    fn set_port(card: &Card, port: u8, capabilities: u32, reset_qkey_violations: bool) -> Result {
        let input = SetPort::new()
            .with_capability_mask(capabilities)
            .with_reset_qkey_violations(reset_qkey_violations);
        card.commands
            .run(PortCommand::new(Opcode::SetPort, port, &input))
    }

    fn announce_description(card: &Card, description: &NodeDescription) {
        // This only has the firmware send a trap. Old firmware refuses it, and we answer queries of
        // the description ourselves.
        let _ = card.commands.try_run(SetDescription(description));
    }

    fn encode_rate(rate: u8, _link: u32, supported: u16) -> u8 {
        let mut codes = (SLOWEST_RATE..=rate.saturating_add(RATE_OFFSET).min(15)).rev();
        let usable = codes.find(|&code| supported.wrapping_shr(code.into()) & 1 != 0);
        usable.unwrap_or(SLOWEST_RATE)
    }

    fn decode_rate(code: u8, _link: u32, _supported: u16) -> u8 {
        code.saturating_sub(RATE_OFFSET)
    }

    fn describe_card(card: &Card, udata: Udata<'_>) -> Result {
        let shape = blueflame(card).map(|(shape, _)| shape);
        udata.respond(&ContextResponse {
            device_capabilities: 0,
            qp_table_size: card.profile.qps.end,
            blueflame_register_bytes: shape.map_or(0, |shape| shape.register_bytes).try_into()?,
            blueflame_registers: shape
                .map_or(0, |shape| shape.registers_per_page)
                .try_into()?,
            cqe_bytes: 32,
        })
    }

    fn query_device(card: &Card, udata: Udata<'_>) -> Result {
        let length = udata.response_room().min(size_of::<DeviceResponse>());
        let clock = clock(card).filter(|_| length == size_of::<DeviceResponse>());
        udata.respond(&DeviceResponse {
            valid_fields: clock.is_some().into(),
            length: length.try_into()?,
            clock_offset: clock.map_or(0, |(_, offset)| offset),
        })
    }

    fn page_to_map(card: &Card, context: &Context, index: usize) -> Result<DevicePage> {
        let doorbells = context.doorbell_page();
        match index {
            DOORBELL_PAGE => Some(doorbells),
            BLUEFLAME_PAGE => blueflame(card).map(|(_, distance)| DevicePage {
                offset: doorbells.offset.saturating_add(distance),
                access: PageAccess::WriteCombining,
                ..doorbells
            }),
            CLOCK_PAGE => Some(clock(card).ok_or(EOPNOTSUPP)?.0),
            _ => None,
        }
        .ok_or(EINVAL)
    }

    fn counters(card: &Card, per_port: bool) -> &'static [CounterName] {
        counters::names(card, per_port)
    }

    fn read_counters(card: &Card, port: u8, values: &mut [u64]) -> Result {
        counters::read(card, port, values)
    }
}
