// SPDX-License-Identifier: GPL-2.0

//! Copies of a port's attributes, so that queries seldom reach the firmware.
//!
//! Every Set passes through the driver, which keeps the tables exact. PortInfo also has fields that
//! change without a Set or an event: the counts of key violations, and the states of a link that is
//! not Active. Its copy therefore expires.

use super::wire::Agent;
use crate::hw::common::subnet::{attribute, Data, MellanoxPortInfo, PortInfo};
use crate::{bindings, rdma::ah::Gid};
use kernel::{
    prelude::*,
    time::{Delta, Instant, Monotonic},
};

const BLOCK_BYTES: usize = size_of::<Data>();
const LIFETIME_WHEN_ACTIVE: Delta = Delta::from_secs(1);
const LIFETIME_OTHERWISE: Delta = Delta::from_millis(50);

/// A table that is read in blocks of entries of `ENTRY` bytes.
pub(super) struct Table<const ENTRY: usize> {
    attribute: u16,
    length: u16,
    blocks: KVec<Option<Data>>,
}

impl<const ENTRY: usize> Table<ENTRY> {
    fn new(attribute: u16, length: u16) -> Result<Self> {
        let blocks = usize::from(length)
            .saturating_mul(ENTRY)
            .div_ceil(BLOCK_BYTES);
        Ok(Self {
            attribute,
            length,
            blocks: KVec::from_elem(None, blocks, GFP_KERNEL)?,
        })
    }

    fn entry(&mut self, agent: Agent<'_>, index: u16) -> Result<[u8; ENTRY]> {
        let offset = usize::from(index).saturating_mul(ENTRY);
        let number = offset / BLOCK_BYTES;
        let place = self.blocks.get_mut(number).filter(|_| index < self.length);
        let block = match place.ok_or(EINVAL)? {
            Some(block) => block,
            place => place.insert(agent.get(self.attribute, number as u32)?),
        };
        let rest = block.get(offset % BLOCK_BYTES..).ok_or(EINVAL)?;
        rest.first_chunk().copied().ok_or(EINVAL)
    }

    /// Records what a Set left in a block, or that this is not known.
    pub(super) fn store(&mut self, number: u32, block: Option<Data>) {
        match (self.blocks.get_mut(number as usize), block) {
            (Some(place), Some(_)) => *place = block,
            _ => self.forget(),
        }
    }

    pub(super) fn forget(&mut self) {
        self.blocks.fill(None);
    }
}

/// What is known of one port.
pub(super) struct Cache {
    /// The last PortInfo seen. Even when it has expired, it is right in what only a Set changes.
    pub(super) info: PortInfo,
    read_at: Option<Instant<Monotonic>>,
    /// Whether a link at QDR's rate really runs FDR10. It expires with `info`.
    fdr10: Option<bool>,
    pub(super) guids: Table<8>,
    pub(super) pkeys: Table<2>,
}

impl Cache {
    pub(super) fn new(gids: u16, pkeys: u16) -> Result<Self> {
        Ok(Self {
            info: PortInfo::new(),
            read_at: None,
            fdr10: None,
            guids: Table::new(attribute::GUID_INFO, gids)?,
            pkeys: Table::new(attribute::PKEY_TABLE, pkeys)?,
        })
    }

    /// Makes the next [`Self::refresh`] ask the firmware.
    pub(super) fn expire(&mut self) {
        self.read_at = None;
    }

    /// Brings `info` up to date.
    pub(super) fn refresh(&mut self, agent: Agent<'_>) -> Result {
        let lifetime = match self.info.state().into() {
            bindings::IB_PORT_ACTIVE => LIFETIME_WHEN_ACTIVE,
            _ => LIFETIME_OTHERWISE,
        };
        if self.read_at.is_none_or(|time| time.elapsed() > lifetime) {
            self.info = agent.get(attribute::PORT_INFO, agent.port.into())?;
            (self.read_at, self.fdr10) = (Some(Instant::now()), None);
        }
        Ok(())
    }

    pub(super) fn runs_fdr10(&mut self, agent: Agent<'_>) -> Result<bool> {
        if self.fdr10.is_none() {
            let info = agent.try_get(attribute::MELLANOX_PORT_INFO, agent.port.into())?;
            self.fdr10 = Some(info.is_some_and(|info: MellanoxPortInfo| info.fdr10_active()));
        }
        Ok(self.fdr10 == Some(true))
    }

    pub(super) fn gid(&mut self, agent: Agent<'_>, index: u16) -> Result<Gid> {
        let prefix = self.info.gid_prefix().to_be_bytes();
        Ok(zerocopy::transmute!([
            prefix,
            self.guids.entry(agent, index)?
        ]))
    }

    pub(super) fn pkey(&mut self, agent: Agent<'_>, index: u16) -> Result<u16> {
        self.pkeys.entry(agent, index).map(u16::from_be_bytes)
    }
}
