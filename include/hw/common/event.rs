// SPDX-License-Identifier: GPL-2.0

//! Event queue entries.

use super::super::{codes, layout};
use super::Status;

layout! {
    /// An event queue entry. Which fields hold depends on the type.
    pub struct Eqe[0x20] {
        event_type, with_event_type: EventType = 0x00[23:16];
        subtype, with_subtype: u8 = 0x00[7:0];
        /// The CQ, QP or SRQ that the event is about.
        number, with_number: u32 = 0x04[23:0];

        command_token, with_command_token: u16 = 0x04[15:0];
        command_status, with_command_status: Status = 0x0c[7:0];
        command_output, with_command_output: u64 = 0x10[63:0];

        cq_error, with_cq_error: CqError = 0x0c[7:0];

        port_change, with_port_change: PortChange = 0x00[7:0];
        port, with_port: u8 = 0x0c[29:28];

        /// InfiniHost: set while the card owns the entry. ConnectX: the parity of the pass that wrote it.
        owner, with_owner: bool = 0x1c[7];
    }

    /// The input modifier of `MAP_EQ`, whose input is a mask of [`EventType::bit`]s.
    pub struct MapEqModifier[0x04] {
        unmap, with_unmap: bool = 0x00[31];
        eqn, with_eqn: u16 = 0x00[9:0];
    }
}

impl Eqe {
    /// The byte that holds [`Self::owner`], which the card writes last.
    pub const OWNER_BYTE: usize = 0x1f;
    pub const OWNER_BIT: u8 = 0x80;
}

codes! {
    pub enum EventType: u8 {
        Completion = 0x00 => "completion",
        PathMigrated = 0x01 => "path migrated",
        CommunicationEstablished = 0x02 => "communication established",
        SendQueueDrained = 0x03 => "send queue drained",
        CqError = 0x04 => "CQ error",
        QpFatal = 0x05 => "fatal work queue error",
        EecFatal = 0x06 => "fatal EE context error",
        PathMigrationFailed = 0x07 => "path migration failed",
        CardFatal = 0x08 => "fatal card error",
        PortChange = 0x09 => "port change",
        Command = 0x0a => "command completion",
        EccError = 0x0e => "ECC error",
        EqOverflow = 0x0f => "EQ overflow",
        QpInvalidRequest = 0x10 => "invalid request",
        QpAccessError = 0x11 => "access violation",
        SrqFatal = 0x12 => "fatal SRQ error",
        LastWqeReached = 0x13 => "last WQE reached",
        SrqLimit = 0x14 => "SRQ limit reached",
        CommunicationChannel = 0x18 => "communication channel",
        VepUpdate = 0x19 => "virtual Ethernet port update",
        OperationRequired = 0x1a => "operation required",
        FatalWarning = 0x1b => "temperature warning",
        FunctionReset = 0x1c => "function level reset",
        PortManagementChange = 0x1d => "port management change",
        RecoverableError = 0x3e => "recoverable error",
    }

    pub enum PortChange: u8 {
        Down = 1 => "down",
        Active = 4 => "active",
    }

    pub enum CqError: u8 {
        Overrun = 1 => "overrun",
        AccessViolation = 2 => "access violation",
    }

    /// The health of an EQ or a CQ, in its context.
    pub enum QueueStatus: u8 {
        Ok = 0x0,
        Overflow = 0x9,
        WriteFailure = 0xa,
    }
}

impl EventType {
    /// The type's bit in the mask of `MAP_EQ`.
    #[inline]
    pub const fn bit(self) -> u64 {
        1 << self.code()
    }
}
