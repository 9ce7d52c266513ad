// SPDX-License-Identifier: GPL-2.0

//! Putting faults into force.

use fastrand::Rng;
use hw::common::cqe::Syndrome;
use hw::common::wqe::Opcode as SendOpcode;
use hw::common::{CqError, Eqe, EventType, Opcode, Transport};
use zerocopy::IntoBytes;

use super::{Fault, Faults, Junk, Strike};
use crate::card::Card;
use crate::engine::work::{Completion, Ending};
use crate::engine::{Command, Hca, Stage};
use crate::fabric::Fabric;

/// The size of the replies that describe a card.
const REPLY_SIZE: u32 = 0x100;

impl Card {
    /// Injects a fault.
    pub fn inject(&mut self, fabric: &mut Fabric, fault: &Fault) -> Result<(), String> {
        let hca = &mut self.hca;
        match fault {
            Fault::Corrupt => hca.faults.corrupt = true,
            Fault::FailCommand(trigger) => {
                hca.faults.triggers.push((trigger.clone(), Strike::Fail))
            }
            Fault::HangCommand(trigger) => {
                hca.faults.triggers.push((trigger.clone(), Strike::Hang))
            }
            // A driver that has cut the card off has done right, and the answers are lost.
            Fault::Answer if !hca.memory.bus.bus_master => hca.faults.hanging.clear(),
            Fault::Answer => {
                for issued in std::mem::take(&mut hca.faults.hanging) {
                    self.run_command(fabric, issued);
                }
            }
            &Fault::BadReply {
                command,
                word,
                offset,
            } => {
                let offsets =
                    offset.map_or(0..REPLY_SIZE, |offset| offset..offset.saturating_add(1));
                if offsets.start % 4 != 0 || offsets.end > REPLY_SIZE {
                    return Err(format!(
                        "an offset is a multiple of 4 below {REPLY_SIZE:#x}"
                    ));
                }
                hca.faults
                    .bad_replies
                    .extend(offsets.step_by(4).map(|offset| (command, offset, word)));
            }
            Fault::LoseMsix => hca.interrupts.lose_messages = true,
            Fault::LoseInterrupts => {
                (hca.interrupts.lose_messages, hca.interrupts.lose_pin) = (true, true)
            }
            Fault::StuckBusy => hca.faults.stuck_busy = true,
            Fault::SemaphoreHeld => hca.faults.semaphore_held = true,
            Fault::OwnedElsewhere => hca.faults.owned_elsewhere = true,
            Fault::LeftRunning if hca.stage != Stage::Boot => {
                return Err("the firmware is running already".into())
            }
            Fault::LeftRunning => self.left_running = true,
            Fault::ZeroEvents => fill_eqs(hca, u32::MAX, Eqe::new),
            Fault::JunkEvents(junk) => {
                let mut random = Rng::with_seed(junk.seed);
                fill_eqs(hca, junk.count, || junk_event(&mut random));
            }
            Fault::JunkCompletions(junk) => add_junk_completions(hca, junk),
            Fault::RacingEvents => hca.faults.racing_events = true,
            Fault::Catastrophic => self.die(fabric),
            Fault::AllOnes => {
                hca.faults.all_ones = true;
                self.die(fabric);
            }
            Fault::LinkDown { port } | Fault::LinkUp { port } => {
                let port = hca.port(*port).map_err(|breach| breach.0)?;
                fabric.set_cable(port, matches!(fault, Fault::LinkUp { .. }));
            }
            Fault::Clear => {
                let hanging = std::mem::take(&mut hca.faults.hanging);
                hca.faults = Faults {
                    hanging,
                    ..Faults::default()
                };
                (hca.interrupts.lose_messages, hca.interrupts.lose_pin) = (false, false);
            }
        }
        Ok(())
    }

    /// Acts on the faults that follow a command which has run, before its answer.
    pub(crate) fn spoil(&mut self, command: &Command) {
        let hca = &mut self.hca;
        for &(opcode, offset, word) in &hca.faults.bad_replies {
            if opcode == command.opcode.code() {
                let written = hca.memory.write(
                    command.output.wrapping_add(offset.into()),
                    &word.to_be_bytes(),
                );
                hca.memory.journal.check(written);
            }
        }
        if hca.faults.racing_events {
            let event = Eqe::new().with_number(command.number);
            match command.opcode {
                Opcode::Hw2SwCq => {
                    hca.raise(EventType::CqError, event.with_cq_error(CqError::Overrun));
                    fill_eqs(hca, 1, || event.with_event_type(EventType::Completion));
                }
                Opcode::Hw2SwSrq => hca.raise(EventType::SrqLimit, event),
                Opcode::ToRstQp if hca.qp(command.number).is_none() => {
                    hca.raise(EventType::LastWqeReached, event)
                }
                _ => {}
            }
        }
    }
}

/// Adds entries to every EQ, but leaves room for the card's own.
fn fill_eqs(hca: &mut Hca, count: u32, mut event: impl FnMut() -> Eqe) {
    const LEFT_FREE: u32 = 64;
    for (eqn, room) in hca.eq_room() {
        for _ in 0..count.min(room.saturating_sub(LEFT_FREE)) {
            hca.post_event(eqn, event());
        }
    }
}

/// Half have a known type. None says that the card has died, which would be obeyed.
fn junk_event(random: &mut Rng) -> Eqe {
    let mut event = Eqe::new();
    random.fill(event.as_mut_bytes());
    if random.bool() {
        event = event.with_event_type(EventType::ALL[random.usize(..EventType::ALL.len())]);
    }
    match event.event_type() {
        Ok(EventType::CardFatal) => junk_event(random),
        _ => event.with_owner(false),
    }
}

fn add_junk_completions(hca: &mut Hca, junk: &Junk) {
    let mut random = Rng::with_seed(junk.seed);
    for (cqn, room) in hca.cq_room() {
        for _ in 0..junk.count.min(room / 2) {
            let qpn = random.u32(..1 << 24);
            let ending = match random.bool() {
                true => Ending::Sent {
                    opcode: SendOpcode::Send,
                    bytes: random.u32(..),
                },
                false => Ending::Failed {
                    is_send: random.bool(),
                    syndrome: Syndrome::Flushed,
                    doorbells: random.u16(..),
                },
            };
            if hca.qp(qpn).is_none() {
                hca.complete(
                    cqn,
                    &Completion {
                        qpn,
                        transport: Transport::Rc,
                        wqe: random.u32(..),
                        srqn: None,
                        ending,
                    },
                );
            }
        }
    }
}
