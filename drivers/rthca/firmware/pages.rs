// SPDX-License-Identifier: GPL-2.0

//! Lending host memory to the firmware.

use super::{Closing, Command, Commands, Input, Order};
use crate::{
    hw::common::{Opcode, PageMapping, ICM_PAGE_SHIFT, ICM_PAGE_SIZE},
    support::dma::Block,
};
use kernel::{prelude::*, sizes::SZ_256K, sync::Arc};

/// `MAP_FA`, `MAP_ICM_AUX` or `MAP_ICM`, with one mailbox of pages.
struct MapPages<'a>(Opcode, &'a [PageMapping]);

impl Command for MapPages<'_> {
    type Output = ();

    fn opcode(&self) -> Opcode {
        self.0
    }

    fn modifier(&self) -> u32 {
        self.1.len() as u32
    }

    fn input(&self) -> Input<'_> {
        Input::Mailbox(self.1.as_bytes())
    }
}

/// Maps one mailbox of `pages`.
pub(crate) fn map_pages(commands: &Commands, opcode: Opcode, pages: &[PageMapping]) -> Result {
    commands.run(MapPages(opcode, pages))
}

/// Memory that the firmware uses as it likes: its own area, or the one for its ICM bookkeeping.
pub(crate) struct Area {
    // Fields drop in this order: the card lets go before the memory is freed.
    _unmap: Option<Closing<Order>>,
    blocks: KVVec<Block>,
}

impl Area {
    /// The largest piece that the firmware is known to take.
    pub(crate) const LARGEST_BLOCK: usize = SZ_256K;
    /// Real firmware asks for a few MiB, and for 1/500 of the ICM's size.
    const MOST_PAGES: u64 = 1 << 20;

    /// Gives the firmware the area that it runs in, and starts it.
    pub(crate) fn run_firmware(commands: &Arc<Commands>, pages: u64) -> Result<Self> {
        let area = Self::map(commands, pages, Opcode::MapFa, Opcode::UnmapFa)?;
        commands.run(Order(Opcode::RunFw))?;
        Ok(area)
    }

    /// Gives the firmware the auxiliary area that `SET_ICM_SIZE` asked for.
    pub(crate) fn auxiliary(commands: &Arc<Commands>, pages: u64) -> Result<Self> {
        Self::map(commands, pages, Opcode::MapIcmAux, Opcode::UnmapIcmAux)
    }

    /// The mailbox entry for `block`.
    pub(crate) fn entry(block: &Block, icm_address: u64) -> PageMapping {
        let log_pages = block.len().trailing_zeros().saturating_sub(ICM_PAGE_SHIFT);
        PageMapping::of(icm_address, block.address(), log_pages as u8)
    }

    fn map(commands: &Arc<Commands>, pages: u64, map: Opcode, unmap: Opcode) -> Result<Self> {
        let dev = commands.function().dev();
        if !(1..=Self::MOST_PAGES).contains(&pages) {
            dev_err!(
                dev,
                "the firmware asks for {pages} pages for {}\n",
                map.name()
            );
            return Err(ENODEV);
        }
        let bytes = ICM_PAGE_SIZE.saturating_mul(pages as usize);
        let blocks =
            Block::gather(commands.function(), bytes, Self::LARGEST_BLOCK).inspect_err(|_| {
                dev_err!(
                    dev,
                    "no {} KiB of memory for {}\n",
                    bytes / 1024,
                    map.name()
                )
            })?;

        let mut area = Self {
            _unmap: None,
            blocks,
        };
        let mut entries = KVec::with_capacity(PageMapping::PER_MAILBOX, GFP_KERNEL)?;
        for blocks in area.blocks.chunks(PageMapping::PER_MAILBOX) {
            entries.clear();
            for block in blocks {
                entries.push(Self::entry(block, 0), GFP_KERNEL)?;
            }
            map_pages(commands, map, &entries)?;
            area._unmap
                .get_or_insert_with(|| Closing::new(commands, Order(unmap)));
        }
        Ok(area)
    }
}
