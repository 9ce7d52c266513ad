// SPDX-License-Identifier: GPL-2.0

//! One pass at a time.

use super::*;
use crate::ports::show::Links;

#[test]
fn each_cap_gives_its_speed_and_a_second_pass_sends_no_set() {
    let mut rig = Rig::new(Speed::Fdr);
    for (setting, active) in [
        ("DDR", "4X DDR"),
        ("FDR10", "4X FDR10"),
        ("7", "4X QDR"),
        ("SDR LinkWidth=1X", "1X SDR"),
        ("LinkWidth=1X+4X", "4X SDR"),
        ("5", "4X QDR"),
        ("", "4X FDR"),
    ] {
        let policy = format!("{FAR} {setting}");
        assert_says(&rig.check(&policy), &format!("to {active}\n"));
        assert!(rig.wire.sets.is_empty());
        assert_succeeds(rig.apply(&policy));
        assert_eq!(
            (rig.retrains(), rig.active(FAR), rig.active(NEAR)),
            (1, active.into(), "4X FDR".into())
        );
        assert_eq!(rig.apply(&policy).sets, 0);
    }
}

#[test]
fn only_links_that_must_change_are_retrained() {
    let mut rig = Rig::new(Speed::Ddr);
    assert_succeeds(rig.apply("default QDR LinkWidth=4X"));
    assert_eq!(rig.retrains(), 2, "those between the switches");
    assert_eq!(rig.active(&format!("{}/36", SWITCHES[0])), "4X QDR");
}

#[test]
fn no_set_crosses_a_link_that_has_been_retrained() {
    let mut rig = Rig::new(Speed::Qdr);
    assert_succeeds(rig.apply("default SDR"));
    assert_eq!(rig.retrains(), 5);
    let mut cut: Vec<Vec<u8>> = Vec::new();
    for (route, retrained) in &rig.wire.sets {
        assert!(
            !cut.iter().any(|link| route.starts_with(link)),
            "{route:?} after {cut:?}"
        );
        cut.extend(retrained.map(|port| [&route[..], &[port]].concat()));
    }
}

#[test]
fn a_link_is_never_left_with_nothing_in_common() {
    let mut rig = Rig::new(Speed::Qdr);
    rig.apply("default LinkWidth=4X");
    let report = rig.apply(&format!("{FAR} LinkWidth=1X\n{NEAR} DDR"));
    assert_says(
        &report,
        "1X SDR-QDR is refused: it has nothing in common with the 4X SDR-FDR of",
    );
    assert!(report.has_failures());
    assert_eq!([rig.active(FAR), rig.active(NEAR)], ["4X QDR", "4X DDR"]);
    assert_says(
        &rig.apply(&format!("{FAR} LinkWidth=12X")),
        "supports only 1X+4X",
    );

    assert_succeeds(rig.apply("default LinkWidth=1X"));
    assert_eq!(rig.active(FAR), "1X QDR");
}

#[test]
fn a_near_end_is_put_back_if_the_far_one_cannot_be_set() {
    let mut rig = Rig::new(Speed::Qdr);
    rig.apply("default LinkWidth=4X");
    rig.with_port(FAR, |client, port| {
        port.edit(client, |info| info.with_m_key(7)).unwrap()
    });
    let policy = format!("{FAR} {}/1 LinkWidth=1X", SWITCHES[2]);
    assert_says(&rig.apply(&policy), "another M_Key");
    assert_eq!(rig.retrains(), 0);
    let widths = rig.with_port(&format!("{}/1", SWITCHES[2]), |_, port| {
        port.status.enabled.widths
    });
    assert_eq!(widths.to_string(), "4X");

    rig.m_key = 7;
    assert_succeeds(rig.apply(&policy));
    assert_eq!(rig.active(FAR), "1X QDR");
}

#[test]
fn a_silent_peer_is_not_cut_off() {
    let mut rig = Rig::new(Speed::Qdr);
    rig.wire.silent = Some(rig.wire.cards[2]);
    let socket = format!("{}/1", SWITCHES[2]);
    let report = rig.apply(&format!("{socket} LinkWidth=1X\n{FAR} DDR"));
    for text in [
        "of its silent peer",
        "it does not answer",
        "missing: line 2: 0x0000000000003001",
    ] {
        assert_says(&report, text);
    }
    assert_succeeds(rig.apply(&format!("{socket} DDR")));
    assert_eq!(rig.active(&socket), "4X DDR");
}

#[test]
fn check_names_the_peer_that_holds_a_raised_port_back() {
    let mut rig = Rig::new(Speed::Qdr);
    let report = rig.check(&format!(
        "default SDR\n{FAR} QDR\n{}/2,30-40 FDR\n{NEAR} 15",
        SWITCHES[0]
    ));
    assert_says(
        &report,
        "port 1 gets SDR, since 0x0002c90200400200/1 \"vhca switch 2\" does not enable QDR",
    );
    assert_says(
        &report,
        r#"gets QDR, since 0x0000000000002001 "card\n\u{1b}" port 1 does not support FDR"#,
    );
    assert_says(&report, "missing: line 3: 0x0002c90200400000/37-40 ");
}

#[test]
fn a_degraded_link_is_marked_and_retrained_only_on_request() {
    let mut rig = Rig::new(Speed::Qdr);
    rig.apply(&format!("{NEAR} {FAR} DDR"));
    rig.enable_all(FAR);
    let fabric = Fabric::discover(&mut Client::new(&mut rig.wire, 0)).unwrap();
    let shown = Links::new(fabric, &Driver::find(rig.devices.path()), false)
        .unwrap()
        .to_string();
    let marks: Vec<_> = shown
        .lines()
        .filter_map(|line| Some(line.split_once("BELOW ")?.1))
        .collect();
    assert_eq!(
        (marks, shown.lines().count()),
        (vec!["4X QDR: capped", "4X QDR: degraded"], 11)
    );

    let report = rig.apply(FAR);
    assert_says(&report, "try --retrain");
    assert_eq!(report.sets, 0);
    assert_succeeds(rig.sweep(
        Sweep {
            apply: Some(Duration::ZERO),
            insistent: true,
        },
        FAR,
    ));
    assert_eq!([rig.active(FAR), rig.active(NEAR)], ["4X QDR", "4X DDR"]);
}

#[test]
fn tables_are_set_once_and_fitted_to_the_port() {
    let mut rig = Rig::new(Speed::Qdr);
    let policy = format!("{FAR} {}/1 sl2vl=\"9,15,2\" vlarb_low=\"0:1,1:1,2:1,3:1,4:1,5:1,6:1,7:1,0:9\" high_limit=6", SWITCHES[2]);
    let report = rig.apply(&policy);
    for text in [
        "above VL7",
        "room for 8 entries",
        "changes made: 6, links retrained: 0",
    ] {
        assert_says(&report, text);
    }
    let table: [u8; 64] = rig.with_port(FAR, |client, port| {
        client
            .get(&port.agent.route, attribute::SL_TO_VL_TABLE, 0)
            .unwrap()
    });
    assert_eq!(table[..3], [0x1f, 0x20, 0]);
    assert_eq!(rig.apply(&policy).sets, 0);
}
