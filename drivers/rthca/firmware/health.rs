// SPDX-License-Identifier: GPL-2.0

//! Whether the card can still be trusted.
//!
//! A card that has failed is cut off from host memory before anyone learns that it is dead. What it
//! owned can then be freed without its consent. It is reset before bus mastering is on again.

use crate::{
    hw::common::{pci::REGISTER_BAR, registers::HCR, FatalError, Hcr},
    support::{mmio::Register, pci::Function, worker::Alarm},
};
use kernel::{
    fmt, new_mutex,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Acquire, AtomicFlag, Release},
        Arc, Mutex, SetOnce,
    },
};

/// The state of one run of the card, from a reset on.
#[pin_data]
pub(crate) struct Health {
    function: Function,
    dead: AtomicFlag,
    #[pin]
    dying: Mutex<()>,
    /// Never reads as all ones while the card is there.
    command_word: Register<u32>,
    error_buffer: SetOnce<KVec<Register<u32>>>,
    alarm: Arc<Alarm>,
}

impl Health {
    pub(crate) fn new(function: &Function) -> Result<Arc<Self>> {
        Arc::pin_init(
            try_pin_init!(Self {
                function: function.clone(),
                dead: AtomicFlag::new(false),
                dying <- new_mutex!(()),
                command_word: function.register(REGISTER_BAR, (HCR + Hcr::CONTROL) as u64)?,
                error_buffer: SetOnce::new(),
                alarm: Alarm::new(c"rthca_monitor", static_lock_class!())?,
            }),
            GFP_KERNEL,
        )
    }

    pub(crate) fn function(&self) -> &Function {
        &self.function
    }

    /// Rings when the card dies, or when someone suspects that it has.
    pub(crate) fn alarm(&self) -> &Arc<Alarm> {
        &self.alarm
    }

    /// Has [`Self::check`] read the buffer in which the firmware reports a fatal error.
    pub(crate) fn watch_error_buffer(&self, bar: u32, offset: u64, words: u32) -> Result {
        if words > 0 {
            let words = u8::try_from(words).unwrap_or(u8::MAX);
            self.error_buffer
                .populate(self.function.registers(bar, offset, words)?);
        }
        Ok(())
    }

    /// Whether the card has failed. If so, it no longer reaches host memory.
    #[inline]
    pub(crate) fn is_dead(&self) -> bool {
        self.dead.load(Acquire)
    }

    /// Runs `act` unless the card is dead. It is not cut off from memory meanwhile.
    #[inline]
    pub(crate) fn while_alive(&self, act: impl FnOnce()) -> Result {
        let _dying = self.dying.lock();
        (!self.is_dead()).then(act).ok_or(EIO)
    }

    /// Gives the card up. When this returns, it no longer reaches host memory.
    pub(crate) fn kill(&self, cause: fmt::Arguments<'_>) {
        let _dying = self.dying.lock();
        if self.is_dead() {
            return;
        }
        dev_err!(self.function.dev(), "stopping the card: {cause}\n");
        self.function.stop_dma();
        self.dead.store(true, Release);
        self.alarm.ring();
    }

    /// Looks for signs of death, and fails if the card is dead.
    pub(crate) fn check(&self) -> Result {
        if !self.is_dead() {
            self.examine();
        }
        match self.is_dead() {
            true => Err(EIO),
            false => Ok(()),
        }
    }

    fn examine(&self) {
        if self.command_word.read() == u32::MAX {
            return self.kill(fmt!("it does not answer on the bus"));
        }
        let buffer = self.error_buffer.as_ref().map_or(&[][..], |words| words);
        if buffer.iter().all(|word| word.read() == 0) {
            return;
        }
        let first = buffer.first().map_or(0, Register::read);
        match FatalError::from_raw([first.to_be()]).kind() {
            Ok(kind) => self.kill(fmt!("catastrophic error: {}", kind.name())),
            Err(_) => self.kill(fmt!("catastrophic error of an unknown kind")),
        }
        for (index, word) in buffer.iter().enumerate() {
            let word = word.read();
            if word != 0 {
                dev_err!(
                    self.function.dev(),
                    "error buffer word {index}: {word:#010x}\n"
                );
            }
        }
    }
}
