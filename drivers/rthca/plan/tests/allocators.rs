// SPDX-License-Identifier: GPL-2.0

//! The allocators, against the obvious slow way of doing the same.

use super::*;
use core::ops::{Deref, DerefMut};
use fastrand::Rng;
use std::{cell::Cell, collections::BTreeSet};

#[test]
fn a_pool_gives_the_next_free_number() {
    let mut rng = Rng::with_seed(4);
    for size in [0, 1, 63, 64, 65, 4095, 4096, 4097, 300_000] {
        let span = Span::new(7, 7 + size);
        let mut pool = NumberPool::new(span, vec![0; span.pool_words()]).unwrap();
        let mut free: BTreeSet<u32> = (span.first..span.end).collect();
        for round in 0..size * 2 + 200 {
            let number = rng.u32(..span.end + 70);
            // The pool fills first, so that long full stretches have to be skipped.
            if round > size && rng.bool() {
                pool.free(number);
                free.extend((span.first..span.end).contains(&number).then_some(number));
            } else {
                let start = if rng.bool() { number } else { 0 };
                let expected = free.range(start..).next().or(free.first()).copied();
                assert_eq!(
                    pool.allocate_from(start),
                    expected,
                    "from {start} of {size}"
                );
                expected.map(|number| free.remove(&number));
            }
            assert_eq!(pool.in_use(), size - free.len() as u32);
        }
    }
}

#[test]
fn a_pool_refuses_short_storage() {
    let span = Span::new(0, 65);
    assert!(NumberPool::new(span, vec![0; span.pool_words() - 1]).is_none());
}

/// Storage that has a limit, and counts how often it is looked at.
struct Counted<'a> {
    extents: Vec<Extent>,
    limit: usize,
    accesses: &'a Cell<u64>,
}

impl Deref for Counted<'_> {
    type Target = [Extent];

    fn deref(&self) -> &[Extent] {
        self.accesses.set(self.accesses.get() + 1);
        &self.extents
    }
}

impl DerefMut for Counted<'_> {
    fn deref_mut(&mut self) -> &mut [Extent] {
        &mut self.extents
    }
}

impl ExtentStorage for Counted<'_> {
    fn grow(&mut self, length: usize) -> bool {
        self.extents
            .resize(length.min(self.limit), Extent::default());
        length <= self.limit
    }
}

fn ranges(span: Span, limit: usize, accesses: &Cell<u64>) -> RangeAllocator<Counted<'_>> {
    RangeAllocator::new(
        span,
        Counted {
            extents: Vec::new(),
            limit,
            accesses,
        },
    )
}

#[test]
fn runs_are_the_lowest_that_fit() {
    let (mut rng, accesses) = (Rng::with_seed(5), Cell::new(0));
    let span = Span::new(3, 3000);
    let mut allocator = ranges(span, usize::MAX, &accesses);
    let mut live: Vec<(u32, u32)> = Vec::new();
    for round in 0..60_000 {
        let filling = round / 3000 % 2 == 0;
        if live.is_empty() || rng.u8(..10) < if filling { 6 } else { 4 } {
            let length = 1 + (rng.u32(..64) >> rng.u32(..6));
            let starts = [span.first]
                .into_iter()
                .chain(live.iter().map(|run| run.0 + run.1));
            let ends = live.iter().map(|run| run.0).chain([span.end]);
            let gap = starts
                .zip(ends)
                .enumerate()
                .find(|(_, (start, end))| end - start >= length);
            let expected = gap
                .map(|(_, (start, _))| start)
                .ok_or(RangeError::Exhausted);
            assert_eq!(allocator.allocate(length), expected);
            if let Some((index, (start, _))) = gap {
                live.insert(index, (start, length));
            }
        } else {
            let (start, length) = live.remove(rng.usize(..live.len()));
            allocator.free(start, length);
            allocator.free(start, length);
        }
        assert_eq!(allocator.in_use(), live.iter().map(|run| run.1).sum());
    }
    for (start, length) in live {
        allocator.free(start, length);
    }
    assert_eq!(allocator.allocate(span.usable()), Ok(span.first));
}

#[test]
fn a_huge_table_needs_little_bookkeeping_and_freeing_needs_none() {
    let accesses = Cell::new(0);
    let mut allocator = ranges(Span::new(0, 1 << 31), 16, &accesses);
    let starts: Vec<u32> = (0..16)
        .map(|_| allocator.allocate(100_000_001).unwrap())
        .collect();
    assert_eq!(allocator.allocate(1), Err(RangeError::NoMemory));
    assert_eq!(allocator.allocate(0), Err(RangeError::Exhausted));
    for start in starts
        .iter()
        .step_by(2)
        .chain(starts.iter().skip(1).step_by(2))
    {
        allocator.free(*start, 100_000_001);
    }
    assert_eq!(allocator.allocate(1 << 31), Ok(0));
}

#[test]
fn a_thousand_times_the_gaps_costs_only_a_deeper_tree() {
    let cost = |runs: u32| {
        let accesses = Cell::new(0);
        let mut allocator = ranges(Span::new(0, 1 << 30), usize::MAX, &accesses);
        let starts: Vec<u32> = (0..runs).map(|_| allocator.allocate(2).unwrap()).collect();
        starts
            .iter()
            .step_by(2)
            .for_each(|&start| allocator.free(start, 2));
        accesses.set(0);
        for length in [1, 2, 3] {
            let start = allocator.allocate(length).unwrap();
            allocator.free(start, length);
        }
        accesses.get()
    };
    assert!(cost(100_000) < 4 * cost(100));
}
