// SPDX-License-Identifier: GPL-2.0

//! One port of a card or a switch: reading and setting its speeds and widths.

use super::smp::{Client, Refused, Route};
use anyhow::{ensure, Result};
use hw::common::subnet::{
    attribute,
    enabled::{ALL_SPEEDS, NO_EXTENDED_SPEEDS},
    MellanoxPortInfo, NodeInfo, PortInfo, POLLING,
};
use port_policy::{Guid, Mask, Modes, Speeds, Widths};
use serde::Serialize;
use std::fmt;
use zerocopy::transmute;

const SWITCH: u8 = 2;

/// Names a port, for people and for programs.
#[derive(Clone, Serialize)]
pub struct Name {
    /// The port's own GUID. A switch's ports share one.
    pub guid: Guid,
    pub node_guid: Guid,
    pub port: u8,
    pub switch: bool,
    pub description: String,
}

impl Name {
    pub fn key(&self) -> Key {
        (self.node_guid.0, self.port)
    }
}

/// The node's GUID and the port's number.
pub type Key = (u64, u8);

/// Starts with the port as a policy file would name it.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            guid,
            port,
            description,
            ..
        } = self;
        match self.switch {
            true => write!(f, "{guid}/{port} {description:?}"),
            false => write!(f, "{guid} {description:?} port {port}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Down,
    Init,
    Armed,
    Active,
}

/// What a port said of itself.
#[derive(Clone, Copy)]
pub struct Status {
    pub info: PortInfo,
    pub state: State,
    pub supported: Modes,
    pub enabled: Modes,
    /// What the link runs at, while it is up.
    pub active: Option<Modes>,
}

/// How to talk to a port's agent, and what it can do.
#[derive(Clone)]
pub struct Agent {
    pub route: Route,
    /// The number of ports, if the node is a switch.
    pub switch_ports: Option<u8>,
    pub maps_service_levels: bool,
    has_extended_speeds: bool,
    may_have_fdr10: bool,
}

impl Agent {
    pub fn read(client: &mut Client, route: Route, node: &NodeInfo) -> Result<Self> {
        let switch_ports = (node.node_type() == SWITCH).then_some(node.ports());
        // Only port 0 of a switch has capabilities.
        let number = switch_ports.map_or(node.local_port(), |_| 0);
        let info: PortInfo = client.get(&route, attribute::PORT_INFO, number.into())?;
        Ok(Self {
            route,
            switch_ports,
            maps_service_levels: info.maps_service_levels(),
            has_extended_speeds: info.has_extended_speeds(),
            // The attribute is the vendor's own: ConnectX-3, SwitchX and their successors have it.
            may_have_fdr10: matches!(
                node.device_id(),
                0x1003..=0x101b | 0xa2d2 | 0xc738..=0xc73b | 0xc839 | 0xcb20 | 0xcf08 | 0xcf09 | 0xd2f0
            ),
        })
    }

    fn port_info(&self, client: &mut Client, number: u8) -> Result<PortInfo> {
        client.get(
            &self.route,
            attribute::PORT_INFO,
            PortInfo::modifier(number, self.has_extended_speeds),
        )
    }

    fn mellanox_port_info(&self, client: &mut Client, number: u8) -> Result<MellanoxPortInfo> {
        if !self.may_have_fdr10 {
            return Ok(MellanoxPortInfo::new());
        }
        match client.get(&self.route, attribute::MELLANOX_PORT_INFO, number.into()) {
            Err(error) if error.is::<Refused>() => Ok(MellanoxPortInfo::new()),
            answer => answer,
        }
    }

    pub fn status(&self, client: &mut Client, number: u8) -> Result<Status> {
        let info = self.port_info(client, number)?;
        let fdr10 = self.mellanox_port_info(client, number)?;
        let extended = |field| match field {
            NO_EXTENDED_SPEEDS => 0,
            _ if !self.has_extended_speeds => 0,
            mask => mask,
        };
        let modes = |base, fdr10, field, widths| Modes {
            speeds: Speeds::from_fields(base, fdr10, extended(field)),
            widths: Widths(widths),
        };
        let supported = modes(
            info.speed_supported(),
            fdr10.fdr10_supported(),
            info.extended_speed_supported(),
            info.width_supported(),
        );
        let enabled = modes(
            info.speed_enabled(),
            fdr10.fdr10_enabled(),
            info.extended_speed_enabled(),
            info.width_enabled(),
        );
        let active = modes(
            info.speed_active(),
            fdr10.fdr10_active(),
            info.extended_speed_active(),
            info.width_active(),
        );
        let state = match info.state() {
            2 => State::Init,
            3 => State::Armed,
            4 => State::Active,
            _ => State::Down,
        };
        Ok(Status {
            info,
            state,
            supported,
            enabled: enabled & supported,
            active: active.best().filter(|_| state != State::Down),
        })
    }
}

pub struct Port {
    pub name: Name,
    pub agent: Agent,
    /// As the sweep found it.
    pub status: Status,
}

impl Port {
    pub fn read(&self, client: &mut Client) -> Result<Status> {
        self.agent.status(client, self.name.port)
    }

    /// A Set carries every field, so it starts from values that were read just now.
    pub fn edit(&self, client: &mut Client, edit: impl FnOnce(PortInfo) -> PortInfo) -> Result<()> {
        let now = self.agent.port_info(client, self.name.port)?;
        ensure!(
            now.m_key() == 0 || now.m_key() == client.m_key,
            "it has another M_Key; see --m-key"
        );
        let value = edit(now.unchanged());
        let modifier = PortInfo::modifier(self.name.port, self.agent.has_extended_speeds);
        let mut set = |value: PortInfo| {
            client.set(
                &self.agent.route,
                attribute::PORT_INFO,
                modifier,
                transmute!(value),
            )
        };
        match set(value) {
            Err(error) if error.is::<Refused>() && value.with_valid_lids() != value => {
                set(value.with_valid_lids())
            }
            outcome => outcome,
        }
    }

    /// Enables `modes` from the next time that the link trains. An empty set is left as it is.
    pub fn enable(&self, client: &mut Client, modes: Modes) -> Result<()> {
        let Modes { speeds, widths } = modes;
        let supported = self.status.supported.speeds;
        if supported.has_fdr10() && !speeds.is_empty() {
            let now = self.agent.mellanox_port_info(client, self.name.port)?;
            if now.fdr10_enabled() != speeds.has_fdr10() {
                let value = transmute!(now.setting_fdr10(speeds.has_fdr10()));
                client.set(
                    &self.agent.route,
                    attribute::MELLANOX_PORT_INFO,
                    self.name.port.into(),
                    value,
                )?;
            }
        }
        let base = match speeds.base() {
            // A port may support a set that has no mask of its own.
            2 | 4 | 6 if speeds.base() == supported.base() => ALL_SPEEDS,
            mask => mask,
        };
        let extended = match speeds.extended() {
            0 if supported.extended() != 0 && !speeds.is_empty() => NO_EXTENDED_SPEEDS,
            mask => mask,
        };
        self.edit(client, |info| {
            info.with_speed_enabled(base)
                .with_extended_speed_enabled(extended)
                .with_width_enabled(widths.0)
        })
    }

    pub fn retrain(&self, client: &mut Client) -> Result<()> {
        self.edit(client, |info| info.with_physical_state(POLLING))
    }
}
