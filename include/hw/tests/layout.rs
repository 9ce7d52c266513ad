// SPDX-License-Identifier: GPL-2.0

//! The layout macros, judged by the bytes that they produce.

use hw::common::{AdapterInfo, PageMapping, QpState};
use hw::{layout, Be16, Layout, UnknownCode};
use zerocopy::IntoBytes;

layout! {
    struct Inner[0x04] {
        lid, with_lid: u16 = 0x00[23:8];
    }

    struct Outer[0x20] {
        state, with_state: QpState = 0x00[31:28];
        small, with_small: u8 = 0x00[6:4];
        flag, with_flag: bool = 0x00[0];
        wide, with_wide: u64 = 0x04[39:3];
        inner, with_inner: [Inner; 2] = 0x0c;
        half, with_half: Be16 = 0x16;
        name, with_name: [u8; 3] = 0x18;
    }
}

fn sample() -> Outer {
    Outer::new()
        .with_state(QpState::Error)
        .with_small(5)
        .with_flag(true)
        .with_wide(0x12_3456_789a)
        .with_inner([Inner::new(), Inner::new().with_lid(0xbeef)])
        .with_half(Be16::new(0x0102))
        .with_name(*b"abc")
}

#[test]
fn fields_lie_where_the_manuals_would_put_them() {
    let words: [u32; 8] = [
        0x6000_0051,
        0x91,
        0xa2b3_c4d0,
        0,
        0x00be_ef00,
        0x0102,
        0x6162_6300,
        0,
    ];
    assert_eq!(sample().as_bytes(), words.map(u32::to_be_bytes).as_bytes());
}

#[test]
fn getters_give_back_what_was_set() {
    let read = Outer::from_prefix(sample().as_bytes());
    assert_eq!(read.state(), Ok(QpState::Error));
    assert_eq!(
        (read.small(), read.flag(), read.wide()),
        (5, true, 0x12_3456_789a)
    );
    assert_eq!(read.inner().map(|inner| inner.lid()), [0, 0xbeef]);
    assert_eq!((read.half().get(), read.name()), (0x0102, *b"abc"));
}

#[test]
fn a_setter_touches_no_other_bit() {
    assert_eq!(Outer::new().with_small(0xff).word(0), 0x70);
    let cleared = Outer::from_raw([u32::MAX; 8]).with_small(0).with_wide(0);
    assert_eq!(
        [0, 4, 8].map(|at| cleared.word(at)),
        [0xffff_ff8f, 0xffff_ff00, 7]
    );
}

#[test]
fn a_short_buffer_reads_as_zeros() {
    let read = Outer::from_prefix(&[0x30]);
    assert_eq!(read, Outer::new().with_state(QpState::Rts));
    assert_eq!(read.word(Outer::SIZE), 0);
}

#[test]
fn a_number_without_a_name_is_an_error() {
    let error = UnknownCode {
        kind: "QpState",
        code: 9,
    };
    assert_eq!(Outer::from_prefix(&[0x90]).state(), Err(error));
}

#[test]
fn bits_outside_every_field_are_found() {
    assert_eq!(sample().unknown_bits().count(), 0);
    let unknown: Vec<_> = Outer::from_raw([u32::MAX; 8]).unknown_bits().collect();
    let expected = [
        (0x00, 0x0fff_ff8e),
        (0x04, 0xffff_ff00),
        (0x08, 0x0000_0007),
        (0x0c, 0xff00_00ff),
        (0x10, 0xff00_00ff),
        (0x14, 0xffff_0000),
        (0x18, 0x0000_00ff),
        (0x1c, 0xffff_ffff),
    ];
    assert_eq!(unknown, expected);
}

#[test]
fn differences_are_named() {
    let other = sample().with_inner([Inner::new(); 2]).with_name(*b"abd");
    let mut found = Vec::new();
    sample().differences(&other, |name, left, right| {
        found.push(format!("{name} {left} {right}"))
    });
    assert_eq!(found, ["inner[1].lid 0xbeef 0x0", "name 616263 616264"]);
    assert_eq!(
        format!("{:?}", Outer::new().with_small(2)),
        "Outer { small=0x2 }"
    );
}

#[test]
fn a_page_mapping_keeps_its_size_in_the_low_bits() {
    let mapping = PageMapping::of(0x1_0004_0000, 0x2_0008_0000, 6);
    assert_eq!(
        [0, 4, 8, 12].map(|at| mapping.word(at)),
        [1, 0x4_0000, 2, 0x8_0006]
    );
}

#[test]
fn board_ids_come_in_two_forms() {
    let mut bytes = [0; AdapterInfo::SIZE];
    bytes[0xf0..0xf8].copy_from_slice(b"0_TM014D");
    bytes[0x40..0x47].copy_from_slice(b"topspin");
    assert!(AdapterInfo::from_prefix(&bytes)
        .board_id()
        .starts_with(b"MT_0D410\0"));
    for signature in [0x20, 0xfe] {
        bytes[signature..][..2].copy_from_slice(&[0x05, 0xad]);
    }
    assert!(AdapterInfo::from_prefix(&bytes)
        .board_id()
        .starts_with(b"topspin\0"));
}
