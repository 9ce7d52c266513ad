// SPDX-License-Identifier: GPL-2.0

//! The contexts of memory regions, EQs, CQs and SRQs.
//!
//! A ring is a memory region: its context gives a key, a PD and an address in that region.

use super::super::common::QueueStatus;
use super::super::{codes, layout};

/// The opcode modifier of `RESIZE_CQ` that Linux uses.
pub const RESIZE_CQ_MODIFIER: u8 = 1;

layout! {
    /// An entry of the memory protection table.
    pub struct Mpt[0x40] {
        /// See [`MPT_SOFTWARE_OWNS`](super::super::common::MPT_SOFTWARE_OWNS).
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
        /// A page is 4 KiB shifted left by this.
        page_size, with_page_size: u8 = 0x04[4:0];
        /// The stored form, with the index in the low bits.
        key, with_key: u32 = 0x08[31:0];
        /// Arbel: fast registration may grant remote access. iPXE sets it.
        remote_access, with_remote_access: bool = 0x0c[28];
        pd, with_pd: u32 = 0x0c[23:0];
        start, with_start: u64 = 0x10[63:0];
        length, with_length: u64 = 0x18[63:0];
        /// Of a window: the region that it is bound to.
        lkey, with_lkey: u32 = 0x20[31:0];
        window_count, with_window_count: u32 = 0x24[31:0];
        window_limit, with_window_limit: u32 = 0x28[31:0];
        /// Of the first entry, in on-card memory or ICM.
        mtt_address, with_mtt_address: u64 = 0x2c[63:0];
        /// Arbel: only for fast registration.
        mtt_count, with_mtt_count: u32 = 0x34[31:0];
    }

    pub struct EqContext[0x40] {
        status, with_status: QueueStatus = 0x00[31:28];
        /// 1 for the card.
        owner, with_owner: u8 = 0x00[27:24];
        /// The ring's address goes through `lkey`.
        translated, with_translated: bool = 0x00[18];
        ignore_overrun, with_ignore_overrun: bool = 0x00[17];
        state, with_state: EqState = 0x00[11:8];
        start, with_start: u64 = 0x04[63:0];
        log_depth, with_log_depth: u8 = 0x0c[28:24];
        /// Tavor only.
        uar, with_uar: u32 = 0x0c[23:0];
        tavor_pd, with_tavor_pd: u32 = 0x10[23:0];
        /// The INTx pin, or a vector plus [`MSIX_INTERRUPT_BASE`](super::registers::MSIX_INTERRUPT_BASE).
        interrupt, with_interrupt: u8 = 0x14[7:0];
        arbel_pd, with_arbel_pd: u32 = 0x18[23:0];
        lkey, with_lkey: u32 = 0x1c[31:0];
        consumer_index, with_consumer_index: u32 = 0x28[31:0];
        producer_index, with_producer_index: u32 = 0x2c[31:0];
    }

    pub struct CqContext[0x40] {
        status, with_status: QueueStatus = 0x00[31:28];
        /// The ring's address goes through `lkey`.
        translated, with_translated: bool = 0x00[18];
        ignore_overrun, with_ignore_overrun: bool = 0x00[17];
        /// Zero, disarmed, in a new CQ.
        state, with_state: u8 = 0x00[11:8];
        start, with_start: u64 = 0x04[63:0];
        log_depth, with_log_depth: u8 = 0x0c[28:24];
        uar, with_uar: u32 = 0x0c[23:0];
        /// Only Tavor reads it. Linux sets it on Arbel too.
        error_eqn, with_error_eqn: u8 = 0x10[7:0];
        completion_eqn, with_completion_eqn: u8 = 0x14[7:0];
        pd, with_pd: u32 = 0x18[23:0];
        lkey, with_lkey: u32 = 0x1c[31:0];
        last_notified_index, with_last_notified_index: u32 = 0x20[31:0];
        solicited_index, with_solicited_index: u32 = 0x24[31:0];
        consumer_index, with_consumer_index: u32 = 0x28[31:0];
        producer_index, with_producer_index: u32 = 0x2c[31:0];
        cqn, with_cqn: u32 = 0x30[23:0];
        /// Arbel: the index of a doorbell record in the UAR's context.
        consumer_record, with_consumer_record: u32 = 0x34[31:0];
        /// Arbel: the index of a doorbell record in the UAR's context.
        arm_record, with_arm_record: u32 = 0x38[31:0];
    }

    /// The input of `RESIZE_CQ`: the new ring.
    pub struct ResizeCq[0x40] {
        start, with_start: u64 = 0x04[63:0];
        log_depth, with_log_depth: u8 = 0x0c[28:24];
        lkey, with_lkey: u32 = 0x1c[31:0];
    }

    pub struct TavorSrqContext[0x20] {
        /// The high half of every WQE's address.
        wqe_base_high, with_wqe_base_high: u32 = 0x00[31:0];
        /// In units of 16 bytes. The field is 6 bits wide: Linux's 64 for 1 KiB spills out of it.
        wqe_size, with_wqe_size: u8 = 0x04[6:0];
        state, with_state: u8 = 0x08[31:28];
        pd, with_pd: u32 = 0x08[23:0];
        lkey, with_lkey: u32 = 0x0c[31:0];
        uar, with_uar: u32 = 0x10[23:0];
        limit, with_limit: u16 = 0x14[31:16];
        wqe_count, with_wqe_count: u16 = 0x14[15:0];
    }

    pub struct ArbelSrqContext[0x30] {
        state, with_state: u8 = 0x00[31:28];
        log_depth, with_log_depth: u8 = 0x00[27:24];
        srqn, with_srqn: u32 = 0x00[23:0];
        lkey, with_lkey: u32 = 0x04[31:0];
        /// The index of a doorbell record in the UAR's context.
        record, with_record: u32 = 0x08[31:0];
        /// The stride is 16 bytes shifted left by this.
        stride, with_stride: u8 = 0x0c[31:29];
        uar, with_uar: u32 = 0x0c[23:0];
        wqe_base, with_wqe_base: u64 = 0x10[63:0];
        /// Linux writes 1 here. The vendor's description has no such field.
        eqn, with_eqn: u8 = 0x18[31:24];
        pd, with_pd: u32 = 0x18[23:0];
        limit, with_limit: u16 = 0x1c[31:16];
        wqe_count, with_wqe_count: u16 = 0x1c[15:0];
        wqe_counter, with_wqe_counter: u16 = 0x20[15:0];
    }
}

codes! {
    pub enum EqState: u8 {
        TavorArmed = 0x1,
        TavorFired = 0x2,
        TavorAlwaysArmed = 0x3,
        ArbelArmed = 0x9,
        ArbelFired = 0xa,
        ArbelAlwaysArmed = 0xb,
    }
}
