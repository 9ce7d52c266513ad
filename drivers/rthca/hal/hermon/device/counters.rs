// SPDX-License-Identifier: GPL-2.0

//! Counters of transport errors, under the names that the stock driver gives them.

use crate::{
    card::Card,
    firmware::Command,
    hw::{
        common::Opcode,
        hermon::{DeviceLimits, TransportErrors, DIAG_TRANSPORT_ERRORS},
    },
    rdma::counters::CounterName,
};
use core::ops::Range;
use kernel::prelude::*;

/// `DIAG_RPRT` for a port, or for the card if that is 0.
struct Report(u8);

impl Command for Report {
    type Output = TransportErrors;

    fn opcode(&self) -> Opcode {
        Opcode::DiagRprt
    }

    fn modifier(&self) -> u32 {
        self.0.into()
    }

    fn opcode_modifier(&self) -> u8 {
        DIAG_TRANSPORT_ERRORS
    }
}

macro_rules! counters {
    ($($name:literal => $field:ident,)+) => {
        const COUNT: usize = [$($name),+].len();
        static NAMES: [CounterName; COUNT] = [$(CounterName::new($name)),+];

        fn values(report: &TransportErrors) -> [u32; COUNT] {
            [$(report.$field()),+]
        }
    };
}

/// So many at the start exist only for the whole card.
const CARD_ONLY: usize = 2;
/// So many at the end exist only where the ports have counters too.
const NEWER_ONLY: usize = 2;

counters! {
    c"num_cqovf" => cq_overflows,
    c"rq_num_udsdprd" => rq_ud_dropped,
    c"rq_num_lle" => rq_local_length,
    c"sq_num_lle" => sq_local_length,
    c"rq_num_lqpoe" => rq_local_qp_operation,
    c"sq_num_lqpoe" => sq_local_qp_operation,
    c"rq_num_lpe" => rq_local_protection,
    c"sq_num_lpe" => sq_local_protection,
    c"rq_num_wrfe" => rq_flushed,
    c"sq_num_wrfe" => sq_flushed,
    c"sq_num_mwbe" => sq_window_bind,
    c"sq_num_bre" => sq_bad_response,
    c"sq_num_rire" => sq_remote_invalid_request,
    c"rq_num_rire" => rq_remote_invalid_request,
    c"sq_num_rae" => sq_remote_access,
    c"rq_num_rae" => rq_remote_access,
    c"sq_num_roe" => sq_remote_operation,
    c"sq_num_tree" => sq_retries_exceeded,
    c"sq_num_rree" => sq_rnr_retries_exceeded,
    c"rq_num_rnr" => rq_rnr_naks,
    c"sq_num_rnr" => sq_rnr_naks,
    c"rq_num_oos" => rq_out_of_sequence,
    c"sq_num_oos" => sq_out_of_sequence,
    c"rq_num_dup" => rq_duplicates,
    c"sq_num_to" => sq_timeouts,
}

fn offered(card: &Card, per_port: bool) -> Range<usize> {
    match (card.limits::<DeviceLimits>().port_diagnostics(), per_port) {
        (true, false) => 0..COUNT,
        (true, true) => CARD_ONLY..COUNT,
        (false, false) => 0..COUNT - NEWER_ONLY,
        (false, true) => 0..0,
    }
}

pub(super) fn names(card: &Card, per_port: bool) -> &'static [CounterName] {
    NAMES.get(offered(card, per_port)).unwrap_or_default()
}

pub(super) fn read(card: &Card, port: u8, places: &mut [u64]) -> Result {
    let values = values(&card.commands.run(Report(port))?);
    for (place, value) in places
        .iter_mut()
        .zip(values.into_iter().skip(offered(card, port != 0).start))
    {
        *place = value.into();
    }
    Ok(())
}
