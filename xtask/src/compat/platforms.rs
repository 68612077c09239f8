//! Whether the library compiles for each platform, with the oldest Rust that it supports.

use anyhow::{Context, Result, ensure};
use gpuscope_testkit::tools::Tool;

use crate::{needs, packages, shell, workspace};

/// Its dependencies are a C toolchain, which the machine has.
const OLDEST_RUST: Tool = Tool::conda_alone(
    "rust",
    &[
        "rust=1.93.1",
        "rust-std-aarch64-apple-darwin=1.93.1",
        "rust-std-aarch64-unknown-linux-gnu=1.93.1",
        "rust-std-wasm32-unknown-unknown=1.93.1",
        "rust-std-x86_64-pc-windows-msvc=1.93.1",
        "rust-std-x86_64-unknown-linux-gnu=1.93.1",
    ],
);
const TARGETS: [&str; 5] = [
    "aarch64-apple-darwin",
    "aarch64-unknown-linux-gnu",
    "wasm32-unknown-unknown",
    "x86_64-pc-windows-msvc",
    "x86_64-unknown-linux-gnu",
];

pub fn check() -> Result<()> {
    packages::provide(needs::CONDA)?;
    let bin = OLDEST_RUST.fetch()?.join("bin");
    let version = shell::output(shell::command(bin.join("rustc")).arg("--version"))?;
    let mut package = workspace::manifest_table("workspace.package")?.into_iter();
    let stated = package.find(|(key, _)| key == "rust-version");
    let (_, stated) = stated.context("Cargo.toml states no rust-version")?;
    ensure!(
        version.starts_with(&format!("rustc {stated}.")),
        "Cargo.toml states Rust {stated}, but this check has {version}"
    );

    let mut cargo = shell::command(bin.join("cargo"));
    cargo.args(["check", "--locked", "--keep-going", "--package", "gpuscope"]);
    cargo.arg(format!("--features={}", workspace::features()?.join(",")));
    cargo.args(TARGETS.map(|target| format!("--target={target}")));
    cargo.env(
        "CARGO_TARGET_DIR",
        workspace::target_folder()?.join("oldest"),
    );
    shell::run(
        cargo
            .env("RUSTC", bin.join("rustc"))
            .env("RUSTFLAGS", "-Dwarnings"),
    )
}
