// SPDX-License-Identifier: GPL-2.0

//! Matches a policy against the ports that were found.

use super::{driver::Hold, fabric::Fabric, port::Status, report::Entry};
use anyhow::{ensure, Result};
use port_policy::{Guid, Mask, Modes, Policy, Selector, Settings};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};

/// Something that is true or not of the speed and of the width, each on its own.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Aspects {
    pub speed: bool,
    pub width: bool,
}

/// What is wanted of one port.
#[derive(Clone, Copy, Default)]
pub struct Wish {
    pub settings: Settings,
    /// Whether the file names the port.
    pub listed: bool,
    /// Which of the settings the driver is not to hold.
    pub released: Aspects,
    /// Whether a link that runs below what its ends already enable is worth retraining.
    pub insistent: bool,
}

impl Wish {
    /// Which masks it asks for.
    pub fn aspects(&self) -> Aspects {
        Aspects {
            speed: self.settings.speed.is_some_and(|speeds| !speeds.is_empty()),
            width: self.settings.width.is_some_and(|widths| !widths.is_empty()),
        }
    }

    /// What the port is to enable.
    pub fn modes(&self, status: &Status) -> Result<Modes> {
        fn mask<M: Mask>(wanted: Option<M>, supported: M, enabled: M) -> Result<M> {
            let Some(wanted) = wanted.filter(|wanted| !wanted.is_empty()) else {
                return Ok(enabled);
            };
            ensure!(
                !(wanted & supported).is_empty(),
                "{} {wanted} is refused: the port supports only {supported}",
                M::SETTING
            );
            Ok(wanted & supported)
        }
        let Status {
            supported, enabled, ..
        } = status;
        Ok(Modes {
            speeds: mask(self.settings.speed, supported.speeds, enabled.speeds)?,
            widths: mask(self.settings.width, supported.widths, enabled.widths)?,
        })
    }

    /// What the driver is to hold, if it now holds `held`.
    pub fn hold(&self, held: Hold) -> Hold {
        let Settings { speed, width, .. } = self.settings;
        Hold {
            speed: if self.released.speed {
                0
            } else {
                speed.map_or(held.speed, Hold::speed_mask)
            },
            width: if self.released.width {
                0
            } else {
                width.map_or(held.width, u8::from)
            },
        }
    }
}

/// A wish for each of the fabric's ports.
pub fn wishes(policy: &Policy, fabric: &Fabric) -> Result<Vec<Wish>, port_policy::Error> {
    let wishes = fabric.ports.iter().map(|port| {
        let guids = [port.name.guid, port.name.node_guid];
        let verdict = policy.verdict(&guids, port.name.port)?;
        Ok(Wish {
            settings: verdict.settings,
            listed: verdict.listed,
            ..Wish::default()
        })
    });
    wishes.collect()
}

/// The ports that the file names and the fabric lacks, in the order of their lines.
pub fn missing(policy: &Policy, fabric: &Fabric) -> Vec<Entry> {
    let mut present = HashMap::<Guid, BTreeSet<u8>>::new();
    for port in &fabric.ports {
        for guid in [port.name.guid, port.name.node_guid] {
            present.entry(guid).or_default().insert(port.name.port);
        }
    }
    let mut missing = Vec::new();
    for (line, selector) in policy.selectors() {
        let Some(numbers) = present.get(&selector.guid) else {
            missing.push((line, selector.to_string()));
            continue;
        };
        let absent: Vec<u8> = selector
            .ports
            .clone()
            .into_iter()
            .flatten()
            .filter(|port| !numbers.contains(port))
            .collect();
        for run in absent.chunk_by(|port, next| port + 1 == *next) {
            let ports = Some(run[0]..=run[run.len() - 1]);
            missing.push((
                line,
                Selector {
                    guid: selector.guid,
                    ports,
                }
                .to_string(),
            ));
        }
    }
    missing.sort();
    missing
        .into_iter()
        .map(|(line, ports)| Entry::Missing { line, ports })
        .collect()
}
