// SPDX-License-Identifier: GPL-2.0

//! What is counted between two marks.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use serde::Serialize;

/// A guest instruction, in one translation of it.
pub struct Instruction {
    address: u64,
    size: u64,
    is_fence: bool,
    text: String,
    /// In the sample that is open.
    runs: Cell<u64>,
}

impl Instruction {
    pub fn new(address: u64, bytes: &[u8], text: String) -> Self {
        // `lfence`, `mfence` and `sfence`; and the locked addition to the stack of `smp_mb()`.
        let is_fence = matches!(
            bytes,
            [0x0f, 0xae, 0xe8 | 0xf0 | 0xf8] | [0xf0, 0x83, 0x44, 0x24, 0xfc, 0x00]
        );
        Self {
            address,
            size: bytes.len() as u64,
            is_fence,
            text,
            runs: Cell::new(0),
        }
    }
}

/// One line of the output. All but `all_instructions`, `interrupts` and the time are
/// the driver's alone.
#[derive(Default, Serialize)]
pub struct Counts {
    pub label: String,
    calls: u64,
    instructions: u64,
    pub all_instructions: u64,
    pub interrupts: u64,
    fences: u64,
    pub mmio: u64,
    /// The size of the distinct instructions.
    code_bytes: u64,
    /// Words that more than one CPU wrote, as they would a shared lock.
    shared_words: usize,
    wall_nanoseconds: u128,
    /// How often each address ran, and its text.
    profile: BTreeMap<u64, (u64, &'static str)>,
}

pub struct Sample {
    pub counts: Counts,
    start: Instant,
    touched: Vec<&'static Instruction>,
    /// The guest names it, since QEMU's index is that of the CPU that translated the code.
    pub watched_cpu: Option<u64>,
    /// A bit for each watched CPU that wrote a word.
    writers: HashMap<u64, u64>,
}

impl Sample {
    pub fn new(label: String) -> Self {
        Self {
            counts: Counts {
                label,
                ..Counts::default()
            },
            start: Instant::now(),
            touched: Vec::new(),
            watched_cpu: None,
            writers: HashMap::new(),
        }
    }

    pub fn charge(&mut self, instruction: &'static Instruction) {
        if instruction.runs.replace(instruction.runs.get() + 1) == 0 {
            self.touched.push(instruction);
        }
    }

    pub fn note_write(&mut self, address: u64) {
        if let Some(cpu) = self.watched_cpu {
            *self.writers.entry(address / 4).or_default() |= 1 << cpu;
        }
    }

    pub fn finish(self, calls: u64, with_profile: bool) -> Counts {
        let wall_nanoseconds = self.start.elapsed().as_nanos();
        let mut counts = Counts {
            calls,
            wall_nanoseconds,
            ..self.counts
        };
        let mut addresses = BTreeSet::new();
        for instruction in self.touched {
            let runs = instruction.runs.take();
            counts.instructions += runs;
            counts.fences += if instruction.is_fence { runs } else { 0 };
            if addresses.insert(instruction.address) {
                counts.code_bytes += instruction.size;
            }
            if with_profile {
                counts
                    .profile
                    .entry(instruction.address)
                    .or_insert((0, &instruction.text))
                    .0 += runs;
            }
        }
        counts.shared_words = self
            .writers
            .values()
            .filter(|cpus| cpus.count_ones() > 1)
            .count();
        counts
    }
}
