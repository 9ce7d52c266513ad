// SPDX-License-Identifier: GPL-2.0

//! The ring of a CQ, and the test for an empty one that needs no lock.

use super::{
    super::{CqFormat, RingMemory},
    span::Span,
};
use crate::{
    plan::sizing::Ring,
    support::{
        opaque,
        order::{read_barrier, release_barrier, write_barrier, Shared},
    },
};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};

const SIZE: usize = 32;
/// Every family has its owner bit at the top of the last byte.
const OWNER_BYTE: usize = SIZE - 1;
const OWNER: u8 = 0x80;

// A ring's state has the owner bit of an entry that is not yet valid. All its other bits are set,
// unless one of these is clear.
const IDLE: u8 = 0x01;
const ALIVE: u8 = 0x02;

/// One entry of a CQ.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a>(NonNull<u8>, PhantomData<&'a ()>);

impl<'a> Entry<'a> {
    /// For words that must be loaded exactly once, and for stores.
    #[inline(always)]
    pub(crate) fn span(self) -> Span<'a> {
        // SAFETY: An `Entry` is only made for an aligned entry of a ring that lives during `'a`.
        unsafe { Span::new(self.0, SIZE) }
    }

    /// The contents. The compiler loads only the fields that the caller goes on to use.
    #[inline(always)]
    pub(crate) fn raw(self) -> [u32; SIZE / 4] {
        // SAFETY: As in `span`. The card leaves a valid entry alone until it has been consumed.
        unsafe { self.0.cast().read() }
    }

    /// The number of the QP, which every family has in the first word.
    pub(crate) fn qpn(self) -> u32 {
        self.first_word() & 0xff_ffff
    }

    /// That whole word. On InfiniBand its other bits are seldom set, if ever.
    #[inline(always)]
    pub(crate) fn first_word(self) -> u32 {
        let [first, ..] = self.raw();
        u32::from_be(first)
    }

    /// Whether this is its first word, as it lies in memory.
    #[inline(always)]
    pub(crate) fn starts_with(self, raw: u32) -> bool {
        matches!(self.raw(), [first, ..] if first == raw)
    }

    /// The two words in which every family says where a message came from.
    #[inline(always)]
    pub(crate) fn origin(self) -> u64 {
        // SAFETY: As in `raw`.
        unsafe { self.0.add(8).cast().read() }
    }

    /// What [`Reader::peek_like`] looks for.
    #[inline(always)]
    pub(crate) fn kind<C: CqFormat>(self) -> u32 {
        let [.., last] = self.raw();
        last & C::KIND_BITS
    }

    #[inline(always)]
    fn owner_byte(self) -> u8 {
        // SAFETY: As in `span`.
        unsafe { self.0.add(OWNER_BYTE).read_volatile() }
    }

    #[inline(always)]
    fn set_owner_byte(self, byte: u8) {
        // SAFETY: As in `span`.
        unsafe { self.0.add(OWNER_BYTE).write_volatile(byte) }
    }
}

/// Where the consumer is.
///
/// # Invariants
///
/// `cursor` points at [`SIZE`] bytes that live as long as this does.
struct Head {
    /// The consumer index at the cursor.
    index: Shared<u32>,
    state: Shared<u8>,
    cursor: Shared<NonNull<u8>>,
}

// SAFETY: The fields are `Shared` words, and the bytes at the cursor belong to no thread.
unsafe impl Sync for Head {}

/// Tells without a lock whether the entries that a `T` holds are empty.
///
/// # Invariants
///
/// `head` is static, or lives as long as `owner`.
pub(crate) struct Watch<T> {
    head: NonNull<Head>,
    owner: Option<Arc<T>>,
}

// SAFETY: The pointer stands for a shared reference to a `Head`, which is `Sync`.
unsafe impl<T: Send + Sync> Send for Watch<T> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync> Sync for Watch<T> {}

impl<T> Watch<T> {
    pub(crate) fn new<C>(owner: Arc<T>, entries: fn(&T) -> &Entries<C>) -> Self {
        // INVARIANT: The borrow could last as long as the `T`, which is only ever shared.
        Self {
            head: NonNull::from(&entries(&owner).head),
            owner: Some(owner),
        }
    }

    /// Watches no entries, and never finds them empty.
    pub(crate) fn nothing() -> Self {
        static ENTRY: [u8; SIZE] = [0; SIZE];
        static HEAD: Head = Head {
            index: Shared::new(0),
            state: Shared::new(0),
            // SAFETY: The address of a static is not null. Nothing writes through it.
            cursor: Shared::new(unsafe { NonNull::new_unchecked(ENTRY.as_ptr().cast_mut()) }),
        };
        Self {
            head: NonNull::from(&HEAD),
            owner: None,
        }
    }

    #[inline(always)]
    pub(crate) fn owner(&self) -> Option<&Arc<T>> {
        self.owner.as_ref()
    }

    /// Whether there is nothing to poll.
    ///
    /// The index serves as a sequence count: an entry that another poller has just handed back
    /// cannot pass for the end of the queue.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        // SAFETY: By the invariant.
        let head = unsafe { self.head.as_ref() };
        let index = head.index.get();
        read_barrier();
        // SAFETY: By the head's invariant.
        let owner = unsafe { head.cursor.get().add(OWNER_BYTE).read_volatile() };
        read_barrier();
        if owner | !OWNER != head.state.get() {
            return false;
        }
        read_barrier();
        index == head.index.get()
    }
}

/// The entries of a CQ in the format `C`.
///
/// All but [`Self::is_alive`], [`Self::index`] and [`Self::may_have_several`]
/// are for the holder of the CQ's lock.
///
/// # Invariants
///
/// - The ring starts `memory`'s buffer, and has `slots` entries, a power of two.
/// - `run_mask + 1` is the ring's size or a page's, whichever is less.
/// - `first` and the head's cursor point at entries of the ring.
pub(crate) struct Entries<C> {
    head: Head,
    run_mask: usize,
    first: NonNull<u8>,
    slots: u32,
    memory: Arc<RingMemory>,
    format: PhantomData<fn() -> C>,
}

// SAFETY: The pointers lead only into `memory`, which belongs to no thread.
unsafe impl<C> Send for Entries<C> {}
// SAFETY: What changes is a `Shared` word or memory of the card's, and whichever store wins a race
// keeps the invariants.
unsafe impl<C> Sync for Entries<C> {}

impl<C: CqFormat> Entries<C> {
    /// Takes a ring and marks all its entries as not valid.
    pub(crate) fn new(memory: &Arc<RingMemory>, ring: Ring) -> Result<Self> {
        if ring.stride() as usize != SIZE || !ring.slots.is_power_of_two() {
            return Err(EINVAL);
        }
        let run = ring.bytes().min(PAGE_SIZE);
        for offset in (0..ring.bytes()).step_by(run) {
            let page = Span::of(memory, offset, run).ok_or(EINVAL)?;
            page.put_every::<SIZE>(SIZE - 4, u32::from(OWNER).to_be());
        }
        let first = Span::of(memory, 0, SIZE).ok_or(EINVAL)?.start();
        // INVARIANT: Every run of the ring was found above.
        Ok(Self {
            head: Head {
                index: Shared::new(0),
                state: Shared::new(u8::MAX),
                cursor: Shared::new(first),
            },
            run_mask: run.wrapping_sub(1),
            first,
            slots: ring.slots,
            memory: memory.clone(),
            format: PhantomData,
        })
    }

    /// The consumer index.
    #[inline(always)]
    pub(crate) fn index(&self) -> u32 {
        self.head.index.get()
    }

    /// Whether the card still serves the ring.
    #[inline(always)]
    pub(crate) fn is_alive(&self) -> bool {
        self.head.state.get() & ALIVE != 0
    }

    /// Notes that it does not. The ring never looks empty again, so every poll takes the lock.
    pub(crate) fn abandon(&self) {
        self.head.state.set(self.head.state.get() & !ALIVE);
    }

    /// Whether an entry is waiting.
    pub(crate) fn has_entry(&self) -> bool {
        self.is_valid(self.index())
    }

    fn is_valid(&self, index: u32) -> bool {
        let second_pass = C::FLIPS_OWNER && index & self.slots != 0;
        (self.entry(index).owner_byte() & OWNER != 0) == second_pass
    }

    /// Whether the card has written an entry of the page and the pass that the cursor is in.
    #[inline(always)]
    fn is_written(&self, entry: Entry<'_>) -> bool {
        let pending = if C::FLIPS_OWNER {
            self.head.state.get()
        } else {
            OWNER
        };
        (entry.owner_byte() ^ pending) & OWNER != 0
    }

    /// The next entry and the one after it, unless a page ends between them.
    #[inline(always)]
    fn next_two(&self) -> Option<(Entry<'_>, Entry<'_>)> {
        let cursor = self.head.cursor.get();
        // SAFETY: By the invariant, the result is at most just past the page.
        let next = unsafe { cursor.add(SIZE) };
        // INVARIANT: A run starts a page, so `next` is inside it unless this is zero.
        (next.addr().get() & self.run_mask != 0)
            .then_some((Entry(cursor, PhantomData), Entry(next, PhantomData)))
    }

    /// Whether more than one entry may be waiting. It needs no lock, and is then only a guess.
    #[inline(always)]
    pub(crate) fn may_have_several(&self) -> bool {
        self.next_two()
            .is_none_or(|(_, second)| self.is_written(second))
    }

    /// The next entry, if it is valid and is not the last of its page.
    #[inline(always)]
    pub(crate) fn sole(&self) -> Option<Sole<'_, C>> {
        let (entry, next) = self.next_two()?;
        if !self.is_written(entry) {
            return None;
        }
        read_barrier();
        Some(Sole {
            entries: self,
            entry,
            next,
        })
    }

    /// Starts to consume entries.
    #[inline(always)]
    pub(crate) fn read(&self) -> Reader<'_, C> {
        self.head.state.set(self.head.state.get() & !IDLE);
        write_barrier();
        Reader {
            entries: self,
            cursor: self.head.cursor.get(),
            first_index: self.index(),
        }
    }

    fn entry(&self, index: u32) -> Entry<'_> {
        let offset = ((index & self.slots.wrapping_sub(1)) as usize).wrapping_mul(SIZE);
        let entry = Span::of(&self.memory, offset, SIZE);
        Entry(entry.map_or(self.first, Span::start), PhantomData)
    }

    /// The consumer index at `cursor`, which is in the same run as the head's, or ends it.
    #[inline(always)]
    fn index_at(&self, cursor: NonNull<u8>) -> u32 {
        let bytes = (cursor.addr().get()).wrapping_sub(self.head.cursor.get().addr().get());
        self.index().wrapping_add((bytes / SIZE) as u32)
    }

    /// Goes from the end of one run to the start of the next.
    #[cold]
    #[inline(never)]
    fn turn_page(&self, end: NonNull<u8>) -> NonNull<u8> {
        let index = self.index_at(end);
        let next = self.entry(index).0;
        if C::FLIPS_OWNER && next == self.first {
            self.head.state.set(self.head.state.get() ^ OWNER);
        }
        self.head.index.set(index);
        self.head.cursor.set(next);
        next
    }
}

/// The one entry that a poll is to consume.
///
/// # Invariants
///
/// `next` is an entry of `entries`.
pub(crate) struct Sole<'a, C> {
    entries: &'a Entries<C>,
    entry: Entry<'a>,
    next: Entry<'a>,
}

impl<'a, C: CqFormat> Sole<'a, C> {
    #[inline(always)]
    pub(crate) fn entry(&self) -> Entry<'a> {
        self.entry
    }

    /// Returns the new consumer index. The card may be told.
    #[inline(always)]
    pub(crate) fn consume(self) -> u32 {
        let head = &self.entries.head;
        let index = head.index.get().wrapping_add(1);
        head.cursor.set(self.next.0);
        write_barrier();
        // The index moves before the entry is handed back, so the ring need not be marked as busy.
        head.index.set(index);
        release_barrier();
        if !C::FLIPS_OWNER {
            self.entry.set_owner_byte(OWNER);
            write_barrier();
        }
        index
    }
}

/// Consumes the entries of a CQ. It must be [finished](Self::finish).
///
/// # Invariants
///
/// `cursor` points at an entry of `entries`.
pub(crate) struct Reader<'a, C> {
    entries: &'a Entries<C>,
    cursor: NonNull<u8>,
    first_index: u32,
}

impl<'a, C: CqFormat> Reader<'a, C> {
    /// The next entry, if the card has written it.
    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<Entry<'a>> {
        let entry = Entry(self.cursor, PhantomData);
        if !self.entries.is_written(entry) {
            return None;
        }
        read_barrier();
        Some(entry)
    }

    /// The next entry, if it is of the `kind` of a valid one in the same page and the same pass.
    #[inline(always)]
    pub(crate) fn peek_like(&self, kind: u32) -> Option<Entry<'a>> {
        let entry = Entry(self.cursor, PhantomData);
        if entry.span().word(SIZE - 4) & C::KIND_BITS != kind {
            return None;
        }
        read_barrier();
        Some(entry)
    }

    /// Goes past the next entry, and tells whether another follows in the same page.
    #[inline(always)]
    pub(crate) fn consume(&mut self) -> bool {
        if !C::FLIPS_OWNER {
            Entry(self.cursor, PhantomData).set_owner_byte(OWNER);
        }
        // SAFETY: By the invariant, the result is at most just past the page.
        self.cursor = opaque::pointer(unsafe { self.cursor.add(SIZE) });
        // INVARIANT: A run starts a page, so the cursor is still inside it unless this is zero.
        if self.cursor.addr().get() & self.entries.run_mask == 0 {
            self.cursor = self.entries.turn_page(self.cursor);
            return false;
        }
        true
    }

    /// Takes the entries that `remove` picks out of the queue, and keeps the order of the others.
    pub(crate) fn remove(&mut self, mut remove: impl FnMut(Entry<'a>) -> bool) {
        let entries = self.entries;
        let start = entries.index_at(self.cursor);
        let is_valid = |&index: &u32| entries.is_valid(index);
        let index = |offset| start.wrapping_add(offset);
        let valid = (0..entries.slots).map(index).take_while(is_valid).count() as u32;
        read_barrier();

        // The card may be adding entries at the end, so the gaps are closed from the front.
        let mut removed = 0_u32;
        for index in (0..valid).rev().map(index) {
            let entry = entries.entry(index);
            if remove(entry) {
                removed = removed.wrapping_add(1);
            } else if removed != 0 {
                let gap = entries.entry(index.wrapping_add(removed));
                let owner = gap.owner_byte() & OWNER;
                gap.span().put(0, entry.raw());
                gap.set_owner_byte(entry.owner_byte() & !OWNER | owner);
            }
        }
        for _ in 0..removed {
            self.consume();
        }
    }

    /// Returns the new consumer index, and how many entries were consumed. The card may be told.
    #[inline(always)]
    pub(crate) fn finish(self) -> (u32, u32) {
        let (head, index) = (&self.entries.head, self.entries.index_at(self.cursor));
        head.cursor.set(self.cursor);
        write_barrier();
        head.index.set(index);
        release_barrier();
        head.state.set(head.state.get() | IDLE);
        (index, index.wrapping_sub(self.first_index))
    }
}
