// SPDX-License-Identifier: GPL-2.0

//! A hash table by number, with linear probing.

use crate::support::opaque;
use core::ptr::NonNull;
use kernel::{prelude::*, sync::Arc};

/// 2^32 divided by the golden ratio. It spreads numbers that are evenly spaced.
const SPREAD: u32 = 0x9e37_79b9;
/// The places for each value, at the least. Few lookups then need a second probe.
const SLACK: usize = 4;
/// The key of a place that has no value. No number equals it.
const VACANT: u64 = u64::MAX;

/// # Invariants
///
/// There is a value unless the key is [`VACANT`].
struct Place<T> {
    key: u64,
    value: Option<Arc<T>>,
}

impl<T> Place<T> {
    const EMPTY: Self = Self {
        key: VACANT,
        value: None,
    };
}

/// Shared values by number. It grows only when told to, so that it can lie under a spinlock.
///
/// # Invariants
///
/// `first` points at the first of `places`, or at a static empty place if there are none.
pub(crate) struct Table<T> {
    first: NonNull<Place<T>>,
    /// Never full.
    places: KVVec<Place<T>>,
    count: usize,
    /// Where [`Self::find`] last succeeded.
    cursor: usize,
}

// SAFETY: The pointer leads only to what the table owns, or to a constant.
unsafe impl<T: Send + Sync> Send for Table<T> {}

impl<T: 'static> Table<T> {
    pub(crate) fn new() -> Self {
        Self {
            first: NonNull::from(const { &Place::EMPTY }),
            places: KVVec::new(),
            count: 0,
            cursor: 0,
        }
    }

    /// An empty table with room for `values`, which must not be 0.
    pub(crate) fn with_room(values: usize) -> Result<Self> {
        let len = u32::try_from(values.saturating_mul(SLACK))?;
        let mut places = KVVec::with_capacity(len as usize, GFP_KERNEL)?;
        (0..len).try_for_each(|_| places.push(Place::EMPTY, GFP_KERNEL))?;
        // INVARIANT: Moving a vector does not move its elements.
        let first = NonNull::new(places.as_mut_ptr()).filter(|_| len != 0);
        Ok(Self {
            first: first.ok_or(EINVAL)?,
            places,
            count: 0,
            cursor: 0,
        })
    }

    /// The room that the table must be given before it takes one more, if it has too little.
    pub(crate) fn room_needed(&self) -> Option<usize> {
        (self.count >= self.places.len() / SLACK).then(|| self.count.saturating_mul(2).max(1))
    }

    /// Moves into `larger`, if it still is, and leaves there what is to be freed.
    pub(crate) fn grow_into(&mut self, larger: &mut Self) {
        if larger.places.len() > self.places.len() {
            core::mem::swap(self, larger);
            for index in 0..larger.places.len() {
                if let Some((number, value)) = larger.take(index) {
                    self.insert(number, value);
                }
            }
        }
    }

    /// Where the search for a number starts: below the count of places, or at 0.
    #[inline(always)]
    fn home(&self, number: u32) -> usize {
        let hash = u64::from(number.wrapping_mul(SPREAD));
        (hash.wrapping_mul(self.places.len() as u64) >> u32::BITS) as usize
    }

    fn after(&self, index: usize) -> usize {
        match index.wrapping_add(1) {
            next if next < self.places.len() => next,
            _ => 0,
        }
    }

    /// The index of the place that has the number, or of the empty one where it would go.
    #[inline(always)]
    fn probe(&self, number: u32) -> usize {
        let mut index = self.home(number);
        let is_another = |place: &Place<T>| place.key != VACANT && place.key != number.into();
        while self.places.get(index).is_some_and(is_another) {
            index = self.after(index);
        }
        index
    }

    /// Finds a value, unless another has pushed it aside.
    #[inline(always)]
    pub(crate) fn get_at_home(&self, number: u32) -> Option<&T> {
        // SAFETY: By the invariant, there is a place at every index that `home` returns.
        let place = unsafe { self.first.add(self.home(number)).as_ref() };
        // SAFETY: No number is `VACANT`, so by the place's invariant it has a value.
        (place.key == number.into()).then(|| unsafe { place.value.as_deref().unwrap_unchecked() })
    }

    #[inline(always)]
    pub(crate) fn get(&self, number: u32) -> Option<&T> {
        if let Some(value) = self.get_at_home(number) {
            return Some(value);
        }
        opaque::seldom();
        self.places.get(self.probe(number))?.value.as_deref()
    }

    /// Adds a value, if the table has room and does not have the number.
    pub(crate) fn insert(&mut self, number: u32, value: Arc<T>) {
        let (index, has_room) = (self.probe(number), self.room_needed().is_none());
        if let Some(place) = self
            .places
            .get_mut(index)
            .filter(|place| has_room && place.key == VACANT)
        {
            (place.key, place.value) = (number.into(), Some(value));
            self.count = self.count.saturating_add(1);
        }
    }

    /// Takes `value` out, and tells whether it was in under this number.
    pub(crate) fn remove(&mut self, number: u32, value: &T) -> bool {
        if !self
            .get(number)
            .is_some_and(|found| core::ptr::eq(found, value))
        {
            return false;
        }
        let mut index = self.probe(number);
        self.take(index);
        // Those that were pushed past it must be found without it.
        loop {
            index = self.after(index);
            match self.take(index) {
                Some((number, pushed)) => self.insert(number, pushed),
                None => return true,
            }
        }
    }

    fn take(&mut self, index: usize) -> Option<(u32, Arc<T>)> {
        let Place { key, value } = core::mem::replace(self.places.get_mut(index)?, Place::EMPTY);
        let value = value?;
        self.count = self.count.saturating_sub(1);
        Some((key as u32, value))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.places
            .iter()
            .filter_map(|place| place.value.as_deref())
    }

    /// Finds a value that `wanted` accepts. It goes on from the last, so one round finds them all.
    pub(crate) fn find(&mut self, wanted: impl Fn(&T) -> bool) -> Option<&T> {
        let at = |index: usize| self.places.get(index)?.value.as_deref();
        let mut round = Iterator::chain(self.cursor..self.places.len(), 0..self.cursor);
        let index = round.find(|&index| at(index).is_some_and(&wanted))?;
        self.cursor = index;
        self.places.get(index)?.value.as_deref()
    }
}
