// SPDX-License-Identifier: GPL-2.0

//! Passes that remember the earlier ones.

use super::*;

#[test]
fn a_removed_line_gives_the_default_or_all_and_the_driver_lets_go() {
    let mut rig = Rig::new(Speed::Fdr);
    let held = rig.add_driver();
    for (policy, active, holds) in [
        (
            format!("{OURS} SDR LinkWidth=1X\ndefault FDR10"),
            "1X SDR",
            ["1", "1"],
        ),
        ("default FDR10".into(), "4X FDR10", ["23", "0"]),
        (String::new(), "4X FDR", ["0", "0"]),
    ] {
        assert_succeeds(rig.watch(&policy));
        assert_eq!(
            (rig.active(OURS), held()),
            (active.into(), holds.map(String::from)),
            "{policy}"
        );
    }
    assert!(rig.memory.governed.is_empty());
}

#[test]
fn a_single_pass_and_a_mask_of_0_leave_a_port_alone() {
    let mut rig = Rig::new(Speed::Qdr);
    let held = rig.add_driver();
    rig.apply(&format!("{OURS} DDR"));
    assert_eq!((rig.apply("").sets, held()[0].as_str()), (0, "3"));
    assert_eq!(
        (rig.watch(&format!("{OURS} 0")).sets, held()[0].as_str()),
        (0, "0")
    );
    assert_eq!(
        (rig.watch("").sets, rig.active(OURS).as_str()),
        (0, "4X DDR")
    );
}

#[test]
fn a_port_that_was_away_when_its_line_went_is_restored_later() {
    let mut rig = Rig::new(Speed::Qdr);
    rig.watch(&format!("{FAR} DDR"));
    rig.wire.subnet.set_trunk(1, false);
    rig.watch("");
    rig.wire.subnet.set_trunk(1, true);
    rig.watch("");
    assert_eq!(rig.active(FAR), "4X QDR");
}

#[test]
fn a_port_whose_masks_were_raised_behind_our_back_is_restored_too() {
    let mut rig = Rig::new(Speed::Qdr);
    rig.watch(&format!("{FAR} DDR"));
    rig.enable_all(FAR);
    rig.watch("");
    assert_eq!(rig.active(FAR), "4X QDR");
}

#[test]
fn a_fight_with_the_subnet_manager_is_reported_and_given_up() {
    let mut rig = Rig::new(Speed::Qdr);
    let policy = format!("{FAR} DDR");
    let round = |rig: &mut Rig| {
        rig.enable_all(FAR);
        rig.with_port(FAR, |client, port| port.retrain(client).unwrap());
        let report = rig.watch(&policy);
        (
            rig.retrains(),
            report.to_string().contains("force_link_speed 0"),
        )
    };
    let rounds = [(); 5].map(|()| round(&mut rig));
    assert_eq!(
        rounds,
        [(1, false), (1, false), (1, true), (0, false), (0, false)]
    );
    rig.memory.forgive();
    assert_eq!(round(&mut rig), (1, false));
}
