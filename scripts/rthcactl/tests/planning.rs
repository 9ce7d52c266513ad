// SPDX-License-Identifier: GPL-2.0

//! The commands that need no card.

use serde_json::Value;
use std::{fs, process::Command};
use tempfile::TempDir;

/// Returns the exit status, and all that was printed.
fn run(arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rthcactl"));
    let output = command.args(arguments.split(' ')).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn the_manuals_example_is_what_it_prints() {
    let manual = include_str!("../../../Documentation/profile.rst");
    let (_, example) = manual.split_once("    $ rthcactl ").unwrap();
    let mut lines = example.lines().take_while(|line| !line.is_empty());
    let outcome = run(lines.next().unwrap());
    let expected = lines.map(|line| line.trim().to_owned() + "\n").collect();
    assert_eq!(outcome, (0, expected));
}

#[test]
fn a_file_beats_the_words() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("card.conf");
    fs::write(&file, "log_num_qp=12").unwrap();
    let (_, json) = run(&format!(
        "profile plan --json --model hermon num_qp=300 log_num_cq=9 --file {}",
        file.display()
    ));
    let plan: Value = serde_json::from_str(&json).unwrap();
    let granted = [0, 1].map(|row| plan["settings"][row]["granted"].as_u64());
    assert_eq!(granted, [Some(4096), Some(512)]);
}

#[test]
fn a_failure_gives_its_cause() {
    for (arguments, status, cause) in [
        ("--model tavor log_num_qp=20", 1, "log_num_qp=18 would fit"),
        ("--model arbel log_num_qp=x", 1, "log_num_qp=x: the value"),
        ("--model arbel --file /dev/zero", 1, "over 64 KiB"),
        ("--model arbel --ddr 64M", 1, "on-card memory"),
        ("--model arbel --ram 64", 2, "give a unit"),
        ("--model mlx5", 2, "connectx3"),
    ] {
        let outcome = run(&format!("profile plan {arguments}"));
        assert!(
            outcome.0 == status && outcome.1.contains(cause),
            "{outcome:?}"
        );
    }
}

#[test]
fn completions_and_manual_pages_know_the_subcommands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&format!("completions {shell}")).1.contains("interval"));
    }
    let folder = TempDir::new().unwrap();
    run(&format!("man {}", folder.path().display()));
    let page = fs::read_to_string(folder.path().join("rthcactl-ports-watch.1")).unwrap();
    assert!(page.contains("SIGHUP"));
}
