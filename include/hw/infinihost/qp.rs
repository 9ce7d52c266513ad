// SPDX-License-Identifier: GPL-2.0

//! The context of a queue pair.

use super::super::common::{MigrationState, OptionalParameters, QpState, Transport};
use super::super::{codes, layout};

layout! {
    /// The mailbox of the QP transitions and of `QUERY_QP`.
    pub struct QpMailbox[0x200] {
        optional, with_optional: OptionalParameters = 0x00;
        context, with_context: QpContext = 0x08;
    }

    pub struct AddressPath[0x20] {
        port, with_port: u8 = 0x00[25:24];
        pkey_index, with_pkey_index: u8 = 0x00[6:0];
        rnr_retry, with_rnr_retry: u8 = 0x04[31:29];
        has_grh, with_has_grh: bool = 0x04[23];
        path_bits, with_path_bits: u8 = 0x04[22:16];
        remote_lid, with_remote_lid: u16 = 0x04[15:0];
        ack_timeout, with_ack_timeout: u8 = 0x08[31:27];
        gid_index, with_gid_index: u8 = 0x08[21:16];
        /// A [`TavorRate`] or an [`ArbelRate`].
        static_rate, with_static_rate: u8 = 0x08[10:8];
        hop_limit, with_hop_limit: u8 = 0x08[7:0];
        service_level, with_service_level: u8 = 0x0c[31:28];
        traffic_class, with_traffic_class: u8 = 0x0c[27:20];
        flow_label, with_flow_label: u32 = 0x0c[19:0];
        remote_gid, with_remote_gid: [u8; 16] = 0x10;
    }

    pub struct QpContext[0x100] {
        state, with_state: QpState = 0x00[31:28];
        transport, with_transport: Transport = 0x00[18:16];
        migration_state, with_migration_state: MigrationState = 0x00[12:11];
        /// Lets a WQE ask for an event. Linux sets it in every QP.
        descriptor_events, with_descriptor_events: bool = 0x00[8];
        tavor_schedule_queue, with_tavor_schedule_queue: u8 = 0x04[3:0];
        /// As in PortInfo: 4 is 2048 bytes.
        mtu, with_mtu: u8 = 0x08[31:29];
        log_max_message, with_log_max_message: u8 = 0x08[28:24];
        /// Arbel only.
        log_receive_depth, with_log_receive_depth: u8 = 0x08[22:19];
        /// Arbel: the stride is 16 bytes shifted left by this.
        receive_stride, with_receive_stride: u8 = 0x08[18:16];
        /// Arbel only.
        log_send_depth, with_log_send_depth: u8 = 0x08[14:11];
        /// Arbel: the stride is 16 bytes shifted left by this.
        send_stride, with_send_stride: u8 = 0x08[10:8];
        /// Arbel only.
        reserved_lkey, with_reserved_lkey: bool = 0x08[4];
        arbel_schedule_queue, with_arbel_schedule_queue: u8 = 0x08[3:0];
        uar, with_uar: u32 = 0x0c[23:0];
        local_qpn, with_local_qpn: u32 = 0x10[23:0];
        remote_qpn, with_remote_qpn: u32 = 0x14[23:0];
        primary_path, with_primary_path: AddressPath = 0x20;
        alternate_path, with_alternate_path: AddressPath = 0x40;
        rdd, with_rdd: u32 = 0x60[23:0];
        pd, with_pd: u32 = 0x64[23:0];
        /// The high half of every WQE's address.
        wqe_base_high, with_wqe_base_high: u32 = 0x68[31:0];
        wqe_lkey, with_wqe_lkey: u32 = 0x6c[31:0];

        log_ack_request_interval, with_log_ack_request_interval: u8 = 0x70[31:28];
        flight_limit, with_flight_limit: u8 = 0x70[27:24];
        log_initiator_depth, with_log_initiator_depth: u8 = 0x70[23:21];
        retry_count, with_retry_count: u8 = 0x70[18:16];
        send_read, with_send_read: bool = 0x70[15];
        send_write, with_send_write: bool = 0x70[14];
        send_atomic, with_send_atomic: bool = 0x70[13];
        fast_registration, with_fast_registration: bool = 0x70[11];
        current_rnr_retry, with_current_rnr_retry: u8 = 0x70[10:8];
        current_retry_count, with_current_retry_count: u8 = 0x70[7:5];
        send_ignores_credits, with_send_ignores_credits: bool = 0x70[4];
        signal_all_sends, with_signal_all_sends: bool = 0x70[3];
        next_send_psn, with_next_send_psn: u32 = 0x78[23:0];
        send_cqn, with_send_cqn: u32 = 0x7c[23:0];
        /// Arbel: where the send ring starts in the region. Tavor reports its next WQE here.
        send_wqe_base, with_send_wqe_base: u32 = 0x80[31:0];
        /// Arbel: the index of a doorbell record in the UAR's context.
        send_record, with_send_record: u32 = 0x84[31:0];
        last_acked_psn, with_last_acked_psn: u32 = 0x88[23:0];
        send_sequence_number, with_send_sequence_number: u32 = 0x8c[23:0];

        log_responder_depth, with_log_responder_depth: u8 = 0x90[23:21];
        remote_read, with_remote_read: bool = 0x90[15];
        remote_write, with_remote_write: bool = 0x90[14];
        remote_atomic, with_remote_atomic: bool = 0x90[13];
        /// Offer the peer no end-to-end credits, as a QP with an SRQ must.
        receive_without_credits, with_receive_without_credits: bool = 0x90[4];
        signal_all_receives, with_signal_all_receives: bool = 0x90[3];
        min_rnr_timer, with_min_rnr_timer: u8 = 0x94[28:24];
        next_receive_psn, with_next_receive_psn: u32 = 0x94[23:0];
        /// The low half of the address of this QP's entries in the RDB table.
        rdb_address, with_rdb_address: u32 = 0x98[31:0];
        receive_cqn, with_receive_cqn: u32 = 0x9c[23:0];
        /// Arbel: where the receive ring starts in the region. Tavor reports its next WQE here.
        receive_wqe_base, with_receive_wqe_base: u32 = 0xa0[31:0];
        /// Arbel: the index of a doorbell record in the UAR's context.
        receive_record, with_receive_record: u32 = 0xa4[31:0];
        qkey, with_qkey: u32 = 0xa8[31:0];
        has_srq, with_has_srq: bool = 0xac[24];
        srqn, with_srqn: u32 = 0xac[23:0];
        receive_sequence_number, with_receive_sequence_number: u32 = 0xb0[23:0];
        /// Arbel only.
        receive_wqe_counter, with_receive_wqe_counter: u16 = 0xb4[31:16];
        /// Arbel only.
        send_wqe_counter, with_send_wqe_counter: u16 = 0xb4[15:0];
    }
}

codes! {
    /// Tavor's static rates are absolute.
    pub enum TavorRate: u8 {
        Full = 0,
        Gbps2_5 = 1,
        Gbps10 = 2,
        Gbps5 = 3,
    }

    /// Arbel's static rates are shares of the port's.
    pub enum ArbelRate: u8 {
        Full = 0,
        Quarter = 1,
        Eighth = 2,
        Half = 3,
    }
}
