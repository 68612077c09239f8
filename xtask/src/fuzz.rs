//! `cargo xtask fuzz`.

use std::fs;

use anyhow::{Context, Result};
use gpuscope_testkit::repository;

use crate::{needs, packages, shell};

/// libFuzzer's coverage feedback, which stable Rust can give.
const RUSTFLAGS: &str = "--cfg fuzzing -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares";

/// With a `--target`, the flags spare build scripts and macros.
const CARGO_RUN: &str = "run --locked --package gpuscope-fuzz --profile fuzz --target host-tuple";

/// Flags that come later override these.
const DEFAULTS: &str = "corpus -max_total_time=600 -max_len=16384 -timeout=10 -print_final_stats=1";

pub fn run(arguments: &[String]) -> Result<()> {
    let (target, flags) = (arguments.split_first()).context("name a target, such as `xspace`")?;
    packages::provide(needs::FUZZ)?;
    let folder = repository().join("target/fuzzing").join(target);
    fs::create_dir_all(&folder)?;
    eprintln!(
        "The corpus and any failing input go to {}",
        folder.display()
    );
    let mut cargo = shell::cargo(&format!("{CARGO_RUN} -- {DEFAULTS}"));
    cargo
        .env("RUSTFLAGS", RUSTFLAGS)
        .env("GPUSCOPE_FUZZ", target);
    shell::run(cargo.args(flags).current_dir(folder))
}
