// SPDX-License-Identifier: GPL-2.0

//! Words and profile files.

use super::*;
use fastrand::Rng;

fn read(file: &[u8]) -> Result<Request, String> {
    let mut request = Request::EMPTY;
    request
        .add_file(file, Origin::FamilyFile)
        .map_err(|error| error.to_string())?;
    Ok(request)
}

#[test]
fn each_spelling_means_the_same_setting() {
    for (words, setting, value) in [
        ("num_qp=50000", Setting::Qps, Value::Explicit(16)),
        (
            "num_qp=65536 log_num_qp=16",
            Setting::Qps,
            Value::Explicit(16),
        ),
        ("log-num-qp=0x10", Setting::Qps, Value::Explicit(16)),
        ("log_num_qp=020", Setting::Qps, Value::Explicit(16)),
        ("log_num_qp=\"16\"", Setting::Qps, Value::Explicit(16)),
        ("log_num_qp=0 num_qp=auto", Setting::Qps, Value::Auto),
        ("num_qp=1", Setting::Qps, Value::Explicit(1)),
        (
            "rdb_per_qp=1 log_rdb_per_qp=0",
            Setting::RdbsPerQp,
            Value::Explicit(0),
        ),
        ("log_rdmarc_per_qp=0", Setting::RdbsPerQp, Value::Auto),
        (
            "log_rdmarc_per_qp=3 rdb_per_qp=8",
            Setting::RdbsPerQp,
            Value::Explicit(3),
        ),
        ("msi_x=0", Setting::MsiX, Value::Explicit(0)),
    ] {
        assert_eq!(request(words).value(setting), value, "{words}");
    }
    let rounding = |word| {
        request(word)
            .asked(Setting::Qps)
            .unwrap()
            .rounding()
            .map(|line| line.to_string())
    };
    assert_eq!(
        rounding("num_qp=50000").unwrap(),
        "num_qp=50000 is rounded up to a power of two: 65536"
    );
    assert_eq!(rounding("num_qp=4096"), None);
}

#[test]
fn a_later_origin_wins_setting_by_setting() {
    let mut request = request("log_num_qp=12 log_num_cq=12 log_num_mpt=12");
    request
        .add_file(b"num_qp=8192 log_num_cq=13", Origin::FamilyFile)
        .unwrap();
    request
        .add_file(b"log_num_qp=auto", Origin::AddressFile)
        .unwrap();
    let values = [Setting::Qps, Setting::Cqs, Setting::Mpts].map(|setting| request.value(setting));
    assert_eq!(
        values,
        [Value::Auto, Value::Explicit(13), Value::Explicit(12)]
    );
}

#[test]
fn files_may_come_from_any_editor() {
    let plain = read(b"log_num_qp=14 log_num_cq=13").unwrap();
    for file in [
        &b"\xef\xbb\xbflog_num_qp=14\r\n\r\n\tlog_num_cq=13\r\n"[..],
        b"log_num_qp=14\xc2\xa0log_num_cq=13",
        b"# old Mac\rlog_num_qp=14\rlog_num_cq=13",
        b"log_num_qp=14# caf\xe9 log_num_mpt=9\nlog_num_cq=13 \n",
    ] {
        assert_eq!(read(file).unwrap(), plain);
    }
}

#[test]
fn a_bad_file_gives_the_line_and_the_cause() {
    for (file, message) in [
        (
            &b"\r\nlog_num_qps=1"[..],
            "line 2: there is no setting 'log_num_qps'",
        ),
        (
            b"log_num_qp = 14",
            "line 1: 'log_num_qp' is not name=value (no spaces around =)",
        ),
        (
            b"log_num_qp=-1",
            "line 1: log_num_qp=-1: the value must be an unsigned number, or auto",
        ),
        (
            b"num_qp=64k",
            "line 1: num_qp=64k: the value must be an unsigned number, or auto",
        ),
        (
            b"log_num_qp=32",
            "line 1: log_num_qp=32: the value is a log2, so it is at most 31",
        ),
        (
            b"num_qp=99999999999",
            "line 1: num_qp=99999999999: the value is at most 2147483648",
        ),
        (
            b"num_qp=4096\n\nlog_num_qp=13",
            "line 3: log_num_qp=13 conflicts with num_qp=4096",
        ),
        (b"#\0 \0l\0o\0g\0", "line 1: not ASCII or UTF-8 text"),
        (&[b' '; MAX_FILE_BYTES + 1], "the file is over 64 KiB"),
    ] {
        assert_eq!(read(file).unwrap_err(), message);
    }
    assert_eq!(read(&[b' '; MAX_FILE_BYTES]), Ok(Request::EMPTY));
}

/// Damaged files are refused in one printable line, or else mean what they are read back as.
#[test]
fn fuzz() {
    const PIECES: [&str; 14] = [
        "=",
        " ",
        "\n",
        "\r",
        "#",
        "\"",
        "0",
        "0x",
        "+",
        "31",
        "4294967296",
        "auto",
        "\u{feff}",
        "é",
    ];
    let mut rng = Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..100_000 {
        let mut file = Vec::new();
        for _ in 0..rng.u32(1..4) {
            let name = rng.choice(Spelling::ALL).unwrap().name;
            file.extend(format!("{name}={}\n", rng.u32(..) >> rng.u32(20..32)).bytes());
        }
        for _ in 0..rng.u32(..4) {
            let at = rng.usize(..file.len());
            match rng.u8(..3) {
                0 => file[at] = rng.u8(..),
                1 => drop(file.remove(at)),
                _ => drop(file.splice(at..at, rng.choice(PIECES).unwrap().bytes())),
            }
        }
        match read(&file) {
            Ok(parsed) => {
                accepted += 1;
                for asked in Setting::ALL
                    .iter()
                    .filter_map(|&setting| parsed.asked(setting))
                {
                    let again = request(&asked.to_string());
                    assert_eq!(again.value(asked.spelling.setting), asked.value, "{file:?}");
                }
            }
            Err(message) => {
                assert!(message.starts_with("line "), "{message}");
                assert!(
                    message.bytes().all(|byte| (b' '..=b'~').contains(&byte)),
                    "{message}"
                );
            }
        }
    }
    assert!(accepted > 1000);
}
