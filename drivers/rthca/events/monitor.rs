// SPDX-License-Identifier: GPL-2.0

//! Watching for the card's death, and announcing it.
//!
//! This goes on while the device is being unregistered, for a consumer may then be waiting for
//! completions that only the announcement brings.

use super::dispatch::Dispatch;
use crate::support::worker::{Alarm, Job, Worker};
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc,
    },
    time::Delta,
};

const CHECK_INTERVAL: Delta = Delta::from_secs(2);

struct Monitor {
    dispatch: Arc<Dispatch>,
    announced: AtomicFlag,
    on_death: Arc<Alarm>,
}

pub(super) fn start(dispatch: Arc<Dispatch>, on_death: Arc<Alarm>) -> Result<Worker> {
    let alarm = dispatch.commands.health().alarm().clone();
    let monitor = Monitor {
        dispatch,
        announced: AtomicFlag::new(false),
        on_death,
    };
    let worker = Worker::start(alarm.clone(), Arc::new(monitor, GFP_KERNEL)?)?;
    alarm.ring();
    Ok(worker)
}

impl Job for Monitor {
    fn run(&self) {
        let health = self.dispatch.commands.health();
        if health.check().is_ok() && self.dispatch.fatal_event.load(Relaxed) {
            health.kill(fmt!("it has reported a fatal error"));
        }
        if !health.is_dead() {
            health.alarm().set(CHECK_INTERVAL);
        } else if !self.announced.xchg(true, Relaxed) {
            self.dispatch.announce_death();
            self.on_death.ring();
        }
    }
}
