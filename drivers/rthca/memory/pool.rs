// SPDX-License-Identifier: GPL-2.0

//! Numbers of objects, each with memory behind its table entries.

use super::tables::{Object, Tables};
use crate::plan::{NumberPool, Span, Table};
use core::ops::Range;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// A pool of the numbers in `span`.
pub(super) fn number_pool(span: Span) -> Result<NumberPool<KVVec<u64>>> {
    let words = KVVec::from_elem(0, span.pool_words(), GFP_KERNEL)?;
    NumberPool::new(span, words).ok_or(EINVAL)
}

struct State {
    indices: NumberPool<KVVec<u64>>,
    /// The search goes round, so that a late packet, event or key does not meet a new object.
    next: u32,
    /// How often it has gone round. This goes in a number's bits above the index.
    round: u32,
}

/// The numbers of one kind of object.
#[pin_data]
pub(crate) struct Pool {
    #[pin]
    state: Mutex<State>,
    object: Object,
    span: Span,
    /// The bits of a number that count rounds.
    round_mask: u32,
    homes: KVec<Table>,
    tables: Arc<Tables>,
}

impl Pool {
    /// Numbers have `number_bits`, or those of the index if that is more.
    pub(super) fn new(
        tables: &Arc<Tables>,
        object: Object,
        span: Span,
        number_bits: u32,
    ) -> Result<Arc<Self>> {
        let state = State {
            indices: number_pool(span)?,
            next: 0,
            round: 0,
        };
        let mut homes = KVec::new();
        for table in object.tables(tables.layout()) {
            homes.push(table, GFP_KERNEL)?;
        }
        let number_mask = !u32::MAX.checked_shl(number_bits).unwrap_or(0);
        Arc::pin_init(
            pin_init!(Self {
                state <- new_mutex!(state),
                object,
                span,
                round_mask: number_mask & !span.end.wrapping_sub(1),
                homes,
                tables: tables.clone(),
            }),
            GFP_KERNEL,
        )
    }

    /// The size of the table, reserved entries included.
    pub(crate) fn size(&self) -> u32 {
        self.span.end
    }

    /// How many numbers can be in use at once.
    pub(crate) fn capacity(&self) -> u32 {
        self.span.usable()
    }

    pub(crate) fn in_use(&self) -> u32 {
        self.state.lock().indices.in_use()
    }

    /// Takes a number. If there is none, the log says which parameter gives more.
    pub(crate) fn allocate(self: &Arc<Self>) -> Result<Slot> {
        let mut state = self.state.lock();
        let start = state.next;
        let Some(index) = state.indices.allocate_from(start) else {
            return Err(self.tables.exhausted(self.object));
        };
        if index < start {
            state.round = state.round.wrapping_add(1);
        }
        state.next = index.saturating_add(1);
        let number = index | (state.round.wrapping_mul(self.span.end) & self.round_mask);
        drop(state);

        self.tables
            .pin(&self.homes, entry(index))
            .inspect_err(|_| self.state.lock().indices.free(index))?;
        Ok(Slot {
            pool: self.clone(),
            number,
        })
    }
}

fn entry(index: u32) -> Range<u32> {
    index..index.saturating_add(1)
}

/// A number in use.
pub(crate) struct Slot {
    pool: Arc<Pool>,
    number: u32,
}

impl Slot {
    /// The number as the card reports it.
    #[inline]
    pub(crate) fn number(&self) -> u32 {
        self.number
    }

    /// The place in the tables.
    #[inline]
    pub(crate) fn index(&self) -> u32 {
        self.number & !self.pool.round_mask
    }

    pub(super) fn tables(&self) -> &Arc<Tables> {
        &self.pool.tables
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        (self.pool.tables).unpin(&self.pool.homes, entry(self.index()));
        self.pool.state.lock().indices.free(self.index());
    }
}
