// SPDX-License-Identifier: GPL-2.0

//! The tools and the boot process of the machine.

use super::choice::Choice;
use anyhow::{ensure, Context, Result};
use rustix::fs::{flock, FlockOperation};
use std::{
    env, fmt,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

pub const STATE: &str = "/run/rthca";
const UDEV_RULES: &str = "70-rthca.rules";
const UDEV_FOLDERS: [&str; 3] = ["/etc", "/usr/local/lib", "/usr/lib"];
const INITRAMFS_TOOLS: [(&str, &[&str]); 2] = [
    ("update-initramfs", &["-u", "-k", "all"]),
    ("dracut", &["--regenerate-all", "--force", "--quiet"]),
];

/// Waits until no other `rthcactl use` is at work, and keeps them out while the file is open.
pub fn lock() -> Result<File> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "only root can switch drivers"
    );
    fs::create_dir_all(STATE).context(STATE)?;
    let file = File::create(Path::new(STATE).join("lock")).context(STATE)?;
    flock(&file, FlockOperation::LockExclusive)?;
    Ok(file)
}

/// Warns in the kernel's log, which is there from the initramfs on.
pub fn log(message: fmt::Arguments<'_>) {
    const LONGEST_RECORD: usize = 900;
    let mut record = format!("<4>rthcactl: {message}")
        .replace('\n', " ")
        .into_bytes();
    record.truncate(LONGEST_RECORD);
    record.push(b'\n');
    let _ = fs::write("/dev/kmsg", record);
}

/// udev gives no search path, and a user's may lack sbin.
fn find(tool: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let standard = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"].map(PathBuf::from);
    let folders = env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .chain(standard);
    folders
        .map(|folder| folder.join(tool))
        .find(|program| program.is_file())
}

/// Returns what a tool prints, or else its complaint.
pub fn run(tool: &str, arguments: &[&str]) -> Result<String> {
    let program = find(tool).with_context(|| format!("{tool} is not installed"))?;
    let output = Command::new(program)
        .args(arguments)
        .output()
        .context(tool.to_owned())?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{} ({tool}, {})",
        complaint.trim(),
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Makes later boots follow a choice that has been saved.
pub fn prepare_boot(choice: &Choice) -> Result<()> {
    if let Some((tool, arguments)) = INITRAMFS_TOOLS
        .iter()
        .find(|(tool, _)| find(tool).is_some())
    {
        eprintln!("rthcactl: updating the initramfs ...");
        run(tool, arguments).context("the initramfs still has the earlier choice")?;
    }
    let has_rules = |folder| {
        Path::new(folder)
            .join("udev/rules.d")
            .join(UDEV_RULES)
            .exists()
    };
    ensure!(
        !choice.names_rthca() || UDEV_FOLDERS.iter().any(has_rules),
        "later boots will use the stock driver: udev lacks {UDEV_RULES}; install rthca-tools"
    );
    Ok(())
}
