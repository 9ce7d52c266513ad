// SPDX-License-Identifier: GPL-2.0

//! One pass over the fabric: find it, compare it with the policy, and perhaps change it.

use super::{
    apply::apply,
    changes::{Changes, LinkChange},
    driver::Driver,
    fabric::Fabric,
    memory::Memory,
    report::{Entry, Report},
    smp::Client,
    wish,
};
use anyhow::Result;
use port_policy::Policy;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Sweep {
    /// How long to wait for retrained links. `None` changes nothing.
    pub apply: Option<Duration>,
    /// Also retrain the links that run below what their ends enable.
    pub insistent: bool,
}

impl Sweep {
    /// A single pass starts from an empty `memory`, and so knows nothing of earlier policies.
    pub fn run(
        self,
        client: &mut Client,
        driver: &Driver,
        policy: &Policy,
        memory: &mut Memory,
    ) -> Result<Report> {
        let fabric = Fabric::discover(client)?;
        let mut wishes = wish::wishes(policy, &fabric)?;
        wishes
            .iter_mut()
            .for_each(|wish| wish.insistent = self.insistent);
        memory.revise(&fabric, &mut wishes);
        let Changes { links, remarks } = Changes::find(client, driver, &fabric, &wishes)?;

        let mut entries = match self.apply {
            None => links.iter().flat_map(LinkChange::actions).collect(),
            Some(patience) => {
                let mut outcome = apply(client, driver, &links, patience);
                let pending = links
                    .iter()
                    .flat_map(LinkChange::ends)
                    .map(|end| end.index)
                    .collect();
                outcome.entries.extend(memory.record(
                    &fabric,
                    &wishes,
                    &pending,
                    &outcome.corrected,
                    Instant::now(),
                ));
                outcome.entries
            }
        };
        entries.extend(remarks);
        entries.extend(wish::missing(policy, &fabric));
        entries.extend(
            fabric
                .gaps
                .iter()
                .cloned()
                .map(|message| Entry::Note { message }),
        );
        Ok(Report {
            applied: self.apply.is_some(),
            entries,
            ports: fabric.ports.len(),
            gets: client.gets,
            sets: client.sets,
        })
    }
}
