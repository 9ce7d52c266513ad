// SPDX-License-Identifier: GPL-2.0

//! Firmware replies: they are refused, or else give a sound profile and limits that hold.

use crate::{
    assert_printable,
    replies::{self, Bars},
};
use hw::{hermon, infinihost, Layout};
use plan::{power_of_two, Capabilities, Host, Log2, Profile, Request};

/// Limits of either generation that pass every check, for the input to spoil.
macro_rules! sound_limits {
    ($generation:ident) => {
        $generation::DeviceLimits::new()
            .with_ports(2)
            .with_log_max_qps(24)
            .with_log_max_cqs(24)
            .with_log_max_srqs(10)
            .with_log_max_eqs(6)
            .with_log_max_mpts(24)
            .with_log_max_pds(23)
            .with_log_max_groups(13)
            .with_log_max_qp_depth(14)
            .with_log_max_cq_depth(17)
            .with_max_send_entries(30)
            .with_max_receive_entries(30)
            .with_max_send_wqe_size(1008)
            .with_max_receive_wqe_size(512)
            .with_max_icm_size(1 << 40)
            .with_qpc_entry_size(256)
            .with_cqc_entry_size(64)
            .with_srqc_entry_size(32)
            .with_eqc_entry_size(64)
            .with_mpt_entry_size(64)
    };
}

/// Flips the bits of a sound reply that the next part of the input has set.
fn spoil<T: Layout>(sound: T, input: &mut &[u8]) -> T {
    let (flips, rest) = input.split_at(size_of::<T>().min(input.len()));
    *input = rest;
    let mut bytes = sound.as_bytes().to_vec();
    bytes
        .iter_mut()
        .zip(flips)
        .for_each(|(byte, flip)| *byte ^= flip);
    T::from_prefix(&bytes)
}

fn decode(model: u8, input: &mut &[u8], bars: Bars, page: Log2) -> Capabilities {
    let variant = model & 0x80 != 0;
    let infinihost = sound_limits!(infinihost)
        .with_max_mtu(4)
        .with_extended_qpc_entry_size(32)
        .with_log_max_address_vectors(24);
    match model % 3 {
        0 => replies::arbel(&spoil(infinihost, input), variant, bars),
        1 => {
            let firmware = infinihost::FirmwareInfo::new().with_area_start(122 << 20);
            let limits = spoil(infinihost, input);
            replies::tavor(
                &spoil(firmware, input),
                &spoil(Default::default(), input),
                &limits,
                bars,
            )
        }
        _ => {
            let limits = sound_limits!(hermon)
                .with_log_max_message(30)
                .with_auxiliary_entry_size(1)
                .with_alternate_path_entry_size(64)
                .with_rdb_entry_size(32)
                .with_cmpt_entry_size(64);
            let port = hermon::PortLimits::new().with_max_mtu(5);
            replies::hermon(
                &spoil(limits, input),
                &spoil(port, input),
                variant,
                bars,
                page,
            )
        }
    }
}

pub fn examine(input: &[u8]) {
    let Some((&[model, bar2, bar4, page, ram], mut input)) = input.split_first_chunk() else {
        return;
    };
    let size = |log: u8| power_of_two(log % 64) & !1;
    let bars = Bars {
        uar_bytes: size(bar2),
        memory_bytes: size(bar4),
    };
    let page = Log2::saturating(12 + u32::from(page % 5));
    let capabilities = decode(model, &mut input, bars, page);
    match capabilities.check(page) {
        Ok(()) => use_card(
            &capabilities,
            Host {
                ram_bytes: size(ram),
                page,
                crash_kernel: false,
            },
        ),
        Err(refusal) => assert_printable(refusal),
    }
}

fn use_card(capabilities: &Capabilities, host: Host) {
    let Capabilities {
        family,
        resources,
        queues,
        ..
    } = capabilities;
    let maxima = queues.maxima();
    assert!(queues.completions(maxima.completions).is_ok());
    assert!(queues.completions(maxima.completions + 1).is_err());
    let _ = queues.kernel_shared(maxima.shared_depth, maxima.shared_entries);

    let profile = match Profile::fit(family, resources, host, &Request::EMPTY) {
        Ok(profile) => profile,
        Err(refusal) => return assert_printable(refusal),
    };
    let mut end = resources.memory_start;
    for (_, table) in profile.layout.iter() {
        assert!(table.base >= end && table.base % table.bytes == 0);
        end = table.base + table.bytes;
    }
    assert!(end <= resources.memory_start + resources.memory_bytes);
    for span in [
        profile.qps,
        profile.cqs,
        profile.eqs,
        profile.mpts,
        profile.mtt_segments,
        profile.pds,
        profile.uars,
    ] {
        assert!(span.usable() > 0);
    }
    assert!(u64::from(profile.uars.end) << host.page.get() <= resources.bar2_bytes);
}
