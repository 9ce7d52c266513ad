// SPDX-License-Identifier: GPL-2.0

//! Hands out runs of translation segments: of exactly the length asked, and the lowest that fit.
//!
//! Only the gaps between live runs are recorded, so the bookkeeping does not depend on the size of
//! the table. They form an AVL tree by address, where each node knows the longest gap below it.

use super::numbers::Span;
use core::ops::DerefMut;

/// An index into the storage, plus one. Zero is no node.
type Link = u32;
const NONE: Link = 0;
/// The side of a node that has the higher addresses.
const HIGH: bool = true;

/// One gap. Callers only provide room for these.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    start: u32,
    length: u32,
    longest: u32,
    height: u32,
    low: Link,
    high: Link,
}

impl Extent {
    fn child(&self, side: bool) -> Link {
        if side == HIGH {
            self.high
        } else {
            self.low
        }
    }

    fn with_child(self, side: bool, link: Link) -> Self {
        if side == HIGH {
            Self { high: link, ..self }
        } else {
            Self { low: link, ..self }
        }
    }

    fn end(&self) -> u32 {
        self.start.saturating_add(self.length)
    }
}

/// A growable array, which starts empty.
pub trait ExtentStorage: DerefMut<Target = [Extent]> {
    /// Lengthens the array to `length` with default extents. False if there is no memory.
    fn grow(&mut self, length: usize) -> bool;
}

/// Why no run was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RangeError {
    /// No gap is long enough, or the length was 0.
    Exhausted,
    /// The storage could not grow.
    NoMemory,
}

/// An allocator of runs. Freeing never needs memory.
///
/// # Invariants
///
/// - Gaps touch neither each other nor `top`, so a live run follows each one.
/// - The storage has a node for each live run, and therefore for each gap there could be.
pub struct RangeAllocator<S> {
    nodes: S,
    root: Link,
    /// Nodes that were used and are free again, chained through `low`.
    spare: Link,
    /// The nodes that were ever used.
    touched: u32,
    span: Span,
    /// Everything from here to the end of the span is free.
    top: u32,
    runs: usize,
    in_use: u32,
}

impl<S: ExtentStorage> RangeAllocator<S> {
    /// Makes an allocator with all of `span` free.
    pub fn new(span: Span, nodes: S) -> Self {
        Self {
            nodes,
            root: NONE,
            spare: NONE,
            touched: 0,
            span,
            top: span.first,
            runs: 0,
            in_use: 0,
        }
    }

    /// Takes the lowest free run of `length`, and returns its start.
    pub fn allocate(&mut self, length: u32) -> Result<u32, RangeError> {
        let gap = self.lowest_gap(length);
        if length == 0 || gap.is_none() && length > self.span.end.saturating_sub(self.top) {
            return Err(RangeError::Exhausted);
        }
        if self.runs >= self.nodes.len() && !self.nodes.grow(self.runs.saturating_mul(2).max(16)) {
            return Err(RangeError::NoMemory);
        }
        self.runs = self.runs.saturating_add(1);
        self.in_use = self.in_use.saturating_add(length);
        let Some(gap) = gap else {
            let start = self.top;
            self.top = start.saturating_add(length);
            return Ok(start);
        };
        self.root = self.remove(self.root, gap.start);
        if gap.length > length {
            self.root = self.insert(
                self.root,
                gap.start.saturating_add(length),
                gap.length.saturating_sub(length),
            );
        }
        Ok(gap.start)
    }

    /// Gives back a run exactly as it was allocated. One that is already free is ignored.
    pub fn free(&mut self, start: u32, length: u32) {
        let (mut start, mut end) = (start, start.saturating_add(length));
        let (below, above) = self.neighbours(start);
        let live = length != 0
            && self.runs != 0
            && start >= below.map_or(self.span.first, |gap| gap.end())
            && end <= above.map_or(self.top, |gap| gap.start);
        if !live {
            return;
        }
        self.runs = self.runs.saturating_sub(1);
        self.in_use = self.in_use.saturating_sub(length);
        if let Some(gap) = below.filter(|gap| gap.end() == start) {
            self.root = self.remove(self.root, gap.start);
            start = gap.start;
        }
        if let Some(gap) = above.filter(|gap| gap.start == end) {
            self.root = self.remove(self.root, gap.start);
            end = gap.end();
        }
        if end == self.top {
            self.top = start;
        } else {
            self.root = self.insert(self.root, start, end.saturating_sub(start));
        }
    }

    /// The total length of the live runs.
    pub fn in_use(&self) -> u32 {
        self.in_use
    }

    fn get(&self, link: Link) -> Option<Extent> {
        self.nodes.get(link.checked_sub(1)? as usize).copied()
    }

    /// The node at `link`; for no node, one of no height and no length.
    fn node(&self, link: Link) -> Extent {
        self.get(link).unwrap_or_default()
    }

    fn lowest_gap(&self, length: u32) -> Option<Extent> {
        let mut node = self.get(self.root).filter(|root| root.longest >= length)?;
        loop {
            node = match self.get(node.low) {
                Some(low) if low.longest >= length => low,
                _ if node.length >= length => return Some(node),
                _ => self.get(node.high)?,
            };
        }
    }

    /// The last gap that starts below `position`, and the first one that does not.
    fn neighbours(&self, position: u32) -> (Option<Extent>, Option<Extent>) {
        let (mut below, mut above, mut link) = (None, None, self.root);
        while let Some(node) = self.get(link) {
            let side = node.start < position;
            *(if side == HIGH { &mut below } else { &mut above }) = Some(node);
            link = node.child(side);
        }
        (below, above)
    }

    /// Writes `node` at `link`, with its summary of its children brought up to date.
    fn store(&mut self, link: Link, node: Extent) -> Link {
        let (low, high) = (self.node(node.low), self.node(node.high));
        if let Some(slot) = self.nodes.get_mut((link as usize).wrapping_sub(1)) {
            *slot = Extent {
                longest: node.length.max(low.longest).max(high.longest),
                height: low.height.max(high.height).saturating_add(1),
                ..node
            };
        }
        link
    }

    /// Lifts the child on `side` into the place of `node`.
    fn rotate(&mut self, link: Link, node: Extent, side: bool) -> Link {
        let child = self.node(node.child(side));
        self.store(link, node.with_child(side, child.child(!side)));
        self.store(node.child(side), child.with_child(!side, link))
    }

    /// Like `store`, for a node whose children may differ by two in height. Returns the new top.
    fn balance(&mut self, link: Link, mut node: Extent) -> Link {
        let (low, high) = (self.node(node.low).height, self.node(node.high).height);
        if low.abs_diff(high) < 2 {
            return self.store(link, node);
        }
        let side = high > low;
        let child = self.node(node.child(side));
        if self.node(child.child(!side)).height > self.node(child.child(side)).height {
            node = node.with_child(side, self.rotate(node.child(side), child, !side));
        }
        self.rotate(link, node, side)
    }

    // `insert` and `remove` recurse once a level: 24 deep for 100,000 gaps, and never over 45.
    fn insert(&mut self, link: Link, start: u32, length: u32) -> Link {
        let Some(node) = self.get(link) else {
            let fresh = self.take_node();
            return self.store(
                fresh,
                Extent {
                    start,
                    length,
                    ..Extent::default()
                },
            );
        };
        let side = start > node.start;
        let child = self.insert(node.child(side), start, length);
        self.balance(link, node.with_child(side, child))
    }

    fn remove(&mut self, link: Link, start: u32) -> Link {
        let Some(mut node) = self.get(link) else {
            return NONE;
        };
        let (mut start, mut side) = (start, start > node.start);
        if start == node.start {
            if node.low == NONE || node.high == NONE {
                self.spare = self.store(
                    link,
                    Extent {
                        low: self.spare,
                        ..Extent::default()
                    },
                );
                return node.low.max(node.high);
            }
            let mut next = self.node(node.high);
            while let Some(lower) = self.get(next.low) {
                next = lower;
            }
            (node.start, node.length) = (next.start, next.length);
            (start, side) = (next.start, HIGH);
        }
        let child = self.remove(node.child(side), start);
        self.balance(link, node.with_child(side, child))
    }

    fn take_node(&mut self) -> Link {
        if self.spare == NONE {
            self.touched = self.touched.saturating_add(1);
            return self.touched;
        }
        let next = self.node(self.spare).low;
        core::mem::replace(&mut self.spare, next)
    }
}
