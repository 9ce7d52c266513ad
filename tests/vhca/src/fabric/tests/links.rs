// SPDX-License-Identifier: GPL-2.0

//! Link training, port states and the traps that they raise.

use super::*;

fn bounce(info: &mut PortInfo) {
    info.physical_state_and_down_default.set_high(2);
}

/// The speed of `near`, read from the bytes that mlx4 reads.
fn speed(subnet: &mut Subnet) -> Speed {
    let mut read = |attribute| {
        subnet
            .ask_card(subnet.near, get(attribute, 1))
            .unwrap()
            .data
    };
    let (info, vendor) = (read(0x15), read(0xff90));
    match (info[62] >> 4, vendor[15], info[35] >> 4) {
        (1, 0, 4) => Speed::Fdr,
        (0, 1, 4) => Speed::Fdr10,
        (0, 0, 4) => Speed::Qdr,
        (0, 0, 2) => Speed::Ddr,
        (0, 0, 1) => Speed::Sdr,
        fields => panic!("no speed has the fields {fields:?}"),
    }
}

#[test]
fn each_model_trains_to_its_best_speed_at_4x() {
    for best in [Speed::Sdr, Speed::Ddr, Speed::Qdr, Speed::Fdr10, Speed::Fdr] {
        let mut subnet = Subnet::unmanaged(best);
        assert_eq!(speed(&mut subnet), best);
        assert_eq!(subnet.card_info(subnet.near).width_active, 2);
        assert_eq!(subnet.fabric.port(subnet.near).state(), PortState::Init);
    }
}

#[test]
fn a_cap_needs_all_three_speed_fields_and_a_bounce() {
    let mut subnet = Subnet::active(Speed::Fdr);
    let near = subnet.near;
    subnet.edit_card(near, |info| {
        info.speed_active_and_enabled.set_low(3);
        info.extended_enabled = 30;
    });
    assert_eq!(speed(&mut subnet), Speed::Fdr);
    subnet.edit_card(near, bounce);
    assert_eq!(speed(&mut subnet), Speed::Fdr10);

    subnet.ask_card(near, set(0xff90, 1, padded(&[0, 0, 0, 1_u8])));
    subnet.edit_card(near, bounce);
    assert_eq!(speed(&mut subnet), Speed::Ddr);

    subnet.edit_card(near, |info| {
        info.speed_active_and_enabled.set_low(15);
        info.extended_enabled = 31;
        bounce(info);
    });
    assert_eq!(speed(&mut subnet), Speed::Fdr);
    assert_eq!(subnet.card_info(near).speed_active_and_enabled.low(), 7);
}

#[test]
fn a_link_with_no_common_width_stays_down_until_it_has_one() {
    let mut subnet = Subnet::active(Speed::Qdr);
    let near = subnet.near;
    subnet.edit_switch(0, 2, |info| info.width_enabled = 2);
    subnet.edit_card(near, |info| {
        info.width_enabled = 1;
        bounce(info);
    });
    assert_eq!(subnet.fabric.port(near).state(), PortState::Down);

    subnet.edit_switch(0, 2, |info| info.width_enabled = 255);
    assert_eq!(subnet.fabric.port(near).state(), PortState::Init);
    assert_eq!(subnet.card_info(near).width_active, 1);
}

#[test]
fn a_set_with_one_bad_field_changes_nothing() {
    let mut subnet = Subnet::active(Speed::Ddr);
    let edits: [fn(&mut PortInfo); 7] = [
        |info| info.speed_active_and_enabled.set_low(2),
        |info| info.speed_active_and_enabled.set_low(7),
        |info| info.width_enabled = 8,
        |info| info.neighbor_mtu_and_sm_sl.set_high(5),
        |info| info.operational_vls_and_filters.set_high(5),
        |info| info.speed_supported_and_state.set_low(3),
        |info| info.sm_lid.set(0),
    ];
    for edit in edits {
        let status = subnet.edit_card(subnet.near, |info| {
            info.lid.set(99);
            edit(info);
        });
        assert_eq!(status, INVALID_VALUE);
        assert_eq!(subnet.fabric.port(subnet.near).lid(), NEAR_LID);
    }
}

#[test]
fn a_switch_answers_before_it_disables_the_way_back() {
    let mut subnet = Subnet::active(Speed::Qdr);
    let disable = |info: &mut PortInfo| info.physical_state_and_down_default.set_high(3);
    assert_eq!(subnet.edit_switch(0, 1, disable), 0);
    assert_eq!(subnet.events(), [Event::PortDown(subnet.manager)]);
    assert!(subnet.ask_along(&[1], get(0x11, 0)).is_none());
}

#[test]
fn a_pulled_cable_is_reported_until_the_trap_is_repressed() {
    let mut subnet = Subnet::active(Speed::Qdr);
    let (manager, far) = (subnet.manager, subnet.far);
    let state_changed = |subnet: &mut Subnet| subnet.ask_switch(1, get(0x12, 0)).data[11] & 4 != 0;
    let acknowledge = subnet.ask_switch(1, get(0x12, 0)).data;
    subnet.ask_switch(1, set(0x12, 0, acknowledge));
    assert!(!state_changed(&mut subnet));

    subnet.fabric.set_cable(far, false);
    let [(packet, mut trap)] = subnet.mads(manager).try_into().ok().unwrap();
    assert_eq!((packet.slid, trap.method), (11, method::TRAP));
    assert_eq!(trap.data[..12], [0x81, 0, 0, 2, 0, 128, 0, 11, 0, 0, 0, 11]);
    assert_eq!(subnet.events(), [Event::PortDown(far)]);
    assert!(state_changed(&mut subnet));

    let later = Instant::now() + trap::REPEAT_INTERVAL;
    subnet.fabric.tick(later);
    assert_eq!(subnet.mads(manager).len(), 1);
    trap.method = method::TRAP_REPRESS;
    subnet.fabric.send_mad(manager, packet.reply(trap));
    subnet.fabric.tick(later + trap::REPEAT_INTERVAL);
    assert_eq!(subnet.events(), []);

    subnet.fabric.set_cable(far, true);
    let port = subnet.fabric.port(far);
    assert_eq!((port.state(), port.lid()), (PortState::Init, FAR_LID));
}

#[test]
fn a_reset_forgets_the_manager_but_keeps_the_cable() {
    let mut subnet = Subnet::active(Speed::Qdr);
    subnet.fabric.reset(subnet.near);
    let port = subnet.fabric.port(subnet.near);
    assert_eq!((port.state(), port.lid()), (PortState::Down, 0));
    subnet.fabric.open(subnet.near);
    assert_eq!(subnet.fabric.port(subnet.near).state(), PortState::Init);
}

#[test]
fn a_card_needs_a_switch_with_room() {
    let mut fabric = Fabric::new(1);
    let spec = card(0, Speed::Sdr);
    let missing = fabric.attach(spec.clone(), 1);
    assert!(matches!(missing, Err(Error::NoSuchSwitch { asked: 1, .. })));
    for _ in 0..34 {
        fabric.attach(spec.clone(), 0).unwrap();
    }
    assert_eq!(fabric.attach(spec, 0), Err(Error::SwitchFull(0)));
}
