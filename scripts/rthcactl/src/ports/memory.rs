// SPDX-License-Identifier: GPL-2.0

//! What `watch` carries from one sweep to the next: which ports it has set, and how often.

use super::{
    fabric::Fabric,
    port::Key,
    report::{Entry, UNDONE},
    wish::{Aspects, Wish},
};
use port_policy::{Settings, Speeds, Widths};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

/// A port that must be corrected this often is in a fight with someone.
const MAX_CORRECTIONS: u32 = 3;
/// Corrections that lie further apart are for reboots, which reset a port.
const QUIET: Duration = Duration::from_secs(600);

struct History {
    settings: Settings,
    /// How often these settings were put in force since the last quiet spell, and when last.
    corrections: u32,
    corrected: Option<Instant>,
    abandoned: bool,
}

#[derive(Default)]
pub struct Memory {
    /// The masks that a policy has decided, and that go back to all that is supported without it.
    pub governed: BTreeMap<Key, Aspects>,
    histories: HashMap<Key, History>,
}

impl Memory {
    /// Gives the abandoned ports another chance.
    pub fn forgive(&mut self) {
        for history in self.histories.values_mut() {
            (history.corrections, history.abandoned) = (0, false);
        }
    }

    /// Restores the ports whose lines are gone, and leaves the abandoned ones alone.
    pub fn revise(&mut self, fabric: &Fabric, wishes: &mut [Wish]) {
        for (port, wish) in fabric.ports.iter().zip(wishes) {
            let key = port.name.key();
            let (asked, governed) = (
                wish.aspects(),
                self.governed.get(&key).copied().unwrap_or_default(),
            );
            let settings = wish.settings;
            wish.released = Aspects {
                speed: governed.speed && settings.speed.is_none(),
                width: governed.width && settings.width.is_none(),
            };
            wish.settings.speed = settings
                .speed
                .or(wish.released.speed.then_some(Speeds::ALL));
            wish.settings.width = settings
                .width
                .or(wish.released.width.then_some(Widths::ALL));
            // A port stays governed until it has been restored.
            self.govern(
                key,
                Aspects {
                    speed: asked.speed || wish.released.speed,
                    width: asked.width || wish.released.width,
                },
            );

            let fresh = History {
                settings,
                corrections: 0,
                corrected: None,
                abandoned: false,
            };
            let history = self.histories.entry(key).or_insert(History { ..fresh });
            // The subnet manager may have raised the masks already, without retraining the link.
            wish.insistent |= history.settings != settings;
            if history.settings != settings {
                *history = fresh;
            }
            if history.abandoned {
                *wish = Wish::default();
            }
        }
    }

    fn govern(&mut self, key: Key, aspects: Aspects) {
        match aspects == Aspects::default() {
            true => self.governed.remove(&key),
            false => self.governed.insert(key, aspects),
        };
    }

    /// Takes note of a sweep, in which the `pending` ports had something to change, and returns
    /// what there is to say about ports that do not stay as they are set.
    pub fn record(
        &mut self,
        fabric: &Fabric,
        wishes: &[Wish],
        pending: &HashSet<usize>,
        corrected: &HashSet<usize>,
        now: Instant,
    ) -> Vec<Entry> {
        let mut remarks = Vec::new();
        for (index, (port, wish)) in fabric.ports.iter().zip(wishes).enumerate() {
            let key = port.name.key();
            let is_corrected = corrected.contains(&index);
            if wish.released != Aspects::default() && (is_corrected || !pending.contains(&index)) {
                let asked = wish.aspects();
                self.govern(
                    key,
                    Aspects {
                        speed: asked.speed && !wish.released.speed,
                        width: asked.width && !wish.released.width,
                    },
                );
            }
            let Some(history) = self.histories.get_mut(&key).filter(|_| is_corrected) else {
                continue;
            };
            if history
                .corrected
                .replace(now)
                .is_some_and(|last| now - last > QUIET)
            {
                history.corrections = 0;
            }
            history.corrections += 1;
            if history.corrections >= MAX_CORRECTIONS {
                history.abandoned = true;
                remarks.push(Entry::failure(
                    &port.name,
                    format_args!("{UNDONE}. The port is left alone until the file is read again"),
                ));
            }
        }
        remarks
    }
}
