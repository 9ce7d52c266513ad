// SPDX-License-Identifier: GPL-2.0

//! `rthcactl profile`.

mod cards;
mod planning;
mod report;

use crate::output::Format;
use anyhow::Result;
use cards::Card;
use clap::Subcommand;
use report::Reports;

#[derive(Subcommand)]
pub enum Command {
    /// Show what each card was asked for, what it got, and how much of that is in use
    ///
    /// A card whose probe failed is listed with the cause, and the exit status is then 1.
    Show {
        /// An RDMA device such as mthca0, or a PCI address [default: every card]
        device: Option<String>,
    },
    /// Work out what a profile would give and cost, or why it would fail
    ///
    /// Only the words and the file given here count, not those that are in force. The exit status
    /// is 1 if the profile would fail.
    Plan(Box<planning::Arguments>),
}

impl Command {
    /// Returns whether every card has its profile.
    pub fn run(self, format: Format) -> Result<bool> {
        match self {
            Self::Show { device } => {
                let cards = match device {
                    Some(name) => vec![Card::find(&name)?],
                    None => Card::all()?,
                };
                let reports = Reports(cards.iter().map(Card::report).collect::<Result<_>>()?);
                format.print(&reports)?;
                Ok(reports.0.iter().all(|report| report.failure.is_none()))
            }
            Self::Plan(arguments) => {
                let report = arguments.plan()?;
                format.print(&report)?;
                Ok(report.failure.is_none())
            }
        }
    }
}
