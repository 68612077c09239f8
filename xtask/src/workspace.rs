//! Facts about the checkout and its toolchain.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use gpuscope_testkit::repository;

use crate::shell;

/// Where cargo builds.
pub fn target_folder() -> Result<PathBuf> {
    let xtask = env::current_exe()?;
    let target = xtask.ancestors().nth(2);
    Ok(target.context("xtask is in no target folder")?.to_owned())
}

/// The target triple of this machine.
pub fn host() -> Result<String> {
    let version = shell::output(&mut shell::cargo("-vV"))?;
    let host = version.lines().find_map(|line| line.strip_prefix("host: "));
    Ok(host.context("cargo names no host")?.to_owned())
}

/// The keys and values in one table of the root manifest.
pub fn manifest_table(name: &str) -> Result<Vec<(String, String)>> {
    let manifest = fs::read_to_string(repository().join("Cargo.toml"))?;
    let (_, rest) = (manifest.split_once(&format!("\n[{name}]\n")))
        .with_context(|| format!("Cargo.toml has no [{name}]"))?;
    let lines = rest.lines().take_while(|line| !line.starts_with('['));
    let pairs = lines.filter(|line| !line.starts_with('#'));
    let pairs = pairs.filter_map(|line| line.split_once(" = "));
    Ok(pairs
        .map(|(key, value)| (key.into(), value.trim_matches('"').into()))
        .collect())
}

/// The features of the crate `gpuscope` that are meant for users.
pub fn features() -> Result<Vec<String>> {
    let names = manifest_table("features")?.into_iter().map(|pair| pair.0);
    Ok(names.filter(|name| name != "abi-check").collect())
}

/// The name and version of each package that `selection` is built from, itself included.
pub fn dependencies(selection: &str) -> Result<Vec<(String, String)>> {
    let tree = format!("tree --locked --edges normal --prefix none {selection}");
    let tree = shell::output(&mut shell::cargo(&tree))?;
    let package = |line: &str| {
        let (name, rest) = line.split_once(" v")?;
        Some((name.to_owned(), rest.split(' ').next()?.to_owned()))
    };
    let mut packages: Vec<_> = tree.lines().filter_map(package).collect();
    packages.sort();
    packages.dedup();
    Ok(packages)
}

/// The crate `gpuscope`, and the inner crates that users build with it.
pub fn library_crates() -> Result<Vec<String>> {
    let all = dependencies("--package gpuscope --all-features")?.into_iter();
    let own = all.filter(|(name, _)| name.starts_with("gpuscope"));
    Ok(own.map(|(name, _)| name).collect())
}
