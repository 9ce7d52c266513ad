// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair that can be changed or queried.

use super::super::ah::Path;
use crate::bindings;
use kernel::prelude::*;

/// Declares an enum whose values are the core's, and refuses any other.
macro_rules! core_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $value:ident,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(u32)]
        pub(crate) enum $name {
            $($(#[$variant_doc])* $variant = bindings::$value,)+
        }

        impl TryFrom<u32> for $name {
            type Error = Error;

            fn try_from(value: u32) -> Result<Self> {
                match value {
                    $(bindings::$value => Ok(Self::$variant),)+
                    _ => Err(EINVAL),
                }
            }
        }
    };
}

core_enum! {
    /// The service that a queue pair gives.
    Kind {
        /// QP0, for subnet management.
        Smi = IB_QPT_SMI,
        /// QP1, for general services.
        Gsi = IB_QPT_GSI,
        /// Reliable connection.
        Rc = IB_QPT_RC,
        /// Unreliable connection.
        Uc = IB_QPT_UC,
        /// Unreliable datagram.
        Ud = IB_QPT_UD,
        /// The sending end of an extended reliable connection.
        XrcInitiator = IB_QPT_XRC_INI,
        /// The receiving end of an extended reliable connection.
        XrcTarget = IB_QPT_XRC_TGT,
    }
}

impl Kind {
    /// Whether it is QP0 or QP1.
    pub(crate) fn is_special(self) -> bool {
        matches!(self, Self::Smi | Self::Gsi)
    }

    /// Whether each request names its own destination.
    pub(crate) fn is_datagram(self) -> bool {
        self.is_special() || self == Self::Ud
    }
}

core_enum! {
    /// The state of a queue pair.
    State {
        /// Not in use.
        Reset = IB_QPS_RESET,
        /// Takes receive requests, but no packets.
        Init = IB_QPS_INIT,
        /// Ready to receive.
        Rtr = IB_QPS_RTR,
        /// Ready to send.
        Rts = IB_QPS_RTS,
        /// The send queue is draining or drained.
        Sqd = IB_QPS_SQD,
        /// The send queue has failed.
        Sqe = IB_QPS_SQE,
        /// Both queues are flushed.
        Error = IB_QPS_ERR,
    }
}

core_enum! {
    /// The state of automatic path migration.
    Migration {
        /// No alternate path is ready.
        Migrated = IB_MIG_MIGRATED,
        /// An alternate path is loaded, and the peer has yet to say the same.
        Rearm = IB_MIG_REARM,
        /// Both ends can migrate.
        Armed = IB_MIG_ARMED,
    }
}

/// What the peer may do to local memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct RemoteAccess {
    /// RDMA reads.
    pub(crate) read: bool,
    /// RDMA writes.
    pub(crate) write: bool,
    /// Atomic operations.
    pub(crate) atomic: bool,
}

impl RemoteAccess {
    fn from_raw(flags: c_int) -> Self {
        let has = |flag| flags as u32 & flag != 0;
        Self {
            read: has(bindings::IB_ACCESS_REMOTE_READ),
            write: has(bindings::IB_ACCESS_REMOTE_WRITE),
            atomic: has(bindings::IB_ACCESS_REMOTE_ATOMIC),
        }
    }

    fn to_raw(self) -> c_int {
        let flag = |set, flag| if set { flag as c_int } else { 0 };
        flag(self.read, bindings::IB_ACCESS_REMOTE_READ)
            | flag(self.write, bindings::IB_ACCESS_REMOTE_WRITE)
            | flag(self.atomic, bindings::IB_ACCESS_REMOTE_ATOMIC)
    }
}

/// The path that a connection migrates to.
#[derive(Clone, Copy, Default)]
pub(crate) struct AlternatePath {
    /// Where it leads, and from which port.
    pub(crate) path: Path,
    /// The index into that port's P_Key table.
    pub(crate) pkey_index: u16,
    /// As [`Attributes::ack_timeout`].
    pub(crate) ack_timeout: u8,
}

/// The attributes that a consumer changes, or that a query finds. `None` is no change, or no value.
///
/// A process may have put any value in any number.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attributes {
    /// The state.
    pub(crate) state: Option<State>,
    /// What the peer may do.
    pub(crate) access: Option<RemoteAccess>,
    /// The local port, from 1.
    pub(crate) port: Option<u8>,
    /// The index into the port's P_Key table.
    pub(crate) pkey_index: Option<u16>,
    /// The key that datagrams must carry.
    pub(crate) qkey: Option<u32>,
    /// The path to the peer.
    pub(crate) path: Option<Path>,
    /// The path's MTU, as log2 of the bytes less 7: 1 is 256 bytes and 5 is 4096.
    pub(crate) mtu: Option<u8>,
    /// The peer's QP number.
    pub(crate) remote_qp: Option<u32>,
    /// The sequence number of the next packet to send.
    pub(crate) send_psn: Option<u32>,
    /// The sequence number of the next packet to receive.
    pub(crate) receive_psn: Option<u32>,
    /// The wait for an acknowledgement, as log2 of 4.096 µs. 0 is for ever.
    pub(crate) ack_timeout: Option<u8>,
    /// The retries after a time-out.
    pub(crate) retries: Option<u8>,
    /// The retries when the receiver is not ready. 7 is for ever.
    pub(crate) rnr_retries: Option<u8>,
    /// The code of the wait that the peer is asked for when no receive is posted.
    pub(crate) rnr_timer: Option<u8>,
    /// The reads and atomics that this end may have outstanding.
    pub(crate) initiator_depth: Option<u8>,
    /// The reads and atomics that the peer may have outstanding.
    pub(crate) responder_resources: Option<u8>,
    /// The path to migrate to.
    pub(crate) alternate: Option<AlternatePath>,
    /// The state of path migration.
    pub(crate) migration: Option<Migration>,
}

/// A consumer's request to modify a queue pair.
pub(crate) struct Modification {
    /// The new values.
    pub(crate) changes: Attributes,
    /// The state that the consumer says the queue pair is in.
    pub(crate) claimed_state: Option<State>,
    /// Whether it wants an event when the send queue has drained.
    pub(crate) notify_drained: bool,
    mask: u32,
}

impl Modification {
    #[inline(never)]
    pub(super) fn from_raw(raw: &bindings::ib_qp_attr, mask: u32) -> Result<Self> {
        use bindings::*;

        if mask & !IB_QP_ATTR_STANDARD_BITS != 0 {
            return Err(kernel::error::code::EOPNOTSUPP);
        }
        // Consumers leave the other fields uninitialised, so each is read only under its bit.
        macro_rules! given {
            ($bit:ident, $value:expr) => {
                if mask & $bit != 0 {
                    Some($value)
                } else {
                    None
                }
            };
        }
        let changes = Attributes {
            state: given!(IB_QP_STATE, raw.qp_state.try_into()?),
            access: given!(
                IB_QP_ACCESS_FLAGS,
                RemoteAccess::from_raw(raw.qp_access_flags)
            ),
            port: given!(IB_QP_PORT, raw.port_num.try_into()?),
            pkey_index: given!(IB_QP_PKEY_INDEX, raw.pkey_index),
            qkey: given!(IB_QP_QKEY, raw.qkey),
            path: given!(IB_QP_AV, Path::from_raw(&raw.ah_attr)),
            mtu: given!(IB_QP_PATH_MTU, raw.path_mtu.try_into()?),
            remote_qp: given!(IB_QP_DEST_QPN, raw.dest_qp_num),
            send_psn: given!(IB_QP_SQ_PSN, raw.sq_psn),
            receive_psn: given!(IB_QP_RQ_PSN, raw.rq_psn),
            ack_timeout: given!(IB_QP_TIMEOUT, raw.timeout),
            retries: given!(IB_QP_RETRY_CNT, raw.retry_cnt),
            rnr_retries: given!(IB_QP_RNR_RETRY, raw.rnr_retry),
            rnr_timer: given!(IB_QP_MIN_RNR_TIMER, raw.min_rnr_timer),
            initiator_depth: given!(IB_QP_MAX_QP_RD_ATOMIC, raw.max_rd_atomic),
            responder_resources: given!(IB_QP_MAX_DEST_RD_ATOMIC, raw.max_dest_rd_atomic),
            alternate: given!(
                IB_QP_ALT_PATH,
                AlternatePath {
                    path: Path {
                        port: raw.alt_port_num.try_into()?,
                        ..Path::from_raw(&raw.alt_ah_attr)
                    },
                    pkey_index: raw.alt_pkey_index,
                    ack_timeout: raw.alt_timeout,
                }
            ),
            migration: given!(IB_QP_PATH_MIG_STATE, raw.path_mig_state.try_into()?),
        };
        Ok(Self {
            changes,
            claimed_state: given!(IB_QP_CUR_STATE, raw.cur_qp_state.try_into()?),
            notify_drained: mask & IB_QP_EN_SQD_ASYNC_NOTIFY != 0 && raw.en_sqd_async_notify != 0,
            mask,
        })
    }

    /// Whether the specification lets these attributes, and no fewer, change in `current`.
    pub(crate) fn is_allowed(&self, kind: Kind, current: State) -> bool {
        let next = self.changes.state.unwrap_or(current);
        // SAFETY: The states and the kind, which index a table, are values of the core's enums.
        unsafe { bindings::ib_modify_qp_is_ok(current as u32, next as u32, kind as u32, self.mask) }
    }
}

/// The answer to a query.
#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    /// The values that it has. Consumers see zero for the others.
    pub(crate) attributes: Attributes,
    /// Whether, in [`State::Sqd`], sends are still outstanding.
    pub(crate) draining: bool,
}

impl Status {
    pub(super) fn to_raw(self, cap: bindings::ib_qp_cap) -> bindings::ib_qp_attr {
        let found = self.attributes;
        let state = found.state.unwrap_or(State::Reset) as u32;
        let alternate = found.alternate.unwrap_or_default();
        bindings::ib_qp_attr {
            qp_state: state,
            cur_qp_state: state,
            path_mtu: found.mtu.unwrap_or(0).into(),
            path_mig_state: found.migration.unwrap_or(Migration::Migrated) as u32,
            qkey: found.qkey.unwrap_or(0),
            rq_psn: found.receive_psn.unwrap_or(0),
            sq_psn: found.send_psn.unwrap_or(0),
            dest_qp_num: found.remote_qp.unwrap_or(0),
            qp_access_flags: found.access.unwrap_or_default().to_raw(),
            cap,
            ah_attr: found.path.unwrap_or_default().to_raw(),
            alt_ah_attr: alternate.path.to_raw(),
            pkey_index: found.pkey_index.unwrap_or(0),
            alt_pkey_index: alternate.pkey_index,
            sq_draining: self.draining.into(),
            max_rd_atomic: found.initiator_depth.unwrap_or(0),
            max_dest_rd_atomic: found.responder_resources.unwrap_or(0),
            min_rnr_timer: found.rnr_timer.unwrap_or(0),
            port_num: found.port.unwrap_or(0).into(),
            timeout: found.ack_timeout.unwrap_or(0),
            retry_cnt: found.retries.unwrap_or(0),
            rnr_retry: found.rnr_retries.unwrap_or(0),
            alt_port_num: alternate.path.port.into(),
            alt_timeout: alternate.ack_timeout,
            ..Default::default()
        }
    }
}
