// SPDX-License-Identifier: GPL-2.0

//! Gets and Sets along directed routes, which work with or without a subnet manager.

use anyhow::{bail, ensure, Context, Result};
use hw::common::subnet::{class, method, Data, Datagram, PERMISSIVE_LID};
use std::{fmt, io};
use zerocopy::FromBytes;

const MAX_HOPS: usize = 63;
/// A wrong M_Key makes every Set time out, and raises a trap for each.
const MAX_UNANSWERED_SETS: u32 = 5;

/// Carries datagrams from this machine's ports.
pub trait Transport {
    /// The names of the ports.
    fn origins(&self) -> Vec<String>;

    /// Returns the answer, if one comes.
    fn exchange(&mut self, origin: usize, request: &Datagram) -> io::Result<Option<Datagram>>;
}

/// A way to a node: one of our ports, then the port to leave by at each hop.
#[derive(Clone)]
pub struct Route {
    origin: usize,
    hops: Vec<u8>,
}

impl Route {
    pub fn local(origin: usize) -> Self {
        Self {
            origin,
            hops: Vec::new(),
        }
    }

    pub fn is_local(&self) -> bool {
        self.hops.is_empty()
    }

    pub fn through(&self, port: u8) -> Result<Self> {
        ensure!(
            self.hops.len() < MAX_HOPS,
            "it is more than {MAX_HOPS} hops away"
        );
        Ok(Self {
            origin: self.origin,
            hops: [&self.hops[..], &[port]].concat(),
        })
    }
}

/// An agent answered with this status.
#[derive(Debug)]
pub struct Refused(u16);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it refuses, with status {:#x}", self.0)
    }
}

impl std::error::Error for Refused {}

pub struct Client<'a> {
    transport: &'a mut dyn Transport,
    pub m_key: u64,
    pub gets: u32,
    pub sets: u32,
    unanswered_sets: u32,
}

impl<'a> Client<'a> {
    pub fn new(transport: &'a mut dyn Transport, m_key: u64) -> Self {
        Self {
            transport,
            m_key,
            gets: 0,
            sets: 0,
            unanswered_sets: 0,
        }
    }

    pub fn origins(&self) -> Vec<String> {
        self.transport.origins()
    }

    pub fn get<T: FromBytes>(&mut self, route: &Route, attribute: u16, modifier: u32) -> Result<T> {
        self.gets += 1;
        let request = Datagram::new().with_method(method::GET);
        let data = self
            .exchange(route, request, attribute, modifier)?
            .context("it does not answer")?;
        T::read_from_bytes(&data)
            .ok()
            .context("an attribute has 64 bytes")
    }

    pub fn set(&mut self, route: &Route, attribute: u16, modifier: u32, data: Data) -> Result<()> {
        ensure!(
            self.unanswered_sets < MAX_UNANSWERED_SETS,
            "not tried, since the last {MAX_UNANSWERED_SETS} Sets got no answer"
        );
        self.sets += 1;
        let request = Datagram::new().with_method(method::SET).with_data(data);
        if self
            .exchange(route, request, attribute, modifier)?
            .is_none()
        {
            self.unanswered_sets += 1;
            bail!("it does not answer a Set; is --m-key right?");
        }
        self.unanswered_sets = 0;
        Ok(())
    }

    fn exchange(
        &mut self,
        route: &Route,
        request: Datagram,
        attribute: u16,
        modifier: u32,
    ) -> Result<Option<Data>> {
        let mut path = [0; MAX_HOPS + 1];
        path[1..=route.hops.len()].copy_from_slice(&route.hops);
        let request = request
            .with_base_version(1)
            .with_class(class::SUBNET_DIRECTED)
            .with_class_version(1)
            .with_hop_count(route.hops.len() as u8)
            .with_transaction(self.gets + self.sets)
            .with_attribute(attribute)
            .with_modifier(modifier)
            .with_m_key(self.m_key)
            .with_directed_source(PERMISSIVE_LID)
            .with_directed_destination(PERMISSIVE_LID)
            .with_initial_path(path);
        match self.transport.exchange(route.origin, &request)? {
            Some(reply) if reply.status() != 0 => Err(Refused(reply.status()).into()),
            reply => Ok(reply.map(|reply| reply.data())),
        }
    }
}
