// SPDX-License-Identifier: GPL-2.0

//! The queue doorbells of Tavor and Arbel, each one 64-bit store to a UAR page, and Arbel's
//! doorbell records. Arbel arms a CQ with `common::doorbell::ArmCq`.

use super::super::{
    codes,
    common::{doorbell::ArmCommand, wqe::Opcode},
    layout,
};

codes! {
    /// What a [`TavorCq`] doorbell does.
    pub enum TavorCqCommand: u8 {
        /// Advances the consumer index by the parameter plus one.
        Consume = 1,
        /// The parameter is the consumer index, or [`TavorCq::CURRENT_INDEX`].
        ArmNext = 2,
        ArmSolicited = 3,
        SetConsumerIndex = 4,
        ArmMultiple = 5,
    }

    /// What an Arbel doorbell record counts.
    pub enum RecordType: u8 {
        Free = 0,
        CqConsumerIndex = 1,
        CqArm = 2,
        SendQueue = 3,
        ReceiveQueue = 4,
        SharedReceiveQueue = 5,
        GroupSeparator = 7,
    }
}

layout! {
    /// Starts a chain of sends on Tavor, and describes its first WQE.
    pub struct TavorSend[0x08] {
        /// The WQE's address divided by 64.
        line, with_line: u32 = 0x00[31:6];
        fence, with_fence: bool = 0x00[5];
        opcode, with_opcode: Opcode = 0x00[4:0];
        qpn, with_qpn: u32 = 0x04[31:8];
        units, with_units: u8 = 0x04[5:0];
    }

    /// Adds WQEs to a receive queue or an SRQ on Tavor.
    pub struct TavorReceive[0x08] {
        /// The first WQE's address divided by 64.
        line, with_line: u32 = 0x00[31:6];
        /// The first WQE's size, or zero for an SRQ.
        units, with_units: u8 = 0x00[5:0];
        /// The number of the QP or SRQ.
        number, with_number: u32 = 0x04[31:8];
        /// Zero stands for [`TavorReceive::MOST_WQES`].
        count, with_count: u8 = 0x04[7:0];
    }

    /// Arms a CQ, or frees entries of it, on Tavor.
    pub struct TavorCq[0x08] {
        command, with_command: TavorCqCommand = 0x00[27:24];
        cqn, with_cqn: u32 = 0x00[23:0];
        parameter, with_parameter: u32 = 0x04[31:0];
    }

    /// Adds WQEs to a send queue on Arbel, after its record, and describes the first.
    pub struct ArbelSend[0x08] {
        count, with_count: u8 = 0x00[31:24];
        /// The number of WQEs posted before these.
        counter, with_counter: u16 = 0x00[23:8];
        fence, with_fence: bool = 0x00[5];
        opcode, with_opcode: Opcode = 0x00[4:0];
        qpn, with_qpn: u32 = 0x04[31:8];
        units, with_units: u8 = 0x04[5:0];
    }

    /// An Arbel doorbell record, in host memory.
    pub struct Record[0x08] {
        /// The CQEs consumed; or the WQEs posted, of which the low 16 bits count.
        counter, with_counter: u32 = 0x00[31:0];
        /// The number of the CQ, QP or SRQ.
        number, with_number: u32 = 0x04[31:8];
        kind, with_kind: RecordType = 0x04[7:5];
        /// [`RecordType::CqArm`] only.
        arm_sequence, with_arm_sequence: u8 = 0x04[4:3];
        /// [`RecordType::CqArm`] only; zero until the CQ is first armed.
        arm_command, with_arm_command: ArmCommand = 0x04[2:0];
    }
}

impl TavorSend {
    /// Where it lies in a UAR page.
    pub const OFFSET: usize = 0x10;
}

impl TavorReceive {
    /// Where it lies in a UAR page.
    pub const OFFSET: usize = 0x18;
    /// The most WQEs that one doorbell adds.
    pub const MOST_WQES: u32 = 256;
}

impl TavorCq {
    /// Where it lies in a UAR page.
    pub const OFFSET: usize = 0x20;
    /// Arms at the consumer index that the card holds.
    pub const CURRENT_INDEX: u32 = u32::MAX;
}

impl ArbelSend {
    /// Where it lies in a UAR page.
    pub const OFFSET: usize = 0x10;
    /// The most WQEs that one doorbell adds.
    pub const MOST_WQES: u32 = 255;
}
