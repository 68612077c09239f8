//! `cargo xtask models`.

use anyhow::Result;

use crate::{shell, test};

const CARGO_TEST: &str = "test --locked --lib --target-dir target/loom \
    --package gpuscope-journal --package gpuscope-dataflow --package gpuscope-host";

pub fn run(arguments: &[String]) -> Result<()> {
    let mut cargo = shell::cargo(CARGO_TEST);
    // No other build sees this code, so this one lints it too.
    cargo.env("RUSTFLAGS", "--cfg gpuscope_loom -D warnings");
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver");
    // The other unit tests cannot run on loom's types.
    let filter = format!("models::{}", arguments.concat());
    test::run_and_count(cargo.arg("--").arg(filter))
}
