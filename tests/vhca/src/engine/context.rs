// SPDX-License-Identifier: GPL-2.0

//! The fields of a QP's context that every family has under the same names, in its own layout.

/// Copies the fields that a path and an address vector both have.
macro_rules! copy_address {
    ($from:expr => $to:expr) => {
        $to.with_has_grh($from.has_grh())
            .with_path_bits($from.path_bits())
            .with_remote_lid($from.remote_lid())
            .with_gid_index($from.gid_index())
            .with_static_rate($from.static_rate())
            .with_hop_limit($from.hop_limit())
            .with_service_level($from.service_level())
            .with_traffic_class($from.traffic_class())
            .with_flow_label($from.flow_label())
            .with_remote_gid($from.remote_gid())
    };
}

/// Reads a family's address path as a `Path`, on top of the address vector `$base`.
macro_rules! read_path {
    ($path:ident, $base:expr) => {
        $crate::engine::Path {
            port: $path.port(),
            pkey_index: $path.pkey_index(),
            ack_timeout: $path.ack_timeout(),
            address: $crate::engine::context::copy_address!($path => $base),
        }
    };
}

/// Puts a `Path`, but for its port, into the family's address path `$base`.
macro_rules! write_path {
    ($path:ident, $base:expr) => {
        $crate::engine::context::copy_address!($path.address => $base)
            .with_pkey_index($path.pkey_index)
            .with_ack_timeout($path.ack_timeout)
    };
}

/// Reads a family's context as `QpAttributes`, given the fields that are the family's own.
macro_rules! read_attributes {
    ($context:ident, $($own:ident: $value:expr),+ $(,)?) => {
        $crate::engine::QpAttributes {
            migration: $context.migration_state()?,
            mtu: $context.mtu(),
            log_max_message: $context.log_max_message(),
            remote_qpn: $context.remote_qpn(),
            qkey: $context.qkey(),
            rights: $crate::engine::Rights {
                local_write: false,
                remote_read: $context.remote_read(),
                remote_write: $context.remote_write(),
                atomic: $context.remote_atomic(),
            },
            responder_depth: 1 << $context.log_responder_depth(),
            retry_count: $context.retry_count(),
            min_rnr_timer: $context.min_rnr_timer(),
            send_psn: $context.next_send_psn(),
            receive_psn: $context.next_receive_psn(),
            $($own: $value),+
        }
    };
}

/// Puts `QpAttributes`, but for the paths and the RNR retries, into a family's context.
macro_rules! write_attributes {
    ($attributes:ident, $context:expr) => {
        $context
            .with_migration_state($attributes.migration)
            .with_mtu($attributes.mtu)
            .with_log_max_message($attributes.log_max_message)
            .with_remote_qpn($attributes.remote_qpn)
            .with_qkey($attributes.qkey)
            .with_remote_read($attributes.rights.remote_read)
            .with_remote_write($attributes.rights.remote_write)
            .with_remote_atomic($attributes.rights.atomic)
            .with_log_initiator_depth($attributes.initiator_depth.max(1).ilog2() as u8)
            .with_log_responder_depth($attributes.responder_depth.ilog2() as u8)
            .with_retry_count($attributes.retry_count)
            .with_min_rnr_timer($attributes.min_rnr_timer)
            .with_next_send_psn($attributes.send_psn)
            .with_next_receive_psn($attributes.receive_psn)
    };
}

pub(crate) use {copy_address, read_attributes, read_path, write_attributes, write_path};
