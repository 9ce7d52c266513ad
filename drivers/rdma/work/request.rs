// SPDX-License-Identifier: GPL-2.0

//! Views of the work requests that a consumer lends for one call.
//!
//! A send request is the first field of a larger structure, which its opcode and the type of its
//! QP imply. Each accessor checks that before it looks further.

use crate::{
    bindings,
    rdma::{
        ah::{self, Ah},
        mr::{self, Access, Mr},
    },
};
use core::{
    marker::PhantomData,
    ops::{BitOr, Deref},
    ptr::NonNull,
    slice,
};

/// What all work requests have.
pub(crate) trait Request: Copy {
    /// The consumer's name for the request, which its completion repeats.
    fn id(self) -> u64;

    /// Where the consumer has it.
    fn address(self) -> *const core::ffi::c_void;

    /// The next request of the chain.
    fn next(self) -> Option<Self>;
}

/// A request as the C structure that it is.
pub(super) trait View: Request {
    type Raw;

    /// # Safety
    ///
    /// `raw` must be null or start a chain that meets the view's invariants, while the view lives.
    unsafe fn from_raw(raw: *const Self::Raw) -> Option<Self>;
}

/// One piece of memory in a gather or scatter list.
#[repr(transparent)]
pub(crate) struct Entry(bindings::ib_sge);

impl Entry {
    /// Its address in the region that the key names.
    #[inline(always)]
    pub(crate) fn address(&self) -> u64 {
        self.0.addr
    }

    /// Its length in bytes.
    #[inline(always)]
    pub(crate) fn length(&self) -> u32 {
        self.0.length
    }

    /// Its length in the upper half and its local key in the lower, fetched by one load.
    #[inline(always)]
    pub(crate) fn length_and_key(&self) -> u64 {
        let both = u64::from(self.0.lkey) << 32 | u64::from(self.0.length);
        both.rotate_left(32)
    }
}

/// A gather or scatter list.
///
/// # Invariants
///
/// `len` entries at `first` are valid and unchanged during `'a`. If there are none, `first` may be
/// null.
#[derive(Clone, Copy)]
pub(crate) struct List<'a> {
    /// Where the request has its pointer to the entries, which is loaded only when it is needed.
    first: &'a *const Entry,
    len: u32,
}

impl<'a> List<'a> {
    /// No entries.
    pub(crate) const EMPTY: Self = Self {
        first: &core::ptr::null(),
        len: 0,
    };

    /// The number of entries.
    #[inline(always)]
    pub(crate) fn len(self) -> u32 {
        self.len
    }

    /// The entries.
    #[inline(always)]
    pub(crate) fn as_ptr(self) -> *const Entry {
        *self.first
    }

    /// All entries.
    #[inline]
    pub(crate) fn iter(self) -> impl Iterator<Item = &'a Entry> {
        // SAFETY: By the invariant, the entries below `len` are valid.
        (0..self.len).map(move |index| unsafe { &*self.first.add(index as usize) })
    }

    /// The length of all entries together.
    pub(crate) fn bytes(self) -> u32 {
        self.iter()
            .fold(0, |sum, entry| sum.saturating_add(entry.length()))
    }
}

/// What a send request does: an `enum ib_wr_opcode`, of any value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Opcode(u32);

#[allow(missing_docs)]
impl Opcode {
    pub(crate) const SEND: Self = Self(bindings::IB_WR_SEND);
    pub(crate) const SEND_IMMEDIATE: Self = Self(bindings::IB_WR_SEND_WITH_IMM);
    pub(crate) const READ: Self = Self(bindings::IB_WR_RDMA_READ);
    pub(crate) const COMPARE_SWAP: Self = Self(bindings::IB_WR_ATOMIC_CMP_AND_SWP);
    pub(crate) const FETCH_ADD: Self = Self(bindings::IB_WR_ATOMIC_FETCH_AND_ADD);
    pub(crate) const LARGE_SEND: Self = Self(bindings::IB_WR_LSO);
    pub(crate) const SEND_INVALIDATE: Self = Self(bindings::IB_WR_SEND_WITH_INV);
    pub(crate) const LOCAL_INVALIDATE: Self = Self(bindings::IB_WR_LOCAL_INV);
    pub(crate) const MASKED_COMPARE_SWAP: Self = Self(bindings::IB_WR_MASKED_ATOMIC_CMP_AND_SWP);
    pub(crate) const MASKED_FETCH_ADD: Self = Self(bindings::IB_WR_MASKED_ATOMIC_FETCH_AND_ADD);
    pub(crate) const REGISTER: Self = Self(bindings::IB_WR_REG_MR);

    /// The number, as an index into a table. The five opcodes that move data come first.
    #[inline(always)]
    pub(crate) const fn index(self) -> usize {
        self.0 as usize
    }

    /// Whether it is one of those five: a write, a send or a read.
    #[inline(always)]
    pub(crate) const fn is_transfer(self) -> bool {
        self.0 <= Self::READ.0
    }

    /// Whether it is a send, with or without immediate data.
    #[inline(always)]
    pub(crate) fn is_plain_send(self) -> bool {
        matches!(self, Self::SEND | Self::SEND_IMMEDIATE)
    }
}

/// The options of a send request.
#[derive(Clone, Copy)]
pub(crate) struct SendFlags(u32);

impl SendFlags {
    /// How many combinations there are.
    pub(crate) const COMBINATIONS: usize = 2 * bindings::IB_SEND_IP_CSUM as usize;

    /// The combination with this index, for building a table.
    pub(crate) const fn from_index(index: usize) -> Self {
        Self(index as u32)
    }

    /// The element of such a table for this combination.
    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "the remainder is below the length")]
    pub(crate) const fn choose<T: Copy>(self, table: &[T; Self::COMBINATIONS]) -> T {
        table[self.0 as usize % Self::COMBINATIONS]
    }

    /// No option but, if `signaled`, that one.
    pub(crate) const fn signaled_if(signaled: bool) -> Self {
        Self(if signaled {
            bindings::IB_SEND_SIGNALED as u32
        } else {
            0
        })
    }

    /// It waits for earlier reads and atomic operations.
    pub(crate) const fn fence(self) -> bool {
        self.0 & bindings::IB_SEND_FENCE as u32 != 0
    }

    /// It has a completion even if it succeeds.
    pub(crate) const fn signaled(self) -> bool {
        self.0 & bindings::IB_SEND_SIGNALED as u32 != 0
    }

    /// Its receive is a solicited one.
    pub(crate) const fn solicited(self) -> bool {
        self.0 & bindings::IB_SEND_SOLICITED as u32 != 0
    }

    /// Its data is to be copied before the post returns.
    #[inline(always)]
    pub(crate) const fn inline(self) -> bool {
        self.0 & bindings::IB_SEND_INLINE as u32 != 0
    }

    /// The device fills in the IP and transport checksums.
    pub(crate) const fn checksum(self) -> bool {
        self.0 & bindings::IB_SEND_IP_CSUM as u32 != 0
    }
}

impl BitOr for SendFlags {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The far end of an RDMA or atomic operation.
#[derive(Clone, Copy)]
pub(crate) struct Remote {
    /// The address in the peer's region.
    pub(crate) address: u64,
    /// The region's key.
    pub(crate) key: u32,
}

/// An atomic operation. The masks mean nothing unless its opcode is a masked one.
#[derive(Clone, Copy)]
pub(crate) struct Atomic {
    /// The word to change.
    pub(crate) remote: Remote,
    /// What to compare with, or to add.
    pub(crate) compare_add: u64,
    /// What to store.
    pub(crate) swap: u64,
    /// The bits to compare, or the top bits of the fields to add.
    pub(crate) compare_add_mask: u64,
    /// The bits to store.
    pub(crate) swap_mask: u64,
}

/// A fast registration.
pub(crate) struct Registration<'a, D: mr::Operations> {
    /// The region, with its pages mapped.
    pub(crate) region: &'a Mr<D>,
    /// Its new key.
    pub(crate) key: u32,
    /// What the key allows.
    pub(crate) access: Access,
}

/// Implements the traits of a view whose field `$raw` points at the C structure.
macro_rules! view {
    ([$($generics:tt)*] $view:ty, $c:ident, |$pointer:ident| $build:expr) => {
        impl<$($generics)*> Clone for $view {
            #[inline(always)]
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($generics)*> Copy for $view {}

        impl<$($generics)*> View for $view {
            type Raw = bindings::$c;

            #[inline(always)]
            unsafe fn from_raw(raw: *const Self::Raw) -> Option<Self> {
                // INVARIANT: The caller vouches for the chain.
                NonNull::new(raw.cast_mut()).map(|$pointer| $build)
            }
        }

        impl<$($generics)*> Request for $view {
            #[inline(always)]
            fn id(self) -> u64 {
                // SAFETY: The request is valid, and both members of the union are one word.
                unsafe { *self.raw.as_ref().__bindgen_anon_1.wr_id }
            }

            #[inline(always)]
            fn address(self) -> *const core::ffi::c_void {
                self.raw.as_ptr().cast()
            }

            #[inline(always)]
            fn next(self) -> Option<Self> {
                // SAFETY: The request is valid, and the invariants hold for its whole chain.
                unsafe { Self::from_raw(self.raw.as_ref().next) }
            }
        }
    };
}

/// The list of a request.
macro_rules! list {
    ($request:expr) => {
        // INVARIANT: The invariants of every view cover its list.
        List {
            // SAFETY: An `Entry` is an `ib_sge`, and the request is borrowed for as long.
            first: unsafe { &*(&raw const $request.sg_list).cast() },
            len: $request.num_sge as u32,
        }
    };
}

/// A receive request.
///
/// # Invariants
///
/// `raw` starts a chain of requests that, with their lists, are valid and unchanged during `'a`.
pub(crate) struct Receive<'a> {
    raw: NonNull<bindings::ib_recv_wr>,
    lifetime: PhantomData<&'a Entry>,
}

view!(['a] Receive<'a>, ib_recv_wr, |raw| Self { raw, lifetime: PhantomData });

impl<'a> Receive<'a> {
    /// Where the message goes.
    #[inline(always)]
    pub(crate) fn list(self) -> List<'a> {
        // SAFETY: By the invariant.
        let request = unsafe { self.raw.as_ref() };
        list!(request)
    }
}

/// What a send request has on any QP.
///
/// # Invariants
///
/// `raw` starts a chain of requests that, with their lists, are valid and unchanged during `'a`.
/// The entries of an inline request hold kernel addresses of memory that is too.
#[derive(Clone, Copy)]
pub(crate) struct SendRequest<'a> {
    raw: NonNull<bindings::ib_send_wr>,
    lifetime: PhantomData<&'a Entry>,
}

impl<'a> SendRequest<'a> {
    #[inline(always)]
    fn new(raw: NonNull<bindings::ib_send_wr>) -> Self {
        Self {
            raw,
            lifetime: PhantomData,
        }
    }

    #[inline(always)]
    fn fields(self) -> &'a bindings::ib_send_wr {
        // SAFETY: By the invariant.
        unsafe { self.raw.as_ref() }
    }

    /// The structure that the request starts, if `is_there`.
    ///
    /// # Safety
    ///
    /// If `is_there`, the request must be the first field of a `T`.
    #[inline(always)]
    unsafe fn container<T>(self, is_there: bool) -> Option<&'a T> {
        // SAFETY: By this function's contract; the consumer lends the whole structure.
        is_there.then(|| unsafe { self.raw.cast().as_ref() })
    }

    /// What it does.
    #[inline(always)]
    pub(crate) fn opcode(self) -> Opcode {
        Opcode(self.fields().opcode)
    }

    /// Its options.
    #[inline(always)]
    pub(crate) fn flags(self) -> SendFlags {
        SendFlags(self.fields().send_flags as u32)
    }

    /// Its local memory.
    #[inline(always)]
    pub(crate) fn list(self) -> List<'a> {
        let request = self.fields();
        list!(request)
    }

    /// Its immediate data, in network byte order, if its opcode has any.
    #[inline(always)]
    pub(crate) fn immediate(self) -> u32 {
        // SAFETY: Both members of the union are one 32-bit word. The consumer need not have set
        // it, so it is read as memory that C wrote.
        unsafe {
            (&raw const (*self.raw.as_ptr()).ex)
                .cast::<u32>()
                .read_volatile()
        }
    }

    /// The key to invalidate, if its opcode has one.
    #[inline(always)]
    pub(crate) fn invalidated_key(self) -> u32 {
        self.immediate()
    }

    /// The pieces of its data, if it is an inline request that sends or writes.
    pub(crate) fn inline_data(self) -> Option<impl Iterator<Item = &'a [u8]>> {
        let carries_data = self.opcode().index() < Opcode::READ.index()
            || self.opcode() == Opcode::SEND_INVALIDATE;
        let entries = self.list().iter().filter(|entry| entry.length() != 0);
        (carries_data && self.flags().inline()).then_some(entries.map(|entry| {
            let start = entry.address() as usize as *const u8;
            // SAFETY: The request is inline, so by the invariant the entry names readable memory.
            unsafe { slice::from_raw_parts(start, entry.length() as usize) }
        }))
    }
}

/// A send request of an RC, UC or XRC QP.
///
/// # Invariants
///
/// Each request of the chain is the first field of the structure that its opcode calls for. A
/// region that it names is one of `D`, and outlives the view.
pub(crate) struct Connected<'a, D> {
    send: SendRequest<'a>,
    driver: PhantomData<&'a D>,
}

view!(['a, D] Connected<'a, D>, ib_send_wr, |raw| Self { send: SendRequest::new(raw), driver: PhantomData });

impl<'a, D> Deref for Connected<'a, D> {
    type Target = SendRequest<'a>;

    #[inline(always)]
    fn deref(&self) -> &SendRequest<'a> {
        &self.send
    }
}

impl<'a, D: mr::Operations> Connected<'a, D> {
    /// The far end, if it is an RDMA write or read.
    #[inline(always)]
    pub(crate) fn remote(self) -> Option<Remote> {
        let is_rdma = self.opcode().is_transfer() && !self.opcode().is_plain_send();
        // SAFETY: By the invariant, these opcodes come in this structure.
        let rdma = unsafe { self.container::<bindings::ib_rdma_wr>(is_rdma) }?;
        Some(Remote {
            address: rdma.remote_addr,
            key: rdma.rkey,
        })
    }

    /// The operands, if it is an atomic operation.
    #[inline]
    pub(crate) fn atomic(self) -> Option<Atomic> {
        use Opcode as O;
        let is_atomic = matches!(
            self.opcode(),
            O::COMPARE_SWAP | O::FETCH_ADD | O::MASKED_COMPARE_SWAP | O::MASKED_FETCH_ADD
        );
        // SAFETY: By the invariant, these opcodes come in this structure.
        let atomic = unsafe { self.container::<bindings::ib_atomic_wr>(is_atomic) }?;
        Some(Atomic {
            remote: Remote {
                address: atomic.remote_addr,
                key: atomic.rkey,
            },
            compare_add: atomic.compare_add,
            swap: atomic.swap,
            compare_add_mask: atomic.compare_add_mask,
            swap_mask: atomic.swap_mask,
        })
    }

    /// The region and its new key, if it is a fast registration.
    #[inline(always)]
    pub(crate) fn registration(self) -> Option<Registration<'a, D>> {
        let registers = self.opcode() == Opcode::REGISTER;
        // SAFETY: By the invariant, this opcode comes in this structure.
        let registration = unsafe { self.container::<bindings::ib_reg_wr>(registers) }?;
        Some(Registration {
            // SAFETY: By the invariant.
            region: unsafe { Mr::<D>::from_nullable(registration.mr) }?,
            key: registration.key,
            access: Access::from_raw(registration.access),
        })
    }
}

/// A send request of a UD QP, QP0 or QP1.
///
/// # Invariants
///
/// Each request of the chain whose opcode suits such a QP is the first field of an `ib_ud_wr`.
/// Its address handle is one of `D`, and that and a large send's headers outlive the view.
pub(crate) struct Datagram<'a, D> {
    send: SendRequest<'a>,
    driver: PhantomData<&'a D>,
}

view!(['a, D] Datagram<'a, D>, ib_send_wr, |raw| Self { send: SendRequest::new(raw), driver: PhantomData });

impl<'a, D> Deref for Datagram<'a, D> {
    type Target = SendRequest<'a>;

    #[inline(always)]
    fn deref(&self) -> &SendRequest<'a> {
        &self.send
    }
}

/// Where a datagram goes.
pub(crate) struct Addressee<'a, D: ah::Operations> {
    /// The path.
    pub(crate) handle: &'a Ah<D>,
    /// The peer's QP.
    pub(crate) qpn: u32,
    /// Its Q_Key. With the top bit set, it stands for the sender's.
    pub(crate) qkey: u32,
    /// The P_Key to use, on QP1 only.
    pub(crate) pkey_index: u16,
}

/// How a large send is cut up.
pub(crate) struct Segmentation<'a> {
    /// The headers that start each packet.
    pub(crate) headers: &'a [u8],
    /// The most data in a packet, besides those.
    pub(crate) segment_size: u16,
}

impl<'a, D: ah::Operations> Datagram<'a, D> {
    /// Where it goes, if its opcode suits a datagram.
    #[inline(always)]
    pub(crate) fn addressee(self) -> Option<Addressee<'a, D>> {
        let suits = self.opcode().is_plain_send() || self.opcode() == Opcode::LARGE_SEND;
        // SAFETY: By the invariant, these opcodes come in this structure.
        let datagram = unsafe { self.container::<bindings::ib_ud_wr>(suits) }?;
        Some(Addressee {
            // SAFETY: By the invariant.
            handle: unsafe { Ah::<D>::from_raw(datagram.ah) },
            qpn: datagram.remote_qpn,
            qkey: datagram.remote_qkey,
            pkey_index: datagram.pkey_index,
        })
    }

    /// How it is cut up, if it is a large send with sizes that make sense.
    #[inline]
    pub(crate) fn segmentation(self) -> Option<Segmentation<'a>> {
        let is_large = self.opcode() == Opcode::LARGE_SEND;
        // SAFETY: By the invariant, this opcode comes in this structure.
        let datagram = unsafe { self.container::<bindings::ib_ud_wr>(is_large) }?;
        let start = NonNull::new(datagram.header)?.cast();
        let length = u16::try_from(datagram.hlen).ok()?;
        Some(Segmentation {
            // SAFETY: By the invariant, the headers are readable during `'a`.
            headers: unsafe { slice::from_raw_parts(start.as_ptr(), length.into()) },
            segment_size: datagram.mss.try_into().ok()?,
        })
    }
}
