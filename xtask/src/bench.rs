//! `cargo xtask bench`: gpuscope beside its peers.

use anyhow::Result;

use crate::{needs, packages, shell, workspace};

pub fn run(suites: &[String]) -> Result<()> {
    packages::provide(needs::TEST)?;
    // The suites run the command and each other's programs, which they find beside themselves.
    let build = "build --locked --release --bins --package gpuscope-benches --package gpuscope-cli";
    shell::run(&mut shell::cargo(build))?;
    let target = workspace::target_folder()?;
    shell::run(shell::command(target.join("release/bench")).args(suites))
}
