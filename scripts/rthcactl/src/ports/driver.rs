// SPDX-License-Identifier: GPL-2.0

//! The masks that rthca holds this machine's ports to, whatever a subnet manager sets.

use super::port::Key;
use crate::sysfs::{names_in, read_line, read_value};
use anyhow::{Context, Result};
use hw::common::subnet::enabled::ALL_SPEEDS;
use port_policy::{Guid, Speeds};
use serde::Serialize;
use std::{
    collections::HashMap,
    fmt, fs,
    path::{Path, PathBuf},
};

pub const DEVICES: &str = "/sys/class/infiniband";
/// The driver's bit for FDR10, above PortInfo's field.
const FDR10: u8 = 0x10;

/// The values of a port's two files. Zero holds nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Hold {
    pub speed: u8,
    pub width: u8,
}

impl Hold {
    pub fn speed_mask(speeds: Speeds) -> u8 {
        match (speeds.extended(), speeds.has_fdr10()) {
            (0, false) => speeds.base(),
            (0, true) => speeds.base() | FDR10,
            // No card of ours is faster than FDR.
            _ => ALL_SPEEDS,
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.speed, self.width) {
            (0, 0) => f.write_str("nothing"),
            (speed, 0) => write!(f, "speed {speed}"),
            (0, width) => write!(f, "width {width}"),
            (speed, width) => write!(f, "speed {speed} and width {width}"),
        }
    }
}

/// The `link_policy` directory of each port that has one.
pub struct Driver(HashMap<Key, PathBuf>);

impl Driver {
    pub fn find(devices: &Path) -> Self {
        let ports = names_in(devices).into_iter().flat_map(|name| {
            let device = devices.join(name);
            let guid = read_line(device.join("node_guid")).and_then(|text| Guid::parse(&text));
            names_in(device.join("ports"))
                .into_iter()
                .filter_map(move |number| {
                    let directory = device.join("ports").join(&number).join("link_policy");
                    directory
                        .exists()
                        .then_some(((guid?.0, number.parse().ok()?), directory))
                })
        });
        Self(ports.collect())
    }

    /// `None` for a port that the driver does not serve.
    pub fn held(&self, port: Key) -> Result<Option<Hold>> {
        let read_both = |directory: &PathBuf| {
            Ok(Hold {
                speed: read_value(directory.join("speed"))?.unwrap_or(0),
                width: read_value(directory.join("width"))?.unwrap_or(0),
            })
        };
        self.0.get(&port).map(read_both).transpose()
    }

    /// Does nothing for a port that the driver does not serve, or already holds so.
    pub fn hold(&self, port: Key, hold: Hold) -> Result<()> {
        let Some((directory, held)) = self.0.get(&port).zip(self.held(port)?) else {
            return Ok(());
        };
        for (name, old, new) in [
            ("speed", held.speed, hold.speed),
            ("width", held.width, hold.width),
        ] {
            if old != new {
                let path = directory.join(name);
                fs::write(&path, format!("{new}\n")).with_context(|| path.display().to_string())?;
            }
        }
        Ok(())
    }
}
