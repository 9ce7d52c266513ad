// SPDX-License-Identifier: GPL-2.0

//! The registers of BAR 0 and the doorbells of BAR 2.

use hw::common::doorbell::{ArmCommand, ArmCq};
use hw::common::registers::interrupt_clear_bit;
use hw::common::Hcr;
use hw::infinihost::doorbell::{ArbelSend, TavorCq, TavorCqCommand, TavorReceive, TavorSend};
use hw::infinihost::registers::{
    eq_bit, EqCommand, EqDoorbell, EQ_CONSUMER_INDEX_STRIDE, EQ_DOORBELL, EVENT_CAUSE,
    EVENT_CAUSE_CLEAR, TAVOR_INTERRUPT_CLEAR,
};
use hw::Layout;
use zerocopy::IntoBytes;

use super::InfiniHost;
use crate::engine::Hca;
use crate::journal::{known_bits_only, Breach};
use crate::pci::{DOORBELL_BAR, REGISTER_BAR};
use crate::{breach, require};

pub(super) const ERROR_BUFFER: u64 = 0x8_2a50;
pub(super) const ERROR_BUFFER_WORDS: u32 = 16;
pub(super) const INTERRUPT_PIN: u8 = 11;
pub(super) const INTERRUPT_CLEAR: usize = TAVOR_INTERRUPT_CLEAR;
pub(super) const EQ_ARM: usize = 0x6_1748;
pub(super) const EQ_CONSUMER_INDICES: usize = 0x7_2000;
/// In the firmware's own UAR.
pub(super) const COMMAND_DOORBELLS: usize = 0x100;

const MOST_EQS: u8 = 64;
const UAR_SIZE: usize = 4096;

/// The EQs whose bits are set in the word at an offset of a 64-bit register.
fn eqs_in(offset: usize, word: u32) -> impl Iterator<Item = u32> {
    (0..MOST_EQS)
        .filter(move |&eqn| eq_bit(eqn).0 == offset % 8 && eq_bit(eqn).1 & word != 0)
        .map(u32::from)
}

fn no_register() -> Breach {
    breach!("the card has no such register")
}

impl InfiniHost {
    /// A doorbell is one store of 8 bytes or, from a 32-bit host such as iPXE, two in a row.
    fn join_halves(&mut self, offset: usize, data: &[u8]) -> Result<Option<Vec<u8>>, Breach> {
        match (self.half_doorbell.take(), data.len(), offset % 8) {
            (None, 8, 0) => Ok(Some(data.to_vec())),
            (None, 4, 0) => {
                self.half_doorbell = Some((offset, data.to_vec()));
                Ok(None)
            }
            (Some((start, half)), 4, 4) if start + 4 == offset => Ok(Some([&half, data].concat())),
            (_, size, _) => Err(breach!(
                "a store of {size} bytes does not make a whole doorbell"
            )),
        }
    }

    pub(super) fn read_register(
        &self,
        hca: &mut Hca,
        bar: u32,
        offset: usize,
    ) -> Result<u32, Breach> {
        match (bar, offset & !7, self.chip.is_mem_free()) {
            (REGISTER_BAR, EVENT_CAUSE, false) => {
                let fired = eqs_in(offset, !0)
                    .filter(|&eqn| hca.has_eq(eqn) && hca.eq(eqn).is_ok_and(|eq| eq.fired));
                Ok(fired.map(|eqn| eq_bit(eqn as u8).1).sum())
            }
            _ => Err(no_register()),
        }
    }

    pub(super) fn write_register(
        &mut self,
        hca: &mut Hca,
        bar: u32,
        offset: usize,
        data: &[u8],
    ) -> Result<(), Breach> {
        let commands = COMMAND_DOORBELLS..COMMAND_DOORBELLS + Hcr::SIZE + 4;
        if bar == DOORBELL_BAR && !(self.chip.has_command_doorbells() && commands.contains(&offset))
        {
            let start = offset & !7;
            return match self.join_halves(offset, data)? {
                Some(doorbell) => {
                    self.ring(hca, (start / UAR_SIZE) as u32, start % UAR_SIZE, &doorbell)
                }
                None => Ok(()),
            };
        }
        let word = u32::from_be_bytes(
            data.try_into()
                .map_err(|_| breach!("a register takes 4 bytes, not {}", data.len()))?,
        );
        let indices = EQ_CONSUMER_INDICES
            ..EQ_CONSUMER_INDICES + usize::from(MOST_EQS) * EQ_CONSUMER_INDEX_STRIDE;
        match (offset & !7, self.chip.is_mem_free()) {
            _ if bar == DOORBELL_BAR => match self
                .doorbell_command
                .as_mut_bytes()
                .get_mut(offset - commands.start..)
                .filter(|rest| !rest.is_empty())
            {
                Some(rest) => rest[..4].copy_from_slice(data),
                None => {
                    require!(
                        self.doorbell_command.event(),
                        "a command that comes by doorbell cannot be polled"
                    );
                    hca.commands.issue(self.doorbell_command);
                }
            },
            (INTERRUPT_CLEAR, _) => {
                require!(
                    (offset % 8, word) == interrupt_clear_bit(INTERRUPT_PIN),
                    "that is not the bit of the card's pin"
                );
                hca.interrupts.clear_pin();
            }
            (EVENT_CAUSE_CLEAR, false) => {
                for eqn in eqs_in(offset, word) {
                    if let Ok(eq) = hca.eq(eqn) {
                        eq.fired = false;
                    }
                }
            }
            // With INTx, Linux arms all of its EQs at once, even while it makes or destroys them.
            (EQ_ARM, true) => {
                for eqn in eqs_in(offset, word) {
                    if hca.has_eq(eqn) {
                        hca.arm_eq(eqn)?;
                    }
                }
            }
            (start, true) if start == offset && indices.contains(&offset) => {
                hca.eq(((offset - indices.start) / EQ_CONSUMER_INDEX_STRIDE) as u32)?
                    .consume(word, !0)?;
            }
            _ => return Err(no_register()),
        }
        Ok(())
    }

    fn ring(&self, hca: &mut Hca, uar: u32, offset: usize, data: &[u8]) -> Result<(), Breach> {
        match (offset, self.chip.is_mem_free()) {
            (ArbelSend::OFFSET, true) => {
                hca.ring_send(uar, ArbelSend::from_prefix(data).qpn(), data)
            }
            (ArmCq::OFFSET, true) => hca.ring_cq(uar, ArmCq::from_prefix(data)),
            (TavorSend::OFFSET, false) => {
                hca.ring_send(uar, TavorSend::from_prefix(data).qpn(), data)
            }
            (TavorReceive::OFFSET, false) => match TavorReceive::from_prefix(data) {
                doorbell if doorbell.units() == 0 => hca.ring_srq(uar, doorbell.number(), data),
                doorbell => hca.ring_receive(uar, doorbell.number(), data),
            },
            (TavorCq::OFFSET, false) => {
                ring_tavor_cq(hca, uar, known_bits_only(TavorCq::from_prefix(data))?)
            }
            (EQ_DOORBELL, false) => {
                ring_tavor_eq(hca, uar, known_bits_only(EqDoorbell::from_prefix(data))?)
            }
            _ => Err(breach!("the card has no such doorbell")),
        }
    }
}

fn ring_tavor_cq(hca: &mut Hca, uar: u32, doorbell: TavorCq) -> Result<(), Breach> {
    let (cqn, parameter) = (doorbell.cqn(), doorbell.parameter());
    let cq = hca.cq_behind(uar, cqn)?;
    let (outstanding, mask) = (cq.producer.wrapping_sub(cq.consumer), cq.ring.depth() - 1);
    let given_index = cq
        .producer
        .wrapping_sub(cq.producer.wrapping_sub(parameter) & mask);
    let seen = if parameter == TavorCq::CURRENT_INDEX {
        cq.consumer
    } else {
        given_index
    };
    match doorbell.command()? {
        TavorCqCommand::Consume => {
            require!(
                parameter < outstanding,
                "CQ {cqn:#x} holds {outstanding} entries, fewer than were consumed"
            );
            cq.consumer = cq.consumer.wrapping_add(parameter + 1);
            Ok(())
        }
        TavorCqCommand::ArmNext => hca.arm_cq(cqn, ArmCommand::Next, seen),
        TavorCqCommand::ArmSolicited => hca.arm_cq(cqn, ArmCommand::Solicited, seen),
        command => Err(breach!("no known driver gives a CQ the command {command}")),
    }
}

fn ring_tavor_eq(hca: &mut Hca, uar: u32, doorbell: EqDoorbell) -> Result<(), Breach> {
    let eqn = doorbell.eqn().into();
    let context = hca
        .memory
        .context(crate::engine::Role::Eq, eqn)
        .map_err(|_| breach!("the card does not own EQ {eqn}"))?;
    let own_uar = hw::infinihost::EqContext::from_prefix(context).uar();
    require!(
        uar == own_uar,
        "the doorbell of EQ {eqn} was rung in UAR {uar}, not {own_uar}"
    );
    let eq = hca.eq(eqn)?;
    match doorbell.command()? {
        EqCommand::SetConsumerIndex => eq.consume(doorbell.parameter(), eq.depth() - 1),
        EqCommand::Arm => hca.arm_eq(eqn),
        // The CQ may have been destroyed since its event.
        EqCommand::DisarmCq => {
            if let Ok((cq, _)) = hca.cq(doorbell.parameter()) {
                cq.fired = false;
            }
            Ok(())
        }
        command => Err(breach!("no known driver gives an EQ the command {command}")),
    }
}
