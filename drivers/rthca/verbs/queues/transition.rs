// SPDX-License-Identifier: GPL-2.0

//! The state of a queue pair: checking and making transitions, and asking the card.

use super::{Family, Qp, Request, Step};
use crate::{
    card::Card,
    firmware::Commands,
    hw::common::{Opcode, QpState, TransitionModifier},
    rdma::{
        ah::Path,
        qp::{Attributes, Kind, Modification, RemoteAccess, State, Status},
    },
    verbs::{data::Changes, ports::OpenPort, Device},
};
use kernel::{prelude::*, sync::Arc};

const LARGEST_NUMBER: u32 = (1 << 24) - 1;
const LONGEST_TIMER: u8 = 31;
const MOST_RETRIES: u8 = 7;

/// What the driver remembers of a QP between transitions. Dropping it takes the QP from the card.
pub(super) struct Control<F: Family> {
    commands: Arc<Commands>,
    number: u32,
    /// The last that we know of. The card enters SQE and ERR by itself, but never RESET.
    state: State,
    port: u8,
    access: RemoteAccess,
    responder_resources: u8,
    /// A port's link is up while its QP0 can receive.
    link: Option<OpenPort<F>>,
}

impl<F: Family> Control<F> {
    pub(super) fn new(card: &Card, number: u32, port: u8) -> Self {
        Self {
            commands: card.commands.clone(),
            number,
            state: State::Reset,
            port,
            access: RemoteAccess::default(),
            responder_resources: 0,
            link: None,
        }
    }

    pub(super) fn modify(
        &mut self,
        device: &Device<F>,
        qp: &Qp<F>,
        asked: &mut Modification,
    ) -> Result {
        let (kind, changes) = (qp.setup.kind, &asked.changes);
        let disputed = |state| asked.claimed_state.is_some_and(|claimed| claimed != state);
        // A new path in SQD is for the present port, which a migration may have changed.
        let needs_port =
            self.state == State::Sqd && changes.path.is_some() && changes.port.is_none();
        if disputed(self.state) || needs_port {
            self.query(device, kind)?;
        }
        if disputed(self.state) || !asked.is_allowed(kind, self.state) {
            return Err(EINVAL);
        }
        // The plan may hold back some of what was asked.
        let access = changes.access.unwrap_or(self.access);
        let step = self.plan(device, &mut asked.changes)?;
        let changes = step.changes;
        if (step.from, step.to) == (State::Reset, State::Reset) {
            return Ok(());
        }

        match self.send(&device.card, qp, &step, asked.notify_drained) {
            // A dead card has stopped every QP, and consumers must be able to drain theirs.
            Err(_) if device.card.is_dead() && matches!(step.to, State::Reset | State::Error) => {}
            result => result?,
        }
        self.state = step.to;
        self.port = step.port;
        self.access = access;
        self.responder_resources = changes
            .responder_resources
            .unwrap_or(self.responder_resources);

        match qp.rings() {
            Some(rings) if step.to == State::Reset => rings.reset(),
            Some(rings) => rings.modified(Changes {
                port: changes.port,
                pkey_index: changes.pkey_index,
                qkey: changes.qkey,
                send_psn: changes.send_psn,
            }),
            None => {}
        }
        match step.to {
            State::Rtr if kind == Kind::Smi => self.link = Some(device.ports.open(self.port)?),
            State::Reset | State::Error => self.link = None,
            _ => {}
        }
        Ok(())
    }

    /// Checks the new values, and turns them into what the card is to be told.
    fn plan<'a>(&self, device: &Device<F>, asked: &'a mut Attributes) -> Result<Step<'a>> {
        let limits = &device.attributes;
        let alternate = asked.alternate.as_ref();
        let fits = asked.port.is_none_or(|port| device.has_port(port))
            && asked.pkey_index < Some(limits.max_pkeys)
            && alternate.map(|alternate| alternate.pkey_index) < Some(limits.max_pkeys)
            && asked
                .mtu
                .is_none_or(|mtu| (1..=F::LARGEST_MTU).contains(&mtu))
            && asked.remote_qp <= Some(LARGEST_NUMBER)
            && asked.ack_timeout.max(asked.rnr_timer) <= Some(LONGEST_TIMER)
            && alternate.map(|alternate| alternate.ack_timeout) <= Some(LONGEST_TIMER)
            && asked.retries.max(asked.rnr_retries) <= Some(MOST_RETRIES)
            && asked.initiator_depth.map(u32::from) <= Some(limits.max_qp_init_rd_atom)
            && asked.responder_resources.map(u32::from) <= Some(limits.max_qp_rd_atom);
        if !fits {
            return Err(EINVAL);
        }

        let port = asked.port.unwrap_or(self.port);
        if let Some(path) = &mut asked.path {
            path.port = port;
        }
        for path in paths(asked) {
            device.check_path(path)?;
            path.static_rate = device.ports.encode_rate(path.port, path);
        }
        // Reads and atomics need responder resources, so a change of either decides them anew.
        if asked.access.is_some() || asked.responder_resources.is_some() {
            let access = asked.access.unwrap_or(self.access);
            let can_respond = asked
                .responder_resources
                .unwrap_or(self.responder_resources)
                != 0;
            asked.access = Some(RemoteAccess {
                read: access.read && can_respond,
                atomic: access.atomic && can_respond,
                ..access
            });
        }
        Ok(Step {
            from: self.state,
            to: asked.state.unwrap_or(self.state),
            port,
            changes: asked,
        })
    }

    fn send(&self, card: &Card, qp: &Qp<F>, step: &Step<'_>, notify_drained: bool) -> Result {
        let opcode = QpState::from(step.from)
            .transition(step.to.into())
            .ok_or(EINVAL)?;
        if opcode == Opcode::ToRstQp {
            return self.commands.run(self.to_reset());
        }
        let modifier = TransitionModifier::new()
            .with_qpn(self.number)
            .with_drained_event(notify_drained && opcode == Opcode::Rts2SqdQp);
        let mailbox = F::qp_mailbox(card, &qp.setup, step);
        self.commands
            .run(Request::new(opcode, modifier.word(0)).mailbox(&mailbox))
    }

    fn to_reset(&self) -> Request<'static> {
        Request::new(Opcode::ToRstQp, self.number).variant(F::TO_RESET)
    }

    /// Asks the card, and learns from it the state and the port.
    pub(super) fn query(&mut self, device: &Device<F>, kind: Kind) -> Result<Status> {
        if self.state == State::Reset {
            return Ok(Status::default());
        }
        let query = Request::<F::QpMailbox>::new(Opcode::QueryQp, self.number);
        let mut status = match self.commands.run(query) {
            Ok(mailbox) => F::qp_status(&mailbox),
            Err(_) if device.card.is_dead() => {
                let mut stopped = Status::default();
                stopped.attributes.state = Some(State::Error);
                stopped
            }
            Err(error) => return Err(error),
        };

        let found = &mut status.attributes;
        // To believe RESET would be to free the rings without taking the QP back.
        self.state = found
            .state
            .filter(|&state| state != State::Reset)
            .ok_or(EIO)?;
        // Some cards are told the port only on the way to RTR, which ERR may have come before.
        if !matches!(self.state, State::Init | State::Error) {
            self.port = found
                .port
                .filter(|&port| device.has_port(port))
                .unwrap_or(self.port);
        }
        found.port = Some(self.port);
        let is_path = |path: &Path| !kind.is_datagram() && device.has_port(path.port);
        found.path = found.path.filter(is_path);
        found.alternate = found.alternate.filter(|alternate| is_path(&alternate.path));
        for path in paths(found) {
            path.static_rate = device.ports.decode_rate(path.port, path.static_rate);
        }
        Ok(status)
    }
}

impl<F: Family> Drop for Control<F> {
    fn drop(&mut self) {
        if self.state != State::Reset {
            self.commands.release(self.to_reset());
        }
    }
}

fn paths(attributes: &mut Attributes) -> impl Iterator<Item = &mut Path> {
    let alternate = attributes
        .alternate
        .as_mut()
        .map(|alternate| &mut alternate.path);
    [attributes.path.as_mut(), alternate].into_iter().flatten()
}
