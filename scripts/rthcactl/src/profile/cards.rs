// SPDX-License-Identifier: GPL-2.0

//! The cards that the driver has probed, as sysfs tells of them.

use super::report::{Report, Row};
use crate::sysfs::{names_in, read_value};
use anyhow::{bail, ensure, Context, Result};
use plan::{family, Family, Host, Log2, Origin, Resources, Setting};
use std::{
    fs,
    path::{Path, PathBuf},
};

const CARDS: &str = "/sys/module/rthca/cards";
const PCI_DEVICES: &str = "/sys/bus/pci/devices";

pub struct Card {
    pub address: String,
    /// Its RDMA device, which it lacks if its probe failed.
    pub device: Option<String>,
}

impl Card {
    pub fn all() -> Result<Vec<Self>> {
        ensure!(Path::new(CARDS).exists(), "the rthca module is not loaded");
        let cards: Vec<Self> = names_in(CARDS).into_iter().filter_map(Self::at).collect();
        ensure!(
            !cards.is_empty(),
            "rthca has probed no card; another driver may hold them"
        );
        Ok(cards)
    }

    /// Skips a failed card that has since been unplugged, or taken by another driver.
    fn at(address: String) -> Option<Self> {
        let pci = Path::new(PCI_DEVICES).join(&address);
        let ours = fs::read_link(pci.join("driver"))
            .map_or(pci.exists(), |driver| driver.ends_with("rthca"));
        ours.then(|| Self {
            device: names_in(pci.join("infiniband")).pop(),
            address,
        })
    }

    /// Finds a card by its RDMA device or its PCI address, with or without the domain.
    pub fn find(name: &str) -> Result<Self> {
        let mut cards = Self::all()?;
        let named = |card: &Self| {
            card.device.as_deref() == Some(name)
                || [name.to_owned(), format!("0000:{name}")]
                    .iter()
                    .any(|address| address.eq_ignore_ascii_case(&card.address))
        };
        match cards.iter().position(named) {
            Some(index) => Ok(cards.swap_remove(index)),
            None => bail!("rthca has no card '{name}', only {}", Self::list(&cards)),
        }
    }

    /// The card that is meant when none is named.
    pub fn sole() -> Result<Self> {
        let mut cards =
            Self::all().context("name a --model, since there is no card to plan for")?;
        ensure!(
            cards.len() == 1,
            "name a --model, or a --device among {}",
            Self::list(&cards)
        );
        Ok(cards.swap_remove(0))
    }

    fn list(cards: &[Self]) -> String {
        let names: Vec<&str> = cards
            .iter()
            .map(|card| card.device.as_ref().unwrap_or(&card.address).as_str())
            .collect();
        names.join(", ")
    }

    fn path(&self, name: &str) -> PathBuf {
        Path::new(CARDS).join(&self.address).join(name)
    }

    fn number(&self, name: &str) -> Result<u64> {
        read_value(self.path(name))?.with_context(|| {
            format!(
                "the probe of {} failed before its limits were known",
                self.address
            )
        })
    }

    /// A file of the RDMA device, if there is such a device and file.
    fn of_device(&self, group: &str, name: &str) -> Result<Option<u64>> {
        let path = self.device.as_ref().map(|device| {
            Path::new(PCI_DEVICES)
                .join(&self.address)
                .join("infiniband")
                .join(device)
                .join(group)
                .join(name)
        });
        path.filter(|path| path.exists())
            .map_or(Ok(None), read_value)
    }

    pub fn family(&self) -> Result<&'static Family> {
        let name: String = read_value(self.path("family"))?.unwrap_or_default();
        let known = family::ALL.into_iter().find(|family| family.name == name);
        known.with_context(|| {
            format!("the driver is newer than rthcactl: there is no family '{name}'")
        })
    }

    pub fn host(&self) -> Result<Host> {
        Ok(Host {
            ram_bytes: self.number("ram_bytes")?,
            page: Log2::floor(self.number("page_bytes")?),
            crash_kernel: self.number("crash_kernel")? != 0,
        })
    }

    pub fn resources(&self) -> Result<Resources> {
        let mut resources = Resources::default();
        for (name, value) in resources.fields() {
            *value = self.number(&format!("limits/{name}"))?;
        }
        Ok(resources)
    }

    pub fn report(&self) -> Result<Report> {
        let family = self.family()?;
        let unregistered = || {
            self.device
                .is_none()
                .then(|| "it has no RDMA device yet".to_owned())
        };
        let failure = read_value(self.path("failure"))?.or_else(unregistered);
        let rows = Setting::ALL
            .into_iter()
            .map(|setting| self.row(family, setting));
        Ok(Report {
            device: self.device.clone(),
            address: Some(self.address.clone()),
            max_registerable_bytes: self.of_device("profile", "max_registerable_bytes")?,
            pinned_bytes: self.of_device("profile", "pinned_bytes")?,
            memory_bytes: read_value(self.path("layout_bytes"))?,
            available_bytes: read_value(self.path("limits/memory_bytes"))?,
            ..Report::new(family, failure, rows.collect::<Result<_>>()?)
        })
    }

    fn row(&self, family: &Family, setting: Setting) -> Result<Row> {
        let path = |group: &str| self.path(group).join(setting.name());
        let row = Row::new(setting, read_value(path("granted"))?);
        Ok(Row {
            asked: read_value(path("asked"))?,
            origin: read_value(path("origin"))?.map(|origin: String| match origin {
                _ if origin == Origin::FamilyFile.name() => format!("rthca/{}.conf", family.name),
                _ if origin == Origin::AddressFile.name() => format!("rthca/{}.conf", self.address),
                _ => origin,
            }),
            decided_by: read_value(path("decided_by"))?,
            in_use: self.of_device("usage", row.name)?,
            usable: read_value(path("usable"))?,
            bytes: read_value(path("table_bytes"))?,
            ..row
        })
    }
}
