// SPDX-License-Identifier: GPL-2.0

//! The ring of a work queue, as a circular list of slots.
//!
//! A ring lies in single pages, and on Tavor has any length. Each slot knows its WQE and its
//! successor, so the hot paths neither look pages up nor wrap indices. An SRQ relinks its slots as
//! they come back.

use super::{
    super::{Engine, RingMemory, Role},
    span::Span,
};
use crate::{
    hw::common::wqe::UNIT,
    plan::sizing::Ring,
    rdma::work::{Entry, List},
    support::{
        opaque,
        order::{write_barrier, Shared},
    },
};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};

/// The most units that precede a list on a hot path.
const MOST_HEADER_UNITS: usize = 4;

/// Marks the address of a slot whose WQE could run past the end of its page or of the ring.
const CLIPPED: u32 = 1_u32.to_be();

#[repr(C)]
struct Slot {
    id: Shared<u64>,
    sequence: Shared<u32>,
    /// Big-endian.
    address: u32,
    wqe: NonNull<u8>,
    next: Shared<NonNull<Slot>>,
}

const SLOT_BYTES: usize = size_of::<Slot>();

/// A position that a ring remembers.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// Where the next request goes.
    Next,
    /// For the family's own use: the WQE that links to the next, or the next to be stamped.
    Companion,
    /// The poller's: the request that was retired last, which in an SRQ ends the free list.
    Retired,
}

/// The slots of a ring that the engine `E` fills.
///
/// # Invariants
///
/// - `slots` is never empty and never changes length. Every `next` and every mark points into it.
/// - Each `wqe` is aligned to 8 bytes and points into `memory` or `staging`, with `stride` bytes
///   valid there, and `room` bytes too unless `E::CLIPS` and the slot is [`CLIPPED`].
/// - `stride` and `room` are at least [`UNIT`], and `staging` has as many bytes as each if a slot
///   is clipped or points into it.
/// - A list shorter than `list_bounds[n]` fits in `room` after `n` units.
pub(crate) struct Slots<E> {
    marks: [Shared<NonNull<Slot>>; 3],
    list_bounds: [u32; MOST_HEADER_UNITS + 1],
    /// One less than each of the first two, wrapped.
    longest_lists: [u64; 2],
    slots: KVVec<Slot>,
    ring: Ring,
    stride: usize,
    room: usize,
    staging: KVec<Shared<u64>>,
    memory: Arc<RingMemory>,
    engine: PhantomData<fn() -> E>,
}

// SAFETY: The pointers lead only to what the ring owns, which belongs to no thread.
unsafe impl<E> Send for Slots<E> {}
// SAFETY: What changes is a `Shared` word or is reached through a `Span`, and whichever store wins
// a race keeps the invariants.
unsafe impl<E> Sync for Slots<E> {}

impl<E: Engine> Slots<E> {
    /// Takes a ring whose WQEs have up to `room` bytes and up to `entries` in their lists.
    pub(crate) fn new(
        memory: &Arc<RingMemory>,
        ring: Ring,
        room: usize,
        entries: u32,
    ) -> Result<Self> {
        let stride = ring.stride() as usize;
        if stride.min(room) < UNIT || (room > stride && !E::CLIPS) {
            return Err(EINVAL);
        }
        let mut staging = KVec::new();
        if room > stride || ring.slots == 0 {
            let words = room.max(stride).div_ceil(size_of::<u64>());
            staging.reserve(words, GFP_KERNEL)?;
            (0..words).try_for_each(|_| staging.push(Shared::new(0), GFP_KERNEL))?;
        }

        // A queue with no ring has one slot, which it never fills.
        let count = ring.slots.max(1) as usize;
        let mut slots = KVVec::<Slot>::with_capacity(count, GFP_KERNEL)?;
        let first = NonNull::new(slots.as_mut_ptr()).ok_or(ENOMEM)?;
        let end = (ring.offset as usize).saturating_add(ring.bytes());
        let mut offset = ring.offset as usize;
        while slots.len() < count {
            // The slots of one page at a time.
            let page_end = (offset | (PAGE_SIZE - 1)).saturating_add(1).min(end);
            let run = match ring.slots {
                // SAFETY: The staging area has a stride's bytes, in cells.
                0 => unsafe { Span::new(NonNull::from(staging.as_slice()).cast(), stride) },
                _ => Span::of(memory, offset, page_end.wrapping_sub(offset)).ok_or(EINVAL)?,
            };
            if run.len() < stride {
                return Err(EINVAL);
            }
            for index in 0..run.len().wrapping_shr(ring.log_stride.into()) {
                let at = index.wrapping_mul(stride);
                let clipped = E::CLIPS && run.len().wrapping_sub(at) < room;
                // SAFETY: `at` lies in the run. The runs have `count` strides in all, so the next
                // slot is at most just past the vector.
                let (wqe, next) = unsafe { (run.start().add(at), first.add(slots.len()).add(1)) };
                let slot = Slot {
                    id: Shared::new(0),
                    sequence: Shared::new(0),
                    address: (offset as u32).to_be() | if clipped { CLIPPED } else { 0 },
                    wqe,
                    next: Shared::new(next),
                };
                slots.push_within_capacity(slot).map_err(|_| EINVAL)?;
                offset = offset.wrapping_add(stride);
            }
        }
        slots.last().ok_or(EINVAL)?.next.set(first);

        let fitting = |header| (room / UNIT).saturating_add(1).saturating_sub(header) as u32;
        let list_bounds: [u32; MOST_HEADER_UNITS + 1] =
            core::array::from_fn(|n| fitting(n).min(entries.saturating_add(1)));
        let [bare, after_one, ..] = list_bounds;
        // INVARIANT: Established above. Moving a vector does not move its elements.
        Ok(Self {
            marks: [first; 3].map(Shared::new),
            list_bounds,
            longest_lists: [bare, after_one].map(|bound| u64::from(bound).wrapping_sub(1)),
            slots,
            ring,
            stride,
            room,
            staging,
            memory: memory.clone(),
            engine: PhantomData,
        })
    }

    /// Where the ring lies in its buffer.
    #[inline(always)]
    pub(crate) fn ring(&self) -> &Ring {
        &self.ring
    }

    /// The buffer and the doorbell records.
    pub(crate) fn memory(&self) -> &Arc<RingMemory> {
        &self.memory
    }

    #[inline(always)]
    fn mark(&self, mark: Mark) -> &Shared<NonNull<Slot>> {
        let [next, companion, retired] = &self.marks;
        match mark {
            Mark::Next => next,
            Mark::Companion => companion,
            Mark::Retired => retired,
        }
    }

    /// A remembered position.
    #[inline(always)]
    pub(crate) fn at(&self, mark: Mark) -> Place<'_, E> {
        // SAFETY: By the invariants, a mark points at one of our slots.
        self.place(unsafe { self.mark(mark).get().as_ref() })
    }

    /// The slot with an index.
    #[inline(always)]
    pub(crate) fn get(&self, index: u32) -> Option<Place<'_, E>> {
        self.slots.get(index as usize).map(|slot| self.place(slot))
    }

    /// All slots, in the order of the ring.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = Place<'_, E>> + Clone {
        self.slots.iter().map(|slot| self.place(slot))
    }

    /// The first slot and the last.
    pub(crate) fn ends(&self) -> (Place<'_, E>, Place<'_, E>) {
        let (mut all, any) = (self.iter(), self.at(Mark::Next));
        let first = all.next().unwrap_or(any);
        (first, all.next_back().unwrap_or(first))
    }

    /// The size of the largest WQE.
    pub(crate) fn room_units(&self) -> u32 {
        (self.room / UNIT) as u32
    }

    #[inline(always)]
    fn place<'a>(&'a self, slot: &'a Slot) -> Place<'a, E> {
        // INVARIANT: Every caller passes one of our slots.
        Place { slots: self, slot }
    }
}

/// One slot of a ring.
///
/// # Invariants
///
/// `slot` is one of `slots`.
pub(crate) struct Place<'a, E> {
    slots: &'a Slots<E>,
    slot: &'a Slot,
}

impl<E> Clone for Place<'_, E> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Place<'_, E> {}

impl<'a, E: Engine> Place<'a, E> {
    /// The whole ring.
    #[inline(always)]
    pub(crate) fn slots(self) -> &'a Slots<E> {
        self.slots
    }

    /// The slot that follows.
    #[inline(always)]
    pub(crate) fn next(self) -> Self {
        let next = match E::ROLE {
            Role::Shared => self.slot.next.get(),
            // SAFETY: Only an SRQ is relinked.
            _ => unsafe { self.slot.next.get_constant() },
        };
        // SAFETY: By the ring's invariants, `next` points at one of its slots.
        self.slots.place(unsafe { next.as_ref() })
    }

    /// Makes this slot of an SRQ follow the one at `mark`, moves the mark here, and returns that one.
    #[inline(always)]
    pub(crate) fn append_at(self, mark: Mark) -> Self {
        let last = self.slots.at(mark);
        if E::ROLE == Role::Shared {
            // INVARIANT: Both slots belong to the same ring.
            last.slot.next.set(self.slot.into());
        }
        self.remember(mark);
        last
    }

    /// Moves a mark here.
    #[inline(always)]
    pub(crate) fn remember(self, mark: Mark) {
        // INVARIANT: The slot belongs to this ring.
        self.slots.mark(mark).set(self.slot.into());
    }

    /// Whether the ring starts here.
    #[inline(always)]
    pub(crate) fn is_first(self) -> bool {
        core::ptr::eq(self.slot, self.slots.slots.as_ptr())
    }

    /// The position in the ring.
    #[inline(always)]
    pub(crate) fn index(self) -> u32 {
        let first = self.slots.slots.as_ptr().addr();
        (core::ptr::from_ref(self.slot).addr().wrapping_sub(first) / SLOT_BYTES) as u32
    }

    /// The address of the WQE in the buffer, as a big-endian word.
    #[inline(always)]
    pub(crate) fn raw_address(self) -> u32 {
        self.slot.address & !if E::CLIPS { CLIPPED } else { 0 }
    }

    /// The consumer's name for the request here.
    #[inline(always)]
    pub(crate) fn id(self) -> &'a Shared<u64> {
        &self.slot.id
    }

    /// What the queue notes about the request here.
    #[inline(always)]
    pub(crate) fn sequence(self) -> &'a Shared<u32> {
        &self.slot.sequence
    }

    /// The first segment of the WQE.
    #[inline(always)]
    pub(crate) fn first_unit(self) -> Span<'a> {
        // SAFETY: By the ring's invariants, a stride is valid here and is at least a unit.
        unsafe { Span::new(self.slot.wqe, UNIT) }
    }

    /// All the memory of the slot.
    #[inline(always)]
    pub(crate) fn block(self) -> Span<'a> {
        // SAFETY: By the ring's invariants.
        unsafe { Span::new(self.slot.wqe, self.slots.stride) }
    }

    /// Whether the largest WQE would run past the end of the page or of the ring from here.
    #[inline(always)]
    pub(crate) fn is_clipped(self) -> bool {
        E::CLIPS && self.slot.address & CLIPPED != 0
    }

    /// Room for the largest WQE: in the ring, or in the staging area if the slot is clipped.
    #[inline(always)]
    pub(crate) fn target(self) -> Target<'a, E> {
        // INVARIANT: By the ring's invariants, `room` bytes are valid in either case.
        Target {
            slots: self.slots,
            wqe: match self.is_clipped() {
                true => {
                    opaque::seldom();
                    NonNull::from(self.slots.staging.as_slice()).cast()
                }
                false => self.slot.wqe,
            },
        }
    }
}

/// Where one WQE is built.
///
/// # Invariants
///
/// `wqe` meets the invariants of a [`Span`] of `slots.room` bytes.
pub(crate) struct Target<'a, E> {
    slots: &'a Slots<E>,
    wqe: NonNull<u8>,
}

impl<E> Clone for Target<'_, E> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Target<'_, E> {}

impl<'a, E: Engine> Target<'a, E> {
    /// All the room.
    #[inline(always)]
    pub(crate) fn whole(self) -> Span<'a> {
        // SAFETY: By the invariant.
        unsafe { Span::new(self.wqe, self.slots.room) }
    }

    /// The first segment.
    #[inline(always)]
    pub(crate) fn first_unit(self) -> Span<'a> {
        // SAFETY: By the invariant, and the room is at least a unit.
        unsafe { Span::new(self.wqe, UNIT) }
    }

    /// Whether the queue allows a list of this length.
    #[inline(always)]
    pub(crate) fn allows(self, list: List<'_>) -> bool {
        let [bound, ..] = self.slots.list_bounds;
        list.len() < bound
    }

    /// Like [`Self::admit`], and ends a list that is shorter than the queue allows with `marker`.
    #[inline(always)]
    pub(crate) fn admit_ended(
        self,
        header: usize,
        list: List<'a>,
        marker: [u32; UNIT / 4],
    ) -> Option<Admitted<'a, E>> {
        // SAFETY: By the ring's invariants a list shorter than its bound fits, and so does one with
        // an entry more in the second case.
        unsafe {
            if u64::from(list.len()) == *self.slots.longest_lists.get(header)? {
                return Some(self.plan(header, list));
            }
            opaque::branch();
            if list.len() >= *self.slots.list_bounds.get(header)? {
                return None;
            }
            let list = self.plan(header, list);
            Span::new(list.first.add(list.list_bytes()), UNIT).put(0, marker);
            Some(list)
        }
    }

    /// Plans `list` after `header` units, unless it is longer than the queue allows or has room for.
    #[inline(always)]
    pub(crate) fn admit(self, header: usize, list: List<'a>) -> Option<Admitted<'a, E>> {
        let fits = match self.slots.list_bounds.get(header) {
            Some(&bound) => list.len() < bound,
            None => {
                let units = header.saturating_add(list.len() as usize);
                self.allows(list) && units <= self.slots.room / UNIT
            }
        };
        if !fits {
            return None;
        }
        // SAFETY: Checked above, against the ring's bounds or against its room.
        Some(unsafe { self.plan(header, list) })
    }

    /// # Safety
    ///
    /// `header` units and the list must fit in the room.
    #[inline(always)]
    unsafe fn plan(self, header: usize, list: List<'a>) -> Admitted<'a, E> {
        // INVARIANT: By this function's contract.
        Admitted {
            target: self,
            header,
            // SAFETY: The header fits in the room.
            first: unsafe { self.wqe.add(header.wrapping_mul(UNIT)) },
            units: (header as u32).wrapping_add(list.len()),
            list,
        }
    }
}

/// A list that fits in its WQE.
///
/// # Invariants
///
/// `header` units and then, from `first` on, one for each entry of `list` fit in the room of
/// `target`.
pub(crate) struct Admitted<'a, E> {
    target: Target<'a, E>,
    header: usize,
    first: NonNull<u8>,
    units: u32,
    list: List<'a>,
}

// One offset serves for an entry and for its unit.
const _: () = assert!(size_of::<Entry>() == UNIT);

impl<'a, E: Engine> Admitted<'a, E> {
    /// The units before the list.
    #[inline(always)]
    pub(crate) fn header(&self) -> Span<'a> {
        // SAFETY: By the invariant, they lie in the target.
        unsafe { Span::new(self.target.wqe, self.header.wrapping_mul(UNIT)) }
    }

    /// The size of the WQE up to the end of the list.
    #[inline(always)]
    pub(crate) fn units(&self) -> u32 {
        self.units
    }

    #[inline(always)]
    fn list_bytes(&self) -> usize {
        (self.list.len() as usize).wrapping_mul(UNIT)
    }

    /// # Safety
    ///
    /// `entries` must be the list's, and one of them must start at `offset`.
    #[inline(always)]
    unsafe fn write_entry(&self, entries: *const Entry, offset: usize) {
        // SAFETY: The list has this entry, so by the invariant the target has its unit.
        let (entry, unit) = unsafe {
            (
                &*entries.byte_add(offset),
                Span::new(self.first.add(offset), UNIT),
            )
        };
        unit.put_double(8, entry.address().to_be());
        if E::STAMPED {
            write_barrier();
        }
        unit.put_double(0, entry.length_and_key().to_be());
    }

    /// Writes the list. It goes backwards, so that the first word of each line comes last.
    ///
    /// The shortest lists need no loop, and the loop takes two entries at a time.
    #[inline(always)]
    pub(crate) fn write(&self) {
        let entries = self.list.as_ptr();
        // SAFETY: Each offset is a multiple of a unit, and below the size of the list.
        unsafe {
            if self.list.len() != 1 {
                // Otherwise the tests become a switch, which tries the common lengths last.
                opaque::branch();
                if self.list.len() != 2 {
                    opaque::branch();
                    let Some(mut end) = self.list_bytes().checked_sub(2 * UNIT) else {
                        return;
                    };
                    if end & UNIT != 0 {
                        self.write_entry(entries, end.wrapping_add(UNIT));
                        end = end.wrapping_sub(UNIT);
                    }
                    while end != 0 {
                        self.write_entry(entries, end.wrapping_add(UNIT));
                        self.write_entry(entries, end);
                        end = end.wrapping_sub(2 * UNIT);
                    }
                }
                self.write_entry(entries, UNIT);
            }
            self.write_entry(entries, 0);
        }
        // Merged, the copies for different headers would need their offsets in registers.
        opaque::branch();
    }
}
