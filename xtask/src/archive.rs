//! Building programs for other machines, and packing them.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{shell, workspace};

/// Builds the `programs` that cargo's flags select, and returns the folder that they are in.
pub fn build(programs: &str, is_rehearsal: bool) -> Result<PathBuf> {
    let (selection, profile) = match is_rehearsal {
        // As `cargo xtask test` selects, so that its build is reused.
        true => ("--workspace --all-features", "debug"),
        false => ("--release", "release"),
    };
    shell::run(&mut shell::cargo(&format!(
        "build --locked {selection} {programs}"
    )))?;
    Ok(workspace::target_folder()?.join(profile))
}

/// Copies a program without its symbols.
pub fn strip(from: &Path, to: &Path) -> Result<()> {
    shell::run(shell::command("strip").arg(from).arg("-o").arg(to))
}

/// Packs the folder `name` in `parent`.
pub fn pack(parent: &Path, name: &str, archive: &Path) -> Result<()> {
    let mut tar = shell::command("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"]);
    shell::run(tar.arg(archive).arg("-C").arg(parent).arg(name))
}

/// The files get the present time, by which cargo knows them for new.
pub fn unpack(archive: &Path, into: &Path) -> Result<()> {
    shell::run(
        shell::command("tar")
            .arg("-xmf")
            .arg(archive)
            .arg("-C")
            .arg(into),
    )
}
