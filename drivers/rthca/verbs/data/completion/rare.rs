// SPDX-License-Identifier: GPL-2.0

//! What stays out of the poll's loop: failures, atomics, junk, and the flushes of a dead card.

use super::{
    super::{pair::Pair, primitives::Entry, CqFormat, Failure, Family, ReceiveEngine, SharedRing},
    meaning,
    poll::report_receive,
    CompletionQueue, Direction, Meaning, Roster,
};
use crate::{
    hw::common::cqe::Syndrome,
    rdma::work::{Completion, CompletionFlags, Completions, Status},
    trace,
};

const ATOMIC_BYTES: u32 = 8;

/// What became of an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Taken {
    Reported,
    /// It was reported, and now stands for the next request.
    CarriedOn,
    Dropped,
}

fn direction<C: CqFormat>(entry: Entry<'_>) -> Direction {
    let failure = C::failure(entry.raw());
    match failure.map_or(C::kind(entry.raw()).0, |failure| failure.is_send) {
        true => Direction::Send,
        false => Direction::Receive,
    }
}

impl<F: Family> SharedRing<F> {
    /// Retires the request that an entry names. The caller holds a CQ's lock.
    fn retire(&self, entry: Entry<'_>) -> Option<u64> {
        let place = self.queue.named_by::<F::Completions>(entry)?;
        let _freeing = self.freeing.lock();
        let mut retirement = self.queue.retire();
        retirement.shared(place, F::SharedReceives::link)
    }
}

impl<F: Family> Pair<F> {
    /// Retires the request that an entry is for, and tells whether the entry now stands for the
    /// next. The poster gets the slot back only after that look at its WQE.
    fn retire(&self, entry: Entry<'_>, direction: Direction, failed: bool) -> Option<(u64, bool)> {
        match (direction, &self.shared) {
            (Direction::Send, _) => {
                let place = self.sends.queue.named_by::<F::Completions>(entry)?;
                let mut retirement = self.sends.queue.retire();
                let id = retirement.send(place)?;
                Some((id, failed && F::Completions::carry_on(entry, place)))
            }
            (Direction::Receive, Some(shared)) => Some((shared.retire(entry)?, false)),
            (Direction::Receive, None) => {
                let mut retirement = self.receives.retire();
                let (id, place) = retirement.oldest_receive()?;
                Some((id, failed && F::Completions::carry_on(entry, place)))
            }
        }
    }
}

impl<F: Family> CompletionQueue<F> {
    /// Takes any entry.
    #[cold]
    #[inline(never)]
    pub(super) fn take_rare(
        &self,
        roster: &Roster<F>,
        entry: Entry<'_>,
        completion: &mut Completion,
    ) -> Taken {
        let (cqe, qpn) = (entry.raw(), entry.qpn());
        let (failure, (_, opcode)) = (F::Completions::failure(cqe), F::Completions::kind(cqe));
        let direction = direction::<F::Completions>(entry);
        let pair = match direction {
            Direction::Send => roster.senders.get(qpn),
            Direction::Receive => roster.receivers.get(qpn),
        };
        let retired = pair.and_then(|pair| pair.retire(entry, direction, failure.is_some()));
        let Some((pair, (id, carried_on))) = pair.zip(retired) else {
            dev_warn_limited!(
                self.function.dev(),
                "CQ {:#x}: dropped a completion for no request of QP {qpn:#x}\n",
                self.number
            );
            return Taken::Dropped;
        };

        completion.identify(id, &pair.handle);
        let meaning = match direction {
            Direction::Send => Meaning::find(Meaning::SENDS, opcode),
            Direction::Receive => Meaning::find(F::Completions::RECEIVES, opcode),
        };
        match (failure, direction, meaning, meaning::atomic(opcode)) {
            (Some(failure), ..) => self.fail(pair, failure, completion),
            (None, Direction::Receive, Some(meaning), _) => {
                report_receive::<F::Completions>(entry, meaning, completion);
            }
            (None, Direction::Send, Some(Meaning { operation, flags }), _) => {
                completion.succeed(operation, flags, F::Completions::byte_count(cqe))
            }
            (None, Direction::Send, None, Some(operation)) => {
                completion.succeed(operation, CompletionFlags::NONE, ATOMIC_BYTES)
            }
            _ => completion.fail(Status::General, 0),
        }
        match carried_on {
            true => Taken::CarriedOn,
            false => Taken::Reported,
        }
    }

    fn fail(&self, pair: &Pair<F>, failure: Failure, completion: &mut Completion) {
        let Failure {
            is_send,
            syndrome,
            vendor_syndrome,
        } = failure;
        let code = syndrome.map_or(0, Syndrome::code);
        trace::error_completion(pair.number, self.number, is_send, code, vendor_syndrome);
        let status = syndrome.map_or(Status::General, meaning::status);
        completion.fail(status, vendor_syndrome.into());
    }

    /// Flushes what a dead card has left outstanding.
    #[cold]
    #[inline(never)]
    pub(super) fn flush(&self, roster: &mut Roster<F>, completions: &mut Completions<'_>) {
        for is_send in [true, false] {
            while completions.left() != 0 {
                let oldest = match is_send {
                    true => (roster.senders.find(Pair::has_sends))
                        .and_then(|pair| Some((pair, pair.sends.queue.retire().oldest_send()?))),
                    false => (roster.receivers.find(Pair::has_receives))
                        .and_then(|pair| Some((pair, pair.receives.retire().oldest_receive()?.0))),
                };
                let Some((pair, id)) = oldest else {
                    break;
                };
                let failure = Failure {
                    is_send,
                    syndrome: Some(Syndrome::Flushed),
                    vendor_syndrome: 0,
                };
                if let Some(completion) = completions.peek() {
                    completion.identify(id, &pair.handle);
                    self.fail(pair, failure, completion);
                }
                completions.advance();
            }
        }
    }

    /// Takes the entries of a queue that the card has let go out of the ring. Needs the CQ's lock.
    pub(super) fn purge(&self, pair: &Pair<F>, which: Direction) {
        let mut reader = self.entries.read();
        reader.remove(|entry| {
            let is_ours = entry.qpn() == pair.number && direction::<F::Completions>(entry) == which;
            if let (true, Direction::Receive, Some(shared)) = (is_ours, which, &pair.shared) {
                shared.retire(entry);
            }
            is_ours
        });
        self.finish(reader);
    }
}
