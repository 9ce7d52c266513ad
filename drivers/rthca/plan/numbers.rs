// SPDX-License-Identifier: GPL-2.0

//! Hands out the lowest free number, so that few chunks of a table need to be mapped.

use core::ops::DerefMut;

const WORD_BITS: u32 = u64::BITS;
/// Enough levels for any `u32`.
const MAX_LEVELS: usize = 6;

/// The numbers of a table that the driver may hand out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first number. Those below it are reserved.
    pub first: u32,
    /// One past the last number, which is the size of the table.
    pub end: u32,
}

impl Span {
    pub(super) fn new(first: u32, end: u32) -> Self {
        Self {
            first: first.min(end),
            end,
        }
    }

    /// How many numbers there are.
    pub const fn usable(&self) -> u32 {
        self.end.saturating_sub(self.first)
    }
}

/// A pool of numbers, whose cost does not depend on how many are taken.
///
/// Level 0 has a bit for each number, set while it is taken. Each level above has a bit for each
/// word below, set while that word is full. The top level is one word.
pub struct NumberPool<S> {
    words: S,
    /// Where each level starts in `words`, and then where the last one ends.
    levels: [usize; MAX_LEVELS + 1],
    depth: usize,
    span: Span,
    in_use: u32,
}

/// The words in each level of a pool, from the bottom.
fn level_lengths(span: Span) -> impl Iterator<Item = usize> {
    let bottom = span.usable().div_ceil(WORD_BITS).max(1);
    core::iter::successors(Some(bottom), |&words| {
        (words > 1).then(|| words.div_ceil(WORD_BITS))
    })
    .map(|words| words as usize)
}

/// The word that holds `bit` of the level at `start`.
fn place(start: usize, bit: u32) -> usize {
    start.saturating_add((bit / WORD_BITS) as usize)
}

impl Span {
    /// The words of storage that a [`NumberPool`] of these numbers needs.
    pub fn pool_words(self) -> usize {
        level_lengths(self).sum()
    }
}

impl<S: DerefMut<Target = [u64]>> NumberPool<S> {
    /// Makes a pool over zeroed `words`; `None` if there are fewer than [`Span::pool_words`].
    pub fn new(span: Span, words: S) -> Option<Self> {
        let mut levels = [0; MAX_LEVELS + 1];
        let mut end = 0_usize;
        for (next, length) in levels.iter_mut().skip(1).zip(level_lengths(span)) {
            end = end.checked_add(length)?;
            *next = end;
        }
        (words.len() >= end).then_some(Self {
            words,
            levels,
            depth: level_lengths(span).count(),
            span,
            in_use: 0,
        })
    }

    /// Takes the lowest free number.
    pub fn allocate(&mut self) -> Option<u32> {
        self.allocate_from(self.span.first)
    }

    /// Takes the lowest free number from `start` on or, if there is none, the lowest of all.
    pub fn allocate_from(&mut self, start: u32) -> Option<u32> {
        let from = start.saturating_sub(self.span.first);
        let index = self.next_free(from).or_else(|| self.next_free(0))?;
        let levels = self.levels.get(..self.depth)?;
        let mut bit = index;
        for start in levels {
            let word = self.words.get_mut(place(*start, bit))?;
            *word |= 1 << (bit % WORD_BITS);
            if *word != u64::MAX {
                break;
            }
            bit /= WORD_BITS;
        }
        self.in_use = self.in_use.saturating_add(1);
        self.span.first.checked_add(index)
    }

    /// Gives a number back. One that is not taken is ignored.
    pub fn free(&mut self, number: u32) {
        if !self.is_taken(number) {
            return;
        }
        let mut bit = number.saturating_sub(self.span.first);
        for start in self.levels.iter().take(self.depth) {
            let Some(word) = self.words.get_mut(place(*start, bit)) else {
                break;
            };
            let was_full = *word == u64::MAX;
            *word &= !(1 << (bit % WORD_BITS));
            if !was_full {
                break;
            }
            bit /= WORD_BITS;
        }
        self.in_use = self.in_use.saturating_sub(1);
    }

    /// The lowest clear bit of level 0, from `bit` on.
    fn next_free(&self, mut bit: u32) -> Option<u32> {
        // Bits past the end of a level are clear. They lead to an index that is out of range.
        for level in 0..self.depth {
            let [start, end] = *self.levels.get(level..)?.first_chunk()?;
            let word =
                self.words.get(..end)?.get(place(start, bit))? | !(u64::MAX << (bit % WORD_BITS));
            if word == u64::MAX {
                bit = (bit / WORD_BITS).checked_add(1)?;
                continue;
            }
            bit = bit.saturating_sub(bit % WORD_BITS) | word.trailing_ones();
            for start in self.levels.get(..level)?.iter().rev() {
                let word = self.words.get(start.checked_add(bit as usize)?)?;
                bit = bit
                    .checked_mul(WORD_BITS)?
                    .checked_add(word.trailing_ones())?;
            }
            return Some(bit).filter(|&bit| bit < self.span.usable());
        }
        None
    }

    fn is_taken(&self, number: u32) -> bool {
        (self.span.first..self.span.end).contains(&number) && {
            let bit = number.saturating_sub(self.span.first);
            let word = self.words.get((bit / WORD_BITS) as usize);
            word.is_some_and(|word| (word >> (bit % WORD_BITS)) & 1 != 0)
        }
    }

    /// How many numbers are taken.
    pub fn in_use(&self) -> u32 {
        self.in_use
    }
}
