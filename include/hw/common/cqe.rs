// SPDX-License-Identifier: GPL-2.0

//! What the completion queue entries (CQEs) of all families share.

use super::super::codes;

codes! {
    /// Why a request failed.
    pub enum Syndrome: u8 {
        LocalLength = 0x01,
        LocalQpOperation = 0x02,
        LocalEeOperation = 0x03,
        LocalProtection = 0x04,
        Flushed = 0x05,
        WindowBind = 0x06,
        BadResponse = 0x10,
        LocalAccess = 0x11,
        RemoteInvalidRequest = 0x12,
        RemoteAccess = 0x13,
        RemoteOperation = 0x14,
        RetriesExceeded = 0x15,
        RnrRetriesExceeded = 0x16,
        LocalRddViolation = 0x20,
        RemoteInvalidRdRequest = 0x21,
        RemoteAborted = 0x22,
        InvalidEeNumber = 0x23,
        InvalidEeState = 0x24,
    }
}
