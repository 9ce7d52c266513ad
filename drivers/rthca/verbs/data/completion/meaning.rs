// SPDX-License-Identifier: GPL-2.0

//! The card's opcodes and syndromes, in the core's terms.

use crate::{
    hw::common::{cqe::Syndrome, wqe::Opcode},
    rdma::work::{CompletionFlags, Operation, Status},
};

/// What the opcode of a CQE says of a request that succeeded.
#[derive(Clone, Copy)]
pub(crate) struct Meaning {
    pub(crate) operation: Operation,
    pub(crate) flags: CompletionFlags,
}

impl Meaning {
    /// Five bits tell the opcodes of a direction apart, on every family.
    pub(crate) const OPCODES: usize = 32;

    /// The sends whose CQE has all that is to be reported.
    pub(super) const SENDS: &'static [Option<Self>; Self::OPCODES] = &Self::table(
        None,
        &[
            (Opcode::Send.code(), Self::of(Operation::Send)),
            (Opcode::SendInvalidate.code(), Self::of(Operation::Send)),
            (
                Opcode::SendImmediate.code(),
                Self::immediate(Operation::Send),
            ),
            (Opcode::RdmaWrite.code(), Self::of(Operation::Write)),
            (
                Opcode::RdmaWriteImmediate.code(),
                Self::immediate(Operation::Write),
            ),
            (Opcode::RdmaRead.code(), Self::of(Operation::Read)),
            (Opcode::LargeSend.code(), Self::of(Operation::LargeSend)),
            (Opcode::FastRegister.code(), Self::of(Operation::Register)),
            (
                Opcode::LocalInvalidate.code(),
                Self::of(Operation::LocalInvalidate),
            ),
        ],
    );

    pub(crate) const fn of(operation: Operation) -> Option<Self> {
        Self::with(operation, CompletionFlags::NONE)
    }

    pub(crate) const fn immediate(operation: Operation) -> Option<Self> {
        Self::with(operation, CompletionFlags::IMMEDIATE)
    }

    pub(crate) const fn with(operation: Operation, flags: CompletionFlags) -> Option<Self> {
        Some(Self { operation, flags })
    }

    /// A table by opcode, which has `others` for those that are not listed.
    #[expect(clippy::indexing_slicing, reason = "runs at compile time")]
    pub(crate) const fn table(
        others: Option<Self>,
        mut listed: &[(u8, Option<Self>)],
    ) -> [Option<Self>; Self::OPCODES] {
        let mut table = [others; Self::OPCODES];
        while let [(opcode, meaning), rest @ ..] = listed {
            table[*opcode as usize % Self::OPCODES] = *meaning;
            listed = rest;
        }
        table
    }

    #[inline(always)]
    pub(super) fn find(table: &[Option<Self>; Self::OPCODES], opcode: u8) -> Option<Self> {
        *table.get(usize::from(opcode) % Self::OPCODES)?
    }
}

/// The atomic operation that has this opcode. Its CQE need not have a byte count.
pub(super) fn atomic(opcode: u8) -> Option<Operation> {
    Some(match Opcode::from_code(opcode).ok()? {
        Opcode::CompareSwap => Operation::CompareSwap,
        Opcode::FetchAdd => Operation::FetchAdd,
        Opcode::MaskedCompareSwap => Operation::MaskedCompareSwap,
        Opcode::MaskedFetchAdd => Operation::MaskedFetchAdd,
        _ => return None,
    })
}

pub(super) fn status(syndrome: Syndrome) -> Status {
    match syndrome {
        Syndrome::LocalLength => Status::LocalLength,
        Syndrome::LocalQpOperation => Status::LocalQpOperation,
        Syndrome::LocalEeOperation => Status::LocalEeOperation,
        Syndrome::LocalProtection => Status::LocalProtection,
        Syndrome::Flushed => Status::Flushed,
        Syndrome::WindowBind => Status::WindowBind,
        Syndrome::BadResponse => Status::BadResponse,
        Syndrome::LocalAccess => Status::LocalAccess,
        Syndrome::RemoteInvalidRequest => Status::RemoteInvalidRequest,
        Syndrome::RemoteAccess => Status::RemoteAccess,
        Syndrome::RemoteOperation => Status::RemoteOperation,
        Syndrome::RetriesExceeded => Status::RetriesExceeded,
        Syndrome::RnrRetriesExceeded => Status::RnrRetriesExceeded,
        Syndrome::LocalRddViolation => Status::LocalRddViolation,
        Syndrome::RemoteInvalidRdRequest => Status::RemoteInvalidRdRequest,
        Syndrome::RemoteAborted => Status::RemoteAborted,
        Syndrome::InvalidEeNumber => Status::InvalidEeNumber,
        Syndrome::InvalidEeState => Status::InvalidEeState,
    }
}
