// SPDX-License-Identifier: GPL-2.0

//! Port policy files: one that is accepted has no conflict on any port, in any order of its lines.

use crate::assert_printable;
use port_policy::{Guid, Policy};

pub fn examine(file: &[u8]) {
    let policy = match Policy::parse(file) {
        Ok(policy) => policy,
        Err(refusal) => return assert_printable(refusal),
    };
    let text = String::from_utf8_lossy(file);
    let lines: Vec<&str> = text
        .trim_start_matches('\u{feff}')
        .rsplit(['\n', '\r'])
        .collect();
    let reversed = Policy::parse(lines.join("\r\n").as_bytes()).unwrap();

    for (_, selector) in policy.selectors() {
        assert_eq!(Guid::parse(&selector.guid.to_string()), Some(selector.guid));
        let (first, last) = selector.ports.clone().unwrap_or(1..=254).into_inner();
        for port in [first, first / 2 + last / 2 + (first & last & 1), last] {
            let verdict = policy.verdict(&[selector.guid], port).unwrap();
            assert!(verdict.listed);
            assert_eq!(reversed.verdict(&[selector.guid], port), Ok(verdict));
        }
    }
}
