// SPDX-License-Identifier: GPL-2.0

//! The QPs that complete on a CQ, by number.
//!
//! Each CQ has its own table, under its own lock. So a poll shares nothing with other CQs, and an
//! entry with a junk number cannot reach their QPs.

use super::super::{pair::Pair, Family};
use crate::support::opaque;
use kernel::{prelude::*, sync::Arc};

/// 2^32 divided by the golden ratio. It spreads numbers that are evenly spaced.
const SPREAD: u32 = 0x9e37_79b9;
/// The places for each member, at the least. Few lookups then need a second probe.
const SLACK: usize = 4;

/// A hash table with linear probing.
pub(super) struct Members<F: Family> {
    /// Never full.
    places: KVVec<Option<Arc<Pair<F>>>>,
    count: usize,
    /// Where [`Self::find`] last succeeded.
    cursor: usize,
}

impl<F: Family> Members<F> {
    pub(super) const fn new() -> Self {
        Self {
            places: KVVec::new(),
            count: 0,
            cursor: 0,
        }
    }

    /// An empty table with room for `members`.
    pub(super) fn with_room(members: usize) -> Result<Self> {
        let len = members.checked_mul(SLACK).ok_or(ENOMEM)?;
        Ok(Self {
            places: KVVec::from_elem(None, len, GFP_KERNEL)?,
            ..Self::new()
        })
    }

    /// The room that the table must be given before one more can join, if it has too little.
    pub(super) fn room_needed(&self) -> Option<usize> {
        (self.count >= self.places.len() / SLACK).then(|| self.count.saturating_mul(2).max(1))
    }

    /// Moves into `larger`, if it still is, and leaves there what is to be freed.
    pub(super) fn grow_into(&mut self, larger: &mut Self) {
        if larger.places.len() > self.places.len() {
            core::mem::swap(self, larger);
            for pair in larger.places.iter_mut().filter_map(Option::take) {
                self.insert(pair);
            }
        }
    }

    /// Where the search for a number starts.
    #[inline(always)]
    fn home(&self, number: u32) -> usize {
        let hash = u64::from(number.wrapping_mul(SPREAD));
        (hash.wrapping_mul(self.places.len() as u64) >> u32::BITS) as usize
    }

    /// Finds a QP, unless another has pushed it aside.
    #[inline(always)]
    pub(super) fn get_at_home(&self, number: u32) -> Option<&Pair<F>> {
        let pair = self.places.get(self.home(number))?.as_deref();
        pair.filter(|pair| pair.number == number)
    }

    /// The index of the place that has the number, or of the empty one where it would go.
    #[inline(always)]
    fn probe(&self, number: u32) -> (usize, Option<&Pair<F>>) {
        let mut index = self.home(number);
        loop {
            match self.places.get(index).and_then(Option::as_deref) {
                Some(pair) if pair.number != number => {
                    opaque::seldom();
                    index = self.after(index);
                }
                found => return (index, found),
            }
        }
    }

    #[inline(always)]
    fn after(&self, index: usize) -> usize {
        match index.wrapping_add(1) {
            next if next < self.places.len() => next,
            _ => 0,
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, number: u32) -> Option<&Pair<F>> {
        self.probe(number).1
    }

    /// Adds a QP whose number is not in the table, which must have room.
    pub(super) fn insert(&mut self, pair: Arc<Pair<F>>) {
        let (index, _) = self.probe(pair.number);
        if let Some(place @ None) = self.places.get_mut(index) {
            *place = Some(pair);
            self.count = self.count.saturating_add(1);
        }
    }

    /// Takes a QP out, and tells whether it was in.
    pub(super) fn remove(&mut self, pair: &Pair<F>) -> bool {
        let (mut index, found) = self.probe(pair.number);
        if !found.is_some_and(|found| core::ptr::eq(found, pair)) {
            return false;
        }
        self.take(index);
        // Those that were pushed past it must be found without it.
        loop {
            index = self.after(index);
            match self.take(index) {
                Some(pushed) => self.insert(pushed),
                None => return true,
            }
        }
    }

    fn take(&mut self, index: usize) -> Option<Arc<Pair<F>>> {
        let pair = self.places.get_mut(index)?.take()?;
        self.count = self.count.saturating_sub(1);
        Some(pair)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Pair<F>> {
        self.places.iter().filter_map(Option::as_deref)
    }

    /// Finds a member that `wanted` accepts. It goes on from the last, so one round finds them all.
    pub(super) fn find(&mut self, wanted: impl Fn(&Pair<F>) -> bool) -> Option<&Pair<F>> {
        let at = |index| self.places.get(index).and_then(Option::as_deref);
        let mut round = Iterator::chain(self.cursor..self.places.len(), 0..self.cursor);
        let index = round.find(|&index| at(index).is_some_and(&wanted))?;
        self.cursor = index;
        self.places.get(index)?.as_deref()
    }
}
