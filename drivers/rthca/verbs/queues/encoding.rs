// SPDX-License-Identifier: GPL-2.0

//! The part of a QP's context that means the same on every family.
//!
//! The families put these fields in different places, under the same names. So the macros here
//! take any family's layout, and the family adds the fields that are its own.

use super::{Family, QpSetup, Step};
use crate::{
    hw::common::{MigrationState, OptionalParameters, QpState, Transport},
    plan::sizing::Ring,
    rdma::qp::{Kind, Migration, State},
};

impl From<State> for QpState {
    fn from(state: State) -> Self {
        match state {
            State::Reset => Self::Reset,
            State::Init => Self::Init,
            State::Rtr => Self::Rtr,
            State::Rts => Self::Rts,
            State::Sqd => Self::SqDrained,
            State::Sqe => Self::SqError,
            State::Error => Self::Error,
        }
    }
}

impl From<QpState> for State {
    fn from(state: QpState) -> Self {
        match state {
            QpState::Reset => Self::Reset,
            QpState::Init => Self::Init,
            QpState::Rtr => Self::Rtr,
            QpState::Rts => Self::Rts,
            QpState::SqDrained | QpState::SqDraining => Self::Sqd,
            QpState::SqError => Self::Sqe,
            QpState::Error => Self::Error,
        }
    }
}

impl From<MigrationState> for Migration {
    fn from(state: MigrationState) -> Self {
        match state {
            MigrationState::Armed => Self::Armed,
            MigrationState::Rearm => Self::Rearm,
            MigrationState::Migrated => Self::Migrated,
        }
    }
}

impl Ring {
    /// The length as a context holds it.
    pub(crate) fn log_depth(&self) -> u8 {
        self.slots.checked_ilog2().unwrap_or(0) as u8
    }

    /// The stride as a context holds it: 16 bytes shifted left by this.
    pub(crate) fn stride_code(&self) -> u8 {
        self.log_stride.saturating_sub(4)
    }
}

impl<F: Family> QpSetup<F> {
    pub(crate) fn transport(&self) -> Transport {
        match self.kind {
            Kind::Smi | Kind::Gsi => Transport::Mlx,
            Kind::Rc => Transport::Rc,
            Kind::Uc => Transport::Uc,
            Kind::Ud => Transport::Ud,
            Kind::XrcInitiator | Kind::XrcTarget => Transport::Xrc,
        }
    }
}

impl Step<'_> {
    pub(crate) fn migration_state(&self) -> MigrationState {
        match self.changes.migration {
            Some(Migration::Armed) => MigrationState::Armed,
            Some(Migration::Rearm) => MigrationState::Rearm,
            Some(Migration::Migrated) | None => MigrationState::Migrated,
        }
    }

    /// The reads and atomics in flight from this end and from the peer, as a context holds them.
    pub(crate) fn log_depths(&self) -> [u8; 2] {
        let depths = [
            self.changes.initiator_depth,
            self.changes.responder_resources,
        ];
        depths.map(|depth| {
            u32::from(depth.unwrap_or(0))
                .next_power_of_two()
                .trailing_zeros() as u8
        })
    }

    /// The optional parameters that every family marks with the same bits.
    pub(crate) fn optional(&self) -> OptionalParameters {
        let changes = self.changes;
        OptionalParameters::new()
            .with_alternate_path(changes.alternate.is_some())
            .with_remote_read(changes.access.is_some())
            .with_remote_atomic(changes.access.is_some())
            .with_remote_write(changes.access.is_some())
            .with_pkey_index(changes.pkey_index.is_some())
            .with_qkey(changes.qkey.is_some())
            .with_min_rnr_timer(changes.rnr_timer.is_some())
            .with_primary_path(changes.path.is_some())
            .with_initiator_depth(changes.initiator_depth.is_some())
            .with_responder_depth(changes.responder_resources.is_some())
            .with_migration_state(changes.migration.is_some())
            .with_retry_count(changes.retries.is_some())
            .with_ack_timeout(changes.ack_timeout.is_some())
    }
}

/// Fills a family's address path from a `Path`, a P_Key index and a time-out, but for the port.
macro_rules! encode_path {
    ($layout:ty, $path:expr, $pkey_index:expr, $ack_timeout:expr) => {{
        let path: $crate::rdma::ah::Path = $path;
        let route = path.global.unwrap_or_default();
        <$layout>::new()
            .with_pkey_index($pkey_index as u8)
            .with_ack_timeout($ack_timeout)
            .with_remote_lid(path.dlid)
            .with_path_bits(path.source_path_bits)
            .with_service_level(path.service_level)
            .with_static_rate(path.static_rate)
            .with_has_grh(path.global.is_some())
            .with_gid_index(route.sgid_index)
            .with_hop_limit(route.hop_limit)
            .with_traffic_class(route.traffic_class)
            .with_flow_label(route.flow_label)
            .with_remote_gid(route.dgid)
    }};
}
pub(crate) use encode_path;

/// Reads a family's address path as an `AlternatePath`, which has room for all of it.
macro_rules! decode_path {
    ($layout:expr) => {{
        let layout = $layout;
        $crate::rdma::qp::AlternatePath {
            pkey_index: layout.pkey_index().into(),
            ack_timeout: layout.ack_timeout(),
            path: $crate::rdma::ah::Path {
                port: layout.port(),
                dlid: layout.remote_lid(),
                source_path_bits: layout.path_bits(),
                service_level: layout.service_level(),
                static_rate: layout.static_rate(),
                global: layout.has_grh().then(|| $crate::rdma::ah::GlobalRoute {
                    dgid: layout.remote_gid(),
                    flow_label: layout.flow_label(),
                    sgid_index: layout.gid_index(),
                    hop_limit: layout.hop_limit(),
                    traffic_class: layout.traffic_class(),
                }),
            },
        }
    }};
}
pub(crate) use decode_path;

/// Fills a family's QP context from a [`QpSetup`] and a [`Step`], but for the paths.
macro_rules! encode_context {
    ($layout:ty, $setup:expr, $step:expr) => {{
        let (setup, step) = ($setup, $step);
        let changes = step.changes;
        let access = changes.access.unwrap_or_default();
        let [log_initiator_depth, log_responder_depth] = step.log_depths();
        <$layout>::new()
            .with_state(step.to.into())
            .with_transport(setup.transport())
            .with_migration_state(step.migration_state())
            .with_uar(setup.uar)
            .with_pd(setup.pd)
            .with_local_qpn(setup.number)
            .with_remote_qpn(changes.remote_qp.unwrap_or(0))
            .with_qkey(changes.qkey.unwrap_or(0))
            .with_send_cqn(setup.send_cq)
            .with_next_send_psn(changes.send_psn.unwrap_or(0))
            .with_retry_count(changes.retries.unwrap_or(0))
            .with_log_initiator_depth(log_initiator_depth)
            .with_receive_cqn(setup.receive_cq)
            .with_next_receive_psn(changes.receive_psn.unwrap_or(0))
            .with_min_rnr_timer(changes.rnr_timer.unwrap_or(0))
            .with_log_responder_depth(log_responder_depth)
            .with_remote_read(access.read)
            .with_remote_write(access.write)
            .with_remote_atomic(access.atomic)
            .with_has_srq(setup.srq.is_some())
            .with_srqn(setup.srq.unwrap_or(0))
            .with_receive_without_credits(setup.srq.is_some())
    }};
}
pub(crate) use encode_context;

/// Reads a family's QP context as a `Status`, given the one field that has no common name.
macro_rules! decode_context {
    ($context:expr, rnr_retries: $rnr_retries:expr) => {{
        let context = $context;
        let primary = $crate::verbs::queues::decode_path!(context.primary_path());
        $crate::rdma::qp::Status {
            draining: context.state() == Ok($crate::hw::common::QpState::SqDraining),
            attributes: $crate::rdma::qp::Attributes {
                state: context.state().ok().map(Into::into),
                access: Some($crate::rdma::qp::RemoteAccess {
                    read: context.remote_read(),
                    write: context.remote_write(),
                    atomic: context.remote_atomic(),
                }),
                port: Some(primary.path.port),
                pkey_index: Some(primary.pkey_index),
                qkey: Some(context.qkey()),
                path: Some(primary.path),
                mtu: Some(context.mtu()),
                remote_qp: Some(context.remote_qpn()),
                send_psn: Some(context.next_send_psn()),
                receive_psn: Some(context.next_receive_psn()),
                ack_timeout: Some(primary.ack_timeout),
                retries: Some(context.retry_count()),
                rnr_retries: Some($rnr_retries),
                rnr_timer: Some(context.min_rnr_timer()),
                initiator_depth: 1u8.checked_shl(context.log_initiator_depth().into()),
                responder_resources: 1u8.checked_shl(context.log_responder_depth().into()),
                alternate: Some($crate::verbs::queues::decode_path!(context.alternate_path())),
                migration: context.migration_state().ok().map(Into::into),
            },
        }
    }};
}
pub(crate) use decode_context;
