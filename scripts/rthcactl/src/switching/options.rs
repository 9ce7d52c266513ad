// SPDX-License-Identifier: GPL-2.0

//! Carries the stock driver's module options into each family's profile file.

use super::card::{Card, Driver, RTHCA};
use super::{choice::Choice, system};
use crate::file;
use anyhow::{anyhow, Result};
use plan::{family, Family, Origin, Request};
use serde::Serialize;
use std::{fmt, path::PathBuf};

pub fn profile_file(stem: &str) -> PathBuf {
    format!("/lib/firmware/rthca/{stem}.conf").into()
}

/// What became of one of the stock driver's options.
#[derive(Serialize)]
pub struct Carried {
    module: &'static str,
    option: String,
    file: PathBuf,
    /// Why it was not carried over.
    left_out: Option<String>,
}

impl fmt::Display for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: ", self.module, self.option.escape_debug())?;
        match &self.left_out {
            None => write!(f, "carried over to {}", self.file.display()),
            Some(reason) => write!(f, "not carried over: {reason}"),
        }
    }
}

/// New contents of profile files, not yet written.
#[derive(Default)]
pub struct Edits {
    files: Vec<(PathBuf, Vec<u8>)>,
    options: Vec<Carried>,
}

impl Edits {
    pub fn commit(self) -> Result<Vec<Carried>> {
        for (path, contents) in &self.files {
            file::replace(path, contents)?;
        }
        Ok(self.options)
    }
}

/// The comment repeats the word, so that a line that has been edited is no longer ours.
fn line_for(word: &str) -> String {
    format!("{word}  # the stock driver had {word}\n")
}

fn without_our_lines(file: &[u8]) -> Vec<u8> {
    let is_ours = |line: &[u8]| {
        let line = String::from_utf8_lossy(line);
        line.split(' ')
            .next()
            .is_some_and(|word| line == line_for(word))
    };
    let lines = file.split_inclusive(|&byte| byte == b'\n');
    lines
        .filter(|line| !is_ours(line))
        .flatten()
        .copied()
        .collect()
}

/// The options that modprobe gives a module, from its configuration and the kernel command line.
fn options_of(module: &str, configuration: &str) -> Vec<String> {
    let prefix = format!("options {module} ");
    let lines = configuration
        .lines()
        .filter_map(|line| line.strip_prefix(&prefix));
    let name = |word: &str| word.split('=').next().map(|name| name.replace('-', "_"));
    let mut words: Vec<String> = Vec::new();
    for word in lines.flat_map(str::split_whitespace) {
        // The kernel takes the last value.
        words.retain(|earlier| name(earlier) != name(word));
        words.push(word.to_owned());
    }
    words
}

/// Takes a word into `request`, or says why not. What was set for rthca itself wins.
fn admit(word: &str, family: &Family, request: &mut Request) -> Result<(), String> {
    let asked = Request::EMPTY
        .clone()
        .add_word(word, Origin::FamilyFile)
        .map_err(|cause| cause.to_string())?;
    let setting = asked.spelling.setting;
    if family.range(setting).is_none() {
        return Err(format!("{} cards have no such setting", family.name));
    }
    if let Some(own) = request.asked(setting) {
        return Err(format!("rthca already has {own}"));
    }
    request
        .add_word(word, Origin::FamilyFile)
        .map(drop)
        .map_err(|cause| cause.to_string())
}

impl Edits {
    fn carry(&mut self, family: &Family, file: &[u8], configuration: &str) -> Result<()> {
        let path = profile_file(family.name);
        let mut request = Request::EMPTY;
        for word in options_of(RTHCA, configuration) {
            let added = request.add_word(&word, Origin::Parameter);
            added.map_err(|cause| anyhow!("modprobe's options for rthca: {cause}"))?;
        }
        let mut contents = without_our_lines(file);
        let added = request.add_file(&contents, Origin::FamilyFile);
        added.map_err(|cause| anyhow!("{}: {cause}", path.display()))?;

        for module in Driver::Stock.modules(family) {
            for option in options_of(module, configuration) {
                let left_out = admit(&option, family, &mut request).err();
                if left_out.is_none() {
                    contents.extend(
                        contents
                            .last()
                            .is_some_and(|&last| last != b'\n')
                            .then_some(b'\n'),
                    );
                    contents.extend(line_for(&option).bytes());
                }
                self.options.push(Carried {
                    module,
                    option,
                    file: path.clone(),
                    left_out,
                });
            }
        }
        self.files.push((path, contents));
        Ok(())
    }
}

pub fn carry_over(cards: &[&Card]) -> Result<Edits> {
    let configuration = system::run("modprobe", &["--showconfig"])?;
    let mut edits = Edits::default();
    for family in family::ALL {
        if cards.iter().any(|card| card.family == family) {
            let file = file::read_if_present(&profile_file(family.name))?;
            edits.carry(family, &file, &configuration)?;
        }
    }
    Ok(edits)
}

/// Removes what was carried over for the families that no longer have a card on rthca.
pub fn take_back(choice: &Choice, cards: &[Card]) -> Result<Edits> {
    let mut edits = Edits::default();
    for family in family::ALL {
        if !cards
            .iter()
            .any(|card| card.family == family && choice.of(card) == Driver::Rthca)
        {
            let path = profile_file(family.name);
            let contents = without_our_lines(&file::read_if_present(&path)?);
            edits.files.push((path, contents));
        }
    }
    Ok(edits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn carry(file: &str, configuration: &str) -> Result<(String, Vec<String>)> {
        let mut edits = Edits::default();
        edits.carry(&family::ARBEL, file.as_bytes(), configuration)?;
        let contents = String::from_utf8(edits.files.remove(0).1)?;
        Ok((
            contents,
            edits.options.iter().map(Carried::to_string).collect(),
        ))
    }

    #[test]
    fn each_option_is_carried_or_has_a_reason() {
        let configuration = "options ib_mthca num_qp=1024 tune_pci=1 num_udav=64 num_cq=512\n\
            options mlx4_core msi_x=0\noptions rthca log_num_mpt=12\n\
            options ib_mthca num-qp=2048 num_mpt=64 num_mtt=-1\n";
        let (contents, told) = carry("log_num_cq=10", configuration).unwrap();
        assert_eq!(
            contents,
            format!("log_num_cq=10\n{}", line_for("num-qp=2048"))
        );
        let expected = [
            "tune_pci=1: not carried over: there is no setting",
            "num_udav=64: not carried over: arbel cards have no",
            "num_cq=512: not carried over: rthca already has log_num_cq=10",
            "num-qp=2048: carried over to /lib/firmware/rthca/arbel.conf",
            "num_mpt=64: not carried over: rthca already has log_num_mpt=12",
            "num_mtt=-1: not carried over: num_mtt=-1: the value must be",
        ];
        assert_eq!(told.len(), expected.len());
        for (line, start) in told.iter().zip(expected) {
            assert!(line.starts_with(&format!("ib_mthca {start}")), "{line}");
        }
    }

    #[test]
    fn our_lines_follow_the_options_until_they_are_edited() {
        let ours = line_for("num_qp=1024");
        let changed = "options ib_mthca num_qp=4096";
        assert_eq!(carry(&ours, changed).unwrap().0, line_for("num_qp=4096"));
        let edited = ours.replacen("1024", "2048", 1);
        assert_eq!(carry(&edited, changed).unwrap().0, edited);
    }

    #[test]
    fn a_bad_profile_file_stops_the_switch() {
        let error = carry("\nnum_qp=many\n", "").unwrap_err().to_string();
        assert!(error.contains("arbel.conf: line 2"), "{error}");
    }
}
