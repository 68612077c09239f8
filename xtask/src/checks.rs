//! Running a list of named checks.

use anyhow::{Result, bail, ensure};

pub type Check = (&'static str, fn() -> Result<()>);

/// The checks that `chosen` names, or all of them if it names none.
pub fn select(checks: &[Check], chosen: &[String]) -> Result<Vec<Check>> {
    let names: Vec<_> = checks.iter().map(|&(name, _)| name).collect();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("no check is called `{unknown}`; try {}", names.join(", "));
    }
    let is_chosen = |check: &Check| chosen.is_empty() || chosen.iter().any(|name| name == check.0);
    Ok(checks.iter().copied().filter(is_chosen).collect())
}

/// Goes on past failures, so that one run shows all.
pub fn run(checks: &[Check]) -> Result<()> {
    let mut failed = Vec::new();
    for &(name, check) in checks {
        if let Err(error) = check() {
            eprintln!("error: {error:#}");
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}
