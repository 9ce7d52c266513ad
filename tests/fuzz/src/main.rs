// SPDX-License-Identifier: GPL-2.0

//! libFuzzer's entry point for all that we parse. `FUZZ_TARGET` chooses which.

#![no_main]

mod firmware;
mod policy;
mod profile;
#[path = "../../../drivers/rthca/hal/replies.rs"]
mod replies;

// The driver's file finds these two at the root of its crate.
extern crate hw;
extern crate plan;

use std::{env, fmt::Display, sync::LazyLock};

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match env::var("FUZZ_TARGET").as_deref() {
    Ok("firmware") => firmware::examine,
    Ok("policy") => policy::examine,
    Ok("profile") => profile::examine,
    _ => panic!("FUZZ_TARGET must be firmware, policy or profile"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

/// A refusal must be one short line that is safe to log.
fn assert_printable(refusal: impl Display) {
    let message = refusal.to_string();
    let is_plain = message.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    assert!(
        is_plain && (1..2000).contains(&message.len()),
        "{message:?}"
    );
}
