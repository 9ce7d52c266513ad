// SPDX-License-Identifier: GPL-2.0

//! The poll of a CQ that has entries.
//!
//! An entry is decoded in full, and then those that follow it for the same queue and with the same
//! opcode are taken without that work. One that is out of the ordinary goes to
//! [`rare`](super::rare).

use super::{
    super::{
        pair::Pair,
        primitives::{Entry, IrqGuard, Reader},
        queue::WorkQueue,
        CqFormat, Engine, Family, Place, ReceiveEngine, SharedRing,
    },
    members::Members,
    rare::Taken,
    CompletionQueue, Meaning, Roster,
};
use crate::{
    rdma::work::{Completion, CompletionFlags, Completions},
    support::opaque,
};

/// One call of the poll. Without a reader it looks no further than the entry that it is given.
struct Poll<'a, F: Family> {
    reader: Option<Reader<'a, F::Completions>>,
    completions: Completions<'a>,
}

impl<F: Family> CompletionQueue<F> {
    /// Fills `completions` from the start, and returns how many it filled.
    #[inline(always)]
    pub(in super::super) fn poll(&self, completions: Completions<'_>) -> u32 {
        // The second lock of an SRQ would cost every poll some registers.
        match self.serves_srq.get() {
            true => self.poll_sole::<true>(completions),
            false => self.poll_sole::<false>(completions),
        }
    }

    /// Takes an ordinary entry that is the only one to take, and leaves all else to the loop.
    #[inline(never)]
    fn poll_sole<const SRQ: bool>(&self, completions: Completions<'_>) -> u32 {
        let roster = self.roster.lock();
        let enough = completions.left() == 1;
        let mut poll = Poll::<F> {
            reader: None,
            completions,
        };
        if let Some(sole) = self.entries.sole(enough) {
            if poll.take::<SRQ>(&roster, sole.entry()).is_some() {
                self.format.consumed(sole.consume(), 1);
                return 1;
            }
        }
        self.poll_many::<SRQ>(roster, poll.completions)
    }

    #[inline(never)]
    fn poll_many<const SRQ: bool>(
        &self,
        roster: IrqGuard<'_, Roster<F>>,
        completions: Completions<'_>,
    ) -> u32 {
        let (mut roster, asked) = (roster, completions.left());
        let mut poll = Poll::<F> {
            reader: Some(self.entries.read()),
            completions,
        };
        while poll.completions.left() != 0 {
            let Some(entry) = poll.reader.as_ref().and_then(Reader::peek) else {
                if !self.entries.is_alive() {
                    poll.completions = self.flush(&mut roster, poll.completions);
                }
                break;
            };
            if poll.take::<SRQ>(&roster, entry).is_none() {
                let taken =
                    (poll.completions.peek()).map(|place| self.take_rare(&roster, entry, place));
                if taken != Some(Taken::Dropped) {
                    poll.completions.take();
                }
                if taken != Some(Taken::CarriedOn) {
                    poll.reader.as_mut().map(Reader::consume);
                }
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

impl<'a, F: Family> Poll<'a, F> {
    /// Takes `first` and any like it. Returns `None` if it took nothing.
    #[inline(always)]
    fn take<const SRQ: bool>(&mut self, roster: &Roster<F>, first: Entry<'a>) -> Option<()> {
        let (is_send, opcode) = F::Completions::kind(first.raw());
        if is_send {
            let meaning = Meaning::find(Meaning::SENDS, opcode)?;
            let pair = self.find(&roster.senders, first)?;
            return self.take_sends(pair, first, meaning);
        }
        let meaning = Meaning::find(F::Completions::RECEIVES, opcode)?;
        let pair = self.find(&roster.receivers, first)?;
        match pair.shared.as_deref().filter(|_| SRQ) {
            Some(shared) => self.take_shared(&roster.receivers, shared, pair, first, meaning),
            None => self.take_receives(pair, first, meaning),
        }
    }

    /// Without a reader there is no loop at all, not even over the table.
    #[inline(always)]
    fn find<'m>(&self, members: &'m Members<F>, entry: Entry<'_>) -> Option<&'m Pair<F>> {
        match self.reader {
            Some(_) => members.get(entry.first_word()),
            None => members.get_at_home(entry.first_word()),
        }
    }

    /// Consumes an entry of `kind`, and returns the next if there is room and it is of that kind.
    #[inline(always)]
    fn next_like(&mut self, kind: u32) -> Option<Entry<'a>> {
        let reader = self.reader.as_mut()?;
        if !reader.consume() || self.completions.left() == 0 {
            return None;
        }
        reader.peek_like(kind)
    }

    #[inline(always)]
    fn take_sends(&mut self, pair: &Pair<F>, first: Entry<'a>, meaning: Meaning) -> Option<()> {
        let (queue, kind) = (&pair.sends.queue, first.kind::<F::Completions>());
        let ([number, ..], mut retirement) = (first.raw(), queue.retire());
        let mut retire = |entry| retirement.send(queue.named_by::<F::Completions>(entry)?);
        let (mut entry, mut id) = (first, retire(first)?);
        while let Some(completion) = self.completions.take() {
            completion.identify(id, &pair.handle);
            let bytes = F::Completions::byte_count(entry.raw());
            completion.succeed(meaning.operation, meaning.flags, bytes);

            let next = self.next_like(kind).filter(|next| next.starts_with(number));
            match next.and_then(|next| Some((next, retire(next)?))) {
                Some(found) => (entry, id) = found,
                None => break,
            }
        }
        Some(())
    }

    #[inline(always)]
    fn take_receives(&mut self, pair: &Pair<F>, first: Entry<'a>, meaning: Meaning) -> Option<()> {
        let mut retirement = pair.receives.retire();
        let (id, _) = retirement.oldest_receive()?;
        let model = self.completions.take()?;
        model.identify(id, &pair.handle);
        let flags = report_receive::<F::Completions>(first, meaning, model);

        let (kind, origin) = (first.kind::<F::Completions>(), first.origin());
        let [number, ..] = first.raw();
        while let Some(entry) = self.next_like(kind) {
            if !entry.starts_with(number) || entry.origin() != origin {
                break;
            }
            let Some((id, _)) = retirement.oldest_receive() else {
                break;
            };
            let completion = self.completions.take()?;
            completion.succeed_like(model, id, flags, F::Completions::byte_count(entry.raw()));
            report_message::<F::Completions>(entry, flags, completion);
        }
        Some(())
    }

    /// Goes on through all QPs of the SRQ, under one hold of its lock.
    #[inline(always)]
    fn take_shared<'p>(
        &mut self,
        receivers: &'p Members<F>,
        shared: &SharedRing<F>,
        mut pair: &'p Pair<F>,
        first: Entry<'a>,
        meaning: Meaning,
    ) -> Option<()> {
        let _freeing = shared.freeing.lock();
        let (queue, kind) = (&shared.queue, first.kind::<F::Completions>());
        let mut retirement = queue.retire();
        let mut retire = |entry| {
            retirement.shared(
                queue.named_by::<F::Completions>(entry)?,
                F::SharedReceives::link,
            )
        };
        let shares = |other: &&Pair<F>| {
            other
                .shared
                .as_deref()
                .is_some_and(|it| core::ptr::eq(it, shared))
        };
        let (mut entry, mut id) = (first, retire(first)?);
        while let Some(completion) = self.completions.take() {
            completion.identify(id, &pair.handle);
            report_receive::<F::Completions>(entry, meaning, completion);

            let next = self.next_like(kind).and_then(|next| {
                if next.first_word() != pair.number {
                    pair = receivers.get(next.first_word()).filter(shares)?;
                }
                Some((next, retire(next)?))
            });
            match next {
                Some(found) => (entry, id) = found,
                None => break,
            }
        }
        Some(())
    }
}
