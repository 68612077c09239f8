//! `cargo xtask dist`.

mod notices;
mod rehearsal;

use std::fs;
use std::path::Path;

use anyhow::Result;
use gpuscope_testkit::repository;

use crate::{archive, shell, workspace};

/// Each shell, and the name that it looks for its completions under.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "gpuscope.bash"),
    ("fish", "gpuscope.fish"),
    ("zsh", "_gpuscope"),
];

pub fn run(arguments: &[String]) -> Result<()> {
    let is_rehearsal = shell::has_flag(arguments, "--rehearse")?;
    let command = archive::build("--bin gpuscope", is_rehearsal)?.join("gpuscope");
    let name = format!(
        "gpuscope-{}-{}",
        env!("CARGO_PKG_VERSION"),
        workspace::host()?
    );
    let (staging, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
    fill(&staging.path().join(&name), &command)?;

    let folder = match is_rehearsal {
        true => scratch.path().to_owned(),
        false => workspace::target_folder()?.join("dist"),
    };
    fs::create_dir_all(&folder)?;
    let file = format!("{name}.tar.gz");
    archive::pack(staging.path(), &name, &folder.join(&file))?;
    let checksum = shell::output(shell::command("sha256sum").arg(&file).current_dir(&folder))?;
    fs::write(folder.join(format!("{file}.sha256")), checksum)?;
    if is_rehearsal {
        return rehearsal::run(&folder, &name);
    }
    println!("{}", folder.join(file).display());
    Ok(())
}

fn fill(folder: &Path, command: &Path) -> Result<()> {
    let completions = folder.join("completions");
    fs::create_dir_all(&completions)?;
    archive::strip(command, &folder.join("gpuscope"))?;
    for (shell, file) in COMPLETIONS {
        let script = shell::output(shell::command(command).args(["completions", shell]))?;
        fs::write(completions.join(file), script)?;
    }
    for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
        fs::copy(repository().join(file), folder.join(file))?;
    }
    Ok(fs::write(
        folder.join("THIRD-PARTY.txt"),
        notices::gather()?,
    )?)
}
