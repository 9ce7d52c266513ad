// SPDX-License-Identifier: GPL-2.0

//! Unicast, multicast and directed routes.

use super::*;

#[test]
fn data_needs_a_subnet_manager() {
    let mut subnet = Subnet::unmanaged(Speed::Qdr);
    assert_eq!(subnet.fabric.route(subnet.near, FAR_LID, 64), []);
    let counters = subnet.fabric.port(subnet.near).counters();
    assert_eq!(counters.transmit_discards, 1);
}

#[test]
fn unicast_follows_the_linear_tables() {
    let mut subnet = Subnet::active(Speed::Qdr);
    let (near, far) = (subnet.near, subnet.far);
    assert_eq!(subnet.fabric.route(near, FAR_LID, 64), [far]);
    assert_eq!(subnet.fabric.route(far, NEAR_LID, 64), [near]);
    assert_eq!(subnet.fabric.route(near, NEAR_LID, 64), [near]);
    assert_eq!(subnet.fabric.route(near, 3, 64), []);

    assert_eq!(subnet.fabric.route(near, FAR_LID + 1, 64), []);
    subnet.edit_card(far, |info| info.protection_and_lmc = 1);
    assert_eq!(subnet.fabric.route(near, FAR_LID + 1, 64), [far]);

    let back_again = padded(&[35_u8; 12]);
    subnet.ask_switch(1, set(attribute::LINEAR_FORWARDING_TABLE, 0, back_again));
    assert_eq!(subnet.fabric.route(near, FAR_LID, 64), []);
    assert_eq!(subnet.fabric.route(far, NEAR_LID, 64), [near]);
    subnet.fabric.set_trunk(0, false);
    assert_eq!(subnet.fabric.route(far, NEAR_LID, 64), []);
}

#[test]
fn multicast_reaches_every_member_but_the_sender() {
    let mut subnet = Subnet::active(Speed::Qdr);
    let (manager, near, far) = (subnet.manager, subnet.near, subnet.far);
    for (switch, position, mask) in [(0, 0, 0b110), (0, 2, 1 << 4), (1, 0, 0b10), (1, 2, 1 << 3)] {
        let block = padded(&[0, 0, 0, mask as u8]);
        subnet.ask_switch(switch, set(0x1b, (position << 28) | 1, block));
    }
    assert_eq!(subnet.fabric.route(near, 0xc021, 64), [manager, far]);
    assert_eq!(subnet.fabric.route(far, 0xc021, 64), [manager, near]);
    assert_eq!(subnet.fabric.route(near, 0xc020, 64), []);
    assert_eq!(subnet.fabric.route(near, PERMISSIVE_LID, 64), []);
}

#[test]
fn a_directed_route_reaches_a_far_host_and_returns() {
    let mut subnet = Subnet::unmanaged(Speed::Qdr);
    assert!(subnet.ask_along(&[1, 36, 1], get(0x11, 0)).is_none());
    let [(packet, mut smp)] = subnet.mads(subnet.far).try_into().ok().unwrap();
    assert_eq!((smp.hop_pointer, &smp.return_path[1..3]), (3, &[1, 35][..]));

    smp.status.set(RETURNING);
    subnet.fabric.send_mad(subnet.far, packet.reply(smp));
    let [(_, smp)] = subnet.mads(subnet.manager).try_into().ok().unwrap();
    assert_eq!(smp.hop_pointer, 1);
}

#[test]
fn a_directed_route_may_start_or_end_by_lid() {
    let mut subnet = Subnet::active(Speed::Qdr);
    let far_switch = subnet.ask_switch(1, get(0x10, 0)).data;
    assert!(far_switch.starts_with(b"vhca switch 1\0"));

    let mut smp = along(&[36], get(0x10, 0));
    (smp.hop_pointer, smp.directed_slid) = (0, SM_LID.into());
    let response = subnet.exchange(MadPacket::smp(SM_LID, SWITCH_LIDS[0], smp));
    assert_eq!(response.unwrap().data, far_switch);

    let mut smp = along(&[1], get(0x10, 0));
    smp.directed_dlid.set(SWITCH_LIDS[1]);
    let response = subnet.exchange(MadPacket::smp(PERMISSIVE_LID, PERMISSIVE_LID, smp));
    assert_eq!(response.unwrap().data, far_switch);
}

#[test]
fn impossible_directed_routes_are_dropped() {
    let mut subnet = Subnet::active(Speed::Qdr);
    for path in [&[1, 0][..], &[1, 37], &[1, 9]] {
        assert!(subnet.ask_along(path, get(0x11, 0)).is_none());
    }
    for (pointer, count) in [(3, 1), (64, 64), (255, 255)] {
        let mut smp = along(&[1], get(0x11, 0));
        (smp.hop_pointer, smp.hop_count) = (pointer, count);
        let packet = MadPacket::smp(PERMISSIVE_LID, PERMISSIVE_LID, smp);
        assert!(subnet.exchange(packet).is_none());
    }
    assert_eq!(subnet.events(), []);
}
