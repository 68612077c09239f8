//! `cargo xtask abi-check`.

use std::env;

use anyhow::Result;
use gpuscope_testkit::cuda::CUDA_13_0;

use crate::{needs, packages, shell};

pub fn run(arguments: &[String]) -> Result<()> {
    // The same selection as `cargo xtask test`, so that its build is reused.
    let mut cargo = shell::cargo("test --locked --workspace --all-features --test abi");
    if shell::has_flag(arguments, "--write")? {
        cargo.env("GPUSCOPE_WRITE_BINDINGS", "1");
    }
    packages::provide(needs::CUDA_HEADERS)?;
    let include = env::join_paths(CUDA_13_0.include())?;
    shell::run(cargo.env("GPUSCOPE_CUDA_INCLUDE", include))
}
