// SPDX-License-Identifier: GPL-2.0

//! The SL-to-VL and VL arbitration tables, fitted to a port as opensm fits them.

use super::{port::Port, smp::Client};
use anyhow::{ensure, Context, Result};
use hw::common::subnet::{attribute, Data};
use port_policy::{Arbitration, Settings, DROP_LANE};
use std::collections::BTreeSet;

/// PortInfo's code for a port with one data lane, which has nothing to arbitrate.
const ONE_LANE: u8 = 1;
const ENTRIES_PER_BLOCK: usize = 32;

/// As much of a table as one datagram carries.
pub struct Block {
    pub setting: &'static str,
    attribute: u16,
    modifier: u32,
    bytes: Vec<u8>,
}

impl Block {
    pub fn differs(&self, client: &mut Client, port: &Port) -> Result<bool> {
        let now: Data = client
            .get(&port.agent.route, self.attribute, self.modifier)
            .context(self.setting)?;
        Ok(!now.starts_with(&self.bytes))
    }

    pub fn write(&self, client: &mut Client, port: &Port) -> Result<()> {
        let mut data = [0; size_of::<Data>()];
        data[..self.bytes.len()].copy_from_slice(&self.bytes);
        client
            .set(&port.agent.route, self.attribute, self.modifier, data)
            .context(self.setting)?;
        ensure!(
            !self.differs(client, port)?,
            "it does not take the {} table",
            self.setting
        );
        Ok(())
    }
}

struct Fitter<'a> {
    port: &'a Port,
    /// They name no port, since they hold for many alike.
    notes: &'a mut BTreeSet<String>,
    blocks: Vec<Block>,
}

/// The blocks that `settings` asks of a port. There are none while its link is down, since the
/// lanes that it will run are not known.
pub fn blocks(port: &Port, settings: &Settings, notes: &mut BTreeSet<String>) -> Vec<Block> {
    let info = &port.status.info;
    let mut fitter = Fitter {
        port,
        notes,
        blocks: Vec::new(),
    };
    if port.status.active.is_some() {
        if let Some(lanes) = settings.sl2vl {
            fitter.sl_to_vl(lanes);
        }
        for (setting, table, first_block, entries) in [
            (
                "vlarb_low",
                &settings.vlarb_low,
                1,
                info.low_arbitration_entries(),
            ),
            (
                "vlarb_high",
                &settings.vlarb_high,
                3,
                info.high_arbitration_entries(),
            ),
        ] {
            if let Some(table) = table.as_ref().filter(|_| info.lanes() != ONE_LANE) {
                fitter.arbitration(setting, table, first_block, entries.into());
            }
        }
    }
    fitter.blocks
}

impl Fitter<'_> {
    /// Folds a lane onto those that the link runs.
    fn lane(&mut self, lane: u8, is_used: bool) -> u8 {
        let last = (1 << (self.port.status.info.operational_lanes().clamp(1, 5) - 1)) - 1;
        if lane == DROP_LANE {
            return lane;
        }
        if lane > last && is_used {
            self.notes.insert(format!(
                "on links that run no lane above VL{last}, higher lanes wrap around"
            ));
        }
        lane & last
    }

    fn sl_to_vl(&mut self, lanes: [u8; 16]) {
        if !self.port.agent.maps_service_levels {
            self.notes
                .insert("ports that cannot map service levels get no sl2vl".into());
            return;
        }
        let lanes = lanes.map(|lane| self.lane(lane, true));
        let bytes: Vec<u8> = lanes
            .chunks(2)
            .map(|pair| (pair[0] << 4) | pair[1])
            .collect();
        // A switch has a table for each port that a packet can come from.
        let output = self.port.name.port;
        let modifiers = match self.port.agent.switch_ports {
            Some(ports) => (0..=ports)
                .map(|input| u32::from_be_bytes([0, 0, input, output]))
                .collect(),
            None => vec![0],
        };
        self.blocks
            .extend(modifiers.into_iter().map(|modifier| Block {
                setting: "sl2vl",
                attribute: attribute::SL_TO_VL_TABLE,
                modifier,
                bytes: bytes.clone(),
            }));
    }

    fn arbitration(
        &mut self,
        setting: &'static str,
        table: &Arbitration,
        first_block: u32,
        entries: usize,
    ) {
        let (kept, dropped) = table.split_at(entries.min(table.len()));
        if dropped.iter().any(|&[_, weight]| weight != 0) {
            self.notes.insert(format!(
                "ports with room for {entries} entries get no more of {setting}"
            ));
        }
        for (number, entries) in (first_block..).zip(kept.chunks(ENTRIES_PER_BLOCK)) {
            let bytes = entries
                .iter()
                .flat_map(|&[lane, weight]| [self.lane(lane, weight != 0), weight])
                .collect();
            self.blocks.push(Block {
                setting,
                attribute: attribute::VL_ARBITRATION_TABLE,
                modifier: (number << 16) | u32::from(self.port.name.port),
                bytes,
            });
        }
    }
}
