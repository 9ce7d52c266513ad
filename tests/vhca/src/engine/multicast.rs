// SPDX-License-Identifier: GPL-2.0

//! The multicast table, whose hash chains the driver builds.

use std::hash::BuildHasher;

use hw::common::{MulticastGid, MulticastGroup, MulticastMember};
use hw::Layout;
use rustc_hash::FxBuildHasher;

use super::{Command, Hca, Outcome, Refusal, Role};
use crate::journal::{known_bits_only, Breach};
use crate::{breach, refuse_unless, require};

impl Hca {
    fn hash(&self, gid: &[u8; 16]) -> u32 {
        (FxBuildHasher.hash_one(gid) % u64::from(self.memory.profile.multicast_hash_size)) as u32
    }

    pub(super) fn hash_group(&self, command: &Command) -> Outcome {
        Ok(self
            .hash(&command.read::<MulticastGid>(&self.memory)?.gid())
            .into())
    }

    /// The size of an entry, which must be in the table and mapped.
    fn check_entry(&self, index: u32) -> Result<usize, Refusal> {
        let table = self.memory.profile.table(Role::Multicast)?;
        refuse_unless!(
            Some(index.into()) < table.entries,
            BadIndex,
            "the table is not so large"
        );
        self.memory
            .check_table(table.address(index), table.entry_size)?;
        Ok(table.entry_size as usize)
    }

    pub(super) fn read_group(&self, command: &Command) -> Outcome {
        let empty = vec![0; self.check_entry(command.number)?];
        command.answer(
            &self.memory,
            self.objects.groups.get(&command.number).unwrap_or(&empty),
        )
    }

    pub(super) fn write_group(&mut self, command: &Command) -> Outcome {
        let entry = command.read_bytes(&self.memory, self.check_entry(command.number)?)?;
        let group = known_bits_only(MulticastGroup::from_prefix(&entry))?;
        if group.next_index() != 0 {
            self.check_entry(group.next_index())?;
            require!(
                group.next_index() >= self.memory.profile.multicast_hash_size,
                "the chain leads into the hash"
            );
        }
        self.members_in(&entry)?;
        self.objects.groups.insert(command.number, entry);
        Ok(0)
    }

    fn members_in(&self, entry: &[u8]) -> Result<Vec<MulticastMember>, Breach> {
        let slots = entry[MulticastGroup::SIZE..]
            .chunks(MulticastMember::SIZE)
            .map(MulticastMember::from_prefix);
        if !self.memory.spec.counted_members {
            return slots
                .take_while(MulticastMember::valid)
                .map(known_bits_only)
                .collect();
        }
        let count = MulticastGroup::from_prefix(entry).member_count() as usize;
        require!(
            count <= slots.len(),
            "{count} members do not fit in an entry"
        );
        slots.take(count).map(known_bits_only).collect()
    }

    /// The QPs that are attached to a group.
    pub(super) fn members(&self, gid: &[u8; 16]) -> Result<Vec<MulticastMember>, Breach> {
        let mut index = self.hash(gid);
        for _ in 0..=self.objects.groups.len() {
            let Some(entry) = self.objects.groups.get(&index) else {
                return Ok(Vec::new());
            };
            let group = MulticastGroup::from_prefix(entry);
            if group.gid() == *gid {
                return self.members_in(entry);
            }
            index = group.next_index();
            if index == 0 {
                return Ok(Vec::new());
            }
        }
        Err(breach!("a chain of the multicast table is a loop"))
    }
}
