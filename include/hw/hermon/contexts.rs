// SPDX-License-Identifier: GPL-2.0

//! The contexts of memory regions and windows, EQs, CQs and SRQs.
//!
//! A context finds its ring through `mtt_offset`, in bytes from the start of the MTT. The ring's
//! pages are 4 KiB shifted left by `page_size`.

use super::super::common::QueueStatus;
use super::super::{codes, layout};

/// The `status` of an MPT entry that the card owns but that gives no access: a region that waits
/// for fast registration, or a type 2 window that waits to be bound.
pub const MPT_FREE: u8 = 0x3;

/// The most pages that one fast registration can map.
pub const MAX_FAST_REGISTRATION_PAGES: u32 = 511;

/// The opcode modifiers of `MODIFY_CQ`, whose mailbox is a [`CqContext`].
pub mod modify_cq {
    /// Takes the depth, the page size and the MTT offset.
    pub const RESIZE: u8 = 0;
    /// Takes the moderation period and count.
    pub const MODERATE: u8 = 1;
}

/// The opcode modifier of `SW2HW_CQ` which says that the driver has marked the entries empty.
pub const CQ_INITIALISED: u8 = 1;

layout! {
    /// An entry of the data memory protection table (dMPT).
    pub struct Mpt[0x40] {
        /// Zero, [`MPT_FREE`] or [`MPT_SOFTWARE_OWNS`](super::super::common::MPT_SOFTWARE_OWNS).
        status, with_status: u8 = 0x00[31:28];
        /// Linux sets it in every region.
        memory_io, with_memory_io: bool = 0x00[17];
        bind, with_bind: bool = 0x00[15];
        atomic, with_atomic: bool = 0x00[14];
        remote_write, with_remote_write: bool = 0x00[13];
        remote_read, with_remote_read: bool = 0x00[12];
        local_write, with_local_write: bool = 0x00[11];
        local_read, with_local_read: bool = 0x00[10];
        /// Addresses are DMA addresses, and there are no MTTs.
        physical, with_physical: bool = 0x00[9];
        /// A region, not a window.
        region, with_region: bool = 0x00[8];
        /// Of a type 2 window: the QP that bound it.
        qpn, with_qpn: u32 = 0x04[31:8];
        /// A type 2 window.
        bound_to_qp, with_bound_to_qp: bool = 0x04[7];
        /// The stored form, with the index in the low bits.
        key, with_key: u32 = 0x08[31:0];
        /// Fast registration may grant remote access.
        remote_access, with_remote_access: bool = 0x0c[28];
        fast_registration, with_fast_registration: bool = 0x0c[27];
        local_invalidation, with_local_invalidation: bool = 0x0c[25];
        remote_invalidation, with_remote_invalidation: bool = 0x0c[24];
        pd, with_pd: u32 = 0x0c[23:0];
        start, with_start: u64 = 0x10[63:0];
        length, with_length: u64 = 0x18[63:0];
        /// Of a window: the region that it is bound to.
        lkey, with_lkey: u32 = 0x20[31:0];
        window_count, with_window_count: u32 = 0x24[23:0];
        /// Bit 64 of the length.
        length_overflow, with_length_overflow: bool = 0x28[22];
        mtt_offset, with_mtt_offset: u64 = 0x2c[39:0];
        /// For fast registration: the entries that the region owns.
        mtt_count, with_mtt_count: u32 = 0x34[31:0];
        /// The logarithm itself, unlike a ring's `page_size`.
        page_shift, with_page_shift: u32 = 0x38[20:0];
        first_byte_offset, with_first_byte_offset: u32 = 0x3c[20:0];
    }

    pub struct EqContext[0x40] {
        status, with_status: QueueStatus = 0x00[31:28];
        coalesce, with_coalesce: bool = 0x00[18];
        ignore_overrun, with_ignore_overrun: bool = 0x00[17];
        state, with_state: EqState = 0x00[11:8];
        /// In units of 32 bytes.
        page_offset, with_page_offset: u8 = 0x08[11:5];
        log_depth, with_log_depth: u8 = 0x0c[28:24];
        moderation_period, with_moderation_period: u16 = 0x10[31:16];
        moderation_count, with_moderation_count: u16 = 0x10[15:0];
        /// The MSI-X vector. Zero for INTx.
        interrupt, with_interrupt: u16 = 0x14[9:0];
        page_size, with_page_size: u8 = 0x18[29:24];
        mtt_offset, with_mtt_offset: u64 = 0x18[39:0];
        consumer_index, with_consumer_index: u32 = 0x28[23:0];
        producer_index, with_producer_index: u32 = 0x2c[23:0];
    }

    pub struct CqContext[0x40] {
        status, with_status: QueueStatus = 0x00[31:28];
        /// Entries carry the clock in place of the service level and the remote LID.
        timestamps, with_timestamps: bool = 0x00[19];
        /// Every completion overwrites the first entry.
        collapsed, with_collapsed: bool = 0x00[18];
        ignore_overrun, with_ignore_overrun: bool = 0x00[17];
        /// Zero, disarmed, in a new CQ.
        state, with_state: u8 = 0x00[11:8];
        /// In units of 32 bytes.
        page_offset, with_page_offset: u8 = 0x08[11:5];
        log_depth, with_log_depth: u8 = 0x0c[28:24];
        uar, with_uar: u32 = 0x0c[23:0];
        /// An event waits so many microseconds for more completions.
        moderation_period, with_moderation_period: u16 = 0x10[31:16];
        /// The wait ends early at so many completions.
        moderation_count, with_moderation_count: u16 = 0x10[15:0];
        completion_eqn, with_completion_eqn: u16 = 0x14[8:0];
        page_size, with_page_size: u8 = 0x18[29:24];
        mtt_offset, with_mtt_offset: u64 = 0x18[39:0];
        last_notified_index, with_last_notified_index: u32 = 0x20[23:0];
        solicited_index, with_solicited_index: u32 = 0x24[23:0];
        consumer_index, with_consumer_index: u32 = 0x28[23:0];
        producer_index, with_producer_index: u32 = 0x2c[23:0];
        /// The DMA address of the doorbell record, aligned to 8 bytes.
        record_address, with_record_address: u64 = 0x38[63:0];
    }

    pub struct SrqContext[0x30] {
        state, with_state: u8 = 0x00[31:28];
        log_depth, with_log_depth: u8 = 0x00[27:24];
        srqn, with_srqn: u32 = 0x00[23:0];
        /// The stride is 16 bytes shifted left by this.
        stride, with_stride: u8 = 0x04[26:24];
        xrc_domain, with_xrc_domain: u16 = 0x04[15:0];
        /// In units of 64 bytes.
        page_offset, with_page_offset: u8 = 0x08[29:24];
        /// XRC: where the SRQ's receives complete.
        cqn, with_cqn: u32 = 0x08[23:0];
        page_size, with_page_size: u8 = 0x10[29:24];
        mtt_offset, with_mtt_offset: u64 = 0x10[39:0];
        pd, with_pd: u32 = 0x18[23:0];
        limit, with_limit: u16 = 0x1c[31:16];
        wqe_count, with_wqe_count: u16 = 0x1c[15:0];
        wqe_counter, with_wqe_counter: u16 = 0x20[15:0];
        /// The DMA address of the doorbell record, aligned to 4 bytes.
        record_address, with_record_address: u64 = 0x28[63:0];
    }
}

codes! {
    pub enum EqState: u8 {
        Armed = 0x9,
        Fired = 0xa,
        AlwaysArmed = 0xb,
    }
}
