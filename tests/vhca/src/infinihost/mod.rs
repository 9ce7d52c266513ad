// SPDX-License-Identifier: GPL-2.0

//! InfiniHost: Tavor with its on-card memory, and the mem-free Arbel and Sinai.

mod arbel;
mod chip;
mod contexts;
mod qp;
mod registers;
mod rings;
mod setup;
mod tavor;
mod wqe;

use hw::common::{Hcr, Opcode, Status};
use hw::infinihost::special_qp;
use zerocopy::IntoBytes;

use crate::engine::{Command, Family, Hca, Outcome, Role, Spec, Stage};
use crate::fabric::Fabric;
use crate::journal::Breach;
use crate::options::CardOptions;
use crate::require;
use chip::Chip;

/// A card at power-on.
pub fn model(options: &CardOptions) -> Result<(Spec, Box<dyn Family>), String> {
    let chip = Chip::new(options)?;
    let spec = chip.spec(options);
    Ok((
        spec,
        Box::new(InfiniHost {
            chip,
            sinai_key_rule: false,
            doorbell_command: Hcr::new(),
            half_doorbell: None,
        }),
    ))
}

struct InfiniHost {
    chip: Chip,
    /// What `INIT_HCA` promised.
    sinai_key_rule: bool,
    /// The words that have come through the command doorbells.
    doorbell_command: Hcr,
    /// The offset and the bytes of a doorbell whose second half is due.
    half_doorbell: Option<(usize, Vec<u8>)>,
}

impl Family for InfiniHost {
    fn read(&mut self, hca: &mut Hca, bar: u32, offset: u64) -> Result<u32, Breach> {
        self.read_register(hca, bar, offset as usize)
    }

    fn write(&mut self, hca: &mut Hca, bar: u32, offset: u64, data: &[u8]) -> Result<(), Breach> {
        self.write_register(hca, bar, offset as usize, data)
    }

    fn command(&mut self, hca: &mut Hca, fabric: &mut Fabric, command: &Command) -> Outcome {
        let (chip, memory) = (&self.chip, &hca.memory);
        match (command.opcode, chip.ddr) {
            (Opcode::QueryFw, _) => command.answer(memory, chip.firmware_info().as_bytes()),
            (Opcode::QueryDevCap, _) => command.answer(memory, chip.limits.as_bytes()),
            (Opcode::QueryDdr, Some(ddr)) => command.answer(memory, ddr.as_bytes()),
            (Opcode::SysEn | Opcode::SysDis, Some(_)) => {
                hca.stage = if command.opcode == Opcode::SysEn {
                    Stage::Running
                } else {
                    Stage::Boot
                };
                Ok(0)
            }
            (Opcode::EnableLam, None) => Err(Status::NoAttachedMemory.into()),
            (Opcode::DisableLam | Opcode::SysDis, None) => Ok(0),
            (Opcode::InitHca, _) => self.init_hca(hca, command),
            (Opcode::InitPort, _) => self.init_port(hca, fabric, command),
            (Opcode::SetPort, _) => setup::set_port(hca, fabric, command),
            (Opcode::ConfSpecialQp, _) => {
                require!(
                    command.variant <= special_qp::GSI,
                    "raw QPs are not offered"
                );
                hca.set_special_qps(
                    command.variant.into(),
                    Some(command.number).filter(|&first| first != 0),
                )?;
                Ok(0)
            }
            (Opcode::WriteMtt, _) => {
                require!(command.number % 2 == 0, "entries are written in pairs");
                hca.write_mtt(command, |address| address)
            }
            (Opcode::Sw2HwMpt, _) => self.create_region(hca, command),
            (Opcode::QueryMpt, _) => {
                command.answer(memory, memory.context(Role::Mpt, command.number)?)
            }
            (Opcode::Sw2HwEq, _) => self.create_eq(hca, command),
            (Opcode::Sw2HwCq, _) => self.create_cq(hca, command),
            (Opcode::ModifyCq, _) => self.resize_cq(hca, command),
            (Opcode::Sw2HwSrq, _) => self.create_srq(hca, command),
            (Opcode::QuerySrq, _) => self.query_srq(hca, command),
            (Opcode::Rst2InitQp, _) => self.create_qp(hca, command),
            (
                Opcode::Init2InitQp
                | Opcode::Init2RtrQp
                | Opcode::Rtr2RtsQp
                | Opcode::Rts2RtsQp
                | Opcode::SqErr2RtsQp
                | Opcode::Sqd2SqdQp
                | Opcode::Sqd2RtsQp,
                _,
            ) => self.modify_qp(hca, command),
            (Opcode::ToRstQp, _) => qp::reset(hca, command),
            (Opcode::QueryQp, _) => {
                command.answer(memory, qp::describe(hca, command.number).as_bytes())
            }
            _ => hca.run_shared(fabric, command),
        }
    }
}
