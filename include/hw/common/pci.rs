// SPDX-License-Identifier: GPL-2.0

//! PCI ids and BARs.

pub const VENDOR_MELLANOX: u16 = 0x15b3;
/// Topspin sold InfiniHost cards under its own vendor id.
pub const VENDOR_TOPSPIN: u16 = 0x1867;

pub const TAVOR: u16 = 0x5a44;
/// The PCI-X bridge inside a Tavor, which its reset also clears.
pub const TAVOR_BRIDGE: u16 = 0x5a46;
pub const ARBEL_IN_TAVOR_MODE: u16 = 0x6278;
pub const ARBEL: u16 = 0x6282;
pub const SINAI: u16 = 0x6274;
pub const SINAI_OLD: u16 = 0x5e8c;

pub const HERMON_SDR: u16 = 0x6340;
pub const HERMON_DDR: u16 = 0x634a;
pub const HERMON_QDR: u16 = 0x6354;
pub const HERMON_DDR_GEN2: u16 = 0x6732;
pub const HERMON_QDR_GEN2: u16 = 0x673c;
pub const CONNECTX3: u16 = 0x1003;
pub const CONNECTX3_PRO: u16 = 0x1007;
/// The other physical functions of the ConnectX-3 family.
pub const CONNECTX3_FAMILY: [u16; 11] = [
    0x1005, 0x1006, 0x1008, 0x1009, 0x100a, 0x100b, 0x100c, 0x100d, 0x100e, 0x100f, 0x1010,
];

/// The BAR of the control registers.
pub const REGISTER_BAR: u32 = 0;
pub const REGISTER_BAR_SIZE: usize = 1 << 20;
/// The BAR of the user access regions (UARs), which hold the doorbells.
pub const UAR_BAR: u32 = 2;
/// The BAR of an InfiniHost's on-card memory, unless that is hidden.
pub const DDR_BAR: u32 = 4;
