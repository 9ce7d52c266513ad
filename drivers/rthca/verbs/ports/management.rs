// SPDX-License-Identifier: GPL-2.0

//! Management datagrams for the firmware's agents.
//!
//! The card hands every datagram to the host, which hands it back by command. On the way we hold
//! the link policy, keep the cache right, and raise the events that the card has none for.

use super::{
    cache::Cache,
    wire::{Agent, MadIfc},
    Ports,
};
use crate::{
    hw::common::{
        subnet::{attribute, class, method, Datagram, MellanoxPortInfo, PortInfo},
        Status,
    },
    rdma::{
        self,
        event::PortEvent,
        mad::{Mad, Outcome, Request},
        Driver,
    },
    verbs::{Device, Family},
};
use kernel::prelude::*;
use zerocopy::transmute;

fn is_subnet(datagram: &Datagram) -> bool {
    matches!(datagram.class(), class::SUBNET | class::SUBNET_DIRECTED)
}

/// Whether the firmware has an agent for a datagram.
fn is_for_firmware<F: Family>(datagram: &Datagram) -> bool {
    let reads_or_writes = matches!(datagram.method(), method::GET | method::SET);
    match datagram.class() {
        class::SUBNET | class::SUBNET_DIRECTED => match datagram.attribute() {
            attribute::SM_INFO => false,
            attribute::FIRST_OF_VENDORS.. if !F::EXTENDED_MANAGEMENT => false,
            _ => reads_or_writes || datagram.method() == method::TRAP_REPRESS,
        },
        class::PERFORMANCE | class::VENDOR_FIRST | class::VENDOR_SECOND => reads_or_writes,
        class::CONGESTION => reads_or_writes && F::EXTENDED_MANAGEMENT,
        _ => false,
    }
}

impl<F: Family> Ports<F> {
    /// The firmware's answer, unless it drops the datagram, as for a wrong M_Key.
    fn pass_on(&self, request: &Request<'_>, datagram: &Datagram) -> Result<Option<Datagram>> {
        let command = MadIfc::new(request, datagram, !F::EXTENDED_MANAGEMENT);
        match self.card.commands.try_run(command)? {
            Ok(reply) => Ok(Some(reply)),
            Err(Status::BadPacket) => Ok(None),
            Err(status) => {
                dev_warn_limited!(self.card.dev(), "MAD_IFC failed: {}\n", status.name());
                Err(EIO)
            }
        }
    }

    /// Passes on a Set of the subnet class.
    fn set(&self, request: &Request<'_>, mut set: Datagram) -> Result<Option<Datagram>> {
        // These two can be set through the card's other port.
        let number = match (set.attribute(), set.modifier() as u8) {
            (attribute::PORT_INFO | attribute::MELLANOX_PORT_INFO, named @ 1..) => named,
            _ => request.port,
        };
        let (port, agent) = self.get(number).or_else(|_| self.get(request.port))?;
        let mut cache = port.lock();
        let policy = self.policy(agent.port);
        match set.attribute() {
            attribute::PORT_INFO => {
                set = set.with_data(transmute!(
                    policy.impose(transmute!(set.data()), &cache.info)
                ));
            }
            attribute::MELLANOX_PORT_INFO if policy.speed != 0 => {
                let now = agent.try_get(attribute::MELLANOX_PORT_INFO, agent.port.into())?;
                let supported = now.is_some_and(|now: MellanoxPortInfo| now.fdr10_supported());
                set = set.with_data(transmute!(
                    policy.impose_fdr10(transmute!(set.data()), supported)
                ));
            }
            _ => {}
        }

        let reply = self.pass_on(request, &set);
        // A Set that is refused for one field may still have changed others.
        let accepted = match &reply {
            Ok(None) => return reply,
            Ok(Some(reply)) if reply.status() == 0 => Some(reply.data()),
            _ => None,
        };
        match set.attribute() {
            attribute::PORT_INFO => {
                let asked: PortInfo = transmute!(set.data());
                self.port_was_set(&mut cache, agent, accepted.map(|data| transmute!(data)))?;
                port.note_rate(&cache.info);
                if asked.client_reregister() && accepted.is_some() {
                    self.events.port(agent.port, PortEvent::ClientReregister);
                }
            }
            attribute::PKEY_TABLE => {
                cache.pkeys.store(set.modifier(), accepted);
                self.events.port(agent.port, PortEvent::PkeyChanged);
            }
            attribute::GUID_INFO => {
                cache.guids.store(set.modifier(), accepted);
                self.events.port(agent.port, PortEvent::GidChanged);
            }
            attribute::SL_TO_VL_TABLE if F::DRIVER_PICKS_LANE => port.read_lanes(agent)?,
            _ => {}
        }
        reply
    }

    /// Takes note of the PortInfo that a Set left, reading it if the reply does not tell.
    fn port_was_set(&self, cache: &mut Cache, agent: Agent<'_>, now: Option<PortInfo>) -> Result {
        let before = cache.info;
        // The states may still be on their way to what was asked, so a query must look again.
        cache.expire();
        cache.info = match now {
            Some(now) => now,
            None => agent.get(attribute::PORT_INFO, agent.port.into())?,
        };
        if cache.info.gid_prefix() != before.gid_prefix() {
            self.events.port(agent.port, PortEvent::GidChanged);
        }
        if (cache.info.lid(), cache.info.lmc()) != (before.lid(), before.lmc()) {
            self.events.port(agent.port, PortEvent::LidChanged);
        }
        Ok(())
    }

    /// The card gives the host its own traps as datagrams from LID 0.
    fn forward_trap(&self, number: u8) -> Result<Outcome> {
        let info = self.get(number)?.0.lock().info;
        Ok(match info.manager_lid() {
            0 => Outcome::Consumed,
            lid => Outcome::Forward {
                lid,
                service_level: info.manager_service_level(),
            },
        })
    }
}

impl<F: Family> rdma::mad::Operations for Device<F> {
    fn process_mad(&self, request: &Request<'_>, reply: &mut Mad) -> Result<Outcome> {
        let datagram: Datagram = transmute!(*request.mad);
        if datagram.method() == method::TRAP && request.origin.is_some_and(|from| from.lid == 0) {
            return self.ports.forward_trap(request.port);
        }
        if !is_for_firmware::<F>(&datagram) {
            return Ok(Outcome::Unclaimed);
        }
        let answer = match is_subnet(&datagram) && datagram.method() == method::SET {
            true => self.ports.set(request, datagram)?,
            false => self.ports.pass_on(request, &datagram)?,
        };
        let Some(mut answer) = answer else {
            return Ok(Outcome::Unclaimed);
        };
        if datagram.method() == method::TRAP_REPRESS {
            return Ok(Outcome::Consumed);
        }
        let describes_node = datagram.attribute() == attribute::NODE_DESCRIPTION;
        if is_subnet(&datagram) && describes_node && answer.status() == 0 {
            answer = answer.with_data(self.description());
        }
        if datagram.class() == class::SUBNET_DIRECTED {
            answer = answer.with_returning(true);
        }
        *reply = transmute!(answer);
        Ok(Outcome::Reply)
    }
}
