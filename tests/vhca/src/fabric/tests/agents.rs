// SPDX-License-Identifier: GPL-2.0

//! The subnet and performance management agents. Offsets are those of libibmad's field table.

use std::time::Duration;

use super::*;

#[test]
fn a_closed_port_already_has_its_identity() {
    let mut subnet = Subnet::unmanaged(Speed::Ddr);
    let near = subnet.near;
    subnet.fabric.reset(near);
    let mut read = |attribute| subnet.ask_card(near, get(attribute, 0)).unwrap().data;
    let node = read(attribute::NODE_INFO);
    assert_eq!(node[12..20], [0, 2, 0xc9, 3, 0, 0, 0, 0x10]);
    assert_eq!(node[28..32], [0, 64, 0x10, 0x03]);
    assert_eq!(read(attribute::GUID_INFO)[..8], node[20..28]);
    assert_eq!(read(attribute::PKEY_TABLE)[..4], [0xff, 0xff, 0, 0]);
    let port = read(attribute::PORT_INFO);
    assert_eq!((port[32], port[41], port[50]), (0x31, 4, 32));
}

#[test]
fn guids_and_pkeys_that_the_manager_sets_are_found() {
    let mut subnet = Subnet::active(Speed::Qdr);
    let near = subnet.near;
    let first_gid = subnet.fabric.port(near).gid(0);
    subnet.ask_card(near, set(attribute::GUID_INFO, 0, padded(&[7_u8; 16])));
    subnet.ask_card(near, set(attribute::PKEY_TABLE, 1, padded(&[0, 5_u8])));
    let past_the_end = subnet.ask_card(near, get(attribute::PKEY_TABLE, 2));
    assert_eq!(past_the_end.unwrap().status, INVALID_VALUE);

    let port = subnet.fabric.port(near);
    assert_eq!(port.gid(0), first_gid);
    assert_eq!(port.gid(1).unwrap()[7..9], [0, 7]);
    assert_eq!(port.gid_index(&port.gid(1).unwrap()), Some(1));
    assert_eq!(port.gid_index(&port.gid(2).unwrap()), None);
    assert_eq!(port.matching_pkey(0x8005), Some(32));
    assert_eq!(port.matching_pkey(0x0005), None);
    assert_eq!(port.matching_pkey(0x8000), None);
}

#[test]
fn lane_tables_are_kept_for_each_port() {
    let mut subnet = Subnet::active(Speed::Qdr);
    let table = padded(&[0x10_u8; 8]);
    for (attribute, modifier, neighbours) in [
        (attribute::SL_TO_VL_TABLE, 0x0102, [0x0202, 0x0103]),
        (
            attribute::VL_ARBITRATION_TABLE,
            0x3_0002,
            [0x1_0002, 0x3_0003],
        ),
    ] {
        subnet.ask_switch(0, set(attribute, modifier, table));
        assert_eq!(subnet.ask_switch(0, get(attribute, modifier)).data, table);
        for other in neighbours {
            assert_ne!(subnet.ask_switch(0, get(attribute, other)).data, table);
        }
    }
}

#[test]
fn an_mkey_guards_a_port_until_its_lease_ends() {
    let mut subnet = Subnet::active(Speed::Qdr);
    let near = subnet.near;
    subnet.edit_card(near, |info| {
        info.mkey.set(0x1234);
        info.protection_and_lmc = 1 << 6;
        info.mkey_lease_seconds.set(60);
    });
    assert_eq!(subnet.card_info(near).mkey, 0);

    let mut request = set(attribute::PKEY_TABLE, 1, [1; 64]);
    assert!(subnet.ask_card(near, request).is_none());
    assert_eq!(subnet.card_info(near).mkey_violations, 1);
    let [(packet, trap)] = subnet.mads(near).try_into().ok().unwrap();
    assert_eq!((packet.slid, &trap.data[4..6]), (0, &[1, 0][..]));

    subnet.fabric.tick(Instant::now() + Duration::from_secs(60));
    request.mkey = subnet.card_info(near).mkey;
    assert_eq!(request.mkey, 0x1234);
    assert_eq!(subnet.ask_card(near, request).unwrap().data, [1; 64]);
}

#[test]
fn a_new_capability_is_announced_a_few_times() {
    let mut subnet = Subnet::active(Speed::Qdr);
    let settings = PortSettings {
        capability_mask: Some(0x0251_086a),
        ..PortSettings::default()
    };
    subnet.fabric.configure(subnet.near, settings);
    for repeat in 1..20 {
        let later = subnet.fabric.now + trap::REPEAT_INTERVAL * repeat;
        subnet.fabric.tick(later);
    }
    let traps = subnet.mads(subnet.near);
    assert_eq!(traps.len(), usize::from(trap::ATTEMPTS));
    assert_eq!(traps[0].1.data[4..6], [0, 144]);
    assert_eq!(
        traps[0].1.data[12..20],
        [0, 2, 0, 0, 0x02, 0x51, 0x08, 0x6a]
    );
}

#[test]
fn a_switch_counts_traffic_and_clears_what_is_selected() {
    let mut subnet = Subnet::active(Speed::Qdr);
    subnet.fabric.route(subnet.near, FAR_LID, 4000);
    let mut ask = |method, attribute, select: u8| -> [u8; 256] {
        let mut request = Mad::new(class::PERFORMANCE, method, attribute);
        request.data[1..3].copy_from_slice(&[1, select]);
        let mut packet = MadPacket::smp(SM_LID, SWITCH_LIDS[1], request);
        (packet.source_qp, packet.destination_qp) = (1, 1);
        transmute!(subnet.exchange(packet).unwrap())
    };
    let extended = ask(method::GET, pma::PORT_COUNTERS_EXTENDED, 0);
    assert_eq!(extended[64 + 8..][..8], 1000_u64.to_be_bytes());
    let basic = ask(method::SET, pma::PORT_COUNTERS, 0x10);
    assert_eq!(basic[64 + 24..][..12], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
    assert_eq!(ask(method::GET, pma::CLASS_PORT_INFO, 0)[66..68], [2, 0]);
}

#[test]
fn every_attribute_and_modifier_gets_an_answer() {
    let mut subnet = Subnet::active(Speed::Fdr);
    for attribute in (0..0x40).chain([0xff90]) {
        for modifier in [0, 1, 37, 0xff, 0x2525, 0x5_0001, 0x3000_0000, u32::MAX] {
            let request = set(attribute, modifier, [0xff; 64]);
            assert_eq!(subnet.ask_switch(1, request).attribute, attribute);
            let response = subnet.ask_card(subnet.far, request).unwrap();
            assert_eq!(response.method, method::GET_RESPONSE);
        }
    }
}
