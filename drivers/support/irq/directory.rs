// SPDX-License-Identifier: GPL-2.0

//! A table that interrupt handlers read without a lock.
//!
//! Removal waits for the running handlers, which is far shorter than an RCU grace period.

use super::{Group, Serving};
use core::ptr;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        Arc, Mutex, SetOnce,
    },
};

const LEAF_LEN: usize = 512;

type Place<T> = Atomic<*mut Occupant<T>>;

struct Occupant<T> {
    number: u32,
    value: T,
}

/// Values by number. Numbers that are equal modulo the table's size exclude each other.
///
/// # Invariants
///
/// A place is null, or points to the occupant that a live [`Entry`] owns. Places change only under
/// `writer`, and an occupant is freed only after it has left its place and the handlers of `group`
/// that were running then have returned.
#[pin_data]
pub(crate) struct Directory<T> {
    leaves: KVVec<SetOnce<KBox<[Place<T>; LEAF_LEN]>>>,
    index_mask: u32,
    group: Arc<Group>,
    #[pin]
    writer: Mutex<()>,
}

// SAFETY: The directory only lends its values, to any thread.
unsafe impl<T: Send + Sync> Send for Directory<T> {}
// SAFETY: The directory only lends its values, to any thread.
unsafe impl<T: Send + Sync> Sync for Directory<T> {}

impl<T> Directory<T> {
    /// Makes a table of `size` places, rounded up to a power of two. Its memory grows with use.
    pub(crate) fn new(group: &Arc<Group>, size: u32) -> Result<Arc<Self>> {
        let size = size.checked_next_power_of_two().ok_or(EINVAL)?;
        let mut leaves = KVVec::new();
        for _ in 0..(size as usize).div_ceil(LEAF_LEN) {
            leaves.push(SetOnce::new(), GFP_KERNEL)?;
        }
        Arc::pin_init(
            pin_init!(Self {
                leaves,
                index_mask: size.wrapping_sub(1),
                group: group.clone(),
                writer <- new_mutex!(()),
            }),
            GFP_KERNEL,
        )
    }

    #[inline(always)]
    fn leaf(&self, number: u32) -> Option<&SetOnce<KBox<[Place<T>; LEAF_LEN]>>> {
        self.leaves
            .get((number & self.index_mask) as usize / LEAF_LEN)
    }

    #[inline(always)]
    fn place(&self, number: u32) -> Option<&Place<T>> {
        let index = (number & self.index_mask) as usize % LEAF_LEN;
        self.leaf(number)?.as_ref()?.get(index)
    }

    /// Enters `value` under `number`, until the result is dropped.
    pub(crate) fn insert(self: &Arc<Self>, number: u32, value: T) -> Result<Entry<T>> {
        let occupant = KBox::pin(Occupant { number, value }, GFP_KERNEL)?;
        let _writer = self.writer.lock();
        if self.place(number).is_none() {
            let empty = pin_init::init_array_from_fn(|_| Atomic::new(ptr::null_mut()));
            let leaf = KBox::init::<core::convert::Infallible>(empty, GFP_KERNEL)?;
            self.leaf(number).ok_or(EINVAL)?.populate(leaf);
        }
        let place = self.place(number).ok_or(EINVAL)?;
        if !place.load(Relaxed).is_null() {
            return Err(EBUSY);
        }
        // INVARIANT: The entry below owns the occupant.
        place.store(ptr::from_ref(&*occupant).cast_mut(), Release);
        Ok(Entry {
            occupant,
            directory: self.clone(),
        })
    }

    /// The value under `number`, for a handler of the directory's group.
    #[inline(always)]
    pub(crate) fn get<'a>(&'a self, number: u32, serving: Serving<'a>) -> Option<&'a T> {
        if !ptr::eq(serving.group, &*self.group) {
            return None;
        }
        // SAFETY: By the invariant, the occupant lives until this handler returns.
        let occupant = unsafe { self.place(number)?.load(Acquire).as_ref() }?;
        (occupant.number == number).then_some(&occupant.value)
    }

    /// Visits every value. `visit` may sleep, but must not add or remove an entry.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&T)) {
        let _writer = self.writer.lock();
        for leaf in self.leaves.iter().filter_map(SetOnce::as_ref) {
            for place in leaf.iter() {
                // SAFETY: By the invariant, the occupant cannot leave while `writer` is held.
                if let Some(occupant) = unsafe { place.load(Relaxed).as_ref() } {
                    visit(&occupant.value);
                }
            }
        }
    }
}

/// A value in a [`Directory`]. Dropping it waits until no handler uses the value.
pub(crate) struct Entry<T> {
    occupant: Pin<KBox<Occupant<T>>>,
    directory: Arc<Directory<T>>,
}

impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        if let Some(place) = self.directory.place(self.occupant.number) {
            let _writer = self.directory.writer.lock();
            place.store(ptr::null_mut(), Relaxed);
        }
        // INVARIANT: The occupant is freed after this.
        self.directory.group.synchronize();
    }
}
