// SPDX-License-Identifier: GPL-2.0

//! ICM: the card's address space for tables in host memory, mapped in chunks as it is needed.

use crate::{
    firmware::{map_pages, Area, Closing, Command, Commands, Immediate, Input},
    hw::common::{Opcode, PageMapping, ICM_PAGE_SIZE},
    plan::Table,
    support::dma::Block,
};
use core::{iter, ops::Range};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{Arc, Mutex},
};

const CHUNK_BYTES: u64 = Area::LARGEST_BLOCK as u64;
/// Mapping a chunk takes a real card over a millisecond, so some stay mapped with no user.
const IDLE_CHUNKS: usize = 16;

struct SetSize(u64);

impl Command for SetSize {
    /// The pages of auxiliary memory that the firmware wants.
    type Output = Immediate;

    fn opcode(&self) -> Opcode {
        Opcode::SetIcmSize
    }

    fn input(&self) -> Input<'_> {
        Input::Immediate(self.0)
    }
}

struct Unmap {
    address: u64,
    pages: u32,
}

impl Command for Unmap {
    type Output = ();

    fn opcode(&self) -> Opcode {
        Opcode::UnmapIcm
    }

    fn modifier(&self) -> u32 {
        self.pages
    }

    fn input(&self) -> Input<'_> {
        Input::Immediate(self.address)
    }
}

/// Keeps `memory` mapped in ICM.
pub(super) struct Mapped<T> {
    // Fields drop in this order: the card lets go before the memory is freed.
    _unmap: Closing<Unmap>,
    pub(super) memory: T,
}

impl<T> Mapped<T> {
    /// `pieces` lie side by side in ICM, fit one mailbox, and are all in `memory`.
    pub(super) fn new(commands: &Arc<Commands>, pieces: &[PageMapping], memory: T) -> Result<Self> {
        let unmap = Unmap {
            address: pieces.first().ok_or(EINVAL)?.icm_address(),
            pages: pieces.iter().map(|piece| 1 << piece.log_pages()).sum(),
        };
        map_pages(commands, Opcode::MapIcm, pieces)?;
        Ok(Self {
            _unmap: Closing::new(commands, unmap),
            memory,
        })
    }
}

type Blocks = Arc<Mapped<KVVec<Block>>>;

struct Chunk {
    blocks: Blocks,
    users: u32,
}

struct Chunks {
    by_address: RBTree<u64, Chunk>,
    /// The chunks with no user, the oldest first. It never grows past its capacity.
    idle: KVec<u64>,
}

/// The ICM of a card.
#[pin_data]
pub(super) struct Icm {
    // Fields drop in this order: the firmware needs its area while any chunk is mapped.
    #[pin]
    chunks: Mutex<Chunks>,
    _auxiliary: Area,
    commands: Arc<Commands>,
}

/// The size of a table's chunks. Tables are aligned to their size, and so are these.
fn chunk_bytes(table: &Table) -> u64 {
    table.bytes.clamp(ICM_PAGE_SIZE as u64, CHUNK_BYTES)
}

/// The addresses of the chunks that hold some entries of a table.
#[inline]
fn chunks_of(table: &Table, entries: Range<u32>) -> impl Iterator<Item = u64> {
    let (size, end) = (chunk_bytes(table), table.address_of(entries.end));
    let first = table.address_of(entries.start) & size.wrapping_neg();
    iter::successors(Some(first), move |address| address.checked_add(size))
        .take_while(move |&address| address < end)
}

impl Icm {
    pub(super) fn new(commands: &Arc<Commands>, bytes: u64) -> Result<Pin<KBox<Self>>> {
        let Immediate(pages) = commands.run(SetSize(bytes))?;
        let chunks = Chunks {
            by_address: RBTree::new(),
            idle: KVec::with_capacity(IDLE_CHUNKS + 1, GFP_KERNEL)?,
        };
        KBox::pin_init(
            try_pin_init!(Self {
                chunks <- new_mutex!(chunks),
                _auxiliary: Area::auxiliary(commands, pages)?,
                commands: commands.clone(),
            }),
            GFP_KERNEL,
        )
    }

    /// Keeps memory behind the same entries of each table, or of none.
    pub(super) fn pin(&self, tables: &[Table], entries: Range<u32>) -> Result {
        let mut chunks = self.chunks.lock();
        let mut pinned = 0usize;
        for table in tables {
            for address in chunks_of(table, entries.clone()) {
                if !chunks.share(address) {
                    self.map(&mut chunks, address, chunk_bytes(table))
                        .inspect_err(|_| chunks.release_first(pinned, tables, entries.clone()))?;
                }
                pinned = pinned.wrapping_add(1);
            }
        }
        Ok(())
    }

    pub(super) fn unpin(&self, tables: &[Table], entries: Range<u32>) {
        let mut chunks = self.chunks.lock();
        for table in tables {
            chunks_of(table, entries.clone()).for_each(|address| chunks.release(address));
        }
    }

    /// Adds a chunk, with one user.
    #[cold]
    fn map(&self, chunks: &mut Chunks, address: u64, bytes: u64) -> Result {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let blocks = Block::gather(
            self.commands.function(),
            bytes as usize,
            Area::LARGEST_BLOCK,
        )?;
        let mut pieces = KVec::with_capacity(blocks.len(), GFP_KERNEL)?;
        let mut next = address;
        for block in &blocks {
            pieces.push(Area::entry(block, next), GFP_KERNEL)?;
            next = next.saturating_add(block.len() as u64);
        }
        let blocks = Arc::new(Mapped::new(&self.commands, &pieces, blocks)?, GFP_KERNEL)?;
        let chunk = Chunk { blocks, users: 1 };
        chunks.by_address.insert(node.into_node(address, chunk));
        Ok(())
    }

    /// Stores `count` words in a pinned part of a table, from byte `offset` on, and returns how
    /// many `words` had.
    #[inline]
    pub(super) fn write(
        &self,
        table: &Table,
        offset: u64,
        count: usize,
        mut words: impl Iterator<Item = u64>,
    ) -> Result<usize> {
        const WORD: usize = size_of::<u64>();
        let size = chunk_bytes(table);
        let mut chunk = table.base.saturating_add(offset & size.wrapping_neg());
        let mut skip = (offset & size.wrapping_sub(1)) as usize / WORD;
        let mut written = 0usize;
        while written < count {
            for block in &self.blocks(chunk)?.memory {
                let room = (block.len() / WORD).saturating_sub(skip);
                let wanted = room.min(count.saturating_sub(written));
                if wanted > 0 {
                    let stored = block.write_words(skip, wanted, &mut words)?;
                    written = written.saturating_add(stored);
                    if stored < wanted {
                        return Ok(written);
                    }
                }
                skip = skip.saturating_sub(block.len() / WORD);
            }
            chunk = chunk.saturating_add(size);
        }
        Ok(written)
    }

    fn blocks(&self, address: u64) -> Result<Blocks> {
        let chunks = self.chunks.lock();
        Ok(chunks
            .by_address
            .get(&address)
            .ok_or(EFAULT)?
            .blocks
            .clone())
    }
}

impl Chunks {
    /// Adds a user to a chunk, if it is mapped.
    #[inline]
    fn share(&mut self, address: u64) -> bool {
        let Some(chunk) = self.by_address.get_mut(&address) else {
            return false;
        };
        if chunk.users == 0 {
            self.idle.retain(|idle| *idle != address);
        }
        chunk.users = chunk.users.saturating_add(1);
        true
    }

    #[cold]
    fn release_first(&mut self, count: usize, tables: &[Table], entries: Range<u32>) {
        let all = (tables.iter()).flat_map(|table| chunks_of(table, entries.clone()));
        all.take(count).for_each(|address| self.release(address));
    }

    #[inline]
    fn release(&mut self, address: u64) {
        let Some(chunk) = self.by_address.get_mut(&address) else {
            return;
        };
        chunk.users = chunk.users.saturating_sub(1);
        if chunk.users > 0 {
            return;
        }
        let _ = self.idle.push_within_capacity(address);
        if self.idle.len() > IDLE_CHUNKS {
            if let Ok(oldest) = self.idle.remove(0) {
                self.by_address.remove(&oldest);
            }
        }
    }
}
