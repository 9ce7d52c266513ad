// SPDX-License-Identifier: GPL-2.0

//! The meter's state, and the orders that a guest gives it.

use std::ffi::CStr;
use std::fs::File;
use std::io::Write;
use std::mem;
use std::ops::Range;

use crate::owners::{Owners, Zone, SAME_STACK};
use crate::qemu::{Cpu, Register};
use crate::sample::{Instruction, Sample};

/// `nopl 0x7274656d(%rax)`. This and the numbers of the orders are also in `module/meter.c`.
pub const MARK: &[u8] = b"\x0f\x1f\x80metr";
const ATTACH: u64 = 0;
const DETACH: u64 = 1;
const DRIVER_ZONE: u64 = 2;
const FOREIGN_ZONE: u64 = 3;
const BEGIN: u64 = 4;
const END: u64 = 5;
const WATCH_CPU: u64 = 6;
const LABEL_BYTES: usize = 128;

pub struct Settings {
    pub output: File,
    /// Samples whose label contains this list their instructions.
    pub profile: Option<String>,
}

#[derive(Default)]
pub struct Meter {
    /// Code is instrumented, and so runs slowly, only while this is set.
    pub is_attached: bool,
    /// The last one wins, as the addresses of an unloaded module are used again.
    zones: Vec<(Range<u64>, Zone)>,
    cpu: Option<Cpu>,
    sample: Option<Sample>,
    owners: Owners,
    is_charging: bool,
    was_interrupted: bool,
    stack_pointer: u64,
}

impl Meter {
    pub fn zone_of(&self, address: u64) -> Zone {
        let found = self
            .zones
            .iter()
            .rfind(|(range, _)| range.contains(&address));
        found.map_or(Zone::Neutral, |&(_, zone)| zone)
    }

    /// Does as the registers say, and tells whether all code must be translated again.
    pub fn obey(&mut self, settings: &Settings) -> bool {
        let cpu = self.cpu.get_or_insert_with(Cpu::new);
        let order = cpu.register(Register::FirstArgument);
        let first = cpu.register(Register::SecondArgument);
        let second = cpu.register(Register::ThirdArgument);
        match order {
            ATTACH | DETACH => self.is_attached = order == ATTACH,
            DRIVER_ZONE => self.zones.push((first..first + second, Zone::Driver)),
            FOREIGN_ZONE => self.zones.push((first..first + second, Zone::Foreign)),
            BEGIN => {
                assert!(
                    self.is_attached,
                    "a sample began while the meter was detached"
                );
                let label = CStr::from_bytes_until_nul(cpu.memory(first, LABEL_BYTES));
                let label = label
                    .expect("a label has no end")
                    .to_string_lossy()
                    .into_owned();
                self.end(settings, 0);
                self.sample = Some(Sample::new(label));
            }
            WATCH_CPU => self
                .sample
                .iter_mut()
                .for_each(|sample| sample.watched_cpu = Some(first)),
            END => self.end(settings, first),
            _ => panic!("the guest gave the unknown order {order}"),
        }
        matches!(order, ATTACH | DETACH)
    }

    /// A sample of no calls is one that the guest takes back.
    fn end(&mut self, settings: &Settings, calls: u64) {
        self.owners = Owners::default();
        self.is_charging = false;
        let Some(sample) = self.sample.take() else {
            return;
        };
        let label = &sample.counts.label;
        let with_profile = settings
            .profile
            .as_ref()
            .is_some_and(|text| label.contains(text));
        let counts = sample.finish(calls, with_profile);
        if calls != 0 {
            let mut line = serde_json::to_vec(&counts).expect("counts are plain data");
            line.push(b'\n');
            (&settings.output)
                .write_all(&line)
                .expect("cannot write a sample");
        }
    }

    pub fn on_interrupt(&mut self) {
        self.was_interrupted = true;
        if let Some(sample) = &mut self.sample {
            sample.counts.interrupts += 1;
        }
    }

    pub fn on_block(&mut self, zone: Zone) {
        let zone = if mem::take(&mut self.was_interrupted) {
            Zone::Foreign
        } else {
            zone
        };
        self.is_charging = false;
        if let (Some(_), Some(cpu), true) =
            (&self.sample, &mut self.cpu, self.owners.may_charge(zone))
        {
            self.stack_pointer = cpu.register(Register::StackPointer);
            self.is_charging = self.owners.enter(zone, self.stack_pointer);
        }
    }

    pub fn on_instruction(&mut self, instruction: &'static Instruction) {
        if let Some(sample) = &mut self.sample {
            sample.counts.all_instructions += 1;
            if self.is_charging {
                sample.charge(instruction);
            }
        }
    }

    /// `describe` tells whether the access went to a device, and whether it was a store.
    pub fn on_access(&mut self, address: u64, describe: impl FnOnce() -> (bool, bool)) {
        let is_off_stack = address.abs_diff(self.stack_pointer) >= SAME_STACK;
        if let (Some(sample), true) = (&mut self.sample, self.is_charging && is_off_stack) {
            match describe() {
                (true, _) => sample.counts.mmio += 1,
                (false, true) => sample.note_write(address),
                (false, false) => {}
            }
        }
    }
}
