// SPDX-License-Identifier: GPL-2.0

//! Values that queues share: made for the first that asks, and dropped with the last.

use core::ops::Deref;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};

struct Entry<V> {
    value: Arc<V>,
    holders: usize,
}

type Entries<K, V> = Arc<Mutex<RBTree<K, Entry<V>>>>;

/// The values that are in use, by key.
pub(crate) struct Leases<K, V>(Entries<K, V>);

impl<K: Ord + Copy + Unpin, V> Leases<K, V> {
    pub(crate) fn new() -> Result<Self> {
        Arc::pin_init(new_mutex!(RBTree::new()), GFP_KERNEL).map(Self)
    }

    /// Shares the value for `key`, and calls `make` if there is none.
    pub(crate) fn lease(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Lease<K, V>> {
        let mut entries = self.0.lock();
        let value = match entries.get_mut(&key) {
            Some(entry) => {
                entry.holders = entry.holders.saturating_add(1);
                entry.value.clone()
            }
            None => {
                let value = Arc::new(make()?, GFP_KERNEL)?;
                let entry = Entry {
                    value: value.clone(),
                    holders: 1,
                };
                entries.try_create_and_insert(key, entry, GFP_KERNEL)?;
                value
            }
        };
        Ok(Lease {
            key,
            value,
            entries: self.0.clone(),
        })
    }
}

/// One holder's share of a value.
pub(crate) struct Lease<K: Ord + Unpin, V> {
    key: K,
    value: Arc<V>,
    entries: Entries<K, V>,
}

impl<K: Ord + Unpin, V> Deref for Lease<K, V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<K: Ord + Unpin, V> Drop for Lease<K, V> {
    fn drop(&mut self) {
        let mut entries = self.entries.lock();
        match entries.get_mut(&self.key) {
            Some(Entry { holders, .. }) if *holders > 1 => *holders = holders.saturating_sub(1),
            _ => drop(entries.remove(&self.key)),
        }
    }
}
