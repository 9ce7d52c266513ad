// SPDX-License-Identifier: GPL-2.0

//! What a card has to tell: its complaints, its counters and the trace of what it was handed.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;

use serde::Serialize;

/// A rule of the hardware that the driver broke, in words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Breach(pub String);

impl Breach {
    /// Says what the card was doing.
    #[must_use]
    pub fn during(self, activity: impl std::fmt::Display) -> Self {
        Self(format!("{activity}: {}", self.0))
    }
}

impl From<hw::codes::UnknownCode> for Breach {
    fn from(unknown: hw::codes::UnknownCode) -> Self {
        Self(unknown.to_string())
    }
}

/// Makes a [`Breach`] from format arguments.
#[macro_export]
macro_rules! breach {
    ($($text:tt)*) => { $crate::journal::Breach(format!($($text)*)) };
}

/// Returns a [`Breach`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($text:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::breach!($($text)*).into());
        }
    };
}

/// Fails if a structure has bits set outside all its fields.
pub fn known_bits_only<T: hw::layout::Layout>(value: T) -> Result<T, Breach> {
    if let Some((offset, bits)) = value.unknown_bits().next() {
        let name = T::NAME;
        return Err(breach!(
            "{name} has the reserved bits {bits:#010x} set at offset {offset:#x}"
        ));
    }
    Ok(value)
}

/// Totals since the start of the process. A reset of the card leaves them alone.
#[derive(Clone, Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct Counters {
    pub packets_sent: u64,
    pub packets_received: u64,
    pub packets_dropped: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub retransmissions: u64,
    pub rnr_naks: u64,
    pub completions: u64,
    pub error_completions: u64,
    pub events: u64,
    pub interrupts: u64,
    pub mmio_reads: u64,
    pub mmio_writes: u64,
    pub dma_bytes_read: u64,
    pub dma_bytes_written: u64,
    pub resets: u64,
    pub commands_total: u64,
    pub commands: BTreeMap<&'static str, u64>,
}

/// Bytes that the driver handed to the card.
#[derive(Clone, Debug, Serialize)]
pub struct TraceEntry {
    /// A command's name, or `send`, `receive`, `shared-receive` or `doorbell`.
    pub kind: &'static str,
    /// A command's input modifier, a queue's number, or a doorbell's offset in its page.
    pub number: u32,
    /// The mailbox, WQE or doorbell.
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
}

/// A trace that nobody stops must not eat the host's memory.
const MOST_TRACE_ENTRIES: usize = 1 << 20;

/// One card's records. Every part of the card writes here, so a shared reference is enough.
#[derive(Default)]
pub struct Journal {
    counters: RefCell<Counters>,
    breaches: RefCell<Vec<Breach>>,
    trace: RefCell<Option<Vec<TraceEntry>>>,
}

impl Journal {
    /// The counters. Let go of them before calling anything else.
    pub fn counters(&self) -> RefMut<'_, Counters> {
        self.counters.borrow_mut()
    }

    /// Records a breach, which fails the run unless a test expects it.
    pub fn complain(&self, breach: Breach) {
        self.breaches.borrow_mut().push(breach);
    }

    /// Complains of the error, if there is one.
    pub fn check<T>(&self, result: Result<T, Breach>) -> Option<T> {
        result.map_err(|breach| self.complain(breach)).ok()
    }

    /// The breaches since the last call.
    pub fn take_breaches(&self) -> Vec<Breach> {
        self.breaches.take()
    }

    /// Adds to the trace, if one is running.
    pub fn trace(&self, kind: &'static str, number: u32, bytes: &[u8]) {
        if let Some(trace) = self.trace.borrow_mut().as_mut() {
            if trace.len() < MOST_TRACE_ENTRIES {
                let bytes = bytes.to_vec();
                trace.push(TraceEntry {
                    kind,
                    number,
                    bytes,
                });
            }
        }
    }

    /// Starts a fresh trace.
    pub fn start_trace(&self) {
        self.trace.replace(Some(Vec::new()));
    }

    /// Ends the trace and returns it.
    pub fn stop_trace(&self) -> Vec<TraceEntry> {
        self.trace.take().unwrap_or_default()
    }
}
