// SPDX-License-Identifier: GPL-2.0

//! A profile as it is printed, whether it is in force or only planned.

use crate::output::cell;
use plan::{Bytes, Family, Log2, Notation, Setting};
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct Reports(pub Vec<Report>);

#[derive(Default, Serialize)]
pub struct Report {
    pub device: Option<String>,
    pub address: Option<String>,
    pub model: Option<&'static str>,
    pub family: &'static str,
    /// Why the card has, or would have, no profile.
    pub failure: Option<String>,
    pub settings: Vec<Row>,
    /// What the driver logs on the way. Only a plan has these, and `tables`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<TableRow>,
    pub max_registerable_bytes: Option<u64>,
    /// `icm` or `on-card`.
    pub memory: &'static str,
    pub memory_bytes: Option<u64>,
    pub available_bytes: Option<u64>,
    pub pinned_bytes: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct Row {
    /// The file in `profile/`, or else the parameter.
    pub name: &'static str,
    pub parameter: &'static str,
    pub asked: Option<String>,
    pub origin: Option<String>,
    /// It was asked for, but the card has no such thing.
    pub ignored: bool,
    /// A count, not a log2.
    pub granted: Option<u64>,
    pub decided_by: Option<String>,
    pub usable: Option<u64>,
    pub in_use: Option<u64>,
    pub bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct TableRow {
    pub name: &'static str,
    pub base: u64,
    pub bytes: u64,
    pub entry_bytes: u32,
    pub count: u32,
}

impl Row {
    /// `granted` is in the notation of the setting's own name.
    pub fn new(setting: Setting, granted: Option<u32>) -> Self {
        Self {
            name: setting.attribute().unwrap_or(setting.name()),
            parameter: setting.name(),
            granted: granted.map(|value| match setting.spelling().notation {
                Notation::Plain => value.into(),
                _ => Log2::saturating(value).value(),
            }),
            ..Self::default()
        }
    }
}

impl Report {
    /// Keeps the rows that were asked for or granted.
    pub fn new(family: &Family, failure: Option<String>, mut settings: Vec<Row>) -> Self {
        settings.retain(|row| row.asked.is_some() || row.granted.is_some());
        for row in &mut settings {
            row.ignored = failure.is_none() && row.granted.is_none();
        }
        Self {
            family: family.name,
            memory: if family.on_card_memory {
                "on-card"
            } else {
                "icm"
            },
            failure,
            settings,
            ..Self::default()
        }
    }
}

impl fmt::Display for Reports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reports: Vec<String> = self.0.iter().map(Report::to_string).collect();
        f.write_str(&reports.join("\n"))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [self.device.as_deref(), self.address.as_deref(), self.model];
        let names: Vec<&str> = names.into_iter().flatten().collect();
        write!(f, "{} ({} family)", names.join(" at "), self.family)?;
        if let Some(failure) = &self.failure {
            return writeln!(f, ": FAILED: {failure}");
        }

        let uses = if self.pinned_bytes.is_some() {
            "IN USE"
        } else {
            "USABLE"
        };
        writeln!(
            f,
            "\nRESOURCE\tASKED\tWHERE\tGRANTED\tDECIDED BY\t{uses}\tMEMORY"
        )?;
        for row in &self.settings {
            let ignored = row.ignored.then_some("ignored: not on this card");
            writeln!(
                f,
                "{}\t{}\t{}\t{}\t{}\t{}\t{}",
                row.name,
                row.asked.as_deref().unwrap_or("auto"),
                cell(row.origin.as_ref()),
                cell(row.granted),
                cell(row.decided_by.as_deref().or(ignored)),
                cell(row.in_use.or(row.usable)),
                cell(row.bytes.map(Bytes)),
            )?;
        }
        writeln!(
            f,
            "Registerable memory: {}",
            cell(self.max_registerable_bytes.map(Bytes))
        )?;
        let place = if self.memory == "icm" {
            "ICM, backed by RAM only as it is used"
        } else {
            "on-card memory"
        };
        let [needed, available] =
            [self.memory_bytes, self.available_bytes].map(|bytes| cell(bytes.map(Bytes)));
        writeln!(f, "Tables: {needed} of {available} of {place}")?;
        if let Some(pinned) = self.pinned_bytes {
            writeln!(f, "Pinned RAM: {}", Bytes(pinned))?;
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "Note: {note}"))
    }
}
