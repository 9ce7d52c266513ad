// SPDX-License-Identifier: GPL-2.0

//! A table that interrupt handlers read without a lock.
//!
//! Removal waits for the running handlers, which is far shorter than an RCU grace period.

use super::{Group, Serving};
use crate::support::order::{OnceBox, Published};
use core::ptr;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

const LEAF_LEN: usize = 512;

type Place<T> = Published<*mut Occupant<T>>;

struct Occupant<T> {
    number: u32,
    value: T,
}

/// Values by number. Numbers that are equal modulo the table's size exclude each other.
///
/// # Invariants
///
/// `leaf_mask` is below the length of `leaves`.
///
/// A place is null, or points to the occupant that a live [`Entry`] owns. Places change only under
/// `writer`, and an occupant is freed only after it has left its place and the handlers of `group`
/// that were running then have returned.
#[pin_data]
pub(crate) struct Directory<T> {
    leaves: KVVec<OnceBox<[Place<T>; LEAF_LEN]>>,
    leaf_mask: usize,
    group: Arc<Group>,
    #[pin]
    writer: Mutex<()>,
}

// SAFETY: The directory only lends its values, to any thread.
unsafe impl<T: Send + Sync> Send for Directory<T> {}
// SAFETY: The directory only lends its values, to any thread.
unsafe impl<T: Send + Sync> Sync for Directory<T> {}

impl<T> Directory<T> {
    /// Makes a table of `size` places, rounded up to a power of two of leaves. Its memory grows with use.
    pub(crate) fn new(group: &Arc<Group>, size: u32) -> Result<Arc<Self>> {
        let size = size.checked_next_power_of_two().ok_or(EINVAL)?;
        let mut leaves = KVVec::new();
        for _ in 0..(size as usize).div_ceil(LEAF_LEN) {
            leaves.push(OnceBox::new(), GFP_KERNEL)?;
        }
        // INVARIANT: A power of two is not zero, so there is a leaf.
        let leaf_mask = leaves.len().saturating_sub(1);
        Arc::pin_init(
            pin_init!(Self {
                leaves,
                leaf_mask,
                group: group.clone(),
                writer <- new_mutex!(()),
            }),
            GFP_KERNEL,
        )
    }

    #[inline(always)]
    fn leaf(&self, number: u32) -> &OnceBox<[Place<T>; LEAF_LEN]> {
        // SAFETY: By the invariant.
        unsafe {
            self.leaves
                .get_unchecked((number as usize / LEAF_LEN) & self.leaf_mask)
        }
    }

    #[inline(always)]
    fn place(&self, number: u32) -> Option<&Place<T>> {
        self.leaf(number).get()?.get(number as usize % LEAF_LEN)
    }

    /// Enters `value` under `number`, until the result is dropped.
    pub(crate) fn insert(self: &Arc<Self>, number: u32, value: T) -> Result<Entry<T>> {
        let occupant = KBox::pin(Occupant { number, value }, GFP_KERNEL)?;
        let _writer = self.writer.lock();
        if self.place(number).is_none() {
            let empty = pin_init::init_array_from_fn(|_| Place::<T>::new(ptr::null_mut()));
            let leaf = KBox::init::<core::convert::Infallible>(empty, GFP_KERNEL)?;
            self.leaf(number).populate(leaf);
        }
        let place = self.place(number).ok_or(EINVAL)?;
        if !place.get().is_null() {
            return Err(EBUSY);
        }
        // INVARIANT: The entry below owns the occupant.
        place.set(ptr::from_ref(&*occupant).cast_mut());
        Ok(Entry {
            occupant,
            directory: self.clone(),
        })
    }

    /// The value under `number`, for a handler of the directory's group.
    #[inline(always)]
    pub(crate) fn get<'a>(&'a self, number: u32, serving: Serving<'a>) -> Option<&'a T> {
        if !Arc::ptr_eq(serving.group, &self.group) {
            return None;
        }
        // SAFETY: By the invariant, the occupant lives until this handler returns.
        let occupant = unsafe { self.place(number)?.get().as_ref() }?;
        (occupant.number == number).then_some(&occupant.value)
    }

    /// Visits every value. `visit` may sleep, but must not add or remove an entry.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&T)) {
        let _writer = self.writer.lock();
        for leaf in self.leaves.iter().filter_map(OnceBox::get) {
            for place in leaf.iter() {
                // SAFETY: By the invariant, the occupant cannot leave while `writer` is held.
                if let Some(occupant) = unsafe { place.get().as_ref() } {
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
            place.set(ptr::null_mut());
        }
        // INVARIANT: The occupant is freed after this.
        self.directory.group.synchronize();
    }
}
