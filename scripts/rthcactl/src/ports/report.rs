// SPDX-License-Identifier: GPL-2.0

//! What `check`, `apply` and `watch` have to say.

use super::port::Name;
use port_policy::Modes;
use serde::Serialize;
use std::fmt;

pub const UNDONE: &str = "the policy is being undone, most likely by the subnet manager. \
    Give opensm force_link_speed 0, force_link_speed_ext 0, force_link_width 0 and fdr10 0, \
    and for the tables qos FALSE";

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    Change {
        port: Name,
        setting: &'static str,
        /// A table has no short form, and so no `from` and `to`.
        from: Option<String>,
        to: Option<String>,
    },
    Retrain {
        port: Name,
        peer: Option<Name>,
        from: Modes,
        to: Modes,
    },
    /// A port could go faster or wider, but for its peer.
    HeldBack {
        port: Name,
        peer: Name,
        wanted: String,
        reached: String,
        peer_could: bool,
    },
    Missing {
        line: usize,
        ports: String,
    },
    Note {
        message: String,
    },
    /// A port is not as the policy asks, and will not be.
    Failure {
        port: Name,
        message: String,
    },
}

impl Entry {
    pub fn failure(port: &Name, cause: impl fmt::Display) -> Self {
        Self::Failure {
            port: port.clone(),
            message: format!("{cause:#}"),
        }
    }

    pub fn is_action(&self) -> bool {
        matches!(self, Self::Change { .. } | Self::Retrain { .. })
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Change {
                port,
                setting,
                from: Some(from),
                to: Some(to),
            } => {
                write!(f, "set: {port}: {setting} from {from} to {to}")
            }
            Self::Change { port, setting, .. } => write!(f, "set: {port}: {setting}"),
            Self::Retrain {
                port,
                peer: Some(peer),
                from,
                to,
            } => {
                write!(f, "retrain: {port} and {peer}: from {from} to {to}")
            }
            Self::Retrain { port, from, to, .. } => {
                write!(f, "retrain: {port}: from {from} to {to}")
            }
            Self::HeldBack {
                port,
                peer,
                wanted,
                reached,
                peer_could,
            } => {
                let verb = if *peer_could { "enable" } else { "support" };
                write!(
                    f,
                    "held back: {port} gets {reached}, since {peer} does not {verb} {wanted}"
                )
            }
            Self::Missing { line, ports } => {
                write!(f, "missing: line {line}: {ports} is not on the fabric")
            }
            Self::Note { message } => write!(f, "note: {message}"),
            Self::Failure { port, message } => write!(f, "FAILED: {port}: {message}"),
        }
    }
}

#[derive(Default, Serialize)]
pub struct Report {
    /// Whether the changes were made, or only worked out.
    pub applied: bool,
    pub entries: Vec<Entry>,
    /// How many ports were found, and how many requests of each kind were sent.
    pub ports: usize,
    pub gets: u32,
    pub sets: u32,
}

impl Report {
    pub fn has_failures(&self) -> bool {
        self.count(|entry| matches!(entry, Entry::Failure { .. })) != 0
    }

    fn count(&self, kind: impl Fn(&Entry) -> bool) -> usize {
        self.entries.iter().filter(|entry| kind(entry)).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries
            .iter()
            .try_for_each(|entry| writeln!(f, "{entry}"))?;
        let changes = self.count(|entry| matches!(entry, Entry::Change { .. }));
        let retrains = self.count(|entry| matches!(entry, Entry::Retrain { .. }));
        let (ports, sets) = (self.ports, self.sets);
        match self.applied {
            true => writeln!(f, "Ports: {ports}, changes made: {changes}, links retrained: {retrains}, Sets sent: {sets}"),
            false => writeln!(f, "Ports: {ports}, changes to make: {changes}, links to retrain: {retrains}"),
        }
    }
}
