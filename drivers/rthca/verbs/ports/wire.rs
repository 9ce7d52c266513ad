// SPDX-License-Identifier: GPL-2.0

//! Management datagrams, as the InfiniBand specification lays them out, and the command that hands
//! one to the firmware.

#![allow(dead_code, unreachable_pub)] // `layout!` gives each field both accessors, in public.

use crate::{
    card::Card,
    firmware::{Command, Input},
    hw::{
        common::{mad_ifc, MadIfcInput, MadIfcModifier, Opcode},
        layout,
    },
    rdma::mad::Request,
};
use kernel::prelude::*;

pub(super) mod class {
    pub(crate) const SUBNET: u8 = 0x01;
    pub(crate) const PERFORMANCE: u8 = 0x04;
    pub(crate) const VENDOR_FIRST: u8 = 0x09;
    pub(crate) const VENDOR_SECOND: u8 = 0x0a;
    pub(crate) const CONGESTION: u8 = 0x21;
    pub(crate) const SUBNET_DIRECTED: u8 = 0x81;
}

pub(super) mod method {
    pub(crate) const GET: u8 = 0x01;
    pub(crate) const SET: u8 = 0x02;
    pub(crate) const TRAP: u8 = 0x05;
    pub(crate) const TRAP_REPRESS: u8 = 0x07;
}

pub(crate) mod attribute {
    pub(crate) const NODE_DESCRIPTION: u16 = 0x0010;
    pub(crate) const NODE_INFO: u16 = 0x0011;
    pub(crate) const GUID_INFO: u16 = 0x0014;
    pub(crate) const PORT_INFO: u16 = 0x0015;
    pub(crate) const PKEY_TABLE: u16 = 0x0016;
    pub(crate) const SL_TO_VL_TABLE: u16 = 0x0017;
    pub(crate) const SM_INFO: u16 = 0x0020;
    pub(crate) const FIRST_OF_VENDORS: u16 = 0xff00;
    pub(crate) const MELLANOX_PORT_INFO: u16 = 0xff90;
}

/// The attribute in a subnet management packet.
pub(crate) type Data = [u8; 64];

layout! {
    /// A datagram of any class.
    pub(super) struct Datagram[0x100] {
        base_version, with_base_version: u8 = 0x00[31:24];
        class, with_class: u8 = 0x00[23:16];
        class_version, with_class_version: u8 = 0x00[15:8];
        method, with_method: u8 = 0x00[7:0];
        /// Of a directed route: the packet is on its way back.
        returning, with_returning: bool = 0x04[31];
        status, with_status: u16 = 0x04[30:16];
        attribute, with_attribute: u16 = 0x10[31:16];
        modifier, with_modifier: u32 = 0x14[31:0];
        /// Of the subnet classes.
        data, with_data: [u8; 64] = 0x40;
    }

    pub(crate) struct NodeInfo[0x40] {
        system_image_guid, with_system_image_guid: u64 = 0x04[63:0];
        node_guid, with_node_guid: u64 = 0x0c[63:0];
        device_id, with_device_id: u16 = 0x1c[15:0];
        revision, with_revision: u32 = 0x20[31:0];
        vendor_id, with_vendor_id: u32 = 0x24[23:0];
    }

    /// In a Set, zero leaves the states, the enabled masks and the operational lanes as they are.
    pub(super) struct PortInfo[0x40] {
        gid_prefix, with_gid_prefix: u64 = 0x08[63:0];
        lid, with_lid: u16 = 0x10[31:16];
        manager_lid, with_manager_lid: u16 = 0x10[15:0];
        capabilities, with_capabilities: u32 = 0x14[31:0];
        has_extended_speeds, with_has_extended_speeds: bool = 0x14[14];
        width_enabled, with_width_enabled: u8 = 0x1c[23:16];
        width_supported, with_width_supported: u8 = 0x1c[15:8];
        width_active, with_width_active: u8 = 0x1c[7:0];
        speed_supported, with_speed_supported: u8 = 0x20[31:28];
        state, with_state: u8 = 0x20[27:24];
        physical_state, with_physical_state: u8 = 0x20[23:20];
        down_default_state, with_down_default_state: u8 = 0x20[19:16];
        lmc, with_lmc: u8 = 0x20[10:8];
        speed_active, with_speed_active: u8 = 0x20[7:4];
        speed_enabled, with_speed_enabled: u8 = 0x20[3:0];
        neighbour_mtu, with_neighbour_mtu: u8 = 0x24[31:28];
        manager_service_level, with_manager_service_level: u8 = 0x24[27:24];
        lanes, with_lanes: u8 = 0x24[23:20];
        init_type_reply, with_init_type_reply: u8 = 0x28[23:20];
        mtu, with_mtu: u8 = 0x28[19:16];
        operational_lanes, with_operational_lanes: u8 = 0x28[7:4];
        pkey_violations, with_pkey_violations: u16 = 0x2c[15:0];
        qkey_violations, with_qkey_violations: u16 = 0x30[31:16];
        client_reregister, with_client_reregister: bool = 0x30[7];
        subnet_timeout, with_subnet_timeout: u8 = 0x30[4:0];
        extended_speed_active, with_extended_speed_active: u8 = 0x3c[15:12];
        extended_speed_enabled, with_extended_speed_enabled: u8 = 0x3c[4:0];
    }

    /// Mellanox's extension of PortInfo.
    pub(super) struct MellanoxPortInfo[0x40] {
        fdr10_supported, with_fdr10_supported: bool = 0x04[0];
        fdr10_enabled, with_fdr10_enabled: bool = 0x08[0];
        fdr10_active, with_fdr10_active: bool = 0x0c[0];
    }
}

/// `MAD_IFC`.
pub(super) struct MadIfc {
    mailbox: MadIfcInput,
    modifier: MadIfcModifier,
    flags: u8,
}

impl MadIfc {
    fn local(port: u8, datagram: &Datagram) -> Self {
        Self {
            mailbox: MadIfcInput::new().with_mad(zerocopy::transmute!(*datagram)),
            modifier: MadIfcModifier::new().with_port(port),
            flags: mad_ifc::IGNORE_MKEY | mad_ifc::IGNORE_BKEY,
        }
    }

    /// Passes on `datagram`, which is the request's or an edited copy. The sender's LID goes into
    /// the mailbox as well as the modifier if `lid_in_mailbox`.
    pub(super) fn new(request: &Request<'_>, datagram: &Datagram, lid_in_mailbox: bool) -> Self {
        let mut command = Self::local(request.port, datagram);
        let Some(origin) = &request.origin else {
            return command;
        };
        let unless = |checked, flag| if checked { 0 } else { flag };
        command.flags = mad_ifc::HAS_SENDER
            | unless(request.check_mkey, mad_ifc::IGNORE_MKEY)
            | unless(request.check_bkey, mad_ifc::IGNORE_BKEY);
        command.modifier = command.modifier.with_remote_lid(origin.lid);
        command.mailbox = (command.mailbox)
            .with_local_qpn(origin.local_qp)
            .with_remote_qpn(origin.remote_qp)
            .with_service_level(origin.service_level)
            .with_path_bits(origin.path_bits)
            .with_remote_lid(if lid_in_mailbox { origin.lid } else { 0 })
            .with_pkey_index(origin.pkey_index);
        if let Some(grh) = origin.grh {
            command.mailbox = command.mailbox.with_has_grh(true).with_grh(*grh);
        }
        command
    }
}

impl Command for MadIfc {
    type Output = Datagram;

    fn opcode(&self) -> Opcode {
        Opcode::MadIfc
    }

    fn modifier(&self) -> u32 {
        self.modifier.word(0)
    }

    fn opcode_modifier(&self) -> u8 {
        self.flags
    }

    fn input(&self) -> Input<'_> {
        Input::Mailbox(self.mailbox.as_bytes())
    }
}

/// Our own requests to the subnet management agent of one port.
#[derive(Clone, Copy)]
pub(crate) struct Agent<'a> {
    pub(crate) card: &'a Card,
    pub(crate) port: u8,
}

impl Agent<'_> {
    /// Reads an attribute, unless the agent refuses.
    pub(super) fn try_get<T: FromBytes>(&self, attribute: u16, modifier: u32) -> Result<Option<T>> {
        let reply = self.exchange(method::GET, attribute, modifier, [0; 64])?;
        let value = T::read_from_bytes(&reply.data()).map_err(|_| EINVAL)?;
        Ok((reply.status() == 0).then_some(value))
    }

    /// Reads an attribute.
    pub(crate) fn get<T: FromBytes>(&self, attribute: u16, modifier: u32) -> Result<T> {
        let value = self.try_get(attribute, modifier)?;
        value.ok_or_else(|| self.refused("Get", attribute, EIO))
    }

    /// Writes an attribute whose modifier is the port.
    pub(super) fn set(&self, attribute: u16, data: Data) -> Result {
        match self
            .exchange(method::SET, attribute, self.port.into(), data)?
            .status()
        {
            0 => Ok(()),
            _ => Err(self.refused("Set", attribute, EINVAL)),
        }
    }

    fn refused(&self, method: &str, attribute: u16, error: Error) -> Error {
        let (dev, port) = (self.card.dev(), self.port);
        dev_warn_limited!(
            dev,
            "port {} refused a {} of attribute {:#x}\n",
            port,
            method,
            attribute
        );
        error
    }

    fn exchange(&self, method: u8, attribute: u16, modifier: u32, data: Data) -> Result<Datagram> {
        let request = Datagram::new()
            .with_base_version(1)
            .with_class(class::SUBNET)
            .with_class_version(1)
            .with_method(method)
            .with_attribute(attribute)
            .with_modifier(modifier)
            .with_data(data);
        self.card.commands.run(MadIfc::local(self.port, &request))
    }
}
