// SPDX-License-Identifier: GPL-2.0

//! The port policy file: its syntax, and what it asks of each port. Nothing here touches a fabric.

mod guid;
mod modes;
mod parse;
mod rules;
mod settings;

pub use guid::Guid;
pub use modes::{Mask, Modes, Speeds, Widths};
pub use rules::{Policy, Selector, Verdict};
pub use settings::{Arbitration, Settings, DROP_LANE};

use std::fmt;

/// The largest file that is read: room for a line for each of 100,000 ports.
pub const MAX_FILE_BYTES: usize = 8 << 20;

/// Why a line was refused.
#[derive(Debug, PartialEq, Eq)]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    pub cause: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.cause)
    }
}

impl std::error::Error for Error {}

/// Text from the file, made fit for one line of a message.
fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    let shown: String = text.chars().take(SHOWN).collect();
    let rest = if shown.len() < text.len() { "..." } else { "" };
    format!("'{}{rest}'", shown.escape_default())
}

/// Digits and nothing else: `from_str_radix` alone would take a sign.
fn digits(text: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(text, radix)
        .ok()
        .filter(|_| !text.starts_with('+'))
}

fn hex_digits(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or(text.strip_prefix("0X"))
}
