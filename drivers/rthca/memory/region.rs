// SPDX-License-Identifier: GPL-2.0

//! Entries of the protection table (MPT): memory regions and windows.

use super::{Hardware, Memory, Slot, Translation};
use crate::{
    firmware::{Command, Input},
    hw::common::{Opcode, NO_OUTPUT},
};
use core::ops::BitOr;
use kernel::{prelude::*, sync::Arc};

/// What a region allows besides local reads.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Access(u8);

impl Access {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const LOCAL_WRITE: Self = Self(1 << 0);
    pub(crate) const REMOTE_READ: Self = Self(1 << 1);
    pub(crate) const REMOTE_WRITE: Self = Self(1 << 2);
    pub(crate) const ATOMIC: Self = Self(1 << 3);
    pub(crate) const BIND: Self = Self(1 << 4);

    pub(crate) const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Access {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// How a region's addresses lead to memory.
pub(crate) enum Kind {
    /// They are DMA addresses.
    Physical,
    Translated(Translation),
    /// It gives no access until a work request fills the translation.
    FastRegistration(Translation),
    /// It gives no access until a work request binds it to a region.
    Window {
        type2: bool,
    },
}

/// All that an MPT entry says.
pub(crate) struct RegionSpec {
    pub(crate) pd: u32,
    pub(crate) access: Access,
    pub(crate) start: u64,
    pub(crate) length: u64,
    pub(crate) kind: Kind,
}

impl RegionSpec {
    pub(crate) fn translation(&self) -> Option<&Translation> {
        match &self.kind {
            Kind::Translated(translation) | Kind::FastRegistration(translation) => {
                Some(translation)
            }
            Kind::Physical | Kind::Window { .. } => None,
        }
    }
}

/// The two forms of a memory key.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    /// As in the MPT entry.
    pub(crate) stored: u32,
    /// As in work requests and on the wire.
    pub(crate) public: u32,
}

struct Enable(u32, [u32; 16]);

impl Command for Enable {
    type Output = ();

    fn opcode(&self) -> Opcode {
        Opcode::Sw2HwMpt
    }

    fn modifier(&self) -> u32 {
        self.0
    }

    fn input(&self) -> Input<'_> {
        Input::Mailbox(self.1.as_bytes())
    }
}

struct Disable(u32);

impl Command for Disable {
    type Output = ();

    fn opcode(&self) -> Opcode {
        Opcode::Hw2SwMpt
    }

    fn modifier(&self) -> u32 {
        self.0
    }

    fn opcode_modifier(&self) -> u8 {
        NO_OUTPUT
    }
}

/// A memory region or window. Once it is dropped, the card no longer reaches its pages.
pub(crate) struct Region {
    spec: RegionSpec,
    keys: Keys,
    enabled: bool,
    slot: Slot,
    hardware: Arc<dyn Hardware>,
}

impl Memory {
    pub(crate) fn register(&self, spec: RegionSpec) -> Result<Region> {
        let slot = self.mpts.allocate()?;
        let mut region = Region {
            spec,
            keys: self.hardware.keys(slot.number()),
            enabled: false,
            slot,
            hardware: self.hardware.clone(),
        };
        region.enable()?;
        Ok(region)
    }
}

impl Region {
    #[inline]
    pub(crate) fn key(&self) -> u32 {
        self.keys.public
    }

    pub(crate) fn index(&self) -> u32 {
        self.slot.index()
    }

    pub(crate) fn spec(&self) -> &RegionSpec {
        &self.spec
    }

    fn enable(&mut self) -> Result {
        let entry = self.hardware.protection_entry(self.keys, &self.spec)?;
        let commands = self.slot.tables().commands();
        commands.run(Enable(self.index(), entry))?;
        self.enabled = true;
        Ok(())
    }

    /// Takes the region from the card. It fails only with `EBUSY`, while windows are bound to it.
    pub(crate) fn revoke(&mut self) -> Result {
        if self.enabled {
            let commands = self.slot.tables().commands();
            commands.release_unless_bound(Disable(self.index()))?;
            self.enabled = false;
        }
        Ok(())
    }

    /// Changes the region under the same key. If the card refuses the change, the key gives no
    /// access any more.
    pub(crate) fn replace(&mut self, change: impl FnOnce(&mut RegionSpec)) -> Result {
        self.revoke()?;
        change(&mut self.spec);
        self.enable()
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if self.enabled {
            let commands = self.slot.tables().commands();
            commands.release(Disable(self.index()));
        }
    }
}
