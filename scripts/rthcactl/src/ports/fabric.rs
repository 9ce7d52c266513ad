// SPDX-License-Identifier: GPL-2.0

//! Finds every port that can be reached, and the links between them.

use super::{
    port::{Agent, Key, Name, Port, State},
    smp::{Client, Route},
};
use anyhow::{ensure, Context, Result};
use hw::common::subnet::{attribute, Data, NodeInfo};
use port_policy::Guid;
use std::collections::{HashMap, VecDeque};

/// A port, and its peer if it has one that answers. Both are indices of [`Fabric::ports`].
#[derive(Clone, Copy)]
pub struct Link {
    /// The way to this end crosses only links that come before this one in [`Fabric::links`].
    pub near: usize,
    pub far: Option<usize>,
}

#[derive(Default)]
pub struct Fabric {
    /// In the order of a breadth-first walk from this machine.
    pub ports: Vec<Port>,
    /// What could not be read, and why.
    pub gaps: Vec<String>,
    indices: HashMap<Key, usize>,
    peers: HashMap<usize, usize>,
    /// Ports that are up, and that the walk has yet to look through.
    frontier: VecDeque<usize>,
}

impl Fabric {
    pub fn discover(client: &mut Client) -> Result<Self> {
        let mut fabric = Self::default();
        for (origin, name) in client.origins().into_iter().enumerate() {
            if let Err(error) = fabric.visit(client, Route::local(origin)) {
                fabric
                    .gaps
                    .push(format!("{name} cannot be read: {error:#}"));
            }
        }
        ensure!(!fabric.ports.is_empty(), "{}", fabric.gaps.join("; "));
        while let Some(index) = fabric.frontier.pop_front() {
            if let Err(error) = fabric.look_through(client, index) {
                let name = &fabric.ports[index].name;
                fabric
                    .gaps
                    .push(format!("the peer of {name} cannot be read: {error:#}"));
            }
        }
        Ok(fabric)
    }

    /// Every port once, nearest first.
    pub fn links(&self) -> impl Iterator<Item = Link> + '_ {
        let links = (0..self.ports.len()).map(|near| Link {
            near,
            far: self.peers.get(&near).copied(),
        });
        links.filter(|link| link.far.is_none_or(|far| far > link.near))
    }

    fn look_through(&mut self, client: &mut Client, index: usize) -> Result<()> {
        if self.peers.contains_key(&index) {
            return Ok(());
        }
        let port = &self.ports[index];
        let peer = self.visit(client, port.agent.route.through(port.name.port)?)?;
        let Port { name, status, .. } = &self.ports[peer];
        ensure!(
            status.state != State::Down && !self.peers.contains_key(&peer),
            "it claims to be {name}; two nodes share a GUID, or a cable has just moved"
        );
        // A loopback plug makes a port its own peer.
        if peer != index {
            self.peers.extend([(index, peer), (peer, index)]);
        }
        Ok(())
    }

    /// Returns the port that `route` arrives at, after reading it if it is new.
    fn visit(&mut self, client: &mut Client, route: Route) -> Result<usize> {
        let node: NodeInfo = client.get(&route, attribute::NODE_INFO, 0)?;
        let key = (node.node_guid(), node.local_port());
        ensure!(
            (1..=node.ports()).contains(&key.1),
            "it claims to be port {} of {}",
            key.1,
            node.ports()
        );
        if !self.indices.contains_key(&key) {
            for port in read_ports(client, route, &node)? {
                let index = self.ports.len();
                // Directed routes do not pass through other machines' cards.
                if port.status.state != State::Down
                    && (port.name.switch || port.agent.route.is_local())
                {
                    self.frontier.push_back(index);
                }
                self.indices.insert(port.name.key(), index);
                self.ports.push(port);
            }
        }
        Ok(self.indices[&key])
    }
}

/// All the ports of a switch, or the one port of a card that the route arrives at.
fn read_ports(client: &mut Client, route: Route, node: &NodeInfo) -> Result<Vec<Port>> {
    let text: Data = client.get(&route, attribute::NODE_DESCRIPTION, 0)?;
    let description =
        String::from_utf8_lossy(text.split(|&byte| byte == 0).next().unwrap_or(&text));
    let agent = Agent::read(client, route, node)?;
    let numbers = agent
        .switch_ports
        .map_or(node.local_port()..=node.local_port(), |ports| 1..=ports);
    let ports = numbers.map(|number| {
        let name = Name {
            guid: Guid(node.port_guid()),
            node_guid: Guid(node.node_guid()),
            port: number,
            switch: agent.switch_ports.is_some(),
            description: description.trim().to_owned(),
        };
        let status = agent
            .status(client, number)
            .with_context(|| name.to_string())?;
        Ok(Port {
            name,
            agent: agent.clone(),
            status,
        })
    });
    ports.collect()
}
