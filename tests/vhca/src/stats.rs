// SPDX-License-Identifier: GPL-2.0

//! What `vhcactl stats` prints.

use std::collections::BTreeMap;

use serde_json::{json, Value};

use crate::card::Card;
use crate::fabric::Fabric;

impl Card {
    /// The card's state and counters.
    pub fn stats(&self, fabric: &Fabric) -> Value {
        let (hca, memory) = (&self.hca, &self.hca.memory);
        let mut counters = memory.journal.counters().clone();
        counters.interrupts = hca.interrupts.signalled;
        let [firmware_bytes, auxiliary_bytes, icm_bytes] = memory.icm.mapped_bytes();
        let tables: BTreeMap<_, _> = memory
            .profile
            .tables
            .iter()
            .map(|table| (table.name, table))
            .collect();
        let ports = hca.ports.iter().map(|&id| fabric.port(id));
        let ports: Vec<_> = ports
            .map(|port| json!({"state": format!("{:?}", port.state()), "lid": port.lid()}))
            .collect();
        json!({
            "card": self.place.index,
            "model": self.options.model.to_string(),
            "stage": hca.stage,
            "dead": self.dead,
            "bus_master": memory.bus.bus_master,
            "ports": ports,
            "counters": counters,
            "objects": hca.census(),
            "dma_mapped_bytes": memory.bus.mapped_bytes(),
            "firmware_mapped_bytes": firmware_bytes,
            "icm_aux_mapped_bytes": auxiliary_bytes,
            "icm_mapped_bytes": icm_bytes,
            "icm_size": memory.icm.size,
            "profile": {
                "tables": tables,
                "multicast_hash_size": memory.profile.multicast_hash_size,
                "uars": memory.profile.uars.end,
                "settings": memory.profile.settings,
            },
            "struck_command": hca.faults.struck.map(|opcode| opcode.name()),
            "hanging_commands": hca.faults.hanging.len(),
        })
    }
}
