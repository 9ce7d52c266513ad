// SPDX-License-Identifier: GPL-2.0

//! Works out what must change on each link. Nothing here sends a Set.

use super::{
    driver::{Driver, Hold},
    fabric::{Fabric, Link},
    port::Port,
    report::Entry,
    smp::Client,
    tables::{self, Block},
    wish::Wish,
};
use anyhow::Result;
use port_policy::{Mask, Modes, Speeds, Widths};
use std::{collections::BTreeSet, fmt::Display};

/// One end of a link, as it is to be.
pub struct End<'a> {
    pub index: usize,
    pub port: &'a Port,
    wish: &'a Wish,
    pub modes: Modes,
    /// What the driver holds now and is to hold, if the port is one of its own.
    pub hold: Option<(Hold, Hold)>,
    /// These two only if they differ.
    pub high_limit: Option<u8>,
    pub blocks: Vec<Block>,
}

impl End<'_> {
    pub fn changes_modes(&self) -> bool {
        self.modes != self.port.status.enabled
    }

    fn leave_modes(&mut self) {
        self.modes = self.port.status.enabled;
        self.hold = self.hold.map(|(held, _)| (held, held));
    }

    fn change<T: Display + PartialEq>(
        &self,
        setting: &'static str,
        from: T,
        to: T,
    ) -> Option<Entry> {
        (from != to).then(|| Entry::Change {
            port: self.port.name.clone(),
            setting,
            from: Some(from.to_string()),
            to: Some(to.to_string()),
        })
    }

    pub fn mode_changes(&self) -> Vec<Entry> {
        let enabled = self.port.status.enabled;
        let changes = [
            self.change(Speeds::SETTING, enabled.speeds, self.modes.speeds),
            self.change(Widths::SETTING, enabled.widths, self.modes.widths),
            self.hold
                .and_then(|(from, to)| self.change("the driver's hold", from, to)),
        ];
        changes.into_iter().flatten().collect()
    }

    pub fn lane_changes(&self) -> Vec<Entry> {
        let tables = self
            .blocks
            .chunk_by(|a, b| a.setting == b.setting)
            .map(|blocks| Entry::Change {
                port: self.port.name.clone(),
                setting: blocks[0].setting,
                from: None,
                to: None,
            });
        let limit = self
            .high_limit
            .and_then(|to| self.change("high_limit", self.port.status.info.high_limit(), to));
        tables.chain(limit).collect()
    }
}

pub struct LinkChange<'a> {
    pub near: End<'a>,
    pub far: Option<End<'a>>,
    /// What the link runs at and should come back at, if it must be retrained.
    pub retrain: Option<(Modes, Modes)>,
}

impl<'a> LinkChange<'a> {
    pub fn ends(&self) -> impl Iterator<Item = &End<'a>> {
        [&self.near].into_iter().chain(&self.far)
    }

    /// What the far end enables now, and is to enable.
    ///
    /// Of a peer that does not answer, only so much is sure: what the link runs at, and SDR.
    fn far_modes(&self, active: Modes) -> (Modes, Modes) {
        let sure = Modes {
            speeds: Speeds(active.speeds.0 | 1),
            ..active
        };
        self.far
            .as_ref()
            .map_or((sure, sure), |far| (far.port.status.enabled, far.modes))
    }

    /// What the link would train to once both ends are set.
    pub fn expected(&self) -> Option<Modes> {
        let (_, far) = self.far_modes(self.near.port.status.active?);
        (self.near.modes & far).best()
    }

    pub fn retraining(&self, from: Modes, to: Modes) -> Entry {
        let peer = self.far.as_ref().map(|far| far.port.name.clone());
        Entry::Retrain {
            port: self.near.port.name.clone(),
            peer,
            from,
            to,
        }
    }

    /// All that carrying it out would do.
    pub fn actions(&self) -> Vec<Entry> {
        let changes = self
            .ends()
            .flat_map(|end| [end.mode_changes(), end.lane_changes()])
            .flatten();
        changes
            .chain(self.retrain.map(|(from, to)| self.retraining(from, to)))
            .collect()
    }

    /// Decides whether the link is retrained, or refuses masks under which it could not train.
    fn settle(&mut self, remarks: &mut Vec<Entry>) {
        let Some(active) = self.near.port.status.active else {
            return;
        };
        let speed = self.ends().any(|end| end.wish.aspects().speed);
        let width = self.ends().any(|end| end.wish.aspects().width);
        if !speed && !width {
            return;
        }
        let (far_before, far_after) = self.far_modes(active);
        let (before, after) = (
            self.near.port.status.enabled & far_before,
            self.near.modes & far_after,
        );
        let Some(best) = after.best() else {
            remarks.push(self.refusal(far_after));
            self.near.leave_modes();
            self.far.iter_mut().for_each(End::leave_modes);
            return;
        };

        let insistent = self.ends().any(|end| end.wish.insistent);
        if speed && must_retrain(active.speeds, before.speeds, after.speeds, insistent)
            || width && must_retrain(active.widths, before.widths, after.widths, insistent)
        {
            self.retrain = Some((active, best));
        } else if active.is_below(best) {
            let name = &self.near.port.name;
            let message = format!("{name} runs at {active}, though both ends enable {best}; check the cable, or try --retrain");
            remarks.push(Entry::Note { message });
        }
        if let Some(far) = &self.far {
            for (end, peer) in [(&self.near, far), (far, &self.near)] {
                let asked = end.wish.aspects();
                remarks.extend(held_back(end, peer, |modes| modes.speeds).filter(|_| asked.speed));
                remarks.extend(held_back(end, peer, |modes| modes.widths).filter(|_| asked.width));
            }
        }
    }

    fn refusal(&self, far_modes: Modes) -> Entry {
        let near = &self.near;
        let (end, peer, peer_modes) = match &self.far {
            Some(far) if far.changes_modes() => (far, near.port.name.to_string(), near.modes),
            Some(far) => (near, far.port.name.to_string(), far_modes),
            None => (near, "its silent peer".to_owned(), far_modes),
        };
        let cause = format!(
            "{} is refused: it has nothing in common with the {peer_modes} of {peer}",
            end.modes
        );
        Entry::failure(&end.port.name, cause)
    }
}

/// A link that already runs below what its ends enable has a fault that retraining seldom mends.
fn must_retrain<M: Mask>(active: M, before: M, after: M, insistent: bool) -> bool {
    let could_rise = active.rank() < after.rank();
    !after.contains(active) || could_rise && (insistent || before.rank() < after.rank())
}

fn held_back<M: Mask>(end: &End, peer: &End, mask: fn(Modes) -> M) -> Option<Entry> {
    let (wanted, reached) = (mask(end.modes).best(), mask(end.modes & peer.modes).best());
    let is_raised = end.wish.listed || wanted.rank() > mask(end.port.status.enabled).rank();
    (is_raised && wanted != reached).then(|| Entry::HeldBack {
        port: end.port.name.clone(),
        peer: peer.port.name.clone(),
        wanted: wanted.to_string(),
        reached: reached.to_string(),
        peer_could: mask(peer.port.status.supported).contains(wanted),
    })
}

pub struct Changes<'a> {
    /// The links that have something to change, nearest first.
    pub links: Vec<LinkChange<'a>>,
    /// What cannot be had, and why.
    pub remarks: Vec<Entry>,
}

impl<'a> Changes<'a> {
    pub fn find(
        client: &mut Client,
        driver: &Driver,
        fabric: &'a Fabric,
        wishes: &'a [Wish],
    ) -> Result<Self> {
        let (mut links, mut remarks, mut notes) = (Vec::new(), Vec::new(), BTreeSet::new());
        for Link { near, far } in fabric.links() {
            let mut end = |index: usize| {
                let (port, wish) = (&fabric.ports[index], &wishes[index]);
                let mut end = End {
                    index,
                    port,
                    wish,
                    modes: port.status.enabled,
                    hold: driver
                        .held(port.name.key())?
                        .map(|held| (held, wish.hold(held))),
                    high_limit: wish
                        .settings
                        .high_limit
                        .filter(|&limit| limit != port.status.info.high_limit()),
                    blocks: Vec::new(),
                };
                match wish.modes(&port.status) {
                    Ok(modes) => end.modes = modes,
                    Err(cause) => {
                        end.leave_modes();
                        remarks.push(Entry::failure(&port.name, cause));
                    }
                }
                match differing(
                    client,
                    port,
                    tables::blocks(port, &wish.settings, &mut notes),
                ) {
                    Ok(blocks) => end.blocks = blocks,
                    Err(cause) => remarks.push(Entry::failure(&port.name, cause)),
                }
                anyhow::Ok(end)
            };
            let mut link = LinkChange {
                near: end(near)?,
                far: far.map(end).transpose()?,
                retrain: None,
            };
            link.settle(&mut remarks);
            if !link.actions().is_empty() {
                links.push(link);
            }
        }
        remarks.extend(notes.into_iter().map(|message| Entry::Note { message }));
        Ok(Self { links, remarks })
    }
}

fn differing(client: &mut Client, port: &Port, blocks: Vec<Block>) -> Result<Vec<Block>> {
    let mut differing = Vec::new();
    for block in blocks {
        if block.differs(client, port)? {
            differing.push(block);
        }
    }
    Ok(differing)
}
