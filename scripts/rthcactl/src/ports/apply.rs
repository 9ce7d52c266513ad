// SPDX-License-Identifier: GPL-2.0

//! Carries the changes out, in an order that never cuts our own way.
//!
//! Masks count only when a link trains, so all are set while every link is up. Links are then
//! retrained farthest first, each from its near end.

use super::{
    changes::{End, LinkChange},
    driver::{Driver, Hold},
    port::{Port, State},
    report::{Entry, UNDONE},
    smp::Client,
};
use anyhow::{ensure, Result};
use port_policy::{Mask, Modes};
use std::{
    collections::HashSet,
    thread,
    time::{Duration, Instant},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Outcome {
    pub entries: Vec<Entry>,
    /// The ports that took a change, or whose link was retrained without one.
    pub corrected: HashSet<usize>,
}

struct Applier<'a, 'c> {
    client: &'a mut Client<'c>,
    driver: &'a Driver,
    outcome: Outcome,
}

/// Waits up to `patience` for the retrained links to be back.
pub fn apply(
    client: &mut Client,
    driver: &Driver,
    links: &[LinkChange],
    patience: Duration,
) -> Outcome {
    let mut applier = Applier {
        client,
        driver,
        outcome: Outcome::default(),
    };
    let mut set = Vec::new();
    for link in links.iter().rev() {
        link.ends().for_each(|end| applier.set_lanes(end));
        if applier.set_link(link).is_some() {
            set.push(link);
        }
    }
    let retrained: Vec<_> = set
        .iter()
        .filter_map(|link| Some((link, applier.retrain(link)?)))
        .collect();
    let deadline = Instant::now() + patience;
    for (link, modes) in retrained.into_iter().rev() {
        applier.await_link(link, modes, deadline);
    }
    for end in set
        .iter()
        .flat_map(|link| link.ends())
        .filter(|end| end.changes_modes())
    {
        if end
            .port
            .read(applier.client)
            .is_ok_and(|now| now.enabled != end.modes)
        {
            applier
                .outcome
                .entries
                .push(Entry::failure(&end.port.name, UNDONE));
        }
    }
    applier.outcome
}

impl Applier<'_, '_> {
    /// Runs a step on a port, and reports its failure.
    fn attempt<T>(
        &mut self,
        port: &Port,
        step: impl FnOnce(&mut Client, &Driver) -> Result<T>,
    ) -> Option<T> {
        let result = step(self.client, self.driver);
        result
            .map_err(|cause| self.outcome.entries.push(Entry::failure(&port.name, cause)))
            .ok()
    }

    fn record(&mut self, end: &End, changes: Vec<Entry>) {
        if !changes.is_empty() {
            self.outcome.corrected.insert(end.index);
        }
        self.outcome.entries.extend(changes);
    }

    fn set_lanes(&mut self, end: &End) {
        let done = self.attempt(end.port, |client, _| {
            end.blocks
                .iter()
                .try_for_each(|block| block.write(client, end.port))?;
            end.high_limit.map_or(Ok(()), |limit| {
                end.port.edit(client, |info| info.with_high_limit(limit))
            })
        });
        if done.is_some() {
            self.record(end, end.lane_changes());
        }
    }

    /// Sets both ends, so that the link could train after any one step.
    fn set_link(&mut self, link: &LinkChange) -> Option<()> {
        let near = &link.near;
        let Some(far) = &link.far else {
            return self.set_end(near);
        };
        let before = near.port.status.enabled;
        let needs_bridge = near.changes_modes() && (before & far.modes).best().is_none();
        if needs_bridge {
            self.enable(near.port, before | near.modes, Hold::default())?;
        }
        if self.set_end(far).is_none() {
            if needs_bridge {
                self.enable(near.port, before, near.hold.unwrap_or_default().0);
            }
            return None;
        }
        self.set_end(near)
    }

    fn set_end(&mut self, end: &End) -> Option<()> {
        let changes = end.mode_changes();
        if !changes.is_empty() {
            self.enable(end.port, end.modes, end.hold.unwrap_or_default().1)?;
        }
        self.record(end, changes);
        Some(())
    }

    fn enable(&mut self, port: &Port, modes: Modes, hold: Hold) -> Option<()> {
        self.attempt(port, |client, driver| {
            // First, since the driver would put what it holds into our Set as into any other.
            driver.hold(port.name.key(), hold)?;
            if port.read(client)?.enabled != modes {
                port.enable(client, modes)?;
                let now = port.read(client)?.enabled;
                ensure!(
                    now == modes,
                    "it was set to {modes}, but enables {now}. Unless rthca on its host holds it, {UNDONE}"
                );
            }
            Ok(())
        })
    }

    /// Returns what the link ran at and should come back at, if it is now training.
    fn retrain(&mut self, link: &LinkChange) -> Option<(Modes, Modes)> {
        let near = link.near.port;
        let (from, to) = (near.status.active?, link.expected()?);
        if link.retrain.is_none() && !link.ends().any(End::changes_modes) {
            return None;
        }
        let now = self.attempt(near, |client, _| {
            Self::follow_eager_agents(client, link, to)
        })?;
        link.retrain?;
        if now == Some(to) {
            self.outcome.entries.push(link.retraining(from, to));
            return None;
        }
        self.attempt(near, |client, _| near.retrain(client))?;
        if !link.ends().any(End::changes_modes) {
            self.outcome
                .corrected
                .extend(link.ends().map(|end| end.index));
        }
        Some((from, to))
    }

    /// Returns what the link runs at now that its masks are set.
    ///
    /// Some agents, such as ibsim's, switch a link as soon as a mask is set, and to that mask's
    /// best, whatever the peer enables. There the end that limits the link must be set last.
    fn follow_eager_agents(
        client: &mut Client,
        link: &LinkChange,
        to: Modes,
    ) -> Result<Option<Modes>> {
        let near = link.near.port;
        let now = near.read(client)?.active;
        let set_last = link.ends().find(|end| end.changes_modes());
        if now == Some(to) || set_last.is_none_or(|end| end.modes.best() != now) {
            return Ok(now);
        }
        for end in link.ends() {
            let Modes { speeds, widths } = end.modes;
            let limiting = Modes {
                speeds: Some(speeds)
                    .filter(|speeds| speeds.best() == to.speeds)
                    .unwrap_or_default(),
                widths: Some(widths)
                    .filter(|widths| widths.best() == to.widths)
                    .unwrap_or_default(),
            };
            if limiting != Modes::default() {
                end.port.enable(client, limiting)?;
            }
        }
        Ok(near.read(client)?.active)
    }

    fn await_link(&mut self, link: &LinkChange, (from, to): (Modes, Modes), deadline: Instant) {
        let port = link.near.port;
        // A port may still show its old link for a moment.
        let mut has_dropped = false;
        let status = loop {
            let status = port.read(self.client).ok();
            let state = status.map_or(State::Down, |status| status.state);
            let is_back = state >= port.status.state;
            has_dropped |= !is_back || status.is_some_and(|status| status.active != Some(from));
            if has_dropped && is_back || Instant::now() >= deadline {
                break status;
            }
            thread::sleep(POLL_INTERVAL);
        };
        let active = status.and_then(|status| status.active);
        self.outcome
            .entries
            .push(link.retraining(from, active.unwrap_or(to)));
        let remark = match active {
            None => Entry::failure(&port.name, "its link is not back yet; see --wait"),
            Some(active) if active != to && link.far.is_some() => Entry::failure(
                &port.name,
                format_args!("its link came back at {active}, not {to}"),
            ),
            Some(_) if status.is_some_and(|status| status.state < port.status.state) => {
                Entry::Note {
                    message: format!("{} is up, and waits for the subnet manager", port.name),
                }
            }
            Some(_) => return,
        };
        self.outcome.entries.push(remark);
    }
}
