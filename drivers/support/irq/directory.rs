// SPDX-License-Identifier: GPL-2.0

//! A table in which interrupt handlers find values.
//!
//! One handler may be given a value to reach without a lock. Its removal then waits for that handler
//! alone, which is far shorter than an RCU grace period. All others take a spinlock.

use super::{Number, Serving};
use crate::support::order::{OnceBox, Published};
use core::ptr;
use kernel::{
    new_mutex, new_spinlock_irq,
    prelude::*,
    sync::{Arc, Mutex, SpinLockIrq},
};

/// As many as fill a page.
const LEAF_LEN: usize = 256;

/// The key of a place that no handler reaches without the lock. No interrupt has its number.
const LOCKED: u64 = u64::MAX;

#[inline(always)]
fn key(interrupt: Number, number: u32) -> u64 {
    interrupt.0 | u64::from(number)
}

struct Place<T> {
    key: Published<u64>,
    occupant: Published<*mut Occupant<T>>,
}

struct Occupant<T> {
    number: u32,
    value: T,
}

/// Values by number. Numbers that are equal modulo the table's size exclude each other.
///
/// # Invariants
///
/// - `leaf_mask` is below the length of `leaves`.
/// - A place's occupant is null, or one that a live [`Entry`] owns. It changes only under `writer`,
///   and becomes null only under `visitors` too.
/// - A place has an occupant while its key is not [`LOCKED`], and keeps it until the handler that
///   the key names, if it was running then, has returned.
#[pin_data]
pub(crate) struct Directory<T> {
    leaves: KVVec<OnceBox<[Place<T>; LEAF_LEN]>>,
    leaf_mask: usize,
    #[pin]
    writer: Mutex<()>,
    #[pin]
    visitors: SpinLockIrq<()>,
}

// SAFETY: The directory only lends its values, to any thread.
unsafe impl<T: Send + Sync> Send for Directory<T> {}
// SAFETY: The directory only lends its values, to any thread.
unsafe impl<T: Send + Sync> Sync for Directory<T> {}

impl<T> Directory<T> {
    /// Makes a table of at least `size` places. Its memory grows with use.
    pub(crate) fn new(size: u32) -> Result<Arc<Self>> {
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
                writer <- new_mutex!(()),
                visitors <- new_spinlock_irq!(()),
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

    /// Enters `value` under `number`, until the result is dropped. The handler of `interrupt` can
    /// [`get`](Self::get) it.
    pub(crate) fn insert(
        self: &Arc<Self>,
        number: u32,
        value: T,
        interrupt: Option<Number>,
    ) -> Result<Entry<T>> {
        let occupant = KBox::pin(Occupant { number, value }, GFP_KERNEL)?;
        let _writer = self.writer.lock();
        if self.place(number).is_none() {
            let empty = pin_init::init_array_from_fn(|_| Place {
                key: Published::<u64>::new(LOCKED),
                occupant: Published::<*mut Occupant<T>>::new(ptr::null_mut()),
            });
            let leaf = KBox::init::<core::convert::Infallible>(empty, GFP_KERNEL)?;
            self.leaf(number).populate(leaf);
        }
        let place = self.place(number).ok_or(EINVAL)?;
        if !place.occupant.get().is_null() {
            return Err(EBUSY);
        }
        // INVARIANT: The entry below owns the occupant, which is there before the key.
        place.occupant.set(ptr::from_ref(&*occupant).cast_mut());
        if let Some(interrupt) = interrupt {
            place.key.set(key(interrupt, number));
        }
        Ok(Entry {
            occupant,
            interrupt,
            directory: self.clone(),
        })
    }

    /// The value under `number`, if it was entered for the interrupt that is being served.
    #[inline(always)]
    pub(crate) fn get<'a>(&'a self, number: u32, serving: Serving<'a>) -> Option<&'a T> {
        let place = self.place(number)?;
        if place.key.get() != key(serving.interrupt(), number) {
            return None;
        }
        // SAFETY: The key names this handler, so by the invariants the place has an occupant, and
        // that lives until the handler returns.
        Some(&unsafe { place.occupant.get().as_ref().unwrap_unchecked() }.value)
    }

    /// Visits the value under `number` with interrupts off, and tells whether there is one.
    pub(crate) fn visit(&self, number: u32, visit: impl FnOnce(&T)) -> bool {
        let _visitors = self.visitors.lock();
        let occupant = (self.place(number)).map_or(ptr::null_mut(), |place| place.occupant.get());
        // SAFETY: By the invariants, the occupant cannot leave while `visitors` is held.
        let occupant = unsafe { occupant.as_ref() }.filter(|occupant| occupant.number == number);
        occupant.map(|occupant| visit(&occupant.value)).is_some()
    }

    /// Visits every value. `visit` may sleep, but must not add or remove an entry.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&T)) {
        let _writer = self.writer.lock();
        for leaf in self.leaves.iter().filter_map(OnceBox::get) {
            for place in leaf.iter() {
                // SAFETY: By the invariants, the occupant cannot leave while `writer` is held.
                if let Some(occupant) = unsafe { place.occupant.get().as_ref() } {
                    visit(&occupant.value);
                }
            }
        }
    }
}

/// A value in a [`Directory`]. Dropping it waits until no handler uses the value.
pub(crate) struct Entry<T> {
    occupant: Pin<KBox<Occupant<T>>>,
    interrupt: Option<Number>,
    directory: Arc<Directory<T>>,
}

impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        let Some(place) = self.directory.place(self.occupant.number) else {
            return;
        };
        if let Some(interrupt) = self.interrupt {
            place.key.set(LOCKED);
            interrupt.synchronize();
        }
        let _writer = self.directory.writer.lock();
        let _visitors = self.directory.visitors.lock();
        // INVARIANT: The occupant is freed after this.
        place.occupant.set(ptr::null_mut());
    }
}
