// SPDX-License-Identifier: GPL-2.0

//! `rthcactl ports watch`: applies a policy over and over, and follows its file.

use super::{load, memory::Memory, port::Key, report::Report, wish::Aspects, ApplyArguments};
use crate::{file, output::Format};
use anyhow::{Context, Result};
use clap::Args;
use port_policy::Policy;
use std::{
    collections::HashSet,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        atomic::{AtomicBool, Ordering},
        Arc,
    },
    thread,
    time::{Duration, Instant},
};

/// How often the file is looked at. An edit counts once the file has been still for this long,
/// so that half a file is not taken for a policy with fewer lines.
const TICK: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    apply: ApplyArguments,
    /// The time between sweeps, such as 30, 1.5s or 5m
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = super::duration)]
    interval: Duration,
    /// Keep here which ports have been set, to restore those whose lines go while this is stopped
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

/// Changes whenever a file is written or replaced.
fn stamp(path: &Path) -> Option<impl PartialEq + Copy> {
    let file = fs::metadata(path).ok()?;
    Some((
        file.dev(),
        file.ino(),
        file.len(),
        file.ctime(),
        file.ctime_nsec(),
    ))
}

struct Watcher {
    arguments: Arguments,
    format: Format,
    policy: Policy,
    /// The policy before it, until a sweep has shown that the new one has no conflict.
    fallback: Option<Policy>,
    memory: Memory,
    /// What the last sweep had to say, which the next does not repeat.
    said: HashSet<String>,
}

impl Arguments {
    /// Returns only if it cannot start, or cannot print.
    pub fn run(self, format: Format) -> Result<bool> {
        let hangup = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(signal_hook::consts::SIGHUP, hangup.clone())?;
        let (path, interval) = (self.apply.check.file.clone(), self.interval);
        let mut loaded = stamp(&path);
        let mut watcher = Watcher {
            policy: load(&path)?,
            fallback: None,
            memory: self.recall()?,
            said: HashSet::new(),
            arguments: self,
            format,
        };
        loop {
            watcher.sweep()?;
            let swept = Instant::now();
            loop {
                let before = stamp(&path);
                thread::sleep(TICK);
                let now = stamp(&path);
                if now == before && (hangup.swap(false, Ordering::Relaxed) || now != loaded) {
                    loaded = now;
                    watcher.reload();
                    break;
                }
                if swept.elapsed() >= interval {
                    break;
                }
            }
        }
    }

    fn recall(&self) -> Result<Memory> {
        let mut memory = Memory::default();
        if let Some(path) = self.state.as_ref().filter(|path| path.exists()) {
            let read = || {
                anyhow::Ok(serde_json::from_slice::<Vec<(Key, Aspects)>>(&fs::read(
                    path,
                )?)?)
            };
            memory
                .governed
                .extend(read().with_context(|| path.display().to_string())?);
        }
        Ok(memory)
    }
}

impl Watcher {
    fn reload(&mut self) {
        let path = &self.arguments.apply.check.file;
        match load(path) {
            Ok(policy) => {
                eprintln!("rthcactl: {}: read again", path.display());
                let previous = std::mem::replace(&mut self.policy, policy);
                self.fallback.get_or_insert(previous);
                self.memory.forgive();
            }
            Err(error) => eprintln!("rthcactl: {error:#}; keeping the last good policy"),
        }
    }

    /// The ports are opened anew each time, since cards come, go and recover.
    fn sweep(&mut self) -> io::Result<()> {
        let governed = self.memory.governed.clone();
        let ApplyArguments { check, wait } = &mut self.arguments.apply;
        let outcome = check.sweep(Some(*wait), &self.policy, &mut self.memory);
        // A bad cable is worth one try, not one in every sweep.
        check.retrain &= outcome.is_err();
        if governed != self.memory.governed {
            self.save()
                .unwrap_or_else(|error| eprintln!("rthcactl: {error:#}"));
        }
        match outcome {
            Ok(report) => {
                self.fallback = None;
                self.print_news(report)
            }
            Err(error) => {
                let mut message = format!("{error:#}");
                if let Some(policy) = self.fallback.take_if(|_| error.is::<port_policy::Error>()) {
                    self.policy = policy;
                    message += "; keeping the last good policy";
                }
                if !self.said.contains(&message) {
                    eprintln!("rthcactl: {message}");
                }
                self.said = HashSet::from([message]);
                Ok(())
            }
        }
    }

    fn print_news(&mut self, mut report: Report) -> io::Result<()> {
        let saying = report.entries.iter().map(ToString::to_string).collect();
        report
            .entries
            .retain(|entry| entry.is_action() || !self.said.contains(&entry.to_string()));
        self.said = saying;
        match report.entries.is_empty() {
            true => Ok(()),
            false => self.format.print(&report),
        }
    }

    fn save(&self) -> Result<()> {
        let Some(path) = &self.arguments.state else {
            return Ok(());
        };
        let json = serde_json::to_vec(&Vec::from_iter(&self.memory.governed))?;
        file::replace(path, &json)
    }
}
