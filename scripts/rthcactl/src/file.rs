// SPDX-License-Identifier: GPL-2.0

//! The files that `rthcactl` keeps. A missing one is an empty one.

use anyhow::{Context, Result};
use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::Path,
};

pub fn read_if_present(path: &Path) -> Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        contents => contents.with_context(|| path.display().to_string()),
    }
}

/// Gives a file new contents, all or nothing. With none, the file is removed.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        if contents.is_empty() {
            return fs::remove_file(path);
        }
        let path = path.canonicalize().unwrap_or(path.into());
        path.parent().map(fs::create_dir_all).transpose()?;
        let draft = path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(draft, path)
    };
    if read_if_present(path)? == contents {
        return Ok(());
    }
    write().with_context(|| format!("cannot write {}", path.display()))
}
