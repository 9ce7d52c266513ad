// SPDX-License-Identifier: GPL-2.0

//! Reads sysfs and procfs, where anything may vanish at any time.

use anyhow::{Context, Result};
use std::{
    error::Error,
    fs,
    path::{Path, PathBuf},
    str::FromStr,
};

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

/// The value in a sysfs file; `None` if the file is blank.
pub fn read_value<T: FromStr<Err: Error + Send + Sync + 'static>>(
    path: PathBuf,
) -> Result<Option<T>> {
    let parse = || -> Result<_> {
        let text = fs::read_to_string(&path)?;
        Ok(Some(text.trim())
            .filter(|text| !text.is_empty())
            .map(str::parse)
            .transpose()?)
    };
    parse().with_context(|| path.display().to_string())
}
