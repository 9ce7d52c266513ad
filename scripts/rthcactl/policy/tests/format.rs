// SPDX-License-Identifier: GPL-2.0

//! What policy files mean, and which are refused.

use port_policy::{Guid, Policy, Settings, Speeds, Widths};

const CARD: u64 = 0x0002_c903_0000_1234;
const SWITCH: u64 = 0x0002_c902_0040_0000;
const EXAMPLE: &str = include_str!("../../ports.conf.example");

fn settings(file: impl AsRef<[u8]>, guid: u64, port: u8) -> Settings {
    let policy = Policy::parse(file.as_ref()).unwrap();
    policy.verdict(&[Guid(guid)], port).unwrap().settings
}

fn masks(file: impl AsRef<[u8]>, guid: u64, port: u8) -> (Option<u8>, Option<u8>) {
    let Settings { speed, width, .. } = settings(file, guid, port);
    (speed.map(u8::from), width.map(u8::from))
}

fn refusal(file: impl AsRef<[u8]>) -> String {
    Policy::parse(file.as_ref()).unwrap_err().to_string()
}

fn assert_is_example(file: &[u8]) {
    for (guid, port, expected) in [
        (CARD, 1, (Some(3), None)),
        (CARD + 1, 1, (Some(Speeds::ALL.0), None)),
        (CARD + 2, 2, (Some(3), Some(1))),
        (CARD + 3, 1, (Some(1), Some(2))),
        (CARD + 4, 1, (Some(7), None)),
        (SWITCH, 1, (Some(3), None)),
        (SWITCH, 12, (Some(3), None)),
        (SWITCH, 13, (Some(7), None)),
        (SWITCH, 24, (Some(1), Some(2))),
    ] {
        assert_eq!(masks(file, guid, port), expected, "{guid:#x}/{port}");
    }
}

#[test]
fn the_example_means_the_same_however_it_is_saved() {
    for text in [
        EXAMPLE.to_owned(),
        EXAMPLE.replace('\n', "\r\n"),
        EXAMPLE.replace('\n', "\r"),
        EXAMPLE.replace('\n', " \n\n\t"),
        EXAMPLE.replace(' ', "\u{a0}"),
        EXAMPLE.replace('=', " = "),
        EXAMPLE.replace(',', ""),
        EXAMPLE.to_uppercase(),
        EXAMPLE.trim_end().to_lowercase(),
        format!("\u{feff}{EXAMPLE}"),
        EXAMPLE.lines().rev().collect::<Vec<_>>().join("\n"),
    ] {
        assert_is_example(text.as_bytes());
    }
    assert_is_example(&[b"# caf\xe9's \"rack\n", EXAMPLE.as_bytes()].concat());
}

#[test]
fn guids_are_read_as_the_tools_print_them() {
    for guid in [
        "0x0002c90300001234",
        "0x2c90300001234",
        "0002c90300001234",
        "0002:c903:0000:1234",
        "fe80:0000:0000:0000:0002:c903:0000:1234",
        "fe80::2:c903:0:1234",
    ] {
        assert_eq!(masks(format!("{guid} 0x3"), CARD, 1).0, Some(3), "{guid}");
    }
    for guid in [
        "2c90300001234",
        "0x10002c90300001234",
        "0002:c903:0:1234",
        "0x0000000000000000",
        "0x+002c903",
        "::1",
    ] {
        assert!(
            refusal(format!("{guid} 3")).contains("names no port"),
            "{guid}"
        );
    }
}

#[test]
fn a_speed_name_means_up_to_and_a_width_name_is_exact() {
    for (value, mask) in [
        ("SDR", 1),
        ("ddr", 3),
        ("QDR", 7),
        ("FDR10", 15),
        ("FDR", 31),
        ("5", 5),
        ("0", 0),
    ] {
        assert_eq!(
            masks(format!("default LinkSpeed={value}"), CARD, 1).0,
            Some(mask)
        );
    }
    for (value, mask) in [
        ("1X", 1),
        ("4x", 2),
        ("1X+4X", 3),
        ("12X", 8),
        ("2X", 16),
        ("255", Widths::ALL.0),
    ] {
        assert_eq!(
            masks(format!("default LinkWidth={value}"), CARD, 1),
            (None, Some(mask))
        );
    }
}

#[test]
fn reserved_masks_are_refused() {
    for mask in [2, 4, 6, 8, 9, 10, 11, 12, 13, 14] {
        assert!(
            refusal(format!("0x1234 {mask}")).contains("reserved"),
            "{mask}"
        );
    }
    assert!(refusal("0x1234 LinkWidth=32").contains("reserved"));
}

#[test]
fn each_setting_comes_from_the_port_then_its_group_then_the_default() {
    let file = "default SDR LinkWidth=1X high_limit=4\n@g DDR LinkWidth=4X\ngroup g = 0x1234\n0x1234/2 QDR\n0x1234/3 0";
    assert_eq!(masks(file, 0x1234, 1), (Some(3), Some(2)));
    assert_eq!(masks(file, 0x1234, 2), (Some(7), Some(2)));
    assert_eq!(masks(file, 0x1234, 3), (Some(0), Some(2)));
    assert_eq!(masks(file, 0x9999, 2), (Some(1), Some(1)));
    assert_eq!(settings(file, 0x1234, 2).high_limit, Some(4));
    assert_eq!(settings("0x1234 3", 0x9999, 1), Settings::default());
}

#[test]
fn a_line_may_name_several_ports() {
    let file = "0x1234/1-2,5, 7-8 0x5678, 0x9abc/1,0000000000001111 DDR";
    let capped: Vec<u8> = (1..10)
        .filter(|&port| masks(file, 0x1234, port).0 == Some(3))
        .collect();
    assert_eq!(capped, [1, 2, 5, 7, 8]);
    for guid in [0x5678, 0x9abc, 0x1111] {
        assert_eq!(masks(file, guid, 1).0, Some(3));
    }
}

#[test]
fn tables_take_opensms_syntax() {
    let file = r#"default sl2vl="0,1, 0x2,15", vlarb_high='0:4,1:010,' vlarb_low=14:255"#;
    let settings = settings(file, CARD, 1);
    assert_eq!(settings.sl2vl.unwrap()[..5], [0, 1, 2, 15, 0]);
    assert_eq!(settings.vlarb_high.unwrap()[..3], [[0, 4], [1, 8], [0, 0]]);
    assert_eq!(settings.vlarb_low.unwrap()[0], [14, 255]);
    assert_eq!(settings.speed, None);
}

#[test]
fn lines_that_agree_are_no_conflict() {
    let file = "0x1234 3\n0x1234/2 DDR\n0x1234/2 LinkWidth=4X\n0x5678/1-3 1\n0x5678/4-6 7";
    assert_eq!(masks(file, 0x1234, 2), (Some(3), Some(2)));
}

#[test]
fn a_port_named_by_two_guids_can_conflict_with_itself() {
    let policy = Policy::parse(b"0x1230/1 DDR\n0x1231 SDR").unwrap();
    let error = policy
        .verdict(&[Guid(0x1230), Guid(0x1231)], 1)
        .unwrap_err();
    assert!(error
        .to_string()
        .starts_with("line 2: conflicts with line 1"));
}

#[test]
fn a_bad_line_gives_its_number_and_the_cause() {
    for (lines, line, cause) in [
        ("0x1234 3\n\n0x1234 7", 3, "conflicts with line 1"),
        (
            "0x1234/1-8 3\n0x1234/9 1\n0x1234/8-9 1",
            3,
            "conflicts with line 1",
        ),
        ("0x1234 3\n0x1234/7 1", 2, "conflicts with line 1"),
        ("default 1\r\ndefault 3", 2, "the default another LinkSpeed"),
        (
            "group a = 0x1234\ngroup b = 0x1234/2\n@a 1\n@b 3",
            4,
            "conflicts with line 3",
        ),
        ("group a = 0x1234\n@a 1\n@a 3", 3, "the group 'a'"),
        ("group a = 0x1234\ngroup a = 0x5678", 2, "already defines"),
        ("#\n@old 3", 2, "no group 'old'"),
        ("group a 0x1234", 1, "group NAME = PORT"),
        ("group a = @b", 1, "ports only"),
        ("group a = 0x1234 DDR", 1, "'DDR' names no port"),
        ("0x1234 3 LinkSpeed=7", 1, "two values"),
        ("0x1234 3 0x5678", 1, "ports come first"),
        ("0x1234 Speed=3", 1, "no setting 'Speed'"),
        ("0x1234 LinkSpeed=", 1, "no value"),
        ("0x1234 LinkSpeed=fast", 1, "a speed is"),
        ("0x1234 LinkSpeed=-1", 1, "a speed is"),
        ("0x1234 16", 1, "a speed is"),
        ("0x1234 4X", 1, "not a port, a speed or NAME=VALUE"),
        ("0x1234 LinkWidth=3X", 1, "a width is"),
        ("0x1234/0 3", 1, "from 1 to 254"),
        ("0x1234/9-3 3", 1, "rising range"),
        ("0x1234/1,3", 1, "a port or a speed mask"),
        ("0x1234 sl2vl=0,1,2", 1, "a table needs quotes"),
        ("0x1234 sl2vl=\"0,1", 1, "not closed"),
        ("0x1234 sl2vl=\"0,16\"", 1, "from 0 to 15"),
        (
            "0x1234 sl2vl=\"0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0\"",
            1,
            "16 entries at most",
        ),
        ("0x1234 vlarb_low=\"15:1\"", 1, "from 0 to 14"),
        ("0x1234 vlarb_low=\"1\"", 1, "LANE:WEIGHT"),
        ("0\0x\0", 1, "not ASCII or UTF-8"),
        ("\x1b[2J 3", 1, r"'\u{1b}[2J'"),
    ] {
        let message = refusal(lines);
        assert!(
            message.starts_with(&format!("line {line}: ")) && message.contains(cause),
            "{lines:?}: {message}"
        );
    }
}
