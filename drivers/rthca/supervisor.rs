// SPDX-License-Identifier: GPL-2.0

//! Starting and stopping a bound card, and bringing it back when it has died.

use crate::{
    card::{self, Card, Model},
    firmware::Health,
    settings::Settings,
    support::{
        count::Count,
        pci::Function,
        worker::{Alarm, Job, Worker},
    },
    verbs::{self, Retained},
};
use kernel::{
    new_mutex,
    prelude::*,
    static_lock_class,
    sync::{Arc, Mutex},
    time::{delay::fsleep, Delta},
};

/// How often a restart is tried before the card is left stopped.
const RESTART_ATTEMPTS: u32 = 3;
const RESTART_INTERVAL: Delta = Delta::from_secs(5);
/// The consumers of a dead card get up to so many pauses to close their connections.
const CLOSING_PAUSES: u32 = 25;
const CLOSING_PAUSE: Delta = Delta::from_millis(200);

/// All that a family must supply.
pub(crate) trait Family: card::Family + verbs::queues::Family {}

impl<F: card::Family + verbs::queues::Family> Family for F {}

/// A card that is registered with the RDMA core.
struct Running {
    _registration: KBox<dyn Send + Sync>,
    health: Arc<Health>,
    connections: Count,
}

impl Running {
    /// Lets the consumers of a dead card hear of it and close their connections, before they are
    /// removed. NVMe-oF deletes a controller that is connected then, and reconnects one that is not.
    fn let_consumers_close(&self) {
        for _ in 0..CLOSING_PAUSES {
            let are_closed = self.connections.get() == 0;
            fsleep(CLOSING_PAUSE);
            if are_closed {
                break;
            }
        }
    }
}

enum State {
    Running(Running),
    /// It has died, and so many attempts to restart it are left.
    Recovering {
        attempts: u32,
    },
    Stopped,
}

/// All that stays the same when a card is restarted.
#[pin_data]
struct Shared {
    #[pin]
    state: Mutex<State>,
    start: fn(&Shared) -> Result<Running>,
    function: Function,
    model: Model,
    settings: Settings,
    retained: Arc<Retained>,
    alarm: Arc<Alarm>,
}

fn start<F: Family>(shared: &Shared) -> Result<Running> {
    let on_death = shared.alarm.clone();
    let card = Card::start::<F>(&shared.function, shared.model, &shared.settings, on_death)?;
    let (health, connections) = (card.commands.health().clone(), card.connections.clone());
    let registration = verbs::register::<F>(card, shared.retained.clone())?;
    Ok(Running {
        _registration: KBox::new(registration, GFP_KERNEL)?,
        health,
        connections,
    })
}

/// Keeps a card running. Dropping it stops the card.
pub(crate) struct Supervisor {
    recovery: Option<Worker>,
    shared: Arc<Shared>,
}

impl Supervisor {
    /// Reads the card's settings, and starts it.
    pub(crate) fn new<F: Family>(function: Function, model: Model) -> Result<Self> {
        let shared = Arc::pin_init(
            try_pin_init!(Shared {
                state <- new_mutex!(State::Stopped),
                start: start::<F>,
                settings: Settings::read(function.dev(), F::FACTS)?,
                function,
                model,
                retained: Retained::new()?,
                alarm: Alarm::new(c"rthca_recovery", static_lock_class!())?,
            }),
            GFP_KERNEL,
        )?;
        let supervisor = Self {
            recovery: Some(Worker::start(shared.alarm.clone(), shared.clone())?),
            shared,
        };
        let settings = &supervisor.shared.settings;
        supervisor
            .start()
            .inspect_err(|error| settings.fail(fmt!("the card did not start ({error:?})")))?;
        Ok(supervisor)
    }

    /// Starts the card if it is not running.
    pub(crate) fn start(&self) -> Result {
        let mut state = self.shared.state.lock();
        if !matches!(*state, State::Running(_)) {
            *state = State::Running((self.shared.start)(&self.shared)?);
        }
        Ok(())
    }

    /// Unregisters the card and stops it, without waiting for user processes.
    pub(crate) fn stop(&self) {
        let mut state = self.shared.state.lock();
        if let State::Running(running) = &*state {
            // A card that has been pulled out is noticed now, not when a command gets no answer.
            let _ = running.health.check();
        }
        *state = State::Stopped;
    }

    /// Stops a card that cannot be asked to.
    pub(crate) fn abandon(&self) {
        let mut state = self.shared.state.lock();
        if let State::Running(running) = &*state {
            running
                .health
                .kill(fmt!("the bus has failed, or is about to reset it"));
            running.let_consumers_close();
        }
        *state = State::Stopped;
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.recovery = None;
        self.stop();
    }
}

impl Job for Shared {
    /// Restarts the card if it has died.
    fn run(&self) {
        let dev = self.function.dev();
        let mut state = self.state.lock();
        let attempts = match &*state {
            State::Running(running) if running.health.is_dead() => {
                running.let_consumers_close();
                RESTART_ATTEMPTS
            }
            State::Recovering { attempts } => *attempts,
            _ => return,
        };
        *state = State::Stopped;

        match (self.start)(self) {
            Ok(running) => {
                dev_info!(dev, "the card has recovered\n");
                *state = State::Running(running);
            }
            Err(_) if attempts > 1 => {
                *state = State::Recovering {
                    attempts: attempts.saturating_sub(1),
                };
                self.alarm.set(RESTART_INTERVAL);
            }
            Err(error) => dev_err!(
                dev,
                "the card did not recover ({error:?}); unbind and bind it to try again\n"
            ),
        }
    }
}
