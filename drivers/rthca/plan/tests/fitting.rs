// SPDX-License-Identifier: GPL-2.0

//! Defaults, clamping and refusals, case by case.

use super::*;

fn granted(model: &Model, words: &str, setting: Setting) -> (u32, Limit) {
    let grant = fit(model, host(2 * GIB), &request(words))
        .unwrap()
        .grant(setting)
        .unwrap();
    (grant.value, grant.decided_by)
}

fn log_lines(model: &Model, words: &str) -> Vec<String> {
    let request = request(words);
    let profile = fit(model, host(2 * GIB), &request).unwrap();
    profile
        .adjustments(&request, &model.resources)
        .map(|line| line.to_string())
        .collect()
}

fn refusal(model: &Model, words: &str) -> String {
    fit(model, host(2 * GIB), &request(words))
        .unwrap_err()
        .to_string()
}

#[test]
fn defaults_deliver_what_the_stock_drivers_do() {
    for model in Model::all() {
        let profile = fit(&model, host(2 * GIB), &Request::EMPTY).unwrap();
        let (qps, srqs, mpts, reads, registerable) = match model.family.name {
            "hermon" => (131_000, 65_472, 524_272, 16, 4 * GIB),
            _ => (64_508, 960, 131_056, 4, 32 * GIB),
        };
        assert_eq!(profile.qps.usable(), qps, "{}", model.name);
        assert_eq!(profile.cqs.usable(), 65_408);
        assert_eq!(profile.srqs.usable(), srqs);
        assert_eq!(profile.mpts.usable(), mpts);
        assert_eq!(profile.usable(Setting::Mcgs), Some(8192));
        assert_eq!(profile.rdbs_per_qp.count(), reads);
        assert_eq!(profile.max_registerable_bytes(), registerable);
    }
}

#[test]
fn twice_the_ram_can_be_registered() {
    for name in ["arbel", "hermon"] {
        for ram in [3 * GIB, 100 * GIB, 4096 * GIB] {
            let profile = fit(&model(name), host(ram), &Request::EMPTY).unwrap();
            assert!(
                profile.max_registerable_bytes() >= 2 * ram,
                "{name} with {ram}"
            );
        }
    }
}

#[test]
fn more_ram_never_costs_tavor_its_other_tables() {
    let small = fit(&model("tavor"), host(GIB), &Request::EMPTY).unwrap();
    let large = fit(&model("tavor"), host(1024 * GIB), &Request::EMPTY).unwrap();
    assert_eq!(small.layout, large.layout);
    assert_eq!(large.grant(Setting::Mtts).unwrap().decided_by, Limit::Space);
}

#[test]
fn a_crash_kernel_gets_a_small_profile_unless_it_asks() {
    let host = Host {
        crash_kernel: true,
        ..host(256 * MIB)
    };
    let profile = fit(&model("arbel"), host, &request("log_num_cq=15")).unwrap();
    assert!(profile.layout.bytes() < 8 * MIB);
    assert_eq!(
        profile.grant(Setting::Qps).unwrap().decided_by,
        Limit::CrashKernel
    );
    assert_eq!(profile.cqs.end, 1 << 15);
}

#[test]
fn values_out_of_range_are_clamped_with_the_reason() {
    let arbel = model("arbel");
    assert_eq!(
        log_lines(&arbel, "num_qp=100 log_num_srq=20 log_mtts_per_seg=0 log_num_uar=12 num_cq=300"),
        [
            "num_qp=100 leaves no room beside the entries reserved for firmware and driver; using 2048",
            "log_num_srq=20 is above the firmware's limit; using 10",
            "log_mtts_per_seg=0 is below the least that the card's formats allow; using 1",
            "log_num_uar=12 needs 16 MiB of BAR 2, which is 8 MiB; using 11",
        ]
    );
    let small_bar = arbel.with_bar2(MIB);
    assert_eq!(
        granted(&small_bar, "log_num_uar=11", Setting::Uars),
        (8, Limit::Bar2)
    );
}

#[test]
fn a_setting_that_the_card_lacks_is_ignored() {
    let hermon = model("hermon");
    let asked = fit(
        &hermon,
        host(GIB),
        &request("log_num_udav=31 log_uarc_size=31"),
    );
    assert_eq!(asked, fit(&hermon, host(GIB), &Request::EMPTY));
    assert_eq!(asked.unwrap().grant(Setting::Udavs), None);
}

#[test]
fn automatic_values_make_room() {
    let tavor = model("tavor");
    assert_eq!(
        granted(&tavor, "log_num_qp=18", Setting::Qps),
        (18, Limit::Asked)
    );
    assert_eq!(
        granted(&tavor, "log_num_qp=18", Setting::Mtts).1,
        Limit::Space
    );
    assert_eq!(
        granted(&tavor, "log_num_qp=18", Setting::Srqs).1,
        Limit::Firmware
    );
}

#[test]
fn an_overflow_says_what_would_fit() {
    let message = refusal(&model("tavor"), "log_num_qp=17 log_num_mtt=22");
    assert!(
        message.contains("of on-card memory, and there is 12"),
        "{message}"
    );
    assert!(message.contains("(MTT 256 MiB, QPC 32 MiB, "), "{message}");
    assert!(message.ends_with("; log_num_mtt=20 would fit"), "{message}");
    let message = refusal(&model("tavor"), "log_num_qp=20 log_num_mtt=22");
    assert!(
        message.ends_with("; lower log_num_qp and others too"),
        "{message}"
    );
}

#[test]
fn a_bad_bar_is_named_with_both_sizes() {
    let mut tavor = model("tavor");
    tavor.resources.bar4_bytes = 0;
    assert_eq!(
        refusal(&tavor, ""),
        "BAR 4 is missing (0 B), but the firmware says that it is 128 MiB"
    );
    tavor.resources.bar2_bytes = MIB;
    assert_eq!(
        refusal(&tavor, ""),
        "BAR 2 is 1 MiB, but the firmware says that it is 8 MiB"
    );
}

#[test]
fn blueflame_needs_its_half_of_bar_2() {
    let mut hermon = model("hermon");
    let offset = |model: &Model| {
        fit(model, host(GIB), &Request::EMPTY)
            .unwrap()
            .blueflame_offset
    };
    assert_eq!(offset(&hermon), Some(hermon.resources.uar_bytes));
    hermon.resources.bar2_bytes = hermon.resources.uar_bytes;
    assert_eq!(offset(&hermon), None);
}
