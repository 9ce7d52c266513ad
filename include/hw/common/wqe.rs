// SPDX-License-Identifier: GPL-2.0

//! The opcodes and segments that the work queue entries (WQEs) of all families share.
//!
//! A WQE is a family's first segment, then those that its transport and opcode call for, then
//! data segments or inline data.

use super::super::{codes, layout};

/// WQE sizes are counted in units of so many bytes, and every segment starts at a multiple.
pub const UNIT: usize = 16;

/// Sends start at multiples of so many bytes. Hermon prefetches them in such lines, and a line is
/// stale while its first word is a stamp. Its inline segments do not cross lines.
pub const LINE: usize = 64;

/// The local key that ends a scatter list shorter than its WQE.
pub const END_OF_LIST_KEY: u32 = 0x100;

codes! {
    /// What a send WQE does. Its completion repeats the number.
    pub enum Opcode: u8 {
        Nop = 0x00,
        /// Hermon only.
        SendInvalidate = 0x01,
        RdmaWrite = 0x08,
        RdmaWriteImmediate = 0x09,
        Send = 0x0a,
        SendImmediate = 0x0b,
        /// Hermon only.
        LargeSend = 0x0e,
        RdmaRead = 0x10,
        CompareSwap = 0x11,
        FetchAdd = 0x12,
        /// Hermon only.
        MaskedCompareSwap = 0x14,
        /// Hermon only.
        MaskedFetchAdd = 0x15,
        BindWindow = 0x18,
        /// Hermon only.
        FastRegister = 0x19,
        /// Hermon only.
        LocalInvalidate = 0x1b,
    }
}

layout! {
    /// One entry of a gather or scatter list.
    pub struct Data[0x10] {
        /// If set, the segment starts with an [`Inline`] header instead.
        inline, with_inline: bool = 0x00[31];
        byte_count, with_byte_count: u32 = 0x00[30:0];
        local_key, with_local_key: u32 = 0x04[31:0];
        address, with_address: u64 = 0x08[63:0];
    }

    /// Precedes data that lies in the WQE itself.
    pub struct Inline[0x04] {
        /// Always set.
        inline, with_inline: bool = 0x00[31];
        byte_count, with_byte_count: u32 = 0x00[9:0];
    }

    /// The far end of an RDMA or atomic operation.
    pub struct RemoteAddress[0x10] {
        address, with_address: u64 = 0x00[63:0];
        remote_key, with_remote_key: u32 = 0x08[31:0];
    }

    /// The operands of an atomic operation. Follows a [`RemoteAddress`].
    pub struct Atomic[0x10] {
        swap_or_add, with_swap_or_add: u64 = 0x00[63:0];
        /// For a masked fetch-and-add, the mask of field boundaries.
        compare, with_compare: u64 = 0x08[63:0];
    }

    /// The destination of a UD send.
    pub struct Datagram[0x30] {
        /// The address vector itself, or on Tavor a pointer to it.
        address, with_address: [u8; 32] = 0x00;
        destination_qpn, with_destination_qpn: u32 = 0x20[23:0];
        /// With its top bit set, it stands for the Q_Key of the sending QP.
        qkey, with_qkey: u32 = 0x24[31:0];
        /// Hermon only, and ignored on an InfiniBand port.
        ethernet, with_ethernet: [u8; 8] = 0x28;
    }

    /// Binds a memory window.
    pub struct Bind[0x20] {
        atomic, with_atomic: bool = 0x00[31];
        remote_write, with_remote_write: bool = 0x00[30];
        remote_read, with_remote_read: bool = 0x00[29];
        /// Hermon only.
        type_2, with_type_2: bool = 0x04[31];
        /// Hermon only.
        zero_based, with_zero_based: bool = 0x04[30];
        new_remote_key, with_new_remote_key: u32 = 0x08[31:0];
        local_key, with_local_key: u32 = 0x0c[31:0];
        address, with_address: u64 = 0x10[63:0];
        length, with_length: u64 = 0x18[63:0];
    }
}

impl Data {
    /// Ends a scatter list.
    pub const END_OF_LIST: Self = Self::new().with_local_key(END_OF_LIST_KEY);
}

impl Inline {
    /// The header of so many bytes.
    #[inline]
    pub const fn of(byte_count: u32) -> Self {
        Self::new().with_inline(true).with_byte_count(byte_count)
    }
}
