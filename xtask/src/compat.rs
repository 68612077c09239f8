//! `cargo xtask compat`: the library in the other ways that users build it.

mod off;
mod package;
mod platforms;

use anyhow::Result;

use crate::checks::{self, Check};
use crate::{shell, workspace};

const CHECKS: &[Check] = &[
    ("features", features),
    ("off", off::check),
    ("platforms", platforms::check),
    ("package", package::check),
];

pub fn run(chosen: &[String]) -> Result<()> {
    checks::run(&checks::select(CHECKS, chosen)?)
}

/// No feature, each alone, and all together.
fn features() -> Result<()> {
    let each = workspace::features()?;
    let all = each.join(",");
    for features in [String::new()].into_iter().chain(each).chain([all]) {
        let clippy =
            format!("clippy --locked --package gpuscope --features={features} -- -D warnings");
        shell::run(&mut shell::cargo(&clippy))?;
    }
    Ok(())
}
