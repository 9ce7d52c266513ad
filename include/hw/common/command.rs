// SPDX-License-Identifier: GPL-2.0

//! The firmware's command interface.

use super::super::{codes, layout};

/// The size and the alignment of a mailbox.
pub const MAILBOX_SIZE: usize = 4096;

/// The token of a command whose end is found by polling.
pub const POLL_TOKEN: u16 = 0xffff;

/// The input modifier of `NOP` that asks for an answer at once.
pub const NOP_AT_ONCE: u32 = 0x1f;

layout! {
    /// The HCA command register. The last word is written last, and starts the command.
    pub struct Hcr[0x1c] {
        /// A value, or the DMA address of the input mailbox.
        input, with_input: u64 = 0x00[63:0];
        input_modifier, with_input_modifier: u32 = 0x08[31:0];
        /// The DMA address of the output mailbox, or the card's answer.
        output, with_output: u64 = 0x0c[63:0];
        token, with_token: u16 = 0x14[31:16];
        status, with_status: Status = 0x18[31:24];
        /// Set while the card owns the register.
        go, with_go: bool = 0x18[23];
        /// Report the end of the command in an event queue.
        event, with_event: bool = 0x18[22];
        /// ConnectX: alternates from 1 with each command, and the card echoes it.
        toggle, with_toggle: bool = 0x18[21];
        opcode_modifier, with_opcode_modifier: u8 = 0x18[15:12];
        opcode, with_opcode: Opcode = 0x18[11:0];
    }

    /// The first word of the error buffer. Any word that is not zero means that the card has died.
    pub struct FatalError[0x04] {
        kind, with_kind: FatalErrorKind = 0x00[31:24];
        detail, with_detail: u32 = 0x00[23:0];
    }

    /// The answer to `QUERY_ADAPTER`.
    pub struct AdapterInfo[0x100] {
        /// Tavor only.
        vendor_id, with_vendor_id: u32 = 0x00[31:0];
        /// Tavor only.
        device_id, with_device_id: u32 = 0x04[31:0];
        /// Tavor only.
        revision, with_revision: u32 = 0x08[31:0];
        /// The bit that stands for INTx, in an EQ context and in the register that clears it.
        interrupt_pin, with_interrupt_pin: u8 = 0x10[31:24];
        vendor_data, with_vendor_data: [u8; 0xe0] = 0x20;
        topspin_signature, with_topspin_signature: u16 = 0x20[31:16];
        topspin_board_id, with_topspin_board_id: [u8; 64] = 0x40;
        /// A string with the bytes of each word reversed.
        swapped_board_id, with_swapped_board_id: [u8; 16] = 0xf0;
        topspin_end_signature, with_topspin_end_signature: u16 = 0xfc[15:0];
    }
}

impl Hcr {
    /// The byte offset of the word with the opcode, the go bit and the status.
    pub const CONTROL: usize = 0x18;
    /// The byte offset of the two words of [`Self::output`].
    pub const OUTPUT: usize = 0x0c;
}

impl AdapterInfo {
    const TOPSPIN: u16 = 0x5ad;

    /// The board's id (its PSID), padded with zero bytes. It need not end in one.
    pub fn board_id(&self) -> [u8; 64] {
        if [self.topspin_signature(), self.topspin_end_signature()] == [Self::TOPSPIN; 2] {
            return self.topspin_board_id();
        }
        let mut id = [0; 64];
        id[..16].copy_from_slice(&swap_words(self.swapped_board_id()));
        id
    }

    /// Stores a board id as Mellanox's firmware does.
    #[must_use]
    pub fn with_board_id(self, id: [u8; 16]) -> Self {
        self.with_swapped_board_id(swap_words(id))
    }
}

fn swap_words(mut bytes: [u8; 16]) -> [u8; 16] {
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    bytes
}

codes! {
    /// A firmware command. Where the generations name one differently, ConnectX's name is used.
    pub enum Opcode: u16 {
        SysEn = 0x001 => "SYS_EN",
        SysDis = 0x002 => "SYS_DIS",
        /// `QUERY_DEV_LIM` on InfiniHost.
        QueryDevCap = 0x003 => "QUERY_DEV_CAP",
        QueryFw = 0x004 => "QUERY_FW",
        QueryDdr = 0x005 => "QUERY_DDR",
        QueryAdapter = 0x006 => "QUERY_ADAPTER",
        InitHca = 0x007 => "INIT_HCA",
        CloseHca = 0x008 => "CLOSE_HCA",
        /// `INIT_IB` on InfiniHost.
        InitPort = 0x009 => "INIT_PORT",
        /// `CLOSE_IB` on InfiniHost.
        ClosePort = 0x00a => "CLOSE_PORT",
        QueryHca = 0x00b => "QUERY_HCA",
        /// `SET_IB` on InfiniHost.
        SetPort = 0x00c => "SET_PORT",
        Sw2HwMpt = 0x00d => "SW2HW_MPT",
        QueryMpt = 0x00e => "QUERY_MPT",
        Hw2SwMpt = 0x00f => "HW2SW_MPT",
        ReadMtt = 0x010 => "READ_MTT",
        WriteMtt = 0x011 => "WRITE_MTT",
        MapEq = 0x012 => "MAP_EQ",
        Sw2HwEq = 0x013 => "SW2HW_EQ",
        Hw2SwEq = 0x014 => "HW2SW_EQ",
        QueryEq = 0x015 => "QUERY_EQ",
        Sw2HwCq = 0x016 => "SW2HW_CQ",
        Hw2SwCq = 0x017 => "HW2SW_CQ",
        QueryCq = 0x018 => "QUERY_CQ",
        Rst2InitQp = 0x019 => "RST2INIT_QP",
        Init2RtrQp = 0x01a => "INIT2RTR_QP",
        Rtr2RtsQp = 0x01b => "RTR2RTS_QP",
        Rts2RtsQp = 0x01c => "RTS2RTS_QP",
        SqErr2RtsQp = 0x01d => "SQERR2RTS_QP",
        ToErrQp = 0x01e => "2ERR_QP",
        Rts2SqdQp = 0x01f => "RTS2SQD_QP",
        Sqd2RtsQp = 0x020 => "SQD2RTS_QP",
        ToRstQp = 0x021 => "2RST_QP",
        QueryQp = 0x022 => "QUERY_QP",
        ConfSpecialQp = 0x023 => "CONF_SPECIAL_QP",
        MadIfc = 0x024 => "MAD_IFC",
        /// `READ_MGM` on InfiniHost.
        ReadMcg = 0x025 => "READ_MCG",
        /// `WRITE_MGM` on InfiniHost.
        WriteMcg = 0x026 => "WRITE_MCG",
        MgidHash = 0x027 => "MGID_HASH",
        /// `RESIZE_CQ` on InfiniHost.
        ModifyCq = 0x02c => "MODIFY_CQ",
        Init2InitQp = 0x02d => "INIT2INIT_QP",
        SyncTpt = 0x02f => "SYNC_TPT",
        DiagRprt = 0x030 => "DIAG_RPRT",
        Nop = 0x031 => "NOP",
        ModStatCfg = 0x034 => "MOD_STAT_CFG",
        Sw2HwSrq = 0x035 => "SW2HW_SRQ",
        Hw2SwSrq = 0x036 => "HW2SW_SRQ",
        QuerySrq = 0x037 => "QUERY_SRQ",
        Sqd2SqdQp = 0x038 => "SQD2SQD_QP",
        ArmSrq = 0x040 => "ARM_SRQ",
        QueryPort = 0x043 => "QUERY_PORT",
        SensePort = 0x04d => "SENSE_PORT",
        QueryIfStat = 0x054 => "QUERY_IF_STAT",
        SetIfStat = 0x055 => "SET_IF_STAT",
        QueryFunc = 0x056 => "QUERY_FUNC",
        SetNode = 0x05a => "SET_NODE",
        RunFw = 0xff6 => "RUN_FW",
        DisableLam = 0xff7 => "DISABLE_LAM",
        EnableLam = 0xff8 => "ENABLE_LAM",
        UnmapIcm = 0xff9 => "UNMAP_ICM",
        MapIcm = 0xffa => "MAP_ICM",
        UnmapIcmAux = 0xffb => "UNMAP_ICM_AUX",
        MapIcmAux = 0xffc => "MAP_ICM_AUX",
        SetIcmSize = 0xffd => "SET_ICM_SIZE",
        UnmapFa = 0xffe => "UNMAP_FA",
        MapFa = 0xfff => "MAP_FA",
    }

    /// How a command ended.
    pub enum Status: u8 {
        Ok = 0x00 => "success",
        InternalError = 0x01 => "internal error",
        BadOpcode = 0x02 => "unsupported command",
        BadParameter = 0x03 => "bad parameter",
        BadSystemState = 0x04 => "wrong system state",
        BadResource = 0x05 => "reserved or unallocated resource",
        ResourceBusy = 0x06 => "resource busy",
        DdrError = 0x07 => "on-card memory error",
        ExceedsLimit = 0x08 => "limit exceeded",
        BadResourceState = 0x09 => "wrong resource state or owner",
        BadIndex = 0x0a => "index out of range",
        BadFlash = 0x0b => "corrupt firmware image",
        IcmError = 0x0c => "ICM mapping error",
        BadQpState = 0x10 => "wrong QP state",
        BadSegment = 0x20 => "bad segment address or size",
        RegionBound = 0x21 => "region has windows bound",
        NoAttachedMemory = 0x22 => "no on-card memory",
        BadPacket = 0x30 => "management packet discarded",
        BadSize = 0x40 => "more entries outstanding than the new size",
        MultiFunctionRequired = 0x50 => "multi-function support required",
    }

    /// Why a card died.
    pub enum FatalErrorKind: u8 {
        Internal = 0 => "internal error",
        Bus = 3 => "uplink bus error",
        Ddr = 4 => "on-card memory error",
        Parity = 5 => "internal parity error",
    }
}

/// The opcode modifier of `HW2SW_*` that leaves the output mailbox unwritten.
pub const NO_OUTPUT: u8 = 1;
