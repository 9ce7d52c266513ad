// SPDX-License-Identifier: GPL-2.0

//! The lines together: which of them decides each setting of a port.

use crate::{
    parse::{statement, Statement, Subject},
    quoted, Error, Guid, Settings,
};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    ops::RangeInclusive,
    rc::Rc,
};

/// Ports as the file names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    /// A port's GUID, or a node's.
    pub guid: Guid,
    /// `None` for all that have this GUID.
    pub ports: Option<RangeInclusive<u8>>,
}

impl Selector {
    fn includes(&self, port: u8) -> bool {
        self.ports
            .as_ref()
            .is_none_or(|ports| ports.contains(&port))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.guid.fmt(f)?;
        match self.ports.clone().map(RangeInclusive::into_inner) {
            None => Ok(()),
            Some((first, last)) if first == last => write!(f, "/{first}"),
            Some((first, last)) => write!(f, "/{first}-{last}"),
        }
    }
}

#[derive(Debug)]
struct Rule {
    line: usize,
    settings: Settings,
}

/// Rules of equal strength, which must agree. It keeps only those that add a setting.
#[derive(Debug, Default)]
struct Layer(Vec<Rc<Rule>>);

impl Layer {
    fn add(&mut self, rule: &Rc<Rule>, subject: &dyn fmt::Display) -> Result<(), Error> {
        for other in &self.0 {
            if let Some(name) = other.settings.clash(&rule.settings) {
                let earlier = other.line.min(rule.line);
                return Err(Error {
                    line: other.line.max(rule.line),
                    cause: format!(
                        "conflicts with line {earlier}, which gives {subject} another {name}"
                    ),
                });
            }
        }
        let settings = self.settings();
        if settings.or(&rule.settings) != settings {
            self.0.push(rule.clone());
        }
        Ok(())
    }

    fn settings(&self) -> Settings {
        self.0
            .iter()
            .fold(Settings::default(), |all, rule| all.or(&rule.settings))
    }
}

/// One place where the file names ports.
#[derive(Debug)]
struct Mention {
    line: usize,
    selector: Selector,
    in_group: bool,
    rules: Vec<Rc<Rule>>,
}

/// What the policy asks of one port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub settings: Settings,
    /// Whether the file names the port, itself or in a group.
    pub listed: bool,
}

/// A policy file that has been read.
#[derive(Debug, Default)]
pub struct Policy {
    mentions: BTreeMap<Guid, Vec<Mention>>,
    default: Layer,
}

impl Policy {
    /// Reads a file. A comment may be in any 8-bit encoding.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        let text = String::from_utf8_lossy(file).replace("\r\n", "\n");
        let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
        let mut policy = Self::default();
        let mut groups = BTreeMap::new();
        // A group may be used above its definition.
        let mut uses = HashMap::<&str, (usize, Layer)>::new();

        for (line, text) in (1..).zip(lines) {
            match statement(text).map_err(|cause| Error { line, cause })? {
                None => {}
                Some(Statement::Group(name, members)) => {
                    if let Some((earlier, _)) = groups.insert(name, (line, members)) {
                        let cause =
                            format!("line {earlier} already defines the group {}", quoted(name));
                        return Err(Error { line, cause });
                    }
                }
                Some(Statement::Rule(subjects, settings)) => {
                    let rule = Rc::new(Rule {
                        line,
                        settings: *settings,
                    });
                    for subject in subjects {
                        match subject {
                            Subject::Default => policy.default.add(&rule, &"the default")?,
                            Subject::Ports(selector) => {
                                policy.mention(line, selector, false, vec![rule.clone()])
                            }
                            Subject::Group(name) => {
                                let (_, layer) =
                                    uses.entry(name).or_insert((line, Layer::default()));
                                layer.add(&rule, &format_args!("the group {}", quoted(name)))?;
                            }
                        }
                    }
                }
            }
        }

        for (name, (line, members)) in groups {
            if let Some((_, Layer(rules))) = uses.remove(name) {
                for selector in members {
                    policy.mention(line, selector, true, rules.clone());
                }
            }
        }
        if let Some((line, name)) = uses.iter().map(|(name, (line, _))| (*line, name)).min() {
            return Err(Error {
                line,
                cause: format!("there is no group {}", quoted(name)),
            });
        }
        policy.check_overlaps()?;
        Ok(policy)
    }

    fn mention(&mut self, line: usize, selector: Selector, in_group: bool, rules: Vec<Rc<Rule>>) {
        let mentions = self.mentions.entry(selector.guid).or_default();
        mentions.push(Mention {
            line,
            selector,
            in_group,
            rules,
        });
    }

    /// Two ranges that overlap share the first port of one of them.
    fn check_overlaps(&self) -> Result<(), Error> {
        for (&guid, mentions) in &self.mentions {
            let first = |mention: &Mention| {
                mention
                    .selector
                    .ports
                    .as_ref()
                    .map_or(1, |ports| *ports.start())
            };
            for port in mentions.iter().map(first).collect::<BTreeSet<_>>() {
                self.verdict(&[guid], port)?;
            }
        }
        Ok(())
    }

    /// What is asked of port number `port`, which answers to its node's GUID and to its own.
    ///
    /// Fails if lines that name it in those two ways conflict.
    pub fn verdict(&self, guids: &[Guid], port: u8) -> Result<Verdict, Error> {
        let (mut own, mut of_groups, mut listed) = (Layer::default(), Layer::default(), false);
        let mentions = guids
            .iter()
            .filter_map(|guid| self.mentions.get(guid))
            .flatten();
        for mention in mentions.filter(|mention| mention.selector.includes(port)) {
            listed = true;
            let layer = if mention.in_group {
                &mut of_groups
            } else {
                &mut own
            };
            for rule in &mention.rules {
                layer.add(rule, &mention.selector)?;
            }
        }
        let settings = own
            .settings()
            .or(&of_groups.settings())
            .or(&self.default.settings());
        Ok(Verdict { settings, listed })
    }

    /// The ports that have settings, each with the line that names it.
    pub fn selectors(&self) -> impl Iterator<Item = (usize, &Selector)> {
        self.mentions
            .values()
            .flatten()
            .map(|mention| (mention.line, &mention.selector))
    }
}
