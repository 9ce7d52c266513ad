// SPDX-License-Identifier: GPL-2.0

//! A whole card: a PCI function, the engine, and its family.

use std::fmt;
use std::time::{Duration, Instant};

use hw::common::registers::{HCR, RESET, RESET_VALUE, RESET_WAIT_MS};
use hw::common::{Eqe, EventType, FatalError, FatalErrorKind, Hcr, Opcode, PortChange, Status};

use crate::engine::{Command, Family, Hca, Outcome, Stage, CARD_MEMORY};
use crate::fabric::{Fabric, PortId, PortState};
use crate::faults::Strike;
use crate::journal::Breach;
use crate::options::CardOptions;
use crate::pci::config::ConfigSpace;
use crate::pci::dma::SharedFile;
use crate::pci::{Function, DOORBELL_BAR, MEMORY_BAR, REGISTER_BAR};
use crate::{breach, models, refuse_unless, require};

/// Mellanox's prefix. The guest and the card follow, and ports count up from there.
const FIRST_GUID: u64 = 0x0002_c903_0000_0000;

/// Half the documented wait: a busy host may have let the reset lie in the socket for a while.
const QUIET_AFTER_RESET: Duration = Duration::from_millis(RESET_WAIT_MS as u64 / 2);

const HCR_SPAN: std::ops::Range<u64> = HCR as u64..(HCR + Hcr::SIZE) as u64;

/// Where a card is plugged in.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The guest.
    pub node: u8,
    /// The slot, counted from 0.
    pub index: u8,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.node, self.index)
    }
}

/// A card.
pub struct Card {
    /// Where it is.
    pub place: Place,
    /// What it is.
    pub options: CardOptions,
    /// Its engine.
    pub hca: Hca,
    /// It has had a fatal error since the last reset.
    pub(crate) dead: bool,
    /// See `Fault::LeftRunning`.
    pub(crate) left_running: bool,
    family: Box<dyn Family>,
    config: ConfigSpace,
    reset_at: Option<Instant>,
}

impl Card {
    /// Makes a card, and cables it to a switch.
    pub fn new(
        options: &CardOptions,
        place: Place,
        fabric: &mut Fabric,
        switch: usize,
    ) -> anyhow::Result<Self> {
        let (mut spec, family) = models::build(options).map_err(anyhow::Error::msg)?;
        spec.node.node_guid =
            FIRST_GUID | (u64::from(place.node) << 16) | (u64::from(place.index) << 8);
        let (config, ports) = (
            ConfigSpace::new(&spec.function),
            fabric.attach(spec.node.clone(), switch)?,
        );
        let mut hca = Hca::new(spec, ports);
        if let Some(size) = hca.memory.spec.card_memory {
            hca.memory
                .bus
                .set_card_memory(CARD_MEMORY, SharedFile::zeroed(size)?);
        }
        let options = options.clone();
        let mut card = Self {
            place,
            options,
            hca,
            dead: false,
            left_running: false,
            family,
            config,
            reset_at: None,
        };
        for fault in card.options.faults.clone() {
            card.inject(fabric, &fault).map_err(anyhow::Error::msg)?;
        }
        Ok(card)
    }

    /// The card on the PCI bus.
    pub fn function(&self) -> &Function {
        &self.hca.memory.spec.function
    }

    /// Whether it does anything without being asked.
    pub fn is_alive(&self) -> bool {
        !self.dead && self.hca.memory.bus.bus_master
    }

    /// Returns to the state at power-on.
    pub fn reset(&mut self, fabric: &mut Fabric) {
        self.hca.reset(fabric);
        (self.dead, self.reset_at) = (false, None);
        if let Ok((_, family)) = models::build(&self.options) {
            self.family = family;
        }
        self.config = ConfigSpace::new(self.function());
        self.follow_config();
    }

    /// Takes the card out of its slot.
    pub fn unplug(&mut self, fabric: &mut Fabric) {
        self.reset(fabric);
        self.hca.memory.bus.unmap_all();
        self.hca.interrupts.disconnect_messages();
        self.hca.interrupts.connect_pin(None);
    }

    /// Has a fatal error.
    pub(crate) fn die(&mut self, fabric: &mut Fabric) {
        self.dead = true;
        self.hca.interrupts.clear_pin();
        self.hca.ports.iter().for_each(|&port| fabric.close(port));
    }

    fn is_resetting(&self) -> bool {
        self.reset_at
            .is_some_and(|reset| reset.elapsed() < QUIET_AFTER_RESET)
    }

    /// Reads configuration space, which does not answer during a reset. iPXE waits for that to end.
    pub fn read_config(&self, offset: usize, data: &mut [u8]) {
        match self.hca.faults.all_ones || self.is_resetting() {
            true => data.fill(0xff),
            false => self.config.read(offset, data),
        }
    }

    /// Writes configuration space.
    pub fn write_config(&mut self, offset: usize, data: &[u8]) {
        self.config.write(offset, data);
        self.follow_config();
    }

    fn follow_config(&mut self) {
        self.hca.memory.bus.bus_master = self.config.is_bus_master();
        self.hca.interrupts.sends_messages = self.config.enables_msix();
        self.hca.interrupts.allow_pin(self.config.allows_intx());
    }

    fn check_access(&self, offset: u64, size: usize) -> Result<(), Breach> {
        require!(
            !self.is_resetting(),
            "the card was reset less than a second ago"
        );
        require!(
            self.config.decodes_memory(),
            "the card's memory space is disabled"
        );
        require!(
            offset % size.clamp(1, 8) as u64 == 0,
            "the access is not aligned"
        );
        Ok(())
    }

    /// Reads from a BAR.
    pub fn read(&mut self, bar: u32, offset: u64, data: &mut [u8]) {
        self.hca.memory.journal.counters().mmio_reads += 1;
        data.fill(0xff);
        if !self.hca.faults.all_ones {
            let read = self.try_read(bar, offset, data);
            self.hca.memory.journal.check(read.map_err(|breach| {
                breach.during(format_args!("a read at {offset:#x} in BAR {bar}"))
            }));
        }
    }

    fn try_read(&mut self, bar: u32, offset: u64, data: &mut [u8]) -> Result<(), Breach> {
        self.check_access(offset, data.len())?;
        if bar == MEMORY_BAR {
            return self.hca.memory.read_table(CARD_MEMORY + offset, data);
        }
        require!(
            data.len() == 4,
            "registers are read 4 bytes at a time, not {}",
            data.len()
        );
        let errors = &self.hca.memory.spec.error_buffer;
        let word = match bar {
            REGISTER_BAR if HCR_SPAN.contains(&offset) => {
                let register = self.hca.commands.register();
                let busy = register.go() || self.hca.faults.stuck_busy;
                register
                    .with_go(busy)
                    .word((offset - HCR_SPAN.start) as usize)
            }
            REGISTER_BAR if offset == errors.start && self.dead => FatalError::new()
                .with_kind(FatalErrorKind::Internal)
                .with_detail(1)
                .word(0),
            REGISTER_BAR if errors.contains(&offset) => 0,
            _ => self.family.read(&mut self.hca, bar, offset)?,
        };
        data.copy_from_slice(&word.to_be_bytes());
        Ok(())
    }

    /// Writes to a BAR.
    pub fn write(&mut self, fabric: &mut Fabric, bar: u32, offset: u64, data: &[u8]) {
        self.hca.memory.journal.counters().mmio_writes += 1;
        if !self.hca.faults.all_ones {
            let written = self.try_write(fabric, bar, offset, data);
            self.hca.memory.journal.check(written.map_err(|breach| {
                breach.during(format_args!("a write at {offset:#x} in BAR {bar}"))
            }));
        }
        while let Some(issued) = self.hca.commands.take() {
            self.start_command(fabric, issued);
        }
    }

    fn try_write(
        &mut self,
        fabric: &mut Fabric,
        bar: u32,
        offset: u64,
        data: &[u8],
    ) -> Result<(), Breach> {
        // Programs that know nothing of a stop go on ringing, and their doorbells are lost.
        let is_working = self.hca.stage == Stage::Open && self.is_alive();
        if bar == DOORBELL_BAR && !is_working {
            return Ok(());
        }
        self.check_access(offset, data.len())?;
        let word = || {
            <[u8; 4]>::try_from(data)
                .map_err(|_| breach!("the register takes 4 bytes, not {}", data.len()))
        };
        match bar {
            MEMORY_BAR => self.hca.memory.write_table(CARD_MEMORY + offset, data),
            REGISTER_BAR if offset == RESET as u64 => {
                // iPXE writes the value in both byte orders at once.
                require!(
                    u32::from_be_bytes(word()?) & !RESET_VALUE.swap_bytes() == RESET_VALUE,
                    "that is not the value that resets the card"
                );
                let checked = self.family.check_reset(&self.hca);
                self.reset(fabric);
                self.hca.memory.journal.counters().resets += 1;
                (self.reset_at, self.left_running) = (Some(Instant::now()), false);
                checked
            }
            REGISTER_BAR if HCR_SPAN.contains(&offset) => {
                require!(
                    !self.hca.faults.stuck_busy,
                    "the command register was written while the card owned it"
                );
                self.hca.commands.write(
                    (offset - HCR_SPAN.start) as usize,
                    word()?,
                    self.hca.memory.spec.toggles,
                )
            }
            _ if self.dead => Ok(()),
            _ => {
                if bar == DOORBELL_BAR {
                    self.hca
                        .memory
                        .journal
                        .trace("doorbell", (offset % 4096) as u32, data);
                }
                self.family.write(&mut self.hca, bar, offset, data)
            }
        }
    }

    fn start_command(&mut self, fabric: &mut Fabric, issued: Hcr) {
        let mut strike = None;
        if let Ok(opcode) = issued.opcode() {
            let mut counters = self.hca.memory.journal.counters();
            counters.commands_total += 1;
            *counters.commands.entry(opcode.name()).or_default() += 1;
            let port_open = self
                .hca
                .ports
                .iter()
                .any(|&port| fabric.port(port).state() != PortState::Down);
            strike = self.hca.faults.strike(opcode, port_open);
        }
        match strike {
            _ if self.dead => {}
            Some(Strike::Hang) => self.hca.faults.hanging.push(issued),
            Some(Strike::Fail) => self
                .hca
                .finish_command(issued, Err(Status::InternalError.into())),
            None => self.run_command(fabric, issued),
        }
    }

    /// Runs a command and answers it.
    pub(crate) fn run_command(&mut self, fabric: &mut Fabric, issued: Hcr) {
        let outcome = self.execute(fabric, issued);
        let (name, status) = (
            issued.opcode().map_or("?", Opcode::name),
            outcome.as_ref().map_err(|refusal| refusal.status),
        );
        log::debug!(
            "card {}: {name} {:#x}: {status:x?}",
            self.place,
            issued.input_modifier()
        );
        self.hca.finish_command(issued, outcome);
    }

    fn execute(&mut self, fabric: &mut Fabric, issued: Hcr) -> Outcome {
        let command = Command::try_from(issued)?;
        refuse_unless!(
            !self.left_running,
            BadSystemState,
            "the card still runs for an earlier kernel"
        );
        self.hca.stage.admit(command.opcode)?;
        let memory = &mut self.hca.memory;
        memory
            .journal
            .check(memory.icm.check_reachable(&memory.bus));
        let output = self.family.command(&mut self.hca, fabric, &command)?;
        self.spoil(&command);
        Ok(output)
    }

    /// Tells the driver that a port has become Active or has stopped being so.
    pub fn report_port(&mut self, fabric: &Fabric, port: PortId, change: PortChange) {
        let event = Eqe::new()
            .with_port_change(change)
            .with_port(fabric.port(port).number());
        self.hca.raise(EventType::PortChange, event);
    }
}
