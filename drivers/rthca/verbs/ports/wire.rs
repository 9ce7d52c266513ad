// SPDX-License-Identifier: GPL-2.0

//! The command that hands a management datagram to the firmware.

#![allow(dead_code, unreachable_pub)] // `layout!` gives each field both accessors, in public.

use crate::{
    card::Card,
    firmware::{Command, Input},
    hw::common::{
        mad_ifc,
        subnet::{class, method, Data, Datagram},
        MadIfcInput, MadIfcModifier, Opcode,
    },
    rdma::mad::Request,
};
use kernel::prelude::*;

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

    /// Writes an attribute.
    pub(super) fn set(&self, attribute: u16, modifier: u32, data: Data) -> Result {
        match self
            .exchange(method::SET, attribute, modifier, data)?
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
