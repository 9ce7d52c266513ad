// SPDX-License-Identifier: GPL-2.0

//! Error counters.

use super::super::layout;

/// The opcode modifier of `DIAG_RPRT` that gives [`TransportErrors`]. The input modifier is a port,
/// or zero for the whole card.
pub const DIAG_TRANSPORT_ERRORS: u8 = 2;

layout! {
    /// Errors as responder (`rq_*`) and as requester (`sq_*`).
    pub struct TransportErrors[0x200] {
        rq_local_length, with_rq_local_length: u32 = 0x000[31:0];
        sq_local_length, with_sq_local_length: u32 = 0x004[31:0];
        rq_local_qp_operation, with_rq_local_qp_operation: u32 = 0x008[31:0];
        sq_local_qp_operation, with_sq_local_qp_operation: u32 = 0x00c[31:0];
        rq_local_protection, with_rq_local_protection: u32 = 0x018[31:0];
        sq_local_protection, with_sq_local_protection: u32 = 0x01c[31:0];
        rq_flushed, with_rq_flushed: u32 = 0x020[31:0];
        sq_flushed, with_sq_flushed: u32 = 0x024[31:0];
        sq_window_bind, with_sq_window_bind: u32 = 0x02c[31:0];
        sq_bad_response, with_sq_bad_response: u32 = 0x034[31:0];
        rq_local_access, with_rq_local_access: u32 = 0x038[31:0];
        sq_remote_invalid_request, with_sq_remote_invalid_request: u32 = 0x044[31:0];
        rq_remote_invalid_request, with_rq_remote_invalid_request: u32 = 0x048[31:0];
        sq_remote_access, with_sq_remote_access: u32 = 0x04c[31:0];
        rq_remote_access, with_rq_remote_access: u32 = 0x050[31:0];
        sq_remote_operation, with_sq_remote_operation: u32 = 0x054[31:0];
        rq_remote_operation, with_rq_remote_operation: u32 = 0x058[31:0];
        sq_retries_exceeded, with_sq_retries_exceeded: u32 = 0x05c[31:0];
        sq_rnr_retries_exceeded, with_sq_rnr_retries_exceeded: u32 = 0x064[31:0];
        rq_rnr_naks, with_rq_rnr_naks: u32 = 0x068[31:0];
        sq_rnr_naks, with_sq_rnr_naks: u32 = 0x06c[31:0];
        rq_out_of_sequence, with_rq_out_of_sequence: u32 = 0x100[31:0];
        sq_out_of_sequence, with_sq_out_of_sequence: u32 = 0x104[31:0];
        /// Datagrams dropped for want of a receive.
        rq_ud_dropped, with_rq_ud_dropped: u32 = 0x118[31:0];
        rq_uc_dropped, with_rq_uc_dropped: u32 = 0x120[31:0];
        /// With [`port_diagnostics`](super::DeviceLimits::port_diagnostics).
        rq_duplicates, with_rq_duplicates: u32 = 0x130[31:0];
        /// With [`port_diagnostics`](super::DeviceLimits::port_diagnostics).
        sq_timeouts, with_sq_timeouts: u32 = 0x134[31:0];
        cq_overflows, with_cq_overflows: u32 = 0x1a0[31:0];
        eq_overflows, with_eq_overflows: u32 = 0x1a4[31:0];
        bad_doorbells, with_bad_doorbells: u32 = 0x1a8[31:0];
    }
}
