// SPDX-License-Identifier: GPL-2.0

//! ConnectX cards: the models `hermon` and `connectx3`.

mod blueflame;
mod completions;
mod diagnostics;
mod model;
mod offload;
mod qp;
mod receive;
mod regions;
mod ring;
mod send;
mod setup;

use std::mem;
use std::time::Instant;

use hw::common::doorbell::ArmCq;
use hw::common::registers::interrupt_clear_bit;
use hw::common::{Opcode, ICM_PAGE_SIZE};
use hw::hermon::doorbell::{CqRecord, SendDoorbell};
use hw::hermon::registers::{
    self, eq_doorbell, EqDoorbell, EQS_PER_UAR, OWNERSHIP, RESET_SEMAPHORE,
};
use hw::hermon::{CqContext, InitHca};
use hw::Layout;
use zerocopy::IntoBytes;

use self::blueflame::BlueFlame;
use self::model::{Model, CLOCK, CLOCK_MEGAHERTZ, INTERRUPT_CLEAR, INTERRUPT_PIN};
use self::regions::Regions;
use crate::engine::{Command, Family, Hca, Outcome, Role, Spec};
use crate::fabric::Fabric;
use crate::journal::{known_bits_only, Breach};
use crate::options::CardOptions;
use crate::pci::{DOORBELL_BAR, REGISTER_BAR};
use crate::{breach, require};

/// The UARs below this one hold the doorbells of EQs, and of nothing else.
const FIRST_QUEUE_UAR: u32 = 128;

/// Makes a card at power-on.
pub fn model(options: &CardOptions) -> Result<(Spec, Box<dyn Family>), String> {
    let (model, spec) = Model::new(options)?;
    let card = Hermon {
        model,
        checks_stamps: options.stamps.unwrap_or(true),
        clock: Clock(Instant::now()),
        owned: false,
        semaphore_taken: false,
        settings: InitHca::new(),
        blueflame: BlueFlame::default(),
        regions: Regions::default(),
    };
    Ok((spec, Box::new(card)))
}

/// The free-running counter behind timestamps.
#[derive(Clone, Copy)]
struct Clock(Instant);

impl Clock {
    fn cycles(self) -> u64 {
        (self.0.elapsed().as_nanos() * u128::from(CLOCK_MEGAHERTZ) / 1000) as u64
    }
}

struct Hermon {
    model: Model,
    checks_stamps: bool,
    clock: Clock,
    owned: bool,
    semaphore_taken: bool,
    /// The input of `INIT_HCA`.
    settings: InitHca,
    blueflame: BlueFlame,
    regions: Regions,
}

/// A store that must be exactly one `T`.
fn store<T: Layout>(data: &[u8]) -> Result<T, Breach> {
    require!(
        data.len() == size_of::<T>(),
        "{} takes one store of {} bytes",
        T::NAME,
        size_of::<T>()
    );
    known_bits_only(T::from_prefix(data))
}

impl Hermon {
    fn write_register(&mut self, hca: &mut Hca, offset: u64, data: &[u8]) -> Result<(), Breach> {
        let (word, bit) = interrupt_clear_bit(INTERRUPT_PIN);
        if offset == OWNERSHIP as u64 && data == [0; 4] {
            self.owned = false;
        } else if offset == INTERRUPT_CLEAR + word as u64 && data == bit.to_be_bytes() {
            hca.interrupts.clear_pin();
        } else {
            return Err(breach!("no register at {offset:#x} takes {data:02x?}"));
        }
        Ok(())
    }

    fn write_doorbell(&mut self, hca: &mut Hca, address: u64, data: &[u8]) -> Result<(), Breach> {
        let page = |address| (address / ICM_PAGE_SIZE as u64) as u32;
        if let Some(address) = address.checked_sub(self.model.uar_bytes()) {
            return match self.blueflame.store(address, data)? {
                Some((qpn, wqe)) => hca.ring_send(page(address), qpn, &wqe),
                None => Ok(()),
            };
        }
        let (uar, offset) = (page(address), address as usize % ICM_PAGE_SIZE);
        match offset {
            SendDoorbell::OFFSET => hca.ring_send(uar, store::<SendDoorbell>(data)?.qpn(), data),
            ArmCq::OFFSET => arm_cq(hca, uar, store(data)?),
            _ => {
                let slot =
                    offset.saturating_sub(registers::EQ_DOORBELLS) / registers::EQ_DOORBELL_STRIDE;
                let eqn = uar * EQS_PER_UAR + slot as u32;
                require!(
                    eq_doorbell(eqn) == (uar, offset),
                    "UAR {uar} has no doorbell at {offset:#x}"
                );
                let doorbell: EqDoorbell = store(data)?;
                hca.eq(eqn)?.consume(doorbell.consumer_index(), 0xff_ffff)?;
                if doorbell.arm() {
                    hca.arm_eq(eqn)?;
                }
                Ok(())
            }
        }
    }
}

fn arm_cq(hca: &mut Hca, uar: u32, doorbell: ArmCq) -> Result<(), Breach> {
    hca.ring_cq(uar, doorbell)?;
    // A later arming may have replaced this one in the record, so only its presence is checked.
    if let Ok(context) = hca.memory.context(Role::Cq, doorbell.cqn()) {
        let record: CqRecord = hca
            .memory
            .get(CqContext::from_prefix(context).record_address())?;
        require!(
            record.arm_command().is_ok(),
            "CQ {:#x} was armed, but not in its record",
            doorbell.cqn()
        );
    }
    Ok(())
}

impl Family for Hermon {
    fn read(&mut self, hca: &mut Hca, bar: u32, offset: u64) -> Result<u32, Breach> {
        let clock = self
            .model
            .limits
            .timestamps()
            .then(|| offset.wrapping_sub(CLOCK));
        match (bar, offset as usize, clock) {
            (REGISTER_BAR, OWNERSHIP, _) => {
                Ok((hca.faults.owned_elsewhere || mem::replace(&mut self.owned, true)).into())
            }
            (REGISTER_BAR, RESET_SEMAPHORE, _) => Ok((hca.faults.semaphore_held
                || mem::replace(&mut self.semaphore_taken, true))
            .into()),
            (REGISTER_BAR, _, Some(0)) => Ok((self.clock.cycles() >> 32) as u32),
            (REGISTER_BAR, _, Some(4)) => Ok(self.clock.cycles() as u32),
            _ => Err(breach!(
                "there is nothing to read at {offset:#x} of BAR {bar}"
            )),
        }
    }

    fn write(&mut self, hca: &mut Hca, bar: u32, offset: u64, data: &[u8]) -> Result<(), Breach> {
        match bar {
            DOORBELL_BAR => self.write_doorbell(hca, offset, data),
            _ => self.write_register(hca, offset, data),
        }
    }

    fn command(&mut self, hca: &mut Hca, fabric: &mut Fabric, command: &Command) -> Outcome {
        match command.opcode {
            Opcode::QueryFw => command.answer(&hca.memory, self.model.firmware_info().as_bytes()),
            Opcode::QueryDevCap => command.answer(&hca.memory, self.model.limits.as_bytes()),
            Opcode::ModStatCfg => setup::static_config(hca, fabric, command),
            Opcode::InitHca => self.init_hca(hca, command),
            Opcode::QueryHca => self.query_hca(hca, command),
            Opcode::QueryPort => self.query_port(hca, fabric, command),
            Opcode::SensePort => self.sense_port(hca, command),
            Opcode::SetPort => self.set_port(hca, fabric, command),
            Opcode::InitPort => self.init_port(hca, fabric, command),
            Opcode::SetNode => setup::set_node(hca, fabric, command),
            Opcode::ConfSpecialQp => setup::special_qps(hca, command),
            Opcode::DiagRprt => diagnostics::report(hca, command),

            Opcode::WriteMtt => {
                let base = self.settings.mtt_base();
                hca.write_mtt(command, |first| base.wrapping_add(first))
            }
            Opcode::Sw2HwMpt => {
                self.regions
                    .create(&mut hca.memory, command, self.settings.memory_windows())
            }
            Opcode::Hw2SwMpt => self.regions.destroy(&mut hca.memory, command),
            Opcode::SyncTpt => self.regions.take_back_edited(&mut hca.memory),

            Opcode::Sw2HwEq => self.create_eq(hca, command),
            Opcode::Sw2HwCq => self.create_cq(hca, command),
            Opcode::ModifyCq => self.modify_cq(hca, command),
            Opcode::Sw2HwSrq => self.create_srq(hca, command),
            Opcode::QuerySrq => receive::query_srq(hca, command),

            Opcode::Rst2InitQp => self.create_qp(hca, command),
            Opcode::Init2InitQp
            | Opcode::Init2RtrQp
            | Opcode::Rtr2RtsQp
            | Opcode::Rts2RtsQp
            | Opcode::SqErr2RtsQp
            | Opcode::Sqd2SqdQp
            | Opcode::Sqd2RtsQp => self.modify_qp(hca, command),
            Opcode::ToRstQp => hca.reset_qp(command).map(|_| 0),
            Opcode::QueryQp => qp::query(hca, command),
            _ => hca.run_shared(fabric, command),
        }
    }
}
