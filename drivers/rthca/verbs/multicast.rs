// SPDX-License-Identifier: GPL-2.0

//! Multicast groups.
//!
//! The card has a hash table of groups, with chains into an overflow area. We keep a copy of it, so
//! that the card's is only ever written, and a known group's hash is not asked for again.

use super::{queues::Family, Device};
use crate::{
    card::Card,
    firmware::{Command, Immediate, Input},
    hw::common::{MulticastGroup, MulticastMember, Opcode},
    memory::Slot,
    plan::TableKind,
    rdma::{self, ah::Gid},
};
use kernel::{prelude::*, rbtree::RBTree};

/// `MGID_HASH`.
struct Hash<'a>(&'a Gid);

impl Command for Hash<'_> {
    type Output = Immediate;

    fn opcode(&self) -> Opcode {
        Opcode::MgidHash
    }

    fn input(&self) -> Input<'_> {
        Input::Mailbox(self.0)
    }
}

/// `WRITE_MCG`.
struct WriteEntry<'a> {
    index: u32,
    entry: &'a [u8],
}

impl Command for WriteEntry<'_> {
    type Output = ();

    fn opcode(&self) -> Opcode {
        Opcode::WriteMcg
    }

    fn modifier(&self) -> u32 {
        self.index
    }

    fn input(&self) -> Input<'_> {
        Input::Mailbox(self.entry)
    }
}

struct Member {
    word: MulticastMember,
    /// The core wants one detach to succeed for each attach.
    attachments: u32,
}

struct Group {
    gid: Gid,
    /// The first group of a chain has none: its index is the hash.
    overflow: Option<Slot>,
    members: KVec<Member>,
}

/// The groups that have one hash, in the order of their links.
struct Chain {
    hash: u32,
    groups: KVec<Group>,
}

/// Builds entries of the card's table.
struct Encoder {
    entry: KVec<u8>,
    counts_members: bool,
}

impl Encoder {
    /// The command that makes the card's entry for `position` in a chain equal ours. An empty
    /// chain gives a free entry.
    fn write(&mut self, chain: &Chain, position: usize) -> WriteEntry<'_> {
        let slot_of = |position: usize| {
            chain
                .groups
                .get(position)?
                .overflow
                .as_ref()
                .map(Slot::index)
        };
        self.entry.fill(0);
        let parts = self.entry.split_at_mut_checked(MulticastGroup::SIZE);
        if let Some((group, (header, list))) = chain.groups.get(position).zip(parts) {
            let count = if self.counts_members {
                group.members.len()
            } else {
                0
            };
            let fields = MulticastGroup::new()
                .with_gid(group.gid)
                .with_next_index(slot_of(position.wrapping_add(1)).unwrap_or(0))
                .with_member_count(count as u32);
            header.copy_from_slice(fields.as_bytes());
            let places = list.chunks_exact_mut(MulticastMember::SIZE);
            for (place, member) in places.zip(&group.members) {
                place.copy_from_slice(member.word.with_valid(!self.counts_members).as_bytes());
            }
        }
        WriteEntry {
            index: slot_of(position).unwrap_or(chain.hash),
            entry: &self.entry,
        }
    }
}

/// Our copy of the card's table.
pub(super) struct Groups {
    hashes: RBTree<Gid, u32>,
    chains: RBTree<u32, Chain>,
    hash_size: u32,
    encoder: Encoder,
}

fn entry_bytes(card: &Card) -> usize {
    card.profile.table(TableKind::Mcg).entry_bytes as usize
}

/// How many QPs fit in an entry.
pub(super) fn members_per_group(card: &Card) -> usize {
    entry_bytes(card).saturating_sub(MulticastGroup::SIZE) / MulticastMember::SIZE
}

impl Groups {
    pub(super) fn new(card: &Card, counts_members: bool) -> Result<Self> {
        let entry = KVec::from_elem(0, entry_bytes(card), GFP_KERNEL)?;
        Ok(Self {
            hashes: RBTree::new(),
            chains: RBTree::new(),
            hash_size: card.profile.multicast_buckets.count(),
            encoder: Encoder {
                entry,
                counts_members,
            },
        })
    }

    /// How many groups have members.
    pub(super) fn count(&self) -> u32 {
        self.hashes.keys().count() as u32
    }

    fn attach(&mut self, card: &Card, gid: &Gid, word: MulticastMember) -> Result {
        let member = Member {
            word,
            attachments: 1,
        };
        let Some((chain, position)) = locate(&self.hashes, &mut self.chains, gid) else {
            return self.create(card, gid, member);
        };
        let members = &mut chain.groups.get_mut(position).ok_or(EINVAL)?.members;
        if let Some(known) = members
            .iter_mut()
            .find(|known| known.word.qpn() == word.qpn())
        {
            known.attachments = known.attachments.checked_add(1).ok_or(EOVERFLOW)?;
            return Ok(());
        }
        if members.len() >= members_per_group(card) {
            dev_warn_limited!(
                card.dev(),
                "a multicast group is full with {} QPs\n",
                members.len()
            );
            return Err(ENOMEM);
        }
        members.push(member, GFP_KERNEL)?;
        let result = card.commands.run(self.encoder.write(chain, position));
        if let (Err(_), Some(group)) = (result, chain.groups.get_mut(position)) {
            group.members.pop();
        }
        result
    }

    fn create(&mut self, card: &Card, gid: &Gid, member: Member) -> Result {
        let hash = u32::from(card.commands.run(Hash(gid))?.0 as u16);
        if hash >= self.hash_size {
            let size = self.hash_size;
            dev_warn_limited!(
                card.dev(),
                "MGID_HASH gave {}, in a table of {}\n",
                hash,
                size
            );
            return Err(EIO);
        }
        if self.chains.get(&hash).is_none() {
            let chain = Chain {
                hash,
                groups: KVec::new(),
            };
            self.chains.try_create_and_insert(hash, chain, GFP_KERNEL)?;
        }
        let result = self.append(card, hash, gid, member);
        if result.is_err() {
            self.forget(hash, gid);
        }
        result
    }

    fn append(&mut self, card: &Card, hash: u32, gid: &Gid, member: Member) -> Result {
        self.hashes.try_create_and_insert(*gid, hash, GFP_KERNEL)?;
        let chain = self.chains.get_mut(&hash).ok_or(EINVAL)?;
        let position = chain.groups.len();
        let mut group = Group {
            gid: *gid,
            overflow: (position > 0)
                .then(|| card.memory.multicast.allocate())
                .transpose()?,
            members: KVec::new(),
        };
        group.members.push(member, GFP_KERNEL)?;
        chain.groups.push(group, GFP_KERNEL)?;
        // The entry is complete before its predecessor points at it.
        let mut changed = [Some(position), position.checked_sub(1)]
            .into_iter()
            .flatten();
        let result = changed.try_for_each(|at| card.commands.run(self.encoder.write(chain, at)));
        if result.is_err() {
            chain.groups.pop();
        }
        result
    }

    /// Drops the records of a group that has left its chain.
    fn forget(&mut self, hash: u32, gid: &Gid) {
        self.hashes.remove(gid);
        if self
            .chains
            .get(&hash)
            .is_some_and(|chain| chain.groups.is_empty())
        {
            self.chains.remove(&hash);
        }
    }

    /// Fails only for a QP that is no member: otherwise it could never be destroyed.
    fn detach(&mut self, card: &Card, gid: &Gid, qpn: u32) -> Result {
        let (chain, position) = locate(&self.hashes, &mut self.chains, gid).ok_or(EINVAL)?;
        let members = &mut chain.groups.get_mut(position).ok_or(EINVAL)?.members;
        let mut listed = members.iter_mut().enumerate();
        let (index, member) = listed
            .find(|(_, member)| member.word.qpn() == qpn)
            .ok_or(EINVAL)?;
        member.attachments = member.attachments.saturating_sub(1);
        if member.attachments > 0 {
            return Ok(());
        }
        members.remove(index)?;
        if !members.is_empty() {
            card.commands.release(self.encoder.write(chain, position));
            return Ok(());
        }

        // Either the predecessor now skips the group, or the successor moves to the head. The entry
        // that this frees is kept until the card no longer reaches it.
        let mut freed = chain.groups.remove(position)?.overflow;
        if let (0, Some(head)) = (position, chain.groups.first_mut()) {
            freed = head.overflow.take();
        }
        card.commands
            .release(self.encoder.write(chain, position.saturating_sub(1)));
        drop(freed);
        let hash = chain.hash;
        self.forget(hash, gid);
        Ok(())
    }
}

/// The chain of a group that exists, and its position there.
fn locate<'a>(
    hashes: &RBTree<Gid, u32>,
    chains: &'a mut RBTree<u32, Chain>,
    gid: &Gid,
) -> Option<(&'a mut Chain, usize)> {
    let chain = chains.get_mut(hashes.get(gid)?)?;
    let position = chain.groups.iter().position(|group| group.gid == *gid)?;
    Some((chain, position))
}

impl<F: Family> rdma::multicast::Operations for Device<F> {
    fn attach(&self, qp: &Self::Qp, group: &Gid) -> Result {
        let member = MulticastMember::new()
            .with_qpn(qp.number())
            .with_block_loopback(qp.blocks_multicast_loopback());
        self.groups.lock().attach(&self.card, group, member)
    }

    fn detach(&self, qp: &Self::Qp, group: &Gid) -> Result {
        self.groups.lock().detach(&self.card, group, qp.number())
    }
}
