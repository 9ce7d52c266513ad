// SPDX-License-Identifier: GPL-2.0

//! The PCI functions that either driver could hold.

use crate::sysfs::{names_in, read_line};
use anyhow::{ensure, Context, Result};
use hw::common::pci as id;
use plan::{family, Family};
use serde::Serialize;
use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

const DEVICES: &str = "/sys/bus/pci/devices";
const DRIVERS: &str = "/sys/bus/pci/drivers";

pub const RTHCA: &str = "rthca";
pub const MTHCA: &str = "ib_mthca";
const MLX4: &str = "mlx4_core";
/// A `driver_override` that no driver matches.
pub const NO_DRIVER: &str = "rthcactl";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Driver {
    /// This driver
    Rthca,
    /// The kernel's own: ib_mthca or mlx4_core
    #[default]
    Stock,
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Driver {
    /// The modules that this driver has for a family. The first is the PCI driver of that name.
    pub fn modules(self, family: &Family) -> &'static [&'static str] {
        match self {
            Self::Rthca => &[RTHCA],
            Self::Stock if *family == family::HERMON => &[MLX4, "mlx4_ib"],
            Self::Stock => &[MTHCA],
        }
    }

    pub fn name(self, family: &Family) -> &'static str {
        self.modules(family)[0]
    }
}

fn family_of(vendor: u16, device: u16) -> Option<&'static Family> {
    let family = match device {
        id::TAVOR | id::ARBEL_IN_TAVOR_MODE => &family::TAVOR,
        id::ARBEL | id::SINAI | id::SINAI_OLD => &family::ARBEL,
        id::HERMON_SDR | id::HERMON_DDR | id::HERMON_QDR => &family::HERMON,
        id::HERMON_DDR_GEN2 | id::HERMON_QDR_GEN2 => &family::HERMON,
        id::CONNECTX3 | id::CONNECTX3_PRO => &family::HERMON,
        _ if id::CONNECTX3_FAMILY.contains(&device) => &family::HERMON,
        _ => return None,
    };
    let is_topspin = vendor == id::VENDOR_TOPSPIN && *family != family::HERMON;
    (vendor == id::VENDOR_MELLANOX || is_topspin).then_some(family)
}

/// Spells a PCI address as sysfs does. The domain may be left out, as `lspci` does.
pub fn parse_address(text: &str) -> Result<String> {
    let numbers: Option<Vec<u32>> = text
        .split([':', '.'])
        .map(|digits| u32::from_str_radix(digits, 16).ok())
        .collect();
    let separators: String = text.matches([':', '.']).collect();
    let [domain, bus, slot, function] = match (numbers.as_deref(), separators.as_str()) {
        (Some(&[bus, slot, function]), ":.") => Some([0, bus, slot, function]),
        (Some(&[domain, bus, slot, function]), "::.") => Some([domain, bus, slot, function]),
        _ => None,
    }
    .filter(|&[_, bus, slot, function]| bus < 256 && slot < 32 && function < 8)
    .with_context(|| format!("{text:?} is not a PCI address such as 0000:01:00.0"))?;
    Ok(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}"))
}

pub struct Card {
    pub address: String,
    pub family: &'static Family,
}

impl Card {
    pub fn all() -> Result<Vec<Self>> {
        ensure!(Path::new(DEVICES).exists(), "{DEVICES} is missing");
        Ok(names_in(DEVICES).into_iter().filter_map(Self::at).collect())
    }

    fn at(address: String) -> Option<Self> {
        let number = |name| {
            let text = read_line(Path::new(DEVICES).join(&address).join(name))?;
            u16::from_str_radix(text.strip_prefix("0x")?, 16).ok()
        };
        let family = family_of(number("vendor")?, number("device")?)?;
        Some(Self { address, family })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        Path::new(DEVICES).join(&self.address).join(name)
    }

    /// The PCI driver that is bound to it.
    pub fn holder(&self) -> Option<String> {
        let link = fs::read_link(self.path("driver")).ok()?;
        Some(link.file_name()?.to_str()?.to_owned())
    }

    /// A third driver, such as vfio-pci, that holds it or is meant to.
    pub fn third_party(&self) -> Option<String> {
        let ours = [RTHCA, MTHCA, MLX4, NO_DRIVER, "(null)", ""];
        let names = [self.holder(), read_line(self.path("driver_override"))];
        names
            .into_iter()
            .flatten()
            .find(|name| !ours.contains(&name.as_str()))
    }

    /// Lets only the named driver bind; any driver, if the name is empty.
    pub fn reserve_for(&self, driver: &str) -> Result<()> {
        let path = self.path("driver_override");
        fs::write(&path, format!("{driver}\n")).with_context(|| path.display().to_string())
    }

    pub fn unbind(&self) -> Result<()> {
        let Some(holder) = self.holder() else {
            return Ok(());
        };
        fs::write(self.path("driver/unbind"), &self.address)
            .with_context(|| format!("{holder} does not let go of it"))
    }

    pub fn bind(&self, driver: &str) -> Result<()> {
        self.reserve_for(driver)?;
        Ok(fs::write(
            Path::new(DRIVERS).join(driver).join("bind"),
            &self.address,
        )?)
    }
}

#[cfg(test)]
mod tests {
    use super::parse_address;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        for text in ["0000:0a:00.1", "0A:00.1", "0:a:0.1"] {
            assert_eq!(parse_address(text).unwrap(), "0000:0a:00.1");
        }
        for text in ["", "mthca0", "0a.00:1", "0a:00", "0a:20.0", "../0a:00.1"] {
            assert!(parse_address(text).is_err(), "{text}");
        }
    }
}
