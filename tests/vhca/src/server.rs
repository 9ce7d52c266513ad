// SPDX-License-Identifier: GPL-2.0

//! The vfio-user server of one card.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use vfio_bindings::bindings::vfio::*;
use vfio_user::{
    DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion, SparseArea,
};

use crate::card::Card;
use crate::fabric::Fabric;
use crate::pci::config::ConfigSpace;
use crate::pci::{DOORBELL_BAR, MEMORY_BAR, REGISTER_BAR, REGISTER_BAR_SIZE};
use crate::world::SharedWorld;

/// A card's socket.
pub struct CardServer {
    server: Server,
    backend: Backend,
}

impl CardServer {
    /// Listens for QEMU.
    pub fn bind(
        path: &Path,
        world: Arc<SharedWorld>,
        card: usize,
    ) -> Result<Self, vfio_user::Error> {
        let backend = Backend { world, card };
        let (irqs, regions) = backend.with_card(|card| {
            let irqs = (0..VFIO_PCI_NUM_IRQS).map(|index| describe_irq(card, index));
            let regions = (0..VFIO_PCI_NUM_REGIONS).map(|index| describe_region(card, index));
            (irqs.collect(), regions.collect())
        });
        let server = Server::new(path, true, irqs, regions)?;
        Ok(Self { server, backend })
    }

    /// Serves one connection after another. Between them the card is unplugged.
    pub fn serve(mut self) {
        loop {
            let outcome = self.server.run(&mut self.backend);
            self.backend.with_fabric(Card::unplug);
            match outcome {
                Err(error @ vfio_user::Error::SocketAccept(_)) => return log::error!("{error}"),
                Err(error) => log::debug!("QEMU left: {error}"),
                Ok(()) => {}
            }
        }
    }
}

fn describe_irq(card: &Card, index: u32) -> IrqInfo {
    let (count, flags) = match index {
        VFIO_PCI_INTX_IRQ_INDEX => (1, VFIO_IRQ_INFO_MASKABLE | VFIO_IRQ_INFO_AUTOMASKED),
        VFIO_PCI_MSIX_IRQ_INDEX => (
            card.function().msix.map_or(0, |msix| msix.vectors.into()),
            0,
        ),
        _ => (0, 0),
    };
    IrqInfo {
        index,
        flags: flags | VFIO_IRQ_INFO_EVENTFD,
        count,
    }
}

fn describe_region(card: &Card, index: u32) -> ServerRegion {
    let function = card.function();
    let size = match index {
        REGISTER_BAR => REGISTER_BAR_SIZE,
        DOORBELL_BAR => function.doorbell_bar_size,
        MEMORY_BAR => function.memory_bar_size.unwrap_or(0),
        VFIO_PCI_CONFIG_REGION_INDEX => ConfigSpace::size(function) as u64,
        _ => 0,
    };
    let mut region = ServerRegion {
        region_info: vfio_region_info {
            argsz: size_of::<vfio_region_info>() as u32,
            index,
            size,
            ..Default::default()
        },
        sparse_areas: Vec::new(),
        mmap_fd: None,
    };
    if size != 0 {
        region.region_info.flags = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
    }
    // On-card memory runs at the speed of memory, as drivers write their tables straight into it.
    if index == MEMORY_BAR && size != 0 {
        region.region_info.flags |= VFIO_REGION_INFO_FLAG_MMAP;
        region.mmap_fd = card
            .hca
            .memory
            .bus
            .card_memory()
            .and_then(|file| file.descriptor());
        region.sparse_areas.push(SparseArea {
            area: vfio_region_sparse_mmap_area { offset: 0, size },
        });
    }
    region
}

struct Backend {
    world: Arc<SharedWorld>,
    card: usize,
}

impl Backend {
    fn with_card<T>(&self, action: impl FnOnce(&mut Card) -> T) -> T {
        self.with_fabric(|card, _| action(card))
    }

    fn with_fabric<T>(&self, action: impl FnOnce(&mut Card, &mut Fabric) -> T) -> T {
        self.world
            .update(|world| action(&mut world.cards[self.card], &mut world.fabric))
    }
}

impl ServerBackend for Backend {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        self.with_card(|card| match region {
            VFIO_PCI_CONFIG_REGION_INDEX => card.read_config(offset as usize, data),
            bar => card.read(bar, offset, data),
        });
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        self.with_fabric(|card, fabric| match region {
            VFIO_PCI_CONFIG_REGION_INDEX => card.write_config(offset as usize, data),
            bar => card.write(fabric, bar, offset, data),
        });
        Ok(())
    }

    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        // ROMs and video memory come with no file. No driver sends a card there.
        let Some(file) = file else { return Ok(()) };
        let writable = flags.contains(DmaMapFlags::WRITE);
        self.with_card(|card| {
            card.hca
                .memory
                .bus
                .map(address, size, file, offset, writable)
        })
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        self.with_card(|card| {
            if flags.contains(DmaUnmapFlags::UNMAP_ALL) {
                card.hca.memory.bus.unmap_all();
            } else {
                card.hca.memory.bus.unmap(address, size);
                card.hca.memory.icm.note_unmapped(address, size);
            }
        });
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        self.with_fabric(Card::reset);
        Ok(())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        flags: u32,
        start: u32,
        count: u32,
        events: Vec<File>,
    ) -> io::Result<()> {
        let mut events = events.into_iter();
        let connects = flags & VFIO_IRQ_SET_DATA_EVENTFD != 0;
        self.with_card(|card| {
            let interrupts = &mut card.hca.interrupts;
            match (index, flags & VFIO_IRQ_SET_ACTION_TYPE_MASK) {
                (VFIO_PCI_INTX_IRQ_INDEX, VFIO_IRQ_SET_ACTION_TRIGGER) => {
                    interrupts.connect_pin(events.next())
                }
                (VFIO_PCI_INTX_IRQ_INDEX, action) if !connects => {
                    interrupts.mask_pin(action == VFIO_IRQ_SET_ACTION_MASK);
                }
                (VFIO_PCI_MSIX_IRQ_INDEX, VFIO_IRQ_SET_ACTION_TRIGGER) if connects => {
                    for vector in start..start.saturating_add(count) {
                        interrupts.connect_message(vector, events.next());
                    }
                }
                (VFIO_PCI_MSIX_IRQ_INDEX, VFIO_IRQ_SET_ACTION_TRIGGER) => {
                    interrupts.disconnect_messages()
                }
                _ => {}
            }
        });
        Ok(())
    }
}
