// SPDX-License-Identifier: GPL-2.0

//! The poll of a CQ that has entries.
//!
//! An entry is decoded in full, and then those that follow it for the same queue and with the same
//! opcode are taken without that work. One that is out of the ordinary goes to
//! [`rare`](super::rare).

use super::{
    super::{
        pair::Pair,
        primitives::{Entry, Reader},
        queue::WorkQueue,
        CqFormat, Engine, Family, Place, ReceiveEngine, SharedRing,
    },
    rare::Taken,
    CompletionQueue, Meaning, Members, Roster,
};
use crate::{
    rdma::work::{Completion, CompletionFlags, Completions, Lent},
    support::opaque,
};

/// One call of the poll. Without a reader it looks no further than the entry that it is given.
struct Poll<'a, F: Family> {
    reader: Option<Reader<'a, F::Completions>>,
    completions: Completions<'a>,
}

impl<F: Family> CompletionQueue<F> {
    /// Fills `lent` from the start, and returns how many it filled.
    #[inline(always)]
    pub(in super::super) fn poll(&self, lent: Lent<'_>) -> u32 {
        // The second lock of an SRQ would cost every poll some registers.
        match self.serves_srq.get() {
            true => self.poll_as::<true>(lent),
            false => self.poll_as::<false>(lent),
        }
    }

    #[inline(always)]
    fn poll_as<const SRQ: bool>(&self, lent: Lent<'_>) -> u32 {
        // A wrong guess makes a poll return less than there is, as an entry that comes late does.
        match lent.count() != 1 && self.entries.may_have_several() {
            true => self.poll_many::<SRQ>(lent),
            false => self.poll_sole::<SRQ>(lent),
        }
    }

    /// Takes one ordinary entry, and leaves all else to the loop.
    #[inline(never)]
    fn poll_sole<const SRQ: bool>(&self, mut lent: Lent<'_>) -> u32 {
        let roster = self.roster.lock();
        let mut poll = Poll::<F> {
            reader: None,
            completions: Completions::new(lent.reborrow()),
        };
        if let Some(sole) = self.entries.sole() {
            if poll.take::<SRQ>(&roster, sole.entry()).is_some() {
                self.format.consumed(sole.consume(), 1);
                return 1;
            }
        }
        drop(roster);
        self.poll_many::<SRQ>(lent)
    }

    #[inline(never)]
    fn poll_many<const SRQ: bool>(&self, lent: Lent<'_>) -> u32 {
        let (mut roster, asked) = (self.roster.lock(), lent.count());
        let completions = Completions::new(lent);
        let mut poll = Poll::<F> {
            reader: Some(self.entries.read()),
            completions,
        };
        while poll.completions.left() != 0 {
            let Some(entry) = poll.peek() else {
                if !self.entries.is_alive() {
                    let mut rest = poll.completions;
                    self.flush(&mut roster, &mut rest);
                    poll.completions = rest;
                }
                break;
            };
            if poll.take::<SRQ>(&roster, entry).is_some() {
                continue;
            }
            let taken = match (poll.peek(), poll.completions.peek()) {
                (Some(entry), Some(completion)) => self.take_rare(&roster, entry, completion),
                _ => break,
            };
            if taken != Taken::Dropped {
                poll.completions.advance();
            }
            if taken != Taken::CarriedOn {
                poll.reader.as_mut().map(Reader::consume);
            }
        }
        if let Some(reader) = poll.reader {
            self.finish(reader);
        }
        asked.wrapping_sub(poll.completions.left())
    }

    /// Gives the card the entries that were consumed.
    #[inline(always)]
    pub(super) fn finish(&self, reader: Reader<'_, F::Completions>) {
        let (index, count) = reader.finish();
        self.format.consumed(index, count);
    }
}

impl<E: Engine> WorkQueue<E> {
    /// The slot that an entry names.
    #[inline(always)]
    pub(super) fn named_by<C: CqFormat>(&self, entry: Entry<'_>) -> Option<Place<'_, E>> {
        self.slots.get(C::slot(entry.raw(), self.slots.ring()))
    }
}

/// Reports a receive that succeeded, but for whose it is. Returns the flags that a receive of the
/// same kind and origin has too.
#[inline(always)]
pub(super) fn report_receive<C: CqFormat>(
    entry: Entry<'_>,
    meaning: Meaning,
    completion: &mut Completion,
) -> CompletionFlags {
    completion.set_sender(
        #[inline(always)]
        || C::sender(entry.raw()).0,
    );
    let flags = meaning.flags | CompletionFlags::GLOBAL.when(C::sender(entry.raw()).1);
    completion.succeed(meaning.operation, flags, C::byte_count(entry.raw()));
    report_message::<C>(entry, flags, completion);
    flags
}

/// Adds what each message has of its own, besides its length.
#[inline(always)]
fn report_message<C: CqFormat>(
    entry: Entry<'_>,
    flags: CompletionFlags,
    completion: &mut Completion,
) {
    completion.set_pkey_index(C::pkey_index(entry.raw()));
    opaque::reload();
    let immediate = C::immediate(entry.raw());
    match C::INVALIDATES && flags.contains(CompletionFlags::INVALIDATED) {
        true => completion.set_invalidated_key(u32::from_be(immediate)),
        false => completion.set_immediate(immediate),
    }
    if C::checksum_ok(entry.raw()) {
        completion.set_flags(flags | CompletionFlags::CHECKSUM_OK);
    }
}

/// Each `take` method reports `entry`, and with a reader goes on through those of its kind.
/// It returns `None` if it stopped at an entry that it cannot take.
impl<'a, F: Family> Poll<'a, F> {
    #[inline(always)]
    fn take<const SRQ: bool>(&mut self, roster: &Roster<F>, mut entry: Entry<'a>) -> Option<()> {
        let (is_send, opcode) = F::Completions::kind(entry.raw());
        let kind = entry.kind::<F::Completions>();
        if is_send {
            let meaning = Meaning::find(Meaning::SENDS, opcode)?;
            return self.take_sends(&roster.senders, entry, kind, meaning);
        }
        let meaning = Meaning::find(F::Completions::RECEIVES, opcode)?;
        loop {
            let pair = self.find(&roster.receivers, entry)?;
            if let Some(shared) = pair.shared.as_deref().filter(|_| SRQ) {
                return self.take_shared(&roster.receivers, shared, pair, entry, kind, meaning);
            }
            match self.take_receives(pair, entry, kind, meaning)? {
                Some(another) => entry = another,
                None => return Some(()),
            }
        }
    }

    #[inline(always)]
    fn peek(&self) -> Option<Entry<'a>> {
        self.reader.as_ref()?.peek()
    }

    /// Without a reader there is no loop at all, not even over the table.
    #[inline(always)]
    fn find<'m>(&self, members: &'m Members<F>, entry: Entry<'_>) -> Option<&'m Pair<F>> {
        match self.reader {
            Some(_) => members.get(entry.first_word()),
            None => members.get_at_home(entry.first_word()),
        }
    }

    /// Moves on from an entry of `kind` and its completion. Returns the next entry if there is room
    /// and it is of that kind.
    #[inline(always)]
    fn next_like(&mut self, kind: u32) -> Option<Entry<'a>> {
        let reader = self.reader.as_mut()?;
        self.completions.advance();
        if !reader.consume() || self.completions.left() == 0 {
            return None;
        }
        reader.peek_like(kind)
    }

    /// QPs that signal every request have no path of their own, which would take their requests
    /// in order like receives. One was measured on Arbel, in instructions for each poll:
    ///
    /// | Completions  | All signalled | One in 16    |
    /// |--------------|---------------|--------------|
    /// | 1            | 125 to 121    | 127 to 129   |
    /// | 16 of one QP | 718 to 569    | 725 to 733   |
    /// | 16 of 16 QPs | 1016 to 1004  | 1023 to 1137 |
    ///
    /// Only IPoIB and the MAD layer make such QPs, and the storage protocols would pay for it.
    #[inline(always)]
    fn take_sends(
        &mut self,
        senders: &Members<F>,
        mut entry: Entry<'a>,
        kind: u32,
        meaning: Meaning,
    ) -> Option<()> {
        loop {
            let (pair, [number, ..]) = (self.find(senders, entry)?, entry.raw());
            let queue = &pair.sends.queue;
            let mut retirement = queue.retire();
            loop {
                let id = retirement.send(queue.named_by::<F::Completions>(entry)?)?;
                let completion = self.completions.peek()?;
                completion.identify(id, &pair.handle);
                let bytes = F::Completions::byte_count(entry.raw());
                completion.succeed(meaning.operation, meaning.flags, bytes);
                match self.next_like(kind) {
                    Some(next) => entry = next,
                    None => return Some(()),
                }
                if !entry.starts_with(number) {
                    break;
                }
            }
        }
    }

    /// Goes on only while QP and origin stay the same, and returns an entry that differs in those.
    #[inline(always)]
    fn take_receives(
        &mut self,
        pair: &Pair<F>,
        first: Entry<'a>,
        kind: u32,
        meaning: Meaning,
    ) -> Option<Option<Entry<'a>>> {
        let mut retirement = pair.receives.retire();
        let (id, _) = retirement.oldest_receive()?;
        let completion = self.completions.peek()?;
        completion.identify(id, &pair.handle);
        let flags = report_receive::<F::Completions>(first, meaning, completion);

        let ([number, ..], origin) = (first.raw(), first.origin());
        while let Some(entry) = self.next_like(kind) {
            if !entry.starts_with(number) || entry.origin() != origin {
                return Some(Some(entry));
            }
            let (id, _) = retirement.oldest_receive()?;
            let bytes = F::Completions::byte_count(entry.raw());
            let completion = self.completions.repeat(id, flags, bytes)?;
            report_message::<F::Completions>(entry, flags, completion);
        }
        Some(None)
    }

    /// Goes on through all QPs of the SRQ, under one hold of its lock.
    #[inline(always)]
    fn take_shared<'p>(
        &mut self,
        receivers: &'p Members<F>,
        shared: &SharedRing<F>,
        mut pair: &'p Pair<F>,
        mut entry: Entry<'a>,
        kind: u32,
        meaning: Meaning,
    ) -> Option<()> {
        let _freeing = shared.freeing.lock();
        let mut retirement = shared.queue.retire();
        loop {
            let place = shared.queue.named_by::<F::Completions>(entry)?;
            let id = retirement.shared(place, F::SharedReceives::link)?;
            let completion = self.completions.peek()?;
            completion.identify(id, &pair.handle);
            report_receive::<F::Completions>(entry, meaning, completion);
            match self.next_like(kind) {
                Some(next) => entry = next,
                None => return Some(()),
            }
            if entry.first_word() != pair.number {
                pair = receivers.get(entry.first_word())?;
                if !(pair.shared.as_deref()).is_some_and(|its| core::ptr::eq(its, shared)) {
                    return Some(());
                }
            }
        }
    }
}
