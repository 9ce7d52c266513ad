// SPDX-License-Identifier: GPL-2.0

//! PCI configuration space. QEMU emulates the addresses in the BARs, and MSI-X.

use super::Function;

/// The vendor id of Mellanox.
pub const MELLANOX: u16 = 0x15b3;

const CLASS_INFINIBAND: u32 = 0x0c_06_00;

const COMMAND: usize = 0x04;
const COMMAND_MEMORY: u8 = 1 << 1;
const COMMAND_MASTER: u8 = 1 << 2;
const COMMAND_HIGH_INTX_DISABLE: u8 = 1 << 2;
const STATUS_CAPABILITIES: u32 = 1 << 20;
const BAR_64_BIT: u32 = 0x4;
const BAR_PREFETCHABLE: u32 = 0x8;

// The words at 0x58 and 0x5c are the cards' gateway to their registers, so nothing lies there.
const POWER_MANAGEMENT: usize = 0x40;
const BUS_CAPABILITY: usize = 0x60;
const MSIX: usize = 0x9c;
const AER: usize = 0x100;

/// The registers, and which of their bits software can write.
pub struct ConfigSpace {
    bytes: Vec<u8>,
    writable: Vec<u8>,
}

impl ConfigSpace {
    /// The state at power-on.
    pub fn new(function: &Function) -> Self {
        let size = Self::size(function);
        let mut space = Self {
            bytes: vec![0; size],
            writable: vec![0; size],
        };
        let ids = (u32::from(function.device_id) << 16) | u32::from(MELLANOX);
        space.define(0x00, ids, 0);
        space.define(COMMAND, STATUS_CAPABILITIES, 0x0546);
        space.define(
            0x08,
            (CLASS_INFINIBAND << 8) | u32::from(function.revision),
            0,
        );
        space.define(0x0c, 0, 0xffff);
        space.define(0x10, BAR_64_BIT, 0);
        space.define(0x18, BAR_64_BIT | BAR_PREFETCHABLE, 0);
        if function.memory_bar_size.is_some() {
            space.define(0x20, BAR_64_BIT | BAR_PREFETCHABLE, 0);
        }
        space.define(0x2c, ids, 0);
        space.define(0x34, POWER_MANAGEMENT as u32, 0);
        space.define(0x3c, 0x0100, 0xff);

        space.define(
            POWER_MANAGEMENT,
            0x0002_0001 | ((BUS_CAPABILITY as u32) << 8),
            0,
        );
        space.define(POWER_MANAGEMENT + 4, 0, 0x3);
        let next = function.msix.map_or(0, |_| (MSIX as u32) << 8);
        if function.express {
            space.define_express(next);
        } else {
            space.define(BUS_CAPABILITY, 0x07 | next, 0x007f_0000);
            space.define(BUS_CAPABILITY + 4, 0x01e3_0000, 0);
        }
        if let Some(msix) = function.msix {
            space.define(
                MSIX,
                (u32::from(msix.vectors - 1) << 16) | 0x11,
                0xc000_0000,
            );
            space.define(MSIX + 4, msix.table, 0);
            space.define(MSIX + 8, msix.pending, 0);
        }
        space
    }

    /// The size in bytes.
    pub fn size(function: &Function) -> usize {
        if function.express {
            4096
        } else {
            256
        }
    }

    /// An endpoint on eight lanes, with advanced error reporting.
    fn define_express(&mut self, next: u32) {
        self.define(BUS_CAPABILITY, 0x0002_0010 | next, 0);
        self.define(BUS_CAPABILITY + 0x04, 0x0000_8021, 0);
        self.define(BUS_CAPABILITY + 0x08, 0x0000_2000, 0x7fff);
        self.define(BUS_CAPABILITY + 0x0c, 0x0000_0081, 0);
        self.define(BUS_CAPABILITY + 0x10, 0x0081_0000, 0x00cb);
        self.define(AER, 0x0001_0001, 0);
        self.define(AER + 0x08, 0, u32::MAX);
        self.define(AER + 0x0c, 0x0006_2010, u32::MAX);
        self.define(AER + 0x14, 0x0000_2000, u32::MAX);
    }

    fn define(&mut self, offset: usize, value: u32, writable: u32) {
        self.bytes[offset..][..4].copy_from_slice(&value.to_le_bytes());
        self.writable[offset..][..4].copy_from_slice(&writable.to_le_bytes());
    }

    /// Reads registers. What lies past the end reads as ones.
    pub fn read(&self, offset: usize, data: &mut [u8]) {
        let stored = self
            .bytes
            .iter()
            .skip(offset)
            .chain(std::iter::repeat(&0xff));
        for (byte, stored) in data.iter_mut().zip(stored) {
            *byte = *stored;
        }
    }

    /// Writes the bits that can be written.
    pub fn write(&mut self, offset: usize, data: &[u8]) {
        let places = self.bytes.iter_mut().zip(&self.writable).skip(offset);
        for ((stored, writable), byte) in places.zip(data) {
            *stored = (*stored & !writable) | (byte & writable);
        }
    }

    /// Whether the BARs respond.
    pub fn decodes_memory(&self) -> bool {
        self.bytes[COMMAND] & COMMAND_MEMORY != 0
    }

    /// Whether the card may do DMA.
    pub fn is_bus_master(&self) -> bool {
        self.bytes[COMMAND] & COMMAND_MASTER != 0
    }

    /// Whether the card interrupts with MSI-X, and not with its pin.
    pub fn enables_msix(&self) -> bool {
        self.bytes[MSIX + 3] & 0x80 != 0
    }

    /// Whether the card may assert its interrupt pin.
    pub fn allows_intx(&self) -> bool {
        self.bytes[COMMAND + 1] & COMMAND_HIGH_INTX_DISABLE == 0
    }
}
