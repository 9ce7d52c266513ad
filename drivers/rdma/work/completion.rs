// SPDX-License-Identifier: GPL-2.0

//! Work completions, written straight into the array of the consumer that polls.

use crate::{bindings, rdma::event::QpHandle, support::opaque};
use core::{
    ffi::c_int,
    marker::PhantomData,
    mem::{offset_of, ManuallyDrop, MaybeUninit},
    num::NonZero,
    ops::BitOr,
    ptr::NonNull,
};

/// Why a request failed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub(crate) enum Status {
    LocalLength = bindings::IB_WC_LOC_LEN_ERR,
    LocalQpOperation = bindings::IB_WC_LOC_QP_OP_ERR,
    LocalEeOperation = bindings::IB_WC_LOC_EEC_OP_ERR,
    LocalProtection = bindings::IB_WC_LOC_PROT_ERR,
    Flushed = bindings::IB_WC_WR_FLUSH_ERR,
    WindowBind = bindings::IB_WC_MW_BIND_ERR,
    BadResponse = bindings::IB_WC_BAD_RESP_ERR,
    LocalAccess = bindings::IB_WC_LOC_ACCESS_ERR,
    RemoteInvalidRequest = bindings::IB_WC_REM_INV_REQ_ERR,
    RemoteAccess = bindings::IB_WC_REM_ACCESS_ERR,
    RemoteOperation = bindings::IB_WC_REM_OP_ERR,
    RetriesExceeded = bindings::IB_WC_RETRY_EXC_ERR,
    RnrRetriesExceeded = bindings::IB_WC_RNR_RETRY_EXC_ERR,
    LocalRddViolation = bindings::IB_WC_LOC_RDD_VIOL_ERR,
    RemoteInvalidRdRequest = bindings::IB_WC_REM_INV_RD_REQ_ERR,
    RemoteAborted = bindings::IB_WC_REM_ABORT_ERR,
    InvalidEeNumber = bindings::IB_WC_INV_EECN_ERR,
    InvalidEeState = bindings::IB_WC_INV_EEC_STATE_ERR,
    General = bindings::IB_WC_GENERAL_ERR,
}

/// What a request that succeeded did.
#[derive(Clone, Copy)]
#[repr(u32)]
#[allow(missing_docs)]
pub(crate) enum Operation {
    Send = bindings::IB_WC_SEND,
    Write = bindings::IB_WC_RDMA_WRITE,
    Read = bindings::IB_WC_RDMA_READ,
    CompareSwap = bindings::IB_WC_COMP_SWAP,
    FetchAdd = bindings::IB_WC_FETCH_ADD,
    LocalInvalidate = bindings::IB_WC_LOCAL_INV,
    LargeSend = bindings::IB_WC_LSO,
    Register = bindings::IB_WC_REG_MR,
    MaskedCompareSwap = bindings::IB_WC_MASKED_COMP_SWAP,
    MaskedFetchAdd = bindings::IB_WC_MASKED_FETCH_ADD,
    Receive = bindings::IB_WC_RECV,
    ReceiveWriteImmediate = bindings::IB_WC_RECV_RDMA_WITH_IMM,
}

/// What a completion comes with.
#[derive(Clone, Copy)]
pub(crate) struct CompletionFlags(u32);

impl CompletionFlags {
    /// Nothing.
    pub(crate) const NONE: Self = Self(0);
    /// The receive buffer starts with a global route header.
    pub(crate) const GLOBAL: Self = Self(bindings::IB_WC_GRH);
    /// Immediate data.
    pub(crate) const IMMEDIATE: Self = Self(bindings::IB_WC_WITH_IMM);
    /// A key that the peer invalidated.
    pub(crate) const INVALIDATED: Self = Self(bindings::IB_WC_WITH_INVALIDATE);
    /// The IP and transport checksums are right.
    pub(crate) const CHECKSUM_OK: Self = Self(bindings::IB_WC_IP_CSUM_OK);

    /// Whether any of `other` are among these.
    #[inline(always)]
    pub(crate) const fn contains(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// These flags if `condition` holds, or else none.
    #[inline(always)]
    pub(crate) const fn when(self, condition: bool) -> Self {
        Self(if condition { self.0 } else { 0 })
    }
}

impl BitOr for CompletionFlags {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Where a received message came from, and how it was addressed.
#[derive(Clone, Copy)]
pub(crate) struct Sender {
    /// The peer's QP.
    pub(crate) qpn: u32,
    /// The peer's LID.
    pub(crate) lid: u16,
    /// The service level.
    pub(crate) service_level: u8,
    /// The low bits of our own LID.
    pub(crate) path_bits: u8,
}

/// The place for one completion.
///
/// Call [`Self::identify`], then either [`Self::fail`] or [`Self::succeed`]; and for a receive
/// that succeeded, [`Self::set_sender`] and what its flags announce.
#[repr(transparent)]
pub(crate) struct Completion(MaybeUninit<bindings::ib_wc>);

/// Stores to fields of a [`Completion`].
macro_rules! store {
    ($completion:ident, $($($field:ident).+ = $value:expr),+ $(,)?) => {$({
        let (raw, value) = ($completion.0.as_mut_ptr(), $value);
        // SAFETY: `raw` comes from a unique reference, and the field is only written.
        unsafe { (&raw mut (*raw).$($field).+).write(value) };
    })+};
}

/// The places that a consumer has lent for completions. It passes between functions in the two
/// registers that it came in.
///
/// # Invariants
///
/// `count` places at `first` are valid and lent to nobody else during `'a`.
#[repr(C)]
pub(crate) struct Lent<'a> {
    pub(super) count: NonZero<u32>,
    pub(super) first: NonNull<Completion>,
    pub(super) lifetime: PhantomData<&'a mut Completion>,
}

impl Lent<'_> {
    /// How many there are, which is not 0.
    #[inline(always)]
    pub(crate) fn count(&self) -> u32 {
        self.count.get()
    }

    /// The same places, for a while.
    #[inline(always)]
    pub(crate) fn reborrow(&mut self) -> Lent<'_> {
        Lent { ..*self }
    }
}

/// Those places, as far as they are yet to be filled.
///
/// # Invariants
///
/// `left` places at `next` are valid and lent to nobody else during `'a`. So is the one before
/// `next`, if `has_previous`.
pub(crate) struct Completions<'a> {
    has_previous: bool,
    left: u32,
    next: NonNull<Completion>,
    lifetime: PhantomData<&'a mut Completion>,
}

impl<'a> Completions<'a> {
    #[inline(always)]
    pub(crate) fn new(lent: Lent<'a>) -> Self {
        Self {
            has_previous: false,
            left: lent.count.get(),
            next: lent.first,
            lifetime: PhantomData,
        }
    }

    /// How many there are.
    #[inline(always)]
    pub(crate) fn left(&self) -> u32 {
        self.left
    }

    /// The next, which stays the next.
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> Option<&mut Completion> {
        if self.left == 0 {
            return None;
        }
        // SAFETY: By the invariant, and `self` is borrowed for as long.
        Some(unsafe { self.next.as_mut() })
    }

    /// Counts the next as filled.
    #[inline(always)]
    pub(crate) fn advance(&mut self) {
        if let Some(left) = self.left.checked_sub(1) {
            // SAFETY: By the invariant the place is valid, so this is at most just past the last.
            self.next = opaque::pointer(unsafe { self.next.add(1) });
            (self.left, self.has_previous) = (opaque::number(left), true);
        }
    }

    /// Makes the next a receive like the one before it in its QP, its operation and its sender.
    #[inline(always)]
    pub(crate) fn repeat(
        &mut self,
        id: u64,
        flags: CompletionFlags,
        bytes: u32,
    ) -> Option<&mut Completion> {
        use bindings::ib_wc as Wc;
        if !self.has_previous || self.left == 0 {
            return None;
        }
        for (start, end) in [
            (offset_of!(Wc, status), offset_of!(Wc, vendor_err)),
            (offset_of!(Wc, qp), offset_of!(Wc, ex)),
            (offset_of!(Wc, src_qp), offset_of!(Wc, wc_flags)),
            (offset_of!(Wc, sl), offset_of!(Wc, port_num)),
        ] {
            // SAFETY: By the invariants both places are valid, and the range lies in each.
            unsafe {
                let (from, to) = (self.next.sub(1).cast::<u8>(), self.next.cast::<u8>());
                to.add(start)
                    .copy_from_nonoverlapping(from.add(start), end.wrapping_sub(start));
            }
        }
        let completion = self.peek()?;
        store!(
            completion,
            __bindgen_anon_1.wr_id = ManuallyDrop::new(id),
            byte_len = bytes,
            wc_flags = flags.0 as c_int,
        );
        Some(completion)
    }
}

impl Completion {
    /// Names the request and its QP.
    #[inline(always)]
    pub(crate) fn identify(&mut self, id: u64, qp: &QpHandle) {
        store!(
            self,
            __bindgen_anon_1.wr_id = ManuallyDrop::new(id),
            qp = qp.as_raw(),
        );
    }

    /// Reports a failure.
    #[inline]
    pub(crate) fn fail(&mut self, status: Status, vendor_error: u32) {
        store!(
            self,
            status = status as u32,
            vendor_err = vendor_error,
            // Neither means anything now, but consumers print them.
            opcode = 0,
            byte_len = 0,
            wc_flags = 0,
        );
    }

    /// Reports success.
    #[inline(always)]
    pub(crate) fn succeed(&mut self, operation: Operation, flags: CompletionFlags, bytes: u32) {
        store!(
            self,
            status = bindings::IB_WC_SUCCESS,
            opcode = operation as u32,
            byte_len = bytes,
            wc_flags = flags.0 as c_int,
        );
    }

    /// Replaces the flags of a success.
    #[inline(always)]
    pub(crate) fn set_flags(&mut self, flags: CompletionFlags) {
        store!(self, wc_flags = flags.0 as c_int);
    }

    /// Says where a received message came from.
    ///
    /// It asks once for each field. Each is then loaded and stored by itself, in one register.
    #[inline(always)]
    pub(crate) fn set_sender(&mut self, sender: impl Fn() -> Sender) {
        store!(self, src_qp = sender().qpn);
        opaque::reload();
        store!(self, slid = sender().lid.into());
        opaque::reload();
        store!(self, sl = sender().service_level);
        opaque::reload();
        store!(self, dlid_path_bits = sender().path_bits);
        opaque::reload();
    }

    /// Gives the index of the P_Key, which counts on QP1 only.
    #[inline(always)]
    pub(crate) fn set_pkey_index(&mut self, index: u16) {
        store!(self, pkey_index = index);
    }

    /// Gives the immediate data, in network byte order.
    #[inline(always)]
    pub(crate) fn set_immediate(&mut self, immediate: u32) {
        store!(self, ex.imm_data = ManuallyDrop::new(immediate));
    }

    /// Gives the key that the peer invalidated.
    #[inline(always)]
    pub(crate) fn set_invalidated_key(&mut self, key: u32) {
        store!(self, ex.invalidate_rkey = ManuallyDrop::new(key));
    }
}
