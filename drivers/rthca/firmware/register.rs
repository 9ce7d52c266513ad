// SPDX-License-Identifier: GPL-2.0

//! The register through which commands are handed to the firmware.

use super::Health;
use crate::{
    hw::common::{pci::REGISTER_BAR, registers::HCR, Hcr},
    support::{mmio::Register, pci::Function},
};
use kernel::{
    prelude::*,
    time::{delay::fsleep, Delta, Instant, Monotonic},
};

const WORD: usize = size_of::<u32>();
const WORDS: usize = Hcr::SIZE / WORD;

/// The card's command register.
pub(super) struct CommandRegister {
    words: [Register<u32>; WORDS],
    /// The toggle bit of the last command, on a card that has one.
    toggle: Option<bool>,
}

impl CommandRegister {
    /// The shortest and the longest pause between two looks at a busy register.
    const PAUSES: [Delta; 2] = [Delta::from_micros(5), Delta::from_millis(1)];

    /// Maps the register of a card that has just been reset.
    pub(super) fn new(function: &Function, toggles: bool) -> Result<Self> {
        Ok(Self {
            words: (function.registers(REGISTER_BAR, HCR as u64, WORDS as u8)?)
                .first_chunk()
                .ok_or(EINVAL)?
                .clone(),
            toggle: toggles.then_some(false),
        })
    }

    /// Reads `count` words from byte `offset` on. The others are left zero.
    #[inline(always)]
    fn read(&self, offset: usize, count: usize) -> Hcr {
        let mut raw = [0; WORDS];
        for index in (offset / WORD..).take(count) {
            if let (Some(word), Some(register)) = (raw.get_mut(index), self.words.get(index)) {
                *word = register.read().to_be();
            }
        }
        Hcr::from_raw(raw)
    }

    /// The control word, if the firmware is done with the register.
    #[inline(always)]
    fn look(&self) -> Option<Hcr> {
        let control = self.read(Hcr::CONTROL, 1);
        let is_free = !control.go() && self.toggle.is_none_or(|toggle| toggle == control.toggle());
        is_free.then_some(control)
    }

    /// Waits until the firmware is done with the register, and returns its control word.
    #[inline(always)]
    pub(super) fn wait_until_free(&self, health: &Health, timeout: Delta) -> Result<Hcr> {
        self.look().map_or_else(|| self.wait(health, timeout), Ok)
    }

    #[cold]
    fn wait(&self, health: &Health, timeout: Delta) -> Result<Hcr> {
        let [mut pause, longest_pause] = Self::PAUSES;
        let started = Instant::<Monotonic>::now();
        loop {
            fsleep(pause);
            // The time is taken first, so that the register gets a look after the time is up.
            let late = started.elapsed() > timeout;
            if let Some(control) = self.look() {
                return Ok(control);
            }
            if late {
                return Err(ETIMEDOUT);
            }
            if pause == longest_pause {
                health.check()?;
            }
            pause = Delta::from_nanos(pause.as_nanos() << 1).min(longest_pause);
        }
    }

    /// Starts a command. The register must be free.
    #[inline(always)]
    pub(super) fn post(&mut self, command: Hcr) {
        self.toggle = self.toggle.map(|toggle| !toggle);
        let command = command.with_go(true).with_toggle(self.toggle == Some(true));
        for (register, word) in self.words.iter().zip(&command.raw()) {
            register.write_raw(*word);
        }
    }

    /// The immediate answer of a command that was polled for.
    pub(super) fn output(&self) -> u64 {
        self.read(Hcr::OUTPUT, 2).output()
    }
}
