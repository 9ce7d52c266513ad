// SPDX-License-Identifier: GPL-2.0

//! Queue pair states and transitions.

use super::super::{codes, layout};
use super::Opcode;

codes! {
    /// The card's numbering, which differs from the verbs' for the two send queue states.
    pub enum QpState: u8 {
        Reset = 0 => "RESET",
        Init = 1 => "INIT",
        Rtr = 2 => "RTR",
        Rts = 3 => "RTS",
        SqError = 4 => "SQE",
        SqDrained = 5 => "SQD",
        Error = 6 => "ERR",
        /// Only ever reported: on the way to [`Self::SqDrained`].
        SqDraining = 7 => "SQ draining",
    }

    pub enum Transport: u8 {
        Rc = 0 => "RC",
        Uc = 1 => "UC",
        Rd = 2 => "RD",
        Ud = 3 => "UD",
        /// ConnectX only.
        Xrc = 6 => "XRC",
        /// Software builds the packet's headers. QP0 and QP1 use it.
        Mlx = 7 => "MLX",
    }

    pub enum MigrationState: u8 {
        Armed = 0,
        Rearm = 1,
        Migrated = 3,
    }
}

impl QpState {
    /// The command that moves a QP from this state to `next`, if there is one.
    pub const fn transition(self, next: Self) -> Option<Opcode> {
        Some(match (self, next) {
            (_, Self::Reset) => Opcode::ToRstQp,
            (_, Self::Error) => Opcode::ToErrQp,
            (Self::Reset, Self::Init) => Opcode::Rst2InitQp,
            (Self::Init, Self::Init) => Opcode::Init2InitQp,
            (Self::Init, Self::Rtr) => Opcode::Init2RtrQp,
            (Self::Rtr, Self::Rts) => Opcode::Rtr2RtsQp,
            (Self::Rts, Self::Rts) => Opcode::Rts2RtsQp,
            (Self::Rts, Self::SqDrained) => Opcode::Rts2SqdQp,
            (Self::SqDrained, Self::SqDrained) => Opcode::Sqd2SqdQp,
            (Self::SqDrained, Self::Rts) => Opcode::Sqd2RtsQp,
            (Self::SqError, Self::Rts) => Opcode::SqErr2RtsQp,
            _ => return None,
        })
    }
}

/// The bits of `2RST_QP`'s opcode modifier.
pub mod to_reset {
    /// InfiniHost: do not write the QP's last context to the output mailbox.
    pub const NO_OUTPUT: u8 = 1 << 0;
    /// Leave any state, not only the error state.
    pub const FROM_ANY_STATE: u8 = 1 << 1;
}

layout! {
    /// The input modifier of a QP transition.
    pub struct TransitionModifier[0x04] {
        /// `RTS2SQD_QP`: raise an event once the send queue has drained.
        drained_event, with_drained_event: bool = 0x00[31];
        qpn, with_qpn: u32 = 0x00[23:0];
    }

    /// Which of its optional attributes a QP transition takes from the context.
    pub struct OptionalParameters[0x04] {
        alternate_path, with_alternate_path: bool = 0x00[0];
        remote_read, with_remote_read: bool = 0x00[1];
        remote_atomic, with_remote_atomic: bool = 0x00[2];
        remote_write, with_remote_write: bool = 0x00[3];
        pkey_index, with_pkey_index: bool = 0x00[4];
        qkey, with_qkey: bool = 0x00[5];
        min_rnr_timer, with_min_rnr_timer: bool = 0x00[6];
        primary_path, with_primary_path: bool = 0x00[7];
        initiator_depth, with_initiator_depth: bool = 0x00[8];
        responder_depth, with_responder_depth: bool = 0x00[9];
        migration_state, with_migration_state: bool = 0x00[10];
        /// InfiniHost only. On ConnectX the port is part of the schedule queue.
        port, with_port: bool = 0x00[11];
        retry_count, with_retry_count: bool = 0x00[12];
        /// InfiniHost only.
        alternate_rnr_retry, with_alternate_rnr_retry: bool = 0x00[13];
        /// ConnectX only.
        hermon_rnr_retry, with_hermon_rnr_retry: bool = 0x00[13];
        ack_timeout, with_ack_timeout: bool = 0x00[14];
        /// InfiniHost only.
        rnr_retry, with_rnr_retry: bool = 0x00[15];
        schedule_queue, with_schedule_queue: bool = 0x00[16];
        /// ConnectX only.
        counter_index, with_counter_index: bool = 0x00[20];
    }
}
