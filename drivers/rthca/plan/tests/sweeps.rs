// SPDX-License-Identifier: GPL-2.0

//! Whatever is asked of whatever card, the outcome is a sound layout or a named refusal.

use super::*;
use fastrand::Rng;

fn assert_sound(model: &Model, request: &Request, profile: &Profile) {
    let resources = &model.resources;
    let mut end = resources.memory_start;
    for (kind, table) in profile.layout.iter() {
        assert!(
            table.bytes.is_power_of_two() && table.base % table.bytes == 0,
            "{kind:?} is misaligned"
        );
        assert!(table.base >= end, "{kind:?} overlaps");
        assert!(u64::from(table.count) * u64::from(table.entry_bytes) <= table.bytes);
        end = table.base + table.bytes;
    }
    assert_eq!(end, resources.memory_start + profile.layout.bytes());
    assert!(profile.layout.bytes() <= resources.memory_bytes);

    for (span, supply, kind) in [
        (profile.qps, resources.qps, TableKind::Qpc),
        (profile.cqs, resources.cqs, TableKind::Cqc),
        (profile.mpts, resources.mpts, TableKind::Mpt),
        (profile.eqs, resources.eqs, TableKind::Eqc),
    ] {
        assert!(
            span.usable() > 0 && u64::from(span.first) >= supply.reserved,
            "{kind:?}"
        );
        assert!(u64::from(span.end) <= supply.max, "{kind:?}");
        assert_eq!(span.end, profile.table(kind).count);
    }
    assert!(
        profile.uars.usable() >= 2 && u64::from(profile.uars.end) * 4096 <= resources.bar2_bytes
    );
    assert!(profile.mtt_segments.usable() << profile.mtts_per_segment.get() >= 1024);
    assert!(profile.multicast_overflow.usable() > 0);
    if model.family.short_rdb_address {
        assert!(profile.table(TableKind::Rdb).bytes <= 1 << 32);
    }

    for setting in Setting::ALL {
        if let (Value::Explicit(asked), Some(grant)) =
            (request.value(setting), profile.grant(setting))
        {
            assert_eq!(
                grant.decided_by == Limit::Asked,
                grant.value == asked,
                "{setting:?}"
            );
            assert_ne!(grant.decided_by, Limit::Space, "{setting:?} was explicit");
        }
    }
}

fn with(request: &Request, setting: Setting, value: u32) -> Request {
    let mut request = request.clone();
    request
        .set(setting.spelling(), &value.to_string(), Origin::AddressFile)
        .unwrap();
    request
}

/// Returns whether there was a profile.
fn examine(model: &Model, host: Host, request: &Request) -> bool {
    match fit(model, host, request) {
        Ok(profile) => {
            assert_sound(model, request, &profile);
            return true;
        }
        Err(Refusal::Overflow(overflow)) => {
            assert!(overflow.needed > overflow.available);
            assert!(overflow.to_string().contains("QPC"));
            if let Some((setting, Some(value))) = overflow.biggest {
                assert!(
                    fit(model, host, &with(request, setting, value)).is_ok(),
                    "{overflow}"
                );
                assert!(
                    fit(model, host, &with(request, setting, value + 1)).is_err(),
                    "{overflow}"
                );
            }
        }
        Err(other) => assert!(!other.to_string().is_empty()),
    }
    false
}

#[test]
fn every_value_of_every_setting_on_every_model() {
    let (mut fitted, mut refused) = (0, 0);
    for model in Model::all() {
        for log_ram in 28..=46 {
            let host = host(1 << log_ram);
            assert!(
                examine(&model, host, &Request::EMPTY),
                "{} has no default",
                model.name
            );
            for setting in Setting::ALL {
                for value in 0..=31 {
                    let fits = examine(
                        &model,
                        host,
                        &request(&format!("{}={value}", setting.name())),
                    );
                    *(if fits { &mut fitted } else { &mut refused }) += 1;
                }
            }
        }
    }
    assert!(
        fitted > 40_000 && refused > 1000,
        "{fitted} fitted, {refused} refused"
    );
}

fn random_request(rng: &mut Rng) -> Request {
    let words = Setting::ALL.iter().filter_map(|setting| {
        let most = if rng.bool() { 31 } else { 18 };
        (rng.u8(..3) == 0).then(|| format!("{}={} ", setting.name(), rng.u32(0..=most)))
    });
    request(&words.collect::<String>())
}

fn random_host(rng: &mut Rng) -> Host {
    let page = Log2::saturating(*rng.choice(&[12, 12, 14, 16]).unwrap());
    Host {
        page,
        crash_kernel: rng.u8(..8) == 0,
        ..host(rng.u64(256 * MIB..) >> rng.u32(..36))
    }
}

#[test]
fn random_requests_in_random_amounts_of_memory() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..5000 {
        let mut model = rng.choice(Model::all()).unwrap();
        if rng.bool() {
            model.resources.memory_bytes = rng.u64(MIB..8 * GIB) >> rng.u32(..8);
        }
        if model.family.on_card_memory {
            model.resources.memory_start = rng.u64(..1 << 16) << rng.u32(20..30);
        }
        examine(&model, random_host(&mut rng), &random_request(&mut rng));
    }
}

#[test]
fn firmware_that_talks_nonsense() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..20_000 {
        let mut model = rng.choice(Model::all()).unwrap();
        for _ in 0..rng.u32(1..4) {
            let (_, field) = rng.choice(model.resources.fields()).unwrap();
            let values = [
                0,
                u64::MAX,
                1 << rng.u32(..64),
                rng.u64(..) >> rng.u32(..64),
            ];
            *field = rng.choice(values).unwrap();
        }
        examine(&model, random_host(&mut rng), &random_request(&mut rng));
    }
}
