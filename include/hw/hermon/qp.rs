// SPDX-License-Identifier: GPL-2.0

//! The context of a queue pair.

use super::super::common::{MigrationState, OptionalParameters, QpState, Transport};
use super::super::layout;

/// A static rate other than zero, the port's own, is the verbs' code plus this.
pub const STATIC_RATE_OFFSET: u8 = 5;

/// Set in the number of an XRC target QP, so that a poller knows its completions by it.
pub const XRC_QPN_BIT: u32 = 1 << 23;

layout! {
    /// The mailbox of the QP transitions and of `QUERY_QP`.
    pub struct QpMailbox[0x200] {
        optional, with_optional: OptionalParameters = 0x00;
        context, with_context: QpContext = 0x08;
    }

    pub struct AddressPath[0x2c] {
        force_loopback, with_force_loopback: bool = 0x00[31];
        pkey_index, with_pkey_index: u8 = 0x00[6:0];
        /// Which traffic counter counts the QP.
        counter_index, with_counter_index: u8 = 0x04[31:24];
        has_grh, with_has_grh: bool = 0x04[23];
        path_bits, with_path_bits: u8 = 0x04[22:16];
        remote_lid, with_remote_lid: u16 = 0x04[15:0];
        ack_timeout, with_ack_timeout: u8 = 0x08[31:27];
        gid_index, with_gid_index: u8 = 0x08[22:16];
        /// See [`STATIC_RATE_OFFSET`].
        static_rate, with_static_rate: u8 = 0x08[11:8];
        hop_limit, with_hop_limit: u8 = 0x08[7:0];
        traffic_class, with_traffic_class: u8 = 0x0c[27:20];
        flow_label, with_flow_label: u32 = 0x0c[19:0];
        remote_gid, with_remote_gid: [u8; 16] = 0x10;
        /// Holds the port and the service level: see [`Self::with_schedule`].
        schedule_queue, with_schedule_queue: u8 = 0x20[31:24];
        second_port, with_second_port: bool = 0x20[30];
        service_level, with_service_level: u8 = 0x20[29:26];
    }

    pub struct QpContext[0xf8] {
        state, with_state: QpState = 0x00[31:28];
        transport, with_transport: Transport = 0x00[19:16];
        migration_state, with_migration_state: MigrationState = 0x00[12:11];
        pd, with_pd: u32 = 0x04[23:0];
        /// As in PortInfo: 5 is 4096 bytes.
        mtu, with_mtu: u8 = 0x08[31:29];
        log_max_message, with_log_max_message: u8 = 0x08[28:24];
        log_receive_depth, with_log_receive_depth: u8 = 0x08[22:19];
        /// The stride is 16 bytes shifted left by this.
        receive_stride, with_receive_stride: u8 = 0x08[18:16];
        /// The card reads no send WQE ahead, so the ring needs no stamps and no spare room.
        no_prefetch, with_no_prefetch: bool = 0x08[15];
        log_send_depth, with_log_send_depth: u8 = 0x08[14:11];
        /// The stride is 16 bytes shifted left by this.
        send_stride, with_send_stride: u8 = 0x08[10:8];
        /// Which kind of RoCE. Linux sets it in QP1 on InfiniBand too.
        roce_mode, with_roce_mode: u8 = 0x08[7:6];
        /// The QP may use the reserved L_Key.
        reserved_lkey, with_reserved_lkey: bool = 0x08[4];
        uar, with_uar: u32 = 0x0c[23:0];
        local_qpn, with_local_qpn: u32 = 0x10[23:0];
        remote_qpn, with_remote_qpn: u32 = 0x14[23:0];
        primary_path, with_primary_path: AddressPath = 0x18;
        alternate_path, with_alternate_path: AddressPath = 0x44;

        log_ack_request_interval, with_log_ack_request_interval: u8 = 0x70[31:28];
        log_initiator_depth, with_log_initiator_depth: u8 = 0x70[23:21];
        retry_count, with_retry_count: u8 = 0x70[18:16];
        rnr_retry, with_rnr_retry: u8 = 0x70[15:13];
        fast_registration, with_fast_registration: bool = 0x70[11];
        current_rnr_retry, with_current_rnr_retry: u8 = 0x70[10:8];
        current_retry_count, with_current_retry_count: u8 = 0x70[7:5];
        next_send_psn, with_next_send_psn: u32 = 0x78[23:0];
        send_cqn, with_send_cqn: u32 = 0x7c[23:0];
        last_acked_psn, with_last_acked_psn: u32 = 0x88[23:0];
        send_sequence_number, with_send_sequence_number: u32 = 0x8c[23:0];

        log_responder_depth, with_log_responder_depth: u8 = 0x90[23:21];
        remote_read, with_remote_read: bool = 0x90[15];
        remote_write, with_remote_write: bool = 0x90[14];
        remote_atomic, with_remote_atomic: bool = 0x90[13];
        /// Where the rings start in their first page, in units of 64 bytes.
        page_offset, with_page_offset: u8 = 0x90[11:6];
        /// Offer the peer no end-to-end credits, as a QP with an SRQ must.
        receive_without_credits, with_receive_without_credits: bool = 0x90[4];
        min_rnr_timer, with_min_rnr_timer: u8 = 0x94[28:24];
        next_receive_psn, with_next_receive_psn: u32 = 0x94[23:0];
        xrc_domain, with_xrc_domain: u16 = 0x98[15:0];
        receive_cqn, with_receive_cqn: u32 = 0x9c[23:0];
        /// The DMA address of the receive queue's doorbell record, aligned to 4 bytes.
        record_address, with_record_address: u64 = 0xa0[63:0];
        qkey, with_qkey: u32 = 0xa8[31:0];
        has_srq, with_has_srq: bool = 0xac[24];
        srqn, with_srqn: u32 = 0xac[23:0];
        receive_sequence_number, with_receive_sequence_number: u32 = 0xb0[23:0];
        receive_wqe_counter, with_receive_wqe_counter: u16 = 0xb4[31:16];
        send_wqe_counter, with_send_wqe_counter: u16 = 0xb4[15:0];
        /// Small messages are scattered into the receive WQE itself.
        inline_receive, with_inline_receive: bool = 0xc0[25];
        /// A page of the rings is 4 KiB shifted left by this.
        page_size, with_page_size: u8 = 0xc8[29:24];
        /// Bytes from the start of the MTT. The ring with the larger stride comes first, and on a
        /// tie the send ring.
        mtt_offset, with_mtt_offset: u64 = 0xc8[39:0];
    }
}

impl AddressPath {
    /// The port, counted from 1.
    #[inline]
    pub const fn port(&self) -> u8 {
        if self.second_port() {
            2
        } else {
            1
        }
    }

    /// Sets the schedule queue of any QP but QP0.
    #[inline]
    #[must_use]
    pub const fn with_schedule(self, port: u8, service_level: u8) -> Self {
        self.with_schedule_queue(0x83)
            .with_second_port(port == 2)
            .with_service_level(service_level)
    }

    /// Sets the schedule queue of QP0, which sends on virtual lane 15.
    #[inline]
    #[must_use]
    pub const fn with_qp0_schedule(self, port: u8) -> Self {
        self.with_schedule_queue(0x3f).with_second_port(port == 2)
    }
}
