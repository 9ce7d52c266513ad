// SPDX-License-Identifier: GPL-2.0

//! The poll of a CQ that has entries.
//!
//! Entries are taken in runs that have one opcode and one work queue, so all that follows from
//! those is found once. An entry that starts no run goes to [`rare`](super::rare).

use super::{
    super::{
        pair::Pair,
        primitives::{Entry, Reader},
        queue::WorkQueue,
        CqFormat, Engine, Family, Place, ReceiveEngine,
    },
    members::Members,
    CompletionQueue, Meaning, Roster,
};
use crate::rdma::work::Completion;
use core::mem::take;

/// One call of the poll.
struct Poll<'a, F: Family> {
    reader: Reader<'a, F::Completions>,
    /// Those that are yet to be filled.
    completions: &'a mut [Completion],
}

impl<F: Family> CompletionQueue<F> {
    /// Fills `completions` from the start, and returns how many it left unused.
    #[inline(always)]
    pub(in super::super) fn poll(&self, completions: &mut [Completion]) -> usize {
        match self.serves_srq.get() {
            true => self.poll_with_srq(completions),
            false => self.poll_runs::<false>(completions),
        }
    }

    /// Stands apart, since its second lock would cost every poll some registers.
    #[inline(never)]
    fn poll_with_srq(&self, completions: &mut [Completion]) -> usize {
        self.poll_runs::<true>(completions)
    }

    #[inline(always)]
    fn poll_runs<const SRQ: bool>(&self, completions: &mut [Completion]) -> usize {
        let mut roster = self.roster.lock();
        let mut poll = Poll::<F> {
            reader: self.entries.read(),
            completions,
        };
        while !poll.completions.is_empty() {
            let Some(entry) = poll.reader.peek() else {
                if !self.entries.is_alive() {
                    poll.completions = self.flush(&mut roster, take(&mut poll.completions));
                }
                break;
            };
            if poll.take_run::<SRQ>(&roster, entry).is_none() {
                let Some(completion) = poll.completions.first_mut() else {
                    break;
                };
                let taken = self.take_rare(&roster, entry, completion);
                if taken.fills() {
                    poll.advance();
                }
                if taken.consumes() {
                    poll.reader.consume();
                }
            }
        }
        self.finish(poll.reader);
        poll.completions.len()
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

impl<'a, F: Family> Poll<'a, F> {
    #[inline(always)]
    fn advance(&mut self) {
        self.completions = take(&mut self.completions).get_mut(1..).unwrap_or_default();
    }

    /// Takes the run that `first` starts. Returns `None` if it took nothing.
    #[inline(always)]
    fn take_run<const SRQ: bool>(&mut self, roster: &Roster<F>, first: Entry<'a>) -> Option<()> {
        let (is_send, opcode) = F::Completions::kind(first.raw());
        if is_send {
            let meaning = Meaning::find(Meaning::SENDS, opcode)?;
            return self.take_sends(roster.senders.get(first.qpn())?, first, meaning);
        }
        let meaning = Meaning::find(F::Completions::RECEIVES, opcode)?;
        let pair = roster.receivers.get(first.qpn())?;
        match SRQ && pair.shared.is_some() {
            true => self.take_shared(&roster.receivers, pair, first, meaning),
            false => self.take_receives(pair, first, meaning),
        }
    }

    /// A QP that signals every request has no path of its own: see `Documentation/`.
    #[inline(always)]
    fn take_sends(&mut self, pair: &Pair<F>, first: Entry<'a>, meaning: Meaning) -> Option<()> {
        let queue = &pair.sends.queue;
        let mut retirement = queue.retire();
        self.run(first, pair, same_pair(first), |pair, entry, completion| {
            let id = retirement.send(queue.named_by::<F::Completions>(entry)?)?;
            completion.identify(id, &pair.handle);
            let bytes = F::Completions::byte_count(entry.raw());
            completion.succeed(meaning.operation, meaning.flags, bytes);
            Some(())
        })
    }

    #[inline(always)]
    fn take_receives(&mut self, pair: &Pair<F>, first: Entry<'a>, meaning: Meaning) -> Option<()> {
        let mut retirement = pair.receives.retire();
        self.run(first, pair, same_pair(first), |pair, entry, completion| {
            let (id, _) = retirement.oldest_receive()?;
            completion.identify(id, &pair.handle);
            F::Completions::report_receive(entry.raw(), meaning, completion);
            Some(())
        })
    }

    /// The run goes on through all QPs of the SRQ, under one hold of its lock.
    #[inline(always)]
    fn take_shared<'p>(
        &mut self,
        receivers: &'p Members<F>,
        pair: &'p Pair<F>,
        first: Entry<'a>,
        meaning: Meaning,
    ) -> Option<()> {
        let shared = pair.shared.as_deref()?;
        let same_srq = |pair: &'p Pair<F>, entry: Entry<'a>| {
            if entry.qpn() == pair.number {
                return Some(pair);
            }
            let other = receivers.get(entry.qpn())?;
            core::ptr::eq(other.shared.as_deref()?, shared).then_some(other)
        };
        let _freeing = shared.freeing.lock();
        let mut retirement = shared.queue.retire();
        self.run(first, pair, same_srq, |pair, entry, completion| {
            let place = shared.queue.named_by::<F::Completions>(entry)?;
            let id = retirement.shared(place, F::SharedReceives::link)?;
            completion.identify(id, &pair.handle);
            F::Completions::report_receive(entry.raw(), meaning, completion);
            Some(())
        })
    }

    /// Has `report` take `first`, and then each entry of the same kind for which `follow` finds a
    /// QP. Returns `None` if it took nothing.
    #[inline(always)]
    fn run<'p>(
        &mut self,
        first: Entry<'a>,
        mut pair: &'p Pair<F>,
        follow: impl Fn(&'p Pair<F>, Entry<'a>) -> Option<&'p Pair<F>>,
        mut report: impl FnMut(&Pair<F>, Entry<'a>, &mut Completion) -> Option<()>,
    ) -> Option<()> {
        let (kind, mut entry) = (first.kind::<F::Completions>(), first);
        loop {
            if report(pair, entry, self.completions.first_mut()?).is_none() {
                return (!entry.is(first)).then_some(());
            }
            self.advance();
            if !self.reader.consume() || self.completions.is_empty() {
                return Some(());
            }
            let next = self.reader.peek_like(kind);
            match next.and_then(|next| Some((follow(pair, next)?, next))) {
                Some(found) => (pair, entry) = found,
                None => return Some(()),
            }
        }
    }
}

/// Follows the entries of the QP that `first` is for.
#[inline(always)]
fn same_pair<'p, F: Family>(
    first: Entry<'_>,
) -> impl Fn(&'p Pair<F>, Entry<'_>) -> Option<&'p Pair<F>> {
    let [number, ..] = first.raw();
    move |pair, entry| matches!(entry.raw(), [same, ..] if same == number).then_some(pair)
}
