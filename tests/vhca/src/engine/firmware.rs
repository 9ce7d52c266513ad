// SPDX-License-Identifier: GPL-2.0

//! The firmware's stages, and the commands that are the same on every family.

use hw::common::{
    mad_ifc, MadIfcModifier, MttEntry, Opcode, PageMapping, Status, WriteMttHeader, MAD_SIZE,
};
use hw::Layout;
use serde::Serialize;
use zerocopy::IntoBytes;

use super::icm::{Area, Icm};
use super::{Command, Hca, Outcome, Profile, Refusal, Role, CARD_MEMORY};
use crate::fabric::Fabric;
use crate::journal::{known_bits_only, Breach};
use crate::{breach, refuse_unless, require};

/// How far the firmware has been brought up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// After a reset.
    Boot,
    /// After `RUN_FW` or `SYS_EN`.
    Running,
    /// After `INIT_HCA`.
    Open,
}

impl Stage {
    /// Refuses a command that does not suit this stage.
    pub fn admit(self, opcode: Opcode) -> Result<(), Refusal> {
        use Opcode::*;
        let stages = match opcode {
            QueryFw | Nop => Self::Boot..=Self::Open,
            SysEn | MapFa | RunFw => Self::Boot..=Self::Boot,
            EnableLam | DisableLam | UnmapFa | SysDis => Self::Boot..=Self::Running,
            SetIcmSize | MapIcmAux | UnmapIcmAux | InitHca => Self::Running..=Self::Running,
            QueryDevCap | QueryDdr | QueryAdapter | QueryPort | QueryFunc | ModStatCfg | MapIcm
            | UnmapIcm => Self::Running..=Self::Open,
            _ => Self::Open..=Self::Open,
        };
        refuse_unless!(
            stages.contains(&self),
            BadSystemState,
            "the firmware's stage is {self:?}"
        );
        Ok(())
    }
}

impl Hca {
    /// Runs a command that no family has its own form of.
    pub fn run_shared(&mut self, fabric: &mut Fabric, command: &Command) -> Outcome {
        let memory = &mut self.memory;
        match command.opcode {
            Opcode::Nop | Opcode::SyncTpt => Ok(0),
            Opcode::QueryAdapter => command.answer(memory, memory.spec.adapter.as_bytes()),
            Opcode::CloseHca => {
                self.close(fabric);
                Ok(0)
            }
            Opcode::ClosePort => {
                fabric.close(self.port(command.number)?);
                Ok(0)
            }
            Opcode::MadIfc => self.process_mad(fabric, command),
            Opcode::Hw2SwMpt => {
                let context = memory.destroy_region(command.number)?;
                command.hand_back(memory, &context)
            }
            Opcode::MapEq => self.map_eq(command),
            Opcode::Hw2SwEq => self.destroy_eq(command),
            Opcode::Hw2SwCq => self.destroy_cq(command),
            Opcode::Hw2SwSrq => self.destroy_srq(command),
            Opcode::ArmSrq => {
                let limit = u16::try_from(command.input)
                    .map_err(|_| breach!("the limit has more than 16 bits"))?;
                self.srq(command.number)?.0.limit = limit;
                Ok(0)
            }
            Opcode::Rts2SqdQp => self.drain_qp(command),
            Opcode::ToErrQp => self.stop_qp(command),
            Opcode::ToRstQp => self.reset_qp(command).map(|_| 0),
            Opcode::MgidHash => self.hash_group(command),
            Opcode::ReadMcg => self.read_group(command),
            Opcode::WriteMcg => self.write_group(command),
            _ if memory.spec.card_memory.is_none() => self.run_icm_command(command),
            _ => Err(unsupported()),
        }
    }

    fn run_icm_command(&mut self, command: &Command) -> Outcome {
        let mappings = match command.opcode {
            Opcode::MapFa | Opcode::MapIcmAux | Opcode::MapIcm => {
                let bytes = command
                    .read_bytes(&self.memory, command.number as usize * PageMapping::SIZE)?;
                let mappings = bytes
                    .chunks(PageMapping::SIZE)
                    .map(PageMapping::from_prefix);
                mappings.map(known_bits_only).collect::<Result<_, _>>()?
            }
            _ => Vec::new(),
        };
        let (icm, bus, spec) = (&mut self.memory.icm, &self.memory.bus, &self.memory.spec);
        let mut mappings = mappings.into_iter();
        match command.opcode {
            Opcode::MapFa => {
                mappings.try_for_each(|mapping| icm.add_to(Area::Firmware, mapping, bus))?
            }
            Opcode::RunFw => {
                let (given, needed) = (icm.pages_in(Area::Firmware), spec.firmware_pages);
                refuse_unless!(
                    given >= needed,
                    BadSystemState,
                    "the firmware area has {given} pages of {needed}"
                );
                self.stage = Stage::Running;
            }
            // The firmware stops, and with it goes all that it had been lent.
            Opcode::UnmapFa => (*icm, self.stage) = (Icm::default(), Stage::Boot),
            Opcode::SetIcmSize => {
                refuse_unless!(
                    command.input <= spec.max_icm_size,
                    ExceedsLimit,
                    "{:#x} bytes are too many",
                    command.input
                );
                icm.size = command.input;
                return Ok(icm.auxiliary_pages());
            }
            Opcode::MapIcmAux => {
                mappings.try_for_each(|mapping| icm.add_to(Area::Auxiliary, mapping, bus))?
            }
            Opcode::UnmapIcmAux => icm.clear(Area::Auxiliary),
            Opcode::MapIcm => {
                let (given, needed) = (icm.pages_in(Area::Auxiliary), icm.auxiliary_pages().max(1));
                refuse_unless!(
                    given >= needed,
                    BadSystemState,
                    "the auxiliary area has {given} pages of {needed}"
                );
                mappings.try_for_each(|mapping| icm.map(mapping, bus, spec.lax_icm))?;
            }
            Opcode::UnmapIcm => icm.unmap(command.input, command.number)?,
            _ => return Err(unsupported()),
        }
        Ok(0)
    }

    /// Runs `INIT_HCA`. `card_memory` is how much on-card memory the firmware leaves for tables.
    pub fn start_within(&mut self, mut profile: Profile, card_memory: Option<u64>) -> Outcome {
        let memory = &mut self.memory;
        profile.lay_out(
            card_memory.map_or(0..memory.icm.size, |size| CARD_MEMORY..CARD_MEMORY + size),
        )?;
        let groups = profile.table(Role::Multicast)?;
        let hashed = u64::from(profile.multicast_hash_size);
        require!(
            hashed.is_power_of_two() && Some(hashed) <= groups.entries,
            "the multicast hash has {hashed} entries"
        );
        for table in &profile.tables {
            let needed = if table.role == Role::Multicast {
                hashed
            } else {
                table.reserved
            };
            let mapped = if needed == 0 {
                Ok(())
            } else {
                memory.check_table(table.base, needed * table.entry_size)
            };
            mapped.map_err(|breach| {
                breach.during(format_args!("the first {needed} entries of {}", table.name))
            })?;
        }
        (memory.profile, self.stage) = (profile, Stage::Open);
        Ok(0)
    }

    /// Runs `INIT_HCA` on a card with ICM.
    pub fn start(&mut self, profile: Profile) -> Outcome {
        self.start_within(profile, None)
    }

    /// Drops every object, as `CLOSE_HCA` does.
    fn close(&mut self, fabric: &mut Fabric) {
        self.ports.iter().for_each(|&port| fabric.close(port));
        self.memory.close();
        self.objects = Default::default();
        self.faults.hanging.clear();
        self.stage = Stage::Running;
    }

    /// Returns to the state at power-on. On-card memory keeps what it holds.
    pub fn reset(&mut self, fabric: &mut Fabric) {
        self.close(fabric);
        self.ports.iter().for_each(|&port| fabric.reset(port));
        (self.memory.icm, self.commands, self.stage) =
            (Icm::default(), Default::default(), Stage::Boot);
        self.interrupts.clear_pin();
    }

    /// Runs `WRITE_MTT`. `address` turns the mailbox's first word into a table address.
    pub fn write_mtt(&mut self, command: &Command, address: impl FnOnce(u64) -> u64) -> Outcome {
        let size = WriteMttHeader::SIZE + command.number as usize * MttEntry::SIZE;
        let mailbox = command.read_bytes(&self.memory, size)?;
        let first = address(known_bits_only(WriteMttHeader::from_prefix(&mailbox))?.first());
        let entries = &mailbox[WriteMttHeader::SIZE..];
        self.memory
            .profile
            .table(Role::Mtt)?
            .check_span(first, entries.len() as u64)?;
        self.memory.write_table(first, entries)?;
        Ok(0)
    }

    fn process_mad(&mut self, fabric: &mut Fabric, command: &Command) -> Outcome {
        let port = self.port(command.modifier::<MadIfcModifier>()?.port().into())?;
        let mut request = [0; MAD_SIZE];
        request.copy_from_slice(&command.read_bytes(&self.memory, MAD_SIZE)?);
        let response = fabric.mad_ifc(port, &request, command.variant & mad_ifc::IGNORE_MKEY == 0);
        command.answer(&self.memory, &response.ok_or(Status::BadPacket)?)
    }
}

fn unsupported() -> Refusal {
    Breach("this card has no such command".into()).with_status(Status::BadOpcode)
}
