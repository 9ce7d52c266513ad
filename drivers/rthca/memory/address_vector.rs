// SPDX-License-Identifier: GPL-2.0

//! Address vectors in memory on the card, which spare it a DMA read for each datagram.

use super::{pool::number_pool, tables::Tables, Memory};
use crate::{
    plan::{NumberPool, Profile, Table, TableKind},
    support::mmio::Mapping,
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};

#[pin_data]
pub(super) struct CardVectors {
    #[pin]
    indices: SpinLockIrq<NumberPool<KVVec<u64>>>,
    table: Table,
    window: Option<Arc<Mapping>>,
}

impl CardVectors {
    pub(super) fn new(tables: &Tables, profile: &Profile) -> Result<Arc<Self>> {
        let table = profile.table(TableKind::Udav);
        let (indices, window) = (number_pool(profile.udavs)?, tables.window(&table)?);
        let vectors = pin_init!(Self {
            indices <- new_spinlock_irq!(indices),
            table,
            window,
        });
        Arc::pin_init(vectors, GFP_KERNEL)
    }

    pub(super) fn in_use(&self) -> u32 {
        self.indices.lock().in_use()
    }
}

/// An address vector on the card. It must not outlive the [`Memory`] if dropped in atomic context.
pub(crate) struct CardVector {
    index: u32,
    vectors: Arc<CardVectors>,
}

impl Memory {
    /// Puts `vector` on the card, if the card shows memory for it and has room. Does not sleep.
    pub(crate) fn store_address_vector(&self, vector: &[u8; 32]) -> Option<CardVector> {
        let vectors = &self.address_vectors;
        let window = vectors.window.as_ref()?;
        let stored = CardVector {
            index: vectors.indices.lock().allocate()?,
            vectors: vectors.clone(),
        };
        let offset = vectors.table.offset_of(stored.index);
        window.write_bytes(offset as usize, vector).ok()?;
        Some(stored)
    }
}

impl CardVector {
    /// Where the card has it.
    pub(crate) fn address(&self) -> u64 {
        self.vectors.table.address_of(self.index)
    }
}

impl Drop for CardVector {
    fn drop(&mut self) {
        self.vectors.indices.lock().free(self.index);
    }
}
