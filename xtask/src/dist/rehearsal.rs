//! Uses the tarball as someone with no checkout would.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use gpuscope_testkit::drivers::Driver;
use gpuscope_testkit::repository;

use crate::{archive, needs, packages, shell, workspace};

/// Records and reports with the tarball `name` in `folder`, and sees that neither touches the checkout.
pub fn run(folder: &Path, name: &str) -> Result<()> {
    packages::provide(needs::TEST)?;
    packages::provide(needs::STRACE)?;
    let checksum = format!("{name}.tar.gz.sha256");
    shell::run(as_user("sha256sum", folder).args(["--check", &checksum]))?;
    archive::unpack(&folder.join(format!("{name}.tar.gz")), folder)?;
    let command = folder.join(name).join("gpuscope");

    let elsewhere = tempfile::tempdir()?;
    let watched = |arguments: &str| {
        let mut strace = as_user("xvfb-run", elsewhere.path());
        strace.args("--auto-servernum strace -f -A -e trace=%file -o files.log".split(' '));
        shell::output(strace.arg(&command).args(arguments.split(' ')))
    };
    watched("record --strict -- vkcube --c 5")?;
    let report = watched("report gpuscope.xplane.pb")?;
    ensure!(report.contains("5 launched = 5 timed"), "{report}");

    let log = fs::read_to_string(elsewhere.path().join("files.log"))?;
    ensure!(log.contains("gpuscope.xplane.pb"), "strace saw no file");
    for absent in [repository().to_owned(), workspace::target_folder()?] {
        let absent = format!("\"{}/", absent.display());
        let call = log.lines().find(|line| line.contains(&absent));
        ensure!(call.is_none(), "the command needs the checkout: {call:?}");
    }
    eprintln!("The unpacked command recorded and reported with no file of the checkout.");
    Ok(())
}

/// Without cargo's variables, which lead to the checkout.
fn as_user(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear().env("HOME", folder);
    command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
    command.envs(Driver::Lavapipe.env());
    command
}
