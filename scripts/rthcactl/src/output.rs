// SPDX-License-Identifier: GPL-2.0

//! Prints a result for people or for programs.

use serde::Serialize;
use std::{
    fmt::Display,
    io::{self, Write},
};
use tabwriter::TabWriter;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// The value's `Display`, with its tabs lined up as columns.
    Text,
    Json,
}

impl Format {
    pub fn print(self, value: &(impl Serialize + Display)) -> io::Result<()> {
        match self {
            Self::Json => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?),
            Self::Text => {
                let mut columns = TabWriter::new(io::stdout());
                write!(columns, "{value}")?;
                columns.flush()
            }
        }
    }
}

/// A table's cell, which may have nothing to say.
pub fn cell(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
