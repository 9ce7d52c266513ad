// SPDX-License-Identifier: GPL-2.0

//! `rthcactl ports show`.

use super::{
    driver::{Driver, Hold},
    fabric::Fabric,
    port::{Name, Port, State},
};
use crate::output::cell;
use anyhow::Result;
use port_policy::Modes;
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
struct End {
    #[serde(flatten)]
    name: Name,
    state: State,
    supported: Modes,
    enabled: Modes,
    active: Option<Modes>,
    /// Only for rthca's ports on this machine.
    held: Option<Hold>,
}

/// Why a link runs below what both its ends support.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Shortfall {
    /// It runs at the best that they enable.
    Capped,
    /// It runs below even that.
    Degraded,
}

#[derive(Serialize)]
struct Link {
    /// The one that is nearer to this machine first.
    ends: Vec<End>,
    /// The best that both ends support.
    possible: Option<Modes>,
    below: Option<Shortfall>,
}

#[derive(Serialize)]
pub struct Links {
    links: Vec<Link>,
    notes: Vec<String>,
}

impl End {
    fn new(port: &Port, driver: &Driver) -> Result<Self> {
        let status = port.status;
        Ok(Self {
            name: port.name.clone(),
            state: status.state,
            supported: status.supported,
            enabled: status.enabled,
            active: status.active,
            held: driver.held(port.name.key())?,
        })
    }
}

impl Link {
    fn new(ends: Vec<End>) -> Self {
        let [near, far] = ends.as_slice() else {
            return Self {
                ends,
                possible: None,
                below: None,
            };
        };
        let possible = (near.supported & far.supported).best();
        let below = near.active.zip(possible).and_then(|(active, possible)| {
            match active.is_below(possible) {
                true if active.is_below(near.enabled & far.enabled) => Some(Shortfall::Degraded),
                true => Some(Shortfall::Capped),
                false => None,
            }
        });
        Self {
            ends,
            possible,
            below,
        }
    }
}

impl Links {
    /// Leaves out the switches' ports that are down, unless `all` is set.
    pub fn new(fabric: Fabric, driver: &Driver, all: bool) -> Result<Self> {
        let mut links = Vec::new();
        for link in fabric.links() {
            let near = &fabric.ports[link.near];
            if all || !near.name.switch || near.status.state != State::Down {
                let ends = [link.near]
                    .into_iter()
                    .chain(link.far)
                    .map(|index| End::new(&fabric.ports[index], driver));
                links.push(Link::new(ends.collect::<Result<_>>()?));
            }
        }
        Ok(Self {
            links,
            notes: fabric.gaps,
        })
    }
}

impl fmt::Display for Links {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "PORT\tSTATE\tSUPPORTED\tENABLED\tACTIVE\tREMARK")?;
        for link in &self.links {
            for (end, lead) in link.ends.iter().zip(["", " `- "]) {
                let End {
                    name,
                    state,
                    supported,
                    enabled,
                    ..
                } = end;
                let below = link
                    .below
                    .zip(link.possible)
                    .filter(|_| lead.is_empty())
                    .map(|(why, possible)| match why {
                        Shortfall::Capped => format!("BELOW {possible}: capped"),
                        Shortfall::Degraded => format!("BELOW {possible}: degraded"),
                    });
                let held = end
                    .held
                    .filter(|&held| held != Hold::default())
                    .map(|held| format!("rthca holds {held}"));
                let remarks: Vec<String> = below.into_iter().chain(held).collect();
                let remarks = cell((!remarks.is_empty()).then(|| remarks.join("; ")));
                writeln!(
                    f,
                    "{lead}{name}\t{state:?}\t{supported}\t{enabled}\t{}\t{remarks}",
                    cell(end.active)
                )?;
            }
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "note: {note}"))
    }
}
