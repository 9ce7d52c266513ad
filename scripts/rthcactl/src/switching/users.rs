// SPDX-License-Identifier: GPL-2.0

//! Who would lose a card if its driver were changed.

use super::card::Card;
use super::system;
use crate::sysfs::{names_in, read_line};
use anyhow::Result;
use rustix::fs::{major, minor};
use serde::Deserialize;
use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
};

/// These hold queue pairs for the card's own sake, or for a module that its connection names.
const PLUMBING: [&str; 3] = ["ib_core", "mlx4_ib", "rdma_cm"];
/// IPoIB resets its queue pair while the interface is down. A listener follows a card by itself.
const IDLE_STATES: [&str; 2] = ["RESET", "LISTEN"];
const IFF_UP: u32 = 1;

/// A queue pair or a connection, as `rdma -j resource show` prints it.
#[derive(Deserialize)]
struct Resource {
    ifname: String,
    state: String,
    /// Only those of programs have one.
    pid: Option<u32>,
    comm: Option<String>,
}

/// Returns the users that were found, and whether the search was complete.
pub fn of(card: &Card) -> (Vec<String>, Result<()>) {
    let mut users = Vec::from_iter(card.third_party().map(|name| format!("driver {name}")));
    users.extend(interfaces(card));
    let devices = names_in(card.path("infiniband"));
    if devices.is_empty() {
        return (users, Ok(()));
    }
    users.extend(programs(card));
    let search = modules(&devices).map(|modules| users.extend(modules));
    (users, search)
}

fn interfaces(card: &Card) -> impl Iterator<Item = String> {
    let folder = card.path("net");
    names_in(&folder).into_iter().filter_map(move |name| {
        let flags = read_line(folder.join(&name).join("flags"))?;
        let flags = u32::from_str_radix(flags.strip_prefix("0x")?, 16).ok()?;
        (flags & IFF_UP != 0).then(|| format!("interface {name}"))
    })
}

/// The processes that have one of the card's device nodes open.
fn programs(card: &Card) -> Vec<String> {
    let mut numbers = Vec::new();
    for class in ["infiniband_verbs", "infiniband_mad"].map(|class| card.path(class)) {
        let nodes = names_in(&class).into_iter();
        numbers.extend(nodes.filter_map(|node| read_line(class.join(node).join("dev"))));
    }
    let is_of_card = |file: fs::Metadata| {
        file.file_type().is_char_device()
            && numbers.contains(&format!("{}:{}", major(file.rdev()), minor(file.rdev())))
    };
    let has_it_open = |pid: &u32| {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten()
            .flatten();
        // Asking a network file system about its files could block.
        descriptors
            .map(|descriptor| descriptor.path())
            .filter(|link| fs::read_link(link).is_ok_and(|target| target.starts_with("/dev")))
            .any(|link| fs::metadata(link).is_ok_and(is_of_card))
    };
    let pids: BTreeSet<u32> = names_in("/proc")
        .iter()
        .filter_map(|name| name.parse().ok())
        .collect();
    let describe = |pid| {
        let name = read_line(format!("/proc/{pid}/comm"))?;
        Some(format!("process {pid} ({})", name.escape_debug()))
    };
    pids.into_iter()
        .filter(has_it_open)
        .filter_map(describe)
        .collect()
}

/// The modules that are at work on the card. This also finds IPoIB in other network namespaces.
fn modules(devices: &[String]) -> Result<BTreeSet<String>> {
    let mut resources: Vec<Resource> = Vec::new();
    for kind in ["qp", "cm_id"] {
        let listing = system::run("rdma", &["-j", "resource", "show", kind])?;
        resources.append(&mut serde_json::from_str(&listing)?);
    }
    Ok(resources
        .into_iter()
        .filter(|row| devices.contains(&row.ifname) && row.pid.is_none())
        .filter(|row| !IDLE_STATES.contains(&row.state.as_str()))
        .filter_map(|row| row.comm)
        .filter(|module| !PLUMBING.contains(&module.as_str()))
        .map(|module| format!("kernel module {module}"))
        .collect())
}
