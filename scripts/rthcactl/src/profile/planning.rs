// SPDX-License-Identifier: GPL-2.0

//! `rthcactl profile plan`: the driver's own arithmetic, run ahead of time.

use super::{
    cards::Card,
    report::{Report, Row, TableRow},
};
use anyhow::{anyhow, Context, Result};
use clap::{
    builder::{PossibleValuesParser, TypedValueParser},
    Args,
};
use plan::{
    Family, Host, Log2, Model, Origin, Profile, Request, Resources, Setting, MAX_FILE_BYTES,
};
use std::{fs::File, io::Read, path::PathBuf};

#[derive(Args)]
pub struct Arguments {
    /// Plan for a model with its usual firmware; no card is needed
    #[arg(long, conflicts_with = "device", value_parser = model_parser())]
    model: Option<Model>,
    /// Plan for this RDMA device or PCI address [default: the only card]
    #[arg(long)]
    device: Option<String>,
    /// The machine's RAM, such as 512M or 64G [default: this machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    ram: Option<u64>,
    /// The model's on-card memory
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "model")]
    ddr: Option<u64>,
    /// The size of the model's BAR 2
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "model")]
    bar2: Option<u64>,
    /// A profile file. It overrides the words, as it would the module's parameters
    #[arg(long)]
    file: Option<PathBuf>,
    /// Settings, as the module takes them
    #[arg(value_name = "NAME=VALUE")]
    words: Vec<String>,
}

fn model_parser() -> impl TypedValueParser<Value = Model> {
    PossibleValuesParser::new(Model::all().map(|model| model.name)).try_map(|name| {
        Model::all()
            .into_iter()
            .find(|model| model.name == name)
            .ok_or("no such model")
    })
}

fn size(text: &str) -> Result<u64> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text)?;
    anyhow::ensure!(bytes >= 1 << 20, "less than 1 MiB; give a unit, as in 64G");
    Ok(bytes)
}

fn this_machine() -> Host {
    let information = rustix::system::sysinfo();
    Host {
        ram_bytes: information
            .totalram
            .saturating_mul(information.mem_unit.into()),
        page: Log2::floor(rustix::param::page_size() as u64),
        crash_kernel: false,
    }
}

impl Arguments {
    pub fn plan(self) -> Result<Report> {
        let request = self.request()?;
        if let Some(model) = self.model()? {
            let report = self.report(model.family, &model.resources, this_machine(), &request);
            return Ok(Report {
                model: Some(model.name),
                ..report
            });
        }
        let card = self.device.as_deref().map_or_else(Card::sole, Card::find)?;
        let report = self.report(card.family()?, &card.resources()?, card.host()?, &request);
        Ok(Report {
            device: card.device,
            address: Some(card.address),
            ..report
        })
    }

    fn model(&self) -> Result<Option<Model>> {
        let Some(mut model) = self.model.clone() else {
            return Ok(None);
        };
        if let Some(bytes) = self.ddr {
            model = model
                .with_memory(bytes)
                .context("--ddr needs a model with on-card memory, and room for its firmware")?;
        }
        Ok(Some(match self.bar2 {
            Some(bytes) => model.with_bar2(bytes),
            None => model,
        }))
    }

    fn request(&self) -> Result<Request> {
        let mut request = Request::EMPTY;
        for word in self.words.iter().flat_map(|words| words.split_whitespace()) {
            request
                .add_word(word, Origin::Parameter)
                .map_err(|cause| anyhow!("{cause}"))?;
        }
        if let Some(path) = &self.file {
            let mut text = Vec::new();
            File::open(path)
                .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut text))
                .with_context(|| path.display().to_string())?;
            request
                .add_file(&text, Origin::AddressFile)
                .map_err(|cause| anyhow!("{}: {cause}", path.display()))?;
        }
        Ok(request)
    }

    fn report(
        &self,
        family: &'static Family,
        resources: &Resources,
        host: Host,
        request: &Request,
    ) -> Report {
        let host = Host {
            ram_bytes: self.ram.unwrap_or(host.ram_bytes),
            ..host
        };
        let outcome = Profile::fit(family, resources, host, request);
        let rows = Setting::ALL.map(|setting| row(setting, request, outcome.as_ref().ok()));
        let failure = outcome.as_ref().err().map(ToString::to_string);
        let report = Report {
            available_bytes: Some(resources.memory_bytes),
            ..Report::new(family, failure, rows.into())
        };
        let Ok(profile) = outcome else {
            return report;
        };
        let roundings = Setting::ALL
            .into_iter()
            .filter_map(|setting| Some(request.asked(setting)?.rounding()?.to_string()));
        let adjustments = profile
            .adjustments(request, resources)
            .map(|line| line.to_string());
        let tables = profile.layout.iter().map(|(kind, table)| TableRow {
            name: kind.name(),
            base: table.base,
            bytes: table.bytes,
            entry_bytes: table.entry_bytes,
            count: table.count,
        });
        Report {
            notes: roundings.chain(adjustments).collect(),
            tables: tables.collect(),
            max_registerable_bytes: Some(profile.max_registerable_bytes()),
            memory_bytes: Some(profile.layout.bytes()),
            ..report
        }
    }
}

fn row(setting: Setting, request: &Request, profile: Option<&Profile>) -> Row {
    let asked = request.asked(setting);
    let grant = profile.and_then(|profile| profile.grant(setting));
    Row {
        asked: asked.map(|asked| asked.to_string()),
        origin: asked.map(|asked| match asked.origin {
            Origin::Parameter => asked.origin.name().to_owned(),
            _ => "file".to_owned(),
        }),
        decided_by: grant.map(|grant| grant.decided_by.name().to_owned()),
        usable: profile
            .and_then(|profile| profile.usable(setting))
            .map(u64::from),
        bytes: profile.and_then(|profile| profile.table_bytes(setting)),
        ..Row::new(setting, grant.map(|grant| grant.value))
    }
}
