// SPDX-License-Identifier: GPL-2.0

//! Decides whom an instruction is charged to.
//!
//! Entering the driver's code opens a frame, which lasts until the stack pointer rises above the
//! point of entry. So the kernel functions that the driver calls are charged to it, on whichever
//! stack and across sleeps. Foreign code and interrupts open frames in which that charge pauses.

/// A frame this near is on the same stack: stacks are 16 KiB, 4 KiB apart, and never half full.
pub const SAME_STACK: u64 = 10 << 10;

/// What a range of code does to the charge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Driver,
    Foreign,
    /// It runs for whoever called it.
    Neutral,
}

struct Frame {
    is_driver: bool,
    stack_pointer: u64,
}

/// The open frames of all stacks, the innermost of each last.
#[derive(Default)]
pub struct Owners(Vec<Frame>);

impl Owners {
    /// Whether a block could be the driver's. If not, its stack pointer need not be read.
    pub fn may_charge(&self, zone: Zone) -> bool {
        zone == Zone::Driver || !self.0.is_empty()
    }

    /// Notes that a block starts, and tells whether the driver pays for it.
    pub fn enter(&mut self, zone: Zone, stack_pointer: u64) -> bool {
        let is_near = |frame: &Frame| frame.stack_pointer.abs_diff(stack_pointer) < SAME_STACK;
        self.0
            .retain(|frame| !is_near(frame) || frame.stack_pointer >= stack_pointer);
        let innermost = self.0.iter().rfind(|frame| is_near(frame));
        let was_driver = innermost.is_some_and(|frame| frame.is_driver);
        let is_driver = zone == Zone::Driver || (zone == Zone::Neutral && was_driver);
        if is_driver != was_driver {
            self.0.push(Frame {
                is_driver,
                stack_pointer,
            });
        }
        is_driver
    }
}

#[cfg(test)]
mod tests {
    use super::Zone::{Driver, Foreign, Neutral};
    use super::*;

    const STACK: u64 = 0x10_0000;
    const NEXT_STACK: u64 = STACK + (20 << 10);

    fn assert_charges(blocks: &[(Zone, u64, bool)]) {
        let mut owners = Owners::default();
        for (index, &(zone, stack_pointer, charged)) in blocks.iter().enumerate() {
            assert_eq!(owners.enter(zone, stack_pointer), charged, "block {index}");
        }
        assert!(!owners.may_charge(Neutral));
    }

    #[test]
    fn callees_and_tail_calls_are_charged_until_the_return() {
        assert_charges(&[
            (Neutral, STACK, false),
            (Driver, STACK - 8, true),
            (Neutral, STACK - 64, true),
            (Neutral, STACK - 8, true),
            (Neutral, STACK, false),
        ]);
    }

    #[test]
    fn foreign_code_pauses_the_charge_until_it_calls_back() {
        assert_charges(&[
            (Driver, STACK - 8, true),
            (Foreign, STACK - 64, false),
            (Neutral, STACK - 128, false),
            (Driver, STACK - 256, true),
            (Neutral, STACK - 128, false),
            (Neutral, STACK - 32, true),
            (Foreign, STACK, false),
        ]);
    }

    #[test]
    fn another_task_is_not_charged_while_the_driver_sleeps() {
        assert_charges(&[
            (Driver, STACK - 8, true),
            (Neutral, NEXT_STACK - 8000, false),
            (Neutral, STACK - 500, true),
            (Neutral, STACK, false),
        ]);
    }
}
