//! Whether the library's crates can be packaged, and build from what their archives hold.

use std::fs;

use anyhow::{Result, ensure};
use gpuscope_testkit::repository;

use crate::{archive, shell, workspace};

pub fn check() -> Result<()> {
    let crates = workspace::library_crates()?;
    // Cargo's own check builds each crate twice, with no feature, and caches an inner crate by its
    // version, so that a second run would see the first one's sources.
    let mut package = shell::cargo("package --quiet --locked --allow-dirty --no-verify");
    shell::run(package.args(crates.iter().flat_map(|name| ["--package", name])))?;

    let target = workspace::target_folder()?;
    let unpacked = target.join("unpacked");
    if unpacked.exists() {
        fs::remove_dir_all(&unpacked)?;
    }
    fs::create_dir(&unpacked)?;
    let mut manifest = String::from(
        "[workspace]\nresolver = '3'\nmembers = ['gpuscope-*']\n\n\
         # As in the checkout, so that its dependencies are reused.\n\
         [profile.dev.package.'*']\ndebug = false\n\n[patch.crates-io]\n",
    );
    for name in crates {
        let folder = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        archive::unpack(&target.join(format!("package/{folder}.crate")), &unpacked)?;
        for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
            ensure!(
                unpacked.join(&folder).join(file).is_file(),
                "{name} lacks {file}"
            );
        }
        manifest += &format!("{name}.path = '{folder}'\n");
    }
    fs::write(unpacked.join("Cargo.toml"), manifest)?;
    fs::copy(repository().join("Cargo.lock"), unpacked.join("Cargo.lock"))?;
    let features = workspace::features()?.join(",");
    let mut check = shell::cargo(&format!("check --package gpuscope --features={features}"));
    shell::run(check.current_dir(unpacked).env("CARGO_TARGET_DIR", target))
}
