//! The licences of the crates that are compiled into the command.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::{shell, workspace};

/// Each distinct licence text once, after the crates that ship it.
pub fn gather() -> Result<String> {
    let metadata = format!(
        "metadata --locked --format-version 1 --filter-platform {}",
        workspace::host()?
    );
    let metadata = shell::output(&mut shell::cargo(&metadata))?;
    let mut texts = BTreeMap::<String, Vec<String>>::new();
    for (name, version) in
        workspace::dependencies("--package gpuscope-cli --package gpuscope-inject")?
    {
        if name.starts_with("gpuscope") {
            continue;
        }
        let ending = format!("/{name}-{version}/Cargo.toml");
        let manifest = metadata.split('"').find(|text| text.ends_with(&ending));
        let manifest = manifest.with_context(|| format!("the source of {name} is unknown"))?;
        for text in licences(Path::new(manifest))? {
            texts
                .entry(text)
                .or_default()
                .push(format!("{name} {version}"));
        }
    }
    let rule = "=".repeat(80);
    let section = |(text, crates): (String, Vec<String>)| {
        format!("{rule}\n{}\n{rule}\n\n{text}\n\n", crates.join("\n"))
    };
    Ok(texts.into_iter().map(section).collect())
}

/// The texts beside `manifest`, or else its own line that names the licence.
fn licences(manifest: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(manifest.with_file_name(""))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        let is_notice = ["LICEN", "COPYING", "NOTICE"]
            .iter()
            .any(|it| name.starts_with(it));
        if is_notice && entry.path().is_file() {
            texts.push(
                String::from_utf8_lossy(&fs::read(entry.path())?)
                    .trim_end()
                    .to_owned(),
            );
        }
    }
    if texts.is_empty() {
        let text = fs::read_to_string(manifest)?;
        let line = text.lines().find(|line| line.starts_with("license = "));
        texts.push(
            line.with_context(|| format!("{} has no licence", manifest.display()))?
                .into(),
        );
    }
    Ok(texts)
}
