// SPDX-License-Identifier: GPL-2.0

//! Reads sysfs and procfs, where anything may vanish at any time.

use std::{fs, path::Path};

pub fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

pub fn read_line(path: impl AsRef<Path>) -> Option<String> {
    Some(
        String::from_utf8_lossy(&fs::read(path).ok()?)
            .trim()
            .to_owned(),
    )
}
