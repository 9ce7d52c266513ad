// SPDX-License-Identifier: GPL-2.0

//! Taking a card over in whatever state it is, and leaving it quiet.

use super::Health;
use crate::{
    hw::common::{
        pci::{REGISTER_BAR, REGISTER_BAR_SIZE, UAR_BAR},
        registers::{RESET, RESET_VALUE, RESET_WAIT_MS},
    },
    support::{mmio::Register, pci::Function},
};
use kernel::{
    io::poll::read_poll_timeout,
    prelude::*,
    sync::Arc,
    time::{delay::fsleep, Delta},
};

/// How long a semaphore may be held, and a card be silent after its reset.
const PATIENCE: Delta = Delta::from_secs(10);
const POLL_INTERVAL: Delta = Delta::from_millis(20);

/// How a model is reset and given commands. Registers are offsets in BAR 0.
#[derive(Clone, Copy)]
pub(crate) struct Protocol {
    /// A read that gives 0 claims the card, and writing 0 gives it up.
    pub(crate) ownership: Option<usize>,
    /// A read that gives 0 locks out flash updates until the reset.
    pub(crate) reset_semaphore: Option<usize>,
    /// The device id of a bridge in the chip, which the reset also clears.
    pub(crate) bridge: Option<u16>,
    /// Whether the command register has a toggle bit.
    pub(crate) toggles: bool,
}

/// A card that has been reset and may reach host memory. Dropping it cuts that off again.
pub(crate) struct Claim {
    health: Arc<Health>,
    protocol: Protocol,
    ownership: Option<Register<u32>>,
}

impl Claim {
    /// Fails, naming it, if a BAR that every family needs is not there.
    pub(crate) fn check_bars(function: &Function) -> Result {
        let registers = function.bar_len(REGISTER_BAR);
        if registers != REGISTER_BAR_SIZE as u64 {
            dev_err!(
                function.dev(),
                "BAR {REGISTER_BAR} has {registers} bytes, not the {REGISTER_BAR_SIZE} of the card's registers\n"
            );
            return Err(ENODEV);
        }
        if function.bar(UAR_BAR).is_none() {
            dev_err!(
                function.dev(),
                "BAR {UAR_BAR}, which holds the doorbells, is missing\n"
            );
            return Err(ENODEV);
        }
        Ok(())
    }

    pub(crate) fn new(health: &Arc<Health>, protocol: Protocol) -> Result<Self> {
        let function = health.function();
        if !function.is_present() {
            dev_err!(function.dev(), "the card does not answer on the bus\n");
            return Err(ENODEV);
        }
        // Firmware that an earlier kernel left running must not reach this one's memory.
        function.stop_dma();
        let claim = Self {
            health: health.clone(),
            protocol,
            ownership: take(function, protocol.ownership, Delta::ZERO, "ownership word")?,
        };
        claim.reset()?;
        function.start_dma();
        Ok(claim)
    }

    fn reset(&self) -> Result {
        let function = self.health.function();
        let register = function.register(REGISTER_BAR, RESET as u64)?;
        let bridge = match self.protocol.bridge {
            Some(id) => function.save_bridge(id)?,
            None => None,
        };
        let card = function.save_state()?;
        take(
            function,
            self.protocol.reset_semaphore,
            PATIENCE,
            "reset semaphore",
        )?;

        register.write(RESET_VALUE);
        fsleep(Delta::from_millis(RESET_WAIT_MS.into()));

        for state in [bridge, Some(card)].into_iter().flatten() {
            read_poll_timeout(
                || Ok(state.is_present()),
                |&back| back,
                POLL_INTERVAL,
                PATIENCE,
            )
            .inspect_err(|_| {
                dev_err!(
                    function.dev(),
                    "the card did not come back from its reset\n"
                )
            })?;
            state.restore();
        }
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let function = self.health.function();
        function.stop_dma();
        if !function.is_present() {
            return;
        }
        // A dead card still knows freed memory, and the next driver may turn bus mastering on first.
        if self.health.is_dead() && self.reset().is_err() {
            return;
        }
        if let Some(ownership) = &self.ownership {
            ownership.write(0);
            fsleep(Delta::from_millis(RESET_WAIT_MS.into()));
        }
    }
}

/// Takes a hardware semaphore, if the model has it.
fn take(
    function: &Function,
    offset: Option<usize>,
    timeout: Delta,
    name: &str,
) -> Result<Option<Register<u32>>> {
    let Some(offset) = offset else {
        return Ok(None);
    };
    let register = function.register(REGISTER_BAR, offset as u64)?;
    match read_poll_timeout(
        || Ok(register.read()),
        |&held| held == 0,
        POLL_INTERVAL,
        timeout,
    ) {
        Ok(_) => Ok(Some(register)),
        Err(_) => {
            dev_err!(
                function.dev(),
                "another function or a flash tool holds the card's {name}\n"
            );
            Err(EBUSY)
        }
    }
}
