// SPDX-License-Identifier: GPL-2.0

//! Queue pairs and their transitions.

use std::time::Duration;

use hw::common::{
    AddressVector, EventType, MigrationState, Opcode, OptionalParameters, QpState, Status,
    TransitionModifier, Transport,
};

use super::profile::Role;
use super::region::{Accessor, Rights};
use super::requester::Requester;
use super::responder::Responder;
use super::{Command, Hca, Outcome, ReceiveQueue, Refusal, SendQueue};
use crate::journal::Breach;
use crate::{breach, refuse_unless, require};

/// A QP's way to its peer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Path {
    /// Counted from 1.
    pub port: u8,
    /// The entry of the port's P_Key table.
    pub pkey_index: u8,
    /// An answer is due within 4.096 µs times two to this power. Zero waits for ever.
    pub ack_timeout: u8,
    /// The rest. Its port and PD are not used, and its GID index is within the port's table.
    pub address: AddressVector,
}

/// What transitions can change. A family decodes all of it, and the engine takes what is due.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct QpAttributes {
    pub primary: Path,
    pub alternate: Path,
    pub migration: MigrationState,
    /// As in PortInfo: 4 is 2048 bytes.
    pub mtu: u8,
    pub log_max_message: u8,
    pub remote_qpn: u32,
    pub qkey: u32,
    pub rights: Rights,
    /// Zero if the QP may not send reads and atomics.
    pub initiator_depth: u8,
    pub responder_depth: u8,
    pub retry_count: u8,
    pub rnr_retry: u8,
    pub min_rnr_timer: u8,
    pub send_psn: u32,
    pub receive_psn: u32,
}

/// Where a QP's receive WQEs come from.
pub enum Receives {
    /// Its own queue.
    Own(ReceiveQueue),
    /// This SRQ.
    Shared(u32),
    /// The SRQ that each request names, which must be in this XRC domain.
    Xrc(u16),
}

/// What `RST2INIT_QP` fixes.
#[allow(missing_docs)]
pub struct QpSetup {
    pub transport: Transport,
    pub pd: u32,
    pub uar: u32,
    /// It may use the reserved L_Key.
    pub privileged: bool,
    pub signal_all: bool,
    pub send_cqn: u32,
    pub receive_cqn: u32,
    pub sends: SendQueue,
    pub receives: Receives,
}

/// A queue pair that is not in the reset state.
pub struct Qp {
    /// All 24 bits.
    pub number: u32,
    /// Its state.
    pub state: QpState,
    /// What is fixed.
    pub setup: QpSetup,
    /// What can change. The PSNs are the next ones.
    pub attributes: QpAttributes,
    /// For QP0 and QP1, that number.
    pub(super) special: Option<u32>,
    pub(super) requester: Requester,
    pub(super) responder: Responder,
    /// A ring of it could not be read.
    pub(super) broken: bool,
    /// In the error state: the time until its receive queue is next looked at.
    pub(super) poll_delay: Duration,
}

impl Qp {
    pub(super) fn accessor(&self) -> Accessor {
        Accessor {
            pd: self.setup.pd,
            qpn: self.number,
            privileged: self.setup.privileged,
        }
    }

    pub(super) fn mtu_bytes(&self) -> usize {
        128 << self.attributes.mtu
    }

    pub(super) fn is_datagram(&self) -> bool {
        matches!(self.setup.transport, Transport::Ud | Transport::Mlx)
    }

    pub(super) fn is_reliable(&self) -> bool {
        matches!(self.setup.transport, Transport::Rc | Transport::Xrc)
    }
}

impl QpAttributes {
    /// Takes what a transition requires, and what `optional` names.
    fn update(&mut self, opcode: Opcode, new: &Self, optional: OptionalParameters) {
        let (to_rtr, to_rts) = (opcode == Opcode::Init2RtrQp, opcode == Opcode::Rtr2RtsQp);
        macro_rules! take {
            ($($when:expr => $($field:ident).+;)*) => { $(if $when { self.$($field).+ = new.$($field).+; })* };
        }
        take! {
            to_rtr => mtu;
            to_rtr => log_max_message;
            to_rtr => remote_qpn;
            to_rtr => receive_psn;
            to_rtr || optional.primary_path() => primary.address;
            to_rtr || optional.responder_depth() => responder_depth;
            to_rtr || optional.min_rnr_timer() => min_rnr_timer;
            to_rts => send_psn;
            to_rts || optional.ack_timeout() => primary.ack_timeout;
            to_rts || optional.retry_count() => retry_count;
            to_rts || optional.rnr_retry() => rnr_retry;
            to_rts || optional.initiator_depth() => initiator_depth;
            optional.port() => primary.port;
            optional.pkey_index() => primary.pkey_index;
            optional.qkey() => qkey;
            optional.remote_read() => rights.remote_read;
            optional.remote_write() => rights.remote_write;
            optional.remote_atomic() => rights.atomic;
            optional.alternate_path() => alternate;
        }
        if optional.migration_state() {
            match (self.migration, new.migration) {
                (MigrationState::Armed, MigrationState::Migrated) => self.migrate(),
                (_, state) => self.migration = state,
            }
        }
    }

    /// Makes the alternate path the primary one.
    pub(super) fn migrate(&mut self) {
        self.primary = self.alternate;
        self.migration = MigrationState::Migrated;
    }
}

impl Hca {
    /// Runs `CONF_SPECIAL_QP` for QP0 or QP1: `first` serves port 1, and the next QP port 2.
    pub fn set_special_qps(&mut self, kind: usize, first: Option<u32>) -> Result<(), Breach> {
        if let Some(first) = first {
            let reserved = self.memory.profile.table(Role::Qp)?.reserved;
            require!(
                first % 2 == 0 && u64::from(first) >= reserved,
                "QP {first:#x} is odd or reserved"
            );
        }
        self.objects.special_qps[kind] = first;
        Ok(())
    }

    /// The QP with this number, unless it is in the reset state.
    pub fn qp(&self, qpn: u32) -> Option<&Qp> {
        self.objects
            .qps
            .get(&self.memory.profile.index(Role::Qp, qpn))
            .map(|qp| &**qp)
    }

    /// Lends a QP out beside the rest of the card.
    pub(super) fn with_qp<T>(
        &mut self,
        qpn: u32,
        action: impl FnOnce(&mut Self, &mut Qp) -> T,
    ) -> Option<T> {
        let index = self.memory.profile.index(Role::Qp, qpn);
        let mut qp = self.objects.qps.remove(&index)?;
        let result = action(self, &mut qp);
        self.objects.qps.insert(index, qp);
        Some(result)
    }

    fn check_path(&self, path: &Path) -> Result<(), Breach> {
        let node = &self.memory.spec.node;
        require!(
            (1..=node.ports).contains(&path.port),
            "there is no port {}",
            path.port
        );
        require!(
            u16::from(path.pkey_index) < node.pkeys,
            "there is no P_Key index {}",
            path.pkey_index
        );
        let gid_index = path.address.gid_index();
        require!(
            !path.address.has_grh() || u16::from(gid_index) < node.gids,
            "there is no GID index {gid_index}"
        );
        Ok(())
    }

    /// Runs `RST2INIT_QP`.
    pub fn create_qp(
        &mut self,
        command: &Command,
        context: &[u8],
        setup: QpSetup,
        mut attributes: QpAttributes,
    ) -> Outcome {
        let number = command.modifier::<TransitionModifier>()?.qpn();
        refuse_unless!(
            self.qp(number).is_none(),
            BadQpState,
            "the QP is not in the reset state"
        );
        let special =
            (0..2).find(|&kind| self.objects.special_qps[kind as usize] == Some(number & !1));
        require!(
            special.is_some() == (setup.transport == Transport::Mlx),
            "QP0 and QP1, and only they, use the MLX transport"
        );
        if special.is_some() {
            attributes.primary.port = 1 + (number & 1) as u8;
        }
        self.check_path(&attributes.primary)?;
        self.memory.profile.check_uar(setup.uar)?;
        self.count_users(&setup, 0)?;
        let index = self.memory.claim(Role::Qp, number, context)?;
        self.count_users(&setup, 1)?;
        let (requester, responder, broken, poll_delay) = Default::default();
        let qp = Qp {
            number,
            state: QpState::Init,
            setup,
            attributes,
            special,
            requester,
            responder,
            broken,
            poll_delay,
        };
        self.objects.qps.insert(index, Box::new(qp));
        Ok(0)
    }

    /// Changes the count of users of each queue that a QP depends on.
    fn count_users(&mut self, setup: &QpSetup, change: i32) -> Result<(), Breach> {
        let count = |users: &mut u32| *users = users.saturating_add_signed(change);
        count(&mut self.cq(setup.send_cqn)?.0.users);
        count(&mut self.cq(setup.receive_cqn)?.0.users);
        if let Receives::Shared(srqn) = setup.receives {
            count(&mut self.srq(srqn)?.0.users);
        }
        Ok(())
    }

    /// Runs a transition that has a mailbox, other than `RST2INIT_QP`. The bits of `optional` have
    /// InfiniHost's meanings.
    pub fn modify_qp(
        &mut self,
        command: &Command,
        new: &QpAttributes,
        optional: OptionalParameters,
    ) -> Outcome {
        let qpn = command.modifier::<TransitionModifier>()?.qpn();
        let outcome = self.with_qp(qpn, |hca, qp| {
            let next = next_state(qp.state, command.opcode)?;
            let mut attributes = qp.attributes;
            attributes.update(command.opcode, new, optional);
            hca.check_path(&attributes.primary)?;
            if optional.alternate_path() {
                hca.check_path(&attributes.alternate)?;
            }
            let mtus = 1..=hca.memory.spec.node.mtu_cap;
            require!(
                next == QpState::Init || mtus.contains(&attributes.mtu),
                "MTU code {} is not in {mtus:?}",
                attributes.mtu
            );
            (qp.state, qp.attributes) = (next, attributes);
            hca.schedule(qp);
            Ok(0)
        });
        outcome.unwrap_or_else(|| Err(in_reset()))
    }

    /// Runs `RTS2SQD_QP`.
    pub(super) fn drain_qp(&mut self, command: &Command) -> Outcome {
        let modifier: TransitionModifier = command.modifier()?;
        let outcome = self.with_qp(modifier.qpn(), |hca, qp| {
            next_state(qp.state, command.opcode)?;
            qp.state = QpState::SqDraining;
            qp.requester.report_drained = modifier.drained_event();
            hca.schedule(qp);
            Ok(0)
        });
        outcome.unwrap_or_else(|| Err(in_reset()))
    }

    /// Runs `2ERR_QP`.
    pub(super) fn stop_qp(&mut self, command: &Command) -> Outcome {
        let qpn = command.modifier::<TransitionModifier>()?.qpn();
        self.with_qp(qpn, Self::enter_error)
            .map(|()| 0)
            .ok_or_else(in_reset)
    }

    /// Runs `2RST_QP` but for its output, and returns the QP unless it was in reset already.
    pub fn reset_qp(&mut self, command: &Command) -> Result<Option<Box<Qp>>, Refusal> {
        let qpn = command.modifier::<TransitionModifier>()?.qpn();
        let any_state = command.variant & hw::common::to_reset::FROM_ANY_STATE != 0;
        let allowed = any_state || self.qp(qpn).is_some_and(|qp| qp.state == QpState::Error);
        refuse_unless!(allowed, BadQpState, "the QP is not in the error state");
        let Some(mut qp) = self
            .objects
            .qps
            .remove(&self.memory.profile.index(Role::Qp, qpn))
        else {
            return Ok(None);
        };
        self.set_timer(&mut qp, None);
        self.count_users(&qp.setup, -1)?;
        self.memory.release(Role::Qp, qpn)?;
        Ok(Some(qp))
    }

    /// Stops a QP for a cause that no completion reports.
    pub(super) fn fail_qp(&mut self, qp: &mut Qp, event: EventType) {
        if qp.state != QpState::Error {
            self.raise_about(event, qp.number);
            self.enter_error(qp);
        }
    }
}

fn in_reset() -> Refusal {
    breach!("the QP is in the reset state").with_status(Status::BadQpState)
}

fn next_state(state: QpState, opcode: Opcode) -> Result<QpState, Refusal> {
    let next = QpState::ALL
        .iter()
        .find(|&&next| state.transition(next) == Some(opcode));
    next.copied().ok_or_else(|| match state {
        // The card enters and leaves these by itself, so a driver cannot know.
        QpState::Error | QpState::SqError | QpState::SqDraining => Status::BadQpState.into(),
        _ => breach!("the QP is in the state {state}").with_status(Status::BadQpState),
    })
}
