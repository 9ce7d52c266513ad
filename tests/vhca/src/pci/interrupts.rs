// SPDX-License-Identifier: GPL-2.0

//! MSI-X and the INTx pin, signalled to QEMU through event descriptors.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

/// Where an event queue interrupts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vector {
    /// This MSI-X vector.
    Message(u16),
    /// The INTx pin.
    Pin,
    /// A line that leads nowhere, for drivers that poll.
    Unwired,
}

/// The card's side of its interrupts.
#[derive(Default)]
pub struct Interrupts {
    messages: BTreeMap<u32, File>,
    pin: Option<File>,
    asserted: bool,
    /// As in VFIO, the pin is masked whenever it is signalled, until QEMU unmasks it.
    masked: bool,
    pin_allowed: bool,
    /// MSI-X is enabled.
    pub sends_messages: bool,
    /// Injected: MSI-X messages are lost.
    pub lose_messages: bool,
    /// Injected: the pin is not connected.
    pub lose_pin: bool,
    /// How many interrupts were signalled.
    pub signalled: u64,
}

fn signal(mut event: &File) -> u64 {
    u64::from(event.write_all(&1u64.to_ne_bytes()).is_ok())
}

impl Interrupts {
    /// Sends a message, or asserts the pin.
    pub fn raise(&mut self, vector: Vector) {
        match vector {
            Vector::Message(index) if !self.lose_messages => {
                self.signalled += self.messages.get(&index.into()).map_or(0, signal);
            }
            Vector::Pin => {
                self.asserted = true;
                self.update_pin();
            }
            Vector::Message(_) | Vector::Unwired => {}
        }
    }

    /// Lets go of the pin.
    pub fn clear_pin(&mut self) {
        self.asserted = false;
    }

    /// Follows the interrupt-disable bit of the PCI command register.
    pub fn allow_pin(&mut self, allowed: bool) {
        self.pin_allowed = allowed;
        self.update_pin();
    }

    /// Masks or unmasks the pin for QEMU.
    pub fn mask_pin(&mut self, masked: bool) {
        self.masked = masked;
        self.update_pin();
    }

    /// Connects the pin, or disconnects it.
    pub fn connect_pin(&mut self, event: Option<File>) {
        self.pin = event;
        self.mask_pin(false);
    }

    /// Connects a vector, or disconnects it.
    pub fn connect_message(&mut self, index: u32, event: Option<File>) {
        match event {
            Some(event) => self.messages.insert(index, event),
            None => self.messages.remove(&index),
        };
    }

    /// Disconnects every vector.
    pub fn disconnect_messages(&mut self) {
        self.messages.clear();
    }

    fn update_pin(&mut self) {
        if self.asserted && self.pin_allowed && !self.masked && !self.lose_pin {
            if let Some(pin) = &self.pin {
                self.signalled += signal(pin);
                self.masked = true;
            }
        }
    }
}
